"""The loops that count, and the one that sums values, each beside its definition."""

import random

import pytest
import torch

import torchmetrics_lite as tml
from tests.kernels.forms import FLOATS, LABELS, assert_twin, layouts
from torchmetrics_lite.segmentation import DiceScore, MeanIoU


def some(tensor, dtypes, choose):
    return choose(layouts(tensor.to(choose(dtypes))))


def tied_scores(*shape):
    return torch.tensor([-torch.inf, -0.0, 0, 1, 1, torch.inf])[torch.randint(6, shape)] + (torch.rand(shape) < 0.02)


@pytest.mark.parametrize("seed", range(120))
def test_classes(seed, monkeypatch):
    torch.manual_seed(seed)
    choose = random.Random(seed).choice
    classes, shape = choose([2, 3, 17, 47, 48, 65, 120]), choose([(1,), (33,), (3, 1), (2, 35, 3), (2, 2100)])
    samplewise, scored, ignored = len(shape) > 1 and choose([False, True]), seed % 4 > 0, choose([None, 1, 127])
    options = {"num_classes": classes, "ignore_index": ignored}
    whole = {**options, "multidim_average": "samplewise" if samplewise else "global"}
    metric = choose(
        [
            tml.StatScores("multiclass", **whole, top_k=choose([1, 2]) if scored else 1),
            tml.ConfusionMatrix("multiclass", **options),
            tml.ExactMatch("multiclass", **whole),
            tml.classification.MulticlassAccuracy(average="micro", ignore_index=ignored),
        ]
    )
    target = torch.randint(classes, shape).masked_fill(torch.rand(shape) < 0.2, ignored or 0)
    labels = torch.randint(classes, shape).where(torch.rand(shape) < 0.1, target.clamp(max=classes - 1))
    preds = some(tied_scores(shape[0], classes, *shape[1:]), FLOATS, choose) if scored else some(labels, LABELS, choose)
    weights = [None] if isinstance(metric, tml.ExactMatch) else [None, torch.rand(shape), torch.randint(3, shape[:1])]
    assert_twin(metric.statistic, preds, some(target, LABELS, choose), choose(weights), monkeypatch=monkeypatch)


@pytest.mark.parametrize(
    ("classes", "shape", "options"),
    [
        (3, (2, 300, 301), {}),
        (3, (2, 300, 301), {"multidim_average": "samplewise"}),
        (4, (30_000, 3), {"multidim_average": "samplewise"}),
        (20_000, (40,), {"top_k": 5}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_many_classes_or_elements(classes, shape, options, weighted, monkeypatch):
    scores, target = torch.randn(shape[0], classes, *shape[1:]).bfloat16(), torch.randint(classes, shape)
    statistic = tml.StatScores("multiclass", num_classes=classes, **options).statistic
    assert_twin(statistic, scores, target, torch.rand(shape) if weighted else None, monkeypatch=monkeypatch)


def test_a_large_matrix_is_sparse(monkeypatch):
    statistic = tml.ConfusionMatrix("multiclass", num_classes=300, ignore_index=-1).statistic
    assert_twin(statistic, torch.randn(999, 300), torch.randint(-1, 300, (999,)), monkeypatch=monkeypatch)
    assert_twin(statistic, torch.randn(2, 300), torch.tensor([-1, -1]), monkeypatch=monkeypatch)


@pytest.mark.parametrize("seed", range(100))
def test_labels(seed, monkeypatch):
    torch.manual_seed(seed)
    choose = random.Random(seed).choice
    shape = choose([(1, 1), (37, 3), (3, 5, 7), (2, 3, 1500), (3, 2, 70_000) if seed < 9 else (2, 2100)])
    task = choose([{"task": "binary"}, {"task": "multilabel", "num_labels": shape[1]}])
    ignored, cls = choose([None, 0, 9]), choose([tml.StatScores, tml.ExactMatch] if len(task) > 1 else [tml.StatScores])
    apart = choose(["global", "samplewise"]) if len(shape) > 2 else "global"
    options = {"threshold": choose([0, 0.3, 0.5, 1]), "from_logits": choose([None, None, True, False])}
    statistic = cls(**task, **options, ignore_index=ignored, multidim_average=apart).statistic
    target = torch.randint(2, shape).masked_fill(torch.rand(shape) < 0.2, ignored or 0)
    scores = choose([torch.randn(shape), torch.randint(11, shape) / 10, torch.rand(shape) + 2.0 * (target == 9)])
    preds = some(scores, FLOATS, choose) if seed % 4 else some(scores > 0.5, [*LABELS[:-1], torch.bool], choose)
    weights = [None] if cls is tml.ExactMatch else [None, torch.rand(shape).round(), torch.rand(shape[0])]
    assert_twin(statistic, preds, some(target, LABELS, choose), choose(weights), monkeypatch=monkeypatch)


@pytest.mark.parametrize("seed", range(80))
def test_regions(seed, monkeypatch):
    torch.manual_seed(seed)
    choose = random.Random(seed).choice
    classes, shape = choose([1, 2, 5]), choose([(1, 1), (3, 40), (2, 50, 50)])
    scores, labels = torch.randn(shape[0], classes, *shape[1:]), torch.randint(max(classes, 2), (2, *shape))
    masks = torch.nn.functional.one_hot(labels, max(classes, 2)).movedim(-1, 2)[:, :, -classes:]
    exclusive = [(scores, labels[0]), (scores, masks[0]), (masks[1], masks[0].float()), (labels[1], masks[0])]
    preds, target = choose([*exclusive, (masks[1], labels[0]), (scores > 0, torch.randn_like(scores) > 0), labels])
    ignored = choose([None, 9] if preds.dtype == torch.bool else [None, 1, 9])
    as_labels = preds.ndim == target.ndim == len(shape)
    stated = as_labels or choose([False, True])
    options = {"input_format": "index" if as_labels else "one-hot", "ignore_index": ignored}
    metric = (DiceScore if stated else MeanIoU)(classes if stated else None, choose([False, True]), **options)
    assert_twin(metric.statistic, choose(layouts(preds)), choose(layouts(target)), monkeypatch=monkeypatch)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int64, torch.bool])
@pytest.mark.parametrize("shape", [(), (1,), (17, 3), (1025,), (3, 100_001)])
def test_values(dtype, shape, monkeypatch):
    for values in layouts((3 * torch.randn(shape)).to(dtype))[::3]:
        for weight in (None, 2, 0.5, torch.tensor(3), torch.rand(shape).round().index_fill(0, torch.tensor(0), 1)):
            assert_twin(tml.MaxMetric().statistic, values, weight, monkeypatch=monkeypatch, tolerance=1e-10)


SCORES, CLASSES, FLAGS = torch.rand(4, 3), torch.tensor([0, 1, 2, 0]), torch.ones(4, 3).long()
NAN = SCORES.index_fill(0, torch.tensor(3), torch.nan)
THREE, LABELLED = {"task": "multiclass", "num_classes": 3}, {"task": "multilabel", "num_labels": 3}


@pytest.mark.parametrize(
    ("metric", "batches"),
    [
        *(
            (metric, [(NAN, CLASSES), (SCORES, CLASSES + 1), (SCORES, CLASSES - 1), (CLASSES + 0.5, CLASSES)])
            for metric in (tml.Accuracy(**THREE), tml.ConfusionMatrix(**THREE), tml.ExactMatch(**THREE))
        ),
        (tml.Accuracy(**THREE), [(SCORES[:3], CLASSES), (SCORES[:, :2], CLASSES), (FLAGS, CLASSES), (CLASSES, FLAGS)]),
        (tml.Accuracy(**THREE), [(SCORES, CLASSES, weight) for weight in (-CLASSES, NAN[:, 0], SCORES, CLASSES[:3])]),
        (tml.Accuracy(**THREE), [(SCORES[:0], CLASSES[:0]), (SCORES[0], CLASSES[0]), (CLASSES * 2**62, CLASSES)]),
        (tml.Accuracy(**THREE, top_k=2), [(CLASSES, CLASSES)]),
        (tml.Accuracy(**THREE, multidim_average="samplewise"), [(SCORES, CLASSES)]),
        (tml.Accuracy("multiclass", num_classes=60), [(NAN.repeat(1, 20), CLASSES)]),
        (tml.Accuracy(**THREE), [(NAN[..., None].repeat(1, 1, 40), CLASSES[:, None].repeat(1, 40))]),
        *(
            (metric, [(NAN, FLAGS), (SCORES, 2 * FLAGS), (-FLAGS, FLAGS), (SCORES, FLAGS[:3]), (SCORES.T, FLAGS.T)])
            for metric in (tml.Accuracy(**LABELLED), tml.ExactMatch(**LABELLED))
        ),
        (DiceScore(3), [(NAN[..., None], CLASSES[:, None]), (SCORES[..., None], FLAGS[..., None])]),
        (tml.MeanMetric(), [(NAN,), (SCORES, -SCORES), (SCORES, SCORES[0]), (SCORES[:0],), (1.0, -1), (2**70,)]),
    ],
)
def test_faults_and_odd_shapes_are_left_to_the_definition(metric, batches):
    assert [metric.statistic._twin(*batch) for batch in batches] == [NotImplemented] * len(batches)
