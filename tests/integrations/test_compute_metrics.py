"""How ComputeMetrics reads arrays. test_hf_trainer.py has it under a real Trainer."""

import inspect
import pickle
import warnings

import numpy as np
import pytest
import torch
import torchmetrics
from sklearn import metrics as sk

import torchmetrics_lite as tml
from tests.accelerator.meter import Meter
from torchmetrics_lite.integrations import padding
from torchmetrics_lite.integrations.transformers import ComputeMetrics

TASK = {"task": "multiclass", "num_classes": 3}
A = np.array


def value(metric, preds, target, **options):
    values = [*ComputeMetrics({"m": metric}, **options)((preds, target)).values()]
    return values[0] if len(values) == 1 else values


def normal(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape)


def classes(*shape, count=3):
    return np.random.default_rng(1).integers(count, size=shape)


def test_compute_metrics_takes_token_logits_tuples_and_batches():
    logits, labels = np.random.default_rng(0).normal(size=(6, 3, 3)), np.arange(18).reshape(6, 3) % 3
    labels[:2, 1:] = -100
    expected = {"acc": (logits.argmax(2) == labels)[labels != -100].mean()}
    compute = ComputeMetrics({"acc": tml.Accuracy(**TASK)})
    assert inspect.signature(compute).parameters["compute_result"].default is True
    assert compute(((logits, np.zeros(2)), labels)) == expected
    assert compute((logits.argmax(2), labels)) == expected
    assert compute((torch.tensor(logits[:4]), torch.tensor(labels[:4])), compute_result=False) == {}
    assert compute((logits[4:], labels[4:])) == expected

    compute((logits[:1], labels[:1]), compute_result=False)
    with pytest.raises(ValueError, match="shape"):
        compute((logits, labels[:2]))
    assert compute((logits, labels)) == expected

    shifted = (logits.argmax(2)[:, :-1] == labels[:, 1:])[labels[:, 1:] != -100].mean()
    assert ComputeMetrics({"acc": tml.Accuracy(**TASK)}, shift=True)((logits, labels)) == {"acc": shifted}


@pytest.mark.filterwarnings("ignore:.*-100")
def test_compute_metrics_for_regression_and_multilabel_heads():
    mse = ComputeMetrics({"mse": tml.MeanSquaredError()})
    assert mse((np.array([[1.0], [-98.0]]), np.array([2.0, -100.0]))) == {"mse": 2.5}
    assert mse((np.array([[1.0, 7.0]]), np.array([[3.0, -100.0]]))) == {"mse": 4}
    preds, target = np.random.default_rng(0).normal(size=(2, 2, 3, 2))
    target[1, 2] = -100
    rows = preds.reshape(-1, 2)[:5], target.reshape(-1, 2)[:5]
    expected = {"r2": sk.r2_score(*rows[::-1]), "far": np.linalg.norm(rows[0] - rows[1], axis=1).mean()}
    assert ComputeMetrics({"r2": tml.R2Score(), "far": tml.EuclideanDistance()})((preds, target)) == pytest.approx(
        expected
    )
    recall = ComputeMetrics({"recall": tml.Recall("multilabel", num_labels=2, average=None)})
    assert recall((np.array([[2.0, -1], [-3, 4]]), np.array([[1.0, -100], [1, 1]]))) == {"recall_0": 0.5, "recall_1": 1}


def test_a_list_of_batches_counts_whole():
    logits, labels = np.tile([1.0, 0], (3, 2, 1)), A([[0, 0], [1, 1], [1, 1]])
    accuracy = tml.Accuracy("multiclass", num_classes=2)
    assert value(accuracy, list(logits), list(labels)) == 1 / 3
    assert value(accuracy, [(A(0.1), batch) for batch in logits], list(labels)) == 1 / 3
    assert value(accuracy, list(torch.tensor(logits)), list(torch.tensor(labels))) == 1 / 3
    with pytest.raises(ValueError, match=r"3 outputs.*2 labels"):
        value(accuracy, list(logits), list(labels[:2]))


@pytest.mark.parametrize("tokens", [2, 3, 5])
def test_multilabel_tokens_give_a_value_for_each_label(tokens):
    logits, labels = normal(8, tokens, 3), classes(8, tokens, 3, count=2)
    recall = tml.Recall("multilabel", num_labels=3, average=None)
    for _ in range(2):
        kept = labels[..., 0] != -100
        expected = pytest.approx(sk.recall_score(labels[kept], logits[kept] > 0, average=None))
        assert value(recall, logits, labels) == expected
        assert value(recall, logits.swapaxes(1, 2), labels.swapaxes(1, 2), class_dim=1) == expected
        labels[:3, 1:] = -100


def test_maps_that_fit_both_ways_ask():
    logits, labels = normal(4, 3, 3, 3), classes(4, 3, 3)
    with pytest.raises(ValueError, match="class_dim=1 or class_dim=-1"):
        value(tml.Accuracy(**TASK), logits, labels)
    for dim in (1, -1):
        assert value(tml.Accuracy(**TASK), logits, labels, class_dim=dim) == (logits.argmax(dim) == labels).mean()
    logits, labels = normal(4, 3, 2, 5), classes(4, 2, 5)
    expected = (logits.argmax(1) == labels).mean()
    assert value(tml.Accuracy(**TASK), logits, labels) == expected
    assert value(tml.Accuracy(**TASK), logits, labels[:, None]) == expected
    assert value(tml.Accuracy(**TASK), np.moveaxis(logits, 1, -1), labels) == expected
    assert value(tml.Accuracy("binary"), logits[:, :1], labels % 2) == ((logits[:, 0] > 0) == labels % 2).mean()


def test_several_outputs():
    first, second, labels = normal(9, 3), -normal(9, 3), classes(9)
    expected = (second.argmax(1) == labels).mean()
    assert value(tml.Accuracy(**TASK), (normal(9), normal(9, 4), second, (first, None)), labels) == expected
    for outputs, pick in (((first, second), -1), ({"a": first, "b": second}, "b"), ((A(0), (first, second)), (1, 1))):
        with pytest.raises(ValueError, match=r"Choose output=.* or output=.*transform="):
            value(tml.Accuracy(**TASK), outputs, labels)
        assert value(tml.Accuracy(**TASK), outputs, labels, output=pick) == expected
    with pytest.raises(ValueError, match=r"no output=2. There is output=0 of shape \(9, 3\)"):
        value(tml.Accuracy(**TASK), (first, second), labels, output=2)
    with pytest.raises(ValueError, match=r"need 4 scores.*\(9, 3\)"):
        value(tml.Accuracy("multiclass", num_classes=4), first, labels)


def test_a_last_batch_is_read_as_the_others_were():
    compute = ComputeMetrics({"mse": tml.MeanSquaredError()})
    assert compute(((torch.ones(1), torch.ones(2)), torch.zeros(2)), compute_result=False) == {}
    assert compute(((torch.ones(1), torch.full((1,), 2.0)), torch.zeros(1))) == {"mse": 2}
    with pytest.raises(ValueError, match="more than one"):
        compute(((torch.ones(1), torch.ones(1)), torch.zeros(1)))


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("shapes", [((4,), (4,)), ((4, 1), (4,)), ((4,), (4, 1)), ((4, 1), (4, 1))])
def test_a_samples_only_label_is_never_padding(shapes, dtype):
    preds, target = (
        A([-90, -80, -70, -60], dtype).reshape(shapes[0]),
        A([-90, -100, -70, -60], dtype).reshape(shapes[1]),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert value(tml.MeanSquaredError(), preds, target) == 100
        assert value(tml.MeanSquaredError(), preds, target, padding=-100) == 0


def test_minus_100_is_read_by_custom_only_where_the_other_labels_agree():
    preds, target = A([[-90.0, -80], [-70, -60]]), A([[-90.0, -100], [-70, -60]])
    small = A([[1.0, 2], [3, 4]]), A([[1.0, -100], [3, 4]])
    for metric, guess, clear, doubtful, expected in (
        (tml.MeanSquaredError(), "for padding", small, (preds, target), [0]),
        (tml.MeanSquaredError(num_outputs=2), "for true values", (preds, target), small, [0, 200]),
    ):
        compute = ComputeMetrics({"m": metric})
        with pytest.warns(UserWarning, match=f"{guess}.*padding=None") as caught:
            assert [[*compute(clear).values()] for _ in range(2)] == [expected] * 2
        assert len(caught) == 1
        with pytest.raises(ValueError, match=r"padding=-100.*padding=None"):
            compute(doubtful)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert value(tml.MeanSquaredError(), preds, target, padding=None) == 100
        assert value(tml.MeanSquaredError(num_outputs=2), preds, target, padding=-100) == [0, 0]
        assert value(tml.MeanSquaredError(), A([[1.0, -100]]), A([[3.0, -100]])) == 4  # the Trainer's own


def test_one_output_for_each_token_is_one_column():
    preds, target = normal(4, 5, 1), normal(4, 5)
    target[:2, 3:] = -100
    expected = sk.r2_score(target[target != -100], preds[target != -100])
    assert value(tml.R2Score(), preds, target, padding=-100) == pytest.approx(expected)


def test_samplewise_values_keep_their_samples():
    logits, labels = normal(4, 5, 3), classes(4, 5)
    labels[:2, 3:] = -100
    expected = (logits.argmax(2) == labels).sum(1) / (labels != -100).sum(1)
    assert value(tml.Accuracy(**TASK, multidim_average="samplewise"), logits, labels) == pytest.approx(expected)


class Matches(tml.Statistic):
    def fields(self):
        return {"equal": tml.Sum()}

    def measure(self, preds, target):
        return {"equal": ((preds.argmax(1) if preds.is_floating_point() else preds) == target).sum()}


class Matching(tml.Metric):
    def __init__(self):
        super().__init__(Matches())

    def formula(self, statistic):
        return statistic["equal"]


def test_a_metric_of_ones_own_gets_rows_without_padding():
    logits, labels = normal(4, 5, 3), classes(4, 5)
    labels[:2, 3:] = -100
    for preds in (logits, logits.argmax(2), (A([0.5]), logits)):
        assert value(Matching(), preds, labels) == (logits.argmax(2) == labels).sum()


def test_a_transform_may_give_a_detectors_input():
    def as_images(boxes, true_boxes):
        found = [{"boxes": own, "scores": [1.0], "labels": [0]} for own in boxes]
        return found, [{"boxes": own, "labels": [0]} for own in true_boxes]

    boxes = A([[[0.0, 0, 10, 10]]])
    compute = ComputeMetrics(tml.detection.MeanAveragePrecision(), transform=as_images)
    assert compute(([boxes, boxes + 50], [boxes, boxes]))["map"] == pytest.approx(51 / 101)


@pytest.mark.parametrize("tile", [1, 20, 100])
@pytest.mark.parametrize("shift", [False, True])
def test_tiles_change_nothing(tile, shift, monkeypatch):
    monkeypatch.setattr(padding, "_HOST_TILE", tile)
    logits, labels = normal(6, 9, 3), classes(6, 9)
    labels[0], labels[1:3, :4], labels[4, 2::2] = -100, -100, -100
    preds, target = (logits[:, :-1], labels[:, 1:]) if shift else (logits, labels)
    expected = sk.confusion_matrix(target[target != -100], preds[target != -100].argmax(1))
    assert value(tml.ConfusionMatrix(**TASK), logits, labels, shift=shift) == expected.ravel().tolist()


def test_the_logits_are_not_copied_to_drop_the_padding():
    logits, labels = torch.zeros(4, 1024, 8192), torch.zeros(4, 1024, dtype=torch.int64)
    labels[:, :100] = labels[:, 900:] = -100
    compute = ComputeMetrics(tml.Accuracy("multiclass", num_classes=8192), shift=True)
    with Meter() as meter:
        assert compute((logits.numpy(), labels.numpy())) == {"MulticlassAccuracy": 1}
    assert meter.written < logits.nbytes / 8


def test_a_pickle_keeps_its_batches_and_options():
    compute = ComputeMetrics({"mse": tml.MeanSquaredError()}, output=1)
    compute(((A([9.0]), A([1.0])), A([0.0])), compute_result=False)
    assert pickle.loads(pickle.dumps(compute))(((A([9.0]), A([3.0])), A([0.0]))) == {"mse": 5}


def test_metrics_of_tokens_sequences_and_maps():
    logits, labels = normal(6, 4, 3), classes(6, 4)
    labels[:3], labels[1:4, 2:] = logits[:3].argmax(2), -100
    scores, true = torch.tensor(logits), torch.tensor(labels)
    loss = torch.nn.functional.cross_entropy(scores[:, :-1].flatten(0, 1), true[:, 1:].flatten())
    assert value(tml.Perplexity(), logits, labels, shift=True) == pytest.approx(loss.exp().item())
    right = ((logits.argmax(2) == labels) | (labels == -100)).all(1)
    assert value(tml.ExactMatch(**TASK), logits, labels) == right.mean() >= 0.5
    theirs = torchmetrics.ExactMatch(**TASK, ignore_index=-100)
    assert value(theirs, logits, labels, padding=None) == pytest.approx(right.mean())
    with pytest.raises(ValueError, match="of its own"):
        ComputeMetrics([tml.Perplexity(), tml.ExactMatch(**TASK)])((logits, labels))

    maps, labels = normal(2, 3, 4, 5), classes(2, 4, 5)
    each = [sk.f1_score(t.ravel(), p.argmax(0).ravel(), average="macro") for p, t in zip(maps, labels, strict=True)]
    assert value(tml.segmentation.DiceScore(3), maps, labels) == pytest.approx(np.mean(each))
    each = [sk.f1_score(t.ravel() == 0, p[0].ravel() > 0) for p, t in zip(maps, labels, strict=True)]
    for true in (labels == 0, labels[:, None] == 0):
        assert value(tml.segmentation.DiceScore(1), maps[:, :1], true) == pytest.approx(np.mean(each))
    preds, target = normal(20, 1), normal(20)[::-1].copy()
    for metric in (tml.PearsonCorrCoef(), tml.SpearmanCorrCoef()):
        assert value(metric, preds, target) == metric.evaluate(preds[:, 0], target)


def test_images_keep_their_shape_also_beside_metrics_of_rows():
    target = np.zeros((2, 1, 2, 2), np.float32)
    preds = target + A([0.01, 1], np.float32).reshape(2, 1, 1, 1)
    members = {"psnr": torchmetrics.image.PeakSignalNoiseRatio(1.0, dim=(-2, -1)), "r2": tml.R2Score()}
    assert value(members["psnr"], preds, target) == pytest.approx(20)
    assert ComputeMetrics({**members, "mae": tml.MeanAbsoluteError()})((preds, target))["psnr"] == pytest.approx(20)
    target[1, :, 1] = preds[1, :, 1] = -100
    with pytest.raises(ValueError, match="whole samples"):
        value(members["psnr"], preds, target)


class WorstImage(tml.Metric):
    def __init__(self):
        super().__init__()
        self.add_state("worst", torch.tensor(0.0), "max")

    def update(self, preds, target):
        self.worst = self.worst.maximum((preds - target).abs().flatten(1).mean(1).max())

    def compute(self):
        return self.worst


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: torchmetrics.image.StructuralSimilarityIndexMeasure(data_range=1.0), (2, 3, 16, 16)),
        (lambda: tml.MinMaxMetric(torchmetrics.image.SpectralAngleMapper()), (2, 3, 4, 4)),
        (lambda: torchmetrics.audio.PermutationInvariantTraining(lambda a, b: (a * b).sum(-1)), (2, 2, 9)),
        (WorstImage, (2, 3, 4, 5)),
    ],
)
def test_a_metric_of_whole_samples_gives_its_own_value(make, shape):
    preds, target = torch.rand(2, *shape)
    expected = [*tml.flatten(make()(preds, target)).values()]
    assert np.ravel(value(make(), preds.numpy(), target.numpy())) == pytest.approx(expected)


@pytest.mark.parametrize("library", [tml, torchmetrics])
def test_a_perplexity_asks_about_the_shift(library):
    logits, labels = normal(6, 4, 3), classes(6, 4)
    labels[:2, 3] = -100
    metric = library.text.Perplexity(ignore_index=-100)
    with pytest.raises(ValueError, match=r"shift=True.*shift=False"):
        value(metric, logits, labels)
    for shift, scores, true in ((False, logits, labels), (True, logits[:, :-1], labels[:, 1:])):
        loss = torch.nn.functional.cross_entropy(torch.tensor(scores).flatten(0, 1), torch.tensor(true).flatten())
        assert value(metric, logits, labels, shift=shift) == pytest.approx(loss.exp().item())


def test_tokens_are_rows_for_a_wrapper_of_outputs():
    target = np.arange(16.0).reshape(2, 4, 2)
    expected = sk.r2_score(target.reshape(-1, 2), target.reshape(-1, 2) + 1, multioutput="raw_values")
    assert value(tml.MultioutputWrapper(tml.R2Score(), 2), target + 1, target) == pytest.approx(expected)


def test_a_transform_that_only_flattens_is_asked_about_the_shift():
    with pytest.raises(ValueError, match="shift=True"):
        value(tml.Perplexity(), normal(6, 4, 3), classes(6, 4), transform=lambda o, t: (o.flatten(0, 1), t.flatten()))


def test_keys_have_the_class_and_not_its_place():
    maps = A([[[0, 1, 2, 2]]]), A([[[0, 1, 1, 2]]])
    dice = tml.segmentation.DiceScore(3, False, None, input_format="index")
    assert ComputeMetrics({"dice": dice})(maps) == pytest.approx({"dice_1": 2 / 3, "dice_2": 2 / 3})
