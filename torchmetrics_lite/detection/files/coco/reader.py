"""From COCO's two files, or their parsed content, to a data set."""

from collections.abc import Sequence

import numpy as np

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.coco.ids import Listing, image_places, list_of_ids, read_listing
from torchmetrics_lite.detection.files.coco.lists import SHAPES, Source, is_coco_object, read_ground_truth, read_results
from torchmetrics_lite.detection.files.coco.records import Records
from torchmetrics_lite.detection.files.coco.shapes import keypoint_count, mask_sizes, result_columns, true_columns
from torchmetrics_lite.detection.files.data_set import DataSet, Id, Images, fit_int64, ordered, per_image
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.inputs.batches import canonical_id
from torchmetrics_lite.detection.ops.boxes import FORMATS
from torchmetrics_lite.tensors.inputs import one_of


def load_coco(
    ground_truth: Source,
    detections: Source,
    *,
    box_format: str = "xyxy",
    iou_type: str | Sequence[str] = "bbox",
    skip_invalid: bool = False,
    encoding: str | None = None,
) -> tuple[Images, Images]:
    """Read COCO's `ground_truth` and `detections` as the metrics' `(preds, target)`.

    Each is a path, parsed JSON, or a `COCO` object of pycocotools or its like. There is one entry for each image of the
    ground truth, by rising id, with float64 boxes [n, 4] in `box_format`. The metric's `iou_type` adds "masks" for
    "segm", and "keypoints" [n, k, 3] for "keypoints".

    A bad record raises a ValueError that names the file, the record and the cause, or with `skip_invalid` is left out
    with a warning. Give the `encoding` of files that are not Unicode.

    >>> box = {"image_id": 7, "category_id": 1, "bbox": [10, 10, 20, 20]}
    >>> preds, target = load_coco({"images": [{"id": 7}], "annotations": [box]}, [{**box, "score": 0.9}])
    >>> target[0]["image_id"], preds[0]["boxes"].tolist()
    (7, [[10.0, 10.0, 30.0, 30.0]])
    """
    data = read_coco(
        ground_truth, detections, box_format=box_format, iou_type=iou_type, skip_invalid=skip_invalid, encoding=encoding
    )
    return data.preds, data.target


def read_coco(
    ground_truth: Source,
    detections: Source,
    *,
    box_format: str = "xyxy",
    iou_type: str | Sequence[str] = "bbox",
    skip_invalid: bool = False,
    encoding: str | None = None,
    progress: bool = False,
) -> DataSet:
    """As `load_coco`, with the names of the classes and the images. `progress` shows a bar on a terminal."""
    formats, iou_types = ("xywh", one_of("box_format", box_format, FORMATS)), _iou_types(iou_type)
    with Reading(skip_invalid, encoding, progress) as reading:
        truths, data = read_ground_truth(reading, ground_truth, iou_types)
        if "images" in data:
            images = read_listing(truths, "images", data["images"], "file_name")
        else:
            images = list_of_ids(truths.ids["image_id"])
        categories = read_listing(truths, "categories", data.get("categories") or [], "name")
        if any(isinstance(image, dict) and "neg_category_ids" in image for image in data.get("images", [])[:1]):
            warn(f"{truths.file}: LVIS's lists of negative and incomplete categories are not used; COCO's rules apply")
        results = read_results(reading, detections, iou_types)

        true_places = image_places(truths, images, by_name_too=False)
        places = image_places(results, images, by_name_too=not is_coco_object(detections))
        sizes = [image.size for image in images.values()]
        true_sizes, found_sizes = mask_sizes(sizes, (truths, true_places), (results, places))
        points = keypoint_count(truths, results)
        true = true_columns(truths, true_sizes, points)
        found = result_columns(results, found_sizes, points, iou_types)

        classes = categories or list_of_ids([*_classes_used(results), *_classes_used(truths)])
        numbered = fit_int64(classes)
        label_of = {key: int(key) if numbered else place for place, key in enumerate(classes)}
        sides, unfiltered = [], None
        for records, columns, where in ((truths, true, true_places), (results, found, places)):
            labels, listed = _labels(records, label_of)
            columns = {"boxes": columns["boxes"], "labels": labels, **columns}
            sides.append(per_image(columns, np.where(records.valid & listed, where, -1), len(images), formats))
            if records is results and numbered and not listed.all():
                unfiltered = per_image(columns, np.where(records.valid, where, -1), len(images), formats)
    target, preds = sides
    if fit_int64(images):  # otherwise the order of the list breaks ties, as the ids would
        for image, image_id in zip(target, images, strict=True):
            image["image_id"] = image_id
    return DataSet(
        preds,
        target,
        names=dict(zip(label_of.values(), _names(classes), strict=True)),
        class_ids={label_of[key]: entry.id for key, entry in classes.items()},
        image_ids=[image.id for image in images.values()],
        image_names=_names(images),
        sizes=sizes,
        unfiltered_preds=unfiltered,
    )


def _iou_types(iou_type: str | Sequence[str]) -> set[str]:
    given = iou_type if isinstance(iou_type, tuple | list) and iou_type else [iou_type]
    iou_types = {str(one_of("iou_type", name, SHAPES)) for name in given}
    if {"segm", "keypoints"} <= iou_types:
        raise ValueError('`iou_type` cannot have both "segm" and "keypoints"; read the files once for each.')
    return iou_types


def _classes_used(records: Records) -> list[Id]:
    return [records.ids["category_id"][place] for place in np.unique(records["category_id"][records.valid])]


def _labels(records: Records, label_of: dict[Id, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each record's label [n], and whether its class is listed [n]. If not, a number is its own label."""
    written, codes = records.ids["category_id"], records["category_id"]
    keys = [*map(canonical_id, written)]
    listed = np.array([key in label_of for key in keys], bool)[codes]
    if (unlisted := codes[records.valid & ~listed]).size:
        warn(
            f"{records.file}: left out {unlisted.size} of {codes.size} boxes, whose category_id "
            f'({shown(ordered({keys[code] for code in np.unique(unlisted)}))}) is not among the "categories" of the '
            "ground truth; check that both files number the classes alike"
        )
    labels = [label_of.get(key, key if fit_int64([key]) else -1) for key in keys]
    return np.array(labels, np.int64)[codes], listed


def _names(listing: Listing) -> list[str]:
    return [entry.name or str(key) for key, entry in listing.items()]
