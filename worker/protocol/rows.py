"""Writes a set as flat rows for a sink connector, in the form of Kafka Connect's JSON with schemas."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
from orjson import Fragment
from xxhash import xxh3_64_digest

from miner.common.times import to_time
from miner.patterns import PatternSet
from worker.protocol.encoding import dumps
from worker.protocol.output import pattern_lines

MAX_ROWS = 10_000  # of one set

_DIGEST_BYTES = 8
_NUMBERED = 3  # items that have a column each
_MOST_TEXT = 2**15  # characters in a cell, so that a row always fits in a message
_TIME = {"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp", "version": 1}
_KEY = {"view": "string", "stream": "string", "rank": "int32"}

Row = tuple[bytes, bytes | None]  # a key, and its value or a tombstone


def rows(before: bytes, result: PatternSet | None, label: Mapping[str, Any]) -> tuple[bytes, list[Row]]:
    """What to pass as `before` next time, and the rows that have changed. No `result` withdraws them all.

    `before` is a digest of each row that was sent, by rank.
    """
    sent = [before[at : at + _DIGEST_BYTES] for at in range(0, len(before), _DIGEST_BYTES)]
    digests, changed = [], []
    if result is not None:
        result = result.take(np.arange(MAX_ROWS)) if len(result) > MAX_ROWS else result
        lines = b"".join(pattern_lines(result)).splitlines()
        seed = result.complete + 2 * result.waiting  # every row states both, so it changes with them
        digests = [xxh3_64_digest(line, seed) for line in lines]
        changed = [rank for rank, digest in enumerate(digests, 1) if sent[rank - 1 : rank] != [digest]]
    gone = range(len(digests) + 1, len(sent) + 1)
    written: list[Row] = [(_key(label, rank), _value(label, rank, result)) for rank in changed if result]
    return b"".join(digests), written + [(_key(label, rank), None) for rank in gone]


def _place(label: Mapping[str, Any], rank: int) -> dict[str, Any]:
    return {"view": label.get("view") or "default", "stream": label["stream"], "rank": rank}


def _key(label: Mapping[str, Any], rank: int) -> bytes:
    return dumps({"schema": _key_schema(), "payload": _place(label, rank)})


def _value(label: Mapping[str, Any], rank: int, result: PatternSet) -> bytes:
    def amount(value: Decimal | None) -> Fragment | None:
        return None if value is None else Fragment(f"{value:.{result.decimals}f}")  # Connect checks the scale

    def time(end: object) -> int | None:
        return to_time(end) if isinstance(end, datetime) else None

    pattern, span = result[rank - 1], result.window
    items = [*map(_cell, pattern.items[:_NUMBERED]), *[None] * _NUMBERED]
    payload = {
        **_place(label, rank),
        "bundle": _cell(" + ".join(pattern.labels or pattern.items)),
        "items": _cell(dumps(pattern.items).decode()),
        **{f"item_{n + 1}": items[n] for n in range(_NUMBERED)},
        "size": len(pattern.items),
        "utility": amount(pattern.utility),
        "support": pattern.support,
        "expected": pattern.expected,
        "surplus": amount(pattern.surplus),
        "clear": pattern.clear,
        "customers": pattern.customers,
        "top_customer_share": pattern.top_customer_share,
        "failed_test": pattern.failed_test,
        "previous_utility": amount(pattern.previous_utility),
        "previous_support": pattern.previous_support,
        "complete": result.complete,
        "waiting": result.waiting,
        "version": label["version"],
        "published_at": time(datetime.fromisoformat(label["published_at"])),
        "window_after": span and time(span.after),
        "window_through": span and time(span.through),
        "window_covered_from": span and time(span.covered_from),
    }
    return dumps({"schema": _value_schema(result.decimals), "payload": payload})


def _cell(text: str) -> str:
    return text[:_MOST_TEXT].replace("\0", "\\0")  # PostgreSQL would refuse a null character


def _struct(name: str, required: Mapping[str, Any], optional: Mapping[str, Any]) -> Fragment:
    fields = [
        {"field": field, **({"type": kind} if isinstance(kind, str) else kind), "optional": field in optional}
        for field, kind in {**required, **optional}.items()
    ]
    return Fragment(dumps({"type": "struct", "name": name, "optional": False, "fields": fields}))


@cache
def _key_schema() -> Fragment:
    return _struct("iihum.Place", _KEY, {})


@cache
def _value_schema(decimals: int) -> Fragment:
    parameters = {"scale": str(decimals), "connect.decimal.precision": "19"}
    money = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "version": 1}
    amount = money | {"parameters": parameters}
    required = {"bundle": "string", "items": "string", "size": "int32", "utility": amount, "support": "int64"}
    stamp = {"complete": "boolean", "version": "int64", "published_at": _TIME}
    optional = {
        **{f"item_{n + 1}": "string" for n in range(_NUMBERED)},
        **{"expected": "double", "surplus": amount, "clear": "boolean"},
        **{"customers": "int64", "top_customer_share": "double", "failed_test": "string"},
        **{"previous_utility": amount, "previous_support": "int64"},
        **{"window_after": _TIME, "window_through": _TIME, "window_covered_from": _TIME},
        "waiting": "int64",  # a sink can add only an optional column to a table that it has made
    }
    return _struct("iihum.Row", {**_KEY, **required, **stamp}, optional)
