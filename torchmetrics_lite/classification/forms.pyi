# Written by `make stubs`, from the classes. Do not edit.
from typing import Any, Literal

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.classification.areas import AUROC, AveragePrecision
from torchmetrics_lite.classification.confusion import ConfusionMatrix, Normalize
from torchmetrics_lite.classification.curves import PrecisionRecallCurve, ROC
from torchmetrics_lite.classification.scores import Accuracy, F1Score, FBetaScore, JaccardIndex, MultidimAverage, Precision, Recall, Specificity, StatScores
from torchmetrics_lite.classification.stores import Thresholds
from torchmetrics_lite.classification.task import Average
from torchmetrics_lite.metric import MetricOptions

__all__ = ['BinaryAUROC', 'BinaryAccuracy', 'BinaryAveragePrecision', 'BinaryConfusionMatrix', 'BinaryF1Score', 'BinaryFBetaScore', 'BinaryJaccardIndex', 'BinaryPrecision', 'BinaryPrecisionRecallCurve', 'BinaryROC', 'BinaryRecall', 'BinarySpecificity', 'BinaryStatScores', 'MulticlassAUROC', 'MulticlassAccuracy', 'MulticlassAveragePrecision', 'MulticlassConfusionMatrix', 'MulticlassF1Score', 'MulticlassFBetaScore', 'MulticlassJaccardIndex', 'MulticlassPrecision', 'MulticlassPrecisionRecallCurve', 'MulticlassROC', 'MulticlassRecall', 'MulticlassSpecificity', 'MulticlassStatScores', 'MultilabelAUROC', 'MultilabelAccuracy', 'MultilabelAveragePrecision', 'MultilabelConfusionMatrix', 'MultilabelF1Score', 'MultilabelFBetaScore', 'MultilabelJaccardIndex', 'MultilabelPrecision', 'MultilabelPrecisionRecallCurve', 'MultilabelROC', 'MultilabelRecall', 'MultilabelSpecificity', 'MultilabelStatScores']

class BinaryAUROC(AUROC):
    """`AUROC` for a binary task.

    The chance that a positive outranks a negative, ties counting half; NaN unless there are both.

    Inputs:
        binary: float scores `preds`, probabilities or logits, and `target` of one shape, `[N, ...]`.

    Returns:
        One number; `[classes]` or `[labels]` with average=None.
    """
    def __init__(self, max_fpr: float | None = None, thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryAccuracy(Accuracy):
    """`Accuracy` for a binary task.

    The share of predictions that are right; NaN with no samples. A class's own accuracy is its recall.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, threshold: float = 0.5, multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryAveragePrecision(AveragePrecision):
    """`AveragePrecision` for a binary task.

    The step-wise area under the precision-recall curve; NaN with no positives. Its macro mean is mAP.

    Inputs:
        binary: float scores `preds`, probabilities or logits, and `target` of one shape, `[N, ...]`.

    Returns:
        One number; `[classes]` or `[labels]` with average=None.
    """
    def __init__(self, thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryConfusionMatrix(ConfusionMatrix):
    """`ConfusionMatrix` for a binary task.

    Counts of each true class against each predicted one.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        `[2, 2]`, `[classes, classes]` or `[labels, 2, 2]`.
    """
    def __init__(self, threshold: float = 0.5, ignore_index: int | None = None, normalize: Normalize = None, validate_args: bool = True, *, rows: Literal['true', 'predicted'] = 'true', from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryF1Score(F1Score):
    """`F1Score` for a binary task.

    2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, threshold: float = 0.5, multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryFBetaScore(FBetaScore):
    """`FBetaScore` for a binary task.

    (1 + b²) P R / (b² P + R) for precision P and recall R.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, beta: float, threshold: float = 0.5, multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryJaccardIndex(JaccardIndex):
    """`JaccardIndex` for a binary task.

    TP / (TP + FP + FN): intersection over union. Its macro mean is segmentation's mIoU.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, threshold: float = 0.5, ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryPrecision(Precision):
    """`Precision` for a binary task.

    TP / (TP + FP): the share of positive predictions that are right.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, threshold: float = 0.5, multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryPrecisionRecallCurve(PrecisionRecallCurve):
    """`PrecisionRecallCurve` for a binary task.

    (precision, recall, thresholds), with thresholds ascending and a last point (1, 0) that has none.

    A score counts as positive at a threshold that it reaches. What is 0/0 is NaN.

    Inputs:
        binary: float scores `preds`, probabilities or logits, and `target` of one shape, `[N, ...]`.

    Returns:
        Three tensors `[points]`. With several classes, the exact form gives three lists of such, and the binned one
        `[classes, points]` twice and the thresholds.
    """
    def __init__(self, thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryROC(ROC):
    """`ROC` for a binary task.

    (false positive rate, true positive rate, thresholds), with thresholds descending.

    The exact form starts at (0, 0), which is given the threshold 1.

    Inputs:
        binary: float scores `preds`, probabilities or logits, and `target` of one shape, `[N, ...]`.

    Returns:
        Three tensors `[points]`. With several classes, the exact form gives three lists of such, and the binned one
        `[classes, points]` twice and the thresholds.
    """
    def __init__(self, thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryRecall(Recall):
    """`Recall` for a binary task.

    TP / (TP + FN): the share of positives that are found.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, threshold: float = 0.5, multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinarySpecificity(Specificity):
    """`Specificity` for a binary task.

    TN / (TN + FP): the share of negatives that are recognised.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, threshold: float = 0.5, multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class BinaryStatScores(StatScores):
    """`StatScores` for a binary task.

    True positives, false positives, true negatives, false negatives and support.

    Inputs:
        binary: `preds` and `target` of one shape, `[N, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        `[5]`; `[classes, 5]` or `[labels, 5]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, threshold: float = 0.5, multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassAUROC(AUROC):
    """`AUROC` for a multiclass task.

    The chance that a positive outranks a negative, ties counting half; NaN unless there are both.

    Inputs:
        multiclass: the scores `preds` `[N, num_classes, ...]`, and the labels `target` `[N, ...]`. Each class is ranked
            against the rest.

    Returns:
        One number; `[classes]` or `[labels]` with average=None.
    """
    def __init__(self, num_classes: int | None, average: Average = 'macro', thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassAccuracy(Accuracy):
    """`Accuracy` for a multiclass task.

    The share of predictions that are right; NaN with no samples. A class's own accuracy is its recall.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_classes: int | None = None, top_k: int | None = 1, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassAveragePrecision(AveragePrecision):
    """`AveragePrecision` for a multiclass task.

    The step-wise area under the precision-recall curve; NaN with no positives. Its macro mean is mAP.

    Inputs:
        multiclass: the scores `preds` `[N, num_classes, ...]`, and the labels `target` `[N, ...]`. Each class is ranked
            against the rest.

    Returns:
        One number; `[classes]` or `[labels]` with average=None.
    """
    def __init__(self, num_classes: int | None, average: Average = 'macro', thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassConfusionMatrix(ConfusionMatrix):
    """`ConfusionMatrix` for a multiclass task.

    Counts of each true class against each predicted one.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        `[2, 2]`, `[classes, classes]` or `[labels, 2, 2]`.
    """
    def __init__(self, num_classes: int | None, ignore_index: int | None = None, normalize: Normalize = None, validate_args: bool = True, *, rows: Literal['true', 'predicted'] = 'true', from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassF1Score(F1Score):
    """`F1Score` for a multiclass task.

    2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_classes: int | None = None, top_k: int | None = 1, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassFBetaScore(FBetaScore):
    """`FBetaScore` for a multiclass task.

    (1 + b²) P R / (b² P + R) for precision P and recall R.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, beta: float, num_classes: int | None = None, top_k: int | None = 1, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassJaccardIndex(JaccardIndex):
    """`JaccardIndex` for a multiclass task.

    TP / (TP + FP + FN): intersection over union. Its macro mean is segmentation's mIoU.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_classes: int | None, average: Average = 'macro', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassPrecision(Precision):
    """`Precision` for a multiclass task.

    TP / (TP + FP): the share of positive predictions that are right.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_classes: int | None = None, top_k: int | None = 1, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassPrecisionRecallCurve(PrecisionRecallCurve):
    """`PrecisionRecallCurve` for a multiclass task.

    (precision, recall, thresholds), with thresholds ascending and a last point (1, 0) that has none.

    A score counts as positive at a threshold that it reaches. What is 0/0 is NaN.

    Inputs:
        multiclass: the scores `preds` `[N, num_classes, ...]`, and the labels `target` `[N, ...]`. Each class is ranked
            against the rest.

    Returns:
        Three tensors `[points]`. With several classes, the exact form gives three lists of such, and the binned one
        `[classes, points]` twice and the thresholds.
    """
    def __init__(self, num_classes: int | None, thresholds: Thresholds = None, average: Average = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassROC(ROC):
    """`ROC` for a multiclass task.

    (false positive rate, true positive rate, thresholds), with thresholds descending.

    The exact form starts at (0, 0), which is given the threshold 1.

    Inputs:
        multiclass: the scores `preds` `[N, num_classes, ...]`, and the labels `target` `[N, ...]`. Each class is ranked
            against the rest.

    Returns:
        Three tensors `[points]`. With several classes, the exact form gives three lists of such, and the binned one
        `[classes, points]` twice and the thresholds.
    """
    def __init__(self, num_classes: int | None, thresholds: Thresholds = None, average: Average = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassRecall(Recall):
    """`Recall` for a multiclass task.

    TP / (TP + FN): the share of positives that are found.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_classes: int | None = None, top_k: int | None = 1, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassSpecificity(Specificity):
    """`Specificity` for a multiclass task.

    TN / (TN + FP): the share of negatives that are recognised.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_classes: int | None = None, top_k: int | None = 1, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MulticlassStatScores(StatScores):
    """`StatScores` for a multiclass task.

    True positives, false positives, true negatives, false negatives and support.

    Inputs:
        multiclass: the labels `target` `[N, ...]`, and as `preds` the scores `[N, num_classes, ...]` or labels.

    Returns:
        `[5]`; `[classes, 5]` or `[labels, 5]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_classes: int | None = None, top_k: int | None = 1, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelAUROC(AUROC):
    """`AUROC` for a multilabel task.

    The chance that a positive outranks a negative, ties counting half; NaN unless there are both.

    Inputs:
        multilabel: float scores `preds`, probabilities or logits, and `target`, both `[N, num_labels, ...]`.

    Returns:
        One number; `[classes]` or `[labels]` with average=None.
    """
    def __init__(self, num_labels: int | None, average: Average = 'macro', thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelAccuracy(Accuracy):
    """`Accuracy` for a multilabel task.

    The share of predictions that are right; NaN with no samples. A class's own accuracy is its recall.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_labels: int | None, threshold: float = 0.5, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelAveragePrecision(AveragePrecision):
    """`AveragePrecision` for a multilabel task.

    The step-wise area under the precision-recall curve; NaN with no positives. Its macro mean is mAP.

    Inputs:
        multilabel: float scores `preds`, probabilities or logits, and `target`, both `[N, num_labels, ...]`.

    Returns:
        One number; `[classes]` or `[labels]` with average=None.
    """
    def __init__(self, num_labels: int | None, average: Average = 'macro', thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelConfusionMatrix(ConfusionMatrix):
    """`ConfusionMatrix` for a multilabel task.

    Counts of each true class against each predicted one.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        `[2, 2]`, `[classes, classes]` or `[labels, 2, 2]`.
    """
    def __init__(self, num_labels: int | None, threshold: float = 0.5, ignore_index: int | None = None, normalize: Normalize = None, validate_args: bool = True, *, rows: Literal['true', 'predicted'] = 'true', from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelF1Score(F1Score):
    """`F1Score` for a multilabel task.

    2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_labels: int | None, threshold: float = 0.5, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelFBetaScore(FBetaScore):
    """`FBetaScore` for a multilabel task.

    (1 + b²) P R / (b² P + R) for precision P and recall R.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, beta: float, num_labels: int | None, threshold: float = 0.5, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelJaccardIndex(JaccardIndex):
    """`JaccardIndex` for a multilabel task.

    TP / (TP + FP + FN): intersection over union. Its macro mean is segmentation's mIoU.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_labels: int | None, threshold: float = 0.5, average: Average = 'macro', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelPrecision(Precision):
    """`Precision` for a multilabel task.

    TP / (TP + FP): the share of positive predictions that are right.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_labels: int | None, threshold: float = 0.5, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelPrecisionRecallCurve(PrecisionRecallCurve):
    """`PrecisionRecallCurve` for a multilabel task.

    (precision, recall, thresholds), with thresholds ascending and a last point (1, 0) that has none.

    A score counts as positive at a threshold that it reaches. What is 0/0 is NaN.

    Inputs:
        multilabel: float scores `preds`, probabilities or logits, and `target`, both `[N, num_labels, ...]`.

    Returns:
        Three tensors `[points]`. With several classes, the exact form gives three lists of such, and the binned one
        `[classes, points]` twice and the thresholds.
    """
    def __init__(self, num_labels: int | None, thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelROC(ROC):
    """`ROC` for a multilabel task.

    (false positive rate, true positive rate, thresholds), with thresholds descending.

    The exact form starts at (0, 0), which is given the threshold 1.

    Inputs:
        multilabel: float scores `preds`, probabilities or logits, and `target`, both `[N, num_labels, ...]`.

    Returns:
        Three tensors `[points]`. With several classes, the exact form gives three lists of such, and the binned one
        `[classes, points]` twice and the thresholds.
    """
    def __init__(self, num_labels: int | None, thresholds: Thresholds = None, ignore_index: int | None = None, validate_args: bool = True, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelRecall(Recall):
    """`Recall` for a multilabel task.

    TP / (TP + FN): the share of positives that are found.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_labels: int | None, threshold: float = 0.5, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelSpecificity(Specificity):
    """`Specificity` for a multilabel task.

    TN / (TN + FP): the share of negatives that are recognised.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        One number; `[classes]` or `[labels]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_labels: int | None, threshold: float = 0.5, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...

class MultilabelStatScores(StatScores):
    """`StatScores` for a multilabel task.

    True positives, false positives, true negatives, false negatives and support.

    Inputs:
        multilabel: `preds` and `target`, both `[N, num_labels, ...]`. `preds` holds 0 and 1, probabilities or logits.

    Returns:
        `[5]`; `[classes, 5]` or `[labels, 5]` with average=None. If it is samplewise, N comes first.
    """
    def __init__(self, num_labels: int | None, threshold: float = 0.5, average: Average = 'macro', multidim_average: MultidimAverage = 'global', ignore_index: int | None = None, validate_args: bool = True, zero_division: float = 0, *, from_logits: bool | None = None, **kwargs: Unpack[MetricOptions]) -> None: ...
