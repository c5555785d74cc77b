"""Puts questions to the history of one stream, or of all streams as one."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from threading import Event, RLock
from typing import TYPE_CHECKING, Literal

import numpy as np

from miner.asking.answer import Answer, Answers
from miner.common.stats import Size, Work
from miner.ledger.coverage import Coverage, missing_orders, with_coverage
from miner.ledger.history import History
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.window import Span, Window

if TYPE_CHECKING:
    from miner.suggestions.recommender import Recommender
    from miner.suggestions.suggestions import Recommendations

_ENTRY_BYTES, _ROW_BYTES = 18, 17


@dataclass(eq=False)
class Shared:
    """What all the histories of one ledger have in common.

    Searches and changes take the `turn`. Changes also take `rows`, as do brief readers, which so never
    wait for a search.
    """

    engine: str
    budget: Budget
    labels: dict[str, str]
    work: Work = field(default_factory=Work)
    turn: RLock = field(default_factory=RLock)
    rows: RLock = field(default_factory=RLock)
    is_broken: bool = False  # a change failed midway

    def require_sound(self) -> None:
        if self.is_broken:
            raise RuntimeError("an earlier change failed midway, so this miner cannot be used any more")


class Subject:
    """A history with what is built on it. Views of the same window and level share it."""

    def __init__(self, history: History, shared: Shared, query: Query) -> None:
        self.history, self.shared, self._query = history, shared, query

    @cached_property
    def answers(self) -> Answers:
        answers = Answers(self.history, self.shared.engine, self._query, self.shared.work)
        self.history.watch(answers)
        return answers

    @cached_property
    def recommender(self) -> "Recommender":
        from miner.suggestions.recommender import Recommender

        return Recommender()

    @property
    def counters(self) -> dict[str, int]:
        return self.answers.counters if "answers" in vars(self) else {}

    @contextmanager
    def reading(self) -> Iterator[History]:
        with self.shared.rows:
            self.shared.require_sound()
            self.history.sync()
            with self.history.store.lock:
                yield self.history


class StandingQuery:
    """A query that is answered again and again, at a cost that follows what was added in between."""

    def __init__(self, subject: Subject, query: Query) -> None:
        self.query, self._subject = query, subject
        self._standing: Answer | None = None

    def patterns(
        self, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        """The answer to the standing query, refreshed incrementally.

        Setting `stop` ends a search early. `explain` adds each item's part of the utility.
        """
        with self.searching() as answers:
            self._standing = self._standing or answers.standing(self.query)
            return self._answer(self._standing, budget, stop, explain)

    @contextmanager
    def searching(self) -> Iterator[Answers]:
        """Takes the turn, with the history up to date."""
        subject = self._subject
        with subject.shared.turn:
            with subject.reading():
                answers = subject.answers
            yield answers

    def coverage(self, query: Query) -> list[Coverage]:
        """Of the window and, if the query compares, of the one before."""
        with self._subject.shared.rows:
            history = self._subject.history
            previous = history.previous if query.compares else None
            return [history.coverage, *([previous.coverage] if previous else [])]

    def _answer(self, answer: Answer, budget: Budget | None, stop: Event | None, explain: bool) -> PatternSet:
        shared = self._subject.shared
        result = answer(budget or shared.budget, stop, explain)
        result = with_coverage(result, *self.coverage(result.query))
        return result.labelled(shared.labels) if shared.labels else result


Vary = Callable[..., "StreamMiner"]  # takes another `stream`, `window`, `level` or `query`


class StreamMiner(StandingQuery):
    """All that a `Miner` can be asked, about one stream under one window and level."""

    def __init__(self, subject: Subject, query: Query, vary: Vary | None = None) -> None:
        super().__init__(subject, query)
        self._vary = vary

    def mine(
        self, query: Query, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        """The answer to any query, by a full search."""
        miner = self.for_query(query)
        with miner.searching() as answers:
            return miner._answer(answers.once(query), budget, stop, explain)

    def standing(self, query: Query) -> StandingQuery:
        """A further standing query on the same history. It is kept up for as long as it is referred to."""
        return StandingQuery(self.for_query(query)._subject, query)

    def for_query(self, query: Query) -> "StreamMiner":
        """The miner of the orders that this query is about, since its `until` may end the window."""
        is_same = not (query.until or self.query.until) or query == self.query
        return self._vary(query=query) if self._vary and not is_same else self

    def recommend(
        self,
        cart: Collection[str],
        k: int = 5,
        by: Literal["chance", "earnings"] = "chance",
        *,
        exclude: Collection[str] = (),
    ) -> "Recommendations":
        """The `k` items that are most likely to join this cart, or that are expected to earn most."""
        subject = self._subject
        with subject.reading() as history:
            found = subject.recommender.recommend(
                history.store, history.decimals, cart, k, by, exclude, subject.shared.labels
            )
            coverage = history.coverage
            found.waiting, found.missing = coverage.waiting, missing_orders(history.span, coverage)
            return found

    def at_level(self, column: str | None) -> "StreamMiner":
        """The same orders, with each item replaced by its value in a column such as category."""
        return self._varied(level=column)

    def within(self, window: Window | None) -> "StreamMiner":
        """The same orders under another window, which must not reach back further than what is kept."""
        return self._varied(window=window)

    def snapshot(self) -> "StreamMiner":
        """A copy that does not change, and can be searched while this one goes on."""
        shared = self._subject.shared
        with shared.turn:
            with self._subject.reading() as history:
                pass
            own = Shared(shared.engine, shared.budget, shared.labels)
            return StreamMiner(Subject(history.snapshot(), own, self.query), self.query)

    def items(self) -> dict[str, int]:
        """The support of each item."""
        with self._subject.reading() as history:
            supports = zip(history.store.names.text, history.store.totals["support"].tolist(), strict=True)
            return {item: support for item, support in supports if support}

    @property
    def history(self) -> History:
        with self._subject.reading() as history:
            return history

    @property
    def labels(self) -> dict[str, str]:
        return self._subject.shared.labels

    @property
    def size(self) -> Size:
        with self._subject.reading() as history:
            store, tracked = history.store, self.counters.get("tracked_patterns", 0)
            return Size(
                store.transactions, int(np.count_nonzero(store.totals["support"])), store.entries, tracked
            )

    @property
    def nbytes(self) -> int:
        """About what a `snapshot` takes."""
        with self._subject.reading() as history:
            stores = [history.store, *([history.previous.store] if history.previous else [])]
            return sum(store.stored_entries * _ENTRY_BYTES + store.row_count * _ROW_BYTES for store in stores)

    @property
    def span(self) -> Span | None:
        with self._subject.shared.rows:
            return self._subject.history.coverage.of_span(self._subject.history.span)

    @property
    def work(self) -> Work:
        return self._subject.shared.work

    @property
    def counters(self) -> dict[str, int]:
        return self._subject.counters

    def _varied(self, **changes: object) -> "StreamMiner":
        if not self._vary:
            raise TypeError("a snapshot has only its own window, level and stream")
        return self._vary(**changes)
