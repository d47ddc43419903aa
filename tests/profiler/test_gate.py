"""The command's limits, its baseline and its Markdown."""

import json
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import profiler
from profiler.__main__ import main
from tests.profiler.helpers import fc

FACTORIES = """
import torch
from torch import nn

def narrow():
    return nn.Sequential(nn.Linear(16, 100))

def wide():
    return nn.Sequential(nn.Linear(16, 103))

def huge():
    return nn.Linear(41_000, 100_000, bias=False, device="meta")

def __odd__():
    print("<h1>chatter")
    model = nn.Sequential()
    model.add_module("a|*b*", nn.Linear(16, 200))
    return model

class Fourier(nn.Module):
    def forward(self, x):
        return torch.fft.fft(x)

def interrupted():
    raise KeyboardInterrupt
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "n.py").write_text(FACTORIES)

    def run(line):
        try:
            status = main(["--input=16", *line.split()])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize("figure", ["macs", "params"])
def test_limits(run, figure):
    command = f"n.py:huge --input 41000 --max-{figure}"
    assert [run(f"{command} {limit}")[0] for limit in ("4100000000", "4.1e9", "4.1G", "4100M")] == [0] * 4
    status, _, err = run(f"{command} 4099999999")
    assert status == 1
    assert all(part in err for part in ("n.py:huge", f"--max-{figure}", "4,100,000,000", "4,099,999,999"))


def test_each_row_is_held_to_the_limit(run):
    status, _, err = run("n.py:narrow n.py:wide --batch 1 2 --max-macs 3.2k")
    assert (status, err.count("\n")) == (1, 1)
    assert "n.py:wide, input 2x16: 3,296 MACs" in err


def test_uncounted_work(run):
    assert run("n.py:Fourier")[::2] == (0, "")
    assert run("n.py:narrow --strict")[::2] == (0, "")
    run("n.py:Fourier --json old.json")
    for options, expected in (("--strict", 1), ("--max-macs 1G", 0), ("--baseline old.json", 0)):
        status, _, err = run(f"n.py:Fourier {options}")
        assert (status, "aten.fft_fft x 1" in err) == (expected, True)


def test_a_baseline(run):
    run("n.py:narrow --json old.json")
    status, out, err = run("n.py:narrow --baseline old.json")
    assert (status, "Nothing changed" in out, err) == (0, True, "")
    status, out, err = run("n.py:wide --baseline old.json --json new.json")
    assert (status, "+48 (+3.0%)" in out) == (1, True)
    assert "MACs grew from 1,600 to 1,648" in err and "parameters grew from 1,700 to 1,751" in err
    assert [run(f"n.py:wide --baseline old.json --tolerance {percent}")[0] for percent in ("2.9", "3", "3%")] == [
        1,
        0,
        0,
    ]
    assert run("n.py:narrow --baseline new.json")[0] == 0


def test_rows_are_matched_by_model_input_and_mode(run):
    run("n.py:narrow n.py:wide n.py:absent --batch 1 2 --json old.json")
    status, out, _ = run("n.py:wide n.py:narrow --batch 2 1 --baseline old.json")
    assert (status, out.count("Nothing changed")) == (0, 4)
    run("n.py:narrow --batch 4 --json one.json")
    for options, message in (
        ("n.py:Fourier --baseline old.json", "no row for this model"),
        ("n.py:narrow --baseline one.json", "no row for a forward with input 1x16, only for a forward with input 4x16"),
        ("n.py:narrow --train --baseline old.json", "no row for a training step"),
    ):
        status, _, err = run(options)
        assert (status, message in err) == (1, True)


def test_a_reports_file_as_the_baseline(run):
    profiler.profile(fc(), input_size=(1, 16)).to_json("report.json")
    status, _, err = run("n.py:narrow --baseline report.json")
    assert status == 1
    assert "from 256 to 1,600" in err and "does not record its input" in err


@pytest.mark.parametrize("content", [b"", b"model,macs\n", b"[]", b"{}", b"[1]", b"\xff\x00\x80", b'[{"macs": 1}]'])
def test_a_bad_baseline_fails_before_any_work(run, content):
    Path("old.json").write_bytes(content)
    status, _, err = run("n.py:interrupted --baseline old.json --json new.json")
    assert (status, "'old.json'" in err, Path("new.json").exists()) == (2, True, False)


def test_the_baseline_is_never_overwritten(run):
    run("n.py:narrow --json old.json")
    Path("link.json").hardlink_to("old.json")
    for output in ("--json ./old.json", "--json link.json", "--csv old.json"):
        status, _, err = run(f"n.py:wide --baseline old.json {output}")
        assert (status, "overwrite the baseline" in err) == (2, True)
    assert json.loads(Path("old.json").read_text())[0]["macs"] == 1600


@pytest.mark.parametrize("models", ["n.py:__odd__ --measure", "n.py:__odd__ n.py:wide n.py:absent", "n.py:absent"])
def test_all_output_is_markdown(run, models):
    run("n.py:wide --json old.json")
    status, out, _ = run(f"{models} --memory --hardware 1e9,1e8 --baseline old.json --markdown")
    page = MarkdownIt("commonmark").enable("table").render(out)
    assert (status, page.count("<table>")) == (1, out.count("\n| :--- |"))
    assert "<table>" in page
    assert not any(part in page for part in ("<pre>", "<h1>", "<h2>", "<em>", "<hr", "<p>|", "---", "chatter"))
    assert ("n.py:__odd__" in page) == ("odd" in models)
    assert (">a|*b*</td>" in page) == ("measure" in models)
