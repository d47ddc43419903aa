"""COCO mAP from two files to the twelve figures, in one process and by the command."""

import compileall
import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torchmetrics_lite
from benchmarks.detection_map import CATEGORIES, CLASSES, KEYS, evaluated, quietly
from benchmarks.harness import Race, assert_agree, peak_bytes, timed, workload
from torchmetrics_lite.detection import MeanAveragePrecision, load_coco

HEIGHT, WIDTH = 480, 640
VERTICES = 28

# VmHWM starts afresh in a new program, whereas getrusage's figure starts from the parent's.
MEASURED = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr))
"""


@cache
def scratch() -> tempfile.TemporaryDirectory:
    """A folder that lasts as long as the process."""
    return tempfile.TemporaryDirectory()


def blobs(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A wavy outline [n, 2 * VERTICES] inside each of `boxes` [n, 4]."""
    angles = np.linspace(0, 2 * np.pi, VERTICES, endpoint=False)
    waves = sum(np.sin(k * angles + rng.uniform(0, 2 * np.pi, (len(boxes), 1))) for k in (2, 3, 5))
    directions = (0.85 + 0.05 * waves)[..., None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return (boxes[:, None, :2] + boxes[:, None, 2:] / 2 * (1 + directions)).reshape(len(boxes), -1).round(2)


def random_boxes(count: int, rng: np.random.Generator) -> np.ndarray:
    sizes = np.exp(rng.uniform(np.log(12), np.log(320), (count, 1))) * rng.uniform(0.7, 1.4, (count, 2))
    return np.concatenate([rng.random((count, 2)) * ((WIDTH, HEIGHT) - sizes), sizes], axis=1)


def records(**columns: Any) -> list[dict[str, Any]]:
    lists = [column.tolist() if isinstance(column, np.ndarray) else column for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


@cache
def coco_files(images: int, detections: int = 100, masks: bool = False, rounded: bool = True) -> tuple[str, str]:
    """7.4 objects an image, with polygons. Of the detections 80% are near one, and of those 90% of its class.

    Unless they are `rounded`, the detections' numbers are float32, which `tolist` writes with up to 17 digits.
    """
    rng = np.random.default_rng(0)
    counts = rng.poisson(6.4, images) + 1
    true_boxes, true_labels = random_boxes(counts.sum(), rng).round(2), rng.integers(CLASSES, size=counts.sum())
    annotations = records(
        segmentation=blobs(true_boxes, rng)[:, None],
        area=0.57 * true_boxes[:, 2] * true_boxes[:, 3],
        iscrowd=(rng.random(counts.sum()) < 0.01).astype(int),
        image_id=np.repeat(np.arange(images), counts) + 1,
        bbox=true_boxes,
        category_id=true_labels,
        id=np.arange(counts.sum()) + 1,
    )
    image = np.repeat(np.arange(images), detections)
    owner = (counts.cumsum() - counts)[image] + rng.integers(counts[image])
    near = rng.random(len(image)) < 0.8
    moved = true_boxes[owner] + np.tile(true_boxes[owner, 2:], 2) * rng.normal(0, 0.08, (len(image), 4))
    boxes = np.where(near[:, None], moved, random_boxes(len(image), rng))
    boxes = boxes.round(2) if rounded else boxes.astype(np.float32)
    right = near & (rng.random(len(image)) < 0.9)
    shapes: dict[str, Any] = {"bbox": boxes}
    if masks:
        from pycocotools.mask import frPyObjects

        encoded = frPyObjects(blobs(boxes, rng).tolist(), HEIGHT, WIDTH)
        shapes = {"segmentation": [{**mask, "counts": mask["counts"].decode()} for mask in encoded]}
    labels = np.where(right, true_labels[owner], rng.integers(CLASSES, size=len(image)))
    scores = rng.random(len(image)) * (0.5 + 0.5 * near)
    scores = scores.round(5) if rounded else scores.astype(np.float32)
    results = records(image_id=image + 1, category_id=labels, **shapes, score=scores)
    listed = [{"id": n, "file_name": f"{n:012d}.jpg", "height": HEIGHT, "width": WIDTH} for n in range(1, images + 1)]
    truth = {"info": {}, "images": listed, "annotations": annotations, "categories": CATEGORIES}
    folder = Path(tempfile.mkdtemp(dir=scratch().name))
    for name, content in (("truth.json", truth), ("results.json", results)):
        (folder / name).write_text(json.dumps(content))
    return str(folder / "truth.json"), str(folder / "results.json")


def ours(truth: str, results: str, iou_type: str = "bbox") -> list[float]:
    metric = MeanAveragePrecision(box_format="xywh", iou_type=iou_type)
    metric.update(*load_coco(truth, results, box_format="xywh", iou_type=iou_type))
    result = metric.compute()
    return [result[key].item() for key in KEYS]


def hotcoco(truth: str, results: str, iou_type: str) -> list[float]:
    from hotcoco import COCO, COCOeval

    annotations = COCO(truth)
    return evaluated(COCOeval(annotations, annotations.load_res(results), iou_type))


def ultrafast(truth: str, results: str, iou_type: str) -> list[float]:
    from ultrafast_pycocotools import COCO, COCOeval

    annotations = COCO(truth, verbose=False)
    return evaluated(COCOeval(annotations, annotations.loadRes(results), iou_type))


def vernier(truth: str, results: str, iou_type: str) -> list[float]:
    from vernier.instance import Evaluator

    evaluator = Evaluator(parity_mode="strict")
    contents = Path(truth).read_bytes(), Path(results).read_bytes()
    return list(evaluator.evaluate(*contents, num_threads=torch.get_num_threads()).stats)


def race(files: tuple[str, str], iou_type: str, goal: float) -> Race:
    routes = {"hotcoco": hotcoco, "ultrafast_pycocotools": ultrafast}
    if iou_type == "bbox":  # vernier refuses masks that come without boxes
        routes["vernier"] = vernier
    peers = {name: quietly(route, *files, iou_type) for name, route in routes.items()}
    return Race(lambda: ours(*files, iou_type), peers, goal=goal, tolerance=1e-12)


@workload("coco-files")
def boxes_from_files(device: torch.device) -> Race:
    """Box mAP from files: 5000 images, 37,000 annotations with polygons, 500,000 detections. On the CPU."""
    return race(coco_files(5000), "bbox", goal=1.5)


@workload("coco-files-digits")
def long_floats_from_files(device: torch.device) -> Race:
    """As coco-files, with boxes and scores of 17 digits, as detectors write them. On the CPU."""
    return race(coco_files(5000, rounded=False), "bbox", goal=1.3)


@workload("coco-files-masks")
def masks_from_files(device: torch.device) -> Race:
    """Mask mAP from files: 5000 images of 480 x 640, 37,000 polygons, 140,000 run-length masks. On the CPU."""
    return race(coco_files(5000, 28, masks=True), "segm", goal=1.3)


def new_process(script: str, *arguments: str) -> tuple[float, float, str]:
    """The seconds that a script takes, its peak memory in MB, and what it prints."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", MEASURED + script, *arguments], capture_output=True, check=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout.decode()


@workload("coco-files-command")
def command(device: torch.device) -> None:
    """`tml-eval coco` on the files of coco-files, in a new process, above one that only imports torch."""
    if not Path("/proc/self/status").exists():
        print("  the peak memory of a process is read on Linux only")
        return
    compileall.compile_dir(Path(torchmetrics_lite.__file__).parent, quiet=1)  # as pip does when it installs
    files = coco_files(5000)
    evaluate = "from _tml_eval import main; sys.exit(main())", "coco", *files, "--json"
    assert_agree(ours(*files), [json.loads(new_process(*evaluate)[2])[key] for key in KEYS], 1e-12, "the command")
    rounds = [[new_process(*job)[:2] for job in (["import torch"], evaluate)] for _ in range(7)]
    floor, whole = np.median(rounds, axis=0)
    seconds, megabytes = whole - floor
    for name, figures in (("import torch", floor), ("the command", whole), ("above import torch", whole - floor)):
        print("  {:<40}{:>9.2f} s{:>9.0f} MB".format(name, *figures))
    print(f"  results agree; goal of 2 s and 400 MB {'met' if seconds <= 2 and megabytes <= 400 else 'MISSED'}")


@workload("coco-files-growth")
def growth(device: torch.device) -> None:
    """The time and memory of coco-files at ten times the images, and of coco-files-masks at a tenth."""
    for iou_type, detections, sizes in (("bbox", 100, (5000, 50_000)), ("segm", 28, (500, 5000))):
        for images in sizes:
            files = coco_files(images, detections, masks=iou_type == "segm")
            job = quietly(ours, *files, iou_type)
            seconds, peak = sorted(timed(job, device)[0] for _ in range(3))[1], peak_bytes(job, device) or 0
            print(f"  {iou_type}, {images:>6} images{seconds * 1e3:>11.0f} ms   peak +{peak / 1e6:.0f} MB")
