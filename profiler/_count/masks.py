"""Which scores of attention an operator masks, as far as its arguments tell."""

from fractions import Fraction
from typing import Any, Literal

import torch
from torch import Tensor

Hiding = Literal["where true", "where false", "added", "subtracted"]

_VERY_LOW = -9984  # BERT adds -10,000 to the scores that it masks, and bfloat16 rounds that to this


def hidden(mask: Tensor, hiding: Hiding) -> Tensor:
    """True for each score that the mask rules out."""
    if hiding in ("where true", "where false"):
        return mask.bool() if hiding == "where true" else ~mask.bool()
    values = mask if mask.is_floating_point() else mask.float()
    return values <= _VERY_LOW if hiding == "added" else values >= -_VERY_LOW


def masks_in(family: str, args: dict[str, Any]) -> list[tuple[Any, Any, Hiding]]:
    """Each way in which the call may mask: the scores (None if it makes them itself), the mask, and how it hides."""
    if family == "masked_fill" and _may_be_low(args["value"]):
        return [(args["input"], args["mask"], "where true")]
    if family == "where" and len(args) == 3:
        condition, if_true, if_false = args.values()
        ways: list[tuple[Any, Any, Hiding]] = [(if_true, if_false, "where false"), (if_false, if_true, "where true")]
        return [(scores, condition, hiding) for scores, fill, hiding in ways if _may_be_low(fill)]
    if family == "add" and "other" in args:
        return [(args["input"], args["other"], "added"), (args["other"], args["input"], "added")]
    if family == "sub":
        return [(args["input"], args["other"], "subtracted")]
    if family == "baddbmm" and args["beta"]:
        return [(None, args["input"], "added")]
    if family in ("_native_multi_head_attention", "_transformer_encoder_layer_fwd"):
        return [(None, args.get("mask"), "where true")]
    if isinstance(mask := args.get("attn_mask", args.get("attn_bias")), Tensor):
        return [(None, mask, "added" if mask.is_floating_point() else "where false")]
    return []


def _may_be_low(fill: Any) -> bool:
    return isinstance(fill, Tensor) or (isinstance(fill, int | float) and fill <= _VERY_LOW)


def causal_share(queries: int, keys: int) -> Fraction:
    """The share of the scores that `is_causal` rules out: query `i` sees the keys up to `i`.

    >>> causal_share(4, 4), causal_share(4, 2), causal_share(1, 8)
    (Fraction(3, 8), Fraction(1, 8), Fraction(7, 8))
    """
    rows = min(queries, keys)
    return Fraction(rows * keys - rows * (rows + 1) // 2, queries * keys or 1)


def flex_share(args: list[Any], out: Tensor) -> Fraction:
    """The share of the scores that flex attention's blocks, its `mask_mod` or its `score_mod` rule out."""
    from torch.nn.attention.flex_attention import BlockMask, create_mask

    _, key, _, score_mod, blocks, _, _, *lifted = args
    of_scores, of_mask = [*lifted, (), ()][:2]  # the tensors that each function uses, where the compiler passes them
    _, _, counts, indices, full_counts, full_indices, *_, height, width, mask_mod = blocks
    size = (out.shape[0], out.shape[1], out.shape[2], key.shape[-2])
    seen = create_mask(lambda b, h, q, k: mask_mod(b, h, q, k, *of_mask), *size, device=out.device)
    seen = seen & create_mask(lambda s, b, h, q, k: score_mod(s, b, h, q, k, *of_scores), *size, device=out.device)
    is_listed = BlockMask.from_kv_blocks(counts, indices, full_counts, full_indices).to_dense().bool()
    rows, columns = (torch.arange(length, device=out.device) for length in size[2:])
    seen = seen & is_listed[..., rows[:, None] // height, columns // width]
    return 1 - Fraction(int(seen.count_nonzero()), seen.numel())
