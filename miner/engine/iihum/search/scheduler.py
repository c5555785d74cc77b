"""Runs a list of tasks on threads, until they are done or told to stop."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Condition
from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.contract import SHORT, Deadline, Goal
from miner.engine.iihum.search.searcher import Searcher, Share
from miner.engine.iihum.search.stack import ALL_ITEMS, EXCLUDED, INCLUDED, RULES, TASK, Assignment, WithDense
from miner.ledger.store import Store
from miner.native.arrays import UNBOUNDED, Int32Array, Int64Array, Records, UInt8Array
from miner.native.threads import start

# Steps between pauses; a step is about a nanosecond. Short searches end before any thread is woken.
FIRST_QUOTA, _LAST_QUOTA = 200_000, 4_000_000

_spare_searchers: list[Searcher] = []


class Outcomes(NamedTuple):
    """For each task: a bound on what it did not report (`UNBOUNDED` if it did not finish), and its cost."""

    missed: Int64Array
    steps: Int64Array


def make_tasks(items: Int64Array, cutoff: Int64Array | int, bound: Int64Array | int = UNBOUNDED) -> Records:
    tasks = np.empty(len(items), TASK)
    tasks["item"], tasks["cutoff"], tasks["since"], tasks["allowance"] = items, cutoff, -1, UNBOUNDED
    tasks["bound"] = bound
    return tasks


def roles(store: Store, goal: Goal) -> UInt8Array:
    excluded = goal.excluded
    role = np.zeros(len(store.names) if goal.include or len(excluded) else 0, np.uint8)
    if len(role):
        role[excluded], role[list(goal.include)] = EXCLUDED, INCLUDED
    return role


class Scheduler:
    """Threads take tasks in order; when none is left, an idle thread gets part of a busy one's stack."""

    def __init__(self, store: Store, goal: Goal, tasks: Records) -> None:
        self._store, self._goal = store, goal
        marks, no_items = goal.marks, np.zeros(0, np.int32)
        closed = goal.closed and not marks.is_across  # its shortcuts assume that any item can join a pattern
        filters = goal.min_size, goal.max_size, goal.min_support, closed, len(goal.include)
        rules = np.array([(1, *filters, marks.required, marks.is_across, 0)], RULES)
        self._assignment = Assignment(
            rules,
            tasks,
            np.zeros(1, np.int64),
            roles(store, goal),
            marks.sets,
            marks.value,
            no_items,
            no_items,
            np.arange(store.row_count * (ALL_ITEMS in tasks["item"][:1]), dtype=np.int32),
        )
        self._change = Condition()
        self._searchers: list[Searcher] = []
        self._helpers: list[Future[None]] = []
        self._shares: list[Share] = []
        self._idle = 0
        self._over = self.ran_out_of_memory = False
        self._error: BaseException | None = None

    def raise_bar(self, bar: int) -> None:
        self._assignment.rules["bar"] = bar

    def break_ties(self, rank: Int32Array, last_wanted: Int32Array) -> None:
        """Pass over patterns that only equal the bar and come after `last_wanted`. Needs one thread."""
        self._assignment.rules["tie_size"] = len(last_wanted) or -1
        self._assignment = self._assignment._replace(rank=rank, tie=last_wanted)

    def run(self, collect: Callable[[Itemsets, Int64Array], bool], deadline: Deadline) -> Outcomes:
        """`collect` gets patterns with their tasks, on one thread at a time, and returns whether to go on."""
        self._collect, self._deadline = collect, deadline
        try:
            self._work(self._add_searcher())
        finally:  # even after an interrupt, no thread may go on reading the store
            for helper in self._helpers:
                helper.result()
        del self._collect  # it may refer to this scheduler, and a cycle would keep all that it collected
        if self._error:
            raise self._error
        missed, steps = self._searchers[0].missed, self._searchers[0].steps
        for searcher in self._searchers:
            searcher.end()
        for searcher in self._searchers[1:]:
            missed, steps = np.maximum(missed, searcher.missed), steps + searcher.steps
        missed[self._assignment.next_task[0] :] = UNBOUNDED
        for share in self._shares:
            missed[share.task] = UNBOUNDED
        _spare_searchers.extend(self._searchers)
        return Outcomes(missed, steps)

    def _add_searcher(self) -> Searcher:
        searcher = None
        with suppress(IndexError):
            searcher = _spare_searchers.pop()
        searcher = searcher or Searcher()
        goal, tasks = self._goal, len(self._assignment.tasks)
        searcher.begin(self._store, tasks, list(goal.include), goal.max_stack_bytes // goal.threads)
        self._searchers.append(searcher)
        return searcher

    def _work(self, searcher: Searcher) -> None:
        # Few patterns at a time let top-k raise its bar early, and keep the check for closedness short.
        quota, patterns = FIRST_QUOTA, 256 + 4 * (self._goal.top_k or (256 if self._goal.closed else 2**31))
        with_dense: WithDense = True if self._goal.max_size > SHORT else None
        try:
            while self._pause(searcher, searcher.advance(self._assignment, quota, patterns, with_dense)):
                while len(self._searchers) < self._goal.threads:
                    self._helpers.append(start(partial(self._work, self._add_searcher())))
                quota = FIRST_QUOTA if self._idle else min(quota * 5 // 4 + 1, _LAST_QUOTA)
        except BaseException as error:
            self._error = error
        finally:
            with self._change:
                self._over = True
                self._change.notify_all()

    def _pause(self, searcher: Searcher, is_idle: bool) -> bool:
        """Hand in what was found, and give or get work. False when the search is over."""
        finds = searcher.take_finds()
        with self._change:
            if finds and not self._collect(*finds):
                searcher.missed[finds[1]] = UNBOUNDED
                return False
            if not is_idle and searcher.needs_too_much:
                self.ran_out_of_memory = True
                return False
            if not is_idle:
                if self._idle > len(self._shares) and (share := searcher.share()):
                    self._shares.append(share)
                    self._change.notify()
                return not self._over and self._deadline.left > 0
            self._idle += 1
            self._change.wait_for(lambda: self._shares or self._over or self._idle == len(self._searchers))
            if self._over or not self._shares:
                return False
            self._idle -= 1
            share = self._shares.pop()
        searcher.adopt(share)
        return True
