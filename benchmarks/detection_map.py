"""COCO mAP, from a detector's tensors to the twelve figures. Each peer takes its own quickest route from tensors."""

import contextlib
import io
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from benchmarks.detection_boxes import compiled, jittered, random_boxes
from benchmarks.harness import Race, workload
from torchmetrics_lite.detection import MeanAveragePrecision

CLASSES = 80
KEYS = ["map", "map_50", "map_75", "map_small", "map_medium", "map_large"]
KEYS += ["mar_1", "mar_10", "mar_100", "mar_small", "mar_medium", "mar_large"]
CATEGORIES = [{"id": label, "name": str(label)} for label in range(CLASSES)]

Images = list[dict[str, torch.Tensor]]


def validation_set(images: int, device: torch.device) -> tuple[Images, Images]:
    """About 7 true boxes an image, and 100 detections: 80% near a true box, and of those 90% of its class."""
    counts = torch.poisson(torch.full((images,), 6.0)).long() + 1
    true_boxes, true_labels = random_boxes(int(counts.sum())), torch.randint(CLASSES, (int(counts.sum()),))
    owner = (counts.cumsum(0) - counts)[:, None] + (torch.rand(images, 100) * counts[:, None]).long()
    near = torch.rand(images, 100) < 0.8
    boxes = torch.where(near[..., None], jittered(true_boxes[owner], 0.12), random_boxes(images, 100))
    labels = torch.where(near & (torch.rand(images, 100) < 0.9), true_labels[owner], torch.randint_like(owner, CLASSES))
    scores = torch.rand(images, 100) * (0.5 + 0.5 * near)
    found = zip(boxes.to(device), scores.to(device), labels.to(device), strict=True)
    true = zip(*(column.to(device).split(counts.tolist()) for column in (true_boxes, true_labels)), strict=True)
    preds = [{"boxes": boxes, "scores": scores, "labels": labels} for boxes, scores, labels in found]
    return preds, [{"boxes": boxes, "labels": labels} for boxes, labels in true]


def in_batches(metric: Any, preds: Images, target: Images) -> list[torch.Tensor]:
    for start in range(0, len(preds), 16):
        metric.update(preds[start : start + 16], target[start : start + 16])
    result = metric.compute()
    return [result[key] for key in KEYS]


def columns(images: Images) -> dict[str, np.ndarray]:
    joined = {key: torch.cat([image[key] for image in images]).cpu().numpy() for key in images[0]}
    return {**joined, "counts": np.array([image["labels"].shape[0] for image in images])}


def table(images: Images) -> np.ndarray:
    """Rows of image, x, y, width, height, score and label: the array that `loadRes` takes."""
    joined = columns(images)
    rows = np.empty((len(joined["labels"]), 7))
    rows[:, 0], rows[:, 1:5] = np.repeat(np.arange(len(images)), joined["counts"]), joined["boxes"]
    rows[:, 5], rows[:, 6] = joined.get("scores", 0), joined["labels"]
    rows[:, 3] -= rows[:, 1]
    rows[:, 4] -= rows[:, 2]
    return rows


def evaluated(evaluator: Any) -> list[float]:
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return list(evaluator.stats)


def ultrafast(preds: Images, target: Images) -> list[float]:
    from ultrafast_pycocotools import COCO, COCOeval

    rows = table(target)
    fields = zip(rows[:, 0].astype(int).tolist(), rows[:, 1:5].tolist(), rows[:, 6].astype(int).tolist(), strict=True)
    annotations = [
        {"id": i, "image_id": image, "bbox": box, "category_id": label, "area": box[2] * box[3], "iscrowd": 0}
        for i, (image, box, label) in enumerate(fields, 1)
    ]
    images = [{"id": image} for image in range(len(target))]
    truth = COCO({"images": images, "annotations": annotations, "categories": CATEGORIES}, verbose=False)
    return evaluated(COCOeval(truth, truth.loadRes(table(preds)), "bbox"))


def hotcoco(preds: Images, target: Images) -> list[float]:
    from hotcoco import COCO, COCOeval

    rows, images = table(target), [{"id": image, "width": 896, "height": 896} for image in range(len(target))]
    truth = COCO.from_arrays(images, CATEGORIES, rows[:, 0].astype(int), rows[:, 6].astype(int), rows[:, 1:5].copy())
    return evaluated(COCOeval(truth, truth.load_res(table(preds)), "bbox"))


def hotcoco_masks(preds: Images, target: Images) -> list[float]:
    from hotcoco import COCO, COCOeval, mask

    def objects(images: Images) -> list[dict[str, Any]]:
        return [
            {"image_id": index, "category_id": label, "segmentation": mask.encode(pixels)}
            for index, image in enumerate(images)
            for label, pixels in zip(image["labels"].tolist(), image["masks"].cpu().numpy(), strict=True)
        ]

    scores = torch.cat([image["scores"] for image in preds]).tolist()
    results = [{**found, "score": score} for found, score in zip(objects(preds), scores, strict=True)]
    annotations = [
        {**true, "id": n, "area": float(mask.area(true["segmentation"])), "iscrowd": 0}
        for n, true in enumerate(objects(target), 1)
    ]
    height, width = target[0]["masks"].shape[1:]
    images = [{"id": image, "width": width, "height": height} for image in range(len(target))]
    truth = COCO({"images": images, "annotations": annotations, "categories": CATEGORIES})
    return evaluated(COCOeval(truth, truth.load_res(results), "segm"))


def vernier(preds: Images, target: Images) -> list[float]:
    from vernier.adapters import coco_inputs_from_columns
    from vernier.instance import Evaluator

    inputs = coco_inputs_from_columns(columns(preds), columns(target), box_format="xyxy", categories=range(CLASSES))
    return list(Evaluator().evaluate(*inputs, num_threads=torch.get_num_threads()).stats)


def quietly(job: Callable[..., Any], *args: Any) -> Callable[[], Any]:
    def run() -> Any:
        with contextlib.redirect_stdout(io.StringIO()):
            return job(*args)

    return run


@workload("coco-map")
def coco_map(device: torch.device, images: int = 5000) -> Race:
    """COCO mAP of 5000 images x 100 detections, 80 classes, 16 images an update."""
    data = validation_set(images, device)
    routes = {"ultrafast_pycocotools": ultrafast, "hotcoco": hotcoco, "vernier": vernier}
    peers = {name: quietly(route, *data) for name, route in routes.items() if find_spec(name)}
    return Race(lambda: in_batches(MeanAveragePrecision(), *data), peers, 2 if compiled(device) else 1, tolerance=1e-12)


@workload("coco-map-masks")
def coco_map_masks(device: torch.device, images: int = 96) -> Race:
    """Mask mAP from tensors; 96 images of 480 x 640 with 28 detections and about 7 objects, 16 images an update."""
    import torchmetrics

    rows, columns = torch.arange(480.0, device=device)[:, None], torch.arange(640.0, device=device)

    def with_ellipses(image: dict[str, torch.Tensor], most: int) -> dict[str, torch.Tensor]:
        image = {key: column[:most] for key, column in image.items()}
        x1, y1, x2, y2 = (image.pop("boxes") * 0.6).T[..., None, None]
        inside = ((2 * columns - x1 - x2) / (x2 - x1)) ** 2 + ((2 * rows - y1 - y2) / (y2 - y1)) ** 2 <= 1
        return {**image, "masks": inside}

    data = [[with_ellipses(image, 28) for image in side] for side in validation_set(images, device)]
    # torchmetrics' own grids are float32, so both sides get COCO's.
    grid = {"iou_type": "segm", "iou_thresholds": np.linspace(0.5, 0.95, 10).tolist()}
    grid["rec_thresholds"] = np.linspace(0, 1, 101).tolist()

    def theirs(backend: str) -> Callable[[], Any]:
        return lambda: in_batches(torchmetrics.detection.MeanAveragePrecision(**grid, backend=backend), *data)

    peers = {f"torchmetrics, {name}": theirs(name) for name in ("pycocotools", "faster_coco_eval") if find_spec(name)}
    peers["hotcoco"] = quietly(hotcoco_masks, *data)
    return Race(lambda: in_batches(MeanAveragePrecision(**grid), *data), peers, 5, against="torchmetrics, pycocotools")


@workload("coco-map-torchmetrics")
def coco_map_torchmetrics(device: torch.device) -> Race:
    """The same beside torchmetrics, which takes minutes. Its float32 recall grid moves the fourth decimal."""
    import torchmetrics

    data = validation_set(5000, device)

    def theirs(backend: str) -> Callable[[], Any]:
        return lambda: in_batches(torchmetrics.detection.MeanAveragePrecision(backend=backend), *data)

    peers = {f"torchmetrics, {name}": theirs(name) for name in ("pycocotools", "faster_coco_eval") if find_spec(name)}
    return Race(lambda: in_batches(MeanAveragePrecision(), *data), peers, tolerance=1e-3)
