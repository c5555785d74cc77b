"""A pattern set as output messages, and the difference between two sets as change messages."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from miner.formats.output import render
from miner.options import spell_window
from miner.patterns import PatternSet
from worker.wire import SCHEMA, dumps

MAX_PART = 512 * 1024

_ITEMS_END = b'],"utility":'  # inside a name, the quotes would be escaped
_NUMBERING_BYTES = 64


def label(stream: str, epoch: str, version: int) -> dict[str, Any]:
    """The fields that say which set a message belongs to."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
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
) -> tuple[PatternSet, bytes, list[bytes]]:
    """The set that can be sent, its patterns as JSON lines, and its messages."""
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
    return result, lines, [template % (head, n, len(bodies), body) for n, body in enumerate(bodies, 1)]


def changes(members: bytes, lines: bytes, label: Mapping[str, Any]) -> tuple[bytes, Iterator[bytes]]:
    """The members of the set in `lines`, and a message for each that differs from the earlier `members`."""
    before = members.split(b"\n") if members else []
    now = {line[len(b'{"items":[') : line.index(_ITEMS_END)]: line for line in lines.split(b"\n")[:-1]}
    head, known = dumps(label)[:-1], set(before)

    def messages() -> Iterator[bytes]:
        for items in before:
            if items not in now:
                yield b'%s,"change":"left","items":[%s]}' % (head, items)
        for items, line in now.items():
            if items not in known:
                yield b'%s,"change":"entered",%s' % (head, line[1:])

    return (members if known == now.keys() else b"\n".join(now)), messages()
