"""Synchronising by gathering every rank's state, as torchmetrics' interface assumes.

All the `add_state` states of any number of metrics travel in one message, which takes two collective calls.
"""

import io
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from torchmetrics_lite.compat import attributes
from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.utilities import gather_all_tensors
from torchmetrics_lite.core.parts import merged
from torchmetrics_lite.core.statistic import Statistic, described
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.distributed.groups import group_size, message_device, rank_and_size
from torchmetrics_lite.distributed.wire import bytes_of, gather_tensors, pack, tensor_of, unpack

T = TypeVar("T")

Gather = Callable[..., Any]  # a `dist_sync_fn`: from (tensor, group=) it gives each rank's tensor


def states_over_ranks(metric: Any, gather: Gather, group: Any) -> States:
    """The metric's `add_state` states, reduced over the ranks."""
    if gather is gather_all_tensors:
        ranks = vars(metric).pop("_gathered_ahead", None) or _together([metric], group)[0]
        by_name = {name: [states[name] for states in ranks] for name in ranks[0]}
    else:
        by_name = {name: _through(gather, group, state, metric) for name, state in _to_send(metric).items()}
    reduced = {name: attributes.combined(metric._reductions[name], states) for name, states in by_name.items()}
    return {name: state.to(metric.device) if _is_nothing(state) else state for name, state in reduced.items()}


def ahead(metrics: Sequence[Any], job: Callable[[], T]) -> T:
    """Gather for all these metrics at once, and run the `job` in which each of them synchronises."""
    by_group: dict[Any, list[Any]] = {}
    for metric in metrics:
        by_group.setdefault(metric.process_group, []).append(metric)
    try:
        for group, members in by_group.items():
            for metric, ranks in zip(members, _together(members, group), strict=True):
                vars(metric)["_gathered_ahead"] = ranks
        return job()
    finally:
        for metric in metrics:
            vars(metric).pop("_gathered_ahead", None)


def totals_over_ranks(totals: Totals, statistic: Statistic, gather: Gather, group: Any) -> Totals:
    """Every rank's totals as one, for a metric's own `statistic`. `gather` is given bytes, as many on each rank."""
    ours = totals.narrowed(statistic)
    fields = {name: ours[name].detach() for name in statistic.layout} if ours.seen else {}
    message = {**fields, " options": tensor_of(repr(described(statistic)).encode())}
    if gather is gather_all_tensors:
        messages, rank = gather_tensors(message, group), rank_and_size(group)[0]
    else:
        device = ours.device if group_size(group) == 1 else message_device(group, [ours.device])
        packed = pack(message, device)
        longest = max(int(size) for size in gather(packed.new_full((1,), len(packed), dtype=torch.int64), group=group))
        padded = torch.nn.functional.pad(packed, (0, longest - len(packed)))
        messages, rank = [unpack(theirs.to(torch.uint8, copy=True)) for theirs in gather(padded, group=group)], None
    if len(options := {bytes_of(theirs.pop(" options")).decode() for theirs in messages}) > 1:
        raise ValueError(f"The ranks' metrics or options differ. Build the same on each. They have {sorted(options)}")
    # This rank's own parts keep their derivatives. An empty table of rows may lack its width.
    ranks = [
        ours.parts if index == rank else {name: table for name, table in theirs.items() if table.numel()}
        for index, theirs in enumerate(messages)
        if theirs
    ]
    parts = merged(statistic, ranks, ours.device)
    return Totals(statistic, parts, ours.device, bool(ranks), ours.warned, ours.follows)


def _to_send(metric: Any) -> States:
    """Its states, with each list that will be concatenated as one tensor."""
    states = attributes.states_of(metric)
    for name, state in states.items():
        if isinstance(state, list) and state and attributes.reduction_name(metric._reductions[name]) == "cat":
            states[name] = attributes.combined(metric._reductions[name], [state])
    return states


def _through(gather: Gather, group: Any, state: Any, metric: Any) -> list[Any]:
    """Each rank's state by a user's function, which takes one tensor at a time."""
    if isinstance(state, Tensor) or not state:  # with nothing to send, a rank must still take part
        ranks = list(gather(state if isinstance(state, Tensor) else torch.empty(0, device=metric.device), group=group))
        return ranks if isinstance(state, Tensor) else [[theirs] if theirs.numel() else [] for theirs in ranks]
    if not all(isinstance(item, Tensor) for item in state):
        raise ValueError(f"{type(metric).__name__}: a `dist_sync_fn` can only gather lists that hold tensors.")
    return [list(items) for items in zip(*(gather(item, group=group) for item in state), strict=True)]


def _together(metrics: Sequence[Any], group: Any) -> list[list[States]]:
    """For each metric, the states of each rank. This rank's are its own tensors, so their gradient flows."""
    ours = [_to_send(metric) for metric in metrics]
    rank, size = rank_and_size(group)
    if size == 1:
        return [[states] for states in ours]
    devices = [
        {name: attributes.device_of(state, metric) for name, state in states.items()}
        for states, metric in zip(ours, metrics, strict=True)
    ]
    names = repr([(type(metric).__name__, [*states]) for metric, states in zip(metrics, ours, strict=True)])
    message = {"names": tensor_of(names.encode())}
    for index, states in enumerate(ours):
        message.update(_dumped(states, f"{index}."))
    messages = gather_tensors(message, group, [metric.device for metric in metrics])
    if len(all_names := {bytes_of(theirs["names"]).decode() for theirs in messages}) > 1:
        raise ValueError(f"The ranks' metrics or states differ. Build the same on each. They have {sorted(all_names)}")
    return [
        [states if place == rank else _loaded(theirs, f"{index}.", device) for place, theirs in enumerate(messages)]
        for index, (states, device) in enumerate(zip(ours, devices, strict=True))
    ]


def _is_nothing(state: Any) -> bool:
    return isinstance(state, Tensor) and state.shape == (0,)


def _dumped(states: States, prefix: str) -> dict[str, Tensor]:
    """Each tensor at any depth, and a pickle of what is around them, such as the strings of a list."""
    tensors: dict[str, Tensor] = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            if not isinstance(value, Tensor):
                return None
            tensors[key := f"{prefix}{len(tensors)}"] = value.detach()
            return key

    for name, state in states.items():
        Pickler(file := io.BytesIO()).dump(state)
        tensors[f"{prefix} {name}"] = tensor_of(file.getvalue())
    return tensors


def _loaded(tensors: dict[str, Tensor], prefix: str, devices: dict[str, torch.device]) -> States:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: str) -> Tensor:
            return tensors[key]

    states = {name: Unpickler(io.BytesIO(bytes_of(tensors[f"{prefix} {name}"]))).load() for name in devices}
    return {name: attributes.mapped(partial(Tensor.to, device=devices[name]), state) for name, state in states.items()}
