"""Classification metrics. Each takes `task=`, and has Binary*, Multiclass* and Multilabel* forms."""

from torchmetrics_lite.classification import theirs as _theirs  # noqa: F401
from torchmetrics_lite.classification.by_task import *
from torchmetrics_lite.classification.forms import *
from torchmetrics_lite.signatures.exports import export_classes as _export_classes

_export_classes(__name__)
