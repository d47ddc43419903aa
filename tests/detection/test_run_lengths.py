"""Masks from files, against pycocotools pixel for pixel, on each back end."""

import copy
import json
import pickle

import numpy as np
import pytest
import torch

from tests.detection.reference import DATA, needs_data
from torchmetrics_lite.detection.inputs import segmentations
from torchmetrics_lite.detection.inputs.run_lengths import RunLengthMasks, count_run_lengths, read_masks
from torchmetrics_lite.kernels.masks import ragged

coco = pytest.importorskip("pycocotools.mask")
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools' decode, under NumPy 2

TRIANGLE = [1, 1, 8, 1, 8, 8]  # 21 pixels


def random_polygon(rng, height, width, least=3):
    """Self-crossing, in and round the image, on grids where the rounding ties, and with repeated points."""
    points = rng.uniform(*rng.choice([(0, 1), (-0.3, 1.3), (-4, 5)]), (rng.integers(least, 9), 2)) * [width, height]
    step = rng.choice([1, 0.5, 0.1, 0.01, 1e-9])
    return np.repeat(np.round(points / step) * step, rng.choice([1, 1, 1, 2], len(points)), 0).ravel().tolist()


def random_polygons(rng, height, width):
    more = rng.choice([0, 0, 1, 3])
    return [random_polygon(rng, height, width), *(random_polygon(rng, height, width, 0) for _ in range(more))]


def random_runs(rng, height, width):
    """Any of the three spellings. Some runs are empty, and some masks are empty or full."""
    cuts = rng.integers(*np.sort(rng.integers(0, height * width + 1, 2)), rng.choice([0, 1, 2, 5, 40]), endpoint=True)
    runs = np.diff(np.sort([0, *cuts, *[0] * rng.choice([0, 0, 1]), height * width])).tolist()
    listed = {"size": [height, width], "counts": runs}
    text = coco.frPyObjects(listed, height, width)["counts"]
    return {**listed, "counts": [runs, text, text.decode()][rng.integers(3)]}


def random_values(rng, count, height, width):
    return [(random_polygons, random_runs)[rng.integers(2)](rng, height, width) for _ in range(count)]


def reference(value, height, width):
    """The compressed mask that pycocotools' `annToRLE` makes."""
    if isinstance(value, list):
        return coco.merge(coco.frPyObjects(value, height, width))
    return coco.frPyObjects(value, height, width) if isinstance(value["counts"], list) else value


def pixels(value, height, width):
    return coco.decode(reference(value, height, width)).astype(bool)


def one_image(values, height, width):
    table = read_masks(values, [(height, width)] * len(values))
    assert not table.faults
    return table.per_image(np.arange(len(values)), [len(values)])[0]


def shared_pixels(found, true):
    return count_run_lengths(found, true)[0]


def assert_read_alike(values, sizes):
    table = read_masks(values, sizes)
    assert not table.faults
    images = table.per_image(np.arange(len(values)), [1] * len(values))
    for value, size, image, area, box in zip(values, sizes, images, table.areas, table.boxes(), strict=True):
        expected = coco.decode(reference(value, *size))
        assert np.array_equal(image[0], expected), value
        plain = coco.encode(expected)  # pycocotools' box is wrong if every run inside is empty
        assert (area, box.tolist()) == (coco.area(plain), coco.toBbox(plain).tolist()), value


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(ragged, "BATCH", 300)
    monkeypatch.setattr(segmentations, "_BLOCK", 3)


@pytest.mark.parametrize("make", [random_polygons, random_runs])
def test_random_masks_are_read_as_pycocotools_reads_them(make, backend, small_batches):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 50, (250, 2)).tolist()
    assert_read_alike([make(rng, *size) for size in sizes], sizes)


def test_degenerate_and_extreme_polygons(backend):
    comb = [number for y in np.random.default_rng(0).permutation(200) for number in (10 * (y % 2), y / 20)]
    values = [[TRIANGLE, [1, 1, 5, 9]], [TRIANGLE, [1, 1]], [TRIANGLE, []], [TRIANGLE, TRIANGLE], [[3, 3] * 3], [comb]]
    values += [[[-9, -9, -1, -9, -1, -1]], [[20, 0, 30, 0, 30, 9]], [[-1, -1, 11, -1, 11, 11, -1, 11]]]
    values += [[[4.4, -1e5, 4.7, 1e5, 9, 5]], [[-1e5, 2, 1e5, 7, 3, 9]], [[str(number) for number in TRIANGLE]]]
    assert_read_alike(values, [(10, 10)] * len(values))
    # pycocotools raises if the first polygon is short, but not if a later one is.
    assert one_image([[[1, 1, 5, 5], TRIANGLE], [[], np.array(TRIANGLE)]], 10, 10).areas.tolist() == [21, 21]


def test_the_largest_image(backend):
    side = 46340
    square = [[side - 10, side - 10, side, side - 10, side, side, side - 10, side]]
    runs = [0, side * (side - 2), 1, 1, 2 * side - 5, 3]
    masks = one_image([square, {"size": [side, side], "counts": runs}], side, side)
    assert masks.boxes().tolist() == [[side - 10, side - 10, 10, 10], [0, 0, side, side]]
    assert shared_pixels([masks], [masks]).tolist() == [100, 83, 83, side * (side - 2) + 4]


def runs(counts, size=(10, 10)):
    return {"size": size, "counts": counts}


FAULTS = [
    (None, "must be a list of polygons, or an object"),
    ("T3", "must be a list of polygons, or an object"),
    ({"counts": "T3"}, 'with "size" and "counts"'),
    ([], "no polygon of three points"),
    ([[]], "no polygon of three points"),
    ([[1, 1, 5, 5]], "no polygon of three points"),
    (TRIANGLE, "each a list of numbers"),
    (["112288"], "each a list of numbers"),
    ([[[1, 1], [8, 1], [8, 8]]], "each a list of numbers"),
    ([[*TRIANGLE, None, 1]], "each a list of numbers"),
    ([[*TRIANGLE, 10**400, 1]], "each a list of numbers"),
    ([TRIANGLE, [*TRIANGLE, 3]], "7 numbers"),
    *(([[*TRIANGLE, 1, y]], "not a finite number between") for y in (np.nan, np.inf, -1e300, 1e6 + 1)),
    (runs([5, 3]), "add up to 8 pixels, but 10 x 10 is 100"),
    (runs("53"), "add up to 8 pixels"),
    (runs(""), "add up to 0 pixels"),
    (runs([]), "add up to 0 pixels"),
    (runs([2**31 - 1, 2**31 - 1, 102]), "add up to 4,294,967,396 pixels"),
    (runs([-5, 100]), "negative run"),
    *((runs(counts), "neither text nor a list of whole") for counts in ([50.5, 49.5], [2**32 + 100], None, [[100]])),
    (runs("b'T3'"), 'character "\'"'),
    (runs("T3p"), "character 'p'"),
    (runs(b"T3\xff"), r"character '\xff'"),
    (runs("T3é"), r"character '\xe9'"),
    (runs("T3\ud800"), r"character '\ud800'"),
    *((runs(text), "damaged") for text in ("T3P", "U3O", "TSPPPPP0", "TSPPPP4", "o" * 99 + "0")),
    (runs("T3", [20, 5]), "is 20 x 5 (height x width), but its image is 10 x 10"),
    *((runs("T3", size), "must have from 1 to") for size in ([-10, -10], [0, 0], [10**5, 10**5])),
    *((runs("T3", size), "no possible [height, width]") for size in ([100], [10, 10, 1], [10.5, 10], [10**30, 1], 7)),
]


def test_each_fault_is_named_and_leaves_its_neighbours_whole(backend):
    good = [[TRIANGLE], runs("5:e2"), runs([5.0, "10", 85], [10.0, np.int64(10)])]
    values = [value for index, (bad, _) in enumerate(FAULTS) for value in (bad, good[index % 3])]
    table = read_masks(values, [(10, 10)] * len(values))
    assert list(table.faults) == list(range(0, len(values), 2))
    for (bad, cause), found in zip(FAULTS, table.faults.values(), strict=True):
        assert cause in found, bad
        assert read_masks([bad], [(10, 10)]).faults == {0: found}
    areas = [area for index in range(len(FAULTS)) for area in (0, (21, 10, 10)[index % 3])]
    (masks,) = table.per_image(np.arange(len(values)), [len(values)])
    assert table.areas.tolist() == masks.dense().sum((1, 2)).tolist() == areas
    assert shared_pixels([masks], [masks]).reshape(len(values), -1).diagonal().tolist() == areas
    assert not table.boxes()[::2].any()


def test_sizes_and_limits(backend):
    zigzag = [[0, 0, 10**6, 1] * 3]
    values = [runs("T3", [20, 5]), [TRIANGLE], [TRIANGLE], [TRIANGLE], zigzag]
    table = read_masks(values, [(0, 0), (0, 0), (10, 0), (2**40, 2**40), (10, 10**6)])
    assert table.sizes.tolist() == [[20, 5], [0, 0], [0, 0], [0, 0], [10, 10**6]]
    causes = {1: 'need the "height"', 2: 'need the "height"', 3: "from 1 to 2,147,483,647", 4: "over 4,194,304 pixels"}
    assert table.faults.keys() == causes.keys() and all(causes[row] in table.faults[row] for row in causes)
    assert table.per_image([0, 1], [2])[0].shape == (2, 20, 5)
    assert read_masks([], np.zeros((0, 2), int)).per_image([], [0, 0])[1].shape == (0, 0, 0)


def plain_runs(text):
    """The runs of a string by the format's definition, or None."""
    found, digits = [], []
    for digit in (code - 48 for code in text):
        digits.append(digit % 32)
        if not 0 <= digit < 64 or len(digits) > 7:
            return None
        if digit < 32:
            number = sum(part * 32**place for place, part in enumerate(digits)) - (digit >= 16) * 32 ** len(digits)
            found.append(number + (found[-2] if len(found) > 2 else 0))
            digits = []
    return None if digits or min(found, default=0) < 0 or not 0 < sum(found) < 2**31 else found


def test_random_text_is_read_or_refused_by_the_definition(backend, small_batches):
    rng = np.random.default_rng(0)
    alphabet = np.frombuffer(b"0123456789?@NOPQRo" * 4 + b"/p", np.uint8)
    texts = [rng.choice(alphabet, rng.integers(0, 12)).tobytes() for _ in range(2100)]
    expected = [plain_runs(text) for text in texts]
    values = [runs(text, [1, sum(own or [1])]) for text, own in zip(texts, expected, strict=True)]
    table = read_masks(values, np.zeros((len(values), 2), int))
    assert list(table.faults) == [row for row, own in enumerate(expected) if own is None]
    assert table.areas.tolist() == [sum((own or [])[1::2]) for own in expected]
    assert 400 < len(table.faults) < 1600


def test_shared_pixels_are_those_of_the_dense_masks(backend, small_batches):
    rng = np.random.default_rng(1)
    sizes, sides, dense = rng.integers(1, 30, (24, 2)).tolist(), [], []
    for most in (12, 6):
        counts = rng.integers(0, most, len(sizes))
        values = [random_values(rng, count, *size) for count, size in zip(counts, sizes, strict=True)]
        dense.append([[pixels(value, *size) for value in own] for own, size in zip(values, sizes, strict=True)])
        order, flat = rng.permutation(counts.sum()), [value for own in values for value in own]
        table = read_masks([flat[row] for row in order], np.repeat(sizes, counts, 0)[order])
        sides.append(table.per_image(order.argsort(), counts))
    expected = [(a & b).sum() for found, true in zip(*dense, strict=True) for a in found for b in true]
    shared = shared_pixels(*sides)
    assert shared.dtype == np.int32 and shared.tolist() == expected and 100 < np.count_nonzero(shared) < len(shared)
    assert shared_pixels(*([copy.copy(image) for image in side] for side in sides)).tolist() == expected
    assert [count for a, b in zip(*sides, strict=True) for count in shared_pixels([a], [b])] == expected


def test_masks_of_different_sizes_are_refused():
    wide, tall, none = (RunLengthMasks.of(records) for records in ([runs("T3", [5, 20])], [runs("T3", [20, 5])], []))
    with pytest.raises(ValueError, match="image 1, the detected masks are 5 x 20 but the true masks are 20 x 5"):
        shared_pixels([none, wide], [tall, tall])
    with pytest.raises(ValueError, match="for 2 images, but true masks for 1"):
        shared_pixels([wide, wide], [wide])
    assert shared_pixels([wide[:0], none], [tall, wide]).tolist() == shared_pixels([], []).tolist() == []
    table = read_masks([runs("T3"), runs("T3", [5, 20]), runs("T3", [20, 5])], np.zeros((3, 2), int))
    with pytest.raises(ValueError, match="image 2 differ in size, such as 5 x 20 and 20 x 5"):
        table.per_image(np.arange(3), [1, 0, 2])
    with pytest.raises(ValueError, match="differ in size"):
        RunLengthMasks.of([runs("T3"), runs("T3", [5, 20])])
    with pytest.raises(ValueError, match="Mask 1 has runs that add up to 8"):
        RunLengthMasks.of([runs("T3"), runs([8])])


def test_it_stands_for_a_tensor():
    dense = torch.rand(5, 7, 9) < torch.tensor([0, 0.2, 0.5, 0.9, 1])[:, None, None]
    masks = RunLengthMasks.from_dense(dense)
    assert (len(masks), masks.shape, repr(masks)) == (5, (5, 7, 9), "RunLengthMasks(5 of 7 x 9)")
    assert masks.areas.tolist() == dense.sum((1, 2)).tolist()
    assert masks.to("cuda", non_blocking=True) is masks.cpu() is masks
    assert np.array_equal(np.asarray(masks, np.uint8), dense) and torch.equal(torch.stack(list(masks)), dense)
    for index in (1, -1, np.int64(2), torch.tensor(3)):
        assert torch.equal(masks[index], dense[index])
    flags = torch.tensor([True, False, True, True, False])
    for index in (slice(1, None, 2), slice(0), [], [4, 0, 0], torch.tensor([2]), flags, flags.numpy()):
        assert torch.equal(masks[index].dense(), dense[index])
    assert torch.equal(masks[flags.byte()].dense(), dense[flags])
    for index in (5, flags[1:], None, (0, 1)):
        with pytest.raises(IndexError):
            masks[index]
    for shape in ((0, 4, 5), (2, 0, 5)):
        assert RunLengthMasks.from_dense(torch.zeros(shape, dtype=torch.bool)).dense().shape == shape
    for wrong in (dense.float(), dense[0]):
        with pytest.raises(ValueError, match="Expected bool masks"):
            RunLengthMasks.from_dense(wrong)


def test_a_pickle_holds_only_its_own_rows():
    dense = torch.rand(200, 20, 20) < 0.5
    masks = RunLengthMasks.from_dense(dense)
    saved = pickle.dumps(masks[[7, 3]])
    assert 10 * len(saved) < len(pickle.dumps(masks))
    assert torch.equal(pickle.loads(saved).dense(), dense[[7, 3]])


@needs_data
def test_every_mask_of_coco100(backend):
    truth, results = (
        json.loads((DATA / "coco100" / name).read_bytes()) for name in ("ground_truth.json", "masks.json")
    )
    size_of = {image["id"]: (image["height"], image["width"]) for image in truth["images"]}
    sides, theirs = [], []
    for records in (results, truth["annotations"]):
        values, sizes = [r["segmentation"] for r in records], [size_of[r["image_id"]] for r in records]
        table, expected = (
            read_masks(values, sizes),
            [reference(v, *size) for v, size in zip(values, sizes, strict=True)],
        )
        assert not table.faults
        assert table.areas.tolist() == [coco.area(mask) for mask in expected]
        assert np.array_equal(table.boxes(), coco.toBbox(expected))
        # A mask that shares all its pixels with one of the same area is that mask.
        alone = np.arange(len(values)), [1] * len(values)
        again = read_masks(expected, sizes).per_image(*alone)
        assert np.array_equal(shared_pixels(table.per_image(*alone), again), table.areas)
        rows = [[row for row, r in enumerate(records) if r["image_id"] == image] for image in size_of]
        sides.append(table.per_image(np.concatenate(rows), [*map(len, rows)]))
        theirs.append([[expected[row] for row in own] for own in rows])
    pairs = [[a, b] for found, true in zip(*theirs, strict=True) for a in found for b in true]
    assert shared_pixels(*sides).tolist() == [coco.area(coco.merge(pair, intersect=True)) for pair in pairs]
