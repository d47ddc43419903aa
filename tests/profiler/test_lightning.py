import pickle
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import profiler
from profiler._speed import stopwatch
from tests.profiler.clocks import MACHINE, Clock, Gpu, figures, linear_report

lightning = pytest.importorskip("lightning.pytorch")
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.filterwarnings("error:the MFU")]
UtilizationCallback = profiler.lightning.UtilizationCallback


class Module(lightning.LightningModule):
    """Loading a batch takes 1 s, and training on it 1 s. All that must be left out takes 100 s."""

    def __init__(self, clock, slow_batches=0):
        super().__init__()
        self.linear, self.clock, self.slow_batches = nn.Linear(5, 2), clock, slow_batches

    def forward(self, x):
        return self.linear(x)

    def on_before_batch_transfer(self, batch, dataloader_idx):
        self.clock.run(1)
        return batch

    def training_step(self, batch):
        self.slow_batches -= 1
        self.clock.run(100 if self.slow_batches >= 0 else 1)
        return self(batch[0]).sum()

    def dawdle(self, *_):
        self.clock.run(100)

    on_validation_model_zero_grad = on_save_checkpoint = on_train_epoch_end = dawdle

    def validation_step(self, batch):
        self.dawdle()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Rows(lightning.loggers.logger.DummyLogger):
    def __init__(self):
        super().__init__()
        self.rows = []

    def log_metrics(self, metrics, step):
        self.rows.append((step, {key: value for key, value in metrics.items() if key != "epoch"}))


def step_report(batch_size=4):
    report = linear_report(batch_size)
    return replace(report, forward=report, backward=report)


def fit(module, callback, samples, *others, validate=False, resume=None, **options):
    """The rows that were logged, each with its step."""
    logger, loader = Rows(), DataLoader(TensorDataset(torch.ones(samples, 5)), 4)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": bool(others)}
    options = {"accelerator": "cpu", "max_epochs": 1, **quiet, **options}
    trainer = lightning.Trainer(logger=logger, callbacks=[callback, *others], **options)
    trainer.fit(module, loader, loader if validate else None, ckpt_path=resume)
    return logger.rows


def expected(*rows):
    return [(step, pytest.approx(figures(samples, seconds))) for step, samples, seconds in rows]


def test_only_training_is_timed(monkeypatch):
    module = Module(Clock(monkeypatch), slow_batches=3)
    callback = pickle.loads(pickle.dumps(UtilizationCallback(step_report(batch_size=1), MACHINE)))
    rows = fit(module, callback, 5 * 4 + 1, validate=True, val_check_interval=4, max_epochs=2)
    # After validation and at the start of an epoch, the clock starts once the batch is loaded.
    assert rows == expected((5, 4 + 4 + 1, 2 + 1 + 2), (11, 21, 6 * 2 - 2))


def test_accumulation_logs_whole_optimiser_steps(monkeypatch):
    module, calls = Module(Clock(monkeypatch), slow_batches=4), []

    def report(pl_module, batch):
        calls.append((pl_module, len(batch[0])))
        module.dawdle()
        return step_report()

    rows = fit(module, UtilizationCallback(report, MACHINE), 10 * 4 + 2, accumulate_grad_batches=2, log_every_n_steps=2)
    assert rows == expected((3, 16, 8), (5, 10, 6), (5, 26, 14))
    assert calls == [(module, 4)]


def test_checkpoints_are_left_out_and_a_resumed_run_warms_up_again(monkeypatch, tmp_path):
    clock, callback = Clock(monkeypatch), UtilizationCallback(step_report(), MACHINE, warmup=1)
    saver = lightning.callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1)
    assert fit(Module(clock, slow_batches=1), callback, 6 * 4, saver) == expected((5, 20, 5 * 2 - 2))
    rows = fit(Module(clock, slow_batches=1), callback, 6 * 4, resume=tmp_path / "step=2.ckpt")
    assert rows == expected((5, 12, 3 * 2))


def test_a_step_logs_what_the_device_has_finished_and_never_waits(monkeypatch):
    gpu, waits, logged = Gpu(monkeypatch), [], []
    monkeypatch.setattr("profiler.lightning.Stopwatch", lambda device: stopwatch.Stopwatch(torch.device("cuda")))

    class Lagging(Module):
        def on_train_batch_end(self, *_):
            waits.append(gpu.waits)
            gpu.finish(but=2)

        def log(self, name, value, **options):
            logged.append(isinstance(value, torch.Tensor) and value.is_cpu and not options["sync_dist"])
            super().log(name, value, **options)

    rows = fit(Lagging(gpu), UtilizationCallback(step_report(), MACHINE, warmup=0), 8 * 4, log_every_n_steps=2)
    assert rows == expected((3, 8, 1 + 2), (5, 8, 4), (7, 8, 4), (7, 32, 15))
    assert (waits, logged) == ([0] * 8, [True] * 9 + [False] * 3)


def test_samples_of_your_own_and_a_prefix(monkeypatch):
    callback = UtilizationCallback(
        lambda *_: step_report(), MACHINE, warmup=1, samples=lambda batch: batch[0].numel(), prefix="train/"
    )
    result = {"train/mfu": 0.03, "train/flops_per_second": (80 + 40) / 4, "train/samples_per_second": (20 + 10) / 4}
    assert fit(Module(Clock(monkeypatch)), callback, 10) == [(2, pytest.approx(result))]


def test_the_module_is_profiled_within_the_fit(monkeypatch):
    plain, measured = Module(Clock(monkeypatch)), Module(Clock(monkeypatch))
    measured.load_state_dict(plain.state_dict())
    callback = UtilizationCallback(lambda module, batch: profiler.profile(module, batch[0], train=True), MACHINE)
    ((_, row),) = fit(measured, callback, 5 * 4)
    forward, weight_gradient = 4 * 2 * (2 * 5), 5 * 2 * (2 * 4 - 1)
    assert row["flops_per_second"] == (forward + weight_gradient) / 2
    fit(plain, lightning.Callback(), 5 * 4)
    torch.testing.assert_close(measured.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_a_run_that_ends_in_its_warm_up_logs_nothing(monkeypatch):
    assert fit(Module(Clock(monkeypatch)), UtilizationCallback(step_report(), MACHINE), 8, log_every_n_steps=1) == []


def test_the_report_of_a_forward_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="train=True"):
        fit(Module(Clock(monkeypatch)), UtilizationCallback(linear_report(), MACHINE), 4)


def test_the_peak_is_that_of_the_trainers_mixed_precision(monkeypatch):
    callback = UtilizationCallback(step_report(), "h100", warmup=0)
    _, row = fit(Module(Clock(monkeypatch)), callback, 8, precision="bf16-mixed")[-1]
    assert row["flops_per_second"] / row["mfu"] == pytest.approx(989.4e12)


def test_bad_input(monkeypatch):
    report, module = step_report(), Module(Clock(monkeypatch))
    for error, message, call in [
        (TypeError, "step must be", lambda: UtilizationCallback(module, MACHINE)),
        (TypeError, "hardware must be", lambda: UtilizationCallback(report, 1e12)),
        (TypeError, "samples must be", lambda: UtilizationCallback(report, MACHINE, samples=4)),
        (ValueError, "no preset", lambda: UtilizationCallback(report, "h1000")),
        (ValueError, "warmup must be", lambda: UtilizationCallback(report, MACHINE, warmup=-1)),
        (ValueError, "finds no tensor", lambda: profiler.lightning._samples_in(["some", "text"])),
        (TypeError, "not NoneType", lambda: fit(module, UtilizationCallback(lambda *_: None, MACHINE), 4)),
    ]:
        with pytest.raises(error, match=message):
            call()
