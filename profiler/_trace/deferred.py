"""Running a model without its arithmetic.

Each operator is written on a tape and answered with `Deferred` tensors, which have a shape, a dtype and a device but
no data. The model's own tensors are never read, written or copied. When the forward asks for a value (does this mask
hide anything?), only the steps that lead to that value are replayed. If they include a real layer, `CannotDefer` says
that the model had better be run in earnest.
"""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from profiler._count.operators import Operator, storage_of, tensors_in
from profiler._count.traffic import Usage, usage_of
from profiler._trace.shapes import CannotDefer, Result, TensorSpec, infer, signature_of, thaw

_CPU = torch.device("cpu")
_MAX_REPLAYS = 100  # each starts from the beginning, so a forward that keeps asking is cheaper to run


class MissingValues(CannotDefer):
    """A real run would not help either."""


class _Storage:
    """The identity of memory that was never allocated."""


class _Slot:
    """A deferred tensor as the tape knows it. Holding the tensor itself would make a cycle that keeps weights alive."""

    def __init__(self, spec: TensorSpec, device: torch.device, storage: Any) -> None:
        self.spec, self.device, self.storage = spec, device, storage
        self.tensor: weakref.ref | None = None


class Step(NamedTuple):
    """One operator call on the tape."""

    func: Any
    signature: tuple
    operands: list[_Slot | Tensor]
    results: list[_Slot | Tensor]
    changed: list[_Slot | Tensor]
    usage: Usage
    is_costly: bool  # real work, which a replay should leave to a real run; or random, and so not repeatable


class Deferred(Tensor):
    """A tensor whose value has not been computed.

    One that outlives the run, in a hook's list, computes its value when first used.
    """

    lifetime_token: Any  # shared with its views alone, so it lives as long as real memory would
    _deferred_slot: _Slot
    _tape: "Tape"
    _value: Tensor | None = None
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls, slot: _Slot, tape: "Tape", lifetime_token: Any) -> "Deferred":
        shape, stride, offset, dtype = slot.spec
        self = Tensor._make_wrapper_subclass(cls, shape, stride, offset, dtype=dtype, device=slot.device)
        torch._C._set_throw_on_mutable_data_ptr(self)  # else a C++ extension would crash
        self._deferred_slot, self._tape, self.lifetime_token = slot, tape, lifetime_token
        slot.tensor = weakref.ref(self)
        return self

    def value(self) -> Tensor:
        if self._value is None:
            value = self._tape.replay([self], at_any_cost=True)[0]
            if not self._tape.is_closed:  # a later step may still write to it
                return value
            self._value = value
        return self._value

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(Deferred, Deferred.value, (args, kwargs or {}))
        return func(*args, **(kwargs or {}))

    def __repr__(self) -> str:  # type: ignore[override]
        return f"tensor(..., size={tuple(self.shape)}, dtype={self.dtype})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not self._tape.is_closed:
            raise CannotDefer("it pickles or deep-copies a tensor")
        return self.value().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict) -> Tensor:
        rebuild, args = self.__reduce_ex__(2)
        return rebuild(*args).clone()

    def tolist(self) -> Any:
        return self.value().tolist() if self._tape.is_closed else super().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.value().numpy(force=force) if self._tape.is_closed else super().numpy(force=force)


class Tape:
    """The operators of one run. With `at_any_cost`, replaying never gives way to a real run."""

    def __init__(self, at_any_cost: bool) -> None:
        self.is_closed = False
        self._at_any_cost = at_any_cost
        self._steps: list[Step] = []
        self._replays = 0

    def run(self, operator: Operator, args: tuple, kwargs: dict) -> tuple[Any, list[Tensor], Usage]:
        """The operator's output, its tensor operands and its usage.

        The output is deferred, unless its shape or its Python value depends on the operands' values.
        """
        if operator.name.startswith("higher_order."):
            raise CannotDefer(f"it uses {operator.name}")
        if "sparse" in operator.arguments and operator.bind(args, kwargs)["sparse"] and _needs_gradient(args[0]):
            raise CannotDefer("it has sparse gradients")
        operands: list[Tensor] = []
        signature = signature_of(args, kwargs, operands)
        try:
            results, usage = infer(operator, signature, torch.get_default_dtype())
        except (RuntimeError, ValueError) as error:
            if not isinstance(error, NotImplementedError) and "meta" not in str(error).lower():
                raise
            if operator.written:
                raise CannotDefer(f"{operator.name} has no meta kernel") from None
            if operator.family not in ("index", "masked_select"):
                output = self._call(operator.func, signature, self.replay(operands))
                return output, operands, usage_of(operator, args, kwargs, output)
            # The mask decides the shape; what it selects from does not.
            source = TensorSpec.of(operands[0]).empty(_computable(operands[0].device))
            selected = self._call(operator.func, signature, [source, *self.replay(operands[1:])])
            results, usage = Result(TensorSpec.of(selected), None, False), usage_of(operator, args, kwargs, selected)
        if operator.is_random and not operands and type(results) is Result and not results.spec.shape:
            return operator.func(*args, **kwargs), operands, usage  # a coin that decides whether a layer runs
        handles = [t._deferred_slot if type(t) is Deferred and t._tape is self else t for t in operands]
        made: list[_Slot | Tensor] = []
        output = self._build(results, operator, operands, _device(operator, args, kwargs, operands), made)
        is_costly = operator.is_random or usage.cost is None or usage.cost.macs > 0
        changed = list(map(self._handle, operator.changes(args, kwargs))) if operator.changed else []
        self._steps.append(Step(operator.func, signature, handles, made, changed, usage, is_costly))
        return output, operands, usage

    def _build(self, result: Any, operator: Operator, operands: list[Tensor], device: torch.device, made: list) -> Any:
        """The output that `infer` has described. The handles of its tensors are appended to `made`."""
        if type(result) is not Result:
            if isinstance(result, (list, tuple)):
                return type(result)(self._build(item, operator, operands, device, made) for item in result)
            return result
        spec, index, is_source = result
        if index is None:
            made.append(slot := _Slot(spec, device, _Storage()))
            return Deferred(slot, self, _Storage())
        source = operands[index]
        if is_source and (operator.written or source.device == device):
            if spec != TensorSpec.of(source):
                self._reshape(source, spec)
            made.append(self._handle(source))
            return source
        made.append(slot := _Slot(spec, device, storage_of(source)))
        if type(source) is not Deferred:
            return Deferred(slot, self, slot.storage)
        return Deferred(slot, self, source.lifetime_token if source.device == device else _Storage())

    def _reshape(self, tensor: Tensor, spec: TensorSpec) -> None:
        """Follow an operator that changes its argument's shape in place, such as `unsqueeze_`."""
        if not isinstance(tensor, Deferred) or tensor._tape is not self:
            raise CannotDefer("it changes the shape of an input or a weight in place")
        slot = _Slot(spec, tensor.device, tensor._deferred_slot.storage)
        with torch._C._DisableTorchDispatch():
            tensor.data = Deferred(slot, self, tensor.lifetime_token)
        tensor._deferred_slot, slot.tensor = slot, weakref.ref(tensor)

    def _handle(self, tensor: Tensor) -> _Slot | Tensor:
        return tensor._deferred_slot if type(tensor) is Deferred and tensor._tape is self else tensor

    def close(self, is_constant: Callable[[Tensor], bool]) -> None:
        """Turn the constants that have outlived the run, such as a table in an `lru_cache`, into plain tensors."""
        self.is_closed = True
        slots = (slot for step in self._steps for slot in step.results if isinstance(slot, _Slot) and slot.tensor)
        left = [tensor for slot in slots if (tensor := slot.tensor()) is not None]  # type: ignore[misc]
        for tensor in left:
            if type(tensor) is Deferred and not tensor.requires_grad and is_constant(tensor):
                slot = tensor._deferred_slot
                with contextlib.suppress(RuntimeError):  # it stays deferred if something in C++ holds it too
                    value = slot.spec.empty(slot.device) if tensor.is_meta else tensor.value().detach()
                    slot.tensor = None
                    torch.utils.swap_tensors(tensor, value)

    def value_if_cheap(self, tensor: Tensor) -> Tensor | None:
        """A tensor's value, unless that needs a layer to run."""
        try:
            return self._replay([tensor], may_cost=False)[0]
        except CannotDefer:
            return None

    def replay(self, tensors: list[Tensor], at_any_cost: bool = False) -> list[Tensor]:
        """The values that these tensors have after all steps so far."""
        self._replays += 1
        return self._replay(tensors, at_any_cost or self._at_any_cost)

    def value_by(self, tensor: Tensor, rewrite: Callable[[Step], Step]) -> Tensor:
        """A tensor's value, with `rewrite(step)` in place of each step that leads to it."""
        return self._replay([tensor], True, rewrite)[0]

    def _replay(
        self, tensors: list[Tensor], may_cost: bool, rewrite: Callable[[Step], Step] | None = None
    ) -> list[Tensor]:
        """Walk the tape backwards to find the steps that these tensors depend on, and then run those forwards."""
        needed = {id(storage_of(tensor)) for tensor in tensors}
        steps: list[Step] = []
        written: set[int] = set()
        for step in reversed(self._steps):
            changed = list(map(_storage_id, step.changed))
            made = [id(result.storage) for result in step.results if isinstance(result, _Slot)]
            if not needed.isdisjoint(made + changed):
                step = step if rewrite is None else rewrite(step)
                if not may_cost and (step.is_costly or self._replays > _MAX_REPLAYS):
                    raise CannotDefer("its course depends on values that its layers compute")
                steps.append(step)
                needed.update(changed, (_storage_id(step.operands[index]) for index, _ in step.usage.reads))
                written.update(changed)
        values: dict[int, Tensor] = {}
        copies: dict[int, Any] = {}

        def value(handle: _Slot | Tensor) -> Tensor:
            if id(handle) in values:
                return values[id(handle)]
            if isinstance(handle, _Slot) or id(storage_of(handle)) not in needed:  # only its shape is used
                spec = handle.spec if isinstance(handle, _Slot) else TensorSpec.of(handle)
                return spec.empty(_computable(handle.device))
            if handle.is_meta:
                raise MissingValues(
                    "the forward needs the values of a tensor on the meta device, which has none. Give inputs such as "
                    "masks on the CPU; if its course depends on the weights, build the model on a real device"
                )
            key = id(storage_of(handle))
            tensor = handle.value() if isinstance(handle, Deferred) else handle
            if key in written:  # the model's and the caller's tensors stay as they are
                if key not in copies:
                    copies[key] = tensor.untyped_storage().clone()
                return tensor.new_empty(0).set_(copies[key], tensor.storage_offset(), tensor.shape, tensor.stride())
            return tensor

        with torch.no_grad():
            for step in reversed(steps):
                output = self._call(step.func, step.signature, [value(handle) for handle in step.operands])
                for handle, tensor in zip(step.results, tensors_in(output), strict=True):
                    if isinstance(handle, _Slot):
                        values[id(handle)] = tensor
            return [value(self._handle(tensor)) for tensor in tensors]

    @staticmethod
    def _call(func: Any, signature: tuple, operands: list[Tensor]) -> Any:
        remaining = iter(operands)
        args, items = thaw(signature, lambda _: next(remaining), _computable)
        return func(*args, **dict(items))


def promised(shape: Sequence[int], dtype: torch.dtype, device: torch.device, make: Callable[[], Tensor]) -> Deferred:
    """A tensor that takes no memory unless its value is asked for, which `make` then gives."""
    tape = Tape(at_any_cost=True)
    slot = _Slot(TensorSpec.of(torch.empty(shape, dtype=dtype, device="meta")), device, _Storage())
    step = Step(make, signature=((), ()), operands=[], results=[slot], changed=[], usage=Usage(), is_costly=False)
    tape._steps.append(step)
    tape.is_closed = True
    return Deferred(slot, tape, _Storage())


def _needs_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


def _storage_id(handle: _Slot | Tensor) -> int:
    return id(handle.storage if isinstance(handle, _Slot) else storage_of(handle))


def _computable(device: torch.device) -> torch.device:
    return _CPU if device.type == "meta" else device


def _device(operator: Operator, args: tuple, kwargs: dict, operands: list[Tensor]) -> torch.device:
    """Where an operator's results would lie."""
    if "device" in operator.arguments and (device := operator.bind(args, kwargs).get("device")) is not None:
        has_default_index = device.index is None and device.type not in ("cpu", "meta")
        return torch.empty(0, device=device).device if has_default_index else device
    if operator.family == "to":  # to(dtype), or to(other)
        return operands[-1].device
    for tensor in operands[:1] if operator.is_view else operands:
        if not tensor.is_cpu:
            return tensor.device
    return _CPU
