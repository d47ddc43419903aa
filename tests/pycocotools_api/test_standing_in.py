"""After `init_as_pycocotools`, libraries that import pycocotools run on ours."""

import importlib.metadata
import importlib.util
import json
import multiprocessing
import sys

import pytest
import torch
from PIL import Image
from torchmetrics.detection import MeanAveragePrecision
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2

from torchmetrics_lite.pycocotools import coco, cocoeval, init_as_pycocotools, mask

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def standing_in(monkeypatch):
    """The real one, which is the other tests' reference, comes back afterwards."""
    names = ["pycocotools", *(f"pycocotools.{name}" for name in ("_mask", "coco", "cocoeval", "mask"))]
    real = {name: importlib.import_module(name) for name in names}
    monkeypatch.setattr(sys, "path", [*sys.path])
    init_as_pycocotools()
    yield
    sys.modules.update(real)


def test_it_is_found_by_name_and_by_version():
    path = [*sys.path]
    init_as_pycocotools()
    assert sys.path == path and importlib.util.find_spec("pycocotools").origin.startswith(path[0])
    found = importlib.metadata.distribution("pycocotools")
    assert (str(found.locate_file("")), found.version) == (path[0], "2.0.11")
    import pycocotools.cocoeval
    from pycocotools.coco import COCO

    assert (COCO, pycocotools.mask, pycocotools.cocoeval) == (coco.COCO, mask, cocoeval)


def test_a_spawned_worker_finds_it():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert "torchmetrics_lite" in pool.apply(importlib.util.find_spec, ["pycocotools"]).origin


def test_torchvision(tmp_path):
    record = {"id": 1, "image_id": 1, "category_id": 1, "segmentation": [[0, 0, 10, 0, 10, 6, 0, 6]]}
    truth = {"images": [{"id": 1, "file_name": "a.png", "height": 10, "width": 10}], "annotations": [record]}
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    Image.new("RGB", (10, 10)).save(tmp_path / "a.png")
    images = CocoDetection(tmp_path, tmp_path / "truth.json")
    samples = wrap_dataset_for_transforms_v2(images, target_keys=["masks"])
    ((_, target),) = torch.utils.data.DataLoader(samples, None, num_workers=1)
    assert type(images.coco) is coco.COCO and target["masks"].sum() == 6 * 10


def test_torchmetrics():
    true = {"masks": torch.ones(1, 10, 10).bool(), "boxes": torch.tensor([[0.0, 0, 9, 9]]), "labels": torch.tensor([1])}
    found = {**true, "masks": true["masks"] & (torch.arange(10) < 7), "scores": torch.tensor([0.9])}
    metric = MeanAveragePrecision(iou_type=("bbox", "segm"), extended_summary=True, class_metrics=True)
    result = metric([found], [true])
    assert (result["bbox_map"], result["segm_map_50"], result["segm_map_75"]) == (1, 1, 0)
    assert sys.modules["pycocotools.cocoeval"] is cocoeval
