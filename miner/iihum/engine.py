"""The IIHUM engine: the lists, and the choice between a full search and a refresh."""

import os

import numpy as np

from miner.engine import Deadline, Found, Goal
from miner.iihum.ladder import Ladder
from miner.iihum.lists import Lists
from miner.options import Options
from miner.rows import Int32Array, Int64Array
from miner.stats import Work
from miner.store import Store


class ListEngine:
    def __init__(self, store: Store, options: Options, work: Work) -> None:
        self._options, self._work = options, work
        self._threads = options.threads or len(os.sched_getaffinity(0))
        self.lists = Lists(store, work)

    @property
    def counters(self) -> dict[str, int]:
        return {}

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        self.lists.update(items, removed)
        if self._options.restructure == "eager":
            self.lists.restructure()

    def reset(self, store: Store) -> None:
        self.lists = Lists(store, self._work)
        self.lists.update(np.arange(len(store.names), dtype=np.int32), np.zeros(0, np.int64))

    def search(self, goal: Goal, deadline: Deadline, standing: bool) -> Found:
        self.lists.restructure()
        self._work.full_searches += 1
        return Ladder(self.lists, goal, self._threads).search(deadline)
