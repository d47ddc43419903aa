"""`mask` gives pycocotools' bytes, types and orders in memory, and names what that reads as garbage."""

import numpy as np
import pytest
import torch
from pycocotools import mask as theirs

from tests.pycocotools_api.same import SEEDS, assert_identical
from torchmetrics_lite.pycocotools import mask as ours

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

PIXELS = np.array([[0, 1, 0], [1, 1, 0]], np.uint8)
RLE, OTHER = {"size": [2, 3], "counts": b"132"}, {"size": [3, 2], "counts": b"132"}


def both(name, *arguments):
    result = getattr(ours, name)(*arguments)
    assert_identical(result, getattr(theirs, name)(*arguments))
    return result


def random_polygons(rng, height, width):
    """Some cross themselves or leave the image, some lie on pixels, and all but the first may be lines or empty."""
    points = [rng.integers(3, 9), *rng.integers(0, 9, 5)]
    polygons = [(rng.uniform(-0.4, 1.4, (count, 2)) * (width, height)).round(rng.integers(3)) for count in points]
    return [polygon.flatten().tolist() for polygon in polygons]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_function_on_random_shapes(seed, backend):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, rng.choice([6, 90]), 2).tolist()
    boxes = (rng.uniform(0, 1, (5, 4)) * (width, height, width, height)).round(rng.integers(3))
    noise = np.asfortranarray(rng.random((height, width, 4)) < [0, 0.1, 0.9, 1])
    rles = both("frPyObjects", random_polygons(rng, height, width), height, width)
    rles += both("frPyObjects", boxes, height, width) + both("encode", noise) + [both("encode", noise[..., 1])]
    rles[::2] = [{**rle, "counts": rle["counts"].decode()} for rle in rles[::2]]
    both("encode", both("decode", rles))
    for name in ("decode", "area", "toBbox"):
        for given in (rles, rles[:1], *rles):
            both(name, given)
    for count in (1, 2, 2, 3, 9):
        for intersect in (False, 1):
            both("merge", [*rng.choice(rles, count)], intersect)
    both("iou", rles, rles[3:], rng.integers(2, size=len(rles) - 3).tolist())
    both("iou", boxes, boxes[::-1] * [1, 1, 0.7, 1], [0, 1, 0, 0, 1])
    both("iou", boxes.tolist(), [[0, 0, 0, 0], [3, 3, -2, 4], [1, 1, 9, 9]], np.array([True, False, False]))


def test_what_is_empty(backend):
    for name in ("area", "toBbox", "merge"):
        both(name, [])
    for shape in ((0, 3), (2, 3, 0)):
        both("encode", np.zeros(shape, np.uint8, "F"))
    both("decode", {"size": [0, 3], "counts": "0"})
    both("iou", [], [RLE], [0]), both("iou", [[0, 0, 1, 1]], np.zeros((0, 4)), [])
    both("frPyObjects", [[0, 0, 2, 2, 0, 2]], 0, 0), both("frPyObjects", np.zeros((0, 4)), 4, 4)


def test_lists_of_runs_are_compressed_as_they_are():
    listed = {"size": [2, 3], "counts": [1, 0, 0, 3, 2, 0]}
    both("merge", both("frPyObjects", [listed], 2, 3)), both("frPyObjects", listed, 2, 3)


def test_what_pycocotools_refuses_needlessly(backend):
    fixed = np.broadcast_to(np.asfortranarray(PIXELS), (2, 3))
    for pixels in (PIXELS, PIXELS * -7.0 < 0, PIXELS.astype(int) * 256, PIXELS.tolist(), torch.tensor(PIXELS), fixed):
        assert ours.encode(pixels) == RLE
    assert ours.encode(np.array([[0, 1, 0], [2, 255, 0]], np.uint8, order="F")) == RLE
    assert ours.area([RLE] * 300).sum() == 900 and ours.frPyObjects(RLE, 2, 3) == RLE
    assert ours.decode(({"size": (2, 3), "counts": [1, 3, 2]},))[..., 0].tolist() == PIXELS.tolist()
    assert ours.area(ours.frPyObjects([0, 0, 2, 3], 4, 4)) == ours.area(
        ours.frPyObjects([0, 0, 2, 0, 2, 3, 0, 3], 4, 4)
    )
    assert ours.area(ours.frPyObjects([[1, 1, 3, 3], [0, 0, 2, 0, 2, 3, 0, 3]], 4, 4)).tolist() == [0, 6]


@pytest.mark.parametrize("name", ["decode", "area", "toBbox", "merge", "iou", "frPyObjects"])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({**RLE, "counts": "13"}, "Mask 1 has runs that add up to 4 pixels, but 2 x 3 is 6"),
        ({**RLE, "counts": [1, 9]}, "Mask 1 has runs that add up to 10"),
        ({**RLE, "counts": "1é2"}, "Mask 1 has the character"),
        ({**RLE, "counts": None}, 'Mask 1 has "counts" that are neither'),
        ({**RLE, "size": [2**20, 2**20]}, "at most 2,147,483,647 pixels"),
        ({**RLE, "size": 6}, "a height and a width"),
        ([[0, 0, 2, 2, 0, 2]], 'Mask 1 must be a dict with "size" and "counts"'),
    ],
)
def test_malformed_masks_are_named(name, bad, message, backend):
    with pytest.raises(ValueError, match=message):
        getattr(ours, name)([RLE, bad], *{"iou": ([RLE], [0]), "frPyObjects": (2, 3)}.get(name, ()))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("encode", (PIXELS * 0.3,), "bimask > 0.5"),
        ("encode", (PIXELS[0],), r"uint8 \[3\]"),
        ("decode", ([RLE, OTHER],), "differ in size"),
        ("decode", ({"size": [0, 3], "counts": "1"},), "Mask 0"),
        ("merge", ([RLE, OTHER],), "differ in size"),
        ("iou", ([RLE], [OTHER], [0]), "differ in size"),
        ("iou", ([RLE], [RLE], []), "a flag for each"),
        ("iou", ([RLE], [[0, 0, 1, 1]], [0]), "both be"),
        ("frPyObjects", ([[0, 0, 2, 2]], 4, 4), "may be a box"),
        ("frPyObjects", ([[0, 0, 2, 2, 0, 2, 1]], 4, 4), "Polygon 0 must be"),
        ("frPyObjects", ([[0, 0, 2, 2, 0, np.nan]], 4, 4), "finite"),
        ("frPyObjects", ([[0, 0, 10**6, 1] * 3], 1, 10**6), "pixels wide in all"),
    ],
)
def test_other_faults_are_named(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(ours, name)(*arguments)
