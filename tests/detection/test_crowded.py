"""Images with very many objects: the same figures, for work that grows with the objects and not with their pairs."""

import numpy as np
import pytest
import torch

from tests.detection import error_reference, reference
from tests.detection.shapes import keypoint_scene
from tests.laws.table import assert_same, fed
from torchmetrics_lite.detection import DetectionConfusionMatrix, IntersectionOverUnion, MeanAveragePrecision
from torchmetrics_lite.detection.inputs import keypoints
from torchmetrics_lite.kernels.boxes import box_tree, candidates, matching
from torchmetrics_lite.kernels.boxes.candidates import Side


@pytest.fixture
def as_if_crowded(monkeypatch):
    monkeypatch.setenv("TORCHMETRICS_LITE_BACKEND", "torch")
    monkeypatch.setattr(box_tree, "_FEW_RIVALS", 0)
    monkeypatch.setattr(matching, "_MANY_STEPS", 0)


def side(rng, count, groups):
    """Boxes on a grid, of all sizes and shapes. Some are empty, and a few inverted, as a mistaken format makes them."""
    corner, size = rng.integers(0, 60, (count, 2)), rng.choice([-3, 0, 1, 2, 4, 5, 8, 10, 80], (count, 2))
    corners = torch.from_numpy(np.concatenate([corner, corner + size], 1) * 0.1)
    return Side(
        corners, torch.from_numpy(size.clip(0).prod(1) * 0.01), torch.from_numpy(rng.integers(groups, size=count))
    )


@pytest.mark.parametrize("least", [1e-300, 0.1, 0.5, 1 - 1e-10])
@pytest.mark.parametrize("seed", range(4))
def test_the_tree_finds_the_pairs_that_comparing_all_does(seed, least, as_if_crowded, monkeypatch):
    monkeypatch.setattr(box_tree, "tile_size", lambda _: 2**13)
    rng = np.random.default_rng(seed)
    found, true = side(rng, [1, 64, 257, 900][seed], 1 + seed), side(rng, 300, 2 + seed)
    problem = found.group.argsort(stable=True), found, true, torch.from_numpy(rng.random(300) < 0.1), least
    torch.testing.assert_close(box_tree.close_boxes(*problem), candidates.box_pairs(*problem), rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(4))
def test_the_figures_are_those_of_the_references(seed, as_if_crowded):
    scene = reference.random_scene(seed, images=4, most=40)
    metric, expected = fed(MeanAveragePrecision(), scene), reference.coco_figures(*scene)
    assert_same({key: value for key, value in metric.compute().items() if key in expected}, expected, 1e-12)
    assert_same(metric.errors(), error_reference.errors(*scene), 1e-12)
    assert_same(
        MeanAveragePrecision(protocol="voc")(*scene)["map"], np.mean([*reference.voc_ap(*scene).values()]), 1e-12
    )
    assert_same(DetectionConfusionMatrix(8)(*scene), reference.confusion(*scene, 8))
    assert_same(
        IntersectionOverUnion()(*scene)["iou"], np.mean([iou for _, iou in reference.paired_ious(*scene)]), 1e-12
    )


@pytest.mark.parametrize("seed", range(3))
def test_poses_that_lie_far_apart_need_not_be_compared(seed, as_if_crowded, monkeypatch):
    scene = keypoint_scene(seed, images=4, most=40)
    for one in scene[0]:
        one["keypoints"][..., :2] += 40 * torch.arange(len(one["labels"]))[:, None, None]
    expected = fed(MeanAveragePrecision(iou_type="keypoints"), scene).checked_statistic()["overlaps"]
    monkeypatch.setattr(keypoints, "_FEW_PAIRS", 0)
    overlaps = fed(MeanAveragePrecision(iou_type="keypoints"), scene).checked_statistic()["overlaps"]
    torch.testing.assert_close(overlaps, expected, rtol=1e-14, atol=0)
    assert 0 < expected.count_nonzero() < len(expected)


def crowded_image(objects, noise):
    rng = np.random.default_rng(0)
    true = np.concatenate([rng.uniform(0, 60 * objects**0.5, (objects, 2)), rng.uniform(10, 50, (objects, 2))], 1)
    found, labels = abs(true + rng.normal(0, noise, (objects, 4))), np.zeros(objects, np.int64)
    return [{"boxes": found, "labels": labels, "scores": rng.random(objects)}], [{"boxes": true, "labels": labels}]


@pytest.mark.filterwarnings("ignore:.*beyond the limit")
@pytest.mark.parametrize(("limit", "noise"), [(100, 1), (10**6, 1), (10**6, 15)])
def test_few_of_all_pairs_are_compared(limit, noise, monkeypatch):
    monkeypatch.setenv("TORCHMETRICS_LITE_BACKEND", "torch")
    compared, intersection = [], candidates.intersection
    for module in (candidates, box_tree):
        monkeypatch.setattr(module, "intersection", lambda a, b: compared.append(a.shape[1]) or intersection(a, b))
    metric = fed(MeanAveragePrecision("xywh", max_detection_thresholds=[limit]), crowded_image(3000, noise))
    metric.compute()
    metric.errors()
    assert 3000 < sum(compared) < 3000**2 / 4


def test_a_mistake_is_still_found_in_one_crowded_image():
    (found,), target = crowded_image(2500, 1)
    metric = MeanAveragePrecision("xywh", max_detection_thresholds=[2500])
    with pytest.warns(UserWarning, match="y before x"):
        fed(metric, ([{**found, "boxes": found["boxes"][:, [1, 0, 3, 2]]}], target)).compute()
