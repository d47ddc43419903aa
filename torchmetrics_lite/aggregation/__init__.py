"""The mean, sum, least and greatest of a stream of values, such as a running loss."""

from torchmetrics_lite.aggregation import theirs as _theirs  # noqa: F401
from torchmetrics_lite.aggregation.base import *
from torchmetrics_lite.aggregation.metrics import *
from torchmetrics_lite.signatures.exports import export_classes as _export_classes

_export_classes(__name__)
