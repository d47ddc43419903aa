"""Every back end gives what the tensor operations give, at ties and exactly at thresholds too."""

from functools import partial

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
