"""What became of each detection and each true object, as a table."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.diagnosis.errors import KINDS, ErrorBreakdown
from torchmetrics_lite.detection.inputs.batches import Columns

_OUTCOMES = ("hit", "false_alarm", "ignored", "miss")
_HIT, _FALSE_ALARM, _IGNORED, _MISS = range(len(_OUTCOMES))


def table_of_matches(errors: ErrorBreakdown, columns: Columns, shown: Tensor, ids: list[Any]) -> dict[str, list[Any]]:
    """The table of `MeanAveragePrecision.matches`.

    `columns` are the `numbered` ones of the scene, and `shown` are the detections that the `errors` were found among.
    """
    outcomes = errors.outcomes
    counted, unfound = outcomes.rows, outcomes.unfound().nonzero()[:, 0]
    missed = outcomes.true_rows[unfound]

    def joined(of_detections: Tensor, of_misses: Tensor) -> Tensor:
        return torch.cat([of_detections[shown], of_misses[missed]])

    def judged(of_counted: Tensor, of_ignored: int, of_misses: Tensor) -> Tensor:
        return torch.cat([torch.full_like(shown, of_ignored).index_copy_(0, counted, of_counted), of_misses])

    kinds = torch.full_like(counted, -1)
    for code, kind in enumerate(KINDS[:-1]):
        kinds.masked_fill_(errors.of_kind[kind], code)
    true_numbers = torch.cat([columns["true_numbers"][outcomes.true_rows], shown.new_full((1,), -1)])
    coded = {
        "outcome": judged(torch.where(outcomes.right, _HIT, _FALSE_ALARM), _IGNORED, torch.full_like(missed, _MISS)),
        "error": judged(kinds, -1, torch.where(errors.of_kind["missed"][unfound], KINDS.index("missed"), -1)),
        "detection": torch.cat([columns["numbers"][shown], torch.full_like(missed, -1)]),
        "object": judged(true_numbers[outcomes.partner.where(outcomes.right, errors.aim)], -1, true_numbers[unfound]),
    }
    image, order = outcomes.scene.images[joined(columns["preds"], columns["target"])].sort(stable=True)
    boxed = len(columns["boxes"]) == len(columns["labels"]) and len(columns["true_boxes"]) == len(columns["target"])
    boxes = joined(columns["boxes"].double(), columns["true_boxes"].double())[order].tolist() if boxed else None
    numbers = [*range(max(int(coded[key].max()) + 1 for key in ("detection", "object")) if len(order) else 0)]
    return {
        "image": image.tolist(),
        "image_id": _looked_up(ids, image),
        "class": joined(columns["labels"], columns["true_labels"])[order].tolist(),
        "box": boxes or [None] * len(order),
        "score": _looked_up(columns["scores"][shown].tolist(), order.masked_fill(order >= len(shown), -1)),
        "outcome": _looked_up([*_OUTCOMES], coded["outcome"][order]),
        "error": _looked_up([*KINDS], coded["error"][order]),
        "detection": _looked_up(numbers, coded["detection"][order]),
        "object": _looked_up(numbers, coded["object"][order]),
    }


def _looked_up(values: list[Any], places: Tensor) -> list[Any]:
    """The values at those places, and None at -1."""
    return np.array([*values, None], dtype=object)[places.cpu().numpy()].tolist()
