"""The less tidy ways in which code bases derive from metrics and patch them. Each runs on both libraries."""

import copy

import pytest
import torch
import torchmetrics
from torch import nn

import torchmetrics_lite as tml
from tests.laws.table import assert_same, fed

T = torch.tensor
SCORES, LABELS = T([0.9, 0.8, 0.3, 0.6, 0.1]), T([1, 1, 0, 0, 1])
PAIR = T([1.0, 4.0]), T([0.0, 1.0])
pytestmark = pytest.mark.filterwarnings("ignore")

PROGRAMS = []
program = PROGRAMS.append


def summing(library, default, reduction, full=None):
    class Summing(library.Metric):
        full_state_update = full

        def __init__(self):
            super().__init__()
            self.add_state("seen", copy.deepcopy(default), reduction)

        def update(self, value):
            self.seen += [value] if isinstance(self.seen, list) else value

        def compute(self):
            return sum(self.seen) if isinstance(self.seen, list) else self.seen

    return Summing


@program
def members_whose_states_their_collection_joins(library):
    values = []
    for state in ((T(0.0), "sum"), ([], "cat")):
        for full in (True, False):
            make = summing(library, *state, full)
            metrics = fed(torchmetrics.MetricCollection({"a": make(), "b": make()}), (T(1.0),))
            values += [metrics(T(2.0)), metrics(T(4.0)), metrics.compute(), fed(metrics, (T(8.0),)).compute()]
            metrics.reset()
            values += [metrics(T(1.0)), metrics.compute()]
    return values


@program
def wrappers_that_look_alike_to_their_collection(library):
    errors = {"a": library.MeanSquaredError(), "b": library.MeanAbsoluteError()}
    extremes = torchmetrics.MetricCollection({name: library.MinMaxMetric(metric) for name, metric in errors.items()})
    windows = torchmetrics.MetricCollection(
        [library.RunningMean(2), library.RunningSum(2)], compute_groups=library is tml
    )
    return fed(extremes, (T([1.0]), T([0.0])), PAIR).compute(), fed(windows, (1.0,), (2.0,), (4.0,)).compute()


class Registered:
    def __init_subclass__(cls, **kwargs):
        pass


@program
def a_mixin_that_does_not_pass_init_subclass_on(library):
    class Batches(Registered):
        def update(self, batch):
            if batch is None:
                self._update_count -= 1
            else:
                super().update(1 - batch["scores"], batch["labels"])

        def compute(self):
            return 100 * super().compute() if self._update_count else None

    class Accuracy(Batches, library.classification.BinaryAccuracy):
        pass

    class Doubled(Registered, summing(library, T(0.0), "sum")):
        pass

    class Derived(Doubled):
        def update(self, value):
            super().update(2 * value)

    batch = {"scores": SCORES, "labels": LABELS}
    assert fed(Accuracy(), (None,)).compute() is None
    metric, doubled = fed(Accuracy(), (batch,), (None,)), fed(Derived(), (T(1.0),))
    values = [metric.compute(), metric.update_count, Accuracy()(batch), doubled.compute(), doubled.update_count]
    return [*values, fed(library.MetricCollection([Accuracy()]), (batch,)).compute()]


@program
def an_update_counts_once(library):
    class OfEach(library.MeanMetric):
        def update(self, values):
            for value in values:
                super().update(value)

    metric = fed(OfEach(), (SCORES,))
    metric(SCORES)
    counts = [metric.update_count]
    metric._update_count = 7
    counts.append(fed(metric, (SCORES,)).update_count)
    metric.reset()
    return [*counts, metric.update_count]


@program
def patched_methods(library):
    class Patched(library.MeanSquaredError):
        pass

    Patched()
    Patched.update = lambda self, preds, target: library.MeanSquaredError.update(self, 3 * preds, target)
    metrics = library.MetricCollection(
        {name: library.MeanSquaredError() for name in "abc"}, compute_groups=library is tml
    )
    update, compute = metrics["a"].update, metrics["b"].compute
    metrics["a"].update = lambda preds, target: update(2 * preds, target)
    metrics["b"].compute = lambda: compute().sqrt()
    return Patched()(*PAIR), metrics["a"](*PAIR), metrics(*PAIR), metrics.compute()


@program
def a_compute_that_changes_its_views(library):
    class WithoutBackground(library.classification.MulticlassConfusionMatrix):
        def compute(self):
            self.confmat[0] = 0
            self.confmat = self.confmat.float()
            return self.confmat.diag().sum() / self.confmat.sum()

    class Root(library.MeanSquaredError):
        def compute(self):
            return (self.sum_squared_error / self.total).sqrt()

    batch = T([0, 1, 2, 2, 1]), T([0, 0, 2, 1, 1])
    with torch.inference_mode():
        called = WithoutBackground(3)(*batch)
    return fed(WithoutBackground(3), batch).compute(), called, Root()(*PAIR).shape == ()


@program
def an_update_that_assigns_is_merged_by_a_call(library):
    class Assigning(library.Metric):
        full_state_update = False

        def __init__(self, extra):
            super().__init__()
            self.extra, self.inner = extra, library.SumMetric() if extra == "inner" else None
            self.add_state("total", T(0.0), "sum")

        def update(self, values):
            self.total = values.sum()

        def compute(self):
            return self.total

        def reset(self):
            super().reset()
            if self.extra == "cache":
                self.cache = {}

    return [[m(SCORES), m(LABELS.float()), m.compute()] for m in map(Assigning, (None, "cache", "inner"))]


@program
def own_ways_to_synchronise(library):
    class Gathering(library.Metric):
        def sync_context(self, dist_sync_fn=None, **kwargs):
            return super().sync_context(lambda t, group: [t, t], **{**kwargs, "distributed_available": lambda: True})

    class Twice(library.SumMetric, Gathering):
        pass

    class Never(library.SumMetric):
        def _sync_dist(self, *args, **kwargs):
            pass

    never = Never(dist_sync_fn=lambda t, group: [t, t], distributed_available_fn=lambda: True)
    metrics = fed(library.MetricCollection([Twice(), never], compute_groups=False), (1.0,))
    return metrics.compute(), fed(metrics["Twice"], (2.0,)).compute(), Twice()(5.0)


@program
def a_network_inside_follows_set_dtype(library):
    metric = summing(library, T(0.0), "sum")()
    metric.network = nn.Linear(1, 1)
    return metric.set_dtype(torch.float64).network.weight.element_size()


@program
def other_names(library):
    metrics = library.MetricCollection([library.AUROC("binary")])
    assert metrics.__getitem__("BinaryAUROC", copy_state=False).thresholds is None
    metrics.clear()
    return len(metrics), library.metric.jit_distributed_available()


@pytest.mark.parametrize("run", PROGRAMS)
def test_it_gives_what_torchmetrics_does(run):
    assert_same(run(tml), run(torchmetrics), 1e-6)


@pytest.mark.parametrize("inference", [False, True])
def test_no_write_to_a_view_is_lost_unnoticed(inference):
    class Counting(tml.classification.BinaryConfusionMatrix):
        def update(self, row, column):
            self.confmat[row, column] += 1

    class Appending(tml.classification.BinaryAUROC):
        def update(self, preds, target):
            self.preds.append(preds)

    class Masking(tml.classification.BinaryAccuracy):
        def compute(self):
            self.tn.zero_()
            return super().compute()

    for metric, batch in ((Counting(), (0, 1)), (Appending(), (SCORES, LABELS)), (Masking(), (SCORES, LABELS))):
        with torch.inference_mode(inference), pytest.raises(RuntimeError, match="read-only"):
            fed(metric, batch).compute()


def test_a_state_that_the_inherited_compute_would_not_read_is_refused():
    with pytest.raises(ValueError, match=r"write compute\(\) too"):
        tml.SumMetric().add_state("sum_value", T(0.0), "sum")
