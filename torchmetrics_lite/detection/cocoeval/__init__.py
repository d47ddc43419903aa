"""`COCOeval` and `CocoEvaluator`, for code that was written for pycocotools.

`evaluate` matches all images at once, and makes pycocotools' dicts from the result only if they are read. Code that
calls or replaces one of its inner steps works on those dicts, an image and a class at a time, with the same kernels.
"""

from torchmetrics_lite.detection.cocoeval.batches import CocoEvaluator
from torchmetrics_lite.detection.cocoeval.evaluator import COCOeval
from torchmetrics_lite.detection.cocoeval.params import Params

__all__ = ["COCOeval", "CocoEvaluator", "Params"]
