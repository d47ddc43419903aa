"""The arguments of a metric's `update`, taken apart by group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.core.columns import Arguments
from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.wrappers.keys import Key, Keys, check_count, decoded
from torchmetrics_lite.wrappers.resampling import has_samples


def each_input(change: Callable[[Any], Any], arguments: Arguments) -> Arguments:
    """The arguments with those changed that have samples. A dict, as of tasks, holds such inputs."""

    def changed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: changed(item) for key, item in value.items()}
        return change(value) if has_samples(value) else value

    return [*map(changed, arguments[0])], changed(arguments[1])


def check_sizes(arguments: Arguments, size: int) -> None:
    """Raise unless every input has that many samples."""
    sizes: list[int] = []
    each_input(lambda values: sizes.append(len(values)), arguments)
    if set(sizes) != {size}:
        found = f"the inputs have {' and '.join(map(str, dict.fromkeys(sizes)))}" if sizes else "no input has any"
        raise ValueError(f"`group` is for {size} samples, but {found}. All need one entry for each sample.")


def by_group(arguments: Arguments, keys: Keys) -> Iterator[tuple[Key, int, Arguments]]:
    """Each group with its size and its samples, in their order. This reads the codes."""
    codes = keys.codes.cpu().numpy()
    if not len(codes):
        return
    narrow = int(codes.max()) - int(codes.min()) < 2**16  # NumPy then sorts in linear time
    order = (codes.astype(np.uint16) - codes.min().astype(np.uint16) if narrow else codes).argsort(kind="stable")
    ordered = codes[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    check_count(len(starts), "group")
    for group, places in zip(decoded(ordered[starts], keys.texts), np.split(order, starts[1:]), strict=True):
        yield group, len(places), each_input(partial(_taken, places, torch.from_numpy(places)), arguments)


def _taken(places: np.ndarray, index: Tensor, values: Any) -> Any:
    if isinstance(values, Tensor):
        is_a_run = places[-1] - places[0] == len(places) - 1
        return values[places[0] : places[-1] + 1] if is_a_run else values.index_select(0, send(index, values.device))
    return (
        [values[place] for place in places.tolist()] if isinstance(values, Sequence) else np.asanyarray(values)[places]
    )
