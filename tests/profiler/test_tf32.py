"""Measuring the TF32 rate, and the remarks in a roofline's table."""

import pytest
import torch
from torch import nn

import profiler
from profiler import Hardware
from profiler._speed import hardware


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
