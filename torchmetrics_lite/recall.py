"""What a call's own value takes over from the batches before it: whether a count has ever been above zero.

Those batches may still wait in the backlog, and to measure them at every call would undo what it saves. So each call
leaves its answer there, and the next one takes that if nothing else has been added since.
"""

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.tensors.devices import capturing, on_host, send

Count = bool | Tensor  # a tensor only where to read it would be a wait


def ever(statistic: Statistic, name: str) -> Count:
    """Whether a scalar Sum is above zero in a statistic or, if that is of one call, in the one that it `follows`."""
    own = statistic.has(name) and (statistic.array(name) is not None or _known(statistic[name]))
    if statistic.follows is None:
        return own if isinstance(own, bool) else own > 0
    whole, entry = statistic.follows
    graph = is_compiling() or whole.captured or (not whole.on_cpu and capturing())
    answer = True if own is True else _either(own, _earlier(whole, name, graph))
    if entry is not None and not graph:
        whole.backlog.recalled = entry.columns, answer
    return answer


def _earlier(whole: Statistic, name: str, graph: bool) -> Count:
    if not graph:
        recalled, last = whole.backlog.recalled, whole.backlog.batches[-1:]
        if recalled is not None and last and last[0] is recalled[0]:
            return recalled[1]
    return whole.seen and _known(whole.measured(name) if graph or whole.damaged else whole[name])


def _known(count: Tensor) -> Count:
    return bool(count) if on_host(count) else count


def _either(first: Count, second: Count) -> Count:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return torch.logical_or(first, send(second, first.device))
    known, other = (first, second) if isinstance(first, bool) else (second, first)
    return True if known else other if isinstance(other, bool) else other.bool()
