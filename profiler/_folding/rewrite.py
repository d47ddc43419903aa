"""Really merging BatchNorms into the layers before them, where the recorded data flow says that they fold."""

import math
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize, prune
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm
from torch.utils._pytree import tree_leaves

from profiler._folding.rule import obstacles
from profiler._trace.attempts import Recording, record, settled
from profiler._trace.example import Example
from profiler._trace.model import clone, unwrap
from profiler._trace.records import Call, channels_of
from profiler._trace.snapshot import Snapshot, isolated, reachable_tensors
from profiler._trace.undo import Undo, in_turn
from profiler._trace.work import Run, Work, work_for

_CALLER = 5  # frames up from `fold_batchnorm`, through its decorator


@in_turn
def fold_batchnorm(
    model: nn.Module,
    inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_size: Sequence[int] | Sequence[Sequence[int]] | None = None,
    tolerance: float | None = None,
) -> nn.Module:
    """An eval-mode copy in which each BatchNorm that `profile` marks as folded is merged into the layer before it.

    The decision holds for the path that the example takes through the forward. `inputs`, `kwargs` and `input_size`
    are as for `profile`.

    Args:
        tolerance: How far an output of the copy may be from the original's, as a fraction of that output's largest
            magnitude. The default suits the dtype; `math.inf` skips the check.

    Raises:
        RuntimeError: If the copy's outputs on the example differ from the original's.

    >>> model = nn.Sequential(nn.Conv2d(4, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU())
    >>> [type(layer).__name__ for layer in fold_batchnorm(model, torch.randn(1, 4, 10, 10))]
    ['Conv2d', 'Identity', 'ReLU']
    """
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"tolerance must not be negative, but is {tolerance}")
    original = unwrap(model)
    if isinstance(original, torch.jit.ScriptModule) or not isinstance(model, nn.Module):
        raise TypeError("a scripted or exported model cannot be rewritten: fold the module that it was made from")
    if any(parameter.is_meta for parameter in original.parameters()):
        raise ValueError("folding needs the values of the weights, and a model on the meta device has none")
    work = settled(work_for(original, inputs, kwargs, input_size))
    original, example = work.model, work.example.with_values()
    with torch.inference_mode(False), torch.no_grad():
        folded = clone(original)
        try:
            folded.eval()
        except NotImplementedError:
            raise TypeError("an exported model cannot be rewritten: fold the module that it was made from") from None
        recording = record(Work(folded, example))
        if [layer for _, layers in _pairs(recording) for layer in layers if _fix_weight(layer.scope.module)]:
            recording = record(Work(folded, example))
        left, found = [], obstacles(recording.calls)
        for norm, layers in _pairs(recording):
            if _is_removable(norm, recording, found) and all(map(_is_rewritable, layers)):
                for layer in {id(layer.scope.module): layer for layer in layers}.values():
                    _merge(norm.scope.module, layer)
                _remove(norm.scope.module, folded)
            else:
                left.append(norm.scope.name or type(folded).__name__)
    if left:
        warnings.warn(
            f"left in place: {', '.join(left)}. They could fold, but they or the layers before them have hooks, or a "
            "forward of their own that cannot be rewritten",
            stacklevel=_CALLER,
        )
    if tolerance != math.inf:
        _check(original, folded, example, tolerance)
    return folded


def _pairs(recording: Recording) -> list[tuple[Call, list[Call]]]:
    """One call of each BatchNorm that folds, with the calls of the layers that it folds into."""
    groups = defaultdict(list)
    for call, obstacle in obstacles(recording.calls).items():
        if obstacle is None and call.norm is not None and call.norm.layer is not None:
            groups[id(call.scope.module)].append((call, call.norm.layer))
    return [(group[0][0], [layer for _, layer in group]) for group in groups.values()]


def _fix_weight(module: nn.Module) -> bool:
    """Make a weight that each call computes (normalised, pruned) a plain parameter. Says whether there was one."""
    hooks = {
        key: hook
        for key, hook in module._forward_pre_hooks.items()
        if isinstance(hook, (WeightNorm, SpectralNorm, prune.BasePruningMethod))
    }
    for key, hook in hooks.items():
        hook.remove(module)
        del module._forward_pre_hooks[key]
    if not parametrize.is_parametrized(module):
        return bool(hooks)
    # remove_parametrizations would edit the class, which the copy shares with the original.
    values = {name: getattr(module, name) for name in module.parametrizations}  # type: ignore[union-attr]
    module.__class__ = parametrize.type_before_parametrizations(module)
    del module.parametrizations
    for name, value in values.items():
        module.register_parameter(name, nn.Parameter(value.clone()))
    return True


def _is_removable(norm: Call, recording: Recording, found: dict[Call, str | None]) -> bool:
    """Whether the BatchNorm's module does nothing else, apart from passing the result on to its children."""
    module: Any = norm.scope.module
    own = [call for call in recording.calls if call.scope.module is module]
    return (
        all(isinstance(getattr(module, name, None), Tensor) for name in ("running_mean", "running_var"))
        and module.running_mean.shape == norm.output_shape[1:2]
        and not (module._forward_pre_hooks or module._forward_hooks)
        and all(call in found and found[call] is None for call in own)
        and not any(call.norm.layer.scope.module in module.modules() for call in own)  # type: ignore[union-attr]
    )


def _is_rewritable(layer: Call) -> bool:
    """Whether the layer's operator was given the module's own `weight`, and there is a `bias` to set."""
    module: Any = layer.scope.module
    if isinstance(module, torch.jit.ScriptModule) or module._forward_hooks:  # a hook would see other values
        return False
    stored = [name for name in ("weight", "bias") if module._parameters.get(name) is not None]
    return (
        "weight" in stored
        and channels_of(module.weight) == layer.weight_channels
        and hasattr(module, "bias")
        and len(layer.weights) >= len(stored)
        and all(module in block.owners for block in layer.weights[: len(stored)])
    )


def _merge(norm: Any, layer: Call) -> None:
    """`(W x + b - mean) * scale + shift` is `(scale W) x + (b - mean) * scale + shift`."""

    def wide(tensor: Tensor | None, default: float = 0.0) -> Any:
        return default if tensor is None else tensor.detach().to("cpu", torch.float64)

    def parameter(value: Tensor) -> nn.Parameter:
        return nn.Parameter(torch.empty_like(old).copy_(value) if value.shape == old.shape else value.to(old), trains)

    module: Any = layer.scope.module
    old, trains = module.weight, module.weight.requires_grad
    scale = wide(getattr(norm, "weight", None), 1.0) * (wide(norm.running_var) + getattr(norm, "eps", 1e-5)).rsqrt()
    bias = (wide(module.bias) - wide(norm.running_mean)) * scale + wide(getattr(norm, "bias", None))
    if "transpose" in layer.operator or layer.operator == "aten.addmm":  # [Cin, Cout / groups, ...]
        groups = len(scale) // old.shape[1]
        weight = wide(old).reshape(groups, -1, old.shape[1], old[0, 0].numel()) * scale.reshape(groups, 1, -1, 1)
    else:  # [Cout, ...]
        weight = wide(old).reshape(len(scale), -1) * scale[:, None]
    module.weight = parameter(weight.reshape(old.shape))  # a new one, since the old may be tied to another layer
    module.bias = parameter(bias)


def _remove(norm: nn.Module, model: nn.Module) -> None:
    """Replace the module wherever it is held. Children, such as an activation, stay."""
    children = OrderedDict(norm.named_children())
    replacement = nn.Sequential(children) if children else nn.Identity()
    replacement.training = False
    for parent in list(model.modules()):
        for name, child in parent._modules.items():
            if child is norm:
                parent._modules[name] = replacement


def _outputs(model: nn.Module, example: Example) -> list[Tensor]:
    def numbers(snapshot: Snapshot, undo: Undo) -> list[Tensor]:
        undo.add(torch.clear_autocast_cache)  # the caller's autocast would go on with casts that have no gradient
        run = Run(Work(model, example), snapshot, undo)
        with snapshot.guard():
            output = run.forward()
        leaves = tree_leaves(output)
        arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
        # Plain numbers go together, so that one near zero is judged on the scale of them all.
        for kinds in ((float, np.floating), (int, np.integer)):
            arrays.append(np.array([leaf for leaf in leaves if isinstance(leaf, kinds)]))
        numeric = [torch.from_numpy(array.copy()) for array in arrays if array.size and array.dtype.kind in "biufc"]
        return [tensor.clone() for tensor in reachable_tensors(output)] + numeric

    return isolated((model, example), numbers)


def _check(original: nn.Module, folded: nn.Module, example: Example, tolerance: float | None) -> None:
    expected = _outputs(original, example)
    if not expected:
        warnings.warn("the folded copy is not checked, since the forward returns no numbers", stacklevel=_CALLER + 1)
    try:
        actual = _outputs(folded, example)
    except Exception as error:
        raise RuntimeError(f"the folded copy fails on the example, where the original does not: {error}") from error
    if [tensor.shape for tensor in actual] != [tensor.shape for tensor in expected]:
        raise RuntimeError("the folded copy's outputs differ from the original's in shape")
    reals = [tensor for tensor in [*folded.parameters(), *expected] if tensor.is_floating_point()]
    # CUDA convolves float32 in TF32 by default, which has the precision of float16.
    dtypes = {torch.float16 if t.is_cuda and t.dtype == torch.float32 else t.dtype for t in reals}
    epsilon = max((torch.finfo(dtype).eps for dtype in dtypes), default=0.0)
    tolerance = math.sqrt(epsilon) if tolerance is None else tolerance
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if theirs.is_floating_point() or theirs.is_complex():
            finite = theirs[theirs.isfinite()]
            allowed = tolerance * float(finite.abs().max()) if finite.numel() else 0.0
            wrong = ~torch.isclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True)
        else:
            wrong = ours != theirs
        if wrong.any():
            raise RuntimeError(
                f"the folded copy's outputs differ from the original's: {int(wrong.sum())} of {wrong.numel()} values "
                f"of output {index}, such as {ours[wrong][0].item():.6g} for {theirs[wrong][0].item():.6g}, with "
                f"tolerance={tolerance:.2g}"
            )
