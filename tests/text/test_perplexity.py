import math

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import torchmetrics_lite as tml
from tests.accelerator.meter import Meter
from tests.laws.rows_regions import perplexity as reference
from tests.laws.table import assert_same, fake_cuda_works, fed
from torchmetrics_lite.functional import perplexity


@pytest.mark.parametrize(("dtype", "centre"), [(torch.bfloat16, 0), (torch.float16, 0), (torch.float32, 3e5)])
def test_shifted_logits_in_tiles_equal_scipy(backend, dtype, centre):
    logits, target = (centre + 4 * torch.randn(3, 41, 5000)).to(dtype), torch.randint(4999, (3, 41))
    logits[..., -1], target[1, 30:] = -math.inf, -100
    logits[1, 30:] = math.nan  # under padding
    data = logits[:, :-1], target[:, 1:]
    data[1][1, 29:] = -100
    value = fed(tml.Perplexity(-100), [side[:1] for side in data], [side[1:] for side in data]).compute()
    np.testing.assert_allclose(value, reference(data[0].double().nan_to_num(0, 0, -math.inf), data[1]), rtol=1e-9)


def test_a_confident_miss_in_bfloat16_is_finite():
    logits = torch.tensor([[[120.0, 0], [120, 0]]], dtype=torch.bfloat16)
    assert_same(perplexity(logits, [[0, 1]]), math.exp(60))
    assert perplexity([[0.0, -math.inf]], [1]) == math.inf


def test_no_copy_of_the_logits():
    with FakeTensorMode():
        place = "cuda" if fake_cuda_works() else "meta"
        logits = torch.empty(2, 513, 32_000, dtype=torch.bfloat16, device=place)
        metric, target = tml.Perplexity(-100), torch.zeros(2, 512, dtype=torch.int64, device=place)
        with Meter() as meter:
            metric.update(logits.narrow(1, 0, 512), target)
    assert meter.peak < 2 * logits.numel() / 4 and not meter.waits


def test_its_gradient_is_that_of_the_cross_entropy():
    logits, target = torch.randn(2, 40, 4000, dtype=torch.float64, requires_grad=True), torch.randint(4000, (2, 40))
    target[0, :5] = -100
    expected = torch.nn.functional.cross_entropy(logits.flatten(0, 1), target.flatten()).exp()
    assert_same(*(torch.autograd.grad(value, logits) for value in (tml.Perplexity(-100)(logits, target), expected)))


@pytest.mark.parametrize(
    ("logits", "target", "remedy"),
    [
        (torch.ones(2, 5, 3), torch.zeros(2, 3).long(), "last dimension"),
        (torch.ones(1, 3), [-100], "ignore_index"),
        (torch.ones(1, 3).long(), [0], "float"),
        (torch.full((1, 3), -math.inf), [0], "-inf"),
    ],
)
def test_a_mistake_gets_its_remedy(logits, target, remedy):
    with pytest.raises(ValueError, match=remedy):
        perplexity(logits, target)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("words", [40, 5000])
def test_probabilities_are_refused(words, dtype):
    logits, target = torch.randn(2, 3, words).to(dtype), torch.randint(words, (2, 3))
    metric = fed(tml.Perplexity(), (logits, target), (logits, target))
    with pytest.raises(ValueError, match=r"6 token.*preds.log\(\)"):
        metric.update(logits.softmax(-1), target)
    for alike in (logits / 100, logits.sigmoid(), logits * 0, torch.eye(6, words).view(logits.shape)):
        assert_same(metric(alike, target), reference(alike.double(), target))


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("words", [5, 40])
def test_a_bad_logit_is_refused_in_any_vocabulary(bad, words):
    logits = torch.randn(4, words)
    logits[1, 2] = bad
    with pytest.raises(ValueError, match="1 token"):
        tml.Perplexity().update(logits, torch.zeros(4, dtype=torch.int64))
