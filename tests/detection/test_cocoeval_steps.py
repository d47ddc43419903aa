"""What evaluators do inside `COCOeval`. Each use is run on pycocotools' class too."""

import copy
import json
import pickle

import numpy as np
import pytest
import torch
from pycocotools.cocoeval import COCOeval as Theirs

from tests.detection.coco_loops import OwnMatching, Stepwise, assert_alike, batch_by_batch, by_evaluate, by_hand
from tests.detection.reference import coco_objects, pycocotools_eval
from tests.detection.test_cocoeval import FILES, stats_of
from torchmetrics_lite.detection import COCOeval


def objects(kind="bbox", seed=1):
    return coco_objects(*FILES[kind](seed))


def precision_of(evaluator):
    evaluator.accumulate()
    return evaluator.eval["precision"]


def busiest(evaluator):
    return max(evaluator.ious, key=lambda key: np.sum(np.greater(evaluator.ious[key], 0.5)))


def again(evaluator):
    p = evaluator.params
    evaluator.evalImgs = [evaluator.evaluateImg(i, c, a, 100) for c in p.catIds for a in p.areaRng for i in p.imgIds]


def drop_records(evaluator):
    evaluator.evalImgs[::3] = [None] * len(evaluator.evalImgs[::3])


def rescore_records(evaluator):
    for record in filter(None, evaluator.evalImgs):
        record["dtScores"] = [-score for score in record["dtScores"]]


def ignore_in_records(evaluator):
    for record in filter(None, evaluator.evalImgs[::2]):
        record["dtIgnore"][::2, :1], record["dtMatches"][1], record["gtIgnore"][-1:] = True, 7, 0


def halve_ious(evaluator):
    evaluator.ious[busiest(evaluator)] *= 0.5


def ignore_objects(evaluator):
    for record in evaluator._gts[busiest(evaluator)]:
        record["ignore"] = 1


def rescore_annotations(evaluator):
    for record in evaluator._dts[busiest(evaluator)]:
        record["score"] = -record["score"]


def drop_detections(evaluator):
    key = busiest(evaluator)
    del evaluator._dts[key][::2]
    evaluator.ious[key] = evaluator.computeIoU(*key)


def fewer_images(evaluator):
    assert evaluator.evalImgs
    evaluator.params.imgIds, evaluator.params.maxDets = evaluator.params.imgIds[:5], [1, 10]


EDITS = [drop_records, rescore_records, ignore_in_records, fewer_images]
EDITS += [halve_ious, ignore_objects, rescore_annotations, drop_detections]


@pytest.mark.parametrize("then", [lambda one: None, lambda one: one.evalImgs, again, lambda one: one.evaluate()])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_counts_as_in_pycocotools(edit, then):
    evaluators = [cls(*objects(), "bbox") for cls in (COCOeval, Theirs)]
    for evaluator in evaluators:
        evaluator.evaluate()
        edit(evaluator)
        if not (edit is fewer_images and then is again):  # pycocotools would misread those records
            then(evaluator)
        evaluator.accumulate()
    for key in ("precision", "recall", "scores"):
        assert_alike(*(evaluator.eval[key] for evaluator in evaluators))


def own_prepare(base):
    def _prepare(self):
        base._prepare(self)
        for record in (record for own in self._gts.values() for record in own):
            record["ignore"] = record["id"] % 3 == 0

    return _prepare


def own_overlap(name):
    return lambda base: lambda self, *key: np.sqrt(getattr(base, name)(self, *key))


def own_record(base):
    return lambda self, image, label, area, limit: base.evaluateImg(self, image, label, area, 2) if image else None


@pytest.mark.parametrize("where", ["subclass", "instance", "class"])
@pytest.mark.parametrize(
    ("kind", "name", "make"),
    [
        ("bbox", "_prepare", own_prepare),
        ("segm", "computeIoU", own_overlap("computeIoU")),
        ("keypoints", "computeOks", own_overlap("computeOks")),
        ("bbox", "evaluateImg", own_record),
    ],
)
def test_an_own_step_is_honoured(kind, name, make, where, monkeypatch):
    plain, found = stats_of(COCOeval(*objects(kind), kind)), []
    for base in (COCOeval, Theirs):
        step = make(type("Saved", (), {name: getattr(base, name)}))
        evaluator = (type("Own", (base,), {name: step}) if where == "subclass" else base)(*objects(kind), kind)
        if where != "subclass":
            monkeypatch.setattr(
                *((base, name, step) if where == "class" else (evaluator, name, step.__get__(evaluator)))
            )
        found.append(stats_of(evaluator))
    assert_alike(*found)
    assert found[0][0] != plain[0]


@pytest.mark.parametrize("kind", FILES)
def test_loops_in_the_manner_of_public_projects(kind):
    truth, results = FILES[kind](2)
    expected = pycocotools_eval(truth, results, kind).stats
    for step in (by_hand, by_evaluate):
        evaluator = COCOeval(coco_objects(truth, results)[0], iouType=kind)
        assert_alike(batch_by_batch(evaluator, results, [[5, 1], [0], [7, 2, 3], [4, 6, 5]], step), expected)
    if kind != "keypoints":
        assert_alike(stats_of(OwnMatching(*coco_objects(truth, results), kind)), expected)


def test_a_subclass_with_its_own_constructor_and_rotated_boxes():
    class Rotated(COCOeval):
        def __init__(self, truth, results):
            self.cocoGt, self.cocoDt, self.params = truth, results, COCOeval(truth, iouType="bbox").params

        def computeIoU(self, *key):
            found = sorted(self._dts[key], key=lambda one: -one["score"])
            return torch.tensor([[float(one["bbox"] == true["bbox"]) for true in self._gts[key]] for one in found])

    truth, _ = FILES["bbox"](0)
    truth["annotations"] = [{**one, "bbox": [*one["bbox"], -30]} for one in truth["annotations"]]
    rotated = coco_objects(truth, [{**one, "score": 1} for one in truth["annotations"]])
    assert stats_of(Rotated(*rotated))[0] == 1
    for cls in (COCOeval, Stepwise):
        with pytest.raises(ValueError, match="must be four numbers"):
            cls(*rotated, "bbox").evaluate()


@pytest.mark.parametrize("kind", FILES)
def test_the_steps_take_all_that_evaluate_does(kind, tmp_path):
    """Results that no `loadRes` has completed, ids from 0 or as text, and annotations that leave fields out."""
    truth, results = FILES[kind](2)
    truth["annotations"] = [{**one, "id": one["id"] - 1} for one in truth["annotations"]]
    expected = pycocotools_eval(*FILES[kind](2), kind).stats
    for record in truth["annotations"]:
        record.pop("num_keypoints", None)
        record["iscrowd"] = "true" if record["iscrowd"] else None
    written = [{**one, "image_id": str(one["image_id"]), "score": str(one["score"]), "area": 1} for one in results]
    (tmp_path / "results.json").write_text(json.dumps({"results": written}))
    for source in (written, tmp_path / "results.json"):
        evaluators = [cls(coco_objects(truth, results)[0], source, kind) for cls in (COCOeval, Stepwise)]
        for evaluator in evaluators:
            assert_alike(stats_of(evaluator), expected)
        assert_alike(*(evaluator.evalImgs for evaluator in evaluators))
        evaluators[0].evalImgs = pickle.loads(pickle.dumps(evaluators[0].evalImgs))
        assert_alike(*map(precision_of, evaluators))
    assert "id" not in written[0]


def test_an_annotation_with_the_id_0_is_found_in_the_records_too():
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
    truth = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": [{**box, "id": 0, "area": 81}]}
    evaluator = Stepwise(*coco_objects(truth, [{**box, "score": 1}]), "bbox")
    assert stats_of(evaluator)[0] == 1
    assert evaluator.evalImgs[0]["dtMatches"].tolist() == [[0]] * 10


def test_what_is_read_later_is_of_the_evaluation():
    evaluator, expected = COCOeval(*objects(), "bbox"), pycocotools_eval(*FILES["bbox"](1))
    evaluator.evaluate()
    evaluator.params.imgIds, evaluator.cocoDt = [0], []
    for one in (pickle.loads(pickle.dumps(evaluator)), copy.deepcopy(evaluator), evaluator):
        assert_alike(one.evalImgs, expected.evalImgs)
        assert_alike(one.ious, expected.ious)
        assert {key: own for key, own in expected._gts.items() if own} == one._gts


def test_a_part_of_the_records_is_found_by_its_ids():
    evaluator = Stepwise(*objects(), "bbox")
    evaluator.evaluate()
    part = {"imgIds": [2, 5, 6], "catIds": [3, 7], "maxDets": [2, 3], "iouThrs": evaluator.params.iouThrs[4:]}
    vars(evaluator.params).update(part, areaRng=evaluator.params.areaRng[2:], areaRngLbl=["medium", "large"])
    fresh = COCOeval(*objects(), "bbox")
    fresh.params = copy.deepcopy(evaluator.params)
    fresh.evaluate()
    assert_alike(precision_of(evaluator), precision_of(fresh))


def first_record(evaluator):
    return next(record for record in evaluator.evalImgs if record and record["dtIds"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda one: one.evalImgs.pop(), "has 95 entries.*3 classes, 4 area ranges and 8 images"),
        (lambda one: first_record(one).pop("dtIgnore"), "one is not: 'dtIgnore'"),
        (lambda one: first_record(one)["dtScores"].append(1), "another number of detections"),
        (lambda one: first_record(one)["dtScores"].__setitem__(0, np.nan), "NaN"),
        (lambda one: one.params.maxDets.append(300), "`params.maxDets` asks for more"),
        (lambda one: one.params.imgIds.append(300), "`params.imgIds` asks for more"),
        (lambda one: setattr(one.params, "useCats", 0), "`params.catIds` asks for more"),
        (lambda one: one._dts[busiest(one)].append(one._dts[busiest(one)][0]) or again(one), "`ious` has the shape"),
        (lambda one: one._dts[busiest(one)][0].update(score=np.nan) or again(one), 'result with the id.*"score"'),
        (lambda one: one._gts[busiest(one)][0].update(bbox=[0, 0, -1, 1]) or one.computeIoU(*busiest(one)), "negative"),
        (lambda one: one._dts[busiest(one)][0].update(bbox=[0, 0, -1, 1]) or one._prepare(), "negative.*skip_invalid"),
    ],
)
def test_what_cannot_be_evaluated_is_named(spoil, message):
    evaluator = Stepwise(*objects(), "bbox")
    evaluator.evaluate()
    with pytest.raises(ValueError, match=message):
        spoil(evaluator)
        evaluator.accumulate()


@pytest.mark.parametrize("params", [{"imgIds": []}, {"catIds": []}, {"catIds": [], "useCats": 0}, {"catIds": [99]}])
def test_nothing_to_evaluate(params):
    expected = pycocotools_eval(*FILES["bbox"](0), **params)
    for cls in (COCOeval, Stepwise):
        evaluator = pycocotools_eval(*FILES["bbox"](0), "bbox", cls, **params)
        assert evaluator.evalImgs == expected.evalImgs
        assert_alike(precision_of(evaluator), expected.eval["precision"])
