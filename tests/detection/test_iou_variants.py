"""Generalised, distance and complete IoU: the functions against torchvision, and the metrics against a plain loop."""

import inspect
import itertools
import warnings

import numpy as np
import pytest
import torch
import torchmetrics.detection
import torchmetrics.functional.detection
from numpy.testing import assert_allclose
from torch.testing import assert_close
from torchvision import ops

import torchmetrics_lite as tml
from tests.detection.reference import B, grid_boxes, image, random_scene
from tests.detection.test_boxes import boxes_of
from tests.laws.rows_overlaps import KEYS, best_pairs, loose_scene
from tests.laws.table import assert_same
from torchmetrics_lite import detection
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.kernels.boxes import pairing

MEASURES = [f"{kind}_box_iou" for kind in KEYS]
LOSSES = [f"{name}_loss" for name in MEASURES]
FUNCTIONS = ["intersection_over_union", *(f"{kind}_intersection_over_union" for kind in KEYS)]


def with_gradients(function, a, b, *options):
    a, b = a.clone().requires_grad_(), b.clone().requires_grad_()
    value = function(a, b, *options)
    weights = torch.linspace(1, 2, value.numel()).view_as(value).to(value)
    return value, *torch.autograd.grad(value, (a, b), weights)


def one_by_one(measure):
    """Older releases of torchvision take no batch of images."""
    return lambda a, b, *options: (
        measure(a, b, *options)
        if a.dim() == 2
        else torch.stack([measure(*x, *options) for x in zip(a, b, strict=True)])
    )


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]


@pytest.mark.parametrize("name", MEASURES + LOSSES)
def test_values_and_gradients_equal_torchvisions(name, device):
    ours, theirs = getattr(detection, name), getattr(ops, name)
    assert positional(ours) == positional(theirs)
    if name in MEASURES:
        theirs = one_by_one(theirs)
    on_a_grid = torch.tensor(grid_boxes(np.random.default_rng(0), 120, 1)) + torch.tensor([0, 0, 1, 1])  # edges meet
    options = [(), ("sum",), ("mean", 0.1)] if name in LOSSES else [(), (0.1,)][: len(positional(ours)) - 1]
    for (a, b), given in itertools.product((boxes_of(2, 3, 20), on_a_grid.view(2, 60, 4)), options):
        a, b = a.to(device), b.to(device)
        assert_close(with_gradients(ours, a, b, *given), with_gradients(theirs, a, b, *given))


@pytest.mark.parametrize("name", MEASURES)
def test_shapes_are_those_of_box_iou(name):
    measure, (a, b) = getattr(detection, name), (boxes_of(3, 6), boxes_of(6))
    assert_close(measure(a, b, aligned=True), measure(a, b).diagonal(dim1=1, dim2=2))
    assert measure(a[:, :0], b).shape == (3, 0, 6)
    assert_close(torch.func.vmap(measure, (0, None))(a, b), measure(a, b))


@pytest.mark.parametrize("name", MEASURES + LOSSES)
def test_narrow_boxes_are_widened_first(name):
    function, boxes = getattr(detection, name), torch.tensor([[[0, 0, 8, 4]], [[1, 2, 6, 7]]])
    for dtype, unit in [(torch.float16, 512), (torch.bfloat16, 512), (torch.uint8, 30), (torch.int32, 2**27)]:
        assert_close(function(*(boxes * unit).to(dtype)), getattr(ops, name)(*(boxes * unit).double()).float())


@pytest.mark.parametrize("name", MEASURES)
def test_empty_and_inverted_boxes_stay_in_range_and_nan_shows(name):
    boxes = torch.tensor([[5.0, 5, 5, 5], [0, 3, 8, 3], [9, 0, 1, 8], [90, 90, -80, -80], [0, 0, 8, 8]])
    measure, loss = getattr(detection, name), getattr(detection, f"{name}_loss")
    values, *gradients = with_gradients(measure, boxes, boxes)
    assert values.diagonal().tolist() == [0, 0, 0, 0, 1]
    assert values.min() >= -1 and values[:4].max() <= 0
    assert torch.equal(values[3], values[0])  # turned inside out, it is the point at its centre
    for eps in (1e-7, 0):
        losses, *more = with_gradients(loss, boxes[:, None], boxes, "none", eps)
        assert_close(losses, 1 - values)
        assert all(gradient.isfinite().all() for gradient in (*gradients, *more))
    assert measure(torch.tensor([[torch.nan, 0, 8, 8]]), boxes).isnan().all()
    assert with_gradients(loss, boxes[:0], boxes[:0], "mean")[0] == 0


@pytest.mark.parametrize("respect_labels", [True, False])
@pytest.mark.parametrize("threshold", [None, -0.2, 0.5])
@pytest.mark.parametrize("kind", KEYS)
def test_the_metrics_follow_the_plain_loop(kind, threshold, respect_labels, device, monkeypatch):
    scene, key = loose_scene(respect_labels), KEYS[kind]
    pairs = best_pairs(kind, *scene, threshold, respect_labels)
    assert (min(value for _, value in pairs) < 0) == (threshold != 0.5)
    metric = getattr(detection, f"{kind.title()}IntersectionOverUnion")("xyxy", threshold, True, respect_labels)
    expected = {f"{key}/cl_{label}": np.mean([v for own, v in pairs if own == label]) for label, _ in pairs}
    for tile in (2**18, 20):
        monkeypatch.setattr(pairing, "tile_size", lambda _, tile=tile: tile)
        result = metric(*map_tensors(lambda tensor: tensor.to(device), scene))
        assert_same(result, {key: np.mean([value for _, value in pairs]), **expected})


def test_boxes_that_lie_apart_are_paired_by_nearness():
    near, far = [30, 0, 40, 10], [90, 0, 100, 10]
    metrics = tml.MetricCollection([detection.GeneralizedIntersectionOverUnion(), detection.IntersectionOverUnion()])
    assert metrics([image([far, near])], [image([B])]) == {"giou": -0.5, "iou": 0}
    assert len(metrics.compute_groups) == 1
    for scene in (([image([])], [image([B])]), ([image([B])], [image([])])):
        with pytest.warns(UserWarning, match="paired"):
            assert detection.CompleteIntersectionOverUnion()(*scene)["ciou"].isnan()


@pytest.mark.parametrize("threshold", [None, -0.1])
@pytest.mark.parametrize("kind", KEYS)
def test_the_metrics_equal_torchmetrics_where_each_box_has_one_partner(kind, threshold):
    name = f"{kind.title()}IntersectionOverUnion"
    ours, theirs = getattr(detection, name), getattr(torchmetrics.detection, name)
    assert positional(ours) == positional(theirs)
    scene = [[{"boxes": boxes, "labels": torch.tensor([0, 5])} for boxes in boxes_of(9, 2)] for _ in range(2)]
    result, expected = (cls("xywh", threshold, True)(*scene) for cls in (ours, theirs))
    assert result.keys() == expected.keys()
    assert_same(result, expected, 1e-6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_functions_equal_torchmetrics(name):
    ours, theirs = (getattr(library.functional.detection, name) for library in (tml, torchmetrics))
    assert positional(ours) == positional(theirs)
    for rows, *options in itertools.product((9, 7), (None, 0.1), (0, -2.5), (True, False)):
        a, b = boxes_of(9), boxes_of(rows)
        assert_same(with_gradients(ours, a, b, *options), with_gradients(theirs, a, b, *options), 1e-6)
    assert ours(a[:0], b, aggregate=False).shape == (0, 7)
    with pytest.warns(UserWarning, match="no box"):
        assert ours([], b).isnan()


def test_mean_average_precision_is_that_of_the_class():
    ours, theirs = (library.functional.detection.mean_average_precision for library in (tml, torchmetrics))
    assert positional(ours) == positional(theirs)
    scene, options = random_scene(0), ("xyxy", "bbox", [0.75, 0.25], [0.0, 0.5, 1.0], [1, 3, 100], True, False, "micro")
    result, expected = ours(*scene, *options), theirs(*scene, *options)
    assert result.pop("map_50_per_class").shape == expected["classes"].shape  # the one figure that torchmetrics lacks
    assert_same(result, expected, 1e-6)
    assert_allclose(ours(*scene, protocol="voc")["map"], detection.MeanAveragePrecision(protocol="voc")(*scene)["map"])
    with pytest.warns(UserWarning, match="beyond the limit"):
        ours(*scene, max_detection_thresholds=[1])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ours(*scene, max_detection_thresholds=[1], warn_on_many_detections=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: detection.generalized_box_iou(torch.ones(1, 5), [B]), r"generalized_box_iou: `boxes1`.*\[1, 5\]"),
        (lambda: detection.distance_box_iou_loss([B] * 2, [B] * 3), "distance_box_iou_loss.*do not broadcast"),
        (lambda: detection.complete_box_iou_loss([B], [B], "average"), "reduction"),
        (lambda: detection.complete_box_iou([B], [B], -1), "eps"),
        (lambda: detection.GeneralizedIntersectionOverUnion(iou_threshold=50), "iou_threshold"),
        (lambda: tml.functional.intersection_over_union([[B]], [B]), r"\[n, 4\].*\[1, 1, 4\]"),
        (lambda: tml.functional.intersection_over_union([B], [B], 50), "iou_threshold"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
