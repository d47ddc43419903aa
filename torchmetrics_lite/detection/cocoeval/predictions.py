"""What `CocoEvaluator` keeps of a detector's predictions, and how it merges the ranks'."""

import inspect
import pickle
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.detection.cocoeval.params import Params, copied, sigmas_of
from torchmetrics_lite.detection.cocoeval.sources import Compared, looked_at, measure_of, places_among
from torchmetrics_lite.detection.files import read_coco
from torchmetrics_lite.detection.files.data_set import Origin, fit_int64
from torchmetrics_lite.detection.inputs.image_ids import canonical_id
from torchmetrics_lite.detection.ops.boxes import box_convert, check_format
from torchmetrics_lite.detection.statistic import StoredBoxMetric, faults_of, image_ids, scene_of
from torchmetrics_lite.detection.stored_overlaps import statistic_for
from torchmetrics_lite.distributed.wire import bytes_of, gather_tensors, tensor_of
from torchmetrics_lite.kernels.masks.counts import compress
from torchmetrics_lite.tensors.devices import widen
from torchmetrics_lite.tensors.inputs import as_tensor

SHAPES = {"bbox": "boxes", "segm": "masks", "keypoints": "keypoints"}  # the key of each iou_type

Prediction = Mapping[str, Any]


class Predictions(StoredBoxMetric):
    """Predictions beside the true objects of their images, as `MeanAveragePrecision` stores them."""

    def __init__(self, truth: Any, params: Params, skip_invalid: bool) -> None:
        kind, box_format = params.iouType, "xyxy" if params.iouType == "bbox" else "xywh"
        super().__init__(statistic_for(kind, box_format, sigmas_of(params), not skip_invalid))
        self.kind, self.measure, everything = kind, measure_of(params), copied(params)
        everything.imgIds, everything.catIds = truth.getImgIds(), [*truth.getCatIds(), *params.catIds]
        if not fit_int64(map(canonical_id, everything.catIds)):
            raise ValueError('"labels" are integers, so the ids of the "categories" in `coco_gt` must be, too.')
        source = looked_at(truth, [], everything)
        self.truth = read_coco(*source, box_format=box_format, iou_type=kind, skip_invalid=skip_invalid)
        self.targets = {image["image_id"]: image for image in self.truth.target}

    def take(self, step: Step, predictions: Mapping[Any, Prediction]) -> None:
        preds = [self._shaped(image, prediction) for image, prediction in predictions.items()]
        self._take_into(step, (preds, [self.targets[canonical_id(image)] for image in predictions]), {})

    def merged(self) -> tuple[list[Any], Compared]:
        """The ids of all ranks' images, each once, and what stands for `cocoDt`."""
        tally = Tally(self._statistic)
        tally.merge(self._all_totals(None))
        tally.move(torch.device("cpu"))
        totals = tally.totals()
        if self._statistic.validate_args:
            self._raise_faults(totals, "all seen")
        elif faults := " ".join(faults_of(totals, "all seen")):
            warn(f"CocoEvaluator: bad detections were left out. {faults}")
        scene, arrived = scene_of(totals, self.kind), image_ids(totals)
        seen, count = [arrived[place] for place in scene.images.tolist()], len(scene.scores)
        found = Origin("", None, np.arange(count), scene.found.image.numpy())
        true, places = self.truth.origins[1], places_among(self.truth.image_ids, seen).numpy()
        true = true._replace(images=np.append(places, -1)[true.images])
        written = [self.truth.image_ids[place] for place in np.flatnonzero(places >= 0)]
        return written, Compared(scene, seen, scene.classes.tolist(), (found, true), self.measure)

    def _raise_faults(self, batch: Totals, where: str = "the batch") -> None:
        if faults := " ".join(faults_of(batch, where)):
            raise ValueError(f"{faults} CocoEvaluator(..., skip_invalid=True) leaves such detections out.")

    def _shaped(self, image: Any, prediction: Prediction) -> dict[str, Any]:
        """Only what pycocotools would be given. So a detection's size is that of the shape that is compared."""
        key = SHAPES[self.kind]
        if not len(prediction):
            return {key: [], "scores": [], "labels": []}
        shaped = {"image_id": image, key: given(image, prediction, key), **scores_and_labels(image, prediction)}
        if key == "boxes":
            shaped["xywh"] = widen(sized_boxes(image, prediction))
            shaped["boxes"] = box_convert(shaped["xywh"], "xywh", "xyxy")
        return shaped


class Results:
    """COCO's records of the predictions, for an evaluator with its own way to make or to read them."""

    def __init__(self, truth: Any, prepare: Any, kind: str, skip_invalid: bool) -> None:
        self.truth, self.prepare, self.kind = truth, prepare, kind
        checks = "skip_invalid" in inspect.signature(truth.loadRes).parameters  # pycocotools' has no checks
        self.options = {"skip_invalid": skip_invalid} if checks else {}
        self.batches: list[tuple[list[Any], list[dict[str, Any]]]] = []

    def take(self, step: Step, predictions: Mapping[Any, Prediction]) -> None:
        step.writes.append(partial(self.batches.append, ([*predictions], self.prepare(predictions, self.kind))))

    def merged(self) -> tuple[list[Any], Any]:
        """As for `Predictions`."""
        seen: dict[Any, Any] = {}
        results = []
        for message in gather_tensors({"batches": tensor_of(pickle.dumps(self.batches))}, None):
            for images, records in pickle.loads(bytes_of(message["batches"])):
                results += [record for record in records if canonical_id(record["image_id"]) not in seen]
                seen |= {canonical_id(image): image for image in images}
        return [*seen.values()], self.truth.loadRes(results, **self.options) if results else type(self.truth)()


def given(image: Any, prediction: Prediction, key: str) -> Any:
    if prediction.get(key) is None:
        raise ValueError(f'the prediction for the image {image!r} has no "{key}"; its keys are {[*prediction]}.')
    return prediction[key]


def scores_and_labels(image: Any, prediction: Prediction) -> dict[str, Tensor]:
    """Labels may be floats, if they are whole."""
    scores, labels = (as_tensor(given(image, prediction, key), key) for key in ("scores", "labels"))
    whole = labels.is_floating_point() and bool((labels.long() == labels).all())
    return {"scores": scores, "labels": labels.long() if whole else labels}


def sized_boxes(image: Any, prediction: Prediction) -> Tensor:
    """x, y, width and height. From float32 corners they are float32, so they round as in the reference scripts."""
    check_format(f'"boxes" of the image {image!r}', given(image, prediction, "boxes"), "xyxy")
    boxes = as_tensor(prediction["boxes"], "boxes").detach()
    if boxes.numel() and boxes.shape[1:] != (4,):
        raise ValueError(f'"boxes" of the image {image!r} must be [boxes, 4], got {list(boxes.shape)}.')
    return box_convert(boxes.reshape(-1, 4), "xyxy", "xywh")


def results_of(predictions: Mapping[Any, Prediction], key: str, shapes_of: Any) -> list[dict[str, Any]]:
    """COCO's record for each detection, with one of `shapes_of(image, prediction)` under the `key`."""
    results = []
    for image, prediction in predictions.items():
        if len(prediction):
            scores, labels = (column.tolist() for column in scores_and_labels(image, prediction).values())
            shapes: Sequence[Any] = shapes_of(image, prediction)
            if not len(scores) == len(labels) == len(shapes):
                raise ValueError(f"the prediction for the image {image!r} needs a score and a label for each object.")
            results += [
                {"image_id": image, "category_id": label, key: shape, "score": score}
                for label, shape, score in zip(labels, shapes, scores, strict=True)
            ]
    return results


def run_lengths(image: Any, prediction: Prediction) -> list[dict[str, Any]]:
    masks = as_tensor(given(image, prediction, "masks"), "masks")
    masks = masks[:, 0] if masks.ndim == 4 and masks.shape[1] == 1 else masks
    if len(masks) and masks.ndim != 3:
        raise ValueError(f'"masks" of the image {image!r} must be [masks, 1, height, width], got {list(masks.shape)}.')
    strings = compress((masks > 0.5).mT.contiguous().cpu().numpy().T) if len(masks) else []
    return [{"size": [*masks.shape[1:]], "counts": counts.decode()} for counts in strings]


def flat_keypoints(image: Any, prediction: Prediction) -> list[list[float]]:
    points = as_tensor(given(image, prediction, "keypoints"), "keypoints")
    return points.flatten(1).tolist() if len(points) else []
