"""Every back end of a kernel gives what its tensor operations give."""

import os
from unittest import mock

import pytest
import torch
from sklearn.metrics import r2_score

import torchmetrics_lite as tml
from tests.laws.table import assert_same
from torchmetrics_lite.core import columns

VARIABLE = "TORCHMETRICS_LITE_BACKEND"


def counted(seed, device="cpu"):
    """The state after a seeded batch with ties, infinities, ignored labels and, for some seeds, faults."""
    torch.manual_seed(seed)
    classes, shape = (2, 5, 21, 300)[seed % 4], ((70,), (3, 40), (2, 33, 35))[seed % 3]
    if classes == 300:
        shape = shape[:2]
    target = torch.randint(min(classes, 200), shape).masked_fill(torch.rand(shape) < 0.1, 255)
    preds = torch.randint(classes, shape)
    if seed % 5 < 3:
        preds = torch.tensor([-torch.inf, 0, 1, 1, torch.inf])[
            torch.randint(4 + seed % 2, (shape[0], classes, *shape[1:]))
        ]
    if seed % 7 == 0:
        preds.view(-1)[5] = torch.nan if preds.is_floating_point() else -1
    if seed % 11 == 0:
        target.view(-1)[9] = 2**32
    elif seed % 2:
        target = target.byte()
    cls = tml.ConfusionMatrix if seed % 13 % 2 else tml.StatScores
    metric = cls("multiclass", num_classes=classes, ignore_index=255, validate_args=False)
    metric.update(preds.to(device), target.to(device))
    totals = metric._tally.totals()
    return {name: totals[name] for name in totals.layout}


def assert_counts_alike(backend, seeds, device="cpu"):
    before = os.environ.get(VARIABLE, "")
    try:
        for seed in seeds:
            os.environ[VARIABLE] = "torch"
            expected = counted(seed, device)
            os.environ[VARIABLE] = backend
            assert_same(counted(seed, device), expected, 0)
            with mock.patch.multiple(columns, HOST_ELEMENTS=0, DEVICE_ELEMENTS=0):  # the way of a large batch
                assert_same(counted(seed, device), expected, 0)
    finally:
        os.environ[VARIABLE] = before


def test_counts():
    assert_counts_alike("", range(120))


@pytest.mark.parametrize("columns", [1, 3])
def test_moments_about_an_outlying_first_sample(columns):
    target = torch.randn(100_000, columns, dtype=torch.float64)
    target[0] = 3e4
    preds = target + 100 * torch.randn_like(target)
    assert_same(tml.functional.r2_score(preds, target), r2_score(target, preds), 1e-12)


def test_an_unknown_back_end_is_named(monkeypatch):
    monkeypatch.setenv(VARIABLE, "cuda")
    with pytest.raises(ValueError, match=VARIABLE):
        tml.MeanMetric().update(1.0)
