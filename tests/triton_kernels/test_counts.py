"""Counts, and what is worked out from them, in Triton."""

import math

import pytest
import torch

import torchmetrics_lite as tml
from tests.laws.table import assert_same, fed
from tests.triton_kernels.harness import Launches, far_apart
from tests.triton_kernels.twins import FLOATS, LABELS, ODD, assert_twin, chooser, seeds, spoilt, strided, weights
from torchmetrics_lite.classification import MulticlassAccuracy
from torchmetrics_lite.segmentation import DiceScore, MeanIoU


def labels(classes, shape, choose, ignored=None):
    drawn = torch.randint(min(classes, 100), shape)
    drawn = drawn if ignored is None else drawn.masked_fill(torch.rand(shape) < 0.2, ignored)
    return spoilt(drawn.to(choose(LABELS)), (-1, 120, 0.5, math.nan), choose)


def tied_scores(shape, choose):
    return spoilt(torch.tensor([-math.inf, -0.0, 0, 1, 1])[torch.randint(5, shape)].to(choose(FLOATS)), ODD, choose)


@pytest.mark.parametrize("seed", seeds(5, 150))
def test_classes(seed, device):
    choose = chooser(seed)
    classes, shape = choose([2, 3, 17, 23, 300]), choose([(1,), (33,), (3, 1), (2, 35, 3), (2, 1100)])
    shape = shape[:1] if classes > 17 and len(shape) == 2 else shape
    scored, ignored = choose([False, True]), choose([None, 1, 127])
    apart = choose(["global", "samplewise"]) if len(shape) > 1 else "global"
    options = {"ignore_index": ignored, "multidim_average": apart}
    metric = choose(
        [
            tml.StatScores("multiclass", num_classes=classes, top_k=choose([1, 2]) if scored else 1, **options),
            tml.ConfusionMatrix("multiclass", num_classes=classes, ignore_index=ignored),
            MulticlassAccuracy(average="micro", **options),
        ]
    )
    preds = tied_scores((shape[0], classes, *shape[1:]), choose) if scored else labels(classes, shape, choose)
    batch = [strided(side, choose) for side in (preds, labels(classes, shape, choose, ignored), weights(shape, choose))]
    assert_twin(metric.statistic, *batch, device=device, small=choose([False, False, True]))


def test_weights_in_a_large_table(device):
    preds, target = torch.randint(30, (2, 600))
    target[7] = 31
    metric = tml.ConfusionMatrix("multiclass", num_classes=30)
    assert_twin(metric.statistic, preds // 10, target, torch.rand(600), device=device)


def test_labels_past_32_bits_stay_apart(device):
    preds, target = torch.tensor([[0, 2**32, 2**40], [2**32, 2**32, 2**40]], device=device)
    with Launches():
        assert MulticlassAccuracy(average="micro")(preds, target) == 2 / 3
        with pytest.raises(ValueError, match=r"3 label.* 1099511627776"):
            fed(MulticlassAccuracy(3), (preds, target)).compute()


@pytest.mark.parametrize("seed", seeds(5, 150))
def test_labels(seed, device):
    choose = chooser(seed)
    shape = choose([(1, 1), (37, 3), (3, 5, 7), (150, 35), (2, 2, 2100)])
    task = choose([{"task": "binary"}, {"task": "multilabel", "num_labels": shape[1]}])
    ignored, apart = choose([None, 0, 9]), choose(["global", "samplewise"]) if len(shape) > 2 else "global"
    options = {"threshold": choose([0, 0.3, 0.5, 1]), "from_logits": choose([None, None, True, False])}
    metric = tml.StatScores(**task, **options, ignore_index=ignored, multidim_average=apart)
    scores = choose([torch.randn(shape), torch.randint(11, shape).double() / 10, torch.rand(shape) * 1.00011])
    preds = choose([spoilt(scores.to(choose(FLOATS)), ODD, choose)] * 2 + [scores > 0.5, labels(2, shape, choose)])
    batch = [strided(side, choose) for side in (preds, labels(2, shape, choose, ignored), weights(shape, choose))]
    assert_twin(metric.statistic, *batch, device=device)


@pytest.mark.parametrize("seed", seeds(5, 150))
def test_regions(seed, device):
    choose = chooser(seed)
    classes, shape = choose([1, 2, 5, 35]), choose([(1, 1), (18, 4), (2, 9, 7)])
    full, ignored = (shape[0], classes, *shape[1:]), choose([None, 1, 9])
    target, masks = labels(max(classes, 2), shape, choose, ignored), torch.rand(2, *full) > 0.6
    preds, target = choose(
        [(tied_scores(full, choose), target), (labels(classes, shape, choose), target), masks, (masks[0], target)]
    )
    options = {"input_format": "index" if preds.ndim == len(shape) else "one-hot", "ignore_index": ignored}
    metric = choose([DiceScore, MeanIoU])(classes, choose([False, True]) or classes == 1, **options)
    batch = [strided(side, choose) for side in (preds, target, weights(shape, choose))]
    assert_twin(metric.statistic, *batch, device=device)


SCORES = [tml.Accuracy, tml.F1Score, tml.HammingDistance, tml.JaccardIndex, tml.Precision, tml.Specificity]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(5, 150))
def test_the_value_of_a_call_is_that_of_compute(seed, device):
    choose = chooser(seed)
    task, columns, size = choose(["binary", "multiclass", "multilabel"]), choose([2, 7, 260]), choose([1, 3, 9])
    options = {"num_classes": columns, "num_labels": columns, "average": choose(["micro", "macro", "weighted"])}
    cls, options["beta"] = choose([*SCORES, tml.FBetaScore, tml.NegativePredictiveValue]), 0.3
    options = {name: value for name, value in options.items() if name != "beta" or cls is tml.FBetaScore}
    options |= {"ignore_index": choose([None, 0]), "zero_division": choose([0, 1, math.nan])}
    preds = torch.randn(size, columns) if choose([False, True]) else torch.rand(size, columns)
    target = torch.randint(columns, (size,)) if task == "multiclass" else torch.randint(2, preds.shape)
    batch = preds, target * choose([0, 1, 1]), choose([torch.rand(size), torch.zeros(size)])
    batch = batch[: choose([2, 2, 3])]
    with Launches() as launches:
        value = cls(task, **options)(*(side.to(device) for side in batch))
    assert_same(value, fed(cls(task, **options), batch).compute(), 1e-14)
    assert launches[-1].kernel.__name__ == "_mean" or cls is tml.JaccardIndex


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_offsets_past_32_bits(dim, device):
    preds, target = torch.randn(3, 3, 40, device=device).bfloat16(), torch.randint(2, (3, 3, 40), device=device)
    for metric, true in ((DiceScore(3), target[:, 0]), (tml.F1Score("multilabel", num_labels=3), target)):
        expected = metric.clone()(preds.cpu(), true.cpu())
        with Launches():
            metric.update(far_apart(preds, dim), true)
        assert_same(metric.compute(), expected)
