"""Reading folders of YOLO's labels and results."""

import os

import numpy as np
import torch

from torchmetrics_lite._optional import require
from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.class_names import Names, name_files, read_names
from torchmetrics_lite.detection.files.data_set import DataSet, Id, Images, Size
from torchmetrics_lite.detection.files.folders import (
    Folder,
    Path,
    Rows,
    check_pairing,
    list_folder,
    numbers,
    read_lines,
    require_files,
)
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.inputs.batches import canonical_id
from torchmetrics_lite.detection.ops.boxes import FORMATS, box_convert, box_iou
from torchmetrics_lite.tensors.inputs import one_of

_LOWEST, _HIGHEST = -0.5, 1.5  # a box that was not clipped reaches beyond its image
_SAMPLE = 1000  # of true boxes, on which other orders of the columns are tried
_IMAGE_SUFFIXES = (
    ".avif",
    ".bmp",
    ".gif",
    ".jfif",
    ".jp2",
    ".jpeg",
    ".jpg",
    ".mpo",
    ".png",
    ".ppm",
    ".pgm",
    ".tif",
    ".tiff",
    ".webp",
)
_ORIENTATION, _ON_ITS_SIDE = 0x0112, (5, 6, 7, 8)  # of EXIF


def load_yolo(
    labels_dir: Path,
    results_dir: Path,
    *,
    names: Names | None = None,
    images: Path | None = None,
    box_format: str = "xyxy",
    skip_invalid: bool = False,
    encoding: str | None = None,
) -> tuple[Images, Images]:
    """Read YOLO's labels and a detector's results as the metrics' `(preds, target)`.

    `labels_dir` has a text file for each image, with lines of `class cx cy w h` from 0 to 1, and `results_dir` one of
    the same stem, whose lines end in a score. There is one entry for each image, in the order of the stems, with
    float64 boxes [n, 4] in `box_format`. They are in pixels if the folder of `images` is given. Otherwise they stay
    fractions, which will do for COCO's overall figures but not for its areas or for VOC, as a warning says.

    `names` lists the classes: it is a list, a dict, a text file with a name a line, or a data.yaml, and by default the
    labels' classes.txt. A bad record raises a ValueError that names the file, the line and the cause, or with
    `skip_invalid` is left out with a warning. Give the `encoding` of files that are not Unicode.

    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> with tempfile.TemporaryDirectory() as labels, tempfile.TemporaryDirectory() as results:
    ...     Image.new("L", (200, 100)).save(pathlib.Path(labels, "a.png"))
    ...     _ = pathlib.Path(labels, "a.txt").write_text("0 0.5 0.5 0.25 0.5")
    ...     _ = pathlib.Path(results, "a.txt").write_text("0 0.5 0.5 0.25 0.5 0.9")
    ...     preds, target = load_yolo(labels, results, images=labels)
    >>> preds[0]["boxes"].tolist()
    [[75.0, 25.0, 125.0, 75.0]]
    """
    data = read_yolo(
        labels_dir,
        results_dir,
        names=names,
        images=images,
        box_format=box_format,
        skip_invalid=skip_invalid,
        encoding=encoding,
    )
    if images is None:
        warn(
            "load_yolo: without `images` the boxes are fractions of the image, so the figures for small, medium and "
            "large objects and those of VOC's protocols mean nothing; give the folder of the images to have them"
        )
    return data.preds, data.target


def read_yolo(
    labels_dir: Path,
    results_dir: Path,
    *,
    names: Names | None = None,
    images: Path | None = None,
    box_format: str = "xyxy",
    skip_invalid: bool = False,
    encoding: str | None = None,
    progress: bool = False,
) -> DataSet:
    """As `load_yolo`, with the names of the classes and the images. `progress` shows a bar on a terminal.

    Without `images` it does not warn: the `sizes` are None, and the caller must leave out what needs pixels.
    """
    formats = "cxcywh", one_of("box_format", box_format, FORMATS)
    with Reading(skip_invalid, encoding, progress) as reading:
        names = next(iter(name_files(None, labels_dir)), None) if names is None else names
        listed = {} if names is None else read_names(reading, names)
        others = name_files(names, labels_dir, results_dir)
        labels, results = (list_folder(folder, [".txt"], others) for folder in (labels_dir, results_dir))
        check_pairing(require_files(labels, "label files (.txt)"), results, backgrounds_known=images is not None)
        stems = sorted(labels.files | results.files)
        image_names: list[str] = stems
        sizes: dict[str, Size] = {}
        if images is not None:
            pictures = require_files(list_folder(images, _IMAGE_SUFFIXES), "images")
            for folder in (labels, results):
                _check_images(reading, folder, pictures)
            sizes = _read_sizes(reading, pictures)
            stems, image_names = [*sizes], [os.path.basename(pictures.files[stem]) for stem in sizes]
        true, found = (
            _Lines(listed, scored=False).read(reading, labels),
            _Lines(listed, scored=True).read(reading, results),
        )

    _check_columns(true, found, results.path)
    # The last row is for the negative places of objects whose image was left out.
    scales = np.array([sizes.get(stem, (1, 1))[::-1] * 2 for stem in stems] + [(1,) * 4], np.float64)
    sides = []
    for rows in (found, true):
        table = rows.table()
        columns = {"boxes": table[:, :4] * scales[rows.places(stems)], "labels": np.array(rows.classes, np.int64)}
        sides.append(rows.per_image(columns | ({"scores": table[:, 4]} if rows is found else {}), stems, formats))
    listed = listed or {int(label): str(label) for label in sorted({*true.classes, *found.classes})}
    return DataSet(
        sides[0],
        sides[1],
        names=listed,
        class_ids={label: label for label in listed},
        image_ids=[*stems],
        image_names=image_names,
        sizes=[sizes.get(stem) for stem in stems],
    )


class _Lines:
    """The lines of the labels, or of the results, which end in a score."""

    def __init__(self, listed: dict[int, str], scored: bool) -> None:
        self.listed, self.scored, self.polygons = listed, scored, 0
        self.label_of = {name: label for label, name in listed.items() if not isinstance(canonical_id(name), int)}

    def read(self, reading: Reading, folder: Folder) -> Rows:
        rows = read_lines(reading, folder, self._parse)
        if self.polygons:
            warn(
                f"{folder.path}: {self.polygons} of {len(rows.stems)} lines have more than a box, and were read as "
                "polygons, each for the upright box around it; keypoints cannot be read in this form"
            )
        return rows

    def _parse(self, words: list[str]) -> tuple[Id, list[float]]:
        count = len(words) - 1 - self.scored
        if count < 4 or count % 2:
            raise ValueError(f"has {len(words)} values; expected {self._expected(count)}")
        if (label := self.label_of.get(words[0])) is None:
            label = self.label_of[words[0]] = self._label(words[0])
        values = numbers(words[1:])
        score = values.pop() if self.scored else 0.0
        if min(values) < _LOWEST or max(values) > _HIGHEST:
            order = ", and the score must come last" if self.scored else ""
            raise ValueError(f"coordinates must be fractions of the image's width and height, not pixels{order}")
        if count > 4:
            self.polygons += 1
            (left, right), (top, bottom) = ((min(axis), max(axis)) for axis in (values[::2], values[1::2]))
            values = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        elif values[2] < 0 or values[3] < 0:
            raise ValueError("has a negative width or height")
        return label, [*values, score]

    def _expected(self, count: int) -> str:
        if self.scored:
            return "class cx cy w h score" + "; ultralytics writes the score with save_conf=True" * (count == 3)
        return "class cx cy w h" + "; results, which have a score, come second" * (count == 5)

    def _label(self, word: str) -> int:
        try:
            number = float(word)  # NumPy's savetxt writes 3 as 3.000000000000000000e+00
        except ValueError:
            number = -1.0
        if not number.is_integer() or not 0 <= number < 2**53:
            raise ValueError(f"the class {shown(word)} must be a whole number from 0, or one of the names given")
        if self.listed and number not in self.listed:
            raise ValueError(f"the class {word} has no name: there are {len(self.listed)}, up to {max(self.listed)}")
        return int(number)


def _read_sizes(reading: Reading, folder: Folder) -> dict[str, Size]:
    """The (height, width) of each image that can be read, as it is shown: after the turn that EXIF asks for."""
    pillow = require("PIL.Image", "yolo", "pillow")
    sizes = {}
    for stem, path in reading.track(folder.files.items(), folder.path):
        try:
            with pillow.open(path) as image:
                # To look for EXIF elsewhere, Pillow would decode a whole PNG. It turns a TIFF's size by itself.
                turned = "exif" in image.info and image.getexif().get(_ORIENTATION) in _ON_ITS_SIDE
                sizes[stem] = (image.width, image.height) if turned else (image.height, image.width)
        except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
            reading.fault(folder.path, f"{path}: cannot be read as an image: {error}")
    return sizes


def _check_images(reading: Reading, folder: Folder, images: Folder) -> None:
    lost = [path for stem, path in folder.files.items() if stem not in images.files]
    if lost and len(lost) == len(folder.files):
        raise ValueError(f"no image in {images.path} has the stem of a file in {folder.path}, such as {lost[0]}")
    for path in lost:
        reading.fault(folder.path, f"{path}: no image in {images.path} has its stem")


def _check_columns(true: Rows, found: Rows, results: str) -> None:
    """All five numbers of a result lie from 0 to 1, so only the true boxes can show that they come in another order."""
    step = len(true.stems) // _SAMPLE + 1
    rivals: dict[tuple[str, Id], list[int]] = {
        key: [] for key in zip(true.stems[::step], true.classes[::step], strict=True)
    }
    for row, key in enumerate(zip(found.stems, found.classes, strict=True)):
        if key in rivals:
            rivals[key].append(row)
    sample = range(0, len(true.stems), step)
    pairs = [(own, row) for own in sample for row in rivals[true.stems[own], true.classes[own]][:100]]
    if not pairs:
        return
    owners, rows = np.array(pairs).T
    truth = box_convert(torch.from_numpy(true.table()[owners, :4]), "cxcywh", "xyxy")
    table = torch.from_numpy(found.table()[rows])

    def met(corners: torch.Tensor) -> int:
        return len(np.unique(owners[(box_iou(truth, corners, aligned=True) >= 0.5).numpy()]))

    as_read = met(box_convert(table[:, :4], "cxcywh", "xyxy"))
    others = {
        "class score cx cy w h": met(box_convert(table[:, 1:], "cxcywh", "xyxy")),
        "class x1 y1 x2 y2 score": met(table[:, :4]),
        "class score x1 y1 x2 y2": met(table[:, 1:]),
    }
    layout = max(others, key=others.__getitem__)
    if others[layout] > max(3 * as_read, len(sample) / 5):
        warn(
            f"{results}: the lines were read as class cx cy w h score, but seem to be {layout}: read so, they meet "
            f"{others[layout]} of {len(sample)} true boxes, and as it is {as_read}; write them in the expected order"
        )
