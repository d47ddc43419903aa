"""Matthews' correlation, Cohen's kappa and exact matches, where they are special."""

import math

import pytest
import torch

import torchmetrics_lite as tml
from tests.classification.reference import count_metric
from tests.laws.rows_counts import SIZES, draw
from tests.laws.table import assert_same, fed, part
from torchmetrics_lite import functional as F

CASES = [
    (name, task, {}) for name in ("MatthewsCorrCoef", "HammingDistance", "NegativePredictiveValue") for task in SIZES
]
CASES += [
    ("CohenKappa", task, {"weights": w}) for task in ("binary", "multiclass") for w in (None, "linear", "quadratic")
]
CASES += [("ExactMatch", task, {"multidim_average": how}) for task in [*SIZES][1:] for how in ("global", "samplewise")]


@pytest.mark.parametrize(("name", "task", "options"), CASES, ids=str)
@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("ignore_index", [None, -1])
@pytest.mark.filterwarnings("ignore:.*no sample counts")
def test_calls_and_updates_equal_scikit_learn(name, task, options, labels, ignore_index):
    options = {"task": task, **SIZES[task], **options, "ignore_index": ignore_index}
    options |= {"average": "micro"} if name[0] in "HN" else {}
    data, metric = draw(task, (2,), ignore_index, labels), getattr(tml, name)(**options)
    for start in range(0, 40, 10):  # the later ones take the short way
        batch = part(data, start, start + 10)
        assert_same(metric(*batch), count_metric(name, *batch, **options))
    assert_same(metric.compute(), count_metric(name, *data, **options))


@pytest.mark.parametrize("classes", [3, 300])
def test_they_share_the_counts(classes):
    task = {"task": "multiclass", "num_classes": classes}
    names = ["Accuracy", "F1Score", "MatthewsCorrCoef", "CohenKappa", "HammingDistance", "NegativePredictiveValue"]
    data = tuple(torch.randint(classes, (2, 500)))
    together = fed(tml.MetricCollection({name: getattr(tml, name)(**task) for name in names}), data)
    assert len(together.compute_groups) == 1
    assert together["CohenKappa"].checked_statistic(False)["counts"].numel() == (9 if classes == 3 else 900)
    averages = {name: {} if name in ("MatthewsCorrCoef", "CohenKappa") else {"average": "micro"} for name in names}
    assert_same(together.compute(), {name: count_metric(name, *data, **task, **averages[name]) for name in names})


def test_huge_counts_do_not_overflow():
    weight = torch.tensor([4e12, 1e12, 2e12, 3e12]).double().round()
    expected = (4 * 3 - 2 * 1) / math.sqrt(5 * 5 * 6 * 4)
    for task in ({"task": "binary"}, {"task": "multiclass", "num_classes": 2}):
        assert_same(F.matthews_corrcoef([0, 1, 0, 1], [0, 0, 1, 1], **task, sample_weight=weight), expected, 1e-7)


@pytest.mark.parametrize("task", [{"task": "binary"}, {"task": "multiclass", "num_classes": 3}])
def test_one_class(task):
    weight = torch.rand(50)
    with pytest.warns(UserWarning, match="all predictions are of one class"):
        assert F.matthews_corrcoef(torch.ones(50).long(), torch.arange(50) % 2, **task, sample_weight=weight) == 0
    with pytest.warns(UserWarning, match="all targets are of one class"):
        assert F.matthews_corrcoef([1, 1], [1, 1], **task) == 0
    with pytest.warns(UserWarning, match="one class"):
        assert F.cohen_kappa([1, 1], [1, 1], **task).isnan()
    with pytest.warns(UserWarning, match="no sample"):
        assert F.matthews_corrcoef([1], [-1], **task, ignore_index=-1).isnan()


def test_a_task_that_has_no_meaning_is_refused():
    for cls, task in ((tml.CohenKappa, "multilabel"), (tml.ExactMatch, "binary"), (tml.CalibrationError, "multilabel")):
        with pytest.raises(ValueError, match="`task`"):
            cls(task)


def test_padding_decides_no_match():
    preds, target = [[1, 2, 0], [1, 1, 1], [0, 0, 0]], [[1, 2, -100], [1, 2, -100], [-100] * 3]
    assert F.multiclass_exact_match(preds, target, 3, ignore_index=-100) == 0.5
    with pytest.warns(UserWarning, match="left out"):  # a bad element takes its whole sample along
        assert F.multiclass_exact_match([[1, 2], [1, 0]], [[1, 7], [1, 1]], 3, validate_args=False) == 0
