"""The overlaps and the matches in one image and class, from annotations that the caller may have made or changed."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.cocoeval.annotations import Annotation
from torchmetrics_lite.detection.cocoeval.records import Matches
from torchmetrics_lite.detection.files.fields import BOX, KEYPOINTS, SCORE, Kind
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.inputs.keypoints import similarity
from torchmetrics_lite.detection.inputs.run_lengths import RunLengthMasks, count_run_lengths
from torchmetrics_lite.kernels.boxes.box_tree import close_boxes
from torchmetrics_lite.kernels.boxes.candidates import HIGHEST_IOU, Pairs, Side, mask_pairs
from torchmetrics_lite.kernels.boxes.matching import match_pairs
from torchmetrics_lite.kernels.boxes.tables import corners_and_areas


def best(found: list[Annotation], limit: int) -> list[Annotation]:
    """The detections that count, in the order in which they choose."""
    scores = [float(record["score"]) for record in found]
    if any(score != score for score in scores):
        _name_fault(found, "score", SCORE)
    return [found[row] for row in sorted(range(len(found)), key=scores.__getitem__, reverse=True)[:limit]]


def box_ious(found: list[Annotation], true: list[Annotation]) -> np.ndarray:
    """[detections, true objects], as are the other overlaps."""
    ours, theirs = (_side(*corners_and_areas(_numbers(side, "bbox", BOX), True, False)) for side in (found, true))
    return _as_matrix(close_boxes(_first(len(found)), ours, theirs, _crowds(true), 0.0), len(true))


def mask_ious(found: list[Annotation], true: list[Annotation]) -> np.ndarray:
    masks = RunLengthMasks.of([record["segmentation"] for record in found + true])
    shared, *areas = map(torch.from_numpy, count_run_lengths([masks[: len(found)]], [masks[len(found) :]]))
    order = _first(len(found))
    sides = _side(order * len(true), areas[0].double()), _side(_first(len(true)), areas[1].double())
    return _as_matrix(mask_pairs(shared, order, *sides, _crowds(true), 0.0), len(true))


def keypoint_similarities(found: list[Annotation], true: list[Annotation], sigmas: Any) -> np.ndarray:
    spreads = torch.from_numpy(np.array(sigmas, np.float64))
    for record in found + true:
        if len(record["keypoints"]) != 3 * len(spreads):
            raise ValueError(
                f'{_where(record)} has {len(record["keypoints"])} numbers as "keypoints", but needs three for each of '
                f"the {len(spreads)} `params.kpt_oks_sigmas`."
            )
    points, true_points = (_numbers(side, "keypoints", KEYPOINTS).view(len(side), -1, 3) for side in (found, true))
    boxes, areas = _numbers(true, "bbox", BOX), points.new_tensor([float(record["area"]) for record in true])
    rows, truth = torch.cartesian_prod(_first(len(found)), _first(len(true))).T
    values = similarity(points[rows, :, :2], true_points[truth], boxes[truth], areas[truth], spreads)
    return values.view(len(found), -1).numpy()


def mark_ignored(true: Iterable[Annotation], bounds: Sequence[float]) -> None:
    """Say in each object's "_ignore", as pycocotools does, whether it is ignored in this range of areas."""
    for record in true:
        record["_ignore"] = int(bool(record["ignore"]) or not bounds[0] <= record["area"] <= bounds[1])


def match(
    found: list[Annotation], true: list[Annotation], overlaps: Any, bounds: Sequence[float], thresholds: Any
) -> Matches:
    """Match the `best` detections by their `overlaps`."""
    low, high = bounds
    mark_ignored(true, bounds)
    order = sorted(range(len(true)), key=lambda row: true[row]["_ignore"])
    true = [true[row] for row in order]
    matches = Matches(
        [record["id"] for record in found],
        [record["score"] for record in found],
        np.array([not low <= record["area"] <= high for record in found], bool),
        [record["id"] for record in true],
        np.array([record["_ignore"] for record in true], np.int64),
        len(thresholds),
    )
    if found and true and len(overlaps):
        table = np.asarray(overlaps, np.float64)
        if table.ndim != 2 or table.shape[0] < len(found) or table.shape[1] < len(true):
            raise ValueError(
                f"`ious` has the shape {list(table.shape)} for the image and class of {_where(true[0])}, but needs a "
                f"row for each of {len(found)} detections and a column for each of {len(true)} true objects."
            )
        _match(matches, table[: len(found), order].T, _crowds(true), np.minimum(thresholds, HIGHEST_IOU))
    return matches


def _match(matches: Matches, table: np.ndarray, crowds: Tensor, thresholds: np.ndarray) -> None:
    """By a `table` [true objects, detections] of overlaps."""
    rising = thresholds.argsort()
    truth, turn = np.nonzero(table >= thresholds[rising[0]])
    if len(turn):
        pairs = Pairs(*(torch.from_numpy(column.copy()) for column in (turn, truth, table[truth, turn])))
        order, ignored = _first(table.shape[1]), torch.from_numpy(matches.true_ignored[None] != 0)
        floors = torch.from_numpy(thresholds[rising])
        rows, partners, wins = match_pairs(order, torch.zeros_like(order), pairs, crowds, ignored, floors, False)
        matches.add(rows.numpy(), partners.numpy(), wins.numpy()[:, 0, rising.argsort()])


def _numbers(records: list[Annotation], key: str, kind: Kind) -> Tensor:
    """A field that has several numbers."""
    try:
        numbers = np.array([record[key] for record in records], np.float64)
    except (TypeError, ValueError):
        _name_fault(records, key, kind)
        raise
    if numbers.ndim != 2 or kind.width not in (None, numbers.shape[1]) or not kind.are_good(numbers):
        _name_fault(records, key, kind)
    return torch.from_numpy(numbers)


def _name_fault(records: list[Annotation], key: str, kind: Kind) -> None:
    for record in records:
        try:
            kind.read(record[key])
        except ValueError as error:
            raise ValueError(f'{_where(record)}: "{key}" {shown(record[key])} {error}') from None


def _where(record: Annotation) -> str:
    return f"the {'result' if 'score' in record else 'annotation'} with the id {shown(record.get('id'))}"


def _crowds(true: list[Annotation]) -> Tensor:
    return torch.from_numpy(np.array([int(record.get("iscrowd", 0)) for record in true], bool))


def _first(count: int) -> Tensor:
    return torch.from_numpy(np.arange(count, dtype=np.int64))


def _side(geometry: Tensor, area: Tensor) -> Side:
    return Side(geometry, area, torch.zeros_like(area, dtype=torch.int64))


def _as_matrix(pairs: Pairs, truths: int) -> np.ndarray:
    return pairs.overlap.numpy().reshape(truths, -1).T
