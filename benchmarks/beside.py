"""Our own time beside that of an earlier commit, in one run. Each side is a process that runs its own workloads."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROUNDS, SECONDS = 41, 30

# For each line of input, which names a workload, it prints the seconds that we take, or "none" for no such race.
_WORKER = """
import gc, pkgutil, sys, warnings
from importlib import import_module
import torch, benchmarks
from benchmarks.harness import WORKLOADS, timed
warnings.simplefilter("ignore")
for module in pkgutil.iter_modules(benchmarks.__path__):
    if not module.name.startswith("_"):
        import_module(f"benchmarks.{module.name}")
device, last, answers, sys.stdout = torch.device(sys.argv[1]), None, sys.stdout, sys.stderr
for name in map(str.strip, sys.stdin):
    if name != last:
        torch.manual_seed(0)
        race, last = WORKLOADS[name](device) if name in WORKLOADS else None, name
        gc.freeze()
    print("none" if race is None else timed(race.ours, device)[0], file=answers, flush=True)
"""


def compare(commit: str, names: list[str], device: str) -> None:
    """Print both medians, and the median ratio of neighbouring runs, on which a drift of the machine falls least."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        with _worker(ROOT, device) as ours, _worker(Path(folder), device) as theirs:
            print(f"\n{'':<30}{'now':>12}{commit:>12}   share of its time")
            for name in names:
                if None in (_time(ours, name), _time(theirs, name)):  # and a first call of each
                    continue
                pairs = []
                while len(pairs) < ROUNDS and sum(map(sum, pairs)) < SECONDS:
                    order = 1 if len(pairs) % 2 else -1
                    pairs.append([_time(side, name) for side in (ours, theirs)[::order]][::order])
                now, then = (statistics.median(side) * 1e3 for side in zip(*pairs, strict=True))
                share = statistics.median(first / second for first, second in pairs)
                print(f"{name:<30}{now:>9.2f} ms{then:>9.2f} ms{share:>10.2f}", flush=True)


def _worker(tree: Path, device: str) -> subprocess.Popen:
    command, environment = [sys.executable, "-c", _WORKER, device], {**os.environ, "PYTHONPATH": str(tree)}
    return subprocess.Popen(
        command, cwd=tree, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _time(worker: subprocess.Popen, name: str) -> float | None:
    print(name, file=worker.stdin, flush=True)
    answer = worker.stdout.readline().strip()
    return None if answer == "none" else float(answer)
