import math
from functools import partial

import pytest
import torch
from sklearn import metrics as sk

import torchmetrics_lite as tml
from tests.accelerator.stand_in import StandIn
from tests.laws.rows_regions import draw
from tests.laws.table import assert_same, fed, part
from tests.segmentation.reference import region_metric
from torchmetrics_lite.functional import dice_score, mean_iou
from torchmetrics_lite.segmentation import DiceScore, MeanIoU, overlaps

pytestmark = pytest.mark.filterwarnings("ignore:.*neither `preds` nor")

FORMATS = {"labels": "index", "logits": "mixed", "masks": "one-hot", "logits and masks": "one-hot"}
CASES = [(MeanIoU, {"per_class": apart}) for apart in (False, True)]
CASES += [
    (DiceScore, {"average": average, "aggregation_level": level})
    for average in ("micro", "macro", "weighted", None)
    for level in ("samplewise", "global")
]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("options", [{"include_background": False}, {"ignore_index": 1}], ids=str)
def test_every_mean_shares_one_state_and_equals_its_definition(kind, options):
    data, common = part(draw(kind), 0, 5), {"num_classes": 4, "input_format": FORMATS[kind], **options}
    together = tml.MetricCollection({str(own): cls(**common, **own) for cls, own in CASES})
    values = fed(together, part(data, 0, 1), part(data, 1, 3), part(data, 3)).compute()
    assert len(together.compute_groups) == 1
    assert_same(values, {str(own): region_metric(cls.__name__, *data, **common, **own) for cls, own in CASES})


@pytest.mark.parametrize("tile", [1000, 2**22])
def test_every_format_gives_one_value_on_large_maps(backend, tile, monkeypatch):
    monkeypatch.setattr(overlaps, "TILE", tile)
    logits, target = torch.randn(2, 3, 128, 128), torch.randint(3, (2, 128, 128), dtype=torch.uint8)
    target[:, :9] = 255
    labels, each = logits.argmax(1), torch.arange(3)[:, None, None]
    masks = (target[:, None] == each).to(torch.uint8).masked_fill(target[:, None] == 255, 255)
    expected = region_metric("DiceScore", logits, target, ignore_index=255, average=None)
    for preds in (logits, logits.to(memory_format=torch.channels_last), labels[:, None] == each, labels):
        for true in (target, masks, masks.float()):
            metric = DiceScore(3, average=None, input_format="one-hot" if true.ndim == 4 else "index", ignore_index=255)
            assert_same(metric(preds, true), expected)


def test_the_functions_give_each_sample():
    data = part(draw("logits"), 0, 4)
    samples = [part(data, index, index + 1) for index in range(4)]
    assert_same(
        dice_score(*data, 4, average="weighted"), [region_metric("DiceScore", *s, average="weighted") for s in samples]
    )
    assert_same(mean_iou(*data, per_class=True), [region_metric("MeanIoU", *s, per_class=True) for s in samples])


def test_they_are_scikit_learns_scores_of_pixels():
    logits, target = draw("logits")
    pixels = [(true.flatten(), given.argmax(0).flatten()) for given, true in zip(logits, target, strict=True)]
    for average in ("micro", "macro", "weighted"):
        assert_same(dice_score(logits, target, 4, average=average), [sk.f1_score(*p, average=average) for p in pixels])
    assert_same(mean_iou(logits, target), [sk.jaccard_score(*pair, average="macro") for pair in pixels])


def test_a_lone_foreground_class_has_torchmetrics_shapes():
    data, options = torch.randint(2, (2, 3, 4, 4)), {"include_background": False, "input_format": "index"}
    assert (
        MeanIoU(2, per_class=True, **options)(*data).shape == DiceScore(2, average=None, **options)(*data).shape == ()
    )
    assert mean_iou(*data, 2, per_class=True, **options).shape == (3, 1)
    assert dice_score(*data, 2, average=None, aggregation_level="global", **options).shape == (1, 1)


def test_float_masks_may_overlap_or_be_empty():
    masks = torch.tensor([[[1.0, 1, 0], [1, 0, 0]]])
    assert_same(DiceScore(2, average=None)(masks, torch.tensor([[[1, 1, 0], [1, 0, 0]]])), [1, 1])


def test_scores_against_overlapping_masks_are_refused_and_the_remedy_gives_the_value():
    scores, masks = torch.tensor([[[0.9, 0.9, 0.1], [0.8, 0.1, 0.1]]]), torch.tensor([[[1, 1, 0], [1, 0, 0]]])
    for score in (DiceScore(2, average=None), MeanIoU(), partial(dice_score, num_classes=2), mean_iou):
        with pytest.raises(ValueError, match=r"in 2 pixel.*overlap.*probabilities > 0.5"):
            score(scores, masks)
        assert score(scores > 0.5, masks).eq(1).all()


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool, torch.float32])
@pytest.mark.parametrize("fill", [0, 1], ids=["no class", "all classes"])
def test_one_pixel_that_no_best_class_can_match_is_found_in_any_batch(backend, dtype, fill):
    logits, masks = part(draw("logits and masks"), 0, 4)
    masks, weight = masks.to(dtype), torch.ones(4, 8, 8)
    masks[3, :, 0, 0], weight[3, 0, 0] = fill, 0
    for data in ((logits, masks), (masks, logits)):
        with pytest.raises(ValueError, match="in 1 pixel"):  # the last batch is like those that wait
            fed(MeanIoU(), *[part(data, sample, sample + 1) for sample in range(4)])
    expected = DiceScore(4, input_format="index")(logits.argmax(1), masks.long().argmax(1), weight)
    assert_same(DiceScore(4)(logits, masks, weight), expected)
    assert_same(DiceScore(4, ignore_index=255)(logits, masks.long().masked_fill(weight[:, None] == 0, 255)), expected)
    with pytest.warns(UserWarning, match="left out"):
        assert_same(DiceScore(4, validate_args=False)(logits, masks), expected)


def test_on_an_accelerator_such_a_pixel_is_raised_by_compute():
    with StandIn() as accelerator:
        metric, data = DiceScore(2), (torch.rand(1, 2, 3), torch.ones(1, 2, 3, dtype=torch.int64))
        data = [tensor.to(accelerator.device) for tensor in data]
        with accelerator.waits_forbidden():
            value = metric(*data)
        with pytest.raises(ValueError, match="in 3 pixel"):
            metric.compute()
        assert value.isnan()


def test_one_channel_is_thresholded_by_all_the_data():
    calm, target = torch.tensor([[[0.2, 0.9]]]), torch.tensor([[[1, 1]]])
    metric = fed(DiceScore(1, include_background=False), (calm, target))
    assert_same(metric.compute(), 2 / 3)
    assert fed(metric, (calm + 5, target)).compute() == 1
    assert DiceScore(1, from_logits=True)(calm, target[:, 0]) == 1


def test_labels_in_two_dimensions_are_one_image_to_iou_and_samples_to_dice():
    data = torch.tensor([[0, 0], [1, 1]]), torch.tensor([[0, 1], [1, 1]])
    together = tml.MetricCollection([cls(2, input_format="index") for cls in (MeanIoU, DiceScore)])
    assert_same(
        fed(together, data, data, data).compute(), {"MeanIoU": (1 / 2 + 2 / 3) / 2, "DiceScore": (1 / 3 + 1) / 2}
    )


def test_absent_classes_are_named():
    empty = torch.zeros(1, 2, 2, dtype=torch.int64)
    with pytest.warns(UserWarning, match="classes 1 and 2.*-1"):
        assert MeanIoU(3, per_class=True, input_format="index")(empty, empty).tolist() == [1, -1, -1]
    with pytest.warns(UserWarning, match="no pixel"):
        assert math.isnan(DiceScore(3, False, input_format="index")(empty, empty))


@pytest.mark.parametrize(
    ("metric", "shapes", "remedy"),
    [
        (DiceScore(3), [(2, 8, 8)] * 2, 'input_format="index"'),
        (DiceScore(3), [(2, 3, 8, 8), (2, 1, 8, 8)], "squeeze"),
        (DiceScore(3), [(2, 3, 4, 4), (2, 8, 8)], "resolution"),
        (DiceScore(3, input_format="mixed"), [(2, 3, 8, 8)] * 2, "mixed"),
        (MeanIoU(), [(2, 8, 8)] * 2, "input_format"),
    ],
)
def test_a_mistake_gets_its_remedy(metric, shapes, remedy):
    with pytest.raises(ValueError, match=remedy):
        metric(*(torch.randint(3, shape) for shape in shapes))
