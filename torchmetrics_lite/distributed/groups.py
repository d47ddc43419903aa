"""Where this process stands in a process group."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist


def in_a_process_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank_and_size(process_group: Any = None) -> tuple[int, int]:
    """This process's rank and the group's size; (0, 1) outside any group."""
    if not in_a_process_group() or dist.get_rank(process_group) < 0:
        return 0, 1
    return dist.get_rank(process_group), dist.get_world_size(process_group)


def group_size(process_group: Any = None) -> int:
    """The number of ranks; 1 outside any group."""
    return rank_and_size(process_group)[1]


def message_device(process_group: Any, state_devices: Sequence[torch.device]) -> torch.device:
    """Where a group's messages go: the CPU if it serves that, else the one it is bound to, else the state's device.

    NCCL refuses any but the one it is bound to. The current device comes last: a program that never sets it would send
    every rank's messages to GPU 0.
    """
    # "gloo", "nccl" or, for several back ends, "cpu:gloo,cuda:nccl".
    served = [pair.partition(":")[0] for pair in dist.get_backend_config(process_group).split(",")]
    if "cpu" in served:
        return torch.device("cpu")
    bound = getattr(dist.group.WORLD if process_group is None else process_group, "bound_device_id", None)
    choices = [device for device in [bound, *state_devices] if device is not None and device.type in served]
    return choices[0] if choices else torch.device(served[0])


class GroupHandle:
    """Holds a process group, which can be neither copied nor pickled. A copy shares it, and a pickle forgets it."""

    def __init__(self, group: Any) -> None:
        self.group, self.lost = group, False

    def get(self) -> Any:
        if self.lost and group_size() > 1:
            raise RuntimeError("A pickle cannot hold a process group. Set this metric's `process_group` again.")
        return self.group

    def __deepcopy__(self, memo: dict[int, Any]) -> "GroupHandle":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"group": None, "lost": self.lost or self.group is not None}


torch.serialization.add_safe_globals([GroupHandle])
