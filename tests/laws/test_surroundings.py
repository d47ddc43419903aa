"""A value depends neither on the class of its tensors, nor on how NumPy is set to treat floating-point errors."""

import warnings
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torchvision import tv_tensors

import torchmetrics_lite as tml
from tests.laws.table import assert_same, fed, part
from tests.laws.test_laws import for_rows, stands_for_its_statistic, tensors_of
from torchmetrics_lite import functional as F
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.tensors.arithmetic import quiet


class Contagious(torch.Tensor):
    """Like MONAI's MetaTensor: what is made from it is of its class, and `new_empty` takes one tuple."""

    def new_empty(self, size, dtype=None, device=None, requires_grad=False):
        return super().new_empty(size, dtype=dtype, device=device, requires_grad=requires_grad)


SUBCLASSES = [
    lambda tensor: tensor.as_subclass(Contagious),
    lambda tensor: tensor.as_subclass(tv_tensors.Mask),
    lambda tensor: nn.Parameter(tensor, tensor.is_floating_point()),
]


@contextmanager
def strict():
    """NumPy raises for every floating-point error, and every warning is an error, unless it is a metric's own."""
    with warnings.catch_warnings(), np.errstate(all="raise"):
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", r"\w+: ", UserWarning)
        yield


def values(row, data):
    """Of a call and of all the data, with a batch that waits. None if the metric refuses the data."""
    try:
        metric = fed(row.make(), data)
        return metric(*data), metric.compute()
    except ValueError:
        return None


@for_rows(stands_for_its_statistic)
def test_a_subclass_gives_the_plain_value(row, backend):
    data = part(row.draw(), 0, 4)
    data = (*data, torch.rand(4)) if backend == "torch" and row.weighted else data
    with strict():
        expected = row.make()(*data)
        for change in SUBCLASSES:
            found = row.make()(*map_tensors(change, data))
            assert {type(tensor) for tensor in tensors_of(found)} == {torch.Tensor}
            assert_same(found, expected)


@pytest.mark.parametrize("change", SUBCLASSES)
def test_the_functions_take_a_subclass_and_keep_its_gradient(change):
    rows = torch.rand(4, 4, dtype=torch.float64).cumsum(1)
    alone = [getattr(F, name) for name in F.__all__ if name.startswith(("pairwise", "l0", "l1", "l2", "sparsity"))]
    paired = [F.pearson_corrcoef, F.kl_divergence, tml.detection.box_iou, partial(F.mean_squared_error, num_outputs=4)]
    for function, inputs in [*((f, [rows]) for f in alone), *((f, [rows, rows.flip(0)]) for f in paired)]:
        found = function(*map(change, inputs))
        assert type(found) is torch.Tensor
        assert_same(found, function(*inputs))
    leaf = change(rows).requires_grad_()
    tml.MeanAbsoluteError()(leaf, rows - 1).backward()
    assert_same(leaf.grad, torch.full((4, 4), 1 / 16))


def test_compiled_code_takes_a_subclass():
    metric = tml.MeanAbsoluteError()
    torch.compiler.reset()
    torch.compile(metric.update, backend="eager")(torch.ones(3).as_subclass(Contagious), torch.zeros(3))
    assert metric.compute() == 1


@for_rows(stands_for_its_statistic)
def test_numpys_settings_change_no_value(row, backend):
    data = part(row.draw(), 0, 4)
    for scale in (1e-310, 1e160):
        scaled = map_tensors(lambda t, scale=scale: t * scale if t.is_floating_point() else t, data)
        with strict():
            assert_same(values(row, scaled), quiet(values)(row, scaled), 0)


def test_a_confident_token_under_strict_settings():
    with strict():
        assert tml.Perplexity()(torch.tensor([[[0, -1e4]]]), torch.tensor([[0]])) == 1


def test_options_and_rare_types_under_strict_settings():
    scores, target = torch.tensor([0.0, 0.9]), torch.tensor([0, 1])
    with strict():
        assert F.binary_auroc(scores, target, thresholds=[1e-320, 1e-50, 0.5]) == 1
        assert F.binary_accuracy(scores, target, threshold=1e-320) == 1
        assert F.multiclass_fbeta_score(target, target, 1e-161, 2) == 1
        assert F.mean_absolute_error(np.full(1, np.finfo(np.longdouble).tiny), [1]) == 1
        assert fed(tml.SumMetric(), *[(torch.full((5000,), 1e305, dtype=torch.float64),)] * 3).compute() == np.inf
