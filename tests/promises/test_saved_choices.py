"""What a user has chosen for a metric is still so in its pickle, and a checkpoint of DCP's resumes.

The fixtures of format 2 were written by release 0.2.0. After adding a case, run this module to save it.
"""

import shutil
import tempfile
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

import torchmetrics_lite as tml
from tests.promises import files

pytestmark = pytest.mark.filterwarnings("ignore")

VERSIONS = [2, 3]
THREE = {"task": "multiclass", "num_classes": 3}
LABELS = torch.tensor([0, 1, 2, 2]), torch.tensor([0, 1, 1, 2])


def twice(tensor, group=None):
    """As a `dist_sync_fn`, it stands for a second rank with the same data."""
    return [tensor, tensor]


def always():
    return True


TWO_RANKS = {"dist_sync_fn": twice, "distributed_available_fn": always}


def fed(metric, *batch):
    metric.update(*batch)
    return metric


def synced():
    metric = fed(tml.SumMetric(**TWO_RANKS), 3.0)
    metric.sync()
    return metric


def lenient():
    metrics = fed(errors(), [1.0, 3.0], [2.0, 6.0])
    metrics["MeanAbsoluteError"].validate_args = False
    return metrics


def errors():
    return tml.MetricCollection([tml.MeanAbsoluteError(), tml.R2Score()])


def counts():
    return tml.MetricCollection({"a": tml.Accuracy(**THREE), "c": tml.ConfusionMatrix(**THREE)})


CASES = {
    "dtype": lambda: fed(tml.MeanMetric().set_dtype(torch.float16), 3.0),
    "on cpu": lambda: fed(tml.CatMetric(compute_on_cpu=True, sync_on_compute=False), [1.0, 2.0]),
    "on step": lambda: fed(tml.SumMetric(dist_sync_on_step=True, **TWO_RANKS), 3.0),
    "synced": synced,
    "lenient": lenient,
    "jaccard": lambda: fed(tml.JaccardIndex(**THREE), *LABELS),
    "one member": lambda: fed(errors(), [1.0], [3.0])["MeanAbsoluteError"],
    "shared": lambda: fed(counts(), *LABELS),
}


@pytest.fixture(params=VERSIONS)
def saved(request):
    return files.load(f"choices_v{request.param}", weights_only=False)


def test_the_options_of_the_base_class(saved):
    assert saved["dtype"].compute().dtype == torch.float16
    stored = saved["on cpu"]
    assert stored.compute_on_cpu and not stored.sync_on_compute and stored.to("meta").compute().tolist() == [1, 2]
    assert saved["on step"](1.0) == 2 * 1 and saved["on step"].compute() == 2 * (3 + 1)


def test_synced_state_keeps_the_ranks_own(saved):
    metric = saved["synced"]
    assert metric.compute() == 6
    with pytest.raises(RuntimeError, match="unsync"):
        metric.update(1.0)
    metric.unsync()
    assert fed(metric, 1.0).compute(sync=False) == 4


def test_members_keep_their_own_options_and_detail(saved):
    error = saved["lenient"]["MeanAbsoluteError"]
    assert saved["lenient"]["R2Score"].validate_args and fed(error, [torch.nan, 0], [0, 5]).compute() == (1 + 3 + 5) / 3
    cubes = torch.zeros(1, 1, 1), torch.full((1, 1, 1), 4)  # which R2 would refuse
    assert fed(saved["one member"], *cubes).compute() == 3
    assert saved["shared"].compute_groups == {0: ["a", "c"]} and saved["shared"]["a"].update_count == 1
    assert saved["jaccard"].merge(fed(tml.Accuracy(**THREE), *LABELS)).compute() == (1 + 1 / 2 + 1 / 2) / 3


def model():
    held = {"area": tml.AUROC("binary"), "best": tml.MinMaxMetric(tml.SumMetric())}
    for metric in held.values():
        metric.persistent(True)
    return torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), **held})


@pytest.mark.parametrize("version", VERSIONS)
def test_a_checkpoint_of_dcp_resumes(version, tmp_path):
    shutil.unpack_archive(files.FIXTURES / f"dcp_v{version}.zip", tmp_path)
    resumed = model()
    state = get_model_state_dict(resumed)
    dcp.load(state, checkpoint_id=tmp_path)
    set_model_state_dict(resumed, state)
    assert resumed.area.compute() == 3 / 4
    assert tml.flatten(resumed.best.compute()) == {"raw": 7, "max": 7, "min": 2}


def save_with_dcp(archive):
    saved = model()
    saved.area.update([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    saved.best(2.0), saved.best(5.0)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        dcp.save(get_model_state_dict(saved), checkpoint_id=Path(folder).name)
        shutil.make_archive(archive.with_suffix(""), "zip", folder)


if __name__ == "__main__":
    from tests.promises import test_saved_choices as named  # so that pickles name its functions by this path

    version = int(tml.SumMetric().state_dict()["format_version"])
    files.add_missing(f"choices_v{version}", CASES, lambda name: named.CASES[name]())
    if not (archive := files.FIXTURES / f"dcp_v{version}.zip").exists():
        save_with_dcp(archive)
