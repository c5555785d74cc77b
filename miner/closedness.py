"""Judges whether patterns are closed: whether no other item is in all the transactions that hold them."""

from typing import NamedTuple

import numpy as np

from miner.cover import next_row
from miner.engine import Deadline
from miner.kernel import kernel
from miner.patterns import Itemsets
from miner.rows import Int64Array, UInt8Array
from miner.store import Arena, Store

UNKNOWN, CLOSED, NOT_CLOSED = range(3)

_PATTERNS_AT_ONCE = 512  # between looks at the clock
_FEW_ROWS = 8  # on sparse data, so many rows of a pattern have nothing else in common
_FREQUENT = 64  # a bit set pays for what is in one row of so many


class _Bits(NamedTuple):
    """The live rows of the frequent items, as bit sets of len(cover) words. An item's starts at `at`."""

    at: Int64Array
    word: Int64Array
    cover: Int64Array


@kernel
def _judge_by_rows(
    arena: Arena,
    itemsets: Itemsets,
    chosen: Int64Array,
    frequent: int,
    seen: Int64Array,
    places: Int64Array,
    verdicts: UInt8Array,
) -> None:
    """`seen` counts the rows running that an item has been in. Gives up early on a frequent pattern."""
    for index, pattern in enumerate(chosen):
        items, support = (
            itemsets.item[itemsets.start[pattern] : itemsets.start[pattern + 1]],
            itemsets.support[pattern],
        )
        most = min(support, _FEW_ROWS) if support >= frequent else support
        places[: len(items)] = 0
        first = row = next_row(arena, items, places, 0)
        rows, common = 0, len(items) + 1
        while row >= 0 and common > len(items):
            common = 0
            for item in arena.item[arena.start[row] : arena.start[row + 1]]:
                still = seen[np.uint32(item)] == rows
                seen[np.uint32(item)] += still
                common += still
            rows += 1
            row = next_row(arena, items, places, row + 1) if rows < most else -1
        verdicts[index] = CLOSED if common == len(items) else NOT_CLOSED if rows == support else UNKNOWN
        for item in arena.item[arena.start[first] : arena.start[first + 1]]:
            seen[item] = min(seen[item], 0)


@kernel
def _judge_by_bits(
    arena: Arena, itemsets: Itemsets, chosen: Int64Array, items: Int64Array, bits: _Bits, verdicts: UInt8Array
) -> None:
    """`items` are all that are as frequent as one of the patterns still unknown, and not excluded."""
    cover = bits.cover
    for item in items:
        for row in arena.pool[arena.head[item] : arena.head[item] + arena.totals[item].size]:
            bits.word[bits.at[item] + (row >> 6)] |= np.int64(arena.live[row]) << (row & 63)
    for index, pattern in enumerate(chosen):
        if verdicts[index] != UNKNOWN:
            continue
        cover[:] = -1
        for item in itemsets.item[itemsets.start[pattern] : itemsets.start[pattern + 1]]:
            rows = bits.word[bits.at[item] :]
            for word in range(len(cover)):
                cover[word] &= rows[word]
        common = 0
        for item in items:
            rows, word = bits.word[bits.at[item] :], 0
            while word < len(cover) and not cover[word] & ~rows[word]:
                word += 1
            common += word == len(cover)
        verdicts[index] = (
            CLOSED if common == itemsets.start[pattern + 1] - itemsets.start[pattern] else NOT_CLOSED
        )


def judge(
    store: Store, itemsets: Itemsets, chosen: Int64Array, exclude: tuple[int, ...], deadline: Deadline
) -> UInt8Array | None:
    """A verdict for each chosen pattern, or None if time ran out."""
    seen, places = np.zeros(len(store.names), np.int64), np.empty(len(store.names), np.int64)
    seen[list(exclude)] = -1
    verdicts, words = np.empty(len(chosen), np.uint8), store.row_count // 64 + 1
    for first in range(0, len(chosen), _PATTERNS_AT_ONCE):
        if first and not deadline.left:
            return None
        some, judged = chosen[first : first + _PATTERNS_AT_ONCE], verdicts[first : first + _PATTERNS_AT_ONCE]
        _judge_by_rows(store.arena, itemsets, some, store.row_count // _FREQUENT, seen, places, judged)
        if len(unknown := some[judged == UNKNOWN]):
            items = np.flatnonzero((store.totals["support"] >= itemsets.support[unknown].min()) & (seen == 0))
            bits = _Bits(
                np.empty_like(seen), np.zeros(len(items) * words, np.int64), np.empty(words, np.int64)
            )
            bits.at[items] = np.arange(len(items)) * words
            _judge_by_bits(store.arena, itemsets, some, items, bits, judged)
    return verdicts
