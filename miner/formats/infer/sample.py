"""Some whole orders of a table as floats, on which readings of its columns are tried."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from miner.common.amounts import DECIMALS
from miner.formats.infer.header import TableHeader
from miner.formats.layout import Pricing
from miner.formats.rejection import shown
from miner.formats.rules.earnings import Takings, takings
from miner.formats.rules.plan import Plan
from miner.formats.tables.lines import OrderLines, stated_once
from miner.native.arrays import BoolArray, Float64Array, Int64Array, starts

SAMPLE_LINES = 20_000
SAMPLE_DISCOUNTS = 500  # orders that join them for each column of discounts, however rare
_OF_TAKINGS = ("total", "price", "quantity", "discount", "order_discount")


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


def discounted_orders(lines: OrderLines) -> Int64Array:
    """Some orders from all over the table that have a discount, among them the one with the largest."""
    found = [np.zeros(0, np.int64)]
    for column in map(lines.numbers.__getitem__, lines.discount_places):
        sizes = np.abs(np.nan_to_num(column.numbers.floats))
        if len(rows := np.flatnonzero(column.column.of_rows(sizes > 0))):
            largest = sizes[column.column.codes[rows]].argmax()
            found += [rows[:: len(rows) // SAMPLE_DISCOUNTS + 1], rows[[largest]]]
    return np.searchsorted(lines.start, np.concatenate(found), "right") - 1


class OrderSample:
    def __init__(self, lines: OrderLines, header: TableHeader) -> None:
        self.lines, self.header, self.numbers = lines, header, lines.numbers
        count = len(lines.sizes)
        chosen, wanted = np.arange(count), count * SAMPLE_LINES // max(len(lines), 1) + 1
        if wanted < count:  # not every nth, which may be in step with the data
            chosen = np.union1d(np.arange(wanted) * 2_654_435_761 % count, discounted_orders(lines))
        self.sizes = lines.sizes[chosen]
        self.start = starts(self.sizes)[:-1]
        self.rows = np.repeat(lines.start[chosen] - self.start, self.sizes) + np.arange(self.sizes.sum())
        self.good: BoolArray = lines.checks.good[self.rows]
        self.whole: BoolArray = np.logical_and.reduceat(self.good, self.start)  # orders that lost no line
        place = header.place("quantity")
        self.quantity = np.ones(len(self.rows)) if place is None else self[place]
        self._stages: dict[object, Takings] = {}

    def __getitem__(self, place: int) -> Float64Array:
        """A column's numbers, with NaN for a blank."""
        return self.numbers[place].floats(self.rows)

    def stages(self, plan: Plan) -> Takings:
        """What the rules of pricing make of a plan, in the file's own unit, or NaN for no amount."""
        places = {role: plan.places[role] for role in _OF_TAKINGS if role in plan}
        key = (*places.items(), plan.discount_as, plan.order_discount_as, plan.discounts_add_up)
        if key not in self._stages:
            plan = replace(plan, places=places, pricing=Pricing(), decimals=DECIMALS)
            sales = self.lines.as_written(plan, self.rows, starts(self.sizes))
            unpriced = np.isnan(self[plan.all("total", "price")[0]] + self.quantity * ("price" in plan))
            stages = (np.where(unpriced, np.nan, units / 10**DECIMALS) for units in takings(sales, plan))
            self._stages[key] = Takings(*stages)
        return self._stages[key]

    def has_numbers(self, place: int) -> bool:
        """Whether a column holds numbers, rather than words or nothing."""
        if not (column := self.numbers.get(place)):
            return False
        known = ~np.isnan(column.numbers.floats)
        return bool(known.any()) and len(column.rejections) <= max(known.sum(), 1)

    def like(self, *roles: str) -> list[int]:
        """The free columns that fit these roles and hold numbers other than 0."""
        places = filter(self.has_numbers, self.header.like(*roles))
        return [place for place in places if (np.abs(self.numbers[place].numbers.floats) > 0).any()]

    def total(self, values: Float64Array) -> Float64Array:
        return np.add.reduceat(np.nan_to_num(values), self.start)

    def once(self, place: int) -> Float64Array:
        """For each order, the value that one of its lines states or all repeat."""
        return stated_once(self[place], self.start)

    def is_on_first_rows(self, place: int) -> bool:
        """Whether orders of several lines state this on one of them only."""
        stated = np.add.reduceat(~np.isnan(self[place]), self.start, dtype=np.int64)[self.sizes > 1]
        return bool(len(stated) and stated.max() == 1 and stated.mean() > 0.5)

    def repeats(self, place: int) -> int:
        """In how many orders of several lines one amount stands on every line, if it does in nearly all."""
        values = self[place]
        low, high = np.minimum.reduceat(values, self.start), np.maximum.reduceat(values, self.start)
        same = (low == high)[(self.sizes > 1) & (np.nan_to_num(self.once(place)) != 0)]
        return int(same.sum()) if len(same) and same.mean() >= 0.95 else 0

    def is_stated_once(self, place: int) -> bool:
        return self.is_on_first_rows(place) or self.repeats(place) > 0

    def of_orders(self, place: int) -> Float64Array:
        """What each order has in a column that may be its own or its lines', or 0."""
        return np.nan_to_num(self.once(place)) if self.is_stated_once(place) else self.total(self[place])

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

    def seen(self, line: int, *places: int | None) -> str:
        return f"{self.place(line)}: {self.cells(line, *places)}"
