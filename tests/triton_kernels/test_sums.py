"""Sums of values and of errors in Triton."""

import math

import pytest
import torch
from sklearn.metrics import r2_score

import torchmetrics_lite as tml
from tests.laws.table import assert_same
from tests.triton_kernels.harness import Launches, far_apart
from tests.triton_kernels.twins import FLOATS, ODD, assert_twin, chooser, seeds, spoilt, strided, weights
from torchmetrics_lite.regression.errors import Errors

REALS = [*FLOATS, torch.int64, torch.uint8]


def reals(shape, choose):
    return spoilt((torch.rand(shape) * choose([1e-6, 3, 50])).to(choose(REALS)), (-1, 0, *ODD), choose)


@pytest.mark.parametrize("seed", seeds(5, 150))
def test_values(seed, device):
    choose = chooser(seed)
    shape = choose([(1,), (33,), (3, 5, 7), (2, 2600)])
    metric = choose([tml.MeanMetric, tml.MaxMetric])(choose(["error", "warn", "ignore", "disable", 0.1]))
    weight = weights(shape, choose)
    weight = weight if weight is None or weight.shape == shape else weight.view(-1, *[1] * (len(shape) - 1))
    assert_twin(metric.statistic, strided(reals(shape, choose), choose), weight, device=device)


@pytest.mark.parametrize("seed", seeds(5, 150))
def test_errors(seed, device):
    choose = chooser(seed)
    shape = choose([(1,), (1, 3), (70, 3), (45, 35), (1400,)])
    own = tml.MeanSquaredLogError().statistic, tml.MinkowskiDistance(2.5).statistic
    statistic = choose([*own, *(Errors(1, detail) for detail in (0, 1, 2, 4, 16 + 64, 32 + 128, 247))])
    batch = [strided(side, choose) for side in (reals(shape, choose), reals(shape, choose), weights(shape, choose))]
    if statistic._plain and batch[2] is None:  # that definition takes its example of a fault from the whole side
        batch[2] = None if all(side.isfinite().all() for side in batch[:2]) else torch.ones(shape)
    assert_twin(statistic, *batch, device=device)


def test_moments_keep_their_digits_far_from_the_origin(device):
    target = 1e9 + torch.randn(1400, dtype=torch.float64)
    preds, weight = target + torch.randn(1400), torch.rand(1400, dtype=torch.float64)
    target[:300], weight[:300] = 1e30, 1e-300  # the first tile's anchor is of no use to the others
    weight[1100:] = 0
    with Launches():
        value = tml.functional.r2_score(preds.to(device), target.to(device), sample_weight=weight.to(device))
        constant = tml.functional.r2_score(preds.to(device), torch.full_like(target, 0.1, device=device))
    assert_same(value, r2_score(target[300:] - 1e9, preds[300:] - 1e9, sample_weight=weight[300:]), 1e-13)
    assert constant == 0


def test_small_errors_keep_their_digits(device):
    preds, target = torch.tensor([[1e-9], [0]], dtype=torch.float64, device=device)
    with Launches():
        values = tml.LogCoshError()(preds, target), tml.MeanSquaredLogError()(preds, target)
    assert [value.item() for value in values] == pytest.approx([0.5e-18, math.log1p(1e-9) ** 2], rel=1e-14, abs=0)


def test_offsets_past_32_bits(device):
    values = torch.arange(40 * 40, device=device).view(40, 40).remainder(5).to(torch.int8)
    with Launches():
        assert tml.SumMetric()(far_apart(values)) == 2 * 40 * 40
        assert tml.MeanSquaredError(num_outputs=40)(far_apart(values, 1), values * 0).tolist() == [0, 1, 4, 9, 16] * 8
