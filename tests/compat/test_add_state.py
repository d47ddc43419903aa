"""`add_state` subclasses, unchanged, beside themselves on torchmetrics."""

import copy
import pickle
import warnings

import pytest
import torch
import torchmetrics
from torch import nn

import torchmetrics_lite as tml
from tests.accelerator.stand_in import StandIn
from tests.compat.both import OURS, THEIRS
from tests.laws.table import assert_same, fed

DATA = THEIRS.batches(4)
T = torch.tensor

for_kinds = pytest.mark.parametrize("name", THEIRS.NAMES)


def both(name, **options):
    return [getattr(library, name)(**options) for library in (OURS, THEIRS)]


@for_kinds
@pytest.mark.parametrize("steps", ["uuuu", "cccc", "ucuc"])
def test_equal_values_over_two_epochs(name, steps):
    ours, theirs = both(name)
    for _ in range(2):
        for step, batch in zip(steps, DATA, strict=True):
            if step == "c":
                assert_same(ours(*batch), theirs(*batch), 1e-5)
                assert_same(ours._forward_cache, theirs._forward_cache, 1e-5)
            else:
                ours.update(*batch), theirs.update(*batch)
            assert_same(ours.compute(), theirs.compute(), 1e-5)
        if name != "OfResiduals":  # torchmetrics does not count a wrapper's
            assert (ours.update_count, ours._update_count, ours.update_called) == (4, 4, True)
        assert_same(ours.metric_state, theirs.metric_state, 1e-5)
        ours.reset(), theirs.reset()


@pytest.mark.parametrize("library", [tml, torchmetrics], ids=["our collection", "their collection"])
@pytest.mark.parametrize("step", ["update", "forward"])
def test_equal_values_in_a_mixed_collection(library, step):
    def members(kinds, built_in):
        plain = {"mse": built_in.MeanSquaredError(), "mae": tml.MeanAbsoluteError(), "r2": torchmetrics.R2Score()}
        return {**{name: getattr(kinds, name)() for name in THEIRS.NAMES}, **plain}

    references = members(THEIRS, torchmetrics)
    # torchmetrics' collection would join members whose states happen to be equal after one batch.
    collections = [
        library.MetricCollection(members(kinds, tml), compute_groups=library is tml) for kinds in (OURS, THEIRS)
    ]

    def flat(values):
        return {**values.pop("Extended"), **values}

    for _ in range(2):
        for batch in DATA:
            expected = {name: getattr(metric, step)(*batch) for name, metric in references.items()}
            for collection in collections:
                result = getattr(collection, step)(*batch)
                if step == "forward":
                    assert_same(result, flat(dict(expected)), 1e-5)
        for collection in collections:
            assert_same(collection.compute(), flat({name: m.compute() for name, m in references.items()}), 1e-5)
        for metric in (*collections, *references.values()):
            metric.reset()


@for_kinds
def test_copies_go_on_alone(name):
    ours, theirs = (fed(metric, *DATA[:2]) for metric in both(name))
    before = ours.compute()
    expected = fed(theirs, *DATA[2:]).compute()
    for other in (ours.clone(), copy.copy(ours), pickle.loads(pickle.dumps(ours))):
        assert_same(fed(other, *DATA[2:]).compute(), expected, 1e-5)
    assert_same(ours.compute(), before)


@for_kinds
def test_evaluate_reads_and_changes_no_state(name):
    ours, theirs = both(name)
    before = fed(ours, DATA[0]).compute()
    theirs.reset()
    assert_same(ours.evaluate(*DATA[1]), fed(theirs, DATA[1]).compute(), 1e-5)
    assert_same(ours.compute(), before)


@pytest.mark.parametrize("name", ["SummedOnce", "Range", "MedianOnce", "Batches", "LogSum", "Averaged", "Relative"])
def test_merge_state(name):
    first, second = ([fed(metric, *part) for metric in both(name)] for part in (DATA[:2], DATA[2:]))
    first[1].merge_state(second[1])
    first[1]._computed = None
    for incoming in (second[0], second[1], second[0].metric_state):
        ours = first[0].clone()
        ours.compute()
        ours.merge_state(incoming)
        assert_same(ours.compute(), first[1].compute(), 1e-5)
    with pytest.raises(ValueError, match="have no"):
        first[0].merge_state({})


def test_merge_keeps_the_order_also_in_a_collection():
    def collection(*batches):
        members = {"ours": OURS.Median(), "theirs": THEIRS.Median(), "mae": tml.MeanAbsoluteError()}
        return fed(tml.MetricCollection(members), *batches)

    assert_same(
        collection(*DATA[:2]).merge(collection(DATA[2]), collection(DATA[3])).compute(), collection(*DATA).compute()
    )
    with pytest.raises(ValueError, match="same states"):
        OURS.Median().merge(OURS.Summed())


@pytest.mark.parametrize("name", ["Summed", "Median"])
def test_persistent_states_have_torchmetrics_keys_and_load_in_either(name):
    models = [nn.ModuleDict({"m": fed(metric, *DATA[:2])}) for metric in both(name, persistent=True)]
    assert list(models[0].state_dict()) == list(models[1].state_dict()) != []
    expected = fed(getattr(THEIRS, name)(), *DATA).compute()
    for saved in (model.state_dict() for model in models):
        for model in (nn.ModuleDict({"m": metric}) for metric in both(name)):
            model.load_state_dict(copy.deepcopy(saved))
            assert_same(fed(model.m, *DATA[2:]).compute(), expected, 1e-6)
    plain = getattr(OURS, name)()
    assert plain.state_dict() == {}
    plain.load_state_dict({})
    tml.MetricCollection([plain]).persistent(True)
    assert list(plain.state_dict()) == list(models[1].m.state_dict())


def test_a_load_outdates_the_kept_value_and_shares_no_memory():
    metric, saved = fed(OURS.Summed(), DATA[0]), {"errors": T(6.0), "total": T(3)}
    metric.compute()
    metric.load_state_dict(saved)
    assert metric.compute() == 2
    assert fed(metric, DATA[0]).total == 7
    assert saved["total"] == 3


def test_no_cast_narrows_the_state():
    metric = fed(OURS.Summed(), (T([2049.0]), T([0.0])))
    model = nn.ModuleDict({"m": metric, "list": fed(OURS.Median(), DATA[0])})
    model.half().bfloat16().to(torch.bfloat16).type(torch.float16).double().to("cpu", torch.float16)
    assert (metric.errors.dtype, metric.total.dtype, model.list.errors[0].dtype) == (
        torch.float32,
        torch.int64,
        torch.float32,
    )
    assert metric.set_dtype(torch.bfloat16).compute().dtype == torch.bfloat16
    assert metric.errors == 2049
    for widened in (OURS.Summed().to(torch.float64), OURS.Summed().set_dtype(torch.float64)):
        widened.float().reset()
        assert (widened.errors.dtype, widened.total.dtype, widened.dtype) == (torch.float64, torch.int64, torch.float64)
    torch.set_default_dtype(torch.bfloat16)
    try:
        assert OURS.Summed().errors.dtype == torch.float32
    finally:
        torch.set_default_dtype(torch.float32)


@for_kinds
def test_on_an_accelerator(name):
    ours, theirs = both(name)
    fed(ours, DATA[0]), fed(theirs, DATA[0])
    with StandIn() as accelerator:
        assert nn.ModuleList([ours]).to(accelerator.device)[0].device == accelerator.device
        there = [[tensor.to(accelerator.device) for tensor in batch] for batch in DATA]
        assert_same(ours(*there[1]), theirs(*DATA[1]), 1e-5)
        assert_same(fed(ours, there[2]).compute(), fed(theirs, DATA[2]).compute(), 1e-5)
        ours.reset(), theirs.reset()
        assert_same(fed(ours, there[3]).cpu().compute(), fed(theirs, DATA[3]).compute(), 1e-5)


@pytest.mark.parametrize("name", ["SummedOnce", "SummedTwice", "Range", "MedianOnce", "Relative"])
def test_our_steps_make_no_accelerator_wait(name):
    with StandIn() as accelerator:
        metrics = tml.MetricCollection([getattr(OURS, name)(), tml.R2Score()]).to(accelerator.device)
        batch = [tensor.to(accelerator.device) for tensor in DATA[0]]
        with accelerator.waits_forbidden():
            metrics.update(*batch)
            if name != "Relative":  # whose `compute` reads a count
                metrics(*batch)
        assert metrics[name].update_count == 1 + (name != "Relative")


@pytest.mark.parametrize("make", [OURS.Median, OURS.MedianOnce])
def test_compute_on_cpu_moves_lists(make):
    with StandIn() as accelerator:
        metric = make(compute_on_cpu=True).to(accelerator.device)
        there = [[tensor.to(accelerator.device) for tensor in batch] for batch in DATA]
        metric.update(*there[0])
        assert metric(*there[1])[0].device == accelerator.device
        assert [errors.is_cpu for errors in metric.to(accelerator.device).errors] == [True, True]
    assert_same(metric.compute(), fed(THEIRS.Median(), *DATA[:2]).compute())


@pytest.mark.parametrize("name", ["SummedOnce", "SummedTwice"])
def test_a_call_keeps_the_gradient_and_the_state_does_not(name):
    metric, preds = getattr(OURS, name)(power=2), T([3.0], requires_grad=True)
    metric.update(preds, T([1.0]))
    metric(preds, T([1.0])).backward()
    assert preds.grad == 4
    assert not (metric.errors.requires_grad or metric.compute().requires_grad)


@pytest.mark.parametrize(("declared", "updates"), [(False, 1), (True, 2), (None, 2)])
def test_full_state_update_decides_how_often_a_call_updates(declared, updates):
    seen = []

    class Counted(OURS.Summed):
        full_state_update = declared

        def update(self, *batch):
            seen.append(batch)
            super().update(*batch)

    Counted()(*DATA[0])
    assert len(seen) == updates


class Fussy(tml.Metric):
    def __init__(self):
        super().__init__()
        self.add_state("total", T(0.0), "sum")
        self.add_state("values", [], "cat")

    def update(self, value):
        self.total += value
        self.values.append(T(value))
        if value > 5:
            raise KeyError(value)

    def compute(self):
        return self.total + len(self.values)


@pytest.mark.parametrize("declared", [False, True])
def test_an_error_in_a_call_or_a_collection_loses_nothing(declared):
    fussy = type("Fussy", (Fussy,), {"full_state_update": declared})()
    members = {"a": torchmetrics.SumMetric(), "b": torchmetrics.CatMetric(), "c": tml.RunningSum(), "f": fussy}
    metrics = fed(tml.MetricCollection({**members, "sum": tml.SumMetric()}), (1.0,))
    for step in (metrics.update, metrics, fussy):
        with pytest.raises(KeyError):
            step(9.0)
    assert tml.flatten(metrics.compute()) == {"a": 1, "b": 1, "c": 1, "f": 2, "sum": 1}
    assert {metric.update_count for metric in metrics.values()} == {1}


@pytest.mark.parametrize("library", [tml, torchmetrics])
@pytest.mark.parametrize("declared", [False, True])
def test_a_call_neither_doubles_nor_drops_inner_metrics_and_plain_attributes(library, declared):
    class Mixed(tml.Metric):
        full_state_update = declared

        def __init__(self):
            super().__init__()
            self.inner, self.names, self.steps = library.SumMetric(), [], 0
            self.add_state("total", T(0.0), "sum")

        def update(self, value):
            self.inner.update(value)
            self.total += value
            self.names.append(str(value))
            self.steps += 1

        def compute(self):
            return [self.inner.compute(), self.total, len(self.names), self.steps]

        def reset(self):
            super().reset()
            self.inner.reset()
            self.names.clear()
            self.steps = 0

    metric = Mixed()
    assert [metric(value) for value in (1.0, 2.0, 4.0)][-1] == [4, 4, 1, 1]
    assert metric.compute() == [7, 7, 3, 3]


def test_the_value_is_kept_until_the_metric_changes():
    class Draining(OURS.Summed):
        def compute(self):
            value = super().compute()
            self.reset()
            return value

    metric = fed(Draining(), (T([3.0]), T([1.0])))
    assert metric._computed is None
    metric.compute().zero_()
    assert metric.compute() == metric._computed == 2
    assert fed(metric, (T([6.0]), T([1.0]))).compute() == 5
    plain = fed(OURS.Summed(), (T([3.0]), T([1.0])))
    plain.compute()
    plain.total += 1
    assert plain.compute() == 1
    assert fed(OURS.Summed(compute_with_cache=False), DATA[0]).compute() > 0 and plain._computed == 1


def test_a_compute_before_any_update_warns():
    with pytest.warns(UserWarning, match="before any update"):
        assert OURS.Summed().compute().isnan()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        OURS.Summed().merge(fed(OURS.Summed(), DATA[0])).compute()


def test_state_from_inference_mode_can_be_updated_outside():
    metric = OURS.SummedOnce()
    with torch.inference_mode():
        metric.reset()
        metric(*DATA[0])
    assert_same(fed(metric, DATA[1]).compute(), fed(THEIRS.Summed(), *DATA[:2]).compute(), 1e-6)


OUR_OWN_NAMES = ["statistic", "validate_args", "formula", "evaluate", "merge", "cautions", "total", "tp", "value"]
OUR_OWN_NAMES += ["_value", "_compute", "_update", "_groups", "_settings", "_keywords", "_report", "_describe", "_gaps"]


@pytest.mark.parametrize("name", OUR_OWN_NAMES)
@pytest.mark.parametrize("as_state", [False, True])
def test_a_subclass_may_use_any_name_that_torchmetrics_leaves_free(name, as_state):
    class Named(OURS.Summed):
        def __init__(self):
            super().__init__()
            self.add_state(name, T(0), "sum") if as_state else setattr(self, name, T(0))

        def update(self, *batch):
            super().update(*batch)
            if name != "total":
                assert getattr(self, name) == 0

    metrics = tml.MetricCollection([Named(), tml.R2Score()]).to("cpu").clone()
    metrics.reset()
    expected = THEIRS.Summed()(*DATA[0])
    assert metrics(*DATA[0])["Named"] == metrics.compute()["Named"] == metrics["Named"].compute() == expected
    assert "Named" in repr(metrics)


@pytest.mark.parametrize(
    ("arguments", "named"), [((0, "sum"), "default"), (([1], "cat"), "default"), ((T(0), "avg"), "dist_reduce_fx")]
)
def test_a_bad_state_is_named(arguments, named):
    with pytest.raises(ValueError, match=named):
        OURS.Summed().add_state("more", *arguments)


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_holds_one_can_be_scripted_and_its_update_compiled():
    model = nn.Linear(1, 1)
    model.metrics = nn.ModuleList([OURS.Summed(), OURS.Median(), tml.RunningMean(), tml.MinMaxMetric(tml.MeanMetric())])
    model.metrics[0](*DATA[0])
    assert torch.jit.script(model)(torch.ones(1)) == model(torch.ones(1))
    torch.compiler.reset()
    metric = OURS.Summed()
    for step in (torch.compile(metric.update, backend="eager"), torch.compile(metric.forward, backend="eager")):
        for batch in DATA:
            step(*batch)
    assert_same(metric.compute(), fed(THEIRS.Summed(), *DATA).compute(), 1e-6)
    assert metric.update_count == 8
