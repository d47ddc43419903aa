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


class Grouped(nn.Linear):
    """Eight heads of queries share two of keys and values, under a mask."""

    def forward(self, inputs):
        heads = super().forward(inputs).unflatten(-1, (8, -1)).transpose(1, 2)
        mask = torch.ones(inputs.shape[1], inputs.shape[1], dtype=torch.bool, device=inputs.device).tril()
        return nn.functional.scaled_dot_product_attention(heads, heads[:, :2], heads[:, 2:4], mask, enable_gqa=True)


MODELS = {  # none has a convolution, since cuDNN's workspaces are in no prediction
    "RMSNorm": (512, normed),
    "grouped queries": (512, lambda width: Grouped(width, width)),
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


@pytest.mark.parametrize("autocast", [None, torch.bfloat16], ids=["float32", "autocast"])
@pytest.mark.parametrize("name", MODELS)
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


def test_layers_that_cudnn_runs_are_counted(device):
    same, images = nn.Conv2d(2, 4, 3, padding="same", device=device), torch.ones(1, 2, 5, 5, device=device)
    assert profiler.profile(same, images, autocast=torch.bfloat16, execute=True).macs == 4 * 5 * 5 * 2 * 3 * 3
    lstm, steps = nn.LSTM(3, 4, device=device), torch.ones(5, 2, 3, device=device)
    assert profiler.profile(lstm, steps, train=True, execute=False).forward.macs == 5 * 2 * 4 * 4 * (3 + 4)
