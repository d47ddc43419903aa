"""Making a job fail at a chosen point. Each function returns how many points the job passed."""

import sys
from contextlib import suppress
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import torchmetrics_lite

PACKAGE = str(Path(torchmetrics_lite.__file__).parent)


def interrupted(job, point=None):
    """Ctrl-C, as the package's code comes to a line."""
    passed = 0

    def trace(frame, event, argument):
        nonlocal passed
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        passed += event == "line"
        if event == "line" and passed - 1 == point:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    with suppress(KeyboardInterrupt), torch.no_grad():
        sys.settrace(trace)
        try:
            job()
        finally:
            sys.settrace(before)
    return passed


def out_of_memory(job, point=None):
    """An operator finds no memory."""
    passed = 0

    class Failing(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            nonlocal passed
            passed += not operator.is_view
            if not operator.is_view and passed - 1 == point:
                raise torch.OutOfMemoryError
            return operator(*args, **kwargs or {})

    with suppress(torch.OutOfMemoryError), Failing():
        job()
    return passed
