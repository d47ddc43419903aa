import math
from dataclasses import replace

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

import profiler
from profiler import Utilization
from tests.distributed.ranks import collectives, run_on_ranks
from tests.profiler.clocks import MACHINE, Clock, Gpu, figures, linear_report
from tests.profiler.helpers import Net

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[Clock, Gpu])
def clock(request, monkeypatch):
    return request.param(monkeypatch)


def run(meter, clock, *times):
    for seconds in times:
        clock.run(seconds)
        meter.step()


def is_undefined(result):
    return list(result) == ["mfu", "flops_per_second", "samples_per_second"] and all(map(math.isnan, result.values()))


def test_warm_up_is_left_out(clock):
    meter = Utilization(linear_report(), MACHINE)
    for seconds in (60, 9, 9):
        assert is_undefined(meter.compute())
        run(meter, clock, seconds)
    assert is_undefined(meter.compute())
    run(meter, clock, 0.25, 0.75)
    clock.run(50)  # after the last step
    assert meter.compute() == {"mfu": 0.16, "flops_per_second": 160.0, "samples_per_second": 8.0}
    assert {type(value) for value in meter.compute().values()} == {float}


def test_recomputed_work_is_left_out(clock):
    layers = nn.Sequential(nn.Linear(5, 2), nn.Tanh())
    model = Net(lambda m, x: checkpoint(m.layers, x, use_reentrant=False), layers=layers)
    step = profiler.profile(model, torch.ones(4, 5), train=True)
    meter = Utilization(step, MACHINE, warmup=0)
    run(meter, clock, 1)
    forward, weight_gradient = 4 * 2 * (2 * 5), 5 * 2 * (2 * 4 - 1)
    assert (step.recomputed_macs, meter.compute()["flops_per_second"]) == (4 * 2 * 5, forward + weight_gradient)


def test_reset(clock):
    meter = Utilization(linear_report(), MACHINE, warmup=1)
    run(meter, clock, 9, 1, 1)
    meter.reset()
    assert is_undefined(meter.compute())
    run(meter, clock, 9, 2)
    assert meter.compute() == figures(4, 2)
    clock.run(9)
    meter.reset(warmup=0)
    run(meter, clock, 4)
    assert meter.compute() == figures(4, 4)


def test_both_ways_to_accumulate_gradients_agree(clock):
    each = Utilization(linear_report(), MACHINE, warmup=3)
    whole = Utilization(linear_report(), MACHINE, warmup=1, micro_batches=3)
    for _ in range(3):
        run(each, clock, 1, 1, 2)  # the last one has the optimiser
        whole.step()
    assert each.compute() == whole.compute() == figures(2 * 3 * 4, 2 * 4)
    run(each, clock, 1)
    clock.run(1)
    each.step(1)
    whole.step(4 + 1)
    assert each.compute() == whole.compute() == figures(24 + 5, 8 + 2)


def test_batch_size_names_the_samples_of_the_report(clock):
    meter = Utilization(replace(linear_report(), batch_size=None), MACHINE, warmup=0, batch_size=40, devices=2)
    run(meter, clock, 1)
    clock.run(1)
    meter.step(samples=10)
    assert meter.compute() == {"mfu": 50 / 2000, "flops_per_second": (80 + 20) / 2, "samples_per_second": 50 / 2}


def test_a_pause(clock):
    meter = Utilization(linear_report(), MACHINE, warmup=1)
    with meter.paused():
        run(meter, clock, 7)
    run(meter, clock, 9, 1)
    clock.run(0.5)
    with pytest.raises(KeyError), meter.paused():
        clock.run(30)
        with meter.paused():
            run(meter, clock, 30)
        run(meter, clock, 30)
        assert meter.compute() == figures(4, 1)
        raise KeyError
    run(meter, clock, 0.5)
    assert meter.compute() == figures(8, 2)


@pytest.mark.parametrize(("lag", "most_events"), [(2, 4), (math.inf, 260)])
def test_only_compute_waits_and_memory_is_bounded(lag, most_events, monkeypatch):
    gpu = Gpu(monkeypatch)
    meter = Utilization(linear_report(), MACHINE)
    for step in range(1003):
        gpu.finish(but=lag)
        run(meter, gpu, 1)
        if step == 500:
            with meter.paused():
                gpu.run(77)
    assert (gpu.waits, gpu.streams) == (0, {"current stream of cuda:1"})
    assert len(gpu.events) <= most_events
    assert meter.compute() == figures(4000, 1000)


def test_a_given_device_is_the_one_watched(monkeypatch):
    clock, gpu = Clock(monkeypatch), Gpu(monkeypatch)
    meter = Utilization(linear_report(), MACHINE, warmup=0, device="cpu")
    run(meter, clock, 2)
    assert (meter.compute(), gpu.streams) == (figures(4, 2), set())


def test_a_preset_is_taken_at_the_dtype_of_the_report(clock):
    report = profiler.profile(nn.Linear(5, 2).bfloat16(), input_size=(4, 5))
    meter = Utilization(report, "h100", warmup=0)
    run(meter, clock, 1)
    assert meter.compute()["mfu"] == 80 / 989.4e12
    with pytest.warns(UserWarning, match="profiled in bfloat16, but the peak of H100 SXM is for float32"):
        Utilization(report, profiler.Hardware.preset("h100"))
    Utilization(linear_report(), profiler.Hardware.preset("h100", "tfloat32"))


def test_figures_that_cannot_be_right_warn(clock):
    with pytest.warns(profiler.UncountedWarning, match="too low.*aten.fft_fft"):
        meter = Utilization(replace(linear_report(), uncounted={"aten.fft_fft": 1}), MACHINE, warmup=0)
    run(meter, clock, 1 / 16)
    with pytest.warns(UserWarning, match="above 1") as caught:
        assert meter.compute()["mfu"] == 1.28
    assert caught[0].filename == __file__


def test_bad_input():
    report = linear_report()
    for name in ("warmup", "micro_batches", "batch_size", "devices"):
        for value in (-1, 1.5, True):
            with pytest.raises(ValueError, match=f"{name} must be a whole number"):
                Utilization(report, MACHINE, **{name: value})
    for error, message, call in [
        (TypeError, "step must be", lambda: Utilization(80, MACHINE)),
        (TypeError, "hardware must be", lambda: Utilization(report, 1e12)),
        (ValueError, "no preset", lambda: Utilization(report, "h1000")),
        (ValueError, "give batch_size", lambda: Utilization(replace(report, batch_size=None), MACHINE)),
        (ValueError, "nothing to time", lambda: Utilization(report, MACHINE, device="meta")),
        (ValueError, "samples must be", lambda: Utilization(report, MACHINE).step(torch.tensor(4))),
    ]:
        with pytest.raises(error, match=message):
            call()


def ranks_add_up(rank, size):
    clock = Clock(pytest.MonkeyPatch())
    alone = [dist.new_group([member]) for member in range(size)][rank]
    options = [{}, {"sync": False}, {"process_group": alone, "devices": 2}]
    meters = [Utilization(linear_report(), MACHINE, warmup=1, **option) for option in options]
    assert is_undefined(meters[0].compute())
    with collectives() as calls:
        for seconds in [[9, 1, 1, 2], [9, 2]][rank]:
            clock.run(seconds)
            for meter in meters:
                meter.step()
        samples, seconds = [(12, 4), (4, 2)][rank]
        assert meters[1].compute() == figures(samples, seconds)
        assert meters[2].compute() == figures(samples, seconds, devices=2)
        assert calls == []
        assert meters[0].compute() == figures(12 + 4, 4, devices=2)
        assert len(calls) == 1


def a_rank_without_steps_is_an_idle_device(rank, size):
    clock = Clock(pytest.MonkeyPatch())
    meter = Utilization(linear_report(), profiler.Hardware([500, 1500][rank], 1), warmup=0)
    run(meter, clock, *[[], [1, 1]][rank])
    assert meter.compute() == figures(8, 2, devices=2)


def test_two_ranks(tmp_path):
    failures = run_on_ranks([ranks_add_up, a_rank_without_steps_is_an_idle_device], 2, tmp_path)
    assert not any(failures.values()), "".join(failures.values())
