import gc
import os
import random
from collections import defaultdict

import pytest
import torch
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"  # and so for the programs that they start

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="run all cases of the tests that are marked `sampled`")
    parser.addoption("--device", default="cpu", help="where tests that take the `device` fixture put their tensors")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all the libraries that the tests import
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def device(request):
    return torch.device(request.config.getoption("--device"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pytest_collection_modifyitems(config, items):
    """A slow test that is `sampled` runs a fixed third of its cases, with at least one for each kind of statistic."""
    if config.getoption("--every-case"):
        return
    groups = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled"):
            row, law = (item.callspec.params.get(name) for name in ("row", "law"))
            groups[item.function, law, row and type(row.make().statistic)].append(item)
    left_out = {item for group in groups.values() for item in random.Random(0).sample(group, 2 * len(group) // 3)}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
