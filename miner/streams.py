"""Many streams under many windows and levels, on one clock. Input is judged and kept once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from threading import Event
from typing import Any

import numpy as np

from miner import clock as wall
from miner.amounts import MAX_TOTAL
from miner.batch import NO_TIME, Batch
from miner.errors import BadInput, BadSetting, Reason, TotalOverflow
from miner.ledger.admission import name_transaction
from miner.ledger.bookkeeper import Bookkeeper
from miner.ledger.changes import Changes
from miner.ledger.event_clock import EventClock
from miner.ledger.levels import Level, changed, level_key
from miner.ledger.retention import Extent
from miner.ledger.update import Outcome, Update
from miner.native.interrupts import uninterrupted
from miner.options import Options
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.stats import Size, Work
from miner.stream_miner import Shared, StreamMiner
from miner.stream_miners import StreamMiners
from miner.view import TOTAL, View

_BUDGET, _OPTIONS = Budget(), Options()


class Streams:
    """A batch names each row's stream, and each view has its own query, window and level.

    It contains the streams that have an order. One costs nothing until it is asked. Threads take turns.
    """

    def __init__(
        self,
        views: Sequence[View],
        options: Options = _OPTIONS,
        engine: str = "iihum",
        budget: Budget = _BUDGET,
    ) -> None:
        if engine not in ("iihum", "fuup"):
            raise BadInput(f"engine is {engine!r}, but must be 'iihum' or 'fuup'")
        self.views, self.options = {view.name: view for view in views}, options
        if not views or len(self.views) < len(views):
            raise BadSetting("views", "must be one or more, each with a name of its own")
        extents = {view.name: _extents(view, view.query.compares) for view in views}
        kept = [extent for view in views for extent in _extents(view, view.query.compares or options.compare)]
        self._keeper = Bookkeeper(kept, options, any(view.total for view in views))
        self._ledger, self._levels = self._keeper.ledger, dict[str, Level]()
        self._windows = {
            name: [self._ledger.members(one, 0) for one in some] for name, some in extents.items()
        }
        self._changes = Changes({view: self._windows[view.name] for view in views})
        self._open(Shared(engine, budget, {}))

    def __getstate__(self) -> dict[str, Any]:
        shared = self._shared
        with shared.turn:
            return vars(self) | {"_miners": None, "_shared": (shared.engine, shared.budget, shared.labels)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(Shared(*state["_shared"]))

    def __contains__(self, stream: str) -> bool:
        return stream in self._ledger.numbers

    def __iter__(self) -> Iterator[str]:
        with self._shared.rows:
            return iter(list(self._ledger.numbers))

    def __len__(self) -> int:
        return len(self._ledger.numbers)

    def add(self, batch: Batch, now_ms: int | None = None) -> Outcome:
        """Count all of a batch or, if a transaction is bad, none."""
        return self._count(batch, now_ms, is_whole=True)

    def accept(self, batch: Batch, now_ms: int | None = None) -> Outcome:
        """Count the good transactions of a batch, and report the others."""
        return self._count(batch, now_ms, is_whole=False)

    def restore(self, update: Update) -> None:
        """Take in what was accepted earlier. Set the `clock`, or `settle` it, before the next question."""
        with self._changing():
            self._keeper.enter(update)

    def settle(self) -> None:
        """Work out the clock from the orders, for updates that came without one."""
        self._move(self._ledger.clock_from_orders(wall.now()))

    def advance(self, now_ms: int) -> None:
        """All input so far is in. If it was live, the clock goes on with the wall clock."""
        if (clock := self._ledger.clock.advanced(now_ms)) != self._ledger.clock:
            self._move(clock)

    @property
    def end(self) -> int | None:
        """How far these orders, and the wall clock, have moved the clock."""
        return None if self._ledger.clock.end == NO_TIME else self._ledger.clock.end

    def reach(self, time: int) -> None:
        """Another part of the same input is at this time, so windows go on to it. Nothing is deleted."""
        if time != self._ledger.clock.reached:
            self._move(replace(self._ledger.clock, reached=time))

    def pin(self, time: int) -> None:
        """From now on the time windows of total views end just here, and what they hold is kept."""
        if time != self._ledger.clock.pinned:
            self._move(replace(self._ledger.clock, pinned=time))

    @property
    def clock(self) -> dict[str, Any]:
        """All that must be stored beside the updates, as JSON can hold it."""
        return self._keeper.stored_clock()

    @clock.setter
    def clock(self, stored: Mapping[str, Any]) -> None:
        with self._shared.turn:
            self._move(self._keeper.read_clock(stored, wall.now()))

    @property
    def ahead(self) -> int:
        """How many orders are later than the clock, and so do not count yet."""
        with self._shared.rows:
            return len(self._ledger.waiting) and len(self._keeper.ahead())

    def explain_ahead(self) -> str:
        """A sentence that names the latest of the orders that are `ahead`."""
        with self._shared.rows:
            return self._keeper.explain_ahead()

    @property
    def decimals(self) -> int:
        return self._ledger.decimals

    @decimals.setter
    def decimals(self, decimals: int) -> None:
        assert not self._ledger.totals["entries"], "amounts that are kept would change"
        self._ledger.decimals = decimals

    def describe(
        self, labels: Mapping[str, str] | None = None, levels: Mapping[str, Mapping[str, str]] | None = None
    ) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
        """Note items' labels, and their values in columns such as category. Returns those that are new."""
        with self._shared.turn, self._shared.rows:
            self.labels.update(new_labels := changed(self.labels, labels or {}))
            new_levels = {}
            for column, values in (levels or {}).items():
                level = self._levels.setdefault(key := level_key(column), Level())
                if new := level.merge(values):
                    new_levels[key] = new
                    is_sold = not self._ledger.store.names.numbers.keys().isdisjoint(new)
                    for view in self.views.values() if is_sold else ():
                        if view.level and level_key(view.level) == key:
                            self._changes.note(view, self)
            return new_labels, new_levels

    @property
    def labels(self) -> dict[str, str]:
        return self._shared.labels

    @property
    def levels(self) -> dict[str, dict[str, str]]:
        return {column: level.values for column, level in self._levels.items() if level.values}

    def names(self, view: str = "") -> list[str]:
        return [TOTAL] if self._view(view).total else list(self)

    def take_changed(self) -> dict[str, list[str]]:
        """For each view, the streams whose result may have changed since the last call."""
        with self._shared.rows:
            return self._changes.take()

    def transactions(self, view: str, stream: str) -> int:
        members, number = self._windows[view][0], self._ledger.numbers.get(stream)
        if self.views[view].total and stream == TOTAL:
            return int(members.tally(None)["transactions"])
        return 0 if number is None else int(members.tally(number)["transactions"])

    def miner(self, view: str, stream: str) -> StreamMiner:
        """Of one stream, or of `TOTAL` in a total view. An unknown stream is empty."""
        chosen = self._view(view)
        with self._shared.rows:
            if not chosen.total or stream != TOTAL:
                return self._miners.of_view(chosen, stream)
            if len(self) > 1 and sum(self._ledger.book.streams["magnitude"].tolist()) > MAX_TOTAL:
                raise TotalOverflow(
                    "the streams' amounts together pass what 64 bits hold; shorten the window"
                )
            return self._miners.of_view(chosen, None)

    def patterns(
        self,
        view: str,
        stream: str,
        budget: Budget | None = None,
        stop: Event | None = None,
        *,
        explain: bool = False,
    ) -> PatternSet:
        result = None if explain else self._miners.answer_small(self._view(view), stream, None, budget)
        return self.miner(view, stream).patterns(budget, stop, explain=explain) if result is None else result

    def mine(
        self,
        view: str,
        stream: str,
        query: Query,
        budget: Budget | None = None,
        stop: Event | None = None,
        *,
        explain: bool = False,
    ) -> PatternSet:
        result = None if explain else self._miners.answer_small(self._view(view), stream, query, budget)
        return (
            self.miner(view, stream).mine(query, budget, stop, explain=explain) if result is None else result
        )

    @property
    def retention(self) -> tuple[int | None, timedelta | None] | None:
        """The longest count and the longest time that are kept; None if everything is."""
        everything, count, total_count, time, _ = self._ledger.retention
        return None if everything else (max(count, total_count) or None, time * wall.MILLISECOND or None)

    def needs(self, newest: int) -> bool:
        """Whether a time window, or the lack of any window, needs an update with this `newest` time."""
        return newest > self._ledger.retention.horizon(self._ledger.clock.kept)

    def trimmed(self, update: Update) -> Update:
        """An earlier update without the orders that have been forgotten; itself, if there are none."""
        with self._shared.rows:
            is_held = self._ledger.holds(update)
        return update if is_held.all() else update.take(np.flatnonzero(is_held))

    @property
    def size(self) -> Size:
        """Of all streams, in the longest window."""
        with self._shared.rows:
            store = self._ledger.store
            items = int(np.count_nonzero(store.totals["support"]))
            return Size(store.transactions, items, store.entries, self._miners.tracked_patterns)

    @property
    def work(self) -> Work:
        return self._shared.work

    def _open(self, shared: Shared) -> None:
        self._shared = shared
        self._miners = StreamMiners(self._ledger, self.options, shared, self._levels, self._keeper.notable)

    def _view(self, name: str) -> View:
        if name not in self.views:
            raise BadSetting("view", f"is {name!r}, but the views are {', '.join(map(repr, self.views))}")
        return self.views[name]

    def _count(self, batch: Batch, now_ms: int | None, is_whole: bool) -> Outcome:
        with self._shared.turn:
            self._shared.require_sound()
            admission, outcome = self._keeper.admit(batch, wall.now() if now_ms is None else now_ms)
            if is_whole and outcome.rejections:
                row, reason, detail = outcome.rejections[0]
                error = TotalOverflow if reason == Reason.OVERFLOW else BadInput
                raise error(f"{name_transaction(batch, row)}: {detail}")
            with self._changing("The whole batch was counted."):
                labels, levels = self.describe(batch.labels, batch.levels)
                self._keeper.count(admission, batch)
                self._note_changes()
            return outcome._replace(labels=labels, levels=levels)

    def _move(self, clock: EventClock) -> None:
        with self._changing():
            self._keeper.move(clock)
            self._note_changes()

    @contextmanager
    def _changing(self, note: str = "") -> Iterator[None]:
        shared = self._shared
        with shared.turn, shared.rows, self._ledger.store.lock, uninterrupted(note):
            shared.require_sound()
            shared.is_broken = True
            yield
            shared.is_broken = False

    def _note_changes(self) -> None:
        self._changes.collect(self._ledger.names)
        self._miners.drop_emptied()


def _extents(view: View, with_previous: bool) -> list[Extent]:
    Options(window=view.window)  # which checks it
    extent = Extent.of(view.window, view.total)
    return [extent, extent.doubled()] if with_previous and view.window else [extent]
