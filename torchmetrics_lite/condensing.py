"""Whether a batch may wait in its statistic's backlog, and the short way there for a loop on the CPU."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from torchmetrics_lite.backlog import Entry, Form
from torchmetrics_lite.core.columns import Batch, CannotWait
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.kernels.dispatch import has_twins
from torchmetrics_lite.tensors.commit import commit
from torchmetrics_lite.tensors.devices import capturing

_MOST_FORMS = 512


def condensed(statistic: Statistic, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Batch, Entry] | None:
    """The batch, if it may wait. A graph must hold all of an update's work, and bad input is left to `measure`."""
    if type(statistic).condense is Statistic.condense or is_compiling() or (not statistic.on_cpu and capturing()):
        return None
    try:
        inputs = statistic.inputs(*args, **kwargs)
        batch = statistic.condense(*inputs)
    except (CannotWait, TypeError, ValueError):
        return None
    if batch is None:
        return None
    entry, given, backlog = Entry.of(batch), [*args, *kwargs.values()], statistic.backlog
    forms = backlog.forms  # taken first: another thread's new kind comes with a new dict
    as_given = statistic.on_cpu and entry.kind == backlog.kind and all(map(operator.is_, given, inputs))
    if as_given and (form := _form_of(given, list(kwargs))) is not None:
        if len(forms) >= _MOST_FORMS:
            forms.clear()
        forms[form] = backlog.cost(entry)
    return batch, entry


def repeated(statistic: Statistic, args: Sequence[Any], kwargs: dict[str, Any], add: bool = False) -> Batch | None:
    """The batch, if the arguments have the form of earlier ones. `add` adds it too.

    This is all of most updates on the CPU, so it does in few calls what `condensed` and `Statistic.writes` do in many.
    """
    if is_dynamo_compiling() or not (forms := statistic.backlog.forms):
        return None
    inputs = []
    found: list[Any] = []
    try:
        for value in (*args, *kwargs.values()) if kwargs else args:
            if type(value) is Tensor:
                value = (value.detach() if value.requires_grad else value).numpy()
                found += value.shape, value.dtype
            else:
                found.append(type(value))
            inputs.append(value)
        if (cost := forms.get((*found, *kwargs))) is None:
            return None
        batch = statistic.condense(*inputs)
    except (CannotWait, RuntimeError, TypeError):  # the last two for a tensor that NumPy cannot view
        return None
    if add and batch is not None:
        columns = []
        for column in batch:
            columns.append(column if column is None else column.tobytes())
        with statistic.lock:
            backlog = statistic.backlog
            if backlog.forms is not forms or backlog.room <= 0:
                return None
            backlog.room -= cost
            backlog.batches.append(columns)
    return batch


def postpone(statistic: Statistic, entry: Entry) -> None:
    """Add a batch that `repeated` has given, as its entry."""
    with statistic.lock:
        commit(statistic.writes(None, entry))


def _form_of(given: list[Any], keywords: list[str]) -> Form | None:
    """None unless the arguments are numbers, or tensors that NumPy takes as they are."""
    if keywords and len({id(value) for value in given}) < len(given):
        return None  # it cannot be told whether the keywords came in the order of the inputs
    found: list[Any] = []
    for value in given:
        if type(value) in (int, float):
            found.append(type(value))
        elif type(value) is Tensor and has_twins(value) and value.dtype not in (torch.float16, torch.bfloat16):
            found += tuple(value.shape), np.dtype(str(value.dtype).removeprefix("torch."))
        else:
            return None
    return (*found, *keywords)
