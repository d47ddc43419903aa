"""Metric state as a flat dict of tensors, which `torch.load(weights_only=True)` and safetensors both take.

format_version    a scalar
layout            UTF-8 JSON: who saved it, and for each statistic its members, kind and options
state.0.counts    the field "counts" of the first statistic
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.distributed.groups import rank_and_size, warn_if_displaced
from torchmetrics_lite.distributed.wire import tensor_of
from torchmetrics_lite.saving.versions import FORMAT_VERSION, check_version


def is_key(key: str) -> bool:
    """Whether `save` writes such a key."""
    return key in ("format_version", "layout") or (key.startswith("state.") and key.split(".")[1].isdigit())


def save(members: Mapping[str, Holder], statistics: Mapping[str, Statistic], merged: bool) -> dict[str, Tensor]:
    """The state of each named metric. `merged` says that it already holds the data of all ranks."""
    entries, tensors = [], {}
    for index, statistic in enumerate({id(statistic): statistic for statistic in statistics.values()}.values()):
        names = [name for name in members if statistics[name] is statistic]
        saved = statistic.narrowed(sharing.wants_detail([members[name] for name in names]))
        if saved.device.type == "meta":  # it has no values
            saved = type(saved)(**saved.options())
        tensors.update({f"state.{index}.{field}": saved[field].clone() for field in saved.layout})
        holder = members[names[0]]
        entries.append(
            {
                "members": names,
                "kind": type(saved).__name__,
                "options": saved.saved_options(),
                "seen": saved.seen,
                "rank_and_size": None if merged or holder.synced else rank_and_size(holder.ranks.get()),
            }
        )
    layout = tensor_of(json.dumps(entries).encode())
    return {"format_version": torch.tensor(FORMAT_VERSION, device="cpu"), "layout": layout, **tensors}


def load(members: Mapping[str, Holder], required: Collection[str], saved: Mapping[str, Tensor]) -> None:
    """Replace the state of the named metrics: of all of them, or, if this raises, of none.

    Those that are not `required` are held by the others, and stay as they are if nothing was saved for them.
    """
    try:
        check_version(int(saved["format_version"]))
        entries = json.loads(bytes(saved["layout"].tolist()))
        names = sorted(name for entry in entries for name in entry["members"])
        if not set(required) <= set(names) <= members.keys():
            raise ValueError(f"the saved state is of {_describe(names)}, and this is {_describe(sorted(required))}.")
        groups = [sharing.distinct(members[name] for name in entry["members"]) for entry in entries]
        restored = [_restore(groups[index], entry, saved, f"state.{index}.") for index, entry in enumerate(entries)]
    except KeyError as error:
        raise ValueError(f"the saved state is incomplete: it has no {error}.") from None
    for group, statistic in zip(groups, restored, strict=True):
        for alike in sharing.by_options(group):
            own = statistic.copy(statistic.detailed & sharing.wants_detail(alike))
            own.validate_args = alike[0].statistic.validate_args
            sharing.replace(alike, own)


def _restore(group: sharing.Group, entry: dict[str, Any], saved: Mapping[str, Tensor], prefix: str) -> Statistic:
    for holder in group:
        holder.statistic.require_options(entry["kind"], entry["options"], holder.needs_detail())
    current = group[0].statistic
    if current.device.type == "meta":  # where the values would be lost
        current = type(current)(**current.options())
    statistic = current.fresh(entry["options"].get(current.detail, False))
    statistic.restore({name: saved[prefix + name] for name in statistic.layout})
    (rank, size), saved_at = rank_and_size(group[0].ranks.get()), entry["rank_and_size"]
    if not entry["seen"] or (saved_at is None and rank > 0):
        return current.fresh(statistic.detailed)  # merged state goes to rank 0 alone, so that it is counted once
    if saved_at is not None and group[0].sync:
        warn_if_displaced(saved_at, (rank, size))
    return statistic


def _describe(names: list[str]) -> str:
    return "a single metric" if names == [""] else f"a collection of {names}"
