"""A full search. It comes down to its threshold from above, so that it has something proved at all times."""

from time import perf_counter

import numpy as np

from miner.engine import Deadline, Found, Goal
from miner.harvest import Harvest
from miner.iihum.crew import Crew, make_tasks
from miner.iihum.lists import Lists
from miner.itemsets import take
from miner.patterns import Itemsets
from miner.rows import UNBOUNDED, Int64Array

_DIRECT_SHARE = 0.8  # of the time, for going straight to a known threshold


def root_bounds(lists: Lists, goal: Goal) -> Int64Array:
    """For each item, the most that a pattern of its task can earn. Included items make a single task."""
    bounds, totals = lists.bounds(), lists.store.totals
    if goal.include:
        bounds[:] = 0
        bounds[goal.include[-1]] = totals["twu"][goal.include[-1]]
    bounds[list(goal.exclude)] = 0
    return bounds


class Ladder:
    """`bounds[i]` is what a pattern that starts with item i can earn at most and still be unreported."""

    def __init__(self, lists: Lists, goal: Goal, threads: int) -> None:
        self._store, self._goal, self._threads = lists.store, goal, threads
        self._harvest = Harvest(lists.store, goal)
        self._bounds = root_bounds(lists, goal)
        self._bounds[lists.store.totals["support"] < goal.min_support] = 0
        self.steps = np.zeros_like(self._bounds)  # what each item's last task cost

    def search(self, deadline: Deadline, hint: int | None = None) -> Found:
        """`hint` is a level to try first for `top_k`."""
        started, ratio = perf_counter(), 0.5
        if not self._goal.top_k:
            self._descend(self._goal.threshold, deadline.within(_DIRECT_SHARE * deadline.left))
        while (proved := int(self._bounds.max()) + 1) > self._harvest.bar and deadline.left:
            level = max(self._harvest.bar, min(hint or int(proved * ratio), proved - 1))
            # A step that lands past a cliff is cut short, and tried again shorter and with more time.
            patience = min(
                deadline.left / 2, 0.05 + 3 * (perf_counter() - started) + self._store.entries * 1e-7
            )
            if not self._descend(
                level, deadline if level == proved - 1 else deadline.within(max(patience, 0.01))
            ):
                ratio = (1 + 3 * min(max(ratio, level / proved), 1)) / 4 if hint else (1 + level / proved) / 2
            hint = None
        return self._harvest.finish(int(self._bounds.max()) + 1)

    def _descend(self, level: int, deadline: Deadline) -> bool:
        """Search the items that may have unreported patterns of at least `level`. True if all finished."""
        harvest, names = self._harvest, self._store.names
        items = np.flatnonzero(self._bounds >= level)
        # For top-k, likely winners raise the bar early. Otherwise the longest tasks should not come last.
        items = items[
            np.argsort(-self._bounds[items] if self._goal.top_k else self._store.totals["twu"][items])
        ]
        has_ties = harvest.last_tie is not None
        crew = Crew(self._store, self._goal, make_tasks(items, level), 1 if has_ties else self._threads)
        if has_ties:
            names.rank_all(np.arange(len(names), dtype=np.int32))

        def steer() -> None:
            crew.raise_bar(harvest.bar)
            if has_ties and harvest.last_tie is not None:
                crew.break_ties(names.rank, harvest.last_tie)

        def collect(itemsets: Itemsets, tasks: Int64Array) -> bool:
            roots = items[tasks]
            new = np.flatnonzero(itemsets.utility <= self._bounds[roots])
            if len(new) < len(roots):
                itemsets, roots = take(itemsets, new), roots[new]
            in_time = harvest.add(itemsets, roots, deadline)
            steer()
            return in_time and has_ties == (harvest.last_tie is not None)

        steer()
        missed, self.steps[items] = crew.run(collect, deadline)
        harvest.trim()
        done = missed != UNBOUNDED
        self._bounds[items[done]] = np.minimum(missed[done], max(level, harvest.bar) - 1)
        if not done.all():
            # An unfinished task will report its patterns again.
            unfinished = np.zeros(len(names), np.bool_)
            unfinished[items[~done]] = True
            itemsets, roots = harvest.contents()
            harvest.keep(~unfinished[roots] | (itemsets.utility > self._bounds[roots]))
        return bool(done.all()) or has_ties != (harvest.last_tie is not None)
