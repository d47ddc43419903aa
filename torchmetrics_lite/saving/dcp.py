"""Metric state inside a model's `state_dict()`, in a form that `torch.distributed.checkpoint` (DCP) can resume.

DCP reads a checkpoint into the keys and shapes of a new model, and takes whatever several ranks save under one key to
be the same on all. But our state's size depends on the data, and each rank has a share of its own. So it is packed into
one entry that DCP stores as bytes, and a share has its rank in its key.
"""

import re
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.distributed.groups import group_size, rank_and_size
from torchmetrics_lite.distributed.sync import Description, synchronised
from torchmetrics_lite.distributed.wire import bytes_of, pack, tensor_of, unpack
from torchmetrics_lite.saving import state_dict as checkpoint

# DCP follows each part of a key as an attribute, so this is one that a metric has.
NAME = "_persistent"
KEY = f"{NAME}._extra_state"

_KEYS = re.compile(rf"{NAME}\.(_extra_state|rank_\d+_of_\d+)")


class ExtraState(nn.Module):
    """Shown to DCP as a persistent metric's child. Under DDP or torch.compile it loads only keys that it has seen so.

    Were `get_extra_state` the metric's own, DCP would ask for the key of every metric, persistent or not.
    """

    def get_extra_state(self) -> None:
        return None


class Packed(Tensor):
    """Bytes that safetensors takes as a tensor, and that DCP stores whole instead of by their shape."""

    def __create_write_items__(self, key: str, _: Any) -> list[Any]:
        from torch.distributed.checkpoint.metadata import MetadataIndex
        from torch.distributed.checkpoint.planner import WriteItem, WriteItemType

        return [WriteItem(MetadataIndex(key), WriteItemType.BYTE_IO)]

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)


def asked_by_dcp() -> bool:
    """Whether we are within a function of DCP's. Every rank calls those, whereas `state_dict()` may be one rank's."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(module.startswith("torch.distributed.checkpoint.") for module in modules)


def is_key(key: str) -> bool:
    """Whether `entry` writes such a key."""
    return _KEYS.fullmatch(key) is not None


def entry(holders: Mapping[str, Holder], sync: bool, describe: Callable[[str], Description]) -> tuple[str, Any]:
    """The key and the value. With `sync`, and for DCP wherever `compute` would merge all ranks, they are merged."""
    size, for_dcp = group_size(), asked_by_dcp()
    merged = sync or (for_dcp and all(h.sync and group_size(h.ranks.get()) == size for h in holders.values()))
    saved = checkpoint.save(holders, synchronised(holders, merged, describe), merged)
    packed = pack(saved, torch.device("cpu"))
    share = None if merged or size == 1 else _share()
    if not for_dcp:
        return KEY if share is None else f"{NAME}.{share}", packed.as_subclass(Packed)
    value = bytes_of(packed)  # an asynchronous save may copy a tensor to a plain one
    return KEY, value if share is None else {share: value}


def opened(entries: Mapping[str, Any]) -> dict[str, Tensor]:
    """What `checkpoint.save` gave, from a metric's entries, packed or not; empty if there are none."""
    packed = {}
    for key in filter(is_key, entries):
        named = entries[key] if isinstance(entries[key], Mapping) else {key.rpartition(".")[2]: entries[key]}
        # Anything else is DCP's mark for a key that it did not find.
        packed.update({name: value for name, value in named.items() if isinstance(value, Tensor | bytes)})
    if not packed:
        return {key: value for key, value in entries.items() if not is_key(key)}
    if len(packed) > 1 and _share() not in packed:  # DCP's checkpoint, converted to one file, has every rank's
        raise ValueError(f"the saved state is the shares {sorted(packed)}, and this is {_share()}.")
    value = packed.get(_share(), next(iter(packed.values())))
    try:
        raw = value if isinstance(value, Tensor) else tensor_of(value)
        return unpack(raw.as_subclass(Tensor).to(torch.uint8, copy=True))
    except (ValueError, RuntimeError, AttributeError, TypeError) as error:
        raise ValueError("the saved state is damaged: its bytes cannot be read.") from error


def _share() -> str:
    return "rank_{}_of_{}".format(*rank_and_size())
