"""The IIHUM engine: the lists, and the choice between a refresh and a full search."""

from functools import cache
from time import perf_counter

import numpy as np

from miner.descent import descend
from miner.engine import Deadline, Found, Goal
from miner.iihum.crew import Crew, make_tasks
from miner.iihum.ladder import Ladder
from miner.iihum.lists import Lists
from miner.iihum.payoff import FEW_ENTRIES, Payoff
from miner.iihum.tracker import Tracker
from miner.options import Options
from miner.rows import Int32Array, Int64Array
from miner.stats import Work
from miner.store import Store


@cache
def load_search() -> None:
    """Compile the search, or load it, now: that must not count against the first search's budget."""
    goal = Goal(threshold=1, max_patterns=1)
    Crew(Store(), goal, make_tasks(np.zeros(0, np.int64), 1)).run(lambda *_: True, Deadline(0))


class ListEngine:
    def __init__(self, store: Store, options: Options, work: Work) -> None:
        load_search()
        self._eager = options.restructure == "eager"
        self._work = work
        self._payoff = Payoff()
        self._tracker: Tracker | None = None
        self._last_threshold = 0
        self.lists = Lists(store, work)

    @property
    def counters(self) -> dict[str, int]:
        return {"tracked_patterns": len(self._tracker.tracked) if self._tracker else 0}

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        self.lists.update(items, removed)
        if self._eager and self.lists.is_stale:
            self._tracker = None
            self.lists.restructure()
        if self._tracker:
            self._tracker.note_removed(removed)

    def reset(self, store: Store) -> None:
        self.lists, self._tracker = Lists(store, self._work), None
        self.lists.update(np.arange(len(store.names), dtype=np.int32), np.zeros(0, np.int64))

    def search(self, goal: Goal, deadline: Deadline, standing: bool) -> Found:
        found = self._refresh(goal, deadline) if standing else None
        found = found or self._search_all(goal, deadline, standing)
        self._last_threshold = found.threshold if standing else self._last_threshold
        return found

    def _refresh(self, goal: Goal, deadline: Deadline) -> Found | None:
        tracker = self._tracker
        self._tracker = None  # until it has answered: an interrupt may leave it half done
        if not tracker or not tracker.serves(goal):
            return None
        if not (seconds := self._payoff.allowance(self.lists, tracker.backlog)):
            return None
        started = perf_counter()
        if not tracker.is_behind:
            deadline = deadline.within(min(seconds, deadline.left * 2 / 3))  # leaves time for a full search
        found = tracker.refresh(goal.threshold, deadline)
        if self._payoff.keeps_paying(self.lists, perf_counter() - started, found is not None):
            self._tracker = tracker
        self._work.refreshes += found is not None
        return found

    def _search_all(self, goal: Goal, deadline: Deadline, standing: bool) -> Found:
        started = perf_counter()
        if not self._tracker:
            self.lists.restructure()
        ladder = Ladder(self.lists, goal)
        # Top-k starts at the bottom of a tiny history, and otherwise just under where it last ended.
        is_tiny = self.lists.store.entries < FEW_ENTRIES
        found = descend(ladder, deadline, 1 if is_tiny else self._last_threshold * 9 // 10 if standing else 0)
        self._work.full_searches += 1
        survey = ladder.survey() if standing else None
        if survey and self._payoff.should_track(self.lists, perf_counter() - started, ladder.is_finished):
            self._tracker = Tracker(self.lists, goal, survey)
        return found
