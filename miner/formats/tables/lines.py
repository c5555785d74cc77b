"""The rows of a table as order lines, with those of each order together."""

from collections.abc import Iterator, Mapping
from datetime import UTC
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from miner.batch import NO_TIME
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.columns import Columns
from miner.formats.rejection import Rejections
from miner.formats.tables.column_roles import Header
from miner.formats.tables.dictionary import pair_codes
from miner.formats.tables.keys import DAY, days, joint, read_items, with_ids_carried
from miner.formats.tables.local_dates import read_dates, with_clock
from miner.formats.tables.local_numbers import NumberColumn
from miner.formats.tables.row_checks import Names, RowChecks, read_text
from miner.formats.tables.table import Cells, Column
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.native.jit import kernel

_LOT = 2**17  # lines worked on at once, so that no array of floats is as long as the table


@kernel
def _find_spans(
    start: Int64Array,
    codes: Int32Array,
    values: Int64Array,
    good: BoolArray,
    low: Int64Array,
    high: Int64Array,
) -> None:
    for order in range(len(low)):
        least, most = 2**63 - 1, NO_TIME
        for line in range(start[order], start[order + 1]):
            value = values[np.uint32(codes[line])]
            if good[line] and value != NO_TIME:
                least, most = min(least, value), max(most, value)
        low[order], high[order] = min(least, most), most


class Times(NamedTuple):
    column: Column
    values: Int64Array  # of each of its values
    rejections: Rejections


class Lines:
    """Order n has the lines start[n]:start[n + 1]. Orders keep the order in which they first appear."""

    def __init__(self, cells: Cells, header: Header, settings: Columns, bad: BadRows) -> None:
        self.header, self.settings = header, settings
        self.cells = with_ids_carried(cells, header)
        self.checks = RowChecks(self.cells, bad)
        self.ids = joint(
            [read_text(self._days() if at == DAY else self.cells.columns[at]) for at in header.order]
        )
        stream = self.column("stream")
        self.streams = stream and read_text(stream)
        order = pair_codes(self.ids.codes, self.streams.codes)[0] if self.streams else self.ids.codes
        self.were_together = not (order[1:] < order[:-1]).any()
        if not self.were_together:
            order = order[moved := np.argsort(order, kind="stable")]
            columns = {
                at: column._replace(codes=column.codes[moved]) for at, column in self.cells.columns.items()
            }
            self.cells = self.cells._replace(columns=columns, numbers=self.cells.numbers[moved])
            self.checks = RowChecks(self.cells, bad)
            self.ids = self.ids._replace(codes=self.ids.codes[moved])
            self.streams = self.streams and self.streams._replace(codes=self.streams.codes[moved])
        self.start: Int64Array = np.flatnonzero(np.concatenate([[True], order[1:] != order[:-1], [True]]))
        self.sizes = np.diff(self.start)
        self.gone = np.zeros(len(order), np.bool_)  # the lines that were cancelled, voided or refunded

    def __len__(self) -> int:
        return len(self.cells.numbers)

    def column(self, role: str) -> Column | None:
        return self.cells.columns[self.header.chosen[role]] if role in self.header.chosen else None

    @cached_property
    def items(self) -> Names:
        return read_items(self.cells.columns[self.header.chosen["item"]], self.column("caption"))

    def id_of(self, line: int) -> str:
        return self.ids.names[code] if (code := self.ids.codes[line]) >= 0 else ""

    def times(self, zone: Any, date_order: str | None) -> Times | None:
        """Raises `BadInput` if the column does not show which part of a date is the day."""
        if not (column := self.column("time")):
            return None
        column = with_clock(column, clocks) if (clocks := self.column("clock")) else column
        return Times(column, *read_dates(column, date_order, zone, self.checks))

    def _days(self) -> Column:
        if not (times := self.times(UTC, self.settings.date_order)):
            raise BadInput("--order-column day needs --time-column")
        return days(times.values, times.column)

    def returns(self, numbers: Mapping[int, NumberColumn]) -> BoolArray:
        """The lines that pay money back."""
        negative = np.zeros(len(self), np.bool_)
        for place, column in numbers.items():
            if any(self.header.fits(place, role) for role in ("quantity", "price", "net", "gross", "total")):
                negative |= column.column.of_rows(column.numbers.floats < 0)
        return negative

    def count(self, lines: BoolArray) -> Int64Array:
        """How many of these lines each order has."""
        return np.add.reduceat(lines, self.start[:-1], dtype=np.int64)

    def whole_orders(self, lines: BoolArray) -> BoolArray:
        """All the lines of each order that has one of these."""
        return self.of_orders(np.logical_or.reduceat(lines, self.start[:-1])) if lines.any() else lines

    def of_orders(self, values: Any) -> Any:
        """For each line, its order's value."""
        return np.repeat(values, self.sizes)

    def spans(
        self, codes: Int32Array, values: Int64Array, but: BoolArray | None = None
    ) -> tuple[Int64Array, Int64Array]:
        """The least and the greatest value on each order's good lines. `NO_TIME` is no value."""
        low, high = np.empty(len(self.sizes), np.int64), np.empty(len(self.sizes), np.int64)
        _find_spans(
            self.start, codes, values, self.checks.good if but is None else self.checks.good & ~but, low, high
        )
        return low, high

    def lots(self) -> Iterator[tuple[slice, Int64Array]]:
        """Stretches of whole orders, and where in each its orders start."""
        cuts = np.unique(
            np.append(np.searchsorted(self.start, np.arange(0, len(self), _LOT)), len(self.sizes))
        )
        for first, end in zip(cuts.tolist(), cuts[1:].tolist(), strict=False):
            yield slice(self.start[first], self.start[end]), self.start[first : end + 1] - self.start[first]
