"""Imports run one way, those inside functions included."""

import ast
import re
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports_within(package):
    """For each module, the package's modules that it imports."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / package).rglob("*.py")
    }
    graph = {}
    for module, path in files.items():
        named = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                named |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                named |= {name if name in files else node.module for name in inner}
        graph[module] = named & files.keys()
    return graph


def test_what_is_imported_from_outside_is_declared():
    imported = set()
    for path in [*ROOT.glob("torchmetrics_lite/**/*.py"), *ROOT.glob("profiler/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.partition(".")[0] for name in names}
    project = pytest.importorskip("tomllib").loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [project["optional-dependencies"][name] for name in ("fast", "plot", "zoo", "lightning")]
    wanted = [line for lines in (project["dependencies"], *extras) for line in lines]
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in wanted}
    own = {"torchmetrics_lite", "profiler", "triton"}  # Triton comes with torch's builds for CUDA
    assert imported - sys.stdlib_module_names - declared - own == set()


def test_the_profiler_has_no_circle():
    graph = imports_within("profiler")
    TopologicalSorter(graph).prepare()  # it raises on a circle
    folders = {}
    for module, imported in graph.items():
        folder = ".".join(module.split(".")[:2])
        folders.setdefault(folder, set()).update({".".join(name.split(".")[:2]) for name in imported} - {folder})
    order = list(TopologicalSorter(folders).static_order())
    places = [order.index(f"profiler.{folder}") for folder in ("_count", "_trace", "_folding", "_profile", "_zoo")]
    assert places == sorted(places)


def test_the_metrics_have_no_circle():
    order = list(TopologicalSorter(imports_within("torchmetrics_lite")).static_order())  # it raises on a circle
    layers = ["core.fields", "core.statistic", "core.sharing", "core.accumulator", "metric", "collections"]
    places = [order.index(f"torchmetrics_lite.{layer}") for layer in layers]
    assert places == sorted(places)
