"""The names that release 0.1.0 had for reading a JSON file. The reader is in `torchmetrics_lite.detection.files`."""

from typing import Any

from torchmetrics_lite.detection.files.json_text import MAX_DEPTH, parse_json
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.files.text import MAX_BYTES

__all__ = ["MAX_BYTES", "MAX_DEPTH", "read_json"]


def read_json(path: str) -> Any:
    """The content of a file. Several values in a row, as in JSON Lines, are read as a list."""
    with Reading() as reading:
        return parse_json(reading.text(path), path)
