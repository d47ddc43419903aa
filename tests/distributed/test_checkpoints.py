"""A model with persistent metrics, through torch.distributed.checkpoint."""

import copy
import os
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file, save_file
from torch import nn
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import torchmetrics_lite as tml
from tests.detection.reference import random_scene
from tests.distributed.ranks import collectives, run_on_ranks
from tests.laws.table import assert_same
from tests.laws.test_laws import through_a_file

pytestmark = pytest.mark.filterwarnings("ignore")

THREE = {"task": "multiclass", "num_classes": 3}


class Model(nn.Module):
    """Its metrics have state of fixed size, stored rows, and a width that the data decides."""

    def __init__(self, **options):
        super().__init__()
        self.layer, self.passing = nn.Linear(4, 3), tml.MeanMetric()
        members = {"acc": tml.Accuracy, "matrix": tml.ConfusionMatrix, "area": tml.AUROC}
        self.scores = tml.MetricCollection({name: kind(**THREE, **options) for name, kind in members.items()})
        self.r2, self.boxes = tml.R2Score(**options), tml.detection.MeanAveragePrecision(**options)
        for metric in (self.scores, self.r2, self.boxes):
            metric.persistent(True)

    def forward(self, x):
        return self.layer(x)

    def fed(self, *seeds):
        for seed in seeds:
            generator = torch.Generator().manual_seed(seed)
            logits, reals = torch.randn(2, 20 + 7 * seed, 3, generator=generator)
            self.scores.update(logits, reals.argmax(1))
            self.r2.update(logits, reals)
            scene = random_scene(seed)
            self.boxes.update(scene[0], [{**truth, "image_id": 100 * seed + i} for i, truth in enumerate(scene[1])])
        return self

    def values(self):
        return {**self.scores.compute(), "r2": self.r2.compute(), "map": self.boxes.compute()["map"]}


def expected(*seeds):
    return Model(sync_on_compute=False).fed(*seeds).values()


def sharded(model):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    fully_shard(model.layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def folder(name):
    return Path(os.environ["CHECKPOINTS"]) / name


def resumed(model, name):
    state = get_model_state_dict(model)
    dcp.load(state, checkpoint_id=folder(name))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*share of rank")
        set_model_state_dict(model, state)
    return model


def fsdp2_resumes_and_goes_on(rank, size):
    model = sharded(Model()).fed(rank)
    if torch.__version__ >= "2.7":  # before that, FSDP2 cannot run on the CPU
        model(torch.ones(2, 4)).sum().backward()
    dcp.save(get_model_state_dict(model), checkpoint_id=folder("fsdp2"))
    assert_same(model.values(), expected(0, 1))
    with torch.device("meta"):
        empty = Model()
    for other in (sharded(Model()).fed(5), sharded(empty).to_empty(device="cpu")):
        resumed(other, "fsdp2")
        assert torch.equal(other.layer.weight.full_tensor(), model.layer.weight.full_tensor())
        assert_same(other.values(), expected(0, 1))
        assert_same(other.fed(2 + rank).values(), expected(0, 1, 2, 3))


def one_process_resumes_on_two(rank, size):
    assert_same(resumed(sharded(Model()), "single").values(), expected(0, 1))


def a_rank_with_no_data(rank, size):
    dcp.save(get_model_state_dict(sharded(Model()).fed(*[3] * rank)), checkpoint_id=folder("idle"))
    assert_same(resumed(sharded(Model()), "idle").values(), expected(3))


def ddp_and_compile(rank, size):
    for wrap in (nn.parallel.DistributedDataParallel, torch.compile):
        dcp.save(get_model_state_dict(wrap(Model().fed(rank))), checkpoint_id=folder(wrap.__name__))
        resumed(wrap(model := Model()), wrap.__name__)
        assert_same(model.values(), expected(0, 1))


def saving_in_the_background(rank, size):
    model = sharded(Model()).fed(rank)
    done = dcp.async_save(get_model_state_dict(model), checkpoint_id=folder("async"))
    model.fed(4)
    done.result()
    assert_same(resumed(sharded(Model()), "async").values(), expected(0, 1))


def the_full_state_on_rank_0(rank, size):
    options = StateDictOptions(full_state_dict=True, cpu_offload=True)
    full = through_a_file(get_model_state_dict(sharded(Model()).fed(rank), options=options))
    other = sharded(Model())
    set_model_state_dict(other, full, options=StateDictOptions(full_state_dict=True, broadcast_from_rank0=True))
    assert_same(other.values(), expected(0, 1))


def the_models_own_state_dict(rank, size):
    model, other = sharded(Model()).fed(rank), sharded(Model())
    with collectives() as calls:
        state = model.state_dict()
    assert calls == []  # a program may take it on one rank alone
    dcp.save(state, checkpoint_id=folder("own"))
    dcp.load(state := other.state_dict(), checkpoint_id=folder("own"))
    other.load_state_dict(state)
    assert_same(other.values(), expected(0, 1))


def models_and_metrics_as_they_are(rank, size):
    mean, other, other_mean = tml.MeanMetric(), sharded(Model()), tml.MeanMetric()
    mean.update([1.0, 4.0][: 1 + rank])
    dcp.save({"model": sharded(Model()).fed(rank), "mean": mean}, checkpoint_id=folder("stateful"))
    dcp.load({"model": other, "mean": other_mean}, checkpoint_id=folder("stateful"))
    assert_same(other.values(), expected(0, 1))
    assert other_mean.compute() == 2


def metrics_that_keep_to_their_rank(rank, size):
    dcp.save(get_model_state_dict(sharded(Model(sync_on_compute=False)).fed(rank)), checkpoint_id=folder("apart"))
    assert_same(resumed(sharded(Model(sync_on_compute=False)), "apart").values(), expected(rank))


CHECKS = [
    fsdp2_resumes_and_goes_on,
    one_process_resumes_on_two,
    a_rank_with_no_data,
    ddp_and_compile,
    saving_in_the_background,
    the_full_state_on_rank_0,
    the_models_own_state_dict,
    models_and_metrics_as_they_are,
    metrics_that_keep_to_their_rank,
]


def test_on_two_ranks_and_then_on_one(tmp_path, monkeypatch):
    monkeypatch.setenv("CHECKPOINTS", str(tmp_path))
    dcp.save(get_model_state_dict(Model().fed(0, 1)), checkpoint_id=folder("single"))
    failures = run_on_ranks(CHECKS, 2, tmp_path)
    assert not any(failures.values()), "\n".join(failures.values())

    assert_same(resumed(Model(), "fsdp2").values(), expected(0, 1))
    for name in ("own", "apart"):  # one rank's share is never taken for the whole
        with pytest.raises(dcp.CheckpointException, match="Missing key"):
            resumed(Model(), name)
    converted = Model()
    dcp_to_torch_save(folder("fsdp2"), tmp_path / "whole.pt")
    converted.load_state_dict(torch.load(tmp_path / "whole.pt", weights_only=True))
    assert_same(converted.values(), expected(0, 1))
    dcp_to_torch_save(folder("own"), tmp_path / "shares.pt")
    with pytest.raises(ValueError, match="rank_1_of_2"):
        converted.load_state_dict(torch.load(tmp_path / "shares.pt", weights_only=True))


def test_a_models_state_is_tensors_that_any_saver_takes(tmp_path):
    state = Model().fed(0).state_dict()
    save_file(state, tmp_path / "model.safetensors")
    dcp.save(state, checkpoint_id=tmp_path / "dcp")
    dcp.load(read := Model().state_dict(), checkpoint_id=tmp_path / "dcp")
    halved = {key: tensor.half() for key, tensor in state.items()}
    assert {type(tensor) for tensor in through_a_file(state).values()} == {torch.Tensor}
    for saved in (load_file(tmp_path / "model.safetensors"), through_a_file(state), copy.deepcopy(state), read, halved):
        model = Model()
        model.load_state_dict(saved)
        assert_same(model.values(), expected(0))


def test_a_model_on_the_meta_device_takes_the_state():
    model = Model().to("meta")
    assert model.state_dict().keys() == Model().state_dict().keys()
    model.load_state_dict(Model().fed(0).state_dict(), assign=True)
    assert_same(model.values(), expected(0))


def test_bytes_that_are_cut_short_are_refused():
    model = Model().fed(1)
    for length in (0, 5, 100, -16):
        state = {key: t[:length] if "_persistent" in key else t for key, t in Model().fed(0).state_dict().items()}
        with pytest.raises(ValueError, match=r"scores.*damaged"):
            model.load_state_dict(state)
    assert_same(model.values(), expected(1))
