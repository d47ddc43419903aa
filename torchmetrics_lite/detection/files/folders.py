"""Folders with a file for each image: finding the files, pairing them by stem, and reading their lines."""

import math
import os
import unicodedata
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.data_set import Id, Images, per_image
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.files.text import NAME_THE_ENCODING

Path = str | os.PathLike[str]


class Folder(NamedTuple):
    path: str
    files: dict[str, str]  # the path of each stem, in order


@dataclass
class Rows:
    """The objects of one side. Each has its image's stem, a class and five numbers: a box, and a score or a flag."""

    stems: list[str] = field(default_factory=list)
    classes: list[Id] = field(default_factory=list)
    values: array = field(default_factory=lambda: array("d"))

    def add(self, stem: str, written_class: Id, values: list[float]) -> None:
        self.stems.append(stem)
        self.classes.append(written_class)
        self.values.fromlist(values)

    def table(self) -> np.ndarray:
        """The numbers [n, 5]."""
        return np.array(self.values, np.float64).reshape(-1, 5)

    def places(self, stems: Sequence[str]) -> np.ndarray:
        """The place [n] of each object's image among `stems`, or -1."""
        place_of = {stem: place for place, stem in enumerate(stems)}
        return np.array([place_of.get(stem, -1) for stem in self.stems], np.int64)

    def per_image(self, columns: Mapping[str, Any], stems: Sequence[str], formats: tuple[str, str]) -> Images:
        return per_image(columns, self.places(stems), len(stems), formats)


def list_folder(folder: Path, suffixes: Collection[str], but: Collection[str] = ()) -> Folder:
    """The files with one of these suffixes, in any case, except for hidden ones and the paths in `but`."""
    path = os.fspath(folder)
    files: dict[str, str] = {}
    if os.path.isfile(path):
        raise ValueError(f"{path}: expected a folder with a file for each image, but this is a file")
    excepted = {os.path.basename(other) for other in but if os.path.samefile(os.path.dirname(other) or ".", path)}
    for name in sorted(os.listdir(path)):
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in suffixes and not name.startswith(".") and name not in excepted:
            stem = unicodedata.normalize("NFC", stem)  # macOS writes accents as characters of their own
            if stem in files:
                raise ValueError(f"{files[stem]} and {name} have the same stem, by which images are told apart")
            files[stem] = os.path.join(path, name)
    return Folder(path, dict(sorted(files.items())))


def require_files(folder: Folder, what: str) -> Folder:
    """The folder, unless it lacks the files that `what` describes."""
    if not folder.files:
        names = sorted(name for name in os.listdir(folder.path) if not name.startswith("."))
        inner = [name for name in names if os.path.isdir(os.path.join(folder.path, name))]
        hint = f"; they must lie in the folder itself, so perhaps give one of {shown(inner)}" if inner else ""
        raise ValueError(f"{folder.path}: has no {what}{hint}")
    return folder


def check_pairing(truth: Folder, results: Folder, backgrounds_known: bool) -> None:
    """Either side may lack a file, but refuse or warn where that suggests folders which do not belong together."""
    if not results.files:
        if any(not name.startswith(".") for name in os.listdir(results.path)):
            require_files(results, "result files (.txt)")
        warn(f"{results.path}: the folder is empty, so nothing counts as detected")
        return
    shared = truth.files.keys() & results.files.keys()
    if not shared and not backgrounds_known:
        first, other = (os.path.basename(next(iter(folder.files.values()))) for folder in (truth, results))
        raise ValueError(
            f"no file in {results.path} has the stem of one in {truth.path} ({other}; {first}): each image's results "
            "must be in a text file that is named after it"
        )
    if (unknown := [stem for stem in results.files if stem not in shared]) and not backgrounds_known:
        warn(
            f"{results.path}: {len(unknown)} of {len(results.files)} files, such as {shown(unknown[0])}, have none of "
            f"their stem in {truth.path}; those images count as background, and their detections as false alarms"
        )
    if 2 * len(shared) < len(truth.files):
        warn(
            f"{truth.path}: only {len(shared)} of {len(truth.files)} files have one of their stem in {results.path}; "
            "the objects of the others count as missed, so check that both folders are of the same split"
        )


def read_lines(reading: Reading, folder: Folder, parse: Callable[[list[str]], tuple[Id, list[float]]]) -> Rows:
    """The objects of a folder of text files. `parse` takes a line's words, and raises a ValueError for a bad one."""
    rows, empty = Rows(), 0
    for stem, path in reading.track(folder.files.items(), folder.path):
        lines = [*_lines(reading.text(path))]
        empty += not lines
        for number, words in lines:
            try:
                rows.add(stem, *parse(words))
            except ValueError as error:
                line = " ".join(words)
                reading.fault(folder.path, f"{path}: line {number}, {shown(line)}: {_misspelling(line) or error}")
    if empty and empty == len(folder.files):
        warn(f"{folder.path}: every text file is empty, so there is not one object")
    return rows


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.replace("\ufeff", "").rstrip("\x1a").splitlines(), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield number, words


def _misspelling(line: str) -> str | None:
    """What is wrong with a bad line, whatever it should have held."""
    if "\0" in line:
        return f"is not text; unless the file is binary, {NAME_THE_ENCODING}"
    if any(mark in line and is_number(line.rpartition(mark)[2].partition(" ")[0] or "0") for mark in ",;"):
        return "values must be parted by spaces alone, and a decimal must have a point, not a comma"
    return None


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
