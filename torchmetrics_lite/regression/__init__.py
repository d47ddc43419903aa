"""Regression errors, correlations, and distances between rows."""

from torchmetrics_lite.exports import export_classes as _export_classes
from torchmetrics_lite.regression.correlations import *
from torchmetrics_lite.regression.distances import *
from torchmetrics_lite.regression.divergence import *
from torchmetrics_lite.regression.errors import *
from torchmetrics_lite.regression.losses import *
from torchmetrics_lite.regression.relative import *

_export_classes(__name__)
