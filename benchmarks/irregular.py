"""Training loops that are less regular than those of `steps.py`: new shapes, 16-bit input, and subclasses."""

from functools import partial

import torch

import torchmetrics_lite as tml
from benchmarks.harness import Race, epoch, workload
from benchmarks.peers import torchmetrics_jobs
from benchmarks.steps import STEPS

# For each metric: its class, its options, and a batch of n samples.
METRICS = {
    "accuracy": (
        "MulticlassAccuracy",
        {"num_classes": 10, "average": "micro"},
        lambda n: (torch.randn(n // 4, 10), torch.randint(10, (n // 4,))),
    ),
    "f1": ("BinaryF1Score", {}, lambda n: (torch.rand(n), torch.randint(2, (n,)))),
    "mse": ("MeanSquaredError", {}, lambda n: (torch.randn(n), torch.randn(n))),
}


def new_shapes(draw):
    return [draw(4 * size) for size in (16 + torch.randperm(STEPS)).tolist()]


def halves(dtype, draw):
    return [[tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in draw(256)] for _ in range(STEPS)]


def with_own_update(base):
    class Unwrapping(base):
        def update(self, preds, target):
            super().update(preds.detach(), target)

    return Unwrapping


def with_own_compute(base):
    class Percent(base):
        def compute(self):
            return 100 * super().compute()

    return Percent


# For each kind of loop: what it is, its batches, and what makes the class.
LOOPS = {
    "shapes": ("another number of samples at every step", new_shapes, None),
    "bfloat16": ("bfloat16 input", partial(halves, torch.bfloat16), None),
    "float16": ("float16 input", partial(halves, torch.float16), None),
    "own-update": ("a subclass with its own `update`", partial(halves, torch.float32), with_own_update),
    "own-compute": ("a subclass with its own `compute`", partial(halves, torch.float32), with_own_compute),
}


def register(loop, metric, step):
    about, batches_of, derive = LOOPS[loop]
    name, options, draw = METRICS[metric]

    def make(library, **more):
        base = getattr(library.regression if metric == "mse" else library.classification, name)
        return (derive(base) if derive else base)(**options, **more)

    def race(device):
        import torchmetrics

        batches = [[tensor.to(device) for tensor in batch] for batch in batches_of(draw)]
        method = "__call__" if step == "call" else step
        if metric == "mse":  # it has no checks to turn off
            peers = {"torchmetrics": epoch(make(torchmetrics).to(device), batches, method)}
        else:
            peers = torchmetrics_jobs(make, batches, method)
        # torchmetrics works in the type of its input.
        return Race(
            epoch(make(tml).to(device), batches, method), peers, 2, 1e-2 if "16" in loop else 1e-5, "torchmetrics"
        )

    race.__doc__ = f"{name} with {about}; 1000 batches, by `{step}`."
    workload(f"irregular-{loop}-{metric}-{step}")(race)


for loop, (*_, derive) in LOOPS.items():
    for metric in METRICS:
        for step in ("call",) if derive else ("update", "call"):
            register(loop, metric, step)
