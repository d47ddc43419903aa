"""Perplexity as torchmetrics' states, and back."""

from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.namings import names_of, shaped
from torchmetrics_lite.compat.views import Naming, naming
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.text.perplexity import Perplexity

_SURPRISES = names_of("total_log_probs count")


@naming.register
def _(metric: Perplexity) -> Naming:
    fields = dict(zip(_SURPRISES, ("total", "weight"), strict=True))

    def parts(states: States) -> Parts:
        return {field: shaped(states, name, ()) for name, field in fields.items()} if states["count"] else {}

    return Naming(_SURPRISES, lambda tokens: {name: tokens[field] for name, field in fields.items()}, parts)
