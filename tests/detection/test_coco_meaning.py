"""What COCO's files mean: which image and class a result names, what tools export, and what cannot be scored."""

import json
import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.detection.reference import KEYS, coco_objects, pycocotools_eval
from torchmetrics_lite.detection import COCOeval, MeanAveragePrecision, load_coco

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def files(names=("a.jpg", "b.jpg", "c.jpg"), classes=("cat", "dog", "café"), first=1):
    """Each image has an object of its own class in its own place, and a perfect result."""
    images = [{"id": n, "file_name": name, "height": 200, "width": 900} for n, name in enumerate(names, first)]
    boxes = [
        {"image_id": first + n, "category_id": 1 + n % len(classes), "bbox": [50 * n, 10, 40, 40]}
        for n in range(len(names))
    ]
    annotations = [{**box, "id": n, "area": 1600, "iscrowd": 0} for n, box in enumerate(boxes, 1)]
    categories = [{"id": n, "name": name} for n, name in enumerate(classes, 1)]
    truth = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    return truth, [{**box, "score": 0.9} for box in boxes]


def figures(truth, results, iou_type="bbox", **options):
    return MeanAveragePrecision(iou_type=iou_type)(*load_coco(truth, results, iou_type=iou_type, **options))


def score(*sources, **options):
    return figures(*sources, **options)["map"]


def changed(records, key, values):
    return [{**record, key: value} for record, value in zip(records, values, strict=True)]


def whole_file(truth, results, image_ids=(3, 1, 2), class_ids=(1, 2, 3)):
    """The results with lists of their own, numbered anew."""
    annotations = changed(changed(results, "image_id", image_ids), "category_id", class_ids)
    lists = {
        "images": changed(truth["images"], "id", image_ids),
        "categories": changed(truth["categories"], "id", class_ids),
    }
    return {**lists, "annotations": changed(annotations, "id", (1, 2, 3))}


def saved(folder, *contents):
    for place, content in enumerate(contents):
        (folder / f"{place}.json").write_text(json.dumps(content))
    return [folder / f"{place}.json" for place in range(len(contents))]


# The defaults give pycocotools' figures


def halves():
    """Boxes of half the true height at tenths of a pixel, so that rounding decides each match at IoU 0.5."""
    truth, results = files([f"{n}x.jpg" for n in range(60)], ["cat"])
    for true, found, box in zip(
        truth["annotations"], results, np.random.default_rng(0).integers(50, 900, (60, 4)) / 10, strict=True
    ):
        true["bbox"], found["bbox"] = box.tolist(), [*box[:3].tolist(), box[3].item() / 2]
    return truth, results


def test_an_iou_on_the_threshold_falls_as_in_pycocotools():
    expected = pycocotools_eval(*halves()).stats
    assert 0.1 < expected[1] < 0.9
    assert_allclose([figures(*halves())[key] for key in KEYS], expected, rtol=0, atol=1e-12)


def test_boxes_may_be_changed_or_filtered_after_reading():
    preds, target = load_coco(*halves())
    moved = [{**found, "boxes": true["boxes"]} for found, true in zip(preds, target, strict=True)]
    assert MeanAveragePrecision()(moved, target)["map"] == 1
    moved[0].update({key: moved[0][key][:0] for key in ("boxes", "labels", "scores")})
    assert MeanAveragePrecision()(moved, target)["mar_100"] == pytest.approx(59 / 60)


def test_results_with_only_masks_are_sized_by_them_as_boxes_too():
    from tests.detection.shapes import as_coco_shapes, mask_scene

    sources = as_coco_shapes(*mask_scene(0))
    assert_allclose([figures(*sources)[key] for key in KEYS], pycocotools_eval(*sources).stats, rtol=0, atol=1e-12)


# Images and classes are joined by name


@pytest.mark.parametrize("class_ids", [(1, 2, 3), (0, 1, 2), (3, 1, 2), ("x", "y", "z")])
@pytest.mark.parametrize("image_ids", [(1, 2, 3), (3, 1, 2), (70, 80, 90)])
def test_a_whole_file_that_numbers_things_in_its_own_way(image_ids, class_ids, tmp_path):
    truth, results = files()
    theirs = whole_file(truth, results, image_ids, class_ids)
    assert score(truth, theirs) == score(*saved(tmp_path, truth, theirs)) == 1

    objects = [coco_objects(one, results[:1] if one is truth else theirs["annotations"])[0] for one in (truth, theirs)]
    evaluator = COCOeval(*objects, "bbox")
    evaluator.params.imgIds, evaluator.params.catIds = [1, 2], [1, 2]
    evaluator.evaluate()
    evaluator.accumulate()
    assert score(*objects) == evaluator.eval["recall"][:, :, 0].mean() == 1


@pytest.mark.parametrize(
    ("listed", "written"),
    [
        ("{}.jpg", "{}.jpg"),
        ("{}.jpg", "/data/val/{}.jpg"),
        ("val/{}.jpg", "{}.jpg"),
        ("val/{}.jpg", "C:\\data\\val\\{}.jpg"),
        ("./val/{}.jpg", "images/{}.jpg"),
        ("{}.JPG", "{}.png"),
        ("é{}.jpg", unicodedata.normalize("NFD", "é{}.jpg")),
        ("{}/frame.jpg", "/videos/{}/frame.jpg"),
    ],
)
def test_a_result_that_names_its_file(listed, written, tmp_path):
    """As ultralytics writes it: the id is the stem, and here that of another image."""
    truth, results = files([listed.format(n) for n in (1, 2, 3)], first=0)
    results = changed(changed(results, "image_id", (1, 2, 3)), "file_name", [written.format(n) for n in (1, 2, 3)])
    assert score(truth, results) == score(*saved(tmp_path, truth, results)) == 1
    assert score(truth, [{key: one[key] for key in one.keys() - {"image_id"}} for one in results]) == 1


def test_ids_serve_where_names_cannot():
    truth, results = files(["a/x.jpg", "b/x.jpg", "b/x.jpg"])
    assert score(truth, changed(results, "file_name", ["x.jpg"] * 3)) == 1
    assert score(truth, {"images": ["a", "b"], "categories": 3, "annotations": results}) == 1
    assert score({**truth, "images": [{"id": n} for n in (1, 2, 3)]}, changed(results, "file_name", "pqr")) == 1
    assert score(truth, changed(results, "category_name", "123")) == 1


@pytest.mark.parametrize(
    ("names", "written", "message"),
    [
        (["a.jpg", "b.jpg", "c.jpg"], ["a.jpg", "b.jpg", "d.jpg"], r'results\[2\]: the image "d.jpg" is not among'),
        (["a/1.jpg", "a/2.jpg", "a/3.jpg"], ["a/1.jpg", "a/2.jpg", "b/1.jpg"], 'the image "b/1.jpg" is not among'),
        (["a/1.jpg", "b/1.jpg", "a/3.jpg"], ["1.jpg", "1.jpg", "3.jpg"], r"results\[0\].*several images"),
        (["a.jpg", "b.jpg", "c.jpg"], ["b.jpg", "a.jpg", None], r'results\[2\]: "image_id" 3 has no "file_name"'),
    ],
)
def test_an_image_in_doubt_is_refused(names, written, message):
    truth, results = files(names)
    with pytest.raises(ValueError, match=message):
        load_coco(truth, changed(results, "file_name", written))


def test_the_boxes_tell_ids_from_stems():
    truth, results = files(["2.jpg", "3.jpg", "1.jpg"])
    assert score(truth, results) == score(truth, changed(results, "image_id", (2, 3, 1))) == 1
    for record, x in zip(truth["annotations"] + results, (0, 2, 4) * 2, strict=True):  # as in the frames of a video
        record["bbox"] = [x, 10, 40, 40]
    with pytest.raises(ValueError, match=r'fit either reading.*"file_name"'):
        load_coco(truth, changed(results, "image_id", (2, 3, 1)))


@pytest.mark.parametrize("names", [("cat", "dog", "café"), ("Cat", "dog ", unicodedata.normalize("NFD", "café"))])
def test_a_result_that_names_its_class(names, tmp_path):
    truth, results = files()
    named = changed(changed(results, "category_id", (0, 1, 2)), "category_name", names)
    assert score(truth, named) == score(*saved(tmp_path, truth, named)) == 1
    assert score(truth, changed(results, "category_id", ("cat", "dog", "café"))) == 1


def test_roboflows_parent_class_of_the_same_name():
    truth, results = files(classes=["dog"])
    truth["categories"].insert(0, {"id": 0, "name": "dog", "supercategory": "none"})
    assert (
        score(truth, results)
        == score(truth, [{**one, "category_id": 0, "category_name": "dog"} for one in results])
        == 1
    )


def test_a_class_that_only_the_results_name():
    truth, results = files()
    results = changed(results, "category_name", ("cat", "dog", "café"))
    with pytest.warns(UserWarning, match="left out 1 of 4.*bird"):
        assert (
            score(truth, [*results, {**results[0], "bbox": [500, 0, 9, 9], "score": 1, "category_name": "bird"}]) == 1
        )
    with pytest.raises(ValueError, match=r'results\[1\]: the class "hound" .* another name for one of \["dog"\]'):
        load_coco(truth, changed(results, "category_name", ("cat", "hound", "café")))


def test_places_in_the_list_of_classes_are_not_taken_for_ids():
    truth, results = files()
    with pytest.raises(ValueError, match=r'"category_id" 0 is not among .*\[1, 2, 3\].*count the classes from 0'):
        load_coco(truth, changed(results, "category_id", (0, 1, 2)))


# What tools export


def poses(**change):
    truth, results = files(classes=["person"])
    for record in truth["annotations"] + results:
        record["keypoints"] = [value for k in range(17) for value in (record["bbox"][0] + 2 * k, 10 + k, 2)]
    for record in truth["annotations"]:
        record.update(num_keypoints=17, **change)
    for record in results:
        record["keypoints"] = [value + 0.25 for value in record["keypoints"]]
    return truth, results


def stats(truth, results, iou_type):
    return pycocotools_eval(truth, results, iou_type, COCOeval).stats


@pytest.mark.parametrize("blank", [{"keypoints": [], "num_keypoints": 0}, {"keypoints": []}, {"keypoints": None}, {}])
def test_an_object_without_keypoints_need_not_be_found(blank, tmp_path):
    truth, results = poses()
    box = {"image_id": 1, "category_id": 1, "id": 9, "bbox": [500, 100, 20, 20], "area": 400, "iscrowd": 0}
    results.append({**results[0], "keypoints": [510, 110, 1] * 17, "score": 1})  # it lies on that object
    reference = {**truth, "annotations": [*truth["annotations"], {**box, "keypoints": [], "num_keypoints": 0}]}
    expected = pycocotools_eval(reference, results, "keypoints").stats
    truth["annotations"].insert(0, {**box, **blank})
    assert score(*saved(tmp_path, truth, results), iou_type="keypoints") == 1
    assert_allclose(stats(truth, results, "keypoints"), expected, atol=1e-12)


def test_keypoints_that_are_counted_or_wanted_must_be_there():
    with pytest.raises(ValueError, match='"keypoints" has 0 numbers'):
        load_coco(*poses(keypoints=[]), iou_type="keypoints")
    with pytest.raises(ValueError, match='"keypoints" is missing'):
        load_coco(files()[0], poses()[1], iou_type="keypoints")


def masks(**change):
    from pycocotools.mask import frPyObjects

    truth, results = files()
    for record in truth["annotations"] + results:
        (mask,) = frPyObjects(np.array([record["bbox"]], float), 200, 900)
        record.update(segmentation={**mask, "counts": mask["counts"].decode()}, **({} if "score" in record else change))
    return truth, results


@pytest.mark.parametrize(
    ("sources", "iou_type", "value", "cause"),
    [
        (lambda: poses(area=0), "keypoints", 0, '3 of 3 true objects have an "area" of 0.*scale'),
        (lambda: masks(iscrowd=1), "segm", -1, 'Every true object is a crowd.*"iscrowd"'),
        (lambda: masks(area=0), "bbox", 1, '"area" of 0, so they count as small'),
        (lambda: poses(keypoints=[0] * 51, iscrowd=1), "keypoints", -1, "is a crowd"),
    ],
)
def test_a_meaningless_figure_is_pycocotools_with_its_cause(sources, iou_type, value, cause):
    expected = pycocotools_eval(*sources(), iou_type).stats
    with pytest.warns(UserWarning, match=cause):
        assert score(*sources(), iou_type=iou_type) == value == pytest.approx(expected[0])
    with pytest.warns(UserWarning, match=cause):
        assert_allclose(stats(*sources(), iou_type), expected, atol=1e-12)


EXPORTS = {
    "CVAT": (
        {"license": 0, "flickr_url": "", "date_captured": 0},
        {"segmentation": [], "attributes": {"occluded": False}},
    ),
    "CVAT without images": ({"height": 0, "width": 0}, {"segmentation": []}),
    "make-sense": ({}, {"segmentation": [[0.5, 0.5, 9.25, 0.5, 9.25, 9.75]]}),
    "Roboflow": ({"extra": {"name": "x.jpg"}, "date_captured": "2024-01-01T00:00:00+00:00"}, {"segmentation": []}),
    "Label Studio": ({"height": None, "width": None}, {"segmentation": [], "ignore": 0}),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_exports_beside_the_predictions_of_ultralytics(tool, tmp_path):
    truth, results = files(["000139.jpg", "street_jpg.rf.0a1b.jpg", "7.png"], first=0)
    for section, more in zip(("images", "annotations"), EXPORTS[tool], strict=True):
        truth[section] = [{**record, **more} for record in truth[section]]
    older = changed(results, "image_id", (139, "street_jpg.rf.0a1b", 7))
    for predictions in (older, changed(older, "file_name", [image["file_name"] for image in truth["images"]])):
        assert score(*saved(tmp_path, truth, predictions)) == 1


# What cannot be scored


def test_true_boxes_that_are_corners_are_refused():
    truth, results = files([f"{n}x.jpg" for n in range(16)])
    assert score(truth, results) == 1
    corners = [[x, y, x + w, y + h] for x, y, w, h in (record["bbox"] for record in results)]
    with pytest.raises(ValueError, match="seem to be corners"):
        load_coco(
            {**truth, "annotations": changed(truth["annotations"], "bbox", corners)}, changed(results, "bbox", corners)
        )
