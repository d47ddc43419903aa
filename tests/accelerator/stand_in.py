"""A stand-in accelerator. Its tensors are not on the CPU as far as any code can tell, yet hold real values.

It takes the name of torch's "lazy" device, which every build knows and no other test uses.
"""

import weakref
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

from tests.accelerator.meter import aten, copy_of, each_leaf, tensors_in, waits
from tests.accelerator.queues import Block, Stream
from torchmetrics_lite.tensors import devices, streams

DEVICE = torch.device("lazy", 0)

# What MPS lacks in some version of torch that the package supports.
_NOT_ON_MPS = (aten.index_add_, aten.index_add, aten.index_copy_, aten.index_copy, aten.cummax)


class HostWait(AssertionError):
    """The host waited for the device where that was forbidden."""


class Held(torch.Tensor):
    """A tensor on the stand-in. `values` is its memory."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        held = torch.Tensor._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device=DEVICE, **layout)
        held.values = values
        return held

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return StandIn.current.run(operator, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def record_stream(self, stream):
        StandIn.current.block_of(self).recorded.add(stream)

    def __repr__(self):
        return f"Held({self.values})"

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)  # as if loaded with map_location="cpu"

    def __deepcopy__(self, memo):
        return self.clone()


class StandIn:
    """`with StandIn() as accelerator:` makes `accelerator.device` usable.

    With `like_mps` it has no float64, lacks the operators that MPS has lacked, and refuses a copy from the host that
    does not block, which there can read freed memory.

    Operators run at once until a second `stream` is made. From then on each stream has a queue. `Card` has the same
    methods for a real GPU.
    """

    current = None
    device = DEVICE

    def __init__(self, like_mps=False):
        self.like_mps, self._strict, self._graph = like_mps, False, None
        self.copies = []  # for each copy from the host, its bytes and whether they were pinned
        self.pinned = weakref.WeakSet()  # of storages
        self._streams = [Stream()]
        self._stream, self._blocks, self._freed = self._streams[0], weakref.WeakKeyDictionary(), []

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(StandIn, "current", self))
            stack.enter_context(mock.patch.object(torch.cuda, "is_current_stream_capturing", self._is_capturing))
            if self.like_mps:
                stack.enter_context(mock.patch.object(devices, "_LIKE_MPS", {DEVICE.type}))
            for module in () if self.like_mps else (streams, devices):
                stack.enter_context(mock.patch.object(module, "current_stream", self._current_stream))
            stack.enter_context(_Factories())
            stack.enter_context(_Literals())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        return self._stack.__exit__(*error)

    def waits_forbidden(self):
        """A context in which a read-back or a blocking copy from the host raises HostWait."""
        return mock.patch.object(self, "_strict", True)

    def stream(self):
        self._streams.append(Stream())
        return self._streams[-1]

    def behind_on(self, stream):
        """A context whose operators go to that stream, and run as late as they may."""
        return mock.patch.object(self, "_stream", stream)

    def synchronize(self):
        for stream in self._streams:
            stream.run()

    def block_of(self, held):
        """A tensor's memory. What was made before there were queues is the first stream's."""
        return self._blocks.get(held.untyped_storage()) or self._allocate(held, self._streams[0])

    @contextmanager
    def capture(self):
        """As a CUDA graph does: yields a function that replays the context's operators on the very same memory.

        What they wrote to tensors that existed before is undone, since a capture runs nothing.
        """
        self.synchronize()
        graph, undo = [], []
        try:
            with self.waits_forbidden(), mock.patch.object(self, "_graph", (graph, undo)), self.behind_on(Stream()):
                yield lambda: self._queue(partial(_replay, graph))
        finally:
            for tensor, before in reversed(undo):
                tensor.copy_(before)

    def _is_capturing(self):
        return self._graph is not None

    def _current_stream(self, device):
        return self._stream if _is_ours(device) else None

    def _allocate(self, held, stream):
        block = self._blocks[held.untyped_storage()] = Block(held.values, stream)
        weakref.finalize(held.untyped_storage(), self._freed.append, block)
        return block

    def _queue(self, job):
        self._stream.queue.append(job)
        if len(self._streams) == 1:
            self._stream.run()

    def _queued(self, operator, args, kwargs):
        """Queue an operator, or run its stream if the host must wait. Its results are zeros until it has run."""
        while self._freed:
            self._freed.pop().reuse()
        for tensor in tensors_in(args, kwargs):
            if isinstance(tensor, Held):
                self.block_of(tensor).users.add(self._stream)
        if waits(operator, args, kwargs):
            self._stream.run()
            real_args, real_kwargs = each_leaf(_on_cpu, (args, kwargs))
            return operator(*real_args, **real_kwargs)
        real_args, real_kwargs = each_leaf(_on_cpu, each_leaf(self._staged, (args, kwargs)))
        written = _written(operator, real_args, real_kwargs)
        before = [tensor.clone() for tensor in written]
        result = operator(*real_args, **real_kwargs)  # for the shapes
        for tensor, values in zip(written, before, strict=True):
            tensor.copy_(values)
        for tensor in () if operator._schema.is_mutable else tensors_in(result):
            tensor.untyped_storage().fill_(0)
        self._queue(partial(_replay, [(operator, real_args, real_kwargs, result)]))
        return result

    def _staged(self, value):
        """Ordinary memory of the host is read at once, and pinned memory when its turn comes."""
        is_ordinary = type(value) is torch.Tensor and value.untyped_storage() not in self.pinned
        return value.clone() if is_ordinary else value

    def run(self, operator, args, kwargs):
        if operator.overloadpacket is aten.to:  # inference mode does not take it apart first
            with _Factories():
                return operator.decompose(*args, **kwargs)
        self._check(operator, args, kwargs)
        to_host = operator is aten._to_copy.default and (kwargs.get("device") or DEVICE).type != DEVICE.type
        real_args, real_kwargs = each_leaf(_on_cpu, (args, kwargs))
        launches = not (operator.is_view or operator is aten._unsafe_view.default)
        queues = len(self._streams) > 1 and self._graph is None and launches
        if self._graph is not None:
            self._graph[1].extend((tensor, tensor.clone()) for tensor in _written(operator, real_args, real_kwargs))
        with torch.autocast("cpu", enabled=False):
            result = self._queued(operator, args, kwargs) if queues else operator(*real_args, **real_kwargs)
        if self._graph is not None and launches:
            self._graph[0].append((operator, real_args, real_kwargs, result))
        if to_host or (operator is aten.copy_.default and not isinstance(args[0], Held)):
            return result
        if self.like_mps and any(tensor.dtype == torch.float64 for tensor in tensors_in(result)):
            raise TypeError(f"{operator} gives float64, which this device lacks")
        with torch.inference_mode(args[0].is_inference() if operator.is_view else torch.is_inference_mode_enabled()):
            held = each_leaf(lambda value: Held(value) if isinstance(value, torch.Tensor) else value, result)
        for tensor in tensors_in(held) if queues and not operator._schema.is_mutable else ():
            self._allocate(tensor, self._stream)
        return return_and_correct_aliasing(operator, args, kwargs, held)

    def _check(self, operator, args, kwargs):
        if self._strict and waits(operator, args, kwargs):
            raise HostWait(f"{operator} makes the host wait")
        if self.like_mps and operator.overloadpacket in _NOT_ON_MPS:
            raise NotImplementedError(f"{operator} is not on this device")
        if copy := copy_of(operator, args, kwargs):
            source, _, non_blocking = copy
            if self.like_mps and non_blocking:
                raise RuntimeError("a copy that does not block may read freed memory on this device")
            if self.like_mps and source.type == "cpu" and tensors_in(args)[-1].dtype == torch.float64:
                raise TypeError("float64 cannot be sent to this device")
            if source.type == "cpu":
                sent = tensors_in(args)[-1]
                self.copies.append((sent.nbytes, sent.untyped_storage() in self.pinned))
                if self._graph is not None and not self.copies[-1][1]:
                    raise RuntimeError("a graph cannot hold a copy from the host")
            return
        # As on CUDA, a scalar on the CPU may take part in arithmetic. `where` would copy it over.
        scalars_pass = torch.Tag.pointwise in operator.tags and operator.overloadpacket is not aten.where
        if any(not isinstance(t, Held) and (t.ndim or not scalars_pass) for t in tensors_in(args, kwargs)):
            raise RuntimeError(f"{operator} expected all tensors to be on one device")


def _on_cpu(value):
    if isinstance(value, Held):
        return value.values
    return torch.device("cpu") if _is_ours(value) else value


def _is_ours(device):
    return isinstance(device, torch.device) and device.type == DEVICE.type


def _written(operator, args, kwargs):
    given = dict(zip((argument.name for argument in operator._schema.arguments), args, strict=False)) | kwargs
    changed = [a.name for a in operator._schema.arguments if a.alias_info is not None and a.alias_info.is_write]
    return tensors_in([given.get(name) for name in changed])


def _replay(graph):
    with torch.inference_mode(), torch.autocast("cpu", enabled=False):
        for operator, args, kwargs, captured in graph:
            result = operator(*args, **kwargs)
            if not operator._schema.is_mutable:
                for memory, values in zip(tensors_in(captured), tensors_in(result), strict=True):
                    memory.copy_(values)


class _Factories(TorchDispatchMode):
    """Operators that have no tensor on the stand-in yet are to give one."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if Held in types or _is_ours(kwargs.get("device")):  # the first only saves a second dispatch
            return StandIn.current.run(operator, args, kwargs)
        return operator(*args, **kwargs)


class _Literals(TorchFunctionMode):
    """`torch.tensor(data, device=...)`, or a list as an index, copies from the host where no dispatch mode sees it.

    Pinned memory is ordinary memory that the stand-in has noted.
    """

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.is_pinned:
            return args[0].untyped_storage() in StandIn.current.pinned
        if function is torch.Tensor.pin_memory or kwargs.pop("pin_memory", False):
            pinned = args[0].clone() if function is torch.Tensor.pin_memory else function(*args, **kwargs)
            StandIn.current.pinned.add(pinned.untyped_storage())
            return pinned
        if function is torch.Tensor.new_tensor and isinstance(args[0], Held):
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(DEVICE)
        if function is torch.Tensor.__getitem__ and isinstance(args[0], Held):
            given = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = (torch.tensor(i, dtype=torch.int64).to(DEVICE) if isinstance(i, list) else i for i in given)
            return function(args[0], tuple(index))
        if function in (torch.tensor, torch.as_tensor) and _is_ours(kwargs.get("device")):
            return function(*args, **{**kwargs, "device": "cpu"}).to(DEVICE)
        return function(*args, **kwargs)
