"""What every detection metric accumulates: the boxes themselves."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.core.columns import Fresh
from torchmetrics_lite.core.fields import Fault, Field, Rows
from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.detection.evaluation.scene import Objects, Scene, number_classes
from torchmetrics_lite.detection.inputs.batches import IMAGE_COLUMNS, OPTIONAL, Columns, join_batch
from torchmetrics_lite.detection.ops.boxes import FORMATS, box_convert
from torchmetrics_lite.kernels.boxes.order import runs, spread
from torchmetrics_lite.signatures.bases import BoxMetric
from torchmetrics_lite.tensors.devices import on_host, send, wide
from torchmetrics_lite.tensors.inputs import one_of
from torchmetrics_lite.tensors.parts import Parts


class StoredBoxes(Statistic):
    """A row for each detection, each true box and each image.

    An image's row holds how many boxes it has, not where they are, so that tables can be joined in any order. Bad
    boxes are stored too, and counted: that lets an error name them later, and `scene_of` leaves them out.
    """

    box_format: str
    scored: bool = True
    num_classes: int | None = None  # if given, labels must be below it

    def fields(self) -> dict[str, Field]:
        one_of("box_format", self.box_format, FORMATS)
        return {
            "images": Rows((len(IMAGE_COLUMNS),), torch.int64),
            "boxes": Rows((4,), torch.float64),
            "labels": Rows((), torch.int64),
            "scores": Rows((), torch.float64),
            "true_boxes": Rows((4,), torch.float64),
            "true_labels": Rows((), torch.int64),
            **{name: Rows((), dtype) for name, dtype in OPTIONAL.items()},
            "bad_boxes": Fault("Bad values in all: {count}."),
        }

    def prepare(self, preds: Any, target: Any) -> tuple[Any, ...]:
        joined = self._joined(preds, target)
        return tuple([Fresh(joined[name]) if name in joined else None for name in self._tables])

    def measure(self, *tables: Tensor | None) -> Parts:
        columns = {name: rows for name, rows in zip(self._tables, tables, strict=True) if rows is not None}
        parts: Parts = {name: [column] for name, column in columns.items()}
        if not (on_host(columns["images"]) and self._plainly_good(columns)):
            masks = [bad for _, _, bad in self._checks(columns)]
            parts["bad_boxes"] = Fault.of(torch.cat(masks)) if masks else None
        return parts

    def check_saved(self, saved: Parts) -> None:
        for name, count in self._row_counts(table_of(saved)).items():
            if len(saved[name]) != int(count):
                raise ValueError(f"the saved state is damaged: {name!r} has {len(saved[name])} rows, not {int(count)}.")

    @property
    def _tables(self) -> list[str]:
        return [name for name, field in self.layout.items() if isinstance(field, Rows)]

    def _checks(self, columns: Columns) -> Iterator[tuple[str, str, Tensor]]:
        """Each rule: the column, the complaint, and the rows that break it."""
        fault = "x2 < x1 or y2 < y1" if self.box_format == "xyxy" else "a negative width or height"
        inverted = f"it has {fault}. Is `box_format` right? It is {self.box_format!r}, and may be any of {FORMATS}"
        rules: list[tuple[tuple[str, ...], str, Callable[[Tensor], Tensor]]] = [
            (("boxes", "true_boxes"), "a box must be finite, with no NaN", lambda boxes: ~boxes.isfinite().all(1)),
            (("boxes", "true_boxes"), inverted, lambda boxes: (self._sizes(boxes) < 0).any(1)),
            (("scores",), "a score must not be NaN; check the model's output", torch.isnan),
            (("area", "sizes"), "an area must be finite and not negative", lambda area: (area < 0) | ~area.isfinite()),
        ]
        if (classes := self.num_classes) is not None:
            complaint = f"with `num_classes` {classes}, a label must be from 0 to {classes - 1}"
            rules.append((("labels", "true_labels"), complaint, lambda labels: (labels < 0) | (labels >= classes)))
        for names, complaint, broken in rules:
            yield from ((name, complaint, broken(columns[name])) for name in names if name in columns)

    def _plainly_good(self, columns: Columns) -> bool:
        """Whether a few reductions show that no rule is broken, as they do for nearly every batch."""
        for name, column in columns.items():
            if name in ("boxes", "true_boxes"):
                x1, y1, x2, y2 = (rows := column.numpy()).T
                low_x, low_y = (x1, y1) if self.box_format == "xyxy" else (0, 0)
                kept = np.count_nonzero(x2 >= low_x) + np.count_nonzero(y2 >= low_y)
                good = kept + np.count_nonzero(np.isfinite(rows)) == 6 * len(rows)
            elif name in ("scores", "extents", "true_extents"):
                good = not math.isnan(column.numpy().min())
            elif name in ("area", "sizes"):
                good = column.numpy().min() >= 0 and column.numpy().max() < math.inf
            elif name in ("labels", "true_labels") and self.num_classes is not None:
                good = column.numpy().min() >= 0 and column.numpy().max() < self.num_classes
            else:
                continue
            if not good:
                return False
        return True

    def _sizes(self, boxes: Tensor) -> Tensor:
        return boxes[:, 2:] - boxes[:, :2] if self.box_format == "xyxy" else boxes[:, 2:]

    # What a statistic of other geometry than boxes changes

    def _joined(self, preds: Any, target: Any) -> Columns:
        return join_batch(preds, target, self.box_format, self.scored)

    @property
    def iou_types(self) -> tuple[str, ...]:
        return ("bbox",)

    @property
    def _sides(self) -> dict[str, tuple[str, ...]]:
        """The columns with a row for each object of a side."""
        return {"preds": ("boxes", "labels", "scores"), "target": ("true_boxes", "true_labels", *OPTIONAL)}

    def _row_counts(self, table: Columns) -> dict[str, Any]:
        """How many rows each column has, beside this table of images."""
        rows: dict[str, Any] = {name: table[side].sum() for side, names in self._sides.items() for name in names}
        rows |= {name: (table["target"] * table[name]).sum() for name in OPTIONAL}
        return rows if self.scored else {**rows, "scores": 0}

    def _derived(self, columns: Columns, areas: int) -> dict[str, Columns]:
        """For each side, columns that are not stored, and must be made before any object is left out.

        `areas` is how many true objects came with one.
        """
        has_area = _given(table_of(columns), "area", areas, len(columns["true_labels"]))
        return {"preds": {}, "target": {"has_area": has_area}}

    def _true_marks(self, columns: Columns) -> Tensor:
        """[true objects, ...]: what shows that two images under one id are not the same."""
        return columns["true_boxes"]

    def _geometry(self, columns: Columns, prefix: str, iou_type: str) -> tuple[Tensor, Tensor, Tensor]:
        """The first three columns of a side's `Objects`."""
        a, b, c, d = (given := columns[f"{prefix}boxes"]).T
        area = (c - a).mul_(d - b) if self.box_format == "xyxy" else c * d
        return given if self.box_format == "xyxy" else box_convert(given, self.box_format, "xyxy"), area, area

    def _with_overlap(self, scene: Scene, columns: Columns, iou_type: str) -> Scene:
        return scene

    def _input_key(self, name: str) -> str:
        return name.removeprefix("true_")


class StoredBoxMetric(BoxMetric):
    """A metric of stored boxes, which says where a bad one is."""

    def _fault_messages(self, totals: Totals, source: str) -> list[str]:
        return faults_of(totals, source)


def scene_of(totals: Totals, iou_type: str = "bbox") -> Scene:
    """The good objects of each image once, in float64: on the state's device or, if that has none, on the CPU."""
    statistic: StoredBoxes = totals.statistic
    columns = _stored(totals, totals.device if wide(totals.device) == torch.float64 else torch.device("cpu"))
    table = table_of(columns)
    if not statistic.scored:
        columns["scores"] = columns["boxes"].new_zeros(len(columns["boxes"]))
    derived = statistic._derived(columns, len(totals["area"]))
    columns |= {name: column for side in derived.values() for name, column in side.items()}
    checks = [*statistic._checks(columns)] if totals.findings is not None and totals["bad_boxes"][0] > 0 else []
    images = _distinct_images(statistic._true_marks(columns), table)
    in_order = torch.equal(images, torch.arange(len(table["id"]), device=images.device))

    for side, stored in statistic._sides.items():
        counts, names = table[side], (*stored, *derived[side])
        if in_order and not checks:
            columns[side] = torch.repeat_interleave(counts.contiguous())
            continue
        owner, rows = spread((counts.cumsum(0) - counts)[images], counts[images])
        for name, _, bad in checks:
            if name in names:
                owner, rows = owner[~bad[rows]], rows[~bad[rows]]
        columns[side] = owner
        columns.update({name: columns[name].index_select(0, rows) for name in names})

    classes, labels, true_labels = number_classes(columns["labels"], columns["true_labels"])
    found = Objects(*statistic._geometry(columns, "", iou_type), labels, columns["preds"])
    true = Objects(*statistic._geometry(columns, "true_", iou_type), true_labels, columns["target"])
    true = replace(true, size=torch.where(columns["has_area"], columns["area"], true.size))
    scene = Scene(found, columns["scores"], true, columns["iscrowd"], columns["difficult"], classes, images)
    return statistic._with_overlap(scene, columns, iou_type)


def faults_of(totals: Totals, source: str) -> list[str]:
    """Each kind of bad value, with the first image and box of the `source` that has it, and then their count."""
    if not (in_all := totals.faults()):
        return in_all
    statistic, columns, found = totals.statistic, _stored(totals, torch.device("cpu")), []
    table = table_of(columns)
    for name, complaint, bad in statistic._checks(columns):
        if bad.any():
            side, row = "preds" if name in statistic._sides["preds"] else "target", int(bad.nonzero()[0])
            image = int(torch.searchsorted(table[side].cumsum(0), row, right=True))
            where = f"image {image} of {source}"
            where += f" (image_id {int(table['id'][image])})" if table["has_id"][image] else ""
            value = f'"{statistic._input_key(name)}"[{row - int(table[side][:image].sum())}]'
            what = "a bad value" if name.endswith("extents") else columns[name][row].tolist()
            found.append(f"In {where}, `{side}` has {what} at {value}: {complaint}.")
    return found + in_all


def _stored(totals: Totals, device: torch.device) -> Columns:
    """The stored tables, with zeros in each optional column for the images that lack it."""
    columns = {}
    for name, field in totals.statistic.layout.items():
        if isinstance(field, Rows):
            column = send(totals[name], device)
            columns[name] = column if column.dtype == field.dtype else column.to(field.dtype)
    rows = len(columns["true_labels"])
    for name in OPTIONAL:
        if (count := len(given := columns[name])) < rows:
            columns[name] = given.new_zeros(rows)
            if count:
                columns[name].masked_scatter_(_given(table_of(columns), name, count, rows), given)
    return columns


def table_of(columns: Columns) -> Columns:
    """The table of images, as a column under each name in `IMAGE_COLUMNS`."""
    return dict(zip(IMAGE_COLUMNS, columns["images"].unbind(1), strict=True))


def _given(table: Columns, name: str, count: int, rows: int) -> Tensor:
    """Which of all true boxes have an optional column, which has `count` values."""
    if count in (0, rows):
        return table[name].new_full((rows,), count > 0, dtype=torch.bool)
    return table[name].bool().repeat_interleave(table["target"])


def _distinct_images(marks: Tensor, table: Columns) -> Tensor:
    """The first image under each id, by rising id, and then those without one, in order of arrival."""
    if not table["has_id"].any():
        return torch.arange(len(table["id"]), device=table["id"].device)
    named = table["has_id"].nonzero()[:, 0]
    ids, by_id = table["id"][named].sort(stable=True)
    named = named[by_id]
    run, starts, _ = runs(ids)
    if len(starts) < len(named):
        counts, first = table["target"], named[starts][run]
        differs, origins = counts[named] != counts[first], counts.cumsum(0) - counts
        image, rows = spread(origins[named], counts[named] * ~differs)
        theirs = marks[rows + (origins[first] - origins[named])[image]]
        differs[image[~marks[rows].isclose(theirs, equal_nan=True).all(1)]] = True
        if differs.any():
            warn(
                f"Images with the same image_id, {int(ids[differs][0])}, have different true boxes. Only the first "
                "image under an id counts: give each image its own, or none."
            )
    return torch.cat([named[starts], (table["has_id"] == 0).nonzero()[:, 0]])
