"""What gives metrics and collections their `state_dict`, and a place in that of a model."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from torchmetrics_lite.core.accumulator import Reader
from torchmetrics_lite.distributed.groups import group_size
from torchmetrics_lite.distributed.merging import OverRanks
from torchmetrics_lite.saving import dcp, entry, pickles
from torchmetrics_lite.saving import state_dict as flat


class Saved(OverRanks):
    """Saves and loads the tallies of its members, and of the metrics that they hold."""

    _saved_with_model = False

    def persistent(self, mode: bool = True) -> None:
        """Choose by `mode` whether the state appears in a parent module's `state_dict()`. At first it does not."""
        self._saved_with_model = mode
        self._show_entry()

    def _show_entry(self) -> None:
        self._modules.pop(entry.NAME, None)
        if self._saved_with_model and self._has_entries():
            self._modules[entry.NAME] = entry.SavedState(self)

    def state_dict(self, *args: Any, sync: bool = False, **kwargs: Any) -> Any:
        """The state, as a dict of tensors.

        With `sync=True` it is the state of all ranks together, and every rank must make the call.
        """
        destination = super().state_dict(*args, **kwargs)
        for_a_parent = bool(args) or kwargs.get("destination") is not None  # which passes its own dict
        if for_a_parent and not self._saved_with_model:
            return destination
        for_dcp = dcp.asked_by_dcp()
        merged = sync or (for_dcp and self._merges_all_ranks())
        saved = self._saved_entries(merged)
        if saved and (for_a_parent or for_dcp):
            saved = entry.packed(saved, merged)
        prefix = kwargs.get("prefix", args[1] if len(args) > 1 else "")
        destination.update({prefix + key: value for key, value in saved.items()})
        return destination

    def _has_entries(self) -> bool:
        return bool(self._tallied(inner=True))

    def _saved_entries(self, merged: bool) -> dict[str, Tensor]:
        """Its own entries: of this rank or, if they are to be `merged`, of all."""
        metrics = self._tallied(inner=True)
        readers = [Reader(name, metric, metric._tally, merged) for name, metric in metrics.items()]
        return flat.save(metrics, self._totals_for(readers), merged) if metrics else {}

    def _merges_all_ranks(self) -> bool:
        """Whether `compute` would, so that the data of all ranks may be saved as one."""
        metrics = self._tallied(inner=True).values()
        return all(m.sync_on_compute and group_size(m.process_group) == group_size() for m in metrics)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Replace the state by a saved one. If that was made with other options, a ValueError names them."""
        ours = any(flat.is_key(key) or entry.is_key(key) for key in state_dict)
        if ours or not strict or not self._tallied(inner=True):
            return super().load_state_dict(state_dict, strict, assign)
        refusal = f"{type(self).__name__}: this is no torchmetrics-lite state; its keys are {[*state_dict]}."
        if not state_dict:
            raise ValueError(f"{refusal} torchmetrics saves state only after persistent(True). Pass strict=False.")
        try:
            return super().load_state_dict(state_dict, strict, assign)  # it may be torchmetrics'
        except RuntimeError as error:
            raise ValueError(f"{refusal} {error}") from None

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        def taken(is_key: Any) -> dict[str, Any]:
            keys = [key for key in state_dict if key.startswith(prefix) and is_key(key[len(prefix) :])]
            return {key[len(prefix) :]: state_dict.pop(key) for key in keys}

        try:
            state_dict.update({prefix + key: value for key, value in entry.opened(taken(entry.is_key)).items()})
            if saved := taken(flat.is_key):
                flat.load(self._tallied(inner=True), self._tallied().keys(), saved)
        except ValueError as error:
            raise ValueError(f"{prefix[:-1] or type(self).__name__}: {error}") from None
        if not saved and self._misses_entry(state_dict, prefix):
            args[2].append(prefix + entry.KEY)  # the missing keys
        self._load_other_keys(state_dict, prefix, missing=args[2], unexpected=args[3])
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _misses_entry(self, state_dict: Mapping[str, Any], prefix: str) -> bool:
        """For a `state_dict` that has none of our entries: whether it should have."""
        return self._saved_with_model and bool(self._tallied(inner=True))

    def _load_other_keys(
        self, state_dict: dict[str, Any], prefix: str, missing: list[str], unexpected: list[str]
    ) -> None:
        """Load and remove the keys of any state that is in no tally."""

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "_modules": {name: m for name, m in state["_modules"].items() if name != entry.NAME}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(pickles.migrated(state))
        self._show_entry()
