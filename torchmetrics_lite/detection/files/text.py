"""From a file to its text, within a limit."""

import codecs
import json
import math
import os

MAX_BYTES = 16 * 2**30  # LVIS's largest annotation file has about 1 GiB
NAME_THE_ENCODING = "give its encoding with --encoding NAME or encoding=NAME"

# Annotations hold too few words to tell code pages apart, so the only one on offer is the commonest. Latin-1 is the
# same but for a few bytes, and takes the five that Windows-1252 lacks.
_CODE_PAGES = ["cp1252", "latin_1"]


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


def decode(raw: bytes) -> tuple[str, str] | None:
    """The text and the name of its encoding, or None if charset-normalizer finds none that fits.

    Left alone, it prefers the encoding in which a sample looks most like prose, and valid UTF-8 that holds numbers or
    run-length masks can lose to UTF-16. So it is offered one form of Unicode, and a sample too short to judge by.
    """
    from charset_normalizer import from_bytes

    raw = raw.removeprefix(codecs.BOM_UTF8)
    offered = [json.detect_encoding(raw).removesuffix("-sig"), *_CODE_PAGES]
    match = from_bytes(
        raw, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=offered, preemptive_behaviour=False
    ).best()
    return None if match is None else (str(match), match.encoding)
