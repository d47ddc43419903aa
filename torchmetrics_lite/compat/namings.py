"""Each family's statistic as torchmetrics' states, and back. Importing this registers them with `views.naming`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.aggregation import CatMetric, MaxMetric, MeanMetric, MinMetric, SumMetric
from torchmetrics_lite.classification import ConfusionMatrix, JaccardIndex
from torchmetrics_lite.classification.curves import CurveMetric
from torchmetrics_lite.classification.scores import CountScore
from torchmetrics_lite.classification.stores import BinnedScores
from torchmetrics_lite.compat.attributes import States, items_of
from torchmetrics_lite.compat.utilities import dim_zero_cat
from torchmetrics_lite.compat.views import NAMES, Naming, naming
from torchmetrics_lite.detection import IntersectionOverUnion, MeanAveragePrecision, box_convert
from torchmetrics_lite.devices import widen
from torchmetrics_lite.kernels.counting.pairs import linear_counts
from torchmetrics_lite.kernels.sums.errors import ABSOLUTE, SQUARED, WEIGHT
from torchmetrics_lite.notices import warn
from torchmetrics_lite.regression import (
    CosineSimilarity,
    MeanAbsoluteError,
    MeanSquaredError,
    R2Score,
    RootMeanSquaredError,
)
from torchmetrics_lite.statistic import Parts
from torchmetrics_lite.wrappers import ClasswiseWrapper

__all__: list[str] = []


def _names(text: str) -> tuple[str, ...]:
    NAMES.update(text.split())
    return tuple(text.split())


_OUTCOMES, _MATRIX, _PAIRS = _names("tp fp tn fn"), _names("confmat"), _names("preds target")
_SQUARES, _MAGNITUDES = _names("sum_squared_error total"), _names("sum_abs_error total")
_R2 = _names("sum_squared_error sum_error residual total")
_BOXES = _names("detection_box detection_scores detection_labels")
_BOXES += _names("groundtruth_box groundtruth_labels groundtruth_crowds groundtruth_area")
_MASKS, _OVERLAPS = _names("detection_mask groundtruth_mask"), _names("groundtruth_labels pred_labels iou_matrix")
# For each running value, the field behind each of its states.
_VALUES = {
    MeanMetric: dict(zip(_names("mean_value weight"), ("total", "weight"), strict=True)),
    SumMetric: {_names("sum_value")[0]: "total"},
    MinMetric: {_names("min_value")[0]: "least"},
    MaxMetric: {_names("max_value")[0]: "greatest"},
}
_VALUE = _names("value")


def _shaped(states: States, name: str, *shapes: tuple[int, ...]) -> Tensor:
    if not isinstance(state := states[name], Tensor) or state.shape not in shapes:
        found = tuple(state.shape) if isinstance(state, Tensor) else "of a list"
        raise ValueError(f"its `{name}` has the shape {found}, and this metric's options need {shapes[0]}.")
    return state


def _rows(states: States, name: str) -> Tensor | None:
    return dim_zero_cat(states[name]) if len(items_of(states[name])) else None


# Counts


@naming.register
def _(metric: CountScore) -> Naming:
    pooled = metric.task == "multiclass" and metric.average == "micro" and metric.top_k == 1
    return Naming(_OUTCOMES, partial(_read_outcomes, pooled), partial(_outcome_parts, metric.statistic, pooled))


def _read_outcomes(pooled: bool, counts: Any) -> States:
    outcomes = zip(_OUTCOMES, counts.outcomes(), strict=True)
    if counts.samplewise:
        return {name: [n[:, 0] if counts.task == "binary" else n] * counts.seen for name, n in outcomes}
    return {name: n.sum(0, keepdim=True) if pooled else n for name, n in outcomes}


def _outcome_parts(counts: Any, pooled: bool, states: States) -> Parts:
    if counts.samplewise:
        if not len(states["tp"]):
            return {}
        states = {name: dim_zero_cat(state) for name, state in states.items()}
        samples = len(states["tp"])
        shapes = [(samples, counts.columns), *[(samples,)] * (counts.columns == 1)]
        tp, fp, tn, fn = (_shaped(states, name, *shapes).reshape(samples, -1) for name in _OUTCOMES)
    else:
        tp, fp, tn, fn = (_shaped(states, name, (counts.columns,), *[(1,)] * pooled) for name in _OUTCOMES)
    if not (tp + fp + tn + fn).any():
        return {}
    if counts.task != "multiclass":
        return _in_both_readings(torch.stack([tn, fp, fn, tp], -1).unflatten(-1, (2, 2)))
    table = torch.stack([tp, fn, fp], -2)
    if table.shape[-1] == 1:  # any classes will do for a micro average: all are of class 0, and misses go to class 1
        table = torch.nn.functional.pad(table, (0, counts.table_shape[-1] - 1))
        table[..., 2, :] = table[..., 2, :].roll(1, -1)
    return {"counts": table}


def _in_both_readings(tables: Tensor) -> Parts:
    return {"counts": torch.diag_embed(tables)}


@naming.register(ConfusionMatrix)
@naming.register(JaccardIndex)
def _(metric: Any) -> Naming:
    counts = metric.statistic
    has_matrix = metric.task != "multiclass" or metric._holder.detailed
    read = (lambda counts: {"confmat": counts.confusion()}) if has_matrix and not counts.samplewise else None

    def parts(states: States) -> Parts:
        if counts.task == "multiclass":
            matrix = _shaped(states, "confmat", (counts.columns, counts.columns))
            return {"counts": matrix if has_matrix else linear_counts(matrix)} if matrix.any() else {}
        tables = _shaped(states, "confmat", (2, 2) if counts.task == "binary" else (counts.columns, 2, 2))
        return _in_both_readings(tables.reshape(-1, 2, 2)) if tables.any() else {}

    return Naming(_MATRIX, read, parts)


# Curves


@naming.register
def _(metric: CurveMetric) -> Naming:
    if isinstance(metric.statistic, BinnedScores):
        return Naming(_MATRIX, _read_histogram, partial(_histogram_parts, metric.statistic))
    return Naming(_PAIRS, _read_scores, partial(_score_parts, metric))


def _read_histogram(scores: Any) -> States:
    histogram = scores["histogram"][-1 if scores.holds_logits() else 0]
    below = histogram.cumsum(-1)[..., :-1]
    tables = torch.stack([below, histogram.sum(-1, keepdim=True) - below], -1).movedim(-2, 0)
    return {"confmat": tables[:, 0] if scores.task == "binary" else tables}


def _histogram_parts(scores: Any, states: States) -> Parts:
    columns = () if scores.task == "binary" else (scores.columns,)
    tables = _shaped(states, "confmat", (scores.bins - 1, *columns, 2, 2)).reshape(scores.bins - 1, -1, 2, 2)
    below = tables[..., 0].sort(0).values  # its thresholds need not rise
    histogram = below.diff(dim=0, prepend=0 * below[:1], append=tables[:1].sum(-1)).movedim(0, -1)
    return {"histogram": histogram.expand(len(scores.readings), *histogram.shape)} if tables.any() else {}


def _read_scores(scores: Any) -> States:
    if len(scores["weights"]):
        raise ValueError("torchmetrics' `preds` and `target` have no place for the weights that this metric has had.")
    preds, target = scores["scores"], scores["labels"].long()
    if scores.holds_logits():
        preds = preds.softmax(1) if scores.task == "multiclass" else preds.sigmoid()
    if scores.task != "multilabel":
        preds, target = preds[target >= 0], target[target >= 0]
    elif scores.ignore_index is not None:
        target = target.masked_fill(target < 0, scores.ignore_index)
    return {"preds": [preds] * scores.seen, "target": [target] * scores.seen}


def _score_parts(metric: Any, states: States) -> Parts:
    if (preds := _rows(states, "preds")) is None:
        return {}
    if metric.from_logits:
        preds = widen(preds).log() if metric.task == "multiclass" else widen(preds).logit()
    elif metric.from_logits is None:
        warn(
            f"{type(metric).__name__}: these scores are probabilities. If the batches to come are logits, build the "
            "metric with from_logits=True, or the two will be ranked as one kind."
        )
    return metric.statistic.measure(preds, _rows(states, "target"))


# Errors and distances. A sum that torchmetrics did not keep is NaN, so that no other metric can take it for true.


@naming.register(MeanAbsoluteError)
@naming.register(MeanSquaredError)
@naming.register(RootMeanSquaredError)
def _(metric: Any) -> Naming:
    names, row = (_MAGNITUDES, ABSOLUTE) if isinstance(metric, MeanAbsoluteError) else (_SQUARES, SQUARED)

    def read(errors: Any) -> States:
        sums = errors.narrowed(False)["sums"]
        return {names[0]: sums[row], "total": _count(sums[WEIGHT].max())}

    def parts(states: States) -> Parts:
        sums = torch.full((4, metric.num_outputs), math.nan, dtype=torch.float64, device="cpu")
        sums[: WEIGHT + 1], sums[row] = _shaped(states, "total", ()), _shaped(states, names[0], sums.shape[1:], ())
        return {"sums": sums} if states["total"] else {}

    return Naming(names, read, parts)


def _count(weight: Tensor) -> Tensor:
    return weight.long() if weight == weight.round() else weight


@naming.register
def _(metric: R2Score) -> Naming:
    def read(errors: Any) -> States:
        sums, moments = (
            errors[name] if errors[name].numel() else errors[name].new_zeros(4, 1) for name in ("sums", "target")
        )
        weight, anchor, offset, deviations = moments.squeeze(1)
        mean = anchor + offset
        states = deviations + weight * mean.square(), weight * mean, sums.squeeze(1)[SQUARED], _count(weight.max())
        return dict(zip(_R2, states, strict=True))

    def parts(states: States) -> Parts:
        squares, total, residual, count = torch.broadcast_tensors(*(states[name].double().flatten() for name in _R2))
        if not count.any():
            return {}
        moments = [count, total / count, 0 * count, (squares - total.square() / count).clamp(min=0)]
        return {"sums": torch.stack([count, count, count * math.nan, residual]), "target": torch.stack(moments)}

    return Naming(_R2, read, parts)


def _replayed(metric: Any, names: tuple[str, ...]) -> Callable[[States], Parts]:
    """For states that are the inputs themselves."""
    return lambda states: metric.statistic.measure(*(_rows(states, n) for n in names)) if len(states[names[0]]) else {}


@naming.register
def _(metric: CosineSimilarity) -> Naming:
    return Naming(_PAIRS, None, _replayed(metric, _PAIRS))


# Running values


@naming.register(MeanMetric)
@naming.register(SumMetric)
@naming.register(MinMetric)
@naming.register(MaxMetric)
def _(metric: Any) -> Naming:
    fields = next(fields for cls, fields in _VALUES.items() if isinstance(metric, cls))

    def parts(states: States) -> Parts:
        given = {field: _shaped(states, name, (), (1,)).double().reshape(()) for name, field in fields.items()}
        blank = metric.statistic.fresh(metric._holder.detailed)
        if all(state == blank[field].cpu() for field, state in given.items()):
            return {}
        unknown = [field for field in ("total", "weight", "least", "greatest") if field in blank.layout]
        return {**dict.fromkeys(unknown, torch.tensor(math.nan, dtype=torch.float64)), **given}

    return Naming(tuple(fields), lambda values: {name: values[field] for name, field in fields.items()}, parts)


@naming.register
def _(metric: CatMetric) -> Naming:
    return Naming(_VALUE, lambda values: {"value": [values.table()] * values.seen}, _replayed(metric, _VALUE))


# Boxes


@naming.register
def _(metric: MeanAveragePrecision) -> Naming:
    def parts(states: States) -> Parts:
        if states["detection_mask"] or states["groundtruth_mask"]:
            raise ValueError("it holds masks, and this metric takes boxes.")
        preds, target = [], []
        for found, scores, labels, true, true_labels, crowds, area in zip(*map(states.get, _BOXES), strict=True):
            found, true = (widen(boxes).reshape(-1, 4) for boxes in (found, true))  # it keeps them as "xywh"
            area = area.where(area > 0, true[:, 2] * true[:, 3])
            found, true = (box_convert(boxes, "xywh", metric.box_format) for boxes in (found, true))
            preds.append({"boxes": found, "scores": scores, "labels": labels})
            target.append({"boxes": true, "labels": true_labels, "iscrowd": crowds, "area": area})
        return metric.statistic.measure(preds, target) if preds else {}

    return Naming((*_BOXES, *_MASKS), None, parts)


@naming.register
def _(metric: IntersectionOverUnion) -> Naming:
    def parts(states: States) -> Parts:
        if any(map(len, states.values())):
            raise ValueError("it holds overlaps, and this metric needs the boxes themselves.")
        return {}

    return Naming(_OVERLAPS, None, parts)


@naming.register
def _(metric: ClasswiseWrapper) -> Naming:
    return naming(metric.metric) if metric._shares else Naming()
