"""What metrics and collections both do for the state that is kept in attributes, and for torchmetrics' members."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Self

from torchmetrics_lite.compat import attributes, trees, views
from torchmetrics_lite.compat.attributes import is_theirs, states_of
from torchmetrics_lite.core.accumulator import Accumulator
from torchmetrics_lite.core.results import floating
from torchmetrics_lite.distributed.wire import bytes_of, tensor_of
from torchmetrics_lite.saving.saved import Saved
from torchmetrics_lite.tensors.commit import commit
from torchmetrics_lite.tensors.devices import wide


class WithAttributes(Saved):
    """Merges and saves `add_state` states beside the tallies, and loads what torchmetrics has saved."""

    # Which public methods a subclass has overridden.
    _own_update = _own_compute = _own_forward = _own_reset = _has_own_methods = False

    def set_dtype(self, dst_type: torch.dtype) -> Self:
        """Give floating results the type `dst_type`, such as `torch.float32`. Returns the metric.

        No state is narrowed.
        """
        floating(dst_type)
        for metric in trees.metrics_in(self).values():
            if not is_theirs(metric):
                metric._result_dtype = dst_type
                if metric._keeps_attributes and dst_type == torch.float64:
                    metric._convert_states(metric.device, wide(metric.device))
                    metric.double()  # a network that it holds
            elif dst_type == torch.float64:
                metric.set_dtype(dst_type)
        return self

    def persistent(self, mode: bool = True) -> None:
        super().persistent(mode)
        for metric in trees.tree_of(self).keepers:
            flags = metric._persistent if is_theirs(metric) else metric._persistent_states
            flags.update(dict.fromkeys(states_of(metric), mode))

    def _merge_rest(self, others: Sequence[Accumulator], in_front: bool) -> None:
        commit(trees.merging_attributes(self, [trees.added_states(other, self) for other in others], in_front))

    def state_dict(self, *args: Any, sync: bool = False, **kwargs: Any) -> Any:
        for_a_parent = bool(args) or kwargs.get("destination") is not None
        if sync and (self._saved_with_model or not for_a_parent) and self._has_shares():
            raise ValueError(
                f"{type(self).__name__}: `sync=True` cannot resume a window, or states of add_state. Save each rank's "
                "own state_dict(), or save within the metric's sync_context() and load that on one rank."
            )
        destination = super().state_dict(*args, sync=sync, **kwargs)
        if not for_a_parent:
            kept = {key: state.clone() for key, state in self._wrappers_states().items() if isinstance(state, Tensor)}
            destination.update({kwargs.get("prefix", "") + key: state for key, state in kept.items()})
        return destination

    def _wrappers_states(self) -> dict[str, Any]:
        """The states of built-in wrappers, which are saved like tallies, whether or not they are persistent."""
        wrappers = [(path, m) for path, m in self.named_modules() if getattr(type(m), "_always_saved", False)]
        return {f"{path}{'.' * bool(path)}{name}": s for path, m in wrappers for name, s in states_of(m).items()}

    def _windows(self) -> dict[str, Any]:
        """Those of them that are no tensors."""
        return {key: state for key, state in self._wrappers_states().items() if not isinstance(state, Tensor)}

    def _has_entries(self) -> bool:
        return super()._has_entries() or bool(self._windows())

    def _saved_entries(self, merged: bool) -> dict[str, Tensor]:
        return {**super()._saved_entries(merged), **{key: as_bytes(state) for key, state in self._windows().items()}}

    def _merges_all_ranks(self) -> bool:
        return super()._merges_all_ranks() and not self._windows()

    def _has_shares(self) -> bool:
        """Whether it saves states that differ between the ranks, and that could not be given to one of them alone."""
        for metric in trees.tree_of(self).keepers:
            always = getattr(type(metric), "_always_saved", False)
            flags = metric._persistent if is_theirs(metric) else metric._persistent_states
            for name in states_of(metric):
                is_extreme = attributes.reduction_name(metric._reductions[name]) in ("min", "max")
                if not is_extreme if always else flags[name]:
                    return True
        return False

    def _misses_entry(self, state_dict: Mapping[str, Any], prefix: str) -> bool:
        return super()._misses_entry(state_dict, prefix) and not views.their_keys(self, state_dict, prefix)

    def _load_other_keys(
        self, state_dict: dict[str, Any], prefix: str, missing: list[str], unexpected: list[str]
    ) -> None:
        views.load_their_keys(self, state_dict, prefix, unexpected)


def as_bytes(state: Any) -> Tensor:
    """A state that is no tensor as one, so that safetensors takes it."""
    torch.save(state, file := io.BytesIO())
    return tensor_of(file.getvalue())


def from_bytes(saved: Tensor) -> Any:
    return torch.load(io.BytesIO(bytes_of(saved)), map_location="cpu", weights_only=True)
