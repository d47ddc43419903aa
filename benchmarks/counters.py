"""Each counter of MACs behind one interface. As a program, it prints the seconds of one counter's first call."""

import sys
import time
from collections.abc import Callable

import torch


def _ours(model, image, stem, train):
    import profiler

    report = profiler.profile(model, image, train=train)
    return report.macs, sum(layer.macs for layer in report.layers if layer.name == stem)


def _thop(model, image, stem, train):
    import thop

    macs, _, layers = thop.profile(model, (image,), verbose=False, ret_layer_info=True)
    return macs, layers[stem][0]


def _fvcore(model, image, stem, train):
    from fvcore.nn import FlopCountAnalysis

    with torch.no_grad():
        analysis = FlopCountAnalysis(model, image).unsupported_ops_warnings(False).uncalled_modules_warnings(False)
        return analysis.total(), analysis.total(stem)


def _torchs(model, image, stem, train):
    from torch.utils.flop_counter import FlopCounterMode

    with torch.set_grad_enabled(train), FlopCounterMode(display=False) as counter:
        output = model(image)
        if train:
            output.sum().backward()
    model.zero_grad()
    first = counter.get_flop_counts()[f"{type(model).__name__}.{stem}"]
    return counter.get_total_flops() / 2, sum(first.values()) / 2


_COUNTERS = {"ours": _ours, "thop": _thop, "fvcore": _fvcore, "FlopCounterMode": _torchs}


def peers(train: bool) -> list[tuple[str, str]]:
    """Each with the device that its model is on. Only torch's own counts a step, and fvcore fails on meta tensors."""
    torchs = [("FlopCounterMode", "cpu"), ("FlopCounterMode", "meta")]
    return torchs if train else [*torchs, ("thop", "cpu"), ("thop", "meta"), ("fvcore", "cpu")]


def runner(counter: str, name: str, place: str, train: bool) -> Callable[[], tuple[float, float]]:
    """A job that gives the MACs of a torchvision model on one image, and those of its first convolution."""
    import torchvision

    with torch.device(place):
        model, image = torchvision.models.get_model(name).train(train), torch.randn(1, 3, 224, 224)
    stem, _ = next(model.named_children())
    return lambda: _COUNTERS[counter](model, image, stem, train)


if __name__ == "__main__":
    job = runner(*sys.argv[1:4], train=sys.argv[4] == "step")
    start = time.perf_counter()
    job()
    print(time.perf_counter() - start)
