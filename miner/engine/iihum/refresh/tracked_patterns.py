"""The tracked patterns, with utility and support kept exact as transactions come and go."""

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.iihum.refresh.trie import Trie, count_gainers, count_rows, forget, link
from miner.engine.result_merge import merge
from miner.engine.result_order import Ranked, rank
from miner.engine.row_blocks import BLOCK, NO_BLOCK, Prefixes, fitted
from miner.engine.selection import by_name, empty, take
from miner.ledger.store import Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array, UInt8Array, grown
from miner.native.threads import cuts, in_parts

_BY_PATTERN = "utility", "support", "gain", "shared", "closedness", "listed"
_MIN_UNCHANGED = 0.8  # with fewer of a result's patterns unchanged, sorting all is quicker than merging
_ROWS_FOR_A_COPY = 16  # counting so many rows into a pattern takes about as long as copying it


class TrackedPatterns:
    """Patterns grouped by the item whose task found them. A forgotten one has no utility or support."""

    def __init__(self, store: Store, threads: int) -> None:
        self._store, self._threads = store, threads
        wide, narrow = np.zeros(0, np.int64), np.zeros(0, np.int32)
        flags = np.zeros(0, np.uint8), np.zeros(0, np.bool_)
        self._trie = Trie(np.zeros(1, np.int64), narrow, wide, wide, wide, narrow, *flags, wide, wide)
        self._blocks = [NO_BLOCK] * threads
        self._depth = 1
        self._stored = self._forgotten = 0
        self._ranks: Int32Array = narrow  # like `path`, but as a result has them: places in `_ranked`
        self._ranked = store.names.ranked
        self._result = Ranked(empty(), wide)

    def __len__(self) -> int:
        return self._stored - self._forgotten

    @property
    def itemsets(self) -> Itemsets:
        trie, count = self._trie, self._stored
        return Itemsets(trie.start[: count + 1], trie.path, trie.utility[:count], trie.support[:count])

    @property
    def closedness(self) -> UInt8Array:
        return self._trie.closedness[: self._stored]

    def count_rows(self, rows: Int64Array, sign: int) -> None:
        """Add the rows to every pattern that they hold, or with a sign of -1 take them away."""
        self._fit_items()
        bounds = cuts(self._stored, self._threads, weight=len(rows) / _ROWS_FOR_A_COPY)

        def count(first: int, last: int) -> None:
            part = bounds.index(first)
            self._blocks[part] = block = fitted(self._blocks[part], self._store)
            prefixes = Prefixes(np.zeros(self._depth, np.int64), np.zeros(self._depth * BLOCK, np.int64))
            count_rows(self._store.arena, rows, sign, self._trie, (first, last), block, prefixes)

        in_parts(count, bounds)

    def count_gainers(self, roots: Int64Array, cutoffs: Int64Array) -> Int64Array:
        """For each root, how many of its patterns have gained its cutoff since they were found."""
        counts = np.zeros_like(roots)
        count_gainers(self._trie, roots, cutoffs, counts)
        return counts

    def replace(self, searched: Int64Array, found: Itemsets, roots: Int64Array) -> None:
        """Forget the patterns of the `searched` items, and track those found, each under its root."""
        self._fit_items()
        self._forgotten += forget(self._trie, searched)
        if self._forgotten > len(self) // 2 + 1024:
            self._compact()
        if len(roots):
            order = np.argsort(roots, kind="stable")
            found = take(found, order)
            ranks = by_name(found, self._store.names, self._threads).item
            self._follow_ranks()
            self._append(found, ranks, roots[order])

    def ranked(self, chosen: BoolArray) -> Itemsets:
        """The chosen patterns as a result. Those that have not changed since the last one need no sorting.

        Merging the others in about halves the refresh of a large sparse result.
        """
        self._follow_ranks()
        listed = self._trie.listed[: self._stored]
        listed &= chosen
        if np.count_nonzero(listed) < _MIN_UNCHANGED * np.count_nonzero(chosen):
            listed[:] = False
        fresh = rank(self.itemsets._replace(item=self._ranks), np.flatnonzero(chosen ^ listed), self._threads)
        self._result = merge(self._result, self._trie.listed, fresh, self._threads) if listed.any() else fresh
        listed[:] = chosen
        return self._result.itemsets

    def _follow_ranks(self) -> None:
        """Newly ranked names move the ranks of others."""
        names = self._store.names
        if names.ranked is not self._ranked:
            moved, self._ranked = names.rank[self._ranked], names.ranked
            used, itemsets = self._ranks[: self._trie.start[self._stored]], self._result.itemsets
            used[:] = moved.take(used)
            self._result = self._result._replace(itemsets=itemsets._replace(item=moved.take(itemsets.item)))

    def _append(self, found: Itemsets, ranks: Int32Array, roots: Int64Array) -> None:
        old, trie = self._stored, self._trie
        new, begin = old + len(roots), int(trie.start[old])
        end = begin + len(ranks)
        columns = {name: grown(getattr(trie, name), new) for name in _BY_PATTERN}
        self._trie = trie = trie._replace(
            start=grown(trie.start, new + 1), path=grown(trie.path, end), **columns
        )
        self._ranks, self._stored = grown(self._ranks, end), new
        trie.start[old : new + 1] = found.start + begin
        trie.path[begin:end], self._ranks[begin:end] = found.item, ranks
        trie.utility[old:new], trie.support[old:new] = found.utility, found.support
        trie.gain[old:new] = trie.closedness[old:new] = trie.listed[old:new] = 0
        self._depth = max(self._depth, link(trie, roots, old) + 1)

    def _compact(self) -> None:
        trie, itemsets = self._trie, self.itemsets
        roots = np.flatnonzero(trie.last)
        counts = trie.last[roots] - trie.first[roots]
        kept = np.arange(len(self)) + np.repeat(trie.last[roots] - counts.cumsum(), counts)
        gain, closedness = trie.gain[kept], trie.closedness[kept]
        paths, ranks = take(itemsets, kept), take(itemsets._replace(item=self._ranks), kept).item
        self._stored = self._forgotten = 0
        trie.listed[:] = False
        self._append(paths, ranks, np.repeat(roots, counts))
        self._trie.gain[: len(kept)], self._trie.closedness[: len(kept)] = gain, closedness

    def _fit_items(self) -> None:
        count, trie = len(self._store.names), self._trie
        if count > len(trie.first):
            self._trie = trie._replace(first=grown(trie.first, count), last=grown(trie.last, count))
