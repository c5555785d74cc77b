"""Finds the candidates for a list of up to three items from a table of all pairs.

A search by utility proves that few patterns are clear only by finding every pattern. But a clear triple holds
a clear pair, and a triple that gains much holds a pair that gains two thirds as much. So few pairs need to be
extended.
"""

from collections.abc import Iterator

import numpy as np

from miner.common.amounts import MAX_TOTAL
from miner.common.itemsets import Patterns
from miner.common.stats import Work
from miner.engine.contract import Deadline, Goal, Limit, OutOf
from miner.engine.numbering import Numbering
from miner.native.arrays import Int32Array, Int64Array
from miner.ranking.chance import CLEAR, MIN_CLEAR_SUPPORT
from miner.ranking.evidence import LocalCounts, compare
from miner.ranking.extensions import Extensions, ItemExtensions
from miner.ranking.screening import screen

_STEP = 0.7  # from one bar to the next
_COMMONEST = 128, 256  # items whose pairs show, at a small part of the cost, whether a shop has many bundles


class PairSearch:
    """Its tables follow the store at a cost that follows the changes."""

    def __init__(self, counts: LocalCounts, work: Work) -> None:
        self._counts, self._work = counts, work
        self.forget()

    def forget(self) -> None:
        indexed = self._counts.indexed
        self.is_exhausted = False  # whether `above_bar` has reached pairs that the tables leave out
        self._pairs = ItemExtensions(indexed)
        self._triples = Extensions(indexed, by_support=True)
        self._gainful_triples = Extensions(indexed, by_support=False)

    def above_chance(self, goal: Goal, most_pairs: float, deadline: Deadline) -> Patterns | None:
        """Patterns that include every clear one, or None if over `most_pairs` pairs may be clear."""
        for table in self._pairs, self._triples, self._gainful_triples:
            table.max_bytes = goal.max_stack_bytes // 2
        builds = self._pairs.builds
        self._pairs.catch_up()
        is_new = self._pairs.builds > builds
        self.is_exhausted &= not is_new
        if is_new and any(len(self._screened(goal, deadline, most)) > most_pairs / 4 for most in _COMMONEST):
            return None
        if len(pairs := self._screened(goal, deadline)) > most_pairs:
            return None
        self._work.full_searches += is_new
        self._work.refreshes += not is_new
        pairs = pairs[compare(self._counts, _flat(pairs), deadline)["failed_test"] == CLEAR]
        if goal.max_size < 3:
            return _flat(pairs)
        chosen = self._triples.numbers(_flat(pairs), deadline)
        triples = screen(self._triples, chosen, *self._counts.sizes(_flat(pairs), deadline))
        triples = triples[goal.marks.admit(_flat(triples))]
        return _distinct(
            pairs, triples[compare(self._counts, _flat(triples), deadline)["failed_test"] == CLEAR]
        )

    def above_bar(
        self, goal: Goal, repeats: Int64Array, deadline: Deadline
    ) -> Iterator[tuple[Patterns, int]]:
        """At falling bars, patterns that include all which earn the bar and whose items have `repeats` left.

        Call `above_chance` first. It ends at the goal's threshold, or where the tables leave out too much or
        do not fit.
        """
        items, totals = self._pairs.patterns.item, self._counts.indexed.store.totals
        numbers, best = np.arange(len(items)), self._pairs.table.runs["best"][: len(items)]
        gains = self._counts.indexed.store.gains
        if self._pairs.floor > MAX_TOTAL - gains:  # the bounds may have passed 64 bits
            return
        most = max(int(best.max()) * 3 // 2, int(totals["gain"].max()) * (goal.min_size == 1))
        bar = max(min(most, gains), goal.threshold) + 1
        while bar > goal.threshold:
            bar, is_free = max(int(bar * _STEP), goal.threshold), repeats > 0
            is_free[goal.excluded] = False
            is_free &= totals["support"] >= goal.min_support
            least, best = bar * 2 // 3 if goal.max_size > 2 else bar, best * is_free[items]
            if least <= self._pairs.floor:
                self.is_exhausted = True
                return
            found = [pairs := _allowed(self._pairs.above_bar(numbers, best, least, is_free), goal)]
            if goal.min_size == 1:
                found.append(np.flatnonzero(totals["gain"] >= bar).astype(np.int32)[:, None])
            if goal.max_size > 2:
                try:
                    found.append(self._gainful_triples.above_bar_of(_flat(pairs), bar, is_free, deadline))
                except OutOf as error:
                    if error.limit is not Limit.MEMORY:
                        raise
                    self.is_exhausted = True
                    return
            yield _distinct(*found), bar

    def _screened(self, goal: Goal, deadline: Deadline, most_items: int | None = None) -> Int32Array:
        items = self._pairs.update(deadline, most_items)
        frequent = np.flatnonzero(self._counts.indexed.store.totals["support"][items] >= MIN_CLEAR_SUPPORT)
        return _allowed(screen(self._pairs, frequent, self._counts.size_counter.histograms, frequent), goal)


def _flat(rows: Int32Array) -> Patterns:
    return Patterns(np.arange(len(rows) + 1) * rows.shape[1], rows.ravel())


def _allowed(pairs: Int32Array, goal: Goal) -> Int32Array:
    return pairs[goal.marks.allow(_flat(pairs))]


def _distinct(*parts: Int32Array) -> Patterns:
    numbering = Numbering()
    for rows in parts:
        numbering.number(_flat(rows))
    return numbering.listed()
