"""The files in tests/fixtures. None is ever rewritten: the cases that have no fixture yet go into a new one."""

from pathlib import Path

import torch

FIXTURES = Path(__file__).parents[1] / "fixtures"


def _files(stem):
    return sorted([*FIXTURES.glob(f"{stem}.pt"), *FIXTURES.glob(f"{stem}_*.pt")])


def load(stem, weights_only=True):
    """Each case in `STEM.pt`, `STEM_2.pt` and so on, by its name."""
    return {name: case for file in _files(stem) for name, case in torch.load(file, weights_only=weights_only).items()}


def add_missing(stem, names, make):
    """Save `make(name)` for each of the names that those files lack."""
    saved, count = load(stem, weights_only=False), len(_files(stem))
    if cases := {name: make(name) for name in names if name not in saved}:
        path = FIXTURES / (f"{stem}_{count + 1}.pt" if count else f"{stem}.pt")
        with path.open("xb") as file:
            torch.save(cases, file)
        print(f"wrote {[*cases]} to {path}")


def model_of(metric):
    """A model that saves the metric's state with its own."""
    for module in metric.modules():
        if hasattr(module, "persistent"):
            module.persistent(True)
            break
    return torch.nn.ModuleDict({"m": metric})
