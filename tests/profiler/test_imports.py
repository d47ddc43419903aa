"""A count imports only what it needs, and the rest is there at its first use."""

import subprocess
import sys

import pytest

import profiler
from profiler import _moved


def test_a_count_leaves_the_other_tools_unimported():
    program = "import sys, torch, profiler\nprofiler.profile(torch.nn.Linear(2, 2), torch.ones(2))\nprint(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not [name for name in modules if name.startswith(("profiler._zoo", "profiler._speed", "profiler._memory"))]


def test_every_name_is_listed_and_found():
    assert set(profiler.__all__) <= set(dir(profiler))
    assert [getattr(profiler, name).__name__ for name in profiler.__all__] == profiler.__all__
    with pytest.raises(AttributeError, match="no attribute 'absent'"):
        _ = profiler.absent


@pytest.mark.parametrize("name", _moved._CLASSES)
def test_a_class_is_allowed_under_the_path_that_pickle_writes(name):
    home, *former = _moved._CLASSES[name]
    kind = _moved._class_in(home, name)
    assert kind.__module__ == f"profiler.{home}"
    assert all(getattr(sys.modules[f"profiler.{module}"], name) is kind for module in former)
