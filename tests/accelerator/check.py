"""`make gpu`: build the extension, run the device's tests and benchmarks within a budget, and write one file.

With no GPU it is a rehearsal, on the CPU and the stand-in. It installs nothing.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build" / "gpu"
PACKAGES = ["torch", "triton", "numpy", "torchmetrics", "torcheval", "torchvision", "pycocotools"]
WORKLOADS = ["step-*-update", "step-*-call", "gpu-*", "collection-small", "collection-forward"]
FIRST = ["accelerator", "triton_kernels", "laws"]  # folders of tests, and then the others
BUILT_BY, TESTED_BY = 0.25, 0.65  # shares of the budget
GRACE = 8  # seconds in which an interrupted pytest can print its failures
ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "TORCHMETRICS_LITE_BACKEND": "triton",  # a twin that fails is an error, and not a warning
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


def run(commands, deadline, folder=ROOT):
    """Run each command into its log, side by side. Gives their exit codes, with None for one that was cut short."""
    processes = []
    try:
        for log, command in commands.items():
            with log.open("a") as file:
                options = {"cwd": folder, "env": os.environ | ENVIRONMENT, "start_new_session": True}
                processes.append(subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT, **options))
        _wait(processes, deadline - GRACE)
        return [process.poll() for process in processes]
    finally:
        _signal(processes, signal.SIGINT)
        _wait(processes, time.monotonic() + GRACE)
        _signal(processes, signal.SIGKILL)
        _wait(processes, time.monotonic() + 5)


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)


def _wait(processes, deadline):
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))


def machine(device):
    """The lines that say what the figures are of."""
    card = "NO GPU: a rehearsal on the CPU, whose times say nothing of a GPU"
    if device.type == "cuda":
        facts = torch.cuda.get_device_properties(device)
        card = f"{facts.name}, sm_{facts.major}{facts.minor}, {facts.total_memory / 2**30:.0f} GiB"
        card += f", CUDA {torch.version.cuda}"
    versions = {}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return [
        f"Card: {card}",
        f"Date: {datetime.now(timezone.utc):%Y-%m-%d %H:%M} UTC",
        f"Python {sys.version.split()[0]}, " + ", ".join(map(" ".join, versions.items())),
        f"Missing, and so skipped: {', '.join(name for name in PACKAGES if name not in versions) or 'nothing'}",
    ]


def build(deadline):
    """Run setup.py where it finds no pyproject.toml, which needs a newer setuptools than the machine may have."""
    link, log = WORK / "torchmetrics_lite", WORK / "build.log"
    if not link.is_symlink():
        link.symlink_to(Path("..", "..", link.name))
    (code,) = run({log: [sys.executable, ROOT / "setup.py", "--quiet", "build_ext", "--inplace"]}, deadline, WORK)
    built = code == 0 and any(WORK.glob("build/lib*/torchmetrics_lite/kernels/_loops*"))  # a failure is no error there
    return built, ["built in place"] if built else ["CUT SHORT" if code is None else "FAILED", log.read_text()[-3000:]]


def device_tests():
    """The files that have a test which takes a device. To import the others would be slow."""
    takes_one = re.compile(r"^def test\w*\([^)]*\b(device|gpu)\b", re.MULTILINE)
    files = [path for path in sorted(ROOT.glob("tests/**/test_*.py")) if takes_one.search(path.read_text())]
    return sorted(files, key=lambda path: [*FIRST, path.parent.name].index(path.parent.name))


def run_tests(device, workers, deadline):
    command = [sys.executable, "-m", "pytest", "-p", "tests.accelerator.selection", "-p", "no:cacheprovider", "-v"]
    command += ["-o", "addopts=", "-rs", "--tb=short", "--disable-warnings", "--continue-on-collection-errors"]
    command += [f"--device={device}", *device_tests()]
    commands = {WORK / f"tests-{share}.log": [*command, f"--share={share}/{workers}"] for share in range(workers)}
    codes = run(commands, deadline)
    return all(code == 0 for code in codes), summary([log.read_text() for log in commands], codes)


def summary(logs, codes):
    """What became of the tests, from pytest's verbose logs, which may end anywhere."""
    text = "\n".join(logs)
    outcomes = re.findall(r"^(\S+::.*?) (PASSED|FAILED|ERROR|SKIPPED)\b", text, re.MULTILINE)
    lines = [", ".join(f"{n} {name.lower()}" for name, n in Counter(o for _, o in outcomes).items()) or "none ran"]
    lines += [f"{outcome} {name}" for name, outcome in outcomes if outcome in ("FAILED", "ERROR")]
    lines += sorted({f"skipped: {why}" for why in re.findall(r"^SKIPPED \[\d+\] \S+ (.*)", text, re.MULTILINE)})
    for share, (log, code) in enumerate(zip(logs, codes, strict=True)):
        if code is None:
            done = ["0", *re.findall(r"\[ *(\d+)%\]$", log, re.MULTILINE)][-1]
            lines.append(f"CUT SHORT: share {share} had done {done}% of its tests")
        if found := re.search(r"^=+ (ERRORS|FAILURES) =+$.*", log, re.MULTILINE | re.DOTALL):
            lines.append(found[0][:100_000])
        elif code:
            lines.append(f"Share {share} ended with code {code}:\n{log[-3000:]}")
    return lines


def main():
    parser = argparse.ArgumentParser(prog="make gpu ARGS=", description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--budget", type=float, default=460, help="seconds for everything (default: %(default)s)")
    parser.add_argument("--workers", type=int, default=min(max((os.cpu_count() or 1) // 2, 2), 8), help="of pytest")
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "gpu.txt")
    args, start = parser.parse_args(), time.monotonic()
    for number in (signal.SIGINT, signal.SIGTERM):  # no child outlives this process, or inherits an ignored SIGINT
        signal.signal(number, signal.default_int_handler)
    for folder in (WORK, args.results.parent):
        folder.mkdir(parents=True, exist_ok=True)
    for old in [*WORK.glob("*.log"), args.results]:
        old.unlink(missing_ok=True)

    def note(*lines):
        with args.results.open("a") as file:
            for stream in (file, sys.stdout):
                print(*lines, sep="\n", file=stream, flush=True)

    note(*machine(args.device))
    built, lines = build(start + BUILT_BY * args.budget)
    note(f"\n# The extension, after {time.monotonic() - start:.0f} s", *lines)
    passed, lines = run_tests(args.device, args.workers, start + TESTED_BY * args.budget)
    note(f"\n# Tests, after {time.monotonic() - start:.0f} s", *lines, "\n# Benchmarks")
    command = [sys.executable, "-m", "benchmarks", f"--device={args.device}", "--rounds=3", *WORKLOADS]
    before = len(args.results.read_text())
    (code,) = run({args.results: command}, start + args.budget)
    print(args.results.read_text()[before:], end="")
    timed = "CUT SHORT" if code is None else "FAILED" if code else "ran"
    tested = "passed" if passed else "FAILED or were CUT SHORT"
    note(f"\n# After {time.monotonic() - start:.0f} s the tests {tested}, and the benchmarks: {timed}")
    print(f"The results are in {args.results}, and the tests' logs in {WORK}.")
    return 0 if built and passed and code == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
