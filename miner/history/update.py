"""What a miner accepted from a batch: all that is needed to build the same miner again."""

from collections.abc import Sequence
from typing import NamedTuple

from miner.errors import RejectedRow
from miner.native.arrays import Int64Array, UInt8Array
from miner.rows import Rows

TIMED = 4  # added to an op when the transaction gave its own time


class Marks(NamedTuple):
    """What identifies and places each row."""

    op: UInt8Array  # ADD, REPLACE or CANCEL, plus TIMED
    serial: Int64Array  # its place in the order of acceptance, from 1; a replace or cancel has its order's
    time: Int64Array  # milliseconds since 1970; a cancel has the stream's newest
    id_low: Int64Array  # the id's 128-bit XXH3 digest; both halves are 0 without an id
    id_high: Int64Array


class Update(NamedTuple):
    """Accepted rows, in order. Cutting an update in two, or joining neighbours, changes nothing."""

    rows: Rows
    names: Sequence[str]  # distinct; `rows.item` indexes them
    marks: Marks


class Outcome(NamedTuple):
    """What became of each row of a batch."""

    update: Update
    rejections: list[RejectedRow]
    duplicates: int  # known already, so counted once
    late: int  # older than the time window
