"""The limits that fail a build."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction

from profiler._results.diff import MODES, Diff, between, signed, summary_of
from profiler._results.report import Report
from profiler._results.saved import Summary, calls_text, plain_mode
from profiler._zoo.entries import Comparison, Entry, input_of, title

_FIGURES = {"macs": "MACs", "params": "parameters"}


@dataclass(frozen=True, kw_only=True)
class Limits:
    strict: bool
    most: dict[str, int | None]  # by the name of a figure
    baseline: list[Summary] | None
    tolerance: Fraction  # in percent


@dataclass
class Verdict:
    """The failures give exit status 1. The cautions say why a limit that held proves less than it seems to."""

    diffs: list[tuple[Entry, Diff]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def judge(entries: Comparison, limits: Limits) -> Verdict:
    verdict = Verdict()
    limits_macs = limits.most["macs"] is not None or limits.baseline is not None
    is_one_model = len({entry.model for entry in entries}) == 1
    for entry in entries:
        if (report := entry.report) is None:
            continue
        failures, cautions = list(_excesses(report, limits.most)), []
        if report.uncounted and limits.strict:
            failures.append(f"--strict allows nothing uncounted, but there is {calls_text(report.uncounted)}")
        elif report.uncounted and limits_macs:
            missing = calls_text(report.uncounted)
            cautions.append(f"the MACs that were checked leave out uncounted work, which --strict refuses: {missing}")
        if limits.baseline is not None:
            now = replace(summary_of(report, like_a_file=True), mode=plain_mode(entry.mode), input=input_of(entry))
            rows = _rows_of(entry.model, limits.baseline, is_one_model)
            old = next((row for row in rows if row.mode == now.mode and row.input in (None, now.input)), None)
            if old is None:
                failures.append(_no_row(rows, now))
            else:
                verdict.diffs.append((entry, change := between(old, now)))
                failures += _growth(change, limits.tolerance)
                if old.input is None and now.input:
                    cautions.append("the baseline does not record its input, which is taken to be the same")
        verdict.failures += [f"{title(entry)}: {failure}" for failure in failures]
        verdict.cautions += [f"{title(entry)}: {caution}" for caution in cautions]
    return verdict


def _excesses(report: Report, most: dict[str, int | None]) -> Iterator[str]:
    for name, limit in most.items():
        if limit is not None and (value := getattr(report, name)) > limit:
            yield f"{value:,} {_FIGURES[name]} are over the limit of {limit:,} (--max-{name})"


def _growth(change: Diff, tolerance: Fraction) -> Iterator[str]:
    for name, words in _FIGURES.items():
        before, after = getattr(change.before, name), getattr(change.after, name)
        limit = int(before * (1 + tolerance / 100))
        if after > limit:
            yield (
                f"{words} grew from {before:,} to {after:,}, by {signed(after - before, before)}; "
                f"the limit is {limit:,} (--baseline, --tolerance {float(tolerance):g})"
            )


def _rows_of(model: str, baseline: list[Summary], is_one_model: bool) -> list[Summary]:
    """One model is held against a baseline of one model whatever their names."""
    if is_one_model and len({row.name for row in baseline}) == 1:
        return baseline
    return [row for row in baseline if row.name == model]


def _no_row(rows: list[Summary], now: Summary) -> str:
    if not rows:
        return "the baseline has no row for this model"
    return f"the baseline has no row for {_work(now)}, only for {' and '.join(map(_work, rows))}"


def _work(row: Summary) -> str:
    return MODES.get(row.mode, row.mode) + (f" with input {row.input}" if row.input else "")
