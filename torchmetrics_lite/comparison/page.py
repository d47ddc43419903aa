"""One HTML page that needs no other file and no network. Every text is escaped here, so callers pass it as it is."""

import base64
import hashlib
import io
import math
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from torchmetrics_lite._optional import require

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; max-width: 74rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #d0d7de }
h1, h2, p, td, figcaption { overflow-wrap: break-word }
p, figcaption { color: #57606a; margin: .3rem 0 }
.table { max-height: 44rem; overflow: auto; margin: .8rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; text-align: left; max-width: 30rem; white-space: pre-wrap }
th { position: sticky; top: 0; background: #e7ebf0 }
th button { all: unset; cursor: pointer }
th button:focus-visible { outline: 2px solid #0969da }
th button::after { content: "\\a0\\2195"; color: #8c959f }
th[aria-sort=ascending] button::after { content: "\\a0\\2191"; color: inherit }
th[aria-sort=descending] button::after { content: "\\a0\\2193"; color: inherit }
tr:nth-child(even) td { background: #f6f8fa }
.number { text-align: right }
td.number { white-space: nowrap }
figure { display: inline-block; vertical-align: top; max-width: 100%; margin: .8rem 1rem .8rem 0 }
figcaption { font-weight: 600; width: 0; min-width: 100% }
img { max-width: 100% }
@media print { .table { max-height: none } figure { break-inside: avoid } }
"""

# A click on a heading sorts by its column. What is undefined comes last in both directions.
_SCRIPT = """
const collator = new Intl.Collator(undefined, {numeric: true});
for (const heading of document.querySelectorAll("th")) heading.addEventListener("click", () => {
  const sign = heading.ariaSort === "ascending" ? -1 : 1, body = heading.closest("table").tBodies[0];
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const order = (a, b) => {
    if (!heading.classList.contains("number")) return sign * collator.compare(a.textContent, b.textContent);
    const x = Number(a.dataset.value), y = Number(b.dataset.value);
    return isNaN(x) - isNaN(y) || sign * ((x > y) - (x < y));
  };
  const column = heading.cellIndex;
  for (const row of [...body.rows].sort((a, b) => order(a.cells[column], b.cells[column]))) body.append(row);
});
"""

_DOTS_PER_INCH, _PIXELS_PER_INCH = 160, 84


class Table(NamedTuple):
    """Rows that a click on a heading sorts. A cell is text, a number, None, or a pair `(text, number to sort by)`."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


class Picture(NamedTuple):
    """A figure of matplotlib's, which is closed once it is in the page."""

    figure: Any
    caption: str = ""
    format: str = "png"  # or "jpeg", which is far smaller for a photograph


class Section(NamedTuple):
    """A heading over paragraphs, tables and pictures. One that has none is left out."""

    title: str
    blocks: Sequence[str | Table | Picture]


def page_of(title: str, sections: Sequence[Section]) -> str:
    """The page's HTML. Its policy lets a browser load nothing, and run no script but the one that sorts."""
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{escape(title)}</h1>",
    ]
    for heading, blocks in sections:
        lines += [f"<h2>{escape(heading)}</h2>", *map(_block, blocks)] if blocks else []
    return "\n".join([*lines, f"<script>{_SCRIPT}</script>\n</body>\n</html>\n"])


def _block(block: str | Table | Picture) -> str:
    if isinstance(block, Table):
        return _table(block)
    return _picture(block) if isinstance(block, Picture) else f"<p>{escape(block)}</p>"


def _table(table: Table) -> str:
    headings, columns = [], []
    for place, name in enumerate(table.header):
        cells = [row[place] for row in table.rows]
        numeric = not any(isinstance(cell, str) for cell in cells)
        kind = ' class="number"' * numeric
        headings.append(f"<th{kind}><button>{escape(name)}</button></th>")
        columns.append([_number_cell(cell) if numeric else f"<td>{escape(_shown(cell))}</td>" for cell in cells])
    body = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
    return f'<div class="table"><table><thead><tr>{"".join(headings)}</tr></thead><tbody>\n{body}</tbody></table></div>'


def _number_cell(cell: Any) -> str:
    value = cell[1] if isinstance(cell, tuple) else cell
    in_script = repr(math.nan if value is None else float(value)).replace("inf", "Infinity")
    return f'<td class="number" data-value="{in_script}">{escape(_shown(cell))}</td>'


def _shown(cell: Any) -> str:
    if isinstance(cell, tuple):
        return cell[0]
    if cell is None or cell != cell:
        return "\N{EN DASH}"
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.4f}" if cell == 0 or 1e-3 <= abs(cell) < 1e7 else f"{cell:.3e}"


def _picture(picture: Picture) -> str:
    figure, caption = picture.figure, escape(picture.caption)
    figure.savefig(file := io.BytesIO(), format=picture.format, dpi=_DOTS_PER_INCH)
    require("matplotlib.pyplot", "plot").close(figure)
    source = f"data:image/{picture.format};base64,{base64.b64encode(file.getvalue()).decode()}"
    image = f'<img alt="{caption}" width="{round(figure.get_figwidth() * _PIXELS_PER_INCH)}" src="{source}">'
    return f"<figure><figcaption>{caption}</figcaption>{image}</figure>"
