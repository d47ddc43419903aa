"""Resamples of a metric whose state is only sums, as that of counts, mean errors, overlaps and perplexity is.

Each sample is measured once, alone. A resample's state is then a sparse matrix of those parts times its weights, and
the metric's own formula reads many such states at once under `torch.vmap`.
"""

import json
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from torchmetrics_lite.comparison.samples import Run
from torchmetrics_lite.compat import trees
from torchmetrics_lite.core.fields import Fault, Sum
from torchmetrics_lite.core.statistic import Statistic, described
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import CPU, Totals
from torchmetrics_lite.kernels.boxes.order import spread
from torchmetrics_lite.tensors.parts import FAULTS, Counted
from torchmetrics_lite.wrappers.resampling import has_samples, lengths_of

_MOST_CELLS = 2**16  # a larger state costs more for each sample than it saves for each resample
_HELD_DENSE = 2**20  # cells of parts, before their zeros are dropped


def is_just_a_formula(metric: Any) -> bool:
    """Whether its value is its `formula` of what its statistic measures, and nothing else."""
    return trees.has_tally(metric) and not (metric._has_own_methods or metric._keeps_attributes)


def is_summed(metric: Any) -> bool:
    """Whether it is for this module."""
    if not is_just_a_formula(metric):
        return False
    fields = _fields_of(metric._statistic).values()
    return all(isinstance(f, Sum) and not f.open for f in fields) and cells_of(metric._statistic) <= _MOST_CELLS


def cells_of(statistic: Statistic) -> int:
    """How many numbers its state has."""
    return sum(math.prod(field.shape) for field in _fields_of(statistic).values())


def name_of(statistic: Statistic) -> str:
    """It is equal for statistics that measure the same."""
    return json.dumps([type(statistic).__qualname__, described(statistic)])


def sums_by_sample(metric: Any, run: Run) -> dict[str, Tensor]:
    """Each sample's part of each field, `[samples, ...]`, and its table of faults. The host does not wait."""
    statistic, each = metric._statistic, _each_alone(metric, run)
    sums = {name: _stacked(each, name) for name in _fields_of(statistic)}
    names, none = [*statistic._fault_fields], Fault.empty_table(len(statistic._fault_fields), each[0].device)
    return {**sums, FAULTS: torch.stack([none if t.findings is None else t.findings.table(names) for t in each])}


def totals_of(statistic: Statistic, run: Run) -> Totals:
    """Those of a run that has only its `sums`."""
    sums = run.sums[name_of(statistic)]
    faults = Counted(torch.stack([sums[FAULTS][:, 0].sum(0), sums[FAULTS][:, 1].amax(0)]))
    parts = {name: sums[name].sum(0) for name in _fields_of(statistic)}
    return Totals(statistic, {**parts, FAULTS: faults} if statistic._fault_fields else parts, CPU)


class SparseParts:
    """What each sample adds to each cell of a statistic's state, without the zeros. Equal samples share their entry."""

    def __init__(self, metric: Any, runs: Sequence[Run], tick: Callable[[], None]) -> None:
        statistic, entries, blocks, count = metric._statistic, [], [], 0
        fields, step = _fields_of(statistic), min(_HELD_DENSE // max(cells_of(statistic), 1), 1024)
        for run in runs:
            firsts, entry = _distinct(run)
            for start in range(0, len(firsts), step):
                some = run.at(firsts[start : start + step])
                if run.sums:
                    parts = [some.sums[name_of(statistic)][name] for name in fields]
                else:
                    each = _each_alone(metric, some)
                    parts = [_stacked(each, name) for name in fields]
                dense = torch.cat([part.reshape(len(part), -1).double() for part in parts], 1)
                rows, cells = dense.nonzero(as_tuple=True)
                blocks.append((rows.bincount(minlength=len(dense)), cells, dense[rows, cells]))
                tick()
            entries.append(entry + count)
            count += len(firsts)
        lengths, self._cells, self._amounts = map(torch.cat, zip(*blocks, strict=True))
        self._starts, self._lengths = (column[torch.cat(entries)] for column in (lengths.cumsum(0) - lengths, lengths))

    def reweighted(self, metric: Any, places: Tensor, logits: Tensor | None) -> Callable[[Tensor], Any]:
        """The metric's values, as a function of weights `[resamples, places]`. `logits` is that field of all data."""
        statistic, fields = metric._statistic, _fields_of(metric._statistic)
        samples, rows = spread(self._starts[places], self._lengths[places])
        cells, by_cell = self._cells[rows].sort(stable=True)
        samples, amounts = samples[by_cell], self._amounts[rows[by_cell]]
        starts = torch.searchsorted(cells, torch.arange(cells_of(statistic)))
        sizes, fixed = (
            [math.prod(field.shape) for field in fields.values()],
            {} if logits is None else {"logits": logits},
        )

        def value(state: Tensor) -> Any:
            parts = {name: part.view(fields[name].shape) for name, part in zip(fields, state.split(sizes), strict=True)}
            return metric.formula(Totals(statistic, {**parts, **fixed}, CPU))

        def values(weights: Tensor) -> Any:
            # This is the sparse product, at a fraction of the time that torch.sparse takes.
            states = embedding_bag(samples, weights.T.contiguous(), starts, mode="sum", per_sample_weights=amounts)
            states = states.T.contiguous()
            try:
                return torch.vmap(value)(states)
            except (RuntimeError, ValueError):  # the formula reads a number, or gives something else than tensors
                return map(value, states)

        return values


def _fields_of(statistic: Statistic) -> dict[str, Any]:
    return {name: field for name, field in statistic.layout.items() if not isinstance(field, Fault)}


def _each_alone(metric: Any, run: Run) -> list[Totals]:
    """Faults are counted and not raised: that is left to the value of all the data."""
    lenient = SimpleNamespace(
        _before_batch=None, is_differentiable=False, _named_error=metric._named_error, _raises_at_once=lambda: False
    )
    tally, size = Tally.blank(metric._statistic), run.size
    each_args = zip(*(_singles(value, size) for value in run.args), strict=True)
    batches = zip(each_args, _singles(run.kwargs, size), strict=True)
    return [tally.take(lenient, args, kwargs, True).totals for args, kwargs in batches]


def _singles(value: Any, size: int) -> Sequence[Any]:
    """An input as batches of one sample, with no copy."""
    if isinstance(value, dict):
        columns = {key: _singles(item, size) for key, item in value.items()}
        return [{key: column[place] for key, column in columns.items()} for place in range(size)]
    if not has_samples(value):
        return [value] * size
    return value.split(1) if isinstance(value, Tensor) else [value[place : place + 1] for place in range(size)]


def _stacked(each: Sequence[Totals], name: str) -> Tensor:
    quick = [totals.quick(name) for totals in each]
    if any(part is None for part in quick):
        return torch.stack([totals[name] for totals in each])
    return torch.from_numpy(np.array([*map(np.asarray, quick)]))


def _distinct(run: Run) -> tuple[Tensor, Tensor]:
    """The place of each distinct sample, and for every sample which of those it equals. Only labels often repeat."""
    size, columns = run.size, [value for value in (*run.args, *run.kwargs.values()) if lengths_of(value)]
    if not columns or not all(isinstance(c, Tensor) and c.ndim == 1 and not c.is_floating_point() for c in columns):
        return torch.arange(size), torch.arange(size)
    codes = np.zeros(size, np.int64)
    for column in columns:
        own = np.unique(column.numpy(), return_inverse=True)[1]
        _, firsts, codes = np.unique(codes * size + own, return_index=True, return_inverse=True)
    return torch.from_numpy(firsts), torch.from_numpy(codes)
