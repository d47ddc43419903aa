"""How a batch of scores with labels is read and screened."""

from typing import NamedTuple

from torch import Tensor

from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.screening import Screen


class Scoring(NamedTuple):
    """A task's options. Its scores are *folded*: `[N]` if it is binary, and else `[N, columns]`."""

    task: str
    ignore_index: int | None
    from_logits: bool | None

    @property
    def readings(self) -> tuple[bool, ...]:
        """For each reading of the scores that is still open, whether it takes them as logits."""
        return (False, True) if self.from_logits is None else (self.from_logits,)


def screen_scores(
    scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring, constants: Constants
) -> tuple[Screen, Tensor, Tensor | None, Tensor | None]:
    """A screen that has seen a folded batch, the target as int64, the wide weights and the part "logits"."""
    screen, multiclass = Screen(constants), scoring.task == "multiclass"
    weight = screen.weights(weight)
    target = screen.labels("bad_target", target, scores.shape[1] if multiclass else 2, scoring.ignore_index)
    return screen, target, weight, screen.scores(scores, scoring.from_logits, 1 if multiclass else None)
