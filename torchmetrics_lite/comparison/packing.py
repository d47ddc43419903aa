"""Any inputs of a metric as rows of bytes, which the core can merge over ranks and save like any others.

A batch is a line of JSON, which has its structure and plain values, and the bytes of its tensors. Those are joined
where they are, so the host never waits.
"""

import json
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.core.fields import Field, Rows
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.distributed.wire import bytes_of, tensor_of
from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.tensors.inputs import as_tensor
from torchmetrics_lite.tensors.parts import Parts

_PLAIN = {str, int, float, bool, type(None)}

Pools = dict[tuple[torch.dtype, torch.device], list[Tensor]]  # a batch's flat tensors, by type and device


class Packed(Statistic):
    """Batches of tensors, arrays, numbers and text, in any nesting of dicts, lists and tuples."""

    def fields(self) -> dict[str, Field]:
        return {"lines": Rows((), torch.uint8), "bytes": Rows((), torch.uint8)}

    def measure(self, batch: Any) -> Parts:
        pools: Pools = {}
        structure = _described(batch, pools)
        sizes = [(str(dtype).removeprefix("torch."), [*map(len, pool)]) for (dtype, _), pool in pools.items()]
        device = next((device for _, device in pools if device.type != "cpu"), torch.device("cpu"))
        joined = [_as_bytes(pool) for pool in pools.values() if any(map(len, pool))]
        line = tensor_of(f"{json.dumps([sizes, structure], separators=(',', ':'))}\n".encode())
        return {"lines": [send(line, device)], "bytes": [send(chunk, device) for chunk in joined]}

    def check_saved(self, saved: Parts) -> None:
        try:
            pools = [pool for line in bytes_of(saved["lines"]).splitlines() for pool in json.loads(line)[0]]
            whole = sum(getattr(torch, dtype).itemsize * sum(sizes) for dtype, sizes in pools) == len(saved["bytes"])
        except (ValueError, TypeError, LookupError, AttributeError):
            whole = False
        if not whole:
            raise ValueError("the saved state is damaged: its 'lines' do not describe its 'bytes'.")


def unpacked(totals: Totals) -> list[Any]:
    """The batches, on the CPU."""
    data, start, batches = totals["bytes"].cpu(), 0, []
    for line in bytes_of(totals["lines"]).splitlines():
        pooled, structure = json.loads(line)
        pools = []
        for name, sizes in pooled:
            pool = torch.empty(sum(sizes), dtype=getattr(torch, name), device="cpu")  # aligned, as a slice may not be
            if pool.nbytes:
                pool.view(torch.uint8).copy_(data[start : start + pool.nbytes])
            pools.append(pool.split(sizes))
            start += pool.nbytes
        batches.append(_built(structure, pools))
    return batches


def _as_bytes(pool: list[Tensor]) -> Tensor:
    narrow = pool[0].itemsize == 2  # autocast refuses to join the one of these floats that it does not cast to
    return torch.cat([tensor.view(torch.int16) for tensor in pool] if narrow else pool).view(torch.uint8)


def _described(value: Any, pools: Pools) -> Any:
    """A plain value as it is, and any other as `[kind, ...]`. Tensors go into the `pools`."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Tensor):
        value = as_tensor(value, "an input").detach()
        pool = pools.setdefault(kind := (value.dtype, value.device), [])
        pool.append(value.reshape(-1))
        return ["tensor", [*pools].index(kind), len(pool) - 1, value.shape]
    if isinstance(value, Mapping):
        return ["dict", *(_described(part, pools) for item in value.items() for part in item)]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", *(_described(item, pools) for item in value)]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, str):
        return str.__str__(value)
    if type(value).__name__ == "RunLengthMasks":  # by name, since its module is only imported at its first use
        return ["masks", *(_described(item, pools) for item in value.__reduce__()[1])]
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, np.ma.MaskedArray):
        return ["masked", _described(value.data, pools), _described(np.ma.getmaskarray(value), pools)]
    if hasattr(value, "__array__"):
        if (array := np.asarray(value)).ndim and array.dtype.kind in "biuf":
            return ["array", _described(as_tensor(array, "an input"), pools)]
        return _described(array.tolist(), pools)
    raise ValueError(f"inputs must be tensors, arrays, numbers or text, in lists or dicts. Convert {value!r:.60}.")


def _built(described: Any, pools: list[Any]) -> Any:
    if not isinstance(described, list):
        return described
    kind, *rest = described
    if kind == "tensor":
        return pools[rest[0]][rest[1]].view(rest[2])
    items = [_built(item, pools) for item in rest]
    if kind == "masks":
        from torchmetrics_lite.detection.inputs.run_lengths import _unpickle

        return _unpickle(*items)
    return _BUILDERS[kind](items)


_BUILDERS: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "dict": lambda items: dict(zip(items[::2], items[1::2], strict=True)),
    "bytes": lambda items: bytes.fromhex(items[0]),
    "array": lambda items: items[0].numpy(),
    "masked": lambda items: np.ma.MaskedArray(*items),
}
