"""A user's modules twice: as they are written, on torchmetrics, and with nothing but the import changed."""

import re
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType


def on_both(name):
    theirs = import_module(f"tests.compat.{name}")
    ours = ModuleType(f"{theirs.__name__}_on_ours")
    if sys.modules.setdefault(ours.__name__, ours) is ours:
        source = Path(theirs.__file__).read_text(encoding="utf-8")
        source = re.sub(r"^from torchmetrics\b", "from torchmetrics_lite", source, flags=re.MULTILINE)
        exec(compile(source, theirs.__file__, "exec"), vars(ours))
    return sys.modules[ours.__name__], theirs


OURS, THEIRS = on_both("user_metrics")
