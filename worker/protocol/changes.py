"""Writes the difference between two sets as change messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from miner.formats.writers.patterns import render
from miner.patterns import PatternSet
from worker.protocol.encoding import dumps


def changes(members: bytes, result: PatternSet, label: Mapping[str, Any]) -> tuple[bytes, list[bytes]]:
    """The members of `result`, and a message for each pattern that differs from the earlier `members`.

    Members are each pattern's items as JSON, one pattern to a line.
    """
    before, now = members.splitlines(), b"".join(render(result, "items")).splitlines()
    known, kept, head = set(before), set(now), dumps(label)[:-1]
    entered = result.take(np.flatnonzero([items not in known for items in now]))
    lines = b"".join(render(entered, "jsonl", result.parts is not None)).splitlines()
    messages = [b'%s,"change":"left","items":[%s]}' % (head, items) for items in before if items not in kept]
    messages += [b'%s,"change":"entered",%s' % (head, line[1:]) for line in lines]
    return b"\n".join(now) if messages else members, messages
