"""Folders with a file for each image: finding the files, pairing them by stem, and reading their lines."""

import math
import os
import unicodedata
from array import array
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.data_set import Id, Images, per_image
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.files.text import NAME_THE_ENCODING

Path = str | os.PathLike[str]
Record = tuple[Id, list[float]]  # a class; then a box, a score or a flag, and any points

# What labelling tools and Darknet leave among the labels. An image may have one of the later names too.
_NEVER_OF_AN_IMAGE = ("classes", "readme.dataset", "readme.roboflow")
_SELDOM_OF_AN_IMAGE = (
    "_classes",
    "predefined_classes",
    "labels",
    "labelmap",
    "readme",
    "train",
    "val",
    "valid",
    "test",
)


class Folder(NamedTuple):
    path: str
    files: dict[str, str]  # the path of each stem, in order


@dataclass
class Rows:
    """The objects of one side. Each has its image's stem, a class and five numbers: a box, and a score or a flag."""

    stems: list[str] = field(default_factory=list)
    classes: list[Any] = field(default_factory=list)
    values: array = field(default_factory=lambda: array("d"))
    lines: array = field(default_factory=lambda: array("q"))  # where each stands in its file
    points: dict[int, np.ndarray] = field(default_factory=dict)  # of the rows that have more than a box
    left_out: set[int] = field(default_factory=set)

    def add(self, stem: str, line: int, written_class: Id, values: list[float]) -> None:
        if len(values) > 5:
            self.points[len(self.stems)], values = np.array(values[5:]), values[:5]
        self.stems.append(stem)
        self.lines.append(line)
        self.classes.append(written_class)
        self.values.fromlist(values)

    def table(self) -> np.ndarray:
        """The numbers [n, 5]."""
        return np.array(self.values, np.float64).reshape(-1, 5)

    def used(self) -> set[Any]:
        """The classes of the objects that are not left out."""
        return {written for row, written in enumerate(self.classes) if row not in self.left_out}

    def where(self, folder: Folder, row: int) -> str:
        return f"{folder.files[self.stems[row]]}: line {self.lines[row]}"

    def places(self, stems: Sequence[str]) -> np.ndarray:
        """The place [n] of each object's image among `stems`, or -1."""
        place_of = {stem: place for place, stem in enumerate(stems)}
        places = np.array([place_of.get(stem, -1) for stem in self.stems], np.int64)
        places[[*self.left_out]] = -1
        return places

    def per_image(self, columns: Mapping[str, Any], stems: Sequence[str], formats: tuple[str, str]) -> Images:
        return per_image(columns, self.places(stems), len(stems), formats)


def stem_of(name: str) -> str:
    """A file's name without its suffix. macOS writes accents as characters of their own, which are joined here."""
    return unicodedata.normalize("NFC", os.path.splitext(name)[0])


def list_folder(folder: Path, suffixes: Collection[str]) -> Folder:
    """The files with one of these suffixes, in any case, except for hidden ones."""
    path = os.fspath(folder)
    files: dict[str, str] = {}
    if os.path.isfile(path):
        raise ValueError(f"{path}: expected a folder with a file for each image, but this is a file")
    for name in sorted(os.listdir(path)):
        if os.path.splitext(name)[1].lower() in suffixes and not name.startswith("."):
            if (stem := stem_of(name)) in files:
                raise ValueError(f"{files[stem]} and {name} have the same stem, by which images are told apart")
            files[stem] = os.path.join(path, name)
    return Folder(path, dict(sorted(files.items())))


def list_texts(reading: Reading, folder: Path, names: object) -> Folder:
    """The text files of objects: not a list of classes or of images, a README, or `names` if that is a path."""
    path, files = list_folder(folder, [".txt"])
    if isinstance(names, str | os.PathLike) and os.path.samefile(os.path.dirname(names) or ".", path):
        files = {stem: file for stem, file in files.items() if os.path.basename(file) != os.path.basename(names)}
    return Folder(path, {stem: file for stem, file in files.items() if holds_objects(reading, file)})


def holds_objects(reading: Reading, path: str) -> bool:
    """Whether a file among those of the images is one of them."""
    stem, suffix = os.path.splitext(os.path.basename(path).lower())
    if suffix != ".txt" or stem in _NEVER_OF_AN_IMAGE:
        return False
    if stem not in _SELDOM_OF_AN_IMAGE:
        return True
    lines = [line.replace(",", " ").split() for line in text_lines(reading.text(path)) if line.strip()]
    return not lines or any(sum(map(is_number, words)) >= 4 for words in lines)


def require_files(folder: Folder, what: str) -> Folder:
    """The folder, unless it lacks the files that `what` describes."""
    if not folder.files:
        names = sorted(name for name in os.listdir(folder.path) if not name.startswith("."))
        inner = [name for name in names if os.path.isdir(os.path.join(folder.path, name))]
        hint = f"; they must lie in the folder itself, so perhaps give one of {shown(inner)}" if inner else ""
        raise ValueError(f"{folder.path}: has no {what}{hint}")
    return folder


def check_pairing(truth: Folder, results: Folder, backgrounds_known: bool) -> None:
    """Either side may lack an image, but refuse or warn where that suggests folders which do not belong together."""
    if not results.files:
        if any(not name.startswith(".") for name in os.listdir(results.path)):
            require_files(results, "result files (.txt)")
        warn(f"{results.path}: the folder is empty, so nothing counts as detected")
        return
    shared = truth.files.keys() & results.files.keys()
    if not shared and not backgrounds_known:
        first, other = (next(iter(folder.files)) for folder in (truth, results))
        raise ValueError(
            f"no file in {results.path} has the stem of one in {truth.path} ({shown(other)}; {shown(first)}): each "
            "image's results must be in a text file that is named after it, or in lines that begin with its stem"
        )
    if (unknown := [stem for stem in results.files if stem not in shared]) and not backgrounds_known:
        warn(
            f"{results.path}: {len(unknown)} of {len(results.files)} images, such as {shown(unknown[0])}, have no file "
            f"in {truth.path}; they count as background, and their detections as false alarms"
        )
    if 2 * len(shared) < len(truth.files):
        warn(
            f"{truth.path}: only {len(shared)} of {len(truth.files)} files have results in {results.path}; "
            "the objects of the others count as missed, so check that both folders are of the same split"
        )


def read_lines(reading: Reading, folder: Folder, parse: Callable[[list[str]], Record]) -> Rows:
    """The objects of a folder of text files. `parse` takes a line's words, and raises a ValueError for a bad one.

    A line that starts with # is a remark unless `parse` takes it, since a class may be called so.
    """
    rows, filled = Rows(), False
    for stem, path in reading.track(folder.files.items(), folder.path):
        for number, line in enumerate(text_lines(reading.text(path)), 1):
            if words := line.split():
                try:
                    rows.add(stem, number, *parse(words))
                except ValueError as error:
                    if words[0].startswith("#"):
                        continue
                    line = " ".join(words)
                    reading.fault(folder.path, f"{path}: line {number}, {shown(line)}: {_misspelling(line) or error}")
                filled = True
    if folder.files and not filled:
        warn(f"{folder.path}: every text file is empty, so there is not one object")
    return rows


def text_lines(text: str) -> list[str]:
    """The lines, without the byte order marks of files that were joined, or DOS's mark for the end."""
    return text.replace("\ufeff", "").rstrip("\x1a").splitlines()


def _misspelling(line: str) -> str | None:
    """What is wrong with a bad line, whatever it should have held."""
    if "\0" in line:
        return f"is not text; unless the file is binary, {NAME_THE_ENCODING}"
    if any(mark in line and is_number(line.rpartition(mark)[2].partition(" ")[0] or "0") for mark in ",;"):
        return "values must be parted by spaces alone, and a decimal must have a point, not a comma"
    return None


def in_order(corners: list[float]) -> list[float]:
    x1, y1, x2, y2 = corners
    if x2 < x1 or y2 < y1:
        raise ValueError("the box ends before it begins; it must be two corners, x1 y1 x2 y2, with no width or height")
    return corners


def numbers(words: Sequence[str]) -> list[float]:
    """The words as finite numbers."""
    try:
        values = [*map(float, words)]
        if math.isfinite(sum(values)):
            return values
    except ValueError:
        pass
    word = next((word for word in words if not is_number(word)), words[0])
    raise ValueError(f"{shown(word)} is not a finite number")


def is_number(word: str) -> bool:
    try:
        return math.isfinite(float(word))
    except ValueError:
        return False
