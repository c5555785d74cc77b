"""Suggests items for a cart, at a cost that hardly grows with the history."""

from collections.abc import Collection, Iterator, Mapping
from heapq import nsmallest
from typing import Any
from weakref import ref

import numpy as np

from miner.ledger.store import Store
from miner.suggestions.counting import Counts, followed
from miner.suggestions.evidence import NONE, find_evidence
from miner.suggestions.scores import EXCLUDED, IN_CART, NEWEST, Sample, Scratch, score_items
from miner.suggestions.suggestions import By, Cart, Recommendations, Suggestion

_DAMPING = {"chance": 0.1, "earnings": 0.25}
_CAP = 4  # usual lines; one wholesale order says little about the next customer


class Recommender:
    """It keeps only what can be made again from the store, and follows the store by itself."""

    def __init__(self) -> None:
        self._store: ref[Store] | None = None
        self._counts: Counts
        self._scratch: Scratch
        self._state = 0, 0  # rows are only added, and only ever removed once, so these show every change
        self._best_sellers: dict[By, tuple[int, list[tuple[int, float]]]] = {}

    def recommend(
        self,
        store: Store,
        decimals: int,
        asked: Cart,
        exclude: Collection[str],
        labels: Mapping[str, str],
    ) -> Recommendations:
        """The best `k`. Where too few items were bought with the cart's, best sellers follow them."""
        k, by = asked.k, asked.by
        numbers, names, support = store.names.numbers, store.names.text, store.arena.totals["support"]
        known = {name: numbers[name] for name in asked.cart if name in numbers and support[numbers[name]]}
        barred = [numbers[name] for name in {*asked.exclude, *exclude} if name in numbers]
        unit = 10**decimals if by == "earnings" else 1
        self._follow(store)
        found = list(self._with_cart(store, list(known.values()), barred, k, by)) if known else []
        if len(found) < k:
            taken = {*known.values(), *barred, *(item for item, *_ in found)}
            sellers = [pair for pair in self._sellers(store, k + len(taken), by) if pair[0] not in taken]
            for item, score in sellers[: k - len(found)]:
                found.append((item, 0.0 if known else score, NONE, NONE, support[item], store.transactions))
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
        return Recommendations(suggestions, (name for name in asked.cart if name not in known))

    def _follow(self, store: Store) -> None:
        is_new, rows = self._store is None or self._store() is not store, store.row_count
        if not is_new and self._state == (rows, store.transactions):
            return
        self._store = None  # until all of this is done
        self._best_sellers.clear()
        self._counts = followed(None if is_new else self._counts, store)
        if is_new or len(store.names) >= len(self._scratch.role):
            size = len(store.names) + len(store.names) // 4 + 1
            kinds = np.uint8, np.float32, np.float32, np.int32, np.float64
            self._scratch = Scratch._make(np.zeros(size, kind) for kind in kinds)
        self._store, self._state = ref(store), (rows, store.transactions)

    def _with_cart(
        self, store: Store, cart: list[int], barred: list[int], k: int, by: By
    ) -> Iterator[tuple[Any, ...]]:
        """Each item with its score, and its row of `find_evidence`."""
        scratch, names, items = self._scratch, store.names.text, np.array(cart, np.int64)
        sample = Sample(np.empty(len(cart) * NEWEST, np.int32), np.empty(len(cart), np.int64))
        cap = max(1, min(_CAP * store.gains // store.entries, 2**62)) if by == "earnings" else 0
        # It scales every score alike, so that an item in one order of a hundred is not damped.
        usual = store.transactions / 100
        try:
            scratch.role[barred] = EXCLUDED
            scratch.role[items] = IN_CART
            count = score_items(store.arena, items, cap, _DAMPING[by], usual, scratch, sample, np.zeros(k))
        finally:
            scratch.role[barred + cart] = 0
        scored = zip(scratch.found[:count].tolist(), scratch.score[:count].tolist(), strict=True)
        best = sorted(scored, key=lambda pair: (-pair[1], names[pair[0]]))[:k]
        evidence = np.empty((len(best), 4), np.int64)
        chosen = np.array([item for item, _ in best], np.int64)
        find_evidence(store.arena, self._counts, items, sample, chosen, evidence)
        return ((*pair, *counts) for pair, counts in zip(best, evidence.tolist(), strict=True))

    def _sellers(self, store: Store, count: int, by: By) -> list[tuple[int, float]]:
        """The items in most orders, or that earn most, each with its support or utility for one order."""
        if by not in self._best_sellers or self._best_sellers[by][0] < count:
            totals, names = store.totals["support" if by == "chance" else "sum_util"], store.names.text
            least = np.partition(totals, -count)[-count] if count < len(totals) else 0
            items = np.flatnonzero(totals >= max(least, 1)).tolist()
            best = nsmallest(count, items, key=lambda item: (-totals[item], names[item]))
            self._best_sellers[by] = count, [(item, int(totals[item]) / store.transactions) for item in best]
        return self._best_sellers[by][1]
