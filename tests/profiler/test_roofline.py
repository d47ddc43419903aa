import dataclasses
import json
import math
import time

import pytest
import torch
from torch import nn

import profiler
from profiler import Hardware
from tests.profiler.helpers import Net, conv, fc, image
from tests.profiler.test_laws import Restless, state_of

MACHINE = Hardware(peak_flops=1000.0, bandwidth=250.0)  # the ridge is at 4


def linear_report(batch):
    """31 FLOPs and 4 bytes for each of 16 * batch outputs, as many bytes of inputs, and 1024 bytes of weights."""
    return profiler.profile(fc(), input_size=(batch, 16))


def test_below_the_ridge():
    roof = profiler.roofline(linear_report(1), MACHINE)
    assert (roof.ridge, roof.bound, roof.intensity) == (4, "memory", 496 / 1152)
    assert (roof.attainable_flops, roof.seconds) == pytest.approx((250 * 496 / 1152, 1152 / 250))
    assert (roof.achieved_flops, roof.efficiency, roof.lost_seconds, roof.above_roof) == (None, None, None, False)


def test_above_the_ridge():
    roof = profiler.roofline(linear_report(64), MACHINE, include_inputs=False)
    assert (roof.bound, roof.intensity, roof.attainable_flops, roof.seconds) == ("compute", 6.2, 1000, 31.744)


def test_on_the_ridge_is_compute_bound():
    assert profiler.roofline(linear_report(64), Hardware(31_744, 5120 + 4096)).bound == "compute"


@pytest.mark.parametrize(("include_inputs", "reads"), [(False, [0, 0]), (None, [4096, 0]), (True, [4096, 4096])])
def test_which_reads_of_inputs_count(include_inputs, reads):
    report = profiler.profile(nn.Sequential(fc(), fc()), input_size=(64, 16))
    roof = profiler.roofline(report, MACHINE, include_inputs=include_inputs)
    assert [layer.memory_bytes - 5120 for layer in roof.layers] == reads
    assert roof.memory_bytes == 2 * 5120 + sum(reads)


def test_the_sum_over_layers_exceeds_the_whole_models_bound():
    model = nn.Sequential(conv(), nn.BatchNorm2d(8), nn.ReLU())
    roof = profiler.roofline(profiler.profile(model, image()), MACHINE)
    assert [layer.bound for layer in roof.layers] == ["compute", None, "memory"]
    assert (roof.bound, roof.seconds, roof.layer_seconds) == ("compute", 36.352, pytest.approx(36.352 + 2048 / 250))
    assert [layer.name for layer in roof.worst()] == ["0", "2"]
    assert json.loads(json.dumps(roof.to_dict()))["layers"][2]["seconds"] == 2048 / 250


def test_mobilenet_v2_on_an_a100():
    with torch.device("meta"):
        model = pytest.importorskip("torchvision").models.mobilenet_v2()
    one, many = (profiler.roofline(profiler.profile(model, input_size=(n, 3, 224, 224)), "a100") for n in (1, 32))
    assert (one.bound, many.bound, many.hardware.dtype) == ("memory", "memory", "tfloat32")
    assert sum(layer.bound == "memory" and layer.flops > 0 for layer in many.layers) >= 17  # the depthwise ones


def test_the_cpu_formula():
    spec = {"frequency": 2.5e9, "vector_bits": 512, "vector_units": 2, "bandwidth": 1e11}
    assert Hardware.from_cpu_spec(**spec, cores=1).peak_flops == 2.5e9 * 512 * 2 * 2 / 32 == 160e9
    assert Hardware.from_cpu_spec(**spec, cores=8, dtype=torch.float64).peak_flops == 8 * 80e9
    assert Hardware.from_cpu_spec(**spec, cores=1, fma=False).peak_flops == 80e9
    with pytest.raises(ValueError, match="in Hz"):
        Hardware.from_cpu_spec(**{**spec, "frequency": 2.5}, cores=1)
    with pytest.raises(ValueError, match="float32, float64"):
        Hardware.from_cpu_spec(**spec, cores=1, dtype=torch.float16)


@pytest.mark.parametrize(
    ("name", "multiprocessors", "gigahertz", "lanes", "half_macs"),
    [  # float32 lanes and float16 tensor-core MACs a cycle, for each multiprocessor
        ("V100", 80, 1.53, 64, 512),
        ("t4", 40, 1.59, 64, 512),
        ("a100", 108, 1.41, 64, 1024),
        ("l4", 58, 2.04, 128, 512),
        ("RTX 4090", 128, 2.52, 128, 256),
    ],
)
def test_presets_are_dense_rates(name, multiprocessors, gigahertz, lanes, half_macs):
    for dtype, macs in ((torch.float32, lanes), ("fp16", half_macs)):
        expected = 2 * macs * multiprocessors * gigahertz * 1e9
        assert Hardware.preset(name, dtype).peak_flops == pytest.approx(expected, rel=0.01)


def test_hopper_presets_differ_in_bandwidth_alone():
    h100, h200 = (Hardware.preset(name, torch.bfloat16) for name in ("h100", "h200"))
    assert h100.peak_flops == h200.peak_flops == pytest.approx(2 * 2048 * 132 * 1.83e9, rel=0.001)
    assert (h100.bandwidth, h200.bandwidth) == (3.35e12, 4.8e12)


def test_bad_hardware_is_named():
    with pytest.raises(ValueError, match="no rate for bfloat16; it has: float64, float32, float16"):
        Hardware.preset("v100", torch.bfloat16)
    with pytest.raises(ValueError, match="there are: v100"):
        Hardware.preset("a1000")
    for value in (0, -1, math.nan, math.inf, "1e12"):
        with pytest.raises(ValueError, match="bandwidth must be a positive number"):
            Hardware(1e12, value)
    with pytest.raises(ValueError, match="cannot be used"):
        Hardware.measure("cuda:99")
    with pytest.raises(TypeError, match="hardware must be"):
        profiler.roofline(linear_report(1), 1e12)


def test_the_dtypes_of_report_and_hardware_must_match():
    report = profiler.profile(fc().half(), input_size=(1, 16))
    assert profiler.roofline(report, "a100").hardware.peak_flops == 312e12
    with pytest.warns(UserWarning, match="profiled in float16"):
        profiler.roofline(report, Hardware.preset("a100"))


def test_measured_hardware_is_plausible(device):
    state = torch.get_rng_state()
    hardware = Hardware.measure(device)
    assert 1e8 < hardware.peak_flops < 1e16
    assert 1e8 < hardware.bandwidth < 1e14
    assert torch.equal(torch.get_rng_state(), state)


def test_a_measurement_adds_what_was_achieved():
    model, x = nn.Sequential(fc(), nn.ReLU(), fc()), torch.ones(64, 16)
    report, timed = profiler.profile(model, x), profiler.measure(model, x, repeats=1)
    layers = tuple(row._replace(seconds=s) for row, s in zip(timed.layers, (40, 8.192, 63.488), strict=True))
    timed = dataclasses.replace(timed, times=(90, 100, 400), layers=layers)
    assert (timed.latency, timed.spread, timed.throughput) == (100, 155, 0.64)
    roof = profiler.roofline(report, MACHINE, timed, include_inputs=False)
    assert (roof.achieved_flops, roof.efficiency) == pytest.approx((634.88, 0.63488))
    assert [layer.efficiency for layer in roof.layers] == pytest.approx([0.7936, 2, 0.5])
    assert [layer.above_roof for layer in roof.layers] == [False, True, False]
    assert [(layer.name, layer.lost_seconds) for layer in roof.worst(1)] == [("2", pytest.approx(31.744))]
    assert all(text in roof.table(1) for text in ("200.0%", "above the roof", "stayed in cache"))
    with pytest.raises(ValueError, match="other layers"):
        profiler.roofline(profiler.profile(model, x[:2]), MACHINE, timed)


@torch.library.custom_op("tml_test::nap", mutates_args=())
def nap(x: torch.Tensor) -> torch.Tensor:
    time.sleep(0.02)
    return x.clone()


def test_time_is_found_in_the_layer_that_spends_it(device):
    model = nn.Sequential(fc(), Net(lambda _, x: nap(x))).to(device)
    timed = profiler.measure(model, input_size=(4, 16), warmup=1, repeats=3)
    assert (len(timed.times), timed.batch_size, [row.name for row in timed.layers]) == (3, 4, ["0", "1"])
    assert min(timed.latency, timed.layers[1].seconds) >= 0.02


def test_timed_forwards_are_unwatched_and_start_alike():
    seen = []

    def forward(m, x, cache):
        seen.append((bool(nn.modules.module._global_forward_hooks), len(cache), m.training, torch.is_grad_enabled()))
        cache.append(x)
        return x

    profiler.measure(Net(forward), (torch.ones(1), []), warmup=2, repeats=3)
    assert seen[-5:] == [(False, 0, False, False)] * 5


def test_peak_memory_is_that_of_live_tensors():
    model = nn.Sequential(nn.Linear(16, 1000), nn.ReLU(), nn.Linear(1000, 1000), nn.ReLU(inplace=True))
    assert profiler.measure(model, torch.ones(8, 16), repeats=1).peak_bytes == 2 * 8 * 1000 * 4


def test_measuring_leaves_the_model_alone():
    model, x = Restless(), image()
    before = state_of(model, x)
    profiler.measure(model, (x, []), repeats=2)
    assert state_of(model, x) == before


def test_a_compiled_model_is_timed_compiled():
    runs = []

    def backend(graph, inputs):
        return lambda *args: runs.append(1) or graph(*args)

    timed = profiler.measure(
        torch.compile(nn.Sequential(fc()), backend=backend), torch.ones(2, 16), warmup=1, repeats=2
    )
    assert (len(runs), [row.name for row in timed.layers]) == (3, ["0"])


def test_what_cannot_be_timed_is_refused():
    with pytest.raises(ValueError, match="meta device"):
        profiler.measure(fc().to("meta"), input_size=(1, 16))
    with pytest.raises(ValueError, match="repeats"):
        profiler.measure(fc(), input_size=(1, 16), repeats=0)


def test_the_plot(tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model = nn.Sequential(conv(), nn.ReLU(), nn.Flatten())
    model.add_module(r"$\bad{$", nn.Linear(512, 2))
    roof = profiler.roofline(profiler.profile(model, image()), Hardware(1000, 250, name="$x^$"))
    (ax,) = roof.plot(tmp_path / "roof.png").axes
    assert (tmp_path / "roof.png").read_bytes().startswith(b"\x89PNG")
    assert (ax.get_xscale(), ax.get_yscale(), ax.lines[0].get_xydata()[1].tolist()) == ("log", "log", [4, 1000])
    drawn = {tuple(point) for points in ax.collections for point in points.get_offsets()}
    assert drawn == {(p.intensity, p.attainable_flops) for p in (roof.layers[0], roof.layers[3], roof)}
    assert r"$\bad{$" in [text.get_text() for text in ax.texts]
    empty = profiler.roofline(profiler.profile(nn.Identity(), image()), MACHINE)
    assert (empty.bound, len(empty.plot().axes[0].collections)) == (None, 0)
    pyplot.close("all")
