"""What a batch changed: all that is needed to build the same ledger again.

Orders and lines are records of one kind: what all the messages with one id have come to. A record has
these columns, in which 0 means that there is no such thing:

    id_low, id_high   95 bits of the id's digest, with a hash of its stream or its order mixed in
    state             the kind of its newest message, and the flags below
    time              milliseconds since 1970
    version           the newest message's own
    stamp, position   that message's Kafka timestamp, and its partition and offset plus one; the position
                      is negative if the message was in an input topic that the group has left
    content           a hash of what was sent, where that is not the hash of the entries
    dated_at          under INHERITS, the version or stamp of the message that gave the time
    customer          a hash of the buyer's id

An order also has:

    stream            indexes the update's `streams`
    serial, overall   its place in its stream and in all streams, from 1, where a count window needs them
    expires           it is remembered as if this were its time, should that be later
    dated_at          in an order of lines, the time of its earliest add, if that is not its own time
    first_content     32 bits of its add's `content`, once it has been edited
    lines             how many of the update's lines are its own

A line also has:

    item, utility                 the first indexes the update's `names`, or is NONE
    first_stamp, first_position   where its content first came, if that has been repeated since
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from miner.batch import NO_TIME
from miner.common.rows import Rows, take_rows
from miner.errors import RejectedRow
from miner.native.arrays import Int64Array, starts
from miner.view import DEFAULT_STREAM

NONE = -1  # in place of a number

KIND = 7
NO_MESSAGE, AN_ADD, A_REPLACE, A_ROW, A_CANCEL = range(5)  # A_ROW is set again and again, as a table's row is
VERSIONED = 8
TIMED = 16  # a message gave its time, which otherwise is that of the first arrival
INHERITS = 32  # but not the newest message
HAS_ADD = 64  # its first message has come, and not just edits
HAS_ENTRIES = 128  # it is a sale, and not cancelled
PLACED = 256  # the order has a place in count windows
STARTS = 512  # the order is new, or takes its place only now; an earlier order with its id gives that up
UNIQUE = 1024  # the line's id holds across orders
VOID = 2048  # the line is older than a cancel of its order
REDATED = 4096  # its messages give more than one time
GONE = 8192  # the ledger has deleted the order

Columns = dict[str, NDArray[Any]]  # of equal length; one that is left out is all 0


def spans(first: NDArray[np.integer], sizes: NDArray[np.integer]) -> Int64Array:
    """The numbers in the ranges that begin at `first`, one range after another."""
    start = starts(sizes)
    numbers: Int64Array = np.arange(start[-1]) + np.repeat(first - start[:-1], sizes)
    return numbers


def without_zeros(columns: Columns) -> Columns:
    """Only the columns that every record has, and those in which some record has a value."""
    return {
        name: column for name, column in columns.items() if name in ("state", "time", "item") or column.any()
    }


class Update(NamedTuple):
    """The whole new state of some orders. Cutting it in two, or joining neighbours, changes nothing."""

    orders: Columns
    rows: Rows  # the entries of each order
    names: Sequence[str]  # distinct, and perhaps with unused ones; `rows.item` indexes them
    streams: Sequence[str] = (DEFAULT_STREAM,)
    lines: Mapping[str, NDArray[Any]] = {}
    erases: bool = False  # all earlier orders end, as when a table is truncated

    @property
    def size(self) -> int:
        return len(self.rows.start) - 1

    @property
    def newest(self) -> int:
        """Once a time window has passed this, it no longer needs the update."""
        return max(
            int(self.orders[name].max(initial=NO_TIME)) for name in {"time", "expires"} & set(self.orders)
        )

    def column(self, name: str) -> Int64Array:
        return self.orders[name] if name in self.orders else np.zeros(self.size, np.int64)

    def take(self, chosen: Int64Array) -> Self:
        """These orders, and their lines."""
        sizes = self.column("lines")
        own = spans(starts(sizes)[chosen], sizes[chosen])
        return self._replace(
            orders={name: column[chosen] for name, column in self.orders.items()},
            rows=take_rows(self.rows, chosen),
            lines={name: column[own] for name, column in self.lines.items()},
        )


class Outcome(NamedTuple):
    """What became of each row of a batch."""

    update: Update
    rejections: list[RejectedRow]
    duplicates: int  # known already, or older than what is known
    late: int  # its order is older than the window
    counted: int = 0  # adds, replaces and cancels that took effect
    unmatched: int = 0  # cancels of an unknown id, which now wait for their order
    labels: Mapping[str, str] = {}  # those of the batch that were new
    levels: Mapping[str, Mapping[str, str]] = {}

    def __repr__(self) -> str:
        others = {
            "rejected": len(self.rejections),
            "duplicates": self.duplicates,
            "late": self.late,
            "unmatched cancels": self.unmatched,
        }
        counts = [f"{count:,} {what}" for what, count in others.items() if count]
        return f"<Outcome: {', '.join([f'{self.counted:,} counted', *counts])}>"
