"""The profiler beside other counters, on a very large model, and against torchvision's published figures."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import torch
import torch.nn.functional as F

import profiler
from benchmarks import counters
from benchmarks.harness import Race, peak_bytes, timed, workload
from profiler._trace import shapes
from profiler._zoo import models as zoo_models

MODELS = {"resnet50": "ResNet-50", "vit_b_16": "ViT-B/16"}


def race(name: str, train: bool) -> Race:
    """Each peer runs on real tensors and on the meta device. Some add norms or lose attention, so the totals are
    shown, and only the first convolution must agree."""
    runners = {"ours": counters.runner("ours", name, "cpu", train)}
    for peer, place in counters.peers(train):
        runners[f"{peer}, {place}"] = counters.runner(peer, name, place, train)
    print("  G MACs: " + "; ".join(f"{label} {count()[0] / 1e9:.3f}" for label, count in runners.items()))
    stems = {label: lambda count=count: count()[1] for label, count in runners.items()}
    return Race(stems.pop("ours"), stems, goal=3)


for _name, _title in MODELS.items():
    for _train, _kind, _what in ((False, "forward", "a forward"), (True, "step", "a training step")):

        def build(device: torch.device, name: str = _name, train: bool = _train) -> Race:
            return race(name, train)

        build.__doc__ = f"Count {_what} of {_title} on one 224 x 224 image, again and again in one process."
        workload(f"profile-{_kind}-{_name}")(build)


@workload("profile-first-call")
def first_call(device: torch.device) -> None:
    """The first count in a new process that has built the model, with the counter's import: the median of three."""
    compileall.compile_dir(
        Path(profiler.__file__).parent, quiet=1
    )  # as pip does when it installs, and did for the peers
    for name, title in MODELS.items():
        for train in (False, True):
            routes = [("ours", "cpu"), *counters.peers(train)]
            times: dict[tuple, list[float]] = {route: [] for route in routes}
            for counter, place in routes * 3:
                command = [sys.executable, "-m", "benchmarks.counters", counter, name, place, "step" * train]
                times[counter, place].append(float(subprocess.run(command, check=True, capture_output=True).stdout))
            ours, *others = map(statistics.median, times.values())
            best, route = min(zip(others, routes[1:], strict=True))
            print(
                f"  {title}, {'step' if train else 'forward'}: ours {ours * 1e3:.0f} ms; "
                f"the fastest peer, {', '.join(route)}, {best * 1e3:.0f} ms: {best / ours:.1f}x"
            )


@workload("profile-llama-70b")
def llama(device: torch.device) -> None:
    """A forward, and a step with its memory, of a 70-billion-parameter Llama on the meta device, on 2048 tokens."""
    from transformers import LlamaConfig, LlamaForCausalLM

    width, hidden, layers, vocabulary, tokens = 8192, 28672, 80, 128256, 2048
    heads = {"num_attention_heads": 64, "num_key_value_heads": 8}
    config = LlamaConfig(
        vocab_size=vocabulary, hidden_size=width, intermediate_size=hidden, num_hidden_layers=layers, **heads
    )
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    ids, cpu = torch.zeros(1, tokens, dtype=torch.long), torch.device("cpu")
    batch = {"input_ids": ids, "labels": ids}

    def first_time(label, job):
        runs = []
        shapes.infer.cache_clear()
        peak = peak_bytes(lambda: runs.append(timed(job, cpu)), cpu) or 0
        seconds, result = runs[0]
        verdict = "met" if seconds < 5 and peak < 500e6 else "MISSED"
        print(f"  {label}: first call {seconds:.2f} s, peak +{peak / 1e6:.0f} MB; goal 5 s and 500 MB {verdict}")
        return result

    step, need = first_time(
        "a step and its memory",
        lambda: (profiler.profile(model, batch, train=True, strict=True), profiler.memory(model, batch, train=True)),
    )
    report = first_time("a forward", lambda: profiler.profile(model, ids, strict=True))
    layer = 2 * width * width + 2 * width * 1024 + 3 * width * hidden + 2 * tokens * width
    products, rotary = tokens * (layers * layer + width * vocabulary), report.by_module()["model.rotary_emb"].macs
    assert (report.macs, step.macs, need.optimizer) == (products + rotary, 3 * products + rotary, 8 * report.params)
    print(f"  {report.params:,} parameters, {step.macs / 1e12:.1f} T MACs a step, equal to the arithmetic written out")


@workload("profile-memory")
def memory(device: torch.device) -> None:
    """Predicted peaks of a step with AdamW beside the live tensors of a real loop, on the CPU."""
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing
    from torchvision import models
    from transformers import GPT2Config, GPT2LMHeadModel

    from tests.profiler.live import real_peak

    def classifier(name, batch):
        labels = torch.randint(1000, (batch,))
        return models.get_model(name), torch.randn(batch, 3, 224, 224), lambda y: F.cross_entropy(y, labels)

    def gpt2():
        ids = torch.randint(50257, (2, 512))
        return GPT2LMHeadModel(GPT2Config(use_cache=False)), {"input_ids": ids, "labels": ids}, lambda y: y.loss

    builders = {
        "ResNet-50, batch 16": lambda: classifier("resnet50", 16),
        "ViT-B/16, batch 8": lambda: classifier("vit_b_16", 8),
        "GPT-2, 2 x 512 tokens": gpt2,
    }
    blocks = ("Bottleneck", "EncoderBlock", "GPT2Block")
    for (title, build), checkpointing, autocast in product(builders.items(), (False, True), (None, torch.bfloat16)):
        model, inputs, loss = build()
        if checkpointing:
            apply_activation_checkpointing(model, check_fn=lambda module: type(module).__name__ in blocks)
        need = profiler.memory(model, inputs, train=True, loss=loss, autocast=autocast, execute=False)
        real = real_peak(model, inputs, loss, torch.optim.AdamW(model.parameters()), autocast)
        setting = title + ", checkpointing" * checkpointing + ", autocast" * bool(autocast)
        verdict = "met" if abs(need.peak / real - 1) < 0.1 else "MISSED"
        print(
            f"  {setting:<48}predicted {need.peak / 1e6:7.1f} MB, real {real / 1e6:7.1f} MB, "
            f"{need.peak / real - 1:+.2%}, in {need.peak_at}; goal 10% {verdict}",
            flush=True,
        )


@workload("profile-published")
def published(device: torch.device) -> None:
    """Check MACs and parameters against all of torchvision's classification, segmentation and video weights."""
    from torchvision import models

    for family in (models, models.segmentation, models.video):
        weights = [(name, each) for name in models.list_models(family) for each in models.get_model_weights(name)]
        agreeing = 0
        for name, each in weights:
            with zoo_models.without_weights():
                built = zoo_models._torchvision(name, None, each)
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
