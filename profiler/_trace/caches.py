"""Keys and values kept from an earlier forward, which are read like weights, and once by heads that share them."""

import weakref

from torch import Tensor

from profiler._count.operators import nbytes, storage_of
from profiler._count.traffic import Usage
from profiler._trace.records import Block, Call


def note_repeats(block: Block, source: Tensor, reshaped: Tensor) -> None:
    """Grouped-query attention broadcasts its keys to all heads, and the reshape after that has to copy them."""
    if storage_of(reshaped) is not storage_of(source) and 0 < nbytes(source) < nbytes(reshaped):
        block.repeats = block.repeats or weakref.WeakKeyDictionary()
        block.repeats[storage_of(reshaped)] = nbytes(reshaped) // nbytes(source)


def without_repeats(usage: Usage, operands: list[Tensor], blocks: list[Block]) -> Usage:
    """The usage of a product that reads only once what such a copy repeats."""
    if not any(block.repeats for block in blocks):
        return usage
    times = [(block.repeats or {}).get(storage_of(tensor), 1) for tensor, block in zip(operands, blocks, strict=True)]
    return usage._replace(reads=tuple((index, size // times[index]) for index, size in usage.reads))


def read_caches_as_weights(calls: list[Call]) -> None:
    caches = _caches(calls)
    for block in caches:
        block.used = None
    for call in calls if caches else ():
        for block, (_, size) in zip(call.reads, call.usage.reads if call.usage else (), strict=False):
            if block in caches:
                call.input_bytes -= size
                call.weight_bytes += min(size, block.input_bytes or 0)


def _caches(calls: list[Call]) -> set[Block]:
    """The inputs that reach attention as its keys or values, as they are or with new ones joined on.

    Attention that is spelt out looks like any matrix product. There an input must also be treated as state: the
    forward writes a part of it, or hands it on.
    """
    updated = {block for call in calls for block in call.writes if call.output_bytes < (block.input_bytes or 0)}
    caches: set[Block] = set()
    for call in calls:
        if call.usage is None or not call.usage.keys:
            continue
        has_own_queries = call.reads[0].input_bytes is None
        for block in (call.reads[position] for position in call.usage.keys):
            if block in updated or (has_own_queries and (block.is_kept or "attention" in call.operator)):
                is_joined = block.maker is not None and block.maker.operator in ("aten.cat", "aten.concat")
                parts = block.maker.reads if block.maker is not None and is_joined else [block]
                caches.update(part for part in parts if part.input_bytes)
    return caches
