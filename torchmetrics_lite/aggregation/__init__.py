"""The mean, sum, least and greatest of a stream of values, such as a running loss."""

from torchmetrics_lite.aggregation import theirs as _theirs  # noqa: F401
from torchmetrics_lite.aggregation.base import BaseAggregator
from torchmetrics_lite.aggregation.metrics import (
    CatMetric,
    MaxMetric,
    MeanMetric,
    MinMetric,
    RunningMean,
    RunningSum,
    SumMetric,
)

__all__ = [
    "BaseAggregator",
    "CatMetric",
    "MaxMetric",
    "MeanMetric",
    "MinMetric",
    "RunningMean",
    "RunningSum",
    "SumMetric",
]
