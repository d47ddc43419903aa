"""What only all the lines together can show: that a column is not what its place says."""

import numpy as np
import torch

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.data_set import Id
from torchmetrics_lite.detection.files.folders import Folder, Rows
from torchmetrics_lite.detection.files.yolo.lines import GIVE_THE_SKELETON
from torchmetrics_lite.detection.ops.boxes import box_convert, box_iou

_SAMPLE = 1000  # lines on which another reading is tried
_BY_CHANCE = 2  # true boxes that a weak detector may meet in another order of the columns


def drop_copies(true: Rows, labels: Folder) -> None:
    """Leave out each label that repeats an earlier one of its image, as ultralytics does."""
    seen: set[tuple[int, bytes, bytes]] = set()
    copies, table = [], true.table()
    for row, stem in enumerate(true.stems):
        if row and stem != true.stems[row - 1]:
            seen.clear()
        key = true.classes[row], table[row].tobytes(), true.points[row].tobytes() if row in true.points else b""
        if key in seen:
            copies.append(row)
        seen.add(key)
    if copies:
        true.left_out.update(copies)
        warn(
            f"{labels.path}: left out {len(copies)} duplicate label{'s' * (len(copies) > 1)}, as ultralytics does; the "
            f"first is {true.where(labels, copies[0])}"
        )


def check_scores(found: Rows, results: Folder) -> None:
    """Scores may be on any scale, since only their order counts. But those above 1 would not all be whole."""
    scores = found.table()[:, 4]
    if (above := np.flatnonzero(scores > 1)).size and not (scores[above] % 1).any():
        raise ValueError(
            f"{found.where(results, above[0])}: ends in {scores[above[0]]:g}, which is a track id or a count, not a "
            "score from 0 to 1; write the results with predict(save_txt=True, save_conf=True)"
        )


def check_polygons(rows: Rows, folder: Folder) -> None:
    """Refuse lines that were read as polygons if they fit a box with keypoints: nothing else tells the two apart."""
    if len({*map(len, rows.points.values())}) == 1:
        sample = [*rows.points.values()][:: len(rows.points) // _SAMPLE + 1]
        if any(sum(_fits_a_pose(values, width) for values in sample) >= 0.8 * len(sample) for width in (2, 3)):
            raise ValueError(
                f"{rows.where(folder, next(iter(rows.points)))}: these lines may be polygons, or boxes with keypoints; "
                f"{GIVE_THE_SKELETON}, and for polygons a data.yaml without it, or iou_type segm"
            )


def _fits_a_pose(values: np.ndarray, width: int) -> bool:
    """Whether the values after the first four are points in the box that those would be."""
    if (len(values) - 4) % width:
        return False
    centre, size, points, corners = values[:2], values[2:4], values[4:].reshape(-1, width), values.reshape(-1, 2)
    inside = (abs(points[:, :2] - centre) <= 0.6 * size).all(1) | (points[:, :2] <= 0).all(1)
    # A small polygon near the middle of its image lies in that box too, and so may a rotated box.
    small = (np.ptp(corners, axis=0) < size / 3).all()
    rotated_box = len(corners) == 4 and np.allclose(corners[0] + corners[2], corners[1] + corners[3], atol=2e-3)
    return bool(inside.all() and not small and not rotated_box)


def check_columns(true: Rows, found: Rows, results: str) -> None:
    """All five numbers of a result lie from 0 to 1, so only the true boxes can show that they come in another order."""
    step = len(true.stems) // _SAMPLE + 1
    rivals: dict[tuple[str, Id], list[int]] = {
        key: [] for key in zip(true.stems[::step], true.classes[::step], strict=True)
    }
    for row, key in enumerate(zip(found.stems, found.classes, strict=True)):
        if key in rivals:
            rivals[key].append(row)
    sample = range(0, len(true.stems), step)
    pairs = [(own, row) for own in sample for row in rivals[true.stems[own], true.classes[own]][:100]]
    if not pairs:
        return
    owners, rows = np.array(pairs).T
    truth = box_convert(torch.from_numpy(true.table()[owners, :4]), "cxcywh", "xyxy")
    table = torch.from_numpy(found.table()[rows])

    def met(boxes: torch.Tensor, box_format: str) -> int:
        overlaps = box_iou(truth, box_convert(boxes, box_format, "xyxy"), aligned=True)
        return len(np.unique(owners[(overlaps >= 0.5).numpy()]))

    as_read = met(table[:, :4], "cxcywh")
    others = {
        "class score cx cy w h": met(table[:, 1:], "cxcywh"),
        "class x1 y1 x2 y2 score": met(table[:, :4], "xyxy"),
        "class score x1 y1 x2 y2": met(table[:, 1:], "xyxy"),
    }
    layout = max(others, key=others.__getitem__)
    if others[layout] > max(3 * as_read, len(sample) / 5):
        message = (
            f"{results}: the lines must be class cx cy w h score, but seem to be {layout}: read so, they meet "
            f"{others[layout]} of {len(sample)} true boxes, and as it is {as_read}; write them in the expected order"
        )
        if others[layout] > _BY_CHANCE:
            raise ValueError(message)
        warn(message)
