"""Watching for what happens above the operators: values that leave PyTorch, and other people's dispatch modes."""

from typing import Any

import torch
from torch import Tensor

from profiler._trace.execution import AUTOGRAD_KEYS, enabling
from profiler._trace.operator_watch import Recorder
from profiler._trace.shapes import CannotDefer

_EXITS = frozenset({Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr})


class FunctionWatch(torch.overrides.TorchFunctionMode):
    """Its presence also keeps `MultiheadAttention` and `TransformerEncoder` off their fused paths, which only some
    devices and modes take. It is made just before the recorder's dispatch mode is entered.
    """

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._modes = torch._C._len_torch_dispatch_stack() + 1

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func in _EXITS:
            return self._leave(func, args, kwargs)
        if torch._C._len_torch_dispatch_stack() > self._modes:
            return self._call_with_autograd(func, args, kwargs)
        return func(*args, **kwargs)

    def _call_with_autograd(self, func: Any, args: tuple, kwargs: dict) -> Any:
        """A mode of the model's own, such as that of selective checkpointing, expects to lie below autograd."""
        executor = self._recorder.executor
        before, executor.has_autograd_above = executor.has_autograd_above, True
        try:
            with enabling(AUTOGRAD_KEYS):
                return func(*args, **kwargs)
        finally:
            executor.has_autograd_above = before

    def _leave(self, func: Any, args: tuple, kwargs: dict) -> Any:
        recorder, tensor = self._recorder, args[0]
        block, tape = recorder.block(tensor), recorder.executor.tape
        block.is_kept = True
        if func is not Tensor.tolist and tensor.is_floating_point() and not block.is_constant:
            recorder.note_unseen(f"work outside PyTorch, after Tensor.{func.__name__}")
        with torch.utils._python_dispatch._disable_current_modes():
            if tape is not None:
                try:
                    if func is not Tensor.tolist and not tensor.is_meta:  # the caller may write to the memory
                        raise CannotDefer(f"it calls Tensor.{func.__name__}")
                    tensor = tape.replay([tensor])[0]
                except CannotDefer as refusal:
                    recorder.refusal = refusal
                    raise
            elif func in (Tensor.numpy, Tensor.__array__):
                recorder.executor.snapshot.save(tensor)
            return func(tensor, *args[1:], **kwargs)
