"""What an optimiser keeps, found by letting a twin of it take two steps on the meta device."""

import copy
import math
import numbers
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from profiler._count.operators import OperatorMode, describe, nbytes, storage_of, tensors_in
from profiler._trace.allocations import AllocationLog, Bytes
from profiler._trace.deferred import Tape
from profiler._trace.snapshot import reachable_tensors

OptimizerLike = str | float | Optimizer | Callable[[list[Tensor]], Optimizer] | None
_NAMED = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


class Trained(NamedTuple):
    """A parameter that requires a gradient, and the name of its module."""

    place: str
    parameter: Tensor
    has_gradient: bool


def check_optimizer(optimizer: Any) -> None:
    if isinstance(optimizer, str):
        if optimizer.lower() not in _NAMED:
            raise ValueError(f"optimizer must be one of {', '.join(_NAMED)}, or your own, not {optimizer!r}")
    elif isinstance(optimizer, numbers.Real) and not isinstance(optimizer, bool):
        if not 0 <= float(optimizer) < math.inf:
            raise ValueError(f"as a number, optimizer is its bytes for each parameter, which cannot be {optimizer}")
    elif not (optimizer is None or isinstance(optimizer, Optimizer) or callable(optimizer)):
        raise TypeError(
            "optimizer must be a name, an optimiser, a function from parameters to one, its bytes for each parameter, "
            f"or None, not {optimizer!r}"
        )


def optimizer_bytes(optimizer: OptimizerLike, trained: list[Trained], on_cpu: bool) -> tuple[Bytes, int]:
    """The bytes of its state, and the most that a step holds beyond that."""
    if optimizer is None or not trained:
        return [], 0
    if isinstance(optimizer, numbers.Real):
        each = float(optimizer)
        return [(t.place, round(each * t.parameter.numel())) for t in trained if t.has_gradient], 0
    twins = {_key(entry.parameter): _twin(entry.parameter, entry.has_gradient) for entry in trained}
    if isinstance(optimizer, Optimizer):
        twin = _twin_of(optimizer, twins)
    else:
        make: Any = _NAMED[optimizer.lower()] if isinstance(optimizer, str) else optimizer
        if not isinstance(twin := make(list(twins.values())), Optimizer):
            raise TypeError(f"the function given as optimizer must return an optimiser, not {type(twin).__name__}")
    is_fused = all(group.get("fused") for group in twin.param_groups)
    for group in twin.param_groups:
        if group.get("foreach", False) is None:  # as torch chooses: a GPU updates all parameters at once
            group["foreach"] = not on_cpu
        group.update({option: False for option in ("fused", "capturable") if option in group})
    try:
        _step(twin)  # the first makes the state
        scratch = _step(twin)
    except Exception as error:
        raise ValueError(
            f"{type(twin).__name__} cannot take a step from shapes alone ({error}). Give its bytes for each parameter "
            "in its place, such as optimizer=2 for an 8-bit Adam"
        ) from error
    places = {id(twins[_key(entry.parameter)]): entry.place for entry in trained}
    owners = {id(t): places.get(id(key), "") for key, state in twin.state.items() for t in reachable_tensors(state)}
    kept = (tensor for tensor in reachable_tensors(vars(twin)) if tensor.is_meta)
    state = [(owners.get(id(tensor), ""), nbytes(tensor)) for tensor in kept if not isinstance(tensor, nn.Parameter)]
    return state, 0 if is_fused else scratch


def _key(parameter: Tensor) -> tuple:
    """What a parameter shares with its stand-in."""
    return id(storage_of(parameter)), parameter.storage_offset(), parameter.numel()


def _blank(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def _twin(parameter: Tensor, has_gradient: bool) -> nn.Parameter:
    twin = nn.Parameter(_blank(parameter), parameter.requires_grad)
    twin.grad = _blank(parameter) if has_gradient else None
    return twin


def _twin_of(optimizer: Optimizer, twins: dict[tuple, nn.Parameter]) -> Optimizer:
    """A copy without data, without hooks, and without the scheduler that may have wrapped its `step`."""
    while isinstance(inner := getattr(optimizer, "optimizer", None), Optimizer) and inner.state is optimizer.state:
        optimizer = inner  # a trainer's wrapper
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if not any(_key(parameter) in twins for parameter in parameters):
        raise ValueError("the optimiser has none of the model's trainable parameters")
    twin = object.__new__(type(optimizer))
    own: dict[str, Any] = {
        name: OrderedDict() if name.endswith("_hooks") else value for name, value in vars(optimizer).items()
    }
    own.pop("step", None)
    with_values = (tensor for tensor in reachable_tensors(own) if not tensor.is_meta)
    memo: dict[int, Any] = {id(t): _blank(t) if t.dim() else t.detach().cpu().clone() for t in with_values}
    memo |= {id(p): twins[_key(p)] if _key(p) in twins else _twin(p, has_gradient=False) for p in parameters}
    vars(twin).update(copy.deepcopy(own, {**memo, id(optimizer): twin}))
    return twin


def _step(optimizer: Optimizer) -> int:
    """Take a step, and give the most bytes that it allocated at once."""
    allocations, tape = AllocationLog(), Tape(at_any_cost=True)

    def run(func: Any, args: tuple, kwargs: dict) -> Any:
        operator, operands = describe(func), tensors_in([args, list(kwargs.values())])
        if not any(tensor.is_meta for tensor in operands):  # such as the count of steps
            return func(*args, **kwargs)
        if operator.family == "_local_scalar_dense":  # such as a norm, which scales the update
            return True if operands[0].dtype == torch.bool else 1
        if operator.written == ("input",) and not operator.is_view:
            return args[0] if isinstance(args[0], Tensor) else None
        output = tape.run(operator, args, kwargs)[0]
        allocations.add(tensors_in(output), operands)
        return output

    with OperatorMode(run):
        optimizer.step()
    return allocations.peak
