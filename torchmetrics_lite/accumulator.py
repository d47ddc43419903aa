"""What a metric and a collection both do. A metric is the case of one member."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import nn
from typing_extensions import Self

from torchmetrics_lite import checkpoint, persistence, sharing
from torchmetrics_lite.distributed.sync import Description, synchronised
from torchmetrics_lite.sharing import Holder
from torchmetrics_lite.statistic import Statistic

__all__ = ["Accumulator"]


class Accumulator(nn.Module):
    """Resets, merges, moves and saves the statistics of its holders."""

    _persistent = False

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("torchmetrics_lite."):
            torch.serialization.add_safe_globals([cls])

    def _holders(self, inner: bool = False) -> dict[str, Holder]:
        """Each member's holder by name, and with `inner` also those of the metrics that the members hold."""
        raise NotImplementedError

    def _describe(self, name: str) -> Description:
        """What all ranks must agree on about a member."""
        raise NotImplementedError

    def _groups(self) -> list[sharing.Group]:
        return sharing.by_statistic(self._holders().values())

    def reset(self) -> None:
        """Forget all data."""
        for group in self._groups():
            sharing.clear(group)

    def merge(self, *others: Self) -> Self:
        """Add the data that others with the same options have seen. They stay as they are."""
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
                    ours.require_options(type(theirs).__name__, theirs.saved_options(), holders[name].detailed)
                    merged[name] = sums[ours, theirs] = sums.get((ours, theirs)) or _sum(ours, theirs)
                except ValueError as error:
                    raise ValueError(f"{holders[name].name}: {error}") from error.__cause__
        for statistic in dict.fromkeys(merged.values()):
            group = sharing.distinct(holder for name, holder in holders.items() if merged[name] is statistic)
            if statistic is not group[0].statistic:
                sharing.replace(group, statistic)
        return self

    def clone(self) -> Self:
        """An independent copy, with the state."""
        return copy.deepcopy(self)

    def __copy__(self) -> Self:
        return self.clone()  # two metrics that wrote to one state unawares would each count the other's data

    def persistent(self, mode: bool = True) -> None:
        """Choose whether the state appears in a parent module's `state_dict()`. By default it does not."""
        self._persistent = mode

    def state_dict(self, *args: Any, sync: bool = False, **kwargs: Any) -> Any:
        """The state, as tensors. With `sync=True`, called on every rank, that of all ranks together."""
        destination = super().state_dict(*args, **kwargs)
        for_a_parent = bool(args) or kwargs.get("destination") is not None  # which passes its own dict
        if for_a_parent and not self._persistent:
            return destination
        holders, prefix = self._holders(inner=True), kwargs.get("prefix", args[1] if len(args) > 1 else "")
        if for_a_parent or persistence.asked_by_dcp():
            saved = dict([persistence.entry(holders, sync, self._describe)])
        else:
            saved = checkpoint.save(holders, synchronised(holders, sync, self._describe), sync)
        destination.update({prefix + key: value for key, value in saved.items()})
        return destination

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Replace the state. State made with other options is refused by name."""
        if strict and not any(map(_is_key, state_dict)):
            raise ValueError(
                f"{type(self).__name__}: this is no torchmetrics-lite state; its keys are {[*state_dict]}."
            )
        return super().load_state_dict(state_dict, strict, assign)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        keys = [key for key in state_dict if key.startswith(prefix) and _is_key(key[len(prefix) :])]
        try:
            if saved := persistence.opened({key[len(prefix) :]: state_dict.pop(key) for key in keys}):
                checkpoint.load(self._holders(inner=True), self._holders().keys(), saved)
        except ValueError as error:
            raise ValueError(f"{prefix[:-1] or type(self).__name__}: {error}") from None
        if self._persistent and not saved:
            _, _, missing_keys, *_ = args
            missing_keys.append(prefix + persistence.KEY)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def named_children(self) -> Iterator[tuple[str, nn.Module]]:
        yield from super().named_children()
        if self._persistent and persistence.asked_by_dcp():
            yield persistence.NAME, persistence.ExtraState()

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        # Of whatever `to`, `cuda` or `half` would do to a tensor, the state takes only the move.
        for group in self._groups():
            statistic = group[0].statistic
            device = fn(torch.empty(0, dtype=torch.int64, device=statistic.device)).device
            if device != statistic.device:
                sharing.own(group).to(device)
        return super()._apply(fn, recurse)


def _is_key(key: str) -> bool:
    return checkpoint.is_key(key) or persistence.is_key(key)


def _sum(ours: Statistic, theirs: Statistic) -> Statistic:
    total = ours.copy(ours.detailed and theirs.detailed)
    if theirs.seen:
        parts = theirs.snapshot().parts(total.detailed)
        total.check(parts)
        total.add(parts)
    return total
