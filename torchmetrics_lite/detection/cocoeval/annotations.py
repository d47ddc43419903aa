"""`_gts` and `_dts`: the annotations of each image and class, with all that the inner steps read of them."""

import os
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from torchmetrics_lite.detection.cocoeval.params import KINDS, Params
from torchmetrics_lite.detection.cocoeval.sources import ids_of, looked_at
from torchmetrics_lite.detection.files import read_coco
from torchmetrics_lite.detection.files.coco.lists import is_coco_object
from torchmetrics_lite.detection.files.coco.records import is_absent
from torchmetrics_lite.detection.files.coco.scanning import JsonFile
from torchmetrics_lite.detection.files.data_set import Images
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.inputs.image_ids import canonical_id

Annotation = dict[str, Any]
Grouped = defaultdict[tuple[Any, Any], list[Annotation]]  # by the ids of the image and of the class


def grouped(truth: Any, results: Any, params: Params, skip_invalid: bool) -> list[Grouped]:
    """The detections and the true objects, checked and joined as `compare` does it.

    As in pycocotools they are the `COCO` objects' own dicts, which get run-length masks and an "ignore".
    """
    kind = params.iouType if params.iouType in KINDS else "bbox"  # a subclass may have a kind of its own
    if isinstance(results, str | os.PathLike):
        results = JsonFile(Reading(), results).parse()
    truth, results = looked_at(truth, results, params, as_dicts=True)
    upright = SimpleNamespace(dataset=_upright(results.dataset)) if is_coco_object(results) else results
    data = read_coco(_upright(truth), upright, box_format="xywh", iou_type=kind, skip_invalid=skip_invalid)

    image_keys, class_keys = ({canonical_id(key): key for key in ids} for ids in (params.imgIds, params.catIds))
    image_ids = [image_keys.get(canonical_id(key)) for key in data.image_ids]
    class_ids = {label: class_keys.get(canonical_id(key)) for label, key in data.class_ids.items()}
    sides: list[Grouped] = []
    for source, images, origin in zip((results, truth), (data.preds, data.target), data.origins, strict=True):
        listed = _listed(source, origin.section)
        records = [listed[place] for place in origin.places[origin.rows()].tolist()]
        if source is results and not is_coco_object(results):
            records = [{**record, "area": None} for record in records]  # `loadRes` would replace it
        _fill(records, "id", partial(ids_of, origin), is_absent)
        _complete(records, images, kind)
        if source is truth:
            for record in records:
                record["ignore"] = (kind == "keypoints" and float(record["num_keypoints"]) == 0) or record["iscrowd"]
        labels = [image["labels"].tolist() for image in images]
        keys = [(key, class_ids[label]) for key, own in zip(image_ids, labels, strict=True) for label in own]
        sides.append(defaultdict(list))
        for key, record in zip(keys, records, strict=True):
            if key[0] is not None and key[1] is not None:
                sides[-1][key].append(record)
    return sides


def _listed(source: Any, section: str) -> list[Annotation]:
    data = source.dataset if is_coco_object(source) else source
    return data if isinstance(data, list) else data.get(section, [data])


def _upright(data: dict[str, Any]) -> dict[str, Any]:
    """The data with only the size of each rotated box, which a subclass's own `computeIoU` may understand."""
    records = [
        {**record, "bbox": [0, 0, *box[2:4]]}
        if isinstance(box := record.get("bbox"), list | tuple | np.ndarray) and len(box) > 4
        else record
        for record in data.get("annotations", ())
    ]
    return {**data, "annotations": records}


def _complete(records: list[Annotation], images: Images, kind: str) -> None:
    """Give the records what the reader has derived for them."""

    def joined(values: Callable[[dict[str, Any]], Any]) -> Callable[[], list[Any]]:
        return lambda: [*chain.from_iterable(values(image).tolist() for image in images)]

    _fill(records, "iscrowd", joined(lambda image: image.get("iscrowd", torch.zeros_like(image["labels"]))))
    _fill(records, "area", joined(lambda image: _areas(image, kind)))
    _fill(records, "bbox", joined(lambda image: image["boxes"]))
    if kind == "segm":
        masks = (mask for image in images for mask in image["masks"].records())
        _fill(records, "segmentation", lambda: [*masks], _is_uncompressed)
    if images and "scores" in images[0]:
        _fill(records, "score", joined(lambda image: image["scores"]))
    elif kind == "keypoints":
        _fill(records, "keypoints", joined(lambda image: image["keypoints"].flatten(1)))
        _fill(records, "num_keypoints", joined(lambda image: (image["keypoints"][..., 2] > 0).sum(1)))


def _areas(image: dict[str, Any], kind: str) -> Any:
    if "area" in image:
        return image["area"]
    if kind == "keypoints":
        points = image["keypoints"][..., :2]
        return (points.amax(1) - points.amin(1)).prod(1)
    return image["masks"].areas if kind == "segm" else image["boxes"][:, 2:].prod(1)


def _is_no_number(value: Any) -> bool:
    return is_absent(value) or isinstance(value, str)


def _is_uncompressed(mask: Any) -> bool:
    return not (isinstance(mask, dict) and isinstance(mask["counts"], str | bytes))


def _fill(
    records: list[Annotation], key: str, derive: Callable[[], list[Any]], lacks: Callable[[Any], bool] = _is_no_number
) -> None:
    """Set a field in the records that lack it in the form that pycocotools needs."""
    lacking = [row for row, record in enumerate(records) if lacks(record.get(key))]
    values = derive() if lacking else []
    for row in lacking:
        records[row][key] = values[row]
