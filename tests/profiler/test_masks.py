"""`masked_macs`: the part of attention that its masks rule out, however attention and the masks are written."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import profiler
from profiler._trace import mask_values
from tests.profiler.helpers import Net, count, quietly

BATCH, HEADS, TOKENS, HEAD = 2, 3, 40, 8
A_PAIR = 2 * HEAD  # the MACs of one score: a key's product and a value's
LOWEST = torch.finfo(torch.float32).min


def distance(n, device=None):
    return torch.arange(n, device=device)[:, None] - torch.arange(n, device=device)


# Each says which keys a query sees.
PATTERNS = {
    "causal": lambda n, device: torch.ones(n, n, dtype=torch.bool, device=device).tril(),
    "window": lambda n, device: ((distance(n, device) >= 0) & (distance(n, device) < 7))[None, None],
    "band": lambda n, device: torch.ones(n, n, device=device).tril_(3).triu_(-3).bool().expand(BATCH, 1, n, n),
    "blocks": lambda n, device: (block := torch.arange(n, device=device) // 16)[:, None] == block,
    "transposed": lambda n, device: (distance(n, device) < 5).T,
    "padding": lambda n, device: (torch.arange(n, device=device) < n - 9).view(1, 1, 1, n),
}


def additive(seen, low=-math.inf):
    return torch.zeros_like(seen, dtype=torch.float32).masked_fill_(~seen, low)


def by_einsum(q, k, v, seen):
    scores = torch.einsum("bhqd,bhkd->bhqk", q, k) - 1e9 * (1 - seen.float())
    return torch.einsum("bhqk,bhkd->bhqd", scores.softmax(-1), v)


WAYS = {
    "boolean": lambda q, k, v, seen: F.scaled_dot_product_attention(q, k, v, seen),
    "additive": lambda q, k, v, seen: F.scaled_dot_product_attention(q, k, v, additive(seen, LOWEST)),
    "filled": lambda q, k, v, seen: (q @ k.mT / 3).masked_fill(~seen, -math.inf).softmax(-1) @ v,
    "added": lambda q, k, v, seen: F.dropout((additive(seen, -1e4) + q @ k.mT).softmax(-1), 0.1, False) @ v,
    "where": lambda q, k, v, seen: torch.where(seen, q @ k.mT, LOWEST).double().softmax(-1).float() @ v,
    "einsum": by_einsum,
}


def qkv(tokens=TOKENS, **options):
    return tuple(torch.ones(BATCH, HEADS, tokens, HEAD, **options) for _ in "qkv")


def attention(way, pattern):
    return Net(lambda _, q, k, v: WAYS[way](q, k, v, PATTERNS[pattern](q.shape[2], q.device)))


def masked(seen):
    return int((~seen).expand(BATCH, HEADS, TOKENS, TOKENS).sum()) * A_PAIR


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_mask_gives_the_same_count(way, pattern, monkeypatch):
    model, expected = attention(way, pattern), masked(PATTERNS[pattern](TOKENS, "cpu"))
    report = count(model, qkv())
    assert (report.macs, report.masked_macs) == (BATCH * HEADS * TOKENS**2 * A_PAIR, expected)
    monkeypatch.setattr(mask_values, "_AT_ONCE", 1)  # a few rows at a time, as for a long sequence
    step = profiler.profile(model, qkv(device="meta", requires_grad=True), train=True)
    assert (step.forward.masked_macs, step.backward.masked_macs) == (expected, 2 * expected)


@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (3, 7), (7, 3), (1, 9)])
def test_is_causal(queries, keys):
    model = Net(lambda _, q, k: F.scaled_dot_product_attention(q, k, k, is_causal=True))
    report = count(model, (torch.ones(1, 1, queries, HEAD), torch.ones(1, 1, keys, HEAD)))
    assert report.masked_macs == A_PAIR * sum(key > query for query in range(queries) for key in range(keys))
    assert report.to_dict()["layers"][0]["masked_macs"] == report.by_module()[""].masked_macs == report.masked_macs


def test_a_mask_of_a_long_sequence_is_never_made():
    tokens = 2**17
    report = profiler.profile(attention("additive", "window"), qkv(tokens, device="meta"))
    assert report.macs - report.masked_macs == BATCH * HEADS * (7 * tokens - sum(range(7))) * A_PAIR


def test_several_masks_rule_out_their_union():
    causal, padding = (PATTERNS[name](TOKENS, "cpu") for name in ("causal", "padding"))

    def forward(_, q, k, v):
        scores = q @ k.mT
        scores += additive(padding)
        return scores.masked_fill_(~causal, -math.inf).softmax(-1) @ v

    assert count(Net(forward), qkv()).masked_macs == masked(causal & padding)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_learned_bias_does_not_hide_the_mask(device):
    def forward(m, q, k, v):
        bias = m.table(distance(TOKENS, q.device).abs()).permute(2, 0, 1)
        return F.scaled_dot_product_attention(q, k, v, bias + additive(PATTERNS["causal"](TOKENS, q.device)))

    report = profiler.profile(Net(forward, table=nn.Embedding(TOKENS, HEADS, device=device)), qkv(device=device))
    assert report.masked_macs == masked(PATTERNS["causal"](TOKENS, "cpu"))


@pytest.mark.parametrize(
    "forward",
    [
        lambda _, q, k, v: F.scaled_dot_product_attention(q, k, v, q @ k.mT < 0),  # a layer computes the mask
        lambda _, q, k, v: (q @ k.mT).masked_fill(distance(TOKENS) < 0, 0).softmax(-1) @ v,
        lambda _, q, k, v: (q @ k.mT).masked_fill(distance(TOKENS) < 0, -math.inf).softmax(-1),  # no attention
        lambda _, q, k, v: ((q @ k.mT).masked_fill(distance(TOKENS) < 0, -math.inf).softmax(-1) + 1) @ v,
        lambda _, q, k, v: (q @ k.mT - distance(TOKENS).abs()).softmax(-1) @ v,  # a bias, as in ALiBi
    ],
)
def test_what_rules_nothing_out(forward):
    assert count(Net(forward), qkv()).masked_macs == 0


def test_a_mask_that_changes_is_counted_again():
    def forward(_, q, k, v):
        seen = torch.ones(TOKENS, TOKENS, dtype=torch.bool)
        return [F.scaled_dot_product_attention(q, k, v, seen), F.scaled_dot_product_attention(q, k, v, seen.tril_())]

    assert count(Net(forward), qkv()).masked_macs == masked(PATTERNS["causal"](TOKENS, "cpu"))


@pytest.mark.parametrize("kind", ["weights", "no weights", "encoder", "scripted"])
def test_torchs_own_layers(kind):
    x, mask = torch.ones(BATCH, TOKENS, 4 * HEAD), nn.Transformer.generate_square_subsequent_mask(TOKENS)
    if "weights" in kind:
        options = {"attn_mask": mask, "need_weights": kind == "weights"}
        report = count(nn.MultiheadAttention(4 * HEAD, 4, batch_first=True), (x, x, x), kwargs=options)
    else:
        layer = nn.TransformerEncoderLayer(4 * HEAD, 4, 16, batch_first=True)
        report = count(quietly(torch.jit.script, layer.eval()) if kind == "scripted" else layer, (x, mask))
    assert report.masked_macs == BATCH * 4 * math.comb(TOKENS, 2) * A_PAIR


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("way", ["boolean", "filled"])
def test_recomputed_attention_is_masked_too(way, is_reentrant, device):
    inner = attention(way, "causal")
    model = Net(lambda m, *inputs: checkpoint(m.inner, *inputs, use_reentrant=is_reentrant), inner=inner)
    step = profiler.profile(model, qkv(requires_grad=True, device=device), train=True)
    assert step.masked_macs == 3 * masked(PATTERNS["causal"](TOKENS, "cpu"))
    assert step.recomputed.masked_macs * step.macs == step.masked_macs * step.recomputed_macs > 0


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_attention_under_selective_checkpointing(device):
    def forward(_, *inputs):
        options = {"use_reentrant": False, "context_fn": lambda: create_selective_checkpoint_contexts([])}
        return checkpoint(lambda *x: F.scaled_dot_product_attention(*x, is_causal=True).sin(), *inputs, **options)

    step = profiler.profile(Net(forward), qkv(requires_grad=True, device=device), train=True)
    assert step.macs == 3 * BATCH * HEADS * TOKENS**2 * A_PAIR
    assert step.masked_macs == 3 * masked(PATTERNS["causal"](TOKENS, "cpu"))


@pytest.mark.skipif(torch.__version__ < "2.7", reason="dispatch modes do not accept flex attention")
@pytest.mark.parametrize("by", ["mask_mod", "score_mod", "blocks"])
def test_flex_attention(by):
    from torch.nn.attention import flex_attention as flex

    options = {
        "mask_mod": {"block_mask": flex.create_block_mask(lambda b, h, q, k: q >= k, 1, 1, 32, 32, "cpu", 16)},
        "score_mod": {"score_mod": lambda score, b, h, q, k: torch.where(q >= k, score, -math.inf)},
        "blocks": {
            "block_mask": flex.BlockMask.from_kv_blocks(
                torch.tensor([[[1, 2]]]).int(), torch.tensor([[[[0, 1], [0, 1]]]]).int(), BLOCK_SIZE=16
            )
        },
    }[by]
    report = quietly(profiler.profile, Net(lambda _, *inputs: flex.flex_attention(*inputs, **options)), qkv(32))
    assert report.masked_macs == BATCH * HEADS * (16 * 16 if by == "blocks" else math.comb(32, 2)) * A_PAIR


def test_a_mask_without_values_is_named():
    mask = torch.empty(TOKENS, TOKENS, dtype=torch.bool, device="meta")
    report = profiler.profile(Net(lambda _, *x: F.scaled_dot_product_attention(*x)), (*qkv(device="meta"), mask))
    (note,) = profiler.roofline(report, "h100").notes
    assert report.masked_macs == 0 and "meta device" in note


def test_a_formula_may_give_them():
    formulas = {nn.Identity: lambda *_: profiler.Cost(macs=100, masked_macs=40)}
    report = profiler.profile(nn.Identity(), torch.ones(1), formulas=formulas)
    assert (report.flops, report.masked_macs, profiler.roofline(report, "t4").flops) == (200, 40, 120)
    with pytest.raises(ValueError, match="a part of macs"):
        profiler.Cost(macs=1, masked_macs=2)
