from functools import reduce

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import Constants
from torchmetrics_lite.kernels.arrays import floats_of, parts_from
from torchmetrics_lite.kernels.jit import difference, summing
from torchmetrics_lite.kernels.parts import Parts
from torchmetrics_lite.kernels.sums.details import LEAST_TARGET, Wanted
from torchmetrics_lite.kernels.sums.details_numpy import all_finite
from torchmetrics_lite.kernels.sums.elementary_numba import expm1, log1p, power
from torchmetrics_lite.kernels.sums.moments import merge_moments
from torchmetrics_lite.kernels.threads import in_threads

__all__ = ["sum_details"]

_RUN = 1024  # values of one column that are widened at a time, and stay in the first cache
_GRAIN = 2**18  # the fewest elements that are worth a thread

# The rows of the loop's sums.
_NAMES = ("absolute", "squared", "relative", "zeros", "symmetric", "scale", "log_cosh", "squared_log", "powers")
_ABSOLUTE, _SQUARED, _RELATIVE, _ZEROS, _SYMMETRIC, _SCALE, _LOG_COSH, _SQUARED_LOG, _POWERS = range(len(_NAMES))


def sum_details(preds: Tensor, target: Tensor, weight: Tensor | None, wanted: Wanted, constants: Constants) -> Parts:
    """One pass with no temporary. At any sign of a fault this declines."""
    if weight is not None or (given := floats_of(preds)) is None or (known := floats_of(target)) is None:
        return NotImplemented
    predicted, true = (np.ascontiguousarray(side).reshape(-1, wanted.columns) for side in (given, known))
    asked = np.array([name in wanted.terms for name in _NAMES])
    options = asked, float(wanted.power), wanted.moments or wanted.pairs, wanted.extremes
    shares = in_threads(
        lambda rows: _pass(predicted[rows], true[rows], *options), len(true), 1 + _GRAIN // true.shape[1]
    )
    all_sums, moments, least, greatest = zip(*shares, strict=True)
    with np.errstate(over="ignore", invalid="ignore"):
        sums, counts = reduce(np.add, all_sums), np.full(wanted.columns, len(true))
    parts = {name: sums[_NAMES.index(name)] for name in wanted.terms}
    parts["sums"] = np.array([counts, counts, sums[_ABSOLUTE], sums[_SQUARED]])
    if wanted.extremes:
        parts["least"], parts["greatest"] = reduce(np.minimum, least), reduce(np.maximum, greatest)
    if wanted.moments or wanted.pairs:
        pairs = reduce(merge_moments, map(torch.from_numpy, moments)).numpy()
        parts |= {"pairs": pairs} if wanted.pairs else {}
        parts |= {"target": pairs[:4, 1].copy()} if wanted.moments else {}
    return parts_from(all_finite(parts))


@summing
def _pass(
    predicted: np.ndarray, true: np.ndarray, asked: np.ndarray, exponent: float, centred: bool, extremes: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = true.shape
    sums, moments = np.zeros((len(asked), columns)), np.zeros((5, 2, columns))
    least, greatest = np.full(columns, np.inf), np.full(columns, -np.inf)
    moments[1, 0], moments[1, 1] = predicted[0], true[0]
    first, second = np.empty(_RUN), np.empty(_RUN)
    for start in range(0, rows, _RUN):
        count = min(_RUN, rows - start)
        ours, theirs = first[:count], second[:count]
        for column in range(columns):
            _widen(predicted[start : start + count].ravel(), column, columns, ours)
            _widen(true[start : start + count].ravel(), column, columns, theirs)
            _add_terms(ours, theirs, asked, exponent, sums[:, column])
            if extremes:
                least[column], greatest[column] = _extremes(theirs, least[column], greatest[column])
            if centred:
                _add_moments(ours, theirs, moments[:, :, column])
    return sums, moments, least, greatest


@summing
def _widen(values: np.ndarray, column: int, columns: int, wide: np.ndarray) -> None:
    if columns == 1:  # with no stride it uses vectors
        for at in range(len(wide)):
            wide[at] = values[at]
    else:
        for at in range(len(wide)):
            wide[at] = values[np.uint64(at * columns + column)]


@summing
def _add_terms(ours: np.ndarray, theirs: np.ndarray, asked: np.ndarray, exponent: float, sums: np.ndarray) -> None:
    """A loop for each of `TERMS`, so that each is made into vectors."""
    places = range(len(ours))
    absolute, squared, scale, zeros = 0.0, 0.0, 0.0, 0.0
    for at in places:
        error = difference(ours[at], theirs[at])
        absolute += abs(error)
        squared += error * error
        scale += abs(theirs[at])
        zeros += 1.0 if abs(theirs[at]) < LEAST_TARGET else 0.0
    relative, symmetric, log_cosh, squared_log, powers = 0.0, 0.0, 0.0, 0.0, 0.0
    if asked[_RELATIVE]:
        for at in places:
            relative += abs(difference(ours[at], theirs[at])) / max(abs(theirs[at]), LEAST_TARGET)
    if asked[_SYMMETRIC]:
        for at in places:
            both = abs(ours[at]) + abs(theirs[at])
            symmetric += 2 * abs(difference(ours[at], theirs[at])) / (both if both else 1.0)
    if asked[_LOG_COSH]:
        for at in places:
            size = abs(difference(ours[at], theirs[at]))
            grown = expm1(min(size, 20.0))
            log_cosh += log1p(grown * grown / (2 * grown + 2)) + max(difference(size, 20.0), 0.0)
    if asked[_SQUARED_LOG]:
        for at in places:
            base = max(difference(min(ours[at], theirs[at]), -1.0), 0.0)
            squared_log += log1p(abs(difference(ours[at], theirs[at])) / base) ** 2
    if asked[_POWERS]:
        for at in places:
            powers += power(abs(difference(ours[at], theirs[at])), exponent)
    for row, total in enumerate((absolute, squared, relative, zeros, symmetric, scale, log_cosh, squared_log, powers)):
        sums[row] += total


@summing
def _extremes(values: np.ndarray, least: float, greatest: float) -> tuple[float, float]:
    """Few runs have a new extreme, and to find that out takes only a count, which uses vectors."""
    beyond = 0
    for at in range(len(values)):
        beyond += (values[at] < least) | (values[at] > greatest)
    for at in range(len(values) if beyond else 0):
        least, greatest = min(least, values[at]), max(greatest, values[at])
    return least, greatest


@summing
def _add_moments(ours: np.ndarray, theirs: np.ndarray, moments: np.ndarray) -> None:
    """As `merge_moments`, with the moments of one run. It overwrites the run."""
    count, our_anchor, their_anchor = len(ours), moments[1, 0], moments[1, 1]
    our_sum, their_sum = 0.0, 0.0
    for at in range(count):
        ours[at], theirs[at] = difference(ours[at], our_anchor), difference(theirs[at], their_anchor)
        our_sum += ours[at]
        their_sum += theirs[at]
    our_mean, their_mean = our_sum / count, their_sum / count
    our_squares, their_squares, products = 0.0, 0.0, 0.0
    for at in range(count):
        one, other = difference(ours[at], our_mean), difference(theirs[at], their_mean)
        our_squares += one * one
        their_squares += other * other
        products += one * other
    before = moments[0, 0]
    share = count / (before + count)
    gaps = difference(our_mean, moments[2, 0]), difference(their_mean, moments[2, 1])
    for side, squares in enumerate((our_squares, their_squares)):
        moments[0, side] += count
        moments[2, side] += gaps[side] * share
        moments[3, side] += squares + gaps[side] * gaps[side] * before * share
        moments[4, side] += products + gaps[0] * gaps[1] * before * share
