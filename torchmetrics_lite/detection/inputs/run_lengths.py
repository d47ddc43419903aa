"""Masks from COCO's files, which stay compressed from reading to their overlaps."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.inputs.segmentations import read_segmentations
from torchmetrics_lite.kernels.masks.counts import combine
from torchmetrics_lite.kernels.masks.intersections import Side, intersect
from torchmetrics_lite.kernels.masks.ragged import offsets_of, reduce_rows
from torchmetrics_lite.kernels.masks.strings import MAX_PIXELS, Masks, Spans, Strings, decode, encode_spans, measure


class RunLengthMasks:
    """The masks of one image as run lengths. It stands for a bool tensor [n, height, width], without its memory.

    `load_coco` gives these, and `of` and `from_dense` make them. They stay on the host, and never change. The
    constructor is internal: it takes some `rows` of a `store` that many images share, and the image's `size`.

    >>> masks = RunLengthMasks.of([{"size": [2, 3], "counts": [1, 3, 2]}, {"size": [2, 3], "counts": "06"}])
    >>> masks, masks.areas.tolist()
    (RunLengthMasks(2 of 2 x 3), [3, 6])
    >>> masks[0].int().tolist()
    [[0, 1, 0], [1, 1, 0]]
    """

    __slots__ = ("_masks", "_rows", "_size")

    def __init__(self, store: Masks, rows: np.ndarray, size: tuple[int, int]) -> None:
        self._masks, self._rows, self._size = store, rows, size

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> "RunLengthMasks":
        """The masks of `records`, each with COCO's "size" and "counts". A malformed one raises a ValueError."""
        if not isinstance(records, list | tuple):
            raise ValueError(f"Expected a list of run-length masks, but got {type(records).__name__}.")
        table = read_masks(records, np.zeros((len(records), 2), np.int64))
        if table.faults:
            index, cause = min(table.faults.items())
            raise ValueError(f"Mask {index} {cause}.")
        return table.per_image(np.arange(len(records)), [len(records)])[0]

    @classmethod
    def from_dense(cls, masks: Tensor) -> "RunLengthMasks":
        """Compress `masks`, a bool tensor [n, height, width] on any device."""
        masks = torch.as_tensor(masks)
        if masks.dtype != torch.bool or masks.ndim != 3:
            raise ValueError(f"Expected bool masks [n, height, width], but got {masks.dtype} {list(masks.shape)}.")
        count, height, width = masks.shape
        if height * width > MAX_PIXELS:
            raise ValueError(f"The masks are {height} x {width}, but may have at most {MAX_PIXELS:,} pixels.")
        line, bounds = np.zeros(height * width + 2, bool), []  # the columns end to end, with a pixel outside each end
        for mask in masks:
            line[1:-1].reshape(width, height)[:] = mask.cpu().numpy().T
            bounds.append(np.flatnonzero(line[1:] != line[:-1]).reshape(-1, 2))
        offsets = offsets_of(np.fromiter(map(len, bounds), np.int64))
        spans = Spans(np.concatenate([np.empty((0, 2), np.int64), *bounds]), offsets)
        strings = encode_spans(spans, np.full(count, height * width))
        _, areas, corners = measure(torch.from_numpy(strings.text), strings.offsets, np.full(count, max(height, 1)))
        return cls(Masks(strings, areas, corners), np.arange(count), (height, width))

    @property
    def shape(self) -> tuple[int, int, int]:
        """(n, height, width). The size is 0 x 0 for an image of a file that has no masks."""
        return len(self._rows), *self._size

    @property
    def areas(self) -> np.ndarray:
        """The pixels in each mask: int64 [n]."""
        return self._masks.areas[self._rows]

    def boxes(self) -> np.ndarray:
        """The x, y, width and height of the box round each mask, or zeros if it is empty: float64 [n, 4]."""
        return _boxes(self._masks, self._rows)

    def dense(self) -> Tensor:
        """The masks as a bool tensor [n, height, width]."""
        height, width = self._size
        result = np.zeros(self.shape, bool)
        for place in np.flatnonzero(self.areas):
            spans, _ = decode(self._masks.strings.take(self._rows[place : place + 1]))
            runs = np.diff(spans.bounds.reshape(-1), prepend=0, append=height * width)
            result[place] = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
        return torch.from_numpy(result)

    def records(self) -> list[dict[str, Any]]:
        """Each mask as COCO's dict of its "size" and its compressed "counts", which are pycocotools' bytes."""
        (text, offsets), (height, width) = self._masks.strings.take(self._rows), self._size
        counts = (combine([text[start:stop].tobytes()], height * width, 1) for start, stop in pairwise(offsets))
        return [{"size": [height, width], "counts": one} for one in counts]

    def to(self, *args: Any, **kwargs: Any) -> "RunLengthMasks":
        """The same masks, whatever the device, so that a loop which moves each value of a dict works."""
        return self

    cpu = cuda = detach = to

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        """One mask as a bool tensor [height, width], or those that a slice, indices or flags [n] choose."""
        if isinstance(index, Tensor):
            index = (index.bool() if index.dtype == torch.uint8 else index).cpu().numpy()  # as a tensor reads it
        if isinstance(index, tuple) or (rows := self._rows[index]).ndim > 1:
            raise IndexError("Run-length masks take an index along their first dimension only; call `dense()` first.")
        chosen = RunLengthMasks(self._masks, rows.reshape(-1), self._size)
        return chosen if rows.ndim else chosen.dense()[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[place] for place in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Run-length masks cannot become an array without a copy.")
        return np.asarray(self.dense().numpy(), dtype)

    def __repr__(self) -> str:
        return "RunLengthMasks({} of {} x {})".format(*self.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only its own rows, as tensors, which `torch.load(weights_only=True)` takes."""
        strings, areas, corners = self._masks.take(self._rows)
        return _unpickle, (*(torch.tensor(array) for array in (*strings, areas, corners)), self._size)


class MaskTable:
    """The masks of many images, a row for each value that `read_masks` was given.

    `faults` has the cause for each row that could not be read, worded to follow the word "segmentation". Such a row is
    an empty mask. `areas` [rows] are in pixels, and `sizes` [rows, 2] are heights and widths.
    """

    def __init__(self, masks: Masks, places: np.ndarray, sizes: np.ndarray, faults: dict[int, str]) -> None:
        self._masks, self._places = masks, places
        self.areas, self.sizes, self.faults = masks.areas[places], sizes, faults

    def __len__(self) -> int:
        return len(self._places)

    def boxes(self) -> np.ndarray:
        """The x, y, width and height of the box round each mask, or zeros if it is empty: float64 [rows, 4]."""
        return _boxes(self._masks, self._places)

    def per_image(self, rows: np.ndarray, counts: Sequence[int] | np.ndarray) -> list[RunLengthMasks]:
        """Deal the `rows` out in order, `counts[i]` of them to image `i`. Those of an image must have one size."""
        rows, counts = np.asarray(rows, np.int64), np.asarray(counts, np.int64)
        offsets = offsets_of(counts)
        if offsets[-1] != len(rows) or (counts < 0).any():
            raise ValueError(f"The counts must add up to the {len(rows)} rows, and none may be negative.")
        own = self.sizes.take(rows, 0)
        sizes = reduce_rows(np.maximum, own, offsets)
        odd = np.flatnonzero((own != np.repeat(sizes, counts, 0)) & (own != 0)) // 2  # a fault may have no size
        if len(odd):
            image = int(offsets.searchsorted(odd[0], "right")) - 1
            found = np.unique(own[offsets[image] : offsets[image + 1]], axis=0).tolist()
            listed = " and ".join([f"{height} x {width}" for height, width in found if height][:2])
            raise ValueError(f"The masks of image {image} differ in size, such as {listed}; give all the image's size.")
        places, bounds = self._places[rows], offsets.tolist()
        return [
            RunLengthMasks(self._masks, places[start:stop], (height, width))
            for start, stop, (height, width) in zip(bounds, bounds[1:], sizes.tolist(), strict=False)
        ]


def read_masks(segmentations: Sequence[Any], sizes: np.ndarray) -> MaskTable:
    """Read COCO's `segmentations`, each a list of polygons or a dict with "size" and "counts" (a list, str or bytes).

    `sizes` [n, 2] are the height and width of each one's image, or 0 where unknown. Polygons need them, and a
    run-length mask must agree with them. Nothing malformed raises: it is listed in the table's `faults`.
    """
    sizes = np.asarray(sizes, np.int64).reshape(-1, 2)
    if len(sizes) != len(segmentations):
        raise ValueError(f"There are {len(segmentations)} segmentations, but {len(sizes)} sizes.")
    return MaskTable(*read_segmentations(segmentations, sizes))


def count_run_lengths(found: Sequence[RunLengthMasks], true: Sequence[RunLengthMasks]) -> list[np.ndarray]:
    """The pixels that each detection shares with each true mask of its image, of whatever class, and each side's areas.

    The first is int32, and has each image's [detections, true masks] in row-major order, one image after another.
    """
    if len(found) != len(true):
        raise ValueError(f"There are detected masks for {len(found)} images, but true masks for {len(true)}.")
    for image, (ours, theirs) in enumerate(zip(found, true, strict=True)):
        if ours._size != theirs._size and len(ours) and len(theirs):
            raise ValueError(
                "In image {}, the detected masks are {} x {} but the true masks are {} x {}; resize the detected ones "
                "to the image.".format(image, *ours._size, *theirs._size)
            )
    heights, sides = np.array([ours._size[0] for ours in found], np.int64), [_side(found), _side(true)]
    return [intersect(torch.from_numpy(heights), *sides), *(side.masks.areas[side.rows] for side in sides)]


@cache
def no_masks() -> RunLengthMasks:
    return RunLengthMasks.of([])


def _side(images: Sequence[RunLengthMasks]) -> Side:
    """The masks of one file are not copied."""
    counts = [len(image._rows) for image in images]
    offsets, filled = offsets_of(np.array(counts, np.int64)), [*compress(images, counts)] or [no_masks()]
    store = filled[0]._masks
    if all(image._masks is store for image in filled):
        return Side(store, np.concatenate([image._rows for image in filled]), offsets)
    return Side(Masks.join([image._masks.take(image._rows) for image in filled]), np.arange(offsets[-1]), offsets)


def _boxes(masks: Masks, rows: np.ndarray) -> np.ndarray:
    boxes = masks.corners.take(rows, 0).astype(np.float64)
    for axis in (0, 1):  # NumPy is slow over rows of two
        boxes[:, 2 + axis] -= boxes[:, axis]
    return boxes


def _unpickle(*saved: Any) -> RunLengthMasks:
    text, offsets, areas, corners = (part.cpu().numpy() if torch.is_tensor(part) else part for part in saved[:-1])
    return RunLengthMasks(Masks(Strings(text, offsets), areas, corners), np.arange(len(areas)), saved[-1])
