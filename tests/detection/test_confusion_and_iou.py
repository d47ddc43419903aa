import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.detection.reference import B, confusion, image, paired_ious, random_scene
from torchmetrics_lite import MetricCollection
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.detection import DetectionConfusionMatrix, IntersectionOverUnion, MeanAveragePrecision


@pytest.mark.parametrize("seed", range(10))
def test_the_matrix_follows_the_plain_loop(seed, backend, device):
    scene, options = random_scene(seed), {"iou_threshold": (0.5, 0.25)[seed % 2], "score_threshold": seed % 5 / 8}
    expected, moved = confusion(*scene, 9, **options), map_tensors(lambda tensor: tensor.to(device), scene)
    assert DetectionConfusionMatrix(9, **options)(*moved).tolist() == expected.tolist()
    assert DetectionConfusionMatrix(**options)(*moved).tolist() == expected[[0, 3, 7, 9]][:, [0, 3, 7, 9]].tolist()


@pytest.mark.parametrize("seed", range(6))
def test_precision_recall_and_f1_are_those_of_the_matrix_at_each_threshold(seed, backend):
    scene, metric = random_scene(seed), DetectionConfusionMatrix(8)
    metric.update(*scene)
    f1 = {}
    for threshold in sorted({score for one in scene[0] for score in one["scores"].tolist()}, reverse=True):
        matrix, result = confusion(*scene, 8, score_threshold=threshold), metric.precision_recall_f1(threshold)
        hits, found, true = matrix.diagonal()[:8], matrix.sum(0)[:8], matrix.sum(1)[:8]
        f1[threshold] = 2 * hits.sum() / (found.sum() + true.sum())
        for key, total in (("precision", found), ("recall", true), ("f1", (found + true) / 2)):
            assert_allclose(result[key], hits.sum() / total.sum())
            assert_allclose(result[f"{key}_per_class"], hits / np.where(total, total, 1))
    assert (result["best_score_threshold"], result["best_f1"]) == max(f1.items(), key=lambda item: item[1])


def test_a_better_scored_wrong_class_does_not_hide_a_hit():
    preds, target = [image([B, B], [1, 0], scores=[0.9, 0.7])], [image([B])]
    assert DetectionConfusionMatrix(2, score_threshold=0.7)(preds, target).tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert DetectionConfusionMatrix(2, score_threshold=0.8)(preds, target).tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 0]]


def test_normalising_and_no_detections():
    preds, target = [image([B], scores=[0.9])], [image([B, B, B, B])]
    assert DetectionConfusionMatrix(normalize="true")(preds, target).tolist() == [[0.25, 0.75], [0, 0]]
    assert DetectionConfusionMatrix(normalize="pred")(preds, target).tolist() == [[1, 1], [0, 0]]
    metric = DetectionConfusionMatrix()
    assert metric([image([], scores=[])], target).tolist() == [[0, 4], [0, 0]]
    result = metric.precision_recall_f1()
    assert result["precision"] == result["best_f1"] == 0
    assert result["best_score_threshold"].isnan()


def test_the_matrix_shares_its_boxes_with_map():
    metrics = MetricCollection({"ap": MeanAveragePrecision(), "matrix": DetectionConfusionMatrix()})
    result = metrics([image([B], scores=[0.9])], [image([B])])
    assert metrics.compute_groups == {0: ["ap", "matrix"]}
    assert result["map"] == result["matrix"][0, 0] == 1


@pytest.mark.parametrize("respect_labels", [True, False])
@pytest.mark.parametrize("threshold", [None, 0.5])
@pytest.mark.parametrize("seed", range(5))
def test_mean_iou_follows_the_plain_loop(seed, threshold, respect_labels, device):
    scene = random_scene(seed)
    pairs = paired_ious(*scene, threshold or 0, respect_labels)
    metric = IntersectionOverUnion("xyxy", threshold, True, respect_labels)
    result = metric(*map_tensors(lambda tensor: tensor.to(device), scene))
    assert_allclose(result["iou"].item(), np.mean([value for _, value in pairs]))
    for label in {label for label, _ in pairs}:
        assert_allclose(result[f"iou/cl_{label}"].item(), np.mean([value for own, value in pairs if own == label]))


def test_mean_iou_of_perfect_disjoint_and_missing_boxes():
    two, far = image([B, [20, 20, 30, 30]]), image([[50, 50, 60, 60]])
    assert IntersectionOverUnion()([two], [two])["iou"] == 1
    assert IntersectionOverUnion()([image([B]), far], [image([B]), image([B])])["iou"] == 0.5
    assert torch.isnan(IntersectionOverUnion()([image([])], [two])["iou"])


@pytest.mark.parametrize("kind", ["equal", "nested", "shaken"])
def test_boxes_that_lie_on_one_another(kind, backend):
    """Each detection overlaps every true box, and the best pair of all is the only one that is best for both sides."""
    found, true = np.tile([0.0, 0, 100, 100], (2, 300, 1))
    if kind == "nested":
        found[:, 2], true[:, 2] = 100 + np.arange(300) / 16, 100 - np.arange(300) / 16
    elif kind == "shaken":
        found, true = np.stack([found, true]) + np.random.default_rng(0).integers(64, size=(2, 300, 4)) / 64
    scene = [image(found[:280].tolist(), scores=[0.5] * 280)], [image(true.tolist())]
    expected = np.mean([value for _, value in paired_ious(*scene, 0, True)])
    assert_allclose(IntersectionOverUnion()(*scene)["iou"].item(), expected)
    assert DetectionConfusionMatrix()(*scene).tolist() == [[280, 20], [0, 0]]
