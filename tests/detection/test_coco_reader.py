"""The reader of COCO's files: its two paths, encodings, bad records, image names, masks, keypoints and objects."""

import contextlib
import copy
import io
import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.detection.reference import DATA, KEYS, as_coco, needs_data, random_scene
from torchmetrics_lite.detection import MeanAveragePrecision
from torchmetrics_lite.detection.files import load_coco, read_coco
from torchmetrics_lite.detection.files.coco import records, scanning
from torchmetrics_lite.kernels.json import columns

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:__array__ implementation")

BOX = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}


@pytest.fixture
def data():
    return as_coco(*random_scene(3, images=6))


@pytest.fixture
def save(tmp_path):
    def paths(truth, results):
        for name, content in (("gt.json", truth), ("results.json", results)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return tmp_path / "gt.json", tmp_path / "results.json"

    return paths


def plain(sides):
    return [[{key: np.asarray(value).tolist() for key, value in one.items()} for one in side] for side in sides]


def outcome(*sources):
    try:
        return plain(load_coco(*sources))
    except ValueError as error:
        return str(error).partition(": ")[2]


def coco_objects(truth, results):
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(io.StringIO()):
        annotations = COCO()
        annotations.dataset = copy.deepcopy(truth)
        annotations.createIndex()
        return annotations, annotations.loadRes(copy.deepcopy(results))


VALUES = [0, 1, 2, -1, 1.0, 0.5, -0.5, True, None, "1", "x", [], {}, 2**63, 1e200, 10**400, float("nan"), float("inf")]


@pytest.mark.parametrize("key", ["image_id", "category_id", "score", "area", "iscrowd", "x", "width", "unused"])
def test_the_fast_path_gives_what_the_careful_one_gives(key, save, monkeypatch):
    for value in VALUES:
        change = {"x": {"bbox": [value, 2, 3, 4]}, "width": {"bbox": [1, 2, value, 4]}}.get(key, {key: value})
        truth = {"images": [{"id": 1}, {"id": 2}], "annotations": [BOX, {**BOX, **change}]}
        results = [{**BOX, "score": 0.5}, {**BOX, "score": 0.25, **change}]
        with monkeypatch.context() as patch:
            patch.setattr(records, "_plain_column", lambda *_: None)
            careful = outcome(truth, results)
        assert outcome(truth, results) == outcome(*save(truth, results)) == careful, value


@pytest.mark.parametrize("extra", [{}, {"note": "}, {"}, {"parts": [{"a": 1}, {"b": 2}]}])
def test_files_are_cut_only_between_records(extra, data, save, monkeypatch, backend):
    expected = plain(load_coco(*data))
    monkeypatch.setattr(columns, "PIECE_BYTES", 30)
    monkeypatch.setattr(records, "_BLOCK_RECORDS", 4)
    if backend == "loops":  # plain records never come to the careful reader
        monkeypatch.setattr(scanning, "parse_json", None)
    assert plain(load_coco(*save(data[0], [{**result, **extra} for result in data[1]]))) == expected


def test_what_the_files_say_of_classes_and_images():
    images = [{"id": "10", "file_name": "b.jpg", "height": 4, "width": 6.0}, {"id": 9, "height": "?", "width": 6}]
    truth = {"images": images, "annotations": [], "categories": [{"id": "dog"}, {"id": "07", "name": "cat"}]}
    data = read_coco(truth, [])
    assert (data.names, data.class_ids) == ({0: "cat", 1: "dog"}, {0: "07", 1: "dog"})
    assert (data.image_ids, data.image_names, data.sizes) == ([9, "10"], ["9", "b.jpg"], [None, (4, 6)])


@pytest.mark.parametrize(("name", "encoding"), [("niño", "cp1252"), ("汽车", "gbk"), ("человек", "cp1251")])
def test_a_file_that_is_not_unicode_needs_its_encoding(name, encoding, save):
    truth = {"images": [], "annotations": [], "categories": [{"id": 1, "name": name}]}
    paths = save(json.dumps(truth, ensure_ascii=False).encode(encoding), [])
    with pytest.raises(ValueError, match=r"gt\.json: not valid Unicode.*--encoding"):
        read_coco(*paths)
    assert read_coco(*paths, encoding=encoding).names == {1: name}
    with pytest.raises(ValueError, match=r"gt\.json: not text in the encoding utf-8"):
        read_coco(*paths, encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "klingon"}, "`encoding` must be"),
        ({"encoding": "hex"}, "`encoding` must be"),
        ({"iou_type": "mask"}, "`iou_type` must be one of"),
        ({"iou_type": ()}, "`iou_type` must be one of"),
        ({"iou_type": ("segm", "keypoints")}, "cannot have both"),
        ({"box_format": "yxyx"}, "`box_format` must be one of"),
    ],
)
def test_bad_options(options, message, data):
    with pytest.raises(ValueError, match=message):
        load_coco(*data, **options)


def test_invalid_records_are_left_out_only_on_request(data, save):
    expected = plain(load_coco(*data))
    data[0]["annotations"].insert(1, {**BOX, "id": 99, "image_id": 404})
    data[1][2:2] = [{**BOX, "bbox": [1, 2, -0.4, 4], "score": 1}, "text", {**BOX, "image_id": 404, "score": 1}]
    with pytest.raises(ValueError, match=r"results\[2\]: .*negative width.*--skip-invalid or skip_invalid=True"):
        load_coco(*save(*data))
    with pytest.warns(UserWarning) as caught:
        assert plain(load_coco(*save(*data), skip_invalid=True)) == expected
    (message,) = (str(warning.message) for warning in caught)
    assert "left out 4 invalid records (3 in " in message and "results[2]" in message
    assert caught[0].filename == __file__


NAMED = {"images": [{"id": 1, "file_name": "val/000139.jpg"}, {"id": 139, "file_name": "val\\street.1.png"}]}


def places(truth, *image_ids, **options):
    """The image of each result, which is known by its score."""
    results = [{**BOX, "image_id": image_id, "score": place} for place, image_id in enumerate(image_ids)]
    preds, target = load_coco({**truth, "annotations": []}, results, **options)
    found = {
        score: true["image_id"] for one, true in zip(preds, target, strict=True) for score in one["scores"].tolist()
    }
    return [found[score] for score in sorted(found)]


@pytest.mark.parametrize(
    "image_ids",
    [(1, 139), (139, "street.1"), ("000139", "street.1"), ("000139.jpg", "street.1.png"), ("val/000139", "street.1")],
)
def test_images_by_id_stem_or_name(image_ids):
    assert places(NAMED, *image_ids) == [1, 139]


def test_doubtful_image_names():
    with pytest.warns(UserWarning, match="id of one image and the stem of another.*read as ids"):
        assert places(NAMED, "000139") == [139]
    with pytest.raises(ValueError, match=r'results\[2\]: "image_id" "gone" is not among'):
        places(NAMED, "street.1", "000139.jpg", "gone")
    twins = {"images": [{"id": 1, "file_name": "a/x.jpg"}, {"id": 2, "file_name": "b/x.jpg"}]}
    assert places(twins, "b/x.jpg", "a/x") == [2, 1]
    with pytest.raises(ValueError, match='fits the "file_name" of several images'):
        places(twins, "x")


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_shown_only_on_a_terminal(terminal, data, monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    stream.isatty = lambda: terminal
    load_coco(*data)
    assert not stream.getvalue()
    assert plain([read_coco(*data, progress=True).preds]) == plain(load_coco(*data)[:1])
    assert ("Reading detections" in stream.getvalue(), capsys.readouterr().out) == (terminal, "")


@pytest.fixture
def masked():
    """Three images with polygons and a crowd, and results that have a box and a mask which does not fill it."""
    from pycocotools import mask

    rng = np.random.default_rng(0)
    truth = {"images": [{"id": n, "height": 30, "width": 40} for n in (2, 1, 3)], "categories": [{"id": 1}]}
    polygons = rng.uniform(0, 30, (5, 1, 8)).tolist()
    truth["annotations"] = [
        {**BOX, "id": n, "image_id": 1 + n % 2, "segmentation": polygon, "area": 50, "iscrowd": 0}
        for n, polygon in enumerate([*polygons, {"size": [30, 40], "counts": [100, 200, 900]}], 1)
    ]
    encoded = [mask.frPyObjects(polygon, 30, 40)[0] for polygon in polygons]
    results = [
        {"image_id": 1 + n % 2, "category_id": 1, "segmentation": one, "bbox": [1.5, 2, 20.2 + n, 9], "score": n / 9}
        for n, one in enumerate(encoded)
    ]
    return truth, results


def without(items, *keys):
    return [{key: value for key, value in item.items() if key not in keys} for item in items]


def column(side, key):
    return np.concatenate([np.asarray(one[key]) for one in side if len(one["labels"])])


def in_order(annotations):
    return sorted(annotations.dataset["annotations"], key=lambda record: record["image_id"])


@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize("iou_type", ["bbox", "segm", ("bbox", "segm")])
@pytest.mark.parametrize("absent", ["nothing", "bbox", "segmentation"])
def test_results_are_completed_as_by_pycocotools(absent, iou_type, as_objects, masked):
    sources = masked[0], without(masked[1], absent)
    objects = coco_objects(*sources)
    sources = objects if as_objects else sources
    before = repr([getattr(source, "dataset", source) for source in sources])
    boxes_stand_in = absent == "segmentation" and iou_type != "bbox" and not as_objects
    with pytest.warns(match='5 of 5 results have no "segmentation"') if boxes_stand_in else contextlib.nullcontext():
        preds, target = load_coco(*sources, box_format="xywh", iou_type=iou_type)
    assert repr([getattr(source, "dataset", source) for source in sources]) == before
    expected = in_order(objects[1])
    assert_array_equal(column(preds, "boxes"), [record["bbox"] for record in expected])
    if (absent == "bbox") == (iou_type == "segm") and iou_type != ("bbox", "segm"):
        assert "area" not in preds[0]  # it is that of the shapes compared
    else:
        assert_array_equal(column(preds, "area"), [record["area"] for record in expected])
    for side, annotations in ((target, objects[0]), (preds, objects[1])) if iou_type != "bbox" else ():
        assert_array_equal(column(side, "masks"), [annotations.annToMask(one) for one in in_order(annotations)])


def test_true_masks_give_a_missing_area_and_box(masked):
    from pycocotools import mask

    annotations = coco_objects(*masked)[0]
    encoded = [annotations.annToRLE(one) for one in in_order(annotations)]
    truth = {**masked[0], "annotations": without(masked[0]["annotations"], "area", "bbox")}
    _, target = load_coco(truth, [], iou_type="segm", box_format="xywh")
    assert_array_equal(column(target, "area"), mask.area(encoded))
    assert_array_equal(column(target, "boxes"), mask.toBbox(encoded))


def test_bad_masks_name_their_record(masked):
    truth, results = masked
    with pytest.raises(ValueError, match=r'annotations\[0\] \(id 1\): "segmentation" is missing'):
        load_coco({**truth, "annotations": without(truth["annotations"], "segmentation")}, [], iou_type="segm")
    expected = plain(load_coco(truth, results[:2] + results[3:], iou_type="segm"))
    results[2]["segmentation"] = {"size": [2, 3], "counts": [1, 3, 2]}
    unsized = {"images": without(truth["images"], "height"), "annotations": []}
    for annotations in (truth, unsized):
        with pytest.raises(ValueError, match=r'detections: results\[2\]: "segmentation" .*2 x 3'):
            load_coco(annotations, results, iou_type="segm")
    with pytest.warns(UserWarning, match="left out 1 invalid record "):
        assert plain(load_coco(truth, results, iou_type="segm", skip_invalid=True)) == expected


def test_an_object_keeps_its_own_areas_and_may_hold_numpy_values_or_nothing():
    record = {
        "image_id": np.int32(1),
        "category_id": np.int64(1),
        "bbox": np.float32([1, 2, 3, 4]),
        "area": np.uint32(7),
    }
    truth = SimpleNamespace(dataset={"images": [{"id": 1, "file_name": b"a.jpg"}], "annotations": [record]})
    data = read_coco(truth, SimpleNamespace(dataset={"annotations": [{**record, "score": np.float32(0.5)}]}))
    assert plain([data.preds]) == [[{"boxes": [[1, 2, 4, 6]], "labels": [1], "scores": [0.5], "area": [7]}]]
    assert data.image_names == ["a.jpg"]
    assert load_coco(truth, SimpleNamespace(dataset={}))[0][0]["boxes"].shape == (0, 4)


def test_keypoints(save):
    points = [[1, 2, 2], [0, 0, 0], [5, 9, 1]]
    flat = np.ravel(points).tolist()
    annotations = [{**BOX, "keypoints": flat, "num_keypoints": 0}, {**BOX, "keypoints": flat}]
    truth = {"images": [{"id": 1}, {"id": 2}], "annotations": annotations}
    result = {"image_id": 1, "category_id": 1, "keypoints": flat, "score": 1}
    preds, target = load_coco(*save(truth, [result]), iou_type="keypoints", box_format="xywh")
    assert plain([preds])[0][0] == {"boxes": [[0, 0, 5, 9]], "labels": [1], "scores": [1], "keypoints": [points]}
    assert (target[0]["num_keypoints"].tolist(), target[0]["area"].tolist()) == ([0, 2], [12, 12])
    assert (target[1]["keypoints"].shape, target[0]["keypoints"].dtype) == ((0, 3, 3), torch.float64)
    assert load_coco(truth, [{**result, **BOX}], iou_type="keypoints")[0][0]["area"].tolist() == [12]
    assert "num_keypoints" not in load_coco({"annotations": annotations[1:]}, [], iou_type="keypoints")[1][0]
    for bad, message in ((flat[:6], "has 6 numbers, but must have 9"), (points, "flat list"), (None, "is missing")):
        with pytest.raises(ValueError, match=rf'results\[1\]: "keypoints" .*{message}'):
            load_coco(truth, [result, {**result, "keypoints": bad}], iou_type="keypoints")


@needs_data
def test_the_published_mask_figures():
    sides = load_coco(DATA / "coco100" / "ground_truth.json", DATA / "coco100" / "masks.json", iou_type="segm")
    result = MeanAveragePrecision(iou_type="segm")(*sides)
    expected = [0.3195452758576433, 0.5622883972521636, 0.29892653412086784]
    expected += [0.3873740315997837, 0.31018272403369485, 0.3269339071005138]
    assert_allclose([result[key] for key in KEYS[:6]], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("last", [{}, {"image_id": 3.0}, {"image_id": "3"}, {"category_id": 2**53 + 1}, {"score": 1}])
@pytest.mark.parametrize("count", [0, 14, 15, 16, 700])
def test_results_of_nothing_but_numbers_read_as_any_others(last, count, data, save):
    truth = {key: data[0][key] for key in ("images", "annotations")}
    results = [*(data[1] * 40)[:count], {**data[1][0], **last}]
    assert plain(load_coco(*save(truth, results))) == plain(load_coco(truth, results))
