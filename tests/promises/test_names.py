"""A program that was written against a release still finds its names, parameters and flags."""

import inspect
import json
from importlib import import_module

import pytest
import torch

import torchmetrics_lite as tml
from tests.laws.table import assert_same
from tests.promises import commands, release, snapshot
from tests.promises.release import COMMANDS, NAMES, PUBLIC, arguments_of

RELEASES = {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in sorted(NAMES.glob("*.json"))}
NEED_LIGHTNING = ["torchmetrics_lite.integrations", "torchmetrics_lite.integrations.lightning", "profiler.lightning"]


def modules_of(released):
    return [path for path in released if path.partition(".")[0] in snapshot.PACKAGES]


@pytest.mark.parametrize("lightning", [False, True])
@pytest.mark.parametrize("version", RELEASES)
def test_names_and_parameters(version, lightning):
    if lightning:
        pytest.importorskip("lightning")
    paths = [path for path in modules_of(RELEASES[version]) if (path in NEED_LIGHTNING) == lightning]
    faults = [fault for path in paths for fault in snapshot.breaks(RELEASES[version], path, PUBLIC)]
    assert paths and not faults, "\n".join(faults)


@pytest.mark.parametrize("version", RELEASES)
def test_commands_and_flags(version):
    released = RELEASES[version]
    current = {name: section for command in COMMANDS for name, section in arguments_of(command).items()}
    names = released.keys() - modules_of(released)
    assert {"tml-eval coco", "tml-profile"} <= names <= current.keys()
    faults = [f"{name}: {fault}" for name in names for fault in commands.breaks(released[name], current[name])]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("curve", ["ROC", "PrecisionRecallCurve", "AUROC", "AveragePrecision"])
def test_a_form_takes_the_keyword_that_its_signature_leaves_out(curve):
    """0.1.0 passed `average` on too. The micro average of labels is the binary curve of all their scores."""
    scores, target = torch.tensor([[0.2, 0.9], [0.6, 0.4], [0.7, 0.1]]), torch.tensor([[0, 1], [0, 1], [1, 0]])
    binary, multilabel = (getattr(tml.classification, task + curve) for task in ("Binary", "Multilabel"))
    expected = binary()(scores, target)
    assert_same(binary(average="macro")(scores, target), expected)
    assert_same(multilabel(2, average="micro")(scores, target), expected)


def test_this_version_has_a_snapshot():
    assert {"0.1.0", tml.__version__} <= RELEASES.keys(), "run `python -m tests.promises.release names`"


def test_each_exported_module_is_public():
    modules = [import_module(path) for path in PUBLIC if path not in NEED_LIGHTNING]
    exports = [getattr(module, name) for module in modules for name in snapshot.exported(module)]
    assert {value.__name__ for value in exports if inspect.ismodule(value)} <= {*PUBLIC}


@pytest.mark.parametrize("what", ["names", "state"])
def test_a_release_is_written_once(what, tmp_path, monkeypatch):
    for folder in ("NAMES", "FIXTURES"):
        monkeypatch.setattr(release, folder, tmp_path)
    monkeypatch.setattr(release, what, lambda: b"first")
    release.main([what])
    monkeypatch.setattr(release, what, lambda: b"second")
    with pytest.raises(SystemExit, match="never rewritten"):
        release.main([what])
    assert [(tml.__version__ in path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [(True, b"first")]
