"""The code in the README and the manual runs, and the API reference is whole. `make docs` checks the links."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib import pyplot

from tests.promises.release import PUBLIC

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore")
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL):
        exec(compile(block, page.name, "exec"), names)
    pyplot.close("all")


def test_the_api_reference_has_every_promised_name(monkeypatch):
    pytest.importorskip("sphinx")
    monkeypatch.syspath_prepend(ROOT / "docs")
    api = import_module("api_pages")
    promised = {(name, id(item)) for path in PUBLIC for name, item in api.exports(import_module(path)).items()}
    assert promised and promised - api.homes().keys() == set()
