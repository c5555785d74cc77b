"""The incremental refresh: exact, at a cost that follows the batch.

Each item answers for the patterns that start with it. Those above a floor, a margin under the threshold,
are tracked. For the others it keeps a ceiling, which each new transaction raises by the most that it can
add. While the ceiling is under the threshold there is nothing to do. When it is not, a search of just the
item's new transactions often shows that no untracked pattern gained that much. Failing that, the item's
list alone is searched again. With one floor for all items, a long basket would cost a full search.
"""

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.closedness import CLOSED, UNKNOWN, judge
from miner.engine.contract import Deadline, Found, Goal
from miner.engine.iihum.lists import Lists
from miner.engine.iihum.refresh.ceilings import WATCH, raise_ceilings
from miner.engine.iihum.refresh.tracked_patterns import TrackedPatterns
from miner.engine.iihum.search.full import SearchSummary
from miner.engine.iihum.search.scheduler import Scheduler, make_tasks, roles
from miner.engine.iihum.search.stack import MAX_ROOM
from miner.engine.selection import join, take
from miner.native.arrays import (
    UNBOUNDED,
    BoolArray,
    Float64Array,
    Int64Array,
    Records,
    grown,
)

CHEAP_STEPS = 2_000  # a list that costs less is simply searched again
SPARE_STEPS = 50_000  # what any list may cost beyond its allowance
JUST_UNDER = 0.9  # of a utility that was enough before: where top-k looks first

# These decide only the speed. Wider margins trade searches of lists for patterns to track, and gain nothing.
_MIN_MARGIN, _MAX_MARGIN = 0.005, 0.6
_USUAL_MARGIN, _MAX_FIRST_MARGIN, _FEW_PATTERNS = 0.2, 0.45, 8  # the first if there are too few to judge by
_AFTER_GIVING_UP, _AFTER_CROWDING, _AFTER_EASE = 0.3, 0.7, 1.4  # what a list's margin is multiplied by
_STEPS_PER_ROW, _MAX_COST = 32, 5  # a list's usual cost, and how many times that a search may take
_SPARE_PATTERNS = 32  # a list may track this many more under the cutoff than it has above
_MIN_PROGRESS = 0.1  # the share of its due lists that a tracker which is behind must finish in a refresh
_MIN_ROOM, _ROOM_PER_RANK = 50_000, 20  # patterns that top-k may track


def _shape(goal: Goal) -> object:
    return goal.min_size, goal.max_size, set(goal.include), goal.skipped, goal.closed, goal.threads


def _first_margin(utilities: Int64Array, threshold: int) -> float:
    """The drop in the threshold that would about double the number of patterns."""
    if len(utilities) < _FEW_PATTERNS:
        return _USUAL_MARGIN
    return float(np.clip(1 - threshold / np.median(utilities), _MIN_MARGIN, _MAX_FIRST_MARGIN))


def _margin_change(gave_up: BoolArray, was_cheap: BoolArray, crowding: Float64Array) -> Float64Array:
    """`crowding` is how many patterns a list has under the cutoff, over how many it may have."""
    eased = np.where(was_cheap & (crowding <= 1), _AFTER_EASE, 1)
    return np.where(gave_up, _AFTER_GIVING_UP, np.where(crowding > 3, _AFTER_CROWDING, eased))


class Tracker:
    """Carries on from a full search. The lists must keep their order while it lives.

    If the history was too large for that search to finish, the tracker `is_behind`: its refreshes go on
    with the items that were left, and are incomplete until it has caught up.
    """

    def __init__(self, lists: Lists, goal: Goal, summary: SearchSummary) -> None:
        self._lists, self._store, self._goal = lists, lists.store, goal
        self._summary: SearchSummary | None = summary
        self._threshold = summary.threshold
        self._seen = lists.store.row_count
        self._removed: list[Int64Array] = []
        self._watches: Records = np.zeros(0, WATCH)
        self._due_at = summary.bounds  # the ceiling, or less while no row has touched what support ruled out
        self._margin = 0.0
        self.tracked = TrackedPatterns(lists.store, goal.threads)
        self.is_behind = bool(summary.bounds.max() >= summary.threshold)

    @property
    def backlog(self) -> int:
        """The rows added and removed since the last refresh."""
        return self._store.row_count - self._seen + sum(map(len, self._removed))

    def serves(self, goal: Goal) -> bool:
        """The threshold, `top_k`, the least support and the budgets may change, and new items may come."""
        return _shape(goal) == _shape(self._goal) and goal.marks.extends(self._goal.marks)

    def note_removed(self, rows: Int64Array) -> None:
        if len(rows):
            self._removed.append(rows)

    def refresh(self, goal: Goal, deadline: Deadline) -> Found | None:
        """None if tracking cannot give the answer. Then the tracker is of no more use."""
        earlier, self._goal = self._goal, goal._replace(include=self._goal.include)
        self._catch_up()
        if goal.min_support < earlier.min_support:
            self._due_at[: len(self._watches)] = self._watches["ceiling"]
        threshold, top_k, searched = goal.threshold, goal.top_k, False
        while (chosen := self._passing(threshold, deadline)) is not None:
            utility, cutoff, count = self.tracked.itemsets.utility, threshold, int(np.count_nonzero(chosen))
            if min(count, top_k or count) > self._goal.max_patterns:
                return None
            if top_k and count >= top_k:
                cutoff = int(np.partition(utility[chosen], -top_k)[-top_k])
            due = np.flatnonzero(self._due_at >= cutoff)
            if not len(due):
                self._threshold, self.is_behind = cutoff, False
            elif self.is_behind and searched and not deadline.left:
                cutoff = int(self._due_at.max()) + 1
            else:
                if top_k and count < top_k:
                    cutoff = max(cutoff, min(self._threshold, int(self._due_at.max() * JUST_UNDER)))
                    due = due[self._due_at[due] >= cutoff]
                if not (
                    searched := self._search_lists(self._rule_out(due, cutoff, deadline), cutoff, deadline)
                ):
                    return None
                continue
            return Found(
                self.tracked.ranked(chosen if cutoff == threshold else chosen & (utility >= cutoff)), cutoff
            )
        return None

    def _catch_up(self) -> None:
        goal, store = self._goal, self._store
        if summary := self._summary:
            # This waits for the first refresh, so that a single search pays nothing for tracking.
            self._summary, self._margin = None, _first_margin(summary.itemsets.utility, summary.threshold)
            self._watches = np.zeros(len(summary.reach), WATCH)
            self._watches["margin"] = self._margin
            self._settle(slice(None), summary.reach, summary.steps)
            self.tracked.replace(summary.roots[:0], summary.itemsets, summary.roots)
        if (known := len(self._watches)) < len(store.names):
            self._watches, self._due_at = (
                grown(self._watches, len(store.names)),
                grown(self._due_at, len(store.names)),
            )
            self._watches["margin"][known:] = self._margin
        self._lists.arrange()
        limited = goal.max_size <= MAX_ROOM and not goal.include
        shape = (
            roles(store, goal),
            (-1, *goal.include)[-1],
            np.zeros(limited * (goal.max_size - 1), np.int64),
            limited,
        )
        for sign, rows in [
            (1, np.arange(self._seen, store.row_count)),
            *((-1, rows) for rows in self._removed),
        ]:
            if len(rows):
                self.tracked.count_rows(rows, sign)
                raise_ceilings(store.arena, rows, sign, *shape, self._watches, self._due_at)
        self._seen, self._removed = store.row_count, []

    def _passing(self, threshold: int, deadline: Deadline) -> BoolArray | None:
        itemsets, goal = self.tracked.itemsets, self._goal
        passes = itemsets.utility >= threshold
        if goal.min_support > 1:
            passes &= itemsets.support >= goal.min_support
        if goal.closed:
            closedness = self.tracked.closedness
            unknown = np.flatnonzero(passes & (closedness == UNKNOWN))
            verdicts = judge(self._store, itemsets, unknown, goal, deadline)
            if verdicts is None:
                return None
            closedness[unknown] = verdicts
            passes &= closedness == CLOSED
        return passes

    def _rule_out(self, due: Int64Array, cutoff: int, deadline: Deadline) -> Int64Array:
        """Search the due items' new rows to lower their ceilings. Returns the items that are still due."""
        watches = self._watches[due]
        gain = (
            (cutoff - watches["floor"]) // 4 * 3
        )  # the rest is for later batches; other shares do no better
        # Once the checks have cost as much as searching the list does, it is time to search it.
        allowance = watches["cost"] - watches["spent"]
        tried = np.flatnonzero((gain > 0) & (allowance >= CHEAP_STEPS))
        if not len(tried):
            return due
        items, gain, watches = due[tried], gain[tried], watches[tried]
        tasks = make_tasks(items, gain)
        tasks["since"], tasks["allowance"] = watches["since"], allowance[tried] // 2 + SPARE_STEPS // 50
        gainers = np.zeros_like(items)

        def collect(_: Itemsets, tasks: Int64Array) -> bool:
            gainers[:] += np.bincount(tasks, minlength=len(items))
            return True

        goal = self._goal._replace(min_support=1, closed=False)
        missed, steps = Scheduler(self._store, goal, tasks).run(collect, deadline)
        self._watches["spent"][items] += steps
        # The search finds the tracked gainers too, so equal counts mean that there is no other.
        clear = (missed != UNBOUNDED) & (gainers == self.tracked.count_gainers(items, gain))
        ceiling = watches["floor"][clear] + missed[clear]
        self._watches["ceiling"][items[clear]] = self._due_at[items[clear]] = ceiling
        return due[self._due_at[due] >= cutoff]

    def _search_lists(self, items: Int64Array, cutoff: int, deadline: Deadline) -> bool:
        """Search the items' lists a margin under `cutoff`, and closer wherever that proves too costly.

        False if that finds too many patterns, or time runs out with little done.
        """
        enough = len(items) * (1 - _MIN_PROGRESS)
        while len(items) and deadline.left:
            margin = self._watches["margin"][items]
            floors = np.maximum(cutoff - (cutoff * margin).astype(np.int64), 1)
            usual = np.maximum(
                self._watches["cost"][items], _STEPS_PER_ROW * self._store.totals["size"][items]
            )
            tasks = make_tasks(items, floors)
            tasks["allowance"] = np.where(margin >= _MIN_MARGIN, _MAX_COST * usual + SPARE_STEPS, UNBOUNDED)
            if not (outcome := self._run(tasks, deadline)):
                return False
            found, task, missed, steps = outcome
            extra = np.bincount(task[found.utility < cutoff], minlength=len(items))
            room = np.bincount(task, minlength=len(items)) - extra + _SPARE_PATTERNS
            done, gave_up = missed != UNBOUNDED, steps > tasks["allowance"]
            margin *= _margin_change(
                gave_up, done & (2 * steps <= 3 * usual + SPARE_STEPS // 5), extra / room
            )
            self._watches["margin"][items] = np.clip(margin, _MIN_MARGIN / 2, _MAX_MARGIN)
            self._rank_ahead(found, cutoff)
            self.tracked.replace(items[done], found, items[task])
            self._settle(items[done], missed[done], steps[done])
            self._due_at[items[done]] = np.minimum(missed, floors - 1)[done]
            items = items[~done]
        return not len(items) or (self.is_behind and len(items) <= enough)

    def _rank_ahead(self, found: Itemsets, cutoff: int) -> None:
        """Ranking a new name renumbers every tracked pattern, so likely successors go with it."""
        names = self._store.names
        if len(self.tracked) > len(names) and not np.isin(found.item, names.ranked, kind="table").all():
            names.rank_all(self._store.totals["twu"] >= cutoff // 4)

    def _settle(self, items: Int64Array | slice, floor: Int64Array, cost: Int64Array) -> None:
        """The items' lists have been searched up to the last row seen."""
        watches = self._watches
        watches["floor"][items] = watches["ceiling"][items] = floor
        watches["since"][items], watches["cost"][items], watches["spent"][items] = self._seen, cost, 0

    def _run(
        self, tasks: Records, deadline: Deadline
    ) -> tuple[Itemsets, Int64Array, Int64Array, Int64Array] | None:
        """The patterns of the tasks that finished, their tasks, and every task's outcome."""
        parts: list[Itemsets] = []
        tags = [np.zeros(0, np.int64)]
        most = min(2 * self._goal.max_patterns, _MIN_ROOM + _ROOM_PER_RANK * (self._goal.top_k or UNBOUNDED))
        room = [most - len(self.tracked), self._goal.max_entries - int(self.tracked.itemsets.start[-1]) // 2]

        def collect(itemsets: Itemsets, tasks: Int64Array) -> bool:
            parts.append(itemsets)
            tags.append(tasks)
            room[:] = room[0] - len(tasks), room[1] - len(itemsets.item)
            return min(room) >= 0

        scheduler = Scheduler(self._store, self._goal._replace(closed=False), tasks)
        missed, steps = scheduler.run(collect, deadline)
        if min(room) < 0 or scheduler.ran_out_of_memory:
            return None
        found, task = join(parts), np.concatenate(tags)
        if (missed == UNBOUNDED).any():
            finished = np.flatnonzero(missed[task] != UNBOUNDED)
            found, task = take(found, finished), task[finished]
        return found, task, missed, steps
