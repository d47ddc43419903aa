"""The sums of values in Triton."""

import math

import pytest
import torch

import torchmetrics_lite as tml
from tests.triton_kernels.harness import Launches, assert_no_new_specialisation, far_apart
from torchmetrics_lite.kernels.cuda.trials import assert_alike, awkward, awkward_weights
from torchmetrics_lite.kernels.dispatch import by_triton
from torchmetrics_lite.kernels.sums.values import sum_values
from torchmetrics_lite.tensors.devices import Constants


@pytest.mark.parametrize("strategy", ["error", "ignore", "disable", 0.1])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_strategy_passes_its_trial(strategy, weighted, device):
    values = awkward(torch.empty(0, dtype=torch.bfloat16, device=device), (5, 7), (1, -2, 0.3), (math.nan, math.inf))
    args = values, awkward_weights(values.float(), (5, 7), True) if weighted else None, strategy, True, Constants()
    with Launches(trials=True) as launches:
        parts = by_triton(sum_values, *args)
    assert_alike(parts, sum_values(*args))
    launches.assert_compile()


def test_offsets_past_32_bits(device):
    with Launches():
        assert tml.SumMetric()(far_apart(torch.arange(5, dtype=torch.int8, device=device))) == 10


def test_a_new_size_compiles_nothing(device):
    assert_no_new_specialisation(
        lambda n: by_triton(sum_values, torch.ones(n, device=device), None, "warn", False, None)
    )
