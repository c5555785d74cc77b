"""Debezium's change events. Each becomes its row with a few marks, as Debezium's own flattening makes it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from miner.batch import CANCEL, INSERT, TRUNCATE, UPDATE
from miner.formats.values import paths
from miner.formats.values.paths import Fields
from miner.native.arrays import UInt8Array

OP, DELETED = "__op", "__deleted"
TYPED = "__typed"  # a schema has said what each value is
KEY = "__key"  # the path of the message's key

UNMARKED, IGNORED, UNKNOWN = 253, 254, 255
_MARKS = {"r": INSERT, "c": INSERT, "u": UPDATE, "d": CANCEL, "t": TRUNCATE, "m": IGNORED}
_BY_LETTER = bytes(_MARKS.get(chr(letter), UNKNOWN) for letter in range(256))
ROWS = ("before", "after")
UNAVAILABLE = "__debezium_unavailable_value"
FULL_IDENTITY = "in PostgreSQL, the table needs REPLICA IDENTITY FULL"


def is_debeziums(name: object) -> bool:
    """Whether a schema's name is that of a table's events or rows."""
    return isinstance(name, str) and name.endswith((".Value", ".Envelope")) and name.count(".") > 1


def schema_marks(name: object) -> Fields:
    """Debezium names a table's row so, and a flattened one may bear no other sign."""
    is_row = is_debeziums(name) and str(name).endswith(".Value")
    return {TYPED: True, DELETED: False} if is_row else {TYPED: True}


def is_change(message: Fields) -> bool:
    op = message.get("op")
    return type(op) is str and op in _MARKS and ("after" in message or "before" in message)


def read_ops(words: list[Any]) -> UInt8Array:
    """Each event's op as a batch has it, or `UNMARKED`, `IGNORED` or `UNKNOWN`."""
    with suppress(TypeError, UnicodeError):
        if len(letters := bytearray("".join(words), "ascii")) == len(words) and all(words):
            return np.frombuffer(letters.translate(_BY_LETTER), np.uint8)
    ops = [UNMARKED if word is None else _MARKS.get(str(word), UNKNOWN) for word in words]
    return np.array(ops, np.uint8)


def path_in_event(leaf: str) -> str:
    """Where a change event keeps what its flattened row has at this plain path."""
    if leaf.startswith("__source_"):
        return "source." + leaf.removeprefix("__source_")
    return leaf.removeprefix("__") if leaf in (OP, "__ts_ms", "__ts_us", "__ts_ns") else f"after.{leaf}"


def is_of_event(path: str) -> bool:
    """Whether a path leads to a field of the event itself, and not of its row."""
    return path.startswith(("__", "source."))


def flattened(event: Fields, of_event: Iterable[str]) -> Fields:
    """Its row, with the event's own fields at the paths `of_event`."""
    row: Any = paths.opened(event.get("before" if event["op"] == "d" else "after"))
    flat = {**(row if isinstance(row, dict) else {}), OP: event["op"], TYPED: event.get(TYPED)}
    for leaf in of_event:
        [flat[leaf]] = paths.column([event], path_in_event(leaf))
    return flat
