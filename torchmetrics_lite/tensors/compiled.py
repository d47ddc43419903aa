"""How code under `torch.compile` keeps tensors beyond its own run.

With `mode="reduce-overhead"` all that a graph makes lies in memory that the next step overwrites. So what must last is
copied by an operator that runs outside CUDA graphs. Its tag says so. Before torch had that tag, an argument on the CPU
did the same, by keeping the whole compiled graph out of CUDA graphs.
"""

import itertools
import weakref
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

F = TypeVar("F", bound=Callable[..., Any])

_OPERATORS = torch.ops.torchmetrics_lite
_RECEIVERS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_NUMBERS = itertools.count()
_DROPS_WRITES = torch.__version__ < "2.14"


def outside_graphs(function: F) -> F:
    """Makes `torch.compile` end its graph at a call of the function, and run that as it is."""

    @wraps(function)
    def run(*args: Any) -> Any:
        return (torch.compiler.disable(function) if is_dynamo_compiling() else function)(*args)

    return cast(F, run)


def keeps_writes(tensor: Tensor) -> bool:
    """Whether compiled code may write to it. torch 2.11 takes a float64 on the CPU for a number, and drops writes."""
    return not (_DROPS_WRITES and tensor.ndim == 0 and tensor.dtype == torch.float64 and tensor.device.type == "cpu")


def address_of(receiver: Any) -> Tensor:
    """A tensor by which `hand_over` finds the receiver. A number would be compiled in, and so serve no other."""
    _RECEIVERS[number := next(_NUMBERS)] = receiver
    if not torch.is_inference_mode_enabled():
        return torch.from_numpy(np.array([number]))
    with torch.inference_mode(False):
        return torch.from_numpy(np.array([number]))


def hand_over(address: Tensor, named: Sequence[tuple[str, Tensor]], count: int) -> None:
    """Each time that the compiled code runs, call `receiver.receive(named, count)` with copies of the tensors."""
    names, tensors = [name for name, _ in named], [tensor.detach() for _, tensor in named]
    _OPERATORS.hand_over(address, "\n".join(names), tensors, count)


def lasting(tensor: Tensor) -> Tensor:
    """The tensor or, in compiled code, a copy that no later step overwrites. It must not be written to."""
    return _OPERATORS.lasting(tensor, torch.zeros(1, device="cpu")) if is_dynamo_compiling() else tensor


def _hand_over(address: Tensor, names: str, tensors: list[Tensor], count: int) -> None:
    copies = [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]
    _RECEIVERS[int(address)].receive([*zip(names.split("\n"), copies, strict=False)], count)


def _lasting(tensor: Tensor, _: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def _define(name: str, schema: str, run: Callable[..., Any], trace: Callable[..., Any]) -> None:
    tags = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
    torch.library.define(name := f"torchmetrics_lite::{name}", schema, tags=tags)
    torch.library.impl(name, "default", run)
    torch.library.impl(name, "meta", trace)


# The address counts as written to, so that the calls are neither dropped nor reordered.
_define("hand_over", "(Tensor(a!) address, str names, Tensor[] tensors, int count) -> ()", _hand_over, lambda *_: None)
_define("lasting", "(Tensor tensor, Tensor on_cpu) -> Tensor", _lasting, _lasting)
