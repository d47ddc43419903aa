"""thop's interface on this profiler: a thop script runs with its import changed to `profiler.thop`.

>>> import torch
>>> from profiler.thop import clever_format, profile
>>> macs, params = profile(torch.nn.Linear(1000, 2000), inputs=(torch.randn(1, 1000),))
>>> clever_format([macs, params], "%.3f")
('2.000M', '2.002M')
"""

import sys

# As in thop, the function takes the name `profile` from its module. Python binds a submodule only when it first loads
# it, which is here, so no later import takes the name back.
from profiler.thop.profile import default_dtype, profile, profile_origin
from profiler.thop.utils import clever_format

__all__ = ["clever_format", "default_dtype", "init_as_thop", "profile", "profile_origin"]


def init_as_thop() -> None:
    """Make every later `import thop` in this process find this package, as in ultralytics' or YOLOv5's own code."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "thop"]:
        del sys.modules[name]
    ours = [name for name in sys.modules if f"{name}.".startswith(f"{__name__}.")]
    sys.modules.update({name.removeprefix("profiler."): sys.modules[name] for name in ours})
