"""Lists of classes that are tables, as a spreadsheet saves them or as people number them."""

import csv
import re

A_NAME_A_LINE = "give a text file with only a name on each line"

_ID_HEADINGS = {"id", "index", *(f"{word}_id" for word in ("class", "label", "category"))}
_NAME_HEADINGS = {"name", "names", "classes", "labels"}
_NAME_HEADINGS |= {word + end for word in ("class", "label", "category") for end in ("", "_name")}
_HEADINGS = _ID_HEADINGS | _NAME_HEADINGS
_WHOLE = re.compile(r"\d+(\.0*)?", re.ASCII)
_NUMBERED = re.compile(r"(\d{1,9})\s*[\s,;:.]\s*(\D.*)", re.ASCII)


def read_table(lines: list[str], path: str, declared: bool) -> list[tuple[int | str, str]]:
    """The number and name of each class, or nothing if the lines are no table and no suffix has `declared` them one."""
    lines = lines[1:] if lines and lines[0].startswith("sep=") else lines  # Excel's
    delimiter = next((mark for mark in "\t;," if lines and mark in lines[0]), ",")
    try:
        cells = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
        rows = [row for row in ([cell.strip() for cell in row] for row in cells) if any(row)]
    except csv.Error as error:
        raise ValueError(f"{path}: {error}; {A_NAME_A_LINE}") from None
    if not rows:
        return []
    if not declared and len(rows[0]) == 1:
        return _counted(lines)
    headings = [cell.lower().replace(" ", "_") for cell in rows[0]]
    headed = not _HEADINGS.isdisjoint(headings) and not any(map(_WHOLE.fullmatch, headings))
    columns = [*zip(*rows[headed:], strict=False)][: len(headings)]
    ids = [place for place, column in enumerate(columns) if all(map(_WHOLE.fullmatch, column))]
    names = [place for place, column in enumerate(columns) if place not in ids and any(column)]
    if headed:
        # A column of numbers under "label", or under nothing as in pandas, has the ids if another has the names.
        beside_names = [place for place in ids if names and headings[place] in ("", *_NAME_HEADINGS)]
        ids = [place for place in ids if headings[place] in _ID_HEADINGS] or beside_names
        names = [place for place in range(len(columns)) if place not in ids and headings[place] in _NAME_HEADINGS]
    if len(ids) == len(names) == 1 and (declared or headed or not columns[names[0]][0][:1].isdigit()):
        return [*zip(columns[ids[0]], columns[names[0]], strict=True)]
    if not (declared or headed or _counted(lines[1:])):
        return []
    if len(rows) == len(lines):  # the order gives the numbers, unless an empty row leaves it in doubt
        if headed and len(names) == 1 and _ID_HEADINGS.isdisjoint(headings):
            return [*enumerate(columns[names[0]])]
        if not headed and (len(rows) == 1 or max(map(len, rows)) == 1):
            return [*enumerate(cell for row in rows for cell in row)]
    raise ValueError(f'{path}: a table of classes needs the columns "id" and "name"; or {A_NAME_A_LINE}')


def _counted(lines: list[str]) -> list[tuple[int | str, str]]:
    """The classes, if the lines count them from 0 or 1: "0: cat" and "1: dog" do, "1 euro" and "2 euro" do not."""
    pairs = [(int(match[1]), match[2]) for match in map(_NUMBERED.fullmatch, lines) if match]
    in_order = any([number for number, _ in pairs] == [*range(start, start + len(lines))] for start in (0, 1))
    return [*pairs] if in_order and len({name for _, name in pairs}) == len(lines) > 1 else []
