"""The mean IoU, and its variants, of matched pairs of boxes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.core.notices import Gaps
from torchmetrics_lite.core.results import has_nan
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.detection.ops.iou_variants import complete_box_iou, distance_box_iou, generalized_box_iou
from torchmetrics_lite.detection.statistic import StoredBoxes, StoredBoxMetric, scene_of
from torchmetrics_lite.kernels.boxes.candidates import Side
from torchmetrics_lite.kernels.boxes.pairing import paired_by, paired_iou
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.signatures.bases import declared
from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.tensors.inputs import number, one_of


class MeanOverlap(StoredBoxMetric):
    """The mean of a measure of overlap, over the pairs that are best by that measure.

    Args:
        iou_threshold: pairs with a lower value do not count. By default all do, even those that do not overlap.
        class_metrics: adds the key with "/cl_N" for each class N, over the pairs whose true box is of that class.
        respect_labels: whether only boxes of one class can be paired.
    """

    _key: str
    _lowest: float  # that the measure can be
    _measure: Callable[..., Tensor]  # with the arguments of `box_iou`
    higher_is_better = True

    def __init__(
        self,
        box_format: str = "xyxy",
        iou_threshold: float | None = None,
        class_metrics: bool = False,
        respect_labels: bool = True,
        *,
        validate_args: bool = True,
        **kwargs: Unpack[MetricOptions],
    ) -> None:
        super().__init__(StoredBoxes(box_format, scored=False, validate_args=validate_args), **kwargs)
        self.iou_threshold = None if iou_threshold is None else number("iou_threshold", iou_threshold, self._lowest, 1)
        self.class_metrics = one_of("class_metrics", class_metrics, (False, True))
        self.respect_labels = one_of("respect_labels", respect_labels, (False, True))

    def _gaps(self, totals: Totals, value: Any) -> Gaps:
        if not has_nan(value):
            return {}
        return {
            "nan": "no detection is paired with a true box, at all or of some class, so that mean is NaN. Check the "
            "labels, and `iou_threshold`."
        }

    @declared
    def compute(self, *, sync: bool | None = None) -> dict[str, Tensor]:  # type: ignore[empty-body]
        """The value over all images since the last reset, of all ranks unless `sync` is False. It changes no state."""

    def formula(self, statistic: Totals) -> dict[str, Tensor]:
        scene = scene_of(statistic)
        grouped = scene if self.respect_labels else scene.pooled()
        overlap = self._paired(grouped.by_group, *grouped.sides)
        result = {self._key: overlap.nanmean()}
        if self.class_metrics:
            counts = scene.true.label.bincount(minlength=len(scene.classes)).tolist()
            by_class = overlap[scene.true.label.argsort(stable=True)].split(counts)
            for label, part in zip(scene.classes.tolist(), by_class, strict=False):
                result[f"{self._key}/cl_{label}"] = part.nanmean()
        return {key: send(value, statistic.device) for key, value in result.items()}

    def _paired(self, order: Tensor, found: Side, true: Side) -> Tensor:
        least = -math.inf if self.iou_threshold is None else self.iou_threshold
        return paired_by(partial(self._measure, aligned=True), order, found, true, least)


class IntersectionOverUnion(MeanOverlap):
    """The mean IoU over pairs of a prediction and a true box, as {"iou": value}; NaN if there is no pair.

    Within an image the two boxes that overlap most are paired, then the best two of the rest, and so on until one side
    runs out. Boxes left over do not count. Scores are not needed.

    >>> boxes = [{"boxes": [[0, 0, 10, 10], [20, 20, 30, 30]], "labels": [0, 0]}]
    >>> IntersectionOverUnion()(boxes, boxes)
    {'iou': tensor(1., dtype=torch.float64)}
    """

    _key, _lowest = "iou", 0

    def _paired(self, order: Tensor, found: Side, true: Side) -> Tensor:
        return paired_iou(order, found, true, self.iou_threshold or 0.0)


class GeneralizedIntersectionOverUnion(MeanOverlap):
    """The mean `generalized_box_iou` over pairs of a prediction and a true box, as {"giou": value}, from -1 to 1.

    Boxes are paired as in `IntersectionOverUnion`, but by this measure. The value is NaN if there is no pair.

    >>> preds, target = [{"boxes": [[30, 0, 40, 10]], "labels": [0]}], [{"boxes": [[0, 0, 10, 10]], "labels": [0]}]
    >>> GeneralizedIntersectionOverUnion()(preds, target)
    {'giou': tensor(-0.5000, dtype=torch.float64)}
    """

    _key, _lowest, _measure = "giou", -1, staticmethod(generalized_box_iou)


class DistanceIntersectionOverUnion(MeanOverlap):
    """The mean `distance_box_iou` over pairs of a prediction and a true box, as {"diou": value}, from -1 to 1.

    Boxes are paired as in `IntersectionOverUnion`, but by this measure. The value is NaN if there is no pair.

    >>> preds, target = [{"boxes": [[10, 0, 20, 10]], "labels": [0]}], [{"boxes": [[0, 0, 10, 10]], "labels": [0]}]
    >>> DistanceIntersectionOverUnion()(preds, target)
    {'diou': tensor(-0.2000, dtype=torch.float64)}
    """

    _key, _lowest, _measure = "diou", -1, staticmethod(distance_box_iou)


class CompleteIntersectionOverUnion(MeanOverlap):
    """The mean `complete_box_iou` over pairs of a prediction and a true box, as {"ciou": value}, from -1.5 to 1.

    Boxes are paired as in `IntersectionOverUnion`, but by this measure. The value is NaN if there is no pair.

    >>> preds, target = [{"boxes": [[0, 0, 10, 6]], "labels": [0]}], [{"boxes": [[0, 0, 10, 10]], "labels": [0]}]
    >>> CompleteIntersectionOverUnion()(preds, target)
    {'ciou': tensor(0.5786, dtype=torch.float64)}
    """

    _key, _lowest, _measure = "ciou", -1.5, staticmethod(complete_box_iou)
