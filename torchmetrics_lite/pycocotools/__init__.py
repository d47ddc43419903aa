"""pycocotools' three modules, `coco`, `cocoeval` and `mask`, with no need of that package."""

import sys
from pathlib import Path

__all__ = ["init_as_pycocotools"]


def init_as_pycocotools() -> None:
    """Make every later `import pycocotools` find this package, also in the workers that this process starts.

    Call it before importing a library that looks for pycocotools as it is imported, as torchmetrics does.
    """
    # `multiprocessing` hands `sys.path` to its workers, and `importlib.metadata` reads a version from there.
    folder = str(Path(__file__).with_name("_path"))
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    for name in [name for name in sys.modules if name.partition(".")[0] == "pycocotools"]:
        del sys.modules[name]
