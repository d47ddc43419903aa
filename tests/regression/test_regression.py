from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics as sk
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils._python_dispatch import TorchDispatchMode

import torchmetrics_lite as tml
from tests.laws.table import assert_same, fed
from torchmetrics_lite import functional as F

PAIRWISE = {
    "euclidean": F.pairwise_euclidean_distance,
    "cityblock": F.pairwise_manhattan_distance,
    "cosine": F.pairwise_cosine_distance,
}
LOSSES = [
    F.mean_squared_error,
    F.root_mean_squared_error,
    F.mean_absolute_error,
    F.r2_score,
    F.cosine_similarity,
    F.cosine_distance,
    F.manhattan_distance,
    F.euclidean_distance,
    F.pairwise_cosine_similarity,
    *PAIRWISE.values(),
    tml.MeanSquaredError(),
    lambda x, y: F.l1_norm(x, 1) + F.l2_norm(y, 1),
    lambda x, y: F.l1_penalty([x, y]) + F.l2_penalty([x, y]) + F.l2_norm(x),
]


def errors():
    return tml.MetricCollection(
        [tml.MeanSquaredError(), tml.RootMeanSquaredError(), tml.MeanAbsoluteError(), tml.R2Score()]
    )


def test_a_real_model():
    features, target = load_diabetes(return_X_y=True)
    preds = LinearRegression().fit(features[::2], target[::2]).predict(features)
    metrics = fed(errors(), *zip(np.array_split(preds, 9), np.array_split(target, 9), strict=True))
    assert len(metrics.compute_groups) == 1
    scores = [sk.mean_squared_error, sk.root_mean_squared_error, sk.mean_absolute_error, sk.r2_score]
    assert_same(list(metrics.compute().values()), [score(target, preds) for score in scores])


@given(
    st.integers(0, 99),
    st.sampled_from([0, 1e5, 1e12]),
    st.sampled_from([1e-30, 1, 1e30]),
    st.integers(1, 9),
    st.booleans(),
)
def test_r2_equals_exact_arithmetic_at_any_offset_and_scale(seed, offset, unit, batch, stepwise):
    torch.manual_seed(seed)
    target = (offset + torch.randn(20, dtype=torch.float64)) * unit
    preds = target + unit * torch.randn_like(target)
    true, predicted = (np.array([Fraction(value) for value in tensor.tolist()]) for tensor in (target, preds))
    expected = 1 - ((true - predicted) ** 2).sum() / ((true - true.sum() / 20) ** 2).sum()
    metric = tml.R2Score()
    for pair in zip(preds.split(batch), target.split(batch), strict=True):
        metric.update(*pair, sample_weight=torch.ones(len(pair[0])) if stepwise else None)
    assert_same(metric.compute(), float(expected), 1e-12)


def test_narrow_inputs_and_casts():
    target = 1e5 + torch.arange(8.0)
    assert F.r2_score(target + 0.5, target) == pytest.approx(0.952381, abs=1e-6)
    assert F.mean_squared_error(torch.tensor([300.0]).half(), torch.zeros(1).half()) == 90_000
    assert F.mean_absolute_error(torch.tensor([1]).byte(), torch.tensor([3]).byte()) == 2
    parent = nn.ModuleList([tml.MeanSquaredError()]).to(torch.bfloat16)
    assert fed(parent[0], *[(torch.ones(1), torch.zeros(1))] * 1000).compute() == 1


def test_r2_where_it_is_special():
    constant = torch.full((7,), 0.1, dtype=torch.float64)
    assert fed(tml.R2Score(), (constant, constant), (constant[:3], constant[:3], [1, 2, 3])).compute() == 1
    assert fed(tml.R2Score(), (constant + 1e-12, constant), (constant[:3], constant[:3], [1, 2, 3])).compute() == 0
    assert F.r2_score([1.0], [2.0]).isnan()
    assert F.r2_score([1.0, 2, 4], [1.0, 2, 3], adjusted=2).isnan()


@pytest.mark.parametrize("function", LOSSES[:8])
def test_a_column_is_never_broadcast(function):
    with pytest.raises(ValueError, match=r"\(4,\) and `target` \(4, 1\).*squeeze"):
        function(torch.rand(4), torch.rand(4, 1))


@pytest.mark.parametrize("first", [(4,), (4, 2)])
def test_a_change_in_outputs_is_refused_and_loses_nothing(first):
    metrics = fed(errors(), (torch.rand(first), torch.rand(first)))
    with pytest.raises(ValueError, match="column"):
        metrics.update(torch.rand(4, 3), torch.rand(4, 3))
    assert metrics["R2Score"].checked_statistic(False)["sums"][0, 0] == 4


def test_long_runs_of_small_and_large_batches():
    preds, target = torch.randn(2, 200_000, 2, dtype=torch.float64)
    sizes = [100] * 1000 + [100_000]
    result = fed(errors(), *zip(preds.split(sizes), target.split(sizes), strict=True)).compute()
    assert_same(result["R2Score"], sk.r2_score(target, preds))
    assert_same(result["MeanAbsoluteError"], sk.mean_absolute_error(target, preds))


def test_norms():
    x = torch.tensor([[3, 0, -4], [0, 0, 0]])
    assert (F.l0_norm(x), F.l1_norm(x), F.l2_norm(x)) == (2, 7, 5)
    assert [norm(x, 1).tolist() for norm in (F.l0_norm, F.l1_norm, F.l2_norm)] == [[2, 0], [7, 0], [5, 0]]
    assert F.l2_norm(torch.zeros(0)) == 0
    for unit in (1e-300, 1e300):
        assert F.l2_norm(x.double() * unit) / unit == pytest.approx(5)
        assert F.cosine_similarity(x.double() * unit, x.flip(1), "none").tolist() == pytest.approx([-0.96, 0])
    assert F.cosine_distance([[1, 2]], [[-1, -2]]) == pytest.approx(2)


def test_penalties_see_the_weights_as_the_model_uses_them():
    layer = nn.Linear(2, 2)
    layer.load_state_dict({"weight": torch.tensor([[1.0, -2], [0, 4]]), "bias": torch.tensor([0.0, -3])})
    tied = nn.Linear(2, 2, bias=False)
    tied.weight = layer.weight
    for weights in (nn.Sequential(layer, tied, layer), list(layer.parameters())):
        assert (F.l1_penalty(weights), F.l2_penalty(weights), F.sparsity(weights)) == (10, 30, 2 / 6)
    assert F.l1_penalty(layer, min_ndim=2) == 7
    assert F.l2_penalty(parametrizations.weight_norm(tied)).item() == pytest.approx(21)
    assert F.sparsity(prune.l1_unstructured(layer, "weight", 3), min_ndim=2) == 0.75
    with pytest.raises(ValueError, match="no tensors"):
        F.l1_penalty(iter([]))


@pytest.mark.parametrize("name", PAIRWISE)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_pairwise_far_from_the_origin_and_in_far_clusters(name, offset):
    x, y = torch.randn(40, 5, dtype=torch.float64) + offset, torch.randn(30, 5, dtype=torch.float64) + offset
    x[20:] *= -1
    y[:5], y[15:] = x[:5], -y[15:]
    assert_same(PAIRWISE[name](x, y), cdist(x, y, name), 1e-11)
    assert_same(PAIRWISE[name](x, reduction="mean"), cdist(x, x, name).mean(1))
    x[3, 0] = torch.nan
    assert PAIRWISE[name](x, y).isnan().sum(1).tolist() == [30 * (row == 3) for row in range(40)]
    assert PAIRWISE[name](x[:0], y).shape == (0, 30)


@pytest.mark.parametrize("function", PAIRWISE.values())
def test_pairwise_builds_no_cube(function):
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            result = operator(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if torch.is_tensor(result) else 0)
            return result

    x = torch.zeros(300, 64, requires_grad=True)  # every pair is near, so each is measured directly
    with Largest() as largest:
        function(x, x).sum().backward()
    assert largest.size < 300 * 300 * 4


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients(loss):
    x, y = (torch.randn(4, 3, dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(loss, (x, y))
    zero = torch.zeros(4, 3, requires_grad=True)
    for other in (zero, y.detach().float()):
        assert torch.autograd.grad(loss(zero, other).sum(), zero)[0].isfinite().all()


def test_weights_that_are_not_parameters_are_not_silently_missed():
    packed = nn.Module()
    packed.weight = lambda: torch.zeros(2)  # as in torch's quantised layers
    with pytest.raises(ValueError, match="quantised"):
        F.sparsity(nn.Sequential(packed, nn.LayerNorm(2)))
