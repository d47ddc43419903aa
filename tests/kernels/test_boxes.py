"""The loops of kernels/boxes give what their definitions give, and decline what they cannot take."""

import math
import os
from unittest import mock

import numpy as np
import pytest
import torch

from tests.kernels.forms import FLOATS, LABELS, layouts, machine
from torchmetrics_lite import detection
from torchmetrics_lite.detection.inputs.batches import join_batch, join_good_batch
from torchmetrics_lite.detection.ops.iou_variants import _Measure
from torchmetrics_lite.kernels.boxes import (
    candidates,
    curves,
    matching,
    nms,
    nms_soft,
    order,
    overlap,
    pairing,
    repeats,
    tables,
)
from torchmetrics_lite.kernels.boxes.candidates import Side
from torchmetrics_lite.kernels.dispatch import loops, uses_loops

pytestmark = pytest.mark.skipif(not uses_loops(), reason="the loops are not in use")
LOSSES = [getattr(detection, f"{kind}_box_iou_loss") for kind in ("generalized", "distance", "complete")]
RANGES = ((0, math.inf), (0, 16), (16, 64), (64, math.inf))


def defined(function, *args):
    with mock.patch.dict(os.environ, TORCHMETRICS_LITE_BACKEND="torch"):
        return function(*args)


def assert_equal(found, expected, tolerance=0):
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def assert_loop(loop, definition, *args, tolerance=0):
    """The loop takes the arguments, and gives the same bits with any threads and on any processor."""
    found = []
    for threads, avx2 in ((1, False), (3, True)):
        with machine(threads, avx2):
            found.append(loop(*args))
        assert found[-1] is not NotImplemented
    assert_equal(*found)
    assert_equal(found[0], defined(definition, *args), tolerance)
    return found[0]


def grid_boxes(*shape, span=6, dtype=torch.float64):
    """Boxes whose IoUs tie and fall on thresholds. Some are empty, and some inverted."""
    corner = torch.randint(span, (*shape, 2))
    return torch.cat([corner, corner + torch.randint(-1, 9, (*shape, 2))], -1).to(dtype)


def side(count, groups):
    corners = grid_boxes(count)
    return Side(corners, (corners[:, 2:] - corners[:, :2]).prod(1), torch.randint(groups, (count,)).sort().values)


@pytest.mark.parametrize("size", [0, 1, 47, 48, 1025, 140_000])
def test_orders(size):
    groups = torch.randint(5, (size,))
    close = 1 + torch.randint(9, (size,)).double() * 1e-12  # one float holds them all
    odd = torch.tensor([-math.inf, -1e300, -0.0, 0.0, 1e-300, 1e300, math.inf], dtype=torch.float64)
    for scores in (torch.randn(size), close, odd[torch.randint(len(odd), (size,))]):
        ranking, _ = assert_loop(loops.best_by_group, order.best_by_group, layouts(scores)[3], groups, 6)
    assert_loop(loops.regroup, order.regroup, torch.randperm(size)[::2], groups, 5)
    assert_loop(loops.ranks_in_groups, order.ranks_in_groups, ranking, groups)
    assert_loop(loops.places_in_order, order.places_in_order, ranking, torch.randint(max(size, 1), (size // 2,)))


@pytest.mark.parametrize("size", [0, 1, 513, 70_000])
def test_tables(size):
    for boxes in (torch.rand(size, 4), *layouts(torch.rand(size, 4).double())[::2]):
        for form in ((False, False), (True, False), (True, True)):
            assert_loop(loops.corners_and_areas, tables.corners_and_areas, boxes, *form)
    assert_loop(
        loops.number_classes, tables.number_classes, torch.randint(900, (size,)), torch.randint(5, (size // 9,))
    )
    for rows in (None, torch.randperm(size)):
        assert_loop(loops.within, tables.within, torch.randint(-1, 99, (size,)).double(), rows, RANGES)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("shape", [(1, 0, 3), (2, 3, 0), (3, 17, 33), (1, 1100, 1000)])
def test_pairwise_iou(shape, dtype):
    first, second = (grid_boxes(shape[0], count, dtype=dtype) * 0.1 for count in shape[1:])
    first[:, 1:2, 0] = second[:, 2:3, 3] = math.nan
    assert_loop(loops.pairwise_iou, overlap.pairwise_iou, layouts(first)[2], second)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int64, torch.uint8])
def test_one_image_is_suppressed_in_any_type_and_layout(dtype):
    def definition(boxes, scores, labels, threshold, least, limit):
        return detection.batched_nms(boxes, scores, labels, threshold, score_threshold=least, max_detections=limit)

    boxes, scores, labels = grid_boxes(150).abs().to(dtype), (torch.rand(150) * 20).to(dtype), torch.randint(3, (150,))
    for *columns, kind in zip(layouts(boxes), layouts(scores), LABELS[::-1], strict=False):
        assert_loop(loops.suppress_one_image, definition, *columns, labels.to(kind), 0.3, 2.1, None)
    for limit in (0, 5, 2**62):
        assert_loop(loops.suppress_one_image, definition, boxes, scores, (labels - 1) * 2**40, 0.5, -math.inf, limit)


@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 0.8, 1])
@pytest.mark.parametrize(
    ("dtype", "unit", "origin"), [(FLOATS[0], 0.1, 0), (FLOATS[0], 1, 2**24), (FLOATS[1], 0.1, -3)]
)
def test_the_strips_of_a_large_class_hide_no_overlap(threshold, dtype, unit, origin):
    boxes = grid_boxes(1, 700, 1, span=30, dtype=dtype) * unit + origin
    assert_loop(loops.suppress, nms.suppress, boxes, torch.rand(1, 700, 1), None, threshold, -math.inf, 700)


@pytest.mark.parametrize(("span", "per_row"), [(40, 1), (40, 3), (1, 1)])
def test_raw_scores_are_cut_first(span, per_row):
    boxes = grid_boxes(3, 900, per_row, span=span).abs() + torch.tensor([0, 0, 30, 30])  # of one span, few survive
    scores = layouts(torch.rand(3, 900, 3))[1]
    for labels in (None, torch.zeros(3, 900, dtype=torch.int64)):
        assert_loop(loops.suppress, nms.suppress, boxes, scores, labels, 0.4, 0.05, 8)


@pytest.mark.parametrize(
    "options", [(1.5, None, None), (-1, None, None), (0.5, math.nan, None), (0.5, 0, True), (0.5, 0, -1)]
)
def test_bad_options_of_nms_are_declined(options):
    assert loops.suppress_one_image(grid_boxes(3), torch.rand(3), None, *options) is NotImplemented


@pytest.mark.parametrize("sigma", [0.0, 0.5])
def test_decay(sigma):
    columns, sizes = overlap.as_columns(grid_boxes(2100)), torch.tensor([1, 0, 1999, 100])
    scores = torch.randint(9, (2100,)).double() / 8
    assert_loop(loops.decay, nms_soft.decay, columns, scores, sizes, 0.3, sigma, 0.01, 40, tolerance=1e-12)


@pytest.mark.parametrize(("detections", "truths", "groups"), [(0, 3, 1), (3, 0, 1), (90, 70, 2), (12_000, 4500, 2000)])
@pytest.mark.parametrize("nearest_only", [False, True])
def test_from_pairs_to_curves(detections, truths, groups, nearest_only):
    found, true, crowd = side(detections, groups), side(truths, groups), torch.rand(truths) < 0.1
    turns = order.regroup(torch.randperm(detections), found.group, groups)
    problem = turns, found, true, crowd, 0.0
    pairs = assert_loop(lambda *args: loops.box_pairs(*args, None), candidates.box_pairs, *problem)
    assert_loop(loops.pair_off, pairing._pair_off, *pairs, detections, truths)

    def by_detection(result):
        return [column[(result[0] * truths + result[1]).argsort()] for column in result]

    ignored, thresholds = torch.rand(3, truths) < 0.3, torch.tensor([0, 0.1, 0.25, 0.25, 0.5], dtype=torch.float64)
    rows, truth, wins = assert_loop(
        lambda *args: by_detection(loops.match_pairs(turns, *pairs, *args)),
        lambda *args: by_detection(matching.match_pairs(turns, found.group, pairs, *args)),
        *(crowd, ignored, thresholds, nearest_only),
    )
    counted, class_starts = torch.rand(3, detections) < 0.7, torch.tensor([0, 0, detections // 3, detections])
    problem = counted, class_starts, rows, wins, ignored[:, truth].contiguous()
    bounds, hits, precision = assert_loop(loops.hit_precisions, curves.hit_precisions, *problem)
    spans = bounds[:-1].view(3, 5, 3), bounds.diff().view(3, 5, 3)
    positives, recalls = torch.randint(truths + 1, (3, 3)), torch.from_numpy(np.linspace(0, 1, 101))
    assert_loop(loops.at_recalls, curves.at_recalls, precision, *spans, positives, recalls)
    assert_loop(loops.hits_among, curves.hits_among, torch.rand(len(rows)) < 0.5, hits, *spans)
    ties = torch.cat([class_starts, torch.randint(detections + 1, (detections // 2,))]).unique()
    drawn = torch.randint(4, (2, 9)), torch.randint(9, (len(ties) - 1,)), ties
    for sampled in (recalls, recalls[:0]):
        arguments = *drawn, *problem, torch.randint(truths + 1, (3, 3, 2)), sampled
        assert_loop(loops.repeated_areas, repeats.repeated_areas, *arguments, tolerance=1e-12)


def test_true_objects_may_come_in_any_order():
    found, true, crowd = side(9000, 700), side(2100, 800), torch.zeros(2100, dtype=torch.bool)
    true, turns = true._replace(group=true.group[torch.randperm(2100)] - 1), torch.arange(9000)
    pairs = assert_loop(
        lambda *args: loops.box_pairs(*args, None), candidates.box_pairs, turns, found, true, crowd, 0.0
    )
    options = crowd, crowd[None], torch.tensor([0.1], dtype=torch.float64), False
    results = (
        loops.match_pairs(turns, *pairs, *options),
        defined(matching.match_pairs, turns, found.group, pairs, *options),
    )
    assert_equal(*((rows * 2100 + truth).sort().values for rows, truth, _ in results))


def test_pairs_from_a_table():
    found, true = side(40, 3)._replace(geometry=torch.arange(40) * 30), side(30, 3)._replace(geometry=torch.arange(30))
    table, turns, crowd = torch.randint(20, (1200,), dtype=torch.int32), torch.arange(40), torch.rand(30) < 0.2
    assert_loop(loops.table_pairs, candidates.mask_pairs, table, turns, found, true, crowd, 0.3)
    assert_loop(loops.table_pairs, candidates.stored_pairs, table.double(), turns, found, true, None, 9.0)
    assert loops.table_pairs(table[:-1], turns, found, true, crowd, 0.3) is NotImplemented


@pytest.mark.parametrize("penalty", range(3))
@pytest.mark.parametrize("options", [(0.0, 0.0, 0.0), (1e-7, 0.5, 0.25)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(FLOATS[0], 1e-5), (FLOATS[1], 1e-12)])
def test_measures_and_gradients_at_ties_and_for_inverted_boxes(penalty, options, dtype, tolerance):
    def gradients(a, b, *args):
        a, b = a.clone().requires_grad_(), b.clone().requires_grad_()
        return torch.autograd.grad(1 - _Measure(*args[:-1]).of(a, b), (a, b), args[-1])

    def measure(a, b, *args):
        return _Measure(*args).of(a, b)

    args = layouts(grid_boxes(3, 2900, dtype=dtype))[2], grid_boxes(3, 2900, dtype=dtype), penalty, *options
    assert_loop(loops.iou_measures, measure, *args, tolerance=tolerance if penalty == 2 else 0)  # for the arctangent
    assert_loop(loops.iou_loss_gradients, gradients, *args, torch.randn(3, 2900, dtype=dtype), tolerance=tolerance)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_mode_of_autograd_follows_a_loss(loss):
    def derivatives(a, b):
        x = a.clone().requires_grad_()
        (first,) = torch.autograd.grad(loss(x, b + x / 2, "mean"), x, create_graph=True)
        return [
            first,
            torch.autograd.grad(first.square().sum(), x),
            torch.autograd.grad(loss(x, x).mul_(2).sum(), x),
            torch.autograd.grad(loss(x.bfloat16(), b.long()).sum(), x),
            torch.autograd.functional.jacobian(lambda x: loss(b, x), a, vectorize=True),
            torch.func.vmap(torch.func.grad(loss))(a, b),
            torch.func.jvp(loss, (a, b), (b, a)),
        ]

    a, b = torch.rand(2, 5, 4, dtype=torch.float64) + torch.tensor([0, 0, 1, 1])
    assert "WithGradient" in loss(a.clone().requires_grad_(), b).grad_fn.name()
    assert_equal(derivatives(a, b), defined(derivatives, a, b), 1e-12)


def batch(dtype=torch.float32, kind=torch.int64, counts=(3, 0, 1100)):
    def image(count):
        boxes = layouts(grid_boxes(count).abs().sort().values.to(dtype))[2]
        return {"boxes": boxes, "labels": torch.randint(5, (count,)).to(kind), "area": torch.rand(count).to(dtype)}

    preds = [{**image(n), "scores": torch.rand(n).to(dtype), "xywh": torch.rand(n, 4)} for n in counts]
    extras = zip(counts[::-1], (7, None, torch.tensor([-2])), strict=True)
    return preds, [{**image(n), "iscrowd": torch.randint(3, (n,)).to(kind), "image_id": id_} for n, id_ in extras]


@pytest.mark.parametrize(("dtype", "kind"), [*zip([*FLOATS, torch.int64], LABELS, strict=False)])
@pytest.mark.parametrize("counts", [(3, 0, 1100), (0, 0, 0)])
def test_a_batch_is_joined(dtype, kind, counts):
    images = batch(dtype, kind, counts)
    for options in (("xyxy", True), ("xywh", False)):
        assert_loop(lambda *args: join_good_batch(*args, 5), join_batch, *images, *options)


@pytest.mark.parametrize(
    ("side", "key", "change"),
    [
        (0, "boxes", lambda boxes: boxes.flip(1)),
        (1, "boxes", lambda boxes: boxes / 0),
        (0, "boxes", lambda boxes: boxes[:, :3]),
        (0, "scores", lambda scores: scores * math.nan),
        (0, "scores", lambda scores: scores[1:]),
        (0, "scores", lambda scores: scores.tolist()),
        (0, "scores", lambda scores: scores.to("meta")),
        (0, "labels", lambda labels: labels + 1),
        (0, "labels", lambda labels: labels.float()),
        (0, "labels", lambda labels: None),
        (0, "area", lambda area: -area),
        (1, "area", lambda area: None),
        (1, "image_id", lambda _: 2**63),
        (1, "image_id", lambda _: "text"),
    ],
)
def test_an_odd_batch_is_declined(side, key, change):
    images = batch()
    images[side][2][key] = change(images[side][2][key])
    assert join_good_batch(*images, "xyxy", True, 5) is NotImplemented


def test_a_joined_batch_holds_no_graph():
    images = batch()
    images[0][2]["scores"].requires_grad_(), images[0][2]["boxes"].requires_grad_()
    assert not any(column.requires_grad for column in join_good_batch(*images, "xyxy", True, 5).values())


def calls():
    """A good call of each loop."""
    found, true, rows, crowd = side(6, 1), side(6, 1), torch.arange(6), torch.zeros(6, dtype=torch.bool)
    boxes, scores, spans = found.geometry, torch.rand(6).double(), (torch.tensor([[[0, 2]]]), torch.tensor([[[2, 4]]]))
    slots = found._replace(geometry=rows), true._replace(geometry=rows)
    wins = torch.ones(6, 1, 2, dtype=torch.bool)
    return {
        "regroup": (rows, rows, 6),
        "best_by_group": (scores, rows, 6),
        "ranks_in_groups": (rows, rows),
        "places_in_order": (rows, rows),
        "number_classes": (rows, rows),
        "corners_and_areas": (boxes, True, False),
        "within": (scores, rows, RANGES),
        "pairwise_iou": (boxes[None], boxes[None]),
        "suppress": (boxes[None, :, None], scores[None, :, None], rows[None], 0.5, 0.0, 3),
        "suppress_one_image": (boxes, scores, rows, 0.5, 0.0, 3),
        "decay": (overlap.as_columns(boxes), scores, torch.tensor([2, 4]), 0.3, 0.5, 0.0, 3),
        "box_pairs": (rows, found, true, crowd, 0.0, 99),
        "table_pairs": (torch.rand(12), rows, *slots, crowd, 0.0),
        "match_pairs": (rows, rows, rows, scores, crowd, crowd[None], scores.sort().values, False),
        "pair_off": (rows, rows, scores, 6, 6),
        "hit_precisions": (~crowd[None], torch.tensor([0, 2, 6]), rows, wins, crowd[None]),
        "at_recalls": (scores, *spans, torch.tensor([[3, 4]]), scores),
        "repeated_areas": (
            *(rows[None], rows, torch.arange(7), ~crowd[None], torch.tensor([0, 2, 6]), rows, wins, crowd[None]),
            *(torch.tensor([[[3], [4]]]), scores),
        ),
        "hits_among": (crowd, rows, *spans),
        "iou_measures": (boxes, boxes, 2, 0.0, 0.0, None),
        "iou_loss_gradients": (boxes, boxes, 2, 0.0, 0.0, 0.0, scores),
    }


def spoilt(value):
    if isinstance(value, Side):
        return [value._replace(**{name: bad}) for name in value._fields for bad in spoilt(getattr(value, name))]
    if not isinstance(value, torch.Tensor):
        return [None, -1, 0, 1000, math.nan]
    fills = [math.nan, math.inf, -1e30] if value.is_floating_point() else [-1, 6, 2**63 - 1, -(2**63)]
    ends = [value.flatten().index_fill(0, torch.tensor([at]), fill).view_as(value) for fill in fills for at in (0, -1)]
    return [value[..., 1:], value[:0], value[None], value.flip(-1), value.sum(), value.half(), *ends]


@pytest.mark.parametrize("name", calls())
def test_no_bad_argument_leads_out_of_bounds(name):
    """Each is declined or harmless. It is the sanitizers that would see a stray read."""
    loop, good = getattr(loops, name), calls()[name]
    assert loop(*good) is not NotImplemented
    results = [loop(*good[:at], bad, *good[at + 1 :]) for at, value in enumerate(good) for bad in spoilt(value)]
    assert sum(result is NotImplemented for result in results) >= len(good)


@pytest.mark.parametrize("index", [-1, 6])
@pytest.mark.parametrize(
    ("name", "place"),
    [
        *((name, place) for name in ("regroup", "places_in_order", "pair_off") for place in (0, 1)),
        *((name, 1) for name in ("best_by_group", "within", "table_pairs", "match_pairs", "hits_among")),
        *(("ranks_in_groups", 0), ("box_pairs", 0), ("match_pairs", 2)),
    ],
)
def test_an_index_out_of_range_is_declined(name, place, index):
    arguments = [*calls()[name]]
    arguments[place] = torch.tensor([0, 1, 2, 3, 4, index])
    if name == "match_pairs":
        arguments[3] = torch.ones(6, dtype=torch.float64)
    assert getattr(loops, name)(*arguments) is NotImplemented
