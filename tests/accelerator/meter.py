"""What a piece of code would cost on an accelerator, read from the operators that it dispatches."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

_NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "is_pinned"}
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def each_leaf(change, tree):
    """torch's `tree_map`, for an operator's arguments or results. That would take half of the stand-in's time."""
    if isinstance(tree, (list, tuple)):
        return (list if isinstance(tree, list) else tuple)([each_leaf(change, item) for item in tree])
    return {key: each_leaf(change, item) for key, item in tree.items()} if isinstance(tree, dict) else change(tree)


def tensors_in(*trees):
    leaves = []
    each_leaf(leaves.append, trees)
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def copy_of(operator, args, kwargs):
    """(source device, destination device, non_blocking) if the operator copies between devices."""
    if operator is aten._to_copy.default:
        copy = args[0].device, kwargs.get("device") or args[0].device, kwargs.get("non_blocking", False)
    elif operator is aten.copy_.default:
        copy = args[1].device, args[0].device, any(args[2:]) or kwargs.get("non_blocking", False)
    else:
        return None
    return copy if copy[0].type != copy[1].type else None


def waits(operator, args, kwargs):
    """Whether the host would wait for the device: for a value, for the size of a result, or for a copy."""
    if copy := copy_of(operator, args, kwargs):
        _, destination, non_blocking = copy
        return destination.type == "cpu" or not non_blocking
    if operator in (aten.index.Tensor, aten.index_put_.default, aten.index_put.default):
        return any(index.dtype == torch.bool for index in tensors_in(args[1]))
    if operator is aten.repeat_interleave.Tensor:
        return kwargs.get("output_size") is None
    if operator is aten.segment_reduce.default:  # it checks the lengths on the host
        return not kwargs.get("unsafe")
    return operator.overloadpacket in (aten.masked_scatter_, aten.unique_consecutive, aten._unique2) or bool(
        _READS_VALUES.intersection(operator.tags)
    )


class Meter(TorchDispatchMode):
    """Counts the operators that launch a kernel, the host waits, the bytes written and the peak of new memory.

    Work that touches only the CPU is left out, unless `cpu` is set. What an operator does inside is not seen.
    `blank` is the bytes of memory that was made with no values, as it is for a kernel in Triton to fill.
    """

    def __init__(self, cpu=False):
        super().__init__()
        self.cpu, self.operators, self.waits = cpu, [], []
        self.written = self.blank = self.peak = self._live = 0

    @property
    def launches(self):
        return len(self.operators)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        if operator.is_view or operator.namespace == "prim":
            return result
        inputs, outputs = tensors_in(args, kwargs), tensors_in(result)
        if not self.cpu and all(tensor.is_cpu for tensor in inputs + outputs):
            return result
        name = operator.overloadpacket.__name__
        if waits(operator, args, kwargs):
            self.waits.append(name)
        if name not in _NO_KERNEL:
            self.operators.append(name)
            self.written += sum(tensor.numel() * tensor.element_size() for tensor in outputs)
        elif "empty" in name:
            self.blank += result.numel() * result.element_size()
        if not operator._schema.is_mutable and name != "_unsafe_view":
            for tensor in outputs:
                self._allocate(tensor.untyped_storage())
        return result

    def _allocate(self, storage):
        self._live += storage.nbytes()
        self.peak = max(self.peak, self._live)
        weakref.finalize(storage, self._free, storage.nbytes())

    def _free(self, size):
        self._live -= size
