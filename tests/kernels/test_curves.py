"""The loops that store, bin, sort and rank scores, each beside its definition."""

import random

import numpy as np
import pytest
import torch

import torchmetrics_lite as tml
from tests.kernels.forms import FLOATS, LABELS, assert_twin, layouts, machine
from tests.laws.table import assert_same
from torchmetrics_lite.kernels.curves import binning, heights, ranks, sorting
from torchmetrics_lite.kernels.dispatch import loops

WIDE = [torch.float32, torch.float64]


def assert_loop(kernel, loop, *args, tolerance=0):
    """The loop takes the arguments, and gives the definition's result: the same bits on any machine."""
    found = []
    for threads, avx2 in ((1, False), (3, True)):
        with machine(threads, avx2):
            found.append(loop(*args))
        assert found[-1] is not NotImplemented
    assert_same(*found, 0)
    assert_same(found[0], kernel.__wrapped__(*args), tolerance)


def assert_binned(statistic, preds, target, weight, monkeypatch):
    """Once the scores have shown that they are logits, nothing reads what was counted of them as probabilities."""
    parts = statistic._twin(preds, target, weight)
    if "logits" in parts:
        told = type(statistic)(**{**statistic.__getstate__()["options"], "from_logits": True})
        name = next(iter(statistic.layout))
        assert (np.asarray(parts[name])[1] == np.asarray(told._twin(preds, target, weight)[name])[0]).all()
        assert not np.asarray(parts[name])[0].any()
        statistic = told
    assert_twin(statistic, preds, target, weight, monkeypatch=monkeypatch)


@pytest.mark.parametrize("seed", range(150))
def test_batches(seed, monkeypatch):
    torch.manual_seed(seed)
    choose = random.Random(seed).choice
    kind = ("exact", "binned", "calibration")[seed % 3]
    task = choose(["binary", "multiclass", "multilabel"][: 2 if kind == "calibration" else 3])
    columns, shape = choose([2, 3, 17, 40]), choose([(1,), (33,), (3, 1), (2, 35, 3), (2, 1100)])
    wide = shape if task == "binary" else (shape[0], columns, *shape[1:])
    shape = wide if task == "multilabel" else shape
    logits, ignored = choose([False, True]), choose([None, 1, 127])
    options = {"ignore_index": ignored, "from_logits": choose([None, logits]), "num_classes": columns}

    special = torch.tensor([-torch.inf, -900, -0.0, 0, 1, 40, torch.inf] if logits else [0, 0.1, 0.3, 0.5, 1, 1.00001])
    preds = 3 * torch.randn(wide) if logits else torch.rand(wide)
    if kind != "exact" and task == "multiclass" and logits:  # equal shares could be rounded to either side of a cut
        special = special[:2]
    preds = preds.where(torch.rand(wide) < 0.8, special[torch.randint(len(special), wide)])
    target = torch.randint(columns if task == "multiclass" else 2, shape)
    target = target.masked_fill(torch.rand(shape) < 0.2, ignored or 0)
    if ignored is not None:
        preds = preds.masked_fill((target[:, None] if task == "multiclass" else target) == ignored, torch.nan)
    preds, target = choose(layouts(preds.to(choose(FLOATS)))), choose(layouts(target.to(choose(LABELS))))
    weight = choose([None, None, torch.rand(shape), torch.randint(3, shape[:1])])

    if kind == "exact":
        statistic = tml.AUROC(task, num_labels=columns, **options).statistic
        assert_twin(statistic, preds, target, weight, monkeypatch=monkeypatch, tolerance=0)
    elif kind == "binned":
        thresholds = choose([2, 11, 200, [0.3], [0.1, 0.3, 0.5], [0, 0.01, 0.3, 0.3, 0.9, 1]])
        statistic = tml.AUROC(task, thresholds, num_labels=columns, **options).statistic
        assert_binned(statistic, preds, target, weight, monkeypatch)
    else:
        statistic = tml.CalibrationError(task, choose([1, 7, 15]), **options).statistic
        assert_binned(statistic, preds, target, weight, monkeypatch)


@pytest.mark.parametrize("shape", [(300_001,), (70_001, 4), (40, 3000)])
def test_large_batches(shape, monkeypatch):
    task, classes = ("binary", None) if len(shape) == 1 else ("multiclass", shape[1])
    preds, target, weight = torch.rand(shape), torch.randint(classes or 2, shape[:1]), torch.rand(shape[:1])
    preds[-1] -= 3  # only the last block shows them to be logits
    assert_twin(tml.AUROC(task, num_classes=classes).statistic, preds, target, weight, monkeypatch=monkeypatch)
    for metric in (tml.AUROC(task, 9, classes), tml.CalibrationError(task, num_classes=classes)):
        assert_binned(metric.statistic, preds, target, weight, monkeypatch)


def test_bad_batches_are_declined():
    preds, target = torch.rand(4, 3), torch.tensor([0, 1, 2, 0])
    bad = [
        *[(preds, labels) for labels in (target + 1, target - 1, target / 2, target[:3], target[:, None], target[0])],
        *[(scores, target) for scores in (preds[:, :2], preds.long(), preds[:, 0], preds.log().sqrt(), preds[0, 0])],
        *[(preds, target, weight) for weight in (-preds[:, 0], preds[:, 0] / 0, preds[0], preds)],
        (preds[:0], target[:0]),
    ]
    options = {"task": "multiclass", "num_classes": 3}
    for metric in (tml.AUROC(**options), tml.AUROC(**options, thresholds=5), tml.CalibrationError(**options)):
        assert [place for place, args in enumerate(bad) if metric.statistic._twin(*args) is not NotImplemented] == []
    assert tml.CalibrationError(**options, from_logits=False).statistic._twin(preds + 1, target) is NotImplemented
    assert tml.AUROC("multilabel", num_labels=4).statistic._twin(preds, preds.round()) is NotImplemented
    assert tml.AUROC("binary").statistic._twin(preds, preds.round().T) is NotImplemented


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("shape", [(1, 2), (37, 3), (50_001, 4), (45, 300), (3, 70_000)])
def test_columns_and_log_odds(shape, dtype):
    scores = torch.randn(shape, dtype=dtype) * 10.0 ** torch.randint(-3, 4, (shape[0], 1))
    scores[::7, 0], scores[::3, -1], scores[::11, 1] = torch.inf, -torch.inf, 0
    for view in layouts(scores)[1:3]:
        assert_loop(binning.by_column, loops.by_column, view, False)
        # A share that is rounded the other way moves a sum by one step of its grid, which grows with the classes.
        assert_loop(binning.by_column, loops.by_column, view, True, tolerance=max(1e-14, shape[1] * 2e-15))


def test_log_odds_tie_in_any_order_of_the_classes(backend):
    scores = torch.randint(-9, 3, (2000, 7)) / 4
    order = torch.rand(scores.shape).argsort(1)
    odds, shuffled = (binning.by_column(values, True).T for values in (scores, scores.gather(1, order) + 2))
    assert torch.equal(odds.gather(1, order), shuffled)


def awkward_values(size, dtype):
    """Floats of every size, near ones, few levels, and one value."""
    limits = torch.finfo(dtype)
    special = torch.tensor([0, limits.tiny / 4, limits.tiny, 1, limits.max, torch.inf], dtype=dtype)
    wild = torch.randn(size, dtype=dtype) * 10.0 ** torch.randint(-30, 30, (size,))
    special = torch.cat([special, -special])[torch.randint(12, (size,))]
    near = (1 + torch.rand(size, dtype=dtype) * 1e3 * limits.eps) * torch.tensor([-2, 1, 3])[torch.randint(3, (size,))]
    return torch.stack([wild.where(torch.rand(size) < 0.9, special), near, wild.sign().bfloat16() * 3, wild * 0])


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(("size", "share"), [(1, 1), (9, 0), (60, 0.5), (700, 0.5), (5000, 0.01), (70_000, 0.6)])
def test_sorting_and_ranking(size, share, dtype):
    scores = awkward_values(size, dtype)
    labels = (torch.rand(scores.shape) < share).to(torch.int8).masked_fill(torch.rand(scores.shape) < 0.05, -1)
    for rows in (slice(None), slice(1)):
        assert_loop(sorting.sort_apart, sorting._apart_loop, scores[rows], labels[rows])
        sides = sorting.sort_apart(scores[rows], labels[rows])
        with machine(3):
            assert_same(sorting._apart_loop(scores[rows].clone(), labels[rows], True), sides, 0)
    for values, (positive, negative) in zip(scores, sorting.sort_apart(scores, labels), strict=True):
        assert_loop(sorting.ascending, loops.ascending, values)
        assert_loop(sorting.levels_of, sorting._levels_loop, negative, positive)
        for pair in ((positive, negative), (negative, positive), (positive, positive)):
            assert_loop(sorting.rank_in, loops.rank_in, *pair)


@pytest.mark.parametrize("dtype", WIDE)
def test_lists_that_are_longer_than_the_cache(dtype):
    scores = torch.randn(1, 700_000, dtype=dtype)
    labels = (torch.rand(scores.shape) < 0.8).to(torch.int8)
    assert_loop(sorting.sort_apart, sorting._apart_loop, scores, labels)
    assert_loop(sorting.rank_in, loops.rank_in, *sorting.sort_apart(scores, labels)[0][::-1])


def test_lists_that_are_not_sorted_stay_in_bounds():
    for size in (1, 40, 3000):
        first, second = torch.randn(2, size).masked_fill(torch.rand(2, size) < 0.1, torch.nan)
        assert all(0 <= places.min() <= places.max() <= size for places in loops.rank_in(first, second))
        assert loops.levels_of(first, second)[0] <= 2 * size
        assert loops.sort_apart(first[None], torch.randint(-3, 4, (1, size)).char(), False)[1].sum() <= size


def test_bad_lists_are_declined():
    values, labels = torch.rand(2, 6), torch.zeros(2, 6, dtype=torch.int8)
    calls = [
        *[(loops.sort_apart, values, other, False) for other in (labels[:1], labels.long(), labels[0], labels.T)],
        *[(loops.sort_apart, other, labels, False) for other in (values.half(), values.long())],
        *[(loop, values[0], other) for loop in (loops.rank_in, loops.levels_of) for other in (values, labels[0])],
        *[(loops.ascending, other) for other in (values, values[:, 0], labels[0], torch.tensor([torch.nan]))],
        *[(loops.rank_products, values, *rest) for rest in ((values.T, None), (values, values[0]), (labels, None))],
        *[(loops.by_column, other, True) for other in (values[0], values[:, :1], labels)],
    ]
    assert [place for place, (loop, *args) in enumerate(calls) if loop(*args) is not NotImplemented] == []


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [1, 30, 700, 17_000])
def test_products_of_ranks(size, dtype):
    preds, target = (awkward_values(size, torch.promote_types(dtype, torch.float32)).to(dtype) for _ in range(2))
    target = (target + preds).nan_to_num().roll(1, 0).T.contiguous().T
    gaps = preds.masked_fill(torch.rand(preds.shape) < 0.1, torch.nan)
    for given, weight in ((preds, None), (gaps, None), (gaps, torch.randint(4, preds.shape).double() / 4)):
        assert_loop(ranks.rank_products, loops.rank_products, given, target, weight, tolerance=1e-12)


@pytest.mark.parametrize("points", [0, 1, 9, 500])
def test_heights(points):
    across, up = (torch.randint(21, (points,)).double().sort().values / 20 for _ in range(2))
    places = torch.cat([across, torch.rand(50), torch.arange(2)]).sort().values
    assert_loop(heights.feet_and_tops, loops.feet_and_tops, across, up, places, tolerance=1e-15)
    for args in ((across, places, places), (across, up, places + 1), (across, up, places.float())):
        assert loops.feet_and_tops(*args) is NotImplemented
