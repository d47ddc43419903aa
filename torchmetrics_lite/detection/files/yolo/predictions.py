"""The predictions.json of ultralytics and YOLOv5: COCO's results, with classes numbered in one of three ways."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import torch

from torchmetrics_lite.detection.files.coco.reader import read_coco
from torchmetrics_lite.detection.files.data_set import Images, Size
from torchmetrics_lite.detection.files.folders import Folder
from torchmetrics_lite.detection.files.json_text import parse_json, shown
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.files.yolo.lines import Truth
from torchmetrics_lite.detection.files.yolo.shapes import SHAPES, TO_SCORE_BOXES
from torchmetrics_lite.detection.inputs.image_ids import canonical_id
from torchmetrics_lite.detection.ops.boxes import box_convert, box_iou

_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_SAMPLE = 500  # of images, in which the numberings are held against the labels


class Predictions:
    """One such file. Its first record shows what all are."""

    in_pixels = True

    def __init__(self, reading: Reading, path: str, truth: Truth) -> None:
        self.reading, self.path, self.listed = reading, path, truth.labels.listed
        text, self.first = reading.text(path), {}
        with suppress(ValueError, RecursionError):  # COCO's reader says what is wrong
            self.first = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        self.source: Any = path
        categories = self.first.get("categories")
        if isinstance(records := self.first.get("annotations"), list):  # a whole COCO file
            self.first = next((record for record in records if isinstance(record, dict)), {})
        elif "poly" in self.first and isinstance(records := parse_json(text, path), list):  # rotated boxes
            self.source = [
                {**one, "segmentation": [one.get("poly")]} if isinstance(one, dict) else one for one in records
            ]
        self.named = bool(self.listed.names and (categories or self.first.get("category_name")))
        masked = self.first.get("segmentation") or self.first.get("poly")
        self.boxed = bool(self.first.get("bbox")) or not masked
        self.iou_type = "keypoints" if self.first.get("keypoints") else "segm" if masked else "bbox"

    def pair(self, pictures: Folder | None) -> Collection[str]:
        return ()  # COCO's reader refuses an unknown image

    def read(
        self, images: Mapping[str, str], sizes: Mapping[str, Size], target: Images, iou_type: str, box_format: str
    ) -> Images:
        if iou_type not in ("bbox", self.iou_type) and self.first:
            raise ValueError(f"{self.path}: has no {SHAPES[iou_type]}; {TO_SCORE_BOXES}")
        entries = [
            {"id": name, "file_name": name, "height": sizes[stem][0], "width": sizes[stem][1]}
            for stem, name in images.items()
        ]
        truth = {"images": entries, "annotations": []}
        if self.named:
            truth["categories"] = [{"id": label, "name": name} for label, name in self.listed.names.items()]
        options = {name: getattr(self.reading, name) for name in ("skip_invalid", "encoding", "progress")}
        data = read_coco(truth, self.source, iou_type=iou_type, box_format=box_format, **options)
        by_image = dict(zip(data.image_names, data.preds, strict=True))
        preds = [by_image[name] for name in images.values()]
        if not self.named:
            label_of = self._numbering([*data.class_ids.values()], preds, target, box_format)
            for image in preds:
                image["labels"] = image["labels"].new_tensor([label_of[one] for one in image["labels"].tolist()])
        return preds

    def _numbering(self, written: Collection[Any], preds: Images, target: Images, box_format: str) -> dict[int, int]:
        """The label of each "category_id". The ids rule numberings out, and the labels' boxes choose among the rest."""
        listed, ids = self.listed, [number for number in map(canonical_id, written) if isinstance(number, int)]
        numberings = {"from 1": {n: n - 1 for n in ids}, "from 0": {n: n for n in ids}}
        if len(listed.names) in (0, len(_COCO_IDS)) and {*ids} <= {*_COCO_IDS}:
            numberings["as COCO's 91"] = {n: _COCO_IDS.index(n) for n in ids}
        fitting = {
            name: labels
            for name, labels in numberings.items()
            if all(label in listed.names if listed.names else label >= 0 for label in labels.values())
        }
        if not fitting or len(ids) < len(written):
            raise ValueError(
                f'{self.path}: "category_id" must number the classes from 0 or from 1, but is {shown([*written])}; '
                "check that the model has the classes of the labels"
            )
        seen = _seen_as(preds, target, box_format) if len(fitting) > 1 else Counter()
        right = {name: sum(seen[label, n] for n, label in labels.items()) for name, labels in fitting.items()}
        # Every ultralytics that writes "file_name" counts from 1, so more than a few boxes must speak against that.
        if "file_name" in self.first and "from 1" in right and right.get("from 0", 0) <= 3 * right["from 1"] + 2:
            fitting = {name: labels for name, labels in fitting.items() if name != "from 0"}
        best = max(fitting, key=right.__getitem__)
        for name, labels in fitting.items():
            only_best = sum(seen[label, n] for n, label in fitting[best].items() if labels[n] != label)
            only_other = only_best - right[best] + right[name]
            if only_other and only_best <= 3 * only_other:
                raise ValueError(
                    f'{self.path}: "category_id" may number the classes {best} or {name}, and the boxes fit either; '
                    "give the classes with --names FILE or names=, or the folder that save_txt=True writes"
                )
        return fitting[best]


def _seen_as(preds: Images, target: Images, box_format: str) -> Counter[tuple[int, int]]:
    """How often the best detection on a true box of each label has each id."""
    seen: Counter[tuple[int, int]] = Counter()
    pairs = [
        (found, true) for found, true in zip(preds, target, strict=True) if len(found["labels"]) * len(true["labels"])
    ]
    for found, true in pairs[:: len(pairs) // _SAMPLE + 1]:
        ours, theirs = (box_convert(boxes, box_format, "xyxy") for boxes in (true["boxes"][:100], found["boxes"]))
        scores, rows = torch.where(box_iou(ours, theirs) >= 0.5, found["scores"], -torch.inf).max(1)
        met = scores > -torch.inf
        seen.update(zip(true["labels"][:100][met].tolist(), found["labels"][rows[met]].tolist(), strict=True))
    return seen
