"""The lines of YOLO's text files: boxes, polygons, or boxes with keypoints."""

from typing import Any, NamedTuple

from torchmetrics_lite.detection.files.class_names import ClassList
from torchmetrics_lite.detection.files.folders import Folder, Record, Rows, is_number, numbers
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.yolo.classes import Labels

GIVE_THE_SKELETON = 'for keypoints, give the data.yaml that has "kpt_shape" with --names FILE or names='

_LOWEST, _HIGHEST = -0.5, 1.5  # a box that was not clipped reaches beyond its image
_FARTHEST_KEYPOINT = 5


class Skeleton(NamedTuple):
    points: int
    width: int  # of a point: x and y, and perhaps its visibility
    sigmas: tuple[float, ...] | None  # None for those of COCO's people


class Truth(NamedTuple):
    """The labels, as far as the results are read by them."""

    folder: Folder
    rows: Rows
    labels: Labels  # of the results' classes
    skeleton: Skeleton | None
    may_be_poses: bool  # whether nothing says that long lines are polygons


def skeleton_of(listed: ClassList) -> Skeleton | None:
    """The keypoints that a data.yaml declares, with the sigmas that ultralytics would use."""
    settings = listed.settings or {}
    if not (shape := settings.get("kpt_shape")):
        return None
    if not _are_positive(shape, 2) or not str(shape[0]).isdecimal() or str(shape[1]) not in ("2", "3"):
        raise ValueError(f'{listed.source}: "kpt_shape" must be [keypoints, 2 or 3], but is {shown(shape)}')
    points, width = map(int, shape)
    if sigmas := settings.get("kpt_oks_sigmas"):
        if not _are_positive(sigmas, points):
            raise ValueError(f'{listed.source}: "kpt_oks_sigmas" must be a list of {points} numbers above 0')
        return Skeleton(points, width, (*map(float, sigmas),))
    if points > 10_000:
        raise ValueError(f'{listed.source}: "kpt_shape" may have at most 10,000 keypoints')
    return Skeleton(points, width, None if (points, width) == (17, 3) else (1 / points,) * points)


def _are_positive(values: Any, count: int) -> bool:
    listed = isinstance(values, list) and len(values) == count
    return listed and all(is_number(str(value)) and float(value) > 0 for value in values)


class Lines:
    """The lines of the labels, or of the results, which end in a score."""

    def __init__(self, labels: Labels, skeleton: Skeleton | None, scored: bool) -> None:
        self.labels, self.skeleton, self.scored = labels, skeleton, scored

    def parse(self, words: list[str]) -> Record:
        """The label; and the box, the score, and the keypoints or the polygon. A polygon's box is the one around it."""
        count = len(words) - 1 - self.scored
        if self.skeleton:
            fits = count in (4, 4 + self.skeleton.points * self.skeleton.width)
        else:
            fits = count >= 4 and count % 2 == 0
        if not fits:
            raise ValueError(f"has {len(words)} values; expected {self._expected(count)}")
        label, values = self.labels.of_word(words[0]), numbers(words[1:])
        score = values.pop() if self.scored else 0.0
        box, points = (values[:4], values[4:]) if self.skeleton or count == 4 else (values, values)
        if min(box) < _LOWEST or max(box) > _HIGHEST:
            hint = f"; {GIVE_THE_SKELETON}" if len(box) > 4 else ", and the score must come last" * self.scored
            raise ValueError(f"coordinates must be fractions of the image's width and height, not pixels{hint}")
        if len(box) > 4:
            (left, right), (top, bottom) = ((min(axis), max(axis)) for axis in (points[::2], points[1::2]))
            box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        elif box[2] < 0 or box[3] < 0:
            raise ValueError("has a negative width or height")
        elif points and self.skeleton:
            _check_keypoints(points, self.skeleton.width)
        return label, [*box, score, *points]

    def _expected(self, count: int) -> str:
        score = " score" * self.scored
        if self.skeleton:
            points, width, _ = self.skeleton
            layout, count = f'class cx cy w h, the {points} x {width} of "kpt_shape"{score}', count - points * width
        else:
            layout = f"class cx cy w h{score}" if count < 6 else f"class x1 y1 x2 y2 x3 y3 ...{score}"
        if self.scored:
            hint = "ultralytics writes the score with save_conf=True"
            hint = "a track id or an angle cannot be read" if count == 5 else hint
        else:
            hint = "results, which have a score, come second, and a track id or an angle cannot be read" * (count == 5)
        return "; ".join(filter(None, [layout, hint, GIVE_THE_SKELETON * (count > 5 and not self.skeleton)]))


def _check_keypoints(values: list[float], width: int) -> None:
    visibilities = values[2::3] if width == 3 else [1.0] * (len(values) // 2)
    if min(visibilities) < 0 or max(visibilities) > 2:
        raise ValueError("the third value of a keypoint, its visibility, must be from 0 to 2")
    points = zip(values[::width], values[1::width], visibilities, strict=True)
    if any(seen and max(x, y) > _FARTHEST_KEYPOINT for x, y, seen in points):
        raise ValueError("keypoints must be fractions of the image's width and height, not pixels")
