"""Regression errors, correlations, and distances between rows."""

from torchmetrics_lite.regression import theirs as _theirs  # noqa: F401
from torchmetrics_lite.regression.correlations import *
from torchmetrics_lite.regression.distances import *
from torchmetrics_lite.regression.divergence import *
from torchmetrics_lite.regression.errors import *
from torchmetrics_lite.regression.losses import *
from torchmetrics_lite.regression.relative import *
from torchmetrics_lite.signatures.exports import export_classes as _export_classes

_export_classes(__name__)
