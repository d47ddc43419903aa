"""torchmetrics' public helpers, under its path."""

from torchmetrics_lite.compat import utilities as _utilities
from torchmetrics_lite.compat.utilities import *  # noqa: F403

__all__: list[str] = []
__all__ += _utilities.__all__
