"""Points of curves, mean curves and calibration, against a search of scikit-learn's curves."""

import math

import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

import torchmetrics_lite as tml
from tests.classification.curve_reference import curve_metric
from tests.laws.rows_counts import SIZES
from tests.laws.table import assert_same, fed, part
from torchmetrics_lite import functional as F

HELD = {
    "PrecisionAtFixedRecall": "min_recall",
    "RecallAtFixedPrecision": "min_precision",
    "SensitivityAtSpecificity": "min_specificity",
    "SpecificityAtSensitivity": "min_sensitivity",
}


def tied(task, samples):
    """Probabilities in steps of 1/16, that tell something of the target."""
    shape = (samples, *SIZES[task].values())
    target = torch.randint(4, shape[:1]) if task == "multiclass" else torch.randint(2, shape)
    true = torch.nn.functional.one_hot(target, 4) if task == "multiclass" else target
    target = target.masked_fill(torch.rand(target.shape) < 0.1, -1)
    return (torch.randint(13, shape) + 4 * true) / 16, target


@pytest.mark.parametrize("task", SIZES)
@pytest.mark.parametrize("samples", [40, 1200])  # each has a ranking of its own
@pytest.mark.parametrize("thresholds", [None, [0.25, 0.5, 0.75]])
def test_points_with_ties(task, samples, thresholds):
    data, common = tied(task, samples), {"task": task, **SIZES[task], "thresholds": thresholds, "ignore_index": -1}
    cases = [(name, {held: least}) for name, held in HELD.items() for least in (0.0, 0.5, 0.8, 1.0)]
    cases += [(name, {"average": "macro"}) for name in ("EER", "ROC", "PrecisionRecallCurve") if task != "binary"]
    cases += [("EER", {}), ("EER", {"average": "micro"})]
    members = {f"{name}{options}": getattr(tml, name)(**common, **options) for name, options in cases}
    for weight in (None, torch.randint(1, 4, (samples,)).double()):
        together = tml.MetricCollection(members).clone()
        for start, stop in ((0, 1), (1, 30), (30, None)):
            together.update(*part(data, start, stop), sample_weight=None if weight is None else weight[start:stop])
        assert len(together.compute_groups) == 1
        values = together.compute()
        for name, options in cases:
            expected = curve_metric(name, data[0].double(), data[1], weight, **common, **options)
            assert_same(values[f"{name}{options}"], expected)


@pytest.mark.parametrize("samples", [50, 2000])
def test_a_recall_of_one_is_reached_under_any_weights(samples):
    scores, target = torch.rand(samples), torch.arange(samples) % 2
    _, threshold = F.binary_precision_at_fixed_recall(scores, target, 1.0, sample_weight=torch.rand(samples) + 0.1)
    assert threshold == scores[target == 1].min()


@pytest.mark.parametrize("thresholds", [None, 9])
def test_equal_weights_change_no_point(thresholds):
    metrics = [getattr(tml, name)("binary", 0.5, thresholds) for name in HELD] + [tml.EER("binary", thresholds)]
    for _ in range(40):
        data = torch.rand(24), torch.randperm(24) % 2
        for metric in metrics:
            assert_same(metric.evaluate(*data, torch.full((24,), 0.1, dtype=torch.float64)), metric.evaluate(*data))


def test_a_point_has_no_average():
    with pytest.raises(ValueError, match="average"):
        tml.classification.MulticlassPrecisionAtFixedRecall(3, 0.5, average="macro")


def test_a_class_without_positives():
    data = torch.tensor([[0.6, 0.3, 0.1], [0.2, 0.7, 0.1], [0.5, 0.4, 0.1]]), torch.tensor([0, 1, 1])
    with pytest.warns(UserWarning, match="no positives of class 2"):
        assert_same(
            F.multiclass_recall_at_fixed_precision(*data, 3, 0.9), ([1, 1, math.nan], [0.6, 0.4, math.nan]), 1e-7
        )
    with pytest.warns(UserWarning, match="leaves it out"):
        assert F.multiclass_roc(*data, 3, average="macro")[1][1:].eq(1).all()


def test_the_area_under_the_macro_roc_curve_of_twelve_samples():
    scores, target = torch.randn(12, 3, dtype=torch.float64).softmax(1), torch.arange(12) % 3
    fpr, tpr, _ = F.multiclass_roc(scores, target, 3, average="macro")
    assert_same(torch.trapezoid(tpr, fpr), roc_auc_score(target, scores, multi_class="ovr"))


@pytest.mark.filterwarnings("ignore:.*no (posi|nega)tives")
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize("thresholds", [None, 5, [0.5], [0.3, 0.4, 0.9]])
def test_the_area_under_a_macro_curve_is_the_macro_area(task, thresholds):
    options = {"task": task, **SIZES[task], "thresholds": thresholds, "ignore_index": -1, "average": "macro"}
    for samples in (6, 12, 200):
        for weight in (None, torch.rand(samples, dtype=torch.float64)):
            data = *tied(task, samples), weight
            fpr, tpr, cuts = tml.ROC(**options).evaluate(*data)
            assert (fpr[0], tpr[0], fpr[-1], tpr[-1], len(cuts)) == (0, 0, 1, 1, len(fpr))
            assert_same(torch.trapezoid(tpr, fpr), tml.AUROC(**options).evaluate(*data))
            precision, recall, _ = tml.PrecisionRecallCurve(**options).evaluate(*data)
            assert_same(-(recall.diff() * precision[:-1]).sum(), tml.AveragePrecision(**options).evaluate(*data))


@pytest.mark.parametrize("thresholds", [None, 11])
@pytest.mark.parametrize(
    ("ranked", "rate"), [([1, 1, 0, 0], 0), ([0, 0, 1, 1], 1), ([0, 1, 1, 0], 0.5), ([1, 0, 1, 1, 1, 0, 0, 0], 0.25)]
)
def test_the_macro_eer_of_like_labels_is_that_of_each(ranked, rate, thresholds):
    scores = (0.95 - torch.arange(len(ranked)) / 10)[:, None].expand(-1, 2)
    data = scores, torch.tensor(ranked)[:, None].expand(-1, 2)
    assert_same(F.eer(*data, "multilabel", thresholds, num_labels=2), [rate, rate])
    assert_same(F.eer(*data, "multilabel", thresholds, num_labels=2, average="macro"), rate)


@pytest.mark.parametrize("bins", [1, 7, 15])
def test_calibration_equals_scikit_learn(bins):
    scores = torch.rand(30_000)
    target = (torch.rand(30_000) < scores**2).long()
    metric = fed(
        tml.CalibrationError("binary", bins, "max"), *zip(scores.split(17_000), target.split(17_000), strict=True)
    )
    frequency, confidence = calibration_curve(target, scores.double(), n_bins=bins)
    assert_same(metric.reliability()[:2], (confidence, frequency))
    assert_same(metric.compute(), np.abs(frequency - confidence).max())
    assert metric.checked_statistic(False)["sums"].numel() == 8 * bins


def test_calibration_at_the_edges():
    metric = fed(tml.CalibrationError("binary", 10), (torch.tensor([0.0, 0.3, 0.7, 0.95, 1.0]), [0, 0, 1, 1, 0]))
    assert metric.reliability().share.mul(5).round().tolist() == [1, 0, 0, 1, 0, 0, 0, 1, 0, 2]
    logits = torch.tensor([[math.inf, 0], [-math.inf, 3], [3e5, 3e5 + math.log(3)]], dtype=torch.float64)
    assert_same(F.multiclass_calibration_error(logits, [0, 1, 1], 2, 10), 0.25 / 3)
    checked = fed(tml.CalibrationError("binary", from_logits=False), *[(torch.tensor([0.5]), torch.tensor([1]))] * 2)
    with pytest.raises(ValueError, match="from_logits"):
        checked.update(torch.tensor([1.5]), torch.tensor([1]))


def test_plots():
    data = tied("multiclass", 200)
    task = {"task": "multiclass", "num_classes": 4, "ignore_index": -1}
    metric = fed(tml.CalibrationError(**task), data)
    _, ax = metric.plot(label="_a $x$")
    metric.plot(ax=ax, label="b")
    confidence, frequency, share = metric.reliability()
    assert_same(ax.lines[-1].get_xydata(), torch.stack([confidence, frequency], 1)[share > 0])
    assert ax.get_legend().get_texts()[0].get_text() == rf"_a \$x\$ (ECE {metric.compute():.3f})"
    _, ax = fed(tml.ROC(**task, average="macro"), data).plot()
    assert f"{F.auroc(*data, **task):.3f}" in ax.get_legend().get_texts()[0].get_text()
    point = fed(tml.RecallAtFixedPrecision(min_precision=0.5, **task), data)
    assert_same([bar.get_width() for bar in point.plot()[1].patches], point.compute()[0])


@pytest.mark.parametrize(
    ("name", "thresholds", "threshold"),
    [("RecallAtFixedPrecision", None, math.nan), ("SpecificityAtSensitivity", [0.5], 1e6)],
)
def test_a_rate_that_no_point_reaches_is_warned_of(name, thresholds, threshold):
    with pytest.warns(UserWarning, match=f"no point of the curve qualifies.*{HELD[name]}"):
        assert_same(getattr(tml, name)("binary", 0.9, thresholds)([0.2, 0.8], [1, 0]), (0, threshold))
