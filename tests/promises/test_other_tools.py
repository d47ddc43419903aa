"""A model with persistent metrics goes through the tools that save and load models."""

import io
import subprocess
import sys

import pytest
import torch
from torch import nn

import torchmetrics_lite as tml
from tests.laws.table import assert_same, fed
from tests.promises import test_saved_state, test_saved_wrappers
from torchmetrics_lite.detection import RunLengthMasks

safetensors = pytest.importorskip("safetensors.torch")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore")


def of_state(make, batch):
    return make, lambda metric: fed(metric, batch), batch


# A list state of `add_state` is saved as the list that it is.
CASES = {name: of_state(*case) for name, case in test_saved_state.CASES.items()}
CASES |= {name: (case.make, case.fill, case.batch) for name, case in test_saved_wrappers.CASES.items()}
del CASES["added states"], CASES["window of added states"]


class Config(transformers.PretrainedConfig):
    model_type = "with-a-metric"


class Model(transformers.PreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.layer, self.metric = nn.Linear(2, 2), CASES[config.case][0]()
        next(module for module in self.metric.modules() if hasattr(module, "persistent")).persistent(True)
        self.post_init()


def filled(name):
    model = Model(Config(case=name))
    CASES[name][1](model.metric)
    return model


def assert_goes_on_alike(loaded, model, name):
    value_of = test_saved_wrappers.value_of
    assert_same(value_of(loaded.metric), value_of(model.metric))
    assert_same(*(value_of(fed(one.metric, CASES[name][2])) for one in (loaded, model)))


@pytest.mark.parametrize("name", CASES)
def test_safetensors_and_the_keys_submodules(name):
    model, loaded = filled(name), Model(Config(case=name))
    saved, modules = model.state_dict(), dict(model.named_modules())
    assert any(key.startswith("metric.") for key in saved)
    for path in {key.rpartition(".")[0] for key in saved}:
        assert model.get_submodule(path) is modules[path]
    loaded.load_state_dict(safetensors.load(safetensors.save(saved)))
    assert_goes_on_alike(loaded, model, name)


@pytest.mark.parametrize("name", CASES)
def test_save_pretrained_and_from_pretrained(name, tmp_path):
    model = filled(name)
    model.save_pretrained(tmp_path)
    loaded, report = Model.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert_goes_on_alike(loaded, model, name)
    loaded.to("cpu").metric.reset()


@pytest.mark.parametrize("name", [name for name in CASES if name != "steps"])
def test_a_metrics_own_state_dict_goes_through_safetensors(name):
    model, loaded = filled(name), Model(Config(case=name))
    loaded.metric.load_state_dict(safetensors.load(safetensors.save(model.metric.state_dict())))
    assert_goes_on_alike(loaded, model, name)


def test_a_metric_that_is_persistent_no_more_leaves_nothing():
    metrics = tml.MetricCollection([tml.SumMetric()])
    model = nn.ModuleDict({"metrics": metrics})
    metrics.persistent(True)
    assert [*model.state_dict()] == ["metrics._persistent._extra_state"]
    assert [*metrics] == ["SumMetric"] and metrics(2.0) == {"SumMetric": 2}
    metrics.persistent(False)
    assert not model.state_dict() and [*metrics.children()] == [metrics["SumMetric"]]


def test_every_pickle_opens_with_weights_only_in_a_new_process(tmp_path):
    own = ("own wrapper", "own statistic")  # a user's classes are the user's to allow
    metrics = {name: filled(name).metric for name in CASES if name not in own}
    masks = RunLengthMasks.from_dense(test_saved_wrappers.MASKS)
    torch.save({"metrics": metrics, "masks": masks}, tmp_path / "all.pt")
    program = """
import sys, torch, torchmetrics_lite as tml
saved = torch.load(sys.argv[1], weights_only=True)
values = {n: m.compute_all() if n == "steps" else m.compute() for n, m in saved["metrics"].items()}
torch.save([values, saved["masks"].dense()], sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "all.pt"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = {name: test_saved_wrappers.value_of(metric) for name, metric in metrics.items()}
    assert_same(torch.load(tmp_path / "all.pt"), [expected, test_saved_wrappers.MASKS])


def test_an_evaluation_that_is_half_done_opens_with_weights_only():
    torch.save(test_saved_wrappers.half_an_evaluation(), file := io.BytesIO())
    evaluate = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert_same(evaluate(([[0.0, 1.0]], [1])), {"acc": 2 / 3})
