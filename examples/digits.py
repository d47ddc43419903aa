"""Train a small network on scikit-learn's digits, measure it, see what it costs, and compare two checkpoints.

Pictures and a page to send go to out/.
"""

import copy
from collections import OrderedDict
from pathlib import Path

import torch
import torchvision
from rich.progress import track
from sklearn.datasets import load_digits
from torch import nn

import profiler
import torchmetrics_lite as tml

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
out = Path("out")
out.mkdir(exist_ok=True)

digits = load_digits()
images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32, device=device)
labels = torch.tensor(digits.target, device=device)
train, validation = torch.arange(len(labels)).split(1300)


def block(inputs, outputs, stride):
    conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(outputs), relu=nn.ReLU()))


layers = OrderedDict(stem=block(1, 16, 1), body=block(16, 32, 2), flatten=nn.Flatten(), head=nn.Linear(32 * 4 * 4, 10))
model = nn.Sequential(layers).to(device)
optimiser = torch.optim.Adam(model.parameters(), 3e-3)
running_loss = tml.MeanMetric()

for epoch in track(range(10), "Training"):
    if epoch == 1:
        early = copy.deepcopy(model).eval()
    running_loss.reset()
    for batch in train[torch.randperm(len(train))].split(64):
        loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        running_loss.update(loss, weight=len(batch))

task = {"task": "multiclass", "num_classes": 10}
metrics = tml.MetricCollection(
    {
        "accuracy": tml.Accuracy(**task),
        "macro F1": tml.F1Score(**task, average="macro"),
        "AUROC": tml.AUROC(**task),
        "confusion": tml.ConfusionMatrix(**task),
    }
)
model.eval()
with torch.inference_mode():
    for batch in validation.split(64):
        metrics.update(model(images[batch]), labels[batch])

print(f"training loss {running_loss.compute():.4f}")
for name, value in metrics.compute().items():
    if value.ndim == 0:
        print(f"{name:<13} {value:.4f}")
metrics["confusion"].plot(labels=digits.target_names)[0].savefig(out / "confusion.png")

report = profiler.profile(model, images[:64])
print(f"\n{report}\n")
resnet = profiler.profile(torchvision.models.resnet50(), input_size=(1, 3, 224, 224))
print(f"ResNet-50: {resnet.macs / 1e9:.3f} G MACs, {resnet.flops / 1e9:.3f} G FLOPs, {resnet.params:,} parameters")

roof = profiler.roofline(report, profiler.Hardware.measure(device), profiler.measure(model, images[:64]))
roof.plot(out / "roofline.png")
print(f"Saved {out / 'confusion.png'} and {out / 'roofline.png'}")

# Is the last checkpoint, B, better than the one after the first epoch, A? And on which images?
versus = tml.Compare({"accuracy": metrics["accuracy"], "macro F1": metrics["macro F1"]})
by_ink, worst = tml.Grouped(metrics["accuracy"]), tml.Worst(5)
with torch.inference_mode():
    for batch in validation.split(64):
        logits, target = model(images[batch]), labels[batch]
        ink = ["bold" if mean > 0.3 else "faint" for mean in images[batch].mean((1, 2, 3)).tolist()]
        versus.update(early(images[batch]), logits, target, by={"ink": ink})
        by_ink.update(logits, target, group=ink)
        worst.update(nn.functional.cross_entropy(logits, target, reduction="none"), batch)
result = versus.compute()
print(f"\n{result}\n")
page = tml.report(
    [metrics, result, by_ink, worst], out / "report.html", title="Digits: epoch 10 (B) against epoch 1 (A)"
)
print(f"Saved {page}")
