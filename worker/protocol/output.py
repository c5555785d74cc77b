"""Writes a result as output messages."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from miner.bundles import Bundle, Rules
from miner.common import times
from miner.patterns import PatternSet
from miner.result import Result
from miner.window import Span, spell_window
from miner.writers.lines import lines
from worker.protocol.encoding import SCHEMA, dumps

MAX_PART = 512 * 1024
MAX_SET = 128 * 2**20

_NUMBERING_BYTES = 96  # with the names of the lists

Sent = TypeVar("Sent", bound=Result)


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


def _head(result: Result, label: Mapping[str, Any], offsets: Mapping[int, int] | None) -> bytes:
    fields = {
        "query": result.settings,
        **({"level": result.level} if result.level else {}),
        "window": window(result.window),
        "complete": result.complete,
        "reason": result.reason,
        **({"missing": result.missing} if result.missing else {}),
        **({"unmatched": [one._asdict() for one in result.unmatched]} if result.unmatched else {}),
        "transactions": result.transactions,
        "waiting": result.waiting,
        "total_utility": result.total_utility,
        **({"filtered_out": result.filtered_out} if isinstance(result, Bundle) else {}),
        **({"min_utility": result.min_utility} if isinstance(result, PatternSet) else {}),
        **({} if offsets is None else {"offsets": offsets}),
    }
    head = dumps({**label, **fields})[:-1]
    if isinstance(result, Bundle):  # its own figures are fields of the message
        head += b"," + b"".join(lines(result.tables("json")["bundle"], "jsonl"))[1:-2]
    return head


def _lists(result: Result, lift: bool = False) -> dict[str, Iterator[bytes]]:
    """The lines of each list of a message."""
    if isinstance(result, PatternSet):
        return {"patterns": pattern_lines(result, lift)}
    return {name: lines(table, "jsonl") for name, table in result.tables("json").items() if name != "bundle"}


def _message(head: bytes, part: int, parts: int, texts: Mapping[str, bytes]) -> bytes:
    lists = (b',"%s":[%s]' % (name.encode(), text[:-1].replace(b"\n", b",")) for name, text in texts.items())
    return b'%s,"part":%d,"parts":%d%s}' % (head, part, parts, b"".join(lists))


def whole(result: Result, label: Mapping[str, Any], offsets: Mapping[int, int] | None = None) -> bytes:
    """The result as one message of any size. A file has no `offsets`."""
    texts = {name: b"".join(chunks) for name, chunks in _lists(result).items()}
    return _message(_head(result, label, offsets), 1, 1, texts)


def split(
    result: Sent,
    label: Mapping[str, Any],
    offsets: Mapping[int, int],
    most_bytes: int = MAX_SET,
    lift: bool = False,
) -> tuple[Sent, list[bytes]]:
    """The result that can be sent, and its messages. `lift` states it even for a set without parts."""
    head, lists, bodies = _head(result, label, offsets), _lists(result, lift), []
    room, empty = MAX_PART - len(head) - _NUMBERING_BYTES, dict.fromkeys(lists, b"")
    for name, chunks in lists.items():
        text, at = bytearray(), 0
        for chunk in chunks:
            text += chunk
            if len(text) > most_bytes and isinstance(result, PatternSet | Rules):
                advice = (
                    "--top-k or a higher threshold"
                    if name == "patterns"
                    else "a smaller --k, or `iihum serve`"
                )
                reason = f"the {name} take over {most_bytes / 2**20:.3g} MiB; try {advice}"
                reason = str(result.reason) if result.is_cut_short else reason
                fit: Any = result.head(text.count(b"\n", 0, most_bytes), reason)
                return split(fit, label, offsets, most_bytes, lift)
        while at < len(text):
            end = text.rfind(b"\n", at, at + room) + 1
            if not end:
                assert isinstance(result, PatternSet)  # other rows are short
                unfit = text.count(b"\n", 0, at)
                reason = (
                    f"a pattern of {len(result[unfit].items)} items is too large for a Kafka message; try "
                    "--max-size"
                )
                return split(result.head(unfit, reason), label, offsets, most_bytes, lift)
            bodies.append(empty | {name: bytes(text[at:end])})
            at = end
    bodies = bodies or [empty]
    return result, [_message(head, part, len(bodies), body) for part, body in enumerate(bodies, 1)]
