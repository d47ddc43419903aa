"""What `tml-eval` makes of the readers and the metric. Bad files are in the readers' tests."""

import json
import sys

import pytest
import torch
from PIL import Image

import _tml_eval
from tests.detection import error_reference
from tests.detection.reference import DATA, KEYS, as_coco, coco_figures, needs_data, pycocotools_eval, random_scene
from tests.detection.shapes import as_coco_shapes, keypoint_scene, mask_scene
from tests.laws.table import assert_same
from torchmetrics_lite.__main__ import main
from torchmetrics_lite.detection import box_convert

pytestmark = pytest.mark.filterwarnings("always")


@pytest.fixture
def run(tmp_path, capsys):
    """Gives the status, the output and the errors. Arguments that are data are saved as JSON first."""

    def command(*arguments):
        paths = [tmp_path / f"{n}.json" if isinstance(one, dict | list) else one for n, one in enumerate(arguments)]
        for path, argument in zip(paths, arguments, strict=True):
            if path is not argument:
                path.write_text(json.dumps(argument))
        return main([*map(str, paths)]), *capsys.readouterr()

    return command


@pytest.mark.parametrize(("kind", "scene"), [("segm", mask_scene), ("keypoints", keypoint_scene)])
def test_masks_and_keypoints(kind, scene, run, tmp_path):
    files = as_coco_shapes(*scene(0), boxed=True)
    status, output, errors = run(
        "coco", *files, "--iou-type", kind, "--errors", "--per-class", "--plot", tmp_path / "p"
    )
    assert status == 0 and all('"area" of 0' in line for line in errors.splitlines())
    assert output.startswith(pycocotools_eval(*files, kind).printed)
    assert {path.stem for path in (tmp_path / "p").iterdir()} == {"precision_recall", "f1", "errors"}


def test_errors_and_limits_as_json(run):
    truth, results = as_coco(*(scene := random_scene(1)))
    for image in truth["images"]:
        image["file_name"] = f"[b]{image['id']}.jpg"
    found = json.loads(run("coco", truth, results, "--errors", "--per-class", "--json", "--max-detections", 2, 300)[1])
    assert_same(found["errors"], error_reference.errors(*scene))
    assert_same(found["mar_2"], pycocotools_eval(truth, results, maxDets=[2, 10, 100]).stats[6])
    assert sum(found["objects_per_class"]) == sum(not one["iscrowd"] for one in truth["annotations"])
    worst = found["worst_images"][0]
    assert worst["name"] == f"[b]{worst['image_id']}.jpg" in run("coco", truth, results, "--errors")[1]


def test_no_truth_is_still_valid_json(run):
    truth, results = as_coco(*random_scene(1))
    output = run("coco", {**truth, "annotations": []}, results, "--errors", "--per-class", "--json")[1]
    found = json.loads(output, parse_constant=pytest.fail)
    assert (found["map"], found["errors"]["class"], found["best_score_threshold"]) == (-1, None, None)


def test_yolo_with_and_without_images(run, tmp_path):
    scene = [
        [{key: one[key] for key in one.keys() & {"boxes", "labels", "scores"}} for one in side]
        for side in random_scene(2)
    ]
    for name, side in zip(("results", "labels"), scene, strict=True):
        (tmp_path / name).mkdir()
        for index, one in enumerate(side):
            boxes = box_convert(one["boxes"], "xyxy", "cxcywh") / torch.tensor([512, 256] * 2)
            table = torch.column_stack([one["labels"], boxes, *([one["scores"]] if "scores" in one else [])])
            (tmp_path / name / f"{index}.txt").write_text(
                "".join(" ".join(map(repr, row)) + "\n" for row in table.tolist())
            )
            Image.new("L", (512, 256)).save(tmp_path / f"{index}.png")
    command, expected = ("yolo", tmp_path / "labels", tmp_path / "results", "--json"), coco_figures(*scene)
    assert_same(json.loads(run(*command, "--images", tmp_path)[1]), expected, 1e-12)
    _, output, errors = run(*command)
    assert_same(json.loads(output), expected | dict.fromkeys(KEYS[3:6] + KEYS[9:], -1), 1e-12)
    assert "--images" in errors
    status, _, errors = run(*command, "--protocol", "voc")
    assert status == 1 and "--images" in errors


@needs_data
def test_the_published_voc_figures(run):
    command = "voc", DATA / "indoor85" / "ground-truth", DATA / "indoor85" / "detection-results", "--json"
    assert_same(json.loads(run(*command)[1])["map"], 0.31047718500906324, 1e-12)
    assert_same(json.loads(run(*command, "--protocol", "coco")[1])["map"], 0.14929763025635565, 1e-12)


@needs_data
@pytest.mark.parametrize(
    ("cause", "key", "change"),
    [
        ("too low by one", "category_id", lambda label, _: label - 1),
        ("from 0 to 1", "bbox", lambda box, size: [value / size[k % 2] for k, value in enumerate(box)]),
        (
            "640 pixels (a letterbox)",
            "bbox",
            lambda box, size: [
                (value + (k < 2) * (max(size) - size[k % 2]) / 2) * 640 / max(size) for k, value in enumerate(box)
            ],
        ),
        ("corners", "bbox", lambda box, _: [*box[:2], box[0] + box[2], box[1] + box[3]]),
    ],
)
def test_a_mistake_in_real_results(cause, key, change, run):
    truth, results = (
        json.loads((DATA / "coco100" / f"{name}.json").read_text()) for name in ("ground_truth", "detections")
    )
    sizes = {image["id"]: (image["width"], image["height"]) for image in truth["images"]}
    results = [{**one, key: change(one[key], sizes[one["image_id"]])} for one in results]
    _, output, errors = run("coco", truth, results, "--json")
    assert json.loads(output)["map"] < 0.04
    assert errors.splitlines()[-1].startswith("tml-eval: warning: mAP is near zero")
    assert cause in errors and float(errors.split()[-1][:-1]) == pytest.approx(0.5046, abs=2e-3)


def test_ctrl_c_is_one_line(run, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("torchmetrics_lite.__main__.read", interrupt)
    assert run("coco", "a", "b") == (130, "", "tml-eval: interrupted\n")
    with monkeypatch.context() as loading:
        loading.delitem(sys.modules, "torchmetrics_lite.__main__")
        loading.setattr(sys, "meta_path", [type("Slow", (), {"find_spec": interrupt})()])
        status = _tml_eval.main()
    assert (status, capsys.readouterr().err) == (130, "tml-eval: interrupted\n")
