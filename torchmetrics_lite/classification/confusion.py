"""The confusion matrix."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.classification.counts import counts_for
from torchmetrics_lite.classification.tables import confusion_of
from torchmetrics_lite.classification.task import Task, TaskMetric, task_options
from torchmetrics_lite.core.notices import Gaps, empty_line, listed
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.tensors.arithmetic import divide
from torchmetrics_lite.tensors.inputs import one_of

__all__ = ["ConfusionMatrix"]

Normalize = Literal["true", "pred", "all", "none"] | None

_OVER: dict[Normalize, tuple[int, ...]] = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}


class ConfusionMatrix(TaskMetric):
    """Counts of each true class against each predicted one.

    Returns:
        `[2, 2]`, `[classes, classes]` or `[labels, 2, 2]`.

    Args:
        normalize: divide by the total of each "true" class, each "pred"icted class, or "all". A total of 0 gives 0,
            with a warning.
        rows: "true", as in scikit-learn, or "predicted" for the transpose.

    >>> ConfusionMatrix(task="binary")([0, 1, 1], [0, 0, 1])
    tensor([[1, 1],
            [0, 1]])
    """

    _forms = {
        "binary": "threshold ignore_index normalize validate_args",
        "multiclass": "num_classes | ignore_index normalize validate_args",
        "multilabel": "num_labels | threshold ignore_index normalize validate_args",
    }
    _function_order = {
        "binary": "threshold normalize",
        "multiclass": "num_classes normalize",
        "multilabel": "num_labels threshold normalize",
    }

    def __init__(
        self,
        task: Task,
        threshold: float = 0.5,
        num_classes: int | None = None,
        num_labels: int | None = None,
        normalize: Normalize = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        *,
        rows: Literal["true", "predicted"] = "true",
        from_logits: bool | None = None,
        **kwargs: Unpack[MetricOptions],
    ) -> None:
        options = task_options(task, num_classes, num_labels, ignore_index, validate_args, from_logits)
        super().__init__(counts_for(options, threshold, matrix=True), **kwargs)
        self.normalize = one_of("normalize", normalize, ("true", "pred", "all", "none", None))
        self.rows = one_of("rows", rows, ("true", "predicted"))

    def formula(self, statistic: Totals) -> Tensor:
        matrix = confusion_of(statistic)
        if self.normalize not in (None, "none"):
            matrix = divide(matrix, matrix.sum(_OVER[self.normalize], keepdim=True), 0)
        return matrix.mT.contiguous() if self.rows == "predicted" else matrix

    def _gaps(self, totals: Totals, value: Any) -> Gaps:
        if self.normalize in (None, "none"):
            return {}
        lines = confusion_of(totals).sum(_OVER[self.normalize])
        empty = [place for place in (lines == 0).nonzero().tolist() if place != [totals.ignored_class]]
        if not empty:
            return {}
        if self.normalize == "all":
            cause, line = "no sample counts", "matrix"
        else:
            cause = f"no sample {'is of' if self.normalize == 'true' else 'is predicted as'} "
            cause += listed("class", sorted({place[-1] for place in empty}))
            line = "row" if (self.normalize == "true") == (self.rows == "true") else "column"
        if totals.task == "multilabel":
            cause += " for " + listed("label", sorted({place[0] for place in empty}))
        return {"empty": empty_line(cause, line)}

    def plot(
        self,
        val: Tensor | None = None,
        ax: Any = None,
        add_text: bool = True,
        labels: Sequence[Any] | None = None,
        cmap: Any = None,
    ) -> tuple[Any, Any]:
        """Draw the matrix, with `labels` as the names of the classes or labels. Returns the figure and the axes."""
        from torchmetrics_lite.plots.confusion import plot_confusion

        matrix = self.compute() if val is None else val
        return plot_confusion(matrix, labels, ax=ax, rows=self.rows, add_text=add_text, cmap=cmap)
