"""Saved wrappers, and metrics of a user's own, open in every later release. Their values are written out.

After adding a case, run this module to save it.
"""

import copy
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest
import torch

import torchmetrics_lite as tml
from tests.laws.table import assert_same, fed
from tests.promises import files
from tests.promises.own_metrics import Added, Doubled, Summary
from torchmetrics_lite.detection import RunLengthMasks
from torchmetrics_lite.integrations.transformers import ComputeMetrics
from torchmetrics_lite.saving.state_dict import FORMAT_VERSION


class Case(NamedTuple):
    make: Callable
    fill: Callable  # gives a new metric the data that is saved
    value: Any
    batch: tuple  # what is added after loading
    final_value: Any


def batches(*many):
    return lambda metric: fed(metric, *many)


def three_epochs(metric):
    for value in (3.0, 1.0, 2.0):
        metric.reset()
        fed(metric, (value,)).compute()


def unlike_resamples(metric):
    for resample, value in zip(metric.metrics, (1.0, 2.0, 3.0), strict=True):
        resample.update(value)


def tracker():
    """It saves the steps that are persistent, and loads into as many as it has."""
    error = tml.MeanAbsoluteError()
    error.persistent(True)
    steps = tml.MetricTracker(error)
    for _ in range(3):
        steps.increment()
    return steps


def three_steps(steps):
    for step, error in enumerate((3.0, 1.0, 2.0), 1):
        steps[step].update([error], [0.0])
    steps.best_metric()  # it keeps the values of the past steps


def tasks():
    errors = tml.MetricCollection({"mae": tml.MeanAbsoluteError(), "mse": tml.MeanSquaredError()})
    return tml.MultitaskWrapper({"spam": tml.Accuracy("binary"), "age": errors}, prefix="val/")


def squared_less_one(total):
    return total * total - 1


def untested(name, a, b):
    """A comparison's figures for too few samples."""
    figures = {"a": a, "b": b, "difference": b - a} | dict.fromkeys(("low", "high", "p", "p_adjusted"), torch.nan)
    return {f"{name}_{key}": figure for key, figure in figures.items()}


def columns():
    return tml.MultioutputWrapper(tml.MeanAbsoluteError(), 2)


SINGLES = batches(([1.0],), ([2.0],), ([4.0],))
COLUMNS = batches((torch.zeros(2, 2), torch.tensor([[1, torch.nan], [3, 5]])))
NEXT_ROW = torch.zeros(1, 2), torch.tensor([[5.0, 9]])

CASES = {
    "window": Case(
        lambda: tml.wrappers.Running(tml.MeanAbsoluteError(), 2),
        batches(([1.0], [0.0]), ([2.0], [0.0]), ([4.0], [0.0])),
        (2 + 4) / 2,
        ([8.0], [0.0]),
        (4 + 8) / 2,
    ),
    "window of added states": Case(
        lambda: tml.wrappers.Running(Added(), 2),
        SINGLES,
        {"total": 6, "seen": [2, 4]},
        ([8.0],),
        {"total": 12, "seen": [4, 8]},
    ),
    "running mean": Case(lambda: tml.RunningMean(2), SINGLES, (2 + 4) / 2, (8.0,), (4 + 8) / 2),
    "running sum": Case(lambda: tml.RunningSum(2), SINGLES, 2 + 4, (8.0,), 4 + 8),
    "extremes": Case(
        lambda: tml.MinMaxMetric(tml.MeanMetric()),
        three_epochs,
        {"raw": 2, "max": 3, "min": 1},
        (10.0,),
        {"raw": 6, "max": 6, "min": 1},
    ),
    "outputs": Case(columns, COLUMNS, [(1 + 3) / 2, 5], NEXT_ROW, [(1 + 3 + 5) / 3, (5 + 9) / 2]),
    "named outputs": Case(
        lambda: tml.ClasswiseWrapper(columns(), ["x", "y"], "e_"),
        COLUMNS,
        {"e_x": 2, "e_y": 5},
        NEXT_ROW,
        {"e_x": 3, "e_y": 7},
    ),
    "tasks": Case(
        tasks,
        batches(({"spam": [1, 0], "age": [30.0]}, {"spam": [1, 1], "age": [34.0]})),
        {"val/spam": 1 / 2, "val/age": {"mae": 4, "mse": 16}},
        ({"spam": [1], "age": [20.0]}, {"spam": [1], "age": [22.0]}),
        {"val/spam": 2 / 3, "val/age": {"mae": (4 + 2) / 2, "mse": (16 + 4) / 2}},
    ),
    "resamples": Case(
        lambda: tml.BootStrapper(tml.SumMetric(), 3, quantile=0.25, raw=True, sampling_strategy="multinomial"),
        unlike_resamples,
        {"mean": 2, "std": 1, "quantile": 1.5, "raw": [1, 2, 3]},
        ([10.0],),  # every resample draws a batch's only sample
        {"mean": 12, "std": 1, "quantile": 11.5, "raw": [11, 12, 13]},
    ),
    "comparison": Case(
        lambda: tml.Compare({"mean": tml.MeanMetric()}),
        lambda versus: versus.update([1.0, 2.0], [2.0, 6.0], by={"site": ["x", "x"]}),
        untested("mean", 1.5, 4) | untested("mean_site_x", 1.5, 4),
        ([6.0], [1.0]),
        untested("mean", 3, 3) | untested("mean_site_x", 1.5, 4),
    ),
    "arithmetic": Case(lambda: squared_less_one(tml.SumMetric()), SINGLES, 7 * 7 - 1, ([8.0],), 15 * 15 - 1),
    "steps": Case(tracker, three_steps, [3, 1, 2], ([6.0], [0.0]), [3, 1, (2 + 6) / 2]),
    "own wrapper": Case(lambda: Doubled(tml.SumMetric()), SINGLES, 14, ([8.0],), 30),
    "added states": Case(
        Added, SINGLES, {"total": 7, "seen": [1, 2, 4]}, ([8.0],), {"total": 15, "seen": [1, 2, 4, 8]}
    ),
    "own statistic": Case(
        lambda: Summary(2.0),
        batches(([1.0, 2.0],), ([3.0],)),
        {"total": 12, "least": 2, "greatest": 6, "rows": [2, 4, 6], "squared deviations": 4 + 0 + 4},
        ([4.0],),
        {"total": 20, "least": 2, "greatest": 8, "rows": [2, 4, 6, 8], "squared deviations": 9 + 1 + 1 + 9},
    ),
}
MASKS = torch.tensor([[[0, 1, 0], [1, 1, 0]], [[1, 0, 0], [0, 0, 1]]], dtype=torch.bool)


def value_of(metric):
    return metric.compute_all() if isinstance(metric, tml.MetricTracker) else metric.compute()


def saved_in(version):
    """Some hold a `ModuleList`, or a class of a user's, which `weights_only` does not allow."""
    return files.load(f"wrappers_v{version}", weights_only=False)


SAVED = [(name, version) for version in range(1, FORMAT_VERSION + 1) for name in saved_in(version)]


@pytest.mark.parametrize(("name", "version"), SAVED)
def test_it_opens_and_goes_on(name, version):
    case, saved = CASES[name], saved_in(version)[name]
    loaded, model = case.make(), files.model_of(case.make())
    loaded.load_state_dict(saved["state_dict"])
    model.load_state_dict(saved["in a model"])
    for metric in (loaded, model["m"], saved["pickle"]):
        assert_same(value_of(metric), case.value)
        assert_same(value_of(fed(metric, case.batch)), case.final_value)


def test_every_wrapper_has_a_fixture():
    exported = [getattr(module, name) for module in (tml, tml.wrappers, tml.aggregation) for name in module.__all__]
    wrappers = {cls for cls in exported if inspect.isclass(cls) and issubclass(cls, tml.wrappers.WrapperMetric)}
    wrappers |= {getattr(tml.wrappers, name) for name in tml.wrappers.__all__}
    saved = {type(case["pickle"]) for case in saved_in(FORMAT_VERSION).values()}
    assert wrappers - saved == {tml.wrappers.WrapperMetric}  # a base, which "own wrapper" stands for
    assert {(name, FORMAT_VERSION) for name in CASES} <= set(SAVED)


def half_an_evaluation():
    evaluate = ComputeMetrics({"acc": tml.Accuracy("multiclass", num_classes=2)})
    evaluate(([[2.0, 1.0], [0.0, 1.0]], [0, 0]), compute_result=False)
    return evaluate


OTHERS = {"evaluation": half_an_evaluation, "masks": lambda: RunLengthMasks.from_dense(MASKS)}


def test_other_pickles_open():
    saved = files.load("other_pickles", weights_only=False)
    assert_same(saved["evaluation"](([[0.0, 1.0]], [1])), {"acc": 2 / 3})
    assert_same([saved["masks"].dense(), saved["masks"].areas], [MASKS, [3, 2]], 0)


def _saved_form(name):
    metric = CASES[name].make()
    CASES[name].fill(metric)
    in_a_model = files.model_of(copy.deepcopy(metric)).state_dict()
    return {"state_dict": metric.state_dict(), "pickle": metric, "in a model": in_a_model}


if __name__ == "__main__":
    files.add_missing(f"wrappers_v{FORMAT_VERSION}", CASES, _saved_form)
    files.add_missing("other_pickles", OTHERS, lambda name: OTHERS[name]())
