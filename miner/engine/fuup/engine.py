"""The FUUP engine: keeps the tree up to date by FUP's four cases."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from math import inf

import numpy as np

from miner.common.amounts import MAX_TOTAL
from miner.common.rows import Rows
from miner.common.stats import Work
from miner.engine.collector import Collector
from miner.engine.contract import Deadline, Found, Goal, Search
from miner.engine.fuup.search import TreeSearch
from miner.engine.fuup.tree import Tree, by_twu
from miner.engine.thresholds import descend
from miner.ledger.store import Store, drift
from miner.native.arrays import BoolArray, Int32Array, Int64Array, grown

MAX_DRIFT = 0.1


@dataclass
class _TreeCounts:
    """An item falls under one case in each batch after the first. It is large if its TWU is enough."""

    case_1_items: int = 0  # large in history and in the batch
    case_2_items: int = 0  # large in history only
    case_3_items: int = 0  # large in the batch only
    case_4_items: int = 0  # large in neither
    items_left: int = 0
    items_joined: int = 0
    rescans: int = 0
    rescanned_transactions: int = 0
    rebuilds: int = 0
    candidates: int = 0


def four_cases(twu: Int64Array, threshold: int, added: Int64Array, rise: int) -> list[BoolArray]:
    """The items of each case, given TWU and threshold before a batch, and what it adds to each.

    The paper's minimum for a batch is a share of the batch, which is how far it raises the threshold.
    Taking that rise keeps cases 1 and 4 certain under a fixed threshold, and when transactions leave.
    """
    in_history, in_batch = twu >= threshold, (added >= rise) & ((added != 0) | (rise != 0))
    return [in_history & in_batch, in_history & ~in_batch, ~in_history & in_batch, ~in_history & ~in_batch]


@cache
def _compile_search() -> None:
    """Search one transaction, so that compiling takes nothing from the budget of a real search."""
    store = Store()
    store.add(Rows(np.array([0, 1]), np.zeros(1, np.int32), np.ones(1, np.int64)), ["item"])
    tree = Tree(store)
    tree.build(1)
    descend(TreeSearch(tree, Goal(threshold=1, max_patterns=1)), Deadline(inf))


class TreeEngine:
    """The tree holds the items whose TWU reaches the standing query's threshold, `threshold_for(gains)`."""

    def __init__(self, store: Store, threshold_for: Callable[[int], int], work: Work) -> None:
        self._threshold_for, self._work = threshold_for, work
        self._counts = _TreeCounts()
        self._build(store)

    @property
    def counters(self) -> dict[str, int]:
        return asdict(self._counts) | {"tree_nodes": self.tree.size}

    def update(self, first_row: int, items: Int32Array, removed: Int64Array) -> None:
        tree, store, counts = self.tree, self.tree.store, self._counts
        if not first_row:
            self._build(store)
            return
        leaving, joining = self._judge_items()
        leaves = leaving[tree.header["item"]]
        added = store.arena.utility[store.arena.start[first_row] : store.stored_entries]
        self._inserted += int(np.maximum(added, 0).sum())
        if self._is_worn(np.concatenate([tree.header["item"][~leaves], joining])):
            self.reset(store)
            return
        tree.withdraw(removed[removed < first_row])
        if leaves.any():
            tree.drop(leaves)
        if len(joining):
            rescanned = len(tree.join(joining, first_row))
            counts.rescans += rescanned > 0
            counts.rescanned_transactions += rescanned
        tree.insert(first_row + np.flatnonzero(store.arena.live[first_row : store.row_count]))

    def reset(self, store: Store) -> None:
        self._counts.rebuilds += 1
        self._build(store)

    def prepare(self, max_size: int) -> None:
        _compile_search()

    def standing_search(self) -> Search:
        """The tree is what is kept between batches, so each answer is a full search of it."""
        return self.search

    def search(self, goal: Goal, deadline: Deadline) -> Found:
        self._work.full_searches += 1
        tree = self.tree
        if goal.threshold < self._threshold:  # the standing tree lacks items that this query needs
            tree = Tree(tree.store)
            if not tree.build(goal.threshold, deadline):
                return Collector(tree.store, goal).finish(int(tree.store.totals["twu"].max()) + 1)
        search = TreeSearch(tree, goal)
        found = descend(search, deadline)
        self._counts.candidates += search.candidates
        return found

    def _build(self, store: Store) -> None:
        self._twu: Int64Array = store.totals["twu"].copy()
        self._threshold, self._inserted = self._threshold_for(store.gains), store.gains
        self.tree = Tree(store)
        self.tree.build(self._threshold)

    def _judge_items(self) -> tuple[BoolArray, Int64Array]:
        """Which items leave, and those that join, in order. The store knows every TWU without a rescan."""
        store, counts = self.tree.store, self._counts
        twu, threshold = store.totals["twu"].copy(), self._threshold_for(store.gains)
        before = grown(self._twu, len(twu))[: len(twu)]
        cases = four_cases(before, self._threshold, twu - before, threshold - self._threshold)
        self._twu, self._threshold = twu, threshold
        leaving, joining = cases[1] & (twu < threshold), by_twu(store, cases[2] & (twu >= threshold))
        counts.case_1_items += int(cases[0].sum())
        counts.case_2_items += int(cases[1].sum())
        counts.case_3_items += int(cases[2].sum())
        counts.case_4_items += int(cases[3].sum())
        counts.items_left += int(leaving.sum())
        counts.items_joined += len(joining)
        return leaving, joining

    def _is_worn(self, order: Int64Array) -> bool:
        """Whether the order has drifted, most nodes are gone, or a node's utility could overflow."""
        tree = self.tree
        return drift(self._twu[order]) > MAX_DRIFT or tree.gone > tree.size or self._inserted > MAX_TOTAL
