"""How many orders chance alone would give a pattern, and the tests that a clear pattern passes.

Take an item out of a pattern, and call what is left its remainder. By chance, the orders that hold the
remainder would hold the item as often as other orders of their size do. So all that is needed of a pattern
or a part of it is a histogram: how many orders of each size hold it. These add up over batches and shards.

In a small order, the remainder takes places that the item could have had. Its peers are therefore the orders
with as many items besides the remainder's (Mantel and Haenszel 1959). Where all orders have one size it has
no peers but its own kind, and the plain size says more. Each errs towards chance, so the lower counts.

`screening.py` bounds this estimate from below, and must change with it: else the search would miss bundles.
"""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from miner.common.amounts import MAX_TOTAL
from miner.common.itemsets import Itemsets, Patterns
from miner.native.arrays import Int32Array, Int64Array, Records, UInt8Array, record
from miner.native.jit import inner, kernel
from miner.patterns import FAILED_TESTS

MIN_CLEAR_SUPPORT = 10  # below it, 3 * sqrt(support) is the whole support
SMALL = 16  # items; each size up to this has its own bin, and further bins are each a quarter wider
BINS = 48

CLEAR, SIZE, SUPPORT, CHANCE, CUSTOMERS, TOP_CUSTOMER, PARTS = range(len(FAILED_TESTS))
PENDING = len(FAILED_TESTS)  # in place of a test: shards have yet to report on the pattern's customers

FIGURES = record("customers", expected=np.float64, top_customer_share=np.float64, failed_test=np.uint8)

_EDGES = [*range(SMALL + 1), *(ceil((SMALL + 1) * 1.25**step) for step in range(BINS - SMALL - 1))]
_BIN = (np.searchsorted(_EDGES, np.arange(_EDGES[-1] + 1), "right") - 1).astype(np.uint8)


class Histograms(NamedTuple):
    """Orders by size, in `BINS` bins: all of them, those with each item, and those with each pattern."""

    orders: Int32Array
    items: Int32Array
    patterns: Int32Array


@inner
def bin_of(size: int) -> int:
    return int(_BIN[min(size, len(_BIN) - 1)])


def bins_of(sizes: Int64Array) -> UInt8Array:
    return _BIN.take(sizes, mode="clip")


@inner
def peers_of_item(orders: Int32Array, a: Int32Array, others: int) -> int:
    """How many of the small `orders` have so many items besides one, given those of them that hold it."""
    return int(orders[others] - a[others] + a[others + 1])


@inner
def peers_of_pair(orders: Int32Array, a: Int32Array, b: Int32Array, ab: Int32Array, others: int) -> int:
    """The same besides two items, by inclusion and exclusion."""
    both = ab[others] - 2 * ab[others + 1] + ab[others + 2]
    return int(peers_of_item(orders, a, others) - b[others] + b[others + 1] + both)


@inner
def _expected(orders: Int32Array, remainder: Int32Array, item: Int32Array, among_peers: float) -> float:
    """For one item and its remainder. `among_peers` is the estimate from the small orders' peers."""
    small = large = 0.0
    for size in range(SMALL + 1):
        small += float(remainder[size]) * item[size] / max(orders[size], 1)
    for size in range(SMALL + 1, BINS):
        if remainder[size]:
            large += float(remainder[size]) * item[size] / orders[size]
    return large + min(small, among_peers)


@kernel
def expected_of_pair(orders: Int32Array, a: Int32Array, b: Int32Array, ab: Int32Array) -> float:
    expected = 0.0
    for _ in range(2):
        among_peers = 0.0
        for others in range(1, SMALL):
            peers, holders = peers_of_item(orders, a, others), peers_of_item(b, ab, others)
            among_peers += float(a[others + 1]) * holders / max(peers, 1)
        expected = max(expected, _expected(orders, a, b, among_peers))
        a, b = b, a
    return min(expected, float(min(a.sum(), b.sum())))


Three = tuple[Int32Array, Int32Array, Int32Array]


@kernel
def expected_of_triple(orders: Int32Array, items: Three, remainders: Three, abc: Int32Array) -> float:
    (a, b, c), (bc, ac, ab), expected = items, remainders, 0.0
    for _ in range(3):
        among_peers = 0.0
        for others in range(1, SMALL - 1):
            peers, holders = peers_of_pair(orders, a, b, ab, others), peers_of_pair(c, ac, bc, abc, others)
            among_peers += float(ab[others + 2]) * holders / max(peers, 1)
        expected = max(expected, _expected(orders, ab, c, among_peers))
        a, b, c, bc, ac, ab = b, c, a, ac, ab, bc
    return min(expected, float(min(ab.sum(), ac.sum(), bc.sum())))


@inner
def _expected_of_longer(sizes: Histograms, items: Int32Array, remainders: Int64Array) -> float:
    """Its peers would take a histogram for each of its subsets, so the plain size serves."""
    expected, least = 0.0, np.inf
    for index in range(len(items)):
        remainder = sizes.patterns[remainders[index]]
        expected = max(expected, _expected(sizes.orders, remainder, sizes.items[items[index]], np.inf))
        least = min(least, float(remainder.sum()))
    return min(expected, least)


@inner
def surplus(utility: int, support: int, expected: float) -> int:
    return min(int(max(np.rint(utility * (1 - expected / support)), -float(MAX_TOTAL))), utility)


@inner
def most_expected(support: int) -> float:
    """A pattern with this support is well above chance if chance would give no more than this."""
    return float(support - 3 * np.sqrt(support))


@inner
def chance_test(size: int, support: int, expected: float) -> int:
    """The first test of size, support and chance that a pattern fails, or `CLEAR`."""
    if size < 2:
        return SIZE
    if support < MIN_CLEAR_SUPPORT:
        return SUPPORT
    return CHANCE if expected > most_expected(support) else CLEAR


@inner
def customer_test(customers: int, top: int, gains: int, min_customers: int) -> int:
    """The same for the tests of customers. `top` is the most of the `gains` that one of them gave."""
    if min_customers > 1 and customers < min_customers:
        return CUSTOMERS
    return TOP_CUSTOMER if min_customers > 1 and top > gains - top else CLEAR


@kernel
def _count_remainders(start: Int64Array) -> tuple[int, int]:
    """How many there are, and their items."""
    count = entries = 0
    for pattern in range(len(start) - 1):
        size = start[pattern + 1] - start[pattern]
        count, entries = count + size * (size > 2), entries + size * (size - 1) * (size > 2)
    return count, entries


@kernel
def _leave_one_out(patterns: Patterns, with_whole: bool, target: Patterns) -> None:
    target.start[0] = at = count = 0
    for pattern in range(len(patterns.start) - 1):
        items = patterns.item[patterns.start[pattern] : patterns.start[pattern + 1]]
        for absent in range(-int(with_whole), len(items) * (len(items) > 2)):
            for index in range(len(items)):
                if index != absent:
                    target.item[np.uint64(at)] = items[index]
                    at += 1
            count += 1
            target.start[np.uint64(count)] = at


def remainders(patterns: Patterns | Itemsets, with_whole: bool = False) -> Patterns:
    """For each item of each pattern that has three or more, the pattern without it.

    `with_whole` puts every pattern itself before its remainders.
    """
    start, item = patterns[:2]
    count, entries = _count_remainders(start)
    if with_whole:
        count, entries = count + len(start) - 1, entries + start[-1]
    found = Patterns(np.empty(count + 1, np.int64), np.empty(entries, np.int32))
    _leave_one_out(Patterns(start, item), with_whole, found)
    return found


@kernel
def compare(sizes: Histograms, patterns: Patterns, rows: Int64Array, figures: Records) -> None:
    """Fill in `expected` and the `chance_test`. `sizes` has each pattern and its remainders at `rows`."""
    at, by_item, by_pattern = 0, sizes.items, sizes.patterns
    for pattern in range(len(figures)):
        items = patterns.item[patterns.start[pattern] : patterns.start[pattern + 1]]
        whole, rest = by_pattern[rows[at]], rows[at + 1 : at + 1 + len(items) * (len(items) > 2)]
        support, at = whole.sum(), at + 1 + len(rest)
        if len(items) == 1:
            expected = float(support)
        elif len(items) == 2:
            expected = expected_of_pair(sizes.orders, by_item[items[0]], by_item[items[1]], whole)
        elif len(items) == 3:
            singles = by_item[items[0]], by_item[items[1]], by_item[items[2]]
            pairs = by_pattern[rest[0]], by_pattern[rest[1]], by_pattern[rest[2]]
            expected = expected_of_triple(sizes.orders, singles, pairs, whole)
        else:
            expected = _expected_of_longer(sizes, items, rest)
        figures[pattern].expected = expected
        figures[pattern].failed_test = chance_test(len(items), support, expected)


@kernel
def _fill_surpluses(itemsets: Itemsets, figures: Records, surpluses: Int64Array) -> None:
    for index in range(len(surpluses)):
        surpluses[index] = surplus(itemsets.utility[index], itemsets.support[index], figures[index].expected)


def surpluses(itemsets: Itemsets, figures: Records) -> Int64Array:
    found = np.empty(len(figures), np.int64)
    _fill_surpluses(itemsets, figures, found)
    return found


def measures(figures: Records) -> dict[str, Any]:
    """`FIGURES` as the columns of a result."""
    columns = {name: figures[name].copy() for name in figures.dtype.names}
    return columns | {"clear": figures["failed_test"] == CLEAR}
