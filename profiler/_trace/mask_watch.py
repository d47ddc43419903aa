"""Finding attention's masks in a run, to give its products their `masked_macs`.

Fused attention is given its mask. Where attention is spelt out, the scores are followed from the product that makes
them, through the masks and the softmax, to the product that uses them.
"""

import contextlib
import functools
import weakref
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from profiler._count.cost import words
from profiler._count.formulas import ATTENTIONS
from profiler._count.masks import Hiding, hidden
from profiler._count.operators import Operator, storage_of, tensors_in
from profiler._trace.attempts import Observer
from profiler._trace.deferred import Deferred, Tape
from profiler._trace.execution import Outcome
from profiler._trace.model import Tree
from profiler._trace.recorder import Recorder
from profiler._trace.records import Block, Call
from profiler._trace.work import Run

_PRODUCTS = words("matmul mm bmm baddbmm")
_SOFTMAXES = words("softmax _softmax _safe_softmax")
_COPIES = words("to _to_copy type_as clone")
_KEEP_ZEROS = _COPIES | words("dropout native_dropout mul div masked_fill where nan_to_num")
_ENCODERS = words("_native_multi_head_attention _transformer_encoder_layer_fwd")


class _Applied(NamedTuple):
    mask: Tensor
    hiding: Hiding
    scores: tuple[int, ...]  # their shape


class _Scores(NamedTuple):
    product: Call
    masks: tuple[_Applied, ...]
    share: Fraction | None = None  # known from the softmax on


class MaskWatch(Observer):
    """Only a mask that no layer computes counts, so the result is the same with or without real arithmetic."""

    def __init__(self) -> None:
        self.has_unread_masks = False
        self._learned: set[Block] = set()  # what depends on trained weights, a product or chance
        self._with_bias: set[Block] = set()  # a mask that has been applied to such a tensor
        self._scores: dict[Block, _Scores] = {}
        self._shares: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()  # by a mask's storage and its view
        self._tape: Tape | None = None

    def start(self, run: Run, tree: Tree, recorder: Recorder) -> contextlib.AbstractContextManager:
        self._storages, recorder.listener = recorder.storages, self._follow
        weights = [t for own in tree.parameters.values() for t in own if t.requires_grad or t.is_meta]
        unfilled = [tensor for tensor in run.example.args if isinstance(tensor, Deferred)]
        self._learned.update(map(recorder.storages.block, weights + unfilled))
        return contextlib.nullcontext()

    def finish(self, tree: Tree, recorder: Recorder) -> None:
        self._scores.clear()  # a mask that outlived the run would be computed
        recorder.listener = None

    def _follow(self, call: Call, operator: Operator, outcome: Outcome, blocks: list[Block]) -> None:
        if call.phase == "backward" or not (outputs := tensors_in(outcome.output)):
            return
        self._tape = outputs[0]._tape if isinstance(outputs[0], Deferred) else None
        results = list(map(self._storages.block, outputs))
        result = results[0]
        masks: dict[int | None, tuple[_Applied, ...]] = {}  # by the operand that they are applied to
        for target, index, hiding in outcome.usage.masks:
            if blocks[index] not in self._learned:
                applied = _Applied(outcome.operands[index], hiding, tuple(outputs[0].shape))
                masks[target] = (*masks.get(target, ()), applied)

        if call.cost is not None and call.cost.macs:
            self._follow_product(call, operator, outcome.operands, result, masks.get(None, ()))
        elif not self._scores.keys().isdisjoint(blocks):
            index = next(index for index, block in enumerate(blocks) if block in self._scores)
            scores = self._scores[blocks[index]]
            if scores.share is not None:
                if operator.family in _KEEP_ZEROS and outputs[0].numel() == outcome.operands[index].numel():
                    self._scores[result] = scores
            elif operator.family in _SOFTMAXES:
                self._scores[result] = _Scores(scores.product, (), self._share(scores.masks))
            elif operator.is_pointwise or operator.family in _KEEP_ZEROS or operator.family == "cat":
                self._scores[result] = scores._replace(masks=scores.masks + masks.get(index, ()))

        unknown = [block for block in call.reads if block in self._learned or block in self._with_bias]
        if unknown or operator.is_random or call.cost is None or call.cost.macs:
            keeps_mask = masks or (operator.family in _COPIES and unknown and unknown[0] in self._with_bias)
            is_mask = keeps_mask and call.cost is not None and not call.cost.macs and not call.writes
            (self._with_bias if is_mask else self._learned).update(results)
        if call.writes and result not in self._learned:
            self._shares.clear()

    def _follow_product(
        self, call: Call, operator: Operator, operands: list[Tensor], result: Block, masks: tuple[_Applied, ...]
    ) -> None:
        assert call.cost is not None
        if operator.family in ATTENTIONS and masks:
            causal = (operands[0].shape[-2], operands[1].shape[-2]) if call.cost.masked_macs else None
            _set_masked(call, self._share(masks, causal))
        elif operator.family in _ENCODERS and masks:
            batch, tokens, width = operands[0].shape
            call.cost = replace(call.cost, masked_macs=int(self._share(masks) * 2 * batch * tokens**2 * width))
        elif operator.family in _PRODUCTS:
            for product, _, share in (self._scores[block] for block in call.reads if block in self._scores):
                if share is not None:
                    _set_masked(product, share)
                    return _set_masked(call, share)
            self._scores[result] = _Scores(call, masks)

    def _share(self, masks: tuple[_Applied, ...], causal: tuple[int, int] | None = None) -> Fraction:
        """What any of the masks rules out. `causal` adds a causal one, of so many queries and keys."""
        shares = [self._share_of_one(mask) for mask in masks]
        hiding = [mask for mask, share in zip(masks, shares, strict=True) if share]
        if causal or (len(hiding) > 1 and len({mask.scores for mask in hiding}) == 1):
            return self._count(hiding, causal)
        return max(shares, default=Fraction())

    def _share_of_one(self, applied: _Applied) -> Fraction:
        mask = applied.mask
        known = self._shares.setdefault(storage_of(mask), {})
        if (key := (mask.shape, mask.stride(), mask.storage_offset(), applied.hiding)) not in known:
            try:
                known[key] = self._count([applied], None)
            except RuntimeError:  # it has no values, or the CPU has no kernel for one of its steps
                known[key], self.has_unread_masks = Fraction(), True
        return known[key]

    def _count(self, masks: list[_Applied], causal: tuple[int, int] | None) -> Fraction:
        from profiler._trace.mask_values import MaskValues, hidden_share  # most counts need not wait for it

        values = [(MaskValues(mask, self._tape, self._is_learned), hiding) for mask, hiding, _ in masks]

        def hidden_in(rows: range) -> Tensor:
            parts = [hidden(mask.rows(rows), hiding).cpu() for mask, hiding in values]
            if causal:
                parts.append(torch.ones(len(rows), causal[1], dtype=torch.bool, device="cpu").triu(rows.start + 1))
            return functools.reduce(torch.logical_or, parts)

        return hidden_share(hidden_in, np.broadcast_shapes(causal or (), *(mask.shape for mask, _, _ in masks)))

    def _is_learned(self, storage: Any) -> bool:
        return self._storages.find(storage) in self._learned


def _set_masked(call: Call, share: Fraction) -> None:
    if call.cost is not None:
        call.cost = replace(call.cost, masked_macs=int(share * call.cost.macs))
