"""Run-length masks as pycocotools has them: dicts with a "size", [height, width], and compressed "counts".

The functions give "counts" as bytes, and take them as bytes, as text or as a list of runs. A malformed mask raises a
ValueError that names the cause.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import torch

from torchmetrics_lite.detection.inputs.run_lengths import RunLengthMasks
from torchmetrics_lite.detection.inputs.segmentations import MAX_CROSSINGS, read_segmentations
from torchmetrics_lite.kernels.masks import strings
from torchmetrics_lite.kernels.masks.counts import combine, compress, joined, paint
from torchmetrics_lite.kernels.masks.intersections import Side, intersect
from torchmetrics_lite.kernels.masks.polygons import MAX_COORDINATE, Polygons, count_crossings, rasterise
from torchmetrics_lite.kernels.masks.ragged import offsets_of
from torchmetrics_lite.kernels.masks.strings import MAX_PIXELS, Masks

__all__ = ["area", "decode", "encode", "frPyObjects", "iou", "merge", "toBbox"]

Rle = Mapping[str, Any]
Size = tuple[int, int]


def encode(bimask: Any) -> Any:
    """The mask of an array [height, width], or a list of those of [height, width, n]. A pixel is set if it is not 0.

    The array has booleans or integers. It is read where it lies if they are bytes in Fortran's order.

    >>> encode(np.array([[0, 1, 0], [1, 1, 0]]))
    {'size': [2, 3], 'counts': b'132'}
    """
    masks = np.asarray(bimask)
    if masks.ndim not in (2, 3) or masks.dtype.kind not in "bui":
        raise ValueError(
            "`bimask` must be booleans or integers of shape [height, width] or [height, width, n], but is "
            f"{masks.dtype} {list(masks.shape)}. For probabilities, pass `bimask > 0.5`."
        )
    height, width = _size(masks.shape[:2])
    counts = compress(masks if masks.itemsize == 1 and masks.flags.f_contiguous else np.asfortranarray(masks != 0))
    if masks.ndim == 2:
        return {"size": [height, width], "counts": counts[0]}
    return [{"size": [height, width], "counts": text} for text in counts]


def decode(rleObjs: Rle | Sequence[Rle]) -> np.ndarray:
    """The uint8 array [height, width] of a mask, or [height, width, n] of a list of them, in Fortran's order.

    >>> decode({"size": [2, 3], "counts": "132"}).tolist()
    [[0, 1, 0], [1, 1, 0]]
    """
    counts, sizes = _read(rleObjs)
    masks = np.zeros(sizes[0] if _is_one(rleObjs) else (*_one_size(sizes), len(counts)), np.uint8, "F")
    if not paint(masks, counts):
        _refuse(counts, sizes)
    return masks


def area(rleObjs: Rle | Sequence[Rle]) -> Any:
    """The number of pixels in a mask, or in each of a list, as uint32."""
    areas = _measured(*_read(rleObjs)).areas.astype(np.uint32)
    return areas[0] if _is_one(rleObjs) else areas


def toBbox(rleObjs: Rle | Sequence[Rle]) -> np.ndarray:
    """The float64 x, y, width and height [4] of the box round a mask, or [n, 4] for a list. An empty mask has zeros."""
    boxes = _measured(*_read(rleObjs)).corners.astype(np.float64)
    boxes[:, 2:] -= boxes[:, :2]
    return boxes[0] if _is_one(rleObjs) else boxes


def merge(rleObjs: Sequence[Rle], intersect: bool | int = False) -> dict[str, Any]:
    """The union of masks of one size, or else their intersection."""
    counts, sizes = _read(rleObjs)
    height, width = _one_size(sizes)
    merged = combine(counts, height * width, len(counts) if intersect else 1) if counts else b""
    if merged is None:
        _refuse(counts, sizes)
    return {"size": [height, width], "counts": counts[0] if len(counts) == 1 else merged}


def iou(dt: Any, gt: Any, pyiscrowd: Any) -> Any:
    """The float64 IoU [n, m] of two lists of masks, or of boxes [n, 4] and [m, 4] as x, y, width and height.

    `pyiscrowd` [m] marks the crowds, whose IoU is the share of the detection that they cover. With no pair, it is [].

    >>> iou([[0, 0, 1, 1]], [[0, 0, 2, 2], [0, 0, 2, 2]], [0, 1]).tolist()
    [[0.25, 1.0]]
    """
    if not len(dt) or not len(gt):
        return []
    of_masks = all(not isinstance(side, Mapping) and isinstance(side[0], Mapping) for side in (dt, gt))
    with np.errstate(all="ignore"):
        shared, areas, true_areas = _shared_pixels(dt, gt) if of_masks else _shared_areas(_boxes(dt), _boxes(gt))
        if len(crowd := np.asarray(pyiscrowd).reshape(-1) != 0) != len(gt):
            raise ValueError(f"`pyiscrowd` must have a flag for each of the {len(gt)} in `gt`, but has {len(crowd)}.")
        union = np.where(crowd, areas[:, None], areas[:, None] + true_areas - shared)
        return np.divide(shared, union, out=np.zeros(shared.shape, order="F"), where=shared != 0)


def frPyObjects(pyobj: Any, h: Any, w: Any) -> Any:
    """The masks, in an image of `h` x `w`, of a list of polygons or of masks, or of an array of boxes [n, 4].

    A polygon is [x1, y1, x2, y2, ...], and a box is x, y, width and height. One that is not in a list gives one mask.

    >>> frPyObjects([[0, 0, 2, 2, 0, 2]], 4, 4)
    [{'size': [4, 4], 'counts': b'023O7'}]
    """
    if isinstance(pyobj, Mapping):
        return frPyObjects([pyobj], h, w)[0]
    if not len(pyobj):
        return []
    if isinstance(pyobj[0], Real):
        return frPyObjects(np.array([pyobj]), h, w)[0]
    if isinstance(pyobj[0], Mapping):
        counts, sizes = _read(pyobj)
        _measured(counts, sizes)
        return [{"size": [*size], "counts": text} for text, size in zip(counts, sizes, strict=True)]
    if isinstance(pyobj, np.ndarray) and pyobj.shape[1:] == (4,):
        pyobj = outlines_of(pyobj.astype(np.float64))
    elif all(hasattr(polygon, "__len__") and len(polygon) == 4 for polygon in pyobj):
        raise ValueError(
            "A list of four numbers may be a box, or a polygon of two points, which has no pixels. Give boxes as an "
            "array [n, 4], and polygons three points or more."
        )
    size = _size((h, w))
    return [{"size": [*size], "counts": counts} for counts in _drawn(pyobj, size)]


def outlines_of(boxes: np.ndarray) -> np.ndarray:
    """The polygon [n, 8] of each box [n, 4]."""
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)[:, [0, 1, 0, 3, 2, 3, 2, 1]]


def _is_one(given: Any) -> bool:
    return type(given) is dict or isinstance(given, Mapping)


def _size(given: Any) -> Size:
    try:
        height, width = given
        height, width = int(height), int(width)
        if 0 <= height <= MAX_PIXELS and 0 <= width <= MAX_PIXELS and height * width <= MAX_PIXELS:
            return height, width
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"A size must be a height and a width, of at most {MAX_PIXELS:,} pixels, not {given!r:.60}.")


def _one_size(sizes: list[Size]) -> Size:
    if len(distinct := {*sizes}) > 1:
        listed = " and ".join(f"{height} x {width}" for height, width in sorted(distinct)[:2])
        raise ValueError(f"The masks differ in size, such as {listed}. Resize them to their image.")
    return sizes[0] if sizes else (0, 0)


def _read(given: Any) -> tuple[list[bytes], list[Size]]:
    """The compressed string and the size of each mask. Whether they agree shows when the string is read."""
    counts, sizes = [], []
    for place, rle in enumerate([given] if _is_one(given) else given):
        try:
            text, size = rle["counts"], rle["size"]
        except (KeyError, TypeError, IndexError):
            raise ValueError(
                f'Mask {place} must be a dict with "size" and "counts". `frPyObjects` makes those of polygons.'
            ) from None
        if isinstance(text, str):
            text = text.encode(errors="surrogatepass")
        counts.append(text if isinstance(text, bytes) else _compressed(place, rle))
        sizes.append(_size(size))
    return counts, sizes


def _compressed(place: int, rle: Rle) -> bytes:
    parsed = read_segmentations([rle], np.zeros((1, 2), np.int64))
    if parsed.faults:
        raise ValueError(f"Mask {place} {parsed.faults[0]}.")
    return parsed.masks.strings.take(parsed.places).text.tobytes()


def _refuse(counts: list[bytes], sizes: list[Size]) -> NoReturn:
    """Raise for the first malformed mask, in the words of the reader of files."""
    RunLengthMasks.of([{"size": size, "counts": text} for text, size in zip(counts, sizes, strict=True)])
    raise AssertionError("the reader of files took a malformed mask")


def _measured(counts: list[bytes], sizes: list[Size]) -> Masks:
    texts, heights = joined(counts), np.array([max(height, 1) for height, _ in sizes], np.int64)
    totals, areas, corners = strings.measure(torch.from_numpy(texts.text), texts.offsets, heights)
    if totals.tolist() != [height * width for height, width in sizes]:
        _refuse(counts, sizes)
    return Masks(texts, areas, corners)


def _shared_pixels(found: Sequence[Rle], true: Sequence[Rle]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each pair [n, m], and the pixels of each side's masks."""
    (counts, sizes), (true_counts, true_sizes) = _read(found), _read(true)
    height, _ = _one_size(sizes + true_sizes)
    ours, theirs = _measured(counts, sizes), _measured(true_counts, true_sizes)
    sides = (Side(side, np.arange(len(side.areas)), np.array([0, len(side.areas)])) for side in (ours, theirs))
    shared = intersect(torch.from_numpy(np.array([height])), *sides)
    return shared.reshape(len(found), len(true)), ours.areas, theirs.areas


def _boxes(given: Any) -> np.ndarray:
    try:
        if (boxes := np.asarray(given, np.float64)).shape[1:] == (4,):
            return boxes
    except (TypeError, ValueError):
        pass
    raise ValueError("`dt` and `gt` must both be lists of masks, or both be boxes [n, 4].")


def _shared_areas(found: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ours, theirs = found.T[:, :, None], true.T[:, None]
    sides = np.minimum(ours[:2] + ours[2:], theirs[:2] + theirs[2:]) - np.maximum(ours[:2], theirs[:2])
    width, height = np.maximum(sides, 0)
    return width * height, found[:, 2] * found[:, 3], true[:, 2] * true[:, 3]


def _drawn(given: Any, size: Size) -> list[bytes]:
    """The string of each polygon. One of fewer than three points has no pixels."""
    outlines = [_points(place, polygon) for place, polygon in enumerate(given)]
    if not (pixels := size[0] * size[1]):
        return [b"0"] * len(outlines)
    offsets, sizes = offsets_of(np.array([*map(len, outlines)])), np.array([size] * len(outlines))
    polygons = Polygons(np.concatenate(outlines), offsets, np.arange(len(offsets)), sizes)
    if (crossings := count_crossings(polygons)).max() > MAX_CROSSINGS:
        raise ValueError(f"Polygon {crossings.argmax()} has edges that are over {MAX_CROSSINGS:,} pixels wide in all.")
    text, bounds = rasterise(torch.from_numpy(crossings), polygons)
    drawn = (text[start:stop].tobytes() for start, stop in pairwise(bounds))
    return [combine([counts], pixels, 1) or b"" for counts in drawn]  # which drops the empty runs


def _points(place: int, polygon: Any) -> np.ndarray:
    try:
        numbers = np.asarray(polygon, np.float64)
        if numbers.ndim == 1 and not len(numbers) % 2 and abs(numbers).max(initial=0) <= MAX_COORDINATE:
            return numbers.reshape(-1, 2) if len(numbers) else np.zeros((1, 2))
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(
        f"Polygon {place} must be one flat list of pairs, [x1, y1, x2, y2, ...], of finite numbers between "
        f"-{MAX_COORDINATE:,} and {MAX_COORDINATE:,}."
    )
