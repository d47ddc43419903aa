"""A tree of modules as a table that a person can read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from profiler._checks import check_optional_number
from profiler._results.figures import Figures, Layer
from profiler._results.text import Table, percent, quantity, shape_text, table
from profiler._results.tree import Branch

_MAX_ROWS = 200
_COLUMNS = (
    *("Layer", "Kind", "Input", "Output", "Params", "%", "Trainable", "Forward MACs", "Backward MACs"),
    *("MACs", "%", "FLOPs", "Other FLOPs", "Traffic", "%", "Note"),
)
_LEFT = [_COLUMNS.index(title) for title in ("Layer", "Kind", "Input", "Output", "Note")]
SUMS_NOTE = "A row marked xN stands for N identical blocks. It and the rows under it give the sum over all N."


def check_depth(depth: int | None) -> None:
    check_optional_number("depth", depth, 0)


def uncounted_note(uncounted: dict[str, int]) -> str:
    return "NOT COUNTED: " + ", ".join(f"{name} x {calls}" for name, calls in uncounted.items())


def module_table(
    model: Branch, depth: int | None, *, uncounted: dict[str, int], is_step: bool, recomputed_macs: int
) -> Table:
    branches = list(_walk(model, 1))
    if depth is None:
        levels = [level for level, _ in branches]
        limits = range(max(levels, default=0), 1, -1)
        depth = next((limit for limit in limits if sum(level <= limit for level in levels) <= _MAX_ROWS), 1)
    shown = [(level, branch) for level, branch in branches if level <= depth]
    # A module that is missing from a backward pass or from the recomputed work may well have been called.
    idle = "not called" if not model.layers or model.layers[0].phase == "forward" else ""
    rows = [
        [
            *("  " * (level - 1) + branch.label, branch.kind, shape_text(branch.input_shape), _output(branch.layers)),
            *_figures(branch, model, is_step),
            _note(branch.layers, uncounted, is_step) if branch.layers else idle,
        ]
        for level, branch in shown
    ]
    notes = [SUMS_NOTE] if any(branch.copies > 1 for _, branch in shown) else []
    notes.append(_summary(model.figures))
    if is_step:
        forward, backward = map(quantity, _macs_by_pass(model))
        notes.append(f"This is a training step: {forward} MACs forward and {backward} backward.")
    if masked := model.figures.masked_macs:
        notes.append(f"Attention's masks rule out {quantity(masked)} of these MACs.")
    if recomputed_macs:
        notes.append(f"Checkpointing recomputes {quantity(recomputed_macs)} MACs, which are in none of these figures.")
    notes += _folding_notes(model)
    if uncounted:
        notes.append(uncounted_note(uncounted))
    whole = ["Total", model.kind, shape_text(model.input_shape), "", *_figures(model, model, is_step), ""]
    return table(_COLUMNS, rows, _LEFT, whole, notes)


def _walk(parent: Branch, level: int) -> Iterator[tuple[int, Branch]]:
    for child in parent.children:
        yield level, child
        yield from _walk(child, level + 1)


def _output(layers: Sequence[Layer]) -> str:
    shape = next((layer.output_shape for layer in reversed(layers) if layer.phase != "backward"), ())
    return shape_text(shape)


def _macs_by_pass(branch: Branch) -> tuple[int, int]:
    backward = sum(layer.macs for layer in branch.layers if layer.phase == "backward")
    return branch.figures.macs - backward, backward


def _figures(branch: Branch, model: Branch, is_step: bool) -> list[str]:
    def shown(value: int, unit: str = "") -> str:
        return quantity(value, unit) if value or branch is model else "-"

    part, whole = branch.figures, model.figures
    has_frozen = whole.trainable_params not in (None, whole.params)
    return [
        *(shown(part.params), percent(part.params, whole.params)),
        shown(part.trainable_params or 0) if has_frozen else "",
        *(map(shown, _macs_by_pass(branch)) if is_step else ("", "")),
        *(shown(part.macs), percent(part.macs, whole.macs)),
        *(shown(part.flops), shown(part.other_flops)),
        *(shown(part.memory_bytes, "B"), percent(part.memory_bytes, whole.memory_bytes)),
    ]


def _note(layers: Sequence[Layer], uncounted: dict[str, int], is_step: bool) -> str:
    notes = ["NOT COUNTED"] if any(layer.operator in uncounted for layer in layers) else []
    folded, stayed = sum(layer.folded for layer in layers), sum(layer.reason is not None for layer in layers)
    if folded + stayed and not is_step:  # in a step none folds, which the table says once
        is_one_kind = len(layers) in (folded, stayed)
        notes.append(("folded" if folded else "not folded") if is_one_kind else f"{folded} of {folded + stayed} folded")
    return ", ".join(notes)


def _summary(whole: Figures) -> str:
    parameters = f"{whole.params:,} parameters"
    if whole.params and whole.trainable_params is not None:
        share = "all" if whole.trainable_params == whole.params else f"{whole.trainable_params:,}"
        parameters += f" ({share} trainable)"
    return (
        f"{quantity(whole.macs)} MACs, {quantity(whole.flops)} FLOPs, {parameters}, "
        f"{quantity(whole.activations)} activations, {whole.intensity:.1f} FLOPs a byte."
    )


def _folding_notes(model: Branch) -> Iterator[str]:
    stayed = defaultdict(list)
    for layer in model.layers:
        if layer.reason is not None:
            stayed[layer.reason].append(layer.name or model.kind)
    folded = sum(layer.folded for layer in model.layers)
    if folded or stayed:
        yield f"{folded} of {folded + sum(map(len, stayed.values()))} BatchNorms folded."
    for reason, names in stayed.items():
        yield f"  {names[0]}{f' and {len(names) - 1} more' if len(names) > 1 else ''} stayed: {reason}."
