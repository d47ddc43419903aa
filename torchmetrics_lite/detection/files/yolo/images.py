"""The images of a YOLO data set, whose sizes turn fractions into pixels."""

import os
import pathlib
import threading
from typing import Any

from torchmetrics_lite._optional import require
from torchmetrics_lite.detection.files.data_set import Size
from torchmetrics_lite.detection.files.folders import Folder, Path, list_folder, require_files
from torchmetrics_lite.detection.files.reading import Reading

SUFFIXES = [".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg"]
SUFFIXES += [".mpo", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"]
_WIDTH, _HEIGHT, _ORIENTATION = 0x0100, 0x0101, 0x0112  # tags of TIFF and EXIF
_ON_ITS_SIDE = (5, 6, 7, 8)
_LIMIT_LIFTED = threading.Lock()


def list_images(folder: Path) -> Folder:
    return require_files(list_folder(folder, SUFFIXES), "images")


def find_images(labels: Folder) -> Folder | None:
    """The images where ultralytics keeps them, in "images" for "labels", or else where Darknet does: in one folder."""
    parts = pathlib.Path(os.path.abspath(labels.path)).parts
    twins = [os.path.join(*parts[:n], "images", *parts[n + 1 :]) for n, part in enumerate(parts) if part == "labels"]
    folders = (list_folder(path, SUFFIXES) for path in (*twins[-1:], labels.path) if os.path.isdir(path))
    return next((folder for folder in folders if not folder.files.keys().isdisjoint(labels.files)), None)


def check_covered(reading: Reading, folder: Folder, images: Folder) -> None:
    """Each stem of a folder of text files must have its image."""
    lost = {stem: path for stem, path in folder.files.items() if stem not in images.files}
    if lost and len(lost) == len(folder.files):
        example = next(iter(lost.values()))
        raise ValueError(f"no image in {images.path} has the stem of a file in {folder.path}, such as {example}")
    for stem, path in lost.items():
        reading.fault(folder.path, f"{path}: no image in {images.path} has the stem {stem}")


def read_sizes(reading: Reading, folder: Folder) -> dict[str, Size]:
    """The (height, width) of each image that can be read, as it is shown: after the turn that EXIF asks for."""
    pillow = require("PIL.Image", "yolo", "pillow")
    sizes = {}
    for stem, path in reading.track(folder.files.items(), folder.path):
        try:
            with _open(pillow, path) as image:
                sizes[stem] = _size(image)
        except (OSError, ValueError, SyntaxError) as error:
            reading.fault(folder.path, f"{path}: cannot be read as an image: {error}")
    return sizes


def _open(pillow: Any, path: str) -> Any:
    """Only the header is read, so Pillow's limit on the pixels to decode is lifted. It has no argument for that."""
    with _LIMIT_LIFTED:
        limit, pillow.MAX_IMAGE_PIXELS = pillow.MAX_IMAGE_PIXELS, None
        try:
            return pillow.open(path)
        finally:
            pillow.MAX_IMAGE_PIXELS = limit


def _size(image: Any) -> Size:
    if image.format == "TIFF":  # whether `size` is turned already depends on Pillow's version
        width, height, orientation = map(image.tag_v2.get, (_WIDTH, _HEIGHT, _ORIENTATION))
    else:  # to look for EXIF elsewhere than in the header, Pillow would decode a whole PNG
        (width, height), orientation = image.size, "exif" in image.info and image.getexif().get(_ORIENTATION)
    return (width, height) if orientation in _ON_ITS_SIDE else (height, width)
