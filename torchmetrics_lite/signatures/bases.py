"""The arguments and results of built-in metrics, as an editor and a type checker see them."""

from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from types import FunctionType
from typing import Any, ClassVar, TypeVar

import numpy.typing as npt
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.metric import Metric, MetricOptions
from torchmetrics_lite.signatures import docstrings

F = TypeVar("F", bound=Callable[..., Any])

Data = Tensor | npt.ArrayLike
Images = Sequence[Mapping[str, Any]]


def declared(stub: F, general: Any = Metric) -> F:
    """The method of that name of a `general` class, with the signature and the docstring of a stub, at no cost."""
    inherited = getattr(general, stub.__name__)
    method = update_wrapper(FunctionType(inherited.__code__, inherited.__globals__), stub)
    method.__doc__ = stub.__doc__ or inherited.__doc__
    return method  # type: ignore[return-value]


def by_name(
    callee: str, positional: Sequence[str], required: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments of a call to a function that is made at run time. torch.compile can follow this."""
    if len(args) > len(positional):
        raise TypeError(f"{callee}() takes at most {len(positional)} positional arguments, got {len(args)}.")
    given = dict(zip(positional, args, strict=False))
    for name in kwargs:
        if name in given:
            raise TypeError(f"{callee}() got multiple values for the argument {name!r}.")
    given.update(kwargs)
    for name in required:
        if name not in given:
            raise TypeError(f"{callee}() is missing the required argument {name!r}.")
    return given


class Documented(Metric):
    """The base of built-in metrics, whose docstrings are put together from those of their bases."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if is_ours(cls):
            docstrings.put_together(cls)

    def __init__(self, statistic: Statistic | None = None, **kwargs: Unpack[MetricOptions]) -> None:
        # A user's base may come between this class and `Metric`, and knows no statistic. So that goes around it.
        vars(self)["_given_statistic"] = statistic
        super().__init__(**kwargs)


class PairMetric(Documented):
    """A metric of predictions and targets.

    Args:
        validate_args: False leaves bad samples out with one warning, instead of raising.
        sample_weight: a weight for each sample, `[N]`, or for each element. 0 leaves it out.
    """

    full_state_update = False

    _fixed_task: ClassVar[str | None] = None  # of a Binary*, Multiclass* or Multilabel* form
    # For each of those: the function's first options, where torchmetrics has them in another order than the class's.
    _function_order: ClassVar[dict[str | None, str]] = {}
    _outputs_inferred: ClassVar[bool] = False  # whether the function takes `num_outputs` from the inputs
    _sample_options: ClassVar[str] = ""  # what an example needs beyond those of `_sample`

    @declared
    def update(self, preds: Data, target: Data, sample_weight: Data | None = None) -> None:
        """Add a batch, in the shapes that the class describes. `sample_weight` has one for each sample or element."""

    @declared
    def compute(self, *, sync: bool | None = None) -> Tensor:  # type: ignore[empty-body]
        """The value over all data since the last reset, of all ranks unless `sync` is False. It changes no state."""


class BoxMetric(Documented):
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
