import json

import numpy as np
import pytest
import torch
import torchmetrics

from tests.detection.reference import DATA, KEYS, needs_data, pycocotools_eval
from tests.detection.shapes import as_coco_shapes, keypoint_scene, mask_scene
from tests.laws.table import assert_same, fed
from torchmetrics_lite.detection import MeanAveragePrecision, load_coco
from torchmetrics_lite.detection.inputs.run_lengths import RunLengthMasks
from torchmetrics_lite.kernels.masks.dense import count_pixels

SCENES = {"segm": mask_scene, "keypoints": keypoint_scene}
FIGURES = {"segm": KEYS, "keypoints": [*KEYS[:3], *KEYS[4:6], "mar_20", "mar_iou50", "mar_iou75", *KEYS[10:]]}


def changed(side, key, change):
    return [{**one, key: change(one[key])} for one in side]


def without(side, *keys):
    return [{key: value for key, value in one.items() if key not in keys} for one in side]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", SCENES)
def test_it_equals_pycocotools_from_tensors_and_from_files(kind, seed):
    preds, target = SCENES[kind](seed, most=(12, 70)[seed % 2], classes=(0, 3, 7)[: 1 + seed % 3])
    expected = pycocotools_eval(*as_coco_shapes(preds, target), kind)
    metric = MeanAveragePrecision(iou_type=kind, extended_summary=True)
    result = fed(metric, (without(preds[:3], "boxes"), target[:3]), (preds[3:], target[3:])).compute()
    assert_same([result[key] for key in FIGURES[kind]], expected.stats, 1e-12)
    for key in ("precision", "recall", "scores"):
        assert_same(result[key], expected.eval[key], 1e-12)
    assert seed or metric.summary(result) == expected.printed  # elsewhere a figure lies on a border of rounding

    files = as_coco_shapes(preds, target, boxed=seed % 4 < 2)
    result = MeanAveragePrecision(iou_type=kind)(*load_coco(*files, iou_type=kind))
    assert_same([result[key] for key in FIGURES[kind]], pycocotools_eval(*files, kind).stats, 1e-12)


@needs_data
def test_the_published_mask_figures():
    files = [DATA / "coco100" / name for name in ("ground_truth.json", "masks.json")]
    result = MeanAveragePrecision(iou_type="segm")(*load_coco(*files, iou_type="segm"))
    expected = pycocotools_eval(*(json.loads(file.read_text()) for file in files), "segm").stats
    assert_same([result[key] for key in KEYS], expected, 1e-12)
    assert_same(result["map"], 0.3195452758576433, 1e-12)


@pytest.mark.parametrize("options", [{"class_metrics": True}, {"average": "micro"}])
@pytest.mark.parametrize("kind", ["segm", ("bbox", "segm")])
def test_it_has_torchmetrics_keys_and_values(kind, options):
    preds, target = mask_scene(3)
    preds, target = zip(*(pair for pair in zip(preds, target, strict=True) if len(pair[1]["labels"])), strict=True)
    data = list(preds), without(target, "area")
    grids = {"iou_thresholds": [0.5, 0.75], "rec_thresholds": [step / 16 for step in range(17)]}  # exact in float32
    ours, theirs = (
        cls(iou_type=kind, **grids, **options)(*data)
        for cls in (MeanAveragePrecision, torchmetrics.detection.MeanAveragePrecision)
    )
    prefixes = [""] if kind == "segm" else ["bbox_", "segm_"]
    for prefix in prefixes if options.get("class_metrics") else ():  # the one figure that torchmetrics lacks
        assert ours.pop(f"{prefix}map_50_per_class").shape == theirs["classes"].shape
    assert_same(ours, theirs, 1e-6)


def test_a_false_alarm_counts_on_an_image_with_no_mask():
    one = {"masks": torch.ones(1, 8, 8, dtype=torch.bool), "labels": torch.tensor([0])}
    preds = [{**one, "scores": torch.tensor([score])} for score in (0.5, 0.9)]
    target = [one, {key: value[:0] for key, value in one.items()}]
    assert MeanAveragePrecision(iou_type="segm")(preds, target)["map"] == 0.5
    assert torchmetrics.detection.MeanAveragePrecision(iou_type="segm")(preds, target)["map"] == 1


def test_masks_of_every_form_give_one_value():
    preds, target = mask_scene(1, side=32)
    expected = MeanAveragePrecision(iou_type="segm")(preds, target)
    forms = [
        lambda masks: masks.to(torch.uint8) * 255,
        lambda masks: masks.long() * 256,
        lambda masks: np.asfortranarray(masks.numpy()),
        lambda masks: torch.where(masks, 0.75, 0.5)[:, None].bfloat16().requires_grad_(),
        lambda masks: masks * 1.3 - 0.15,  # as after a bicubic resize
        lambda masks: masks if len(masks) else [],
        RunLengthMasks.from_dense,
    ]
    for form in forms:
        for data in (
            (changed(preds, "masks", form), target),
            [changed(side, "masks", form) for side in (preds, target)],
        ):
            assert_same(MeanAveragePrecision(iou_type="segm")(*data), expected, 0)
    records = iter(as_coco_shapes(preds, target)[1])
    encoded = changed(preds, "masks", lambda masks: [next(records)["segmentation"] for _ in masks])
    assert_same(MeanAveragePrecision(iou_type="segm")(encoded, target), expected, 0)


def test_pixels_are_counted_exactly(backend):
    found, true = torch.rand(5, 300_007) < 0.9, torch.rand(3, 300_007) < 0.9
    true[1], true[2, :200_000] = False, False
    with torch.autocast("cpu", torch.bfloat16):
        counts = count_pixels(found, true)
    assert_same(counts, [(found[:, None] & true).sum(2), found.sum(1), true.sum(1)], 0)


def test_the_state_does_not_grow_with_the_masks():
    def size(side):
        metric = fed(MeanAveragePrecision(iou_type="segm"), mask_scene(0, side=side))
        return sum(tensor.numel() for tensor in metric.state_dict().values())

    assert size(16) == size(256)


def test_another_skeleton_and_a_scale_from_the_box():
    preds, target = keypoint_scene(2, points=3)
    sigmas, target = [0.05, 0.1, 0.2], without(target, "area")
    expected = pycocotools_eval(*as_coco_shapes(preds, target), "keypoints", kpt_oks_sigmas=np.array(sigmas))
    metric = MeanAveragePrecision(iou_type="keypoints", keypoint_sigmas=sigmas)
    for form in (lambda points: points, lambda points: points[..., :2], lambda points: points.flatten(1)):
        result = metric(changed(preds, "keypoints", form), target)
        assert_same([result[key] for key in FIGURES["keypoints"]], expected.stats, 1e-12)
    assert result["map_small"] == result["mar_small"] == -1


def test_a_point_that_is_not_labelled_may_be_nan():
    preds, target = keypoint_scene(4)
    blanked = changed(
        target, "keypoints", lambda points: points.where((points[..., 2:] > 0) | (torch.arange(3) == 2), torch.nan)
    )
    assert_same(*(MeanAveragePrecision(iou_type="keypoints")(preds, side) for side in (blanked, target)), 0)


@pytest.mark.parametrize(
    ("kind", "spoil", "message"),
    [
        ("segm", lambda p, t: (without(p, "masks"), t), 'no "masks"'),
        ("segm", lambda p, t: (changed(p, "masks", lambda m: m[:, :28, :28]), t), "Resize"),
        ("segm", lambda p, t: (p, changed(t, "masks", lambda m: m[1:])), "a mask for each object"),
        ("segm", lambda p, t: (p, changed(t, "masks", lambda m: m.any(0))), "a mask for each object"),
        ("segm", lambda p, t: (changed(p, "masks", lambda m: m * 6.0 - 3), t), r'"masks"\[0\].*masks > 0'),
        ("segm", lambda p, t: (changed(p, "masks", lambda m: m * torch.nan), t), "probabilities"),
        ("keypoints", lambda p, t: (changed(p, "keypoints", lambda k: k[:, :5]), t), "keypoint_sigmas"),
        ("keypoints", lambda p, t: (p, changed(t, "keypoints", lambda k: k[..., :2])), "visibility"),
        ("keypoints", lambda p, t: (changed(p, "keypoints", lambda k: k / 0), t), r'"keypoints"\[0\].*finite'),
        ("keypoints", lambda p, t: (p, without(t, "area", "boxes")), "neither"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(kind, spoil, message):
    data = SCENES[kind](0)
    metric = fed(MeanAveragePrecision(iou_type=kind), data)
    before = metric.compute()
    with pytest.raises(ValueError, match=message):
        metric.update(*spoil(*data))
    assert_same(metric.compute(), before, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"iou_type": "mask"},
        {"iou_type": ("bbox", "keypoints")},
        {"keypoint_sigmas": [0.1]},
        {"iou_type": "keypoints", "keypoint_sigmas": [0.1, 0]},
        {"iou_type": "keypoints", "protocol": "voc"},
    ],
)
def test_options_that_do_not_fit_are_refused(options):
    with pytest.raises(ValueError, match=[*options][-1]):
        MeanAveragePrecision(**options)
