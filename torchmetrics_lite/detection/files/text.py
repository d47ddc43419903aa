"""From a file to its text, within a limit."""

import os

__all__ = ["MAX_BYTES", "decode", "read_bytes"]

MAX_BYTES = 16 * 2**30  # LVIS's largest annotation file has about 1 GiB

# Annotations hold too few words to tell code pages apart, so the only one on offer is the commonest. Latin-1 is the
# same but for a few bytes, and takes the five that Windows-1252 lacks.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_WITHOUT_MARK = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]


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


def decode(raw: bytes, is_json: bool) -> tuple[str, str]:
    """The text, and the name of the encoding that charset-normalizer finds for it.

    It checks every byte, but judges by a sample how much the text looks like prose, which numbers and run-length masks
    do not. So its sample is the opening: of JSON, enough to know UTF-16 without a byte order mark, and else one byte.
    """
    from charset_normalizer import from_bytes

    match = from_bytes(
        raw,
        steps=1,
        chunk_size=32 if is_json else 1,
        threshold=100,
        cp_isolation=_ENCODINGS + _WITHOUT_MARK if is_json else _ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    assert match is not None  # any bytes are Latin-1
    return str(match), match.encoding
