"""The IIHUM engine: the lists, and the choice between a refresh and a full search."""

from time import perf_counter
from weakref import WeakSet

import numpy as np

from miner.common.stats import Work
from miner.engine.contract import SHORT, Deadline, Found, Goal, Search
from miner.engine.iihum.lists import Lists
from miner.engine.iihum.refresh.policy import FEW_ENTRIES, Policy
from miner.engine.iihum.refresh.tracker import JUST_UNDER, Tracker
from miner.engine.iihum.search.full import FullSearch
from miner.engine.iihum.search.loading import load_search
from miner.engine.iihum.search.pair_bounds import load_pair_bounds
from miner.engine.thresholds import descend
from miner.ledger.store import Store
from miner.native.arrays import Int32Array, Int64Array
from miner.native.threads import thread_count
from miner.options import Options

_REFRESH_SHARE = 2 / 3  # of the time, which leaves some for a full search


class ListEngine:
    """Trackers need the lists to keep their order, so it is only restored when none would be lost."""

    def __init__(self, store: Store, options: Options, work: Work) -> None:
        self._eager, self._threads = options.restructure == "eager", thread_count(options.threads)
        self._standing: WeakSet[_StandingSearch] = WeakSet()
        self.work = work
        self._build(store)

    @property
    def counters(self) -> dict[str, int]:
        trackers = self._trackers()
        return {
            "tracked_patterns": sum(len(tracker.tracked) for tracker in trackers),
            "resumable_searches": sum(tracker.is_behind for tracker in trackers),
        }

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        self.lists.update(items, removed)
        if self._eager and self.lists.is_stale:
            self.drop_trackers()
            self.lists.restructure()
        for tracker in self._trackers() if len(removed) else ():
            tracker.note_removed(removed)

    def reset(self, store: Store) -> None:
        self.drop_trackers()
        self._build(store)

    def prepare(self, max_size: int) -> None:
        load_search(max_size <= SHORT)
        if max_size == 2:
            load_pair_bounds()

    def search(self, goal: Goal, deadline: Deadline) -> Found:
        return self.search_all(goal, deadline, None)[0]

    def standing_search(self) -> Search:
        self._standing.add(search := _StandingSearch(self))
        return search

    def search_all(
        self, goal: Goal, deadline: Deadline, first_cutoff: int | None
    ) -> tuple[Found, FullSearch]:
        """`first_cutoff` is None for a query's first search, which may well be its only one."""
        if not self._trackers():
            self.lists.restructure()
        search = FullSearch(self.lists, goal, is_one_off=first_cutoff is None)
        self.work.full_searches += 1
        is_tiny = self.lists.store.entries < FEW_ENTRIES  # then top-k may as well start at the bottom
        return descend(search, deadline, 1 if is_tiny else first_cutoff or 0), search

    def drop_trackers(self) -> None:
        for search in self._standing:
            search.tracker = None

    def _build(self, store: Store) -> None:
        self.lists = Lists(store, self.work, self._threads)
        if len(store.names):
            self.lists.update(np.arange(len(store.names), dtype=np.int32), np.zeros(0, np.int64))

    def _trackers(self) -> list[Tracker]:
        return [search.tracker for search in self._standing if search.tracker]


class _StandingSearch:
    """Refreshes one query's tracked patterns or, where that does not pay, searches in full."""

    def __init__(self, engine: ListEngine) -> None:
        self._engine, self._policy = engine, Policy()
        self._first_cutoff: int | None = None
        self.tracker: Tracker | None = None

    def __call__(self, goal: Goal, deadline: Deadline) -> Found:
        found = self._refresh(goal, deadline) or self._search_all(goal, deadline)
        self._first_cutoff = int(found.threshold * JUST_UNDER)
        return found

    def _refresh(self, goal: Goal, deadline: Deadline) -> Found | None:
        tracker, lists = self.tracker, self._engine.lists
        self.tracker = None  # until it has answered: an interrupt may leave it half done
        if not tracker or not tracker.serves(goal):
            return None
        if self._policy.has_drifted(lists):
            self._engine.drop_trackers()
            return None
        if not (seconds := self._policy.allowance(lists, tracker.backlog)):
            return None
        started = perf_counter()
        if not tracker.is_behind:
            deadline = deadline.within(min(seconds, deadline.left * _REFRESH_SHARE))
        found = tracker.refresh(goal, deadline)
        if self._policy.keeps_paying(lists, perf_counter() - started, found is not None):
            self.tracker = tracker
        self._engine.work.refreshes += found is not None
        return found

    def _search_all(self, goal: Goal, deadline: Deadline) -> Found:
        started, lists = perf_counter(), self._engine.lists
        found, search = self._engine.search_all(goal, deadline, self._first_cutoff)
        summary = search.summary()
        if summary and self._policy.should_track(lists, perf_counter() - started, search.is_finished):
            self.tracker = Tracker(lists, goal, summary)
        return found
