"""The overlap of predicted and true regions."""

from torchmetrics_lite.exports import export_classes as _export_classes
from torchmetrics_lite.segmentation.scores import *

_export_classes(__name__)
