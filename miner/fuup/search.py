"""A search of the tree: UP-Growth and the exact check in turns, so that candidates never pile up."""

from time import perf_counter

import numpy as np

from miner.engine import Deadline, Found, Goal
from miner.fuup.check import Checker, spell
from miner.fuup.growth import Growth
from miner.fuup.tree import Tree
from miner.harvest import Harvest
from miner.rows import Records

QUOTA = 1_000_000  # steps between looks at the clock
_WIDEST_STEP = 0.5  # one pass's level, as a share of the last one's
_FIRST_TRY = 0.8  # of the time, for a known threshold; the rest can still prove a higher one


class Search:
    """The harvest holds every pattern that earns `_proved` or more."""

    def __init__(self, tree: Tree, goal: Goal) -> None:
        self._tree, self._goal = tree, goal
        self._harvest, self._checker = Harvest(tree.store, goal), Checker(tree.store)
        self._proved = int(tree.header["utility"].max(initial=0)) + 1
        self._missed = 0  # the best candidate of this pass that fell short
        self.candidates = 0

    def run(self, deadline: Deadline) -> Found:
        """Top-k, and a threshold that takes too long, are approached from above, one whole pass at a time.

        Candidates can explode within a hair of a level, so a slow pass is dropped for a shorter step.
        """
        harvest, step, patience = self._harvest, _WIDEST_STEP, 0.1 + 3e-7 * self._tree.store.entries
        if not self._goal.top_k:
            self._lower(harvest.bar, deadline.within(_FIRST_TRY * deadline.left))
        while self._proved > harvest.bar and deadline.left:
            level, started = max(harvest.bar, min(int(self._proved * step), self._proved - 1)), perf_counter()
            if not self._lower(level, deadline.within(patience) if level < self._proved - 1 else deadline):
                step, patience = step**0.25, 1.5 * patience
            elif (seconds := perf_counter() - started) < patience / 4:
                step = max(step**1.5, _WIDEST_STEP)
            else:
                patience = 4 * seconds
        return harvest.finish(self._proved)

    def _lower(self, level: int, deadline: Deadline) -> bool:
        """Add the patterns from `level` up to what was proved: all of them or, if time runs out, none."""
        harvest, growth = self._harvest, Growth(self._tree, self._goal)
        in_time, self._missed = True, 0
        while in_time and not growth.is_done:
            level = max(level, harvest.bar)
            candidates = growth.advance(level, QUOTA)
            in_time = self._reap(candidates, level, deadline) if len(candidates) else deadline.left > 0
        harvest.trim()
        if in_time:
            self._proved = min(self._proved, max(growth.missed, self._missed) + 1)
        else:
            harvest.keep(harvest.contents()[0].utility >= self._proved)
        return in_time

    def _reap(self, candidates: Records, level: int, deadline: Deadline) -> bool:
        if not self._checker.count(candidates, deadline, QUOTA):
            return False
        utility, wanted = candidates["utility"], candidates["wanted"]
        self.candidates += int(np.count_nonzero(wanted))
        self._missed = int(utility[wanted & (utility < level)].max(initial=self._missed))
        found = spell(candidates, wanted & (utility >= level) & (utility < self._proved))
        return self._harvest.add(found, np.zeros_like(found.utility), deadline)
