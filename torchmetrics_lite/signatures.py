"""The arguments and results of built-in metrics, as an editor and a type checker see them."""

from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from types import FunctionType
from typing import Any, TypeVar

import numpy.typing as npt
from torch import Tensor

from torchmetrics_lite.metric import Metric

__all__ = ["BoxMetric", "Data", "PairMetric", "declared"]

F = TypeVar("F", bound=Callable[..., Any])

Data = Tensor | npt.ArrayLike
Images = Sequence[Mapping[str, Any]]


def declared(stub: F) -> F:
    """`Metric`'s method of that name, with the signature and the docstring of a stub. It adds nothing to a call."""
    general = getattr(Metric, stub.__name__)
    method = update_wrapper(FunctionType(general.__code__, general.__globals__), stub)
    method.__doc__ = stub.__doc__ or general.__doc__
    return method  # type: ignore[return-value]


class PairMetric(Metric):
    """A metric of predictions and targets.

    Args:
        validate_args: False leaves bad samples out with one warning, instead of raising.
        sample_weight: a weight for each sample, `[N]`, or for each element. 0 leaves it out.
    """

    full_state_update = False

    @declared
    def update(self, preds: Data, target: Data, sample_weight: Data | None = None) -> None:
        """Add a batch, in the shapes that the class describes. `sample_weight` has one for each sample or element."""

    @declared
    def compute(self, *, sync: bool | None = None) -> Tensor:  # type: ignore[empty-body]
        """The value over all data since the last reset, of all ranks unless `sync` is False. It changes no state."""


class BoxMetric(Metric):
    """A metric of detections.

    Inputs:
        preds: a dict for each image, with "boxes" `[n, 4]`, "scores" `[n]` and "labels" `[n]`.
        target: likewise, with "boxes" and "labels", and perhaps "iscrowd", "area", "difficult" (for VOC) and
            "image_id". An image seen twice under one id counts once.

    Args:
        box_format: "xyxy", "xywh" or "cxcywh", in pixels.
        validate_args: False leaves bad boxes out with one warning, instead of raising.
    """

    full_state_update = False

    @declared
    def update(self, preds: Images, target: Images) -> None:
        """Add a batch: for each image, a dict of detections and one of true boxes."""
