"""What mAP accumulates of masks and keypoints: how they overlap, and never the masks or the points themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.core.fields import Field, Rows
from torchmetrics_lite.detection.evaluation.scene import Scene
from torchmetrics_lite.detection.inputs.batches import BatchSide, Columns, join_batch
from torchmetrics_lite.detection.inputs.keypoints import PERSON_SIGMAS, keypoint_columns
from torchmetrics_lite.detection.statistic import StoredBoxes, table_of
from torchmetrics_lite.kernels.boxes.candidates import mask_pairs, stored_pairs
from torchmetrics_lite.kernels.boxes.order import spread
from torchmetrics_lite.tensors.inputs import number

_BAD_MASK = "a mask of floats must hold probabilities, from 0 to 1. For logits, or 0 and 255, pass `masks > 0`"
_BAD_POINTS = "keypoints must be finite, and a true object's box must be finite and in `box_format`"


class StoredOverlaps(StoredBoxes):
    """Beside the labels and scores, each image's matrix [detections, true objects] of any class, row after row.

    It holds the pixels that masks share or, given `sigmas`, the similarity of keypoints. An object's extent is its
    mask's pixels, or the area that its keypoints are measured by. A detection's size is its "area", or else its extent.
    """

    boxed: bool = False  # whether boxes are kept too
    sigmas: tuple[float, ...] | None = None

    def fields(self) -> dict[str, Field]:
        return {
            **super().fields(),
            "overlaps": Rows((), torch.float64 if self.sigmas else torch.int32),
            **{name: Rows((), torch.float64) for name in ("extents", "sizes", "true_extents")},
            **({"unlabelled": Rows((), torch.bool)} if self.sigmas else {}),
        }

    def _joined(self, preds: Any, target: Any) -> Columns:
        return join_batch(preds, target, self.box_format, True, self.boxed, self._overlaps)

    def _overlaps(self, found: BatchSide, true: BatchSide) -> Columns:
        if self.sigmas:
            columns = keypoint_columns(found, true, tuple(self.sigmas), self.box_format)
        else:
            from torchmetrics_lite.detection.inputs.masks import mask_columns  # with all that reads run lengths

            columns = mask_columns(found, true)
        return {**columns, "sizes": found.or_else("area", columns["extents"].nan_to_num(0))} if columns else {}

    def _checks(self, columns: Columns) -> Iterator[tuple[str, str, Tensor]]:
        yield from super()._checks(columns)
        for name in ("extents", "true_extents"):
            if name in columns:
                yield name, _BAD_POINTS if self.sigmas else _BAD_MASK, columns[name].isnan()

    @property
    def iou_types(self) -> tuple[str, ...]:
        return ("bbox",) * self.boxed + ("keypoints" if self.sigmas else "segm",)

    @property
    def _sides(self) -> dict[str, tuple[str, ...]]:
        own = {"preds": ("extents", "sizes"), "target": ("true_extents", *["unlabelled"] * bool(self.sigmas))}
        return {
            side: (*(name for name in names if self.boxed or not name.endswith("boxes")), *own[side])
            for side, names in super()._sides.items()
        }

    def _row_counts(self, table: Columns) -> dict[str, Any]:
        return {**super()._row_counts(table), "overlaps": (table["preds"] * table["target"]).sum()}

    def _derived(self, columns: Columns) -> dict[str, Columns]:
        """A detection's slot is where its row begins, and a true object's is its column."""
        derived, table = super()._derived(columns), table_of(columns)
        rows, widths = table["preds"].contiguous(), table["target"].contiguous()
        row_widths = widths.repeat_interleave(rows)
        derived["preds"]["slots"] = row_widths.cumsum(0) - row_widths
        derived["target"]["true_slots"] = spread(torch.zeros_like(widths), widths)[1]
        return derived

    def _true_marks(self, columns: Columns) -> Tensor:
        return columns["true_boxes"] if self.boxed else columns["true_extents"][:, None]

    def _geometry(self, columns: Columns, prefix: str, iou_type: str) -> tuple[Tensor, Tensor, Tensor]:
        """As in COCO, a true object's size is its mask's, for its box too."""
        size = columns["true_extents" if prefix else "sizes"]
        if iou_type != "bbox":
            return columns[f"{prefix}slots"], columns[f"{prefix}extents"], size
        corners, area, _ = super()._geometry(columns, prefix, iou_type)
        return corners, area, size if prefix else area

    def _with_overlap(self, scene: Scene, columns: Columns, iou_type: str) -> Scene:
        if iou_type == "bbox":
            return scene
        overlap = partial(stored_pairs if self.sigmas else mask_pairs, columns["overlaps"])
        return replace(scene, overlap=overlap, unlabelled=columns.get("unlabelled"))

    def _input_key(self, name: str) -> str:
        shapes = "keypoints" if self.sigmas else "masks"
        return {"extents": shapes, "true_extents": shapes, "sizes": "area"}.get(name, super()._input_key(name))


def statistic_for(iou_type: Any, box_format: str, sigmas: Any, validate_args: bool) -> StoredBoxes:
    """What must be kept for one kind of overlap, or for a sequence of them."""
    kinds = sorted(map(str, iou_type)) if isinstance(iou_type, tuple | list) else [iou_type]
    if kinds not in (["bbox"], ["segm"], ["bbox", "segm"], ["keypoints"]):
        raise ValueError(
            f'`iou_type` must be "bbox", "segm", ("bbox", "segm") or "keypoints", got {iou_type!r}. For keypoints '
            "beside another kind, use two metrics."
        )
    if kinds == ["keypoints"]:
        return StoredOverlaps(box_format, sigmas=_sigmas(sigmas), validate_args=validate_args)
    if sigmas is not None:
        raise ValueError(f'`keypoint_sigmas` is for iou_type="keypoints", not {iou_type!r}.')
    if kinds == ["bbox"]:
        return StoredBoxes(box_format, validate_args=validate_args)
    return StoredOverlaps(box_format, boxed="bbox" in kinds, validate_args=validate_args)


def _sigmas(given: Any) -> tuple[float, ...]:
    values = PERSON_SIGMAS if given is None else given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(values, Sequence) or not values:
        raise ValueError(f"`keypoint_sigmas` must be None or a list with a number for each keypoint, got {given!r}.")
    return tuple(number("keypoint_sigmas", value, 1e-9, 1e9) for value in values)
