"""Epochs of counting metrics. Ours have default arguments, and so input checks on."""

from functools import partial

import torch

import torchmetrics_lite as tml
from benchmarks.harness import Race, epoch, peak_bytes, workload
from benchmarks.peers import Together, Torcheval, best_class, prepared_epoch, torchmetrics_jobs

FIVE = ["Accuracy", "Precision", "Recall", "F1Score", "ConfusionMatrix"]


def five_metrics(library, classes, **options):
    task = {"task": "multiclass", "num_classes": classes}
    return library.MetricCollection({name: getattr(library, name)(**task, **options) for name in FIVE})


def logits(steps, batch, classes, device):
    """Batches from a model that is right most of the time."""
    target = torch.randint(classes, (steps, batch), device=device)
    scores = torch.randn(steps, batch, classes, device=device)
    scores.scatter_add_(2, target[..., None], torch.full_like(scores[..., :1], 3))
    return list(zip(scores, target, strict=True))


def collection_race(batches, goal, step="update"):
    classes, device = batches[0][0].shape[1], batches[0][0].device
    peers = torchmetrics_jobs(partial(five_metrics, classes=classes), batches, step)
    members = {name: Torcheval(f"Multiclass{name}", device, num_classes=classes) for name in FIVE}
    peers["torcheval"] = prepared_epoch(Together(members), best_class, batches, step)
    return Race(epoch(five_metrics(tml, classes).to(device), batches, step), peers, goal, against="torchmetrics")


@workload("collection-small")
def collection_small(device):
    """Accuracy, precision, recall, F1 and the confusion matrix; 1000 batches of 64 x 10 logits."""
    return collection_race(logits(1000, 64, 10, device), 6)


@workload("collection-wide")
def collection_wide(device):
    """The same five; 200 batches of 256 x 1000 logits."""
    return collection_race(logits(200, 256, 1000, device), 6)


@workload("collection-forward")
def collection_forward(device):
    """The same five, called for each batch's own values too; 1000 batches of 64 x 10 logits."""
    return collection_race(logits(1000, 64, 10, device), None, "__call__")


@workload("top-5")
def top_5(device):
    """Top-5 accuracy; 10 batches of 256 x 32,000 logits."""
    batches, task = logits(10, 256, 32_000, device), {"num_classes": 32_000, "top_k": 5}
    peers = torchmetrics_jobs(lambda library, **options: library.Accuracy("multiclass", **task, **options), batches)
    peers["torcheval"] = epoch(Torcheval("MulticlassAccuracy", device, num_classes=32_000, k=5), batches)

    def by_hand():
        return (
            torch.cat([(scores.topk(5).indices == target[:, None]).any(1) for scores, target in batches])
            .double()
            .mean()
        )

    return Race(epoch(tml.Accuracy("multiclass", **task).to(device), batches), {**peers, "torch.topk": by_hand}, 3)


@workload("many-classes")
def many_classes(device):
    """Peak memory of macro F1 over 50,000 classes; 20 batches of 256 x 50,000 logits. Goal: under 50 MB."""
    batches = logits(1, 256, 50_000, device) * 20
    peak = peak_bytes(lambda: epoch(tml.F1Score("multiclass", num_classes=50_000, average="macro"), batches)(), device)
    print("  not measurable here" if peak is None else f"  ours: peak +{peak / 1e6:.1f} MB")


def label_maps(steps, classes, device):
    """Batches of 8 x 512 x 512 labels in patches of 16 x 16; a tenth of the pixels wrong, a twentieth ignored."""
    for _ in range(steps):
        target = torch.randint(classes, (8, 32, 32), device=device).repeat_interleave(16, 1).repeat_interleave(16, 2)
        preds = torch.where(torch.rand(target.shape, device=device) < 0.1, torch.randint_like(target, classes), target)
        yield preds, target.masked_fill(torch.rand(target.shape, device=device) < 0.05, 255)


def segmentation_race(batches, goal):
    import torchmetrics

    options = {"task": "multiclass", "num_classes": 21, "ignore_index": 255}
    theirs = torchmetrics.ConfusionMatrix(**options, validate_args=False).to(batches[0][0].device)
    peers = {"torchmetrics, checks off": epoch(theirs, batches)}
    if batches[0][0].is_floating_point():
        peers["the same, given labels"] = prepared_epoch(theirs, best_class, batches)
    return Race(epoch(tml.ConfusionMatrix(**options), batches), peers, goal)


@workload("segmentation")
def segmentation(device):
    """A confusion matrix with ignore_index; 10 batches of 8 x 512 x 512 labels, 21 classes."""
    return segmentation_race(list(label_maps(10, 21, device)), 8)


@workload("segmentation-logits")
def segmentation_logits(device):
    """The same from logits; 3 batches of 8 x 21 x 512 x 512."""
    maps = label_maps(3, 21, device)
    return segmentation_race([(torch.randn(8, 21, 512, 512, device=device), target) for _, target in maps], None)


@workload("agreement")
def agreement(device):
    """Accuracy, macro F1, MCC and kappa together; 500 batches of 256 x 10 logits."""
    batches, task = logits(500, 256, 10, device), {"task": "multiclass", "num_classes": 10}

    def four(library, **options):
        members = [cls(**task, **options) for cls in (library.Accuracy, library.MatthewsCorrCoef, library.CohenKappa)]
        return library.MetricCollection([*members, library.F1Score(**task, average="macro", **options)])

    return Race(epoch(four(tml).to(device), batches), torchmetrics_jobs(four, batches), 6, 1e-5)


@workload("dice")
def dice(device):
    """Dice and mean IoU together; 5 batches of 4 x 19 x 256 x 256 logits."""
    from torchmetrics import MetricCollection, segmentation

    batches = [(torch.randn(4, 19, 256, 256, device=device), torch.randint(19, (4, 256, 256), device=device))] * 5

    def both(package, input_format):
        return {
            name: getattr(package, name)(19, input_format=input_format).to(device) for name in ("DiceScore", "MeanIoU")
        }

    peers = {
        "torchmetrics": epoch(MetricCollection(both(segmentation, "mixed")), batches),
        "torchmetrics, given labels": prepared_epoch(Together(both(segmentation, "index")), best_class, batches),
    }
    return Race(epoch(tml.MetricCollection(both(tml.segmentation, "mixed")), batches), peers)
