"""Greedy suppression for an ONNX graph: the standard NonMaxSuppression, made to follow our rules.

Ranking, the score threshold and classes are settled around that operator. It gets each class as an image of its own,
already best first, so no box is moved and no score is rounded. Only the exporters can run this module.
"""

import sys
from functools import partial
from typing import Any

import torch
from torch import Tensor


def suppress_for_onnx(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, least: float, limit: int | None
) -> list[Tensor]:
    """The survivors of each image, best first, as indices into `scores[image].flatten()`.

    The arguments are those of `suppress`, but `labels` may be floats. A graph cannot raise an error, so a candidate
    with a NaN score or a box that is not finite is left out.
    """
    images, n, classes = scores.shape
    passing = (scores >= least) & (boxes * 0).sum(3).eq(0)
    candidates = passing.flatten().nonzero()[:, 0]
    # A sort becomes TopK, whose ties go to the lower index. The exporters do not take `stable=True`.
    ranking = candidates.gather(0, scores.flatten().gather(0, candidates).sort(descending=True).indices)
    rows, columns = ranking.div(classes, rounding_mode="trunc"), ranking.fmod(classes)
    numbers = torch.arange(images, device=scores.device)
    image = numbers[:, None].expand(images, n).flatten().gather(0, rows)  # to divide by `n` would fail for no boxes
    label = columns if labels is None else torch.unique(labels.flatten().gather(0, rows), return_inverse=True)[1]
    groups = label.long() * images + image  # older exporters take `unique`'s inverse to be of its input's type
    corners = boxes.flatten(0, 2).index_select(0, rows * boxes.shape[2] + columns.fmod(boxes.shape[2]))

    ranks = _survivors(corners.float(), groups, iou_threshold, sys.maxsize if limit is None else limit)
    kept, image = (ranking - image * (n * classes)).gather(0, ranks), image.gather(0, ranks)
    return [kept.gather(0, (image == number).nonzero()[:limit, 0]) for number in numbers.unbind()]


def _survivors(corners: Tensor, groups: Tensor, iou_threshold: float, limit: int) -> Tensor:
    """The rising indices of the first `limit` survivors in each of the `groups` [n]. `corners` come best first."""
    low, high = corners[:, :2], corners[:, 2:]
    corners = torch.cat([low, torch.maximum(low, high)], dim=1)  # ONNX would turn an inverted box the right way round
    groups, by_group = groups.sort()
    sizes = torch.unique(groups, return_inverse=True, return_counts=True)[2][:, None]
    width = _as_size(torch.cat([sizes, sizes.new_ones(1, 1)]).max())
    places = torch.arange(width, device=groups.device)
    merit = sizes - places  # [groups, width]: it falls along each group, and is positive until the padding
    members = by_group[(sizes.cumsum(0) - merit) * (merit > 0)]

    most, threshold = groups.new_full((1,), limit), corners.new_full((1,), iou_threshold)
    chosen = _non_max_suppression(corners[members], merit[:, None].float(), most, threshold, corners.new_zeros(1))
    return members.flatten().gather(0, chosen[:, 0] * width + chosen[:, 2]).sort().values


def _as_size(count: Tensor) -> Any:
    """A `count` that each run of the graph finds anew, in the form in which the exporter takes a size."""
    if torch.jit.is_tracing():
        return count
    size = count.item()
    torch._check(size >= 0)
    return size


def _non_max_suppression(*inputs: Tensor) -> Tensor:
    """Boxes [images, n, 4], scores [images, 1, n], a limit and both thresholds give rows of (image, 0, box)."""
    if torch.jit.is_tracing():
        return _ForTorchScript.apply(*inputs)
    symbolic = partial(torch.onnx.ops.symbolic, dtype=torch.int64)
    # A node must declare its shape. So the rows first get a length that nothing else uses, and then their true one.
    rows = symbolic("NonMaxSuppression", inputs, shape=(_as_size((inputs[1] > 0).sum()), 3))
    return symbolic("Identity", [rows], shape=(_as_size(symbolic("Size", [rows], shape=()) // 3), 3))


class _ForTorchScript(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, boxes: Tensor, *others: Tensor) -> Tensor:
        return boxes.new_zeros(0, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs)
