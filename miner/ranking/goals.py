"""Turns a query and its budget into a store's terms."""

from miner.common.itemsets import Itemsets
from miner.engine.contract import ANY_SIZE, MAX_ENTRIES, Goal
from miner.engine.selection import holds_any
from miner.ledger.store import Store
from miner.native.arrays import BoolArray
from miner.patterns import ABRIDGED
from miner.query import Budget, Query

# Half of a search's memory is for its stacks, and a quarter each for its patterns and their items.
# The sizes allow for the copies that are made in collecting, sorting and ranking them.
_PATTERN_BYTES, _ENTRY_BYTES = 200, 24


def make_goal(query: Query, threshold: int, budget: Budget, store: Store, threads: int) -> Goal | None:
    """None if it is plain that no pattern can pass."""
    numbers, max_size = store.names.numbers, query.max_size or ANY_SIZE
    include_any = tuple(numbers[item] for item in query.include_any if item in numbers)
    if (
        (1 if query.compares else threshold) > store.gains
        or len(query.include) > max_size
        or not all(item in numbers for item in query.include)
        or (query.include_any and not include_any)
    ):
        return None
    return Goal(
        threshold=threshold,
        top_k=query.top_k,
        min_size=query.min_size or 1,
        max_size=max_size,
        min_support=query.least_support(store.transactions),
        include=tuple(
            sorted((numbers[item] for item in query.include), key=lambda i: -store.totals[i]["support"])
        ),
        include_any=include_any,
        exclude=tuple(numbers[item] for item in query.exclude if item in numbers),
        closed=query.closed,
        max_patterns=max(budget.max_bytes // 4 // _PATTERN_BYTES, ABRIDGED),
        max_entries=min(max(budget.max_bytes // 4 // _ENTRY_BYTES, 16 * ABRIDGED), MAX_ENTRIES),
        max_stack_bytes=budget.max_bytes // 2,
        after_overflow=ABRIDGED if budget.abridge else None,
        threads=threads,
    )


def admitted(itemsets: Itemsets, goal: Goal) -> BoolArray:
    """Which patterns have the support and the items that the goal asks for."""
    passes = (itemsets.support >= goal.min_support) & ~holds_any(itemsets, goal.exclude)
    for items in [*zip(goal.include), *filter(None, [goal.include_any])]:
        passes &= holds_any(itemsets, items)
    return passes
