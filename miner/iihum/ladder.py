"""A full search of the lists, in passes at falling levels."""

from typing import NamedTuple

import numpy as np

from miner.engine import Deadline, Goal
from miner.harvest import Harvest
from miner.iihum.crew import Crew, Outcomes, make_tasks
from miner.iihum.lists import Lists
from miner.itemsets import take
from miner.patterns import Itemsets
from miner.rows import UNBOUNDED, Int64Array


def _root_bounds(lists: Lists, goal: Goal) -> Int64Array:
    """For each item, the most that a pattern of its task can earn. Included items make a single task."""
    bounds, totals = lists.bounds(), lists.store.totals
    if goal.include:
        bounds[:] = 0
        bounds[goal.include[-1]] = totals["twu"][goal.include[-1]]
    bounds[list(goal.exclude)] = 0
    return bounds


class Survey(NamedTuple):
    """What a full search learnt, for a tracker to carry on from. The last three are by item."""

    threshold: int
    itemsets: Itemsets
    roots: Int64Array
    bounds: Int64Array  # the most that a pattern can earn which passes the filters and is not in `itemsets`
    reach: Int64Array  # the same, whatever its support or closedness
    steps: Int64Array


class Ladder:
    """A task searches the patterns that start with one item. Finished tasks count even if time runs out."""

    def __init__(self, lists: Lists, goal: Goal) -> None:
        self._store, self._goal = lists.store, goal
        self.harvest = Harvest(lists.store, goal)
        self._reach = _root_bounds(lists, goal)
        self._bounds = np.where(lists.store.totals["support"] < goal.min_support, 0, self._reach)
        self._steps = np.zeros_like(self._bounds)
        self._has_found = np.zeros(len(self._bounds), np.bool_)

    @property
    def proved(self) -> int:
        return int(self._bounds.max()) + 1

    @property
    def is_finished(self) -> bool:
        return self.proved <= self.harvest.bar

    def survey(self) -> Survey | None:
        """None unless the search kept every pattern that it found at its bar or above."""
        harvest = self.harvest
        if harvest.overflow_bar or harvest.has_ties:
            return None
        dropped = np.where(self._has_found & (harvest.bar > self._goal.threshold), harvest.bar - 1, 0)
        bounds, reach = np.maximum(self._bounds, dropped), np.maximum(self._reach, dropped)
        return Survey(
            max(harvest.bar, int(self._bounds.max())), *harvest.contents(), bounds, reach, self._steps
        )

    def lower(self, level: int, deadline: Deadline) -> bool:
        """Search the items that may have unreported patterns of at least `level`. True if all finished."""
        harvest, items = self.harvest, np.flatnonzero(self._bounds >= level)
        # For top-k, likely winners raise the bar early. Otherwise the longest tasks should not come last.
        keys = -self._bounds[items] if self._goal.top_k else self._store.totals["twu"][items]
        items, had_ties = items[keys.argsort()], harvest.has_ties
        missed, self._steps[items] = self._search(items, level, deadline)
        harvest.trim()
        done = missed != UNBOUNDED
        self._bounds[items[done]] = np.minimum(missed[done], max(level, harvest.bar) - 1)
        if not self._goal.closed:
            self._reach[items[done]] = missed[done]
        if done.all():
            return True
        self._withdraw(items[~done])
        return harvest.has_ties != had_ties

    def _search(self, items: Int64Array, level: int, deadline: Deadline) -> Outcomes:
        harvest, names = self.harvest, self._store.names
        has_ties, overflowed = harvest.has_ties, bool(harvest.overflow_bar)
        goal = self._goal._replace(threads=1) if has_ties else self._goal
        crew = Crew(self._store, goal, make_tasks(items, level))
        if has_ties:
            names.rank_all(np.ones(len(names), np.bool_))

        def steer() -> None:
            crew.raise_bar(harvest.bar)
            if has_ties and harvest.last_tie is not None:
                crew.break_ties(names.rank, harvest.last_tie)

        def collect(itemsets: Itemsets, tasks: Int64Array) -> bool:
            in_time = self._add_new(itemsets, items[tasks], deadline)
            steer()
            # The first overflow shows that this level is far too low, so it is better to start from above.
            return in_time and has_ties == harvest.has_ties and overflowed == bool(harvest.overflow_bar)

        steer()
        return crew.run(collect, deadline)

    def _add_new(self, itemsets: Itemsets, roots: Int64Array, deadline: Deadline) -> bool:
        """Harvest the patterns that no earlier pass has reported. False if time ran out."""
        new = np.flatnonzero(itemsets.utility <= self._bounds[roots])
        if len(new) < len(roots):
            itemsets, roots = take(itemsets, new), roots[new]
        self._has_found[roots] = True
        return self.harvest.add(itemsets, roots, deadline)

    def _withdraw(self, unfinished: Int64Array) -> None:
        """Take back what this pass found for these items, since their tasks will report it again."""
        itemsets, roots = self.harvest.contents()
        is_unfinished = np.isin(roots, unfinished, kind="table")
        self.harvest.keep(~is_unfinished | (itemsets.utility > self._bounds[roots]))
