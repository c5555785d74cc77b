"""Turns a query and its budget into a store's terms."""

import numpy as np

from miner.common.itemsets import Itemsets, Patterns
from miner.engine.contract import ANY_SIZE, MAX_ENTRIES, Goal
from miner.engine.selection import holds_any, numbers_in
from miner.ledger.filters import ItemFilter
from miner.ledger.store import Store
from miner.native.arrays import BoolArray
from miner.patterns import ABRIDGED
from miner.query import Budget, Query

# Half of a search's memory is for its stacks, and a quarter each for its patterns and their items.
# The sizes allow for the copies that are made in collecting, sorting and ranking them.
_PATTERN_BYTES, _ENTRY_BYTES = 200, 24


def make_goal(
    query: Query, item_filter: ItemFilter, threshold: int, budget: Budget, store: Store, threads: int
) -> Goal | None:
    """None if it is plain that no pattern can pass."""
    max_size, marks = query.max_size or ANY_SIZE, item_filter.marks(store.names)
    include = numbers_in(store.names, sorted(item_filter.included))
    if (
        (1 if query.compares else threshold) > store.gains
        or len(include) > max_size
        or (include < 0).any()
        or (len(include) and not marks.allow(Patterns(np.array([0, len(include)]), include)).all())
    ):
        return None
    return Goal(
        threshold=threshold,
        top_k=query.top_k,
        min_size=query.min_size or 1,
        max_size=max_size,
        min_support=query.least_support(store.transactions),
        marks=marks,
        include=tuple(sorted(include.tolist(), key=lambda item: -store.totals[item]["support"])),
        closed=query.closed,
        max_patterns=max(budget.max_bytes // 4 // _PATTERN_BYTES, ABRIDGED),
        max_entries=min(max(budget.max_bytes // 4 // _ENTRY_BYTES, 16 * ABRIDGED), MAX_ENTRIES),
        max_stack_bytes=budget.max_bytes // 2,
        after_overflow=ABRIDGED if budget.abridge else None,
        threads=threads,
    )


def admitted(itemsets: Itemsets, goal: Goal) -> BoolArray:
    """Which patterns have the support and the items that the goal asks for."""
    return (
        (itemsets.support >= goal.min_support)
        & ~holds_any(itemsets, goal.skipped)
        & goal.marks.admit(itemsets)
    )
