from functools import partial

import torchmetrics_lite as tml
from tests.classification.curve_reference import curve_metric
from tests.laws.rows_counts import SIZES, bad_target, draw, nan_preds
from tests.laws.table import Row

FUNCTIONS = {
    "PrecisionRecallCurve": "precision_recall_curve",
    "ROC": "roc",
    "AUROC": "auroc",
    "AveragePrecision": "average_precision",
}
OTHERS = {
    "PrecisionAtFixedRecall": "precision_at_fixed_recall",
    "RecallAtFixedPrecision": "recall_at_fixed_precision",
    "SensitivityAtSpecificity": "sensitivity_at_specificity",
    "SpecificityAtSensitivity": "specificity_at_sensitivity",
    "EER": "eer",
    "CalibrationError": "calibration_error",
}


def tied(task, extra, ignore_index):
    scores, target = draw(task, extra, ignore_index)
    scores[20:30] = scores[10:20]
    return scores, target


def row(name, task, *, form=False, extra=(), spoil=nan_preds, launches=None, **options):
    options = {**SIZES[task], **({"average": "macro"} if name[0] == "A" and task != "binary" else {}), **options}
    points = name in ("ROC", "PrecisionRecallCurve") and "thresholds" not in options
    areas = 90 if task == "multiclass" else 70 if "max_fpr" in options else 41 if task == "binary" else 50
    waits, binned = points or (name[0] != "A" and options.get("average") == "macro"), (launches or areas) - 10
    return Row(
        getattr(tml.classification, task.capitalize() * form + name),
        options if form else {"task": task, **options},
        partial(tied, task, extra, options.get("ignore_index")),
        partial(curve_metric, name, task=task, **options),
        getattr(tml.functional, f"{task}_" * form + (FUNCTIONS | OTHERS)[name]),
        spoil=spoil,
        other={"thresholds": 3} if "thresholds" in options else {"ignore_index": 99},
        fixed_size="thresholds" in options or name == "CalibrationError",
        logits=True,
        call_launches=launches or (60 * max(SIZES[task].values(), default=1) if points else areas),
        triton_launches=15 if name == "CalibrationError" else binned if "thresholds" in options and not waits else None,
        call_waits=waits,
    )


ROWS = [
    *(row(name, task, form=True) for name in FUNCTIONS for task in SIZES),
    *(row(name, task, thresholds=11, spoil=bad_target) for name in FUNCTIONS for task in SIZES),
    row("AUROC", "binary", max_fpr=0.3, ignore_index=-1, extra=(2,)),
    row("AUROC", "multiclass", average="weighted", ignore_index=0, extra=(3,)),
    row("AUROC", "multilabel", average=None, max_fpr=0.5, thresholds=[0.9, 0.05, 0.4], ignore_index=255, extra=(2,)),
    row("AveragePrecision", "multilabel", average="micro", ignore_index=-1),
    row("AveragePrecision", "multiclass", average=None, thresholds=[0.2, 0.3, 0.4], ignore_index=-100),
    row("ROC", "multiclass", average="micro"),
    row("ROC", "multiclass", average="macro", thresholds=11, launches=200),
    row("PrecisionRecallCurve", "multiclass", average="macro", thresholds=[0.1, 0.3, 0.6], launches=120),
    row("PrecisionAtFixedRecall", "binary", form=True, min_recall=0.6, ignore_index=-1, launches=75),
    row("RecallAtFixedPrecision", "multilabel", min_precision=0.55, thresholds=11, launches=60),
    row("SensitivityAtSpecificity", "multiclass", form=True, min_specificity=0.7, launches=120),
    row("SpecificityAtSensitivity", "binary", min_sensitivity=0.5, thresholds=11, launches=60),
    row("EER", "binary", form=True, launches=60),
    row("CalibrationError", "binary", form=True, n_bins=5, ignore_index=-1, extra=(2,), launches=60),
    row("CalibrationError", "multiclass", norm="l2", spoil=bad_target, launches=70),
]
