"""The asker's side of the rounds."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from threading import Event
from typing import Any

from miner.asking.standing import StandingQuery
from miner.common.amounts import MAX_TOTAL
from miner.common.itemsets import Itemsets
from miner.engine.contract import Deadline, Found, Goal, Limit, Search
from miner.engine.selection import by_number, empty
from miner.errors import BadInput, BadSetting, option
from miner.ledger.filters import ItemFilter, Match, MatchKind, merged
from miner.ledger.store import Store
from miner.native.arrays import Int64Array
from miner.patterns import PatternSet
from miner.query import Budget, BundleQuery, Query, RulesQuery
from miner.ranking.goals import make_goal
from miner.ranking.ranker import Ranker, Sources
from miner.ranking.reasons import reason
from miner.ranking.results import make_result
from miner.ranking.stores import IndexedStore
from miner.spread import gathering
from miner.spread.candidates import Candidates, MergedTotals, ReportedCounts
from miner.spread.merged_search import MergedSearch
from miner.spread.messages import ReportRequest, ShardReport
from miner.window import Span

UNPROVED = "the counts of the group's shards have not yet settled the rest of the list"

_BUDGET = Budget()
_NO_DEADLINE = Deadline(inf)  # a merge only looks counts up
_SPARE_NAMES = 1_000_000  # past so many, most are of items that have gone


class Merger:
    """Asks until the result is complete or `can_go_on` is false. Kept, it usually refreshes in one round."""

    def __init__(
        self, query: Query, shards: int, decimals: int, budget: Budget = _BUDGET, explain: bool = False
    ) -> None:
        self.query, self._shards, self._decimals = query, shards, decimals
        self._budget, self._explain = budget, explain
        self.can_go_on, self._serial = True, 0
        self._most_gathered = 0  # entries; 0 while the shards report candidates
        as_codes = {term: Match(MatchKind.CODE, frozenset([term])) for term in query.terms}
        self._filter = self._asked_filter = ItemFilter(query, as_codes)
        self._start()

    def request(self) -> bytes:
        """For every shard's `Reporter`. It is the same until a merge, so a failed round can be repeated."""
        return self._request().encode()

    def merge(self, reports: Sequence[bytes], stop: Event | None = None) -> PatternSet:
        """The result for the transactions that the reports are about: all of it, or a true beginning."""
        parts, span = self._read(reports)
        why, result, self.can_go_on = _why_not_mergeable(parts, span), None, False
        if self._most_gathered and not why:
            if dataset := gathering.gathered(parts, self.query, span, self._budget):
                result = StandingQuery(dataset, self.query, once=True).search(
                    self._budget, stop, self._explain
                )
            if result is None or sum(_entries(parts)) > self._most_gathered:
                self._most_gathered = 0
        if result is None:
            result = self._merged(parts, span, why)
        self._serial += 1
        result = replace(result, unmatched=self._filter.unmatched).labelled(_labels(parts))
        return result.abridged() if self._budget.abridge else result

    def _request(self) -> ReportRequest:
        most = gathering.shard_limit(self._most_gathered, self._shards)
        return ReportRequest(
            self._serial,
            self.query,
            self._explain,
            most,
            self._search.probes(),
            self._candidates.to_ask(),
            ItemFilter(self.query, self._filter.matches),
        )

    def _merged(self, parts: Sequence[ShardReport], span: Span | None, why: str | None) -> PatternSet:
        query, budget, goal = self.query, self._budget, None
        if not why:
            self._count(parts)
            threshold = query.threshold(self._shown.gains, self._decimals)
            goal = make_goal(query, self._filter, threshold, budget, self._searched, 1)
        ranking = self._ranker.rank(goal, budget.max_patterns, _NO_DEADLINE)
        result = make_result(query, ranking, why, self._shown, self._shown.names, self._decimals, span)
        if self._explain:
            itemsets = by_number(result.itemsets, self._shown.names)
            result = replace(result, parts=self._candidates.parts_of(itemsets) if goal else itemsets.utility)
        limit = None if why else self._search.finish(not ranking.limit, goal)
        self._candidates.finish(bool(goal and not ranking.limit))
        if goal and ranking.limit:
            self.can_go_on = self._search.can_go_on or (self._candidates.has_questions and not limit)
            why = reason(limit or ranking.limit, query, budget, goal, _NO_DEADLINE)
            result = replace(result, reason=UNPROVED if self.can_go_on else why)
        elif len(self._shown.names) > _SPARE_NAMES + 10 * len(self._candidates):
            self._start()
        if goal and (most := gathering.limit(len(self._candidates), _entries(parts))):
            self._most_gathered, self.can_go_on = most, True
            self._start()
        return result

    def _start(self) -> None:
        self._candidates = candidates = Candidates(self.query)
        self._shown, self._searched = MergedTotals(candidates.names), MergedTotals(candidates.names)
        self._search = search = MergedSearch(self._searched, candidates)
        shown = ReportedCounts(_MergedStore(self._shown, _find_nothing), candidates)
        searched = ReportedCounts(_MergedStore(self._searched, search), candidates)
        self._ranker = Ranker(self.query, Sources(shown, searched, tested=shown), lambda: search)

    def _read(self, reports: Sequence[bytes]) -> tuple[list[ShardReport], Span | None]:
        parts = list(map(ShardReport.decode, reports))
        if len(parts) != self._shards or any(part.serial != self._serial for part in parts):
            raise BadInput(f"a merge needs the reports of all {self._shards} shards on its latest request")
        if any(part.decimals != self._decimals for part in parts):
            raise BadSetting(
                "decimals", "differs between the group's workers; start them all with the same value"
            )
        if self._shards > 1 and any(part.span and isinstance(part.span.length, int) for part in parts):
            raise BadSetting(
                "window",
                "is a number of orders, but no shard knows which orders are the last of all; give a time "
                "such as 30d",
            )
        self._asked_filter = self._filter
        self._filter = merged(self.query, [part.item_filter for part in parts])
        return parts, next((part.span for part in parts if part.span and part.span.through), parts[0].span)

    def _count(self, parts: Sequence[ShardReport]) -> None:
        self._candidates.names.number(sorted(self._filter.included))
        self._candidates.count(parts, self._filter)
        self._search.begin(parts)
        if any(
            self._asked_filter.matches[term].items != own.items for term, own in self._filter.matches.items()
        ):
            self._search.discard_findings()
        supports, totals = self._candidates.item_supports(), self._candidates.counted.totals.tolist()
        self._shown.set(totals[0], supports)
        self._searched.set(totals[1], supports)


class Gatherer(Merger):
    """Answers about a bundle or for rules, from the transactions of all shards, in one round."""

    def __init__(
        self, query: Query, wants: BundleQuery | RulesQuery, shards: int, decimals: int, budget: Budget
    ) -> None:
        super().__init__(query, shards, decimals, budget)
        self._wants, self._most_gathered, self.can_go_on = wants, gathering.MOST_EVER, False

    def merge(self, reports: Sequence[bytes], stop: Event | None = None) -> Any:
        parts, span = self._read(reports)
        if why := _why_not_mergeable(parts, span):
            raise BadInput(why)
        if not (dataset := gathering.gathered(parts, self.query, span, self._budget)):
            most = gathering.shard_limit(self._most_gathered, self._shards)
            problem = (
                f"or {{}} must choose fewer orders, since each shard can send at most {most:,} lines for "
                "this question"
            )
            raise BadSetting("since", problem, "until")
        return dataset.look_up(self.query, self._wants, self._budget, stop).labelled(_labels(parts))


def _labels(parts: Sequence[ShardReport]) -> dict[str, str]:
    return {item: label for part in parts for item, label in part.labels.items()}


def _entries(parts: Sequence[ShardReport]) -> list[int]:
    return [int(part.counted.totals[1, -1]) for part in parts]


def _why_not_mergeable(parts: Sequence[ShardReport], span: Span | None) -> str | None:
    if failure := next((part.failure for part in parts if part.failure), None):
        return failure
    if any(part.span and part.span.through and part.span != span for part in parts):
        return "the shards have not yet agreed where the window ends"
    searched = [part.counted.totals[1].tolist() for part in parts]
    if sum(2 * gains - net for _, gains, net, _ in searched) > MAX_TOTAL:
        return f"the shards' amounts together are too large to add exactly; try fewer {option('decimals')}"
    return None


def _find_nothing(goal: Goal, deadline: Deadline) -> Found:
    return Found(empty(), goal.threshold + 1, Limit.TIME)


class _MergedStore(IndexedStore):
    """All shards as one store."""

    def __init__(self, store: Store, search: Search) -> None:
        self.store, self._search = store, search

    def search(self, goal: Goal, deadline: Deadline) -> Found:
        return self._search(goal, deadline)

    def closed(self, itemsets: Itemsets, chosen: Int64Array, goal: Goal, deadline: Deadline) -> Int64Array:
        return chosen  # the merged search judges by the query's own excluded items
