"""Says why a result is not complete, and what would help."""

from collections.abc import Callable

import numpy as np

from miner.common.amounts import to_amount
from miner.engine.contract import MAX_ENTRIES, Deadline, Goal, Limit
from miner.ledger.store import Arena, Store
from miner.native.jit import kernel
from miner.query import Budget, Query

_LONG = 12  # lines; a shorter order has too few patterns to exhaust anything


def out_of_memory(budget: Budget) -> str:
    return f"the memory for a search ({budget.max_bytes / 2**20:,.0f} MiB) ran out"


def reason(limit: Limit, query: Query, budget: Budget, goal: Goal, deadline: Deadline) -> str:
    size = "a smaller --max-size" if query.max_size else "--max-size"
    narrower = (
        f"{size}, a higher --min-support or {'a smaller --top-k' if query.top_k else 'a higher threshold'}"
    )
    is_memory_bound = goal.max_patterns < budget.max_patterns or goal.max_entries < MAX_ENTRIES
    if limit is Limit.MEMORY or (limit is Limit.PATTERNS and is_memory_bound):
        return f"{out_of_memory(budget)}; try {narrower}"
    if limit is Limit.PATTERNS:
        most = f"--max-patterns {budget.max_patterns}, with {MAX_ENTRIES // 10**6} million items in all"
        return f"the pattern budget ({most}) ran out; try {narrower}"
    if deadline.is_stopped:
        return "the search was stopped early"
    return f"the time budget (--max-seconds {budget.max_seconds:g}) ran out; try {narrower}, or more time"


@kernel
def _top_order(arena: Arena, rows: int, least_size: int) -> tuple[int, int]:
    best, most = -1, 0
    for row in range(rows):
        if arena.live[row] and arena.start[row + 1] - arena.start[row] >= least_size:
            gains = 0
            for utility in arena.utility[arena.start[row] : arena.start[row + 1]]:
                gains += max(utility, 0)
            if gains > most:
                best, most = row, gains
    return best, most


def long_order_note(store: Store, goal: Goal, bar: int, decimals: int, describe: Callable[[int], str]) -> str:
    """A sentence on the long order that by itself holds patterns near the `bar`, if there is one."""
    row, gains = _top_order(store.arena, store.row_count, _LONG)
    if row < 0 or goal.min_support > 1 or gains < max(goal.threshold, bar // 2):
        return ""
    entries = slice(*store.arena.start[row : row + 2])
    items, utilities = store.arena.item[entries], store.arena.utility[entries]
    largest = int(np.argmax(utilities))
    text = f". One order is to blame: {describe(row)} has {len(items):,} items and earns"
    text += f" {to_amount(gains, decimals):,f}"
    if 2 * int(utilities[largest]) > gains:
        amount = to_amount(int(utilities[largest]), decimals)
        text += f", {amount:,f} of it from {store.names.text[items[largest]]!r}"
    return text + ". If that is a mistake, cancel or replace it"
