from collections import Counter

import pytest

from tests.detection import error_reference
from tests.detection.lvis_reference import lvis_scene
from tests.detection.reference import B, image, random_scene
from tests.detection.shapes import keypoint_scene, mask_scene
from tests.laws.table import fed
from torchmetrics_lite.detection import MeanAveragePrecision

FAR, LOOSE = [50, 50, 60, 60], [50, 50, 60, 53]


def rows_of(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def test_by_hand():
    crowd, lone = [100, 100, 200, 200], [300, 0, 310, 10]
    preds = [image([B, B, LOOSE, crowd], [7] * 4, scores=[0.25, 0.5, 0.75, 1]), image([], scores=[])]
    target = [image([FAR, crowd, B], [7] * 3, iscrowd=[0, 1, 0], image_id="b"), image([lone], [3], image_id="a")]
    table = fed(MeanAveragePrecision(), (preds, target)).matches()
    assert [*table] == ["image", "image_id", "class", "box", "score", "outcome", "error", "detection", "object"]
    assert [*zip(*table.values(), strict=True)] == [
        (0, "b", 7, B, 0.25, "false_alarm", "duplicate", 0, None),
        (0, "b", 7, B, 0.5, "hit", None, 1, 2),
        (0, "b", 7, LOOSE, 0.75, "false_alarm", "location", 2, 0),
        (0, "b", 7, crowd, 1, "ignored", None, 3, None),
        (0, "b", 7, FAR, None, "miss", None, None, 0),
        (1, "a", 3, lone, None, "miss", "missed", None, 0),
    ]


@pytest.mark.parametrize("seed", range(4))
def test_each_detection_is_judged_as_by_a_plain_loop(seed):
    scene = random_scene(seed)
    rows = rows_of(fed(MeanAveragePrecision(), scene).matches())
    detections, objects = error_reference.judged(*scene)
    judged = {(row["image"], row["detection"]): row for row in rows if row["outcome"] in ("hit", "false_alarm")}
    assert {key: row["error"] or "right" for key, row in judged.items()} == {
        (one["image"], one["row"]): one["kind"] for one in detections
    }
    misses = [(row["image"], row["box"], row["error"]) for row in rows if row["outcome"] == "miss"]
    unfound = [one for one in objects if "by" not in one]
    assert misses == [(one["image"], one["boxes"], None if "lead" in one else "missed") for one in unfound]


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (random_scene, {"average": "micro", "max_detection_thresholds": [3]}),
        (random_scene, {"protocol": "voc"}),
        (random_scene, {"box_format": "xywh"}),
        (lvis_scene, {"protocol": "lvis"}),
        (lambda seed: mask_scene(seed, side=32), {"iou_type": ("bbox", "segm")}),
        (lambda seed: mask_scene(seed, side=32), {"iou_type": "segm"}),
        (keypoint_scene, {"iou_type": "keypoints"}),
    ],
)
def test_the_rows_are_the_inputs_and_add_up_to_the_other_findings(make, options):
    preds, target = make(1)
    metric = fed(MeanAveragePrecision(**options), (preds, target))
    table, errors = metric.matches(), metric.errors()
    kinds = Counter(table["error"])
    assert [kinds[kind] for kind in error_reference.KINDS] == [errors[f"{k}_count"] for k in error_reference.KINDS]
    assert len(table["image"]) - table["outcome"].count("miss") == sum(len(one["labels"]) for one in preds)
    for row in rows_of(table):
        side, place = (target, row["object"]) if row["outcome"] == "miss" else (preds, row["detection"])
        given = side[row["image"]]
        assert row["class"] == given["labels"][place]
        assert row["box"] == (given["boxes"][place].tolist() if "bbox" in metric.iou_type else None)
    table = metric.matches(score_threshold=0.5)
    counts = Counter(zip(table["image"], table["outcome"], strict=True))
    for one in metric.worst_images(score_threshold=0.5):
        own = [counts[one["index"], outcome] for outcome in ("hit", "miss", "false_alarm")]
        assert own == [one["found"], one["missed"], one["false_alarms"]]


@pytest.mark.filterwarnings("ignore:.*left out")
def test_places_hold_where_a_bad_box_is_left_out():
    bad = [9, 9, 0, 0]
    table = fed(
        MeanAveragePrecision(validate_args=False), ([image([bad, B], scores=[1, 1])], [image([bad, B])])
    ).matches()
    assert (table["detection"], table["object"], table["outcome"]) == ([1], [1], ["hit"])


def test_nothing_gives_empty_columns():
    assert not any(fed(MeanAveragePrecision(), ([image([], scores=[])], [image([])])).matches().values())
