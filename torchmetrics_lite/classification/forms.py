"""The Binary*, Multiclass* and Multilabel* forms of each metric. Editors read them from `forms.pyi`."""

import torch

from torchmetrics_lite.classification import by_task
from torchmetrics_lite.classification.fixed_task import forms_of
from torchmetrics_lite.exports import classes_in

_FORMS = {form.__name__: form for general in classes_in(by_task).values() for form in forms_of(general)}
globals().update(_FORMS)
__all__ = sorted(_FORMS)

# Pickles of 0.1.0 name them in these modules, which `compat/paths.py` keeps as aliases.
torch.serialization.add_safe_globals(
    [
        (form, f"torchmetrics_lite.classification.{former}.{name}")
        for name, form in _FORMS.items()
        for former in ("count_forms", "curve_forms")
    ]
)
