"""Telling that a model's outputs may be for the next token, so that its labels need a shift. Shapes do not show it."""

import traceback
from typing import Any

from torch import nn

from torchmetrics_lite.wrappers.values import is_a, unwrapped

QUESTION = (
    "the outputs may be those of a causal language model. Pass shift=True to compare each with the next label, as its "
    "loss does; or shift=False if they belong to the label at their own place, or are shifted already."
)


def may_be_causal(metrics: Any, vocabulary: int | None) -> bool:
    """For outputs with a label for each token. `vocabulary` is the number of classes, if that is known."""
    modules: list[Any] = [*model.modules()] if isinstance(model := _evaluated_model(), nn.Module) else []
    known = [module for module in modules if hasattr(type(module), "can_generate")]
    generating = [module for module in known if module.can_generate()]
    within = {inner for module in generating for child in module.children() for inner in child.modules()}
    if outermost := [module for module in generating if module not in within]:
        return not all(getattr(module.config, "is_encoder_decoder", False) for module in outermost)
    if any(module.base_model is not module for module in known):  # one of transformers' other heads
        return False
    tables = [module.num_embeddings for module in modules if isinstance(module, nn.Embedding)]
    tables = [max(tables, default=0)] if known else tables  # their encoders also have small ones, as of token types
    return vocabulary in tables or any(is_a(unwrapped(metric), "Perplexity") for metric in metrics)


def _evaluated_model() -> Any:
    """The Trainer does not pass its model, so that is taken from the call stack. Outside a Trainer it is None."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == "transformers.trainer" and "self" in frame.f_locals:
            return getattr(frame.f_locals["self"], "model", None)
    return None
