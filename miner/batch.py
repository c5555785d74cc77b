"""One incremental database: what every reader makes and the miner takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np

from miner.native.arrays import Int64Array, UInt8Array
from miner.rows import Rows, take_rows

NO_TIME = -(2**63)
ADD, REPLACE, CANCEL = 0, 1, 2


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """Transactions, one to a row, and no item twice in a row. A cancel is a row without entries.

    `rows.item` indexes `names`, which are clean and distinct and may include unused ones. A column
    that is None is absent from every row. Times are milliseconds since 1970, or `NO_TIME`.
    """

    rows: Rows
    names: Sequence[str]
    decimals: int
    ids: Sequence[str | None] | None = None
    ops: UInt8Array | None = None
    times: Int64Array | None = None
    arrivals: Int64Array | None = None  # stands in for a missing time: the Kafka timestamp
    streams: Sequence[str] | None = None  # for callers that keep a miner for each stream
    labels: dict[str, str] | None = None  # display names that came with the data

    def __len__(self) -> int:
        return len(self.rows.start) - 1

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} transactions>"

    def __getitem__(self, chosen: slice | Int64Array) -> Self:
        """The rows of a slice, or of an array of row numbers."""
        picks = (
            np.arange(*chosen.indices(len(self))) if isinstance(chosen, slice) else np.array(chosen, np.int64)
        )
        return replace(
            self,
            rows=take_rows(self.rows, picks),
            ids=None if self.ids is None else [self.ids[row] for row in picks.tolist()],
            ops=None if self.ops is None else self.ops[picks],
            times=None if self.times is None else self.times[picks],
            arrivals=None if self.arrivals is None else self.arrivals[picks],
            streams=None if self.streams is None else [self.streams[row] for row in picks.tolist()],
        )


def rows_by_stream(streams: Sequence[str]) -> dict[str, Int64Array]:
    """The rows that each stream has, streams by first appearance."""
    number = dict(zip(dict.fromkeys(streams), count()))
    codes = np.fromiter(map(number.__getitem__, streams), np.int64, len(streams))
    rows, ends = np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)).tolist()
    return {name: rows[begin:end] for name, begin, end in zip(number, [0, *ends], ends, strict=False)}
