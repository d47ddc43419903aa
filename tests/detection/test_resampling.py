"""mAP under a number of copies of each image equals that of the images repeated so often."""

import math

import pytest
import torch

from tests.detection.lvis_reference import lvis_scene
from tests.detection.reference import B, coco_figures, image, random_scene
from tests.detection.shapes import keypoint_scene, mask_scene
from tests.laws.table import assert_same, fed
from torchmetrics_lite.detection import MeanAveragePrecision
from torchmetrics_lite.detection.evaluation import resampling

pytestmark = pytest.mark.filterwarnings("ignore")
FAR = [50, 50, 60, 60]


def resampled(scene, copies, **options):
    metric = fed(MeanAveragePrecision(**options), scene)
    figures = metric._reweighted(metric.checked_statistic())(torch.as_tensor(copies).double())
    return {key: value.nan_to_num(-1) for key, value in figures.items()}


def repeated(scene, copies):
    places = torch.repeat_interleave(torch.as_tensor(copies)).tolist()
    return [[side[place] for place in places] for side in scene]


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (random_scene, {}),
        (random_scene, {"average": "micro"}),
        (random_scene, {"protocol": "voc"}),
        (random_scene, {"protocol": "voc07", "iou_thresholds": [0.75, 0.3, 0.5]}),
        (random_scene, {"max_detection_thresholds": [1, 2], "rec_thresholds": [1, 0.3, 0]}),
        (random_scene, {"area_ranges": {"tiny": (0, 500)}}),
        (lvis_scene, {"protocol": "lvis", "max_detection_thresholds": [3, 7]}),
        (lambda seed: mask_scene(seed, side=32), {"iou_type": ("bbox", "segm")}),
        (keypoint_scene, {"iou_type": "keypoints"}),
    ],
)
def test_it_equals_the_repeated_images(make, options, monkeypatch):
    monkeypatch.setattr(resampling, "_MOST_VALUES", 300)
    for seed in range(2):
        scene, copies = make(seed), torch.randint(4, (3, 8), generator=torch.Generator().manual_seed(seed))
        figures = resampled(scene, copies, class_metrics=True, **options)
        classes = figures.pop("classes")
        for row, counts in enumerate(copies):
            expected = fed(MeanAveragePrecision(class_metrics=True, **options), repeated(scene, counts)).compute()
            present = torch.isin(classes, expected.pop("classes"))
            own = {
                key: value[row, present].squeeze() if value.ndim > 1 else value[row] for key, value in figures.items()
            }
            assert_same(own, expected, 1e-12)


def test_it_equals_pycocotools():
    scene, copies = random_scene(7), [3, 0, 1, 2, 0, 1, 5, 1]
    figures, expected = resampled(scene, [copies]), coco_figures(*repeated(scene, copies))
    assert_same({key: figures[key][0] for key in expected}, expected, 1e-12)


def test_one_copy_of_an_image_ranks_before_the_next():
    """Hit, false alarm, hit, false alarm: the precisions are 1 and 2/3."""
    scene = [image([B, FAR], scores=[0.5, 0.5])], [image([B])]
    assert_same(resampled(scene, [[1], [2], [0]], protocol="voc")["map"], [1, 5 / 6, -1], 1e-12)


def test_weights_are_in_order_of_arrival_and_ties_in_order_of_id():
    hit, wrong = image([B], scores=[0.5]), image([FAR], scores=[0.5])
    scene = [hit, wrong, hit], [image([B], image_id=2), image([], image_id=1), image([B], image_id=2)]
    assert_same(resampled(scene, [[1, 3, 9]], protocol="voc")["map"], [1 / 4], 1e-12)


@pytest.mark.parametrize(("found", "true", "value"), [([], [], -1), ([B], [], -1), ([], [B], 0)])
def test_an_empty_side(found, true, value):
    scene = [image(found, scores=[math.pi] * len(found))], [image(true)]
    assert resampled(scene, [[2], [0]], class_metrics=True)["map"].tolist() == [value, -1]
