"""Gathers what is known of patterns in one set of orders, and says which of them are clear."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from miner.common.itemsets import Itemsets, Patterns
from miner.common.rows import drop_unused
from miner.engine.contract import Deadline, Limit, OutOf
from miner.engine.numbering import Numbering
from miner.engine.selection import numbers_in, select
from miner.ledger.store import Store
from miner.native.arrays import Int64Array, Records
from miner.native.jit import kernel
from miner.patterns import UNKNOWN_CUSTOMERS
from miner.ranking import chance
from miner.ranking.buyers import BuyerCounter
from miner.ranking.chance import CLEAR, FIGURES, PARTS, PENDING, Histograms, customer_test
from miner.ranking.counts import SUMS, SizeCounter, SumCounter
from miner.ranking.stores import IndexedStore


class PatternCounts(Protocol):
    """Counts of patterns in one store, or in all shards together. Each method may raise `OutOf`."""

    @property
    def indexed(self) -> IndexedStore:
        """Its store numbers the patterns' items."""

    def sums(self, patterns: Patterns, deadline: Deadline) -> Records:
        """Their `SUMS`."""

    def sizes(self, patterns: Patterns, deadline: Deadline) -> tuple[Histograms, Int64Array]:
        """Histograms, and where the patterns are among them."""

    def buyers(self, patterns: Patterns, deadline: Deadline) -> Records:
        """Their `BUYERS`."""


class LocalCounts:
    def __init__(self, indexed: IndexedStore) -> None:
        self.indexed = indexed
        self._sums, self.size_counter = SumCounter(indexed), SizeCounter(indexed)
        self.buyer_counter = BuyerCounter(indexed)

    def sums(self, patterns: Patterns, deadline: Deadline) -> Records:
        return self._sums.of(patterns, deadline)

    def sizes(self, patterns: Patterns, deadline: Deadline) -> tuple[Histograms, Int64Array]:
        numbers = self.size_counter.numbers(patterns, deadline)
        return self.size_counter.histograms, numbers

    def buyers(self, patterns: Patterns, deadline: Deadline) -> Records:
        return self.buyer_counter.of(patterns, deadline)


def known_to(
    store: Store, patterns: Patterns | Itemsets, names: Sequence[str]
) -> tuple[Patterns, Int64Array]:
    """Of patterns whose items index `names`, those that the store can number, and their places."""
    if names is store.names.text or len(patterns.start) == 1:
        return Patterns(*patterns[:2]), np.arange(len(patterns.start) - 1)
    used, places = drop_unused(names, patterns.item)
    item = numbers_in(store.names, used)[places]
    known = np.flatnonzero(np.minimum.reduceat(item, patterns.start[:-1]) >= 0)
    return select(Patterns(patterns.start, item), known), known


def sums_in(
    counts: PatternCounts, patterns: Patterns | Itemsets, names: Sequence[str], deadline: Deadline
) -> Records:
    """The `SUMS` of patterns whose items index `names`."""
    known, places = known_to(counts.indexed.store, patterns, names)
    sums = np.zeros(len(patterns.start) - 1, SUMS)
    sums[places] = counts.sums(known, deadline)
    return sums


def compare(counts: PatternCounts, patterns: Patterns, deadline: Deadline) -> Records:
    """The patterns' `FIGURES`, as far as the test of chance."""
    figures = np.zeros(len(patterns.start) - 1, FIGURES)
    if len(figures):
        histograms, rows = counts.sizes(chance.remainders(patterns, with_whole=True), deadline)
        chance.compare(histograms, patterns, rows, figures)
    return figures


@kernel
def apply_customer_test(buyers: Records, places: Int64Array, min_customers: int, figures: Records) -> None:
    for index, place in enumerate(places):
        own, target = buyers[index], figures[place]
        target.customers = UNKNOWN_CUSTOMERS if own.is_partial else own.customers
        target.top_customer_share = np.nan if own.is_partial else own.top / max(own.gains, 1)
        decides = target.failed_test == CLEAR and min_customers > 1
        if own.is_pending and (decides or not own.is_partial):  # unless it is partial, nothing was reported
            target.failed_test = PENDING
        elif target.failed_test == CLEAR:
            target.failed_test = customer_test(own.customers, own.top, own.gains, min_customers)


class BundleTests:
    """Gives the `FIGURES` of patterns that were found in `searched`, by the orders that `counts` covers."""

    def __init__(self, counts: PatternCounts, searched: IndexedStore, min_customers: int) -> None:
        self._counts, self._searched, self._min_customers = counts, searched, min_customers
        self.max_entries = 0  # items in all the remainders of some patterns

    def chance(self, itemsets: Itemsets, deadline: Deadline) -> Records:
        """Only the tests up to that of chance, which are quick."""
        return self._figures(self._chance, itemsets, deadline)

    def tests(self, itemsets: Itemsets, deadline: Deadline) -> Records:
        """All the tests. Customers are counted only where they decide."""
        return self._figures(self._tests, itemsets, deadline)

    def measures(self, itemsets: Itemsets, deadline: Deadline) -> Records:
        return self._figures(partial(self._tests, is_shown=True), itemsets, deadline)

    def _figures(
        self, find: Callable[[Patterns, Deadline], Records], itemsets: Itemsets, deadline: Deadline
    ) -> Records:
        known, places = known_to(self._counts.indexed.store, itemsets, self._searched.store.names.text)
        if len(places) == len(itemsets.utility):
            return find(known, deadline)
        figures = np.zeros(len(itemsets.utility), FIGURES)  # right for a pattern that no order holds
        figures["failed_test"] = np.where(np.diff(itemsets.start) > 1, chance.SUPPORT, chance.SIZE)
        figures[places] = find(known, deadline)
        return figures

    def _chance(self, patterns: Patterns, deadline: Deadline) -> Records:
        sizes = patterns.start[1:] - patterns.start[:-1]
        if sizes @ (sizes - 1) > self.max_entries:
            raise OutOf(Limit.PATTERNS)
        return compare(self._counts, patterns, deadline)

    def _tests(
        self, patterns: Patterns, deadline: Deadline, is_shown: bool = False, one_chain: bool = False
    ) -> Records:
        """With `one_chain` it tries one remainder at each size, so a failure of `PARTS` proves nothing."""
        figures, sizes = self._chance(patterns, deadline), np.diff(patterns.start)
        failed = figures["failed_test"]
        asked = np.flatnonzero(is_shown | ((failed == CLEAR) & (self._min_customers > 1)))
        longer = (failed == CLEAR) & (sizes > 2)
        if len(asked):
            apply_customer_test(
                self._counts.buyers(select(patterns, asked), deadline), asked, self._min_customers, figures
            )
        longer = np.flatnonzero(longer & ((failed == CLEAR) | (failed == PENDING)))
        # One chain of clear parts is enough, and all the parts of a long pattern are far too many.
        for only_first in True, False:
            if not len(longer):
                break
            verdicts = self._test_parts(select(patterns, longer), deadline, one_chain, only_first)
            is_open = (verdicts == PARTS) & (sizes[longer] > 3) & (only_first and not one_chain)
            is_settled = ~is_open & (verdicts != CLEAR) & (failed[longer] == CLEAR)
            failed[longer[is_settled]], longer = verdicts[is_settled], longer[is_open]
        return figures

    def _test_parts(
        self, patterns: Patterns, deadline: Deadline, only_first: bool, one_chain: bool
    ) -> Int64Array:
        """For each pattern `CLEAR` if a remainder is, or else `PENDING` if one is, or else `PARTS`."""
        remainders, first, parts = chance.remainders(patterns), patterns.start[:-1], Numbering()
        if only_first:
            remainders, first = select(remainders, first), np.arange(len(first))
        numbers = parts.number(remainders)
        failed = self._tests(parts.listed(), deadline, one_chain=one_chain)["failed_test"][numbers]
        has_clear, has_pending = (np.logical_or.reduceat(failed == test, first) for test in (CLEAR, PENDING))
        return np.where(has_clear, CLEAR, np.where(has_pending, PENDING, PARTS))
