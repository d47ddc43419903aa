"""The masks of a scanned file, which go from its columns to compressed strings with no Python object for a record."""

from typing import Any

import numpy as np
import torch

from torchmetrics_lite.detection.inputs.run_lengths import MaskTable
from torchmetrics_lite.detection.inputs.segmentations import MAX_CROSSINGS
from torchmetrics_lite.kernels.json.columns import COMPRESSED, NO_MASK, POLYGONS, RUNS, Column
from torchmetrics_lite.kernels.masks.polygons import MAX_COORDINATE, Polygons, count_crossings, rasterise
from torchmetrics_lite.kernels.masks.ragged import offsets_of, reduce_rows
from torchmetrics_lite.kernels.masks.strings import MAX_PIXELS, Masks, Strings, encode, measure


class ScannedMasks:
    """A column of "segmentation" values. As in one of objects, an index or `tolist` gives them as parsed JSON."""

    def __init__(self, column: Column) -> None:
        table = column.rows.reshape(-1, 4)
        self.column, self.forms, self.sizes = column, table[:, 0], table[:, 1:3]
        self.rows = {form: np.flatnonzero(self.forms == form) for form in (COMPRESSED, RUNS, POLYGONS)}
        self.offsets = {form: offsets_of(table[rows, 3]) for form, rows in self.rows.items()}  # of the items
        self.coordinate_offsets = offsets_of(column.lengths)

    def __getitem__(self, row: int) -> Any:
        if (form := int(self.forms[row])) == NO_MASK:
            return None
        place = self.rows[form].searchsorted(row)
        start, stop = self.offsets[form][place : place + 2].tolist()
        if form == POLYGONS:
            bounds = self.coordinate_offsets
            return [self.column.numbers[bounds[part] : bounds[part + 1]].tolist() for part in range(start, stop)]
        text, runs = self.column.text[start:stop], self.column.runs[start:stop]
        return {"size": self.sizes[row].tolist(), "counts": runs.tolist() if form == RUNS else text.tobytes().decode()}

    def tolist(self) -> list[Any]:
        return [self[row] for row in range(len(self.forms))]

    def table(self, image_sizes: np.ndarray) -> MaskTable | None:
        """What `read_masks` would give, or None if a mask is absent or may have a fault."""
        sizes = np.where((self.forms == POLYGONS)[:, None], image_sizes, self.sizes)
        pixels = sizes[:, 0] * sizes[:, 1]
        if pixels.min() < 1 or pixels.max() > MAX_PIXELS or ((image_sizes != 0) & (sizes != image_sizes)).any():
            return None
        if (drawn := self._drawn(sizes[self.rows[POLYGONS]])) is None:
            return None
        given = Strings(self.column.text, self.offsets[COMPRESSED])
        parts = [given, encode(self.column.runs.astype(np.int32), self.offsets[RUNS]), drawn]
        filled = [part for part in parts if len(part.offsets) > 1]
        strings, rows = filled[0] if len(filled) == 1 else Strings.join(filled), np.concatenate([*self.rows.values()])
        totals, areas, corners = measure(torch.from_numpy(strings.text), strings.offsets, sizes[rows, 0])
        if not np.array_equal(totals, pixels[rows]):
            return None
        places = np.empty_like(rows)
        places[rows] = np.arange(len(rows))
        return MaskTable(Masks(strings, areas, corners), places, sizes, {})

    def _drawn(self, sizes: np.ndarray) -> Strings | None:
        coordinates, lengths, parts = self.column.numbers, self.column.lengths, self.offsets[POLYGONS]
        if (lengths % 2).any() or not lengths.all() or (reduce_rows(np.maximum, lengths, parts) < 6).any():
            return None
        if coordinates.min(initial=0) < -MAX_COORDINATE or coordinates.max(initial=0) > MAX_COORDINATE:
            return None
        polygons = Polygons(coordinates.reshape(-1, 2), self.coordinate_offsets // 2, parts, sizes)
        crossings = count_crossings(polygons)
        return None if (crossings > MAX_CROSSINGS).any() else rasterise(torch.from_numpy(crossings), polygons)
