# Written by `make stubs`, from the classes. Do not edit.
from typing import Any, Literal

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.regression.distances import Reduction
from torchmetrics_lite.signatures import Data

__all__ = ['cosine_distance', 'cosine_similarity', 'euclidean_distance', 'l0_norm', 'l1_norm', 'l1_penalty', 'l2_norm', 'l2_penalty', 'manhattan_distance', 'mean_absolute_error', 'mean_squared_error', 'r2_score', 'root_mean_squared_error', 'sparsity']

def cosine_distance(preds: Data, target: Data, reduction: Reduction = 'mean', *, validate_args: bool = True, sample_weight: Data | None = None, **kwargs: Unpack[MetricOptions]) -> Tensor:
    """The mean over rows of one less the cosine similarity, in [0, 2]. It has no triangle inequality.

    Inputs:
        preds: vectors along the last dimension of one shape, `[..., D]`.
        target: vectors along the last dimension of one shape, `[..., D]`.

    Returns:
        One number, or `[rows]` with the reduction "none".
    """

def cosine_similarity(preds: Data, target: Data, reduction: Reduction = 'sum', *, validate_args: bool = True, sample_weight: Data | None = None, **kwargs: Unpack[MetricOptions]) -> Tensor:
    """The cosine of the angle between rows, in [-1, 1]; 0 where either is zero. As in torchmetrics, it sums them.

    Inputs:
        preds: vectors along the last dimension of one shape, `[..., D]`.
        target: vectors along the last dimension of one shape, `[..., D]`.

    Returns:
        One number, or `[rows]` with the reduction "none".
    """

def euclidean_distance(preds: Data, target: Data, reduction: Reduction = 'mean', *, validate_args: bool = True, sample_weight: Data | None = None, **kwargs: Unpack[MetricOptions]) -> Tensor:
    """The mean over rows of `sqrt(sum((preds - target) ** 2))`.

    Inputs:
        preds: vectors along the last dimension of one shape, `[..., D]`.
        target: vectors along the last dimension of one shape, `[..., D]`.

    Returns:
        One number, or `[rows]` with the reduction "none".
    """

from torchmetrics_lite.regression.norms import l0_norm as l0_norm
from torchmetrics_lite.regression.norms import l1_norm as l1_norm
from torchmetrics_lite.regression.norms import l1_penalty as l1_penalty
from torchmetrics_lite.regression.norms import l2_norm as l2_norm
from torchmetrics_lite.regression.norms import l2_penalty as l2_penalty
def manhattan_distance(preds: Data, target: Data, reduction: Reduction = 'mean', *, validate_args: bool = True, sample_weight: Data | None = None, **kwargs: Unpack[MetricOptions]) -> Tensor:
    """The mean over rows of `sum(abs(preds - target))`.

    Inputs:
        preds: vectors along the last dimension of one shape, `[..., D]`.
        target: vectors along the last dimension of one shape, `[..., D]`.

    Returns:
        One number, or `[rows]` with the reduction "none".
    """

def mean_absolute_error(preds: Data, target: Data, num_outputs: int = 1, *, validate_args: bool = True, sample_weight: Data | None = None, **kwargs: Unpack[MetricOptions]) -> Tensor:
    """The mean of `abs(preds - target)`: over all elements, or with `num_outputs` for each column.

    Inputs:
        preds: real numbers of one shape; with `num_outputs`, `[N, num_outputs]`.
        target: real numbers of one shape; with `num_outputs`, `[N, num_outputs]`.

    Returns:
        One number, or `[num_outputs]`.
    """

def mean_squared_error(preds: Data, target: Data, squared: bool = True, num_outputs: int = 1, *, validate_args: bool = True, sample_weight: Data | None = None, **kwargs: Unpack[MetricOptions]) -> Tensor:
    """The mean of `(preds - target) ** 2`: over all elements, or with `num_outputs` for each column.

    Inputs:
        preds: real numbers of one shape; with `num_outputs`, `[N, num_outputs]`.
        target: real numbers of one shape; with `num_outputs`, `[N, num_outputs]`.

    Returns:
        One number, or `[num_outputs]`.
    """

def r2_score(preds: Data, target: Data, adjusted: int = 0, multioutput: Literal['raw_values', 'uniform_average', 'variance_weighted'] = 'uniform_average', *, validate_args: bool = True, sample_weight: Data | None = None, **kwargs: Unpack[MetricOptions]) -> Tensor:
    """One less the squared errors over the target's squared deviations.

    A constant target gives 1 if it is predicted exactly and else 0. Fewer than two samples give NaN.

    Inputs:
        preds: real numbers, both `[N]` or both `[N, outputs]`.
        target: real numbers, both `[N]` or both `[N, outputs]`.

    Returns:
        One number, or `[outputs]` for "raw_values".
    """

def root_mean_squared_error(preds: Data, target: Data, num_outputs: int = 1, *, validate_args: bool = True, sample_weight: Data | None = None, **kwargs: Unpack[MetricOptions]) -> Tensor:
    """The square root of the mean squared error.

    Inputs:
        preds: real numbers of one shape; with `num_outputs`, `[N, num_outputs]`.
        target: real numbers of one shape; with `num_outputs`, `[N, num_outputs]`.

    Returns:
        One number, or `[num_outputs]`.
    """

from torchmetrics_lite.regression.norms import sparsity as sparsity