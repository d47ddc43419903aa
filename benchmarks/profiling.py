"""The profiler beside other counters, on a very large model, and against torchvision's published figures."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import profiler
from benchmarks.harness import Race, peak_bytes, timed, workload
from profiler._trace import shapes as _shapes
from profiler._zoo import models as _zoo


def race(name: str, device: torch.device, first_sight: bool = False) -> Race:
    import thop
    import torchvision
    from fvcore.nn import FlopCountAnalysis
    from torch.utils.flop_counter import FlopCounterMode

    model = torchvision.models.get_model(name).eval().to(device)
    image = torch.randn(1, 3, 224, 224, device=device)

    stem, _ = next(model.named_children())

    # Each runner gives the whole model's MACs and those of its first convolution.
    def ours():
        if first_sight:
            _shapes.infer.cache_clear()
        report = profiler.profile(model, image)
        return report.macs, report.layers[0].macs

    def with_thop():
        macs, _, layers = thop.profile(model, (image,), verbose=False, ret_layer_info=True)
        return macs, layers[stem][0]

    def with_fvcore():
        with torch.no_grad():
            analysis = FlopCountAnalysis(model, image).unsupported_ops_warnings(False).uncalled_modules_warnings(False)
            return analysis.total(), analysis.total(stem)

    def with_torch():
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            model(image)
        first = counter.get_flop_counts()[f"{type(model).__name__}.{stem}"]
        return counter.get_total_flops() / 2, sum(first.values()) / 2

    peers = {"thop": with_thop, "fvcore": with_fvcore, "FlopCounterMode": with_torch}
    published = next(iter(torchvision.models.get_model_weights(name))).meta["_ops"]
    assert round(ours()[0] / 1e9, 3) == published
    # The peers add norms or lose attention, so the totals are shown, and only the first convolution must agree.
    totals = ", ".join(f"{runner} {count()[0] / 1e9:.3f}" for runner, count in {"ours": ours, **peers}.items())
    print(f"  G MACs: published {published}, {totals}")
    return Race(lambda: ours()[1], {peer: lambda count=count: count()[1] for peer, count in peers.items()}, goal=3)


@workload("profile-resnet50")
def resnet50(device: torch.device) -> Race:
    """Count ResNet-50 on one 224 x 224 image."""
    return race("resnet50", device)


@workload("profile-vit")
def vit(device: torch.device) -> Race:
    """Count ViT-B/16 on one 224 x 224 image."""
    return race("vit_b_16", device)


@workload("profile-resnet50-unseen")
def resnet50_unseen(device: torch.device) -> Race:
    """Count ResNet-50 with no shapes remembered from earlier calls."""
    return race("resnet50", device, first_sight=True)


@workload("profile-vit-unseen")
def vit_unseen(device: torch.device) -> Race:
    """Count ViT-B/16 with no shapes remembered from earlier calls."""
    return race("vit_b_16", device, first_sight=True)


@workload("profile-llama-70b")
def llama(device: torch.device) -> None:
    """Count a 70-billion-parameter Llama on the meta device, on 2048 tokens."""
    from transformers import LlamaConfig, LlamaForCausalLM

    width, hidden, layers, vocabulary, tokens = 8192, 28672, 80, 128256, 2048
    heads = {"num_attention_heads": 64, "num_key_value_heads": 8}
    config = LlamaConfig(
        vocab_size=vocabulary, hidden_size=width, intermediate_size=hidden, num_hidden_layers=layers, **heads
    )
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    ids, cpu, runs = torch.zeros(1, tokens, dtype=torch.long), torch.device("cpu"), []
    _shapes.infer.cache_clear()
    peak = peak_bytes(lambda: runs.append(timed(lambda: profiler.profile(model, ids, strict=True), cpu)), cpu) or 0
    seconds, report = runs[0]
    layer = 2 * width * width + 2 * width * 1024 + 3 * width * hidden + 2 * tokens * width
    rotary = report.by_module()["model.rotary_emb"].macs
    assert report.macs == tokens * (layers * layer + width * vocabulary) + rotary
    print(f"  {report.params:,} parameters, {report.macs / 1e12:.1f} T MACs, equal to the arithmetic written out")
    verdict = "met" if seconds < 5 and peak < 500e6 else "MISSED"
    print(f"  first call {seconds:.2f} s, peak +{peak / 1e6:.0f} MB; goal 5 s and 500 MB {verdict}")


@workload("profile-published")
def published(device: torch.device) -> None:
    """Check MACs and parameters against all of torchvision's classification, segmentation and video weights."""
    from torchvision import models

    for family in (models, models.segmentation, models.video):
        weights = [(name, each) for name in models.list_models(family) for each in models.get_model_weights(name)]
        agreeing = 0
        for name, each in weights:
            with _zoo.without_weights():
                built = _zoo._torchvision(name, None, each)
            report = profiler.profile(built.model, input_size=(1, *built.sample), strict=True)
            ours, theirs = (round(report.macs / 1e9, 3), report.params), (each.meta["_ops"], each.meta["num_params"])
            agreeing += ours == theirs
            if ours != theirs:
                print(f"  {each}: ours {ours}, published {theirs}")
        print(f"  {family.__name__}: {agreeing} of {len(weights)} agree, with nothing uncounted")


@workload("profile-zoo")
def zoo(device: torch.device) -> None:
    """Count all of torchvision's classifiers with one command, in a new process."""
    import resource

    with tempfile.TemporaryDirectory() as folder:
        sheet = Path(folder, "zoo.csv")
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "profiler", "*", "--csv", sheet], check=True, stdout=subprocess.DEVNULL)
        seconds, rows = time.perf_counter() - start, len(sheet.read_text().splitlines()) - 1
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    verdict = "met" if seconds < 120 and peak < 4e9 else "MISSED"
    print(f"  {rows} models in {seconds:.0f} s, {peak / 1e9:.2f} GB resident at most; goal 120 s and 4 GB {verdict}")
