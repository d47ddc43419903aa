"""What one operator call uses: its arithmetic, and the bytes that it reads and writes."""

import itertools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from profiler._count.cost import Cost, in_real_numbers, other
from profiler._count.formulas import ATTENTIONS, BATCH_NORMS, CONVOLUTIONS, formula_for, updated
from profiler._count.masks import Hiding, masks_in
from profiler._count.operators import Operator, is_dense, nbytes, packed_tensors, storage_of, tensors_in

# These copy or not according to strides and devices, which are the back end's choice and not the model's.
_MAY_COPY = frozenset({"to", "_to_copy", "contiguous", "reshape", "reshape_as", "flatten", "ravel", "_unsafe_view"})
_RESHAPES = _MAY_COPY | {"view", "view_as", "unflatten", "squeeze", "unsqueeze"}
_LOOKUPS = frozenset({"embedding", "index", "_unsafe_index", "index_select", "gather", "take", "masked_select"})
_UPDATES = frozenset(
    {"index_put", "_index_put_impl", "index_copy", "index_add", "index_reduce"}
    | {"scatter", "scatter_add", "scatter_reduce"}
)
# Their other outputs are saved for the backward pass, and differ between back ends.
_ONE_OUTPUT = ("norm", "attention", "embedding_bag", "_forward", "_with_indices", "native_dropout")
# The operands of a matrix product that may be keys or values, where attention is spelt out.
_KEYS = {"matmul": (1,), "bmm": (1,), "baddbmm": (2,)} | dict.fromkeys(ATTENTIONS, (1, 2))


class Mask(NamedTuple):
    """An operand that is a mask if the call's result turns out to be the scores of attention."""

    scores: int | None  # the operand that it is applied to; None if the call makes the scores
    operand: int
    hiding: Hiding


class Usage(NamedTuple):
    """Tensors appear as indices into the call's operands, so calls with equal shapes have equal usage."""

    cost: Cost | None = None  # None where there is no formula
    reads: tuple[tuple[int, int], ...] = ()  # each operand whose values it uses, with the bytes read
    writes: tuple[int, ...] = ()  # the operands that it changes
    packed_bytes: int = 0  # read from quantised weights, which are not tensors
    output_bytes: int = 0
    dtype: torch.dtype | None = None  # of what it multiplies
    is_view: bool = False  # its outputs are its first operand seen another way
    keeps_order: bool = False  # as a view, it lists the elements in the same order
    weights: tuple[int, ...] = ()  # of a convolution or linear layer: its weight and its bias
    channel_axis: int = 0  # of that layer's output
    statistics: int | None = None  # of a BatchNorm: its running mean
    keys: tuple[int, ...] = ()  # the positions in `reads` of what may be the keys and values of attention
    masks: tuple[Mask, ...] = ()
    may_unpack: bool = False  # an operand may hold quantised values


def usage_of(operator: Operator, args: tuple | list, kwargs: dict, output: Any) -> Usage:
    named, outputs = operator.bind(args, kwargs), tensors_in(output)
    operands = tensors_in([args, list(kwargs.values())])
    position = {id(tensor): index for index, tensor in reversed(list(enumerate(operands)))}

    def indices(tensors: Any) -> tuple[int, ...]:
        return tuple(position[id(tensor)] for tensor in tensors_in(tensors))

    if outputs and args and isinstance(args[0], Tensor) and _is_view(operator, args[0], outputs[0]):
        return Usage(Cost(), reads=((0, 0),), is_view=True, keeps_order=operator.family in _RESHAPES)
    cost = _cost(operator, named, operands, outputs)
    usage = Usage(
        cost,
        reads=tuple((position[id(tensor)], size) for tensor, size in _reads(operator, named, outputs)),
        writes=indices(operator.writes(named)) if operator.written else (),
        packed_bytes=_packed_bytes(operator, named, outputs),
        output_bytes=_output_bytes(operator, named, outputs),
        dtype=_dtype(operator, named, operands) if cost is not None and cost.macs else None,
        may_unpack=any(is_packed(tensor, operator) for tensor in operands),
        keys=_KEYS.get(operator.family, ()),
        masks=tuple(
            Mask(position.get(id(scores)), position[id(mask)], hiding)
            for scores, mask, hiding in masks_in(operator.family, named)
            if isinstance(mask, Tensor) and (scores is None or isinstance(scores, Tensor))
        ),
    )
    if cost is None:
        return usage
    if operator.family in BATCH_NORMS and not named.get("training") and named.get("running_mean") is not None:
        return usage._replace(statistics=position[id(named["running_mean"])])
    if operator.family in CONVOLUTIONS or operator.family in ("linear", "torchvision.deform_conv2d"):
        axis = outputs[0].dim() - 1 - max(named["weight"].dim() - 2, 0)
        return usage._replace(weights=indices([named["weight"], named.get("bias")]), channel_axis=axis)
    if operator.family == "addmm" and not operator.written:  # a linear layer in a traced or exported graph
        return usage._replace(weights=indices([named["mat2"], named["input"]]), channel_axis=1)
    return usage


def is_packed(weight: Tensor, operator: Operator) -> bool:
    """Whether it has a byte for each value, or several values in each word."""
    return (weight.element_size() == 1 and weight.dtype != torch.bool) or "shift" in operator.family


def _is_view(operator: Operator, source: Tensor, output: Tensor) -> bool:
    if operator.family in _MAY_COPY and source.dtype == output.dtype:
        return True
    if operator.is_view:
        return storage_of(output) is storage_of(source) or not is_dense(source) or _is_wrapper(source, output)
    # Someone's own operator may do anything before it returns its argument.
    is_torchs = operator.name.startswith(("aten.", "quantized."))
    return is_torchs and not operator.written and storage_of(output) is storage_of(source)


def _is_wrapper(source: Tensor, output: Tensor) -> bool:
    """A quantised weight that wraps its values has no memory of its own, which a view of it could share."""
    return hasattr(source, "__tensor_flatten__") and type(output) is type(source)


def _dtype(operator: Operator, named: dict[str, Any], operands: list[Tensor]) -> torch.dtype:
    """A dynamically quantised layer takes floats, but multiplies in the dtype of its weights."""
    if "quantized" in operator.name and operands[0].is_floating_point():
        weights = (torch.float16,) if "fp16" in operator.name else (t.dtype for t in packed_tensors([*named.values()]))
        return next(iter(weights), operands[0].dtype)
    return torch.int8 if operator.family == "bitsandbytes.int8_mixed_scaled_mm" else operands[0].dtype


def _cost(operator: Operator, named: dict[str, Any], operands: list[Tensor], outputs: list[Tensor]) -> Cost | None:
    if not all(map(is_dense, operands + outputs)):
        return None  # the formulas are for dense tensors
    if (formula := formula_for(operator)) is not None:
        cost = formula(named, outputs[0] if outputs else None)
        return in_real_numbers(cost, operands[:1] * 2) if cost.macs else cost  # a product's factors have one dtype
    if operator.family == "dropout":  # it has no formula, so that in eval mode it is split, into nothing
        return other(outputs[0].numel())
    return Cost() if operator.is_view and operator.name.startswith("aten.") else None  # such as a cast


def _looked_up(operator: Operator, named: dict[str, Any], output: Tensor) -> int | None:
    """How many elements of its table a look-up reads; None for other operators."""
    if "embedding" in operator.family and "indices" in named:
        return named["indices"].numel() * output.shape[-1]
    return output.numel() if operator.family in _LOOKUPS else None


def _reads(operator: Operator, named: dict[str, Any], outputs: list[Tensor]) -> list[tuple[Tensor, int]]:
    sizes = [(tensor, nbytes(tensor)) for tensor in operator.reads(named)]
    if sizes and outputs and sizes[0][0] is named.get("input"):
        table = sizes[0][0]
        if (elements := _looked_up(operator, named, outputs[0])) is not None:
            sizes[0] = (table, elements * table.element_size())
        elif operator.written and operator.family in _UPDATES:
            sizes[0] = (table, 0)
    if operator.family == "_grouped_mm" and has_experts(rows := sizes[0][0], experts := sizes[1][0]):
        sizes[1] = (experts, nbytes(experts) // len(experts) * min(len(experts), len(rows)))  # a row chooses one
    elif operator.family == "convolution_backward":  # the gradient of each factor reads only the other
        for position, is_read in zip((2, 1), named["output_mask"], strict=False):
            sizes[position] = (sizes[position][0], sizes[position][1] * is_read)
    return sizes


def has_experts(rows: Tensor, experts: Tensor) -> bool:
    """Whether a grouped product multiplies each of its rows by one of several matrices."""
    return rows.dim() == 2 and experts.dim() == 3


def with_chosen_experts(usage: Usage, experts: Tensor, ends: list[int]) -> Usage:
    """The usage of such a product where it is known at which row each expert's share ends."""
    rows, (index, _), *rest = usage.reads
    return usage._replace(reads=(rows, (index, nbytes(experts) // len(ends) * len(set(ends) - {0})), *rest))


def _packed_bytes(operator: Operator, named: dict[str, Any], outputs: list[Tensor]) -> int:
    if "quantized" not in operator.name or not outputs or not (weights := list(packed_tensors([*named.values()]))):
        return 0
    elements = _looked_up(operator, named, outputs[0])
    return sum(map(nbytes, weights)) if elements is None else elements * weights[0].element_size()


def _output_bytes(operator: Operator, named: dict[str, Any], outputs: list[Tensor]) -> int:
    if operator.is_allocation:
        return 0
    if operator.written and operator.family in _UPDATES:  # a few rows of a cache, not all of it
        return updated(named) * outputs[0].element_size()
    if operator.family == "convolution_backward":  # some back ends also return what was not asked for
        sizes = (named["input"].numel(), named["weight"].numel(), named["grad_output"].shape[1])
        return sum(itertools.compress(sizes, named["output_mask"])) * named["grad_output"].element_size()
    if operator.family == "embedding_renorm":
        return named["indices"].numel() * outputs[0].shape[-1] * outputs[0].element_size()
    if len(outputs) > 1 and operator.name.startswith("aten.") and any(part in operator.name for part in _ONE_OUTPUT):
        return nbytes(outputs[0])
    return sum(map(nbytes, outputs or operator.writes(named)))
