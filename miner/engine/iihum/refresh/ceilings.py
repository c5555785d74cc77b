"""What is known of each item's untracked patterns, and how transactions raise that."""

import numpy as np

from miner.engine.iihum.search.stack import EXCLUDED, keep_largest
from miner.ledger.store import Arena
from miner.native.arrays import UNBOUNDED, Int64Array, Records, UInt8Array, record
from miner.native.jit import inner, kernel

# floor: bounds the untracked patterns as they were before row `since`. ceiling: bounds them now.
# cost: steps of the last search of the list. spent: steps on the new rows since then.
WATCH = record("floor ceiling since cost spent", margin=np.float64)


@inner
def _raise(watches: Records, due_at: Int64Array, item: int, gain: int, sign: int) -> None:
    watch = watches[item]
    watch.ceiling += min(gain, UNBOUNDED - watch.ceiling)
    if sign < 0:
        watch.floor += min(gain, UNBOUNDED - watch.floor)  # a search of the new rows would not see this
    due_at[item] = watch.ceiling


@kernel
def raise_ceilings(
    arena: Arena,
    rows: Int64Array,
    sign: int,
    role: UInt8Array,
    only_root: int,
    largest: Int64Array,
    limited: bool,
    watches: Records,
    due_at: Int64Array,
) -> None:
    """In one row, a pattern gains at most its first item's utility and the gains of the items after that.

    If `limited`, a pattern has room for only len(largest) items after its first.
    """
    for row in rows:
        rest, holds_root = 0, False
        largest[:] = 0
        for entry in range(arena.start[row + 1] - 1, arena.start[row] - 1, -1):
            item, own = arena.item[entry], sign * arena.utility[entry]
            if len(role) and role[item] == EXCLUDED:
                continue
            if only_root < 0:
                _raise(watches, due_at, item, max(own + rest, 0), sign)
            holds_root |= item == only_root
            if not limited:
                rest += max(own, 0)
            elif len(largest):
                rest += max(own - largest[-1], 0)
                keep_largest(largest, len(largest), own)
        if holds_root:
            _raise(watches, due_at, only_root, rest, sign)
