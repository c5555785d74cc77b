"""Writes the difference between two sets as change messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from miner.patterns import PatternSet
from miner.writers.lines import lines
from worker.protocol.encoding import dumps
from worker.protocol.output import pattern_lines, window


def changes(members: bytes, result: PatternSet | None, label: Mapping[str, Any]) -> tuple[bytes, list[bytes]]:
    """The members of `result`, and a message for each pattern that differs from the earlier `members`.

    Members are each pattern's items as JSON, one pattern to a line. Without a result, they all leave.
    """
    before, now = members.splitlines(), [] if result is None else _members(result)
    head = dumps({**label, "window": None if result is None else window(result.window)})[:-1]
    known, kept, labels = set(before), set(now), {} if result is None else result.labels
    left = [items for items in before if items not in kept]
    messages = [
        b'%s,"change":"left","items":[%s]%s}' % (head, items, _labels(items, labels)) for items in left
    ]
    if result is not None:
        entered = result.take(np.flatnonzero([items not in known for items in now]))
        for line in b"".join(pattern_lines(entered)).splitlines():
            messages.append(b'%s,"change":"entered",%s' % (head, line[1:]))
    return b"\n".join(now) if messages else members, messages


def _members(result: PatternSet) -> list[bytes]:
    written = b"".join(lines(result.table("json").select(["items"]), "jsonl"))
    return [line[len(b'{"items":[') : -len(b"]}")] for line in written.splitlines()]


def _labels(items: bytes, labels: Mapping[str, str]) -> bytes:
    if not labels:
        return b""
    return b',"labels":' + dumps([labels.get(item, item) for item in orjson.loads(b"[%s]" % items)])
