"""Logarithms and exponentials in float64 that a numba loop can take in vectors, which it cannot with the C library's.

Each is a short series after a reduction of the argument, and is right to about 14 digits.
"""

import math

import numpy as np

from torchmetrics_lite.kernels.jit import inlined

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first times any exponent is exact
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of sqrt(1 / 2)
_LEAST = 2.0**-1022
_ATANH = tuple(1 / odd for odd in range(17, 1, -2))
_EXP = tuple(1 / math.factorial(order) for order in range(11, 1, -1))


@inlined
def _log_near_one(ratio: float) -> float:
    """`log((1 + r) / (1 - r))` for r up to 0.172."""
    square, series = ratio * ratio, 0.0
    for factor in _ATANH:
        series = series * square + factor
    return 2 * (ratio + ratio * square * series)


@inlined
def _split(x: float) -> tuple[float, float]:
    """A positive number as a power of two and a factor near 1."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF) >> 52
    return np.float64(np.int32(twos)), np.int64(bits - (twos << 52)).view(np.float64)


@inlined
def log(x: float) -> float:
    """NaN unless x is a positive, normal number."""
    twos, factor = _split(x)
    logarithm = twos * (_LN2_HIGH + _LN2_LOW) + _log_near_one((factor - 1) / (factor + 1))
    return logarithm if (x >= _LEAST) & (x < math.inf) else math.nan


@inlined
def log1p(x: float) -> float:
    """For x from 0 on. NaN and inf give themselves."""
    twos, factor = _split(1 + x)
    excess = factor - 1 if twos else x
    return twos * (_LN2_HIGH + _LN2_LOW) + _log_near_one(excess / (excess + 2)) if x < math.inf else x


@inlined
def _exp_parts(x: float) -> tuple[float, float]:
    """`exp(x)` as `scale * (1 + excess)`, for x within 708 of 0."""
    twos = np.rint(x * (1 / math.log(2)))
    rest, series = (x - twos * _LN2_HIGH) - twos * _LN2_LOW, 0.0
    for factor in _EXP:
        series = series * rest + factor
    return np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64), rest + rest * rest * series


@inlined
def exp(x: float) -> float:
    """For x up to 708. It never gives less than 3e-308."""
    scale, excess = _exp_parts(max(x, -708.0))
    return scale + scale * excess


@inlined
def expm1(x: float) -> float:
    """For x from 0 to 708."""
    scale, excess = _exp_parts(x)
    return scale * excess + (scale - 1)


@inlined
def power(x: float, exponent: float) -> float:
    """For x from 0 on and an exponent from 1 on. Near the ends of the range of floats it gives 0 and inf too early."""
    logarithm = exponent * log(max(x, _LEAST))
    scale, excess = _exp_parts(max(min(logarithm, 708.0), -708.0))
    return 0.0 if logarithm <= -708 else scale + scale * excess if logarithm < 708 else math.inf
