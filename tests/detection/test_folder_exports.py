"""Folders as labelling tools and detectors write them, and the ways in which classes can be joined wrongly."""

import json
import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from tests.detection.reference import KEYS, pycocotools_eval
from torchmetrics_lite.__main__ import main
from torchmetrics_lite.detection import MeanAveragePrecision, load_voc, load_yolo
from torchmetrics_lite.detection.files import read_yolo

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*the figures by area are undefined")

WIDTH, HEIGHT = 400, 200
CORNERS = [(10 + 60 * n, 20, 50 + 60 * n, 100) for n in range(6)]  # of objects that do not touch


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    """Saves {path: content}. None is an image, and what is not text becomes JSON."""

    def save(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                Image.new("L", (WIDTH, HEIGHT)).save(path)
            else:
                path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")

    return save


def lines(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def xml(names, more="", box="{}", root="<annotation>"):
    tags = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    boxes = (tags.format(*map(box.format, corners)) for corners in CORNERS)
    objects = (f"<object><name>{name}</name>{more}{own}</object>\n" for name, own in zip(names, boxes, strict=False))
    return f"{root}\n{''.join(objects)}</annotation>"


def voc(names, *score):
    return lines((name, *score, *corners) for name, corners in zip(names, CORNERS, strict=False))


def yolo(labels, *score):
    boxes = [((x1 + x2) / 2 / WIDTH, 0.3, 0.1, 0.4) for x1, _, x2, _ in CORNERS]
    return lines((label, *box, *score) for label, box in zip(labels, boxes, strict=False))


def mean_ap(sides, **options):
    return MeanAveragePrecision(**options)(*sides)["map"].item()


# Pascal VOC

CVAT = "<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"
EXPORTS = {
    "labelImg": xml(
        ["cat", "dog"], "<pose>Unspecified</pose><difficult>0</difficult>", root='<annotation verified="yes">'
    ),
    "make-sense": xml(["cat", "dog"], "<truncated>Unspecified</truncated><difficult>Unspecified</difficult>"),
    "CVAT": xml(["cat", "dog"], "<occluded>0</occluded>" + CVAT.format("0.0"), box="{}.0"),
    "Roboflow": xml(["cat", "dog"], "<polygon><x1>1</x1><y1>2</y1></polygon>"),
    "namespace": xml(["c<!-- -->at", "<![CDATA[dog]]>"], root='<annotation xmlns="urn:voc">'),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_voc_as_tools_export_it(tool, write):
    write({"true/a.xml": EXPORTS[tool], "true/a.jpg": None, "found/a.txt": voc(["cat", "dog"], 0.9)})
    preds, target = load_voc("true", "found")
    assert (mean_ap((preds, target)), target[0]["difficult"].tolist()) == (1, [0, 0])


def test_a_rotated_box_is_not_taken_for_an_upright_one(write):
    write({"true/a.xml": xml(["cat"], CVAT.format("30.5")), "found/a.txt": voc(["cat"], 0.9)})
    with pytest.raises(ValueError, match="line 2, <object>: is a rotated box"):
        load_voc("true", "found")


CAFE = unicodedata.normalize("NFD", "café")


@pytest.mark.parametrize("annotate", [xml, voc])
@pytest.mark.parametrize(
    ("true", "found", "names"),
    [
        ("123", "012", [*"123"]),
        ("123", "123", [*"123"]),
        ("135", "012", [*"135"]),
        (["#", "a"], ["#", "a"], None),
        (["#1", "# 2"], ["#1", "# 2"], ["#1", "# 2"]),
        (["dog", "cat"], "01", ["dog", "cat", "dog"]),
        (["dog", "dog"], "02", ["dog", "cat", "dog"]),
        ([CAFE, "café"], ["café", CAFE], None),
        (["hot\u00a0dog", CAFE], "01", ["hot  dog", "café"]),
        ("aA", "aA", [*"Aa"]),
        (["C", "C++", "1-2", "12"], ["C", "C++", "1-2", "12"], None),
    ],
)
def test_voc_joins_classes_by_name(true, found, names, annotate, write):
    suffix = "xml" if annotate is xml else "txt"
    write({f"true/a.{suffix}": annotate(true), "found/a.txt": "# class score box\n" + voc(found, 0.9)})
    preds, target = load_voc("true", "found", names=names)
    assert len(target[0]["labels"]) == len(true)
    assert preds[0]["labels"].tolist() == target[0]["labels"].tolist()


@pytest.mark.parametrize(
    ("true", "found", "names", "message"),
    [
        ("123", "12", [*"123"], '"1" is a name in `names`, and also the number of "2"'),
        ("123", "012", None, r"count from 0, and the annotations' are \[1, 2, 3\]"),
        (["Dog", "dog"], ["dog", "dog"], None, r'true: the classes \["Dog", "dog"\] differ only in case'),
        (["hot dog", "cat"], ["Hot_Dog", "cat"], None, "found: the classes .* differ only in case or spacing"),
        (["dog", "dog\u200b"], ["dog"], None, "differ only in case or spacing"),
        (["#1", "a"], ["a"], None, '"#1" may be objects or remarks'),
    ],
)
def test_voc_classes_in_doubt_are_refused(true, found, names, message, write):
    write({"true/a.txt": voc(true), "found/a.txt": voc(found, 0.9)})
    with pytest.raises(ValueError, match=message):
        load_voc("true", "found", names=names)


def test_lines_that_are_commented_out_stay_so(write):
    remarks = "# class x1 y1 x2 y2\n#of the first day\n# dog 1 2 3 4\n#dog 1 2 3 4\n"
    write({"true/a.txt": remarks + voc(["dog"]), "found/a.txt": "#dog 1 1 2 3 4\n" + voc(["dog"], 0.9)})
    assert mean_ap(load_voc("true", "found")) == 1


@pytest.mark.parametrize("prefix", ["comp4_det_test_", "comp3_8f2c-41_det_val_", "comp4_det_test_2007_", "", "run_"])
def test_voc_results_with_a_file_for_each_class(prefix, write):
    write({"true/a 1.xml": xml(["dog", "hot_dog"]), "true/b.xml": xml(["dog"])})
    dogs = [("a 1", 0.9, *CORNERS[0]), ("a 1", 0.8, *CORNERS[3]), ("images/b.jpg", 0.7, *CORNERS[0])]
    files = {"dog": lines(dogs), "hot_dog": lines([("a 1", 0.5, *CORNERS[1])]), "cat": ""}
    write({f"found/{prefix}{name}.txt": text for name, text in files.items()})
    assert_allclose(mean_ap(load_voc("true", "found"), protocol="voc"), ((1 + 2 / 3) / 2 + 1) / 2)
    assert_allclose(mean_ap(load_voc("true", f"found/{prefix}dog.txt"), protocol="voc"), (1 + 2 / 3) / 4)
    with pytest.raises(ValueError, match=r'line 2, <object>: the class "dog" is not among'):
        load_voc("true", "found", names=["hot_dog"])


def test_voc_results_count_against_their_own_set_of_images(write):
    write({f"Annotations/{stem}.xml": xml(["dog"]) for stem in "abcde"} | {"ImageSets/Main/test.txt": "a\nb\n"})
    write({"found/comp4_det_test_dog.txt": lines([("a", 0.9, *CORNERS[0])]), "found/comp1_cls_test_dog.txt": "a 1"})
    assert mean_ap(load_voc("Annotations", "found"), protocol="voc") == 0.5
    write({"found/comp4_det_val_dog.txt": ""})
    with pytest.raises(ValueError, match="several runs"):
        load_voc("Annotations", "found")


# Lists of names


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", ["cat", "hot dog"]),
        ("a.json", {"1": "hot dog", "0": "cat"}),
        ("a.json", {"hot dog": 1, "cat": 0}),
        ("notes.json", {"categories": [{"id": 1, "name": "hot dog"}, {"id": 0, "name": "cat"}], "info": {}}),
        ("config.json", {"id2label": {"0": "cat", "1": "hot dog"}}),
        ("a.txt", '[\n  "cat",\n  "hot dog"\n]\n'),
        ("a.names", "['cat', 'hot dog']"),
        ("a.txt", "nc: 2\nnames:\n- cat\n- hot dog"),
        ("a.csv", "id,name\n1,hot dog\n0,cat\n"),
        ("a.txt", 'Name;ID;colour\ncat;0;red\n"hot dog";1;blue\n'),
        ("a.csv", ",name\n0.0,cat\n1.0,hot dog"),
        ("a.csv", "cat,0\nhot dog,1"),
        ("a.csv", "name\ncat\nhot dog"),
        ("a.csv", "cat,hot dog"),
        ("a.csv", "sep=;\nid;name\n0;cat\n1;hot dog"),
        ("a.csv", "label,count\ncat,12\nhot dog,7"),
        ("a.txt", "0: cat\n1: hot dog"),
        ("a.txt", "0 cat\n1 hot dog"),
        ("a.txt", "0\tcat\n1\thot dog"),
        ("obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/\n"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\ncat:0,0,0::\nhot dog:128,0,0::\n"),
    ],
)
def test_the_forms_of_a_list_of_names(name, content, write):
    write({"true/a.txt": yolo([0, 1]), "found/a.txt": yolo([0, 1], 0.9), name: content, "obj.names": "cat\nhot dog\n"})
    assert read_yolo("true", "found", names=name).names == {0: "cat", 1: "hot dog"}


@pytest.mark.parametrize(
    "names",
    [["tench, Tinca tinca", "shark, Carcharodon"], ["1 euro", "2 euro"], ["name", "id"], ["1,000", "5,000"], [*"#[={"]],
)
def test_odd_names_are_not_taken_for_a_table(names, write):
    write({"true/a.txt": yolo([0, 1]), "found/a.txt": yolo([0, 1], 0.9), "true/classes.txt": "\n".join(names)})
    assert read_yolo("true", "found").names == dict(enumerate(names))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.data", "classes = 2\nnames = data/lost.names", 'give the file of names, "data/lost.names"'),
        ("a.data", "classes = 2\ntrain = train.txt", "line 1, .* is not the name of a class"),
        ("a.pbtxt", "item {\n  id: 1\n  name: 'cat'\n}", "line 1, .* is not the name of a class"),
        ("a.txt", "# the classes\ncat\ndog", "line 1, .* is not the name of a class"),
        ("a.txt", "Pets\nid,name\n0,cat\n1,dog", "line 2, .* is not the name of a class"),
        ("a.json", '["cat", "dog"', "truncated"),
        ("a.json", {"cat": 0.5, "dog": 2}, 'expected "names"'),
        ("a.csv", "id,name\n0,cat\n0,dog", "the number 0 is listed twice"),
        ("a.csv", "cat,red\ndog,blue", 'needs the columns "id" and "name"'),
        ("a.txt", "Nummer;Tier\n0;cat\n1;dog", 'needs the columns "id" and "name"'),
    ],
)
def test_what_is_no_list_of_names_is_refused(name, content, message, write):
    write({"true/a.txt": yolo([0, 1]), "found/a.txt": yolo([0, 1], 0.9), name: content})
    with pytest.raises(ValueError, match=message):
        read_yolo("true", "found", names=name)


@pytest.mark.parametrize(("load", "text"), [(load_yolo, yolo), (load_voc, voc)])
@pytest.mark.parametrize("names", [None, ["dog", "cat"], ["cat", "dog"]])
def test_two_lists_of_classes_are_joined_by_name(load, text, names, write):
    write({"true/a.txt": text([0, 1]), "true/classes.txt": "cat\ndog"})
    write({"found/a.txt": text([2, 0], 0.9), "found/classes.txt": "dog\nbird\ncat"})
    assert mean_ap(load("true", "found", names=names)) == 1


def test_lists_that_contradict_each_other_are_refused(write):
    write({"true/a.txt": yolo([0, 1]), "true/classes.txt": "cat\ndog", "found/a.txt": yolo([0, 1], 0.9)})
    assert mean_ap(load_yolo("true", "found", names=["Katze", "Hund"])) == 1
    with pytest.raises(ValueError, match="list the classes in different orders"):
        load_yolo("true", "found", names=["dog", "cat"])
    write({"found/classes.txt": "cat\nbird"})
    with pytest.raises(ValueError, match=r'the class 1 is "bird" in .* lacks that name'):
        load_yolo("true", "found")


# YOLO


@pytest.mark.parametrize(
    "others",
    [
        {"classes.txt": "cat\ndog\n"},
        {"labels.txt": "cat\ndog"},
        {"_darknet.labels": "cat\ndog", "README.roboflow.txt": "1 2 3 4", "README.dataset.txt": "# Pets"},
        {"obj.names": "cat\ndog\n", "train.txt": "data/obj/test.jpg\n"},
    ],
    ids=["labelImg", "make-sense", "Roboflow", "Darknet"],
)
def test_yolo_as_tools_export_it(others, write):
    write({"true/test.txt": yolo([0, 1]), "true/test.jpg": None, "found/test.txt": yolo([0, 1], 0.9)})
    write({f"true/{name}": text for name, text in others.items()})
    data = read_yolo("true", "found", images="true")
    assert (data.names, data.image_ids, mean_ap((data.preds, data.target))) == ({0: "cat", 1: "dog"}, ["test"], 1)


def test_a_label_that_is_written_twice_counts_once(write):
    write({"true/a.txt": yolo([0]) + yolo([0]).replace("0.3", "0.30"), "true/b.txt": yolo([0]) + yolo([1])})
    write({"found/a.txt": yolo([0], 0.9), "found/b.txt": yolo([0], 0.9) + yolo([1], 0.9)})
    with pytest.warns(UserWarning, match=r"left out 1 duplicate label, .*a\.txt: line 2"):
        assert mean_ap(load_yolo("true", "found")) == 1


@pytest.mark.parametrize("shape", ["0.5 0.5 0.2 0.2", "0.1 0.1 0.9 0.1 0.5 0.9"])
@pytest.mark.parametrize(
    ("ends", "message"), [((1, 7, 14), "line 2: ends in 7, which is a track id"), (("0.9 1",), "line 1, .*expected")]
)
def test_a_track_id_is_no_score(shape, ends, message, write):
    write({"true/a.txt": f"0 {shape}", "found/a.txt": lines((0, shape, end) for end in ends)})
    with pytest.raises(ValueError, match=message):
        load_yolo("true", "found", iou_type="bbox")


@pytest.mark.parametrize("scores", [(1, 0), (87.5, 12), (3.2, -1.5)])
def test_scores_may_have_any_scale(scores, write):
    write({"true/a.txt": yolo([0]), "found/a.txt": "".join(yolo([0], score) for score in scores)})
    assert load_yolo("true", "found")[0][0]["scores"].tolist() == [*scores]


def test_the_size_of_a_vast_image(write):
    write({"true/a.txt": yolo([0]), "true/a.pgm": "P5 14000 15000 255 ", "found/a.txt": yolo([0], 0.9)})
    limit = Image.MAX_IMAGE_PIXELS
    assert read_yolo("true", "found", images="true").sizes == [(15000, 14000)]
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("suffix", ["tif", "jpg"])
def test_every_orientation(suffix, write):
    write({"true/1.txt": yolo([0]), "found/1.txt": yolo([0], 0.9)})
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.new("L", (4, 2)).save(f"true/{orientation}.{suffix}", exif=exif)
    assert read_yolo("true", "found", images="true").sizes == [(2, 4)] * 4 + [(4, 2)] * 4


def coco_of(true, found):
    """COCO's two files, for objects in image 1 and of class 0."""
    both = {"image_id": 1, "category_id": 0}
    annotations = [{**both, "id": n, "iscrowd": 0, **one} for n, one in enumerate(true, 1)]
    images = [{"id": 1, "width": WIDTH, "height": HEIGHT}]
    return {"images": images, "categories": [{"id": 0}], "annotations": annotations}, [both | one for one in found]


def command(capsys, *arguments):
    assert main(["yolo", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("corners", [4, 7], ids=["rotated boxes", "polygons"])
def test_polygons_are_scored_as_masks(corners, write, capsys):
    from pycocotools import mask

    rng = np.random.default_rng(corners)
    angles = rng.uniform(0, 6, (12, 1)) + np.arange(corners) * 2 * np.pi / corners
    true = rng.uniform(50, 150, (12, 1, 2)) + rng.uniform(10, 45, (12, 1, 1)) * np.dstack(
        [np.cos(angles), np.sin(angles)]
    )
    found, scores = true + rng.normal(0, 3, (12, 1, 2)), rng.random(12)
    write({"labels/val/1.txt": lines((0, *(one / (WIDTH, HEIGHT)).ravel()) for one in true), "images/val/1.jpg": None})
    write({"found/1.txt": lines((0, *(found[n] / (WIDTH, HEIGHT)).ravel(), scores[n]) for n in range(12))})
    masks = [mask.frPyObjects(side.reshape(12, -1).tolist(), HEIGHT, WIDTH) for side in (true, found)]
    files = coco_of(
        [{"segmentation": one, "area": mask.area(one)} for one in masks[0]],
        [{"segmentation": one, "score": score} for one, score in zip(masks[1], scores, strict=True)],
    )
    expected = pycocotools_eval(*files, "segm").stats
    figures = command(capsys, "labels/val", "found")
    assert figures["iou_type"] == "segm" and 0.2 < expected[0] < 0.9
    assert_allclose([figures[key] for key in KEYS], expected)
    sides = load_yolo("labels/val", "found", images="images/val")
    assert_allclose(mean_ap(sides, iou_type="segm"), expected[0])
    with pytest.raises(ValueError, match='has no "boxes"'):
        mean_ap(sides)
    boxes = load_yolo("labels/val", "found", images="images/val", iou_type="bbox")[0][0]["boxes"]
    assert_allclose(boxes, np.hstack([found.min(1), found.max(1)]))

    records = [{"poly": found[n].ravel().tolist(), "score": scores[n]} for n in range(12)]
    write({"rotated.json": [{"image_id": 1, "category_id": 1, **record} for record in records]})
    assert_allclose(command(capsys, "labels/val", "rotated.json")["map"], expected[0])


def test_boxes_among_polygons(write):
    polygon = "0 0.025 0.1 0.125 0.1 0.075 0.5"
    write({"true/a.txt": f"{polygon}\n1 0.5 0.5 0.2 0.2", "found/a.txt": yolo([0], 0.9) + "1 0.5 0.5 0.2 0.2 0.9"})
    assert mean_ap(load_yolo("true", "found")) == 1
    write({"found/a.txt": f"{polygon} 0.9"})
    with pytest.raises(ValueError, match=r"a\.txt: line 2: has only a box.*--iou-type bbox"):
        load_yolo("true", "found")
    write({"true/a.txt": polygon})
    with pytest.raises(ValueError, match=r"polygons are compared in pixels.*--images"):
        load_yolo("true", "found")


@pytest.mark.parametrize(("points", "width", "own_sigmas"), [(17, 3, False), (4, 3, True), (5, 2, False)])
def test_poses_are_scored_as_keypoints(points, width, own_sigmas, write, capsys):
    rng, scale = np.random.default_rng(points), np.array([WIDTH, HEIGHT])
    boxes = rng.uniform([0.3, 0.3, 0.2, 0.3], [0.7, 0.7, 0.4, 0.6], (10, 4))
    true = boxes[:, None, :2] + rng.uniform(-0.5, 0.5, (10, points, 2)) * boxes[:, None, 2:]
    found = np.dstack([true + rng.normal(0, 0.012 if points == 17 else 0.03, true.shape), rng.random((10, points))])
    seen, scores = (rng.random((10, points, 1)) < 0.8) | (np.arange(points) == 0)[:, None], rng.random(10)
    true = np.dstack([np.where(seen, true, 0 if width == 3 else -1), 2 * seen])
    sigmas = [0.1, 0.2, 0.15, 0.3] if own_sigmas else [1 / points] * points
    write({"data.yaml": f"names: [cat]\nkpt_shape: [{points}, {width}]\n" + f"kpt_oks_sigmas: {sigmas}" * own_sigmas})
    write({"true/1.txt": lines((0, *boxes[n], *true[n, :, :width].ravel()) for n in range(10)), "true/1.png": None})
    write({"found/1.txt": lines((0, *boxes[n], *found[n, :, :width].ravel(), scores[n]) for n in range(10))})

    true, found = ((side * [*scale, 1]).reshape(10, -1).tolist() for side in (true, found))
    areas = 0.53 * (boxes[:, 2:] * scale).prod(1)
    files = coco_of(
        [{"keypoints": true[n], "num_keypoints": 1, "area": areas[n], "bbox": [0, 0, 1, 1]} for n in range(10)],
        [{"keypoints": found[n], "score": scores[n]} for n in range(10)],
    )
    params = {} if points == 17 else {"kpt_oks_sigmas": np.array(sigmas)}
    expected = pycocotools_eval(*files, "keypoints", **params).stats[0]
    figures = command(capsys, "true", "found", "--names", "data.yaml")
    assert figures["iou_type"] == "keypoints" and 0.1 < expected < 0.95
    assert_allclose(figures["map"], expected)
    assert mean_ap(load_yolo("true", "found", names="data.yaml")) == 1  # of the boxes
    with pytest.raises(ValueError, match=r'data\.yaml that has "kpt_shape"'):
        load_yolo("true", "found", images="true")

    records = [{"image_id": 1, "category_id": 1, "keypoints": found[n], "score": scores[n]} for n in range(10)]
    write({"predictions.json": records})
    assert_allclose(command(capsys, "true", "predictions.json", "--names", "data.yaml")["map"], expected)


def predictions(ids, **more):
    boxes = ([x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in CORNERS)
    return [
        {"image_id": 7, "category_id": n, "bbox": box, "score": 0.9, **more} for n, box in zip(ids, boxes, strict=False)
    ]


@pytest.mark.parametrize(
    ("labels", "records", "classes"),
    [
        ([0, 1], predictions([1, 2], file_name="007.jpg"), 0),
        ([0, 1], predictions([1, 2]), 0),
        ([0, 1], predictions([0, 1]), 0),
        ([0, 1], predictions([0, 1], file_name="007.jpg"), 2),
        ([1, 2], predictions([1, 2]), 5),
        ([1, 2, 3], predictions([1, 2, 3], file_name="007.jpg"), 5),
        ([3], predictions([0], category_name="class 3"), 5),
        ([1, 2], predictions([2, 3]), 5),
        ([0, 15, 79], predictions([1, 17, 90], file_name="007.jpg"), 80),
        ([0, 15], predictions([1, 17], file_name="007.jpg"), 80),
        ([0, 15], predictions([1, 16], file_name="007.jpg"), 80),
    ],
)
def test_the_predictions_of_ultralytics_and_yolov5(labels, records, classes, write):
    write(
        {"labels/007.txt": yolo(labels), "images/007.jpg": None, "images/1.jpg": None, "run/predictions.json": records}
    )
    names = [f"class {n}" for n in range(classes)] or None
    for results in ("run", "run/predictions.json"):
        preds, target = load_yolo("labels", results, names=names)
        assert (preds[0]["labels"].tolist(), mean_ap((preds, target))) == (labels, 1)


def test_a_wrong_class_does_not_renumber_the_predictions(write):
    write({"true/7.txt": yolo([1]), "true/7.jpg": None, "predictions.json": predictions([1], file_name="7.jpg")})
    assert load_yolo("true", "predictions.json")[0][0]["labels"].tolist() == [0]


@pytest.mark.parametrize(
    ("records", "images", "message"),
    [
        (predictions([1, 3]), {"labels/7.png": None}, "may number the classes from 1 or from 0"),
        (predictions([0, 5]), {"labels/7.png": None}, "must number the classes from 0 or from 1"),
        (predictions([1, 2], image_id=8), {"labels/7.png": None}, "not among the images"),
        (predictions([1, 2]), {}, "in pixels, so give the folder of the images"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(records, images, message, write):
    write({"labels/7.txt": yolo([1, 2]), "predictions.json": records, **images})
    with pytest.raises(ValueError, match=message):
        load_yolo("labels", "predictions.json", names=[*"abcde"])


def test_predictions_that_name_their_images_and_classes_are_joined_by_name(write):
    listed = {
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}],
    }
    write({"true/a.txt": yolo([0, 1]), "true/a.jpg": None, "all.json": {**listed, "annotations": predictions([2, 1])}})
    assert mean_ap(load_yolo("true", "all.json", names=["cat", "dog"])) == 1


def test_the_results_of_darknet(write):
    write({"obj/a.txt": yolo([0, 1]), "obj/a.jpg": None, "obj.names": "cat\nhot dog"})
    for name, corners in zip(["cat", "hot dog"], CORNERS, strict=False):
        write({f"results/comp4_det_test_{name}.txt": lines([("a", 0.9, *np.add(corners, 1.0))])})
    preds, target = load_yolo("obj", "results", names="obj.names")
    assert preds[0]["labels"].tolist() == [0, 1]
    assert_allclose(preds[0]["boxes"], target[0]["boxes"])
    with pytest.raises(ValueError, match="--names"):
        load_yolo("obj", "results")
