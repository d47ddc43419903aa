"""Reading detections and ground truth from files: COCO's JSON, Pascal VOC's XML and YOLO's text."""

from torchmetrics_lite.detection.files.coco.reader import load_coco, read_coco
from torchmetrics_lite.detection.files.data_set import DataSet
from torchmetrics_lite.detection.files.text import MAX_BYTES
from torchmetrics_lite.detection.files.voc.reader import load_voc, read_voc
from torchmetrics_lite.detection.files.yolo.reader import load_yolo, read_yolo

__all__ = ["MAX_BYTES", "DataSet", "load_coco", "load_voc", "load_yolo", "read_coco", "read_voc", "read_yolo"]
