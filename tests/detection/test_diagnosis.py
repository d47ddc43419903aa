import warnings
from functools import partial

import numpy as np
import pytest
import torch

from tests.accelerator.stand_in import StandIn
from tests.detection import error_reference
from tests.detection.reference import DATA, B, image, needs_data, random_scene
from tests.detection.shapes import keypoint_scene, mask_scene
from tests.laws.table import assert_same, fed
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.detection import DetectionConfusionMatrix, MeanAveragePrecision, box_convert, load_coco
from torchmetrics_lite.tensors.devices import send

FAR, FARTHER = [50, 50, 60, 60], [80, 80, 90, 90]


@pytest.mark.parametrize("seed", range(12))
def test_errors_equal_those_of_a_plain_loop(seed):
    scene = random_scene(seed, most=4 + 2 * seed)
    assert_same(fed(MeanAveragePrecision(), scene).errors(), error_reference.errors(*scene), 1e-12)


@pytest.mark.parametrize(
    ("kind", "box", "label", "gain"),
    [
        ("class", FAR, 1, 50 / 101),
        ("location", [50, 50, 60, 53], 0, 50 / 101),
        ("both", [50, 50, 60, 53], 1, 0),
        ("duplicate", B, 0, 0),
        ("background", FARTHER, 0, 0),
    ],
)
def test_each_kind_by_hand(kind, box, label, gain):
    """One of two objects is found, which reaches 51 of the 101 recalls."""
    errors = fed(MeanAveragePrecision(), ([image([B, box], [0, label], scores=[0.9, 0.8])], [image([B, FAR])])).errors()
    missed = not gain
    expected = {kind: gain, f"{kind}_count": 1, "missed": missed * 50 / 101, "missed_count": missed}
    assert_same(errors, dict.fromkeys(errors, 0) | expected)


def test_masks_that_fill_their_boxes_have_the_boxes_errors():
    preds, target = ([{**one, "boxes": one["boxes"].floor() // 2} for one in side] for side in random_scene(5))
    grid = torch.arange(130)
    for one in preds + target:
        x1, y1, x2, y2 = one["boxes"].T[..., None]
        one["masks"] = ((grid >= y1) & (grid < y2))[:, :, None] & ((grid >= x1) & (grid < x2))[:, None]
    both = fed(MeanAveragePrecision(iou_type=("bbox", "segm")), (preds, target))
    for kind in ("bbox", "segm"):
        assert_same(both.errors(iou_type=kind), error_reference.errors(preds, target), 1e-12)
    with pytest.raises(ValueError, match="iou_type"):
        both.errors(iou_type="keypoints")


def test_confusions_count_each_object_whose_best_detection_is_of_another_class():
    preds = [image([B, B, B, FAR, FAR], [5, 5, 6, 2, 6], scores=[0.9, 0.8, 0.7, 0.9, 0.1])] * 2
    preds += [image([B, B], [6, 2], scores=[0.9, 0.8])]
    metric = fed(MeanAveragePrecision(), (preds, [image([B, FAR], [2, 2])] * 3))
    assert metric.confusions() == [{"true": 2, "detected": 5, "count": 2}, {"true": 2, "detected": 6, "count": 1}]
    assert len(metric.confusions(1)) == 1


def test_worst_images():
    preds = [image([B, FAR], scores=[0.9, 0.1]), image([FAR, FARTHER], scores=[0.95, 0.95]), image([B], scores=[0.8])]
    target = [image([B], image_id=30), image([B], image_id=20), image([B, FAR], image_id=10)]
    metric = fed(MeanAveragePrecision(), (preds, target))
    assert metric.worst_images(5) == [
        {"index": 1, "image_id": 20, "found": 0, "missed": 1, "false_alarms": 2},
        {"index": 2, "image_id": 10, "found": 1, "missed": 1, "false_alarms": 0},
    ]
    assert [one["index"] for one in metric.worst_images(3, score_threshold=0.1)] == [1, 2, 0]
    hopeless = fed(MeanAveragePrecision(), ([image([FAR, FARTHER], scores=[0.9, 0.1])], [image([B])]))
    assert hopeless.worst_images()[0]["false_alarms"] == 2


def test_each_class_has_the_best_threshold_of_that_class_alone():
    scene = random_scene(7, images=20)
    found = fed(MeanAveragePrecision(), scene).score_thresholds()
    confusion = fed(DetectionConfusionMatrix(), scene)
    for key in ("best_f1", "best_score_threshold"):
        assert_same(found[key], confusion.precision_recall_f1()[key])
    thresholds = np.arange(8, -1, -1) / 8
    f1 = torch.stack([confusion.precision_recall_f1(threshold)["f1_per_class"] for threshold in thresholds])
    assert_same(found["best_f1_per_class"], f1.amax(0))
    assert_same(found["best_score_threshold_per_class"], thresholds[f1.argmax(0)])
    for key, counted in zip(("detections", "objects"), error_reference.judged(*scene), strict=True):
        assert found[f"{key}_per_class"].tolist() == [sum(x["labels"] == c for x in counted) for c in (0, 3, 7)]


@pytest.mark.parametrize(
    "data", [([], []), ([image([], scores=[])], [image([B])]), ([image([B], scores=[1.0])], [image([])])]
)
def test_an_empty_side(data):
    metric = fed(MeanAveragePrecision(), data)
    errors = metric.errors()
    assert errors["missed_count"] + errors["background_count"] == len(metric.worst_images()) == len(data[0])
    assert metric.confusions() == []
    assert metric.score_thresholds()["best_score_threshold"].isnan()
    for figure, _ in (metric.plot_f1(), metric.plot_errors()):
        figure.canvas.draw()


def test_the_plots_show_the_figures():
    metric = fed(MeanAveragePrecision(), random_scene(3))
    _, ax = metric.plot_errors()
    assert_same([bar.get_width() for bar in ax.patches], [metric.errors()[kind] for kind in error_reference.KINDS])
    _, ax = metric.plot_f1(labels={3: "$x^$"})
    best = metric.score_thresholds()
    assert_same(ax.lines[1].get_xydata()[0], [best["best_score_threshold"], best["best_f1"]])
    assert any(text.get_text().startswith(r"\$x^\$") for text in ax.get_legend().get_texts())


# The usual mistakes


def detector(seed=0, images=30, noise=0.04, classes=(0, 1, 2, 3, 4)):
    """Detections near each true box, on images of many sizes."""
    generator, preds, target = torch.Generator().manual_seed(seed), [], []
    for _ in range(images):
        count = int(torch.randint(1, 6, (), generator=generator))
        corner, size, scale, scores = torch.rand(4, count, 2, generator=generator, dtype=torch.float64)
        size, scale = 0.05 + 0.25 * size, 300 + 300 * scale[0].repeat(2)
        true = torch.cat([0.7 * corner + size / 2, size], 1)
        found = true + noise * size.repeat(1, 2) * torch.randn(count, 4, generator=generator)
        found[:, 2:] = found[:, 2:].abs()
        labels = torch.tensor(classes)[torch.randint(len(classes), (count,), generator=generator)]
        found, true = (box_convert(boxes, "cxcywh", "xywh") * scale for boxes in (found, true))
        preds.append({"boxes": found, "labels": labels, "scores": scores[:, 0], "scale": scale})
        target.append({"boxes": true, "labels": labels, "scale": scale})
    return preds, target


def hints(preds, target, box_format="xywh", **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = fed(MeanAveragePrecision(box_format, **options), (preds, target)).compute()["map"].item()
    return figure, [str(warning.message) for warning in caught if "near zero" in str(warning.message)]


def spoiled(side, key, change):
    return [{**one, key: change(one[key], one.get("scale"))} for one in side]


MISTAKES = {
    "labels are too high by one": (0, "labels", lambda labels, _: labels + 1),
    "labels are too low by one": (0, "labels", lambda labels, _: labels - 1),
    "count the classes from 0": (1, "labels", lambda labels, _: 10 * labels + 10),
    "detections' boxes are corners": (0, "boxes", lambda boxes, _: box_convert(boxes, "xywh", "xyxy")),
    "true boxes are a centre": (1, "boxes", lambda boxes, _: box_convert(boxes, "xywh", "cxcywh")),
    "y before x": (0, "boxes", lambda boxes, _: boxes[:, [1, 0, 3, 2]]),
    "detections' boxes run from 0 to 1": (0, "boxes", lambda boxes, scale: boxes / scale),
    "true boxes run from 0 to 1": (1, "boxes", lambda boxes, scale: boxes / scale),
    "in pixels, and they are a centre": (0, "boxes", lambda boxes, scale: box_convert(boxes / scale, "xywh", "cxcywh")),
    "another scale": (0, "boxes", lambda boxes, scale: boxes / scale * 800),
}


@pytest.mark.parametrize("layout", ["xywh", "xyxy"])
@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_with_the_figure_that_it_hides(cause, layout):
    data, (side, key, change) = [*detector()], MISTAKES[cause]
    right, none = hints(*data)
    data[side] = spoiled(data[side], key, change)
    data = [spoiled(one, "boxes", lambda boxes, _: box_convert(boxes, "xywh", layout)) for one in data]
    figure, (hint,) = hints(*data, layout)
    assert cause in hint
    assert float(hint.split()[-1][:-1]) == pytest.approx(right, abs=0.1 if "about" in hint else 5e-4)
    assert (none, figure) == ([], MeanAveragePrecision(layout)(*data)["map"])


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_detector_gets_no_hint(seed):
    preds, target = detector(seed, noise=0.5)
    exact, _ = detector(seed)
    weak = [
        preds,
        preds[::-1],
        spoiled(exact, "labels", lambda labels, _: torch.zeros_like(labels)),
        spoiled(exact, "labels", lambda labels, _: torch.randint_like(labels, 10)),
        spoiled(exact, "boxes", lambda boxes, _: torch.cat([boxes[:, :2] - boxes[:, 2:] / 3, boxes[:, 2:] * 5 / 3], 1)),
    ]
    for side in weak:
        corners = [spoiled(one, "boxes", lambda boxes, _: box_convert(boxes, "xywh", "xyxy")) for one in (side, target)]
        for figure, said in (hints(side, target), hints(*corners, "xyxy")):
            assert figure < 0.1
            assert not said


@pytest.mark.parametrize("seed", range(3))
def test_nor_does_one_that_any_scale_would_flatter(seed):
    """With one object an image, a fit can lay nearly any box on it."""
    torch.manual_seed(seed)
    true = torch.cat([150 + 340 * torch.rand(60, 2), 100 + 200 * torch.rand(60, 2)], 1)
    biased = true + true[:, 2:].repeat(1, 2) * (0.1 * torch.randn(60, 4) + torch.tensor([0.3, 0.3, 0, 0]))
    for found in (biased, torch.tensor([25.0, 25, 30, 30]).expand(60, 4)):
        preds = [{"boxes": box[None], "labels": [0], "scores": torch.rand(1)} for box in found]
        figure, said = hints(preds, [{"boxes": box[None], "labels": [0]} for box in true], "cxcywh")
        assert figure < 0.1
        assert not said


def test_cocos_ids_against_counted_classes():
    preds, target = detector(classes=(12, 24, 40, 60, 79))
    ids = {12: 14, 24: 27, 40: 46, 60: 67, 79: 90}
    preds = spoiled(preds, "labels", lambda labels, _: [ids[label] for label in labels.tolist()])
    assert "count its classes from 0" in hints(preds, target)[1][0]


@pytest.mark.parametrize(("kind", "scene"), [("segm", mask_scene), ("keypoints", keypoint_scene)])
def test_labels_of_masks_and_keypoints_are_tried_too(kind, scene):
    _, target = scene(0)
    preds = [{**one, "labels": one["labels"] + 1, "scores": torch.ones(len(one["labels"]))} for one in target]
    assert "too high by one" in hints(preds, target, "xyxy", iou_type=kind)[1][0]


def test_a_training_step_looks_for_no_mistake():
    preds, target = detector(images=64)
    preds = spoiled(preds, "labels", lambda labels, _: labels + 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        MeanAveragePrecision("xywh")(preds[:63], target[:63])
    with pytest.warns(UserWarning, match="too high by one"):
        MeanAveragePrecision("xywh")(preds, target)


@pytest.mark.parametrize("like_mps", [False, True])
def test_all_of_it_on_an_accelerator(like_mps):
    preds, target = detector(images=8)
    data = spoiled(preds, "boxes", lambda boxes, scale: boxes / scale), target
    here = fed(MeanAveragePrecision("xywh"), (preds, target))
    with StandIn(like_mps=like_mps) as stand_in:
        there = partial(map_tensors, lambda tensor: send(tensor, stand_in.device))
        assert hints(*there(data)) == hints(*data)
        metric = fed(MeanAveragePrecision("xywh"), there((preds, target)))
        for method in ("errors", "score_thresholds", "confusions", "worst_images"):
            assert_same(getattr(metric, method)(), getattr(here, method)(), 1e-6)


@needs_data
def test_errors_on_real_data():
    data = load_coco(DATA / "coco100" / "ground_truth.json", DATA / "coco100" / "detections.json")
    assert_same(fed(MeanAveragePrecision(), data).errors(), error_reference.errors(*data), 1e-12)
