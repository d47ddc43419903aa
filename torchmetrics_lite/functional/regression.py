"""Errors, norms and distances as functions. They are differentiable, so they also serve as losses."""

from torchmetrics_lite import regression as classes
from torchmetrics_lite.functional._wrap import functions_of
from torchmetrics_lite.regression import norms
from torchmetrics_lite.regression.norms import *

_FUNCTIONS = functions_of(classes)
globals().update(_FUNCTIONS)
__all__ = sorted([*_FUNCTIONS, *norms.__all__])
