"""What a language model reads at each step: its chosen experts, and its cache."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import profiler
from tests.profiler.helpers import Net, count, fc

CACHE = 2 * (3 * 2 * 100 * 16 * 4)  # keys and values of [3, 2, 100, 16]


def spelt_out(q, k, v):
    return (q @ k.mT).softmax(-1) @ v


def joined(attend, q, cache):
    cache[:] = [torch.cat([past, q], dim=2) for past in cache]
    return attend(q, *cache)


def preallocated(attend, q, cache):
    for past in cache:
        past[:, :, -1:] = q
    return attend(q, *cache)


def shared_by_heads(attend, q, cache):
    k, v = (past.index_copy_(2, torch.tensor([5]), q)[:, :, None].expand(-1, -1, 4, -1, -1) for past in cache)
    return attend(q.repeat(1, 4, 1, 1), k.reshape(3, 8, 100, 16), v.reshape(3, 8, 100, 16))


@pytest.mark.parametrize("attend", [spelt_out, F.scaled_dot_product_attention])
@pytest.mark.parametrize("use", [joined, preallocated, shared_by_heads])
def test_a_cache_is_read_like_weights(use, attend):
    model = Net(lambda m, x, cache: use(attend, m.fc(x), cache), fc=fc())
    report = count(model, (torch.ones(3, 2, 1, 16), [torch.ones(3, 2, 100, 16) for _ in "kv"]))
    assert report.weight_bytes == 1024 + CACHE
    assert sum(row.weight_bytes for row in report.layers) == report.weight_bytes


@pytest.mark.parametrize("attend", [spelt_out, F.scaled_dot_product_attention])
@pytest.mark.parametrize("is_given", [False, True])
def test_heads_that_share_a_part_of_a_cache_read_it_once(is_given, attend):
    def forward(m, x, cache=None):
        q, cache = m.fc(x), cache or m.cache
        for past in cache:
            past[:, :, 19:20] = q
        k, v = (past[:, :, None, :20].expand(-1, -1, 4, -1, -1).reshape(3, 8, 20, 16) for past in cache)
        return attend(q.repeat(1, 4, 1, 1), k, v)

    x, cache = torch.ones(3, 2, 1, 16), [torch.ones(3, 2, 100, 16) for _ in "kv"]
    report = count(Net(forward, fc=fc()), (x, cache)) if is_given else count(Net(forward, fc=fc(), cache=cache), x)
    assert report.weight_bytes == 1024 + CACHE * 20 // 100


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x, y: m.fc(x) @ y.mT,
        lambda m, x, y: m.fc(x) @ y.relu_().mT,
        lambda m, x, y: m.fc(F.scaled_dot_product_attention(x, y, y)),
        lambda m, x, y: spelt_out(m.fc(x), *[torch.cat([x, y], dim=2)] * 2),
    ],
)
def test_other_inputs_are_no_cache(forward):
    assert count(Net(forward, fc=fc()), (torch.ones(3, 2, 1, 16), torch.ones(3, 2, 100, 16))).weight_bytes == 1024


def test_the_caches_of_an_encoder_and_a_decoder_are_read_and_left_as_they_were():
    transformers = pytest.importorskip("transformers")
    config = transformers.T5Config(d_model=16, d_kv=4, d_ff=8, num_layers=1, num_heads=4, vocab_size=9)
    model, ids = transformers.T5Model(config).eval(), torch.ones(1, 50, dtype=torch.long)
    with torch.no_grad():
        output = model(ids, decoder_input_ids=ids[:, :20], use_cache=True)
    cache = output.past_key_values
    inputs = {"encoder_outputs": (output.encoder_last_hidden_state,), "decoder_input_ids": ids[:, :1]}
    report = count(model, {**inputs, "past_key_values": cache})
    weights = 4 * (6 * 16 * 16 + 2 * 16 * 8)  # the encoder's keys and values are not projected again
    assert report.weight_bytes == pytest.approx(weights + 2 * (50 + 20) * 16 * 4, rel=0.05)
    assert cache.get_seq_length() == 20


@pytest.mark.skipif(not hasattr(F, "grouped_mm"), reason="torch has no grouped product")
class TestExperts:
    def test_those_without_rows_are_not_read(self):
        weight = nn.Parameter(torch.ones(8, 16, 16, dtype=torch.bfloat16))
        model = Net(lambda m, x, ends: F.grouped_mm(x, m.weight, offs=ends.to(x.device)), weight=weight)
        x, ends = torch.ones(6, 16, dtype=torch.bfloat16), torch.tensor([0, 0, 4, 4, 4, 6, 6, 6], dtype=torch.int32)
        assert count(model, (x, ends), execute=False).weight_bytes == 2 * 512
        assert profiler.profile(model.to("meta"), (x.to("meta"), ends)).weight_bytes == 6 * 512  # as many as rows

    def test_mixtral(self):
        transformers = pytest.importorskip("transformers")
        with torch.device("meta"):
            model = transformers.MixtralForCausalLM(transformers.MixtralConfig(num_hidden_layers=2)).bfloat16()
        attention, expert, head = 2 * 4096 * (4096 + 1024), 3 * 4096 * 14336, 4096 * 32000
        for tokens, experts in ((1, 2), (3, 6), (100, 8)):
            report = profiler.profile(model, torch.zeros(1, tokens, dtype=torch.long))
            assert report.weight_bytes == pytest.approx(2 * (2 * (attention + experts * expert) + head), rel=1e-3)
