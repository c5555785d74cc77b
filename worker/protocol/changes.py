"""Writes the difference between two sets as change messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from miner.formats.writers.patterns import render
from miner.patterns import PatternSet
from worker.protocol.encoding import dumps
from worker.protocol.output import pattern_lines, window


def changes(members: bytes, result: PatternSet, label: Mapping[str, Any]) -> tuple[bytes, list[bytes]]:
    """The members of `result`, and a message for each pattern that differs from the earlier `members`.

    Members are each pattern's items as JSON, one pattern to a line.
    """
    before, now = members.splitlines(), b"".join(render(result, "items")).splitlines()
    known, kept, head = set(before), set(now), dumps({**label, "window": window(result.window)})[:-1]
    entered = result.take(np.flatnonzero([items not in known for items in now]))
    left = [items for items in before if items not in kept]
    messages = [
        b'%s,"change":"left","items":[%s]%s}' % (head, items, _labels(items, result)) for items in left
    ]
    for line in b"".join(pattern_lines(entered)).splitlines():
        messages.append(b'%s,"change":"entered",%s' % (head, line[1:]))
    return b"\n".join(now) if messages else members, messages


def _labels(items: bytes, result: PatternSet) -> bytes:
    if not result.labels:
        return b""
    return b',"labels":' + dumps([result.labels.get(item, item) for item in orjson.loads(b"[%s]" % items)])
