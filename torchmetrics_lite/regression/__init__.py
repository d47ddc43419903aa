"""Regression errors, correlations, and distances between rows."""

from torchmetrics_lite.exports import export_classes as _export_classes
from torchmetrics_lite.regression.distances import *
from torchmetrics_lite.regression.errors import *

_export_classes(__name__)
