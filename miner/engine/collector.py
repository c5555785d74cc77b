"""Collects the patterns that a search finds, and raises the bar when there are more than are wanted."""

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine import closedness
from miner.engine.contract import Deadline, Found, Goal, Limit
from miner.engine.result_order import Ranked, rank
from miner.engine.selection import by_name, join, take
from miner.ledger.store import Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array

MAX_TIES = 2_000


class Collector:
    """Holds each pattern with a tag of the caller's. Nothing under `bar` can be in the result."""

    def __init__(self, store: Store, goal: Goal) -> None:
        self.store, self.goal = store, goal
        self._parts: list[Itemsets] = []
        self._tags: list[Int64Array] = [np.zeros(0, np.int64)]
        self._count = self._entries = self._settled = 0
        self.bar, self._most = goal.threshold, goal.max_patterns
        self.overflow_bar = 0  # what the pattern budget raised the bar to
        self.memory_failures = 0  # passes that stopped for want of working memory
        self.last_tie: Int32Array | None = None  # among very many that equal the bar, the last that is wanted

    @property
    def has_ties(self) -> bool:
        return self.last_tie is not None

    def add(self, itemsets: Itemsets, tags: Int64Array, deadline: Deadline) -> bool:
        """Take new, distinct patterns that pass every filter but `closed`. False if time ran out first."""
        goal = self.goal
        if goal.closed:
            chosen = np.flatnonzero(itemsets.utility >= self.bar)
            verdicts = closedness.judge(self.store, itemsets, chosen, goal, deadline)
            if verdicts is None:
                return False
            chosen = chosen[verdicts == closedness.CLOSED]
            itemsets, tags = take(itemsets, chosen), tags[chosen]
        self._parts.append(itemsets)
        self._tags.append(tags)
        self._count += len(tags)
        self._entries += len(itemsets.item)
        wanted = min(goal.top_k or self._most, self._most)
        if self._count > max(wanted, self._settled) * 5 // 4 or self._entries > goal.max_entries * 5 // 4:
            self.trim()
        return True

    def contents(self) -> tuple[Itemsets, Int64Array]:
        self._parts, self._tags = [join(self._parts)], [np.concatenate(self._tags)]
        return self._parts[0], self._tags[0]

    def keep(self, chosen: BoolArray | Int64Array) -> None:
        itemsets, tags = self.contents()
        indices = np.arange(len(tags))[chosen]
        if len(indices) < len(tags):
            self._parts, self._tags = [take(itemsets, indices)], [tags[indices]]
        self._count = self._settled = len(indices)
        self._entries = len(self._parts[0].item)

    def trim(self) -> None:
        """Raise the bar as far as `top_k` and the pattern budget allow."""
        top_k, most, most_entries = self.goal.top_k, self._most, self.goal.max_entries
        if top_k and self._count >= top_k:
            self._raise(int(np.partition(self.contents()[0].utility, -top_k)[-top_k]))
            if self._count > min(top_k + MAX_TIES, most) or self._entries > most_entries:
                self._cut_ties(top_k)
        if self._count > most or self._entries > most_entries:
            most = self._most = min(most, self.goal.after_overflow or most)
            itemsets, _ = self.contents()
            order = np.argsort(itemsets.utility)[::-1]
            fitting = min(
                most, int(np.searchsorted(np.diff(itemsets.start)[order].cumsum(), most_entries, "right"))
            )
            self._raise(int(itemsets.utility[order[fitting]]) + 1)
            self.overflow_bar = self.bar

    def finish(self, proved: int) -> Found:
        """The result, given that every pattern of at least `proved` and the bar has been added."""
        self.trim()
        threshold = max(proved, self.bar)
        limit = Limit.MEMORY if self.memory_failures else Limit.TIME
        limit = Limit.PATTERNS if self.overflow_bar >= threshold else limit
        return Found(self._rank(threshold).itemsets, threshold, limit)

    def _rank(self, threshold: int) -> Ranked:
        itemsets, _ = self.contents()
        threads, chosen = self.goal.threads, np.flatnonzero(itemsets.utility >= threshold)
        return rank(by_name(itemsets, self.store.names, threads), chosen, threads)

    def _raise(self, bar: int) -> None:
        if bar > self.bar:
            self.bar = bar
            self.last_tie = None if self.last_tie is None else self.last_tie[:0]
        self.keep(self.contents()[0].utility >= self.bar)

    def _cut_ties(self, top_k: int) -> None:
        if self._count <= top_k:
            return
        itemsets, origin = self._rank(self.bar)
        self.last_tie = self.store.names.ranked[
            itemsets.item[itemsets.start[top_k - 1] : itemsets.start[top_k]]
        ]
        self.keep(origin[:top_k])
