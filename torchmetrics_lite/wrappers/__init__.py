"""Metrics around other metrics, ours or torchmetrics'."""

from torchmetrics_lite.wrappers.abstract import WrapperMetric
from torchmetrics_lite.wrappers.bootstrapping import BootStrapper
from torchmetrics_lite.wrappers.classwise import ClasswiseWrapper
from torchmetrics_lite.wrappers.composition import CompositionalMetric
from torchmetrics_lite.wrappers.minmax import MinMaxMetric
from torchmetrics_lite.wrappers.multioutput import MultioutputWrapper
from torchmetrics_lite.wrappers.multitask import MultitaskWrapper
from torchmetrics_lite.wrappers.running import Running
from torchmetrics_lite.wrappers.tracker import MetricTracker

__all__ = [
    "BootStrapper",
    "ClasswiseWrapper",
    "CompositionalMetric",
    "MetricTracker",
    "MinMaxMetric",
    "MultioutputWrapper",
    "MultitaskWrapper",
    "Running",
    "WrapperMetric",
]
