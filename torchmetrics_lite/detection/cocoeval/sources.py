"""From `cocoGt` and `cocoDt` to the scene of the images and the classes that `params` asks for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import is_
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.core.tally import totals_of
from torchmetrics_lite.detection.cocoeval.params import KINDS, Params, sigmas_of
from torchmetrics_lite.detection.evaluation.scene import Objects, Scene
from torchmetrics_lite.detection.files import read_coco
from torchmetrics_lite.detection.files.coco.ids import NAME_KEYS
from torchmetrics_lite.detection.files.coco.lists import NAMES, is_coco_object, unparsed
from torchmetrics_lite.detection.files.data_set import Origin
from torchmetrics_lite.detection.inputs.image_ids import canonical_id
from torchmetrics_lite.detection.statistic import faults_of, scene_of
from torchmetrics_lite.detection.stored_overlaps import statistic_for
from torchmetrics_lite.tensors.inputs import one_of

Rows = Tensor | slice

_QUERIES = ("getAnnIds", "loadAnns")  # by which pycocotools finds the annotations


@dataclass(frozen=True)
class Compared:
    """A scene, with the ids of its images and classes, and the records that its detections and true objects were."""

    scene: Scene
    image_ids: Sequence[Any]
    class_ids: Sequence[Any]
    origins: Sequence[Origin]
    measure: tuple[Any, ...]  # its `measure_of`
    rows: Sequence[Rows] = (slice(None), slice(None))  # which of the objects of each origin the scene has

    def chosen(self, params: Params) -> "Compared":
        """With the images and the classes of `params`, in that order, which decides ties."""
        if measure_of(params) != self.measure:
            raise ValueError("`iouType` and `kpt_oks_sigmas` must be set before a CocoEvaluator's first update.")
        images, classes = places_among(self.image_ids, params.imgIds), places_among(self.class_ids, params.catIds)
        found, true = (
            replace(side, image=images.index_select(0, side.image), label=classes.index_select(0, side.label))
            for side in (self.scene.found, self.scene.true)
        )
        listed = (torch.arange(len(ids), device="cpu") for ids in (params.catIds, params.imgIds))
        scene = replace(self.scene, found=found, true=true, classes=next(listed), images=next(listed))
        rows = self.rows
        if not (params.useCats and (classes >= 0).all() and (images.diff(prepend=images.new_full((1,), -1)) > 0).all()):
            rows = [_in_order(side, params) for side in (found, true)]
            scene = scene.keeping(*rows)
        if not params.useCats:
            scene = replace(scene.pooled(), classes=classes.new_zeros(1))
        return replace(self, scene=scene, image_ids=params.imgIds, class_ids=params.catIds, rows=rows)

    def annotation_ids(self) -> list[list[Any]]:
        """The "id" of each detection, and of each true object."""
        return [ids_of(origin, rows) for origin, rows in zip(self.origins, self.rows, strict=True)]


def compare(truth: Any, results: Any, params: Params, skip_invalid: bool) -> Compared:
    """Read `cocoGt` and `cocoDt`."""
    kind = one_of("iouType", params.iouType, KINDS)
    sources = looked_at(truth, results, params)
    data = read_coco(*sources, box_format="xywh", iou_type=kind, skip_invalid=skip_invalid)
    target = [{**image, "image_id": None} for image in data.target]  # so they keep their places
    totals = totals_of(statistic_for(kind, "xywh", sigmas_of(params), True), data.preds, target)
    if faults := faults_of(totals, "the batch"):
        raise ValueError(" ".join(faults))
    scene = scene_of(totals, kind)
    class_ids = [data.class_ids[label] for label in scene.classes.tolist()]
    found, true = data.origins
    origins = found._replace(ids=None) if unparsed(sources[1]) else found, true  # `loadRes` replaces the file's ids
    return Compared(scene, data.image_ids, class_ids, origins, measure_of(params))


def measure_of(params: Params) -> tuple[Any, ...]:
    """What the overlaps depend on."""
    return params.iouType, np.ravel(sigmas_of(params)).tolist()


def looked_at(truth: Any, results: Any, params: Params, as_dicts: bool = False) -> tuple[Any, Any]:
    """What to read of `cocoGt` and `cocoDt`. As in pycocotools, a record that `params` leaves out is never checked.

    Records that are still text stay so, unless few images are asked for: each batch would scan the whole file again.
    """
    if truth is None or results is None:
        raise ValueError("set `cocoGt` and `cocoDt` before evaluate().")
    wanted = {"image_id": {*map(canonical_id, params.imgIds)}, "category_id": {*map(canonical_id, params.catIds)}}
    few = as_dicts or 4 * len(params.imgIds) < len(truth.getImgIds())
    true_text, found_text = (
        None if few or _is_replaced(one, *_QUERIES, "annToRLE") else unparsed(one) for one in (truth, results)
    )

    data = {**(true_text.data if true_text else truth.dataset)}
    if data.get("images"):
        data["images"] = _as_indexed(data["images"], getattr(truth, "imgs", None), data["images"])
    listed = {canonical_id(category["id"]): category for category in data.get("categories") or []}
    data["categories"] = [*({key: {"id": key} for key in wanted["category_id"]} | listed).values()]
    if is_coco_object(results) and not _named_otherwise(found_text.data if found_text else results.dataset, data):
        if found_text:
            results = replace(found_text, wanted=wanted, data={})
        else:
            results = SimpleNamespace(dataset={"annotations": _annotations(results, params, wanted)})
            if few and "images" in data:
                data["images"] = [image for image in data["images"] if canonical_id(image["id"]) in wanted["image_id"]]
    if true_text:
        return replace(true_text, wanted=wanted, data=data), results
    return {**data, "annotations": _annotations(truth, params, wanted)}, results


def ids_of(origin: Origin, rows: Rows = slice(None)) -> list[Any]:
    """The "id" of these objects. Records that have none are numbered from 1, as `loadRes` numbers them."""
    chosen = torch.from_numpy(origin.rows())[rows].numpy()
    numbers = (origin.places[chosen] + 1).tolist()
    if origin.ids is None:
        return numbers
    given = origin.ids.tolist()
    return [number if given[row] is None else given[row] for row, number in zip(chosen.tolist(), numbers, strict=True)]


def places_among(ids: Iterable[Any], listed: Iterable[Any]) -> Tensor:
    """The place of each of the `ids` among those `listed`, or -1."""
    place_of = {canonical_id(key): place for place, key in enumerate(listed)}
    return torch.tensor([place_of.get(canonical_id(key), -1) for key in ids], dtype=torch.int64, device="cpu")


def _in_order(objects: Objects, params: Params) -> Tensor:
    """The rows that are asked for, by image and then by class, as pycocotools pools an image's."""
    rows = ((objects.image >= 0) & (objects.label >= 0)).nonzero()[:, 0]
    return rows[(objects.image * len(params.catIds) + objects.label)[rows].argsort(stable=True)]


def _named_otherwise(results: dict[str, Any], truth: dict[str, Any]) -> bool:
    """Whether names may show that the results' ids mean other things, so that `params` cannot choose among them yet."""
    for section, key in NAME_KEYS.items():
        if (theirs := results.get(section) or []) != (ours := truth.get(section) or []):
            names = {entry["id"]: entry.get(key) for entry in ours}
            if any(entry.get(key) not in (None, names.get(entry["id"])) for entry in theirs):
                return True
    return any(key in record for record in results.get("annotations", [])[:1] for key in NAMES.values())


def _is_replaced(coco: Any, *methods: str) -> bool:
    """Whether one of these methods of `COCO` is replaced: by a subclass, on the instance, or on the class itself."""
    for name in methods:
        owners = [cls for cls in type(coco).__mro__ if name in vars(cls)]
        home = getattr(getattr(coco, name, None), "__globals__", {}).get("__name__")
        is_patched = name in getattr(coco, "__dict__", ()) or (owners and home not in (None, owners[0].__module__))
        if is_patched or len(owners) > 1:
            return True
    return False


def _annotations(coco: Any, params: Params, wanted: Mapping[str, set[Any]]) -> list[Any]:
    """The records that pycocotools would look at. It goes by the index, which people change in order to filter."""
    images, classes = wanted["image_id"], wanted["category_id"]
    if _is_replaced(coco, *_QUERIES):
        records = coco.loadAnns(coco.getAnnIds(imgIds=params.imgIds, catIds=params.catIds)) if images else []
    elif isinstance(index := getattr(coco, "imgToAnns", None), Mapping):
        records = [record for image, own in index.items() if canonical_id(image) in images for record in own]
        records = _as_indexed(records, getattr(coco, "anns", None), chain.from_iterable(index.values()))
    else:
        records = [one for one in coco.dataset.get("annotations", ()) if canonical_id(one["image_id"]) in images]
    records = [record for record in records if canonical_id(record["category_id"]) in classes]
    if params.iouType == "segm" and _is_replaced(coco, "annToRLE"):
        return [{**record, "segmentation": coco.annToRLE(record)} for record in records]
    return records


def _as_indexed(records: list[Any], by_id: Any, listed: Iterable[Any]) -> list[Any]:
    """The records, or those that have been put in their place in `by_id`.

    If what is there is itself `listed`, two records share an id, and each stays itself.
    """
    if not isinstance(by_id, Mapping):
        return records
    indexed = [by_id.get(record.get("id"), record) for record in records]
    if all(map(is_, indexed, records)):
        return records
    known = {*map(id, listed)}
    return [record if id(other) in known else other for record, other in zip(records, indexed, strict=True)]
