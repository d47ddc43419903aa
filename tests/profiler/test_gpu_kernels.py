"""What the profiler assumes of CUDA: its choice of kernels, what they keep, and its autocast."""

import functools
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import profiler
from profiler._trace import attempts, gpu_attention
from tests.profiler.helpers import Net, count
from tests.profiler.live import LiveTensors

need_of = functools.partial(profiler.memory, train=True, execute=False)
HALF = torch.bfloat16
SCORES = 2 * 4 * 512 * 512


def attention(size=64, dtype=torch.float32, heads=4, batch=2, keys=512, value_size=None, device="meta", **options):
    shapes = (2, 4, 512, size), (batch, heads, keys, size), (batch, heads, keys, value_size or size)
    inputs = tuple(torch.zeros(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes)
    return Net(lambda _, *qkv: F.scaled_dot_product_attention(*qkv, **options)), inputs


def mask(keys=512):
    return torch.ones(512, keys, dtype=torch.bool, device="meta")


@pytest.mark.parametrize(
    ("case", "fused_before_2_14", "fused"),
    [
        ({"size": 52}, True, True),
        ({"size": 50}, False, False),
        ({"size": 50, "dtype": HALF}, True, True),
        ({"size": 52, "dtype": HALF, "attn_mask": mask()}, False, False),
        ({"dtype": HALF, "attn_mask": mask()}, True, True),
        ({"dtype": HALF, "attn_mask": mask().T}, False, False),
        ({"size": 50, "dtype": HALF, "keys": 520, "is_causal": True}, False, False),
        ({"size": 8, "value_size": 12, "dtype": HALF}, False, False),
        ({"size": 8, "value_size": 16, "dtype": HALF}, True, True),
        ({"size": 8, "dtype": torch.float64}, False, False),
        ({"batch": 1}, False, False),
        ({"heads": 2, "enable_gqa": True}, False, True),
        ({"heads": 2, "enable_gqa": True, "dtype": HALF}, True, True),
        ({"heads": 2, "enable_gqa": True, "dtype": HALF, "attn_mask": mask()}, False, True),
        ({"heads": 1, "dtype": HALF}, False, True),
    ],
)
def test_attention_keeps_its_scores_where_cuda_has_no_fused_kernel(case, fused_before_2_14, fused, monkeypatch):
    for is_new, is_fused in ((False, fused_before_2_14), (True, fused)):
        monkeypatch.setattr(gpu_attention, "_SHARES_HEADS_WIDELY", is_new)
        assert (need_of(*attention(**case)).activations < 4 * SCORES) == is_fused


def test_the_version_that_groups_queries_in_every_kernel_is_torchs():
    is_documented = "Memory-efficient attention also supports" in F.scaled_dot_product_attention.__doc__
    assert is_documented == gpu_attention._SHARES_HEADS_WIDELY


def test_what_each_attention_kernel_keeps():
    rows = 2 * 4 * 512
    # The scaled queries and keys, the values and the softmax; with dropout also its mask and its result.
    assert need_of(*attention(50)).activations == 3 * 4 * 50 * rows + 4 * SCORES
    assert need_of(*attention(50, dropout_p=0.1)).activations == 3 * 4 * 50 * rows + (4 + 1 + 4) * SCORES
    assert need_of(*attention(50, HALF)).activations == 4 * 2 * 56 * rows + 4 * rows  # padded heads
    padded_mask = need_of(*attention(8, keys=100, attn_mask=mask(100))).activations
    assert padded_mask == need_of(*attention(8, keys=100)).activations + 4 * 512 * 104
    bias = torch.zeros(512, 512, device="meta", requires_grad=True)
    assert need_of(*attention(8, attn_mask=bias)).peak > 4 * SCORES  # its gradient, before the sum over heads


def test_a_forwards_peak_has_the_scores_of_unfused_attention():
    assert profiler.memory(*attention(50)).peak > 2 * 4 * SCORES > 4 * profiler.memory(*attention(52)).peak
    model, inputs = attention(8, value_size=4, device="cpu")  # nor has the CPU a fused kernel for this
    with torch.no_grad(), LiveTensors() as real:
        real.follow(inputs)
        model(*inputs)
    assert profiler.memory(model, inputs).peak == pytest.approx(real.peak, rel=0.01)


def test_a_kernel_that_is_asked_for_is_taken(monkeypatch):
    monkeypatch.setattr(gpu_attention, "_SHARES_HEADS_WIDELY", False)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        assert need_of(*attention(dtype=HALF, heads=2, enable_gqa=True, attn_mask=mask())).activations < 4 * SCORES


@pytest.mark.parametrize("case", [{"dtype": HALF}, {"dropout_p": 0.1, "heads": 2, "enable_gqa": True}])
def test_the_kernel_does_not_change_the_count(case):
    on_meta, on_cpu = (profiler.profile(*attention(50, device=place, **case), train=True) for place in ("meta", "cpu"))
    assert on_meta.to_dict() == on_cpu.to_dict()


@pytest.mark.skipif(not hasattr(torch.ops.aten, "_fused_rms_norm_backward"), reason="this torch has no such kernel")
def test_an_rms_norm_keeps_its_input_and_a_number_for_each_row():
    for dtype in (torch.float32, HALF):
        x = torch.empty(10, 64, dtype=dtype, device="meta", requires_grad=True)
        assert need_of(nn.RMSNorm(64, dtype=dtype, device="meta"), x).activations == x.nbytes + 4 * 10
    model = nn.Sequential(nn.Linear(64, 64), nn.RMSNorm(64), nn.Linear(64, 1, bias=False)).to("meta")
    x = torch.empty(10, 64, device="meta", requires_grad=True)
    need = need_of(model, x, loss=lambda y: torch.autograd.grad(y.sum(), x, create_graph=True)[0].square().sum())
    assert need.by_module()["2"].gradients == 4 * 64  # a gradient penalty reaches through it


@pytest.mark.parametrize(("kind", "reserved", "states"), [(nn.LSTM, 5, 2), (nn.GRU, 4, 1), (nn.RNN, 1, 1)])
def test_a_recurrent_layer_is_one_call(kind, reserved, states):
    layer = kind(8, 16, num_layers=2, bidirectional=True, device="meta")
    model, steps = Net(lambda m, x: m.layer(x)[0], layer=layer), 1000 * 3
    need = need_of(model, input_size=(1000, 3, 8))
    given, outputs = 8 * steps + states * 4 * 3 * 16, 2 * 32 * steps
    assert need.activations == 4 * (given + outputs + reserved * 4 * 16 * steps)
    assert need.gradients == need.weights
    again = Net(lambda m, x: checkpoint(m.layer, x, use_reentrant=False)[0], layer=layer)
    assert need_of(again, input_size=(1000, 3, 8)).activations == 4 * 8 * steps


def test_a_recurrent_layer_that_the_loss_differentiates_is_followed_step_by_step():
    model = Net(lambda m, x: m.layer(x)[0], layer=nn.GRU(4, 4, device="meta"))
    x = torch.empty(2, 1, 4, device="meta", requires_grad=True)
    need = profiler.memory(
        model, x, train=True, loss=lambda y: torch.autograd.grad(y.sum(), x, create_graph=True)[0].sum()
    )
    assert need.gradients == need.weights


class OnCuda(torch.Tensor):
    """It says that it is on CUDA, so torch takes CUDA's way with it. It has no values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, like):
        return torch.Tensor._make_wrapper_subclass(cls, like.shape, dtype=like.dtype, device="cuda:0")

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = {name: "meta" if name == "device" else value for name, value in (kwargs or {}).items()}
        blanks = torch.utils._pytree.tree_map_only(
            cls, lambda t: torch.empty(t.shape, dtype=t.dtype, device="meta"), args
        )
        if "conv" in func.name():
            assert args[0].dtype == args[1].dtype
        return torch.utils._pytree.tree_map_only(torch.Tensor, cls, func(*blanks, **kwargs))


@pytest.fixture
def to_cuda():
    if not torch.backends.cuda.is_built() or torch.cuda.is_available() or torch.__version__ < "2.11":
        pytest.skip("it takes a build for CUDA that can run without a device")
    torch._C._ensureCUDADeviceGuardSet()

    def move(model):
        for module in model.modules():
            for name, parameter in list(module.named_parameters(recurse=False)):
                setattr(module, name, nn.Parameter(OnCuda(parameter)))
            if isinstance(module, nn.RNNBase):
                module._init_flat_weights()
        return model

    with (
        mock.patch.object(torch.cuda, "_lazy_init"),
        mock.patch.object(torch.cuda, "is_bf16_supported"),
        mock.patch.object(torch.cuda.amp.common, "amp_definitely_not_available", return_value=False),
    ):
        yield move


@pytest.mark.parametrize("execute", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, HALF])
def test_cudas_autocast_reaches_an_operator_that_leaves_it_to_its_parts(execute, dtype, to_cuda):
    def build():
        return nn.Sequential(nn.Conv2d(4, 4, 3, padding="same"), nn.Upsample(scale_factor=2))

    x = torch.empty(1, 4, 8, 8, dtype=dtype)
    report = profiler.profile(to_cuda(build()), OnCuda(x), autocast=HALF, execute=execute)
    assert report.to_dict() == profiler.profile(build().to("meta"), x.to("meta"), autocast=HALF).to_dict()
    written = {layer.operator: layer.output_bytes for layer in report.layers}
    assert (report.dtype, written["aten.conv2d"], written["aten.upsample_nearest2d"]) == ("bfloat16", 2 * 256, 4 * 1024)


@pytest.mark.parametrize("autocast", [None, HALF])
def test_a_step_of_an_lstm_on_cuda_needs_only_shapes(autocast, to_cuda):
    x, options = torch.empty(50, 3, 8), {"autocast": autocast, "optimizer": None}
    expected = need_of(nn.LSTM(8, 16, device="meta"), x.to("meta"), **options)
    with mock.patch.object(attempts, "backward"):  # autograd's engine would ask for the device
        assert need_of(to_cuda(nn.LSTM(8, 16)), OnCuda(x), **options).activations == expected.activations


@pytest.mark.parametrize("kind", [nn.GRU, nn.RNN, nn.RNNCell, nn.LSTMCell])
def test_the_cpus_autocast_reaches_the_products_in_a_recurrent_layer(kind):
    def forward(model, x):
        output = model.layer(x)
        return (output[0] if isinstance(output, tuple) else output).neg()

    model, x = Net(forward, layer=kind(8, 8)), torch.ones(3, 8)
    with torch.autocast("cpu", HALF):
        real = model(x)
    report = count(model, x, autocast=HALF)
    assert (report.dtype, report.layers[-1].output_bytes) == ("bfloat16", real.nbytes)


def test_the_meta_devices_autocast_widens_mixed_arguments():
    model = Net(lambda m, x: torch.dot(m.fc(x), x), fc=nn.Linear(8, 8, device="meta"))
    assert profiler.profile(model, input_size=(8,), autocast=HALF).layers[-1].dtype == "float32"
