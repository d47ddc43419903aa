import pytest


@pytest.fixture(autouse=True)
def no_search_for_mistakes(monkeypatch):
    """The table's detectors are weak, so each of thousands of computes would search. That changes no value or state."""
    monkeypatch.setattr("torchmetrics_lite.detection.mean_ap.NEAR_ZERO", 0)
