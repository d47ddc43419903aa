"""A least time is a lower bound, and an MFU counts no work that is not done."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import profiler
from profiler import Hardware
from tests.profiler.clocks import Clock
from tests.profiler.helpers import Net, conv, fc, image, quietly

pytestmark = pytest.mark.filterwarnings("error")


def test_attention_alone_is_bound_by_its_keys_and_values():
    query, keys = (torch.empty(1, 32, length, 128, dtype=torch.bfloat16, device="meta") for length in (1, 2048))
    report = profiler.profile(Net(lambda _, *x: F.scaled_dot_product_attention(*x)), (query, keys, keys.clone()))
    roof = profiler.roofline(report, "h100")
    assert (roof.bound, roof.layers[0].bound, roof.notes) == ("memory", "memory", ())
    assert roof.seconds == 2 * 32 * 128 * (2 * 2048 + 2) / 3.35e12
    without = profiler.roofline(report, "h100", include_inputs=False)
    assert without.memory_bytes == report.memory_bytes == 2 * 32 * 128


def with_cache(m, x, y):
    y[:, :1] = (q := m.fc(x[:, :1]))
    return F.scaled_dot_product_attention(q, y, y)


@pytest.mark.parametrize(
    ("forward", "rows"),
    [
        (lambda m, x, y: x + y, 20),
        (lambda m, x, y: m.fc(x) + x * x.mT.mT, 10),  # one is read again and again, and the other never
        (lambda m, x, y: [m.fc(x[:, :3]), x[:, :3].exp(), y.new_zeros(y.shape)], 3),
        (lambda m, x, y: [m.fc(row) for row in x[0]], 10),
        (lambda m, x, y: [x[:, 1:].exp(), x[:, :-1].exp()], 10),
        (with_cache, 1),  # the cache is among the weights
    ],
)
def test_what_is_used_of_the_inputs_is_read_once(forward, rows):
    report = profiler.profile(Net(forward, fc=fc()), (torch.ones(1, 10, 16), torch.ones(1, 10, 16)))
    roof = profiler.roofline(report, "h100")
    assert roof.memory_bytes - report.memory_bytes == report.own_input_bytes == rows * 16 * 4
    assert all(
        p.memory_bytes <= r.memory_bytes + r.input_bytes for p, r in zip(roof.layers, report.layers, strict=True)
    )


def test_inputs_that_share_their_memory():
    model, x = Net(lambda _, a, b: a + b), torch.ones(10)
    for inputs in ((x, x), x.chunk(2), (x[1:], x[:-1])):
        assert profiler.profile(model, tuple(inputs)).own_input_bytes == x.nbytes


def wide_convolution(**options):
    return profiler.profile(nn.Conv2d(512, 512, 3, device="meta"), input_size=(8, 512, 66, 66), **options)


@pytest.mark.parametrize("machine", ["a100", Hardware.preset("a100")])
@pytest.mark.parametrize("train", [False, True])
def test_a_float32_convolution_runs_in_tf32(machine, train):
    report = wide_convolution(train=train)
    roof = profiler.roofline(report, machine)
    assert (roof.seconds, roof.hardware.dtype, report.dtype) == (report.flops / 156e12, "tfloat32", "float32")


def test_where_there_is_no_tf32(monkeypatch):
    report = wide_convolution()
    assert profiler.roofline(report, "v100").seconds == report.flops / 15.7e12
    assert profiler.roofline(report, Hardware(19.5e12, 2039e9)).seconds == report.flops / 19.5e12
    assert profiler.roofline(report, Hardware(1e12, 2039e9, tfloat32_flops=4e12)).seconds == report.flops / 4e12
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert profiler.roofline(report, "a100").seconds == report.flops / 19.5e12


def test_each_layer_runs_at_its_own_rate(monkeypatch):
    parts = {"fc": nn.Linear(2048, 2048), "short": nn.Linear(2048, 2048).half(), "rnn": nn.GRU(2048, 2048)}
    model = Net(lambda m, x: [m.fc(x), m.short(x.half()), m.rnn(x)], **parts).to("meta")
    report = profiler.profile(model, input_size=(64, 64, 2048))
    flops = {name: report.by_module()[name].flops for name in parts}
    roof = profiler.roofline(report, "a100")
    assert roof.seconds == pytest.approx(flops["fc"] / 19.5e12 + flops["short"] / 312e12 + flops["rnn"] / 156e12)
    assert roof.bound == "compute" and roof.seconds <= roof.layer_seconds
    assert all(f"{dtype}: " in str(roof) for dtype in (" float32", "float16", "tfloat32"))
    in_tf32 = pytest.approx((flops["fc"] + flops["rnn"]) / 156e12 + flops["short"] / 312e12)
    assert profiler.roofline(report, Hardware.preset("a100", "tfloat32")).seconds == in_tf32
    with profiler._speed.hardware._matmul_precision("high"):
        assert profiler.roofline(report, "a100").seconds == in_tf32


@pytest.mark.parametrize(("dtype", "peak"), [(torch.qint8, 624e12), (torch.float16, 312e12)])
def test_dynamic_quantisation_runs_at_the_rate_of_its_weights(dtype, peak):
    model = quietly(torch.ao.quantization.quantize_dynamic, nn.Sequential(fc()), dtype=dtype)
    report = quietly(profiler.profile, model, torch.ones(4, 16))
    assert profiler.roofline(report, "a100").peak_flops == peak


def test_a_presets_slower_rate_gives_way_to_the_models():
    report = profiler.profile(fc().half(), input_size=(1, 16))
    with pytest.warns(UserWarning, match="its peak for float16 is used"):
        assert profiler.roofline(report, Hardware.preset("a100")).peak_flops == 312e12


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_recomputation_takes_time(is_reentrant):
    layers, x = nn.Sequential(fc(), nn.Tanh()), torch.ones(64, 16, requires_grad=True)
    model = Net(lambda m, x: checkpoint(m.layers, x, use_reentrant=is_reentrant), layers=layers)
    step, machine = profiler.profile(model, x, train=True), Hardware(1, 1e9)
    roof = profiler.roofline(step, machine, profiler.measure(model, x, train=True, repeats=1))
    assert roof.seconds == step.flops + 64 * 16 * 31
    assert roof.memory_bytes == step.memory_bytes + step.recomputed.memory_bytes + x.nbytes
    assert {layer.phase for layer in roof.layers[len(step.layers) :]} == {"recomputed"}
    assert "s recomputed and" in str(roof)
    assert profiler.roofline(step, machine, include_inputs=False).memory_bytes == step.memory_bytes


def mfu(step, hardware, monkeypatch):
    """Of a step that takes a second."""
    clock = Clock(monkeypatch)
    meter = profiler.Utilization(step, hardware, warmup=0)
    clock.run(1)
    meter.step()
    return meter.compute()["mfu"]


def test_masked_attention_is_in_no_least_time_and_no_mfu(monkeypatch):
    inputs = tuple(torch.empty(1, 8, 4096, 64, dtype=torch.bfloat16, device="meta", requires_grad=True) for _ in "qkv")
    step = profiler.profile(Net(lambda _, *x: F.scaled_dot_product_attention(*x, is_causal=True)), inputs, train=True)
    seconds = pytest.approx(step.flops * 4097 / 8192 / 989.4e12)
    assert profiler.roofline(step, "h100").seconds == seconds
    assert mfu(step, "h100", monkeypatch) == seconds


def test_an_mfu_is_of_the_rate_that_torch_uses(monkeypatch):
    step = wide_convolution(train=True)
    assert mfu(step, "a100", monkeypatch) == step.flops / 156e12
    for slow_rows in (1, 1000):  # the peak is that of most FLOPs, unless that could give an MFU above 1
        model = Net(lambda m, x, y: [m.slow(x), m.fast(y)], slow=fc(), fast=fc().half())
        report = profiler.profile(model, (torch.ones(slow_rows, 16), torch.ones(100, 16).half()))
        expected = 101 / 312e12 if slow_rows == 1 else 1000 / 19.5e12 + 100 / 312e12
        assert mfu(report, "a100", monkeypatch) == pytest.approx(16 * 31 * expected, abs=0)


def test_a_timing_from_another_kind_of_device_is_refused():
    model, x = conv(), image()
    report, timed = profiler.profile(model, x), profiler.measure(model, x, repeats=1)
    cpu = Hardware.from_cpu_spec(frequency=3e9, vector_bits=256, vector_units=2, cores=4, bandwidth=50e9)
    on_gpu = profiler.Measurement(**{**vars(timed), "device": "cuda:0"})
    for machine, wrong, right in (
        ("h100", timed, on_gpu),
        (Hardware.preset("t4"), timed, on_gpu),
        (cpu, on_gpu, timed),
    ):
        with pytest.raises(ValueError, match=r"the timing is from .* Hardware\.measure"):
            profiler.roofline(report, machine, wrong)
        assert profiler.roofline(report, machine, right).measured_seconds == timed.latency


def test_a_comparison_measures_the_machine_in_each_models_dtype(monkeypatch):
    asked = []
    monkeypatch.setattr(Hardware, "measure", lambda *key: asked.append(key) or Hardware(1, 1, dtype=key[1]))
    profiler.compare([fc(), fc().double(), fc()], input_size=16, hardware="measure")
    assert asked == [(torch.device("cpu"), "float32"), (torch.device("cpu"), "float64")]
