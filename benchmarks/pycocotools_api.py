"""pycocotools' interface: whole evaluations through `COCO` and `COCOeval`, and masks to and from run lengths."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch

from benchmarks.detection_files import HEIGHT, WIDTH, blobs, coco_files, hotcoco, random_boxes, ultrafast
from benchmarks.detection_map import evaluated, quietly
from benchmarks.harness import Race, workload
from torchmetrics_lite.pycocotools import mask
from torchmetrics_lite.pycocotools.coco import COCO
from torchmetrics_lite.pycocotools.cocoeval import COCOeval

MASKS = 1000
PEERS = {
    "pycocotools": "pycocotools.mask",
    "faster_coco_eval": "faster_coco_eval.core.mask",
    "hotcoco": "hotcoco.mask",
    "ultrafast_pycocotools": "ultrafast_pycocotools.mask",
}


def ours(truth: str, results: str, iou_type: str) -> list[float]:
    annotations = COCO(truth)
    return evaluated(COCOeval(annotations, annotations.loadRes(results), iou_type))


def evaluation_race(files: tuple[str, str], iou_type: str) -> Race:
    peers = {"hotcoco": hotcoco, "ultrafast_pycocotools": ultrafast}
    jobs = {name: quietly(route, *files, iou_type) for name, route in peers.items()}
    return Race(quietly(ours, *files, iou_type), jobs, goal=1, tolerance=1e-12)


@workload("coco-api")
def boxes(device: torch.device) -> Race:
    """The files of coco-files, through COCO, loadRes and COCOeval's three steps. On the CPU."""
    return evaluation_race(coco_files(5000), "bbox")


@workload("coco-api-masks")
def masks(device: torch.device) -> Race:
    """The files of coco-files-masks, through COCO, loadRes and COCOeval's three steps. On the CPU."""
    return evaluation_race(coco_files(5000, 28, masks=True), "segm")


@cache
def run_lengths() -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    return import_module("pycocotools.mask").frPyObjects(blobs(random_boxes(MASKS, rng), rng).tolist(), HEIGHT, WIDTH)


def in_groups(size: int) -> list[Any]:
    rles = run_lengths()
    return rles if size == 1 else [rles[start : start + size] for start in range(0, MASKS, size)]


def mask_race(name: str, inputs: list[Any], plain: Callable[[Any], Any]) -> Race:
    """Each result is dropped at once, as a loop over images does. They are compared before, made `plain`."""

    def job(module: Any) -> Callable[[], None]:
        function = getattr(module, name)
        for one in inputs:
            assert np.array_equal(plain(function(one)), plain(getattr(mask, name)(one))), module.__name__

        def run() -> None:
            for one in inputs:
                function(one)

        return run

    return Race(job(mask), {peer: job(import_module(path)) for peer, path in PEERS.items()}, goal=1, tolerance=None)


def encoding_race(size: int) -> Race:
    def strings(rles: Any) -> list[bytes]:
        counts = [rle["counts"] for rle in (rles if isinstance(rles, list) else [rles])]
        return [text.encode() if isinstance(text, str) else text for text in counts]

    arrays = [import_module("pycocotools.mask").decode(rles).copy("F") for rles in in_groups(size)]
    return mask_race("encode", arrays, strings)


@workload("mask-encode")
def encode_each(device: torch.device) -> Race:
    """`mask.encode` of 1000 masks of 480 x 640, one at a time. On the CPU."""
    return encoding_race(1)


@workload("mask-encode-stacks")
def encode_stacks(device: torch.device) -> Race:
    """As mask-encode, 100 at a time."""
    return encoding_race(100)


@workload("mask-decode")
def decode_each(device: torch.device) -> Race:
    """`mask.decode` of 1000 masks of 480 x 640, one at a time. On the CPU."""
    return mask_race("decode", in_groups(1), np.asarray)


@workload("mask-decode-stacks")
def decode_stacks(device: torch.device) -> Race:
    """As mask-decode, 100 at a time."""
    return mask_race("decode", in_groups(100), np.asarray)
