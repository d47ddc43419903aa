"""The Binary*, Multiclass* and Multilabel* forms of curves and areas, with the arguments in torchmetrics' order."""

from typing_extensions import Unpack

from torchmetrics_lite.classification.areas import AUROC, AveragePrecision
from torchmetrics_lite.classification.curves import ROC, CurveMetric, PrecisionRecallCurve
from torchmetrics_lite.classification.stores import Thresholds
from torchmetrics_lite.classification.task import Average, TaskOptions

__all__ = [
    "BinaryAUROC",
    "BinaryAveragePrecision",
    "BinaryPrecisionRecallCurve",
    "BinaryROC",
    "MulticlassAUROC",
    "MulticlassAveragePrecision",
    "MulticlassPrecisionRecallCurve",
    "MulticlassROC",
    "MultilabelAUROC",
    "MultilabelAveragePrecision",
    "MultilabelPrecisionRecallCurve",
    "MultilabelROC",
]


class _Binary(CurveMetric):
    def __init__(
        self,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "binary", thresholds=thresholds, ignore_index=ignore_index, validate_args=validate_args, **kwargs
        )


class _MulticlassCurve(CurveMetric):
    def __init__(
        self,
        num_classes: int,
        thresholds: Thresholds = None,
        average: Average = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "multiclass",
            num_classes=num_classes,
            thresholds=thresholds,
            average=average,
            ignore_index=ignore_index,
            validate_args=validate_args,
            **kwargs,
        )


class _MultilabelCurve(CurveMetric):
    def __init__(
        self,
        num_labels: int,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "multilabel",
            num_labels=num_labels,
            thresholds=thresholds,
            ignore_index=ignore_index,
            validate_args=validate_args,
            **kwargs,
        )


class _MulticlassArea(CurveMetric):
    def __init__(
        self,
        num_classes: int,
        average: Average = "macro",
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "multiclass",
            num_classes=num_classes,
            average=average,
            thresholds=thresholds,
            ignore_index=ignore_index,
            validate_args=validate_args,
            **kwargs,
        )


class _MultilabelArea(CurveMetric):
    def __init__(
        self,
        num_labels: int,
        average: Average = "macro",
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "multilabel",
            num_labels=num_labels,
            average=average,
            thresholds=thresholds,
            ignore_index=ignore_index,
            validate_args=validate_args,
            **kwargs,
        )


class BinaryPrecisionRecallCurve(_Binary, PrecisionRecallCurve):
    """`PrecisionRecallCurve` for a binary task."""


class MulticlassPrecisionRecallCurve(_MulticlassCurve, PrecisionRecallCurve):
    """`PrecisionRecallCurve` for a multiclass task."""


class MultilabelPrecisionRecallCurve(_MultilabelCurve, PrecisionRecallCurve):
    """`PrecisionRecallCurve` for a multilabel task."""


class BinaryROC(_Binary, ROC):
    """`ROC` for a binary task."""


class MulticlassROC(_MulticlassCurve, ROC):
    """`ROC` for a multiclass task."""


class MultilabelROC(_MultilabelCurve, ROC):
    """`ROC` for a multilabel task."""


class BinaryAveragePrecision(_Binary, AveragePrecision):
    """`AveragePrecision` for a binary task."""


class MulticlassAveragePrecision(_MulticlassArea, AveragePrecision):
    """`AveragePrecision` for a multiclass task."""


class MultilabelAveragePrecision(_MultilabelArea, AveragePrecision):
    """`AveragePrecision` for a multilabel task."""


class BinaryAUROC(AUROC):
    """`AUROC` for a binary task."""

    def __init__(
        self,
        max_fpr: float | None = None,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "binary",
            max_fpr=max_fpr,
            thresholds=thresholds,
            ignore_index=ignore_index,
            validate_args=validate_args,
            **kwargs,
        )


class MulticlassAUROC(_MulticlassArea, AUROC):
    """`AUROC` for a multiclass task."""


class MultilabelAUROC(_MultilabelArea, AUROC):
    """`AUROC` for a multilabel task."""
