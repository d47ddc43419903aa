"""What the roofline says beside its verdict, and the TF32 rate."""

import pytest
import torch
from torch import nn

import profiler
from profiler import Hardware
from profiler._speed import hardware
from tests.profiler.helpers import Net, conv, fc, image


def test_attention_alone_is_told_that_its_inputs_decide():
    query, cache = (torch.empty(32, 32, length, 128, dtype=torch.bfloat16, device="meta") for length in (1, 4096))
    model = Net(lambda _, *inputs: nn.functional.scaled_dot_product_attention(*inputs))
    report = profiler.profile(model, (query, cache, cache.clone()))
    roof = profiler.roofline(report, "h100")
    (note,) = roof.notes
    seconds = 2 * 32 * 32 * 128 * (2 * 4096 + 2) / 3.35e12
    assert roof.bound == "compute"
    assert f"include_inputs=True) the model is memory-bound and takes at least {seconds * 1e6:.1f} us" in note
    assert note in str(roof)
    assert roof.to_dict()["notes"] == [note]
    assert profiler.roofline(report, "h100", include_inputs=True).notes == ()


def test_inputs_that_only_raise_the_time_are_noted_too():
    machine = Hardware(1e6, 4)
    (note,) = profiler.roofline(profiler.profile(Net(lambda _, x: x.sum(1)), torch.ones(10, 9)), machine).notes
    assert "memory-bound and takes at least 100.0 s" in note  # 90 elements read and 10 written
    assert profiler.roofline(profiler.profile(fc(), torch.ones(1, 16)), machine).notes == ()


@pytest.mark.parametrize("machine", ["a100", Hardware.preset("a100")])
def test_float32_convolutions_get_the_tf32_verdict(machine):
    report = profiler.profile(nn.Conv2d(16, 64, 3, bias=False, device="meta"), input_size=(1, 16, 102, 102))
    roof = profiler.roofline(report, machine)
    (note,) = roof.notes
    seconds = 4 * (64 * 16 * 9 + 64 * 100 * 100) / 2039e9
    assert (roof.bound, roof.hardware.dtype) == ("compute", "float32")
    assert f"ridge is at {156e3 / 2039:.1f} and the model is memory-bound" in note
    assert f"at least {seconds * 1e6:.3f} us" in note


def test_no_tf32_note_where_it_does_not_apply():
    cnn = profiler.profile(conv(), image())
    cases = [(cnn, "v100"), (cnn, Hardware.preset("a100", "tf32")), (cnn, Hardware(19.5e12, 2039e9))]
    cases += [
        (profiler.profile(conv().half(), image().half()), "a100"),
        (profiler.profile(fc(), torch.ones(16)), "a100"),
    ]
    assert not any("TF32" in str(profiler.roofline(*case)) for case in cases)


@pytest.fixture
def precisions(monkeypatch):
    """The dtype and whether TF32 is allowed, at each product that `Hardware.measure` times."""
    seen = set()
    monkeypatch.setattr(
        torch, "mm", lambda left, *_, **__: seen.add((left.dtype, torch.backends.cuda.matmul.allow_tf32))
    )
    monkeypatch.setattr(hardware, "_best_seconds", lambda job, *_: job() or 1.0)
    monkeypatch.setattr(hardware, "_bandwidth", lambda _: 1.0)
    with hardware._matmul_precision("highest"):
        yield seen


@pytest.mark.parametrize("setting", ["highest", "high", "medium"])
@pytest.mark.parametrize("dtype", ["float32", "tfloat32"])
def test_tf32_is_measured_as_asked_and_the_setting_restored(precisions, dtype, setting):
    torch.set_float32_matmul_precision(setting)
    assert Hardware.measure("cpu", dtype).dtype == dtype
    assert precisions == {(torch.float32, dtype == "tfloat32")}
    assert torch.get_float32_matmul_precision() == setting


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch has this setting from 2.9 on")
def test_a_back_ends_own_precision_is_restored(precisions):
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    Hardware.measure("cpu", "float32")
    assert precisions == {(torch.float32, False)}
    assert (torch.backends.cuda.matmul.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision) == ("tf32", "ieee")


def test_a_dtype_that_cannot_be_measured_is_named():
    with pytest.raises(ValueError, match="float32, tfloat32, float16, bfloat16, not 'int8'"):
        Hardware.measure("cpu", "int8")


def test_the_rows_and_labels_of_one_module_are_told_apart():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    step = profiler.profile(nn.Linear(16, 4, bias=False), torch.ones(5, 16, requires_grad=True), train=True)
    roof = profiler.roofline(step, "h100")
    figure = roof.plot()
    labels = " ".join(text.get_text() for text in figure.axes[0].texts)
    pyplot.close(figure)
    for operation in ("mm 5x16", "mm 4x16"):
        assert operation in roof.table() and operation in labels
