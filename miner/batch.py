"""One incremental database: what every reader makes and the miner takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from miner.common.amounts import MAX_TOTAL
from miner.common.rows import Rows, magnitude, take_rows
from miner.errors import BadInput
from miner.native.arrays import BoolArray, Int64Array, UInt8Array

NO_TIME = NO_VERSION = -(2**63)
UNDATED = 2**62  # as an arrival: the order has none, so it waits for ever under a time window
ADD, REPLACE, CANCEL = 0, 1, 2
# A database's changes. INSERT and UPDATE replace what has their id, even if that was cancelled.
TRUNCATE, INSERT, UPDATE = 3, 4, 5
OFFSET_BITS = 48
ANY_STREAM = ""  # of a cancel or truncate that does not say where its order is

_ARRAYS = (
    *("ops", "times", "arrivals", "contents", "versions"),
    *("positions", "replayed", "customers", "ids_are_keys"),
)
_LISTS = "ids", "line_ids", "streams", "currencies"


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """Transactions, one to a row, and no item twice in a row. A cancel or truncate has no entries.

    `rows.item` indexes `names`, which are clean and distinct and may include unused ones. A column
    that is None is absent from every row. Times are milliseconds since 1970, or `NO_TIME`.
    """

    rows: Rows
    names: Sequence[str]
    decimals: int
    ids: Sequence[str | None] | None = None
    ops: UInt8Array | None = None
    times: Int64Array | None = None
    arrivals: Int64Array | None = None  # the Kafka timestamp, which stands in for a missing time
    streams: Sequence[str] | None = None
    labels: dict[str, str] | None = None  # display names that came with the data
    levels: Mapping[str, Mapping[str, str]] | None = None  # for a column such as category, each item's value
    contents: Int64Array | None = None  # a hash of what was sent, before pricing: see `content_hashes`
    versions: Int64Array | None = None  # or `NO_VERSION`
    positions: Int64Array | None = None  # where it was first read: partition << OFFSET_BITS | offset
    replayed: BoolArray | None = None  # it comes out of turn, from its position and with its first arrival
    # Where an id is a table's key, an update can move an order to another stream, or a line anywhere.
    ids_are_keys: BoolArray | None = None
    are_lines: bool = False  # each row is one line of the order that `ids` names
    line_ids: Sequence[str | None] | None = None
    customers: Int64Array | None = None  # the `name_hashes` of the buyers' ids; 0 where there is none
    currencies: Sequence[str | None] | None = None
    quantities: Int64Array | None = None  # of each entry, with `DECIMALS` places; read only for `produce`

    def __len__(self) -> int:
        return len(self.rows.start) - 1

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} {'lines' if self.are_lines else 'transactions'}>"

    def __getitem__(self, chosen: int | slice | ArrayLike) -> Self:
        """The rows that this index would take from a NumPy array. One number gives a batch of one."""
        picks = _row_numbers(chosen, len(self))
        columns: dict[str, Any] = {}
        for name in _ARRAYS + _LISTS:
            if (column := getattr(self, name)) is not None:
                columns[name] = column[picks] if name in _ARRAYS else [column[row] for row in picks.tolist()]
        if self.quantities is not None:
            columns["quantities"] = take_rows(self.rows._replace(utility=self.quantities), picks).utility
        return replace(self, rows=take_rows(self.rows, picks), **columns)

    def with_decimals(self, decimals: int) -> Self:
        """The same amounts in other units. Raises `BadInput` if those cannot hold them exactly."""
        if decimals == self.decimals:
            return self
        utility, factor = self.rows.utility, 10 ** abs(decimals - self.decimals)
        if decimals < self.decimals and not (utility % factor).any():
            utility = utility // factor
        elif decimals > self.decimals and int(np.abs(utility).max(initial=0)) * factor <= MAX_TOTAL:
            utility = utility * factor
        else:
            raise BadInput(
                f"the batch has {self.decimals} decimals, and its amounts do not fit the miner's {decimals}; "
                "give the reader and the miner the same decimals"
            )
        return replace(self, rows=self.rows._replace(utility=utility), decimals=decimals)

    def fitted(self) -> Self:
        """Without decimals that no amount uses, as far as its total needs that to fit 64 bits with room."""
        total, spare = magnitude(self.rows.utility), 0
        while (
            spare < self.decimals
            and total // 10**spare > MAX_TOTAL // 1000
            and not (self.rows.utility % 10 ** (spare + 1)).any()
        ):
            spare += 1
        return self.with_decimals(self.decimals - spare)


def _row_numbers(chosen: int | slice | ArrayLike, size: int) -> Int64Array:
    if isinstance(chosen, slice):
        return np.arange(*chosen.indices(size))
    picks = np.atleast_1d(chosen)
    if picks.dtype == np.bool_ and picks.shape == (size,):
        return np.flatnonzero(picks)
    if picks.ndim > 1 or (picks.size and picks.dtype.kind not in "iu"):
        raise IndexError(f"a batch takes a row number, a slice, row numbers, or a mask of its {size} rows")
    if len(outside := picks[(picks < -size) | (picks >= size)]):
        raise IndexError(f"row {outside[0]} is outside a batch of {size}")
    return picks.astype(np.int64) % max(size, 1)


def rows_by_stream(streams: Sequence[str]) -> dict[str, Int64Array]:
    """The rows that each stream has, streams by first appearance."""
    number = dict(zip(dict.fromkeys(streams), count()))
    codes = np.fromiter(map(number.__getitem__, streams), np.int64, len(streams))
    rows, ends = np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)).tolist()
    return {name: rows[begin:end] for name, begin, end in zip(number, [0, *ends], ends, strict=False)}
