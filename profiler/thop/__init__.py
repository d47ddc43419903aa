"""thop's interface on this profiler: a thop script runs with its import changed to `profiler.thop`.

>>> import torch
>>> from profiler.thop import clever_format, profile
>>> macs, params = profile(torch.nn.Linear(1000, 2000), inputs=(torch.randn(1, 1000),))
>>> clever_format([macs, params], "%.3f")
('2.000M', '2.002M')
"""

# As in thop, the function takes the name `profile` from its module. Python binds a submodule only when it first loads
# it, which is here, so no later import takes the name back.
from profiler.thop.profile import default_dtype, profile, profile_origin
from profiler.thop.utils import clever_format

__all__ = ["clever_format", "default_dtype", "profile", "profile_origin"]
