"""pycocotools' evaluator, under its name there."""

from torchmetrics_lite.detection.cocoeval import COCOeval, Params

__all__ = ["COCOeval", "Params"]
