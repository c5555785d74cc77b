"""Messages of one registered schema, read a column at a time: a dict of each would cost ten times as much."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from miner.formats.layout import Layout
from miner.formats.limits import MAX_ITEMS
from miner.formats.messages import changes
from miner.formats.messages.records import Lines, Records
from miner.formats.values import paths
from miner.native.arrays import BoolArray, Int64Array


class Typed(Records):
    """Records whose schema says which fields they have."""

    @abstractmethod
    def lines(self, leaf: str) -> Lines | None:
        """The records that each lists at this plain path. None if it is no list of records."""


class Kind(NamedTuple):
    head: bytes  # what all such messages start with
    read: Callable[[Sequence[bytes]], Typed | None]  # None if one of them is bad


class Registry(Protocol):
    def __call__(self, value: bytes, is_key: bool, /) -> object:
        """The content of a value or key, by its registered schema."""

    def kind_of(self, value: bytes, is_key: bool, /) -> Kind | None:
        """None unless its format can be read by columns."""


class _Rows(Typed):
    """Change events as the rows that they set."""

    def __init__(self, events: Typed) -> None:
        self._events, self.count = events, events.count

    def has(self, leaf: str) -> bool:
        return bool(leaf) and self._events.has(_in_event(leaf))

    def leaf(self, leaf: str, chosen: Int64Array | None = None) -> list[Any]:
        return self._events.leaf(_in_event(leaf), chosen)

    def holds(self, leaf: str, chosen: Int64Array) -> BoolArray:
        return self._events.holds(_in_event(leaf), chosen)

    def lines(self, leaf: str) -> Lines | None:
        return self._events.lines(_in_event(leaf))


def _in_event(leaf: str) -> str:
    return changes.in_envelope(leaf) or f"after.{leaf}"


def transactions(
    messages: Typed, layout: Layout, keeps_changes: bool
) -> tuple[Records, Lines, BoolArray] | None:
    """Their orders and lines, and which are unusual and must be read one by one. None if all must."""
    are_changes = not keeps_changes and messages.has("op") and any(map(messages.has, changes.ROWS))
    orders = _Rows(messages) if are_changes else messages
    leaves = list(filter(orders.has, paths.leaves(layout.item_field if layout.lines else layout.items_field)))
    if layout.lines:
        lines = Lines(orders, np.arange(orders.count + 1)) if leaves else None
    else:
        lines = orders.lines(leaves[0]) if len(leaves) == 1 else None
    if lines is None or np.diff(lines.start).max() > MAX_ITEMS:
        return None
    unusual = (
        changes.set_no_row(orders.values(changes.OP)) if are_changes else np.zeros(orders.count, np.bool_)
    )
    return orders, lines, unusual
