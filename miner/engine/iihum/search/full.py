"""A full search of the lists, in passes at falling cutoffs."""

from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.collector import Collector
from miner.engine.contract import SHORT, Deadline, Goal
from miner.engine.iihum.lists import Lists
from miner.engine.iihum.search.pair_bounds import pair_bounds
from miner.engine.iihum.search.scheduler import Outcomes, Scheduler, make_tasks
from miner.engine.iihum.search.stack import ALL_ITEMS, WIDTH
from miner.engine.selection import take
from miner.native.arrays import UNBOUNDED, Int64Array

_LISTS_PER_ROW = 4
_LIKELIEST = 4  # items whose lists are searched before the pass over pairs
_MIN_FILL = 1 / 3  # of the orders, that an average promising item is in; with fewer, hardly any rows merge


def _root_bounds(lists: Lists, goal: Goal) -> Int64Array:
    """For each item, the most that a pattern of its task can earn. Included items make a single task."""
    bounds, totals = lists.bounds(), lists.store.totals
    if goal.include:
        bounds[:] = 0
        bounds[goal.include[-1]] = totals["twu"][goal.include[-1]]
    bounds[goal.excluded] = 0
    return bounds


def _items_combine_freely(goal: Goal) -> bool:
    return not (goal.include or goal.marks.required or goal.marks.is_across)


class SearchSummary(NamedTuple):
    """What a full search learnt, for a tracker to carry on from. The last three are by item."""

    threshold: int
    itemsets: Itemsets
    roots: Int64Array
    bounds: Int64Array  # the most that a pattern can earn which passes the filters and is not in `itemsets`
    reach: Int64Array  # the same, whatever its support or closedness
    steps: Int64Array


class FullSearch:
    """A task searches the patterns that start with one item. Finished tasks count even if time runs out.

    On dense data one task for all items is quicker, but it learns no bound for each item, as a tracker needs.
    So that is only for a search that `is_one_off`. It also holds every row at once, and if that takes too
    much memory, the next pass goes item by item.
    """

    raises_bar = True

    def __init__(self, lists: Lists, goal: Goal, is_one_off: bool = False) -> None:
        self._lists, self._store, self._goal = lists, lists.store, goal
        self._is_one_off, self._has_item_bounds = is_one_off, True
        self._wants_pair_bounds = goal.max_size == 2 and _items_combine_freely(goal)
        self.collector = Collector(lists.store, goal)
        self._reach = _root_bounds(lists, goal)
        self._bounds = np.where(lists.store.totals["support"] < goal.min_support, 0, self._reach)
        self._steps = np.zeros_like(self._bounds)
        self._has_found = np.zeros(len(self._bounds), np.bool_)

    @property
    def proved(self) -> int:
        return int(self._bounds.max()) + 1

    @property
    def is_finished(self) -> bool:
        return self.proved <= self.collector.bar

    def summary(self) -> SearchSummary | None:
        """None unless the search kept every pattern that it found at its bar or above, item by item."""
        collector = self.collector
        if collector.overflow_bar or collector.has_ties or not self._has_item_bounds:
            return None
        dropped = np.where(self._has_found & (collector.bar > self._goal.threshold), collector.bar - 1, 0)
        bounds, reach = np.maximum(self._bounds, dropped), np.maximum(self._reach, dropped)
        return SearchSummary(
            max(collector.bar, int(self._bounds.max())), *collector.contents(), bounds, reach, self._steps
        )

    def lower(self, cutoff: int, deadline: Deadline) -> bool:
        """Search the items that may have unreported patterns of at least `cutoff`. True if all finished."""
        if self._wants_pair_bounds:
            self._wants_pair_bounds = False
            cutoff = self._bound_pairs(cutoff, deadline)
        return self._lower_items(np.flatnonzero(self._bounds >= cutoff), cutoff, deadline)

    def _bound_pairs(self, cutoff: int, deadline: Deadline) -> int:
        """For top-k the likeliest items go first, as they may rule out the rest. Returns the new cutoff."""
        items = np.flatnonzero(self._bounds >= cutoff)
        if self._goal.top_k:
            self._lower_items(items[self._bounds[items].argsort()[-_LIKELIEST:]], cutoff, deadline)
            cutoff = max(cutoff, self.collector.bar)
            items = np.flatnonzero(self._bounds >= cutoff)
        most = pair_bounds(self._lists, self._goal, items, deadline)
        self._bounds[items] = np.minimum(self._bounds[items], most)
        self._reach[items] = np.minimum(self._reach[items], most)
        return cutoff

    def _lower_items(self, items: Int64Array, cutoff: int, deadline: Deadline) -> bool:
        collector = self.collector
        # For top-k, likely winners raise the bar early. Otherwise the longest tasks should not come last.
        keys = -self._bounds[items] if self._goal.top_k else self._store.totals["twu"][items]
        items, had_ties = items[keys.argsort()], collector.has_ties
        missed, self._steps[items] = self._search(items, cutoff, deadline)
        collector.trim()
        done = missed != UNBOUNDED
        self._bounds[items[done]] = np.minimum(missed[done], max(cutoff, collector.bar) - 1)
        if not self._goal.closed:
            self._reach[items[done]] = missed[done]
        if done.all():
            return True
        self._withdraw(items[~done])
        return collector.has_ties != had_ties

    def _search(self, items: Int64Array, cutoff: int, deadline: Deadline) -> Outcomes:
        collector, names = self.collector, self._store.names
        has_ties, overflowed = collector.has_ties, bool(collector.overflow_bar)
        goal = self._goal._replace(threads=1) if has_ties else self._goal
        as_one = self._is_one_off and not has_ties and self._is_dense(items, cutoff)
        self._has_item_bounds &= not as_one
        tasks = (np.array([ALL_ITEMS]), cutoff) if as_one else (items, cutoff, self._reach[items])
        scheduler = Scheduler(self._store, goal, make_tasks(*tasks))
        if has_ties:
            names.rank_all(np.ones(len(names), np.bool_))

        def steer() -> None:
            scheduler.raise_bar(collector.bar)
            if has_ties and collector.last_tie is not None:
                scheduler.break_ties(names.rank, collector.last_tie)

        def collect(itemsets: Itemsets, tasks: Int64Array) -> bool:
            roots = self._lists.first_items(itemsets) if as_one else items[tasks]
            in_time = self._add_new(itemsets, roots, deadline)
            steer()
            # The first overflow shows that this cutoff is far too low, so it is better to start from above.
            return in_time and has_ties == collector.has_ties and overflowed == bool(collector.overflow_bar)

        steer()
        outcomes = scheduler.run(collect, deadline)
        if as_one and scheduler.ran_out_of_memory:
            self._is_one_off = False
        else:
            collector.memory_failures += scheduler.ran_out_of_memory
        return Outcomes._make(np.broadcast_to(column, len(items)) for column in outcomes)

    def _is_dense(self, items: Int64Array, cutoff: int) -> bool:
        """Whether one task for all items beats a task for each.

        It does where their lists have mostly the same rows, and one dense frame can hold and merge those.
        """
        goal, totals = self._goal, self._store.totals
        if goal.max_size <= SHORT or not _items_combine_freely(goal):
            return False
        promising, rows = totals["support"][totals["twu"] >= cutoff], self._store.transactions
        if len(promising) > WIDTH or promising.sum() < _MIN_FILL * len(promising) * rows:
            return False
        return bool(totals["support"][items].sum() > _LISTS_PER_ROW * rows)

    def _add_new(self, itemsets: Itemsets, roots: Int64Array, deadline: Deadline) -> bool:
        """Collect the patterns that no earlier pass has reported. False if time ran out."""
        new = np.flatnonzero(itemsets.utility <= self._bounds[roots])
        if len(new) < len(roots):
            itemsets, roots = take(itemsets, new), roots[new]
        self._has_found[roots] = True
        return self.collector.add(itemsets, roots, deadline)

    def _withdraw(self, unfinished: Int64Array) -> None:
        """Take back what this pass found for these items, since their tasks will report it again."""
        itemsets, roots = self.collector.contents()
        is_unfinished = np.isin(roots, unfinished, kind="table")
        self.collector.keep(~is_unfinished | (itemsets.utility > self._bounds[roots]))
