"""The plugin with which `make gpu` runs pytest: a share of the tests that take a device, on few packages."""

import pytest

_OURS = ("torchmetrics_lite", "profiler", "tests", "benchmarks")


def pytest_addoption(parser):
    parser.addoption("--share", default="0/1", help="I/N runs every Nth test that takes a device, from the Ith")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Those that compile come last, so that a run which is cut short has done the most."""
    first, step = map(int, config.getoption("--share").split("/"))
    chosen = [item for item in items if {"device", "gpu"} & {*getattr(item, "fixturenames", ())}]
    items[:] = sorted(chosen, key=lambda item: "ReducedOverhead" in item.function.__code__.co_names)[first::step]


def _skip_for(error):
    """Skip and name a package that is missing. Any other error stays one."""
    if isinstance(error, ModuleNotFoundError) and (package := str(error.name).partition(".")[0]) not in _OURS:
        pytest.skip(f"{package} is not installed", allow_module_level=True)


class _Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            _skip_for(error.__cause__)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ModuleNotFoundError as error:
        _skip_for(error)
        raise
