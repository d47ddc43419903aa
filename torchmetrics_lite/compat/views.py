"""A statistic under the names that torchmetrics gives its states. Each family registers its own, in a `theirs.py`."""

import threading
from collections.abc import Callable, Mapping
from functools import singledispatch
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat.attributes import States, items_of, mapped, squeezed
from torchmetrics_lite.compat.stand_in import shows_a_batch
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.accumulator import Reader
from torchmetrics_lite.core.parts import check_fit
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import CPU, Totals
from torchmetrics_lite.distributed.wire import pack, unpack
from torchmetrics_lite.saving import state_dict as flat
from torchmetrics_lite.saving.dcp import Packed
from torchmetrics_lite.tensors.parts import Parts

NAMES: set[str] = set()  # of all families


class Naming(NamedTuple):
    """How a metric's statistic and torchmetrics' states give each other. Either function may raise a ValueError."""

    names: tuple[str, ...] = ()
    read: Callable[[Any], States] | None = None  # from totals
    parts: Callable[[States], Parts] | None = None


@singledispatch
def naming(metric: Any) -> Naming:
    """How this metric's statistic maps to torchmetrics' states. A class that has not registered one has none."""
    return Naming()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.computing: dict[int, Totals | None] = {}  # by metric: what its views show, once one has been read


_here = _Thread()


def computing(metric: Any, compute: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a subclass's own `compute`. As in torchmetrics, its views are of all ranks, and it may change them."""
    own, outer = metric.__dict__, _here.computing
    if "_views_lent" in own:
        check_unwritten(metric)
    try:
        _here.computing = {**outer, id(metric): None}
        value = compute(*args, **kwargs)
        return squeezed(value) if "_views_lent" in own else value
    finally:
        _here.computing = outer
        own.pop("_views_lent", None)


def lend(metric: Any, name: str) -> Any:
    """One view. It is remembered, so that a write to it cannot be lost unnoticed."""
    if naming(metric).read is None:
        raise AttributeError(f"{type(metric).__name__} does not keep `{name}`. See its `metric_state`.")
    own = vars(metric)
    own["_views_read"] = (*{name, *own.get("_views_read", ())},)
    if id(metric) not in _here.computing:
        check_unwritten(metric, name)
    if name not in own.get("_views_lent", ()):
        with torch.inference_mode(False):  # where tensors count their writes
            view = viewed(metric)[name]
        own.setdefault("_views_lent", {})[name] = view, _writes_to(view)
    return own["_views_lent"][name][0]


def assign(metric: Any, name: str, value: Any) -> None:
    """Put a value in a view's place. Only a subclass's own `compute` may, and it lasts until that returns."""
    if id(metric) not in _here.computing:
        raise AttributeError(read_only(metric, name))
    vars(metric).setdefault("_views_lent", {})[name] = value, None


def check_unwritten(metric: Any, name: str | None = None) -> None:
    """Raise, once, if that view or any has been written to. Those that have not are forgotten."""
    if is_dynamo_compiling() or not (lent := metric.__dict__.get("_views_lent")):
        return
    asked = {one: lent[one] for one in lent if name in (None, one)}
    written = [one for one, (view, writes) in asked.items() if writes is None or _writes_to(view) != writes]
    if written or id(metric) not in _here.computing:
        for one in asked:
            del lent[one]
        if not lent:
            del vars(metric)["_views_lent"]
    if written:
        raise RuntimeError(f"{read_only(metric, written[0])} What was written to it is not in the state.")


def read_only(metric: Any, name: str) -> str:
    return (
        f"{type(metric).__name__}: `{name}` is a read-only view of the state. Work on a clone of it, add data with "
        "update() or merge_state(), or keep a state of your own with add_state() and write compute() too."
    )


def _writes_to(view: Any) -> list[tuple[int, int]]:
    return [
        (id(item), item._version if isinstance(item, Tensor) and not item.is_inference() else 0)
        for item in items_of(view)
    ]


def viewed(metric: Any) -> States:
    """Copies of the states. Where torchmetrics' cannot be told from ours, they are the statistic's own fields."""
    read = naming(metric).read
    if id(metric) in _here.computing:
        take = metric._all_totals if shows_a_batch(metric) else metric.checked_statistic
        totals = _here.computing[id(metric)] = _here.computing[id(metric)] or take(None)
    else:
        totals = metric._tally.totals()
    if read is not None:
        return mapped(Tensor.clone, read(totals))
    totals = totals.narrowed(metric._statistic)
    return {name: totals[name].clone() for name in metric._statistic.layout}


def tally_from(metric: Any, states: Mapping[str, Any]) -> Tally:
    """A tally of what `viewed` gives, or torchmetrics has. A ValueError says why there is none."""
    statistic, device, (names, _, parts_of) = metric._statistic, metric._tally.state.device, naming(metric)
    if states.keys() >= statistic.layout.keys():
        return flat.restored(statistic, states, device)
    if parts_of is None:
        raise ValueError(f"torchmetrics' state of a {type(metric).__name__} does not hold what ours does.")
    if missing := [name for name in names if name not in states]:
        raise ValueError(f"the state has no {missing}.")
    parts = parts_of(mapped(lambda tensor: tensor.detach().cpu(), {name: states[name] for name in names}))
    check_fit(statistic, parts, {})
    whole = Totals(statistic, parts, CPU)
    if faults := metric._fault_messages(whole, "the batch"):
        raise ValueError(" ".join(faults))
    if not parts:
        return Tally(statistic, device)
    return flat.restored(statistic, {name: whole[name] for name in statistic.layout}, device)


def their_keys(root: Any, state_dict: Mapping[str, Any], prefix: str) -> bool:
    """Whether torchmetrics has saved any of the metrics in the root."""
    return any(
        _saved_names(module, state_dict, f"{path}." * bool(path), prefix) for path, module in root.named_modules()
    )


def _saved_names(metric: Any, state_dict: Mapping[str, Any], path: str, prefix: str) -> list[str]:
    return [name for name in naming(metric).names if prefix + path + name in state_dict and not is_taken(metric, name)]


def load_their_keys(metric: Any, state_dict: dict[str, Any], prefix: str, unexpected: list[str]) -> None:
    """Load and remove what torchmetrics has saved under the prefix."""
    if not (names := _saved_names(metric, state_dict, "", prefix)):
        return
    states = {name: state_dict.pop(prefix + name) for name in names}
    try:
        tally = tally_from(metric, states)
    except ValueError as error:
        first, *others = (prefix + name for name in names)
        unexpected += [_Explained(first, str(error)), *others]
    else:
        sharing.give([metric], tally)


def is_taken(metric: Any, name: str) -> bool:
    """Whether the metric has an attribute of its own under that name, or is not yet built."""
    own = vars(metric)
    registered = (own.get(kind, ()) for kind in ("_parameters", "_buffers", "_modules"))
    return name in own or "_tally" not in own or any(name in names for names in registered)


def would_hide(metric: Any, name: str, value: Any) -> bool:
    """Whether an assignment is meant for a view. A subclass that has not read it may take the name for itself."""
    if not isinstance(value, Tensor | list) or is_taken(metric, name) or name not in naming(metric).names:
        return False
    return is_ours(type(metric)) or name in vars(metric).get("_views_read", ())


class _Explained(str):
    """An unexpected key. Only a strict load raises, and torch's message then carries the remedy."""

    why: str

    def __new__(cls, key: str, why: str = "") -> "_Explained":
        explained = super().__new__(cls, key)
        explained.why = why
        return explained

    def __format__(self, spec: str) -> str:
        return (
            f"{self!s} (torchmetrics saved this, and it cannot be loaded: {self.why} To start this metric empty, "
            "delete its keys or pass strict=False. To go on from its data, leave this metric on torchmetrics: it works "
            "in our collections)"
        )


# torchmetrics' `Running` and compute groups copy a metric's states as attributes. They are shown one that holds all.
PARCEL = "_packed_state"


class _Parcel(Packed):
    def __hash__(self) -> int:
        return 0  # torchmetrics hashes a wrapper by its states, and each reading gives another tensor


def parcel_of(metric: Any) -> Tensor:
    """All the metric's tallies as one tensor of bytes."""
    metrics = metric._tallied(inner=True)
    readers = [Reader(name, inner, inner._tally, False) for name, inner in metrics.items()]
    saved = flat.save(metrics, metric._totals_for(readers), False)
    # Its collection joins the members whose states are equal after one batch. With its id, a parcel equals no other.
    marks = torch.tensor([id(metric), metric.update_count], device="cpu")
    return pack({**saved, "marks": marks}, torch.device("cpu")).as_subclass(_Parcel)


def unwrap(metric: Any, parcel: Tensor) -> None:
    """Replace the metric's tallies by a parcel's. An empty one is that of no data."""
    metrics = metric._tallied(inner=True)
    if not parcel.numel():
        for group in sharing.by_tally(metrics.values()):
            sharing.clear(group)
    elif not parcel.is_meta:
        saved = unpack(parcel.as_subclass(Tensor).to("cpu", torch.uint8, copy=True))
        flat.load(metrics, metric._tallied().keys(), saved)
        metric._update_count = int(saved["marks"][1])
