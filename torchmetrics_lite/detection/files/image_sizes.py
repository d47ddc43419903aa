"""The sizes of the images in a folder, from their headers."""

from torchmetrics_lite._optional import require
from torchmetrics_lite.detection.files.data_set import Size
from torchmetrics_lite.detection.files.folders import Folder, Path, list_folder, require_files
from torchmetrics_lite.detection.files.reading import Reading

_SUFFIXES = (
    ".avif",
    ".bmp",
    ".gif",
    ".jfif",
    ".jp2",
    ".jpeg",
    ".jpg",
    ".mpo",
    ".png",
    ".ppm",
    ".pgm",
    ".tif",
    ".tiff",
    ".webp",
)
_ORIENTATION, _ON_ITS_SIDE = 0x0112, (5, 6, 7, 8)  # of EXIF


def list_images(folder: Path) -> Folder:
    return require_files(list_folder(folder, _SUFFIXES), "images")


def read_sizes(reading: Reading, folder: Folder) -> dict[str, Size]:
    """The (height, width) of each image that can be read, as it is shown: after the turn that EXIF asks for."""
    pillow = require("PIL.Image", "yolo", "pillow")
    sizes = {}
    for stem, path in reading.track(folder.files.items(), folder.path):
        try:
            with pillow.open(path) as image:
                # To look for EXIF elsewhere, Pillow would decode a whole PNG. It turns a TIFF's size by itself.
                turned = "exif" in image.info and image.getexif().get(_ORIENTATION) in _ON_ITS_SIDE
                sizes[stem] = (image.width, image.height) if turned else (image.height, image.width)
        except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
            reading.fault(folder.path, f"{path}: cannot be read as an image: {error}")
    return sizes
