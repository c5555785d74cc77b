"""The library's front door."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np

from miner import clock
from miner.answer import answer
from miner.batch import Batch
from miner.errors import BadInput
from miner.formats.layout import Layout, Pricing
from miner.history.admission import Admission, admit, describe_update, name_transaction
from miner.history.history import History
from miner.history.update import Outcome, Update
from miner.iihum.engine import ListEngine
from miner.options import Options
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.search.contract import Engine, Search
from miner.stats import Size, Work
from miner.window import Span

if TYPE_CHECKING:
    from miner.formats.messages.decoder import Decoder

_BUDGET, _PRICING = Budget(), Pricing()


class Miner:
    """Keeps transactions and reports their high-utility patterns, exactly. It is not thread-safe.

    >>> miner = Miner(Query(top_k=1))
    >>> _ = miner.add([{"items": {"milk": 0.7, "tea": 1.2}}, {"items": {"tea": 0.6}}])
    >>> list(miner.patterns())
    [Pattern(items=('milk', 'tea'), utility=Decimal('1.9'), support=1)]
    """

    def __init__(
        self,
        query: Query | None = None,
        *,
        engine: str = "iihum",
        budget: Budget = _BUDGET,
        pricing: Pricing = _PRICING,
        **options: Any,
    ) -> None:
        self.query, self.budget, self.options = query or Query(), budget, Options(**options)
        self.history, self.work = History(self.options), Work()
        self._pricing = pricing
        self._engine = self._make_engine(engine)
        self._search = self._engine.standing_search()

    def add(self, transactions: Batch | Iterable[Mapping[str, Any]]) -> Outcome:
        """Count one incremental database: all of it or, if a transaction is bad, none."""
        batch = transactions if isinstance(transactions, Batch) else self._decode(transactions)
        admission = self._admit(batch, None)
        if admission.outcome.rejections:
            row, _, detail = admission.outcome.rejections[0]
            raise BadInput(f"{name_transaction(batch, row)}: {detail}")
        return self._count(admission)

    def accept(self, batch: Batch, now_ms: int | None = None) -> Outcome:
        """Count the good transactions of a batch, and report the others."""
        return self._count(self._admit(batch, now_ms))

    def restore(self, update: Update) -> None:
        """Count what a miner accepted earlier."""
        self.history.apply(update, describe_update(update), self._engine)

    def patterns(
        self, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        """The answer to the standing query, refreshed incrementally.

        Setting `stop` ends a search early. `explain` adds each item's part of the utility.
        """
        return self._answer(self._search, self.query, budget, stop, explain)

    def mine(
        self, query: Query, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        """The answer to any query, by a full search."""
        return self._answer(self._engine.search, query, budget, stop, explain)

    def standing(self, query: Query) -> "StandingQuery":
        """A further standing query on the same history. It is kept up for as long as it is referred to."""
        return StandingQuery(self, query, self._engine.standing_search())

    @property
    def size(self) -> Size:
        store = self.history.store
        items = int(np.count_nonzero(store.totals["support"]))
        return Size(store.transactions, items, store.entries, self.counters.get("tracked_patterns", 0))

    @property
    def span(self) -> Span | None:
        return self.history.ledger.span

    @property
    def counters(self) -> dict[str, int]:
        return self._engine.counters

    def _make_engine(self, name: str) -> Engine:
        if name == "iihum":
            return ListEngine(self.history.store, self.options, self.work)
        if name == "fuup":
            from miner.fuup.engine import TreeEngine

            threshold_for = partial(self.query.threshold, decimals=self.options.decimals)
            return TreeEngine(self.history.store, threshold_for, self.work)
        raise BadInput(f"engine is {name!r}, but must be 'iihum' or 'fuup'")

    @cached_property
    def _decoder(self) -> "Decoder":
        from miner.formats.files.item_tables import with_profits_read
        from miner.formats.messages.decoder import Decoder

        return Decoder(Layout(), with_profits_read(self._pricing), self.options.decimals)

    def _decode(self, messages: Iterable[Mapping[str, Any]]) -> Batch:
        decoded = self._decoder.decode_objects(
            [messages] if isinstance(messages, Mapping) else list(messages)
        )
        if decoded.rejects:
            raise BadInput(f"transaction {decoded.rejects[0].message + 1}: {decoded.rejects[0].detail}")
        return decoded.batch

    def _admit(self, batch: Batch, now_ms: int | None) -> Admission:
        return admit(batch, self.history.ledger, self.options, clock.now() if now_ms is None else now_ms)

    def _count(self, admission: Admission) -> Outcome:
        self.history.apply(admission.outcome.update, admission.orders, self._engine)
        return admission.outcome

    def _answer(
        self, search: Search, query: Query, budget: Budget | None, stop: Event | None, explain: bool
    ) -> PatternSet:
        return answer(self.history, search, query, budget or self.budget, stop, explain)


@dataclass(frozen=True)
class StandingQuery:
    """A query that is answered again and again, at a cost that follows what was added in between."""

    miner: Miner
    query: Query
    _search: Search

    def patterns(
        self, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        return self.miner._answer(self._search, self.query, budget, stop, explain)
