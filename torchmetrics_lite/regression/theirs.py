"""Errors, correlations and distances as torchmetrics' states, and back.

A sum that one library does not keep is NaN, so that none is taken for true.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.namings import NO_PLACE_FOR_WEIGHTS, PAIRS, as_count, names_of, replayed, shaped
from torchmetrics_lite.compat.utilities import dim_zero_cat
from torchmetrics_lite.compat.views import Naming, naming
from torchmetrics_lite.kernels.sums.errors import ABSOLUTE, SAMPLES, SQUARED, WEIGHT
from torchmetrics_lite.kernels.sums.moments import DEVIATIONS
from torchmetrics_lite.regression.correlations import PearsonCorrCoef, SpearmanCorrCoef
from torchmetrics_lite.regression.distances import CosineSimilarity
from torchmetrics_lite.regression.divergence import KLDivergence
from torchmetrics_lite.regression.errors import (
    MeanAbsoluteError,
    MeanSquaredError,
    R2Score,
    RootMeanSquaredError,
    pooled,
)
from torchmetrics_lite.regression.losses import LogCoshError, MeanSquaredLogError, MinkowskiDistance
from torchmetrics_lite.regression.relative import (
    ExplainedVariance,
    MeanAbsolutePercentageError,
    NormalizedRootMeanSquaredError,
    RelativeSquaredError,
    SymmetricMeanAbsolutePercentageError,
    WeightedMeanAbsolutePercentageError,
)
from torchmetrics_lite.tensors.parts import Parts

_R2 = names_of("sum_squared_error sum_error residual total")
_PEARSON = names_of("mean_x mean_y var_x var_y corr_xy n_total max_abs_dev_x max_abs_dev_y")
_EXPLAINED = names_of("sum_error sum_squared_error sum_target sum_squared_target num_obs")
_NORMALISED = names_of("sum_squared_error total min_val max_val mean_val var_val target_squared")
_MEASURES = names_of("measures total")
# For the metrics that are plain sums: their states, and for each a row of our "sums" or the name of a field.
_SUMS: dict[type, tuple[tuple[str, ...], tuple[int | str, ...]]] = {
    MeanAbsoluteError: (names_of("sum_abs_error total"), (ABSOLUTE, WEIGHT)),
    MeanSquaredError: (names_of("sum_squared_error total"), (SQUARED, WEIGHT)),
    RootMeanSquaredError: (names_of("sum_squared_error total"), (SQUARED, WEIGHT)),
    MeanAbsolutePercentageError: (names_of("sum_abs_per_error total"), ("relative", WEIGHT)),
    SymmetricMeanAbsolutePercentageError: (names_of("sum_abs_per_error total"), ("symmetric", WEIGHT)),
    WeightedMeanAbsolutePercentageError: (names_of("sum_abs_error sum_scale"), (ABSOLUTE, "scale")),
    MeanSquaredLogError: (names_of("sum_squared_log_error total"), ("squared_log", WEIGHT)),
    LogCoshError: (names_of("sum_log_cosh_error total"), ("log_cosh", WEIGHT)),
    MinkowskiDistance: (names_of("minkowski_dist_sum"), ("powers",)),
}
_BY_OUTPUT = (MeanAbsoluteError, MeanSquaredError, RootMeanSquaredError, LogCoshError)


def _of_sums(names: tuple[str, ...], places: tuple[int | str, ...], metric: Any) -> Naming:
    by_output = isinstance(metric, _BY_OUTPUT)

    def read(errors: Any) -> States:
        found = [pooled(errors, place) if isinstance(place, str) else pooled(errors, "sums")[place] for place in places]
        states = {name: state if by_output else state[0] for name, state in zip(names, found, strict=True)}
        counted = "total" in names and "sum_abs_per_error" not in names  # the percentages' total is a float
        return {**states, "total": as_count(states["total"].max())} if counted else states

    def parts(states: States) -> Parts:
        outputs = (metric.num_outputs,)
        known = {place: shaped(states, name, outputs, (), (1,)) for name, place in zip(names, places, strict=True)}
        if not any(state.any() for state in known.values()):
            return {}
        sums = torch.full((4, *outputs), math.nan, dtype=torch.float64, device="cpu")
        for row in (WEIGHT, ABSOLUTE, SQUARED):
            sums[row] = known.get(row, math.nan)
        sums[SAMPLES] = sums[WEIGHT]
        return {
            "sums": sums,
            **{term: known[term].double().expand(outputs) for term in places if isinstance(term, str)},
        }

    return Naming(names, read, parts)


for _cls, _layout in _SUMS.items():
    naming.register(_cls, partial(_of_sums, *_layout))


def _wide(states: States, names: tuple[str, ...]) -> tuple[Tensor, ...]:
    return torch.broadcast_tensors(*(states[name].double().flatten() for name in names))


def _moments(count: Tensor, mean: Tensor, deviations: Tensor) -> Tensor:
    return torch.stack([count, mean, 0 * count, deviations.clamp(min=0)])


def _sums(count: Tensor, squared: Tensor | None = None) -> Tensor:
    return torch.stack([count, count, count * math.nan, count * math.nan if squared is None else squared])


def _pairs(preds: Tensor, target: Tensor, products: Tensor) -> Tensor:
    return torch.stack([torch.cat([side, products[None]]) for side in (preds, target)], 1)


def _by_column(errors: Any, name: str) -> Tensor:
    """A field, which before any data has no columns. A single one is dropped."""
    return (errors[name] if errors[name].numel() else pooled(errors, name)).squeeze(-1)


@naming.register(R2Score)
@naming.register(RelativeSquaredError)
def _(metric: Any) -> Naming:
    def read(errors: Any) -> States:
        weight, anchor, offset, deviations = _by_column(errors, "target")
        mean, residual = anchor + offset, _by_column(errors, "sums")[SQUARED]
        states = deviations + weight * mean.square(), weight * mean, residual, as_count(weight.max())
        return dict(zip(_R2, states, strict=True))

    def parts(states: States) -> Parts:
        squares, total, residual, count = _wide(states, _R2)
        moments = _moments(count, total / count, squares - total.square() / count)
        return {"sums": _sums(count, residual), "target": moments} if count.any() else {}

    return Naming(_R2, read, parts)


@naming.register
def _(metric: NormalizedRootMeanSquaredError) -> Naming:
    def read(errors: Any) -> States:
        weight, anchor, offset, deviations = pooled(errors, "target")
        mean, extremes = anchor + offset, (pooled(errors, "least"), pooled(errors, "greatest"))
        states = (
            pooled(errors, "sums")[SQUARED],
            weight,
            *extremes,
            mean,
            deviations,
            deviations + weight * mean.square(),
        )
        return dict(zip(_NORMALISED, states, strict=True))

    def parts(states: States) -> Parts:
        squared, count, least, greatest, mean, deviations, _ = _wide(states, _NORMALISED)
        if not count.any():
            return {}
        moments = _moments(count, mean, deviations)
        return {"sums": _sums(count, squared), "target": moments, "least": least, "greatest": greatest}

    return Naming(_NORMALISED, read, parts)


@naming.register
def _(metric: PearsonCorrCoef) -> Naming:
    def read(errors: Any) -> States:
        weight, anchors, offsets, squares, products = pooled(errors, "pairs")
        states = *(anchors + offsets), *squares, products[0], weight[0], *(weight * math.nan)
        return dict(zip(_PEARSON, states, strict=True))

    def parts(states: States) -> Parts:
        our_mean, their_mean, ours, theirs, products, count = _wide(states, _PEARSON[:6])
        pairs = _pairs(_moments(count, our_mean, ours), _moments(count, their_mean, theirs), products)
        return {"sums": _sums(count), "pairs": pairs} if count.any() else {}

    return Naming(_PEARSON, read, parts)


@naming.register
def _(metric: ExplainedVariance) -> Naming:
    def read(errors: Any) -> States:
        weight, anchors, offsets, squares, _ = _by_column(errors, "pairs")
        bias, mean = (anchors[1] - anchors[0]) + (offsets[1] - offsets[0]), anchors[1] + offsets[1]
        count, squared = weight[1], _by_column(errors, "sums")[SQUARED]
        states = count * bias, squared, count * mean, squares[1] + count * mean.square(), count.max()
        return dict(zip(_EXPLAINED, states, strict=True))

    def parts(states: States) -> Parts:
        """The errors are taken to be unrelated to the target. No explained variance depends on that."""
        error, squared, total, squares, count = _wide(states, _EXPLAINED)
        target = _moments(count, total / count, squares - total.square() / count)
        preds = _moments(count, (total - error) / count, target[DEVIATIONS] + squared - error.square() / count)
        pairs = _pairs(preds, target, target[DEVIATIONS])
        return {"sums": _sums(count, squared), "pairs": pairs} if count.any() else {}

    return Naming(_EXPLAINED, read, parts)


@naming.register
def _(metric: SpearmanCorrCoef) -> Naming:
    def read(pairs: Any) -> States:
        if len(pairs["weighted"]):
            raise ValueError(NO_PLACE_FOR_WEIGHTS)
        return {name: [pairs[name].squeeze(1)] * pairs.seen for name in PAIRS}

    return Naming(PAIRS, read, replayed(metric, PAIRS))


@naming.register
def _(metric: CosineSimilarity) -> Naming:
    return Naming(PAIRS, None, replayed(metric, PAIRS))


@naming.register
def _(metric: KLDivergence) -> Naming:
    def read(rows: Any) -> States:
        if rows.stored:
            return {"measures": [rows["values"]] * rows.seen, "total": torch.tensor(len(rows["values"]))}
        return {"measures": rows["total"], "total": as_count(rows["weight"])}

    def parts(states: States) -> Parts:
        if not states["total"]:
            return {}
        if metric.statistic.stored:
            return {"values": dim_zero_cat(states["measures"]).double()}
        return {"total": shaped(states, "measures", ()), "weight": shaped(states, "total", ())}

    return Naming(_MEASURES, read, parts)
