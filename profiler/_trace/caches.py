"""Finding the inputs that are keys and values kept from an earlier forward, which are read like weights."""

from profiler._trace.records import Block, Call


def read_caches_as_weights(calls: list[Call]) -> None:
    caches = _caches(calls)
    for call in calls if caches else ():
        for block, (_, size) in zip(call.reads, call.usage.reads if call.usage else (), strict=False):
            if block in caches:
                call.input_bytes -= size
                call.weight_bytes += min(size, block.input_bytes or 0)  # heads that share their keys read them once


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
