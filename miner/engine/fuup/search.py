"""A search of the tree: UP-Growth and the exact check in turns, so that candidates never pile up."""

import numpy as np

from miner.engine.collector import Collector
from miner.engine.contract import Deadline, Goal
from miner.engine.fuup.check import Checker, spell
from miner.engine.fuup.growth import Growth
from miner.engine.fuup.tree import Tree
from miner.native.arrays import Records

QUOTA = 1_000_000  # steps between looks at the clock


class TreeSearch:
    """The collector holds every pattern that earns `proved` or more."""

    raises_bar = False

    def __init__(self, tree: Tree, goal: Goal) -> None:
        self._tree, self._goal = tree, goal
        self.collector, self._checker = Collector(tree.store, goal), Checker(tree.store)
        self.proved = int(tree.header["utility"].max(initial=0)) + 1
        self._missed = 0  # the best candidate of this pass that fell short
        self.candidates = 0

    def lower(self, cutoff: int, deadline: Deadline) -> bool:
        """Add the patterns from `cutoff` up to what was proved: all of them or, if time runs out, none."""
        collector, growth = self.collector, Growth(self._tree, self._goal)
        in_time, self._missed = True, 0
        while in_time and not growth.is_done:
            cutoff = max(cutoff, collector.bar)
            candidates = growth.advance(cutoff, QUOTA)
            in_time = self._reap(candidates, cutoff, deadline) if len(candidates) else deadline.left > 0
        collector.trim()
        if in_time:
            self.proved = min(self.proved, max(growth.missed, self._missed) + 1)
        else:
            collector.keep(collector.contents()[0].utility >= self.proved)
        return in_time

    def _reap(self, candidates: Records, cutoff: int, deadline: Deadline) -> bool:
        if not self._checker.count(candidates, deadline, QUOTA):
            return False
        utility, wanted = candidates["utility"], candidates["wanted"]
        self.candidates += int(np.count_nonzero(wanted))
        self._missed = int(utility[wanted & (utility < cutoff)].max(initial=self._missed))
        found = spell(candidates, wanted & (utility >= cutoff) & (utility < self.proved))
        return self.collector.add(found, np.zeros_like(found.utility), deadline)
