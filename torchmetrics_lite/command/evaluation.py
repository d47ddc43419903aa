"""From the command's arguments to its findings, as plain data."""

import argparse
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchmetrics_lite._optional import require
from torchmetrics_lite.command.arguments import Default
from torchmetrics_lite.command.display import printable
from torchmetrics_lite.core.tally import totals_of
from torchmetrics_lite.detection import DetectionConfusionMatrix, MeanAveragePrecision
from torchmetrics_lite.detection.diagnosis.mistakes import Source, likely_mistake
from torchmetrics_lite.detection.evaluation.federation import LIST_KEYS
from torchmetrics_lite.detection.evaluation.protocols import Rules
from torchmetrics_lite.detection.evaluation.scene import Scene
from torchmetrics_lite.detection.files import DataSet, read_coco, read_voc, read_yolo
from torchmetrics_lite.detection.statistic import scene_of

_LISTED = 5  # confusions, and worst images
_BY_AREA = ("_small", "_medium", "_large")


class FileMetric(MeanAveragePrecision):
    """It knows what the files say beyond the boxes, and so can mend more mistakes, and exactly."""

    data: DataSet

    def _likely_mistake(self, scene: Scene, rules: Rules) -> str | None:
        data = self.data
        if data.unfiltered_preds is not None:  # a wrong label is often one that is not listed
            scene = scene_of(totals_of(self.statistic, data.unfiltered_preds, data.target), *self.iou_type)
        return likely_mistake(scene, rules, Source(self.box_format, data.sizes, [*data.names]))


def read(args: argparse.Namespace) -> FileMetric:
    """The metric, fed with the files."""
    # Each format's own layout keeps the rounding of its own tools.
    box_format = {"coco": "xywh", "voc": "xyxy", "yolo": "cxcywh"}[args.command]
    reader: Any = {"coco": read_coco, "voc": read_voc, "yolo": read_yolo}[args.command]
    own = {"coco": ["iou_type"], "voc": ["names"], "yolo": ["names", "images", "iou_type"]}[args.command]
    options = {name: getattr(args, name) for name in ("skip_invalid", "encoding", *own)}
    data = reader(args.ground_truth, args.results, box_format=box_format, progress=True, **options)
    if _in_fractions(data, args) and args.protocol != "coco":
        raise ValueError(
            f"--protocol {args.protocol} counts pixels, so it needs the folder of the images: --images DIR"
        )
    is_lvis = any(LIST_KEYS[0] in image for image in data.target[:1])
    protocol = "lvis" if is_lvis and isinstance(args.protocol, Default) else str(args.protocol)
    if protocol == "lvis" and not is_lvis:
        raise ValueError(f'{args.ground_truth} is not in LVIS\'s format: its images have no "{LIST_KEYS[0]}"')
    if protocol != "lvis" and is_lvis:
        data = replace(data, target=[{key: one[key] for key in one if key not in LIST_KEYS} for one in data.target])
    metric = FileMetric(
        box_format,
        data.iou_type or args.iou_type,
        max_detection_thresholds=args.max_detections,
        class_metrics=args.per_class,
        protocol=protocol,
        keypoint_sigmas=args.keypoint_sigmas or data.keypoint_sigmas,
    )
    metric.data = data
    metric.update(data.preds, data.target)
    return metric


def findings_of(metric: FileMetric, args: argparse.Namespace) -> dict[str, Any]:
    """What `--json` prints."""
    result, data = metric.compute(), metric.data
    lists = {key: result[key].flatten().tolist() for key in result if key == "classes" or key.endswith("_per_class")}
    findings: dict[str, Any] = {key: value.item() for key, value in result.items() if key not in lists}
    if args.iou_type is None and data.iou_type != "bbox":  # the files chose it
        findings["iou_type"] = data.iou_type
    if _in_fractions(data, args):  # the metric cannot tell that of boxes which fill their images
        findings |= {key: -1.0 for key in findings if key.endswith(_BY_AREA)}
    if args.per_class:
        findings |= {**lists, "names": [data.names[label] for label in lists["classes"]]}
        findings |= {key: value.tolist() for key, value in metric.score_thresholds().items()}
    if args.errors:
        findings["errors"] = {key: value.item() for key, value in metric.errors().items()}
        findings["confusions"] = [
            {**one, "true": data.names[one["true"]], "detected": data.names[one["detected"]]}
            for one in metric.confusions(_LISTED)
        ]
        findings["worst_images"] = [
            {**one, "image_id": data.image_ids[one["index"]], "name": data.image_names[one["index"]]}
            for one in metric.worst_images(_LISTED)
        ]
    return _without_nan(findings)


def save_plots(metric: FileMetric, findings: dict[str, Any], folder: Path) -> None:
    def save(name: str, figure: Any) -> None:
        figure.savefig(folder / f"{name}.png", dpi=150)
        require("matplotlib.pyplot", "plot").close(figure)

    names = {label: printable(name) for label, name in metric.data.names.items()}
    save("precision_recall", metric.plot(labels=names)[0])
    save("f1", metric.plot_f1(labels=names)[0])
    if "errors" in findings:
        errors = {key: math.nan if value is None else value for key, value in findings["errors"].items()}
        save("errors", metric.plot_errors(errors)[0])
    if metric.iou_type == ("bbox",) and metric.protocol != "lvis":
        confusion = DetectionConfusionMatrix(box_format=metric.box_format)
        confusion.update(metric.data.preds, metric.data.target)
        save("confusion_matrix", confusion.plot(labels=names)[0])


def _in_fractions(data: DataSet, args: argparse.Namespace) -> bool:
    return args.command == "yolo" and not any(data.sizes)


def _without_nan(value: Any) -> Any:
    """JSON has no word for it, nor for infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_without_nan, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value
