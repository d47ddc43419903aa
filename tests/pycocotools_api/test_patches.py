"""What people replace in a `COCO` object or in the package. Each use is run on pycocotools too."""

import copy
import json
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools import coco as their_coco
from pycocotools import cocoeval as their_cocoeval

from tests.detection.coco_loops import assert_alike
from tests.detection.test_cocoeval import stats_of
from torchmetrics_lite.pycocotools import coco, cocoeval

LIBRARIES = [(coco.COCO, cocoeval), (their_coco.COCO, their_cocoeval)]


@pytest.fixture
def files(tmp_path):
    true, found = [], []
    for number, (x, y, side, score) in enumerate(np.random.default_rng(0).integers(10, 50, (12, 4)).tolist()):
        ids, outline = {"image_id": number % 2, "category_id": 1}, [x, y, x + side, y, x + side, y + side, x, y + side]
        shapes = {"bbox": [x, y, side, side], "segmentation": [outline], "area": side * side}
        true.append({"id": number + 1, **ids, **shapes, "iscrowd": 0})
        found.append({**ids, "bbox": [x + number, y, side, side], "score": score})
    images = [{"id": number, "height": 100, "width": 110} for number in range(2)]
    paths = tmp_path / "true.json", tmp_path / "found.json"
    paths[0].write_text(json.dumps({"images": images, "categories": [{"id": 1}], "annotations": true}))
    paths[1].write_text(json.dumps(found))
    return [*map(str, paths)]


def evaluator_of(cls, module, files, kind):
    truth = cls(files[0])
    return module.COCOeval(truth, truth.loadRes(files[1]), kind)


def other_results(evaluator, module, patch):
    evaluator.cocoDt.anns.update({key: {**one, "score": key} for key, one in evaluator.cocoDt.anns.items()})


def other_annotations(evaluator, module, patch):
    evaluator.cocoGt.anns = {key: {**one, "area": 5} for key, one in evaluator.cocoGt.anns.items()}


def other_image(evaluator, module, patch):
    for one in (evaluator.cocoGt, evaluator.cocoDt):
        one.imgs[0] = {"id": 0, "height": 60, "width": 55}


def query_of_the_instance(evaluator, module, patch):
    usual = evaluator.cocoDt.getAnnIds
    evaluator.cocoDt.getAnnIds = lambda **filters: usual(**filters)[::2]


def query_of_the_class(evaluator, module, patch):
    patch.setattr(type(evaluator.cocoGt), "loadAnns", lambda self, ids: [self.anns[key] for key in ids if key > 3])


def own_masks(evaluator, module, patch):
    evaluator.cocoGt.annToRLE = lambda one: module.maskUtils.frPyObjects(np.array([one["bbox"]]) * 0.9, 100, 110)[0]


def own_iou(evaluator, module, patch):
    usual = module.maskUtils.iou
    patch.setattr(module.maskUtils, "iou", lambda *arguments: np.square(usual(*arguments)))


def own_mask_module(evaluator, module, patch):
    usual = module.maskUtils.iou
    patch.setattr(module, "maskUtils", SimpleNamespace(iou=lambda *arguments: np.sqrt(usual(*arguments))))


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        *((one, "bbox") for one in (other_results, other_annotations, query_of_the_instance, query_of_the_class)),
        *((one, "segm") for one in (other_image, own_masks, own_iou)),
        *((one, "bbox") for one in (own_iou, own_mask_module)),
    ],
)
def test_a_replacement_counts_as_in_pycocotools(change, kind, files, monkeypatch):
    plain, found = stats_of(evaluator_of(*LIBRARIES[0], files, kind)), []
    for cls, module in LIBRARIES:
        evaluator = evaluator_of(cls, module, files, kind)
        change(evaluator, module, monkeypatch)
        found.append(stats_of(evaluator))
    assert_alike(*found)
    assert not np.allclose(found[0], plain)


def test_params_given_to_accumulate_are_for_that_call_only(files):
    evaluator = evaluator_of(*LIBRARIES[0], files, "bbox")
    stats_of(evaluator)
    whole, part = evaluator.eval["precision"], copy.deepcopy(evaluator.params)
    part.imgIds = [0]
    evaluator.accumulate(part)
    assert not np.array_equal(evaluator.eval["precision"], whole)
    evaluator.accumulate()
    assert np.array_equal(evaluator.eval["precision"], whole)


def test_the_constructor_replaces_what_was_there(files):
    for cls, _ in LIBRARIES:

        class Declared(cls):
            def __init__(self, path):
                self.dataset, self.anns = {}, {}
                super().__init__(path)

        results = cls(files[0]).loadRes(files[1])
        results.__init__(files[0])
        for one in (Declared(files[0]), results):
            assert len(one.anns) == 12 and one.dataset == cls(files[0]).dataset
