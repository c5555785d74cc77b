"""A search of the tree: UP-Growth and the exact check in turns, so that candidates never pile up."""

import numpy as np

from miner.engine import Deadline, Goal
from miner.fuup.check import Checker, spell
from miner.fuup.growth import Growth
from miner.fuup.tree import Tree
from miner.harvest import Harvest
from miner.rows import Records

QUOTA = 1_000_000  # steps between looks at the clock


class Search:
    """The harvest holds every pattern that earns `proved` or more."""

    def __init__(self, tree: Tree, goal: Goal) -> None:
        self._tree, self._goal = tree, goal
        self.harvest, self._checker = Harvest(tree.store, goal), Checker(tree.store)
        self.proved = int(tree.header["utility"].max(initial=0)) + 1
        self._missed = 0  # the best candidate of this pass that fell short
        self.candidates = 0

    def lower(self, level: int, deadline: Deadline) -> bool:
        """Add the patterns from `level` up to what was proved: all of them or, if time runs out, none."""
        harvest, growth = self.harvest, Growth(self._tree, self._goal)
        in_time, self._missed = True, 0
        while in_time and not growth.is_done:
            level = max(level, harvest.bar)
            candidates = growth.advance(level, QUOTA)
            in_time = self._reap(candidates, level, deadline) if len(candidates) else deadline.left > 0
        harvest.trim()
        if in_time:
            self.proved = min(self.proved, max(growth.missed, self._missed) + 1)
        else:
            harvest.keep(harvest.contents()[0].utility >= self.proved)
        return in_time

    def _reap(self, candidates: Records, level: int, deadline: Deadline) -> bool:
        if not self._checker.count(candidates, deadline, QUOTA):
            return False
        utility, wanted = candidates["utility"], candidates["wanted"]
        self.candidates += int(np.count_nonzero(wanted))
        self._missed = int(utility[wanted & (utility < level)].max(initial=self._missed))
        found = spell(candidates, wanted & (utility >= level) & (utility < self.proved))
        return self.harvest.add(found, np.zeros_like(found.utility), deadline)
