"""The tracked patterns, with utility and support kept exact as transactions come and go."""

from typing import NamedTuple

import numpy as np

from miner.itemsets import sort_items, take
from miner.kernel import inner, kernel
from miner.machine import LANES, add, count_bits, load, lowest_bit, only, repeat, store, total
from miner.patterns import Itemsets
from miner.rows import Int32Array, Int64Array, UInt8Array, grown
from miner.store import Arena, Store

UNKNOWN, CLOSED, NOT_CLOSED = range(3)
_BLOCK = 64  # rows counted at once: one bit each


class Trie(NamedTuple):
    """Item i's patterns are first[i]:last[i]. `path` has their items in the order of the search, so each
    has a prefix, `shared` items long, in common with the one before: a trie without pointers.
    """

    start: Int64Array
    path: Int32Array
    utility: Int64Array
    support: Int64Array
    gain: Int64Array  # from the rows added since the pattern was found
    shared: Int32Array
    closedness: UInt8Array
    first: Int64Array
    last: Int64Array


class _Block(NamedTuple):
    """Up to 64 rows by column: an item's rows as bits, and its utilities from `cell` on."""

    bits: Int64Array
    cell: Int64Array
    items: Int32Array
    utility: Int64Array
    prefix_bits: Int64Array
    prefix_utility: Int64Array


@kernel
def _link(trie: Trie, roots: Int64Array, first: int) -> int:
    """Index the patterns from `first` on, which come grouped by root. Returns the longest one's size."""
    longest = 0
    for index, root in enumerate(roots):
        pattern, shared = first + index, 0
        begin, size = trie.start[pattern], trie.start[pattern + 1] - trie.start[pattern]
        if index and roots[index - 1] == root:
            previous = trie.start[pattern - 1]
            while shared < min(size - 1, begin - previous):
                if trie.path[begin + shared] != trie.path[previous + shared]:
                    break
                shared += 1
        else:
            trie.first[root] = pattern
        trie.shared[pattern], trie.last[root], longest = shared, pattern + 1, max(longest, size)
    return longest


@kernel
def _forget(trie: Trie, roots: Int64Array) -> int:
    count = 0
    for root in roots:
        for pattern in range(trie.first[root], trie.last[root]):
            trie.utility[pattern] = trie.support[pattern] = 0
            count += 1
        trie.first[root] = trie.last[root] = 0
    return count


@kernel
def _count_gainers(trie: Trie, roots: Int64Array, levels: Int64Array, counts: Int64Array) -> None:
    for index, root in enumerate(roots):
        for gain in trie.gain[trie.first[root] : trie.last[root]]:
            counts[index] += gain >= levels[index]


@inner
def _walk(trie: Trie, block: _Block, root: int, sign: int) -> None:
    held = 0  # how many items of the last pattern some row of the block holds
    for pattern in range(np.uint64(trie.first[root]), np.uint64(trie.last[root])):
        if trie.shared[pattern] > held:
            continue
        held = trie.shared[pattern]
        bits, earned = block.prefix_bits[np.uint64(held)], repeat(0)
        for entry in range(trie.start[pattern] + held, trie.start[pattern + np.uint64(1)]):
            item = np.uint32(trie.path[np.uint64(entry)])
            bits &= block.bits[item]
            if not bits:
                break
            held += 1
            block.prefix_bits[np.uint64(held)], left, earned = bits, bits, repeat(0)
            while left:
                lane = lowest_bit(left) & -LANES
                sums = load(block.prefix_utility, (held - 1) * _BLOCK + lane)
                sums = add(sums, load(block.utility, block.cell[item] + lane))
                store(block.prefix_utility, held * _BLOCK + lane, sums)
                earned = add(earned, only(sums, bits >> lane))
                left &= ~(0xFF << lane)
        if bits:
            utility = total(earned)
            trie.utility[pattern] += sign * utility
            trie.support[pattern] += sign * count_bits(bits)
            trie.gain[pattern] += utility if sign > 0 else 0
            # More rows can only make a pattern closed, and fewer rows can only undo that.
            if trie.closedness[pattern] == (NOT_CLOSED if sign > 0 else CLOSED):
                trie.closedness[pattern] = UNKNOWN


@kernel
def _count_rows(arena: Arena, rows: Int64Array, sign: int, trie: Trie, block: _Block) -> None:
    block.prefix_bits[0] = -1
    for first in range(0, len(rows), _BLOCK):
        count = 0
        for bit, row in enumerate(rows[first : first + _BLOCK]):
            for entry in range(arena.start[row], arena.start[row + 1]):
                item = arena.item[entry]
                if not block.bits[item]:
                    block.items[count], block.cell[item] = item, count * _BLOCK
                    count += 1
                block.bits[item] |= 1 << bit
                block.utility[block.cell[item] + bit] = arena.utility[entry]
        for item in block.items[:count]:
            _walk(trie, block, item, sign)
        for item in block.items[:count]:
            block.bits[item] = 0


class Tracked:
    """Patterns grouped by the item whose task found them. A forgotten one has no utility or support."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._item: Int32Array = np.zeros(0, np.int32)  # like `path`, but sorted by name
        wide, narrow = np.zeros(0, np.int64), np.zeros(0, np.int32)
        start, closedness = np.zeros(1, np.int64), np.zeros(0, np.uint8)
        self._trie = Trie(start, narrow, wide, wide, wide, narrow, closedness, wide, wide)
        self._block = _Block(wide, wide, narrow, wide, np.zeros(1, np.int64), np.zeros(_BLOCK, np.int64))
        self._stored = self._forgotten = 0

    def __len__(self) -> int:
        return self._stored - self._forgotten

    @property
    def itemsets(self) -> Itemsets:
        trie, count = self._trie, self._stored
        return Itemsets(trie.start[: count + 1], self._item, trie.utility[:count], trie.support[:count])

    @property
    def closedness(self) -> UInt8Array:
        return self._trie.closedness

    def count_rows(self, rows: Int64Array, sign: int) -> None:
        """Add the rows to every pattern that they hold, or with a sign of -1 take them away."""
        self._fit_items()
        start, block = self._store.arena.start, self._block
        columns = min(len(self._store.names), _BLOCK * int((start[rows + 1] - start[rows]).max()))
        self._block = block._replace(utility=grown(block.utility, columns * _BLOCK))
        _count_rows(self._store.arena, rows, sign, self._trie, self._block)

    def count_gainers(self, roots: Int64Array, levels: Int64Array) -> Int64Array:
        """For each root, how many of its patterns have gained its level since they were found."""
        counts = np.zeros_like(roots)
        _count_gainers(self._trie, roots, levels, counts)
        return counts

    def replace(self, searched: Int64Array, found: Itemsets, roots: Int64Array) -> None:
        """Forget the patterns of the `searched` items, and track those found, each under its root."""
        self._fit_items()
        self._forgotten += _forget(self._trie, searched)
        if self._forgotten > len(self) // 2 + 1024:
            self._compact()
        if len(roots):
            order = np.argsort(roots, kind="stable")
            found = take(found, order)
            self._append(found, sort_items(found, self._store.names).item, roots[order])

    def _append(self, found: Itemsets, by_name: Int32Array, roots: Int64Array) -> None:
        old, trie = self._stored, self._trie
        new, begin = old + len(roots), int(trie.start[old])
        end = begin + len(by_name)
        self._trie = trie = Trie(
            grown(trie.start, new + 1),
            grown(trie.path, end),
            grown(trie.utility, new),
            grown(trie.support, new),
            grown(trie.gain, new),
            grown(trie.shared, new),
            grown(trie.closedness, new),
            trie.first,
            trie.last,
        )
        self._item, self._stored = grown(self._item, end), new
        trie.start[old : new + 1] = found.start + begin
        trie.path[begin:end], self._item[begin:end] = found.item, by_name
        trie.utility[old:new], trie.support[old:new] = found.utility, found.support
        trie.gain[old:new], trie.closedness[old:new] = 0, UNKNOWN
        depth, block = _link(trie, roots, old) + 1, self._block
        self._block = block._replace(
            prefix_bits=grown(block.prefix_bits, depth),
            prefix_utility=grown(block.prefix_utility, depth * _BLOCK),
        )

    def _compact(self) -> None:
        trie, by_name = self._trie, self.itemsets
        roots = np.flatnonzero(trie.last)
        counts = trie.last[roots] - trie.first[roots]
        kept = np.arange(len(self)) + np.repeat(trie.last[roots] - counts.cumsum(), counts)
        gain, closedness = trie.gain[kept], trie.closedness[kept]
        paths, item = take(by_name._replace(item=trie.path), kept), take(by_name, kept).item
        self._stored = self._forgotten = 0
        self._append(paths, item, np.repeat(roots, counts))
        self._trie.gain[: len(kept)], self._trie.closedness[: len(kept)] = gain, closedness

    def _fit_items(self) -> None:
        count, trie, block = len(self._store.names), self._trie, self._block
        if count > len(trie.first):
            self._trie = trie._replace(first=grown(trie.first, count), last=grown(trie.last, count))
            self._block = block._replace(
                bits=grown(block.bits, count), cell=grown(block.cell, count), items=grown(block.items, count)
            )
