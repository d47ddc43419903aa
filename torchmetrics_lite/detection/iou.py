"""The mean IoU of matched pairs of boxes."""

from typing import Any

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.detection.statistic import StoredBoxes
from torchmetrics_lite.devices import send
from torchmetrics_lite.inputs import number, one_of
from torchmetrics_lite.kernels.boxes.matching import paired_iou
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.notices import Gaps
from torchmetrics_lite.results import has_nan
from torchmetrics_lite.signatures import BoxMetric, declared

__all__ = ["IntersectionOverUnion"]


class IntersectionOverUnion(BoxMetric):
    """The mean IoU over pairs of a prediction and a true box, as {"iou": value}; NaN if there is no pair.

    Within an image the two boxes that overlap most are paired, then the best two of the rest, and so on until one side
    runs out. Boxes left over do not count. Scores are not needed.

    Args:
        iou_threshold: pairs with a lower IoU do not count. By default all do, even those that do not overlap.
        class_metrics: adds "iou/cl_N" for each class N, over the pairs whose true box is of that class.
        respect_labels: whether only boxes of one class can be paired.

    >>> boxes = [{"boxes": [[0, 0, 10, 10], [20, 20, 30, 30]], "labels": [0, 0]}]
    >>> IntersectionOverUnion()(boxes, boxes)
    {'iou': tensor(1., dtype=torch.float64)}
    """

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
        self.iou_threshold = None if iou_threshold is None else number("iou_threshold", iou_threshold, 0, 1)
        self.class_metrics = one_of("class_metrics", class_metrics, (False, True))
        self.respect_labels = one_of("respect_labels", respect_labels, (False, True))

    def _gaps(self, statistic: StoredBoxes, value: Any) -> Gaps:
        if not has_nan(value):
            return {}
        return {
            "nan": "no detection is paired with a true box, at all or of some class, so that mean is NaN. Check the "
            "labels, and `iou_threshold`."
        }

    @declared
    def compute(self, *, sync: bool | None = None) -> dict[str, Tensor]:  # type: ignore[empty-body]
        """The value over all images since the last reset, of all ranks unless `sync` is False. It changes no state."""

    def formula(self, statistic: StoredBoxes) -> dict[str, Tensor]:
        scene = statistic.scene()
        grouped = scene if self.respect_labels else scene.pooled()
        found, true = grouped.sides
        iou = paired_iou(grouped.by_group, found, true, self.iou_threshold or 0.0)
        result = {"iou": iou.nanmean()}
        if self.class_metrics:
            counts = scene.true.label.bincount(minlength=len(scene.classes)).tolist()
            by_class = iou[scene.true.label.argsort(stable=True)].split(counts)
            result |= {f"iou/cl_{c}": part.nanmean() for c, part in zip(scene.classes.tolist(), by_class, strict=False)}
        return {key: send(value, statistic.device) for key, value in result.items()}
