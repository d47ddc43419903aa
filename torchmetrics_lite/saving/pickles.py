"""Pickles of metrics: what they hold of a tally, how those of earlier formats open, and `weights_only=True`."""

import copyreg
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import torch
from torch import nn

from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.core.parts import device_for
from torchmetrics_lite.core.statistic import Statistic, with_detail
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import CPU
from torchmetrics_lite.distributed.groups import rank_and_size
from torchmetrics_lite.saving.state_dict import FORMAT_VERSION, check_version, is_borrowed, restored

# Formats 1 and 2 kept these choices in a dict of their own. Each is now an attribute of the metric.
_CHOICES = {
    "result_dtype": "_result_dtype",
    "on_cpu": "compute_on_cpu",
    "on_step": "dist_sync_on_step",
    "gather": "dist_sync_fn",
    "available": "_available_fn",
    "synced": "_is_synced",
    "can_do_without": "_optional_detail",
}


def _reduced(tally: Tally) -> tuple[Any, ...]:
    # A snapshot, since `multiprocessing` moves the tensors that it pickles into memory that it shares.
    totals = tally.totals()
    fields = {name: totals.parts[name] if name in totals.parts else totals[name] for name in tally.statistic.layout}
    saved = {"format_version": FORMAT_VERSION, "rank_and_size": rank_and_size(), "updates": tally.updates}
    return unpickled_tally, (tally.statistic, {**saved, "state": fields, "seen": totals.seen})


copyreg.pickle(Tally, _reduced)


def unpickled_tally(statistic: Statistic, saved: dict[str, Any]) -> Tally:
    """Pickles name this function."""
    check_version(saved["format_version"])
    if not saved["seen"]:
        return Tally(statistic, device_for(saved["state"], CPU))  # `map_location` may have moved the tensors
    tally = restored(statistic, saved["state"])
    tally.correction, tally.borrowed = saved.get("updates", 0), is_borrowed(saved["rank_and_size"], rank_and_size())
    return tally


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """A metric's or a collection's attributes in today's format, from those of any."""
    state = dict(state)
    if "_persistent" in state:  # the flags of `add_state` states in format 2, and one for the whole in format 1
        flags = state.pop("_persistent")
        state["_saved_with_model" if isinstance(flags, bool) else "_persistent_states"] = flags
    state.pop("_shares", None)  # of a ClasswiseWrapper
    if "_detailed" not in state:
        return state
    shared, detail = state.pop("_statistic"), state.pop("_detailed")
    if shared is not None:
        state.update(_statistic=with_detail(shared, int(detail)), _tally=_tally_within(shared))
    state["sync_on_compute"] = state.pop("_sync_on_compute")
    state.update({_CHOICES[name]: value for name, value in state.pop("_holder_choices", {}).items()})
    if state.get("_cache"):  # this rank's own state, between `sync` and `unsync`
        state["_cache"] = {n: _tally_within(s) if isinstance(s, Statistic) else s for n, s in state["_cache"].items()}
    return state


def _tally_within(statistic: Statistic) -> Tally:
    """In formats 1 and 2 a statistic held its data. All metrics that shared it get the same tally."""
    if not isinstance(statistic._also_pickled, Tally):
        statistic._also_pickled = unpickled_tally(statistic, statistic._also_pickled)
    return statistic._also_pickled


def allow(*roots: Any) -> None:
    """Let `torch.load(weights_only=True)` build these functions and classes, and our own subclasses of the latter."""
    torch.serialization.add_safe_globals([item for root in roots for item in _with_subclasses(root) if is_ours(item)])


def allow_later(module: str, name: str) -> None:
    """As `allow`, for a function of a module that is only imported at its first use."""

    def call(*args: Any) -> Any:
        return getattr(import_module(module), name)(*args)

    torch.serialization.add_safe_globals([(call, f"{module}.{name}")])


def _with_subclasses(root: Any) -> Iterator[Any]:
    yield root
    for subclass in getattr(root, "__subclasses__", list)():
        yield from _with_subclasses(subclass)


# Wrappers keep their metrics in torch's containers, which run no code when they are loaded.
torch.serialization.add_safe_globals([unpickled_tally, nn.ModuleDict, nn.ModuleList])
