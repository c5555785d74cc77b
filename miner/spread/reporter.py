"""A shard's side of a round."""

from dataclasses import replace
from itertools import chain, islice
from math import ceil
from threading import Event
from time import perf_counter

import numpy as np

from miner.asking.dataset import Dataset
from miner.asking.standing import QueryStores
from miner.asking.stream_miner import StreamMiner
from miner.common.itemsets import Itemsets, Patterns, head
from miner.engine.contract import Deadline, Limit, OutOf, Search
from miner.engine.explain import item_parts
from miner.engine.numbering import Numbering
from miner.engine.selection import empty, names_added, numbers_in, take
from miner.errors import option
from miner.ledger.filters import NO_FILTER
from miner.ledger.item_numbers import ItemNumbers
from miner.native.arrays import Int32Array, Int64Array
from miner.native.threads import thread_count
from miner.query import Budget, Query
from miner.ranking.chance import BINS
from miner.ranking.evidence import LocalCounts, known_to, sums_in
from miner.ranking.goals import make_goal
from miner.spread import gathering, purchases
from miner.spread.common_items import common_items
from miner.spread.messages import (
    Probe,
    ProbeResult,
    ReportRequest,
    RequestedPatterns,
    ShardCounts,
    ShardReport,
)

_BUDGET, _NOTHING = Budget(), np.zeros(0, np.int64)


class Reporter:
    """Keep one for each standing query: then its counts follow the changes. Customers are listed anew."""

    def __init__(self) -> None:
        self._current: _ShardQuery | None = None

    def report(
        self, miner: StreamMiner, request: bytes, budget: Budget = _BUDGET, stop: Event | None = None
    ) -> bytes:
        """What this shard's transactions, as they are now, say to a `Merger`'s request."""
        decoded = ReportRequest.decode(request)
        miner = miner if miner.query == decoded.query else miner.standing(decoded.query)
        with miner.dataset.searching(decoded.query):
            if not self._current or (self._current.dataset, self._current.query) != (
                miner.dataset,
                decoded.query,
            ):
                self._current = _ShardQuery(miner.dataset, decoded.query)
            report = self._current.report(
                decoded, budget, Deadline(perf_counter() + budget.max_seconds, stop)
            )
            names = {*chain(report.names, *(own.names for own in report.transactions))}
            own = report.item_filter
            values = {name: own.values[name] for name in names if name in own.values}
            # With any label at all, a result has a column for them, even if none of its items has one.
            labels = {name: miner.labels[name] for name in miner.labels.keys() & names}
            labels = labels or dict(islice(miner.labels.items(), 1))
        return report._replace(labels=labels, item_filter=replace(own, values=values)).encode()


class _ShardQuery:
    """One query about one shard's history."""

    def __init__(self, dataset: Dataset, query: Query) -> None:
        self.dataset, self.query, self._stores = dataset, query, QueryStores(dataset, query)
        self._shown, self._searched = self._stores.shown, self._stores.searched
        self._in_shown, self._in_searched, self._in_tested = self._stores.counts()
        self._searches: dict[object, Search] = {}
        self._filter = NO_FILTER  # that the probes search under

    def report(self, request: ReportRequest, budget: Budget, deadline: Deadline) -> ShardReport:
        history, failure, names = self.dataset.history, self._stores.catch_up(budget), ItemNumbers()
        names.number(request.asked.names)
        own = self.dataset.item_filter(self.query)
        if (current := replace(request.item_filter, values=own.values)) != self._filter:
            self._filter = current
        counted, common, findings = ShardCounts(*[_NOTHING] * len(ShardCounts._fields)), _NOTHING, []
        sizes = np.zeros((0, BINS), np.int32)
        bought = purchases.ShardPurchases(np.zeros((0, purchases.COLUMNS), np.int64), _NOTHING, _NOTHING)
        try:
            if not failure and self.query.tests_bundles:
                sizes, bought = self._sizes(request.asked, deadline), self._bought(request.asked, deadline)
            if not failure:
                counted = self._count(request, deadline)
                common = self._common(request, counted, names, deadline) if self.query.closed else common
                findings = self._probe_all(request, names, budget, deadline)
        except OutOf:
            seconds = f"{option('max_seconds')} {budget.max_seconds:g}"
            failure = f"a shard's time budget ({seconds}) ran out; raise that limit"
        fits = request.most_entries and self._searched.store.entries <= request.most_entries
        sent = gathering.transactions(history, self.query) if fits and not failure else []
        head = request.serial, failure, history.decimals, history.span
        return ShardReport(*head, names.text, {}, own, counted, common, sizes, bought, findings, sent)

    def _count(self, request: ReportRequest, deadline: Deadline) -> ShardCounts:
        def sums(counts: LocalCounts) -> Int64Array:
            found = sums_in(counts, candidates, request.asked.names, deadline)
            return np.stack([found["utility"], found["support"]])

        stores, candidates = (self._shown.store, self._searched.store), request.asked.candidates
        numbers = numbers_in(stores[0].names, request.asked.names)
        searched = shown = sums(self._in_searched)
        if self.query.compares:
            shown = sums(self._in_shown)
        parts = _NOTHING
        if request.explain:
            itemsets = Itemsets(candidates.start, numbers[candidates.item], *shown)
            parts, done = item_parts(stores[0], itemsets, deadline)
            if done < len(itemsets.utility):
                raise OutOf(Limit.TIME)
        return ShardCounts(
            totals=np.array(
                [[store.transactions, store.gains, store.net, store.entries] for store in stores]
            ),
            item_support=np.append(stores[0].totals["support"], 0)[numbers].astype(np.int64),
            searched=searched,
            shown=shown if self.query.compares else _NOTHING,
            parts=parts,
        )

    def _sizes(self, asked: RequestedPatterns, deadline: Deadline) -> Int32Array:
        store, first = self._in_tested.indexed.store, 1 + len(asked.names)
        patterns, places = known_to(store, asked.sized, asked.names)
        histograms, rows = self._in_tested.sizes(patterns, deadline)
        items = numbers_in(store.names, asked.names)
        sizes = np.zeros((first + len(asked.sized.start) - 1, BINS), np.int32)
        sizes[0], sizes[first + places] = histograms.orders, histograms.patterns[rows]
        sizes[1:first][items >= 0] = histograms.items[items[items >= 0]]
        return sizes

    def _bought(self, asked: RequestedPatterns, deadline: Deadline) -> purchases.ShardPurchases:
        patterns, places = known_to(self._in_tested.indexed.store, asked.bought, asked.names)
        counter, count = self._in_tested.buyer_counter, len(asked.bought.start) - 1
        return purchases.report(counter, patterns, places, count, asked.most_customers, deadline)

    def _common(
        self, request: ReportRequest, counted: ShardCounts, names: ItemNumbers, deadline: Deadline
    ) -> Int64Array:
        store, (start, item) = self._searched.store, request.asked.candidates
        patterns = Patterns(start, numbers_in(store.names, request.asked.names)[item])
        pairs = common_items(store, patterns, np.flatnonzero(counted.searched[1]), deadline)
        if pairs is None:
            raise OutOf(Limit.TIME)
        pairs[1] = names_added(names, store.names.text, pairs[1].astype(np.int32))
        return pairs

    def _probe_all(
        self, request: ReportRequest, names: ItemNumbers, budget: Budget, deadline: Deadline
    ) -> list[ProbeResult]:
        keys = [tuple(probe.skipped) for probe in request.probes]
        engine, findings = self._searched.engine, []
        self._searches = {key: self._searches.get(key) or engine.standing_search() for key in keys}
        (known := Numbering()).number(request.asked.candidates)
        for index, (key, probe) in enumerate(zip(keys, request.probes, strict=True)):
            allowed = deadline.within(deadline.left / 2) if index + 1 < len(keys) else deadline
            unseen, limit, is_filled, found = self._probe(self._searches[key], probe, budget, allowed)
            found = found._replace(
                item=names_added(names, self._searched.store.names.ranked_text, found.item)
            )
            is_new = known.number(found) >= len(request.asked.candidates.start) - 1
            found = take(found, np.flatnonzero(is_new))
            findings.append(ProbeResult(unseen, limit, is_filled, Patterns(*found[:2]), found.utility))
        return findings

    def _probe(
        self, search: Search, probe: Probe, budget: Budget, deadline: Deadline
    ) -> tuple[int, str | None, bool, Itemsets]:
        """Support and closedness are not the shard's to judge."""
        store, threads = self._searched.store, thread_count(self.dataset.history.options.threads)
        threshold = max(1, ceil(probe.share * store.gains))
        query = Query(
            min_utility=0, top_k=probe.depth, min_size=self.query.min_size, max_size=self.query.max_size
        )
        goal = make_goal(query, self._filter, 1, budget, store, threads)
        if not goal:
            return 0, None, False, empty()
        skipped = tuple(store.names.numbers[item] for item in probe.skipped if item in store.names.numbers)
        found = search(goal._replace(threshold=threshold, skipped=skipped, after_overflow=None), deadline)
        itemsets = head(found.itemsets, probe.depth or len(found.itemsets.utility))
        if len(itemsets.utility) == probe.depth:
            return int(itemsets.utility[-1]), None, True, itemsets
        return found.threshold - 1, found.limit.name if found.threshold > threshold else None, False, itemsets
