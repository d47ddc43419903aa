import copy
import math

import pytest
import torch
from torch.autograd import forward_ad

import torchmetrics_lite as tml
from tests.laws.table import fed


class Doubled(tml.MeanAbsoluteError):
    def update(self, preds, target):
        super().update(2 * preds, target)

    def compute(self):
        return super().compute() + 100


def test_overrides_hold_in_a_call_and_in_a_collection():
    batch = torch.tensor([3.0]), torch.tensor([1.0])
    metrics = tml.MetricCollection({"own": Doubled(), "plain": tml.MeanAbsoluteError()})
    assert metrics(*batch) == fed(metrics, batch).compute() == {"own": 105, "plain": 2}
    alone = Doubled()
    assert alone(*batch) == fed(alone, batch).compute() == 105
    assert alone.checked_statistic(False)["sums"][0] == 2


def test_a_subclass_with_no_way_to_keep_state_is_told_what_to_do():
    with pytest.raises(TypeError, match="add_state"):
        type("Old", (tml.Metric,), {})()
    with pytest.raises(TypeError, match="annotated"):
        type("Hidden", (tml.Statistic,), {"__init__": lambda self: None})


def test_a_part_of_the_wrong_shape_is_not_broadcast():
    class Totals(tml.Statistic):
        def fields(self):
            return {"total": tml.Sum((2,))}

        def measure(self, values):
            return {"total": values.sum()}

    with pytest.raises(ValueError, match="'total' has shape"):
        tml.Metric(Totals()).update(torch.ones(2))


def test_nan_strategies():
    values = torch.tensor([1.0, math.nan, 5.0])
    assert tml.MeanMetric("ignore")(values) == 3
    assert tml.MeanMetric(0.0)(values) == 2
    assert tml.MaxMetric("disable")(values).isnan()
    with pytest.warns(UserWarning, match="1 NaN"):
        assert tml.MinMetric()(values) == 1
    assert values[1].isnan()


def test_numbers_keep_their_digits_and_weights_broadcast():
    assert tml.SumMetric()(0.1) == 0.1
    assert tml.MeanMetric()(torch.tensor([[1.0, 5.0]]), torch.tensor([3, 1])) == 2
    assert tml.MaxMetric()(torch.zeros(0)) == -torch.inf
    with pytest.raises(ValueError, match="`weight` has shape"):
        tml.MeanMetric().update(torch.ones(3), torch.ones(3, 1))


def test_after_a_late_error_the_good_samples_can_still_be_read():
    metric = tml.Accuracy("multiclass", num_classes=2)
    torch.compile(metric.update, fullgraph=True, backend="eager")(torch.tensor([0, 1, 0]), torch.tensor([0, 0, 5]))
    with pytest.raises(ValueError, match="validate_args"):
        metric.compute()
    metric.validate_args = False
    with pytest.warns(UserWarning, match="left out"):
        assert metric.compute() == 0.5


def test_options_can_be_read_but_not_silently_changed():
    metric = tml.Accuracy("binary", 0.3, ignore_index=-1)
    assert (metric.threshold, metric.ignore_index, metric.dtype) == (0.3, -1, torch.float64)
    metric.threshold = 0.3
    with pytest.raises(AttributeError, match="`threshold`"):
        metric.threshold = 0.8


def test_own_reset_and_a_compute_that_resets_in_a_collection():
    class Counting(tml.MeanAbsoluteError):
        resets = 0

        def reset(self):
            super().reset()
            self.resets += 1

        def compute(self):
            value = super().compute()
            self.reset()
            return value

    metrics = tml.MetricCollection({"a": Counting(), "b": tml.MeanSquaredError()})
    assert metrics([3.0], [1.0]) == metrics.compute() == {"a": 2, "b": 4}
    assert (metrics["a"].update_called, metrics["b"].compute()) == (False, 4)
    before = metrics["a"].resets
    metrics.reset()
    assert metrics["a"].resets == before + 1


def test_a_collection_honours_a_members_own_forward():
    class Scaled(tml.MeanMetric):
        def forward(self, value):
            return 10 * super().forward(value)

    metrics = tml.MetricCollection([Scaled(), tml.MeanMetric()])
    assert metrics(2.0) == {"Scaled": 20, "MeanMetric": 2}
    assert fed(metrics, (4.0,)).compute() == {"Scaled": 3, "MeanMetric": 3}


def test_a_call_keeps_the_gradient_and_the_state_does_not():
    preds = torch.tensor([3.0], requires_grad=True)
    own, mean = Doubled(), tml.MeanMetric()
    (own(preds, torch.ones(1)) + mean(preds)).backward()
    assert preds.grad == 3
    assert not (own.compute().requires_grad or mean.compute().requires_grad)
    with forward_ad.dual_level():
        loss = tml.functional.mean_squared_error(forward_ad.make_dual(preds.detach(), torch.ones(1)), torch.ones(1))
        assert forward_ad.unpack_dual(loss).tangent == 4


def test_a_shallow_copy_is_independent():
    first = fed(tml.SumMetric(), (1,))
    assert (fed(copy.copy(first), (2,)).compute(), first.compute()) == (3, 1)


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_holds_metrics_can_be_scripted():
    model = torch.nn.Linear(1, 1)
    model.accuracy, model.metrics = tml.Accuracy("binary"), tml.MetricCollection([tml.R2Score(), tml.AUROC("binary")])
    assert torch.jit.script(model)(torch.ones(1)) == model(torch.ones(1))


def test_a_reset_in_inference_mode_harms_no_compiled_update():
    with torch.inference_mode():
        metric = tml.Accuracy("multiclass", num_classes=2)
        metric.reset()
    torch.compiler.reset()
    torch.compile(metric.update, fullgraph=True, backend="eager")(torch.tensor([0, 1]), torch.tensor([0, 0]))
    assert metric.compute() == 0.5


def test_a_member_left_alone_drops_the_others_demands():
    metrics = tml.MetricCollection({"a": tml.R2Score(), "mse": tml.MeanSquaredError()})
    metrics["a"].reset()
    assert metrics["mse"](torch.ones(2, 2, 2), torch.zeros(2, 2, 2)) == 1


def test_a_wrong_keyword_is_told_the_right_ones():
    with pytest.raises(TypeError, match=r"Accuracy takes \(preds, target, sample_weight\).*'weight'"):
        tml.Accuracy("binary").update([1], [1], weight=[1])
