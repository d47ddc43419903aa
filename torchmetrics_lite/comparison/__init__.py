"""Where a model does well or badly, and whether it is better than another."""

from torchmetrics_lite.comparison.class_report import ClassificationReport, classification_report
from torchmetrics_lite.comparison.compare import Compare
from torchmetrics_lite.comparison.grouped import Grouped
from torchmetrics_lite.comparison.page import Picture, Section, Table
from torchmetrics_lite.comparison.reporting import report
from torchmetrics_lite.comparison.result import Comparison
from torchmetrics_lite.comparison.worst import Worst

__all__ = [
    "ClassificationReport",
    "Compare",
    "Comparison",
    "Grouped",
    "Picture",
    "Section",
    "Table",
    "Worst",
    "classification_report",
    "report",
]
