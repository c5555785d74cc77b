"""Some whole orders of a table as floats, on which readings of its columns are tried."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from miner.formats.rejection import shown
from miner.formats.tables.lines import Lines
from miner.formats.tables.local_numbers import NumberColumn
from miner.native.arrays import BoolArray, Float64Array, starts

_LINES = 20_000
_DISCOUNTED = 500  # orders that join them for each column of discounts, however rare those are


class Votes(NamedTuple):
    """Of two guesses at an item's usual price, how often each stays the same from one sale to the next."""

    first: int
    second: int
    nearer: int  # how often the second changes less than the first
    pairs: int  # of sales, on which the guesses differ
    example: tuple[int, int]  # lines on which the second holds

    @property
    def prove_second(self) -> bool:
        return self.second > 10 * self.first and 3 * self.nearer >= 2 * self.pairs

    @property
    def suggest_second(self) -> bool:
        by_exact = self.second > self.first and 2 * self.nearer > self.pairs
        return by_exact or self.nearer >= max(0.85 * self.pairs, 17 if self.first else 6)


def agree(ours: Float64Array, theirs: Float64Array, count: Any = 1) -> BoolArray:
    """Whether amounts are equal but for the file's rounding, of itself and of `count` prices or lines."""
    is_whole = bool((np.nan_to_num(theirs) % 1 == 0).all())
    return np.asarray(np.abs(ours - theirs) <= (0.501 if is_whole else 0.0051) + 0.0051 * np.abs(count))


class Sample:
    def __init__(self, lines: Lines, numbers: Mapping[int, NumberColumn]) -> None:
        self.lines, self.header, self.numbers = lines, lines.header, numbers
        # Not every nth, which may be in step with the data.
        count = len(lines.sizes)
        wanted = count * _LINES // len(lines) + 1
        orders = [np.arange(count) if wanted >= count else np.arange(wanted) * 2_654_435_761 % count]
        for column in numbers.values() if wanted < count else ():
            if len(column.is_percent):
                rows = np.flatnonzero(column.column.of_rows(np.nan_to_num(column.numbers.floats) != 0))
                orders.append(
                    np.searchsorted(lines.start, rows[:: len(rows) // _DISCOUNTED + 1], "right") - 1
                )
        chosen = np.unique(np.concatenate(orders))
        self.sizes = lines.sizes[chosen]
        self.start = starts(self.sizes)[:-1]
        self.rows = np.repeat(lines.start[chosen] - self.start, self.sizes) + np.arange(self.sizes.sum())
        self.good: BoolArray = lines.checks.good[self.rows]
        self.whole: BoolArray = np.logical_and.reduceat(self.good, self.start)  # orders that lost no line
        self.quantity = (
            self[self.header.chosen["quantity"]]
            if "quantity" in self.header.chosen
            else np.ones(len(self.rows))
        )

    def __getitem__(self, place: int) -> Float64Array:
        """A column's numbers, with NaN for a blank."""
        return self.numbers[place].of_rows(self.rows).floats

    def has_numbers(self, place: int) -> bool:
        """Whether a column holds numbers, rather than words or nothing."""
        known, column = ~np.isnan(self.numbers[place].numbers.floats), self.numbers[place]
        return bool(known.any()) and len(column.rejections) <= max(known.sum(), 1)

    def total(self, values: Float64Array) -> Float64Array:
        return np.add.reduceat(np.nan_to_num(values), self.start)

    def once(self, values: Float64Array) -> Float64Array:
        """For each order, the value that one of its lines states or all repeat."""
        return stated_once(values, self.start)

    def is_on_first_rows(self, place: int) -> bool:
        """Whether orders of several lines state this on one of them only."""
        stated = np.add.reduceat(~np.isnan(self[place]), self.start, dtype=np.int64)[self.sizes > 1]
        return bool(len(stated) and stated.max() == 1 and stated.mean() > 0.5)

    def repeats(self, place: int) -> int:
        """In how many orders of several lines one amount stands on every line, if it does in nearly all."""
        values = self[place]
        low, high = np.minimum.reduceat(values, self.start), np.maximum.reduceat(values, self.start)
        same = (low == high)[(self.sizes > 1) & (np.nan_to_num(self.once(values)) != 0)]
        return int(same.sum()) if len(same) and same.mean() >= 0.95 else 0

    def votes(self, first: Float64Array, second: Float64Array) -> Votes:
        usable = np.flatnonzero(self.good & (first > 0) & (second > 0) & np.isfinite(first + second))
        item = self.lines.items.codes[self.rows]
        rows = usable[np.argsort(item[usable], kind="stable")]
        steps = [np.abs(np.diff(np.log(guess[rows]))) for guess in (first, second)]
        holds = [np.abs(np.diff(guess[rows])) <= 0.005 + 0.001 * guess[rows][1:] for guess in (first, second)]
        telling = (np.diff(item[rows]) == 0) & (np.abs(steps[0] - steps[1]) > 1e-9) & ~(holds[0] & holds[1])
        nearer = telling & (steps[1] < steps[0])
        at = int((nearer * (1 + holds[1])).argmax()) if nearer.any() else -1
        example = (int(rows[at]), int(rows[at + 1])) if at >= 0 else (0, 0)
        one, other = (int((telling & found).sum()) for found in holds)
        return Votes(one, other, int(nearer.sum()), int(telling.sum()), example)

    def place(self, line: int) -> str:
        return self.lines.checks.place(int(self.rows[line]))

    def cells(self, line: int, *places: int | None) -> str:
        """Some of a line's cells, for a sentence."""
        columns = [self.lines.cells.columns[place] for place in places if place is not None]
        return ", ".join(f"{column.name} is {shown(column.cell(self.rows[line]))}" for column in columns)


def stated_once(values: Float64Array, start: Any) -> Float64Array:
    """Each order's value that is farthest from zero, or NaN."""
    low, high = np.fmin.reduceat(values, start), np.fmax.reduceat(values, start)
    return np.where(-low > high, low, high)
