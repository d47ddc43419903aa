"""Whatever is undefined or left out says so once, with the cause and the remedy."""

import warnings
from contextlib import contextmanager

import pytest
import torch

import torchmetrics_lite as tml
from tests.accelerator.stand_in import StandIn
from tests.detection.reference import B, image
from tests.laws.table import fed
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.detection import DetectionConfusionMatrix, IntersectionOverUnion, MeanAveragePrecision
from torchmetrics_lite.tensors import devices

T = torch.tensor
THREE, TWO = {"task": "multiclass", "num_classes": 3}, {"task": "multilabel", "num_labels": 2}
NEGATIVES, POSITIVES, BOTH = ((T([0.1, 0.8]), T(labels)) for labels in ([0, 0], [1, 1], [0, 1]))
NO_CLASS_2, EVERY_CLASS = (torch.eye(3)[:2], T([0, 1])), (torch.eye(3), T([0, 1, 2]))
NO_LABEL_1 = T([[0.9, 0.2], [0.1, 0.7]]), T([[1, 0], [0, 0]])
CROWDED = [image([B] * 101, scores=[0.5] * 101)], [image([B])]
FOUND = [image([B], scores=[0.5])], [image([B])]


@contextmanager
def heard():
    """Yields a list that has the warnings' texts afterwards."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
    assert {warning.filename for warning in caught} <= {__file__}  # the user's own line
    texts += [str(warning.message) for warning in caught]


GAPS = [
    (lambda: tml.AUROC("binary"), NEGATIVES, ["no positives", "NaN", "epoch"]),
    (lambda: tml.AUROC("binary", thresholds=50), POSITIVES, ["no negatives"]),
    (lambda: tml.AUROC("binary"), (*BOTH, T([1.0, 0])), ["no positives"]),
    (lambda: tml.AveragePrecision("binary"), NEGATIVES, ["no positives"]),
    (lambda: tml.AUROC(**THREE), NO_CLASS_2, ["no positives of class 2", "the mean leaves it out"]),
    (lambda: tml.AveragePrecision(**TWO, thresholds=5, average="weighted"), NO_LABEL_1, ["label 1"]),
    (lambda: tml.ClasswiseWrapper(tml.AveragePrecision(**THREE, average=None)), NO_CLASS_2, ["class 2"]),
    (lambda: tml.ROC("binary"), POSITIVES, ["no negatives", "rate"]),
    (lambda: tml.PrecisionRecallCurve(**THREE, thresholds=5), NO_CLASS_2, ["class 2", "recall"]),
    (lambda: tml.ConfusionMatrix(**THREE, normalize="true"), NO_CLASS_2, ["is of class 2", "row", "normalize=None"]),
    (lambda: tml.ConfusionMatrix(**THREE, normalize="pred"), NO_CLASS_2, ["predicted as class 2", "column"]),
    (lambda: tml.ConfusionMatrix("binary", normalize="true", rows="predicted"), NEGATIVES, ["class 1", "column"]),
    (lambda: tml.ConfusionMatrix(**TWO, normalize="true"), NO_LABEL_1, ["class 1 for label 1"]),
    (lambda: tml.ConfusionMatrix("binary", normalize="all", ignore_index=0), NEGATIVES, ["no sample counts"]),
    (lambda: tml.Accuracy("binary", ignore_index=0), NEGATIVES, ["no sample counts", "ignore_index"]),
    (lambda: tml.R2Score(adjusted=20), BOTH, ["fewer than 22 samples"]),
    (tml.MeanSquaredError, (*BOTH, T([0, 0])), ["no sample counts"]),
    (tml.EuclideanDistance, (*BOTH, 0), ["no sample counts"]),
    (tml.MeanMetric, (1.0, 0), ["weight"]),
    (MeanAveragePrecision, CROWDED, ["limit of 100", "max_detection_thresholds"]),
    (MeanAveragePrecision, (FOUND[0], [image([])]), ["no true box", "-1"]),
    (IntersectionOverUnion, ([image([])], FOUND[1]), ["paired"]),
    (lambda: DetectionConfusionMatrix(3, normalize="true"), FOUND, ["classes 1 and 2", "row"]),
]


@pytest.mark.parametrize("way", ["update", "call", "evaluate", "collection"])
@pytest.mark.parametrize(("make", "batch", "words"), GAPS)
def test_it_is_said_once(make, batch, words, way):
    metric = tml.MetricCollection({"m": make()}) if way == "collection" else make()
    with heard() as texts:
        for _ in range(2):
            for _ in range(3):
                getattr(metric, way, metric)(*batch)
                if way == "update":
                    metric.compute()
            if way != "evaluate":
                metric.compute()
            metric.reset()
    (text,) = texts
    assert [word for word in words if word not in text] == []


@pytest.mark.parametrize(("make", "batch", "words"), GAPS)
def test_an_accelerator_does_not_wait_for_it(make, batch, words):
    metric = make()
    with StandIn() as accelerator, heard() as texts:
        batch = map_tensors(lambda tensor: tensor.to(accelerator.device), batch)
        has_a_size = not isinstance(metric, tml.ROC) and not isinstance(batch[0], list)
        with accelerator.waits_forbidden():
            for _ in range(3):
                (metric if has_a_size else metric.update)(*batch)
        metric.compute()
    assert [words[0] in text for text in texts] == [True]


@pytest.mark.parametrize(
    ("make", "batch"),
    [
        (lambda: tml.AveragePrecision("binary"), POSITIVES),
        (lambda: tml.AUROC(**THREE), EVERY_CLASS),
        (lambda: tml.AUROC(**THREE, ignore_index=2), EVERY_CLASS),
        (lambda: tml.AUROC(**THREE, average="micro"), NO_CLASS_2),
        (lambda: tml.PrecisionRecallCurve("binary", thresholds=5), BOTH),
        (lambda: tml.ConfusionMatrix(**THREE), NO_CLASS_2),
        (lambda: tml.ConfusionMatrix(**THREE, normalize="true", ignore_index=2), EVERY_CLASS),
        (lambda: tml.Accuracy(**THREE, average=None, zero_division=torch.nan), NO_CLASS_2),
        (lambda: tml.MeanMetric("ignore"), (torch.nan,)),
        (lambda: MeanAveragePrecision(max_detection_thresholds=[1, 10, 101]), CROWDED),
        (lambda: MeanAveragePrecision(protocol="voc"), CROWDED),
        (lambda: DetectionConfusionMatrix(normalize="true"), FOUND),
    ],
)
def test_nothing_is_said_of_what_is_whole_or_was_asked_for(make, batch):
    metric = make()
    with heard() as texts:
        metric(*batch)
        metric.compute()
    assert texts == []


def test_a_batchs_warning_does_not_hide_the_epochs():
    metric = tml.AUROC(**THREE)
    with heard() as texts:
        for label in (0, 1, 0):
            metric(torch.eye(3)[:1], T([label]))
        metric.compute()
    assert ["in a batch" in text for text in texts] == [True, False]
    assert "no positives of class 2," in texts[1]


def test_a_gpus_value_is_looked_at_once_it_has_arrived(monkeypatch):
    arrived = []
    monkeypatch.setattr(devices, "fetch", lambda tensor: lambda: tensor.values if arrived else None)
    metric = tml.AUROC("binary")
    with StandIn() as accelerator:
        good, bad = map_tensors(lambda tensor: tensor.to(accelerator.device), (BOTH, NEGATIVES))
        with accelerator.waits_forbidden():
            with heard() as early:
                for batch in (good, bad, good):
                    metric(*batch)
            arrived.append(True)
            with heard() as later:
                for batch in (good, bad, bad):
                    metric(*batch)
    assert (early, ["no positives" in text for text in later]) == ([], [True])


def test_calls_alone_warn_on_any_device(device):
    metric = tml.AveragePrecision("binary")
    with heard() as texts:
        for _ in range(3):
            assert metric(*(tensor.to(device) for tensor in NEGATIVES)).isnan()
    assert ["no positives" in text for text in texts] == [True]


def test_a_warning_that_is_an_error_costs_no_state():
    metric = fed(tml.AUROC("binary"), BOTH)
    with warnings.catch_warnings(), pytest.raises(UserWarning):
        warnings.simplefilter("error")
        metric(T([0.9]), T([0]))
    assert metric.compute() == 1
