"""The rows of a table as order lines, with those of each order together."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from miner.batch import NO_TIME
from miner.common.times import parse_zone
from miner.errors import BadSetting
from miner.formats.rejection import BadRows
from miner.formats.roles import fits
from miner.formats.rules.earnings import Sales, paying_back, with_returns
from miner.formats.rules.plan import DAY, OF_LINES, OF_ORDERS, Plan
from miner.formats.settings import ReadSettings
from miner.formats.tables.local_dates import Times, read_dates, with_clock
from miner.formats.tables.local_numbers import NumberColumn, read_local_numbers
from miner.formats.tables.rows import Names, RowChecks, joint, read_items, read_text
from miner.formats.tables.table import Cells, Chosen, CodedColumn, recoded
from miner.formats.values.dictionary import pair_codes
from miner.formats.values.numbers import Numbers
from miner.native.arrays import BoolArray, Float64Array, Int32Array, Int64Array, starts
from miner.native.jit import kernel

NUMBER_ROLES = (*OF_LINES, *OF_ORDERS, "refunded", "paid", "compared")

LOT = 2**15  # lines worked on at once, so that the arrays of floats stay in the cache
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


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


@kernel
def _sort_by_count(order: Int32Array, following: Int32Array, moved: Int32Array) -> None:
    """`following` has the place of each order's first line, and is used up."""
    for row in range(len(order)):
        code = np.uint32(order[row])
        moved[np.uint32(following[code])] = row
        following[code] += 1


@kernel
def _take(values: Int32Array, places: Int32Array, taken: Int32Array) -> None:
    """As `np.take`, which takes over twice as long, since it widens and checks each place."""
    for at in range(len(places)):
        taken[at] = values[np.uint32(places[at])]


def stated_once(values: Float64Array, start: Any) -> Float64Array:
    """Each order's value that is farthest from zero, or NaN."""
    low, high = np.fmin.reduceat(values, start), np.fmax.reduceat(values, start)
    return np.where(-low > high, low, high)


class OrderLines:
    """Order n has the lines start[n]:start[n + 1]. Orders keep the order in which they first appear."""

    def __init__(
        self, cells: Cells, plan: Plan, settings: ReadSettings, bad: BadRows, decimal_point: bool
    ) -> None:
        self.plan, self.settings, self._decimal_point = plan, settings, decimal_point
        self.cells = cells
        self.checks = RowChecks(self.cells, bad)
        self.ids = joint(
            [read_text(self._days() if at == DAY else self.cells.columns[at]) for at in plan.all("order")]
        )
        self.streams = (stream := self.column("stream")) and read_text(stream)
        order = pair_codes(self.ids.codes, self.streams.codes)[0] if self.streams else self.ids.codes
        self.were_together = not (order[1:] < order[:-1]).any()
        if self.were_together:
            begins = np.concatenate([[True], order[1:] != order[:-1], [len(order) > 0]])
            self.start: Int64Array = np.flatnonzero(begins)
        else:
            self._gather(order - order.min(), bad)
        self.sizes = np.diff(self.start)
        self.void = np.zeros(len(order), np.bool_)  # the lines that were cancelled, voided or refunded
        self.taken_back = self.void.copy()  # those, and the lines that were emptied or meet `cancel_when`
        self.returns = np.zeros(len(order), np.bool_)  # those that `return_when` names
        self.times: Times | None = None
        self.has_times = False  # that the orders can be given

    def _gather(self, order: Int32Array, bad: BadRows) -> None:
        sizes = np.bincount(order)
        self.start, moved = starts(sizes[sizes > 0]), np.empty(len(order), np.int32)
        _sort_by_count(order, starts(sizes).astype(np.int32), moved)
        firsts, sizes = moved[self.start[:-1]], np.diff(self.start)
        names = filter(None, (self.ids, self.streams))
        shared = {id(own.codes): np.repeat(own.codes[firsts], sizes) for own in names}  # by an order's lines

        def gathered(codes: Int32Array) -> Int32Array:
            if id(codes) in shared:  # the ids, and their column unless it needed cleaning
                return shared[id(codes)]
            _take(codes, moved, taken := np.empty_like(moved))
            return taken

        columns = {at: own._replace(codes=gathered(own.codes)) for at, own in self.cells.columns.items()}
        numbers = self.cells.numbers.view(np.int32)
        numbers = moved + numbers[0] if (np.diff(numbers) == 1).all() else gathered(numbers)
        self.cells = self.cells._replace(columns=columns, numbers=numbers.view(np.uint32))
        self.checks = RowChecks(self.cells, bad)
        self.ids = self.ids._replace(codes=gathered(self.ids.codes))
        self.streams = self.streams and self.streams._replace(codes=gathered(self.streams.codes))

    def __len__(self) -> int:
        return len(self.cells.numbers)

    def columns(self, *roles: str) -> list[CodedColumn]:
        return [self.cells.columns[place] for place in self.plan.all(*roles)]

    def column(self, role: str) -> CodedColumn | None:
        return next(iter(self.columns(role)), None)

    def amounts(self, *roles: str) -> list[NumberColumn]:
        return [self.numbers[place] for place in self.plan.all(*roles)]

    @cached_property
    def items(self) -> Names:
        return read_items(self.columns("item")[0], self.column("label"), self.settings.layout.literal_items)

    @cached_property
    def line_ids(self) -> Names | None:
        return (column := self.column("line_id")) and read_text(column)

    @cached_property
    def discount_places(self) -> list[int]:
        compared = [place for place in self.plan.all("compared") if fits(self.plan.names[place], "discount")]
        return [*self.plan.all("discount", "order_discount"), *compared]

    @cached_property
    def numbers(self) -> dict[int, NumberColumn]:
        columns = {place: self.cells.columns[place] for place in self.plan.all(*NUMBER_ROLES)}
        mark, usual = self.settings.columns.decimal_mark, self.plan.decimal_mark
        return read_local_numbers(columns, mark, self._decimal_point, self.discount_places, usual)

    @property
    def decimal_mark(self) -> str | None:
        """The one that the numbers show, if they agree."""
        marks = {mark for column in self.numbers.values() for mark in column.marks}
        return marks.pop() if len(marks) == 1 else None

    def id_of(self, line: int) -> str:
        return self.ids.names[code] if (code := self.ids.codes[line]) >= 0 else ""

    def read_times(self, date_order: str | None, zone: Any = None) -> Times | None:
        """Raises `Unclear` if the column does not show which part of a date is the day."""
        if not (column := self.column("time")):
            return None
        column = with_clock(column, clocks) if (clocks := self.column("clock")) else column
        return read_dates(column, date_order, zone or parse_zone(self.settings.layout.timezone), self.checks)

    def _days(self) -> CodedColumn:
        """The day of each row on the wall clock. A time with an offset has the day that it shows."""
        if not (times := self.read_times(self.plan.date_order, UTC)):
            raise BadSetting("order_column", "day needs {}", "time_column")
        column = times.column
        days = np.datetime_as_string(times.values.astype("datetime64[ms]"), "D").tolist()
        if column.joined():
            days = [
                own[:10] if _ISO_DAY.match(own) else day for own, day in zip(column.values, days, strict=True)
            ]
        return recoded(column, [None if day == "NaT" else day for day in days])

    def as_written(self, plan: Plan, rows: Chosen, start: Int64Array) -> Sales:
        """Some whole orders, which begin at `start` among these rows."""
        numbers: dict[str, Numbers] = {}
        for role in plan.amounts:
            first, *others = map(self.numbers.__getitem__, plan.all(role))
            for name, part in first.parts(role).items():
                numbers[name] = part.take(first.column.codes[rows])
                if role in OF_ORDERS:
                    numbers[name] = Numbers(stated_once(numbers[name].floats, start[:-1]))
            if others:  # such as a quantity that was cancelled beside one that was refunded
                sizes = [np.abs(column.floats(rows)) for column in (first, *others)]
                numbers[role] = Numbers(np.nansum(sizes, axis=0))
        return Sales(start, numbers)

    def lots(self, plan: Plan) -> Iterator[tuple[slice, Sales]]:
        """All the lines in stretches of whole orders, with the returns as such."""
        firsts = np.searchsorted(self.start, np.arange(0, len(self), LOT))
        for first, end in pairwise(np.unique(np.append(firsts, len(self.sizes))).tolist()):
            lot, start = slice(self.start[first], self.start[end]), self.start[first : end + 1]
            sales = self.as_written(plan, lot, start - start[0])
            yield lot, with_returns(sales, self.returns[lot], plan) if self.returns[lot].any() else sales

    def where(self, test: Callable[[Sales, slice], BoolArray], *roles: str) -> BoolArray:
        """The lines that pass a test of their numbers in these roles."""
        plan = self.plan.without(*set(NUMBER_ROLES) - set(roles))
        return np.concatenate([np.zeros(0, np.bool_), *(test(sales, lot) for lot, sales in self.lots(plan))])

    @cached_property
    def pay_back(self) -> BoolArray:
        """The lines that give money back."""
        roles = ("quantity", "price", "total")
        if not any((amount.numbers.floats < 0).any() for amount in self.amounts(*roles)):
            return self.returns
        return self.where(lambda sales, _: paying_back(sales), *roles)

    def rough_amounts(self) -> Float64Array:
        """What each line is worth before anything comes off, for a sentence."""
        whole = self.amounts("profit", "total") or self.amounts("price", "quantity")
        factors = [np.ones(len(self)), *(amount.floats() for amount in whole)]
        return np.asarray(np.nan_to_num(np.prod(factors, axis=0)))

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
        self, codes: Int32Array, values: Int64Array, among: BoolArray | None = None
    ) -> tuple[Int64Array, Int64Array]:
        """The least and the greatest value on each order's good lines, or `among` others, but `NO_TIME`."""
        low, high = np.empty(len(self.sizes), np.int64), np.empty(len(self.sizes), np.int64)
        _find_spans(self.start, codes, values, self.checks.good if among is None else among, low, high)
        return low, high
