"""Several metrics fed together, with one state for all members that can share it."""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, ClassVar

from torch import nn
from typing_extensions import Self

from torchmetrics_lite.compat import trees
from torchmetrics_lite.compat.attributes import is_their_collection, is_theirs
from torchmetrics_lite.compat.collection import CompatibleCollection
from torchmetrics_lite.compat.own_methods import source_of
from torchmetrics_lite.core.accumulator import Accumulator
from torchmetrics_lite.metric import Metric
from torchmetrics_lite.saving import entry

__all__ = ["MetricCollection"]


class MetricCollection(CompatibleCollection):
    """A dict of metrics with one `update`, `compute` and `reset`.

    Args:
        metrics: a dict of metrics, ours or torchmetrics', or a list to name after their classes. Collections among them
            are unpacked.
        additional_metrics: more to name after their classes.
        prefix, postfix: added to each key of a result.
        compute_groups: False gives each member its own state. Otherwise sharing is decided from the members' options.

    >>> import torchmetrics_lite as tml
    >>> metrics = MetricCollection({"p": tml.Precision("binary"), "r": tml.Recall("binary")}, prefix="val/")
    >>> tml.flatten(metrics([0.9, 0.2, 0.1], [1, 1, 0]))
    {'val/p': 1.0, 'val/r': 0.5}
    """

    __jit_unused_properties__: ClassVar[list[str]] = ["compute_groups", "metric_state"]
    __jit_ignored_attributes__: ClassVar[list[str]] = ["_plan", "_origins", "_given_order"]

    _given_order: tuple[str, ...] = ()  # of the members' names. As in torchmetrics, those of a dict are then sorted

    def __init__(
        self,
        metrics: nn.Module | Sequence[nn.Module] | Mapping[str, nn.Module],
        *additional_metrics: nn.Module,
        prefix: str | None = None,
        postfix: str | None = None,
        compute_groups: bool | list[list[str]] = True,
    ) -> None:
        super().__init__()
        self.prefix, self.postfix = affix("prefix", prefix), affix("postfix", postfix)
        self._share = compute_groups is not False
        self._inner_affixes, self._origins = {}, {}
        self.add_metrics(metrics, *additional_metrics)

    def add_metrics(self, metrics: Any, *additional_metrics: nn.Module) -> None:
        """Add the members `metrics` and `additional_metrics`, given as to the constructor."""
        given: list[tuple[Any, Any]]
        if isinstance(metrics, Mapping):
            given = sorted(metrics.items())
        else:
            given = [(None, metric) for metric in (metrics if isinstance(metrics, Sequence) else [metrics])]
        added: dict[str, Metric] = {}
        origins: dict[str, tuple[MetricCollection, str]] = {}
        names_under: dict[Any, list[str]] = {name: [] for name in (metrics if isinstance(metrics, Mapping) else ())}
        given += [(None, metric) for metric in additional_metrics]
        for name, metric in given:
            if isinstance(metric, MetricCollection) or is_their_collection(metric):
                lead = "" if name is None else f"{name}_"
                named = {lead + key: member for key, member in metric.items()}
                self._inner_affixes.update(dict.fromkeys(named, (metric.prefix or "", metric.postfix or "")))
                if not isinstance(metric, MetricCollection):
                    _check_unchanged(metric)
                elif metric._origins or metric._own_update or metric._own_compute or metric._own_reset:
                    origins.update(dict.fromkeys(named, (metric, lead)))
            else:
                named = {getattr(metric, "_default_name", type(metric).__name__) if name is None else name: metric}
            for key, member in named.items():
                _check_member(key, member)
                if key in added or key in self._modules:
                    raise ValueError(f"MetricCollection has two metrics named {key!r}. Name them in a dict.")
                added[key] = member
            inner = [lead + metric._key(n) for n in metric._given_order] if isinstance(metric, MetricCollection) else []
            names_under.setdefault(name, []).extend(inner or named)
        self._given_order += tuple(key for keys in names_under.values() for key in keys)
        self._modules.update(added)
        self._origins.update(origins)
        self._members_changed()

    def compute(self, *, sync: bool | None = None) -> dict[str, Any]:
        """Each member's value, as `Metric.compute` gives it. All built-in members share 3 collective calls."""
        return super().compute(sync=sync)

    def clone(self, prefix: str | None = None, postfix: str | None = None) -> Self:
        """An independent copy, with the state, and with another `prefix` or `postfix` if one is given."""
        other = super().clone()
        other.prefix = self.prefix if prefix is None else affix("prefix", prefix)
        other.postfix = self.postfix if postfix is None else affix("postfix", postfix)
        return other

    def plot(self, val: Any = None, ax: Any = None, together: bool = False, *, labels: Any = None) -> Any:
        """Draw each member's plot, and return a list of their figures and axes.

        `val` is a result to draw in place of the current one, or a list of results over time. `ax` has axes for each
        member. With `together`, all values go into one plot, and its figure and axes are returned. `labels`
        names the classes, for the members that show them.
        """
        from torchmetrics_lite.plots.values import plot_values, takes_labels

        if together:
            return plot_values(self.compute() if val is None else val, "", ax, labels)
        axes = [None] * len(self) if ax is None else list(ax)
        if len(axes) != len(self):
            raise ValueError(f"`ax` must hold one axes for each of the {len(self)} members, got {len(axes)}.")
        drawn = []
        for (name, metric), one in zip(self.items(), axes, strict=True):
            if val is not None and name not in (val if isinstance(val, Mapping) else val[0]):
                raise ValueError(f"`val` has no key {name!r}. Pass together=True, or call the member's own plot().")
            own = val if val is None else val[name] if isinstance(val, Mapping) else [step[name] for step in val]
            named = {"labels": labels} if labels is not None and takes_labels(metric) else {}
            drawn.append(metric.plot(own, ax=one, **named))
        return drawn

    @property
    def compute_groups(self) -> dict[int, list[str]]:
        """The names of the members that share each state."""
        groups: dict[int, list[str]] = {}
        for name, metric in self._members().items():
            source = source_of(metric)
            groups.setdefault(id(source._tally if trees.has_tally(source) else source), []).append(name)
        return dict(enumerate(groups.values()))

    @property
    def metric_state(self) -> dict[str, dict[str, Any]]:
        """Each member's `metric_state`."""
        return {name: metric.metric_state for name, metric in self.items()}

    def keys(self, keep_base: bool = False) -> KeysView[str]:
        """The members' names, with the prefix and the postfix unless `keep_base` is set."""
        return self._named(keep_base).keys()

    def items(self, keep_base: bool = False, copy_state: bool = True) -> ItemsView[str, Metric]:
        """Each of the `keys` with its member. `copy_state` has no effect, since sharing never shows in a value."""
        return self._named(keep_base).items()

    def values(self, copy_state: bool = True) -> ValuesView[Metric]:
        """The members. `copy_state` has no effect, since sharing never shows in a value."""
        return self._members().values()

    def __getitem__(self, key: str, copy_state: bool = True) -> Metric:
        """A member, by its name with or without the prefix and postfix."""
        return self._members()[key] if key in self._members() else self._named(keep_base=False)[key]

    def __setitem__(self, name: str, metric: Metric) -> None:
        _check_member(name, metric)
        self._modules[name] = metric
        self._origins.pop(name, None)
        self._members_changed()

    def __delitem__(self, name: str) -> None:
        del self._modules[name]
        self._origins.pop(name, None)
        self._members_changed()

    def pop(self, name: str) -> Metric:
        """Remove and return the member called `name`, which is without the prefix and the postfix."""
        metric = self._members()[name]
        del self[name]
        return metric

    def clear(self) -> None:
        """Remove all members."""
        for name in [*self._members()]:
            del self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Accumulator) or is_theirs(value) or is_their_collection(value):
            self.add_module(name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if name in self._modules:
            del self[name]
        else:
            super().__delattr__(name)

    def add_module(self, name: str, module: nn.Module | None) -> None:
        """Add or replace a member."""
        if isinstance(module, MetricCollection) or is_their_collection(module):
            self.add_metrics({name: module})
        else:
            self[name] = module  # type: ignore[assignment]

    def __contains__(self, key: str) -> bool:
        return key in self._members() or key in self.keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self._members())

    def _members_changed(self) -> None:
        self._regroup()
        if self._saved_with_model:
            self._show_entry()

    def _named(self, keep_base: bool) -> Mapping[str, Metric]:
        return {name if keep_base else self._key(name): metric for name, metric in self._members().items()}


def affix(name: str, value: str | None) -> str | None:
    """The argument `prefix` or `postfix`, checked."""
    if value is not None and not isinstance(value, str):
        raise ValueError(f"`{name}` must be a string, got {value!r}.")
    return value


def _check_member(name: Any, metric: Any) -> None:
    if not isinstance(name, str) or name == entry.NAME or not trees.is_metric(metric):
        kind = f"{type(metric).__module__}.{type(metric).__name__}"
        raise ValueError(f"MetricCollection takes metrics under string names, got {name!r}: {kind}.")


def _check_unchanged(theirs: Any) -> None:
    """Refuse a subclass of torchmetrics' collection whose own methods would be lost if it were unpacked."""
    own = [base for base in type(theirs).__mro__ if not base.__module__.startswith(("torchmetrics.", "torch."))]
    if any(method in vars(base) for base in own for method in ("update", "forward", "compute", "reset")):
        raise ValueError(f"MetricCollection would bypass the methods of {type(theirs).__name__}. Derive it from ours.")
