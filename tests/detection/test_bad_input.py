import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torchvision.tv_tensors import BoundingBoxes

from tests.detection.reference import B, image
from tests.laws.table import fake_cuda_works
from torchmetrics_lite.detection import DetectionConfusionMatrix, MeanAveragePrecision, box_convert, box_iou, nms

NAN = float("nan")
GOOD = image([B], scores=[0.5])


@pytest.mark.parametrize(
    ("pred", "target", "message"),
    [
        (image([B, [0, NAN, 1, 1]], scores=[1.0, 1]), GOOD, r'image 1 .*`preds` .*nan.* "boxes"\[1\]'),
        (GOOD, image([[0, 0, float("inf"), 1]], image_id=77), r"image 1 .*image_id 77.*`target`.*finite"),
        (image([B], scores=[NAN]), GOOD, r'image 1 .*"scores"\[0\].*NaN'),
        (GOOD, image([[30, 40, 10, 10]]), r"image 1 .*x2 < x1.*`box_format`"),
        (GOOD, image([B], area=[-1.0]), r'image 1 .*"area"'),
        (image([B, B], scores=[0.5]), GOOD, r'image 1 .*2 boxes.*"scores" has shape \[1\]'),
        (image([], scores=[0.5]), GOOD, r'image 1 .*0 boxes.*"scores"'),
        (GOOD, image([B], iscrowd=[0, 0], image_id=77), r'image 1 .*image_id 77.*"iscrowd"'),
        (image([B]), GOOD, r'image 1 .*no "scores"'),
        ({**GOOD, "scores": torch.ones(1, 1)}, GOOD, r'image 1 .*"scores" has shape \[1, 1\]'),
        ({**GOOD, "boxes": torch.ones(1, 5)}, GOOD, r"image 1 .*\[1, 5\]"),
        ({**GOOD, "labels": torch.ones(1)}, GOOD, r"image 1 .*not integers"),
        (GOOD, image([B], image_id=1.5), r"image_id.*target\[1\].*whole number"),
        (GOOD, image([B], image_id=torch.tensor(2.0**25)), r"too large for a float"),
        (GOOD, image([B], image_id=torch.tensor(2.0**24 + 1)), r"too large for a float"),
        (GOOD, image([B], image_id=torch.tensor(257, dtype=torch.bfloat16)), r"too large for a float"),
        (GOOD, image([B], image_id=np.float16(2049)), r"too large for a float"),
        (GOOD, image([B], iscrowd=[NAN]), r'image 1 .*"iscrowd" holds NaN'),
        (torch.ones(1, 6), GOOD, r"preds\[1\]` must be a dict"),
    ],
)
def test_the_image_is_named_and_nothing_is_lost(pred, target, message):
    metric = MeanAveragePrecision()
    metric.update([GOOD], [GOOD])
    with pytest.raises(ValueError, match=f"MeanAveragePrecision.*{message}"):
        metric.update([image([], scores=[]), pred], [GOOD, target])
    assert metric.compute()["map"] == 1


def test_a_fault_that_had_to_wait_names_the_image_too():
    metric = MeanAveragePrecision(validate_args=False)
    metric.update([GOOD] * 2, [GOOD] * 2)
    metric.update([image([B, B], scores=[0.5, NAN])], [image([B], image_id=9)])
    metric.validate_args = True
    with pytest.raises(ValueError, match=r'image 2 of all seen \(image_id 9\), `preds` has nan at "scores"\[1\]'):
        metric.compute()
    metric.validate_args = False
    with pytest.warns(UserWarning, match="left out"):
        assert metric.compute()["map"] == 1


def test_negative_sizes_and_labels_out_of_range():
    with pytest.raises(ValueError, match=r"negative width.*box_format"):
        MeanAveragePrecision("xywh").update([GOOD], [image([[5, 5, -1, 1]])])
    with pytest.raises(ValueError, match=r"image 0 .*`num_classes` 3"):
        DetectionConfusionMatrix(3).update([GOOD], [image([B], [3])])


def test_float_flags_are_read_unless_one_is_nan():
    assert MeanAveragePrecision()([GOOD] * 2, [image([B], iscrowd=[flag]) for flag in (0.0, 1.0)])["map"] == 1
    with pytest.raises(ValueError, match=r'image 1 .*"difficult" holds NaN'):
        MeanAveragePrecision()([GOOD] * 2, [image([B], difficult=[flag]) for flag in (0.0, NAN)])


def test_boxes_that_know_their_format_are_not_read_as_another():
    boxes = BoundingBoxes([[10.0, 10, 30, 30]], format="XYWH", canvas_size=(99, 99))  # valid as corners too
    marked = [{**GOOD, "boxes": boxes}]
    for call in (
        lambda: MeanAveragePrecision()([GOOD], marked),
        lambda: box_iou(GOOD["boxes"], boxes),
        lambda: box_convert(boxes, "xyxy", "cxcywh"),
        lambda: nms(boxes, GOOD["scores"], 0.5),
    ):
        with pytest.raises(ValueError, match="marked as 'xywh' but would be read as 'xyxy'"):
            call()
    assert MeanAveragePrecision("xywh")(marked, marked)["map_small"] == box_iou(boxes, boxes, "xywh") == 1
    converted = [{**GOOD, "boxes": box_convert(boxes, "xywh", "xyxy")}]
    assert MeanAveragePrecision()([image([[10, 10, 40, 40]], scores=[0.5])], converted)["map"] == 1


def test_empty_boxes_and_infinite_scores_are_valid():
    preds = [image([B, [5, 5, 5, 5]], scores=[float("inf"), -float("inf")])]
    assert MeanAveragePrecision()(preds, [image([B, [5, 5, 5, 5]])])["mar_100"] == 0.5


def test_targets_may_stay_on_the_host():
    with FakeTensorMode():
        if not fake_cuda_works():
            pytest.skip("this torch has no fake CUDA tensors without a driver")
        found = {key: torch.empty(value.shape, dtype=value.dtype, device="cuda") for key, value in GOOD.items()}
        true = {"boxes": torch.empty(2, 4), "labels": torch.empty(2, dtype=torch.int64), "image_id": 3}
        metric = MeanAveragePrecision()
        metric.update([found], [true])
        assert metric.device.type == "cuda"


@pytest.mark.parametrize(
    "options",
    [
        {"iou_type": "masks"},
        {"iou_type": ("bbox", "bbox")},
        {"box_format": "yolo"},
        {"protocol": "open images"},
        {"protocol": "lvis", "iou_type": "keypoints"},
        {"average": "micro", "protocol": "lvis"},
        {"area_ranges": {"tiny": (0, 9)}, "protocol": "voc"},
        *({"area_ranges": {"tiny": bounds}} for bounds in (9, (0, 1, 2), (-1, 9), (9, 1), (0, float("nan")), "09")),
        *({"area_ranges": {name: (0, 9)}} for name in (1, "", "50", "iou75", "per_class", "rare")),
        {"area_ranges": [(0, 9)]},
        {"iou_thresholds": [50]},
        {"iou_thresholds": 0.5},
        {"max_detection_thresholds": [0]},
        {"rec_thresholds": [0.5], "protocol": "voc"},
        {"average": "weighted"},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        MeanAveragePrecision(**options)


def test_a_matrix_too_large_is_refused():
    with pytest.raises(ValueError, match="too large"):
        DetectionConfusionMatrix(10**6)
