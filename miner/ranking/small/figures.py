"""Counts what the tests of a clear bundle need for one pattern, from its items' columns."""

from typing import NamedTuple, Self

import numpy as np

from miner.common.rows import Rows
from miner.native.arrays import Int32Array, Int64Array, Records, record
from miner.native.jit import kernel
from miner.ranking import chance
from miner.ranking.chance import BINS, CLEAR, PARTS, bin_of, chance_test, customer_test
from miner.ranking.small.projection import Projection

_STEPS = 200  # that testing a pattern takes whatever its rows

# `customer` is a row that stands for all of one customer's, and adds up their `orders` and what was `given`.
# `held` has a bit for each item of the pattern that the row holds. All but the first two are left at zero.
_ORDER = record("bin customer held gain orders given")


class OrderTable(NamedTuple):
    rows: Records
    sizes: Int32Array  # a histogram for each subset of the pattern, by its bits; the first is of all orders

    @classmethod
    def of(cls, rows: Rows, chosen: Int64Array, customers: Int64Array) -> Self:
        orders = cls(np.zeros(len(chosen), _ORDER), np.zeros((8, BINS), np.int32))
        _prepare(rows, chosen, customers, customers.argsort(), orders)
        return orders


@kernel
def _prepare(
    rows: Rows, chosen: Int64Array, customers: Int64Array, by_customer: Int64Array, orders: OrderTable
) -> None:
    first = 0
    for index, place in enumerate(by_customer):
        if not (index and customers[place] and customers[place] == customers[first]):
            first = place
        row = orders.rows[place]
        row.bin, row.customer = bin_of(rows.start[chosen[place] + 1] - rows.start[chosen[place]]), first
        orders.sizes[0, row.bin] += 1


@kernel
def _test(
    source: Projection, orders: OrderTable, items: tuple[int, int, int], least: int, figures: Records
) -> None:
    """Every test but that of the parts. Items that the pattern lacks are 0, and come last."""
    sizes, size = orders.sizes, 1 + (items[1] > 0) + (items[2] > 0)
    whole, customers, gains, top = (1 << size) - 1, 0, 0, 0
    sizes[1 : whole + 1] = 0
    for place in range(size):
        for slot in range(source.items[items[place]].begin, source.items[items[place]].end):
            row = orders.rows[source.column_row[slot]]
            for earlier in range(1 << place):
                sizes[earlier | 1 << place, row.bin] += row.held & earlier == earlier
            row.held, row.gain = row.held | 1 << place, row.gain + max(source.column_utility[slot], 0)
            if row.held == whole:
                customer = orders.rows[row.customer]
                customers += customer.orders == 0
                customer.orders, customer.given = customer.orders + 1, customer.given + row.gain
                gains, top = gains + row.gain, max(top, customer.given)
    for item in items:
        for place in source.column_row[source.items[item].begin : source.items[item].end * (item > 0)]:
            row, customer = orders.rows[place], orders.rows[orders.rows[place].customer]
            row.held = row.gain = customer.orders = customer.given = 0
    support = sizes[whole].sum()
    if size == 3:
        singles, pairs = (sizes[1], sizes[2], sizes[4]), (sizes[6], sizes[5], sizes[3])
        figures.expected = chance.expected_of_triple(sizes[0], singles, pairs, sizes[7])
    else:
        figures.expected = (
            chance.expected_of_pair(sizes[0], sizes[1], sizes[2], sizes[3]) if size == 2 else support
        )
    figures.customers, figures.top_customer_share = customers, top / max(gains, 1)
    figures.failed_test = chance_test(size, support, figures.expected) or customer_test(
        customers, top, gains, least
    )


@kernel
def fill_figures(
    source: Projection, orders: OrderTable, pattern: Records, min_customers: int, figures: Records
) -> int:
    """The `FIGURES` of a `CANDIDATE`. Returns the steps that they took."""
    a, b, c, none = pattern.a, pattern.b, pattern.c, int(np.intp(0))
    _test(source, orders, (a, b, c), min_customers, figures)
    if c and figures.failed_test == CLEAR:
        expected, customers, share = figures.expected, figures.customers, figures.top_customer_share
        has_clear = False
        for pair in (a, b, none), (a, c, none), (b, c, none):
            if not has_clear:
                _test(source, orders, pair, min_customers, figures)
                has_clear = figures.failed_test == CLEAR
        figures.expected, figures.customers, figures.top_customer_share = expected, customers, share
        figures.failed_test = CLEAR if has_clear else PARTS
    return int(_STEPS + source.items[a].support + source.items[b].support + source.items[c].support)
