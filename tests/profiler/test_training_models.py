"""Training steps of real architectures, against arithmetic written out."""

import functools

import pytest
import torch
from torch import nn

import profiler
from tests.profiler.test_models import on_meta, transformer

step = functools.partial(profiler.profile, train=True, strict=True, execute=False)


@pytest.mark.parametrize(
    ("name", "macs"), [("resnet50", 12_149_538_816), ("vit_b_16", 52_575_879_168), ("mobilenet_v2", 891_484_800)]
)
def test_three_forwards_less_the_first_layers_input_gradient(name, macs):
    report = step(on_meta(name), input_size=(1, 3, 224, 224))
    assert report.macs == macs == 3 * report.forward.macs - report.layers[0].macs
    forward, backward = report.forward.by_module(), report.backward.by_module()
    first = report.layers[0].name
    assert all(backward[name].macs == 2 * forward[name].macs for name in forward if not first.startswith(name))


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_gpt2(attention, checkpointing):
    layers, width, vocabulary, tokens, batch = 12, 768, 50257, 1024, 2
    with torch.device("meta"):
        model = transformer("GPT2LMHeadModel", "GPT2Config", attn_implementation=attention, use_cache=False)
    if checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": True})
    ids = torch.zeros(batch, tokens, dtype=torch.long)
    report = step(model, {"input_ids": ids, "labels": ids})
    blocks = batch * tokens * layers * (12 * width * width + 2 * tokens * width)
    assert report.macs == 3 * (blocks + batch * tokens * width * vocabulary)
    assert report.recomputed_macs == checkpointing * blocks
    assert report.trainable_params == 124_439_808


class LoRA(nn.Module):
    def __init__(self, base, rank):
        super().__init__()
        self.base = base
        self.down, self.up = (
            nn.Linear(base.in_features, rank, bias=False),
            nn.Linear(rank, base.out_features, bias=False),
        )

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_llama_with_lora_on_its_queries_and_values(attention):
    layers, width, narrow, hidden, vocabulary, tokens, rank = 3, 4096, 1024, 14336, 32000, 512, 8
    sizes = {"num_hidden_layers": layers, "intermediate_size": hidden, "num_key_value_heads": 8}
    with torch.device("meta"):
        model = transformer("LlamaForCausalLM", "LlamaConfig", attn_implementation=attention, **sizes)
        for layer in model.requires_grad_(False).model.layers:
            layer.self_attn.q_proj = LoRA(layer.self_attn.q_proj, rank)
            layer.self_attn.v_proj = LoRA(layer.self_attn.v_proj, rank)
    ids = torch.zeros(1, tokens, dtype=torch.long)
    report = step(model, {"input_ids": ids, "labels": ids})

    projections, product = width * (width + 2 * narrow), tokens * width
    frozen, adapters = projections + width * width + 3 * width * hidden, rank * (3 * width + narrow)
    rotary = report.by_module()["model.rotary_emb"].macs
    assert report.forward.macs == tokens * (layers * (frozen + adapters + 2 * product) + width * vocabulary) + rotary
    # Frozen weights get no gradient. Nor do the first layer's input and, since they depend on nothing else, its keys.
    spared = projections + 2 * rank * width + product
    assert report.backward.macs == tokens * (
        layers * (frozen + 2 * adapters + 4 * product) + width * vocabulary - spared
    )
    assert report.trainable_params == layers * adapters
    need = profiler.memory(model, {"input_ids": ids, "labels": ids}, train=True)
    assert (need.gradients, need.optimizer) == (4 * layers * adapters, 8 * layers * adapters)


def vision(name, *shape, **options):
    return lambda: (on_meta(name, **options), torch.empty(2, *shape, device="meta"))


def language(name, config, **options):
    def build():
        ids = torch.ones(2, 8, dtype=torch.long)
        return transformer(name, config, vocab_size=20, **options), {"input_ids": ids, "labels": ids}

    return build


SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
VARIED = {
    "alexnet": vision("alexnet", 3, 64, 64),
    "shufflenet": vision("shufflenet_v2_x0_5", 3, 32, 32),
    "efficientnet": vision("efficientnet_b0", 3, 32, 32),
    "convnext": vision("convnext_tiny", 3, 32, 32),
    "swin": vision("swin_v2_t", 3, 32, 32),
    "lraspp": vision("lraspp_mobilenet_v3_large", 3, 32, 32, weights_backbone=None),
    "r3d": vision("r3d_18", 3, 4, 16, 16),
    "bert": language("BertForMaskedLM", "BertConfig", **SMALL),
    "opt": language("OPTForCausalLM", "OPTConfig", ffn_dim=16, word_embed_proj_dim=16, **SMALL),
    "mixtral": language("MixtralForCausalLM", "MixtralConfig", num_key_value_heads=1, **SMALL),
    "mamba": language("MambaForCausalLM", "MambaConfig", hidden_size=16, num_hidden_layers=1),
    "t5": language("T5ForConditionalGeneration", "T5Config", d_model=8, d_ff=8, num_layers=1, decoder_start_token_id=0),
}


@pytest.mark.parametrize("name", VARIED)
def test_nothing_is_uncounted(name):
    if name == "mixtral" and not hasattr(nn.functional, "grouped_mm"):
        pytest.skip("transformers then uses an operator of its own")
    report = step(*VARIED[name]())
    first = next(row.macs for row in report.layers if row.macs)
    assert 0.97 * (3 * report.forward.macs - first) < report.macs <= 3 * report.forward.macs  # some multiply constants


def test_a_detector_with_its_own_losses():
    import torchvision

    model = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None, num_classes=3)
    model.transform.fixed_size = (64, 64)
    targets = [{"boxes": torch.tensor([[1.0, 1, 30, 30]]), "labels": torch.tensor([1])}] * 2
    report = step(model, ([torch.rand(3, 64, 64)] * 2, targets), execute=None)
    assert report.macs == 3 * report.forward.macs - next(row.macs for row in report.layers if row.macs)
