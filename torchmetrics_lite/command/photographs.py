"""`--images`: finding the files of a data set's images in a folder, and reading them at a small size."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchmetrics_lite._optional import require
from torchmetrics_lite.detection.files.coco.file_names import images_named
from torchmetrics_lite.detection.files.data_set import Size
from torchmetrics_lite.detection.files.yolo.images import SUFFIXES

_LONGEST_SIDE = 900  # in pixels


class Photographs:
    """The annotations' names are only looked up among the files that the folder has, so none can lead out of it."""

    def __init__(self, folder: str, names: Sequence[str]) -> None:
        self.folder = Path(folder).resolve()
        paths = (Path(parent, name) for parent, _, files in os.walk(self.folder) for name in files)
        self.paths = sorted(path.relative_to(self.folder) for path in paths if path.suffix.lower() in SUFFIXES)
        self.places = images_named(names, [path.as_posix() for path in self.paths])

    def read(self, image: int, size: Size | None) -> tuple[np.ndarray, Size]:
        """The pixels [height, width, 3] of one of the names, and the size that its annotations go by, if not `size`.

        A ValueError says why there are none.
        """
        pillow, operations = (require(f"PIL.{name}", "plot", "pillow") for name in ("Image", "ImageOps"))
        if len(places := self.places[image]) != 1:
            raise ValueError(f"{len(places)} files fit that name" if places else "no file has that name")
        try:
            path = (self.folder / self.paths[places[0]]).resolve()
            if not path.is_relative_to(self.folder) or not path.is_file():
                raise ValueError("it is a link, and not to a file in the folder")
            with pillow.open(path) as stored:
                shown = operations.exif_transpose(stored)
                if shown.size != stored.size and size == stored.size[::-1]:  # the annotations disregard EXIF's turn
                    shown = stored.copy()
        except (OSError, SyntaxError, RuntimeError, pillow.DecompressionBombError) as error:
            raise ValueError(f"it cannot be read as an image ({type(error).__name__})") from None
        size = size or (shown.height, shown.width)
        if shown.mode.startswith(("I", "F")):  # Pillow would clip more than eight bits to white
            values = np.nan_to_num(np.asarray(shown, np.float64))
            shown = pillow.fromarray((255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8))
        shown = shown.convert("RGB")
        shown.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return np.asarray(shown), size
