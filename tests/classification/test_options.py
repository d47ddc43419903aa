"""An option either has its effect or is refused. What asks for nothing else than the default is accepted."""

import inspect

import pytest
import torch

import torchmetrics_lite as tml
from torchmetrics_lite import functional as F
from torchmetrics_lite.utilities import select_topk

SIZES = {"num_classes": 3, "num_labels": 3}
SCORES, LABELS = torch.tensor([[0.9, 0.8, 0.7]]), torch.tensor([[0, 0, 1]])


def with_option(option):
    """Each class that takes `task=` and that option."""
    classes = [getattr(tml.classification, name) for name in tml.classification.__all__]
    return [cls for cls in classes if {"task", option} <= inspect.signature(cls.__init__).parameters.keys()]


def test_the_recall_of_the_best_label_is_refused_and_the_remedy_gives_it():
    with pytest.raises(ValueError, match=r"`top_k`.*select_topk"):
        tml.Recall("multilabel", num_labels=3, top_k=1)
    assert tml.Recall("multilabel", num_labels=3)(select_topk(SCORES, 1), LABELS) == 0


@pytest.mark.parametrize("cls", [*with_option("top_k"), tml.JaccardIndex])
def test_top_k_is_for_a_multiclass_task(cls):
    for task, top_k in (("multilabel", 1), ("multilabel", 2), ("binary", 2)):
        with pytest.raises(ValueError, match="`top_k`"):
            cls(task, **SIZES, top_k=top_k)
    for task, top_k in (("multilabel", None), ("binary", None), ("binary", 1)):
        assert cls(task, **SIZES, top_k=top_k)(SCORES, LABELS).equal(cls(task, **SIZES)(SCORES, LABELS))


@pytest.mark.parametrize("cls", with_option("threshold"))
def test_a_multiclass_task_has_no_threshold(cls):
    with pytest.raises(ValueError, match="`threshold`"):
        cls("multiclass", num_classes=3, threshold=0.3)
    for harmless in (0.5, None):
        assert cls("multiclass", num_classes=3, threshold=harmless).statistic.top_k == 1


@pytest.mark.parametrize(
    ("option", "call"),
    [
        ("top_k", lambda: F.recall(SCORES, LABELS, "multilabel", num_labels=3, top_k=1)),
        ("top_k", lambda: F.multilabel_precision(SCORES, LABELS, 3, top_k=2)),
        ("top_k", lambda: tml.classification.BinaryAccuracy(top_k=5)),
        ("top_k", lambda: tml.AUROC("multiclass", num_classes=3, top_k=2)),
        ("threshold", lambda: F.multiclass_accuracy(SCORES, [0], 3, threshold=0.9)),
        ("average", lambda: tml.AUROC("binary", average="samples")),
        ("beta", lambda: tml.ROC("binary").best_threshold("youden", beta=2)),
    ],
)
def test_forms_functions_and_methods_refuse_too(option, call):
    with pytest.raises(ValueError, match=f"`{option}`"):
        call()


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_a_binary_task_keeps_torchmetrics_value_and_says_that_it_is_no_mean(average):
    with pytest.warns(UserWarning, match='task="multiclass"'):
        assert F.precision(SCORES, LABELS, "binary", average=average) == 1 / 3
