"""COCO's figures batch by batch, as the reference scripts of torchvision and DETR get them."""

import copy
import json
import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.detection_files import coco_files
from benchmarks.detection_map import quietly
from benchmarks.harness import assert_agree, timed, workload
from torchmetrics_lite.detection import COCOeval, CocoEvaluator
from torchmetrics_lite.pycocotools.coco import COCO

BATCH = 16

Batches = list[dict[int, dict[str, torch.Tensor]]]


@cache
def validation_run(images: int, device: torch.device) -> tuple[str, Batches]:
    """The file of the ground truth, and a detector's float32 output for 100 boxes an image."""
    truth, results = coco_files(images, rounded=False)
    by_image = defaultdict(list)
    for result in json.loads(Path(results).read_text()):
        x, y, width, height = result["bbox"]
        by_image[result["image_id"]].append(([x, y, x + width, y + height], result["score"], result["category_id"]))
    keys = "boxes", "scores", "labels"
    outputs = [
        (
            image,
            {
                key: torch.tensor(column, device=device)
                for key, column in zip(keys, zip(*rows, strict=True), strict=True)
            },
        )
        for image, rows in by_image.items()
    ]
    return truth, [dict(outputs[start : start + BATCH]) for start in range(0, images, BATCH)]


def ours(truth: str, batches: Batches) -> np.ndarray:
    evaluator = CocoEvaluator(COCO(truth), ["bbox"])
    for batch in batches:
        evaluator.update(batch)
    evaluator.synchronize_between_processes()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.coco_eval["bbox"].stats


def reference_loop(coco: Any, evaluator_class: Any, truth: str, batches: Batches) -> np.ndarray:
    """Each batch is evaluated alone, and all their records are then assigned to `evalImgs`."""
    evaluator, images, records = evaluator_class(coco(truth), iouType="bbox"), [], []
    for batch in batches:
        results = []
        for image, found in batch.items():
            corner = found["boxes"][:, :2]
            columns = torch.cat([corner, found["boxes"][:, 2:] - corner], 1), found["scores"], found["labels"]
            results += [
                {"image_id": image, "category_id": label, "bbox": box, "score": score}
                for box, score, label in zip(*(column.tolist() for column in columns), strict=True)
            ]
        evaluator.cocoDt, evaluator.params.imgIds = evaluator.cocoGt.loadRes(results), [*batch]
        evaluator.evaluate()
        images += evaluator.params.imgIds
        records.append(np.array(evaluator.evalImgs).reshape(-1, len(evaluator.params.areaRng), len(batch)))
    evaluator.evalImgs, evaluator.params.imgIds = np.concatenate(records, 2).ravel().tolist(), images
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.stats


@workload("coco-evaluator")
def batch_by_batch(device: torch.device, images: int = 5000) -> None:
    """`CocoEvaluator` on the boxes of coco-files-digits, 16 images an update. The reference loop runs once."""
    from pycocotools import coco, cocoeval

    data = validation_run(images, device)
    runs = [timed(quietly(ours, *data), device) for _ in range(5)]
    seconds, ratios = statistics.median(run[0] for run in runs), {}
    print(f"  {'ours':<40}{seconds * 1e3:>11.2f} ms   first call {runs[0][0] * 1e3:.0f} ms")
    loops: dict[str, Callable[[], Any]] = {
        "the reference loop on our COCOeval": quietly(reference_loop, COCO, COCOeval, *data),
        "the reference loop on pycocotools": quietly(reference_loop, coco.COCO, cocoeval.COCOeval, *data),
    }
    for name, job in loops.items():
        theirs, stats = timed(job, device)
        assert_agree(runs[0][1], stats, 1e-12, name)
        ratios[name] = theirs / seconds
        print(f"  {name:<40}{theirs * 1e3:>11.2f} ms {ratios[name]:>7.2f}x")
    print(f"  results agree; goal of 20x {name} {'met' if ratios[name] >= 20 else 'MISSED'}")
