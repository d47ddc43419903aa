"""What version 0.1.0 saved still opens, and a new count of the same model equals it."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

import profiler

FIXTURE = Path(__file__).parents[1] / "fixtures/profiler_v1.pt"


@pytest.mark.parametrize("weights_only", [False, True])
def test_saved_results_open(weights_only, tmp_path):
    saved = torch.load(FIXTURE, weights_only=weights_only)
    layers = [nn.Conv2d(4, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(512, 10)]
    report = profiler.profile(nn.Sequential(*layers), input_size=(1, 4, 10, 10))
    old = saved["report"]
    assert old == report == saved["comparison"][0].report
    assert (old.trainable_params, old.backward, old.recomputed_macs) == (None, None, 0)
    assert saved["modules"] == old.by_module() == report.by_module()
    roof = profiler.roofline(old, "t4")
    assert (saved["roofline"].seconds, saved["roofline"].ridge) == (roof.seconds, roof.ridge)
    assert saved["roofline"].to_dict()["measured_seconds"] == saved["measurement"].latency
    assert "An earlier version saved this report" in str(roof)
    assert saved["cost"] == profiler.Cost(macs=3)
    assert saved["table"] == str(old) == str(report).replace(" (all trainable)", "")
    assert old.table(input_shapes=True) == saved["table"]  # it has none
    assert saved["csv"] == report.to_csv()
    assert json.loads(saved["json"]).items() <= report.to_dict().items()
    assert all("Sequential" in str(saved[name]) or "Conv2d" in str(saved[name]) for name in ("roofline", "comparison"))
    torch.save(old, tmp_path / "again.pt")
    assert torch.load(tmp_path / "again.pt", weights_only=weights_only) == report
