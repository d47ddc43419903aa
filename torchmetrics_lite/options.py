"""A statistic's options: how they are declared, compared and saved."""

import dataclasses
import json
from typing import Any, ClassVar

import torch
from typing_extensions import dataclass_transform

from torchmetrics_lite._ours import is_ours


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
class WithOptions:
    """Makes each subclass a dataclass, so that no option can go unnoticed when statistics are compared."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    # The name of an option that only adds detail: a boolean, or an integer with a bit for each kind of it. Metrics that
    # differ in nothing else share the form that has all their detail, and `simplified` gives one with less.
    detail: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise TypeError(f"{cls.__name__} must declare its options as annotated attributes, not in __init__.")
        dataclasses.dataclass(cls, eq=False)
        if is_ours(cls):
            torch.serialization.add_safe_globals([cls])

    def options(self) -> dict[str, Any]:
        """Each option's value, by name."""
        return {option.name: getattr(self, option.name) for option in dataclasses.fields(self)}

    def has_option(self, name: str) -> bool:
        """Whether there is such an option, other than the `detail`."""
        return name != self.detail and name in self.__dataclass_fields__

    def saved_options(self) -> dict[str, Any]:
        """The options that give the state its meaning, as JSON has them."""
        options = {name: value for name, value in self.options().items() if name != "validate_args"}
        return json.loads(json.dumps(options, default=_plain))

    @property
    def detailed(self) -> int:
        """The value of the option that `detail` names; False if there is none."""
        return self.detail is not None and getattr(self, self.detail)

    def can_share(self, other: "WithOptions") -> bool:
        """Whether one object could stand for both, judged from the options alone."""
        theirs = other.options()
        return type(self) is type(other) and all(
            name == self.detail or same(value, theirs[name]) for name, value in self.options().items()
        )

    def require_options(self, kind: str, options: dict[str, Any], detailed: int) -> None:
        """Raise, naming the difference, unless state of that kind and those saved options can stand for ours."""
        if kind != type(self).__name__:
            raise ValueError(f"the other state is of the kind {kind}, and this metric's is {type(self).__name__}.")
        ours = self.saved_options()
        differences = [
            f"`{name}` is {options.get(name)!r} there and {ours.get(name)!r} here"
            for name in {**ours, **options}
            if name != self.detail and not same(ours.get(name), options.get(name))
        ]
        if self.detail is not None and not covers(options.get(self.detail, 0), detailed):
            differences.append(f"it was kept for other metrics, and lacks the `{self.detail}` that this one needs")
        if differences:
            raise ValueError(f"the other state was made with other options: {'; '.join(differences)}.")


def covers(detail: int, other: int) -> bool:
    """Whether the first has every kind of detail that the other has."""
    return detail | other == detail


def _plain(option: Any) -> Any:
    if hasattr(option, "tolist"):
        return option.tolist()
    return sorted(option) if isinstance(option, set | frozenset) else getattr(option, "__qualname__", repr(option))


def same(first: Any, second: Any) -> bool:
    """Whether two values of an option are equal."""
    first, second = (value.tolist() if hasattr(value, "tolist") else value for value in (first, second))
    return first == second or (first != first and second != second)
