"""The figures of a scene whose images are resampled. No image's matches depend on another, so one matching serves."""

import math

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from torchmetrics_lite.detection.evaluation.protocols import Evaluation
from torchmetrics_lite.kernels.boxes.repeats import repeated_areas

_MOST_VALUES = 2**19  # of all the curves of the resamples that are evaluated at once


class Resampling:
    """An evaluation, laid out for resamples. Each is a row of `copies` [resamples, images in the scene's order]."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, scene = evaluation, evaluation.scene
        self.at_once = max(_MOST_VALUES // max(evaluation.curves.starts.numel(), 1), 1)

        image, label, score = (column[scene.ranking] for column in (scene.found.image, scene.found.label, scene.scores))
        leads = torch.ones_like(image, dtype=torch.bool)
        leads[1:] = (image[1:] != image[:-1]) | (label[1:] != label[:-1]) | (score[1:] != score[:-1])
        self.images, self.ties = image[leads], pad(leads.nonzero()[:, 0], (0, 1), value=len(leads))
        self.counted = evaluation.counted & (evaluation.rank[scene.ranking] < evaluation.rules.limit)

        by_class = scene.true.label.argsort(stable=True)
        self.true_images = scene.true.image[by_class[evaluation.counting[:, by_class].nonzero()[:, 1]]]
        hits = evaluation.rows[evaluation.curves.pairs]
        self.hit_images, self.hit_ranks = scene.found.image[hits], evaluation.rank[hits]

    def figures(self, copies: Tensor, limits: list[int]) -> list[Tensor]:
        """The average precision, and then the recall under each limit, as [thresholds, classes, ranges, resamples]."""
        evaluation, weights = self.evaluation, copies.T.double().contiguous()
        rules, lengths = evaluation.rules, evaluation.curves.lengths
        positives = _sums(weights, self.true_images, evaluation.positives)
        ranking = self.images, self.ties, self.counted, evaluation.scene.class_starts
        matches = evaluation.positions, evaluation.wins, evaluation.ignored
        recalls = weights.new_tensor([] if rules.protocol == "voc" else rules.rec_thresholds)
        areas = repeated_areas(copies.long(), *ranking, *matches, positives.long(), recalls)
        found = (_sums(weights, self.hit_images, lengths, (self.hit_ranks < limit).double()) for limit in limits)
        precision = evaluation.layout(areas.masked_fill_(positives[:, None] == 0, math.nan))
        return [precision, *(evaluation.layout(hits.div_(positives[:, None])) for hits in found)]


def _sums(weights: Tensor, images: Tensor, lengths: Tensor, factors: Tensor | None = None) -> Tensor:
    """[*lengths.shape, resamples]: the sums of `weights` [images, resamples] over consecutive lists of `images`."""
    starts = lengths.flatten().cumsum(0) - lengths.flatten()
    sums = embedding_bag(images, weights, starts, mode="sum", per_sample_weights=factors)
    return sums.view(*lengths.shape, weights.shape[1])
