"""The Binary*, Multiclass* and Multilabel* forms: the task is fixed, and the arguments are in torchmetrics' order."""

from typing_extensions import Unpack

from torchmetrics_lite.classification.confusion import ConfusionMatrix, MatrixOptions, Normalize
from torchmetrics_lite.classification.scores import (
    Accuracy,
    CountScore,
    F1Score,
    FBetaScore,
    JaccardIndex,
    MultidimAverage,
    Precision,
    Recall,
    Specificity,
    StatScores,
)
from torchmetrics_lite.classification.task import Average, TaskOptions

__all__ = [
    "BinaryAccuracy",
    "BinaryConfusionMatrix",
    "BinaryF1Score",
    "BinaryFBetaScore",
    "BinaryJaccardIndex",
    "BinaryPrecision",
    "BinaryRecall",
    "BinarySpecificity",
    "BinaryStatScores",
    "MulticlassAccuracy",
    "MulticlassConfusionMatrix",
    "MulticlassF1Score",
    "MulticlassFBetaScore",
    "MulticlassJaccardIndex",
    "MulticlassPrecision",
    "MulticlassRecall",
    "MulticlassSpecificity",
    "MulticlassStatScores",
    "MultilabelAccuracy",
    "MultilabelConfusionMatrix",
    "MultilabelF1Score",
    "MultilabelFBetaScore",
    "MultilabelJaccardIndex",
    "MultilabelPrecision",
    "MultilabelRecall",
    "MultilabelSpecificity",
    "MultilabelStatScores",
]


class _Binary(CountScore):
    def __init__(
        self,
        threshold: float = 0.5,
        multidim_average: MultidimAverage = "global",
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "binary",
            threshold=threshold,
            multidim_average=multidim_average,
            ignore_index=ignore_index,
            validate_args=validate_args,
            zero_division=zero_division,
            **kwargs,
        )


class _Multiclass(CountScore):
    _may_omit_classes = True

    def __init__(
        self,
        num_classes: int | None = None,
        top_k: int = 1,
        average: Average = "macro",
        multidim_average: MultidimAverage = "global",
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "multiclass",
            num_classes=num_classes,
            top_k=top_k,
            average=average,
            multidim_average=multidim_average,
            ignore_index=ignore_index,
            validate_args=validate_args,
            zero_division=zero_division,
            **kwargs,
        )


class _Multilabel(CountScore):
    def __init__(
        self,
        num_labels: int,
        threshold: float = 0.5,
        average: Average = "macro",
        multidim_average: MultidimAverage = "global",
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "multilabel",
            num_labels=num_labels,
            threshold=threshold,
            average=average,
            multidim_average=multidim_average,
            ignore_index=ignore_index,
            validate_args=validate_args,
            zero_division=zero_division,
            **kwargs,
        )


class BinaryAccuracy(_Binary, Accuracy):
    """`Accuracy` for a binary task."""


class MulticlassAccuracy(_Multiclass, Accuracy):
    """`Accuracy` for a multiclass task."""


class MultilabelAccuracy(_Multilabel, Accuracy):
    """`Accuracy` for a multilabel task."""


class BinaryPrecision(_Binary, Precision):
    """`Precision` for a binary task."""


class MulticlassPrecision(_Multiclass, Precision):
    """`Precision` for a multiclass task."""


class MultilabelPrecision(_Multilabel, Precision):
    """`Precision` for a multilabel task."""


class BinaryRecall(_Binary, Recall):
    """`Recall` for a binary task."""


class MulticlassRecall(_Multiclass, Recall):
    """`Recall` for a multiclass task."""


class MultilabelRecall(_Multilabel, Recall):
    """`Recall` for a multilabel task."""


class BinaryF1Score(_Binary, F1Score):
    """`F1Score` for a binary task."""


class MulticlassF1Score(_Multiclass, F1Score):
    """`F1Score` for a multiclass task."""


class MultilabelF1Score(_Multilabel, F1Score):
    """`F1Score` for a multilabel task."""


class BinarySpecificity(_Binary, Specificity):
    """`Specificity` for a binary task."""


class MulticlassSpecificity(_Multiclass, Specificity):
    """`Specificity` for a multiclass task."""


class MultilabelSpecificity(_Multilabel, Specificity):
    """`Specificity` for a multilabel task."""


class BinaryStatScores(_Binary, StatScores):
    """`StatScores` for a binary task."""


class MulticlassStatScores(_Multiclass, StatScores):
    """`StatScores` for a multiclass task."""


class MultilabelStatScores(_Multilabel, StatScores):
    """`StatScores` for a multilabel task."""


class BinaryFBetaScore(_Binary, FBetaScore):
    """`FBetaScore` for a binary task."""

    def __init__(
        self,
        beta: float,
        threshold: float = 0.5,
        multidim_average: MultidimAverage = "global",
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        options = threshold, multidim_average, ignore_index, validate_args, zero_division
        super().__init__(*options, beta=beta, **kwargs)  # type: ignore[call-arg]


class MulticlassFBetaScore(_Multiclass, FBetaScore):
    """`FBetaScore` for a multiclass task."""

    def __init__(
        self,
        beta: float,
        num_classes: int | None = None,
        top_k: int = 1,
        average: Average = "macro",
        multidim_average: MultidimAverage = "global",
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        options = num_classes, top_k, average, multidim_average, ignore_index, validate_args, zero_division
        super().__init__(*options, beta=beta, **kwargs)  # type: ignore[call-arg]


class MultilabelFBetaScore(_Multilabel, FBetaScore):
    """`FBetaScore` for a multilabel task."""

    def __init__(
        self,
        beta: float,
        num_labels: int,
        threshold: float = 0.5,
        average: Average = "macro",
        multidim_average: MultidimAverage = "global",
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        options = num_labels, threshold, average, multidim_average, ignore_index, validate_args, zero_division
        super().__init__(*options, beta=beta, **kwargs)  # type: ignore[call-arg]


class BinaryJaccardIndex(JaccardIndex):
    """`JaccardIndex` for a binary task."""

    def __init__(
        self,
        threshold: float = 0.5,
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "binary",
            threshold=threshold,
            ignore_index=ignore_index,
            validate_args=validate_args,
            zero_division=zero_division,
            **kwargs,
        )


class MulticlassJaccardIndex(JaccardIndex):
    """`JaccardIndex` for a multiclass task."""

    def __init__(
        self,
        num_classes: int,
        average: Average = "macro",
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "multiclass",
            num_classes=num_classes,
            average=average,
            ignore_index=ignore_index,
            validate_args=validate_args,
            zero_division=zero_division,
            **kwargs,
        )


class MultilabelJaccardIndex(JaccardIndex):
    """`JaccardIndex` for a multilabel task."""

    def __init__(
        self,
        num_labels: int,
        threshold: float = 0.5,
        average: Average = "macro",
        ignore_index: int | None = None,
        validate_args: bool = True,
        zero_division: float = 0,
        **kwargs: Unpack[TaskOptions],
    ) -> None:
        super().__init__(
            "multilabel",
            num_labels=num_labels,
            threshold=threshold,
            average=average,
            ignore_index=ignore_index,
            validate_args=validate_args,
            zero_division=zero_division,
            **kwargs,
        )


class BinaryConfusionMatrix(ConfusionMatrix):
    """`ConfusionMatrix` for a binary task."""

    def __init__(
        self,
        threshold: float = 0.5,
        ignore_index: int | None = None,
        normalize: Normalize = None,
        validate_args: bool = True,
        **kwargs: Unpack[MatrixOptions],
    ) -> None:
        super().__init__(
            "binary",
            threshold=threshold,
            ignore_index=ignore_index,
            normalize=normalize,
            validate_args=validate_args,
            **kwargs,
        )


class MulticlassConfusionMatrix(ConfusionMatrix):
    """`ConfusionMatrix` for a multiclass task."""

    def __init__(
        self,
        num_classes: int,
        ignore_index: int | None = None,
        normalize: Normalize = None,
        validate_args: bool = True,
        **kwargs: Unpack[MatrixOptions],
    ) -> None:
        super().__init__(
            "multiclass",
            num_classes=num_classes,
            ignore_index=ignore_index,
            normalize=normalize,
            validate_args=validate_args,
            **kwargs,
        )


class MultilabelConfusionMatrix(ConfusionMatrix):
    """`ConfusionMatrix` for a multilabel task."""

    def __init__(
        self,
        num_labels: int,
        threshold: float = 0.5,
        ignore_index: int | None = None,
        normalize: Normalize = None,
        validate_args: bool = True,
        **kwargs: Unpack[MatrixOptions],
    ) -> None:
        super().__init__(
            "multilabel",
            num_labels=num_labels,
            threshold=threshold,
            ignore_index=ignore_index,
            normalize=normalize,
            validate_args=validate_args,
            **kwargs,
        )
