"""The paths by which pickles of earlier releases name what has moved since."""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

_ROOT = "torchmetrics_lite"
_TASKS = ("Binary", "Multiclass", "Multilabel")
_COUNTS = "Accuracy ConfusionMatrix F1Score FBetaScore JaccardIndex Precision Recall Specificity StatScores"
_AGGREGATORS = "CatMetric MaxMetric MeanMetric MinMetric RunningMean RunningSum SumMetric"
_CURVES = "AUROC AveragePrecision PrecisionRecallCurve ROC"

# A former module, the present one, and the names that went from the one to the other.
MOVED = [
    ("aggregation", "aggregation.metrics", [*_AGGREGATORS.split()]),
    ("aggregation", "aggregation.values", ["Collected", "Values"]),
    ("classification.count_forms", "classification", [task + name for task in _TASKS for name in _COUNTS.split()]),
    ("classification.curve_forms", "classification", [task + name for task in _TASKS for name in _CURVES.split()]),
    ("compat.aggregator", "aggregation.base", ["BaseAggregator"]),
    ("detection.run_lengths", "detection.inputs.run_lengths", ["_unpickle"]),
    ("fields", "core.fields", ["Fault", "Max", "Min", "Moments", "Rows", "Sum"]),
    ("wrappers", "wrappers.classwise", ["ClasswiseWrapper"]),
]


def install() -> None:
    """Let `pickle` and `torch.load` find each name under its former path. Call it once the package is imported."""
    for former, present, names in MOVED:
        former, present = f"{_ROOT}.{former}", f"{_ROOT}.{present}"
        if former not in sys.modules:
            sys.modules[former] = module = ModuleType(former)
            vars(module).update(__spec__=ModuleSpec(former, None), __getattr__=partial(_moved, present, names))
        if present in sys.modules:  # the others are imported at first use, and their pickles were never safe to load
            moved = {name: _moved(present, names, name) for name in names}
            vars(sys.modules[former]).update(moved)
            torch.serialization.add_safe_globals([(item, f"{former}.{name}") for name, item in moved.items()])


def _moved(present: str, names: list[str], name: str) -> Any:
    if name not in names:
        raise AttributeError(name)
    return getattr(import_module(present), name)
