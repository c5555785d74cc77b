"""A shard's side of a round."""

from dataclasses import replace
from itertools import chain
from math import ceil
from threading import Event
from time import perf_counter

import numpy as np

from miner.answer import Answers, Datasets
from miner.itemsets import Itemsets, Patterns, head
from miner.ledger.item_numbers import ItemNumbers
from miner.native.arrays import Int64Array, Records
from miner.native.threads import cores
from miner.query import Budget, Query
from miner.ranking.counts import Counts, Numbering
from miner.ranking.goals import make_goal
from miner.search.contract import Deadline, Search
from miner.search.explain import item_parts
from miner.search.selection import empty, names_added, numbers_in, take
from miner.spread import gathering
from miner.spread.common_items import common_items
from miner.spread.messages import Counted, Finding, Probe, Report, Request
from miner.stream_miner import StreamMiner

_BUDGET, _NOTHING = Budget(), np.zeros(0, np.int64)


class Reporter:
    """Keep one for each standing query: then a report costs what changed since the last."""

    def __init__(self) -> None:
        self._part: _Part | None = None

    def report(
        self, miner: StreamMiner, request: bytes, budget: Budget = _BUDGET, stop: Event | None = None
    ) -> bytes:
        """What this shard's transactions, as they are now, say to a `Merger`'s request."""
        asked = Request.decode(request)
        with miner.searching() as answers:
            if not self._part or (self._part.answers, self._part.query) != (answers, asked.query):
                self._part = _Part(answers, asked.query)
            with answers.searching(asked.query):
                report = self._part.report(asked, budget, Deadline(perf_counter() + budget.max_seconds, stop))
            names = chain(asked.names, *(own.names for own in report.transactions))
            labels = {name: miner.labels[name] for name in miner.labels.keys() & names}
        return report._replace(labels=labels).encode()


class _TooSlow(Exception):
    pass


class _Part:
    """One query about one shard's history."""

    def __init__(self, answers: Answers, query: Query) -> None:
        self.answers, self.query, self._datasets = answers, query, Datasets(answers, query)
        self._shown, self._searched = self._datasets.shown, self._datasets.searched
        self._counts = Counts(self._searched, True), Counts(self._shown, True), Counts(self._shown, False)
        self._searches: dict[object, Search] = {}

    def report(self, request: Request, budget: Budget, deadline: Deadline) -> Report:
        history, failure, names = self.answers.history, self._datasets.catch_up(budget), ItemNumbers()
        names.number(request.names)
        counted, common, findings = Counted(*[_NOTHING] * len(Counted._fields)), _NOTHING, []
        try:
            if not failure:
                counted = self._count(request, deadline)
                common = self._common(request, counted, names, deadline) if self.query.closed else common
                findings = self._probe_all(request, names, budget, deadline)
        except _TooSlow:
            failure = f"a shard's time budget (--max-seconds {budget.max_seconds:g}) ran out; try more time"
        fits = request.most_entries and self._searched.store.entries <= request.most_entries
        sent = gathering.transactions(history, self.query) if fits and not failure else []
        head = request.serial, failure, history.decimals, history.span
        return Report(*head, names.text, {}, counted, common, findings, sent)

    def _count(self, request: Request, deadline: Deadline) -> Counted:
        def sums(counts: Counts, patterns: Patterns, *columns: str) -> Int64Array:
            counts.catch_up()
            found: Records = counts.of_named(patterns, request.names, deadline)
            if found is None:
                raise _TooSlow
            return np.stack([found[column] for column in columns])

        stores, candidates = (self._shown.store, self._searched.store), request.candidates
        numbers = numbers_in(stores[0].names, request.names)
        searched = shown = sums(self._counts[0], candidates, "utility", "support")
        if self.query.compares:
            shown = sums(self._counts[1], candidates, "utility", "support")
        parts = _NOTHING
        if request.explain:
            itemsets = Itemsets(candidates.start, numbers[candidates.item], *shown)
            parts, done = item_parts(stores[0], itemsets, deadline)
            if done < len(itemsets.utility):
                raise _TooSlow
        return Counted(
            totals=np.array(
                [[store.transactions, store.gains, store.net, store.entries] for store in stores]
            ),
            item_support=np.append(stores[0].totals["support"], 0)[numbers].astype(np.int64),
            searched=searched,
            shown=shown if self.query.compares else _NOTHING,
            remainders=sums(self._counts[2], request.remainders, "support", "entries"),
            parts=parts,
        )

    def _common(
        self, request: Request, counted: Counted, names: ItemNumbers, deadline: Deadline
    ) -> Int64Array:
        store, (start, item) = self._searched.store, request.candidates
        patterns = Patterns(start, numbers_in(store.names, request.names)[item])
        pairs = common_items(store, patterns, np.flatnonzero(counted.searched[1]), deadline)
        if pairs is None:
            raise _TooSlow
        pairs[1] = names_added(names, store.names.text, pairs[1].astype(np.int32))
        return pairs

    def _probe_all(
        self, request: Request, names: ItemNumbers, budget: Budget, deadline: Deadline
    ) -> list[Finding]:
        keys = [(*probe.include, None, *probe.exclude) for probe in request.probes]
        engine, findings = self._searched.engine, []
        self._searches = {key: self._searches.get(key) or engine.standing_search() for key in keys}
        (known := Numbering()).number(request.candidates)
        for index, (key, probe) in enumerate(zip(keys, request.probes, strict=True)):
            allowed = deadline.within(deadline.left / 2) if index + 1 < len(keys) else deadline
            unseen, limit, is_filled, found = self._probe(self._searches[key], probe, budget, allowed)
            found = found._replace(
                item=names_added(names, self._searched.store.names.ranked_text, found.item)
            )
            is_new = known.number(Patterns(*found[:2])) >= len(request.candidates.start) - 1
            found = take(found, np.flatnonzero(is_new))
            findings.append(Finding(unseen, limit, is_filled, Patterns(*found[:2]), found.utility))
        return findings

    def _probe(
        self, search: Search, probe: Probe, budget: Budget, deadline: Deadline
    ) -> tuple[int, str | None, bool, Itemsets]:
        """Support and closedness are not the shard's to judge."""
        store, threads = self._searched.store, self.answers.history.options.threads or cores()
        threshold = max(1, ceil(probe.share * store.gains))
        sizes = self.query.min_size, self.query.max_size
        query = Query(
            min_utility=0, top_k=probe.depth, min_size=sizes[0], max_size=sizes[1], include=probe.include
        )
        goal = make_goal(replace(query, exclude=probe.exclude), 1, budget, store, threads)
        if not goal:
            return 0, None, False, empty()
        found = search(goal._replace(threshold=threshold, after_overflow=None), deadline)
        itemsets = head(found.itemsets, probe.depth or len(found.itemsets.utility))
        if len(itemsets.utility) == probe.depth:
            return int(itemsets.utility[-1]), None, True, itemsets
        return found.threshold - 1, found.limit.name if found.threshold > threshold else None, False, itemsets
