"""Under Lightning, code for torchmetrics logs the same values after nothing but its import has changed."""

import pytest
import torch
import torchmetrics
from torch.utils.data import DataLoader, TensorDataset

import torchmetrics_lite as tml
from tests.compat.both import OURS, THEIRS, on_both
from tests.laws.table import assert_same, fed

lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore")

QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False, "log_every_n_steps": 1}


class Rows(lightning.pytorch.loggers.Logger):
    name, version = "rows", 0

    def __init__(self):
        super().__init__()
        self.rows = []

    def log_metrics(self, metrics, step=None):
        self.rows.append(metrics)

    def log_hyperparams(self, params):
        pass


def train(module, folder, epochs, checkpoint=None):
    torch.manual_seed(0)
    inputs = torch.randn(150, 5)
    loader = DataLoader(TensorDataset(inputs, (inputs[:, :3] + torch.randn(150, 3)).argmax(1)), 64)
    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, monitor="val/acc", mode="max")
    trainer = lightning.Trainer(**QUIET, logger=Rows(), max_epochs=epochs, callbacks=[saver])
    trainer.fit(module.Classifier(), loader, loader, ckpt_path=checkpoint)
    trainer.save_checkpoint(folder / "last.ckpt")
    return trainer.logger.rows, float(saver.best_model_score)


def test_a_template_logs_the_same_and_resumes_from_either_checkpoint(tmp_path):
    ours, theirs = on_both("user_module")
    assert isinstance(ours.Classifier().train_acc, tml.Accuracy)
    expected = train(theirs, tmp_path / "theirs", 2)
    found = train(ours, tmp_path / "ours", 2)
    assert [list(row) for row in found[0]] == [list(row) for row in expected[0]]
    assert_same(found, expected, 1e-6)

    expected, _ = train(theirs, tmp_path / "resumed", 4, tmp_path / "theirs/last.ckpt")
    assert expected[-1]["train/seen"] == 600
    for saver in ("ours", "theirs"):
        assert_same(train(ours, tmp_path / f"from {saver}", 4, tmp_path / saver / "last.ckpt")[0], expected, 1e-6)


def test_every_kind_of_custom_metric_logs_the_same():
    names = [name for name in THEIRS.NAMES if name not in ("Extended", "Range", "Median", "MedianOnce", "Batches")]

    def logged(library):
        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.unused = torch.nn.Parameter(torch.zeros(()))
                self.metrics = torch.nn.ModuleDict({name: getattr(library, name)() for name in names})

            def training_step(self, batch):
                for name, metric in self.metrics.items():
                    metric(*batch)
                    self.log(name, metric, on_step=True, on_epoch=True)
                return self.unused * 0

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        trainer = lightning.Trainer(**QUIET, logger=Rows(), max_epochs=2, enable_checkpointing=False)
        trainer.fit(Module(), DataLoader(THEIRS.batches(3), None))
        return trainer.logger.rows

    expected = logged(THEIRS)
    assert len(expected) == 8
    assert_same(logged(OURS), expected, 1e-5)


def test_the_callback_takes_theirs_and_results_that_are_not_one_number():
    class Module(lightning.LightningModule):
        def validation_step(self, batch):
            return batch

    def members(library):
        own = {name: getattr(library, name)() for name in ("Extended", "Range", "Median", "Batches")}
        return {**own, "r": torchmetrics.PearsonCorrCoef()}

    batches = THEIRS.batches(3)
    expected = tml.flatten(fed(torchmetrics.MetricCollection(members(THEIRS)), *batches).compute())
    for metrics in (members(OURS), torchmetrics.MetricCollection(members(THEIRS))):
        callback = tml.integrations.lightning.MetricsCallback(metrics)
        trainer = lightning.Trainer(**QUIET, logger=False, callbacks=[callback], enable_checkpointing=False)
        for _ in range(2):
            (logged,) = trainer.validate(Module(), DataLoader(batches, None), verbose=False)
            assert_same(logged, {f"val/{key}": value for key, value in expected.items()}, 1e-5)


def test_arithmetic_is_logged_for_each_step_and_epoch():
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.total = tml.SumMetric()
            self.square = self.total * self.total

        def validation_step(self, batch, _):
            self.square(batch)
            self.log_dict({"square": self.square, "total": self.total}, on_step=True, on_epoch=True)

    trainer, model = lightning.Trainer(**QUIET, logger=Rows()), Model()
    for _ in range(2):
        trainer.validate(model, DataLoader(torch.tensor([2.0, 3.0])), verbose=False)
        *steps, epoch = trainer.logger.rows[-3:]
        assert [(row["square_step"], row["total_step"]) for row in steps] == [(4, 2), (9, 3)]
        assert (epoch["square_epoch"], epoch["total_epoch"]) == (25, 5)
