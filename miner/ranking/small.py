"""Answers the usual queries about a few hundred transactions without building any lists.

With thousands of small streams, setting up a store and an engine for each costs ten times what searching it
does. Short patterns of so few transactions can simply all be counted, with a bit for each transaction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from miner.amounts import to_amount
from miner.itemsets import Itemsets
from miner.native.arrays import Int32Array, Int64Array, Records, grown
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits, lowest_bit
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.ranking.chance import compare
from miner.ranking.counting import SUMS
from miner.ranking.walk import UNLIMITED, walk
from miner.rows import Rows
from miner.search.contract import ANY_SIZE, SHORT
from miner.search.result_order import rank
from miner.search.selection import empty, take
from miner.window import Span

MAX_ROWS = 512
_MAX_CELLS, _MAX_PATTERNS = 2**20, 20_000  # items times rows; past either, the lists are the better way


class _Table(NamedTuple):
    """The frequent items, in the order of their names. Item 0 is in every row, and earns nothing."""

    bits: Int64Array  # by item and word: the rows that hold it
    utility: Int64Array  # by item and row; set only where the bit is
    sizes: Int64Array  # by row


def serves(query: Query) -> bool:
    is_plain = not (query.include or query.include_any or query.closed or query.since or query.until)
    return is_plain and query.rank in ("surplus", "utility") and (query.max_size or ANY_SIZE) <= SHORT


@kernel
def _list_frequent(
    rows: Rows, chosen: Int64Array, min_support: int, counts: Int32Array, frequent: Int32Array
) -> tuple[int, int, int, int]:
    """Returns how many items are frequent, and the rows' entries, gains and net. Leaves `counts` zero."""
    found = entries = gains = net = 0
    for row in chosen:
        for entry in range(rows.start[row], rows.start[row + 1]):
            item, utility = rows.item[entry], rows.utility[entry]
            counts[item] += 1
            frequent[found] = item
            found += counts[item] == min_support
            entries, gains, net = entries + 1, gains + max(utility, 0), net + utility
    for row in chosen:
        for item in rows.item[rows.start[row] : rows.start[row + 1]]:
            counts[item] = 0
    return found, entries, gains, net


@inner
def _emit(
    table: _Table, items: tuple[int, int, int], least: tuple[int, int], found: Itemsets, count: int
) -> int:
    """Append the pattern, whose unused places are 0, if it has the least support and utility."""
    (a, b, c), utility, support = items, 0, 0
    for word in range(table.bits.shape[1]):
        bits = table.bits[a, word] & table.bits[b, word] & table.bits[c, word]
        while bits:
            row = 64 * word + lowest_bit(bits)
            utility += table.utility[a, row] + table.utility[b, row] + table.utility[c, row]
            support, bits = support + 1, bits & (bits - 1)
    if support < least[0] or utility < least[1] or count == len(found.utility):
        return count
    at = found.start[count]
    found.item[at], found.item[at + 1], found.item[at + 2] = a - 1, b - 1, c - 1
    found.start[count + 1] = at + 1 + (b > 0) + (c > 0)
    found.utility[count], found.support[count] = utility, support
    return count + 1


@kernel
def _enumerate(
    rows: Rows,
    chosen: Int64Array,
    place: Int32Array,
    table: _Table,
    sizes: tuple[int, int],
    least: tuple[int, int],
    scratch: Int64Array,
    found: Itemsets,
) -> int:
    """Fill the table, and find every pattern until `found` is full. `place` is 0 for an infrequent item."""
    supports, shared, partners, count = scratch[0], scratch[1], scratch[2], 0
    for index, row in enumerate(chosen):
        table.sizes[index] = rows.start[row + 1] - rows.start[row]
        for entry in range(rows.start[row], rows.start[row + 1]):
            a = place[rows.item[entry]]
            table.bits[a, index >> 6] |= 1 << (index & 63)
            table.utility[a, index] = rows.utility[entry]
            supports[a] += 1
        table.bits[0, index >> 6] |= 1 << (index & 63)
        table.utility[0, index] = 0
    for a in range(1, len(supports)):
        for word in range(table.bits.shape[1]):
            bits = table.bits[a, word]
            while bits:
                row, bits = chosen[64 * word + lowest_bit(bits)], bits & (bits - 1)
                for item in rows.item[rows.start[row] : rows.start[row + 1]]:
                    shared[np.uint32(place[np.uint32(item)])] += 1
        ends = 1  # partners[0] stays 0, for a pattern's unused places
        for b in range(a + 1, len(supports)):
            partners[ends] = b
            ends += shared[b] >= least[0]
            shared[b] = 0
        for second in range(ends if sizes[1] > 1 and count < len(found.utility) else 1):
            for third in range(second, ends if second and sizes[1] > 2 else second + 1):
                if 1 + (second > 0) + (third > second) >= sizes[0]:
                    items = a, partners[second], partners[third] if third > second else 0
                    count = _emit(table, items, least, found, count)
    return count


@kernel
def _count_remainders(table: _Table, itemsets: Itemsets, sums: Records) -> None:
    for pattern in range(len(itemsets.utility)):
        begin, end = itemsets.start[pattern], itemsets.start[pattern + 1]
        for absent in range(begin, end):
            for word in range(table.bits.shape[1]):
                bits = table.bits[0, word]
                for entry in range(begin, end):
                    bits &= table.bits[0 if entry == absent else itemsets.item[entry] + 1, word]
                sums[absent].support += count_bits(bits)
                while bits:
                    sums[absent].entries += table.sizes[64 * word + lowest_bit(bits)]
                    bits &= bits - 1


class SmallMiner:
    """Holds only scratch memory, so one serves every stream. Calls must take turns."""

    def __init__(self) -> None:
        self._by_item: Int32Array | None = None  # all zero
        self._cells = np.zeros(0, np.int64)
        self._found = empty(_MAX_PATTERNS, SHORT * _MAX_PATTERNS)

    def answer(
        self,
        rows: Rows,
        chosen: Int64Array,
        names: Sequence[str],
        query: Query,
        budget: Budget,
        decimals: int,
        span: Span | None,
    ) -> PatternSet | None:
        """The complete result for the chosen rows of a query that it `serves`, or None if that is large."""
        # It is put back when it is zero again, so an interrupt does no harm.
        by_item, self._by_item = self._by_item, None
        by_item = np.zeros(2 * len(names), np.int32) if by_item is None else grown(by_item, len(names))
        min_support, numbers = query.least_support(len(chosen)), np.empty(len(names) + 1, np.int32)
        count, entries, gains, net = _list_frequent(rows, chosen, min_support, by_item, numbers)
        if (count + 1) * len(chosen) > _MAX_CELLS:
            return None
        frequent = sorted(numbers[:count].tolist(), key=names.__getitem__)
        if query.exclude:
            frequent = [item for item in frequent if names[item] not in query.exclude]
        numbers, height = np.array(frequent, np.int64), len(frequent) + 1
        self._cells = grown(self._cells, height * len(chosen))
        table = _Table(
            np.zeros((height, len(chosen) // 64 + 1), np.int64),
            self._cells[: height * len(chosen)].reshape(height, len(chosen)),
            np.empty_like(chosen),
        )
        threshold, scratch = query.threshold(gains, decimals), np.zeros((3, height), np.int64)
        sizes, least = (
            (query.min_size or 1, query.max_size or SHORT),
            (min_support, min(threshold, gains + 1)),
        )
        by_item[numbers] = np.arange(1, height)
        count = _enumerate(rows, chosen, by_item, table, sizes, least, scratch, self._found)
        by_item[numbers], self._by_item = 0, by_item
        if count == _MAX_PATTERNS or count > budget.max_patterns:
            return None
        itemsets, supports = rank(self._found, np.arange(count), 1).itemsets, scratch[0, 1:]
        order, measures = np.arange(count), {}
        if query.rank == "surplus":
            sums = np.zeros(len(itemsets.item), SUMS)
            _count_remainders(table, itemsets, sums)
            chance = compare(itemsets, sums, supports.take(itemsets.item), entries)
            order, measures = (
                np.where(chance.clear, -chance.surplus, 1).argsort(kind="stable"),
                chance._asdict(),
            )
        listed = np.empty(min(query.top_k or count, count), np.int64)
        order = order[
            listed[: walk(itemsets, order, np.full(height, query.max_repeats or UNLIMITED), listed)]
        ]
        if query.rank == "utility" and len(order) == query.top_k:
            threshold = int(itemsets.utility[order[-1]])
        return PatternSet(
            itemsets=take(itemsets, order),
            names=list(map(names.__getitem__, frequent)),
            item_support=supports,
            decimals=decimals,
            query=query,
            min_utility=to_amount(threshold, decimals),
            reason=None,
            transactions=len(chosen),
            total_utility=to_amount(net, decimals),
            window=span,
            **{name: column[order] for name, column in measures.items()},
        )
