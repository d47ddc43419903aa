"""What is run: a forward in eval mode, or the forward, the loss and the backward of a training step."""

import contextlib
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from profiler._trace.example import Example, readings, shapes_of
from profiler._trace.interrupts import interruptible
from profiler._trace.model import Tree, clone, has_lazy_modules, initialise, is_function, unwrap
from profiler._trace.ranks import bypass_data_parallel, refuse_sharded
from profiler._trace.recorder import leaf_of
from profiler._trace.snapshot import Snapshot, has_own_data, reachable_tensors
from profiler._trace.undo import Undo

if TYPE_CHECKING:
    from profiler._trace.functions import Function

Loss = Callable[[Any], Tensor]
_AUTOCASTS = {"float16": torch.float16, "bfloat16": torch.bfloat16, "fp16": torch.float16, "bf16": torch.bfloat16}


class Work(NamedTuple):
    """A model and what it is to do."""

    model: nn.Module
    example: Example
    train: bool = False
    loss: Loss | None = None
    autocast: torch.dtype | None = None
    function: "Function | None" = None  # what is called in place of the model
    fallback: Example | None = None  # what the user meant if the forward fails on `example`; `record` finds out

    def with_example(self, example: Example) -> "Work":
        """The work on this example alone, which also gives lazy modules their shapes."""
        work = self._replace(example=example, fallback=None)
        if not has_lazy_modules(self.model):
            return work
        model = clone(self.model)
        function = self.function and self.function.on(self.model, model)
        initialise(model, function.call if function else model, example)
        return work._replace(model=model, function=function)

    def with_values(self) -> "Work":
        return self._replace(example=self.example.with_values())

    def tree(self) -> Tree:
        return Tree(self.model, self.function and self.function.name)

    @property
    def roots(self) -> tuple:
        """What a run must leave as it was."""
        return self.model, self.example, self.function and self.function.held

    @property
    def has_unconfirmed_model(self) -> bool:
        return self.function is not None and self.function.parts is not None

    @property
    def device(self) -> torch.device:
        """Of the weights, or else of the inputs."""
        first = next(self.model.parameters(), None)
        devices = [tensor.device for tensor in [*([] if first is None else [first]), *reachable_tensors(self.example)]]
        return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))


def work_for(
    model: Any,
    inputs: Any,
    kwargs: Mapping[str, Any] | None,
    input_size: Any,
    train: bool = False,
    loss: Loss | None = None,
    autocast: torch.dtype | str | None = None,
) -> Work:
    """The work that a public function's arguments describe."""
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function from the model's output to a scalar, not {type(loss).__name__}")
    if loss is not None and not train:
        raise ValueError("a loss is used only in a training step: pass train=True")
    dtype = None if autocast is None else _AUTOCASTS.get(str(autocast).removeprefix("torch."))
    if autocast is not None and dtype is None:
        raise ValueError(f"autocast must be torch.bfloat16, torch.float16 or None, not {autocast!r}")
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise TypeError(f"kwargs must be a dict of the forward's keyword arguments, not {type(kwargs).__name__}")
    if is_function(model):
        from profiler._trace.functions import model_of  # the count of a module need not wait for it

        model, function = model_of(model, inputs, kwargs)
    else:
        model, function = unwrap(model), None
    refuse_sharded(model)
    example, *others = readings(model, function and function.call, inputs, kwargs, input_size)
    work = Work(model, example, bool(train), loss, dtype, function, *others)
    return work if others else work.with_example(example)


class Run:
    """A model that has been made ready for its work, inside a snapshot that will put it back."""

    def __init__(self, work: Work, snapshot: Snapshot, undo: Undo) -> None:
        self.example = work.example
        self.others: dict[int, nn.Module] = {}  # those that were given to `include`, by their ids
        self._leaves: list[Tensor] = []  # what gets a gradient
        self._computed: list[tuple[Tensor, Tensor]] = []  # the stand-ins of tensors that had a graph, and their leaves
        self._stand_ins: dict[int, Tensor] = {}  # by the id of what each stands for
        self._redirect: _Redirect | None = _Redirect(self._stand_ins)
        self._work, self._snapshot, self.undo, self.device_type = work, snapshot, undo, work.device.type
        self._first_node = torch.autograd._get_sequence_nr()
        for module in (work.model, *(work.function.modules if work.function else ())):
            bypass_data_parallel(module)
        if work.train:
            self._use_stand_ins(snapshot.tensors)
            self.example = self.example.replaced(self._stand_ins)
        try:
            with snapshot.guard():  # an overridden eval() may do anything, such as merge adapters into weights
                work.model.train() if work.train else work.model.eval()
        except NotImplementedError:
            if work.train:
                raise TypeError("an exported model cannot train: give the module that it was made from") from None
            for module in work.model.modules():
                module.training = False
        torch.set_grad_enabled(work.train)
        if work.autocast is not None:
            self._prepare_autocast()

    def include(self, module: nn.Module) -> None:
        """Protect a module that is about to run but is not the model's, such as a discriminator in the loss."""
        if id(module) in self.others:
            return
        tensors = self._snapshot.include(module)
        refuse_sharded(module)
        self.others |= {id(inner): inner for inner in module.modules()}
        bypass_data_parallel(module)
        if self._work.has_unconfirmed_model and not self._work.train:  # it may turn out to be a part of the model
            module.eval()
        if self._work.train:
            known = set(map(id, self._leaves))
            self._use_stand_ins([t for t in tensors if isinstance(t, nn.Parameter) and id(t) not in known])

    def _use_stand_ins(self, tensors: list[Tensor]) -> None:
        """Replace whatever requires a gradient by a new tensor on the same memory.

        So the backward pass reaches no gradient, hook, `DistributedDataParallel` reducer or graph of the caller's.
        What had a graph becomes a copy of such a tensor, since a forward may write to it, as it may not to a leaf.
        """
        stand_ins: dict[int, Any] = {}
        with torch._C._DisableTorchDispatch(), torch.enable_grad():
            for tensor in tensors:
                if has_own_data(tensor) and not nn.parameter.is_lazy(tensor) and tensor.requires_grad:
                    leaf = Tensor._make_subclass(type(tensor), Tensor.detach(tensor), True)
                    vars(leaf).update(vars(tensor))
                    # A deferred gradient refers back to the leaf, in a cycle that the garbage collector cannot see.
                    self.undo.add(setattr, leaf, "grad", None)
                    stand_in = leaf if tensor.is_leaf else leaf.clone()
                    stand_ins[id(tensor)] = self._stand_ins[id(tensor)] = stand_in
                    for reference in weakref.getweakrefs(tensor):  # recurrent layers know their weights by these
                        stand_ins[id(reference)] = weakref.ref(stand_in)
                    self._leaves.append(leaf)
                    if stand_in is not leaf:
                        vars(stand_in).update(vars(tensor))
                        self._computed.append((stand_in, leaf))
        if stand_ins:
            self._snapshot.replace(stand_ins)

    def _prepare_autocast(self) -> None:
        kind = "cuda" if self.device_type == "meta" else self.device_type
        self.undo.add(torch.clear_autocast_cache)
        self.undo.add(_leave_autocasts, _autocast_depth())
        self.undo.add(torch.set_autocast_dtype, kind, torch.get_autocast_dtype(kind))
        if self.device_type == "meta":  # the operators' watch casts while these say so; they need no GPU
            torch.set_autocast_enabled(kind, True)
            torch.set_autocast_dtype(kind, self._work.autocast)  # type: ignore[arg-type]

    def autocasting(self) -> contextlib.AbstractContextManager:
        """The context of the forward and the loss."""
        if self._work.autocast is None or self.device_type == "meta":
            return contextlib.nullcontext()
        return torch.autocast(self.device_type, self._work.autocast, cache_enabled=True)

    def forward(self, model: nn.Module | None = None) -> Any:
        args, kwargs = self.example
        if self._work.function is None:
            return _finished(interruptible(self._work.model if model is None else model, *args, **kwargs))
        # Bare parameters lie where no stand-in can be put, such as in a closure.
        has_bare = self._work.train and type(self._work.model) is nn.Module and self._work.model._parameters
        with self._redirect if has_bare and self._redirect else contextlib.nullcontext():
            return _finished(interruptible(self._work.function.call, *args, **kwargs))

    def terms(self, output: Any) -> list[Tensor]:
        """The tensors whose elements add up to the loss."""
        if self._work.loss is not None:
            with self._redirect or contextlib.nullcontext():
                loss = interruptible(self._work.loss, output)
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                raise ValueError(f"loss must return a tensor of one element, not {shapes_of(loss)}")
            terms = [loss]
        else:
            own = output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", None)
            terms = [own] if isinstance(own, Tensor) else reachable_tensors(output)
        if not (terms := [term for term in terms if term.requires_grad]):
            raise ValueError("there is nothing to train: the loss depends on no tensor that requires a gradient")
        return terms

    def protect_other_leaves(self, losses: list[Tensor]) -> None:
        """Protect what the backward pass will reach that has no stand-in, such as the parameters of a loss."""
        known = set(map(id, self._leaves))
        for node in _nodes(losses):
            if (leaf := leaf_of(node)) is None:
                if node._sequence_nr() < self._first_node:
                    raise ValueError(
                        "the loss uses a tensor that was computed with gradients before this step, whose graph the "
                        "backward pass would free: detach it"
                    )
            elif id(leaf) not in known:
                hooks = leaf._backward_hooks, leaf._post_accumulate_grad_hooks
                self._snapshot.include(hooks)
                for table in filter(None, hooks):
                    table.clear()
                self.undo.add(setattr, leaf, "grad", leaf.grad)
                leaf.grad = None
                self._leaves.append(leaf)

    def restart(self) -> None:
        """Get ready for another step: drop the gradients, and the history that writes in place gave the inputs."""
        if self._redirect is not None and not self._redirect.was_needed:
            self._redirect = None  # it would only slow the timed steps
        for leaf in self._leaves:
            leaf.grad = None
        for stand_in, leaf in self._computed:
            stand_in.detach_().copy_(leaf)


class _Redirect(torch.overrides.TorchFunctionMode):
    """Gives the stand-ins to a loss that holds the input or the parameters, as it does to differentiate by them."""

    def __init__(self, stand_ins: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._stand_ins, self.was_needed = stand_ins, False

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        return func(*map_tensors(self._swap, args), **map_tensors(self._swap, kwargs or {}))

    def _swap(self, tensor: Tensor) -> Tensor:
        self.was_needed |= id(tensor) in self._stand_ins
        return self._stand_ins.get(id(tensor), tensor)


def _finished(output: Any) -> Any:
    """The output of a call, unless that has put its work off, which would then count as nothing."""
    if not isinstance(output, (Iterator, AsyncIterator, Awaitable)):
        return output
    if isinstance(output, Coroutine):
        output.close()  # or Python warns that it was never awaited
    raise TypeError(
        f"the output is a {type(output).__name__}, which does its work only later: give a function that runs it to "
        "its end, such as `lambda x: list(f(x))` or `lambda x: asyncio.run(f(x))`"
    )


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Over the arguments of a torch function. Not by pytree, whose cycles of references would keep tensors alive."""
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, item) for item in value)
    if type(value) is dict:
        return {name: map_tensors(function, item) for name, item in value.items()}
    return function(value) if isinstance(value, Tensor) else value


def _autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def _leave_autocasts(depth: int) -> None:
    """Otherwise the caller's autocasts would never again drop their casts of the weights."""
    while _autocast_depth() > depth:
        torch.autocast_decrement_nesting()


def _nodes(losses: list[Tensor]) -> Iterator[Any]:
    pending: list[Any] = [torch.autograd.graph.get_gradient_edge(loss).node for loss in losses]
    seen = set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            yield node
            pending += [following for following, _ in node.next_functions]


def as_scalars(terms: list[Tensor]) -> list[Tensor]:
    return [term if term.numel() == 1 else term.sum() for term in terms]


def backward(losses: list[Tensor]) -> None:
    """As `torch.autograd.backward`, which would turn the function modes off for its duration."""
    seeds = tuple(map(torch.ones_like, losses))
    torch.autograd.graph._engine_run_backward(
        tuple(losses),
        seeds,
        keep_graph=False,
        create_graph=False,
        inputs=(),
        allow_unreachable=True,
        accumulate_grad=True,
    )
