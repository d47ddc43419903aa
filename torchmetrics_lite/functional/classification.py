"""Each classification metric as a function: `f(preds, target, *options, sample_weight=None)`."""

from torchmetrics_lite import classification as classes
from torchmetrics_lite.functional._wrap import functions_of

_FUNCTIONS = functions_of(classes)
globals().update(_FUNCTIONS)
__all__ = sorted(_FUNCTIONS)
