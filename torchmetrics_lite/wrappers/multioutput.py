"""One copy of a metric for each output."""

import copy
from collections.abc import Iterator, Mapping, Sequence, Sized
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchmetrics_lite.compat.own_methods import handler_of
from torchmetrics_lite.core.columns import Arguments
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.tensors.inputs import as_tensor, integer, is_masked, one_of
from torchmetrics_lite.wrappers.abstract import Dealer, checked
from torchmetrics_lite.wrappers.values import stacked


class MultioutputWrapper(Dealer):
    """A metric's value for each output, `[num_outputs, ...]`, from inputs `[N, ..., num_outputs]`.

    A weight may lack the dimension of the outputs, and then serves them all.

    Args:
        base_metric: the metric to copy.
        num_outputs: the size of that dimension.
        output_dim: where the inputs have it.
        remove_nans: whether an output leaves out the samples in which it has a NaN. This makes a GPU wait.
        squeeze_outputs: False leaves the dimension in each copy's inputs, with the size 1.

    >>> from torchmetrics_lite import MeanAbsoluteError
    >>> MultioutputWrapper(MeanAbsoluteError(), 2)(torch.zeros(2, 2), torch.tensor([[1, torch.nan], [3, 5]]))
    tensor([2., 5.], dtype=torch.float64)
    """

    def __init__(
        self,
        base_metric: nn.Module,
        num_outputs: int,
        output_dim: int = -1,
        remove_nans: bool = True,
        squeeze_outputs: bool = True,
    ) -> None:
        super().__init__()
        self.higher_is_better = checked(self, "base_metric", base_metric).higher_is_better
        self.metrics = nn.ModuleList(copy.deepcopy(base_metric) for _ in range(integer("num_outputs", num_outputs, 1)))
        self.output_dim = integer("output_dim", output_dim)
        self.remove_nans = one_of("remove_nans", remove_nans, (True, False))
        self.squeeze_outputs = one_of("squeeze_outputs", squeeze_outputs, (True, False))

    def _wrapped_metrics(self) -> Sequence[Any]:
        return [*self.metrics]

    def _deal(self, *args: Any, **kwargs: Any) -> Iterator[Arguments]:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        tensors, masks, outputs, dim = {}, {}, len(self.metrics), self.output_dim
        for key, value in given.items():
            if is_masked(value):
                masked = np.ma.array(value)
                value, masks["mask", key] = masked.data, as_tensor(masked.mask, "a mask")
            if _has_samples(value):
                tensors[key] = as_tensor(value, "an input")
        whole = self._shared_weights(tensors)
        for tensor in [t for key, t in tensors.items() if key not in whole] or [torch.empty(())]:
            if not -tensor.ndim <= dim < tensor.ndim or tensor.shape[dim] != outputs:
                raise ValueError(
                    f"MultioutputWrapper: an input has the shape {tuple(tensor.shape)}, but needs `num_outputs` "
                    f"{outputs} at `output_dim` {dim}."
                )
        whole |= {("mask", key) for key in whole}
        for output in range(outputs):
            own = {key: t if key in whole else t.select(dim, output) for key, t in {**tensors, **masks}.items()}
            own = _without_nan(own) if self.remove_nans else own
            if not self.squeeze_outputs:
                own = {key: t if key in whole else t.unsqueeze(dim) for key, t in own.items()}
            masked_again: dict[Any, Any] = {
                key: np.ma.array(own[key].numpy(), mask=own[mask, key].numpy()) for mask, key in masks
            }
            own = {**given, **own, **masked_again}
            yield [own[place] for place in range(len(args))], {name: own[name] for name in kwargs}

    def _shared_weights(self, tensors: dict[Any, Tensor]) -> set[Any]:
        """The keys of the weights that serve all outputs: those with fewer dimensions than any other input."""
        names = dict(enumerate(handler_of(self.metrics[0])._update_keywords() or ()))
        weights = {key for key in tensors if "weight" in str(names.get(key, key))}
        fewest = min((tensor.ndim for key, tensor in tensors.items() if key not in weights), default=0)
        return {key for key in weights if tensors[key].ndim < fewest}

    def _join(self, values: list[Any], step: Step | None) -> Any:
        return stacked(values)


def _has_samples(value: Any) -> bool:
    """Whether it is data in any form, and not an option or a number that serves all outputs."""
    if not isinstance(value, Sequence | Mapping) or isinstance(value, str):
        return getattr(value, "ndim", isinstance(value, Sized) and not isinstance(value, str)) > 0
    if isinstance(value, Mapping):
        return any(getattr(item, "ndim", 0) for item in value.values())
    return not value or isinstance(value[0], Number) or hasattr(value[0], "ndim") or _has_samples(value[0])


def _without_nan(tensors: dict[Any, Tensor]) -> dict[Any, Tensor]:
    marks = [
        t.isnan().flatten(1).any(1) if t.ndim > 1 else t.isnan() for t in tensors.values() if t.is_floating_point()
    ]
    if len({tensor.shape[:1] for tensor in tensors.values()}) > 1:
        shapes = [tuple(tensor.shape) for tensor in tensors.values()]
        raise ValueError(
            f"MultioutputWrapper: the inputs must have equally many samples, but an output's are {shapes}."
        )
    if not any(mark.any() for mark in marks):
        return tensors
    good = ~torch.stack([mark.cpu() for mark in marks]).any(0)
    return {key: tensor[good] for key, tensor in tensors.items()}
