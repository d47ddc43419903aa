"""Every row of one table against every row of another, with no `[N, M, D]` temporary in either direction."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from torchmetrics_lite.core.results import as_chosen
from torchmetrics_lite.kernels.sums.rows import lengths, unit_rows
from torchmetrics_lite.regression.distances import REDUCTIONS, Reduction
from torchmetrics_lite.tensors.arithmetic import divide
from torchmetrics_lite.tensors.devices import send, widen, without_autocast
from torchmetrics_lite.tensors.inputs import as_tensor, number, one_of

__all__ = [
    "pairwise_cosine_distance",
    "pairwise_cosine_similarity",
    "pairwise_euclidean_distance",
    "pairwise_linear_similarity",
    "pairwise_manhattan_distance",
    "pairwise_minkowski_distance",
]

F = TypeVar("F", bound=Callable[..., Any])

_ARGUMENTS = """Args:
        x: rows `[N, D]`. A NaN makes its own row or column of the result NaN.
        y: rows `[M, D]`; by default `x` itself.
        reduction: "mean" or "sum" over `y`, which gives `[N]`.
        zero_diagonal: whether the diagonal is set to 0. As in torchmetrics, by default it is if there is no `y`.

    >>>"""


def _with_arguments(function: F) -> F:
    function.__doc__ = function.__doc__ and function.__doc__.replace(">>>", _ARGUMENTS, 1)
    return function


@_with_arguments
def pairwise_cosine_similarity(
    x: Any, y: Any = None, reduction: Reduction = None, zero_diagonal: bool | None = None
) -> Tensor:
    """`[N, M]` cosines; 0 where either row is zero.

    >>> pairwise_cosine_similarity([[1, 0]], [[2, 0], [0, 3]])
    tensor([[1., 0.]], dtype=torch.float64)
    """
    return _pairwise(_cosines, x, y, reduction, zero_diagonal)


@_with_arguments
def pairwise_cosine_distance(
    x: Any, y: Any = None, reduction: Reduction = None, zero_diagonal: bool | None = None
) -> Tensor:
    """`[N, M]` of one less the cosine similarity.

    >>> pairwise_cosine_distance([[1, 0]], [[2, 0], [0, 3]])
    tensor([[0., 1.]], dtype=torch.float64)
    """
    return _pairwise(lambda x, y: 1 - _cosines(x, y), x, y, reduction, zero_diagonal)


@_with_arguments
def pairwise_euclidean_distance(
    x: Any, y: Any = None, reduction: Reduction = None, zero_diagonal: bool | None = None
) -> Tensor:
    """`[N, M]` Euclidean distances, accurate however far the rows are from the origin.

    >>> pairwise_euclidean_distance([[1e12, 0]], [[1e12 + 3, 4]])
    tensor([[5.]], dtype=torch.float64)
    """
    return _pairwise(_Euclidean.apply, x, y, reduction, zero_diagonal)


@_with_arguments
def pairwise_manhattan_distance(
    x: Any, y: Any = None, reduction: Reduction = None, zero_diagonal: bool | None = None
) -> Tensor:
    """`[N, M]` sums of absolute differences.

    >>> pairwise_manhattan_distance([[1, 0]], [[2, 0], [0, 3]])
    tensor([[1., 4.]], dtype=torch.float64)
    """
    return _pairwise(partial(_cdist, exponent=1), x, y, reduction, zero_diagonal)


@_with_arguments
def pairwise_minkowski_distance(
    x: Any, y: Any = None, exponent: float = 2, reduction: Reduction = None, zero_diagonal: bool | None = None
) -> Tensor:
    """`[N, M]` of `sum(abs(x - y) ** p) ** (1 / p)`. The `exponent` p is 1 or more; inf gives the greatest difference.

    >>> pairwise_minkowski_distance([[0, 0, 0]], [[3, 4, 5]], exponent=3)
    tensor([[6.0000]], dtype=torch.float64)
    """
    power = number("exponent", exponent, 1, math.inf)
    if power == 2:
        return pairwise_euclidean_distance(x, y, reduction, zero_diagonal)
    measure = partial(_cdist if power in (1, math.inf) else _minkowski, exponent=power)
    return _pairwise(measure, x, y, reduction, zero_diagonal)


@_with_arguments
def pairwise_linear_similarity(
    x: Any, y: Any = None, reduction: Reduction = None, zero_diagonal: bool | None = None
) -> Tensor:
    """`[N, M]` dot products.

    >>> pairwise_linear_similarity([[1, 2]], [[2, 0], [1, 3]])
    tensor([[2., 7.]], dtype=torch.float64)
    """
    return _pairwise(lambda x, y: x @ y.T, x, y, reduction, zero_diagonal)


def _pairwise(
    measure: Callable[[Tensor, Tensor], Tensor], x: Any, y: Any, reduction: Reduction, zero_diagonal: bool | None
) -> Tensor:
    one_of("reduction", reduction, REDUCTIONS)
    first = widen(as_tensor(x, "x", sharded=True))
    second = first if y is None else widen(send(as_tensor(y, "y", sharded=True), first.device))
    if first.ndim != 2 or second.ndim != 2 or first.shape[1] != second.shape[1]:
        raise ValueError(f"`x` and `y` must be (N, D) and (M, D), got {tuple(first.shape)} and {tuple(second.shape)}.")
    with without_autocast(first.device):
        matrix = measure(first, second)
    if zero_diagonal or (zero_diagonal is None and y is None):
        matrix = matrix.clone() if matrix.requires_grad else matrix
        matrix.diagonal().zero_()
    if reduction in ("none", None):
        return as_chosen(matrix)
    return as_chosen(matrix.mean(1) if reduction == "mean" else matrix.sum(1))


def _cosines(x: Tensor, y: Tensor) -> Tensor:
    return (unit_rows(x) @ unit_rows(y).T).clamp_(-1, 1)


def _cdist(x: Tensor, y: Tensor, exponent: float) -> Tensor:
    # On CUDA the gradient of cdist takes [rows, M, D], so there it is given a few rows at a time.
    rows = len(x) if x.is_cpu else 2**25 // max(y.numel(), 1)
    tiles = [torch.cdist(tile, y, p=exponent) for tile in x.split(max(rows, 1))]
    return tiles[0] if len(tiles) == 1 else torch.cat(tiles)


def _minkowski(x: Tensor, y: Tensor, exponent: float) -> Tensor:
    """Pairs whose powers have left the range of floats are measured again, in units of their greatest difference."""
    distances = _cdist(x, y, exponent)
    least = (torch.finfo(x.dtype).tiny / torch.finfo(x.dtype).eps) ** (1 / exponent)
    doubtful = (distances < least).logical_or_(distances == math.inf).nonzero()
    distances = distances.clone() if distances.requires_grad else distances
    for pairs in doubtful.split(max(2**18 // x.shape[1], 1)) if x.shape[1] else ():
        rows, columns = pairs.unbind(1)
        gaps = x[rows] - y[columns]
        unit = gaps.detach().abs().amax(1).nan_to_num_(1, 1).clamp_(min=torch.finfo(x.dtype).tiny)
        distances[rows, columns] = torch.linalg.vector_norm(gaps / unit[:, None], exponent, 1) * unit
    return distances


def _centred(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    centre = y.detach().nan_to_num(0, 0, 0).sum(0) / max(len(y), 1)
    return x - centre, y - centre


class _Euclidean(torch.autograd.Function):
    """|x|² + |y|² - 2xy is a fast matrix product, but cancels where the distance is small beside the lengths.

    Centring makes the lengths small. The pairs that would still lose more than four digits of float64, or two of
    float32, are measured directly.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        near_x, near_y = _centred(x, y)
        x_squares, y_squares = near_x.square().sum(1, keepdim=True), near_y.square().sum(1)
        distances = torch.addmm(y_squares, near_x, near_y.T, alpha=-2).add_(x_squares)
        # Where a distance is that small, the two lengths are alike, so one of them is a good enough scale.
        share, least = (2e-4, 1e-290) if x.dtype == torch.float64 else (2e-2, 1e-30)
        trusted = (distances > (share * x_squares).clamp(min=least)).logical_and_(distances < torch.inf)
        distances.sqrt_()
        for pairs in trusted.logical_not_().nonzero().split(max(2**18 // max(x.shape[1], 1), 1)):
            rows, columns = pairs.unbind(1)
            distances[rows, columns] = lengths(x[rows] - y[columns], 1)
        ctx.save_for_backward(x, y, distances)
        return distances

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, y, distances = ctx.saved_tensors
        x, y = _centred(x, y)
        pull = divide(gradient, distances, 0)
        with without_autocast(x.device):
            return pull.sum(1, keepdim=True) * x - pull @ y, pull.sum(0)[:, None] * y - pull.T @ x
