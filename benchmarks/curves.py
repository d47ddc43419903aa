"""Epochs of exact and binned areas under curves, and of regression errors."""

import numpy as np
import torch

import torchmetrics_lite as tml
from benchmarks.classification import logits
from benchmarks.harness import Race, epoch, workload
from benchmarks.peers import Together, Torcheval, prepared_epoch, torchmetrics_jobs


def binary_batches(size, steps, device):
    """Probabilities from a fair model, half of them positive."""
    target = torch.randint(2, (size,), device=device)
    scores = (torch.randn(size, device=device) + target - 0.5).sigmoid()
    return list(zip(scores.chunk(steps), target.chunk(steps), strict=True))


def on_arrays(function, batches):
    """A peer with no state gets the batches joined, as its users must do."""
    return lambda: function(*(torch.cat(column).cpu().numpy() for column in zip(*batches, strict=True)))


@workload("auroc-exact")
def auroc_exact(device):
    """Exact binary AUROC; 10 million scores in 100 batches."""
    import rapidstats.metrics
    import scors
    from sklearn.metrics import roc_auc_score

    batches = binary_batches(10_000_000, 100, device)
    peers = {
        "rapidstats": on_arrays(
            lambda scores, target: rapidstats.metrics.roc_auc(target.astype(bool), scores), batches
        ),
        "scors": on_arrays(lambda scores, target: scors.roc_auc(target.astype(np.uint8), scores), batches),
        "scikit-learn": on_arrays(lambda scores, target: roc_auc_score(target, scores), batches),
        "torcheval": epoch(Torcheval("BinaryAUROC", device), batches),
        **torchmetrics_jobs(lambda library, **options: library.AUROC("binary", **options), batches),
    }
    return Race(epoch(tml.AUROC("binary"), batches), peers, 4)


def multiclass_race(batches, prepare=lambda *batch: batch):
    """`prepare` makes the probabilities that torcheval needs."""

    def auroc(library, **options):
        return library.AUROC("multiclass", num_classes=200, **options)

    device = batches[0][0].device
    torcheval = prepared_epoch(Torcheval("MulticlassAUROC", device, num_classes=200), prepare, batches)
    peers = {**torchmetrics_jobs(auroc, batches), "torcheval": torcheval}
    return Race(epoch(auroc(tml).to(device), batches), peers, 8, against="torchmetrics")


@workload("auroc-multiclass")
def auroc_multiclass(device):
    """Exact multiclass AUROC; 50,000 x 200 probabilities in 100 batches."""
    return multiclass_race([(scores.softmax(1), target) for scores, target in logits(100, 500, 200, device)])


@workload("auroc-multiclass-logits")
def auroc_multiclass_logits(device):
    """The same from logits, which we rank in float64."""
    return multiclass_race(logits(100, 500, 200, device), lambda scores, target: (scores.softmax(1), target))


def binned_areas(library, **options):
    names = ("AUROC", "AveragePrecision")
    return library.MetricCollection(
        {name: getattr(library, name)("binary", thresholds=200, **options) for name in names}
    )


@workload("auroc-binned")
def auroc_binned(device):
    """Binned AUROC and AP; 1 million scores in 100 batches, 200 thresholds."""
    batches = binary_batches(1_000_000, 100, device)
    roc = epoch(Torcheval("BinaryBinnedAUROC", device, threshold=200), batches)
    precision = epoch(Torcheval("BinaryBinnedAUPRC", device, threshold=200), batches)
    peers = {
        **torchmetrics_jobs(binned_areas, batches),
        "torcheval": lambda: {"AUROC": roc()[0], "AveragePrecision": precision()},
    }
    return Race(epoch(binned_areas(tml), batches), peers, 4)


def four_errors(library):
    mse, rmse = library.MeanSquaredError(), library.MeanSquaredError(squared=False)
    return library.MetricCollection(
        {"mse": mse, "rmse": rmse, "mae": library.MeanAbsoluteError(), "r2": library.R2Score()}
    )


def regression_batches(steps, device):
    target = torch.randn(steps, 256, device=device)
    return list(zip(target + 0.3 * torch.randn_like(target), target, strict=True))


@workload("regression")
def regression(device):
    """MSE, RMSE, MAE and R2 together; 1000 batches of 256."""
    import torchmetrics

    batches = regression_batches(1000, device)
    ours, theirs = (epoch(four_errors(library).to(device), batches) for library in (tml, torchmetrics))
    # torcheval has no absolute error, and its RMSE is the root of its MSE.
    members = {"mse": Torcheval("MeanSquaredError", device), "r2": Torcheval("R2Score", device)}
    members["mae"] = torchmetrics.MeanAbsoluteError().to(device)
    peers = {"torchmetrics": theirs, "torcheval, with torchmetrics' MAE": epoch(Together(members), batches)}
    return Race(ours, peers, 5, 1e-5, against="torchmetrics")
