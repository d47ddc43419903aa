"""What a metric and a collection both do. A metric is the case of one member."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from typing_extensions import Self

from torchmetrics_lite import opaque
from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat.attributes import is_theirs, reduction_name, saved_states, states_of
from torchmetrics_lite.compat.views import load_their_keys, their_keys
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.results import floating
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.distributed.sync import Description, synchronised
from torchmetrics_lite.saving import dcp as persistence
from torchmetrics_lite.saving import state_dict as checkpoint
from torchmetrics_lite.tensors.commit import commit
from torchmetrics_lite.tensors.devices import wide


class Accumulator(nn.Module):
    """Resets, merges, moves and saves the state of its members."""

    _saved_with_model = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if is_ours(cls):
            torch.serialization.add_safe_globals([cls])

    def _holders(self, inner: bool = False) -> dict[str, Holder]:
        """The holder of each member's statistic by name, and with `inner` also those of the metrics that they hold."""
        raise NotImplementedError

    def _describe(self, name: str) -> Description:
        """What all ranks must agree on about a member."""
        raise NotImplementedError

    def reset(self) -> None:
        """Forget all data."""
        for group in sharing.by_statistic(self._holders().values()):
            sharing.clear(group)

    def merge(self, *others: Self) -> Self:
        """Add the data that `others` with the same options have seen. They stay as they are. Returns the metric."""
        self._merge_in(others)
        return self

    def _merge_in(self, others: Sequence["Accumulator"], in_front: bool = False) -> None:
        holders, members = self._holders(inner=True), self._holders()
        merged = {name: holder.statistic for name, holder in holders.items()}
        for other in others:
            if not isinstance(other, Accumulator) or other._holders(inner=True).keys() != merged.keys():
                raise ValueError(f"{type(self).__name__} cannot merge {other!r:.80}: it needs the same members.")
            sums: dict[tuple[Statistic, Statistic], Statistic] = {}  # members that share on both sides go on sharing
            for name, holder in other._holders(inner=True).items():
                if holder is holders[name] and name not in members:
                    continue  # both have fed this very metric
                ours, theirs = merged[name], holder.statistic
                try:
                    ours.require_options(type(theirs).__name__, theirs.saved_options(), holders[name].needs_detail())
                    merged[name] = sums[ours, theirs] = sums.get((ours, theirs)) or _sum(ours, theirs, in_front)
                except ValueError as error:
                    raise ValueError(f"{holders[name].name}: {error}") from error.__cause__
        commit(opaque.merging_attributes(self, [opaque.added_states(other, self) for other in others], in_front))
        for statistic in dict.fromkeys(merged.values()):
            group = sharing.distinct(holder for name, holder in holders.items() if merged[name] is statistic)
            if statistic is not group[0].statistic:
                sharing.replace(group, statistic)

    def set_dtype(self, dst_type: torch.dtype) -> Self:
        """Give floating results the type `dst_type`, such as `torch.float32`. Returns the metric.

        No state is narrowed.
        """
        floating(dst_type)
        for metric in opaque.metrics_in(self).values():
            if not is_theirs(metric):
                metric._holder.result_dtype = dst_type
                if metric._keeps_attributes and dst_type == torch.float64:
                    metric._convert_states(metric.device, wide(metric.device))
                    metric.double()  # a network that it holds
            elif dst_type == torch.float64:
                metric.set_dtype(dst_type)
        return self

    def clone(self) -> Self:
        """An independent copy, with the state."""
        return copy.deepcopy(self)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # two metrics that wrote to one state unawares would each count the other's data

    def persistent(self, mode: bool = True) -> None:
        """Choose by `mode` whether the state appears in a parent module's `state_dict()`. At first it does not."""
        self._saved_with_model = mode
        for metric in opaque.tree_of([self]).keepers:
            metric._persistent.update(dict.fromkeys(states_of(metric), mode))

    def state_dict(self, *args: Any, sync: bool = False, **kwargs: Any) -> Any:
        """The state, as a dict of tensors.

        With `sync=True` it is the state of all ranks together, and every rank must make the call.
        """
        destination = super().state_dict(*args, **kwargs)
        for_a_parent = bool(args) or kwargs.get("destination") is not None  # which passes its own dict
        if for_a_parent and not self._saved_with_model:
            return destination
        holders, prefix = self._holders(inner=True), kwargs.get("prefix", args[1] if len(args) > 1 else "")
        for path, module in self.named_modules() if not for_a_parent else ():
            if getattr(type(module), "_always_saved", False):
                destination.update({f"{prefix}{path}{'.' * bool(path)}{n}": s for n, s in saved_states(module).items()})
        if sync and any(map(_has_share_to_save, opaque.tree_of([self]).keepers)):
            raise ValueError(
                f"{type(self).__name__}: `sync=True` cannot resume a window, or states of add_state. Save each rank's "
                "own state_dict(), or save within the metric's sync_context() and load that on one rank."
            )
        if not holders:
            return destination
        if for_a_parent or persistence.asked_by_dcp():
            saved = dict([persistence.entry(holders, sync, self._describe)])
        else:
            saved = checkpoint.save(holders, synchronised(holders, sync, self._describe), sync)
        destination.update({prefix + key: value for key, value in saved.items()})
        return destination

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Replace the state by a saved one. If that was made with other options, a ValueError names them."""
        if not strict or any(map(_is_key, state_dict)) or not self._holders(inner=True):
            return super().load_state_dict(state_dict, strict, assign)
        refusal = f"{type(self).__name__}: this is no torchmetrics-lite state; its keys are {[*state_dict]}."
        if not state_dict:
            raise ValueError(f"{refusal} torchmetrics saves state only after persistent(True). Pass strict=False.")
        try:
            return super().load_state_dict(state_dict, strict, assign)  # it may be torchmetrics'
        except RuntimeError as error:
            raise ValueError(f"{refusal} {error}") from None

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        _, _, missing_keys, unexpected_keys, _ = args
        keys = [key for key in state_dict if key.startswith(prefix) and _is_key(key[len(prefix) :])]
        try:
            if saved := persistence.opened({key[len(prefix) :]: state_dict.pop(key) for key in keys}):
                checkpoint.load(self._holders(inner=True), self._holders().keys(), saved)
        except ValueError as error:
            raise ValueError(f"{prefix[:-1] or type(self).__name__}: {error}") from None
        if (
            self._saved_with_model
            and not saved
            and self._holders(inner=True)
            and not their_keys(self, state_dict, prefix)
        ):
            missing_keys.append(prefix + persistence.KEY)
        load_their_keys(self, state_dict, prefix, unexpected_keys)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def named_children(self) -> Iterator[tuple[str, nn.Module]]:
        """The submodules. A persistent metric shows `torch.distributed.checkpoint` one more, for its state."""
        yield from super().named_children()
        if self._saved_with_model and persistence.asked_by_dcp() and self._holders(inner=True):
            yield persistence.NAME, persistence.ExtraState()

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        # Of whatever `to`, `cuda` or `half` would do to a tensor, the state takes only the move.
        for group in sharing.by_statistic(self._holders().values()):
            statistic = group[0].statistic
            device = fn(torch.empty(0, dtype=torch.int64, device=statistic.device)).device
            if device != statistic.device and not group[0].pinned():
                sharing.own(group).to(device)
        return super()._apply(fn, recurse)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_persistent"), bool):  # its name in 0.1.0
            state = {"_saved_with_model" if name == "_persistent" else name: value for name, value in state.items()}
        super().__setstate__(state)


def _is_key(key: str) -> bool:
    return checkpoint.is_key(key) or persistence.is_key(key)


def _has_share_to_save(metric: Any) -> bool:
    """Whether it saves states that differ between the ranks, and that could not be given to one of them alone."""
    always = getattr(type(metric), "_always_saved", False)
    saved = [name for name in states_of(metric) if always or metric._persistent[name]]
    return any(reduction_name(metric._reductions[name]) not in ("min", "max") or not always for name in saved)


def _sum(ours: Statistic, theirs: Statistic, in_front: bool) -> Statistic:
    """A new statistic with the data of both, and the detail that both have. Their rows come last, or `in_front`."""
    detailed = ours.detailed & theirs.detailed
    total, rest = (ours.fresh(detailed), [theirs, ours]) if in_front else (ours.copy(detailed), [theirs])
    for statistic in rest:
        if statistic.seen:
            parts = statistic.snapshot().parts(total.detailed)
            total.check(parts)
            total.add(parts)
    total.updates = ours.updates
    return total
