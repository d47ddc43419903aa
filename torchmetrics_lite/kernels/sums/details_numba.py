"""A loop for each term, so that each is made into vectors, and only those that are wanted are compiled."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.arrays import floats_of, parts_from
from torchmetrics_lite.kernels.jit import difference, inlined, summing, template
from torchmetrics_lite.kernels.sums.details import LEAST_TARGET, Wanted
from torchmetrics_lite.kernels.sums.details_numpy import all_finite
from torchmetrics_lite.kernels.sums.elementary_numba import expm1, log1p, power
from torchmetrics_lite.kernels.sums.moments import merge_moments
from torchmetrics_lite.kernels.threads import in_threads
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

Two = tuple[float, float]
Given = tuple[float, float, float]  # the first prediction and target of a column, and the exponent

_GRAIN = 2**16  # the fewest elements that are worth a thread
_MERGES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "least": np.minimum,
    "greatest": np.maximum,
    "pairs": lambda *both: merge_moments(*map(torch.from_numpy, both)).numpy(),
}


def sum_details(preds: Tensor, target: Tensor, weight: Tensor | None, wanted: Wanted, constants: Constants) -> Parts:
    """At any sign of a fault this declines."""
    if weight is not None or (given := floats_of(preds)) is None or (known := floats_of(target)) is None:
        return NotImplemented
    predicted, true = (side.reshape(-1, wanted.columns) for side in (given, known))
    grain = 1 + _GRAIN // wanted.columns
    shares = in_threads(lambda rows: _parts(predicted[rows].T, true[rows].T, wanted), len(true), grain)
    parts = {name: reduce(_MERGES.get(name, np.add), [share[name] for share in shares]) for name in shares[0]}
    if wanted.moments:
        parts["target"] = (parts["pairs"] if wanted.pairs else parts.pop("pairs"))[:4, 1].copy()
    return parts_from(all_finite(parts))


def _parts(predicted: np.ndarray, true: np.ndarray, wanted: Wanted) -> dict[str, np.ndarray]:
    """Of two sides `[columns, samples]`."""
    sides, (columns, samples) = (np.ascontiguousarray(predicted), np.ascontiguousarray(true)), true.shape
    centred, counts = wanted.moments or wanted.pairs, np.full(columns, samples)
    parts: dict[str, np.ndarray] = {}

    def run(loop: Callable[..., None], *names: str) -> None:
        loop(*sides, float(wanted.power), sums := np.empty((4, columns)))
        parts.update(zip(names, sums[2:], strict=False), sums=np.array([counts, counts, *sums[:2]]))

    for name in wanted.terms:
        if name == "relative":
            run(_sum_relative, name, "zeros")
        elif name == "powers":
            run(_sum_whole_powers if wanted.power in (1, 2, 3, 4) else _sum_powers, name)
        elif name != "zeros":
            run(_LOOPS[name], name)
    if centred or not wanted.terms:
        run(_sum_offsets, "ours", "theirs")
        offsets = np.array([parts.pop("ours"), parts.pop("theirs")])
    if wanted.extremes:
        parts["least"], parts["greatest"] = (end(sides[1], 1).astype(np.float64) for end in (np.min, np.max))
    if centred:
        pairs = parts["pairs"] = np.empty((5, 2, columns))
        pairs[0], pairs[1], pairs[2] = samples, (predicted[:, 0], true[:, 0]), offsets / samples
        _deviations(*sides, pairs)
    return parts


@summing
def _deviations(predicted: np.ndarray, true: np.ndarray, out: np.ndarray) -> None:
    """The last two moments of pairs, from the first three."""
    for column in range(len(true)):
        ours, theirs, our_offset, their_offset = predicted[column], true[column], out[2, 0, column], out[2, 1, column]
        our_squares, their_squares, products = 0.0, 0.0, 0.0
        for at in range(len(theirs)):
            one = difference(difference(ours[at], ours[0]), our_offset)
            other = difference(difference(theirs[at], theirs[0]), their_offset)
            our_squares += one * one
            their_squares += other * other
            products += one * other
        out[3, 0, column], out[3, 1, column] = our_squares, their_squares
        out[4, 0, column] = out[4, 1, column] = products


@template
def _sum(term: Callable[..., Two], predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    """For each column: the absolute and the squared errors, and the two values of a term."""
    for column in range(len(true)):
        ours, theirs = predicted[column], true[column]
        given = np.float64(ours[0]), np.float64(theirs[0]), exponent
        absolute, squared, first, second = 0.0, 0.0, 0.0, 0.0
        for at in range(len(theirs)):
            size = abs(difference(ours[at], theirs[at]))
            one, other = term(np.float64(ours[at]), np.float64(theirs[at]), size, given)
            absolute += size
            squared += size * size
            first += one
            second += other
        out[0, column], out[1, column], out[2, column], out[3, column] = absolute, squared, first, second


@inlined
def _offsets(pred: float, true: float, size: float, given: Given) -> Two:
    return pred - given[0], true - given[1]


@inlined
def _relative(pred: float, true: float, size: float, given: Given) -> Two:
    return size / max(abs(true), LEAST_TARGET), 1.0 if abs(true) < LEAST_TARGET else 0.0


@inlined
def _symmetric(pred: float, true: float, size: float, given: Given) -> Two:
    both = abs(pred) + abs(true)
    return 2 * size / (both if both else 1.0), 0.0


@inlined
def _scale(pred: float, true: float, size: float, given: Given) -> Two:
    return abs(true), 0.0


@inlined
def _log_cosh(pred: float, true: float, size: float, given: Given) -> Two:
    grown = expm1(min(size, 20.0))
    return log1p(grown * grown / (2 * grown + 2)) + max(size - 20, 0.0), 0.0


@inlined
def _squared_log(pred: float, true: float, size: float, given: Given) -> Two:
    return log1p(size / max(1 + min(pred, true), 0.0)) ** 2, 0.0


@inlined
def _powers(pred: float, true: float, size: float, given: Given) -> Two:
    return power(size, given[2]), 0.0


@inlined
def _whole_powers(pred: float, true: float, size: float, given: Given) -> Two:
    square = size * size
    return (square if given[2] > 2 else 1.0) * (square if given[2] == 2 or given[2] == 4 else size), 0.0


# numba keeps on disk only a loop that names its term.


@summing
def _sum_offsets(predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    _sum(_offsets, predicted, true, exponent, out)


@summing
def _sum_relative(predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    _sum(_relative, predicted, true, exponent, out)


@summing
def _sum_symmetric(predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    _sum(_symmetric, predicted, true, exponent, out)


@summing
def _sum_scale(predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    _sum(_scale, predicted, true, exponent, out)


@summing
def _sum_log_cosh(predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    _sum(_log_cosh, predicted, true, exponent, out)


@summing
def _sum_squared_log(predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    _sum(_squared_log, predicted, true, exponent, out)


@summing
def _sum_powers(predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    _sum(_powers, predicted, true, exponent, out)


@summing
def _sum_whole_powers(predicted: np.ndarray, true: np.ndarray, exponent: float, out: np.ndarray) -> None:
    _sum(_whole_powers, predicted, true, exponent, out)


_LOOPS = {"symmetric": _sum_symmetric, "scale": _sum_scale, "log_cosh": _sum_log_cosh, "squared_log": _sum_squared_log}
