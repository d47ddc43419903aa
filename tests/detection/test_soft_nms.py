import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.detection.reference import B, grid_boxes, iou
from torchmetrics_lite.detection import nms, soft_nms

pytestmark = pytest.mark.usefixtures("backend")


def plain_loop(boxes, scores, labels, threshold, weight, least):
    left, kept = dict(enumerate(scores)), {}
    while left and max(left.values()) >= least:
        best = max(left, key=left.get)
        kept[best] = left.pop(best)
        for other in left:
            if labels[other] == labels[best] and (overlap := iou(boxes[best], boxes[other])) > threshold:
                left[other] *= weight(overlap)
    return kept


@pytest.mark.parametrize("method", ["linear", "gaussian"])
@pytest.mark.parametrize("seed", range(8))
def test_it_follows_the_plain_loop(seed, method, device):
    rng = np.random.default_rng(seed)
    n, threshold, least = rng.integers(40, 120), (0, 0.25, 0.5, 0.6)[seed % 4], (0.001, None, 0.25)[seed % 3]
    boxes, scores = grid_boxes(rng, n, 1), rng.integers(0, 9, n) / 8
    labels = rng.choice([-(2**63), 0, 7], n) * (seed % 2)
    weight = (lambda overlap: 1 - overlap) if method == "linear" else lambda overlap: math.exp(-(overlap**2) / 0.3)
    expected = plain_loop(boxes.tolist(), scores.tolist(), labels.tolist(), threshold, weight, least or 0)
    boxes, scores, labels = (torch.tensor(column, device=device) for column in (boxes, scores, labels))
    options = {"method": method, "sigma": 0.3, "idxs": labels if seed % 2 else None, "score_threshold": least}
    for limit in (None, seed):
        kept, decayed = soft_nms(boxes, scores, threshold, max_detections=limit, **options)
        assert kept.tolist() == list(expected)[:limit]
        assert_allclose(decayed.cpu(), list(expected.values())[:limit], rtol=1e-12)


def test_the_defaults_are_the_papers():
    boxes, scores = torch.tensor([B, [0, 0, 10, 2], [0, 6, 10, 10]]), torch.tensor([1, 0.5, 0.25])  # IoU 0.2 and 0.4
    assert_allclose(soft_nms(boxes, scores)[1], [1, 0.5, 0.25 * 0.6])
    gaussian = [1, 0.5 * math.exp(-(0.2**2) / 0.5), 0.25 * math.exp(-(0.4**2) / 0.5)]
    assert_allclose(soft_nms(boxes, scores, method="gaussian")[1], gaussian, rtol=1e-6)


def test_a_steep_decay_is_plain_nms():
    boxes, scores = torch.tensor(grid_boxes(np.random.default_rng(0), 300, 1)), 0.1 + torch.rand(300)
    kept, decayed = soft_nms(boxes, scores, 0.5, method="gaussian", sigma=1e-3)
    assert torch.equal(kept, nms(boxes, scores, 0.5))
    assert torch.equal(decayed, scores[kept])


def test_types_thresholds_and_nothing():
    output = torch.tensor([[*B, 0.7, 1], [*B, 0.9, 2]], requires_grad=True)
    given = output.detach().clone()
    assert soft_nms(output[:, :4], output[:, 4], idxs=output[:, 5], score_threshold=0.7)[0].tolist() == [1, 0]
    assert torch.equal(output, given)
    assert soft_nms(output[:, :4].half(), output[:, 4].bfloat16())[1].dtype == torch.float32
    kept, decayed = soft_nms(torch.empty(0, 4), torch.empty(0), idxs=torch.empty(0))
    assert (kept.shape, kept.dtype, decayed.shape) == ((0,), torch.int64, (0,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: soft_nms([B, B], [1, -2]), "negative at box 1.*probabilities"),
        (lambda: soft_nms([B, B], [1, math.nan]), "`scores` holds NaN or infinity at box 1"),
        (lambda: soft_nms([[0, 0, math.inf, 1]], [1]), "`boxes`.*at box 0"),
        (lambda: soft_nms([B], [1], idxs=[1, 2]), r"`idxs` must be \[1\]"),
        (lambda: soft_nms([B], [1], method="hard"), "method"),
        (lambda: soft_nms([B], [1], sigma=0), "sigma"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
