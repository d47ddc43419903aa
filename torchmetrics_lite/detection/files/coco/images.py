"""Which image of the ground truth each record means. Names decide wherever both sides have them."""

import numpy as np
import torch

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.coco.file_names import images_named, stem_of
from torchmetrics_lite.detection.files.coco.ids import Entry, Listing, references, reject_by_reference
from torchmetrics_lite.detection.files.coco.records import Records
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.inputs.image_ids import canonical_id
from torchmetrics_lite.detection.ops.boxes import box_convert
from torchmetrics_lite.kernels.boxes.box_tree import close_boxes
from torchmetrics_lite.kernels.boxes.candidates import Side

_UNKNOWN, _SEVERAL, _UNNAMED = -1, -2, -3  # in place of an image's place
_CAUSES = {
    _UNKNOWN: "is not among the images of the ground truth",
    _SEVERAL: 'fits the "file_name" of several images; give the id or the whole name',
    _UNNAMED: 'has no "file_name", and the other results number their images unlike the ground truth',
}


def true_places(truths: Records, images: Listing) -> np.ndarray:
    """The place [n] of each annotation's image among `images`. Those of other images are rejected."""
    wanted = [*map(Entry, truths.ids["image_id"])]
    return _checked(truths, wanted, truths["image_id"], _by_id(wanted, images))


def result_places(
    results: Records, images: Listing, own: Listing, truths: tuple[Records, np.ndarray] | None
) -> np.ndarray:
    """As `true_places`, for results whose file may have its `own` list of images.

    Given the `truths` and their places, the ids may be the names of files.
    """
    wanted, codes = references(results, "image_id", "file_name", own)
    places, names = _by_id(wanted, images), [image.name for image in images.values()]
    if any(names) and any(one.name for one in wanted):
        return _checked(results, wanted, codes, _by_name(wanted, places, names), named=True)
    if any(names) and truths is not None:
        as_names = np.array([*map(_only, images_named([one.id for one in wanted], names))], np.int64)
        places = as_names if _are_names(results, wanted, codes, places, as_names, truths) else places
    return _checked(results, wanted, codes, places)


def _by_id(wanted: list[Entry], images: Listing) -> np.ndarray:
    place_of = {key: place for place, key in enumerate(images)}
    return np.array([place_of.get(canonical_id(one.id), _UNKNOWN) for one in wanted], np.int64)


def _by_name(wanted: list[Entry], by_id: np.ndarray, names: list[str]) -> np.ndarray:
    """The id still decides between images that fit one name, unless it is just that name's stem."""
    places = by_id.copy()
    for code, (one, fitting) in enumerate(zip(wanted, images_named([one.name for one in wanted], names), strict=True)):
        listed = names[by_id[code]] if by_id[code] >= 0 else None
        settled = by_id[code] in fitting and canonical_id(one.id) != canonical_id(stem_of(one.name))
        if one.name and not (settled or listed == one.name or (listed == "" and not fitting)):
            places[code] = _only(fitting)
    if ((places >= 0) & (places != by_id)).any():
        places[[not one.name for one in wanted]] = _UNNAMED
    return places


def _only(places: list[int]) -> int:
    return places[0] if len(places) == 1 else _SEVERAL if places else _UNKNOWN


def _are_names(
    results: Records,
    wanted: list[Entry],
    codes: np.ndarray,
    as_ids: np.ndarray,
    as_names: np.ndarray,
    truths: tuple[Records, np.ndarray],
) -> bool:
    """Whether a file's ids are all names. The reading that knows more of them wins, or else the one that fits."""
    known_ids, known_names = (np.count_nonzero(places != _UNKNOWN) for places in (as_ids, as_names))
    torn = (as_ids >= 0) & (as_names >= 0) & (as_ids != as_names)
    if known_ids != known_names or not torn.any():
        return bool(known_names > known_ids)
    rows = torn[codes]
    ids_fit, names_fit = (_fit(results["bbox"][rows], places[codes[rows]], *truths) for places in (as_ids, as_names))
    telling = max(ids_fit, names_fit) > 0.1
    if telling and max(ids_fit, names_fit) > 2 * min(ids_fit, names_fit):
        return names_fit > ids_fit
    doubt = (
        f'{results.file}: "image_id" {shown(wanted[torn.argmax()].id)} is the id of one image and the stem of '
        'another\'s "file_name", and the results fit either reading'
    )
    remedy = 'To leave no doubt, give each result the "file_name" of its image'
    if telling and names_fit > ids_fit:
        raise ValueError(f"{doubt}. {remedy}")
    warn(f"{doubt}; they were read as ids. {remedy}")
    return False


def _fit(boxes: np.ndarray, places: np.ndarray, truths: Records, true_places: np.ndarray) -> float:
    """The mean, over the true boxes of the images at `places`, of their best IoU with `boxes`, if it reaches 0.5."""
    there = np.isin(true_places, places)
    found, true = (
        Side(
            box_convert(torch.from_numpy(xywh), "xywh", "xyxy"), torch.from_numpy(xywh[:, 2:].prod(1)), torch.tensor(at)
        )
        for xywh, at in ((boxes, places), (truths["bbox"][there], true_places[there]))
    )
    _, truth, iou = close_boxes(found.group.argsort(), found, true, torch.zeros_like(true.group, dtype=torch.bool), 0.5)
    return float(torch.zeros_like(true.area).scatter_reduce_(0, truth, iou, "amax").sum()) / max(len(true.area), 1)


def _checked(
    records: Records, wanted: list[Entry], codes: np.ndarray, places: np.ndarray, named: bool = False
) -> np.ndarray:
    """Each record's place, from those of the images that are `wanted`."""
    causes = {}
    for code in np.flatnonzero(places < 0).tolist():
        one, cause = wanted[code], _CAUSES[places[code]]
        causes[code] = f'"image_id" {shown(one.id)} {cause}'
        if named and one.name:
            remedy = '; to go by ids alone, leave the results\' "file_name" out' * int(places[code] == _UNKNOWN)
            causes[code] = f"the image {shown(one.name)} {cause}{remedy}"
    reject_by_reference(records, codes, causes)
    return places[codes]
