"""Makes the miner of a stream when it is asked for, and keeps only those that are worth their memory."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from miner.asking import small as short
from miner.asking.stream_miner import Shared, StreamMiner, Subject
from miner.common import times
from miner.engine.iihum.refresh.policy import FEW_ENTRIES
from miner.errors import BadSetting
from miner.ledger.coverage import with_coverage
from miner.ledger.ledger import Ledger
from miner.ledger.levels import Level, level_key
from miner.ledger.live_history import LiveHistory, Selection
from miner.ledger.retention import Extent
from miner.ledger.update import NONE
from miner.options import Options
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.view import TOTAL, View, window_for
from miner.window import Until, Window, spell_window

_SMALL_KEPT = 32  # so that a run of questions about one small stream builds it once


class Scope(NamedTuple):
    """Which orders a miner sees, and how."""

    stream: str | None  # None for all
    window: Window | None
    level: str | None
    is_total: bool  # a count window is of all streams together
    until: Until | None = None


class StreamMiners:
    def __init__(
        self,
        ledger: Ledger,
        options: Options,
        shared: Shared,
        levels: dict[str, Level],
        notable: dict[int, str],
    ) -> None:
        self._ledger, self._options, self._shared = ledger, options, shared
        self._levels, self._notable = levels, notable
        self._selections: WeakValueDictionary[object, Selection] = WeakValueDictionary()
        self._of_views: dict[tuple[str, bool], Selection] = {}
        self._subjects: WeakValueDictionary[Scope, Subject] = WeakValueDictionary()
        self._large: dict[tuple[str, str | None], StreamMiner] = {}
        self._small: dict[tuple[str, str | None], StreamMiner] = {}  # oldest first

    @property
    def tracked_patterns(self) -> int:
        subjects = list(self._subjects.values())
        return sum(subject.counters.get("tracked_patterns", 0) for subject in subjects)

    def of_view(self, view: View, stream: str | None) -> StreamMiner:
        """Call it with the `rows` lock."""
        key = view.name, stream
        miner = self._large.pop(key, None) or self._small.pop(key, None)
        miner = miner or self.make(Scope(stream, view.window, view.level, view.total), view.query)
        (self._large if miner.history.store.entries >= FEW_ENTRIES else self._small)[key] = miner
        if len(self._small) > _SMALL_KEPT:
            del self._small[next(iter(self._small))]
        return miner

    def answer_small(
        self, view: View, stream: str, query: Query | None, budget: Budget | None
    ) -> PatternSet | None:
        """A small stream's result, straight from the ledger's rows. None if it takes a miner."""
        with self._shared.turn, self._shared.rows:
            is_all = view.total and stream == TOTAL
            return self._answer_small(view, None if is_all else stream, query or view.query, budget)

    def _answer_small(
        self, view: View, stream: str | None, query: Query, budget: Budget | None
    ) -> PatternSet | None:
        ledger, shared = self._ledger, self._shared
        number = None if stream is None else ledger.numbers.get(stream, NONE)
        if number == NONE or shared.engine != "iihum" or not short.serves(query):
            return None
        if (view.name, stream) in self._large:  # this has proved too costly, or has lists anyway
            return None
        key = view.name, stream is None
        if not (selection := self._of_views.get(key)):
            selection = self._of_views[key] = self._selection(
                Scope(stream, view.window, view.level, view.total)
            )
        if selection.members.tally(number)["transactions"] > short.MAX_ROWS:
            return None
        shared.require_sound()
        rows, names = ledger.store.rows, ledger.store.names
        orders = selection.members.counted(ledger.book, number)
        chosen, customers = ledger.orders["row"][orders].astype(np.int64), ledger.customers(orders)
        if selection.level:
            (rows, names), chosen = selection.level.replaced(ledger.store, chosen), np.arange(len(chosen))
        result = short.answer(
            rows,
            chosen,
            customers,
            names,
            query,
            budget or shared.budget,
            ledger.decimals,
            selection.span(number),
        )
        if result is None:
            return None
        shared.work.full_searches += 1
        result = with_coverage(result, selection.coverage(stream))
        return result.labelled(shared.labels) if shared.labels else result

    def make(self, scope: Scope, query: Query, **changes: Any) -> StreamMiner:
        """`scope` has the window as it was given, and the query may end that sooner."""
        scope = scope._replace(**changes) if changes else scope
        window, until = window_for(query, scope.window)
        seen = scope._replace(window=window, until=until)
        with self._shared.rows:
            if not (subject := self._subjects.get(seen)):
                history = LiveHistory(self._selection(seen), scope.stream)
                subject = self._subjects[seen] = Subject(history, self._shared, query)
        return StreamMiner(subject, query, partial(self.make, scope, query=query))

    def drop_emptied(self) -> None:
        for key in [key for key in self._large if key[1] is not None and key[1] not in self._ledger.numbers]:
            del self._large[key]

    def _selection(self, scope: Scope) -> Selection:
        extent = Extent.of(scope.window, scope.is_total, scope.until)
        column = scope.level and level_key(scope.level)
        key = extent, column, scope.stream is None
        if selection := self._selections.get(key):
            return selection
        options = replace(self._options, window=scope.window, level=scope.level)
        if not self._ledger.retention.covers(extent):
            kept = " and ".join(spell_window(one.window or 0) for one in self._ledger.retention.longest)
            asked = "everything" if scope.window is None else spell_window(scope.window)
            raise BadSetting("window", f"is {asked}, but only {kept} is kept")
        level = self._levels.setdefault(column, Level()) if column else None
        members = self._ledger.members(extent, times.now())
        self._selections[key] = selection = Selection(
            self._ledger, options, extent, members, level, self._notable
        )
        return selection
