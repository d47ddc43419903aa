import csv
import io
import json

import pytest
import torch
from rich.console import Console
from torch import nn

import profiler
from tests.profiler.helpers import Net, conv, count, fc, image


@pytest.fixture(scope="module")
def report():
    block = Net(lambda m, x: x + m.relu(x), relu=nn.ReLU())
    body = nn.Sequential(conv(), nn.BatchNorm2d(8), block, nn.Flatten())
    return count(Net(lambda m, x: m.head(m.body(x)), head=nn.Linear(512, 4), body=body, spare=fc()), image())


def test_layers_are_in_call_order_and_add_up(report):
    assert [(row.name, row.kind, row.output_shape, row.folded) for row in report.layers] == [
        ("body.0", "Conv2d", (1, 8, 8, 8), False),
        ("body.1", "BatchNorm2d", (1, 8, 8, 8), True),
        ("body.2.relu", "ReLU", (1, 8, 8, 8), False),
        ("body.2", "add", (1, 8, 8, 8), False),
        ("body.3", "Flatten", (1, 512), False),
        ("head", "Linear", (1, 4), False),
    ]
    for name in ("macs", "flops", "other_flops", "activations", "weight_bytes", "output_bytes", "input_bytes"):
        assert sum(getattr(row, name) for row in report.layers) == getattr(report, name)
    assert [row.params for row in report.layers] == [288, 16, 0, 0, 0, 2052]
    assert report.params == 288 + 16 + 2052 + 256


def test_by_module_and_by_operator(report):
    modules, operators = report.by_module(), report.by_operator()
    assert (modules[""].params, modules[""].macs) == (report.params, report.macs)
    assert (modules["body"].macs, modules["body"].params, modules["body.2"].other_flops) == (18_432, 304, 1024)
    assert (modules["spare"].params, modules["spare"].macs) == (256, 0)
    assert [(name, part.macs) for name, part in operators.items()][:2] == [
        ("aten.conv2d", 18_432),
        ("aten.linear", 2048),
    ]


def test_a_shared_module_is_counted_under_the_parent_that_calls_it():
    layer = fc()
    modules = count(nn.Sequential(nn.Sequential(layer), nn.Sequential(layer, layer)), torch.ones(16)).by_module()
    assert [modules[name].macs for name in ("0", "1", "1.0", "1.1")] == [256, 512, 256, 256]


def test_the_table(report):
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert lines[0] == "Layer Kind Output Params % MACs % FLOPs Other FLOPs Traffic % Note"
    assert lines[2] == "body Sequential 1x512 304 11.6% 18.43 k 90.0% 36.35 k 1.024 k 7.296 kB 47.0% 1 of 1 folded"
    assert lines[4] == "1 BatchNorm2d 1x8x8x8 16 0.6% - - - - folded"
    assert [line.split()[0] for line in lines[2:11]] == ["body", "0", "1", "2", "relu", "(add)", "3", "head", "spare"]
    assert lines[10].endswith("not called")
    assert lines[-1] == "1 of 1 BatchNorms folded."
    assert str(report).isascii()
    assert [len(report.table(depth).splitlines()) for depth in (1, 2, 3)] == [
        len(lines) - 6,
        len(lines) - 2,
        len(lines),
    ]
    assert "Total" in report.table(0)
    with pytest.raises(ValueError, match="depth"):
        report.table(-1)


def test_exports(report, tmp_path):
    report.to_json(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()
    assert (report.to_dict()["macs"], len(report.to_dict()["layers"])) == (20_480, 6)
    report.to_csv(tmp_path / "report.csv")
    with open(tmp_path / "report.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["name"], int(row["macs"]), float(row["intensity"])) for row in rows] == [
        (row.name, row.macs, row.intensity) for row in report.layers
    ]


def test_names_stay_text():
    names = ["[bold]x[/red]", "=1+1", "<b>&", "a\x1b[2Jb", ":smile:"]
    model = nn.Sequential()
    for name in names:
        model.add_module(name, fc())
    report = count(model, torch.ones(16))
    page = io.StringIO()
    Console(file=page, width=200).print(report)
    for text in (str(report), page.getvalue()):
        assert all(name in text for name in ("[bold]x[/red]", ":smile:", r"a\x1b[2Jb"))
    assert "&lt;b&gt;&amp;" in report._repr_html_()
    assert [row["name"] for row in csv.DictReader(io.StringIO(report.to_csv()))][:2] == [names[0], "'=1+1"]


@pytest.mark.parametrize(
    ("inputs", "batch_size"),
    [
        ((torch.ones(5, 16),), 5),
        ((torch.ones(16),), 1),
        ((torch.arange(7), torch.arange(7)), 7),  # users and items
        ((torch.tensor(0.5), torch.ones(5, 16)), 5),  # a time, as in a neural ODE
        ((torch.ones(5), torch.ones(5, 16)), 5),  # a time for each sample, as in a diffusion model
        (([torch.ones(3, 8, 8)] * 2,), 2),
    ],
)
def test_the_batch_size_is_that_of_the_first_input_that_is_a_batch(inputs, batch_size):
    assert profiler.profile(Net(lambda _, *inputs: inputs), inputs).batch_size == batch_size
