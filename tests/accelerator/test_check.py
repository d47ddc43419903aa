"""`make gpu` keeps its deadline, and tells what had been done by then."""

import os
import sys
import time

import pytest

from tests.accelerator import check


def test_a_command_that_ignores_the_interrupt_is_ended_and_its_output_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "GRACE", 0.1)
    stuck, quick = tmp_path / "stuck", tmp_path / "quick"
    wait = check._wait

    def once_started(processes, deadline):
        while not (stuck.read_text() and processes[1].poll()):
            time.sleep(0.01)
        wait(processes, deadline)

    monkeypatch.setattr(check, "_wait", once_started)
    program = "import os, signal; signal.signal(signal.SIGINT, signal.SIG_IGN); print(os.getpid()); signal.pause()"
    commands = {stuck: [sys.executable, "-Sc", program], quick: [sys.executable, "-Sc", "raise SystemExit(3)"]}
    assert check.run(commands, time.monotonic()) == [None, 3]
    with pytest.raises(ProcessLookupError):
        os.kill(int(stuck.read_text()), 0)


def test_a_log_that_ends_early_is_counted():
    whole = "a.py::test_a[x y] FAILED [ 50%]\na.py::test_b SKIPPED (no) [100%]\n== FAILURES ==\nwhy\n"
    whole += "SKIPPED [1] a.py:3: torcheval is not installed"
    lines = check.summary([whole, "b.py::test_c PASSED [ 25%]\nb.py::test_d "], [1, None])
    assert lines[:3] == [
        "1 failed, 1 skipped, 1 passed",
        "FAILED a.py::test_a[x y]",
        "skipped: torcheval is not installed",
    ]
    assert "why" in lines[3] and lines[4] == "CUT SHORT: share 1 had done 25% of its tests"
