"""Whether one detector is better than another: a paired bootstrap of mAP, from tensors to the intervals."""

from functools import partial

import torch

import torchmetrics_lite as tml
from benchmarks.detection_boxes import jittered
from benchmarks.detection_map import CATEGORIES, Images, table, validation_set
from benchmarks.harness import Race, peak_bytes, timed, workload
from torchmetrics_lite.detection import MeanAveragePrecision


def two_models(images: int, device: torch.device) -> tuple[Images, Images, Images]:
    preds, target = validation_set(images, device)
    return preds, [{**one, "boxes": jittered(one["boxes"].cpu(), 0.03).to(device)} for one in preds], target


def ours(preds_a: Images, preds_b: Images, target: Images, resamples: int) -> list[float]:
    versus = tml.Compare(MeanAveragePrecision(), resamples)
    for start in range(0, len(target), 16):
        versus.update(*(side[start : start + 16] for side in (preds_a, preds_b, target)))
    row = versus.compute().rows[0]
    return [row["a"], row["b"], row["difference"]]


def hotcoco(preds_a: Images, preds_b: Images, target: Images, resamples: int) -> list[float]:
    from hotcoco import COCO, COCOeval, compare

    rows, images = table(target), [{"id": image, "width": 896, "height": 896} for image in range(len(target))]
    truth = COCO.from_arrays(images, CATEGORIES, rows[:, 0].astype(int), rows[:, 6].astype(int), rows[:, 1:5].copy())
    evaluators = [COCOeval(truth, truth.load_res(table(preds)), "bbox") for preds in (preds_a, preds_b)]
    for evaluator in evaluators:
        evaluator.evaluate()
    result = compare(*evaluators, n_bootstrap=resamples)
    return [result[key]["AP"] for key in ("metrics_a", "metrics_b", "deltas")]


@workload("compare_map")
def compare_map(device: torch.device) -> Race:
    """The twelve figures of two detectors, each with an interval: 1,000 images of 100 detections, 200 resamples."""
    inputs = *two_models(1000, device), 200
    return Race(partial(ours, *inputs), {"hotcoco.compare": partial(hotcoco, *inputs)}, goal=3)


@workload("compare_map_memory")
def compare_map_memory(device: torch.device) -> None:
    """The peak memory of that comparison, as the resamples grow."""
    inputs = two_models(1000, device)
    ours(*inputs, 2)
    for resamples in (200, 1000, 4000):
        seconds, peak = timed(partial(peak_bytes, partial(ours, *inputs, resamples), device), device)
        print(
            f"  {resamples:>5} resamples {seconds:>8.2f} s" + ("" if peak is None else f"   peak +{peak / 1e6:.0f} MB")
        )
