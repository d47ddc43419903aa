"""What a report shows of a detector beyond its figures: its errors, and the images that have most of them."""

import math
from typing import Any

from torchmetrics_lite.comparison.page import Picture, Section, Table
from torchmetrics_lite.detection.diagnosis.errors import KINDS
from torchmetrics_lite.detection.evaluation.scene import Labels, class_names

_MEANINGS = {
    "class": "on an object, but with another class",
    "location": "the right class, but too loose a fit",
    "both": "a loose fit, and another class",
    "duplicate": "on an object that is found already",
    "background": "on no object",
    "missed": "an object with no detection on it",
}
_COLUMNS = {"objects": "objects", "detections": "detections", "best_f1": "best F1", "best_score_threshold": "at score"}


def columns_by_class(metric: Any) -> dict[str, dict[int, Any]]:
    """Each class's counts, and its best F1 with the score threshold, by class id."""
    found = metric.score_thresholds()
    classes = found["classes"].tolist()
    return {name: dict(zip(classes, found[f"{key}_per_class"].tolist(), strict=True)) for key, name in _COLUMNS.items()}


def sections_of(metric: Any, labels: Labels, front: str = "") -> list[Section]:
    """The errors, the confusions and the worst images of a `MeanAveragePrecision`, with `front` before each title."""
    errors, thresholds = metric.errors(), metric.score_thresholds()
    kinds = [[kind, _MEANINGS[kind], int(errors[f"{kind}_count"]), _share(float(errors[kind]))] for kind in KINDS]
    plots = [Picture(metric.plot_errors(errors)[0]), Picture(metric.plot_f1(labels=labels)[0])]

    names = dict(zip(thresholds["classes"].tolist(), class_names(thresholds["classes"], labels), strict=True))
    confused = [[names[one["true"]], names[one["detected"]], one["count"]] for one in metric.confusions()]

    best = float(thresholds["best_score_threshold"])
    scope = (
        "Detections of every score count."
        if math.isnan(best)
        else f"Scores from {best:.3g} count, as F1 is best there."
    )
    worst = metric.worst_images(score_threshold=-math.inf if math.isnan(best) else best)
    images = [[_name(one), one["found"], one["missed"], one["false_alarms"]] for one in worst]
    sections: dict[str, list[Any]] = {
        "Errors": [Table(["Error", "Meaning", "Count", "AP50 gained by mending it"], kinds), *plots],
        "Commonest confusions": [Table(["True class", "Taken for", "Objects"], confused)] if confused else [],
        "Worst images": [scope, Table(["Image", "Hits", "Misses", "False alarms"], images)] if images else [],
    }
    return [Section(front + title, blocks) for title, blocks in sections.items()]


def _share(gain: float) -> Any:
    return None if math.isnan(gain) else (f"{gain:.4f}", gain)


def _name(image: dict[str, Any]) -> str:
    """The command knows its file's name. Without that or an id, it goes by its place in order of arrival."""
    return str(image.get("name", f"#{image['index']}" if image["image_id"] is None else image["image_id"]))
