"""From a file to its text, within a limit."""

import codecs
import json
import mmap
import os
from contextlib import suppress

import numpy as np

MAX_BYTES = 16 * 2**30  # LVIS's largest annotation file has about 1 GiB
NAME_THE_ENCODING = "give its encoding with --encoding NAME or encoding=NAME"

_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")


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
    if raw.startswith(_ARCHIVES):
        raise ValueError(f"{path}: this is a compressed archive; unpack it first")
    return raw


def read_padded(path: str, padding: int) -> np.ndarray:
    """As `read_bytes`, and then so many zeros.

    A file gets pages of its own, which go back to the system as soon as it is dropped. Large ones are quicker to fill.
    """
    if os.path.isfile(path) and (size := os.path.getsize(path)) <= MAX_BYTES:
        pages = mmap.mmap(-1, size + padding, access=mmap.ACCESS_COPY)
        if hasattr(mmap, "MADV_HUGEPAGE"):
            with suppress(OSError):
                pages.madvise(mmap.MADV_HUGEPAGE)
        with open(path, "rb") as file:
            if file.readinto(pages) == size and not pages[:4].startswith(_ARCHIVES):
                return np.frombuffer(pages, np.uint8)
    return with_padding(read_bytes(path), padding)


def with_padding(content: bytes, padding: int) -> np.ndarray:
    return np.frombuffer(bytearray().join([content, bytes(padding)]), np.uint8)


def read_text(path: str, encoding: str | None) -> str:
    """The text of a file in `encoding`, or else in UTF-8, UTF-16 or UTF-32."""
    return decoded(read_bytes(path), path, encoding)


def encoding_of(raw: bytes | memoryview, encoding: str | None) -> str:
    return codecs.lookup(encoding).name if encoding else json.detect_encoding(bytes(raw[:4]))


def decoded(raw: bytes | memoryview, path: str, encoding: str | None) -> str:
    try:
        return str(raw, encoding or encoding_of(raw, None))
    except UnicodeError as error:
        cause = f"not text in the encoding {encoding}" if encoding else "not valid Unicode"
        raise ValueError(f"{path}: {cause} ({error}); unless it is binary or truncated, {NAME_THE_ENCODING}") from None
