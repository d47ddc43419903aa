"""What `torch.distributed.checkpoint` (DCP) needs of a metric's entry in a model's `state_dict()`.

DCP reads a checkpoint into the keys and shapes of a new model, and takes whatever several ranks save under one key to
be the same on all. But the size of our state depends on the data, and each rank has a share of its own. So the entry is
one that DCP stores as bytes, and a share has its rank in its key.
"""

import traceback
from typing import Any

from torch import Tensor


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
    return _within("torch.distributed.checkpoint.")


def asked_by_transformers() -> bool:
    """Whether we are within `save_pretrained` or `from_pretrained`, whose keys must be the same on every rank."""
    return _within("transformers.modeling_utils")


def _within(module: str) -> bool:
    return any(frame.f_globals.get("__name__", "").startswith(module) for frame, _ in traceback.walk_stack(None))
