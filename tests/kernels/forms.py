"""The same values in each layout that a tensor can have, and a statistic's twin held to its definition."""

from contextlib import contextmanager

import torch

from tests.laws.table import assert_same
from torchmetrics_lite.core.batch import measured
from torchmetrics_lite.core.totals import CPU, Totals
from torchmetrics_lite.kernels.dispatch import loops

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
LABELS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.float32]


def layouts(tensor):
    """Contiguous, with the second dimension last, with all reversed, and with gaps."""
    order = [*range(tensor.ndim)][::-1]
    last = tensor.movedim(1, -1).contiguous().movedim(-1, 1) if tensor.ndim > 1 else tensor
    spaced = torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]
    return [tensor.contiguous(), last, tensor.permute(order).contiguous().permute(order), spaced]


@contextmanager
def machine(threads, avx2=True):
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(threads)
        loops.allow_avx2(avx2)
        yield
    finally:
        torch.set_num_threads(before)
        loops.allow_avx2(True)


def fields(statistic, parts):
    totals = Totals(statistic, parts, CPU)
    return {name: totals[name] > 0 if name == "logits" else totals[name] for name in statistic.layout}


def assert_twin(statistic, *args, monkeypatch, tolerance=1e-12):
    """The twin takes the batch, and gives the definition's parts: the same bits on any processor and any threads."""
    found = []
    for threads, avx2 in ((1, False), (3, True)):
        with machine(threads, avx2):
            parts = statistic._twin(*args)
        assert parts is not NotImplemented
        found.append(fields(statistic, parts))
    assert_same(*found, 0)
    with monkeypatch.context() as patch:
        patch.setenv("TORCHMETRICS_LITE_BACKEND", "torch")
        expected = fields(statistic, measured(statistic, statistic.prepare(*args)))
    assert_same(found[0], expected, tolerance)
    assert [part.dtype for part in found[0].values()] == [part.dtype for part in expected.values()]
