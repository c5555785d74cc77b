"""All that can be asked about one stream, or all streams as one, under one window and level."""

from collections.abc import Collection
from dataclasses import replace
from threading import Event
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from miner.asking.dataset import Dataset, Shared
from miner.asking.datasets import Datasets, can_change_dataset
from miner.asking.standing import StandingQuery
from miner.bundles import Bundle, Rules
from miner.common.amounts import Number
from miner.common.stats import Size, Work
from miner.ledger.coverage import with_coverage
from miner.ledger.history import History
from miner.patterns import PatternSet
from miner.query import Budget, BundleQuery, Every, Query, RulesQuery
from miner.view import View
from miner.window import Span, Window

if TYPE_CHECKING:
    from miner.suggestions.suggestions import Cart, Recommendations

_BUILT_TIMES = 2  # a store, with its engine and standing searches, takes about so many times its own bytes
_FEW_CART_ORDERS = 20


class StreamMiner(StandingQuery):
    """Its standing query is its view's. `orders` finds its dataset or, for a snapshot, is the dataset."""

    is_local = True  # whether this process holds its orders

    def __init__(self, orders: Datasets | Dataset, view: View, stream: str | None = None) -> None:
        super().__init__(orders if isinstance(orders, Dataset) else orders.find(view, stream), view.query)
        self._orders, self._view, self._stream = orders, view, stream
        self._for_carts: dict[str | None, Dataset] = {}  # which last only while something refers to them

    @property
    def dataset(self) -> Dataset:
        if isinstance(self._orders, Datasets) and can_change_dataset(self._view):
            self._dataset = self._orders.find(self._view, self._stream)
        return self._dataset

    def mine(
        self, query: Query, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        """The answer to any query, by a full search."""
        return StandingQuery(self.standing(query).dataset, query, once=True).patterns(
            budget, stop, explain=explain
        )

    def standing(self, query: Query) -> "StreamMiner":
        """A miner with another standing query, which is kept up for as long as it is referred to.

        The query's `until` may end the window sooner.
        """
        view, dataset = replace(self._view, query=query), self.dataset
        if self._orders is dataset and view.level:
            own, other = dataset.item_filter(self.query), dataset.item_filter(query)
            if query.terms != self.query.terms and own.replacements != other.replacements:
                raise TypeError("in a snapshot at a level, only its own query's items stand for themselves")
        return StreamMiner(self._orders, view, self._stream)

    def recommend(
        self,
        cart: Collection[str],
        k: int = 5,
        by: Literal["chance", "earnings"] = "chance",
        **filters: Any,
    ) -> "Recommendations":
        """The `k` items that are most likely to join this cart, or that are expected to earn most.

        `filters` are those of a `Query`. Each suggestion passes them, and those of the standing query too.
        A stream with too few orders of the cart's items gets the suggestions of all streams together.
        """
        from miner.suggestions.suggestions import Cart

        return self.answer_cart(Cart(cart=cart, k=k, by=by, **filters))

    def answer_cart(self, asked: "Cart") -> "Recommendations":
        with self.dataset.shared.rows:
            found = self._suggest(asked, self._stream)
            has_total = self._stream is not None and self._datasets.has_all_streams
            if has_total and asked.cart and found.cart_orders < _FEW_CART_ORDERS:
                of_all = self._suggest(asked, None)
                of_all.from_total = True
                return of_all if of_all.cart_orders > found.cart_orders else found
            return found

    def _suggest(self, asked: "Cart", stream: str | None) -> "Recommendations":
        dataset, view = self.dataset, self._view
        if view.level and asked.terms:  # the items that the cart's filters pick must stand for themselves too
            terms = self.query.terms | asked.terms
            view = replace(view, query=replace(self.query, include=(), include_any=(), exclude=terms))
        if view is not self._view or stream != self._stream:
            dataset = self._for_carts[stream] = self._datasets.find(view, stream)
        with dataset.reading():
            filters = [dataset.item_filter(self.query), dataset.item_filter(asked)]
            codes = [dataset.shared.code_of(name, view.level) for name in asked.cart]
            stand_in = dataset.item_filter(view.query).replacements
            if (cart := tuple(map(stand_in.get, codes, codes))) != asked.cart:
                asked = replace(asked, cart=cart)
            return dataset.recommender(self.query.period).recommend(asked, filters, self.labels)

    def bundle(
        self, items: Collection[str], every: Every = "week", *, timezone: str = "UTC", **filters: Any
    ) -> Bundle:
        """These items together: in each calendar period and stream, and each one's part.

        An item may be given by its label. `filters`, such as `since`, change those of the standing query.
        """
        asked = BundleQuery(item=items, every=every, timezone=timezone)
        return cast(Bundle, self.answer(asked.changed(self.query, filters), asked))

    def rules(
        self, k: int = 5, min_confidence: Number = "5%", *, timezone: str | None = None, **filters: Any
    ) -> Rules:
        """Each item's best `k` partners among the clear pairs, by surplus.

        `filters`, such as `exclude`, are those of a `Query`. They change those of the standing query.
        """
        asked = RulesQuery(k=k, min_confidence=min_confidence, timezone=timezone)
        return cast(Rules, self.answer(asked.changed(self.query, filters), asked))

    def answer(
        self,
        query: Query,
        wants: BundleQuery | RulesQuery,
        budget: Budget | None = None,
        stop: Event | None = None,
    ) -> Bundle | Rules:
        """A bundle or the rules, in the orders and under the filters of `query`."""
        dataset = self.standing(query).dataset
        with dataset.shared.turn:
            result = dataset.look_up(query, wants, budget or dataset.shared.budget, stop)
            with dataset.shared.rows:
                return with_coverage(result, dataset.history.coverage).labelled(self.labels)

    def at_level(self, column: str | None) -> "StreamMiner":
        """The same orders, with each item replaced by its value in a column such as category."""
        return StreamMiner(self._datasets, replace(self._view, level=column), self._stream)

    def within(self, window: Window | None) -> "StreamMiner":
        """The same orders under another window, which must not reach back further than what is kept."""
        return StreamMiner(self._datasets, replace(self._view, window=window), self._stream)

    def single_use_copy(self) -> "StreamMiner":
        """A snapshot for one answer to the standing query, which keeps nothing for a next time."""
        miner = self.snapshot(self.query.compares)
        miner._is_asked_once = True
        return miner

    def snapshot(self, with_previous: bool = True) -> "StreamMiner":
        """A copy that does not change, and can be searched while this one goes on.

        A rise or fall needs it `with_previous`, the window before.
        """
        shared = self.dataset.shared
        with shared.turn:
            own = Shared(shared.engine, shared.budget, shared.labels, shared.resolve, shared.code_of)
            return StreamMiner(Dataset(self.history.snapshot(with_previous), own, self.query), self._view)

    def items(self) -> dict[str, int]:
        """The support of each item."""
        with self.dataset.reading() as history:
            supports = zip(history.store.names.text, history.store.totals["support"].tolist(), strict=True)
            return {item: support for item, support in supports if support}

    @property
    def history(self) -> History:
        with self.dataset.reading() as history:
            return history

    @property
    def labels(self) -> dict[str, str]:
        return self.dataset.shared.labels

    @property
    def size(self) -> Size:
        with self.dataset.reading() as history:
            store, tracked = history.store, self.counters.get("tracked_patterns", 0)
            items = int(np.count_nonzero(store.totals["support"]))
            return Size(store.transactions, items, store.entries, tracked)

    @property
    def nbytes(self) -> int:
        """About what the orders of the standing query take."""
        with self.dataset.reading():
            return sum(history.store.nbytes for history in self._histories)

    @property
    def own_bytes(self) -> int:
        """About what it keeps in memory beside the ledger, once it has searched."""
        with self.dataset.reading():
            copied = self.nbytes if self.query.period or self.query.rank in ("loss", "rise", "fall") else 0
            return _BUILT_TIMES * (copied + sum(history.own_bytes for history in self._histories))

    @property
    def span(self) -> Span | None:
        with self.dataset.shared.rows:
            return self.dataset.history.coverage.of_span(self.dataset.history.span)

    @property
    def work(self) -> Work:
        return self.dataset.shared.work

    @property
    def counters(self) -> dict[str, int]:
        return self.dataset.counters

    @property
    def _histories(self) -> list[History]:
        history = self.dataset.history
        return [history, *([history.previous] if self.query.compares and history.previous else [])]

    @property
    def _datasets(self) -> Datasets:
        if isinstance(self._orders, Dataset):
            raise TypeError("a snapshot has only its own window, level and stream")
        return self._orders
