"""From a file to its text, within a limit."""

import json
import os

MAX_BYTES = 16 * 2**30  # LVIS's largest annotation file has about 1 GiB
NAME_THE_ENCODING = "give its encoding with --encoding NAME or encoding=NAME"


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


def read_text(path: str, encoding: str | None) -> str:
    """The text of a file in `encoding`, or else in UTF-8, UTF-16 or UTF-32."""
    raw = read_bytes(path)
    try:
        return raw.decode(encoding or json.detect_encoding(raw))
    except UnicodeError as error:
        cause = f"not text in the encoding {encoding}" if encoding else "not valid Unicode"
        raise ValueError(f"{path}: {cause} ({error}); unless it is binary or truncated, {NAME_THE_ENCODING}") from None
