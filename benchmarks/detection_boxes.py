"""IoU and non-maximum suppression.

Goals are ratios to torchvision. IoU and NMS also run as NAME-rust, on the CPU, beside lsnms and powerboxes.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from benchmarks.harness import Race, workload
from torchmetrics_lite import detection
from torchmetrics_lite.detection import batched_nms, box_iou, multiclass_nms, nms
from torchmetrics_lite.kernels.dispatch import uses_loops

THRESHOLD = 0.5


def random_boxes(*shape: int) -> torch.Tensor:
    """Boxes of 16 to 256 pixels a side, centred in a 640 x 640 image."""
    centres, sizes = torch.rand(*shape, 2) * 640 + 128, 16 * 16 ** torch.rand(*shape, 2)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def jittered(boxes: torch.Tensor, spread: float) -> torch.Tensor:
    """Boxes moved and stretched by about `spread` of their size."""
    sizes = boxes[..., 2:] - boxes[..., :2]
    centres = boxes[..., :2] + sizes * (0.5 + spread * torch.randn_like(sizes))
    sizes = sizes * (spread * torch.randn_like(sizes)).exp()
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def candidates(n: int, classes: int, per_object: int = 10) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Boxes, distinct scores and labels as a detector gives them: in clusters about objects, of their classes."""
    objects = max(n // per_object, 1)
    owner = torch.randint(objects, (n,))
    boxes = jittered(random_boxes(objects)[owner], 0.1).clamp_min(0)
    return boxes, 0.1 + 0.9 * torch.randperm(n) / n, torch.randint(classes, (objects,))[owner]


def compiled(device: torch.device) -> bool:
    """Whether the compiled loops run. They have higher goals than the tensor operations."""
    return device.type == "cpu" and uses_loops()


def rust_race(ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], device: torch.device) -> Race | None:
    """A race against those of the peers, each named after its package, that are installed."""
    installed = {name: job for name, job in peers.items() if find_spec(name.split()[0])}
    if device.type != "cpu" or not installed:
        print("  skipped: it needs the CPU, and lsnms or powerboxes")
        return None
    return Race(ours, installed, goal=1 if compiled(device) else None)


@workload("box-iou")
def iou(device: torch.device, n: int = 4000) -> Race:
    """The IoU of 4000 x 4000 boxes."""
    import torchvision

    a, b = random_boxes(n).to(device), random_boxes(n).to(device)
    goal = 8 if device.type == "cpu" else None
    return Race(lambda: box_iou(a, b), {"torchvision": lambda: torchvision.ops.box_iou(a, b)}, goal)


@workload("box-iou-rust")
def iou_rust(device: torch.device) -> Race | None:
    """The same beside powerboxes, which gives 1 - IoU. A row is compared, so that neither side pays to convert."""
    a, b = random_boxes(4000), random_boxes(4000)

    def powerboxes(name: str) -> Callable[[], np.ndarray]:
        return lambda: 1 - getattr(import_module("powerboxes"), name)(a.numpy(), b.numpy())[-1]

    peers = {f"powerboxes {name}": powerboxes(name) for name in ("iou_distance", "parallel_iou_distance")}
    return rust_race(lambda: box_iou(a, b)[-1], peers, device)


def register_loss(short: str, kind: str) -> None:
    def race(device: torch.device) -> Race:
        from torchvision import ops

        target = random_boxes(256).to(device)
        steps = [jittered(target, 0.2).requires_grad_() for _ in range(100)]

        def job(library: Any) -> Callable[[], Any]:
            loss = getattr(library, f"{kind}_box_iou_loss")

            def step(boxes: torch.Tensor) -> list[torch.Tensor]:
                boxes.grad = None
                (value := loss(boxes, target, "mean")).backward()
                return [value.detach(), boxes.grad]

            return lambda: [*map(step, steps)]

        return Race(job(detection), {"torchvision": job(ops)}, 3 if compiled(device) else None)

    race.__doc__ = f"The {kind} IoU loss of 256 boxes, forward and backward; 100 steps."
    workload(f"box-loss-{short}")(race)


register_loss("giou", "generalized")
register_loss("diou", "distance")
register_loss("ciou", "complete")


def register_nms(
    name: str, images: int, n: int, classes: int, goals: tuple[float | None, ...], per_object: int = 10
) -> None:
    """`goals` are for the tensor operations, for the loops and for an accelerator."""
    about = f"NMS of {images} x {n} boxes, about {per_object} an object, of {classes} class{'es' * (classes > 1)}."

    def inputs(device: torch.device) -> tuple[list[list[torch.Tensor]], Callable[[], Any]]:
        batch = [[column.to(device) for column in candidates(n, classes, per_object)] for _ in range(images)]
        boxes, scores, labels = (torch.stack(column) for column in zip(*batch, strict=True))

        def ours() -> list[torch.Tensor]:
            if images == 1:
                return [nms(*batch[0][:2], THRESHOLD) if classes == 1 else batched_nms(*batch[0], THRESHOLD)]
            groups = labels + classes * torch.arange(images, device=device)[:, None]
            kept = batched_nms(boxes.flatten(0, 1), scores.flatten(), groups.flatten(), THRESHOLD)
            image, by_image = (kept // n).short().sort(stable=True)
            return list((kept % n)[by_image].split(image.bincount(minlength=images).tolist()))

        return batch, ours

    def against_torchvision(device: torch.device) -> Race:
        from torchvision import ops

        batch, ours = inputs(device)

        def theirs() -> list[torch.Tensor]:
            return [ops.nms(*x[:2], THRESHOLD) if classes == 1 else ops.batched_nms(*x, THRESHOLD) for x in batch]

        return Race(ours, {"torchvision": theirs}, goals[compiled(device) if device.type == "cpu" else 2], tolerance=0)

    def against_rust(device: torch.device) -> Race | None:
        batch, ours = inputs(torch.device("cpu"))
        arrays = [(boxes.numpy(), scores.numpy(), labels.numpy()) for boxes, scores, labels in batch]

        def lsnms() -> list[np.ndarray]:
            run = import_module("lsnms").nms
            return [run(*x[:2], THRESHOLD, class_ids=x[2] if classes > 1 else None) for x in arrays]

        def powerboxes(function: str) -> Callable[[], list[np.ndarray]]:
            def one(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
                run, scores = getattr(import_module("powerboxes"), function), scores.astype(np.float64)
                if classes == 1:
                    return run(boxes, scores, THRESHOLD, 0.0)
                by_class = np.split(labels.argsort(), np.bincount(labels).cumsum()[:-1])  # it has no class-wise form
                kept = np.concatenate([i[run(boxes[i], scores[i], THRESHOLD, 0.0)] for i in by_class if len(i)])
                return kept[np.argsort(-scores[kept])]

            return lambda: [one(*x) for x in arrays]

        peers = {"lsnms": lsnms, **{f"powerboxes {f}": powerboxes(f) for f in ("nms", "rtree_nms")}}
        return rust_race(ours, peers, device)

    against_torchvision.__doc__, against_rust.__doc__ = about, "The same beside lsnms and powerboxes."
    workload(name)(against_torchvision)
    workload(f"{name}-rust")(against_rust)


register_nms("nms-300", 1, 300, 1, (None, 1, 1))
register_nms("nms-10000", 1, 10_000, 1, (None, 8, 1))
register_nms("nms-classes", 1, 5000, 80, (None, 8, 1))
register_nms("nms-batch", 16, 5000, 80, (4, 12, 4))
register_nms("nms-batch-scattered", 16, 5000, 80, (4, 12, 4), per_object=1)


@workload("nms-raw-output")
def raw_output(device: torch.device, images: int = 16) -> Race:
    """`multiclass_nms` from scores [16, 5000, 80] with 5000 candidates an image, to the best 100 detections of each."""
    from torchvision import ops

    boxes, best, labels = (torch.stack(x) for x in zip(*(candidates(5000, 80) for _ in range(images)), strict=True))
    scores = (0.04 * torch.rand(images, 5000, 80)).scatter_(2, labels[..., None], best[..., None])
    boxes, scores = boxes.to(device), scores.to(device)

    def one(boxes: torch.Tensor, scores: torch.Tensor) -> dict[str, torch.Tensor]:
        rows, labels = (scores >= 0.05).nonzero(as_tuple=True)
        boxes, scores = boxes[rows], scores[rows, labels]
        kept = ops.batched_nms(boxes, scores, labels, THRESHOLD)[:100]
        return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}

    return Race(lambda: multiclass_nms(boxes, scores), {"torchvision": lambda: [*map(one, boxes, scores)]}, goal=4)
