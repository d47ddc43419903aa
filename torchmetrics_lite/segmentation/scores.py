"""Dice and IoU."""

from typing import Any, ClassVar, Literal, get_args

import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.classification.task import AVERAGES, Average
from torchmetrics_lite.core.notices import Gaps, listed
from torchmetrics_lite.core.results import has_nan
from torchmetrics_lite.core.statistic import options_of
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.metric import CheckedOptions
from torchmetrics_lite.plots.values import names_in
from torchmetrics_lite.segmentation.overlaps import Overlaps, SampleOverlaps, read
from torchmetrics_lite.signatures.bases import PairMetric
from torchmetrics_lite.tensors.inputs import check_state_size, integer, one_of

__all__ = ["DiceScore", "MeanIoU"]

InputFormat = Literal["one-hot", "index", "mixed"]
Aggregation = Literal["samplewise", "global"]


class RegionOptions(CheckedOptions, total=False):
    """The keywords that `DiceScore` and `MeanIoU` take."""

    ignore_index: int | None
    from_logits: bool | None
    per_sample: bool


class RegionMetric(PairMetric):
    """A score of predicted against true regions.

    Inputs:
        preds: masks or float scores `[N, classes, ...]`, or labels `[N, ...]`. Of scores the best class is taken; with
            a single channel, probabilities above 0.5 or logits above 0. Against masks that overlap or leave pixels
            empty, scores of several classes are refused: pass masks, such as `logits > 0`.
        target: masks `[N, classes, ...]`, or labels `[N, ...]`.

    Args:
        num_classes: how many classes or channels there are, the background included.
        include_background: False leaves class 0 out, unless it is the only one.
        input_format: inputs of one shape are "one-hot" masks, or labels for "index". Where one side lacks the class
            dimension ("mixed"), any format will do.
        ignore_index: a target value whose pixels are left out. If it is a class, that has no score.
        from_logits: whether a single channel holds logits. By default it does if any score so far is outside [0, 1].
        per_sample: True keeps the samples apart, in order of arrival and of ranks, so that N comes first in the value.
    """

    higher_is_better: bool | None = True
    __jit_unused_properties__: ClassVar[list[str]] = [*PairMetric.__jit_unused_properties__, "per_sample"]
    _sample = {None: ('num_classes=3, input_format="index"', "[[[0, 1], [2, 2]]], [[[0, 1], [1, 2]]]")}

    def __init__(
        self,
        num_classes: int | None,
        include_background: bool,
        input_format: InputFormat,
        *,
        validate_args: bool = True,
        ignore_index: int | None = None,
        from_logits: bool | None = None,
        per_sample: bool = False,
        **kwargs: Any,
    ) -> None:
        if one_of("input_format", input_format, get_args(InputFormat)) == "index" or num_classes is not None:
            num_classes = integer("num_classes", num_classes, 1)
            check_state_size(
                7 * num_classes, f"`num_classes` {num_classes}", "Number the classes from 0, with no gaps."
            )
        statistic = (SampleOverlaps if one_of("per_sample", per_sample, (True, False)) else Overlaps)(
            task="multiclass",
            num_classes=num_classes,
            num_labels=None,
            ignore_index=None if ignore_index is None else integer("ignore_index", ignore_index),
            from_logits=one_of("from_logits", from_logits, (None, True, False)),
            include_background=one_of("include_background", include_background, (True, False)),
            input_format=input_format,
            validate_args=validate_args,
        )
        super().__init__(statistic, **kwargs)

    @property
    def per_sample(self) -> bool:
        """Whether each sample has a value of its own."""
        return isinstance(self._statistic, SampleOverlaps)

    def _plot(self, val: Any = None, ax: Any = None, labels: Any = None) -> tuple[Any, Any]:
        names_background = labels is not None and not self.include_background and len(labels) == self.num_classes != 1
        return super()._plot(val, ax, names_in(labels)[1:] if names_background else labels)

    def _of_each_sample(self, *inputs: Any) -> Tensor:
        """The value of each sample, for a function. It replaces the statistic, so the metric is of no further use."""
        self._statistic = SampleOverlaps(**options_of(self._statistic))
        return self.evaluate(*inputs)

    def _shown(self, by_class: Tensor) -> Tensor:
        """As in torchmetrics, the value of a lone class has no dimension, except in a function's table of samples."""
        shown = by_class if self.include_background or by_class.shape[-1] == 1 else by_class[..., 1:]
        return shown.squeeze(0) if shown.ndim == 1 else shown

    def _absent(self, totals: Totals, effect: str) -> Gaps:
        """The gaps in a value for each class: those classes that neither side has."""
        present = read(totals, "dice")[..., 1, :]
        lacking = torch.atleast_2d(present == 0).any(0).nonzero()[:, 0].tolist()
        if not (lacking := [label for label in lacking if label not in totals.skipped(present.shape[-1])]):
            return {}
        return {
            "absent": f"neither `preds` nor `target` has {listed('class', lacking)}, so each such value is {effect}."
        }

    def _why_nan(self) -> str:
        return "no pixel of either side is of a class that counts, so the value is NaN. Use more data."


class DiceScore(RegionMetric):
    """Twice the overlap of a predicted and a true region, over the sum of their sizes. It is the F1 score of pixels.

    A class that is on neither side of a sample has no score there, and the means leave it out.

    Returns:
        One number; `[classes]` with average=None, if several have a score.

    Args:
        average: "micro" pools the classes' pixels, "macro" averages their scores, "weighted" does so by the true
            pixels, and None gives them all.
        aggregation_level: "samplewise" gives the mean of the samples' values, and "global" pools all their pixels.

    >>> DiceScore(2, include_background=False, input_format="index")([[[0, 1], [1, 1]]], [[[0, 0], [0, 1]]])
    tensor(0.5000, dtype=torch.float64)
    """

    def __init__(
        self,
        num_classes: int,
        include_background: bool = True,
        average: Average = "macro",
        aggregation_level: Aggregation = "samplewise",
        input_format: InputFormat = "one-hot",
        **kwargs: Unpack[RegionOptions],
    ) -> None:
        super().__init__(integer("num_classes", num_classes, 1), include_background, input_format, **kwargs)
        self.average = one_of("average", average, AVERAGES)
        self.aggregation_level = one_of("aggregation_level", aggregation_level, get_args(Aggregation))
        if self.per_sample and aggregation_level == "global":
            raise ValueError('`per_sample` keeps the samples apart, so `aggregation_level` cannot be "global".')

    def formula(self, statistic: Totals) -> Tensor:
        if self.aggregation_level == "samplewise" and self.average in ("none", None):
            return self._shown(torch.div(*read(statistic, "dice").unbind(-2)))
        if self.aggregation_level == "samplewise":
            sums = read(statistic, "samples")
            return sums[..., ("macro", "micro", "weighted").index(self.average)] / sums[..., -1]
        hits, true, both = read(statistic, "pooled")
        if self.average == "micro":
            return 2 * hits.sum() / both.sum()
        dice = 2 * hits / both
        if self.average == "weighted":  # with predictions but no true pixel, it is 0
            return (dice * true / true.sum()).nansum() + 0 / both.sum()
        return dice.nanmean() if self.average == "macro" else self._shown(dice)

    def _gaps(self, totals: Totals, value: Tensor) -> Gaps:
        apart = self.average in ("none", None) and has_nan(value)
        return self._absent(totals, "NaN") if apart else super()._gaps(totals, value)


class MeanIoU(RegionMetric):
    """The mean of intersection over union, taken for each class of each sample that has it on either side.

    The mIoU of benchmarks such as Cityscapes pools all pixels first: that is `JaccardIndex`. As in torchmetrics, labels
    in two dimensions are one image.

    Returns:
        One number, or `[classes]` if it is `per_class` and several have a score.

    Args:
        num_classes: how many classes or channels there are, the background included. Masks and scores show that.
        per_class: whether each class gets its own mean over the samples. It is -1 for one that no sample has.
    """

    def __init__(
        self,
        num_classes: int | None = None,
        include_background: bool = True,
        per_class: bool = False,
        input_format: InputFormat = "one-hot",
        **kwargs: Unpack[RegionOptions],
    ) -> None:
        super().__init__(num_classes, include_background, input_format, **kwargs)
        self.per_class = one_of("per_class", per_class, (True, False))

    def formula(self, statistic: Totals) -> Tensor:
        sums = read(statistic, "iou")
        if self.per_class:
            return self._shown(torch.div(*sums.unbind(-2)).nan_to_num_(-1))
        return torch.div(*sums.sum(-1).unbind(-1))

    def _gaps(self, totals: Totals, value: Tensor) -> Gaps:
        apart = self.per_class and bool((value < 0).any())
        return self._absent(totals, "-1") if apart else super()._gaps(totals, value)
