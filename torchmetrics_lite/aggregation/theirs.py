"""Running values as torchmetrics' states, and back."""

import math
from typing import Any

import torch

from torchmetrics_lite.aggregation.metrics import CatMetric, MaxMetric, MeanMetric, MinMetric, SumMetric
from torchmetrics_lite.aggregation.values import table_of
from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.namings import names_of, replayed, shaped
from torchmetrics_lite.compat.views import Naming, naming
from torchmetrics_lite.core.totals import CPU, Totals
from torchmetrics_lite.tensors.parts import Parts

# For each running value, the field behind each of its states.
_VALUES = {
    MeanMetric: dict(zip(names_of("mean_value weight"), ("total", "weight"), strict=True)),
    SumMetric: {names_of("sum_value")[0]: "total"},
    MinMetric: {names_of("min_value")[0]: "least"},
    MaxMetric: {names_of("max_value")[0]: "greatest"},
}
_VALUE = names_of("value")


@naming.register(MeanMetric)
@naming.register(SumMetric)
@naming.register(MinMetric)
@naming.register(MaxMetric)
def _(metric: Any) -> Naming:
    fields = next(fields for cls, fields in _VALUES.items() if isinstance(metric, cls))

    def parts(states: States) -> Parts:
        given = {field: shaped(states, name, (), (1,)).double().reshape(()) for name, field in fields.items()}
        blank = Totals(metric.statistic, {}, CPU)
        if all(state == blank[field] for field, state in given.items()):
            return {}
        unknown = [field for field in ("total", "weight", "least", "greatest") if field in blank.layout]
        return {**dict.fromkeys(unknown, torch.tensor(math.nan, dtype=torch.float64)), **given}

    return Naming(tuple(fields), lambda values: {name: values[field] for name, field in fields.items()}, parts)


@naming.register
def _(metric: CatMetric) -> Naming:
    return Naming(_VALUE, lambda values: {"value": [table_of(values)] * values.seen}, replayed(metric, _VALUE))
