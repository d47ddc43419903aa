"""Reading a curve between its points."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchmetrics_lite.kernels.dispatch import kernel, loops


@kernel(cpu=loops.feet_and_tops)
def feet_and_tops(across: Tensor, up: Tensor, places: Tensor) -> Tensor:
    """`[2, places]`: the least and the greatest height of a curve at each place. They differ at a vertical step.

    The curve runs straight from (0, 0) through its points to (1, 1). The points and the places ascend.
    """
    across, up = (pad(pad(side, (1, 0)), (0, 1), value=1) for side in (across, up))
    first, last = torch.searchsorted(across, places), torch.searchsorted(across, places, right=True) - 1
    between = torch.lerp(up[last], up[first], (places - across[last]) / (across[first] - across[last]))
    return torch.where(first <= last, up[torch.stack([first, last])], between)
