"""The helpers of `torchmetrics.utilities` that subclasses of `Metric` use."""

import logging
import os
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from torchmetrics_lite.core.results import as_chosen
from torchmetrics_lite.distributed.groups import in_a_process_group, rank_and_size
from torchmetrics_lite.distributed.wire import gather_tensors
from torchmetrics_lite.tensors.inputs import one_of

__all__ = [
    "TorchMetricsUserError",
    "TorchMetricsUserWarning",
    "auc",
    "class_reduce",
    "dim_zero_cat",
    "dim_zero_max",
    "dim_zero_mean",
    "dim_zero_min",
    "dim_zero_sum",
    "gather_all_tensors",
    "rank_zero_debug",
    "rank_zero_info",
    "rank_zero_only",
    "rank_zero_warn",
    "reduce",
    "select_topk",
    "to_categorical",
    "to_onehot",
]

P = ParamSpec("P")
T = TypeVar("T")

_LOG = logging.getLogger("torchmetrics_lite")


class TorchMetricsUserError(RuntimeError):
    """A metric's methods were called in an order that makes no sense, such as `sync` twice."""


class TorchMetricsUserWarning(UserWarning):
    """A category for the warnings of your own metrics."""


def dim_zero_cat(x: Tensor | Sequence[Tensor]) -> Tensor:
    """A list `x` of tensors `[n, ...]` or scalars, joined along the first dimension. A tensor stays as it is.

    A "cat" state is a list in one process and a tensor once it is synchronised, so `compute` reads it through this.

    >>> dim_zero_cat([torch.tensor(1), torch.tensor([2, 3])])
    tensor([1, 2, 3])
    """
    if isinstance(x, Tensor):
        return x
    if not x:
        raise ValueError("No samples to concatenate: the list is empty. Call update() first.")
    return torch.cat([piece if piece.ndim else piece[None] for piece in x])


def dim_zero_sum(x: Tensor) -> Tensor:
    """The sum of `x` `[n, ...]` over its first dimension.

    >>> dim_zero_sum(torch.tensor([[1, 5], [3, 2]]))
    tensor([4, 7])
    """
    return x.sum(0)


def dim_zero_mean(x: Tensor) -> Tensor:
    """The mean of `x` `[n, ...]` over its first dimension.

    >>> dim_zero_mean(torch.tensor([[1.0, 5], [3, 2]]))
    tensor([2.0000, 3.5000])
    """
    return x.mean(0) if x.is_floating_point() or x.is_complex() else x.sum(0) / len(x)


def dim_zero_max(x: Tensor) -> Tensor:
    """The maximum of `x` `[n, ...]` over its first dimension.

    >>> dim_zero_max(torch.tensor([[1, 5], [3, 2]]))
    tensor([3, 5])
    """
    return x.amax(0)


def dim_zero_min(x: Tensor) -> Tensor:
    """The minimum of `x` `[n, ...]` over its first dimension.

    >>> dim_zero_min(torch.tensor([[1, 5], [3, 2]]))
    tensor([1, 2])
    """
    return x.amin(0)


def gather_all_tensors(result: Tensor, group: Any = None) -> list[Tensor]:
    """The `result` of each rank of the `group`, in two collective calls. Their shapes and types may differ.

    This rank's is the very tensor that it gave, so its gradient flows. Outside any group it is the only one.

    >>> gather_all_tensors(torch.ones(2))
    [tensor([1., 1.])]
    """
    rank, _ = rank_and_size(group)
    gathered = gather_tensors({"": result.detach()}, group)
    return [result if index == rank else one[""].to(result.device) for index, one in enumerate(gathered)]


def reduce(x: Tensor, reduction: Literal["elementwise_mean", "sum", "none"] | None) -> Tensor:
    """The mean or the sum of all elements of `x`, of any shape; or with the `reduction` "none", `x` itself.

    >>> reduce(torch.tensor([1.0, 2.0]), "elementwise_mean")
    tensor(1.5000)
    """
    one_of("reduction", reduction, ("elementwise_mean", "sum", "none", None))
    return x.mean() if reduction == "elementwise_mean" else x.sum() if reduction == "sum" else x


def class_reduce(
    num: Tensor,
    denom: Tensor,
    weights: Tensor,
    class_reduction: Literal["micro", "macro", "weighted", "none"] | None = "none",
) -> Tensor:
    """`num / denom`, each `[classes]`, with 0 for 0/0. `class_reduction` pools, averages, or averages by `weights`.

    >>> class_reduce(torch.tensor([1, 0]), torch.tensor([2, 0]), torch.tensor([3, 1]), "weighted")
    tensor(0.3750)
    """
    one_of("class_reduction", class_reduction, ("micro", "macro", "weighted", "none", None))
    ratios = num.sum() / denom.sum() if class_reduction == "micro" else num / denom
    ratios = ratios.masked_fill(ratios.isnan(), 0)
    if class_reduction == "weighted":
        return (ratios * weights).sum() / weights.sum()
    return ratios.mean() if class_reduction == "macro" else ratios


def auc(x: Tensor, y: Tensor, reorder: bool = False) -> Tensor:
    """The area under the points (`x`, `y`), each `[n]`, by trapezoids. `x` must rise or fall, unless you `reorder`.

    >>> auc(torch.tensor([0.0, 1, 3]), torch.tensor([0.0, 2, 2]))
    tensor(5.)
    """
    x, y = (torch.atleast_1d(values.detach().squeeze()) for values in (x, y))
    if x.ndim > 1 or x.shape != y.shape:
        raise ValueError(f"`x` and `y` must both have the shape (n,), got {tuple(x.shape)} and {tuple(y.shape)}.")
    if reorder:
        x, order = x.sort(stable=True)
        y = y[order]
    falls = bool((x[1:] < x[:-1]).any())
    if falls and (x[1:] > x[:-1]).any():
        raise ValueError("`x` neither rises nor falls throughout. Pass reorder=True to sort it.")
    area = torch.trapezoid(y, x)
    return as_chosen(-area if falls else area)


def select_topk(prob_tensor: Tensor, topk: int = 1, dim: int = 1) -> Tensor:
    """An int32 tensor of the shape of `prob_tensor`, with 1 at its `topk` greatest values along `dim`.

    >>> select_topk(torch.tensor([[0.1, 0.7, 0.2]]), topk=2)
    tensor([[0, 1, 1]], dtype=torch.int32)
    """
    best = prob_tensor.argmax(dim, keepdim=True) if topk == 1 else prob_tensor.topk(topk, dim).indices
    return torch.zeros_like(prob_tensor, dtype=torch.int32).scatter_(dim, best, 1)


def to_onehot(label_tensor: Tensor, num_classes: int | None = None) -> Tensor:
    """The labels `label_tensor` `[N, ...]` as a one-hot tensor `[N, num_classes, ...]` of their type.

    By default `num_classes` is one more than the greatest label.

    >>> to_onehot(torch.tensor([0, 2]))
    tensor([[1, 0, 0],
            [0, 0, 1]])
    """
    classes = int(label_tensor.max()) + 1 if num_classes is None else num_classes
    zeros = label_tensor.new_zeros(len(label_tensor), classes, *label_tensor.shape[1:])
    return zeros.scatter_(1, label_tensor.long().unsqueeze(1), 1)


def to_categorical(x: Tensor, argmax_dim: int = 1) -> Tensor:
    """The labels `[N, ...]` of the scores `x` `[N, classes, ...]`, whose classes are along `argmax_dim`.

    >>> to_categorical(torch.tensor([[0.2, 0.8], [0.9, 0.1]]))
    tensor([1, 0])
    """
    return x.argmax(argmax_dim)


def rank_zero_only(fn: Callable[P, T]) -> Callable[P, T | None]:
    """A decorator: `fn` runs on rank 0 alone, and elsewhere gives None. Before any process group, LOCAL_RANK decides.

    >>> rank_zero_only(abs)(-2)
    2
    """

    @wraps(fn)
    def on_rank_zero(*args: P.args, **kwargs: P.kwargs) -> T | None:
        rank = dist.get_rank() if in_a_process_group() else os.environ.get("LOCAL_RANK", 0)
        return fn(*args, **kwargs) if int(rank) == 0 else None

    return on_rank_zero


@rank_zero_only
def rank_zero_warn(message: Any, category: type[Warning] | None = None, stacklevel: int = 1, **kwargs: Any) -> None:
    """`warnings.warn(message, category, stacklevel)`, on rank 0 alone.

    >>> with warnings.catch_warnings(record=True):
    ...     rank_zero_warn("few samples")
    """
    warnings.warn(message, category, stacklevel + 2, **kwargs)


@rank_zero_only
def rank_zero_info(*args: Any, **kwargs: Any) -> None:
    """`logging`'s `info`, on rank 0 alone.

    >>> rank_zero_info("%d samples", 3)
    """
    _LOG.info(*args, **kwargs)


@rank_zero_only
def rank_zero_debug(*args: Any, **kwargs: Any) -> None:
    """`logging`'s `debug`, on rank 0 alone.

    >>> rank_zero_debug("%d samples", 3)
    """
    _LOG.debug(*args, **kwargs)
