"""A LightningModule in the style of the popular project templates, written for torchmetrics."""

import torch
from lightning import LightningModule
from torchmetrics import MaxMetric, MeanMetric, Metric, MetricCollection
from torchmetrics.classification.accuracy import Accuracy
from torchmetrics.classification.f_beta import MulticlassF1Score
from torchmetrics.functional.classification.auroc import multiclass_auroc
from torchmetrics.utilities.data import dim_zero_cat
from torchmetrics.wrappers.multitask import MultitaskWrapper


class Confidence(Metric):
    """The median probability of the true class."""

    full_state_update = False

    def __init__(self, dist_sync_on_step=False):
        super().__init__(dist_sync_on_step=dist_sync_on_step)
        self.add_state("probabilities", default=[], dist_reduce_fx="cat")

    def update(self, logits, target):
        self.probabilities.append(logits.softmax(1).gather(1, target[:, None]).flatten())

    def compute(self):
        return dim_zero_cat(self.probabilities).median()


class Seen(Metric):
    def __init__(self):
        super().__init__()
        self.add_state("samples", torch.tensor(0), "sum", persistent=True)

    def update(self, target):
        self.samples += len(target)

    def compute(self):
        return self.samples.float()


class Classifier(LightningModule):
    def __init__(self, lr=0.1):
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.net, self.criterion = torch.nn.Linear(5, 3), torch.nn.CrossEntropyLoss()
        self.train_acc, self.val_acc = (Accuracy(task="multiclass", num_classes=3) for _ in range(2))
        self.train_loss, self.val_loss = MeanMetric(), MeanMetric()
        self.val_acc_best, self.seen, self.confidence = MaxMetric(), Seen(), Confidence()
        self.val_acc_best.persistent(True)
        self.more = MetricCollection([MulticlassF1Score(3), Confidence()], prefix="val/")
        self.heads = MultitaskWrapper({"first": Confidence(), "second": MulticlassF1Score(3)}, prefix="head/")

    def on_train_start(self):
        self.val_loss.reset()
        self.val_acc.reset()

    def training_step(self, batch, batch_idx):
        logits, target = self.net(batch[0]), batch[1]
        loss = self.criterion(logits, target)
        self.train_loss(loss)
        self.train_acc(logits.argmax(1), target)
        self.confidence(logits, target)
        self.seen.update(target)
        self.log("train/loss", self.train_loss, on_step=False, on_epoch=True, prog_bar=True)
        self.log("train/acc", self.train_acc, on_step=True, on_epoch=True)
        self.log("train/confidence", self.confidence, on_step=True, on_epoch=True)
        return loss

    def on_train_epoch_end(self):
        self.log("train/seen", self.seen.compute())

    def validation_step(self, batch, batch_idx):
        logits, target = self.net(batch[0]), batch[1]
        self.val_loss(self.criterion(logits, target))
        self.val_acc(logits.argmax(1), target)
        self.more.update(logits, target)
        self.heads.update({"first": logits, "second": -logits}, {"first": target, "second": target})
        self.log("val/loss", self.val_loss)
        self.log("val/acc", self.val_acc)
        self.log("val/auroc", multiclass_auroc(logits, target, 3))
        self.log_dict(self.more)
        self.log_dict(self.heads)

    def on_validation_epoch_end(self):
        self.val_acc_best(self.val_acc.compute())
        self.log("val/acc_best", self.val_acc_best.compute(), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)
