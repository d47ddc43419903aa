"""Results with a file for each class, such as comp4_det_test_dog.txt, as VOC's own kit and Darknet write them."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Collection
from functools import partial

from torchmetrics_lite.detection.files.class_names import class_name
from torchmetrics_lite.detection.files.data_set import Id
from torchmetrics_lite.detection.files.folders import (
    Folder,
    Path,
    Record,
    Rows,
    check_pairing,
    in_order,
    is_number,
    list_texts,
    numbers,
    read_lines,
    stem_of,
    text_lines,
)
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading

_LINE = "image score x1 y1 x2 y2"
_PREFIX = re.compile(r"(?:comp\d[\w-]*?_)?det_(?P<set>[^_]+)_")  # some put a random word after "comp4"


def list_results(reading: Reading, path: Path, names: object, images: Collection[str]) -> tuple[Folder, bool]:
    """The text files of results, and whether each is of a class. If not, each is of one of the `images`."""
    if os.path.isfile(path):
        results = Folder(os.fspath(path), {stem_of(os.path.basename(path)): os.fspath(path)})
    else:
        results = list_texts(reading, path, names)
        if any(stem in images for stem in results.files):
            return results, False
    named = {stem: file for stem, file in results.files.items() if _PREFIX.match(stem)}
    if named:
        if len(runs := sorted({prefix[0] for stem in named if (prefix := _PREFIX.match(stem))})) > 1:
            raise ValueError(f"{results.path}: has the results of several runs, {shown(runs)}; give each a folder")
        return Folder(results.path, named), True
    lines = (line.split() for file in results.files.values() for line in text_lines(reading.text(file))[:100])
    stems = (_image(words[:-5], images) for words in lines if words[5:])
    if any(stem in images and not (stem.isdecimal() and len(stem) < 4) for stem in stems):  # "7" may be a class
        return results, True
    if os.path.isfile(path):
        raise ValueError(f"{results.path}: expected a folder of results, or one class's file with lines of {_LINE}")
    return results, False


def image_set(results: Folder) -> str | None:
    """The set of images that the files' names give, such as "test"."""
    prefix = _PREFIX.match(next(iter(results.files)))
    return prefix["set"] if prefix else None


def read_class_files(reading: Reading, results: Folder, images: Collection[str]) -> Rows:
    """The detections. The class of each is still the stem of its file: see `name_classes`."""
    rows = read_lines(reading, results, partial(_parse, images))
    rows.stems, rows.classes = rows.classes, rows.stems
    return rows


def check_images(truth: Folder, results: Folder, found: Rows, backgrounds_known: bool) -> Folder:
    """The images that the results name, each with a file that does so."""
    files = {stem: results.files[file] for stem, file in zip(found.stems, found.classes, strict=True)}
    if files:
        check_pairing(truth, Folder(results.path, files), backgrounds_known)
    return Folder(results.path, files)


def name_classes(
    reading: Reading, results: Folder, found: Rows, known: Collection[str], parse: Callable[[str], Id]
) -> None:
    """Give the detections the class that `parse` makes of their file's name, after the prefix that all files share.

    Both the prefix and a class may have underscores, so the prefix is the one that leaves most classes `known`.
    """
    shared = os.path.commonprefix([*results.files])  # noqa: RUF071 (these are names, not paths)
    usual = _PREFIX.match(shared)
    cuts = [usual.end() if usual else 0, *(cut.end() for cut in re.finditer(r"[_-]", shared))]
    cut = max(cuts, key=lambda cut: sum(class_name(stem[cut:]) in known for stem in results.files))
    class_of = {}
    for stem in sorted(found.used()):
        try:
            class_of[stem] = parse(stem[cut:])
        except ValueError as error:
            reading.fault(results.path, f"{results.files[stem]}: {error}")
    found.left_out |= {row for row, stem in enumerate(found.classes) if stem not in class_of}
    found.classes = [class_of.get(stem, -1) for stem in found.classes]


def _parse(images: Collection[str], words: list[str]) -> Record:
    image = _image(words[:-5], images)
    if not image or (image not in images and (image.startswith("#") or (words[6:] and is_number(words[-6])))):
        raise ValueError(f"has {len(words)} values; expected {_LINE}")
    score, *corners = numbers(words[-5:])
    return sys.intern(image), [*in_order(corners), score]


def _image(words: list[str], images: Collection[str]) -> str:
    """The stem of an image that is given by that or by its path."""
    written = unicodedata.normalize("NFC", " ".join(words))
    name = written.replace("\\", "/").rpartition("/")[2]
    return next((stem for stem in (written, name, stem_of(name)) if stem in images), written)
