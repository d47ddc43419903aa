"""Refusing LVIS's files wherever COCO's rules would give another value than its own."""

from collections import Counter, defaultdict
from typing import Any

from torchmetrics_lite.detection.files.data_set import DataSet
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.inputs.image_ids import canonical_id

_ABSENT, _INCOMPLETE = "neg_category_ids", "not_exhaustive_category_ids"
_MOST_OF_AN_IMAGE, _MOST_OF_A_CLASS = 300, 100  # the detections that LVIS counts, and that COCO does


def check_for_lvis(file: str, images: list[Any], data: DataSet) -> None:
    """LVIS counts a false alarm only where its class is known to be absent, or is annotated in full.

    Without detections the targets are read for use with others, and so every class must be known in every image.
    """
    lists: dict[Any, dict[str, Any]] = defaultdict(dict)
    for image in images:
        if isinstance(image, dict) and "id" in image and (_ABSENT in image or _INCOMPLETE in image):
            lists[canonical_id(image["id"])] = image
    if not lists:
        return
    any_found = any(len(found["labels"]) for found in data.preds)
    for image_id, found, true in zip(data.image_ids, data.preds, data.target, strict=True):
        own = lists[canonical_id(image_id)]
        absent, incomplete = ({*map(canonical_id, own.get(key) or ())} for key in (_ABSENT, _INCOMPLETE))
        counts, present = Counter(found["labels"].tolist() if any_found else [*data.names]), {*true["labels"].tolist()}
        for label, count in counts.items():
            key = canonical_id(data.class_ids[label])
            if key in incomplete or not (key in absent or label in present):
                cause = f"the class {shown(data.names[label])} is not annotated in full, so LVIS counts no false alarm"
            elif any_found and (count > _MOST_OF_A_CLASS or len(found["labels"]) > _MOST_OF_AN_IMAGE):
                cause = "there are so many detections that LVIS's limit and COCO's keep different ones"
            else:
                continue
            raise ValueError(
                f"{file} is in LVIS's format, whose rules are not supported, and COCO's would give a wrong value: in "
                f"the image {shown(image_id)}, {cause}. Evaluate it with LVIS's own tools or, for COCO's rules, remove "
                f'"{_ABSENT}" and "{_INCOMPLETE}" from its images'
            )
