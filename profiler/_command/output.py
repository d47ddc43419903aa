"""What the command prints and draws."""

from collections.abc import Iterator
from pathlib import Path

from profiler._command.gate import Verdict
from profiler._results.text import Table, markdown, optional, printable
from profiler._zoo.entries import Comparison, title


def page(entries: Comparison, verdict: Verdict, depth: int | None, as_markdown: bool) -> str:
    """All of standard output. A comment on a pull request shows no standard error, so Markdown repeats the verdict."""
    blocks = []
    for heading, parts in _sections(entries, verdict, depth, as_markdown):
        if heading:
            blocks.append(f"### {markdown(heading)}" if as_markdown else printable(heading))
        blocks += [p.to_markdown() if isinstance(p, Table) else markdown(p) for p in parts] if as_markdown else parts
    if as_markdown:
        blocks += [f"**Failed:** {markdown(failure)}" for failure in verdict.failures]
        blocks += [f"**Warning:** {markdown(caution)}" for caution in verdict.cautions]
    return "\n\n".join(blocks)


def _sections(
    entries: Comparison, verdict: Verdict, depth: int | None, show_failure: bool
) -> Iterator[tuple[str, list[str]]]:
    """Each a heading, and the tables and sentences under it."""
    first = entries[0]
    if len(entries) == 1 and first.report is not None:
        parts: list[str] = [first.report.table(depth)]
        parts += [first.memory.table(depth)] if first.memory else []
        parts += [first.roofline.table()] if first.roofline else []
        parts += [str(first.measurement)] if first.measurement else []
        yield title(first), parts
    elif len(entries) > 1 or show_failure:
        yield "", [entries.table()]
    for entry, change in verdict.diffs:
        yield f"{title(entry)}: against the baseline", [change.table(depth)]


def draw(entries: Comparison, path: Path) -> None:
    """One model's layers, or several models as points."""
    if any(entry.roofline for entry in entries):
        figure = (entries[0].roofline if len(entries) == 1 and entries[0].roofline else entries).plot(path)
        optional("matplotlib.pyplot", "plot").close(figure)
