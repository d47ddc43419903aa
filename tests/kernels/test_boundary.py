"""What the loops take from Python and give back, and that they touch no memory beyond it."""

import copy
import math
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import torchmetrics_lite as tml
from tests.kernels.forms import FLOATS, LABELS, layouts, machine
from tests.laws.table import assert_same, fed
from torchmetrics_lite.core.fields import MERGES, Max, Min, Moments, PairMoments, Sum
from torchmetrics_lite.core.totals import CPU, Totals
from torchmetrics_lite.kernels.dispatch import loops
from torchmetrics_lite.kernels.sums.moments import moments_of, pair_moments_of


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("avx2", [False, True])
def test_every_16_bit_float_is_widened_exactly(dtype, avx2):
    values = torch.arange(-(2**15), 2**15).short().view(dtype)
    with machine(1, avx2):
        assert_same(loops.elements(values, 0, 2**16), values.double(), 0)


@pytest.mark.parametrize("dtype", [*FLOATS, *LABELS[:-1], torch.bool])
def test_any_range_of_any_layout_is_read_in_order(dtype):
    values = torch.randint(100, (3, 4, 1, 5, 2)).to(dtype)
    views = [*layouts(values), values[1:, ::2, :, 1:4], values.expand(-1, -1, 3, -1, -1), values[2, 3, 0, 4, 1]]
    for view in views:
        for start in range(0, view.numel(), 7):
            for count in {0, 1, (view.numel() - start) // 2, view.numel() - start}:
                assert loops.elements(view, start, count).tolist() == view.flatten()[start : start + count].tolist()
        for start, count in ((-1, 1), (1, view.numel()), (0, -1), (2**62, 1), (2**64, 0)):
            assert loops.elements(view, start, count) is NotImplemented


@pytest.mark.filterwarnings("ignore")
def test_what_has_no_plain_memory_is_declined():
    freed, shrunk = torch.ones(4), torch.ones(4)[1:]
    freed.untyped_storage().resize_(0), shrunk.untyped_storage().resize_(12)
    others = [
        *(freed, shrunk, torch.ones(2, device="meta"), torch.ones(2).to_sparse(), torch.ones(2).to_mkldnn()),
        *(torch.ones(2, dtype=torch.complex64).conj().imag, torch.ones(2, dtype=torch.complex64), torch.ones([1] * 9)),
        *(torch.nested.nested_tensor([torch.ones(1)]), torch.nn.Parameter(torch.ones(2), False), np.ones(2), None),
        *(torch._efficientzerotensor(2), torch.ones(1).expand(2**31, 2**31)),
        torch.frombuffer(bytearray(9), dtype=torch.float32, offset=1),
    ]
    assert [place for place, other in enumerate(others) if loops.elements(other, 0, 1) is not NotImplemented] == []
    torch.func.vmap(lambda row: row * (loops.elements(row, 0, 1) is NotImplemented or 1 / 0))(torch.ones(2, 2))
    with pytest.raises(TypeError, match="3 arguments"):
        loops.elements()


def array(values):
    """As a twin makes them."""
    return loops.part_of(values)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 0), (2, 3, 4)])
@pytest.mark.parametrize("dtype", [torch.int64, torch.float64])
def test_a_part_reads_as_its_tensor_does(shape, dtype):
    values = torch.randint(-9, 9, shape).to(dtype)
    part = loops.part_of(values)
    assert (part.shape, part.flat()) == (shape, values.flatten().tolist())
    assert not values.numel() or part.row_sums() == values.sum(-1).flatten().tolist()
    np.testing.assert_array_equal(np.asarray(part), values.numpy(), strict=True)
    with pytest.raises(TypeError):
        loops.Part()


def test_a_number_becomes_an_ordinary_tensor():
    made = [Totals(tml.MeanMetric().statistic, {}, CPU).result(value) for value in (0.1, -math.inf, math.nan)]
    assert_same(
        copy.deepcopy(made), [torch.tensor(value, dtype=torch.float64) for value in (0.1, -math.inf, math.nan)], 0
    )
    assert made[0].add_(1).requires_grad_().item() == 1.1


def test_tensors_are_read_on_a_torch_with_no_dlpack_exchange():
    program = """if True:
        import torch
        torch.Tensor.__dlpack_c_exchange_api__ = None
        import torchmetrics_lite as tml
        from torchmetrics_lite.kernels.dispatch import loops
        assert loops.elements(torch.ones(2, device="meta"), 0, 1) is NotImplemented
        assert loops.elements(torch.arange(12).view(3, 4).T[1:, 1:], 0, 6).tolist() == [5, 9, 6, 10, 7, 11]
        assert tml.MeanMetric()(torch.tensor([1.0, 4.0])) == 2.5
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "function",
    [
        tml.functional.mean_squared_error,
        tml.functional.cosine_similarity,
        tml.detection.box_iou,
        partial(tml.detection.generalized_box_iou, aligned=True),
        lambda first, second: tml.MeanSquaredError()(preds=first, target=second),
    ],
)
@pytest.mark.parametrize("side", [0, 1])
def test_no_loop_runs_where_a_gradient_is_wanted(function, side):
    inputs = [torch.tensor([[0.0, 1, 4, 5], [1, 1, 3, 6]]), torch.tensor([[1.0, 2, 5, 7], [2, 0.5, 4, 5]])]
    inputs[side].requires_grad_()
    function(*inputs).sum().backward()
    assert inputs[side].grad.any()


def test_an_update_takes_its_twin_for_a_models_output(monkeypatch):
    metric, output = tml.MeanSquaredError(), torch.ones(3, requires_grad=True) * 2
    monkeypatch.setattr(type(metric.statistic), "measure", None)
    metric.update(output, torch.zeros(3))
    with torch.no_grad():
        assert metric(output, torch.ones(3)) == 1
    assert metric.compute() == 2.5 and not metric.compute().requires_grad


def test_each_field_is_merged_as_its_definition_does():
    first, second = 1e6 + torch.randn(2, 2, 9, 3, dtype=torch.float64)
    cases = [
        (Sum((3,)), torch.arange(3), torch.arange(3)),
        (Sum((3,)), first[0, 0], torch.arange(3)),
        (Min((3,)), torch.tensor([1, torch.nan, 3]).double(), torch.tensor([2.0, 0, 0]).double()),
        (Max((3,)), first[0, 0], second[0, 0]),
        (Moments(3), moments_of(first[0]), moments_of(second[0])),
        (Moments(3), torch.zeros(4, 3).double(), moments_of(second[0])),
        (PairMoments(3), *(pair_moments_of(*side, torch.rand(9, 3).double()) for side in (first, second))),
    ]
    for field, state, part in cases:
        tensors, counter = {"x": state.clone()}, SimpleNamespace(_added=4)
        assert loops.merge_parts(tensors, {}, {"x": MERGES[type(field)]}, {"x": array(part)}, counter) is None
        assert_same(tensors["x"], field.merge(state.clone(), part), 0)
        assert counter._added == 5


def test_parts_that_do_not_fit_change_nothing():
    tensors, counter = {"a": torch.zeros(()).double(), "b": torch.zeros(3).long()}, SimpleNamespace(_added=0)
    for part in (array(torch.ones(4).long()), array(torch.ones(3).double()), np.ones(3, np.int64), 1, 0.5, None):
        assert loops.merge_parts(tensors, {}, {"a": 0, "b": 0}, {"a": 1.0, "b": part}, counter) is NotImplemented
    assert (tensors["a"], counter._added) == (0, 0)


def test_state_that_has_been_replaced_is_written_where_it_is_now():
    labels = torch.tensor([0, 1])
    metric = fed(tml.StatScores("binary"), *[(labels, labels)] * 3, (labels, labels, torch.tensor([0.5, 0.5])))
    assert fed(metric, *[(labels, labels)] * 2).compute().tolist() == [5.5, 0, 5.5, 0, 5.5]


def test_a_loop_keeps_no_reference():
    preds, target = torch.randn(5, 3), torch.tensor([0, 1, 2, 0, 9])
    before = sys.getrefcount(preds), sys.getrefcount(target), sys.getrefcount(torch.float32)
    for rows in (4, 5) * 20:
        loops.count_pairs(preds[:rows], target[:rows], None, 3, None, 1, False, True)
        loops.count_pairs(preds, target, None, 3, 9, 1, False, False)
    assert (sys.getrefcount(preds), sys.getrefcount(target), sys.getrefcount(torch.float32)) == before


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_worker_runs_loops_in_threads():
    scores, target = torch.randn(2, 3, 701, 401), torch.randint(3, (2, 701, 401))
    expected = torch.bincount((3 * target + scores.argmax(1)).flatten()).tolist()

    def matrix(_):
        with machine(3):
            return loops.count_pairs(scores, target, None, 3, None, 1, True, False).flat()

    assert matrix(None) == expected
    loader = torch.utils.data.DataLoader(
        [0], num_workers=1, collate_fn=matrix, multiprocessing_context="fork", timeout=60
    )
    assert next(iter(loader)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_worker_may_be_the_first_to_import_the_loops():
    program = """if True:
        import multiprocessing, torch
        torch.set_num_threads(2)
        values = torch.ones(2**20) * 2
        def total():
            from torchmetrics_lite.kernels.dispatch import loops
            return loops.sum_values(values, None, False, False)["total"]
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(total).get(60) == 2**21
    """
    subprocess.run([sys.executable, "-c", program], check=True)
