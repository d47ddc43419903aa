"""The Binary*, Multiclass* and Multilabel* forms of each metric. Editors read them from `forms.pyi`."""

from torchmetrics_lite.classification import by_task
from torchmetrics_lite.classification.fixed_task import forms_of
from torchmetrics_lite.signatures.exports import classes_in

_FORMS = {form.__name__: form for general in classes_in(by_task).values() for form in forms_of(general)}
globals().update(_FORMS)
__all__ = sorted(_FORMS)
