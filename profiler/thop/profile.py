"""thop's `profile`, and its table of rules. As in thop, the hooks and the printing helpers are found here too."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from profiler import _profile
from profiler._checks import check_optional_number, whole_number
from profiler._count.cost import Cost
from profiler.thop import rnn_hooks
from profiler.thop.rnn_hooks import *  # noqa: F403
from profiler.thop.utils import prGreen, prRed, prYellow  # noqa: F401
from profiler.thop.vision import basic_hooks
from profiler.thop.vision.basic_hooks import *  # noqa: F403

_Hook = Callable[..., Any]

default_dtype = torch.float64

_LAYERS: dict[_Hook, str] = {
    basic_hooks.count_convNd: "Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d",
    basic_hooks.count_linear: "Linear",
    basic_hooks.count_normalization: (
        "BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm InstanceNorm1d InstanceNorm2d InstanceNorm3d LayerNorm"
    ),
    basic_hooks.count_relu: "LeakyReLU",
    basic_hooks.count_prelu: "PReLU",
    basic_hooks.count_softmax: "Softmax",
    basic_hooks.count_avgpool: "AvgPool1d AvgPool2d AvgPool3d",
    basic_hooks.count_adap_avgpool: "AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d",
    basic_hooks.count_upsample: "Upsample UpsamplingBilinear2d UpsamplingNearest2d",
    basic_hooks.zero_ops: (
        "MaxPool1d MaxPool2d MaxPool3d AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d "
        "Dropout PixelShuffle ReLU ReLU6 Sequential ZeroPad2d"
    ),
    rnn_hooks.count_rnn_cell: "RNNCell",
    rnn_hooks.count_gru_cell: "GRUCell",
    rnn_hooks.count_lstm_cell: "LSTMCell",
    rnn_hooks.count_rnn: "RNN",
    rnn_hooks.count_gru: "GRU",
    rnn_hooks.count_lstm: "LSTM",
}
_THOP_RULES = {getattr(nn, name): hook for hook, names in _LAYERS.items() for name in names.split()}

# `profile` uses an entry that has been added or changed. For the others it counts operators.
register_hooks: dict[type[nn.Module], _Hook] = dict(_THOP_RULES)


def profile(
    model: nn.Module,
    inputs: Any,
    custom_ops: Mapping[type[nn.Module], _Hook | None] | None = None,
    verbose: bool = True,
    ret_layer_info: bool = False,
    report_missing: bool = False,
    stride: int | Sequence[int] | None = None,
    min_cells: int = 1,
) -> Any:
    """`(MACs, parameters)` of `model(*inputs)`, as floats.

    Args:
        custom_ops: For a module class, a hook `(module, inputs, output)` that adds its MACs to `module.total_ops`.
        verbose: Print which of `custom_ops` are used.
        ret_layer_info: Also return `{child: (MACs, parameters, {grandchild: ...})}`.
        report_missing: Print the operators that have no formula. There is a warning about them in any case.
        stride: With it ultralytics-thop extrapolates from smaller images. It changes nothing here, since the image
            that is given takes no longer to count.
        min_cells: The width of those smaller images, in strides. It changes nothing either.
    """
    for step in stride if isinstance(stride, Sequence) else [stride]:
        check_optional_number("stride", step, 1)
    whole_number("min_cells", min_cells, 1)
    used: dict[type, _Hook] = {}

    def formula(hook: _Hook) -> Callable[..., Cost]:
        def count(module: nn.Module, args: tuple, output: Any) -> Cost:
            used[type(module)] = hook
            return Cost(macs=_count_by(hook, module, args, output))

        return count

    formulas = {kind: formula(hook) for kind, hook in _own_rules(custom_ops).items()}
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


def profile_origin(
    model: nn.Module,
    inputs: Any,
    custom_ops: Mapping[type[nn.Module], _Hook | None] | None = None,
    verbose: bool = True,
    report_missing: bool = False,
) -> tuple[float, float]:
    """`profile`, except that a rule is not used for a class whose modules have children."""
    parents = {type(module): None for module in model.modules() if list(module.children())}
    return profile(model, inputs, {**(custom_ops or {}), **parents}, verbose, report_missing=report_missing)


def _own_rules(custom_ops: Mapping[type[nn.Module], _Hook | None] | None) -> dict[type[nn.Module], _Hook]:
    """The user's rules. A rule stands for all inside its module, but `zero_ops` on a container means only itself."""
    changed = {kind: hook for kind, hook in register_hooks.items() if hook is not _THOP_RULES.get(kind)}
    return {
        kind: hook
        for kind, hook in {**changed, **(custom_ops or {})}.items()
        if hook is not None and not (hook is basic_hooks.zero_ops and issubclass(kind, nn.Sequential | nn.ModuleList))
    }


def _count_by(hook: _Hook, module: nn.Module, args: tuple, output: Any) -> int:
    """What a hook adds to `module.total_ops`. The module has thop's counters only while the hook runs."""
    counters = {name: torch.zeros(1, dtype=default_dtype, device="cpu") for name in ("total_ops", "total_params")}
    buffers = {name: buffer for name, buffer in module._buffers.items() if name not in counters}  # thop leaves some
    temporary, attributes = {**counters, "_buffers": buffers}, vars(module)
    own = {name: attributes[name] for name in temporary if name in attributes}
    try:
        attributes.update(temporary)
        hook(module, args, output)
        return round(float(attributes["total_ops"]))
    finally:
        for name in counters:
            attributes.pop(name, None)
        attributes.update(own)
