"""The exchange between ranks on a real back end: NCCL with a GPU, and else gloo. One GPU allows one rank."""

import pytest
import torch
import torch.distributed as dist

import torchmetrics_lite as tml
from tests.accelerator.card import Card
from tests.laws.table import assert_same, fed
from tests.laws.test_laws import for_rows, stands_for_its_kind


@pytest.fixture(scope="module")
def group(device):
    backend = {"backend": "nccl", "device_id": Card(device).device} if device.type == "cuda" else {"backend": "gloo"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NCCL_SOCKET_IFNAME", "lo")
        dist.init_process_group(**backend, store=dist.HashStore(), rank=0, world_size=1)
        yield
        dist.destroy_process_group()


@pytest.fixture
def reduced_on(group, monkeypatch):
    """The devices of the messages. `compute` takes the group for one with other ranks, or it would send none."""
    devices, all_reduce = [], dist.all_reduce
    monkeypatch.setattr("torchmetrics_lite.distributed.merging.group_size", lambda group: 2)
    monkeypatch.setattr(dist, "all_reduce", lambda t, *a, **k: devices.append(t.device.type) or all_reduce(t, *a, **k))
    return devices


@for_rows(stands_for_its_kind)
def test_an_exchange_after_a_side_stream_keeps_the_value(row, reduced_on, gpu, device):
    data, metric = row.draw(gpu.device), row.make()
    gpu.synchronize()
    with gpu.behind_on(gpu.stream()):
        metric.update(*data)
    assert_same(metric.compute(), fed(row.make(), row.draw()).compute(sync=False))
    assert set(reduced_on) == {device.type}


def test_state_on_the_cpu_is_sent_on_the_groups_device(reduced_on, device):
    value = fed(tml.MeanMetric(), (torch.tensor([1.0, 2.0]),)).compute()
    assert (value, value.is_cpu, set(reduced_on)) == (1.5, True, {device.type})
