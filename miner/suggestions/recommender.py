"""Suggests items for a cart, at a cost that hardly grows with the history."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import nsmallest
from typing import Any
from weakref import ref

import numpy as np

from miner.common.stats import Work
from miner.engine.iihum.engine import ListEngine
from miner.ledger.coverage import missing_orders
from miner.ledger.filters import NO_FILTER, ItemFilter
from miner.ledger.history import History
from miner.ledger.store import Store
from miner.native.arrays import UNBOUNDED, Int64Array, UInt8Array
from miner.options import Options
from miner.ranking.stores import Origin, StoreCopy
from miner.suggestions.counting import CountCache, updated
from miner.suggestions.evidence import NONE, find_evidence
from miner.suggestions.scores import EXCLUDED, IN_CART, NEWEST, Sample, Scratch, score_items
from miner.suggestions.suggestions import By, Cart, Recommendations, Suggestion

_DAMPING = {"chance": 0.1, "earnings": 0.25}
_CAP = 4  # usual lines; one wholesale order says little about the next customer


class Recommender:
    """It keeps only what can be made again from the store, and follows the store by itself."""

    def __init__(self, history: History, period: tuple[int, int] | None) -> None:
        self._history, self.period = history, period
        self._copy = period and StoreCopy(
            [Origin(history, 1, history.within(period))], lambda store: ListEngine(store, Options(), Work())
        )
        self._store: ref[Store] | None = None
        self._counts: CountCache
        self._scratch: Scratch
        self._state = 0, 0  # rows are only added, and only ever removed once, so these show every change

    def recommend(
        self, asked: Cart, filters: Sequence[ItemFilter], labels: Mapping[str, str]
    ) -> Recommendations:
        """The best `k`. Where too few items were bought with the cart's, best sellers follow them."""
        k, by, history, store = asked.k, asked.by, self._history, self._follow()
        numbers, names, support = store.names.numbers, store.names.text, store.totals["support"]
        known = {name: numbers[name] for name in asked.cart if name in numbers and support[numbers[name]]}
        cart, role = np.array([*known.values()], np.int64), np.zeros(len(names), np.uint8)
        for item_filter in (own for own in filters if own is not NO_FILTER):
            role[np.flatnonzero(item_filter.excluded_for(asked.cart, store.names))] = EXCLUDED
        role[cart] = IN_CART
        found = list(self._with_cart(store, cart, role, k, by)) if known else []
        role[[item for item, *_ in found]] = EXCLUDED
        for item, score in self._sellers(store, role, k - len(found), by) if len(found) < k else ():
            found.append((item, 0.0 if known else score, NONE, NONE, support[item], store.transactions))
        unit = 10**history.decimals if by == "earnings" else 1
        suggestions = (
            Suggestion(
                item=names[item],
                label=labels.get(names[item], names[item]),
                score=score / unit,
                because=tuple(sorted(names[cause] for cause in (first, second) if cause != NONE)),
                support=int(together),
                confidence=int(together) / among,
            )
            for item, score, first, second, together, among in found
        )
        result = Recommendations(suggestions, (name for name in asked.cart if name not in known))
        coverage = history.coverage
        result.waiting, result.missing = coverage.waiting, missing_orders(history.span, coverage)
        result.unmatched = list({one[:2]: one for own in filters for one in own.unmatched}.values())
        result.cart_orders = int(support[cart].sum())
        return result

    def _follow(self) -> Store:
        if self._copy:
            self._copy.catch_up(UNBOUNDED)
        store = (self._copy or self._history).store
        is_new, rows = self._store is None or self._store() is not store, store.row_count
        if not is_new and self._state == (rows, store.transactions):
            return store
        self._store = None  # until all of this is done
        self._counts = updated(None if is_new else self._counts, store)
        if is_new or len(store.names) >= len(self._scratch.seen):
            size = len(store.names) + len(store.names) // 4 + 1
            kinds = np.uint8, np.float32, np.float32, np.int32, np.float64
            self._scratch = Scratch._make(np.zeros(size, kind) for kind in kinds)
        self._store, self._state = ref(store), (rows, store.transactions)
        return store

    def _with_cart(
        self, store: Store, items: Int64Array, role: UInt8Array, k: int, by: By
    ) -> Iterator[tuple[Any, ...]]:
        """Each item with its score, and its row of `find_evidence`."""
        scratch, names = self._scratch._replace(role=role), store.names.text
        sample = Sample(np.empty(len(items) * NEWEST, np.int32), np.empty(len(items), np.int64))
        cap = max(1, min(_CAP * store.gains // store.entries, 2**62)) if by == "earnings" else 0
        # It scales every score alike, so that an item in one order of a hundred is not damped.
        usual = store.transactions / 100
        count = score_items(store.arena, items, cap, _DAMPING[by], usual, scratch, sample, np.zeros(k))
        scored = zip(scratch.found[:count].tolist(), scratch.score[:count].tolist(), strict=True)
        best = sorted(scored, key=lambda pair: (-pair[1], names[pair[0]]))[:k]
        evidence = np.empty((len(best), 4), np.int64)
        chosen = np.array([item for item, _ in best], np.int64)
        find_evidence(store.arena, self._counts, items, sample, chosen, evidence)
        return ((*pair, *counts) for pair, counts in zip(best, evidence.tolist(), strict=True))

    def _sellers(self, store: Store, role: UInt8Array, count: int, by: By) -> list[tuple[int, float]]:
        """The items in most orders, or that earn most, each with its support or utility for one order."""
        totals = store.totals["support" if by == "chance" else "sum_util"] * (role == 0)
        names = store.names.text
        items = np.flatnonzero(totals > 0)
        least = np.partition(totals[items], -count)[-count] if count < len(items) else 0
        best = nsmallest(
            count, items[totals[items] >= least].tolist(), key=lambda item: (-totals[item], names[item])
        )
        return [(item, int(totals[item]) / store.transactions) for item in best]
