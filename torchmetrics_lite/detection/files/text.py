"""From a file to its text, within a limit."""

import math
import os
from typing import Any

__all__ = ["MAX_BYTES", "NAME_THE_ENCODING", "decode", "read_bytes"]

MAX_BYTES = 16 * 2**30  # LVIS's largest annotation file has about 1 GiB
NAME_THE_ENCODING = "give its encoding with --encoding NAME or encoding=NAME"

# Annotations hold too few words to tell code pages apart, so the only one on offer is the commonest. Latin-1 is the
# same but for a few bytes, and takes the five that Windows-1252 lacks.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_WITHOUT_MARK = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]

# charset-normalizer checks that every byte decodes, and then prefers the encoding in which a sample looks most like
# prose. Numbers and run-length masks do not, and by its defaults some valid UTF-8 would lose to UTF-16. So one byte is
# the sample of text. JSON may be UTF-16 without a byte order mark: its opening is the sample, and must look flawless.
_FOR_TEXT: dict[str, Any] = {"chunk_size": 1, "threshold": math.inf, "cp_isolation": _ENCODINGS}
_FOR_JSON: dict[str, Any] = {"chunk_size": 32, "threshold": 0.001, "cp_isolation": _ENCODINGS + _WITHOUT_MARK}


def read_bytes(path: str) -> bytes:
    """The content of a file or a pipe. A ValueError says that it is too large, or an archive."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        chunks = [file.read(size)] if size <= MAX_BYTES else []
        while size <= MAX_BYTES and (chunk := file.read(2**16)):  # a pipe has no size until it is read
            chunks.append(chunk)
            size += len(chunk)
    if size > MAX_BYTES:
        raise ValueError(f"{path}: larger than the limit of {MAX_BYTES / 2**30:g} GiB")
    raw = b"".join(chunks)
    if raw.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise ValueError(f"{path}: this is a compressed archive; unpack it first")
    return raw


def decode(raw: bytes, is_json: bool) -> tuple[str, str] | None:
    """The text and the name of its encoding, or None if charset-normalizer finds none that fits."""
    from charset_normalizer import from_bytes

    match = from_bytes(raw, steps=1, preemptive_behaviour=False, **(_FOR_JSON if is_json else _FOR_TEXT)).best()
    return None if match is None else (str(match), match.encoding)
