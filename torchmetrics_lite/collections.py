"""Several metrics fed together, with one statistic for all members that can share it."""

from collections import Counter
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from functools import partial
from typing import Any, ClassVar

import torch
from torch import nn
from typing_extensions import Self

from torchmetrics_lite import feeding, opaque
from torchmetrics_lite.compat import overrides
from torchmetrics_lite.compat.attributes import is_their_collection, is_theirs
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.accumulator import Accumulator
from torchmetrics_lite.core.results import as_chosen
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.distributed.sync import Description
from torchmetrics_lite.feeding import keywords_of
from torchmetrics_lite.lanes import Lanes, Opaque, calls_itself, keywords_for, values_of
from torchmetrics_lite.metric import Metric

__all__ = ["MetricCollection"]

_Values = tuple[dict[str, Any], dict[str, Any]]  # each member's value, and the collection's result


class MetricCollection(Accumulator):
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
    __jit_ignored_attributes__: ClassVar[list[str]] = ["_plan", "_origins"]

    _persistent = None  # only a name: torch.distributed.checkpoint follows the parts of a key as attributes
    _result_dtype: torch.dtype | None = None  # for torchmetrics' members, whose own `set_dtype` narrows state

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
        self._inner_affixes: dict[str, tuple[str, str]] = {}
        # For each member from an unpacked subclass that overrides something: that collection, and its keys' prefix.
        self._origins: dict[str, tuple[MetricCollection, str]] = {}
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
        given += [(None, metric) for metric in additional_metrics]
        for name, metric in given:
            if isinstance(metric, MetricCollection) or is_their_collection(metric):
                lead = "" if name is None else f"{name}_"
                named = {lead + key: member for key, member in metric.items()}
                self._inner_affixes.update(dict.fromkeys(named, (metric.prefix or "", metric.postfix or "")))
                if not isinstance(metric, MetricCollection):
                    _check_unchanged(metric)
                elif metric._origins or any(map(metric._overrides, ("update", "compute", "reset"))):
                    origins.update(dict.fromkeys(named, (metric, lead)))
            else:
                named = {getattr(metric, "_default_name", type(metric).__name__) if name is None else name: metric}
            for key, member in named.items():
                _check_member(key, member)
                if key in added or key in self._modules:
                    raise ValueError(f"MetricCollection has two metrics named {key!r}. Name them in a dict.")
                added[key] = member
        self._modules.update(added)
        self._origins.update(origins)
        self._regroup()

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch to every member or, if one raises, to none."""
        self._lanes().update(args, kwargs)

    @torch.jit.unused  # so that a model which merely holds a collection can be scripted
    def forward(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Add a batch, and return each member's value of that batch alone, in this process alone."""
        lanes = self._lanes()
        calling = [lane.member for lane in lanes.opaque if lane.calls_itself]
        if not calling:
            values, result = self._overheard(lanes, args, kwargs, {})
        elif self._overrides("update") or self._origins:
            values, result = opaque.undone_on_error(opaque.tree_of([self]), lambda _: self._twice(args, kwargs))
        else:
            values, result = opaque.undone_on_error(
                opaque.tree_of(calling), lambda _: self._overheard(lanes, args, kwargs, lanes.call(args, kwargs))
            )
        for name, metric in self._members().items():
            Metric._remember_call(metric, values[name])
        return result

    def _overheard(self, lanes: Lanes, args: Sequence[Any], kwargs: dict[str, Any], called: dict[int, Any]) -> _Values:
        """Add a batch to the members that have not been `called`, and read its values from their statistics."""
        members = self._members()
        rest = [metric for metric in members.values() if not called or id(metric) not in called]

        def valued(batch_of: Any) -> _Values:
            values = {
                name: called[id(m)] if called and id(m) in called else m._batch_value(batch_of(m.statistic))
                for name, m in members.items()
            }
            return values, self._result(values)

        if len(lanes.opaque) > len(called) or self._overrides("update"):
            holders = sharing.distinct(h for m in rest for h in m._holders(m._is_opaque()).values())
            if called:
                update = partial(lanes.update, args, kwargs, but_called=True)
            else:
                update = partial(self.update, *args, **kwargs)
            return opaque.call(holders, update, lambda: valued(lambda statistic: statistic))
        intakes = lanes.take(args, kwargs, called=True)
        batches = {id(intake.statistic): intake.alone for intake in intakes}
        found = valued(lambda statistic: batches[id(statistic)])
        feeding.add(intakes)
        return found

    def _twice(self, args: Sequence[Any], kwargs: dict[str, Any]) -> _Values:
        """Only a collection's own `update` knows what its members get, and not all of them can be overheard."""
        update = partial(self.update, *args, **kwargs)
        update()
        values = overrides.alone(self, opaque.tree_of([self]), update, lambda: values_of(self._members(), False))
        values = {name: as_chosen(value, self._result_dtype) for name, value in values.items()}
        return values, self._result(values)

    def compute(self, *, sync: bool | None = None) -> dict[str, Any]:
        """Each member's value, as `Metric.compute` gives it. All built-in members share 3 collective calls."""
        sources: dict[str, Any] = {}
        for name, metric in self._members().items():
            origin, _ = self._origins.get(name, (None, ""))
            if origin is None or not origin._computes_itself():
                sources[name] = metric
            elif not any(source is origin for source in sources.values()):
                sources[name] = origin
        values = values_of(sources, sync)
        for name, source in sources.items():
            if isinstance(source, MetricCollection):
                _, lead = self._origins[name]
                values[name] = _Named({lead + key: value for key, value in values[name].items()})
        return self._result(values)

    def set_dtype(self, dst_type: torch.dtype) -> Self:
        """Give every member's floating results the type `dst_type`, such as `torch.float32`. Returns the collection."""
        super().set_dtype(dst_type)
        self._result_dtype = dst_type
        return self

    def reset(self) -> None:
        """Forget all data."""
        super().reset()
        for name, metric in self._members().items():
            if not is_theirs(metric):
                metric._after_reset()
            if (type(metric).reset is not Metric.reset or metric._is_opaque()) and name not in self._origins:
                metric.reset()
        for collection in dict.fromkeys(collection for collection, _ in self._origins.values()):
            collection.reset()
        self._regroup()

    def clone(self, prefix: str | None = None, postfix: str | None = None) -> Self:
        """An independent copy, with the state, and with another `prefix` or `postfix` if one is given."""
        other = super().clone()
        other.prefix = self.prefix if prefix is None else affix("prefix", prefix)
        other.postfix = self.postfix if postfix is None else affix("postfix", postfix)
        return other

    def plot(self, val: Any = None, ax: Any = None, together: bool = False) -> Any:
        """Draw each member's plot, and return a list of their figures and axes.

        `val` is a result to draw in place of the current one, or a list of results over time. `ax` has axes for each
        member. With `together`, all values go into one plot, and its figure and axes are returned.
        """
        from torchmetrics_lite.plots.values import plot_values

        if together:
            return plot_values(self.compute() if val is None else val, "", ax)
        axes = [None] * len(self) if ax is None else list(ax)
        if len(axes) != len(self):
            raise ValueError(f"`ax` must hold one axes for each of the {len(self)} members, got {len(axes)}.")
        drawn = []
        for (name, metric), one in zip(self.items(), axes, strict=True):
            if val is not None and name not in (val if isinstance(val, Mapping) else val[0]):
                raise ValueError(f"`val` has no key {name!r}. Pass together=True, or call the member's own plot().")
            own = val if val is None else val[name] if isinstance(val, Mapping) else [step[name] for step in val]
            drawn.append(metric.plot(own, ax=one))
        return drawn

    @property
    def compute_groups(self) -> dict[int, list[str]]:
        """The names of the members that share each statistic."""
        groups: dict[int, list[str]] = {}
        for name, metric in self._members().items():
            statistic = None if is_theirs(metric) else metric._holder.statistic
            groups.setdefault(id(statistic or metric), []).append(name)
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
        return self._members()[key] if key in self._modules else self._named(keep_base=False)[key]

    def __setitem__(self, name: str, metric: Metric) -> None:
        _check_member(name, metric)
        self._modules[name] = metric
        self._origins.pop(name, None)
        self._regroup()

    def __delitem__(self, name: str) -> None:
        del self._modules[name]
        self._origins.pop(name, None)
        self._regroup()

    def pop(self, name: str) -> Metric:
        """Remove and return the member called `name`, which is without the prefix and the postfix."""
        metric = self._members()[name]
        del self[name]
        return metric

    def clear(self) -> None:
        """Remove all members."""
        for name in [*self._modules]:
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
        return key in self._modules or key in self.keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self._modules)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_plan"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"_origins": {}, **state})
        self._regroup()

    def _members(self) -> Mapping[str, Metric]:
        return self._modules  # type: ignore[return-value]

    def _named(self, keep_base: bool) -> Mapping[str, Metric]:
        return {name if keep_base else self._key(name): metric for name, metric in self._members().items()}

    def _key(self, name: str) -> str:
        return f"{self.prefix or ''}{name}{self.postfix or ''}"

    def _holders(self, inner: bool = False) -> dict[str, Holder]:
        return {
            name + path: holder
            for name, metric in self._members().items()
            for path, holder in _holders_of(metric, inner).items()
        }

    def _describe(self, name: str) -> Description:
        member = self._modules.get(name)
        return member._describe("") if isinstance(member, Metric) else Description(None, name)

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(MetricCollection, method)

    def _computes_itself(self) -> bool:
        return self._overrides("compute") or any(origin._computes_itself() for origin, _ in self._origins.values())

    def _regroup(self) -> None:
        """Sort the members into the two lanes."""
        pure, others = [], {}
        for name, metric in self._members().items():
            if name in self._origins:
                collection, _ = self._origins[name]
                keywords = keywords_of(collection.update) if collection._overrides("update") else None
                others[id(collection)] = Opaque(collection, keywords, any(map(calls_itself, collection.values())))
            elif calls_itself(metric):
                others[id(metric)] = Opaque(metric, keywords_for(metric), True)
            elif metric._is_opaque():
                others.setdefault(id(metric._holder), Opaque(metric, keywords_for(metric), False))
            else:
                pure.append(metric._holder)
        fed = [holder for lane in others.values() for holder in _holders_of(lane.member, inner=False).values()]
        self._plan = Lanes([holder for holder in pure if holder not in fed], [*others.values()], self._share)

    def _lanes(self) -> Lanes:
        if not self._plan.is_current():
            self._regroup()
        return self._plan

    def _result(self, values: dict[str, Any]) -> dict[str, Any]:
        """One flat dict. If keys of dict results clash, they all take their member's name in front."""
        uses = Counter(key for name, value in values.items() for key in (value if isinstance(value, dict) else [name]))
        clash = any(count > 1 for count in uses.values())
        result = {}
        for name, value in values.items():
            if self._plan.opaque and is_theirs(self._modules[name]):
                value = as_chosen(value, self._result_dtype)
            if isinstance(value, _Named):
                flat = dict(value)
            elif isinstance(value, dict):
                before, after = self._inner_affixes.get(name, ("", ""))
                lead = f"{name}_" if clash else ""
                flat = {f"{before}{lead}{key}{after}": item for key, item in value.items()}
            else:
                flat = {name: value}
            for key, item in flat.items():
                if self._key(key) in result:
                    raise ValueError(f"MetricCollection has two results named {key!r}. Rename a member.")
                result[self._key(key)] = item
        return result


class _Named(dict[str, Any]):
    """Results whose keys are final."""


def affix(name: str, value: str | None) -> str | None:
    """The argument `prefix` or `postfix`, checked."""
    if value is not None and not isinstance(value, str):
        raise ValueError(f"`{name}` must be a string, got {value!r}.")
    return value


def _holders_of(member: Any, inner: bool) -> dict[str, Holder]:
    if is_theirs(member):
        return opaque.inner_holders(member) if inner else {}
    return member._holders(inner)


def _check_member(name: Any, metric: Any) -> None:
    if not isinstance(name, str) or not opaque.is_metric(metric):
        kind = f"{type(metric).__module__}.{type(metric).__name__}"
        raise ValueError(f"MetricCollection takes metrics under string names, got {name!r}: {kind}.")


def _check_unchanged(theirs: Any) -> None:
    """Refuse a subclass of torchmetrics' collection whose own methods would be lost if it were unpacked."""
    own = [base for base in type(theirs).__mro__ if not base.__module__.startswith(("torchmetrics.", "torch."))]
    if any(method in vars(base) for base in own for method in ("update", "forward", "compute", "reset")):
        raise ValueError(f"MetricCollection would bypass the methods of {type(theirs).__name__}. Derive it from ours.")
