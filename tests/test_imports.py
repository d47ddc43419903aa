"""Imports run one way, those inside functions included."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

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


def test_the_metrics_have_no_circle():
    order = list(TopologicalSorter(imports_within("torchmetrics_lite")).static_order())  # it raises on a circle
    layers = ["fields", "statistic", "sharing", "checkpoint", "accumulator", "metric", "collections"]
    places = [order.index(f"torchmetrics_lite.{layer}") for layer in layers]
    assert places == sorted(places)
