"""What the detection workloads cost apart from any peer: the floor, the growth with size, and the first call."""

import subprocess
import sys
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.detection_boxes import THRESHOLD, candidates, random_boxes
from benchmarks.detection_map import in_batches, validation_set
from benchmarks.harness import peak_bytes, timed, workload
from torchmetrics_lite.detection import MeanAveragePrecision, batched_nms, box_iou, nms
from torchmetrics_lite.kernels.boxes.order import best_first
from torchmetrics_lite.tensors.memory import empty_result

Job = Callable[[], Any]


def iou_jobs(device: torch.device, scale: int) -> tuple[Job, Job]:
    """box-iou, with more rows. The floor is writing the result once."""
    a, b = random_boxes(4000 * scale).to(device), random_boxes(4000).to(device)
    return lambda: box_iou(a, b), lambda: empty_result(a, len(a), len(b)).fill_(1)


def nms_jobs(device: torch.device, scale: int) -> tuple[Job, Job]:
    """nms-10000, with more boxes in the one image. The floor is sorting the scores."""
    boxes, scores, _ = (column.to(device) for column in candidates(10_000 * scale, 1))
    return lambda: nms(boxes, scores, THRESHOLD), lambda: best_first(scores)


def batch_jobs(device: torch.device, scale: int) -> tuple[Job, Job]:
    """nms-batch, with more images, and without splitting the result. The floor is sorting the scores."""
    batch = [candidates(5000, 80) for _ in range(16 * scale)]
    boxes, scores, labels = (torch.cat(column).to(device) for column in zip(*batch, strict=True))
    groups = labels + 80 * (torch.arange(len(labels), device=device) // 5000)
    return lambda: batched_nms(boxes, scores, groups, THRESHOLD), lambda: best_first(scores)


def map_jobs(device: torch.device, scale: int) -> tuple[Job, Job]:
    """coco-map, with more images. The floor is joining the detections' tensors and sorting the scores."""
    preds, target = validation_set(5000 * scale, device)

    def floor() -> torch.Tensor:
        return best_first({key: torch.cat([image[key] for image in preds]) for key in preds[0]}["scores"])

    return lambda: in_batches(MeanAveragePrecision(), preds, target), floor


JOBS = [iou_jobs, nms_jobs, batch_jobs, map_jobs]


def median_ms(job: Job, device: torch.device, rounds: int) -> float:
    job()
    return 1e3 * sorted(timed(job, device)[0] for _ in range(rounds))[rounds // 2]


@workload("detection-growth")
def growth(device: torch.device) -> None:
    """The floor of each detection workload, and its time and memory at ten times the size."""
    for build in JOBS:
        print(f"  {build.__doc__}")
        for scale, rounds in ((1, 7), (10, 3)):
            job, floor = build(device, scale)
            times, peak = [median_ms(each, device, rounds) for each in (job, floor)], peak_bytes(job, device) or 0
            print(f"    x{scale:<3}{times[0]:>10.2f} ms   peak +{peak / 1e6:.1f} MB   floor {times[1]:.2f} ms")


# What a user's script has done by its first call: imported the package, and made the inputs.
SCRIPT = """
import time, torch
from torchmetrics_lite import Accuracy
from torchmetrics_lite.detection import MeanAveragePrecision, nms
with torch.device("{device}"):
    corners, scores, labels = torch.rand(16, 300, 2) * 640, torch.rand(16, 300), torch.randint(10, (16, 300))
    boxes, logits = torch.cat([corners, corners + 100], 2), torch.randn(300, 10)
preds = [dict(boxes=b[:100], scores=s[:100], labels=l[:100]) for b, s, l in zip(boxes, scores, labels)]
target = [dict(boxes=b[:7], labels=l[:7]) for b, l in zip(boxes, labels)]
start = time.perf_counter()
{call}.tolist()
print(time.perf_counter() - start)
"""
FIRST_CALLS = {
    "NMS of 300 boxes": "nms(boxes[0], scores[0], 0.5)",
    "mAP of 16 images": "MeanAveragePrecision()(preds, target)['map']",
    "accuracy of 300 x 10": "Accuracy('multiclass', num_classes=10)(logits, labels[0])",
}


@workload("detection-first-call")
def first_call(device: torch.device, goal: float = 0.05) -> None:
    """The first call of NMS, of mAP and of accuracy, with making the metric: the median of three new processes."""
    for name, call in FIRST_CALLS.items():
        command = [sys.executable, "-c", SCRIPT.format(device=device, call=call)]
        seconds = sorted(float(subprocess.check_output(command)) for _ in range(3))[1]
        verdict = f"   goal of {goal} s {'met' if seconds < goal else 'MISSED'}" * (device.type == "cpu")
        print(f"  {name:<24}{seconds:>8.4f} s{verdict}")
