"""The library's front door."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from threading import Event
from time import perf_counter, time_ns
from typing import TYPE_CHECKING, Any

import numpy as np

from miner import cover
from miner.admission import Admission, admit, describe_update, name_transaction
from miner.amounts import MAX_TOTAL, to_amount
from miner.batch import CANCEL, Batch
from miner.engine import ANY_SIZE, Deadline, Engine, Found, Goal
from miner.errors import BadInput, TotalOverflow
from miner.formats.layout import Layout, Pricing
from miner.harvest import MAX_ENTRIES
from miner.iihum.engine import ListEngine
from miner.itemsets import empty
from miner.ledger import Ledger
from miner.options import Options
from miner.parallel import cores
from miner.patterns import PatternSet, Span, head
from miner.query import Budget, Query
from miner.rows import Records, Rows, magnitude
from miner.stats import Size, Work
from miner.store import Store
from miner.update import Outcome, Update

if TYPE_CHECKING:
    from miner.formats.messages import Decoder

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
        self.work = Work()
        self._pricing = pricing
        self._store, self._ledger = Store(), Ledger(self.options.window)
        self._engine = self._make_engine(engine)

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
        self._apply(update, describe_update(update))

    def needs(self, max_serial: int, max_time: int) -> bool:
        """Whether an update with these maxima reaches into the window. Drop updates oldest first."""
        return self._ledger.needs(max_serial, max_time)

    def patterns(
        self, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        """The answer to the standing query, refreshed incrementally.

        Setting `stop` ends a search early. `explain` adds each item's part of the utility.
        """
        return self._answer(self.query, budget or self.budget, stop, explain, standing=True)

    def mine(
        self, query: Query, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        """The answer to any query, by a full search."""
        return self._answer(query, budget or self.budget, stop, explain, standing=False)

    @property
    def size(self) -> Size:
        store = self._store
        items = int(np.count_nonzero(store.totals["support"]))
        return Size(store.transactions, items, store.entries, self.counters.get("tracked_patterns", 0))

    @property
    def room(self) -> int:
        """The units, gains and losses alike, that can still be added before the totals overflow."""
        return MAX_TOTAL - (2 * self._store.gains - self._store.net)

    @property
    def span(self) -> Span | None:
        return self._ledger.span

    @property
    def counters(self) -> dict[str, int]:
        return self._engine.counters

    def _make_engine(self, name: str) -> Engine:
        if name == "iihum":
            return ListEngine(self._store, self.options, self.work)
        if name == "fuup":
            from miner.fuup.engine import TreeEngine

            threshold_for = partial(self.query.threshold, decimals=self.options.decimals)
            return TreeEngine(self._store, threshold_for, self.work)
        raise BadInput(f"engine is {name!r}, but must be 'iihum' or 'fuup'")

    @cached_property
    def _decoder(self) -> "Decoder":
        from miner.formats.messages import Decoder

        return Decoder(Layout(), self._pricing, self.options.decimals)

    def _decode(self, messages: Iterable[Mapping[str, Any]]) -> Batch:
        decoded = self._decoder.decode_objects(
            [messages] if isinstance(messages, Mapping) else list(messages)
        )
        if decoded.rejects:
            raise BadInput(f"transaction {decoded.rejects[0].message + 1}: {decoded.rejects[0].detail}")
        return decoded.batch

    def _admit(self, batch: Batch, now_ms: int | None) -> Admission:
        return admit(batch, self._ledger, self.options, time_ns() // 1_000_000 if now_ms is None else now_ms)

    def _count(self, admission: Admission) -> Outcome:
        self._apply(admission.outcome.update, admission.orders)
        return admission.outcome

    def _apply(self, update: Update, orders: Records) -> None:
        store, (start, item, utility), ops = self._store, update.rows, update.marks.op
        if not len(ops):
            return
        if magnitude(utility) > self.room:
            most = to_amount(MAX_TOTAL, self.options.decimals)
            raise TotalOverflow(
                f"the amounts would add up to over {most:.3g}, which 64 bits cannot hold at "
                f"{self.options.decimals} decimals; use fewer --decimals, or a --window"
            )
        first_row = store.row_count
        rows = Rows(start[np.append(ops != CANCEL, True)], item, utility)
        items = store.add(rows, update.names)
        removed = self._ledger.enter(update.marks, orders)
        if len(removed):
            store.remove(removed)
        self._engine.update(first_row, items, removed)
        if len(removed) and self._is_wasteful():
            self._store = store.compacted(self._ledger.compact())
            self._engine.reset(self._store)

    def _is_wasteful(self) -> bool:
        """Whether removed rows hold a third of the store, so that compacting costs less than they did."""
        store = self._store
        return 2 * (store.stored_entries - store.entries) > store.entries + store.row_count // 2

    def _answer(
        self, query: Query, budget: Budget, stop: Event | None, explain: bool, standing: bool
    ) -> PatternSet:
        store, decimals = self._store, self.options.decimals
        deadline = Deadline(perf_counter() + budget.max_seconds, stop)
        threshold = query.threshold(store.gains, decimals)
        if goal := _goal(query, threshold, budget, store, self.options.threads or cores()):
            found = self._engine.search(goal, deadline, standing)
        else:
            found = Found(empty(), threshold)
        count = len(found.itemsets.utility)
        itemsets = head(found.itemsets, min(count, query.top_k or count))
        filled = len(itemsets.utility) == query.top_k
        least = int(itemsets.utility[-1]) if filled or (count and found.overflowed) else found.threshold
        result = PatternSet(
            itemsets=itemsets,
            names=store.names.ranked_text,
            item_support=store.totals["support"][store.names.ranked].astype(np.int64),
            decimals=decimals,
            query=query,
            min_utility=to_amount(least, decimals),
            reason=None
            if filled or found.threshold == threshold
            else _reason(found.overflowed, query, budget, stop),
            transactions=store.transactions,
            total_utility=to_amount(store.net, decimals),
            window=self.span,
        )
        return _explained(result, store, budget, deadline) if explain else result


def _explained(result: PatternSet, store: Store, budget: Budget, deadline: Deadline) -> PatternSet:
    """If time runs out, only the best patterns are kept."""
    itemsets = result.itemsets._replace(item=store.names.ranked[result.itemsets.item])
    parts, done = cover.parts(store, itemsets, deadline)
    result = replace(result, parts=parts)
    if done == len(result):
        return result
    return result.above(done, result.reason or _reason(False, result.query, budget, deadline.stop))


def _goal(query: Query, threshold: int, budget: Budget, store: Store, threads: int) -> Goal | None:
    """None if it is plain that no pattern can pass."""
    numbers, max_size = store.names.numbers, query.max_size or ANY_SIZE
    if (
        threshold > store.gains
        or len(query.include) > max_size
        or not all(i in numbers for i in query.include)
    ):
        return None
    return Goal(
        threshold=threshold,
        top_k=query.top_k,
        min_size=query.min_size or 1,
        max_size=max_size,
        min_support=query.min_support or 1,
        include=tuple(
            sorted((numbers[item] for item in query.include), key=lambda i: -store.totals[i]["support"])
        ),
        exclude=tuple(numbers[item] for item in query.exclude if item in numbers),
        closed=query.closed,
        max_patterns=budget.max_patterns,
        threads=threads,
    )


def _reason(overflowed: bool, query: Query, budget: Budget, stop: Event | None) -> str:
    size = "a smaller --max-size" if query.max_size else "--max-size"
    narrower = (
        f"{size}, a higher --min-support or {'a smaller --top-k' if query.top_k else 'a higher threshold'}"
    )
    if overflowed:
        most = f"--max-patterns {budget.max_patterns}, with {MAX_ENTRIES // 10**6} million items in all"
        return f"the pattern budget ({most}) ran out; try {narrower}"
    if stop and stop.is_set():
        return "the search was stopped early"
    return f"the time budget (--max-seconds {budget.max_seconds:g}) ran out; try {narrower}, or more time"
