import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import profiler
from profiler.__main__ import main
from tests.profiler.helpers import Net, conv, fc

pytest.importorskip("torchvision")

FACTORIES = """
import dataclasses, os, torch
from torch import nn

@dataclasses.dataclass
class Options:
    width: "int" = 8

def small():
    return nn.Sequential(nn.Conv2d(4, Options().width, 3, bias=False), nn.BatchNorm2d(8))

def tokens():
    return nn.Sequential(nn.Embedding(10, 16), nn.Linear(16, 16)), torch.ones(2, 5, dtype=torch.long)

def broken():
    raise RuntimeError("[bold]no\\nluck")

def interrupted():
    raise KeyboardInterrupt

def killed():
    os._exit(9)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "nets.py").write_text(FACTORIES)


def rows(path="out.csv"):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_one_model_prints_its_layers(capsys):
    assert main(["resnet50", "--depth", "1", "--hardware", "a100", "--csv", "out.csv"]) == 0
    out = capsys.readouterr().out
    assert all(text in out for text in ("layer4", "4.089 G MACs", "53 of 53", "tfloat32"))
    assert "Bottleneck" not in out
    (row,) = rows()
    assert (row["model"], row["params"], row["macs"], row["error"]) == ("resnet50", "25557032", "4089184256", "")
    assert float(row["intensity"]) == int(row["flops"]) / int(row["memory_bytes"])


def test_each_model_gets_its_own_input_size_and_its_published_figures():
    from torchvision.models import get_model_weights

    names = ["inception_v3", "googlenet", "regnet_x_400mf", "r3d_18", "fcn_resnet50"]
    entries = profiler.compare(names)
    assert [entry.input_shape[2:] for entry in entries] == [(299, 299), *[(224, 224)] * 2, (16, 112, 112), (520, 520)]
    for entry in entries:
        meta = get_model_weights(entry.model).DEFAULT.meta
        assert (round(entry.report.macs / 1e9, 3), entry.report.params) == (meta["_ops"], meta["num_params"])


def test_timm_and_globs():
    pytest.importorskip("timm")
    entries = profiler.compare(["squeeze*", "timm:test_vit?", "timm:resnet18", "resnet18"], input_size=64)
    assert [entry.model for entry in entries[:3]] == ["squeezenet1_0", "squeezenet1_1", "timm:test_vit2"]
    assert {(entry.input_shape, entry.error) for entry in entries} == {((1, 3, 64, 64), None)}
    assert entries[-1].report.macs == entries[-2].report.macs


def test_a_library_models_input_may_include_the_batch():
    assert profiler.compare("alexnet", input_size=(2, 3, 64, 64))[0].input_shape == (2, 3, 64, 64)
    assert "one sample" in profiler.compare("alexnet", input_size=(64, 64))[0].error


def test_a_sweep_with_every_option(capsys):
    pytest.importorskip("matplotlib")
    options = "--input 4x10x10 --batch 1 4 --dtype float64 --device cpu --hardware 1e9,1e8 --measure --no-fold"
    assert main(["nets.py:small", *f"{options} --csv out.csv --json out.json --plot out.svg".split()]) == 0
    with open("out.json") as file:
        listed = json.load(file)
    for row, item, batch in zip(rows(), listed, (1, 4), strict=True):
        assert (int(row["macs"]), item["flops"]) == (18_432 * batch, (36_352 + 1024) * batch)
        assert item["memory_bytes"] == 8 * (288 + 32 + 2 * 512 * batch)
        assert item["least_seconds"] == (item["memory_bytes"] + 8 * 400 * batch) / 1e8
        assert item["throughput"] == batch / float(row["latency"])
        assert [layer["kind"] for layer in item["layers"]] == ["Conv2d", "BatchNorm2d"]
    assert "Samples/s" in capsys.readouterr().out
    with open("out.svg") as file:
        assert "nets.py:small, batch 4" in file.read()


def test_factories_and_modules():
    model = fc()
    entries = profiler.compare(["nets.py:tokens", "torch.nn:Identity"], dtype="bf16")
    assert [(entry.input_shape, entry.report.macs) for entry in entries] == [((2, 5), 2560), ((1, 3, 224, 224), 0)]
    entries = profiler.compare([model, fc], input_size=(16,), dtype=torch.float16, hardware="t4")
    assert [(entry.model, entry.report.weight_bytes) for entry in entries] == [("Linear", 512), ("fc", 512)]
    assert (model.weight.dtype, entries[0].roofline.hardware.peak_flops) == (torch.float32, 65e12)
    assert "its own inputs" in profiler.compare("nets.py:tokens", batch=4)[0].error


def test_failures_get_rows_and_the_rest_go_on(capsys):
    failing = {
        "resnt18": "did you mean resnet18",
        "nets.py:smal": "did you mean small",
        "nets.py:broken": "RuntimeError: [bold]no luck",
        "nets.py:small": "in '0' (Conv2d) with input float32[1, 3, 224, 224]",
        "absent.py:f": "no file 'absent.py'",
        "absent:f": "No module named",
        "builtins:dict": "must return a module",
        "nothing*": "no model 'nothing*'",
        "=[red]1+1": "no model",
    }
    assert main([*failing, "alexnet", "--csv", "out.csv"]) == 1
    *failed, last = rows()
    for row, message in zip(failed, failing.values(), strict=True):
        assert message in row["error"]
        assert row["macs"] == ""
    assert (failed[-1]["model"], last["params"], last["error"]) == ("'=[red]1+1", "61100840", "")
    captured = capsys.readouterr()
    assert all(text in captured.out for text in ("=[red]1+1", "[bold]no luck"))
    assert "9 of 10 failed" in captured.err


def test_uncounted_work_is_shown():
    entries = profiler.compare([Net(lambda _, x: torch.fft.fft(x)), nn.ReLU()], csv="out.csv")
    assert "NOT COUNTED: aten.fft_fft x 1" in str(entries)
    assert [row["uncounted"] for row in rows()] == ["aten.fft_fft x 1", ""]


def test_an_interrupt_or_a_kill_loses_no_rows(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(profiler.__file__).parents[1]))
    files = ["--csv", "out.csv", "--json", "out.json"]
    killed = [sys.executable, "-m", "profiler", "nets:tokens", "nets:killed", *files]
    for run, status in (
        (lambda: main(["nets.py:tokens", "nets.py:interrupted", *files]), 130),
        (lambda: subprocess.run(killed).returncode, 9),
    ):
        assert run() == status
        with open("out.json") as file:
            assert [item["macs"] for item in json.load(file)] == [int(row["macs"]) for row in rows()] == [2560]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--batch 0", "from 1 up"),
        ("--input 3x", "from 1 up"),
        ("--dtype int3", "dtype must be one of"),
        ("--device cuda:99", "cannot be used"),
        ("--hardware a1000", "there are: v100"),
        ("--hardware t4 --dtype bfloat16", "it has: float32"),
        ("--hardware 1e9,fast", "FLOP/s and bytes/s"),
        ("--depth -1", "depth must be"),
        ("--csv absent/out.csv", "does not exist"),
        ("--csv out --json out", "different files"),
        ("--plot out.txt", "ends in one of"),
        ("--max-macs lots", "such as 4100000000"),
        ("--max-params nan", "such as 4100000000"),
        ("--baseline absent.json", "no baseline 'absent.json'"),
        ("--tolerance 5", "needs --baseline"),
        ("--tolerance -1", "from 0 up"),
        ("--optimizer sgd", "needs --train and --memory"),
        ("--autocast float64", "one of float16, bfloat16"),
        ("--decode", "is for hf: models"),
        ("--tokens 8", "is for hf: models"),
        ("hf:./model --tokens 0", "from 1 up"),
        ("hf:./model --decode --train", "do not go together"),
        ("hf:./model --measure", "meta device"),
        ("hf:./model --device cpu", "meta device"),
    ],
)
def test_bad_options_fail_before_any_work(options, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["nets.py:interrupted", *options.split()])
    assert message in capsys.readouterr().err


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    entries = profiler.compare(["timm:resnet*", fc], input_size=(16,), hardware="l4")
    assert "[zoo]" in entries[0].error
    with pytest.raises(ImportError, match=r"\[plot\]"):
        entries.plot()


def test_a_file_without_a_factory_says_what_is_missing():
    assert "train.py:make_model" in profiler.compare("train.py")[0].error


def test_the_keys_of_a_dict_name_the_rows():
    entries = profiler.compare(
        {"before": fc(), "after": lambda: nn.Linear(16, 4), "id": "torch.nn:Identity"}, input_size=16
    )
    assert [(entry.model, entry.report.macs) for entry in entries] == [("before", 256), ("after", 64), ("id", 0)]
    assert [entry.model for entry in profiler.compare({"s": "squeeze*"})] == ["s: squeezenet1_0", "s: squeezenet1_1"]


def test_a_count_allocates_no_input():
    (entry,) = profiler.compare(fc, input_size=(2**20, 16), batch=2**20)  # 70 TB
    assert (entry.error, entry.report.macs) == (None, 2**40 * 256)


def test_a_training_step_and_its_memory(capsys):
    assert main(["nets.py:small", "--input", "4x10x10", "--csv", "plain.csv"]) == 0
    options = "--input 4x10x10 --batch 2 --train --memory --optimizer adam --measure --hardware 1e9,1e8 --csv out.csv"
    assert main(["nets.py:small", *options.split()]) == 0
    assert "nets.py:small, train, input 2x4x10x10" in capsys.readouterr().out
    (plain,), (row,) = rows("plain.csv"), rows()
    assert ([*row][:22], [*plain][-1]) == ([*plain], "error")
    # The input needs no gradient, so the backward pass has one product, for the weight.
    assert [int(row[name]) for name in ("macs", "forward_macs", "backward_macs")] == [4 * 18_432, *[2 * 18_432] * 2]
    assert (row["mode"], row["trainable_params"], int(row["memory_gradients"])) == ("train", "304", 4 * 304)
    assert int(row["memory_optimizer"]) == pytest.approx(2 * 4 * 304, abs=16)


def test_the_optimizer_and_autocast_are_passed_on():
    model, options = nn.Sequential(fc(), fc()), {"train": True, "optimizer": "sgd"}
    entries = profiler.compare([model, "absent:f"], input_size=16, batch=4, memory=True, autocast="bf16", **options)
    expected = profiler.memory(model, input_size=(4, 16), autocast=torch.bfloat16, **options)
    assert (entries[0].memory.to_dict(), entries[0].report.dtype) == (expected.to_dict(), "bfloat16")
    assert entries[0].to_dict()["memory_peak"] == expected.peak
    assert "Memory needed" in str(entries)
    with pytest.raises(ValueError, match="optimizer"):
        profiler.compare("nets.py:interrupted", train=True, memory=True, optimizer="adamx")


def test_a_comparison_draws_the_roof_of_each_rate():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    figure = profiler.compare({"full": conv(), "half": conv().half()}, input_size=(4, 10, 10), hardware="a100").plot()
    pyplot.close(figure)
    assert {156e12, 312e12} <= {line.get_ydata()[-1] for line in figure.axes[0].lines}
