"""Lets `torch.load` open saved results, also under the paths by which version 0.1.0 pickled them."""

import sys
from types import ModuleType

import torch

from profiler._count.cost import Cost
from profiler._profile import UncountedError, UncountedWarning
from profiler._results.diff import Change, Diff
from profiler._results.figures import Figures, Layer
from profiler._results.memory import Footprint, Memory
from profiler._results.report import Report
from profiler._results.text import Table
from profiler._speed.hardware import Hardware
from profiler._speed.roofline import Roofline, RooflinePoint
from profiler._speed.timing import LayerTime, Measurement
from profiler._zoo.compare import Comparison, Entry

_CLASSES: dict[str, list[type]] = {
    "profiler._compare": [Comparison, Entry],
    "profiler._formulas": [Cost],
    "profiler._hardware": [Hardware],
    "profiler._report": [Figures, Layer, Report],
    "profiler._roofline": [Roofline, RooflinePoint],
    "profiler._text": [Table],
    "profiler._timing": [LayerTime, Measurement],
}

for _path, _kinds in _CLASSES.items():
    sys.modules[_path] = ModuleType(_path)
    vars(sys.modules[_path]).update({kind.__name__: kind for kind in _kinds})
    # They are plain data, so `torch.load` may build them under either path.
    torch.serialization.add_safe_globals([*_kinds, *((kind, f"{_path}.{kind.__name__}") for kind in _kinds)])
torch.serialization.add_safe_globals([Change, Diff, Footprint, Memory, UncountedError, UncountedWarning])
