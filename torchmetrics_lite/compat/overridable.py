"""The way of a batch through a metric whose subclass may have its own `update`, `compute`, `forward` or `reset`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite.compat import overrides, own_methods, trees
from torchmetrics_lite.compat.added_state import AddedState
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.accumulator import Keywords, keywords_of
from torchmetrics_lite.core.columns import Arguments
from torchmetrics_lite.core.metric import Metric
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.core.totals import Totals

CHANGE_THE_WAY = {"update", "compute", "compute_on_cpu", "_is_synced", "dist_sync_on_step"}


class Overridable(AddedState):
    """Notes which methods a subclass has overridden. A metric with none goes straight on to the core."""

    full_state_update: bool | None = None  # False says that batches are independent, so a call updates only once

    _noted: ClassVar[Any] = None  # the class and the methods for which its overrides were noted

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._note_overrides()

    @classmethod
    def _note_overrides(cls) -> None:
        """Each instance asks again: a mixin may cut `__init_subclass__` short, and a class may be patched."""
        if is_compiling() or cls is Overridable or cls._noted == (cls, cls.update, cls.compute, cls.forward, cls.reset):
            return
        for base in cls.__bases__:
            if Overridable in base.__mro__:
                base._note_overrides()  # type: ignore[attr-defined]
        overrides.note_and_wrap(cls, Overridable)
        cls._noted = cls, cls.update, cls.compute, cls.forward, cls.reset

    def __init__(self, statistic: Statistic | None) -> None:
        super().__init__(statistic)
        self._note_overrides()
        if not (isinstance(statistic, Statistic) or (statistic is None and self._needs_no_statistic())):
            raise TypeError(
                f"{type(self).__name__} must either pass a Statistic to Metric.__init__ and write formula(), or call "
                "add_state() and write both update() and compute(). See docs/custom-metrics.md."
            )
        if statistic is None:
            self._start_attributes()

    def _needs_no_statistic(self) -> bool:
        return self._own_update and self._own_compute

    @torch.jit.unused
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._own_update or self._keeps_attributes or self._tally is None:
            return Step(True).run(self._call_into, args, kwargs)
        return self._plain_call(args, kwargs)

    def _call_into(self, step: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._keeps_attributes:
            must_run = self._own_update or self._own_compute or self.dist_sync_on_step
        else:
            must_run = self._own_update or (self._own_compute and self._tally is None)
        return own_methods.call(self, step, args, kwargs) if must_run else self._take_into(step, args, kwargs)

    def _batch_value(self, totals: Totals) -> Any:
        if self._own_compute:
            return own_methods.computed_of(self, totals)
        return Metric._batch_value(self, self._gathered(totals) if self.dist_sync_on_step else totals)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        if self._tally is not None and not (self._own_update or self._own_compute):
            return super().evaluate(*args, **kwargs)
        tree = trees.tree_of(self)

        def value() -> Any:
            for metric in tree.tallied if not is_compiling() else ():
                if metric.device.type != "meta":
                    metric._report(metric._tally.totals())
            return overrides.with_sync(self, False, self.compute)

        return own_methods.alone(self, tree, partial(self.update, *args, **kwargs), value)

    def _note_change(self, name: str) -> None:
        """A method that is set on an instance counts as an override. These options likewise change a batch's way."""
        own = vars(self)
        if name in ("update", "compute"):
            own[f"_own_{name}"] = own["_has_own_methods"] = True
        elif name == "dist_sync_on_step":
            if self._tally is None and self.dist_sync_on_step:
                own["_has_own_methods"] = True
            return
        own["_before_batch"] = _before_batch if self._is_synced or self.compute_on_cpu else None
        if self._tally is not None and name != "_is_synced":
            sharing.hold([self], self._tally.copy(self._statistic))  # so that its collections make their plans anew

    def _stays_on_cpu(self) -> bool:
        """Whether its state stays on the CPU, wherever the model and the batches are."""
        return self.compute_on_cpu and self._tally is not None and bool(self._tally.state.rows)

    def _device_for(self, device: torch.device) -> torch.device:
        return self._tally.state.device if self._stays_on_cpu() else device

    def _can_share(self) -> bool:
        apart = self._own_update or self._own_forward or self._keeps_attributes or self._before_batch is not None
        return super()._can_share() and not apart

    def _tallied(self, inner: bool = False) -> dict[str, Any]:
        return trees.tallied_in(self) if inner else super()._tallied()

    def _gathers_states(self) -> bool:
        """Whether its own `compute` runs on `add_state` states that our collective calls have gathered."""
        usual = type(self)._wrap_compute is Overridable._wrap_compute
        return usual and self._keeps_attributes and not self._has_functions()

    def _wrap_update(self, update: Callable[..., Any]) -> Callable[..., Any]:
        return partial(overrides.counted_update, self, update)

    def _wrap_compute(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        return partial(overrides.synchronised_compute, self, compute)

    def _update_keywords(self) -> Keywords:
        return keywords_of(self.update) if self._own_update else super()._update_keywords()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._note_overrides()
        super().__setstate__(state)
        own = vars(self)
        patched = "_own_update" in own or "_own_compute" in own
        if patched or (self._keeps_attributes and (self._tally is not None or self.dist_sync_on_step)):
            own["_has_own_methods"] = True
        self._note_change("_is_synced")


def _before_batch(metric: Any, arguments: Arguments) -> Arguments:
    if metric._is_synced:
        raise RuntimeError(f"{type(metric).__name__}: {overrides.SYNCED}")
    return map_tensors(Tensor.cpu, arguments) if metric._stays_on_cpu() else arguments
