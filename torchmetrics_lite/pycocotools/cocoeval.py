"""pycocotools' evaluator, under its name there."""

from torchmetrics_lite.detection.cocoeval import COCOeval, Params
from torchmetrics_lite.pycocotools import mask as maskUtils  # subclasses import it from here

__all__ = ["COCOeval", "Params", "maskUtils"]
