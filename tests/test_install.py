"""What a user gets who installs the package, outside the checkout and with only its required dependencies."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

PROGRAM = """
import sys
for name in "matplotlib numba torchvision timm lightning pytorch_lightning torchmetrics sklearn scipy".split():
    sys.modules[name] = None
import torch, profiler, torchmetrics_lite as tml
from pathlib import Path

for package in (tml, profiler):
    assert Path(package.__file__).parent.parent.name == "site"
    assert Path(package.__file__).with_name("py.typed").exists()
labels = torch.arange(2**21) % 2
assert tml.Accuracy("multiclass", num_classes=2)(labels, labels) == 1
assert tml.detection.nms(torch.ones(9000, 4).cumsum(1), torch.rand(9000), 0.5).shape == (1,)
report = profiler.profile(torch.nn.Linear(4, 2), torch.ones(1, 4))
assert report.macs == 8 and "Linear" in str(report)

needs = {
    "plot": lambda: tml.ConfusionMatrix("binary").plot(torch.eye(2)),
    "lightning": lambda: tml.integrations.lightning,
}
for extra, feature in needs.items():
    try:
        feature()
    except ImportError as error:
        assert f"torchmetrics-lite[{extra}]" in str(error)
    else:
        raise AssertionError(extra)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the checkout, with the sdist and a wheel built from it in `dist/`."""
    source = tmp_path_factory.mktemp("build") / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "out", "build", "*venv*")
    )
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True, capture_output=True)
    return source


def files_in(source, *folders):
    found = (path for folder in folders for path in (source / folder).rglob("*") if path.is_file())
    return {path.relative_to(source).as_posix() for path in found if "__pycache__" not in path.parts}


def test_the_wheel_holds_the_two_packages_and_nothing_else(source):
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == files_in(source, "torchmetrics_lite", "profiler") | {"_tml_eval.py"}


def test_the_sdist_can_be_tested_and_documented(source):
    (sdist,) = source.glob("dist/*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    needed = files_in(source, "benchmarks", "docs", "examples", "tests") - files_in(source, "docs/api")
    assert (needed | {"CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "Makefile"}) - names == set()


def test_the_installed_wheel(source, tmp_path):
    (wheel,) = source.glob("dist/*.whl")
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel]
    subprocess.run(install, check=True, capture_output=True)
    assert {path.stem for path in (tmp_path / "site/bin").iterdir()} == {"tml-eval", "tml-profile"}
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
