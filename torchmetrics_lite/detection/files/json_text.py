"""Parsing any JSON, and saying what is wrong with text that is none."""

import json
from typing import Any

from torchmetrics_lite.detection.files.text import NAME_THE_ENCODING

MAX_DEPTH = 100  # COCO's files nest five deep


def parse_json(text: str, path: str) -> Any:
    """The content. Several values in a row, as in JSON Lines, are a list. A ValueError names the file and the cause."""
    too_deep = ValueError(f"{path}: nested more than {MAX_DEPTH} levels deep")
    try:
        data = _values(text)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}: {_explain(error, text)}") from None
    except ValueError as error:  # an integer of thousands of digits
        raise ValueError(f"{path}: {error}") from None
    if _too_deep(data):
        raise too_deep
    return data


def shown(value: Any) -> str:
    """A value as it stood in the file, on one short line."""
    text = json.dumps(value, default=str, skipkeys=True, ensure_ascii=False)
    text = text if len(text) <= 80 else text[:77] + "..."
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _values(text: str) -> Any:
    decoder, position = json.JSONDecoder(), _skip(text, 0)
    values: list[Any] = []
    while not values or position < len(text):
        value, position = decoder.raw_decode(text, position)
        values.append(value)
        position = _skip(text, position)
    return values[0] if len(values) == 1 else values


def _skip(text: str, position: int) -> int:
    while position < len(text) and text[position] in " \t\r\n\ufeff\x1a":
        position += 1
    return position


def _explain(error: json.JSONDecodeError, text: str) -> str:
    if not text or text.isspace():
        return "the file is empty; results with no detections are written as []"
    if "\0" in text[:100] or not text[_skip(text, 0) :][:1].isascii():
        return f"not JSON text; unless it is binary or truncated, {NAME_THE_ENCODING}"
    where = f"line {error.lineno}, column {error.colno}"
    rest = text[error.pos : error.pos + 40]
    opened = text.startswith(("[", "{"), _skip(text, 0))
    cut_short = opened and len(text) - error.pos < 40 and not {*rest} & {*"]}"}
    if cut_short or error.msg.startswith("Unterminated"):
        return f"the file is truncated: it ends at {where}, after {text[max(error.pos - 40, 0) : error.pos] + rest!r}"
    return f"not valid JSON at {where}, near {rest!r}: {error.msg.removesuffix(' at')}"


def _too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_DEPTH):
        containers = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        level = [child for children in containers for child in children if type(child) in (dict, list)]
    return bool(level)
