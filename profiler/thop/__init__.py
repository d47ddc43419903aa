"""thop's interface on this profiler: a thop script runs with its import changed to `profiler.thop`.

>>> import torch
>>> from profiler.thop import clever_format, profile
>>> macs, params = profile(torch.nn.Linear(1000, 2000), inputs=(torch.randn(1, 1000),))
>>> clever_format([macs, params], "%.3f")
('2.000M', '2.002M')
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import nn

from profiler import _profile
from profiler._count.formulas import Cost

__all__ = ["clever_format", "profile"]


def profile(
    model: nn.Module,
    inputs: Any,
    custom_ops: Mapping[type[nn.Module], Callable[..., Any] | None] | None = None,
    verbose: bool = True,
    ret_layer_info: bool = False,
    report_missing: bool = False,
) -> Any:
    """`(MACs, parameters)` of `model(*inputs)`, as floats.

    Args:
        custom_ops: For a module class, a hook `(module, inputs, output)` that adds its MACs to `module.total_ops`.
        verbose: Print which of `custom_ops` are used.
        ret_layer_info: Also return `{child: (MACs, parameters, {grandchild: ...})}`.
        report_missing: Print the operators that have no formula. There is a warning about them in any case.
    """
    used: dict[type, Callable[..., Any]] = {}

    def formula(hook: Callable[..., Any]) -> Callable[..., Cost]:
        def count(module: nn.Module, args: tuple, output: Any) -> Cost:
            used[type(module)] = hook
            # The profiler takes these off the module again, as it does all that a forward stores.
            vars(module).update({name: torch.zeros(1, dtype=torch.float64) for name in ("total_ops", "total_params")})
            hook(module, args, output)
            return Cost(macs=round(float(module.total_ops)))  # type: ignore[arg-type]

        return count

    formulas = {kind: formula(hook) for kind, hook in (custom_ops or {}).items() if hook is not None}
    report = _profile.profile(model, tuple(inputs) if isinstance(inputs, list) else inputs, formulas=formulas)
    for kind, hook in used.items() if verbose or report_missing else ():
        print(f"[INFO] Customize rule {getattr(hook, '__qualname__', hook)}() {kind}.")
    for operator in report.uncounted if report_missing else ():
        print(f"[WARN] Cannot find rule for {operator}. Treat it as zero Macs.")
    if not ret_layer_info:
        return float(report.macs), float(report.params)
    children: dict[str, dict] = {}
    for name, figures in report.by_module().items():
        children[name] = {}
        if name:
            parent, _, child = name.rpartition(".")
            children[parent][child] = (float(figures.macs), float(figures.params), children[name])
    return float(report.macs), float(report.params), children[""]


def clever_format(nums: float | Iterable[float], format: str = "%.2f") -> Any:
    """Each number with a suffix T, G, M, K or B (for plain units): one string for one number, or else a tuple."""

    def clever(number: float) -> str:
        scales = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "K"))
        scale, suffix = next((pair for pair in scales if number > pair[0]), (1, "B"))
        return format % (number / scale) + suffix

    texts = tuple(map(clever, nums if isinstance(nums, Iterable) else [nums]))
    return texts[0] if len(texts) == 1 else texts
