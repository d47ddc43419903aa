"""The command's arguments."""

import argparse
from pathlib import Path

from torchmetrics_lite.detection.files import MAX_BYTES

_NAMES = "the classes in order: a text file with a name a line, a data.yaml, JSON or CSV"
_PROTOCOLS = ["coco", "voc", "voc07"]
_IOU_TYPES = ["bbox", "segm", "keypoints"]


class Default(str):
    """The value of an option that was not given, so that the files may call for another."""


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="tml-eval", description="Evaluate a model's saved predictions.")
    commands = top.add_subparsers(dest="command", required=True)

    def command(
        name: str, files: str, protocols: list[str], default: str, exception: str = ""
    ) -> argparse.ArgumentParser:
        description = f"Mean average precision of {files}. A file may have up to {MAX_BYTES >> 30} GiB."
        one = commands.add_parser(name, help=f"mean average precision of {files}", description=description)
        one.set_defaults(iou_type="bbox", keypoint_sigmas=None)
        one.add_argument(
            "--protocol", choices=protocols, default=Default(default), help=f"default: {default}{exception}"
        )
        _add_common(one)
        return one

    coco = command(
        "coco", "boxes, masks or keypoints in COCO's JSON", [*_PROTOCOLS, "lvis"], "coco", ", or lvis for LVIS's files"
    )
    coco.add_argument("ground_truth", metavar="GT.json", help="the images and their annotations")
    coco.add_argument("results", metavar="RESULTS.json", help="detections: image_id, category_id, score and a shape")
    coco.add_argument("--iou-type", choices=_IOU_TYPES, default="bbox", help="default: bbox")
    coco.add_argument("--keypoint-sigmas", metavar="S", type=float, nargs="+", help="for another skeleton than COCO's")

    voc = command("voc", "folders in Pascal VOC's format", _PROTOCOLS, "voc")
    voc.add_argument("ground_truth", metavar="XML_DIR", help="for each image XML, or text: class x1 y1 x2 y2")
    voc.add_argument(
        "results",
        metavar="RESULTS_DIR",
        help="a text file for each image (class score x1 y1 x2 y2), or for each class (image score x1 y1 x2 y2)",
    )
    voc.add_argument("--names", metavar="FILE", help=_NAMES)

    yolo = command("yolo", "boxes, polygons or keypoints in YOLO's format", _PROTOCOLS, "coco")
    yolo.add_argument("ground_truth", metavar="LABELS_DIR", help="a text file for each image: class cx cy w h")
    yolo.add_argument("results", metavar="RESULTS_DIR", help="likewise, with a score last; or predictions.json")
    yolo.add_argument("--names", metavar="FILE", help=_NAMES)
    yolo.add_argument("--iou-type", choices=_IOU_TYPES, help="default: what the results are")
    yolo.add_argument("--keypoint-sigmas", metavar="S", type=float, nargs="+", help="default: those of ultralytics")
    yolo.set_defaults(iou_type=None)
    return top


def _add_common(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--max-detections",
        metavar="N",
        type=_limit,
        nargs="+",
        help="the limits for one class in one image; LVIS's, for all",
    )
    add("--per-class", action="store_true", help="also give each class's figures, counts and best score threshold")
    add(
        "--errors", action="store_true", help="also give what each kind of error costs, confusions and the worst images"
    )
    add("--against", metavar="B", help="a second model's results: say whether it is better than the first, A")
    add("--resamples", metavar="N", type=_limit, default=2000, help="of the images, for --against (default: 2000)")
    add("--html", metavar="FILE", type=Path, help="write one page with the figures, the classes and the plots")
    add("--images", metavar="DIR", help="the images: --html draws the worst, and YOLO's labels take their sizes")
    add("--json", action="store_true", help="print one JSON object, with every digit")
    add("--plot", metavar="DIR", type=Path, help="save plots in this folder")
    add("--skip-invalid", action="store_true", help="leave bad records out, with a warning")
    add("--encoding", metavar="NAME", help="of files that are not Unicode, such as gbk or cp1251")


def _limit(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)
