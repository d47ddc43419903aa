"""What every detection metric accumulates: the boxes themselves."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.core.columns import Fresh
from torchmetrics_lite.core.fields import Fault, Field, Rows
from torchmetrics_lite.core.parts import each
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.detection.evaluation.federation import LIST_KEYS
from torchmetrics_lite.detection.evaluation.scene import Objects, Scene
from torchmetrics_lite.detection.inputs.batches import IMAGE_COLUMNS, OPTIONAL, Columns, join_batch, join_good_batch
from torchmetrics_lite.detection.inputs.image_ids import Id, distinct_images, names_by_key
from torchmetrics_lite.detection.ops.boxes import FORMATS, box_convert
from torchmetrics_lite.kernels.boxes.order import spread
from torchmetrics_lite.kernels.boxes.tables import corners_and_areas, number_classes
from torchmetrics_lite.signatures.bases import BoxMetric
from torchmetrics_lite.tensors.devices import on_host, send, wide
from torchmetrics_lite.tensors.inputs import one_of
from torchmetrics_lite.tensors.parts import Parts

_AREAS = ("area", "found_area", "sizes")
_FLAGS = ("iscrowd", "difficult")
_LATER_COLUMNS = ("found_area", "xywh", "true_xywh")  # like the names, 0.2.0 did not keep them


class StoredBoxes(Statistic):
    """A row for each detection, each true box and each image.

    An image's row holds how many boxes it has, not where they are, so that tables can be joined in any order. Bad
    boxes are stored too, and counted: that lets an error name them later, and `scene_of` leaves them out.
    """

    box_format: str
    scored: bool = True
    num_classes: int | None = None  # if given, labels must be below it
    _takes_numbers = False

    def fields(self) -> dict[str, Field]:
        one_of("box_format", self.box_format, FORMATS)
        return {
            "images": Rows((len(IMAGE_COLUMNS),), torch.int64),
            "boxes": Rows((4,), torch.float64),
            "labels": Rows((), torch.int64),
            "scores": Rows((), torch.float64),
            "true_boxes": Rows((4,), torch.float64),
            "true_labels": Rows((), torch.int64),
            **{name: Rows(optional.row, optional.dtype) for name, optional in OPTIONAL.items()},
            "names": Rows((), torch.uint8),  # the ids that are not their own keys
            "bad_boxes": Fault("Bad values in all: {count}."),
        }

    def _twin(self, preds: Any, target: Any) -> Any:
        if self.iou_types != ("bbox",):
            return NotImplemented
        self._refuse_lists(target)
        joined = join_good_batch(preds, target, self.box_format, self.scored, self.num_classes)
        return joined if joined is NotImplemented else {name: [column] for name, column in joined.items()}

    def prepare(self, preds: Any, target: Any) -> tuple[Any, ...]:
        self._refuse_lists(target)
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

    def upgraded(self, saved: Mapping[str, Any]) -> Mapping[str, Any]:
        if "names" in saved:
            return saved
        images = each(saved["images"], lambda rows: torch.nn.functional.pad(rows, (0, len(_LATER_COLUMNS))))
        return {**saved, "images": images, **{name: [] for name in ("names", *_LATER_COLUMNS)}}

    def _refuse_lists(self, target: Any) -> None:
        if isinstance(target, (list, tuple)) and target and isinstance(target[0], dict) and LIST_KEYS[0] in target[0]:
            raise ValueError(
                "the targets are LVIS's, whose images are annotated for only some classes, so other rules would take "
                'right detections for false alarms. Use MeanAveragePrecision(protocol="lvis") or, for other rules all '
                f'the same, remove "{LIST_KEYS[0]}" and "{LIST_KEYS[1]}" from each image.'
            )

    @cached_property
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
            (_AREAS, "an area must be finite and not negative", lambda area: (area < 0) | ~area.isfinite()),
        ]
        floats = tuple(name for name in _FLAGS if name in columns and columns[name].is_floating_point())
        rules.append((floats, "a flag must not be NaN; give 0 or 1 for each box", torch.isnan))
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
            elif name in ("scores", "extents", "true_extents", *_FLAGS):
                good = not math.isnan(column.numpy().min())
            elif name in _AREAS:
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

    # What a statistic of other geometry than boxes, or of further columns, changes

    def _joined(self, preds: Any, target: Any) -> Columns:
        return join_batch(preds, target, self.box_format, self.scored)

    @property
    def iou_types(self) -> tuple[str, ...]:
        return ("bbox",)

    @property
    def _sides(self) -> dict[str, tuple[str, ...]]:
        """The columns with a row for each object of a side."""
        sides = {"preds": ("boxes", "labels", "scores"), "target": ("true_boxes", "true_labels")}
        return {side: (*names, *(n for n in OPTIONAL if OPTIONAL[n].side == side)) for side, names in sides.items()}

    def _row_counts(self, table: Columns) -> dict[str, Any]:
        """How many rows each column has, beside this table of images."""
        rows: dict[str, Any] = {name: table[side].sum() for side, names in self._sides.items() for name in names}
        rows |= {name: (table[optional.side] * table[name]).sum() for name, optional in OPTIONAL.items()}
        return rows if self.scored else {**rows, "scores": 0}

    def _derived(self, columns: Columns) -> dict[str, Columns]:
        """For each side, columns that are not stored, and must be made before any object is left out."""
        return {"preds": {}, "target": {}}

    def _true_marks(self, columns: Columns) -> Tensor:
        """[true objects, ...]: what shows that two images under one id are not the same."""
        return columns["true_boxes"]

    def _geometry(self, columns: Columns, prefix: str, iou_type: str) -> tuple[Tensor, Tensor, Tensor]:
        """The first three columns of a side's `Objects`."""
        corners, area = _corners_and_areas(given := columns[f"{prefix}boxes"], self.box_format)
        if (written := columns.get(f"{prefix}xywh")) is not None:  # it counts unless the box has been changed since
            same = (box_convert(written, "xywh", self.box_format) == given).all(1)
            exact_corners, exact_area = _corners_and_areas(written, "xywh")
            corners, area = exact_corners.where(same[:, None], corners), exact_area.where(same, area)
        return corners, area, area

    def _with_overlap(self, scene: Scene, columns: Columns, iou_type: str) -> Scene:
        return scene

    def _input_key(self, name: str) -> str:
        return name.removeprefix("true_").removeprefix("found_")


class StoredBoxMetric(BoxMetric):
    """A metric of stored boxes, which says where a bad one is."""

    def _fault_messages(self, totals: Totals, source: str) -> list[str]:
        return faults_of(totals, source)


def scene_of(totals: Totals, iou_type: str = "bbox") -> Scene:
    """The good objects of each image once, in float64: on the state's device or, if that has none, on the CPU."""
    statistic: StoredBoxes = totals.statistic
    columns, images = counted_columns(totals)
    classes, labels, true_labels = number_classes(columns["labels"], columns["true_labels"])
    found = Objects(*statistic._geometry(columns, "", iou_type), labels, columns["preds"])
    true = Objects(*statistic._geometry(columns, "true_", iou_type), true_labels, columns["target"])
    found, true = _with_sizes(found, columns, "found_area"), _with_sizes(true, columns, "area")
    none = torch.zeros_like(true_labels, dtype=torch.bool)
    flags = columns.get("iscrowd", none).bool(), columns.get("difficult", none).bool()
    return statistic._with_overlap(Scene(found, columns["scores"], true, *flags, classes, images), columns, iou_type)


def counted_columns(totals: Totals, numbered: bool = False) -> tuple[Columns, Tensor]:
    """The stored columns of the objects in `scene_of`, with each one's image under its side's name; and its `images`.

    If they are `numbered`, "numbers" and "true_numbers" have each object's place in its image as that was given.
    """
    statistic: StoredBoxes = totals.statistic
    columns = _stored(totals, totals.device if wide(totals.device) == torch.float64 else torch.device("cpu"))
    table = table_of(columns)
    if not statistic.scored:
        columns["scores"] = columns["boxes"].new_zeros(len(columns["boxes"]), dtype=torch.float64)
    derived = statistic._derived(columns)
    for side, name in (("preds", "numbers"), ("target", "true_numbers")) if numbered else ():
        derived[side][name] = spread(torch.zeros_like(table[side]), table[side].contiguous())[1]
    for name in ("found_area", "area"):
        if name in columns and len(totals[name]) < len(columns[name]):
            derived[OPTIONAL[name].side][f"has_{name}"] = _given(table, name)
    columns |= {name: column for side in derived.values() for name, column in side.items()}
    checks = [*statistic._checks(columns)] if totals.findings is not None and totals["bad_boxes"][0] > 0 else []
    images, in_order = _counted_images(totals, columns, table)

    for side, stored in statistic._sides.items():
        counts, names = table[side], [name for name in (*stored, *derived[side]) if name in columns]
        if in_order and not checks:
            columns[side] = torch.repeat_interleave(counts.contiguous())
            continue
        owner, rows = spread((counts.cumsum(0) - counts)[images], counts[images])
        for name, _, bad in checks:
            if name in names:
                owner, rows = owner[~bad[rows]], rows[~bad[rows]]
        columns[side] = owner
        columns.update({name: columns[name].index_select(0, rows) for name in names})
    return columns, images


def _with_sizes(objects: Objects, columns: Columns, name: str) -> Objects:
    """The objects with the areas that were given, in the column `name`, as their sizes."""
    if name not in columns:
        return objects
    given = columns.get(f"has_{name}")
    return replace(objects, size=columns[name] if given is None else columns[name].where(given, objects.size))


def _counted_images(totals: Totals, columns: Columns, table: Columns) -> tuple[Tensor, bool]:
    """`distinct_images`, and whether that is all of them in order of arrival."""
    rows = columns["images"].cpu().numpy()
    ids, has_id = rows[:, IMAGE_COLUMNS.index("id")], rows[:, IMAGE_COLUMNS.index("has_id")]
    if not has_id.any() or (has_id.all() and not len(totals["names"]) and (ids[:-1] < ids[1:]).all()):
        return torch.arange(len(ids), device=table["id"].device), True
    objects_of = _bytes_by_image(table["target"], totals.statistic._true_marks(columns), columns["true_labels"])
    order = distinct_images(image_ids(totals), objects_of, _bytes_by_image(table["preds"], columns["scores"]))
    return table["id"].new_tensor(order), order == [*range(len(ids))]


def image_ids(totals: Totals) -> list[Id | None]:
    """Each image's id as it was given, or None, in order of arrival."""
    table, names = table_of({"images": totals["images"].cpu()}), names_by_key(totals["names"])
    keys = zip(table["id"].tolist(), table["has_id"].tolist(), strict=True)
    return [names.get(key, key) if has_id else None for key, has_id in keys]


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
            where += f" (image_id {image_ids(totals)[image]!r})" if table["has_id"][image] else ""
            value = f'"{statistic._input_key(name)}"[{row - int(table[side][:image].sum())}]'
            what = "a bad value" if name.endswith("extents") else columns[name][row].tolist()
            found.append(f"In {where}, `{side}` has {what} at {value}: {complaint}.")
    return found + in_all


def _stored(totals: Totals, device: torch.device) -> Columns:
    """The stored tables. An optional column has zeros for the images that lack it, and is left out if all do."""
    columns = {}
    for name, field in totals.statistic.layout.items():
        if isinstance(field, Rows) and (name not in OPTIONAL or (name in totals.parts and totals[name].numel())):
            column = send(totals[name], device)
            # `corners_and_areas` widens the boxes, and flags that are floats may hold a fault.
            as_stored = column.dtype == field.dtype or name.endswith("boxes") or name in _FLAGS
            columns[name] = column if as_stored else column.to(field.dtype)
    for name in columns.keys() & OPTIONAL:
        given, rows = columns[name], len(columns["labels" if OPTIONAL[name].side == "preds" else "true_labels"])
        if len(given) < rows:
            columns[name] = given.new_zeros(rows, *given.shape[1:]).index_put_([_given(table_of(columns), name)], given)
    return columns


def table_of(columns: Columns) -> Columns:
    """The table of images, as a column under each name in `IMAGE_COLUMNS`."""
    return dict(zip(IMAGE_COLUMNS, columns["images"].unbind(1), strict=True))


def _given(table: Columns, name: str) -> Tensor:
    """Which of all the objects of its side have an optional column."""
    return table[name].bool().repeat_interleave(table[OPTIONAL[name].side])


def _corners_and_areas(boxes: Tensor, box_format: str) -> tuple[Tensor, Tensor]:
    return corners_and_areas(boxes, box_format != "xyxy", box_format == "cxcywh")


def _bytes_by_image(counts: Tensor, *columns: Tensor) -> Callable[[int], bytes]:
    """What gives the rows of one image. They are rounded to float32, in which the same image may also have come."""

    @cache
    def on_the_host() -> list[np.ndarray]:
        return np.split(torch.column_stack(columns).float().cpu().numpy(), counts.cumsum(0).tolist())

    return lambda image: on_the_host()[image].tobytes()
