"""A JSON list of records as columns, with no Python object for a record.

The definition of this loop is Python's `json`, and the reader of records in `detection/files/coco/records.py`. The
loop checks the whole grammar and UTF-8. It declines what those refuse, and what is odd: a record that is no object or
is empty, a wanted key that is repeated or escaped, a value that does not fit its layout, and deep nesting.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch

from torchmetrics_lite.kernels.dispatch import loops

PADDING = 8  # the zero bytes that must follow a text
PIECE_BYTES = 2**17  # what a thread reads at a time

NO_MASK, COMPRESSED, RUNS, POLYGONS = range(4)


class Layout(IntEnum):
    """Which arrays of a `Column` hold a field. A key that is absent counts as null."""

    TEXT = 0  # `text` has each value as it is written, and a comma
    SPELLINGS = 1  # so it has each distinct one, and `rows` has each record's place among those
    NUMBER = 2  # `numbers` has one for each record, with NaN for null
    BOX = 3  # `numbers` has four for each record, with NaN for null or an empty list
    LIST = 4  # `numbers` has the lists end to end, and `rows` their lengths, with -1 for null
    # `rows` has four values for each record: a form, a height, a width, and how many items it has. The items are the
    # characters in `text`, the `runs`, or the `lengths` of polygons whose coordinates are in `numbers`.
    MASK = 5


class Column(NamedTuple):
    rows: np.ndarray  # int64
    lengths: np.ndarray  # int64
    runs: np.ndarray  # int64
    numbers: np.ndarray  # float64
    text: np.ndarray  # uint8


class Scan(NamedTuple):
    stop: int  # where the list ends in the text
    records: int
    columns: list[Column]


def scan_columns(padded: np.ndarray, start: int, layouts: Mapping[str, Layout]) -> Scan | None:
    """The columns of the list that opens at `start`, for keys of ASCII letters and "_". None if it is declined."""
    keys = "".join(f"{key} " for key in layouts).encode()
    found = loops.scan_columns(torch.from_numpy(padded), start, keys, bytes(layouts.values()), PIECE_BYTES)
    if found is NotImplemented:
        return None
    stop, records, columns = found
    return Scan(stop, records, [Column(*(array.numpy() for array in column)) for column in columns])


def end_of_value(padded: np.ndarray, start: int) -> int | None:
    """Where the value at `start` ends, or None if it is declined."""
    stop = loops.end_of_value(torch.from_numpy(padded), start)
    return None if stop is NotImplemented else stop
