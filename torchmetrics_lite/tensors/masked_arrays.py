"""NumPy's masked arrays: a masked element has no value, so a metric gives its sample the weight 0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.tensors.inputs import as_tensor, is_masked


def filled(value: Any) -> Any:
    """The value with 0 for what is masked."""
    return np.ma.filled(np.ma.asarray(value), 0) if is_masked(value) else value


def without_masked(inputs: Callable[..., tuple[Any, ...]], *given: Any, vectors: int | None = None) -> tuple[Any, ...]:
    """Plain `(preds, target, weight)` from those `given`, of which any may be masked.

    `inputs` checks plain ones. Where an input holds a vector for each sample, along the dimension `vectors`, one masked
    element leaves the sample out.
    """
    *values, weight = given
    weight = 1 if weight is None else as_tensor(filled(weight), "sample_weight")
    *tensors, weight = inputs(*(as_tensor(filled(value), "a masked array") for value in values), weight)
    for value, tensor in zip(values, tensors, strict=True):
        if is_masked(value):
            missing = as_tensor(np.ma.getmaskarray(np.ma.asarray(value)), "mask").reshape(tensor.shape)
            missing = missing if vectors is None or missing.ndim == weight.ndim else missing.any(vectors)
            weight = weight.masked_fill(send(missing, weight.device), 0)
    return *tensors, weight
