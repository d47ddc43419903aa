import copy
import json
import os
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.detection.coco_loops import OwnMatching, assert_alike, batch_by_batch
from tests.detection.reference import DATA, as_coco, coco_objects, pycocotools_eval, random_scene
from tests.detection.shapes import as_coco_shapes, keypoint_scene, mask_scene
from tests.distributed.ranks import run_on_ranks
from torchmetrics_lite.detection import COCOeval, CocoEvaluator, RunLengthMasks
from torchmetrics_lite.pycocotools.coco import COCO

BATCHES = [[5, 1], [0], [], [7, 2, 3], [4, 6, 5]]


def scene(kind, seed=2):
    """The ground truth, the results as a file has them, and the predictions as a detector gives them."""
    preds, target = {"bbox": random_scene, "segm": mask_scene, "keypoints": keypoint_scene}[kind](seed)
    truth, results = as_coco(preds, target) if kind == "bbox" else as_coco_shapes(preds, target)
    for one in preds if kind == "segm" else ():
        one["masks"] = one["masks"][:, None] * 0.4 + 0.3
    return truth, results, dict(enumerate(preds))


def finished(evaluator, predictions, batches=BATCHES):
    for batch in batches:
        evaluator.update({image: predictions[image] for image in batch})
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.coco_eval


class OwnRecords(CocoEvaluator):
    def prepare(self, predictions, iou_type):
        return super().prepare(predictions, iou_type)


@pytest.mark.parametrize("params", [{}, {"catIds": [7, 0], "maxDets": [1, 20, 100], "iouThrs": np.array([0.3, 0.5])}])
@pytest.mark.parametrize("cls", [CocoEvaluator, OwnRecords])
@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
def test_it_equals_pycocotools(kind, cls, params, capsys):
    truth, results, predictions = scene(kind)
    expected = pycocotools_eval(truth, results, kind, **params)
    evaluator = cls(coco_objects(truth, results)[0], [kind])
    vars(evaluator.coco_eval[kind].params).update(params)
    ours = finished(evaluator, predictions)[kind]
    assert capsys.readouterr().out.endswith(f"IoU metric: {kind}\n{expected.printed}\n")
    assert evaluator.img_ids == [1, 5, 0, 2, 3, 7, 4, 5, 6]
    for key in ("precision", "recall", "scores"):
        assert_alike(ours.eval[key], expected.eval[key])
    assert_alike(ours.ious, expected.ious)
    for mine, theirs in zip(evaluator.eval_imgs[kind].flat, expected.evalImgs, strict=True):
        for key in ("image_id", "gtIds", "dtMatches", "dtScores", "dtIgnore", "gtIgnore") if mine or theirs else ():
            assert_alike(mine[key], theirs[key])
    assert evaluator.prepare(predictions, kind) == [
        {key: one[key] for key in one if key != "num_keypoints"} for one in results
    ]


def test_boxes_and_masks_of_the_images_that_were_seen():
    truth, results, predictions = scene("segm")
    predictions[3], seen = {}, [6, 3, 1, 4]
    evaluator = CocoEvaluator(coco_objects(truth, results)[0], ("bbox", "segm"))
    ours = finished(evaluator, predictions, [seen])
    for kind, found in (("bbox", scene("bbox")[1]), ("segm", results)):
        found = [one for one in found if one["image_id"] != 3]
        assert_alike(ours[kind].stats, pycocotools_eval(truth, found, kind, imgIds=seen).stats)
        ours[kind].params.useCats = 0
        ours[kind].accumulate()
        assert_alike(
            ours[kind].eval["recall"], pycocotools_eval(truth, found, kind, imgIds=seen, useCats=0).eval["recall"]
        )
    evaluator.cleanup()
    assert (finished(evaluator, {}, [])["segm"].stats == -1).all()
    assert evaluator.img_ids == []


def test_ids_and_values_in_other_forms():
    truth, results, predictions = scene("bbox")
    truth["categories"].pop()  # its detections count for nothing
    expected = pycocotools_eval(truth, results).stats
    evaluator = CocoEvaluator(coco_objects(truth, results)[0], ["bbox"])
    for (image, one), form in zip(predictions.items(), [torch.tensor, np.int64, str, float] * 2, strict=True):
        evaluator.update({form(image): {**one, "boxes": one["boxes"].tolist(), "labels": one["labels"].float()}})
    evaluator.accumulate()  # one process need not synchronise
    evaluator.summarize()
    assert_alike(evaluator.coco_eval["bbox"].stats, expected)


@pytest.mark.parametrize("cls", [CocoEvaluator, OwnRecords])
@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
def test_predictions_on_a_gpu(kind, cls, gpu):
    truth, results, predictions = scene(kind)
    moved = {image: {key: one[key].to(gpu.device) for key in one} for image, one in predictions.items()}
    ours = finished(cls(COCO(truth), [kind]), {**moved, 0: {}}, [[1, 2], [0]])[kind]
    assert_alike(
        ours.stats, pycocotools_eval(truth, [one for one in results if one["image_id"]], kind, imgIds=[0, 1, 2]).stats
    )


def test_ids_that_are_text_break_ties_as_in_pycocotools():
    preds, target = random_scene(3, images=14)
    truth, results = as_coco(preds, [{**one, "image_id": str(place)} for place, one in enumerate(target)])
    predictions = {str(place): one for place, one in enumerate(preds)}
    ours = finished(CocoEvaluator(coco_objects(truth, results)[0], ["bbox"]), predictions, [predictions])["bbox"]
    expected = pycocotools_eval(truth, results)
    assert_alike(ours.stats, expected.stats)
    assert [one and one["gtIds"] for one in ours.evalImgs] == [one and one["gtIds"] for one in expected.evalImgs]


def test_an_evaluator_with_its_own_steps_is_honoured():
    class Lenient(COCOeval):
        def computeIoU(self, *key):
            return np.sqrt(super().computeIoU(*key))

    truth, results, predictions = scene("bbox")
    evaluator = CocoEvaluator(coco_objects(truth, results)[0], ["bbox"])
    evaluator.coco_eval["bbox"] = Lenient(evaluator.coco_gt, iouType="bbox")
    expected = pycocotools_eval(truth, results, "bbox", Lenient).stats
    assert_alike(finished(evaluator, predictions)["bbox"].stats, expected)
    assert evaluator.coco_gt.dataset == truth
    assert expected[0] > pycocotools_eval(truth, results).stats[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [[5.0, 5, 1, 9]]}, r"image_id 1.*\[5.0, 5.0, 1.0, 9.0\].*x2 < x1"),
        ({"boxes": [[5.0, 5, 9]]}, r"image 1 must be \[boxes, 4\]"),
        ({"scores": [np.nan]}, "image_id 1.*NaN"),
        ({"scores": [0.5, 0.5]}, "image_id 1.*one value for each box"),
        ({"labels": [0.5]}, "not integers"),
        ({"masks": None}, 'image 1 has no "masks"'),
        ({"masks": torch.ones(1, 1, 5, 5)}, "Resize the predicted masks"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(change, message):
    truth, results, predictions = scene("segm")
    evaluator = CocoEvaluator(coco_objects(truth, results)[0], ["bbox", "segm"])
    good = {"boxes": [[0.0, 0, 9, 9]], "scores": [1.0], "labels": [0], "masks": torch.ones(1, 1, 128, 129)}
    with pytest.raises(ValueError, match=message):
        evaluator.update({0: {}, 1: good | change})
    assert evaluator.img_ids == []
    assert_alike(finished(evaluator, predictions)["bbox"].stats, pycocotools_eval(*scene("bbox")[:2]).stats)


def test_misuse_is_named():
    truth, results, predictions = scene("keypoints")
    coco = coco_objects(truth, results)[0]
    for kinds in ("bbox", ["boxes"]):
        with pytest.raises(ValueError, match="iou_types"):
            CocoEvaluator(coco, kinds)
    evaluator = CocoEvaluator(coco, ["keypoints"])
    for batch, message in (([predictions[0]], "a dict from each image's id"), ({99: {}}, "99, which is not among")):
        with pytest.raises(ValueError, match=message):
            evaluator.update(batch)
    ours = finished(evaluator, predictions)["keypoints"]
    with pytest.raises(RuntimeError, match=r"Call cleanup\(\)"):
        evaluator.update({0: {}})
    with pytest.raises(RuntimeError, match="keeps no annotations"):
        _ = ours._dts
    ours.params.kpt_oks_sigmas *= 2
    with pytest.raises(ValueError, match="before a CocoEvaluator's first update"):
        ours.accumulate()
    evaluator.cleanup()
    evaluator.eval_imgs["keypoints"].append(np.array(ours.evalImgs))
    with pytest.raises(NotImplementedError, match="call ours"):
        evaluator.synchronize_between_processes()


def test_bad_detections_may_be_left_out():
    truth, results, predictions = scene("bbox")
    bad = {"boxes": [[5.0, 5, 1, 9]], "scores": [1.0], "labels": [0]}
    predictions[1] = {key: torch.cat([column, torch.tensor(bad[key])]) for key, column in predictions[1].items()}
    with pytest.raises(ValueError, match=r"x2 < x1.*skip_invalid=True"):
        CocoEvaluator(COCO(truth), ["bbox"]).update(predictions)
    for cls, coco in product((CocoEvaluator, OwnRecords), (COCO(truth), coco_objects(truth, results)[0])):
        with pytest.warns(UserWarning, match="left out"):
            ours = finished(cls(coco, ["bbox"], skip_invalid=True), predictions)
        assert_alike(ours["bbox"].stats, pycocotools_eval(truth, results).stats)


# On two ranks, where pycocotools cannot be imported


def our_coco(source):
    sys.modules.update(
        dict.fromkeys(["pycocotools", *(name for name in sys.modules if name.startswith("pycocotools."))])
    )
    return COCO(source)


def expectation(kind):
    return np.load(Path(os.environ["COCO_FOLDER"]) / f"{kind}.npy")


def ranks_merge(rank, size):
    truth, (_, _, predictions) = our_coco(Path(os.environ["COCO_FOLDER"]) / "truth.json"), scene("bbox")
    for cls in (CocoEvaluator, OwnRecords):
        wrong = {**predictions, 5: {}} if rank else predictions  # of an image that is repeated, the first counts
        for given, batches in ((wrong, [BATCHES[:3], BATCHES[3:]]), (predictions, [[], BATCHES])):
            assert_alike(finished(cls(truth, ["bbox"]), given, batches[rank])["bbox"].stats, expectation("bbox"))
    evaluator = CocoEvaluator(truth, ["bbox"])
    evaluator.update({rank: {"boxes": [[0.0, 0, 9, 9]], "scores": [np.nan if rank else 1.0], "labels": [0]}})
    with pytest.raises(RuntimeError, match="on every rank"):
        evaluator.accumulate()
    with pytest.raises(ValueError, match=r"image_id 1.*NaN.*skip_invalid"):  # on both, so that neither waits
        evaluator.synchronize_between_processes()


def public_loops(rank, size):
    truth = our_coco(DATA / "coco100" / "ground_truth.json")
    images = sorted(truth.getImgIds())
    own = (images + images[:2])[rank::size]  # as a sampler pads
    batches = [own[start : start + 8] for start in range(0, len(own), 8)]
    for kind, name in (("bbox", "detections.json"), ("segm", "masks.json")):
        results = json.loads((DATA / "coco100" / name).read_text())
        predictions = {image: as_prediction([one for one in results if one["image_id"] == image]) for image in own}
        assert_alike(finished(CocoEvaluator(truth, [kind]), predictions, batches)[kind].stats, expectation(name))
        assert_alike(batch_by_batch(COCOeval(copy.deepcopy(truth), iouType=kind), results, batches), expectation(name))
        if (kind == "segm") == rank:
            evaluator = OwnMatching(truth, truth.loadRes(results), kind)
            evaluator.evaluate()
            evaluator.accumulate()
            evaluator.summarize()
            assert_alike(evaluator.stats, expectation(name))


def as_prediction(results):
    prediction = {"scores": [one["score"] for one in results], "labels": [one["category_id"] for one in results]}
    if results and "segmentation" in results[0]:
        return {**prediction, "masks": RunLengthMasks.of([one["segmentation"] for one in results]).dense()[:, None]}
    boxes = np.array([one["bbox"] for one in results]).reshape(-1, 4)
    return {**prediction, "boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])} if results else {}


def test_on_two_ranks_without_pycocotools(tmp_path, monkeypatch):
    monkeypatch.setenv("COCO_FOLDER", str(tmp_path))
    truth, results, _ = scene("bbox")
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    np.save(tmp_path / "bbox.npy", pycocotools_eval(truth, results).stats)
    for kind, name in (("bbox", "detections.json"), ("segm", "masks.json")) if DATA.is_dir() else ():
        files = [json.loads((DATA / "coco100" / file).read_text()) for file in ("ground_truth.json", name)]
        np.save(tmp_path / f"{name}.npy", pycocotools_eval(*files, kind).stats)
    failures = run_on_ranks([ranks_merge, *[public_loops] * DATA.is_dir()], 2, tmp_path)
    assert not any(failures.values()), "\n".join(failures.values())
