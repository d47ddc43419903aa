"""Reading a folder of Pascal VOC's annotations and a folder of detections in text."""

import sys
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.class_names import Names, name_files, read_names
from torchmetrics_lite.detection.files.data_set import DataSet, Id, Images, Size, fit_int64, ordered
from torchmetrics_lite.detection.files.folders import (
    Folder,
    Path,
    Rows,
    check_pairing,
    is_number,
    list_folder,
    numbers,
    read_lines,
    require_files,
)
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.files.text import read_bytes
from torchmetrics_lite.detection.files.voc.annotation import image_size, parse_annotation, read_object
from torchmetrics_lite.detection.inputs.batches import canonical_id
from torchmetrics_lite.detection.ops.boxes import FORMATS
from torchmetrics_lite.tensors.inputs import one_of

_TRUE_LINE, _RESULT_LINE = "class x1 y1 x2 y2 [difficult]", "class score x1 y1 x2 y2"


def load_voc(
    annotations_dir: Path,
    results_dir: Path,
    *,
    names: Names | None = None,
    box_format: str = "xyxy",
    skip_invalid: bool = False,
    encoding: str | None = None,
) -> tuple[Images, Images]:
    """Read Pascal VOC's annotations and a detector's results as the metrics' `(preds, target)`.

    `annotations_dir` has an XML file for each image, or a text file with lines of `class x1 y1 x2 y2 [difficult]`.
    `results_dir` has a text file of the same stem, with lines of `class score x1 y1 x2 y2`. There is one entry for each
    image, in the order of the stems, with float64 boxes [n, 4] in `box_format`.

    `names` numbers the classes: it is a list, a dict, a text file with a name a line, or a data.yaml. Without it they
    are numbered in sorted order. A bad record raises a ValueError that names the file, the line and the cause, or with
    `skip_invalid` is left out with a warning. Give the `encoding` of files that are not Unicode.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as truth, tempfile.TemporaryDirectory() as results:
    ...     _ = pathlib.Path(truth, "a.txt").write_text("dog 10 10 30 30 difficult")
    ...     _ = pathlib.Path(results, "a.txt").write_text("dog 0.9 10 10 30 32")
    ...     preds, target = load_voc(truth, results)
    >>> preds[0]["boxes"].tolist(), target[0]["difficult"].tolist()
    ([[10.0, 10.0, 30.0, 32.0]], [1])
    """
    data = read_voc(
        annotations_dir, results_dir, names=names, box_format=box_format, skip_invalid=skip_invalid, encoding=encoding
    )
    return data.preds, data.target


def read_voc(
    annotations_dir: Path,
    results_dir: Path,
    *,
    names: Names | None = None,
    box_format: str = "xyxy",
    skip_invalid: bool = False,
    encoding: str | None = None,
    progress: bool = False,
) -> DataSet:
    """As `load_voc`, with the names of the classes and the images. `progress` shows a bar on a terminal."""
    formats = "xyxy", one_of("box_format", box_format, FORMATS)
    with Reading(skip_invalid, encoding, progress) as reading:
        listed = {} if names is None else read_names(reading, names)
        classes = _Classes(listed)
        others = name_files(names, annotations_dir, results_dir)
        xml, results = list_folder(annotations_dir, [".xml"]), list_folder(results_dir, [".txt"], others)
        truth = xml if xml.files else list_folder(annotations_dir, [".txt"], others)
        check_pairing(require_files(truth, "annotation files (.xml or .txt)"), results, backgrounds_known=False)
        if xml.files:
            true, sizes = _read_annotations(reading, truth, classes)
        else:
            true, sizes = read_lines(reading, truth, partial(_true_line, classes)), dict.fromkeys(truth.files)
        classes.known |= {*true.classes}
        found = read_lines(reading, results, partial(_result_line, classes))

    stems = sorted(sizes.keys() | (results.files.keys() - truth.files.keys()))  # without the files that were left out
    if not listed:
        _check_classes({*true.classes}, {*found.classes}, results.path)
    label_of, class_ids = classes.numbering({*true.classes, *found.classes})
    sides = []
    for folder, rows, key, dtype in ((results, found, "scores", np.float64), (truth, true, "difficult", np.int64)):
        table, labels = rows.table(), np.array([label_of[name] for name in rows.classes], np.int64)
        if len(table) and 0 < table[:, :4].max() <= 1:
            warn(f"{folder.path}: no coordinate is above 1, but VOC's overlaps and COCO's areas need pixels")
        columns = {"boxes": table[:, :4], "labels": labels, key: table[:, 4].astype(dtype)}
        sides.append(rows.per_image(columns, stems, formats))
    return DataSet(
        sides[0],
        sides[1],
        names={label: str(name) for label, name in class_ids.items()},
        class_ids=class_ids,
        image_ids=[*stems],
        image_names=stems,
        sizes=[sizes.get(stem) for stem in stems],
    )


class _Classes:
    """What a class may be called: anything, or if there is a list of names, one of those or its number."""

    def __init__(self, listed: dict[int, str]) -> None:
        self.listed = listed
        self.label_of: dict[Id, int] = {str(label): label for label in listed}
        self.label_of |= {name: label for label, name in listed.items()}
        self.known: set[Id] = {*self.label_of}

    def check(self, name: str) -> str:
        if self.listed and name not in self.label_of:
            raise ValueError(f"the class {shown(name)} is not among the names given")
        return name

    def from_words(self, words: Sequence[str], layout: str) -> str:
        """The words before a line's numbers. "class 3" is a name, but "dog 0.9" shows a number too many."""
        if (name := " ".join(words)) in self.known:
            return sys.intern(name)
        stem = " ".join(words[:-1])
        doubtful = stem and is_number(words[-1])
        if not words or (doubtful and (stem in self.known or is_number(stem) or not words[-1].isdigit())):
            raise ValueError(f"has too {'many' if words else 'few'} values; expected {layout}")
        return self.check(name)

    def numbering(self, used: Collection[Id]) -> tuple[dict[Id, int], dict[int, Id]]:
        """The label of each way to write a class, and the class of each label."""
        if self.listed:
            return self.label_of, {**self.listed}
        keys = ordered({*map(canonical_id, used)})
        labels = {key: int(key) for key in keys} if fit_int64(keys) else {key: n for n, key in enumerate(keys)}
        return {name: labels[canonical_id(name)] for name in used}, {label: key for key, label in labels.items()}


def _read_annotations(reading: Reading, folder: Folder, classes: _Classes) -> tuple[Rows, dict[str, Size | None]]:
    """The objects, and the size of each image whose file could be read."""
    rows, sizes = Rows(), {}
    for stem, path in reading.track(folder.files.items(), folder.path):
        content = read_bytes(path) if reading.encoding is None else reading.text(path)
        try:
            annotation = parse_annotation(content)
        except ValueError as error:
            reading.fault(folder.path, f"{path}: {error}")
            continue
        sizes[stem] = image_size(annotation)
        for element in annotation.iter("object"):
            try:
                name, corners, difficult = read_object(element)
                rows.add(stem, classes.check(name), [*_in_order(corners), difficult])
            except ValueError as error:
                reading.fault(folder.path, f"{path}: line {element.sourceline}, <object>: {error}")
    return rows, sizes


def _true_line(classes: _Classes, words: list[str]) -> tuple[Id, list[float]]:
    mark = words[-1].lower()
    if marked := len(words) > 5 and mark in ("difficult", "0", "1") and is_number(words[-5]):
        words = words[:-1]
    name = classes.from_words(words[:-4], f"{_TRUE_LINE}, with the results in the second folder")
    return name, [*_in_order(numbers(words[-4:])), marked and mark != "0"]


def _result_line(classes: _Classes, words: list[str]) -> tuple[Id, list[float]]:
    name = classes.from_words(words[:-5], _RESULT_LINE)
    score, *corners = numbers(words[-5:])
    if not 0 <= score <= 1 and 0 < corners[-1] <= 1 and corners[-1] < corners[1]:
        raise ValueError(f"the score seems to come last; expected {_RESULT_LINE}")
    return name, [*_in_order(corners), score]


def _in_order(corners: list[float]) -> list[float]:
    x1, y1, x2, y2 = corners
    if x2 < x1 or y2 < y1:
        raise ValueError("the box ends before it begins; it must be two corners, x1 y1 x2 y2, with no width or height")
    return corners


def _check_classes(true: set[Id], found: set[Id], results: str) -> None:
    """Without a list of names, a class that is called otherwise in the results would silently be another class."""
    if true and found and true.isdisjoint(found):
        if fit_int64(map(canonical_id, found)) != fit_int64(map(canonical_id, true)):
            raise ValueError(
                f"{results}: one folder has names for classes and the other numbers; give the list of names with "
                "--names FILE or names="
            )
        if {*map(canonical_id, true)}.isdisjoint(map(canonical_id, found)):
            warn(f"{results}: none of its classes ({shown(ordered(found))}) is annotated ({shown(ordered(true))})")
            return
    spellings = {"".join(filter(str.isalnum, str(name).casefold())): name for name in ordered(true)}
    for name in ordered(found - true):
        if twin := spellings.get("".join(filter(str.isalnum, str(name).casefold()))):
            warn(f"{results}: the class {shown(name)} counts as another than the annotations' {shown(twin)}")
