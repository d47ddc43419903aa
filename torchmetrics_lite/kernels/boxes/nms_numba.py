"""Greedy suppression that tests each candidate, best first, against the boxes kept so far in its class."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.nms import dense_labels, first_cuts
from torchmetrics_lite.kernels.jit import jit

_BLOCK = 64  # kept boxes are tested this many at a time with no branch, which lets the compiler use vectors


def suppress(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, score_threshold: float, limit: int
) -> tuple[Tensor, Tensor]:
    images, _, classes = scores.shape
    if not images or not limit:
        return NotImplemented
    result, counts = np.empty((images, limit), np.int64), np.empty(images, np.int64)
    values = np.ascontiguousarray(scores.numpy()).reshape(images, -1)
    corners = np.ascontiguousarray(boxes.numpy()).reshape(images, -1, 4)
    table, kinds = (np.empty((images, 0), np.int64), classes) if labels is None else _dense(labels)
    bits = values.view(np.int32 if values.itemsize == 4 else np.int64)
    least, real = values.dtype.type(score_threshold), corners.dtype.type
    options = classes, classes // boxes.shape[2], kinds, real(iou_threshold), real(0)
    cuts = first_cuts(scores.flatten(1), score_threshold, limit) if limit < values.shape[1] else None
    for image in range(images):
        for cut in (least,) if cuts is None else (cuts.numpy()[image], least):
            order, usable = _rank(values[image], bits[image], cut)
            counts[image] = _walk(order, corners[image], table[image], *options, result[image]) if usable else -1
            if counts[image] == limit or cut == least:
                break
    return torch.from_numpy(result), torch.from_numpy(counts)


def _dense(labels: Tensor) -> tuple[np.ndarray, int]:
    """Labels in [0, count), which makes them safe as indices, and count."""
    table = np.ascontiguousarray(labels.numpy())
    if table.min() >= 0 and (highest := int(table.max())) < table.size:
        return table, highest + 1
    dense, count = dense_labels(labels)
    return dense.contiguous().numpy(), count


@jit
def _rank(scores: np.ndarray, bits: np.ndarray, least: float) -> tuple[np.ndarray, bool]:
    """Indices of the scores from `least` up, best first, by a radix sort of their `bits`; and whether none is NaN."""
    count, usable = 0, True
    for index in range(len(scores)):
        count += scores[index] >= least
        usable &= scores[index] == scores[index]
    order, keys = np.empty(count + 1, np.int64), np.empty(count + 1, np.int64)
    count = 0
    for index in range(len(scores)):
        order[count] = index
        count += scores[index] >= least
    sign = np.int64(1) << (8 * bits.itemsize - 1)
    for place in range(count):
        value = np.int64(bits[order[place]])
        magnitude = value & (sign - 1)
        keys[place] = sign + magnitude if value < 0 else sign - magnitude  # read as unsigned, it rises as scores fall
    spare_order, spare_keys, slots = np.empty_like(order), np.empty_like(keys), np.empty(257, np.int64)
    for shift in range(0, 8 * bits.itemsize, 8):
        slots[:] = 0
        for place in range(count):
            slots[((keys[place] >> shift) & 255) + 1] += 1
        for digit in range(256):
            slots[digit + 1] += slots[digit]
        for place in range(count):
            digit = (keys[place] >> shift) & 255
            slot = np.uint64(slots[digit])
            spare_order[slot], spare_keys[slot] = order[place], keys[place]
            slots[digit] += 1
        order, keys, spare_order, spare_keys = spare_order, spare_keys, order, keys
    return order[:count], usable


@jit
def _walk(
    order: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    classes: int,
    sharing: int,
    kinds: int,
    threshold: float,
    zero: float,
    result: np.ndarray,
) -> int:
    """Fill `result` with the survivors of one image and return their number, or -1 if a box is not finite.

    Each box serves `sharing` candidates. Each label has its own stretch of the table of kept boxes.
    """
    finite, coordinates = True, boxes.reshape(-1)
    for index in range(len(coordinates)):
        finite &= abs(coordinates[index]) < np.inf
    if not finite:
        return -1
    starts, label_of = np.zeros(kinds + 1, np.int64), np.empty(len(order), np.int64)
    for place in range(len(order)):
        row = order[place] if classes == 1 else order[place] // classes
        label_of[place] = labels[row] if len(labels) else order[place] - row * classes
        starts[label_of[place] + 1] += 1
    for label in range(kinds):
        starts[label + 1] = starts[label] + min(starts[label + 1], len(result))
    ends = starts.copy()
    kept = np.empty((5, starts[kinds]), boxes.dtype)
    found = 0
    for place in range(len(order)):
        row, label = order[place] if sharing == 1 else order[place] // sharing, label_of[place]
        x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        area = (x2 - x1) * (y2 - y1)
        low, end, struck = starts[label], ends[label], False
        while low < end and not struck:
            for j in range(np.uint64(low), np.uint64(min(low + _BLOCK, end))):
                width = max(min(x2, kept[2, j]) - max(x1, kept[0, j]), zero)
                shared = width * max(min(y2, kept[3, j]) - max(y1, kept[1, j]), zero)
                struck |= np.divide(shared, area + kept[4, j] - shared) > threshold  # `/` would test for zero
            low += _BLOCK
        if not struck:
            kept[0, end], kept[1, end], kept[2, end], kept[3, end], kept[4, end] = x1, y1, x2, y2, area
            ends[label] += 1
            result[found] = order[place]
            found += 1
            if found == len(result):
                break
    result[found:] = -1
    return found
