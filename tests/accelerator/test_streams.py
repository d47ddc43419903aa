"""Streams, and the host's memory."""

import copy
import pickle

import pytest
import torch

import torchmetrics_lite as tml
from tests.accelerator.stand_in import StandIn
from tests.accelerator.test_graphs import WRAPPERS
from tests.detection.reference import B, image
from tests.laws.table import assert_same, fed
from torchmetrics_lite.core.results import map_tensors

T = torch.tensor


def test_the_stand_in_runs_what_nothing_orders_out_of_order():
    with StandIn() as gpu:
        ones, first, second = torch.ones(1, device=gpu.device), gpu.stream(), gpu.stream()
        with gpu.behind_on(first):
            twos, threes = ones + 1, ones + 2
        with gpu.behind_on(second):
            assert twos.item() == 0
            second.wait_stream(first)
            threes.record_stream(second)
            late = [twos * 1, threes * 1]
            del twos, threes
            assert [(value + 0).item() for value in late] == [0, 3]  # the first was freed, and has been used again


def test_one_stream_records_no_event():
    with StandIn() as gpu, gpu.behind_on(side := gpu.stream()):
        metric = fed(tml.AUROC("binary", thresholds=3), *[(T([0.2, 0.9]).to(gpu.device), T([0, 1]))] * 3)
        assert metric.compute() == 1 and side.waits == 0


def loaded(metric):
    other = type(metric)()
    other.load_state_dict(metric.state_dict())
    return other


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        loaded,
        lambda metric: pickle.loads(pickle.dumps(metric)),
        lambda metric: type(metric)().merge(metric),
        lambda metric: metric.merge(type(metric)()),
        lambda metric: metric.cpu(),
    ],
    ids=["copy", "save", "pickle", "merge", "merge into", "move"],
)
@pytest.mark.parametrize("kind", [tml.SumMetric, tml.CatMetric])
def test_a_change_on_another_stream_sees_all_the_data(kind, change, gpu):
    values = torch.arange(1.0, 5).to(gpu.device).split(1)
    fed(kind(), values[:1]).compute()  # a twin's first use waits
    metric, first, second = kind(), gpu.stream(), gpu.stream()
    with gpu.behind_on(first):
        fed(metric, *zip(values))
    with gpu.behind_on(second):
        metric = change(metric)
    assert metric.compute().sum() == 10


def test_a_reset_waits_for_a_read_and_for_a_graph(gpu):
    value = T([3.0]).to(gpu.device)
    metric, first, second = fed(tml.SumMetric(), (value,)), gpu.stream(), gpu.stream()
    with gpu.capture() as replay:
        metric.update(value)
    with gpu.behind_on(first):
        kept = metric.clone()
    with gpu.behind_on(second):
        metric.reset()
        replay()
        replay()
    assert (metric.compute(), kept.compute()) == (6, 3)


def test_compiled_code_is_awaited_on_the_stream_of_its_first_step(gpu):
    value, side = T([3.0]).to(gpu.device), gpu.stream()
    metric = tml.SumMetric()
    with gpu.behind_on(side):
        state = fed(metric, (value,))._tally.state
        state.settle()
    for count in (2, 3):
        with gpu.behind_on(side):
            state.tensors["total"].add_(value[0])  # as a compiled step does, unobserved
        assert metric.compute() == 3 * count


def test_clones_on_two_streams_share_their_thresholds(gpu):
    batch = T([0.2, 0.9]).to(gpu.device), T([0, 1]).to(gpu.device)
    fed(tml.AUROC("binary", thresholds=3), batch)
    metric, side = tml.AUROC("binary", thresholds=3), gpu.stream()
    clone = metric.clone()
    with gpu.behind_on(side):
        metric.update(*batch)
    assert fed(clone, batch).compute() == metric.compute() == 1


@pytest.mark.parametrize("make", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_orders_what_it_keeps(make, gpu):
    values, wrapper, eager = T([5.0, 1, 2]).to(gpu.device).split(1), make(), make()
    make()(values[0])
    for value, number in zip(values, (5.0, 1.0, 2.0), strict=True):
        with gpu.behind_on(gpu.stream()):
            wrapper(value)
        eager(number)
    assert_same(wrapper.compute(), eager.compute())


@pytest.mark.parametrize("names", [["Accuracy"], ["Accuracy", "F1Score", "CalibrationError"]])
def test_a_pinned_target_is_sent_once_and_may_be_reused_at_once(names, gpu):
    scores, target = torch.full((2**19,), 0.9).to(gpu.device), torch.ones(2**19, dtype=torch.int64).pin_memory()
    metrics = fed(tml.MetricCollection({name: getattr(tml, name)("binary") for name in names}), (scores, target))
    gpu.copies = []
    with gpu.behind_on(gpu.stream()), gpu.waits_forbidden():
        metrics.update(scores, target)
    target.zero_()
    assert not isinstance(gpu, StandIn) or gpu.copies == [(target.nbytes, True)]
    assert metrics["Accuracy"].compute() == 1


@pytest.mark.parametrize("flag", ["iscrowd", "difficult"])
def test_a_flag_that_is_nan_is_a_fault(flag, gpu):
    found = image([B], scores=[1.0])
    batch = [found] * 3, [image([B], **{flag: [value]}) for value in (0.0, torch.nan, False)]
    there, metric = map_tensors(lambda tensor: tensor.to(gpu.device), batch), tml.detection.MeanAveragePrecision()
    with gpu.waits_forbidden():
        fed(metric, *[[side[:size] for side in there] for size in (1, 2, 3)])
    for held in (metric, loaded(metric)):
        with pytest.raises(ValueError, match=rf'image 2 of all seen, `target` has nan at "{flag}"\[0\].*all: 2'):
            held.compute()
    metric.validate_args = False
    with pytest.warns(UserWarning, match="left out"):
        assert metric.compute()["mar_100"] == 1


def test_flags_that_are_floats_are_read(gpu):
    batch = [image([B], scores=[1.0]), image([], scores=[])], [image([B], iscrowd=[flag]) for flag in (0.0, 0.5)]
    metric = fed(tml.detection.MeanAveragePrecision(), map_tensors(lambda tensor: tensor.to(gpu.device), batch))
    assert metric.compute()["mar_100"] == loaded(metric).compute()["mar_100"] == 1
