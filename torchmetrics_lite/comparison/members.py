"""A copy of a metric for each group, and the batches that are not dealt out to them yet.

To deal out a batch costs a call for each group in it, and the groups must be on the host. So a small batch is checked
as a whole, and waits with others of its kind. They are joined, sorted by group and dealt out together. A batch whose
groups are on an accelerator always waits, while those are copied to the host.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.comparison.subsets import by_group, check_sizes, each_input
from torchmetrics_lite.compat import trees
from torchmetrics_lite.compat.overrides import with_sync
from torchmetrics_lite.compat.own_methods import handler_of, source_of
from torchmetrics_lite.core.collection import Collection
from torchmetrics_lite.core.columns import Arguments
from torchmetrics_lite.core.notices import Notices
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.segmentation.overlaps import Overlaps
from torchmetrics_lite.tensors import devices
from torchmetrics_lite.tensors.commit import Write
from torchmetrics_lite.tensors.inputs import as_tensor
from torchmetrics_lite.tensors.streams import StreamOrder
from torchmetrics_lite.wrappers.abstract import is_plain
from torchmetrics_lite.wrappers.keys import Key, Keys, check_count, in_order
from torchmetrics_lite.wrappers.running import Running

_HOST_BYTES, _DEVICE_BYTES = 2**23, 2**25  # when the backlog is dealt out
_LEAST_BYTES = 2**12  # what any batch counts as there
_LARGE_SAMPLE = 2**16  # bytes, from which on a copy costs more than a call


class _Waiting(NamedTuple):
    """Copies of a batch's inputs and keys."""

    arguments: Arguments
    keys: Keys
    kind: list[Any] | None  # batches of one kind can be joined
    size: int  # in bytes
    arrival: Callable[[], Tensor | None] | None  # gives the codes, once they are on the host


class Taken(NamedTuple):
    """What is left to do for a batch that the members have put into a step."""

    members: "Members"
    writes: list[Write]
    sizes: dict[Key, int]  # of the groups that it is dealt to at once


class Members:
    """The groups' data. Whoever calls a method holds the `lock`, which the groups' tallies have too.

    Attributes:
        metrics: the copy of the `template` for each group. One whose batch was refused is empty.
        sizes: how many samples each group has been dealt. It has only those with any.
    """

    def __init__(self, template: Any, lock: Any) -> None:
        self.template, self.lock = template, lock
        self.metrics: dict[Key, Any] = {}
        self.sizes: Counter[Key] = Counter()
        self.waiting: list[_Waiting] = []
        self.filled = 0
        self._known: set[Key] = set()  # the groups that the host has seen
        self._checker: Any = None  # a copy with the first batch, so that it refuses what would not fit that
        self._order: StreamOrder | None = None
        self._is_simple = _is_just_tallies(template)
        self._least_dims = _least_dims_to_join(template)
        self._notices = {
            path: Notices(f"{type(m).__name__} of a group") for path, m in trees.tallied_in(template).items()
        }

    def fresh(self, like: Any = None) -> Any:
        """A copy of the template, or of a metric `like` it. Copies share their warnings and any network's weights."""
        if like is None and self._is_simple:
            metric = _with_empty_tallies(self.template, {})
        else:
            like = self.template if like is None else like
            metric = copy.deepcopy(like, {id(weights): weights for weights in like.parameters()})
        for path, inner in trees.tallied_in(metric).items():
            inner._tally.lock, vars(inner)["_notices"] = self.lock, self._notices.get(path) or inner._notices
        return metric

    def copy(self, lock: Any) -> "Members":
        self._follow()
        other = Members(self.template, lock)
        other.metrics = {group: other.fresh(self.metrics[group]) for group in self.sizes}
        other.sizes, other.waiting, other.filled = self.sizes.copy(), [*self.waiting], self.filled
        other._known, other._order = {*self._known}, copy.copy(self._order)
        other._checker = None if self._checker is None else other.fresh(self._checker)
        return other

    def held(self) -> list[Any]:
        """All the copies."""
        return [*self.metrics.values(), *([] if self._checker is None else [self._checker])]

    def take(self, step: Step, arguments: Arguments, keys: Keys) -> Taken:
        """Check a batch and put it into the step, which must also make the `writes` of what this returns."""
        if self.filled > (_HOST_BYTES if self._order is None else _DEVICE_BYTES):
            self.catch_up(wait=False)
        samples, on_host = keys.codes.shape[0], keys.codes.is_cpu
        arguments = arguments if self._least_dims is None else _with_tensors(arguments)
        kind, size = self._kind_of(arguments, samples)
        writes = [partial(self._known.update, self._new_groups(keys))] if on_host else []
        if not samples:
            return Taken(self, writes, {})
        if on_host and (kind is None or size >= _LARGE_SAMPLE * samples) and not self._awaits_codes():
            self.catch_up()
            if self._checker is None and kind is not None:
                self._check(step, arguments, writes)
            return Taken(self, writes, self._deal_at_once(step, arguments, keys))
        self._check(step, arguments, writes)
        args, kwargs = arguments
        copies = [*map(_copy_of, args)], {name: _copy_of(value) for name, value in kwargs.items()}
        size, keys = max(size, _LEAST_BYTES), Keys(keys.codes.clone(), keys.texts)
        batch = _Waiting(copies, keys, kind, size, None if on_host else devices.fetch(keys.codes))
        if self._order is None and (device := _device_of(keys.codes, *args)).type != "cpu":
            self._order = StreamOrder(device)
        self._follow()
        self.filled += size
        return Taken(self, [*writes, partial(self.waiting.append, batch)], {})

    def writes(self, taken: Taken) -> list[Write]:
        """The lock must be held until they are made."""
        if not taken.sizes:
            return taken.writes
        sizes = {group: self.sizes[group] + size for group, size in taken.sizes.items()}
        return [*taken.writes, partial(dict.update, self.sizes, sizes), partial(self._known.update, sizes)]

    def catch_up(self, wait: bool = True) -> None:
        """Deal out the backlog. Without `wait`, it stops at a batch whose groups are still on their way."""
        self._follow()
        while run := self._next_run(wait):
            codes = [batch.keys.codes if (here := _arrived(batch)) is None else here for batch in run]
            codes = codes if len({part.device for part in codes}) == 1 else [part.cpu() for part in codes]
            texts = {code: text for batch in run for code, text in batch.keys.texts.items()}
            Step(False).run(self._deal_run, (run, Keys(torch.cat(codes), texts)), {})
        self.filled = sum(batch.size for batch in self.waiting)

    def values(self, of: Callable[[Any], Any] = methodcaller("compute")) -> dict[Key, Any]:
        """Each group's value, or what another function makes `of` its metric. No other rank is asked."""
        self.catch_up()
        metrics = {group: self.metrics[group] for group in in_order(self.sizes)}
        _share_logits([*metrics.values()])
        return {group: _naming(group, with_sync, m, False, partial(of, m)) for group, m in metrics.items()}

    def sorted_sizes(self) -> dict[Key, int]:
        self.catch_up()
        return {group: self.sizes[group] for group in in_order(self.sizes)}

    def batch_values(self, arguments: Arguments, keys: Keys) -> dict[Key, Any]:
        """Each group's value of a batch, which is not added."""
        self.catch_up()
        whole = self.fresh()
        whole.update(*arguments[0], **arguments[1])
        _share_logits([whole], [self.metrics[group] for group in self.sizes])
        values = {}
        for group, _, (args, kwargs) in by_group(arguments, keys):
            values[group] = (whole if self._least_dims is not None else self.fresh(whole))(*args, **kwargs)
        return {group: values[group] for group in in_order(values)}

    def adopt(self, metrics: Mapping[Key, Any], sizes: Mapping[Key, int]) -> None:
        """Begin with the data of these copies."""
        self.metrics, self.sizes, self._known = dict(metrics), Counter(sizes), {*metrics}
        self._checker = next((self.fresh(metric) for metric in metrics.values()), None)

    def _kind_of(self, arguments: Arguments, samples: int) -> tuple[list[Any] | None, int]:
        """What a batch must share with those that it is joined to, or None if it cannot be joined; and its bytes."""
        args, kwargs = arguments
        kind, size = [*kwargs], 0
        for value in (*args, *kwargs.values()):
            if isinstance(value, Tensor) and (shape := value.shape) and shape[0] == samples and not value.is_sparse:
                kind.append((value.dtype, shape[1:], value.device))  # type: ignore[arg-type]
                size += value.nbytes
            elif value is None or type(value) in (int, float):
                kind.append(value)
            else:
                check_sizes(arguments, samples)
                return None, _bytes_in(arguments)
        if not size:
            check_sizes(arguments, samples)
        least = self._least_dims
        joins = least is not None and (least == 1 or all(getattr(v, "ndim", 0) >= least for v in args[:1] or [None]))
        return kind if joins else None, size

    def _new_groups(self, keys: Keys) -> set[Key]:
        new: set[Key] = set(keys.texts.values() or keys.codes.tolist()) - self._known
        if new:
            check_count(len(self._known) + len(new), "group")
        return new

    def _awaits_codes(self) -> bool:
        return self._order is not None and any(not batch.keys.codes.is_cpu for batch in self.waiting)

    def _check(self, step: Step, arguments: Arguments, writes: list[Write]) -> None:
        """Raise what the metric would for the whole batch."""
        if self._checker is None:
            handler_of(first := self.fresh())._take_into(step, *arguments)
            writes.append(partial(setattr, self, "_checker", first))
            return
        trial = Step(False)
        try:
            handler_of(self._checker)._take_into(trial, *arguments)
        finally:
            for undo in reversed(trial.undo):
                undo()

    def _deal_at_once(self, step: Step, arguments: Arguments, keys: Keys) -> dict[Key, int]:
        try:
            return self._deal(step, arguments, keys)
        except (TypeError, ValueError) as error:
            of_a_group = error
        self.fresh().update(*arguments[0], **arguments[1])  # this error would name places in the user's own batch
        raise of_a_group

    def _deal(self, step: Step, arguments: Arguments, keys: Keys) -> dict[Key, int]:
        subsets = [*by_group(arguments, keys)]
        check_count(len(self.sizes.keys() | {group for group, *_ in subsets}), "group")
        for group, _, subset in subsets:
            if group not in self.metrics:
                self.metrics[group] = self.fresh()
            _naming(group, handler_of(self.metrics[group])._take_into, step, *subset)
        return {group: size for group, size, _ in subsets}

    def _deal_run(self, step: Step, given: Sequence[Any], _: Any) -> None:
        run, keys = given
        args, kwargs = run[0].arguments
        if len(run) > 1:
            args = [_joined([batch.arguments[0][place] for batch in run]) for place in range(len(args))]
            kwargs = {name: _joined([batch.arguments[1][name] for batch in run]) for name in kwargs}
        emptying = partial(self.waiting.__delitem__, slice(len(run)))
        step.writes += self.writes(Taken(self, [emptying], self._deal(step, (args, kwargs), keys)))

    def _next_run(self, wait: bool) -> list[_Waiting]:
        """The first batches of the backlog that can be dealt out together."""
        run: list[_Waiting] = []
        for batch in self.waiting:
            if run and (batch.kind is None or batch.kind != run[0].kind):
                break
            if not wait and batch.arrival is not None and batch.arrival() is None:
                break
            run.append(batch)
        return run

    def _follow(self) -> None:
        if self._order is not None:
            self._order.follow(lambda: [t for t in _tensors_in([batch[:2] for batch in self.waiting]) if not t.is_cpu])


def _least_dims_to_join(metric: Any) -> int | None:
    """With how many dimensions its inputs give the same value in any batches; None if that is not known."""
    members = metric._members().values() if isinstance(metric, Collection) and not metric._has_own_methods else [metric]
    statistics = [source_of(member)._statistic if is_plain(member) else None for member in members]
    if not all(statistic is not None and is_ours(type(statistic)) for statistic in statistics):
        return None
    return 3 if any(isinstance(statistic, Overlaps) for statistic in statistics) else 1  # fewer may be one image


def _is_just_tallies(root: Any) -> bool:
    """Whether it is a built-in metric that holds no other, or a collection of such."""
    members = root._members().values() if isinstance(root, Collection) else [root]
    built_in = all(is_ours(type(one)) and not one._has_own_methods for one in (root, *members))
    return built_in and all(trees.has_tally(one) and not one._modules for one in members)


def _with_empty_tallies(module: Any, made: dict[int, Any]) -> Any:
    """A copy of metrics whose data is all in tallies. It shares their options, which a deep copy is slow to walk."""
    if id(module) not in made:
        state = dict(module.__getstate__())
        modules = state["_modules"].items()
        state["_modules"] = {name: None if one is None else _with_empty_tallies(one, made) for name, one in modules}
        if (tally := state.get("_tally")) is not None:
            state["_tally"] = made[id(tally)] = made.get(id(tally)) or Tally(tally.statistic, tally.state.device)
        made[id(module)] = object.__new__(type(module))
        made[id(module)].__setstate__(state)
    return made[id(module)]


def _share_logits(metrics: Sequence[Any], others: Sequence[Any] = ()) -> None:
    """Tell the metrics of each kind of scores that any of them, or of the `others`, has shown to be logits."""
    if not metrics or not any(True for _ in _evidence_in(metrics[0])):
        return
    evidence = [[*_evidence_in(metric)] for metric in (*metrics, *others)]
    shown = {path for found in evidence for path, has_any, _ in found if has_any}
    for metric, found in zip(metrics, evidence, strict=False):
        for path, has_any, add in found:
            if path in shown and not has_any:
                add({"logits": torch.ones((), dtype=torch.int64, device="cpu")})
                for keeper in trees.tree_of(metric).keepers:
                    vars(keeper)["_computed"] = None


def _evidence_in(root: Any) -> Iterator[tuple[str, bool, Callable[[Any], Any]]]:
    """Each place that counts signs of logits: its path, whether it has any, and what adds a part to it."""
    for path, metric in trees.metrics_in(root).items():
        if trees.has_tally(metric) and "logits" in (tally := metric._tally).statistic.layout:
            yield path, bool(tally.ever("logits", False)), partial(_add_to, tally)
        for inner, parts in (
            metric.batches[-1]["parts"].items() if isinstance(metric, Running) and metric.batches else ()
        ):
            if "logits" in parts:
                yield f"{path} > window{inner}", bool(parts["logits"]), parts.update


def _add_to(tally: Any, parts: Any) -> None:
    if tally.seen:
        tally.merge(Totals(tally.statistic, parts, parts["logits"].device))


def _naming(group: Key, job: Callable[..., Any], *args: Any) -> Any:
    try:
        return job(*args)
    except ValueError as error:
        raise ValueError(f"in the group {group!r:.60}, {error}") from error.__cause__


def _arrived(batch: _Waiting) -> Tensor | None:
    return None if batch.arrival is None else batch.arrival()


def _with_tensors(arguments: Arguments) -> Arguments:
    """Arrays of numbers become the plain tensors that a built-in statistic would make of them, and so can wait."""

    def converted(values: Any) -> Any:
        is_numbers = isinstance(values, Tensor) or (type(values) is np.ndarray and values.dtype.kind in "biuf")
        return as_tensor(values, "an input") if is_numbers else values

    args, kwargs = arguments
    return arguments if {*map(type, (*args, *kwargs.values()))} == {Tensor} else each_input(converted, arguments)


def _copy_of(value: Any) -> Any:
    if type(value) is Tensor:
        return (value.detach() if value.requires_grad else value).clone()
    memo = {id(tensor): tensor.detach().clone() for tensor in _tensors_in(value)}
    return copy.deepcopy(value, memo)


def _joined(pieces: list[Any]) -> Any:
    return torch.cat(pieces) if isinstance(pieces[0], Tensor) else pieces[0]


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item)


def _bytes_in(arguments: Arguments) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in _tensors_in(arguments))


def _device_of(*values: Any) -> torch.device:
    return next((v.device for v in values if isinstance(v, Tensor) and not v.is_cpu), values[0].device)
