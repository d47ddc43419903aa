"""Every metric of each release, saved by that release after half of its data, opens whole and takes the other half.

release.py wrote the files from the release's table of laws, and held each final value against its outside reference.
"""

import io
import lzma
from functools import cache

import pytest
import torch

import torchmetrics_lite as tml
from tests.laws.table import assert_same
from tests.promises.files import FIXTURES

VERSIONS = sorted(path.name.removeprefix("release_").removesuffix(".pt.xz") for path in FIXTURES.glob("release_*"))

# The state of these opens whole, but the release's value of it was wrong. The changelog names them.
CORRECTED = {"ROC-multiclass-4-macro-11", "PrecisionRecallCurve-multiclass-4-macro"}


@cache
def saved_by(version):
    """Feed only a copy of a case's pickle."""
    content = lzma.decompress((FIXTURES / f"release_{version}.pt.xz").read_bytes())
    return torch.load(io.BytesIO(content), weights_only=True)


def fields_of(state_dict):
    return {key: tensor for key, tensor in state_dict.items() if key.startswith("state.")}


def opens_and_goes_on(case):
    pickled = case["pickle"].clone()
    loaded, held = (type(pickled)(**case["options"]) for _ in range(2))
    loaded.load_state_dict(case["state_dict"])
    held.persistent(True)
    torch.nn.ModuleDict({"metric": held}).load_state_dict(case["in a model"])
    assert repr(pickled) == repr(loaded)
    for metric in (pickled, loaded, held):
        saved, now = fields_of(case["state_dict"]), metric.state_dict()
        for key, tensor in saved.items():  # detection's table of images has gained columns
            assert_same(now[key][:, : tensor.shape[1]] if key.endswith(".images") else now[key], tensor, 0)
        if case["name"] in CORRECTED:
            continue
        assert_same(metric.compute(), case["value"])
        metric.update(**case["rest"])
        assert_same(metric.compute(sync=False), case["final value"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", VERSIONS)
def test_each_metric_opens_and_goes_on(version):
    assert len(saved_by(version)) > 100
    for case in saved_by(version):
        try:
            opens_and_goes_on(case)
        except Exception as error:
            raise AssertionError(f"{case['name']}, as {version} saved it") from error


def test_this_version_has_saved_its_metrics():
    assert {"0.1.0", tml.__version__} <= {*VERSIONS}, "run `python -m tests.promises.release state`"
