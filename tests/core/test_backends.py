"""Every back end of a kernel gives what its tensor operations give."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from sklearn.metrics import r2_score

import torchmetrics_lite as tml
from tests.laws.table import assert_same
from torchmetrics_lite.core import columns
from torchmetrics_lite.kernels.counting import pairs as counting

VARIABLE = "TORCHMETRICS_LITE_BACKEND"


def counted(seed, device="cpu"):
    """The state after a seeded batch with ties, infinities, ignored labels and, for some seeds, faults."""
    torch.manual_seed(seed)
    classes, shape = (2, 5, 21, 300)[seed % 4], ((70,), (3, 40), (2, 33, 35))[seed % 3]
    if classes == 300:
        shape = shape[:2]
    target = torch.randint(min(classes, 200), shape).masked_fill(torch.rand(shape) < 0.1, 255)
    preds = torch.randint(classes, shape)
    if seed % 5 < 3:
        preds = torch.tensor([-torch.inf, 0, 1, 1, torch.inf])[
            torch.randint(4 + seed % 2, (shape[0], classes, *shape[1:]))
        ]
    if seed % 7 == 0:
        preds.view(-1)[5] = torch.nan if preds.is_floating_point() else -1
    if seed % 11 == 0:
        target.view(-1)[9] = 2**32
    elif seed % 2:
        target = target.byte()
    cls = tml.ConfusionMatrix if seed % 13 % 2 else tml.StatScores
    metric = cls("multiclass", num_classes=classes, ignore_index=255, validate_args=False)
    metric.update(preds.to(device), target.to(device))
    totals = metric._tally.totals()
    return {name: totals[name] for name in totals.layout}


def assert_counts_alike(backend, seeds, device="cpu"):
    before = os.environ.get(VARIABLE, "")
    try:
        for seed in seeds:
            os.environ[VARIABLE] = "torch"
            expected = counted(seed, device)
            os.environ[VARIABLE] = backend
            assert_same(counted(seed, device), expected, 0)
            with mock.patch.multiple(columns, HOST_ELEMENTS=0, DEVICE_ELEMENTS=0):  # the way of a large batch
                assert_same(counted(seed, device), expected, 0)
    finally:
        os.environ[VARIABLE] = before


def test_counts():
    assert_counts_alike("", range(120))


@pytest.mark.parametrize("columns", [1, 3])
def test_moments_about_an_outlying_first_sample(columns):
    target = torch.randn(100_000, columns, dtype=torch.float64)
    target[0] = 3e4
    preds = target + 100 * torch.randn_like(target)
    assert_same(tml.functional.r2_score(preds, target), r2_score(target, preds), 1e-12)


def test_an_unknown_back_end_is_named(monkeypatch):
    monkeypatch.setenv(VARIABLE, "cuda")
    with pytest.raises(ValueError, match=VARIABLE):
        counting.count_pairs(torch.zeros(1), torch.zeros(1), 2, None, True, None)


def test_triton_counts_alike(device):
    """On a GPU if the tests have one, and otherwise in the interpreter, which must be chosen before Triton loads."""
    pytest.importorskip("triton")
    script = f"""
from tests.core.test_backends import assert_counts_alike, counted, counting
assert_counts_alike("triton", range(36), {str(device)!r})
counting.predict = None  # so that the dispatcher is seen to choose the kernel
counted(1, {str(device)!r})
"""
    environment = {**os.environ, VARIABLE: "triton", "TRITON_INTERPRET": "0" if device.type == "cuda" else "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(("preds", "matrix"), [("*bf16", True), ("*i64", False)])
def test_triton_compiles(capability, preds, matrix, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton", "3.3")
    from triton.backends.compiler import GPUTarget

    from torchmetrics_lite.kernels.counting.pairs_triton import count_kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"CLASSES": 1000, "IGNORING": True, "SCORED": matrix, "MATRIX": matrix, "ROWS": 4, "COLUMNS": 256}
    signature = dict(zip(count_kernel.arg_names, [preds, "*i64", "*i64", "*fp64", "i32", "i32", "i32"], strict=False))
    source = triton.compiler.ASTSource(count_kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
    assert f".target sm_{capability}" in triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["ptx"]
