"""The names of classes: from Python, or from a list in a text file, a table, JSON or YOLO's data.yaml."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from torchmetrics_lite._optional import require
from torchmetrics_lite.detection.files.class_tables import A_NAME_A_LINE, read_table
from torchmetrics_lite.detection.files.folders import Path, holds_objects, text_lines
from torchmetrics_lite.detection.files.json_text import parse_json, shown
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.inputs.image_ids import canonical_id

Names = Path | Iterable[str] | Mapping[int, str]

_OWN_LISTS = ("classes.txt", "_darknet.labels", "obj.names", "labels.txt")  # of labelImg, Roboflow, CVAT and make-sense
_YAML = re.compile(r"\A\s*[\[{][\s\S]*[\]}]\Z|^names *:", re.MULTILINE)
_DARKNET_DATA = re.compile(r"^\s*names\s*=\s*(.+)", re.MULTILINE)
_LABEL_MAP = re.compile(r"([^:]+):(?:\d+,\d+,\d+)?:[^:]*:[^:]*")  # CVAT's name:colour:parts:actions
_NO_NAME = re.compile(
    r"""
    \#\s+\S                   # a remark
    | \w+\s*(\{|=\s*\S)       # a block of a .pbtxt, or a setting
    | <\?xml | <\w+>.*</      # XML
    | [\[{]\s*["'] | "[^"]*"\s*[,:]  # JSON
    | id\s*[,;\t]             # the heading of a table
    """,
    re.VERBOSE,
)


class ClassList(NamedTuple):
    names: dict[int, str]  # by rising label; empty if there is no list
    source: str = "`names`"
    settings: Mapping[str, Any] | None = None  # all that a data.yaml holds


def class_name(text: str) -> str:
    """One spelling for all that are the same text, however their accents and spaces are encoded."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def own_list(reading: Reading, folder: Path) -> ClassList:
    """The list that lies among a folder's files for the images, as the labelling tools leave it."""
    paths = {name.lower(): os.path.join(folder, name) for name in os.listdir(folder)} if os.path.isdir(folder) else {}
    lists = (paths[name] for name in _OWN_LISTS if name in paths and not holds_objects(reading, paths[name]))
    return read_names(reading, next(lists, None))


def second_list(reading: Reading, folder: Path) -> ClassList:
    """As `own_list`, where the classes can do without it: a file that cannot be read as a list is none."""
    try:
        return own_list(reading, folder)
    except ValueError:
        return ClassList({})


def read_names(reading: Reading, names: Names | None) -> ClassList:
    if names is None:
        return ClassList({})
    if not isinstance(names, str | os.PathLike):
        if not isinstance(names, Iterable) or isinstance(names, set | frozenset):
            raise ValueError(f"`names` must be a path, a list or a dict, got {type(names).__name__}.")
        return ClassList(_numbered(names.items() if isinstance(names, Mapping) else enumerate(names), "`names`"))
    path = os.fspath(names)
    suffix, lines = os.path.splitext(path)[1].lower(), text_lines(reading.text(path))
    text = "\n".join(lines).rstrip()
    if suffix in (".json", ".yaml", ".yml") or _YAML.search(text):
        data = parse_json(text, path) if suffix == ".json" else _parse_yaml(text, path)
        settings = data if isinstance(data, dict) and "names" in data else None
        return ClassList(_numbered(_from_data(data, path), path), path, settings)
    if darknet := _DARKNET_DATA.search(text):
        path = _named_by_darknet(path, darknet[1].strip())
        text = "\n".join(text_lines(reading.text(path))).rstrip()
    lines = [line.strip() for line in text.splitlines()]
    pairs = read_table(lines, path, declared=suffix in (".csv", ".tsv")) or enumerate(_from_lines(lines, path))
    return ClassList(_numbered(pairs, path), path)


def _numbered(pairs: Iterable[tuple[Any, Any]], source: str) -> dict[int, str]:
    found: dict[int, str] = {}
    for key, name in pairs:
        label = _label(key)
        if label is None or not isinstance(name, str):
            raise ValueError(f"{source}: each class must be a number from 0 with a text for its name; {key!r} is not")
        if label in found:
            raise ValueError(f"{source}: the number {label} is listed twice; give each class its own")
        found[label] = class_name(name) or str(label)
    if not found:
        raise ValueError(f"{source}: has no names")
    return dict(sorted(found.items()))


def _label(key: Any) -> int | None:
    label = canonical_id(key) if isinstance(key, str) else key.__index__() if hasattr(key, "__index__") else None
    return label if isinstance(label, int) and 0 <= label < 2**63 else None


def _from_lines(lines: list[str], path: str) -> list[str]:
    entries = [_LABEL_MAP.fullmatch(line) for line in lines if line and not line.startswith("#")]
    if entries and all(entries):
        return [entry[1] for entry in entries if entry]
    for number, line in enumerate(lines, 1):
        if not line:
            raise ValueError(
                f"{path}: line {number} is empty, which leaves the numbers of the classes below it in doubt; "
                "remove it, or give it a name"
            )
        if _NO_NAME.match(line) or "\0" in line:
            raise ValueError(f"{path}: line {number}, {shown(line)}, is not the name of a class; {A_NAME_A_LINE}")
    return lines


def _from_data(data: Any, path: str) -> Iterable[tuple[Any, Any]]:
    """A list of names or of {"id", "name"}, or a dict between numbers and names, bare or under a key."""
    key = next((key for key in ("names", "categories", "id2label", "classes") if _holds(data, key)), None)
    names = data if key is None else data[key]
    if isinstance(names, list):
        if all(isinstance(entry, dict) and "id" in entry for entry in names):
            return [(entry["id"], entry.get("name")) for entry in names]
        return enumerate(names)
    if isinstance(names, dict):
        if all(_label(number) is not None for number in names):
            return names.items()
        if sorted(map(str, map(_label, names.values()))) == sorted(map(str, range(len(names)))):
            return zip(names.values(), names, strict=True)
    raise ValueError(f'{path}: expected "names", with a list of the classes or a name for each number')


def _holds(data: Any, key: str) -> bool:
    return isinstance(data, dict) and isinstance(data.get(key), list | dict)


def _parse_yaml(text: str, path: str) -> Any:
    yaml = require("yaml", "yolo", "pyyaml")
    try:
        return yaml.load(text, yaml.BaseLoader)  # which builds only text, so that a class called "no" stays so
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


def _named_by_darknet(path: str, written: str) -> str:
    """The list that an obj.data names. Its paths start from Darknet's own folder, but the list lies beside it."""
    beside = os.path.join(os.path.dirname(path), re.split(r"[/\\]", written)[-1])
    if not os.path.isfile(beside):
        raise ValueError(f"{path}: these are Darknet's settings; give the file of names, {shown(written)}, instead")
    return beside
