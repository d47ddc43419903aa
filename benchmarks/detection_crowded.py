"""How the time of mAP grows with the objects of one image."""

import io
import json
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch

from benchmarks.detection_files import records
from benchmarks.harness import workload
from torchmetrics_lite.__main__ import main
from torchmetrics_lite.detection import MeanAveragePrecision, load_coco

SIZES = (300, 3000, 30_000)
GOAL = 15


class Case(NamedTuple):
    """An image with a detection for each object. It grows with them, unless it has a `side`."""

    classes: int = 1
    noise: float = 0.05  # of a detection, as a share of its object's size
    limit: int | None = None
    protocol: str = "coco"
    side: int | None = None
    corners: bool = False  # whether the detections are in the wrong format
    iou_type: str = "bbox"


CASES = {
    "one class": Case(),
    "one class, 2,000 pixels square": Case(side=2000),
    "5 classes, a weak detector": Case(classes=5, noise=0.18),
    "80 classes": Case(classes=80),
    "80 classes, a mistake to find": Case(classes=80, corners=True),
    "no limit on detections": Case(limit=10**6),
    "no limit, a hopeless detector": Case(limit=10**6, noise=0.5),
    "VOC's rules": Case(protocol="voc"),
    "masks": Case(iou_type="segm"),
    "keypoints": Case(iou_type="keypoints"),
}


def shapes(boxes: np.ndarray, iou_type: str) -> dict[str, np.ndarray]:
    """The boxes, and as a mask or a pose 17 points on the ellipse within each."""
    angles = np.linspace(0, 2 * np.pi, 17, endpoint=False)
    points = boxes[:, None, :2] + boxes[:, None, 2:] / 2 * (1 + np.stack([np.cos(angles), np.sin(angles)], 1))
    own = {
        "bbox": {},
        "segm": {"segmentation": points.reshape(len(boxes), 1, -1)},
        "keypoints": {"keypoints": np.insert(points, 2, 2, axis=2).reshape(len(boxes), -1)},
    }
    return {key: values.round(2) for key, values in {"bbox": boxes, **own[iou_type]}.items()}


def save_files(case: Case, objects: int, folder: Path) -> list[str]:
    rng = np.random.default_rng(0)
    side = case.side or 60 * objects**0.5
    true = np.concatenate([rng.uniform(0, side, (objects, 2)), rng.uniform(10, 50, (objects, 2))], 1)
    found = abs(true + np.tile(true[:, 2:], 2) * rng.normal(0, case.noise, (objects, 4)))
    found[:, 2:] += found[:, :2] * case.corners
    shared = {"image_id": [1] * objects, "category_id": rng.integers(case.classes, size=objects)}
    image = {"id": 1, "height": int(side) + 100, "width": int(side) + 100}
    truth = {"images": [image], "annotations": records(**shared, **shapes(true, case.iou_type))}
    results = records(**shared, **shapes(found, case.iou_type), score=rng.random(objects).round(5))
    for name, content in (("truth.json", truth), ("results.json", results)):
        (folder / name).write_text(json.dumps(content))
    return [str(folder / "truth.json"), str(folder / "results.json")]


def compute_job(case: Case, files: list[str]) -> Callable[[], Any]:
    limits = None if case.limit is None else [case.limit]
    metric = MeanAveragePrecision(iou_type=case.iou_type, max_detection_thresholds=limits, protocol=case.protocol)
    metric.update(*load_coco(*files, iou_type=case.iou_type))
    return metric.compute


def command_job(case: Case, files: list[str]) -> Callable[[], Any]:
    limits = [] if case.limit is None else ["--max-detections", str(case.limit)]
    return partial(
        main, ["coco", *files, "--errors", "--protocol", case.protocol, "--iou-type", case.iou_type, *limits]
    )


def least_seconds(job: Callable[[], Any], rounds: int = 3) -> float:
    """Of the processor, which other programs on the machine disturb less than they do the clock."""
    times = []
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(rounds):
            start = time.process_time()
            job()
            times.append(time.process_time() - start)
    return min(times)


@workload("map-crowded")
def crowded(device: torch.device) -> None:
    """`compute`, and `tml-eval --errors` less its start-up, on one image of 300, 3,000 and 30,000 objects."""
    worst = 0.0
    for backend, setting in (("the definitions", "torch"), ("the loops", "")):
        for title, job_of in (("compute", compute_job), ("tml-eval --errors", command_job)):
            print(f"  {title}, with {backend}")
            for name, case in CASES.items():
                sizes = SIZES if case.iou_type == "bbox" else SIZES[:2]  # the others store each pair's overlap
                with (
                    tempfile.TemporaryDirectory() as folder,
                    mock.patch.dict(os.environ, TORCHMETRICS_LITE_BACKEND=setting),
                ):
                    times = np.array([least_seconds(job_of(case, save_files(case, n, Path(folder)))) for n in sizes])
                ratios = times[1:] / times[:-1]
                worst = max(worst, *ratios)
                shown = [f"{1e3 * seconds:>9.1f} ms" for seconds in times] + [f"{ratio:>7.1f}x" for ratio in ratios]
                print(f"    {name:<34}{''.join(shown)}", flush=True)
    print(f"  the greatest growth is {worst:.1f}x; goal of {GOAL}x {'met' if worst <= GOAL else 'MISSED'}")
