"""Parts are what `measure` gives: a dict with what a batch adds to each field.

A part is a tensor, sparse `Cells`, a list of chunks of rows, or from a twin also a `Part` or a number. A field
that is missing, or None, gets nothing. The faults are under their own names, or together as `Findings` under `FAULTS`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite.core.fields import Fault, Field, Rows
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.kernels.dispatch import loops
from torchmetrics_lite.tensors.commit import commit
from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.tensors.parts import FAULTS, Cells, Counted, Findings, Parts, fault_table
from torchmetrics_lite.tensors.tiles import TILE, lean_in_backward, tiles

FROM_TWINS = (loops.Part, float, int)  # see kernels/native/part.h


def check_fit(statistic: Statistic, parts: Parts, held: Mapping[str, Any]) -> None:
    """Raise unless the parts fit their fields and the state that is `held`, so that no merge can fail."""
    for name, part in parts.items():
        if part is None or name == FAULTS or isinstance(part, Cells) or _is_a_twins_number(statistic, part):
            continue
        if name not in statistic.layout or not (
            type(part) is loops.Part or isinstance(part, (Tensor, np.ndarray, list))
        ):
            names = list(statistic.layout)
            raise ValueError(f"`measure` must give tensors for the fields {names}, got {part!r:.40} for {name!r}.")
        field, state = statistic.layout[name], held.get(name)
        if isinstance(field, Rows):
            known = state[0].shape[1:] if state else None
            shapes = [chunk.shape[1:] for chunk in (part if isinstance(part, list) else [part])]
        elif isinstance(part, list):
            raise ValueError(f"`measure` must give one tensor for the field {name!r}, not a list.")
        elif part.shape == field.shape or (field.open and 0 in part.shape):
            continue
        else:
            known, shapes = state.shape if state is not None and state.numel() else None, [part.shape]
        for shape in shapes:
            expected = field.sized(shape[-1] if shape else 1) if known is None else known
            if shape != expected:
                raise ValueError(
                    f"the data so far has {expected[-1]} column(s), and this has {shape[-1]}. Call reset() first."
                    if field.open and len(shape) == len(expected)
                    else f"the part for {name!r} has shape {tuple(shape)}, but its field has {tuple(expected)}."
                )


def _is_a_twins_number(statistic: Statistic, part: Any) -> bool:
    return type(part) in (int, float) and statistic._twin is not None


def findings_in(statistic: Statistic, parts: Parts) -> Findings | None:
    """The faults among the parts; None if they name none."""
    if FAULTS in parts:
        return parts[FAULTS]
    named = {}
    for name in parts:
        if name in statistic._fault_fields and parts[name] is not None:
            named[name] = parts[name]
    if not named:
        return None
    counts, examples = ({name: part[row] for name, part in named.items()} for row in (0, 1))
    device = next(iter(named.values())).device
    return Counted(fault_table(list(statistic._fault_fields), counts, examples, statistic._constants, device))


def device_for(parts: Parts, device: torch.device) -> torch.device:
    """Where parts meet state on `device`. State on the CPU moves to a part's accelerator; otherwise the part moves."""
    if device.type == "cpu":
        for part in parts.values():
            sample = part[0] if isinstance(part, list) and part else part
            if isinstance(sample, (Tensor, Cells)) and sample.device != device:
                return sample.device
    return device


def placed(statistic: Statistic, parts: Parts, device: torch.device) -> list[tuple[str, Field, Any]]:
    """The parts that add something, faults aside, each with its field and on the `device`."""
    found = []
    for name, part in parts.items():
        if part is not None and name != FAULTS and name not in statistic._fault_fields:
            field, part = statistic.layout[name], sent(part, device)
            if isinstance(field, Rows) or not field.open or part.numel():
                found.append((name, field, part))
    return found


def sent(part: Any, device: torch.device) -> Any:
    """One part on the `device`."""
    if type(part) in FROM_TWINS or type(part) is np.ndarray:
        part = torch.from_numpy(np.asarray(part))
    return each(part, lambda tensor: send(tensor, device)) if isinstance(part, list) or part.device != device else part


def each(part: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """The part with each of its tensors changed."""
    if isinstance(part, Cells):
        return part.map(change)
    return [change(chunk) for chunk in part] if isinstance(part, list) else change(part)


def merged(statistic: Statistic, many: Iterable[Parts], device: torch.device) -> Parts:
    """The parts of several batches as those of one. They keep their derivatives."""
    total: Parts = {}
    faults = None
    for parts in many:
        check_fit(statistic, parts, total)
        for name, field, part in placed(statistic, parts, device):
            if name not in total:
                total[name] = field.empty(device, part.shape[-1] if field.open and isinstance(part, Tensor) else 0)
            total[name] = field.merge(total[name], part)
        if (findings := findings_in(statistic, parts)) is not None:
            faults = Fault.empty_table(len(statistic._fault_fields), device) if faults is None else faults
            commit(Fault.table_writes(faults, send(findings.table(list(statistic._fault_fields)), device)))
        parts, part, findings = {}, None, None  # freed before a generator measures the next tile
    return total if faults is None else {**total, FAULTS: Counted(faults)}


def as_named(parts: Parts) -> list[tuple[str, Tensor]]:
    """The tensors of `merged` parts, each under the name of its field."""
    tensors = {name: part.counts if name == FAULTS else part for name, part in parts.items()}
    return [(name, chunk) for name, part in tensors.items() for chunk in (part if isinstance(part, list) else [part])]


def from_named(statistic: Statistic, named: list[tuple[str, Tensor]]) -> Parts:
    """This undoes `as_named`."""
    parts: Parts = {}
    for name, tensor in named:
        if isinstance(statistic.layout.get(name), Rows):
            parts.setdefault(name, []).append(tensor)
        else:
            parts[name] = Counted(tensor) if name == FAULTS else tensor
    return parts


def in_tiles(statistic: Statistic, measure: Any, tensors: Sequence[Any], size: int = TILE, whole: Any = None) -> Parts:
    """`measure(*tensors)`, taken over tiles of about `size` elements, so that its temporaries stay small.

    The dimension `whole` of the first tensor is never cut.
    """
    if is_compiling() or tensors[0].numel() <= size:
        return measure(*tensors)
    measure = lean_in_backward(measure, tensors)  # or autograd would keep the temporaries of every tile
    return merged(statistic, (measure(*tile) for tile in tiles(tensors, size, whole)), tensors[0].device)
