"""Where a model does well or badly, and whether it is better than another."""

from torchmetrics_lite.comparison.compare import Compare
from torchmetrics_lite.comparison.result import Comparison

__all__ = ["Compare", "Comparison"]
