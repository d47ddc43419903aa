"""The samples with the highest losses."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.core import columns
from torchmetrics_lite.core.columns import Columns
from torchmetrics_lite.core.fields import Fault, Field, Rows, Sum
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.signatures.bases import Data, Documented, declared
from torchmetrics_lite.tensors.commit import Write
from torchmetrics_lite.tensors.devices import on_host, send, widen
from torchmetrics_lite.tensors.inputs import as_tensor, integer, on_one_device, one_of
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.wrappers.keys import keys_of

_MOST_KEPT = 10_000
_LONGEST_ID = 510  # bytes of UTF-8

# A sample is one row of floats, so that it moves and is sorted as a whole: its loss, the code of its id, and for a
# text its length plus 1 and its bytes. All but the loss are in pieces of 16 bits, which float32 holds too.
_CODE, _TEXT, _WIDTH = slice(1, 5), slice(5, None), 6 + _LONGEST_ID // 2


class _Highest(Rows):
    """Rows of which only the highest `k` matter. The others are dropped whenever they are as many."""

    def __init__(self, k: int) -> None:
        super().__init__((_WIDTH,), torch.float64)
        self.k = k

    def writes(self, state: list[Tensor], part: Tensor | list[Tensor]) -> list[Write]:
        if sum(map(len, state)) > 2 * self.k:
            state[:] = [_highest(torch.cat(state), self.k)]
        return super().writes(state, part)


class HighestLosses(Statistic):
    """The `k` highest losses or, negated, the lowest. A loss of NaN marks a row that was left out."""

    k: int
    largest: bool

    def fields(self) -> dict[str, Field]:
        bad = Fault("`losses` has {count} NaN. To rank those as the worst, make them infinite.")
        return {"rows": _Highest(self.k), "texts": Sum(), "bad": bad}

    def prepare(self, losses: Any, ids: Any) -> Columns:
        losses = as_tensor(losses, "losses")
        if losses.ndim == 0 or losses.numel() != len(losses):
            raise ValueError(
                f"`losses` must have one for each sample, [N], but has shape {tuple(losses.shape)}. Use "
                'reduction="none", and average over any other dimensions.'
            )
        codes, texts = keys_of(ids, "ids", len(losses))
        losses, codes_there = on_one_device(losses.flatten(), codes)
        spelt = send(_spelt([texts[code] for code in codes.tolist()]), losses.device) if texts else None
        return columns.of(losses, codes_there, spelt, flat=False)

    def measure(self, losses: Tensor, codes: Tensor, spelt: Tensor | None) -> Parts:
        losses = widen(losses) if self.largest else -widen(losses)
        chosen = _order(losses, codes)[: self.k]
        rows = losses.new_zeros(len(chosen), _WIDTH)
        rows[:, 0], rows[:, _CODE] = losses[chosen], codes[chosen].view(torch.int16).view(-1, 4)
        parts = {"rows": [rows], "bad": Fault.of(losses.isnan())}
        if spelt is None:
            return parts
        rows[:, _TEXT][:, : spelt.shape[1]] = spelt[chosen]
        return {**parts, "texts": codes.new_full((), len(codes))}


class Worst(Documented):
    """The `k` highest losses and the ids of their samples. They stay on the device, and `update` never waits for it.

    Equal losses are ranked by their ids, integers ascending and texts by a hash, so no result depends on the batches.

    Inputs:
        losses: one for each sample, `[N]`.
        ids: one for each sample: integers in a tensor, an array or a list, or texts of up to 510 bytes.

    Returns:
        A dict of the "losses", worst first, and their "ids": a tensor, or a list if there are texts.

    Args:
        k: how many to keep, up to 10,000.
        largest: False keeps the lowest, as of scores for which higher is better.
        validate_args: False leaves losses that are NaN out with one warning, instead of raising.

    >>> worst = Worst(2)
    >>> worst.update([0.1, 2.0, 0.7], ["a.png", "b.png", "c.png"])
    >>> worst.compute()
    {'losses': tensor([2.0000, 0.7000], dtype=torch.float64), 'ids': ['b.png', 'c.png']}
    """

    full_state_update = False

    def __init__(
        self, k: int = 10, *, largest: bool = True, validate_args: bool = True, **kwargs: Unpack[MetricOptions]
    ) -> None:
        if (k := integer("k", k, 1)) > _MOST_KEPT:
            raise ValueError(f"`k` is {k:,}, and the limit is {_MOST_KEPT:,}. To keep all losses, use CatMetric.")
        largest = one_of("largest", largest, (True, False))
        super().__init__(HighestLosses(k, largest, validate_args=validate_args), **kwargs)

    @declared
    def update(self, losses: Data, ids: Any) -> None:
        """Add a batch: a loss and an id for each sample."""

    @declared
    def compute(self, *, sync: bool | None = None) -> dict[str, Any]:  # type: ignore[empty-body]
        """The worst since the last reset, of all ranks unless `sync` is False. It changes no state."""

    def formula(self, statistic: Totals) -> dict[str, Any]:
        rows = _highest(statistic["rows"], self.k)
        if statistic.follows is None or on_host(rows):  # a call on an accelerator does not wait to know the size
            rows = rows[~rows[:, 0].isnan()]
        losses, ids = rows[:, 0].clone() if self.largest else -rows[:, 0], _codes(rows)
        if statistic.parts.get("texts") is None or not statistic["texts"]:
            return {"losses": losses, "ids": ids}
        spelt = zip(ids.tolist(), rows[:, _TEXT].cpu().numpy().astype("<i2"), strict=True)
        return {"losses": losses, "ids": [_text(pieces) if pieces[0] else code for code, pieces in spelt]}

    def _plot(self, val: Any = None, ax: Any = None, labels: Any = None) -> tuple[Any, Any]:
        from torchmetrics_lite.plots.values import plot_values

        val = self.compute() if val is None else val
        return plot_values(
            val["losses"], "Loss" if self.largest else "Score", ax, val["ids"] if labels is None else labels
        )


def _order(losses: Tensor, codes: Tensor) -> Tensor:
    """The places from the highest loss down, with NaN last."""
    by_code = codes.argsort(stable=True)
    return by_code[(0 - losses[by_code]).argsort(stable=True)]  # unlike negation, this gives both zeros one sign


def _codes(rows: Tensor) -> Tensor:
    return rows[:, _CODE].to(torch.int16).flatten().view(torch.int64)


def _highest(rows: Tensor, k: int) -> Tensor:
    return rows[_order(rows[:, 0], _codes(rows))[:k]]


def _spelt(texts: list[str]) -> Tensor:
    raw = [text.encode(errors="surrogatepass") for text in texts]
    if (longest := max(map(len, raw))) > _LONGEST_ID:
        raise ValueError(f"`ids` has a text of {longest:,} bytes, and the limit is {_LONGEST_ID}. Pass indices.")
    lines = b"".join((len(one) + 1).to_bytes(2, "little") + one.ljust(longest + longest % 2) for one in raw)
    return torch.from_numpy(np.frombuffer(lines, "<i2").astype(np.int16).reshape(len(raw), -1))


def _text(pieces: np.ndarray) -> str:
    return pieces[1:].tobytes()[: pieces[0] - 1].decode(errors="surrogatepass")
