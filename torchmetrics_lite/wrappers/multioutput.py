"""One copy of a metric for each output."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchmetrics_lite.core.columns import Arguments
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.tensors.inputs import as_tensor, integer, one_of
from torchmetrics_lite.wrappers.abstract import Dealer, checked, stacked


class MultioutputWrapper(Dealer):
    """A metric's value for each output, `[num_outputs, ...]`, from inputs `[N, ..., num_outputs]`.

    A `sample_weight` may lack the dimension of the outputs, and then serves them all.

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
        tensors = {
            key: as_tensor(v, "an input") for key, v in given.items() if isinstance(v, Tensor | np.ndarray | list)
        }
        weight, outputs = tensors.get("sample_weight"), len(self.metrics)
        whole = set()  # the inputs that serve all outputs
        if weight is not None and weight.ndim < min(t.ndim for t in tensors.values() if t is not weight):
            whole.add("sample_weight")
        for key, tensor in tensors.items():
            has_outputs = -tensor.ndim <= self.output_dim < tensor.ndim and tensor.shape[self.output_dim] == outputs
            if key not in whole and not has_outputs:
                raise ValueError(
                    f"MultioutputWrapper: an input has the shape {tuple(tensor.shape)}, but needs `num_outputs` "
                    f"{outputs} at `output_dim` {self.output_dim}."
                )
        for output in range(outputs):
            own = {key: t if key in whole else t.narrow(self.output_dim, output, 1) for key, t in tensors.items()}
            own = _without_nan(own) if self.remove_nans else own
            if self.squeeze_outputs:
                own = {key: t if key in whole else t.squeeze(self.output_dim) for key, t in own.items()}
            own = {**given, **own}
            yield [own[place] for place in range(len(args))], {name: own[name] for name in kwargs}

    def _join(self, values: list[Any], step: Step | None) -> Any:
        return stacked(values)


def _without_nan(tensors: dict[Any, Tensor]) -> dict[Any, Tensor]:
    marks = [
        t.isnan().flatten(1).any(1) if t.ndim > 1 else t.isnan() for t in tensors.values() if t.is_floating_point()
    ]
    if len({len(tensor) for tensor in tensors.values()}) > 1:
        shapes = [tuple(tensor.shape) for tensor in tensors.values()]
        raise ValueError(
            f"MultioutputWrapper: the inputs must have equally many samples, but an output's are {shapes}."
        )
    if not any(mark.any() for mark in marks):
        return tensors
    good = ~torch.stack([mark.cpu() for mark in marks]).any(0)
    return {key: tensor[good] for key, tensor in tensors.items()}
