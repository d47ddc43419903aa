"""What a kind of statistic defines: its fields, and how a batch is measured. `statistic.py` accumulates the results."""

from typing import Any

import numpy as np

from torchmetrics_lite.core.columns import Batch
from torchmetrics_lite.core.fields import Field
from torchmetrics_lite.options import WithOptions
from torchmetrics_lite.tensors.parts import Parts


class Definition(WithOptions):
    """The methods that a subclass of `Statistic` writes. Only `fields` and `measure` are required."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "measure" in vars(cls) and "condense" not in vars(cls):  # a parent's short cut would bypass it
            cls.condense = Definition.condense  # type: ignore[method-assign]

    def fields(self) -> dict[str, Field]:
        """The pieces of state by name, such as `{"total": Sum()}`."""
        raise NotImplementedError

    def measure(self, *args: Any, **kwargs: Any) -> Parts:
        """What a batch adds to each field. It changes nothing itself, so a batch that raises costs no state."""
        raise NotImplementedError

    def inputs(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The arguments of `update` as those of `condense`, with their shapes and types checked."""
        return args

    def unmasked(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Plain arguments for `measure` that leave out what is masked, from some with NumPy's masked arrays."""
        raise ValueError("an argument has masked elements, which this metric cannot leave out. Fill or remove them.")

    def condense(self, *inputs: Any) -> Batch | None:
        """What `measure_condensed` needs of a small batch, so that it can wait in the backlog; None if it cannot.

        A statistic opts in by writing this, since a `measure` may depend on how samples are batched. On the CPU, NumPy
        arrays may come in place of tensors.
        """
        return None

    def measure_condensed(self, *columns: Any) -> Parts:
        """What `measure` would give, from the columns of one or more condensed batches. It must not raise."""
        return self.measure(*columns)

    def measure_arrays(self, *columns: Any) -> dict[str, np.ndarray] | None:
        """What `measure_condensed` would give, in NumPy, for columns that are checked arrays; None to decline."""
        return None

    def check_saved(self, saved: Parts) -> None:
        """Raise a ValueError if saved fields, each a tensor of a right shape, do not belong together."""

    def simplify(self) -> Parts:
        """The state as parts of the plain form. A statistic writes this if its `detail` is a boolean."""
        raise NotImplementedError

    def simplified(self, detailed: int) -> Parts:
        """The state as parts of the form with the detail `detailed`. By default that is what `simplify` gives."""
        return self.simplify()
