"""Debezium's change events. Each becomes its row with a few marks, as Debezium's own flattening makes it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from miner.batch import CANCEL, INSERT, TRUNCATE, UPDATE
from miner.formats.values import paths
from miner.formats.values.paths import Fields
from miner.native.arrays import BoolArray

OP, DELETED = "__op", "__deleted"
TYPED = "__typed"  # a schema has said what each value is
KEY = "__key"  # the path of the message's key

OPS = {"r": INSERT, "c": INSERT, "u": UPDATE, "d": CANCEL, "t": TRUNCATE}
NOT_A_CHANGE = "m"
ROWS = ("before", "after")
UNAVAILABLE = "__debezium_unavailable_value"
FULL_IDENTITY = "in PostgreSQL, give the table REPLICA IDENTITY FULL"


def schema_marks(name: object) -> Fields:
    """Debezium names a table's row so, and a flattened one may bear no other sign."""
    is_row = isinstance(name, str) and name.endswith(".Value") and name.count(".") > 1
    return {TYPED: True, DELETED: False} if is_row else {TYPED: True}


def is_change(message: Fields) -> bool:
    op = message.get("op")
    return (
        type(op) is str and (op in OPS or op == NOT_A_CHANGE) and ("after" in message or "before" in message)
    )


def set_no_row(ops: list[Any]) -> BoolArray:
    if sum(map(ops.count, "cru")) == len(ops):
        return np.zeros(len(ops), np.bool_)
    return np.array([op not in ("c", "r", "u") for op in ops])


def in_envelope(leaf: str) -> str | None:
    """Where a change event keeps what a flattened row has at this path, if that is outside the row."""
    if leaf.startswith("__source_"):
        return "source." + leaf.removeprefix("__source_")
    return leaf.removeprefix("__") if leaf in (OP, "__ts_ms", "__ts_us", "__ts_ns") else None


def flattened(event: Fields, outside: Iterable[tuple[str, str]]) -> Fields:
    """`outside` pairs further paths with their `in_envelope`."""
    row: Any = paths.opened(event.get("before" if event["op"] == "d" else "after"))
    flat = {**(row if isinstance(row, dict) else {}), OP: event["op"], TYPED: event.get(TYPED)}
    for leaf, place in outside:
        [flat[leaf]] = paths.column([event], place)
    return flat
