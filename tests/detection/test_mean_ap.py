import json

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.detection import reference
from tests.detection.reference import DATA, KEYS, B, as_coco, image, needs_data, pycocotools_eval, random_scene
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.detection import box_convert, load_coco
from torchmetrics_lite.detection.mean_ap import MeanAveragePrecision
from torchmetrics_lite.kernels.boxes import candidates

FAR = [50, 50, 60, 60]


def evaluate(preds, target, **options):
    metric = MeanAveragePrecision(**options)
    for start in range(0, len(preds), 3):
        metric.update(preds[start : start + 3], target[start : start + 3])
    return metric.compute()


def assert_exact(ours, expected):
    assert np.shape(ours) == np.shape(expected)
    assert_allclose(ours.cpu() if torch.is_tensor(ours) else ours, expected, rtol=0, atol=1e-12)


def assert_arrays(result, evaluator):
    for key in ("precision", "recall", "scores"):
        assert_exact(result[key], evaluator.eval[key])


@pytest.mark.parametrize("seed", range(24))
def test_it_equals_pycocotools(seed, backend, device):
    scene = random_scene(seed, most=330, classes=(0, 3)) if seed % 6 == 0 else random_scene(seed)
    theirs = pycocotools_eval(*as_coco(*scene))
    result = evaluate(*map_tensors(lambda x: x.to(device), scene), extended_summary=True, class_metrics=True)
    assert_exact([result[key].item() for key in KEYS], theirs.stats)
    assert_arrays(result, theirs)
    assert_exact(result["map_per_class"], theirs.eval["precision"][..., 0, -1].mean((0, 1)))
    assert_exact(result["map_50_per_class"], theirs.eval["precision"][0, ..., 0, -1].mean(0))
    assert_exact(result["mar_100_per_class"], theirs.eval["recall"][..., 0, -1].mean(0))
    assert result["classes"].tolist() == list(theirs.params.catIds)
    assert result["ious"].keys() == theirs.ious.keys()
    for key, matrix in theirs.ious.items():
        assert_exact(result["ious"][key], matrix)
    assert MeanAveragePrecision().summary(dict(zip(KEYS, theirs.stats, strict=True))) == theirs.printed


@pytest.mark.parametrize("ious", [[0.75, 0.0, 1.0, 0.3, 0.3], np.linspace(0.01, 0.99, 70).tolist()], ids=len)
def test_any_thresholds_and_limits(ious, backend, monkeypatch):
    monkeypatch.setattr(candidates, "tile_size", lambda _: 40)
    scene, recalls, limits = random_scene(50, images=5, most=30), [0, 0.1, 1 / 3, 0.7, 1], [2, 3, 5, 8]
    options = {"iou_thresholds": ious, "rec_thresholds": recalls, "max_detection_thresholds": limits[::-1]}
    result = evaluate(*scene, extended_summary=True, **options)
    theirs = pycocotools_eval(*as_coco(*scene), iouThrs=np.array(ious), recThrs=recalls, maxDets=limits)
    assert_arrays(result, theirs)
    assert_exact(result["map"], theirs.eval["precision"][..., 0, -1].mean())
    assert_exact(result["mar_3"], theirs.eval["recall"][..., 0, 1].mean())


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
def test_boxes_from_files_round_as_in_pycocotools(box_format):
    truth, results = as_coco(*random_scene(3, images=30))
    for record in truth["annotations"] + results:  # IoUs on a threshold now fall on either side of it by rounding
        record["bbox"] = [value * 0.1 + 0.7 * (place < 2) for place, value in enumerate(record["bbox"])]
    result = evaluate(*load_coco(truth, results, box_format=box_format), box_format=box_format, extended_summary=True)
    assert_arrays(result, pycocotools_eval(truth, results))


def test_micro_pools_the_classes_but_not_the_figures_per_class():
    scene = random_scene(1)
    pooled = [[{**one, "labels": one["labels"] * 0} for one in side] for side in scene]
    result = evaluate(*scene, average="micro", class_metrics=True)
    assert_exact([result[key] for key in KEYS], list(reference.coco_figures(*pooled).values()))
    assert_exact(result["map_per_class"], evaluate(*scene, class_metrics=True)["map_per_class"])


@pytest.mark.parametrize("protocol", ["voc", "voc07"])
@pytest.mark.parametrize("seed", range(8))
def test_voc_follows_the_plain_loop(seed, protocol, backend):
    scene = random_scene(seed, most=330, classes=(0, 3)) if seed == 0 else random_scene(seed)
    if seed % 2:  # small boxes, where the extra pixel makes ties and exact halves
        scene = [[{**one, "boxes": one["boxes"] // 16} for one in side] for side in scene]
    expected = reference.voc_ap(*scene, eleven_points=protocol == "voc07")
    result = evaluate(*scene, protocol=protocol, class_metrics=True)
    assert_exact(result["map_per_class"], [expected.get(label, -1) for label in result["classes"].tolist()])
    assert_exact(result["map"], np.mean(list(expected.values())))


def test_voc_has_no_limit_unless_one_is_given():
    preds, target = [image([FAR] * 199 + [B], scores=[0.9] * 199 + [0.1])], [image([B])]
    assert_exact(evaluate(preds, target, protocol="voc")["map"], 1 / 200)
    assert evaluate(preds, target, protocol="voc", max_detection_thresholds=[100])["map"] == 0


@needs_data
@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
def test_published_coco_figures(box_format, backend):
    files = DATA / "coco100" / "ground_truth.json", DATA / "coco100" / "detections.json"
    result = evaluate(*load_coco(*files, box_format=box_format), box_format=box_format)
    expected = [0.5045806987249628, 0.6969727247299577, 0.5729816669904824, 0.5856257209410443, 0.5193996948036719]
    expected += [0.5013978986347466, 0.38681277964578054, 0.5936795762842003, 0.595352982877607, 0.6398109626113442]
    assert_exact([result[key] for key in KEYS], [*expected, 0.5664205978994309, 0.5642905982905982])


@needs_data
def test_published_voc_figures(backend):
    names, preds, target = {}, [], []
    for path in sorted((DATA / "indoor85" / "ground-truth").iterdir()):
        for side, file in ((target, path), (preds, path.parents[1] / "detection-results" / path.name)):
            lines = [line.split() for line in file.read_text().splitlines() if line.strip()] if file.exists() else []
            labels = [names.setdefault(line[0], len(names)) for line in lines]
            boxes = [[*map(json.loads, line[-4:])] for line in lines]
            side.append(image(boxes, labels, **{"scores": [float(line[1]) for line in lines]} if side is preds else {}))
    result = evaluate(preds, target, protocol="voc", class_metrics=True)
    assert_exact(result["map"], 0.31047718500906324)
    assert [round(100 * result["map_per_class"][names[n]].item(), 2) for n in ("bed", "chair", "doll")] == [
        85.94,
        53.84,
        0,
    ]
    assert_exact(evaluate(preds, target)["map"], 0.14929763025635565)


@pytest.mark.parametrize("limits", [[1, 10, 300], [300]])
def test_a_perfect_box_under_other_limits(limits):
    result = evaluate([image([B], scores=[0.5])], [image([B])], max_detection_thresholds=limits)
    assert result["map"] == result["mar_300"] == 1


def test_the_grids_are_numpys():
    assert_exact(evaluate([image([[0, 0, 10, 6]], scores=[0.5])], [image([B])])["map"], 0.3)
    boxes = [[20 * k, 0, 20 * k + 10, 10] for k in range(10)]
    assert_exact(evaluate([image(boxes[:7], scores=[0.5] * 7)], [image(boxes)])["map"], 70 / 101)


@pytest.mark.parametrize("protocol", ["coco", "voc", "voc07"])
def test_an_empty_side(protocol, backend):
    none, one = image([], scores=[]), image([B], scores=[0.5])
    for preds, target, expected in [(none, one, 0), (one, none, -1), (none, none, -1)]:
        assert (
            evaluate([preds], [target], protocol=protocol, extended_summary=True, class_metrics=True)["map"] == expected
        )


@pytest.mark.parametrize("spell", [int, str, float, np.int32, torch.tensor, lambda value: torch.tensor([value])])
def test_image_ids_break_ties_and_count_once(spell):
    preds = [image([B], scores=[0.5]), image([B], scores=[0.5])]
    for hit, miss, expected in [(9, 10, 1.0), (10, 9, 0.5)]:
        target = [image([B], image_id=spell(hit)), image([], image_id=spell(miss))]
        assert evaluate(preds, target)["map"] == evaluate(preds, target[::-1])["map"] == expected
        assert evaluate(preds * 3, target * 3)["map"] == expected


def test_text_ids_count_once_beside_images_without_any():
    hit, miss = image([B], scores=[0.9]), image([FAR], scores=[0.1])
    target = [image([B], image_id="a.jpg"), image([B]), image([B], image_id="a.jpg"), image([B], image_id="b.jpg")]
    assert_exact(evaluate([hit, miss, hit, miss], target)["mar_100"], 1 / 3)


@pytest.mark.parametrize("other", [[FAR], [B, B]])
def test_different_images_under_one_id_all_count(other):
    """As when two data sets are joined. The last image is the sampler's padding, and the blank ones differ."""
    preds = [image([B], scores=[score]) for score in (0.5, 0.4, 0.9, 0.8, 0.5)]
    target = [image(boxes, image_id=number) for boxes, number in (([B], 4), (other, 4), ([], 5), ([], 5), ([B], 4))]
    assert_exact(
        [evaluate(preds, target)[key] for key in KEYS],
        [*reference.coco_figures(preds[:4], [image([B]), image(other), image([]), image([])]).values()],
    )


def test_sparse_and_huge_class_ids():
    scene, ids = random_scene(2), torch.tensor([-7, 0, 0, 2**62, 0, 0, 0, 2**62 + 1])
    renamed = [[{**one, "labels": ids[one["labels"]]} for one in side] for side in scene]
    for side in renamed:  # empty float tensors must not turn the labels into floats
        side.insert(0, {key: torch.tensor([]) for key in side[0]})
    result = evaluate(*renamed, class_metrics=True)
    assert result["classes"].tolist() == [-7, 2**62, 2**62 + 1]
    assert_exact(result["map_per_class"], evaluate(*scene, class_metrics=True)["map_per_class"])


def test_optional_columns_may_differ_between_images():
    preds, target = random_scene(4)
    target = [{k: v for k, v in one.items() if k != ("area", "iscrowd", "")[i % 3]} for i, one in enumerate(target)]
    assert_exact([evaluate(preds, target)[key] for key in KEYS], list(reference.coco_figures(preds, target).values()))


def test_mixed_types_arrays_and_formats():
    preds, target = random_scene(5)
    expected = evaluate(preds, target)["map"]
    types = [torch.float16, torch.int16, torch.float32]
    mixed = [{**one, "boxes": one["boxes"].to(types[i % 3])} for i, one in enumerate(target)]
    assert evaluate(map_tensors(torch.Tensor.numpy, preds), mixed)["map"] == expected
    narrow = [{**one, "scores": one["scores"].float()} for one in preds[:3]]  # stored as they come, beside float64
    assert evaluate(narrow + preds[3:], target)["map"] == expected
    centred = [
        [{**one, "boxes": box_convert(one["boxes"], "xyxy", "cxcywh")} for one in side] for side in (preds, target)
    ]
    assert evaluate(*centred, box_format="cxcywh")["map"] == expected
