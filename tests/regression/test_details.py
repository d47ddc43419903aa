"""The metrics over more than the plain sums, on hard data, on every back end, and sharing one statistic."""

import itertools
import math
import pickle

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial import distance

import torchmetrics_lite as tml
from tests.laws.table import assert_same, fed
from tests.regression.reference import regression_metric
from torchmetrics_lite import functional as F

SHARING = [
    *((f"{kind}MeanAbsolutePercentageError", {}) for kind in ("", "Symmetric", "Weighted")),
    *((name, {}) for name in ("LogCoshError", "ExplainedVariance", "RelativeSquaredError")),
    *(("NormalizedRootMeanSquaredError", {"normalization": scale}) for scale in ("mean", "range", "std", "l2")),
]
CORRELATIONS = [(f"{name}CorrCoef", {}) for name in ("Pearson", "Concordance", "Spearman")]
ALL = [
    *SHARING,
    *CORRELATIONS,
    ("MeanSquaredLogError", {}),
    *(("MinkowskiDistance", {"p": p}) for p in (1, 2, 3, 4, 2.5)),
]


def uneven(*data):
    cuts = [0, 1, 1, 4, 300, 300 + 2**14 + 1, None]
    return [tuple(side[start:stop] for side in data) for start, stop in itertools.pairwise(cuts)]


def assert_close(ours, expected):
    assert np.shape(ours) == np.shape(expected)
    np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=0)


@pytest.mark.parametrize("kind", ["", "Symmetric", "Weighted"])
def test_a_percentage_error_refuses_num_outputs(kind):
    with pytest.raises(ValueError, match=r"no `num_outputs`.*MultioutputWrapper"):
        getattr(tml, f"{kind}MeanAbsolutePercentageError")(num_outputs=2)


@pytest.mark.parametrize(("name", "options"), ALL, ids=str)
@pytest.mark.parametrize("centre", [8, 3e5])
def test_float32_with_ties_in_uneven_batches(name, options, centre, backend):
    target = centre + torch.randn(50_000).mul(32).round() / 32
    data = target + torch.randn(50_000).mul(16).round() / 32 + 0.25, target
    assert_close(
        fed(getattr(tml, name)(**options), *uneven(*data)).compute(), regression_metric(name, *data, **options)
    )


@pytest.mark.parametrize("name", ["LogCoshError", "NormalizedRootMeanSquaredError", *dict(CORRELATIONS)])
def test_columns_in_pieces(name, backend):
    target = torch.randn(50_000, 3) + torch.tensor([3e5, 1, -7])
    data = target + torch.randn(50_000, 3), target
    assert_close(getattr(tml, name)(num_outputs=3)(*data), regression_metric(name, *data, num_outputs=3))


@pytest.mark.parametrize("log_prob", [False, True])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_divergence(log_prob, reduction, backend):
    p, q = torch.rand(2, 20_000, 6, dtype=torch.float64) * 3e5
    p[::3, 1], q[::6, 1] = 0, 0
    data = [(side / side.sum(1, keepdim=True)).log() if log_prob else side.float() for side in (p, q)]
    options = {"log_prob": log_prob, "reduction": reduction}
    assert_same(
        fed(tml.KLDivergence(**options), *uneven(*data)).compute(), regression_metric("KLDivergence", *data, **options)
    )
    never, bad = (-math.inf, math.inf) if log_prob else (0, -1)
    data[1][1, 0] = never
    assert F.kl_divergence(*data, log_prob) == math.inf
    for side, name in enumerate(("`p`", "`q`")):
        for row in (never, torch.tensor([1, 1, 1, 1, 1, bad]), torch.tensor([math.nan, 1, 1, 1, 1, 1])):
            spoilt = [rows[2:12].clone() for rows in data]
            metric = fed(tml.KLDivergence(log_prob), spoilt, spoilt)
            spoilt[side][1] = row
            with pytest.raises(ValueError, match=name):
                metric.update(*spoilt)


def members():
    built = {f"{name}{options}": getattr(tml, name)(**options) for name, options in SHARING}
    return {**built, "mse": tml.MeanSquaredError(), "mae": tml.MeanAbsoluteError(), "r2": tml.R2Score()}


@pytest.mark.parametrize("shape", [(30,), (30, 3)])
def test_they_share_one_statistic_and_that_shows_in_no_value(shape):
    batches = [tuple(3e5 + torch.randn(2, *shape) * torch.arange(1, 1 + shape[-1]).double()) for _ in range(3)]
    expected = {name: fed(metric, *batches).compute() for name, metric in members().items()}
    together = fed(tml.MetricCollection(members()), *batches[:2])
    assert len(together.compute_groups) == 1
    assert_same(together.clone()(*batches[2]), {name: metric(*batches[2]) for name, metric in members().items()})
    assert_same(fed(pickle.loads(pickle.dumps(together)), batches[2]).compute(), expected)
    apart = fed(tml.MetricCollection(members(), compute_groups=False), batches[2])
    assert_same(together.clone().merge(apart).compute(), expected)
    apart.load_state_dict(together.state_dict())
    assert_same(fed(apart, batches[2]).compute(), expected)
    for name, alone in members().items():
        alone.load_state_dict(together[name].state_dict())
        assert_same(fed(alone, batches[2]).compute(), expected[name])
        assert_same(fed(together[name], batches[2]).compute(), expected[name])


def test_state_without_a_metrics_detail_is_refused():
    other = fed(tml.LogCoshError(), ([1.0], [2.0]))
    with pytest.raises(ValueError, match="lacks"):
        tml.MeanAbsolutePercentageError().load_state_dict(other.state_dict())
    assert tml.MeanAbsoluteError().merge(other).compute() == 1


@pytest.mark.parametrize(
    ("function", "arguments", "value", "warning"),
    [
        (F.mean_absolute_percentage_error, ([1.0, 2], [0.0, 2]), 2.0**51, "targets are 0"),
        (F.weighted_mean_absolute_percentage_error, ([1.0], [0.0]), math.nan, "differs from 0"),
        (F.normalized_root_mean_squared_error, ([1.0, 2], [-1.0, 1]), math.nan, "'mean' is 0"),
        (F.normalized_root_mean_squared_error, ([1.0, 2, 3], [0.1] * 3, "std"), math.nan, "'std' is 0"),
        (F.relative_squared_error, ([1.0, 2, 3], [0.1] * 3), math.nan, "constant"),
        (F.pearson_corrcoef, ([0.1] * 3, [1.0, 2, 3]), math.nan, "constant"),
        (F.pearson_corrcoef, ([1e200, 0, -1e200], [1.0, 2, 3]), math.nan, "constant"),
        (F.spearman_corrcoef, ([1.0, 2, 3], [0.0, -0.0, 0.0]), math.nan, "constant"),
        (F.concordance_corrcoef, ([1.0], [2.0]), math.nan, "vary"),
        (F.explained_variance, ([1.0], [2.0]), math.nan, "fewer than 2"),
        (F.minkowski_distance, ([1e9], [0.0], 50), math.nan, "range of floats"),
        (F.minkowski_distance, ([1e-9], [0.0], 50), math.nan, "range of floats"),
    ],
)
def test_what_is_undefined_is_warned_of(function, arguments, value, warning, backend):
    with pytest.warns(UserWarning, match=warning):
        assert_same(function(*arguments), value)


@pytest.mark.filterwarnings("error")
def test_the_ends_of_the_range(backend):
    assert F.symmetric_mean_absolute_percentage_error([0.0, 1], [0.0, -1]) == 1
    assert F.explained_variance([2.0, 2], [1.0, 1]) == 1 and F.explained_variance([2.0, 3], [1.0, 1]) == 0
    assert F.concordance_corrcoef([1.0, 1], [1.0, 2]) == 0 and F.minkowski_distance([2.0], [2.0], 7.5) == 0
    assert_close(F.log_cosh_error([1e-9], [0.0]), 5e-19)
    assert_close(F.log_cosh_error([1e4], [0.0]), 1e4 - math.log(2))
    assert_close(F.mean_squared_log_error([-0.5], [1e300]), math.log(2e300) ** 2)
    assert_close(F.pearson_corrcoef([1e-100, 2e-100, 3e-100], [1e100, 3e100, 2e100]), 0.5)
    assert_close(F.spearman_corrcoef([-math.inf, 0, math.inf], [1, 3, 2]), 0.5)


def test_whole_weights_are_repeats():
    data, weight = torch.randint(9, (2, 40)).double(), torch.randint(1, 4, (40,))
    for name, options in CORRELATIONS:
        metric = getattr(tml, name)(**options)
        assert_same(metric.evaluate(*data, weight), metric.evaluate(*data.repeat_interleave(weight, 1)))


def test_bad_input(backend):
    metric = fed(tml.MeanSquaredLogError(), *[(torch.ones(2), torch.ones(2))] * 3)
    for values in ([1.0, -1], [-3.0, -2]):
        with pytest.raises(ValueError, match=r"`target` has . value.*above -1"):
            metric.update(torch.ones(2), torch.tensor(values))
    for name in dict(CORRELATIONS):
        with pytest.raises(ValueError, match="num_outputs"):
            getattr(tml, name)()(torch.ones(4, 3), torch.ones(4, 3))
    with pytest.raises(ValueError, match="`p`"):
        tml.MinkowskiDistance(0.5)


@pytest.mark.parametrize(("name", "options"), [case for case in [*ALL, ("KLDivergence", {})] if "Spear" not in case[0]])
def test_gradients(name, options):
    metric, (preds, target) = getattr(tml, name)(**options), 1 + torch.rand(2, 6, dtype=torch.float64)
    assert torch.autograd.gradcheck(metric.evaluate, (preds.clone().requires_grad_(), target.clone().requires_grad_()))
    exact = target.clone().requires_grad_()
    assert torch.autograd.grad(metric(exact, target), exact)[0].isfinite().all()


@pytest.mark.parametrize("exponent", [1, 1.5, 2, 3, math.inf])
def test_pairwise(exponent):
    x, y = 3e5 + torch.randn(30, 4), 3e5 + torch.randn(40, 4)
    expected = distance.cdist(x.double(), y.double(), "minkowski", p=exponent)
    assert_close(F.pairwise_minkowski_distance(x, y, exponent), expected)
    assert_close(F.pairwise_linear_similarity(x, y), x.double().numpy() @ y.double().numpy().T)
    rows = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda rows: F.pairwise_minkowski_distance(rows, exponent=exponent), rows)


def test_pairwise_powers_beyond_the_range_of_floats():
    assert_close(F.pairwise_minkowski_distance([[0, 0]], [[1e9, 1e9], [1e-9, 0]], 50), [[1e9 * 2 ** (1 / 50), 1e-9]])


@pytest.mark.parametrize("offset", [0, 200, -735, 1e4])
def test_the_divergence_of_logits_is_that_of_their_softmax(offset, backend):
    p, q = 3 * torch.randn(2, 20, 5, dtype=torch.float64)
    p[0, 0] = torch.finfo(p.dtype).min  # as a model masks a class
    expected = stats.entropy(p.softmax(1), q.softmax(1), axis=1)
    for pair in ((p + offset, q), (p, q + offset), (p + offset, q - offset)):
        assert_same(F.kl_divergence(*pair, log_prob=True, reduction="none"), expected)
