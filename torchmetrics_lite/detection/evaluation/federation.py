"""What LVIS knows of an image: the classes of its objects, and two lists. Of any other class it knows nothing."""

from typing import NamedTuple

import torch
from torch import Tensor

LIST_KEYS = ("neg_category_ids", "not_exhaustive_category_ids")  # in LVIS's images, and in our targets
FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}


class Federation(NamedTuple):
    """Each list is [2, n]: the place of an image in the scene, or -1, and a class id."""

    absent: Tensor  # the image has no object of the class
    incomplete: Tensor  # it has some that are not annotated
    frequency: Tensor  # [classes]: a place in `FREQUENCIES`, or -1 if it is not known

    def can_be_wrong(self, groups: Tensor, true_groups: Tensor, classes: Tensor) -> Tensor:
        """Which detections are false alarms if they match nothing, from the groups of a scene's `sides`."""
        absent, incomplete = (_groups(listed, classes) for listed in (self.absent, self.incomplete))
        known = torch.cat([true_groups, absent]).unique()
        known = torch.cat([known[~torch.isin(known, incomplete)], known.new_full((1,), torch.iinfo(known.dtype).max)])
        return known[torch.searchsorted(known, groups)] == groups


def _groups(listed: Tensor, classes: Tensor) -> Tensor:
    images, ids = listed[:, torch.isin(listed[1], classes)].contiguous()
    return images * len(classes) + torch.searchsorted(classes, ids)
