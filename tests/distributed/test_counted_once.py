"""On two ranks, no sample counts twice: not from a checkpoint, a sampler's padding or one seed."""

import os
import pickle

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import torchmetrics_lite as tml
from tests.distributed.ranks import run_on_ranks
from tests.laws.table import fed
from torchmetrics_lite.integrations.transformers import ComputeMetrics


def that_of(rank, value):
    dist.broadcast_object_list(holder := [value], rank)
    return holder[0]


def rank_0s_share_counts_once(rank, size):
    for make in (tml.SumMetric, lambda: tml.RunningSum(3)):
        model, resumed = (nn.ModuleList([make()]) for _ in range(2))
        fed(model[0], (10.0 + rank,)).persistent(True)
        for state, total in ((model.state_dict(), 21), (that_of(0, model.state_dict()), 10)):
            resumed.load_state_dict(state)
            assert resumed[0].compute() == total
            assert fed(resumed[0], (1.0,)).compute() == total + 2


def other_shares_out_of_place_are_refused_on_every_rank(rank, size):
    own, loaded = fed(tml.SumMetric(), (10.0 + rank,)), tml.SumMetric()
    loaded.load_state_dict(that_of(1, own.state_dict()))
    for metric, local in (
        (loaded, 11),
        (that_of(0, own).clone(), 10),
        (pickle.loads(that_of(1, pickle.dumps(own))), 11),
    ):
        with pytest.raises(ValueError, match=r"counted twice.*sync=True"):
            metric.compute()
        assert metric.compute(sync=False) == local
        metric.reset()
        assert fed(metric, (1.0,)).compute() == 2
    assert pickle.loads(pickle.dumps(own)).compute() == 21
    for metric in (that_of(0, fed(tml.RunningSum(3), (10.0,))), tml.SumMetric().merge(that_of(0, own))):
        with pytest.raises(ValueError, match="counted twice"):
            metric.compute()


def one_seed_gives_each_rank_its_own_draws(rank, size):
    right = torch.ones(100), torch.arange(100) % 2
    for strategy in ("poisson", "multinomial"):
        torch.manual_seed(0)
        spread = fed(tml.BootStrapper(tml.Accuracy("binary"), 200, sampling_strategy=strategy), right).compute()
        assert float(spread["std"]) == pytest.approx((0.25 / 200) ** 0.5, rel=0.15)
    gathered = ComputeMetrics(tml.BootStrapper(tml.Accuracy("binary")))(right)
    assert gathered == that_of(0, gathered)


def lightnings_sampler_repeats_no_sample_for_the_callback(rank, size):
    import lightning

    from torchmetrics_lite.integrations.lightning import MetricsCallback

    class Module(lightning.LightningModule):
        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            return [torch.atleast_1d(batch[0])]

    places = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size, "GROUP_RANK": 0}
    os.environ.update({name: str(value) for name, value in places.items()}, TORCHELASTIC_RUN_ID="test")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")  # unused, since the group exists
    quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False, "accelerator": "cpu"}
    trainer = lightning.Trainer(
        devices=2, strategy="ddp", callbacks=[MetricsCallback({"sum": tml.SumMetric()})], **quiet
    )
    sizes = [(7, 3), (7, 2), (7, 4), (7, None), (8, 3), (1, 2)]
    data = [TensorDataset(2.0 ** torch.arange(count)) for count, _ in sizes]
    loaders = [DataLoader(one, batch) for one, (_, batch) in zip(data, sizes, strict=True)]
    loaders.append(DataLoader(data[0], 3, sampler=tml.distributed.DistributedEvalSampler(data[0], pad=True, start=2)))
    trainer.validate(Module(), loaders, verbose=False)
    logged = [trainer.callback_metrics[f"val_{place}/sum"] for place in range(len(loaders))]
    assert logged == [127, 127, 127, 127, 255, 1, 124]


CHECKS = [
    rank_0s_share_counts_once,
    other_shares_out_of_place_are_refused_on_every_rank,
    one_seed_gives_each_rank_its_own_draws,
    lightnings_sampler_repeats_no_sample_for_the_callback,
]


def test_on_two_ranks(tmp_path):
    failures = run_on_ranks(CHECKS, 2, tmp_path)
    assert not any(failures.values()), "\n".join(failures.values())
