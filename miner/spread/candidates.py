"""The patterns that every shard counts, and their totals in the latest round."""

from collections.abc import Sequence

import numpy as np

from miner.common.itemsets import Itemsets, Patterns
from miner.common.rows import drop_unused
from miner.engine.contract import Deadline, Limit, OutOf
from miner.engine.numbering import Numbering
from miner.engine.selection import empty, names_added, select, take
from miner.ledger.filters import ItemFilter
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.store import Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, grown
from miner.query import Query
from miner.ranking.buyers import BUYERS
from miner.ranking.chance import BINS, Histograms, remainders
from miner.ranking.counts import SUMS
from miner.ranking.stores import IndexedStore
from miner.spread import purchases
from miner.spread.messages import RequestedPatterns, ShardCounts, ShardReport

FIRST_CUSTOMERS = 500  # of a pattern, that a shard lists at least
_SPARE = 500  # patterns whose customers may be asked for beyond twice those in use


class MergedTotals(Store):
    """A store without rows: the totals of all shards, and the supports of the candidates' items."""

    def __init__(self, names: ItemNumbers) -> None:
        super().__init__()
        self.names = names

    def set(self, totals: Sequence[int], supports: Int64Array) -> None:
        self.transactions, self._sums[:3] = totals[0], totals[1:]
        self.arena = self.arena._replace(totals=supports.view([("support", np.int64)]))


class ReportedCounts:
    """Gives the counts that the shards reported. What they were not asked, they are in the next round."""

    def __init__(self, indexed: IndexedStore, candidates: "Candidates") -> None:
        self.indexed, self._candidates = indexed, candidates

    def sums(self, patterns: Patterns, deadline: Deadline) -> Records:
        """In the window alone. The patterns must be candidates."""
        numbers = self._candidates.numbering.number(patterns)
        sums = np.zeros(len(numbers), SUMS)
        if len(sums):  # there is none if the round failed
            sums["utility"], sums["support"] = self._candidates.counted.shown[:, numbers]
        return sums

    def sizes(self, patterns: Patterns, deadline: Deadline) -> tuple[Histograms, Int64Array]:
        numbers, histograms = self._candidates.sized.number(patterns), self._candidates.histograms
        if (numbers >= len(histograms.patterns)).any():
            self._candidates.has_questions = True
            raise OutOf(Limit.TIME)
        return histograms, numbers

    def buyers(self, patterns: Patterns, deadline: Deadline) -> Records:
        return self._candidates.buyers_of(patterns)


class Candidates:
    """Items are numbered by `names`, and within a candidate they are in the order of their names."""

    def __init__(self, query: Query) -> None:
        self._query, self.names = query, ItemNumbers()
        self.numbering, self.sized, self._bought = Numbering(), Numbering(), Numbering()
        self._most_customers = max(FIRST_CUSTOMERS, query.least_customers)
        self._asked: Int32Array = np.zeros(0, np.int32)  # the items of the latest request
        # These are of the latest round.
        self.itemsets = empty()
        self.counted: ShardCounts
        self.utilities: Int64Array  # by shard and candidate
        self.is_closed: BoolArray
        self.histograms: Histograms
        self._buyers: Records
        self._is_needed: BoolArray = np.zeros(0, np.bool_)  # for each of `_bought`
        self.has_questions = self._needs_more_customers = False

    def __len__(self) -> int:
        return self.numbering.count

    def add(self, itemsets: Itemsets) -> None:
        self.numbering.number(itemsets)
        if self._query.tests_bundles:
            self.sized.number(itemsets)
            self.sized.number(remainders(itemsets))

    def keep(self, wanted: BoolArray) -> None:
        """Of those that the latest round counted."""
        self.numbering, self.sized = Numbering(), Numbering()
        self.add(take(self.itemsets, np.flatnonzero(wanted)))

    def buyers_of(self, patterns: Patterns) -> Records:
        numbers = self._bought.number(patterns)
        is_known, buyers = numbers < len(self._buyers), np.zeros(len(numbers), BUYERS)
        buyers["is_pending"], buyers[is_known] = True, self._buyers[numbers[is_known]]
        self._is_needed = grown(self._is_needed, self._bought.count)
        self._is_needed[numbers] = True
        self._needs_more_customers |= bool(buyers["is_pending"][is_known].any())
        self.has_questions |= bool(buyers["is_pending"].any())
        return buyers

    def finish(self, is_complete: bool) -> None:
        """Settle whose customers the next round asks for."""
        self._most_customers *= 4 if self._needs_more_customers else 1
        if is_complete and self._bought.count > 2 * np.count_nonzero(self._is_needed) + _SPARE:
            needed, self._bought = select(self._bought.listed(), np.flatnonzero(self._is_needed)), Numbering()
            self._bought.number(needed)

    def to_ask(self) -> RequestedPatterns:
        lists = [numbering.listed() for numbering in (self.numbering, self.sized, self._bought)]
        asked, item = drop_unused(range(len(self.names)), np.concatenate([own.item for own in lists]))
        self._asked = np.array(asked, np.int32)
        items = np.split(item, np.cumsum([len(own.item) for own in lists[:-1]]))
        candidates, sized, bought = (
            Patterns(own.start, item) for own, item in zip(lists, items, strict=True)
        )
        return RequestedPatterns(
            list(map(self.names.text.__getitem__, asked)), self._most_customers, candidates, sized, bought
        )

    def count(self, reports: Sequence[ShardReport], item_filter: ItemFilter) -> None:
        self.counted = ShardCounts._make(map(sum, zip(*(report.counted for report in reports), strict=True)))
        self.utilities = np.stack([report.counted.searched[0] for report in reports])
        self.itemsets = Itemsets(*self.numbering.listed(), *self.counted.searched)
        self.is_closed = (
            self._closed(reports, item_filter) if self._query.closed else np.ones(len(self), np.bool_)
        )
        self.has_questions = self._needs_more_customers = self._is_needed[:] = False
        if self._query.tests_bundles:
            sizes = sum(report.sizes for report in reports)
            items = np.zeros((len(self.names), BINS), np.int32)
            assert isinstance(sizes, np.ndarray)
            items[self._asked] = sizes[1 : 1 + len(self._asked)]
            self.histograms = Histograms(sizes[0], items, sizes[1 + len(self._asked) :])
            self._buyers = purchases.merge([report.bought for report in reports])

    def item_supports(self) -> Int64Array:
        supports = np.zeros(len(self.names), np.int64)
        supports[self._asked] = self.counted.item_support
        return supports

    def parts_of(self, itemsets: Itemsets) -> Int64Array:
        first = self.itemsets.start[self.numbering.number(itemsets)]
        shifts = (first - itemsets.start[:-1]).repeat(np.diff(itemsets.start))
        parts: Int64Array = self.counted.parts[np.arange(len(shifts)) + shifts]
        return parts

    def _closed(self, reports: Sequence[ShardReport], item_filter: ItemFilter) -> BoolArray:
        """A candidate is closed if no item that may join it is common to it in every shard that holds it."""
        pairs = [
            report.common[0] << 32 | names_added(self.names, report.names, report.common[1].astype(np.int32))
            for report in reports
        ]
        keys, shards = np.unique(np.concatenate(pairs), return_counts=True)
        holders = np.count_nonzero([report.counted.searched[1] for report in reports], axis=0)
        keys = keys[shards == holders[keys >> 32]]
        owner, item, own = keys >> 32, (keys & 0xFFFFFFFF).astype(np.int32), self.numbering.listed()
        marks, sizes = item_filter.marks(self.names), np.diff(own.start)
        owners = np.arange(len(self)).repeat(sizes)
        may_join = ~np.isin(keys, owners << 32 | own.item) & marks.allow(
            Patterns(np.arange(len(item) + 1), item)
        )
        if marks.is_across:
            value = marks.value[item]
            may_join &= (value == 0) | ~np.isin(owner << 32 | value, owners << 32 | marks.value[own.item])
        is_closed: BoolArray = np.bincount(owner[may_join], minlength=len(self)) == 0
        return is_closed
