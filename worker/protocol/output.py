"""Writes a pattern set as output messages."""

from collections.abc import Iterator, Mapping
from typing import Any

from miner.common import times
from miner.patterns import PatternSet
from miner.window import Span, spell_window
from miner.writers.lines import lines
from worker.protocol.encoding import SCHEMA, dumps

MAX_PART = 512 * 1024
MAX_SET = 128 * 2**20

_NUMBERING_BYTES = 64


def label(stream: str, epoch: str, version: int, view: str | None = "") -> dict[str, Any]:
    """The fields that say which set a message belongs to."""
    names = {"view": view, "stream": stream} if view else {"stream": stream}
    now = times.spell_time(times.now())
    return {"schema": SCHEMA, **names, "epoch": epoch, "version": version, "published_at": now}


def window(span: Span | None) -> dict[str, Any] | None:
    if span is None:
        return None
    length = span.length if isinstance(span.length, int) else spell_window(span.length)
    return {"length": length, "after": span.after, "through": span.through, "covered_from": span.covered_from}


def pattern_lines(result: PatternSet, lift: bool = False) -> Iterator[bytes]:
    """Each pattern as a message has it, on a line of its own, in chunks of whole lines."""
    return lines(result.table("json", lift), "jsonl")


def _head(result: PatternSet, label: Mapping[str, Any], offsets: Mapping[int, int] | None) -> bytes:
    fields = {
        "query": result.query.as_dict(),
        "window": window(result.window),
        "complete": result.complete,
        "reason": result.reason,
        **({"missing": result.missing} if result.missing else {}),
        "transactions": result.transactions,
        "waiting": result.waiting,
        "total_utility": result.total_utility,
        "min_utility": result.min_utility,
    }
    return dumps({**label, **fields, **({} if offsets is None else {"offsets": offsets})})[:-1]


def _message(head: bytes, part: int, parts: int, text: bytes) -> bytes:
    return b'%s,"part":%d,"parts":%d,"patterns":[%s]}' % (head, part, parts, text[:-1].replace(b"\n", b","))


def whole(result: PatternSet, label: Mapping[str, Any], offsets: Mapping[int, int] | None = None) -> bytes:
    """The set as one message of any size. A file has no `offsets`."""
    return _message(_head(result, label, offsets), 1, 1, b"".join(pattern_lines(result)))


def split(
    result: PatternSet,
    label: Mapping[str, Any],
    offsets: Mapping[int, int],
    most_bytes: int = MAX_SET,
    lift: bool = False,
) -> tuple[PatternSet, list[bytes]]:
    """The set that can be sent, and its messages. `lift` states it even for a set without parts."""
    head, text = _head(result, label, offsets), bytearray()
    for chunk in pattern_lines(result, lift):
        text += chunk
        if len(text) > most_bytes:
            reason = f"the patterns take over {most_bytes / 2**20:.3g} MiB; try --top-k or a higher threshold"
            reason = str(result.reason) if result.is_cut_short else reason
            fit = result.head(text.count(b"\n", 0, most_bytes), reason)
            return split(fit, label, offsets, most_bytes, lift)
    room, bodies, at = MAX_PART - len(head) - _NUMBERING_BYTES, [], 0
    while at < len(text):
        end = text.rfind(b"\n", at, at + room) + 1
        if not end:
            unfit = text.count(b"\n", 0, at)
            reason = f"a pattern of {len(result[unfit].items)} items fits in no message; try --max-size"
            return split(result.head(unfit, reason), label, offsets, most_bytes, lift)
        bodies.append(slice(at, end))
        at = end
    bodies = bodies or [slice(0)]
    return result, [_message(head, n, len(bodies), bytes(text[body])) for n, body in enumerate(bodies, 1)]
