"""Every back end of a kernel gives what its tensor operations give."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
from sklearn.metrics import r2_score, roc_auc_score

import torchmetrics_lite as tml
from tests.laws.table import assert_same
from torchmetrics_lite.core import columns
from torchmetrics_lite.kernels.counting import pairs as counting
from torchmetrics_lite.kernels.curves import sorters, sorting, sorting_numpy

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


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_counts(backend):
    pytest.importorskip(backend)
    assert_counts_alike(backend, range(120))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64])
def test_sums(backend, dtype, monkeypatch):
    """Sizes on either side of a block and of a thread's share, far from the origin, and with zero rows."""
    pytest.importorskip(backend)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    pairs = [tml.MeanSquaredError, tml.R2Score, tml.CosineDistance, tml.ManhattanDistance, tml.EuclideanDistance]
    pairs += [partial(tml.MeanAbsoluteError, 3), partial(tml.CosineSimilarity, "none")]
    for rows in (2, 2731, 300_001):
        preds, target = (1e4 + 300 * torch.randn(2, 3, rows, dtype=torch.float64)).to(dtype).mT
        preds[1] = 0
        for make in [*pairs, tml.MeanMetric, tml.MinMetric, tml.MaxMetric]:
            values = []
            for name in ("torch", backend):
                monkeypatch.setenv(VARIABLE, name)
                values.append(make().evaluate(*(preds, target) if make in pairs else (preds,)))
            assert_same(*values, 1e-10)


@pytest.mark.parametrize("columns", [1, 3])
def test_moments_about_an_outlying_first_sample(columns):
    target = torch.randn(100_000, columns, dtype=torch.float64)
    target[0] = 3e4
    preds = target + 100 * torch.randn_like(target)
    assert_same(tml.functional.r2_score(preds, target), r2_score(target, preds), 1e-12)


@pytest.mark.parametrize("shape", [(70_001, 3), (9, 16, 40, 33), (2, 1, 9000)])
@pytest.mark.parametrize("top_k", [1, 2])
def test_many_samples_of_few_classes(shape, top_k, monkeypatch):
    scores = torch.tensor([-torch.inf, 0, 1, torch.inf])[torch.randint(4, shape)].expand(
        -1, max(shape[1], 2), *shape[2:]
    )
    target = torch.randint(-1, scores.shape[1], scores[:, 0].shape)
    metric = tml.StatScores("multiclass", num_classes=scores.shape[1], average=None, top_k=top_k, ignore_index=-1)
    values = []
    for name in ("torch", "numpy"):
        monkeypatch.setenv(VARIABLE, name)
        values.append(metric.evaluate(scores, target))
    assert_same(*values, 0)
    with pytest.raises(ValueError, match="NaN"):
        metric.update(scores.index_fill(0, torch.tensor(len(scores) - 1), torch.nan), target.clamp(min=0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_radix_sorts(dtype):
    pytest.importorskip("numba")
    from torchmetrics_lite.kernels.curves.sorting_numba import _sort

    limits = torch.finfo(dtype)
    special = torch.tensor([0, limits.tiny / 4, limits.tiny, 1, limits.max, torch.inf], dtype=dtype)
    wild = torch.randn(40_000, dtype=dtype) * 10.0 ** torch.randint(-30, 30, (40_000,))
    for values in (torch.cat([special, wild, -special]), torch.ones_like(wild), 1 + torch.rand_like(wild) / 1e4):
        for sort in (_sort, sorters.sort_as_integers):
            sort(array := values.numpy().copy())
            assert array.tolist() == sorted(values.tolist())


@pytest.mark.parametrize("slow", [False, True])
def test_a_radix_sort_is_taken_where_numpys_is_slow(slow, monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(sorters, "_numpy_is_slow", lambda itemsize: slow)
    scores, target = torch.rand(2**18), torch.randint(2, (2**18,))
    with mock.patch.object(sorting_numpy, "sort_as_integers", wraps=sorters.sort_as_integers) as radix:
        assert_same(tml.functional.binary_auroc(scores, target), roc_auc_score(target, scores))
    assert radix.called == slow


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_sorting_and_ranking(backend, monkeypatch):
    pytest.importorskip(backend)
    monkeypatch.setenv(VARIABLE, backend)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    for size, levels, share in [
        (0, 2, 0.5),
        (9, 2, 0),
        (9, 2, 1),
        (500, 9, 0.02),
        (700_000, 50_000, 0.6),
        (99_000, 3, 0.97),
    ]:
        scores = torch.randint(-levels, levels, (2, size)) * torch.tensor([1.0, -1.0])[torch.randint(2, (size,))]
        scores[:, :2] = torch.inf
        labels = (torch.rand(2, size) < share).to(torch.int8).masked_fill(torch.rand(2, size) < 0.01, -1)
        sides = sorting.sort_apart(scores, labels)
        assert_same(sides, sorting.sort_apart.__wrapped__(scores, labels), 0)
        assert_same(sorting.sort_apart(scores.repeat(2, 1), labels.repeat(2, 1), True), sides * 2, 0)
        for pair in (sides[0], sides[1][::-1]):
            assert_same(sorting.rank_in(*pair), sorting.rank_in.__wrapped__(*pair), 0)
            assert_same(sorting.levels_of(*pair), sorting.levels_of.__wrapped__(*pair), 0)


def test_large_maps_in_threads_and_in_forked_workers(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    scores, target = torch.randn(2, 3, 701, 401), torch.randint(3, (2, 701, 401))
    expected = torch.bincount((3 * target + scores.argmax(1)).flatten()).view(3, 3)

    def matrix(_):
        return tml.functional.multiclass_confusion_matrix(scores, target, 3)

    assert torch.equal(matrix(None), expected)
    if sys.platform == "linux":
        loader = torch.utils.data.DataLoader(
            [0], num_workers=1, collate_fn=matrix, multiprocessing_context="fork", timeout=60
        )
        assert torch.equal(next(iter(loader)), expected)


def test_an_unknown_back_end_is_named(monkeypatch):
    monkeypatch.setenv(VARIABLE, "cuda")
    with pytest.raises(ValueError, match=VARIABLE):
        counting.count_pairs(torch.zeros(1), torch.zeros(1), 2, None, True, None)


def test_triton_counts_alike(device):
    """On a GPU if the tests have one, and otherwise in the interpreter, which must be chosen before Triton loads."""
    pytest.importorskip("triton")
    script = f"""
from tests.core.test_backends import assert_counts_alike, counted, counting
assert_counts_alike("triton", range(36), {str(device)!r})
counting.predict = None  # so that the dispatcher is seen to choose the kernel
counted(1, {str(device)!r})
"""
    environment = {**os.environ, VARIABLE: "triton", "TRITON_INTERPRET": "0" if device.type == "cuda" else "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(("preds", "matrix"), [("*bf16", True), ("*i64", False)])
def test_triton_compiles(capability, preds, matrix, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton", "3.3")
    from triton.backends.compiler import GPUTarget

    from torchmetrics_lite.kernels.counting.pairs_triton import count_kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"CLASSES": 1000, "IGNORING": True, "SCORED": matrix, "MATRIX": matrix, "ROWS": 4, "COLUMNS": 256}
    signature = dict(zip(count_kernel.arg_names, [preds, "*i64", "*i64", "*fp64", "i32", "i32", "i32"], strict=False))
    source = triton.compiler.ASTSource(count_kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
    assert f".target sm_{capability}" in triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["ptx"]
