"""Writes a pattern set as output messages."""

from collections.abc import Mapping
from typing import Any

from miner import clock
from miner.formats.writers.patterns import render
from miner.patterns import PatternSet
from miner.window import spell_window
from worker.protocol.encoding import SCHEMA, dumps

MAX_PART = 512 * 1024

_NUMBERING_BYTES = 64


def label(stream: str, epoch: str, version: int) -> dict[str, Any]:
    """The fields that say which set a message belongs to."""
    now = clock.spell_time(clock.now())
    return {"schema": SCHEMA, "stream": stream, "epoch": epoch, "version": version, "published_at": now}


def _head(result: PatternSet, label: Mapping[str, Any], offsets: Mapping[int, int]) -> bytes:
    window: dict[str, Any] | None = None
    if span := result.window:
        length = span.length if isinstance(span.length, int) else spell_window(span.length)
        window = {"length": length, "after": span.after, "through": span.through}
    fields = {
        "query": result.query.as_dict(),
        "window": window,
        "complete": result.complete,
        "reason": result.reason,
        "transactions": result.transactions,
        "total_utility": result.total_utility,
        "min_utility": result.min_utility,
        "offsets": offsets,
    }
    return dumps({**label, **fields})[:-1]


def split(
    result: PatternSet, label: Mapping[str, Any], offsets: Mapping[int, int]
) -> tuple[PatternSet, list[bytes]]:
    """The set that can be sent, and its messages."""
    head, lines = _head(result, label, offsets), b"".join(render(result, "jsonl", result.parts is not None))
    room, bodies, at = MAX_PART - len(head) - _NUMBERING_BYTES, [], 0
    while at < len(lines):
        end = lines.rfind(b"\n", at, at + room)
        if end < 0:
            unfit = lines.count(b"\n", 0, at)
            reason = f"a pattern of {len(result[unfit].items)} items fits in no message; try --max-size"
            return split(result.above(unfit, reason), label, offsets)
        bodies.append(lines[at:end].replace(b"\n", b","))
        at = end + 1
    bodies = bodies or [b""]
    template = b'%s,"part":%d,"parts":%d,"patterns":[%s]}'
    return result, [template % (head, n, len(bodies), body) for n, body in enumerate(bodies, 1)]
