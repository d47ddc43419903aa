"""Named tensors as one message of bytes: the length of an index, the index in JSON, then each tensor's raw bytes."""

import json
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from torchmetrics_lite.distributed.groups import group_size, message_device

_WORD = 8  # every piece starts at a multiple of this, so that its bytes can be viewed as any dtype


def pack(tensors: dict[str, Tensor], device: torch.device) -> Tensor:
    """The tensors as one message of bytes on `device`."""
    index = json.dumps([(name, str(t.dtype).removeprefix("torch."), t.shape) for name, t in tensors.items()]).encode()
    head = tensor_of(len(index).to_bytes(_WORD, "little") + index)
    pieces = []
    for tensor in [head, *tensors.values()]:
        flat = tensor.to(device).resolve_conj().resolve_neg().contiguous()
        raw = flat.as_strided((flat.numel(),), (1,)).view(torch.uint8)  # a single element may have any stride
        pieces += [raw, raw.new_zeros(-len(raw) % _WORD)]
    return torch.cat(pieces)


def unpack(message: Tensor) -> dict[str, Tensor]:
    """Views of a packed message, which may have been padded."""
    end = _WORD + int.from_bytes(bytes_of(message[:_WORD]), "little")
    tensors = {}
    for name, kind, shape in json.loads(bytes_of(message[_WORD:end])):
        dtype = getattr(torch, kind)
        start = end + -end % _WORD
        end = start + torch.Size(shape).numel() * dtype.itemsize
        raw = message[start:end]
        tensors[name] = (raw.clone() if dtype.itemsize > _WORD else raw).view(dtype).view(shape)
    return tensors


def tensor_of(raw: bytes) -> Tensor:
    return torch.frombuffer(bytearray(raw), dtype=torch.uint8)


def bytes_of(tensor: Tensor) -> bytes:
    return tensor.cpu().numpy().tobytes()


def gather_padded(message: Tensor, longest: int, group: Any) -> list[dict[str, Tensor]]:
    """The tensors in each rank's packed message, in one collective call."""
    message = torch.nn.functional.pad(message, (0, longest - len(message)))
    messages = [torch.empty_like(message) for _ in range(group_size(group))]
    dist.all_gather(messages, message, group=group)
    return [unpack(theirs) for theirs in messages]


def gather_tensors(
    tensors: dict[str, Tensor], group: Any, devices: Sequence[torch.device] = ()
) -> list[dict[str, Tensor]]:
    """Each rank's named tensors, of any shapes and types, in two collective calls. `devices` may carry them too."""
    if group_size(group) == 1:
        return [dict(tensors)]
    message = pack(tensors, message_device(group, [*(tensor.device for tensor in tensors.values()), *devices]))
    longest = message.new_full((1,), len(message), dtype=torch.int64)
    dist.all_reduce(longest, dist.ReduceOp.MAX, group=group)
    return gather_padded(message, int(longest), group)
