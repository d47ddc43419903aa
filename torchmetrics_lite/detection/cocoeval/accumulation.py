"""The arrays of `eval`, from an evaluation or from the records in `evalImgs`."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.cocoeval.params import Params, classes_of, fractions_of, limits_of
from torchmetrics_lite.detection.cocoeval.records import Record, are_matches
from torchmetrics_lite.detection.evaluation.protocols import Evaluation
from torchmetrics_lite.detection.inputs.image_ids import canonical_id
from torchmetrics_lite.kernels.boxes.curves import at_recalls, hit_precisions
from torchmetrics_lite.kernels.boxes.order import best_by_group

Arrays = dict[str, np.ndarray]
_NAMES = ("precision", "recall", "scores")


def from_evaluation(evaluation: Evaluation, params: Params) -> Arrays:
    precision, scores = zip(*map(evaluation.precision, params.maxDets), strict=True)
    by_limit = (precision, [*map(evaluation.recall, params.maxDets)], scores)
    return {name: _filled(torch.stack([*parts], -1)) for name, parts in zip(_NAMES, by_limit, strict=True)}


def from_records(records: Any, evaluated: Params, wanted: Params) -> Arrays:
    """Of `records` that were made with the `evaluated` params, of which those `wanted` may be a part."""
    table = np.fromiter(np.ravel(records) if isinstance(records, np.ndarray) else records, object)
    layout = next((params for params in (evaluated, wanted) if len(table) == math.prod(_shape(params))), None)
    if layout is None:
        raise ValueError(
            "`evalImgs` has {} entries, but needs one for each of {} classes, {} area ranges and {} images. Set "
            "`params.imgIds` to the images of the records, and `_paramsEval` to a copy of `params`.".format(
                len(table), *_shape(evaluated)
            )
        )
    limits, recalls = limits_of(wanted), torch.from_numpy(np.array(fractions_of(wanted, "recThrs")))
    if max(limits) > max(layout.maxDets):
        raise _not_evaluated("maxDets")
    classes = _places("catIds", *(map(canonical_id, classes_of(params)) for params in (wanted, layout)))
    areas = _places("areaRng", *(map(tuple, params.areaRng) for params in (wanted, layout)))
    thresholds = _places("iouThrs", *(np.ravel(params.iouThrs).tolist() for params in (wanted, layout)))
    image_ids, wanted_ids = [*map(canonical_id, layout.imgIds)], {*map(canonical_id, wanted.imgIds)}
    _places("imgIds", wanted_ids, image_ids)
    table = table.reshape(_shape(layout))[classes][..., np.array([key in wanted_ids for key in image_ids], bool)]

    by_area = []
    for area in areas:
        found, positives = _joined(table[:, area], np.size(layout.iouThrs), thresholds)
        by_limit = [
            _curves(_Found(*(column[found.rank < limit] for column in found)), positives, recalls) for limit in limits
        ]
        by_area.append([torch.stack(parts, -1) for parts in zip(*by_limit, strict=True)])
    return {name: _filled(torch.stack(parts, -2)) for name, *parts in zip(_NAMES, *by_area, strict=True)}


class _Found(NamedTuple):
    """The detections in the records of one area range."""

    label: Tensor
    rank: Tensor  # in its record
    scores: Tensor
    outcomes: Tensor  # [detections, 2, thresholds]: where it is a true positive, and where it is ignored


def _joined(table: np.ndarray, rows: int, thresholds: list[int]) -> tuple[_Found, Tensor]:
    """From records [classes, images] with a row for so many thresholds. It also gives each class's objects to find."""
    labels, images = np.not_equal(table, None).nonzero()  # type: ignore[call-overload]
    records = table[labels, images].tolist()
    try:
        counts, true_counts = (_lengths(records, key) for key in ("dtScores", "gtIgnore"))
        partners, ignored = (_table(records, key, rows, counts)[thresholds] for key in ("dtMatches", "dtIgnore"))
        scores = np.fromiter(chain.from_iterable(record["dtScores"] for record in records), np.float64)
        to_find = np.concatenate([[], *(record["gtIgnore"] for record in records)]) == 0
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            'each entry of `evalImgs` must be None or a dict with "dtScores" [detections], "gtIgnore" [true objects], '
            f'and "dtMatches" and "dtIgnore" [{rows} thresholds, detections]; one is not: {error}'
        ) from None
    if np.isnan(scores).any():
        raise ValueError('`evalImgs` has a NaN among its "dtScores"; check the model\'s output.')
    ranks = np.arange(len(scores)) - np.repeat(counts.cumsum() - counts, counts)
    outcomes = np.stack([(are_matches(partners) & (ignored == 0)).T, (ignored != 0).T], 1)
    positives = np.bincount(labels.repeat(true_counts)[to_find], minlength=len(table))
    return _Found(*map(torch.from_numpy, (labels.repeat(counts), ranks, scores, outcomes))), torch.from_numpy(positives)


def _lengths(records: list[Record], key: str) -> np.ndarray:
    return np.array([len(record[key]) for record in records], np.int64)


def _table(records: list[Record], key: str, rows: int, counts: np.ndarray) -> np.ndarray:
    parts = [record[key] for record in records]
    if [np.shape(part)[1] for part in parts] != counts.tolist():
        raise ValueError(f'its "{key}" has another number of detections than its "dtScores".')
    return np.concatenate([np.zeros((rows, 0), bool), *parts], 1)


def _curves(found: _Found, positives: Tensor, recalls: Tensor) -> list[Tensor]:
    """The precision [thresholds, recalls, classes], the recall [thresholds, classes] and the scores, or else NaN.

    To the kernel, each detection has a pair with an object that counts, and one with an object that is ignored.
    """
    ranking, class_starts = best_by_group(found.scores, found.label, len(positives))
    wins, scores = found.outcomes[ranking].flatten(0, 1), found.scores[ranking]
    pairs = wins.any(1).nonzero()[:, 0]
    counted, positions = torch.ones_like(scores, dtype=torch.bool)[None], pairs // 2
    starts, hits, precision = hit_precisions(counted, class_starts, positions, wins[pairs, None], pairs[None] % 2 == 1)
    starts, lengths = (column.view(1, wins.shape[1], len(positives)) for column in (starts[:-1], starts.diff()))
    precision, reached = (
        at_recalls(values, starts, lengths, positives[None], recalls)[0].mT
        for values in (precision, scores[positions[hits]])
    )
    tops = torch.cat([scores, scores.new_zeros(1)])[class_starts[:-1]].masked_fill_(class_starts.diff() == 0, 0)
    reached = torch.where(recalls[:, None] == 0, tops, reached)  # recall 0 is reached at the first detection
    return [one.masked_fill(positives == 0, math.nan) for one in (precision, lengths[0].double() / positives, reached)]


def _shape(params: Params) -> Sequence[int]:
    return len(classes_of(params)), len(params.areaRng), len(params.imgIds)


def _places(name: str, wanted: Iterable[Any], evaluated: Iterable[Any]) -> list[int]:
    place_of = {value: place for place, value in enumerate(evaluated)}
    try:
        return [place_of[value] for value in wanted]
    except KeyError:
        raise _not_evaluated(name) from None


def _not_evaluated(name: str) -> ValueError:
    return ValueError(
        f"`params.{name}` asks for more than `evalImgs` has, by `_paramsEval`. Call evaluate() again or, if the "
        "records are your own, set `_paramsEval` to a copy of the params that they were made with."
    )


def _filled(values: Tensor) -> np.ndarray:
    return values.nan_to_num_(-1, math.inf, -math.inf).numpy()
