"""A persistent metric in a model's `state_dict()`: its own `state_dict()`, packed into one tensor of bytes.

The key is `_persistent._extra_state`, or for one rank's share `_persistent.rank_R_of_N`.
"""

import re
import weakref
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from torchmetrics_lite.distributed.groups import group_size, rank_and_size
from torchmetrics_lite.distributed.wire import bytes_of, pack, tensor_of, unpack
from torchmetrics_lite.saving import dcp

NAME = "_persistent"
KEY = f"{NAME}._extra_state"

_KEYS = re.compile(rf"{NAME}\.(_extra_state|rank_\d+_of_\d+)")


class SavedState(nn.Module):
    """The submodule that a persistent metric's key names, for loaders that look up each key's module.

    Were `get_extra_state` the metric's own, they would ask for the key of every metric, persistent or not. In
    `state_dict` and `load_state_dict` the metric itself handles the entry, since its key may name a rank.
    """

    def __init__(self, metric: Any) -> None:
        super().__init__()
        self._metric = weakref.ref(metric)

    def get_extra_state(self) -> Tensor:
        return pack(self._metric()._saved_entries(False), torch.device("cpu"))  # type: ignore[union-attr]

    def set_extra_state(self, state: Tensor) -> None:
        self._metric().load_state_dict({KEY: state}, strict=False)  # type: ignore[union-attr]

    def _save_to_state_dict(self, *args: Any) -> None:
        pass

    def _load_from_state_dict(self, *args: Any) -> None:
        pass


def is_key(key: str) -> bool:
    """Whether `packed` writes such a key."""
    return _KEYS.fullmatch(key) is not None


def packed(entries: dict[str, Tensor], merged: bool) -> dict[str, Any]:
    """The one entry for a metric's own, which are of all ranks if they are `merged`."""
    message = pack(entries, torch.device("cpu"))
    share = None if merged or group_size() == 1 else _share()
    if dcp.asked_by_dcp():
        value = bytes_of(message)  # an asynchronous save may copy a tensor to a plain one
        return {KEY: value if share is None else {share: value}}
    key = KEY if share is None or dcp.asked_by_transformers() else f"{NAME}.{share}"
    return {key: message.as_subclass(dcp.Packed)}


def opened(entries: Mapping[str, Any]) -> dict[str, Tensor]:
    """A metric's own entries, from those that `packed` has written; empty if there are none."""
    shares = {}
    for key, entry in entries.items():
        named = entry if isinstance(entry, Mapping) else {key.rpartition(".")[2]: entry}
        # Anything else is DCP's mark for a key that it did not find.
        shares.update({name: value for name, value in named.items() if isinstance(value, Tensor | bytes)})
    if not shares:
        return {}
    if len(shares) > 1 and _share() not in shares:  # DCP's checkpoint, converted to one file, has every rank's
        raise ValueError(f"the saved state is the shares {sorted(shares)}, and this is {_share()}.")
    value = shares.get(_share(), next(iter(shares.values())))
    try:
        raw = value if isinstance(value, Tensor) else tensor_of(value)
        return unpack(raw.as_subclass(Tensor).to(torch.uint8, copy=True))
    except (ValueError, RuntimeError, AttributeError, TypeError) as error:
        raise ValueError("the saved state is damaged: its bytes cannot be read.") from error


def _share() -> str:
    return "rank_{}_of_{}".format(*rank_and_size())
