import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn import datasets
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import torchmetrics_lite as tml
from tests.classification.curve_reference import curve_metric
from tests.laws.rows_curves import FUNCTIONS
from tests.laws.table import assert_same, fed
from torchmetrics_lite import functional as F
from torchmetrics_lite.classification import ranking


def scored(size=200, decimals=2):
    target = torch.randint(2, (size,))
    return (torch.randn(size, dtype=torch.float64) + target).sigmoid().round(decimals=decimals), target


@settings(max_examples=200)
@given(st.sampled_from(list(FUNCTIONS)), st.sampled_from(["binary", "multiclass", "multilabel"]), st.data())
def test_heavy_ties_equal_scikit_learn(name, task, data):
    def pick(*values):
        return data.draw(st.sampled_from(values))

    torch.manual_seed(data.draw(st.integers(0, 999)))
    size, levels = pick(3, 8, 60), pick(2, 10, 1000)
    options = {
        "task": task,
        "thresholds": pick(None, None, 2, 11, [0.5], [0, 0.1, 0.15, 0.7, 1]),
        "num_classes": 3,
        "num_labels": 3,
    }
    target = torch.randint(3 if task == "multiclass" else 2, (size, 3) if task == "multilabel" else (size,))
    if name[0] == "A":
        options.update(
            average=pick(None, "macro", "weighted", "micro"),
            **({"max_fpr": pick(None, 0.1, 0.5, 1)} if name == "AUROC" else {}),
        )
    else:  # scikit-learn makes up the curve of an absent class
        target[:3] = torch.eye(3) if task == "multilabel" else torch.arange(3) % (2 if task == "binary" else 3)
    preds = torch.randint(levels + 1, (size,) if task == "binary" else (size, 3)).double() / levels
    weight = pick(None, torch.rand(size, dtype=torch.float64) + 0.01)
    ours = getattr(F, FUNCTIONS[name])(preds, target, sample_weight=weight, **options)
    assert_same(ours, curve_metric(name, preds, target, weight, **options))


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_digits])
def test_a_real_model(load):
    features, target = load(return_X_y=True)
    features, classes = scale(features)[:, :20], target.max() + 1
    model = LogisticRegression(C=0.05).fit(features[::2], target[::2])
    features, target = features[1::2], target[1::2]
    probabilities, logits = model.predict_proba(features), model.decision_function(features)
    task, truth = {"task": "multiclass", "num_classes": classes}, np.eye(classes)[target]
    if classes == 2:
        task, truth, probabilities = {"task": "binary"}, target, probabilities[:, 1]
    for scores in (probabilities, logits):
        assert_same(F.auroc(scores, target, **task), sk.roc_auc_score(truth, probabilities))
        assert_same(F.average_precision(scores, target, **task), sk.average_precision_score(truth, probabilities))
        average = "binary" if classes == 2 else "macro"
        assert_same(
            F.f1_score(scores, target, **task, average="macro"),
            sk.f1_score(target, model.predict(features), average=average),
        )


def test_logits_one_sample_at_a_time():
    assert fed(tml.AUROC("binary"), ([0.95], [0]), ([1.5], [1])).compute() == 1


@pytest.mark.parametrize("function", [F.auroc, F.average_precision])
def test_large_logits_do_not_saturate(function):
    for logits in ([18.0, 19, 20, 21], [1e3, 2e3, 3e3, np.inf], [-np.inf, -3e3, -2e3, -1e3]):
        logits = torch.tensor(logits)
        assert function(logits, [0, 0, 1, 1], "binary") == 1
        both = torch.stack([torch.zeros(4), logits], 1)
        assert function(both, [0, 0, 1, 1], "multiclass", num_classes=2, average=None).tolist() == [1, 1]


def test_an_absent_class_is_nan_and_not_in_the_mean():
    preds, target = torch.eye(3)[[0, 0, 1, 1]], [0, 0, 1, 1]
    for function in (F.multiclass_auroc, F.multiclass_average_precision):
        assert function(preds, target, 3) == 1
        assert_same(function(preds, target, 3, None), [1, 1, np.nan])


@pytest.mark.parametrize("thresholds", [None, 5])
def test_every_target_ignored(thresholds):
    assert F.binary_auroc([0.1, 0.9], [-1, -1], thresholds=thresholds, ignore_index=-1).isnan()
    assert F.multiclass_auroc(torch.rand(2, 3), [-1, -1], 3, thresholds=thresholds, ignore_index=-1).isnan()


def test_labels_are_not_scores():
    with pytest.raises(ValueError, match="float scores"):
        F.binary_auroc([0, 1], [0, 1])


def test_coarse_bins_warn_once():
    metric = fed(tml.AUROC("binary", thresholds=100), ([0.001, 0.002, 0.003, 0.004], [0, 0, 1, 1]))
    with pytest.warns(UserWarning, match="too coarse") as caught:
        assert metric.compute() == metric.compute() == metric.error_bound() == 0.5
    assert len(caught) == 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        F.binary_auroc(*scored(), thresholds=200)
    assert not caught


@pytest.mark.parametrize("max_fpr", [None, 0.2])
def test_the_error_bound_holds_and_is_reached(max_fpr):
    preds, target = scored(decimals=9)
    metric = fed(tml.AUROC("binary", thresholds=6, max_fpr=max_fpr), (preds, target))
    bins = (preds * 5).floor()
    extremes = [sk.roc_auc_score(target, bins + nudge * target, max_fpr=max_fpr) for nudge in (-0.1, 0.1)]
    assert_same(metric.error_bound(), np.abs(np.array(extremes) - float(metric.compute())).max())
    assert abs(metric.compute() - F.binary_auroc(preds, target, max_fpr)) <= metric.error_bound()
    assert fed(tml.AUROC("binary"), (preds.round(), target)).error_bound() == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("count", [11, 200, 10_001])
def test_even_bins_are_exact_at_their_edges(dtype, count):
    edges = (torch.arange(count, dtype=torch.float64) / (count - 1)).to(dtype)
    preds = torch.cat([edges, edges.nextafter(edges - 1), edges.nextafter(edges + 1)])
    recall = F.binary_precision_recall_curve(preds, torch.ones(len(preds)), count)[1]
    assert_same(recall[:-1] * len(preds), len(preds) - torch.searchsorted(preds.sort().values, edges))


def test_four_curves_share_one_store_and_one_sort(monkeypatch):
    sorts = []
    monkeypatch.setattr(ranking, "sort_apart", lambda *args, real=ranking.sort_apart: sorts.append(1) or real(*args))
    preds, target = scored(10_000)
    metrics = fed(tml.MetricCollection([getattr(tml, name)("binary") for name in FUNCTIONS]), (preds.float(), target))
    metrics.compute()
    assert len(sorts) == 1
    assert sum(tensor.nbytes for tensor in metrics.state_dict().values()) <= 6 * 10_000


def test_a_call_does_not_copy_the_history():
    metric = fed(tml.AUROC("binary"), scored(2**20))
    history = metric._tally.state.tensors["scores"][0]
    for _ in range(500):
        metric([0.2, 0.7], [0, 1])
    assert metric._tally.state.tensors["scores"][0] is history


@pytest.mark.parametrize("thresholds", [None, 101])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("goal", "merit"),
    [
        ({}, lambda p, r, f: 2 * p * r / (p + r)),
        ({"beta": 2}, lambda p, r, f: 5 * p * r / (4 * p + r)),
        ({"criterion": "youden"}, lambda p, r, f: r - f),
        ({"min_precision": 0.8}, lambda p, r, f: r if p >= 0.8 else -1),
        ({"min_recall": 0.9}, lambda p, r, f: p if r >= 0.9 else -1),
    ],
)
def test_best_threshold_beats_every_cut_and_works_as_threshold(goal, merit, dtype, thresholds):
    def rates(chosen):
        hits = int(target[chosen].sum())
        return (
            hits / int(chosen.sum()),
            hits / int(target.sum()),
            int((1 - target)[chosen].sum()) / int((1 - target).sum()),
        )

    preds, target = scored()
    preds = preds.to(dtype)
    point = fed(tml.PrecisionRecallCurve("binary", thresholds), (preds, target)).best_threshold(**goal)
    assert_same(merit(*point[1:]), max(merit(*rates(preds >= cut)) for cut in preds))
    assert_same(F.binary_precision(preds, target, point.threshold), point.precision)
    assert_same(F.binary_recall(preds, target, point.threshold), point.recall)


def test_best_threshold_of_logits_classes_and_hopeless_goals():
    logits, target = torch.tensor([-np.inf, 18.0, 19, 20, np.inf]), [0, 0, 0, 1, 1]
    point = fed(tml.ROC("binary"), (logits, target)).best_threshold()
    assert F.binary_accuracy(logits, target, point.threshold) == 1
    with pytest.warns(UserWarning, match="no threshold qualifies"):
        assert fed(tml.ROC("binary"), ([0.9, 0.1], [0, 1])).best_threshold(min_precision=0.9).threshold.isnan()
    metric = fed(tml.AUROC("multiclass", num_classes=3), (torch.eye(3)[:2], [0, 1]))
    with pytest.warns(UserWarning, match="for class 2"):
        assert_same(metric.best_threshold().threshold, [0.5, 0.5, np.nan])


@pytest.mark.parametrize("thresholds", [None, 11])
def test_delong_against_all_pairs(thresholds):
    preds, target = scored(80, decimals=1)
    wins = (np.sign(np.subtract.outer(preds[target == 1].numpy(), preds[target == 0].numpy())) + 1) / 2
    variance = wins.mean(1).var(ddof=1) / wins.shape[0] + wins.mean(0).var(ddof=1) / wins.shape[1]
    expected = norm.interval(0.9, wins.mean(), variance**0.5)
    assert_same(fed(tml.AUROC("binary", thresholds), (preds, target)).confidence_interval(0.9), expected)

    repeated = fed(tml.AUROC("binary", thresholds), (preds, target), (preds, target))
    weighted = fed(tml.AUROC("binary", thresholds), (preds, target, torch.full((80,), 2)))
    assert_same(weighted.confidence_interval(), repeated.confidence_interval())


def test_delong_says_where_it_does_not_apply():
    with pytest.raises(ValueError, match="average=None"):
        tml.AUROC("multiclass", num_classes=3).confidence_interval()
    scores = [[0.1, 0.1], [0.2, 0.8], [0.8, 0.2], [0.9, 0.9]]
    metric = fed(tml.AUROC("multilabel", num_labels=2, average=None), (scores, [[0, 0], [0, 0], [1, 1], [1, 1]]))
    with pytest.warns(UserWarning, match="NaN for label 0"):
        assert metric.confidence_interval()[0].isnan().tolist() == [True, False]


@pytest.mark.parametrize("thresholds", [None, 11])
@pytest.mark.parametrize(
    "data",
    [
        ([0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1]),
        ([0.1, 0.2, 0.8, 0.9], [1, 1, 0, 0]),
        ([0.5, 0.5, 0.5, 0.5], [0, 0, 1, 1]),
        ([0.1, 0.9, 0.5], [0, 0, 1]),
        (np.linspace(0, 1, 3000), np.arange(3000) >= 1500, np.linspace(0.1, 3, 3000)),
    ],
    ids=["separated", "reversed", "tied", "one positive", "weighted"],
)
def test_delong_is_undefined_without_a_variance(data, thresholds):
    with pytest.warns(UserWarning, match="DeLong's interval is NaN"):
        assert_same(fed(tml.AUROC("binary", thresholds), data).confidence_interval(), (np.nan, np.nan))


@pytest.mark.parametrize("classes", [4, 37])
def test_rows_with_the_same_logits_in_another_order_tie(classes):
    for _ in range(20):
        row = torch.randint(-3, 4, (classes,)).double() * 0.7
        logits = torch.stack([torch.cat([row[:1], row[1:][torch.randperm(classes - 1)]]) for _ in range(9)])
        assert F.multiclass_auroc(logits, torch.arange(9) % 2, classes, None)[0] == 0.5


@pytest.mark.parametrize("thresholds", [None, 11])
def test_the_best_threshold_may_have_to_accept_a_score_of_zero(thresholds):
    preds, target = torch.tensor([0, 0, 0.5, 1]), [1, 1, 0, 1]
    point = fed(tml.PrecisionRecallCurve("binary", thresholds), (preds, target)).best_threshold()
    assert F.binary_recall(preds, target, point.threshold) == point.recall == 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("spread", [1e-6, 3, 8])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_curves_own_thresholds_give_its_points_again(task, spread, dtype):
    logits = (spread * torch.randn(1000, 3, dtype=torch.float64)).clamp(-12, 12).to(dtype)
    target = torch.randint(3, (1000,)) if task == "multiclass" else torch.randint(2, (1000, 3))
    options = {"task": task, "num_classes": 3, "num_labels": 3, "from_logits": True}
    exact = tml.PrecisionRecallCurve(**options)(logits, target)
    precision, recall, thresholds = exact if task == "binary" else (part[1] for part in exact)
    apart = torch.cat([torch.tensor([True]), thresholds.diff() > 1e-14 * thresholds[1:], torch.tensor([True])])
    for size in (1000, 10):  # in NumPy or by a search, and by tensor operations
        batches = zip(logits.split(size), target.split(size), strict=True)
        binned = fed(tml.PrecisionRecallCurve(thresholds=thresholds, **options), *batches).compute()
        for ours, expected in zip(binned[:2], (precision, recall), strict=True):
            assert_same((ours if task == "binary" else ours[1])[apart], expected[apart])


def test_thresholds_from_two_samples_of_logits():
    data = torch.tensor([[3.0, 0], [0, 3]]), torch.tensor([0, 1])
    thresholds = F.multiclass_precision_recall_curve(*data, 2)[2][0]
    assert F.multiclass_precision_recall_curve(*data, 2, thresholds)[1].tolist() == [[1, 1, 0]] * 2
    saturated = torch.tensor([-800.0, -40, 50]), torch.tensor([0, 1, 1])
    fpr, tpr, thresholds = F.binary_roc(*saturated)
    assert_same(F.binary_roc(*saturated, thresholds=thresholds[1:])[:2], (fpr[1:], tpr[1:]))
