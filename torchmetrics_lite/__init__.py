"""Evaluation metrics for PyTorch, with torchmetrics' interface."""

from torchmetrics_lite import (
    aggregation,
    classification,
    detection,
    distributed,
    functional,
    integrations,
    regression,
    utilities,
    wrappers,
)
from torchmetrics_lite.aggregation import (
    CatMetric,
    MaxMetric,
    MeanMetric,
    MinMetric,
    RunningMean,
    RunningSum,
    SumMetric,
)
from torchmetrics_lite.classification import (
    AUROC,
    ROC,
    Accuracy,
    AveragePrecision,
    ConfusionMatrix,
    F1Score,
    FBetaScore,
    JaccardIndex,
    Precision,
    PrecisionRecallCurve,
    Recall,
    Specificity,
    StatScores,
)
from torchmetrics_lite.collections import MetricCollection
from torchmetrics_lite.compat import namings as _namings  # noqa: F401
from torchmetrics_lite.compat import paths as _paths
from torchmetrics_lite.fields import Fault, Max, Min, Moments, Rows, Sum
from torchmetrics_lite.metric import Metric
from torchmetrics_lite.regression import (
    CosineDistance,
    CosineSimilarity,
    EuclideanDistance,
    ManhattanDistance,
    MeanAbsoluteError,
    MeanSquaredError,
    R2Score,
    RootMeanSquaredError,
)
from torchmetrics_lite.results import flatten, set_result_dtype
from torchmetrics_lite.statistic import Statistic
from torchmetrics_lite.wrappers import (
    BootStrapper,
    ClasswiseWrapper,
    MetricTracker,
    MinMaxMetric,
    MultioutputWrapper,
    MultitaskWrapper,
)

_paths.install()

__version__ = "0.1.0"

__all__ = [
    "AUROC",
    "ROC",
    "Accuracy",
    "AveragePrecision",
    "BootStrapper",
    "CatMetric",
    "ClasswiseWrapper",
    "ConfusionMatrix",
    "CosineDistance",
    "CosineSimilarity",
    "EuclideanDistance",
    "F1Score",
    "FBetaScore",
    "Fault",
    "JaccardIndex",
    "ManhattanDistance",
    "Max",
    "MaxMetric",
    "MeanAbsoluteError",
    "MeanMetric",
    "MeanSquaredError",
    "Metric",
    "MetricCollection",
    "MetricTracker",
    "Min",
    "MinMaxMetric",
    "MinMetric",
    "Moments",
    "MultioutputWrapper",
    "MultitaskWrapper",
    "Precision",
    "PrecisionRecallCurve",
    "R2Score",
    "Recall",
    "RootMeanSquaredError",
    "Rows",
    "RunningMean",
    "RunningSum",
    "Specificity",
    "StatScores",
    "Statistic",
    "Sum",
    "SumMetric",
    "aggregation",
    "classification",
    "detection",
    "distributed",
    "flatten",
    "functional",
    "integrations",
    "regression",
    "set_result_dtype",
    "utilities",
    "wrappers",
]
