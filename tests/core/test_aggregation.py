from math import inf, nan

import pytest
import torch
from torch.autograd import forward_ad

import torchmetrics_lite as tml
from tests.accelerator.stand_in import StandIn
from tests.laws.table import assert_same, fed
from tests.laws.test_laws import for_rows

pytestmark = pytest.mark.filterwarnings("ignore")

KINDS = (tml.MeanMetric, tml.SumMetric, tml.MinMetric, tml.MaxMetric)


@pytest.mark.parametrize("accelerated", [False, True])
@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("ignore", (2.5, 10, 1, 3)), ("warn", (2.5, 10, 1, 3)), (0, (2, 10, 0, 3)), ("disable", (nan,) * 4)],
)
def test_a_nan_weight_follows_the_strategy(strategy, expected, accelerated):
    with StandIn() as stand_in:
        values = torch.tensor([1.0, 7, 3]).to(stand_in.device if accelerated else "cpu")
        for kind, value in zip(KINDS, expected, strict=True):
            assert_same(kind(strategy)(values, [1, nan, 3]), value)
            by_numbers = fed(kind(strategy), (values[0], 1), (values[1], nan), (values[2], 3))
            assert_same(by_numbers.compute(), value)


@pytest.mark.parametrize(("strategy", "weight"), [("error", nan), ("ignore", -1), ("ignore", inf), (0, -1)])
def test_a_bad_weight_is_named(strategy, weight):
    with pytest.raises(ValueError, match="`weight`"):
        tml.MeanMetric(strategy).update([1, 2], [1, weight])


@pytest.mark.parametrize("batches", [[], [([],)], [(nan,)], [(5.0, 0)]])
def test_of_no_values(batches):
    assert_same([fed(kind("ignore"), *batches).compute() for kind in KINDS], [nan, 0, inf, -inf])
    together = fed(tml.MetricCollection([kind("ignore") for kind in KINDS]), *batches)
    assert_same(list(together.compute().values()), [nan, 0, inf, -inf])


@for_rows(lambda row: row.make().is_differentiable)
def test_a_call_keeps_the_forward_mode_tangent(row):
    first, *others = row.draw()
    direction, step = torch.randn_like(first), 1e-6
    after, before = (row.make()(first + sign * step * direction, *others) for sign in (1, -1))
    metric, metrics = row.make(), tml.MetricCollection({"m": row.make()})
    for _ in range(3):  # a batch like an earlier one takes a shorter way
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(first, direction)
            for value in (metric(dual, *others), metrics(dual, *others)["m"], metric.evaluate(dual, *others)):
                assert_same(forward_ad.unpack_dual(value).tangent, (after - before) / (2 * step), 1e-6)
    assert_same(metric.compute(), fed(row.make(), *[(first, *others)] * 3).compute())
