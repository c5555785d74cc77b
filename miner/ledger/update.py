"""What was accepted from a batch: all that is needed to build the same ledger again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from miner.batch import NO_TIME
from miner.errors import RejectedRow
from miner.native.arrays import Int64Array, UInt8Array
from miner.rows import Rows, take_rows

DEFAULT_STREAM = "default"  # of a batch that names none

# A row's op is one of four kinds. ADD starts an order, REPLACE and CANCEL give its whole new state,
# and NOTE only its new version. Just the first two have entries.
KIND, NOTE = 3, 3
# The other bits describe the order:
TIMED = 4  # it gave its own time
VERSIONED = 8  # its version is its own, and not the time of its arrival
NO_ADD = 16  # it has been replaced or cancelled, but its add has not come
UNPLACED = 32  # so it has no place in the window yet, and does not count
FROM_TABLE = 64  # it mirrors a database row, which can be deleted and inserted again
ERASE = 128 | NOTE  # no order at all, but the end of all those before it


class Marks(NamedTuple):
    """What identifies and places each row. Zero means absent."""

    op: UInt8Array
    serial: Int64Array  # its order's place in its stream's order of acceptance, from 1
    time: Int64Array  # milliseconds since 1970; a cancel has at least the clock's
    id_low: Int64Array  # the id's 128-bit XXH3 digest
    id_high: Int64Array
    stream: Int64Array  # indexes the update's `streams`
    overall: Int64Array  # like `serial`, among the orders of all streams
    content: Int64Array  # a hash of what was sent
    first_content: Int64Array  # 32 bits of that hash for its add, once it has been replaced
    version: Int64Array
    position: Int64Array  # the batch's, plus one

    @classmethod
    def of(cls, op: UInt8Array, **columns: Int64Array) -> Self:
        """Marks whose other columns are absent."""
        return cls(op, *(columns.get(name, np.zeros(len(op), np.int64)) for name in cls._fields[1:]))


class LineMarks(NamedTuple):
    """The lines that have changed, in order. Each belongs to, or has left, the order of its `row`."""

    row: Int64Array
    item: Int64Array  # indexes the update's `names`; -1 if the line is taken away
    utility: Int64Array
    time: Int64Array
    id_low: Int64Array
    id_high: Int64Array
    version: Int64Array  # its own or, unless `flags` has VERSIONED, its position
    flags: Int64Array


class Update(NamedTuple):
    """Accepted rows, in order. Cutting an update in two, or joining neighbours, changes nothing."""

    rows: Rows
    names: Sequence[str]  # distinct; `rows.item` indexes them
    marks: Marks
    streams: Sequence[str] = (DEFAULT_STREAM,)
    lines: LineMarks | None = None

    @property
    def newest(self) -> int:
        """The latest time in it. Once a time window has passed that, it no longer needs the update."""
        times = [self.marks.time] if self.lines is None else [self.marks.time, self.lines.time]
        return max(int(column.max(initial=NO_TIME)) for column in times)

    def take(self, chosen: Int64Array) -> Self:
        """These rows, which must ascend, and their lines."""
        lines = self.lines
        if lines is not None:
            kept = np.isin(lines.row, chosen)
            lines = LineMarks._make(column[kept] for column in lines)
            lines = lines._replace(row=np.searchsorted(chosen, lines.row))
        marks = Marks._make(column[chosen] for column in self.marks)
        return self._replace(rows=take_rows(self.rows, chosen), marks=marks, lines=lines)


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
