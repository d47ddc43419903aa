"""The profiler's predicted peak, beside what a GPU's allocator reports. On the CPU, live tensors stand in for that."""

import gc

import pytest
import torch
from torch import nn

import profiler
from tests.profiler.live import LiveTensors


def encoder(width, heads):
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0.0, batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


def normed(width):
    return nn.Sequential(*(part for _ in range(3) for part in (nn.RMSNorm(width), nn.Linear(width, width), nn.GELU())))


MODELS = {  # none has a convolution, since cuDNN's workspaces are in no prediction
    "RMSNorm": (512, normed),
    "heads of 64": (256, lambda width: encoder(width, 4)),
    "heads of 50": (200, lambda width: encoder(width, 4)),
}


def loss(output):
    return output.float().square().mean()


def peak_of(job, device):
    if device.type != "cuda":
        with LiveTensors() as watch:
            job()
        return watch.peak
    job()  # cuBLAS keeps the workspaces that it takes at its first use
    gc.collect()
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    job()
    return torch.cuda.max_memory_allocated(device) - before


@pytest.mark.parametrize(("name", "autocast"), [*((name, None) for name in MODELS), ("heads of 64", torch.bfloat16)])
def test_the_predicted_peak_is_within_a_tenth(name, autocast, device):
    width, make = MODELS[name]
    shape = (16, 1024, width) if device.type == "cuda" else (2, 32, width)

    def built(place):
        with torch.device(place):
            return make(width), torch.randn(shape)

    def loop():
        model, inputs = built(device)
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(2):
            with torch.autocast(device.type, autocast, enabled=autocast is not None):
                value = loss(model(inputs))
            value.backward()
            optimizer.step()
            optimizer.zero_grad()

    real = peak_of(loop, device)
    for place in (device, "meta") if device.type == "cuda" else (device,):  # the meta device stands for a GPU
        predicted = profiler.memory(*built(place), train=True, loss=loss, autocast=autocast).peak
        assert predicted == pytest.approx(real, rel=0.1), f"predicted on {place}"
