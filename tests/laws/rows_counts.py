from functools import partial

import torch

import torchmetrics_lite as tml
from tests.classification.reference import count_metric
from tests.laws.table import Row

FUNCTIONS = {
    "Accuracy": "accuracy",
    "Precision": "precision",
    "Recall": "recall",
    "F1Score": "f1_score",
    "FBetaScore": "fbeta_score",
    "Specificity": "specificity",
    "JaccardIndex": "jaccard_index",
    "StatScores": "stat_scores",
    "ConfusionMatrix": "confusion_matrix",
}
OTHERS = {
    "HammingDistance": "hamming_distance",
    "NegativePredictiveValue": "negative_predictive_value",
    "MatthewsCorrCoef": "matthews_corrcoef",
    "CohenKappa": "cohen_kappa",
    "ExactMatch": "exact_match",
}
SIZES = {"binary": {}, "multiclass": {"num_classes": 4}, "multilabel": {"num_labels": 3}}


def draw(task, extra=(), ignore_index=None, labels=False):
    shape = (40, 3, *extra) if task == "multilabel" else (40, *extra)
    classes = 4 if task == "multiclass" else 2
    target = torch.randint(classes, shape)
    scores = 2 * torch.randn((40, 4, *extra) if task == "multiclass" else shape, dtype=torch.float64)
    if ignore_index is not None:
        target[2:][torch.rand(shape)[2:] < 0.2] = ignore_index
    return torch.randint(classes, shape) if labels else scores, target


def nan_preds(preds, target):
    preds[0] = torch.nan if preds.is_floating_point() else 9
    return (preds, target), "`preds`"


def bad_target(preds, target):
    target[0] = 7
    return (preds, target), "`target`"


def row(name, task, *, form=False, extra=(), labels=False, spoil=nan_preds, launches=None, **options):
    """A row for the class that takes `task=`, or with `form` for its Binary*, Multiclass* or Multilabel* form."""
    options = {**SIZES[task], **({"beta": 2.0} if name == "FBetaScore" else {}), **options}
    samplewise = "multidim_average" in options
    return Row(
        getattr(tml.classification, task.capitalize() * form + name),
        options if form else {"task": task, **options},
        partial(draw, task, extra, options.get("ignore_index"), labels),
        partial(count_metric, name, task=task, **options),
        getattr(tml.functional, f"{task}_" * form + (FUNCTIONS | OTHERS)[name]),
        spoil=spoil,
        other={"ignore_index": 99},
        weighted=not samplewise,
        fixed_size=not samplewise,
        ordered=samplewise,
        logits=task != "multiclass" and not labels,
        note="labels" * labels,
        update_launches=10 if "top_k" in options else 4,
        call_launches=launches or (28 if task == "binary" else 40),
        triton_launches=triton_launches(name, options),
    )


def triton_launches(name, options):
    if name == "ExactMatch":
        return None
    if name in ("StatScores", "CohenKappa", "MatthewsCorrCoef") or "multidim_average" in options:
        return 36 if name == "MatthewsCorrCoef" else 22
    if name in ("ConfusionMatrix", "HammingDistance", "JaccardIndex") or options.get("average", "micro") is None:
        return 17 if name == "JaccardIndex" else 12
    return 6


def averaged(name, average):
    return {} if name == "ConfusionMatrix" else {"average": average}


ROWS = [
    *(row(name, "binary", form=True) for name in FUNCTIONS),
    *(row(name, "multiclass", form=True, **averaged(name, "macro")) for name in FUNCTIONS),
    *(row(name, "multilabel", form=True, spoil=bad_target, **averaged(name, "weighted")) for name in FUNCTIONS),
    *(
        row(name, "multiclass", extra=(2, 3), ignore_index=0, spoil=bad_target, **averaged(name, "micro"))
        for name in FUNCTIONS
    ),
    row("Accuracy", "multiclass", average="micro", top_k=2, ignore_index=-100, extra=(5,)),
    row("Precision", "multiclass", average=None, labels=True, ignore_index=255),
    row("Recall", "binary", threshold=0.25, ignore_index=-1, extra=(4,)),
    row("F1Score", "multilabel", average=None, ignore_index=-1, labels=True, extra=(2,)),
    row("F1Score", "multiclass", average="macro", multidim_average="samplewise", extra=(9,)),
    row("StatScores", "multilabel", average=None, multidim_average="samplewise", extra=(6,)),
    row("Accuracy", "binary", multidim_average="samplewise", extra=(6,)),
    row("ConfusionMatrix", "multiclass", normalize="true", rows="predicted"),
    row("ConfusionMatrix", "multilabel", normalize="pred"),
    row("ConfusionMatrix", "binary", normalize="all"),
    row("HammingDistance", "multilabel", form=True, average="macro"),
    row("NegativePredictiveValue", "multiclass", form=True, average="macro"),
    row("MatthewsCorrCoef", "binary", form=True, launches=44),
    row("MatthewsCorrCoef", "multiclass", extra=(2,), ignore_index=255, spoil=bad_target, launches=47),
    row("CohenKappa", "binary", launches=34),
    row("CohenKappa", "multiclass", form=True, weights="quadratic"),
    row("ExactMatch", "multiclass", form=True, extra=(2,), ignore_index=-100),
    row("ExactMatch", "multilabel", extra=(2,), spoil=bad_target),
]
