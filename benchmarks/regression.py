"""Regression errors and correlations, and perplexity."""

import torch
from scipy import stats

import torchmetrics_lite as tml
from benchmarks.harness import Race, epoch, workload
from benchmarks.peers import Torcheval

EIGHT = [
    *("MeanSquaredError", "MeanAbsoluteError", "R2Score", "MeanAbsolutePercentageError"),
    *("SymmetricMeanAbsolutePercentageError", "MeanSquaredLogError", "ExplainedVariance", "PearsonCorrCoef"),
]


def prices(steps, size, device):
    target = 1 + 9 * torch.rand(steps, size, device=device)
    return list(zip(target * (1 + torch.randn_like(target) / 10), target, strict=True))


def register_eight(name, steps, size):
    def race(device):
        import torchmetrics

        batches = prices(steps, size, device)

        def job(library):
            return epoch(library.MetricCollection([getattr(library, name)() for name in EIGHT]).to(device), batches)

        return Race(job(tml), {"torchmetrics": job(torchmetrics)}, 5, 1e-4)

    race.__doc__ = f"MSE, MAE, R2, MAPE, SMAPE, MSLE, explained variance and Pearson; {steps} batches of {size}."
    workload(name)(race)


register_eight("regression-eight", 1000, 256)
register_eight("regression-eight-large", 10, 2**18)


@workload("spearman")
def spearman(device):
    """Spearman's correlation of a million float32 pairs, in 100 batches."""
    import torchmetrics

    batches = prices(100, 10_000, device)
    peers = {
        "torchmetrics": epoch(torchmetrics.SpearmanCorrCoef().to(device), batches),
        "scipy": lambda: stats.spearmanr(*(torch.cat(side).cpu().numpy() for side in zip(*batches, strict=True)))[0],
    }
    return Race(epoch(tml.SpearmanCorrCoef().to(device), batches), peers, 3, 1e-4)


@workload("perplexity")
def perplexity(device):
    """Perplexity; 4 batches of 2 x 512 x 50,257 float32 logits, less their last token."""
    import torchmetrics.text

    logits, target = torch.randn(2, 512, 50_257, device=device), torch.randint(50_257, (2, 512), device=device)
    batches = [(logits[:, :-1], target[:, 1:])] * 4

    def cross_entropy():
        losses = [torch.nn.functional.cross_entropy(scores.flatten(0, 1), true.flatten()) for scores, true in batches]
        return torch.stack(losses).mean().exp()

    peers = {"torchmetrics": epoch(torchmetrics.text.Perplexity().to(device), batches), "cross_entropy": cross_entropy}
    peers["torcheval"] = epoch(Torcheval("Perplexity", device), batches)
    return Race(epoch(tml.Perplexity().to(device), batches), peers, None, 1e-4)
