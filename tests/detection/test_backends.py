"""Every back end gives what the tensor operations give, at ties and exactly at thresholds too."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.detection.reference import grid_boxes, image, random_scene
from torchmetrics_lite.detection import (
    DetectionConfusionMatrix,
    GeneralizedIntersectionOverUnion,
    IntersectionOverUnion,
    MeanAveragePrecision,
)
from torchmetrics_lite.kernels.boxes.nms import suppress
from torchmetrics_lite.kernels.boxes.order import places_in_runs, regroup
from torchmetrics_lite.kernels.dispatch import loops, uses_loops

VARIABLE = "TORCHMETRICS_LITE_BACKEND"


def nms_problem(seed, device="cpu"):
    """The arguments of `suppress`. Tenths put IoUs within a rounding error of the threshold, on either side."""
    rng = np.random.default_rng(seed)
    images, n, classes = rng.integers(1, 4), rng.integers(1, 200), rng.choice([1, 1, 3])
    shape, dtype = (images, n, rng.choice([1, classes])), (torch.float32, torch.float64)[seed % 2]
    boxes = torch.tensor(grid_boxes(rng, np.prod(shape), rng.choice([1, 0.1])), dtype=dtype).view(*shape, 4)
    boxes[:, ::17] = boxes[:, ::17].flip(-1)  # some are inverted
    scores = torch.tensor(rng.choice([-np.inf, -1, -0.0, 0.0, 0.3, 0.7, np.inf], (images, n, classes)), dtype=dtype)
    labels = torch.tensor(rng.choice([-3, 0, 2**40], (images, n)), device=device) if seed % 3 == 0 else None
    thresholds = float(rng.choice([0, 0.3, 0.5, 0.6, 0.8, 1])), float(rng.choice([-np.inf, 0, 0.7]))
    return boxes.to(device), scores.to(device), labels, *thresholds, int(rng.choice([5, 70, n * classes]))


def assert_suppresses_alike(faster, seeds, device="cpu"):
    for seed in seeds:
        problem = nms_problem(seed, device)
        torch.testing.assert_close(faster(*problem), suppress.__wrapped__(*problem), msg=f"seed {seed}")


@pytest.mark.skipif(not uses_loops(), reason="the loops are not in use")
def test_the_loop_suppresses_alike():
    assert_suppresses_alike(loops.suppress, range(150))


@pytest.mark.parametrize(
    "make",
    [
        partial(MeanAveragePrecision, extended_summary=True),
        partial(MeanAveragePrecision, protocol="voc", extended_summary=True),
        partial(DetectionConfusionMatrix, 8),
        partial(GeneralizedIntersectionOverUnion, iou_threshold=-0.25),
        partial(IntersectionOverUnion, class_metrics=True),
        partial(IntersectionOverUnion, iou_threshold=0.25, respect_labels=False),
    ],
)
def test_the_loops_match_a_few_boxes_alike(make, monkeypatch):
    for seed in range(40):
        scene, results = random_scene(seed, images=1 + seed % 5, most=3 + seed, classes=range(1 + seed % 3)), []
        for name in ("torch", ""):
            monkeypatch.setenv(VARIABLE, name)
            results.append(make()(*scene))
        torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True, msg=f"seed {seed}")


def test_rounds_suppress_as_the_band_does(monkeypatch):
    def in_rounds(*problem):
        with monkeypatch.context() as patch:
            patch.setattr("torchmetrics_lite.kernels.boxes.nms.suppress_in_band", lambda *problem: None)
            return suppress.__wrapped__(*problem)

    assert_suppresses_alike(in_rounds, range(100))


@pytest.mark.parametrize("protocol", ["coco", "voc"])
@pytest.mark.parametrize("seed", range(6))
def test_the_loops_match_alike(seed, protocol, monkeypatch):
    preds, target = random_scene(seed, images=40, most=150 if seed % 2 else 3, classes=range(1 + seed))
    scene = [[{**one, "boxes": one["boxes"] * 0.7} for one in side] for side in (preds, target)]
    results = []
    for name in ("torch", ""):
        monkeypatch.setenv(VARIABLE, name)
        results.append(MeanAveragePrecision(protocol=protocol, extended_summary=True)(*scene))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_there_may_be_more_pairs_than_detections(backend):
    # The one detection takes another box in each area range.
    true = image([[0, 0, 10, 10], [0, 0, 10, 7], [0, 0, 10, 6]], area=[10.0, 2000.0, 20000.0])
    result = MeanAveragePrecision()([image([[0, 0, 10, 10]], scores=[0.5])], [true])
    assert [result[f"mar_{size}"].item() for size in ("small", "medium", "large")] == [1, 0.5, 0.3]


def test_orders(backend):
    groups, order = torch.randint(9, (500,)), torch.randperm(500)
    assert regroup(order, groups, 9).tolist() == sorted(order.tolist(), key=groups.tolist().__getitem__)
    assert places_in_runs(torch.tensor([7, 7, 7, 2, 2, 7])).tolist() == [0, 1, 2, 0, 1, 0]


def test_triton_suppresses_alike(device):
    """On a GPU if the tests have one, and otherwise in the interpreter, which must be chosen before Triton loads."""
    pytest.importorskip("triton")
    script = f"""
import torchmetrics_lite.kernels.boxes.nms as definition
from tests.detection.test_backends import assert_suppresses_alike, nms_problem
assert_suppresses_alike(definition.suppress, range(18), {str(device)!r})
definition.best_first = None  # so that the dispatcher is seen to choose the kernel
definition.suppress(*nms_problem(0, {str(device)!r}))
"""
    environment = {**os.environ, VARIABLE: "triton", "TRITON_INTERPRET": "0" if device.type == "cuda" else "1"}
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    process = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_triton_never_waits_for_the_device(monkeypatch):
    pytest.importorskip("triton")
    from torch._subclasses.fake_tensor import FakeTensorMode

    from torchmetrics_lite.kernels.boxes import nms_triton as nms

    launches = []
    monkeypatch.setattr(nms, "suppress_kernel", {(16,): lambda *arguments, **_: launches.append(arguments)})
    with FakeTensorMode():
        kept, counts = nms.suppress(torch.empty(16, 500, 1, 4), torch.empty(16, 500, 80), None, 0.5, 0.05, 100)
    assert (kept.shape, counts.shape, len(launches)) == ((16, 100), (16,), 1)


@pytest.mark.parametrize(
    ("capability", "real", "labelled"), [(80, "fp32", True), (90, "fp32", False), (90, "fp64", True)]
)
def test_triton_compiles(capability, real, labelled, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from torchmetrics_lite.kernels.boxes.nms_triton import BLOCK, OPTIONS, suppress_kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"LABELLED": labelled, "BLOCK": BLOCK}
    signature = dict.fromkeys(suppress_kernel.arg_names, "*i64") | dict.fromkeys(constants, "constexpr")
    signature |= dict.fromkeys(["boxes", "iou_threshold", "kept_boxes"], f"*{real}")
    signature |= dict.fromkeys(["n", "classes", "per_row", "limit"], "i32")
    source = triton.compiler.ASTSource(suppress_kernel, signature, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options=OPTIONS)
    assert compiled.asm["cubin"]
    assert f".target sm_{capability}" in compiled.asm["ptx"]
    assert re.search(rf"div\.rn(\.ftz)?\.f{real[2:]}", compiled.asm["ptx"])
    assert "fma." not in compiled.asm["ptx"]
