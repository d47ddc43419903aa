"""What all drawings need."""

from typing import Any

import numpy as np
import torch

from torchmetrics_lite._optional import require

__all__ = ["as_array", "as_text", "canvas"]


def canvas(ax: Any, size: tuple[float, float], rows: int = 1, columns: int = 1) -> tuple[Any, Any]:
    """The figure and axes to draw on: the given axes, or new ones of that size in inches."""
    if ax is not None:
        return np.ravel(ax)[0].figure, ax
    return require("matplotlib.pyplot", "plot").subplots(rows, columns, figsize=size, layout="constrained")


def as_array(values: Any) -> np.ndarray:
    if not torch.is_tensor(values):
        return np.asarray(values)
    values = values.detach().cpu()
    return (values.double() if values.is_floating_point() else values).numpy(force=True)


def as_text(label: Any, limit: int = 40) -> str:
    """A user's label on one line, shortened in the middle, and never read as mathematics."""
    text = " ".join(str(label.item() if torch.is_tensor(label) else label).split())
    if len(text) > limit:
        text = f"{text[: limit - limit // 3 - 1]}…{text[-(limit // 3) :]}"
    return text.replace("$", r"\$")
