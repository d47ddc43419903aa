"""Quantised weights of other libraries, and complex numbers."""

from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_map_only

import profiler
from tests.profiler.helpers import Net, count, quietly

SIDE = 1024
WEIGHTS = SIDE * SIDE


def frozen(*shape, dtype=torch.float32):
    return nn.Parameter(torch.ones(shape, dtype=dtype), requires_grad=False)


def unpack_nibbles(m):
    values = torch.empty(64, 32, 2)
    values[..., 0], values[..., 1] = m.weight >> 4, m.weight & 15
    return values.view(64, 64) * m.scales


@pytest.mark.parametrize(
    ("weight", "forward"),
    [
        (frozen(64, 64, dtype=torch.int8), lambda m, x: F.linear(x, m.weight.to(x.dtype)) * m.scales),
        (frozen(64, 64, dtype=torch.float8_e4m3fn), lambda m, x: x @ (m.weight.float() * m.scales).T),
        (frozen(64, 32, dtype=torch.uint8), lambda m, x: F.linear(x, unpack_nibbles(m))),
    ],
)
def test_a_product_reads_a_quantised_weight_as_it_is_stored(weight, forward):
    report = count(Net(forward, weight=weight, scales=frozen(64)), torch.ones(2, 64))
    (product,) = (layer for layer in report.layers if layer.macs)
    assert (report.macs, report.weight_bytes) == (2 * 64 * 64, weight.nbytes + 64 * 4)
    assert product.weight_bytes >= weight.nbytes and product.input_bytes == 2 * 64 * 4
    assert report.output_bytes <= 2 * (2 * 64 * 4)


def test_a_packed_parameter_counts_its_values():
    weight = frozen(64, 32, dtype=torch.uint8)
    weight.quant_state = SimpleNamespace(shape=torch.Size([64, 64]))  # as bitsandbytes keeps it
    model = Net(lambda m, x: F.linear(x, unpack_nibbles(m)), weight=weight, scales=frozen(64))
    assert profiler.profile(model, torch.ones(1, 64)).params == 64 * 64 + 64


class Int8Weight(torch.Tensor):
    """It wraps its values, as torchao's weights do."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        self = torch.Tensor._make_wrapper_subclass(cls, values.shape, values.stride(), dtype=torch.float32)
        self.stored = values
        return self

    def __tensor_flatten__(self):
        return ["stored"], None

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func.is_view:
            return cls(func(args[0].stored, *args[1:]))
        return func(*tree_map_only(cls, lambda weight: weight.stored.float(), args), **(kwargs or {}))


@pytest.mark.parametrize("forward", [lambda m, x: F.linear(x, m.weight), lambda m, x: x @ m.weight.t()])
def test_a_wrapped_weight_is_read_as_a_weight(forward):
    weight = nn.Parameter(Int8Weight(torch.ones(64, 64, dtype=torch.int8)), requires_grad=False)
    report = count(Net(forward, weight=weight), torch.ones(1, 64))
    assert (report.macs, report.params, report.weight_bytes, report.output_bytes) == (4096, 4096, 4096, 256)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("train", [False, True])
def test_bitsandbytes(bits, train, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # its import looks for kernels on the hub
    layers = pytest.importorskip("bitsandbytes").nn
    options = {"quant_type": "nf4"} if bits == 4 else {"has_fp16_weights": False}
    layer = (layers.Linear4bit if bits == 4 else layers.Linear8bitLt)(SIDE, SIDE, bias=False, **options).to("cpu")
    report = quietly(profiler.profile, layer, torch.ones(1, SIDE, requires_grad=train), train=train, strict=True)
    passes = 2 if train else 1
    assert (report.macs, report.params) == (passes * WEIGHTS, WEIGHTS)
    assert report.memory_bytes == pytest.approx(passes * WEIGHTS * bits / 8, rel=0.06)


@pytest.mark.parametrize("config", ["Int8WeightOnlyConfig", "Float8WeightOnlyConfig"])
def test_torchao(config):
    quantization = pytest.importorskip("torchao.quantization")
    model = nn.Sequential(nn.Linear(SIDE, SIDE, bias=False))
    quantization.quantize_(model, getattr(quantization, config)())
    report = profiler.profile(model, torch.ones(1, SIDE), strict=True)
    assert (report.macs, report.params, report.weight_bytes) == (WEIGHTS, WEIGHTS, WEIGHTS + 4 * SIDE)
    assert report.memory_bytes == pytest.approx(WEIGHTS, rel=0.02)


@pytest.mark.parametrize(
    ("product", "outputs", "terms"),
    [
        (lambda a, b: a @ b.T, 9, 5),
        (F.linear, 9, 5),
        (lambda a, b: torch.einsum("ik,jk->ij", a, b), 9, 5),
        (lambda a, b: torch.einsum("i,j->ij", a[0], b[0]), 25, 1),
        (lambda a, b: torch.vdot(a[0], b[0]), 1, 5),
        (lambda a, b: F.conv1d(a[None], b[None, :, :2]), 4, 6),
    ],
)
def test_a_complex_product_is_four_real_ones(product, outputs, terms):
    inputs = tuple(torch.ones(3, 5, dtype=torch.complex64, requires_grad=True) for _ in "ab")
    model = Net(lambda _, a, b: product(a, b))
    report = count(model, inputs)
    assert (report.macs, report.flops) == (4 * outputs * terms, outputs * (6 * terms + 2 * (terms - 1)))
    assert profiler.roofline(report, "v100").peak_flops == 15.7e12
    assert profiler.profile(model, inputs, train=True, loss=lambda y: y.abs().sum()).macs == 3 * report.macs
