"""The names of classes, from a text file, from YOLO's data.yaml or from Python."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from torchmetrics_lite._optional import require
from torchmetrics_lite.detection.files.folders import Folder, Path, list_folder
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.inputs.batches import canonical_id

Names = Path | Iterable[str] | Mapping[int, str]


def name_files(names: Names | None, *folders: Path) -> list[str]:
    """The files of names, which are no image's: `names` if it is one, and then each folder's classes.txt."""
    listed: list[Folder] = [list_folder(folder, [".txt"]) for folder in folders]
    inside = [path for folder in listed for stem, path in folder.files.items() if stem.lower() == "classes"]
    return [os.fspath(names), *inside] if isinstance(names, str | os.PathLike) else inside


def read_names(reading: Reading, names: Names) -> dict[int, str]:
    """The name of each label, rising."""
    source, given = "`names`", names
    if isinstance(names, str | os.PathLike):
        source = os.fspath(names)
        text = reading.text(source).lstrip("\ufeff").rstrip("\x1a")
        given = _from_yaml(text, source) if source.lower().endswith((".yaml", ".yml")) else _from_lines(text, source)
    if not isinstance(given, Iterable) or isinstance(given, set | frozenset):
        raise ValueError(f"`names` must be a path, a list or a dict, got {type(given).__name__}.")
    found = {}
    for key, name in given.items() if isinstance(given, Mapping) else enumerate(given):
        label = canonical_id(key) if isinstance(key, str) or hasattr(key, "__index__") else None
        if not isinstance(label, int) or not 0 <= label < 2**63 or not isinstance(name, str):
            raise ValueError(f"{source}: each class must be a number from 0 with a text for its name; {key!r} is not")
        found[label] = " ".join(name.split()) or str(label)
    if not found:
        raise ValueError(f"{source}: has no names")
    return dict(sorted(found.items()))


def _from_lines(text: str, path: str) -> list[str]:
    lines = [line.strip() for line in text.rstrip().splitlines()]
    if "" in lines:
        raise ValueError(
            f"{path}: line {lines.index('') + 1} is empty, which leaves the numbers of the classes below it in doubt; "
            "remove it, or give it a name"
        )
    return lines


def _from_yaml(text: str, path: str) -> Any:
    yaml = require("yaml", "yolo", "pyyaml")
    try:
        data = yaml.load(text, yaml.BaseLoader)  # which builds only text, so that a class called "no" stays so
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    names = data.get("names") if isinstance(data, dict) else None
    if not isinstance(names, list | dict):
        raise ValueError(f'{path}: expected "names", with a list of the classes or a name for each number')
    return names
