"""Scores items by the newest orders of each item in a cart."""

from typing import NamedTuple

import numpy as np

from miner.history.store import Arena
from miner.native.arrays import Float64Array, Int32Array, Int64Array, UInt8Array
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch

NEWEST = 400  # orders of each cart item; more did not suggest better
IN_CART, EXCLUDED = 1, 2

# `python -m benchmarks.recommend --earlier` is the split on which these were chosen.
_USUAL_SIZE, _SIZE_OFFSET = 10, 5  # an order of the usual size weighs 1
PRIOR = 20  # so many orders without the item are added to each count
_DOUBT = 10  # an item's earnings count by half when it was seen this often
_MOST_ENTRIES = 100_000  # of each cart item's orders


class Scratch(NamedTuple):
    """By item, and zero between calls."""

    role: UInt8Array
    sums: Float64Array  # two for each item: its share of the weight; or its orders and its weighted amount
    found: Int32Array
    score: Float64Array  # in step with `found`


class Sample(NamedTuple):
    """The orders that were read for cart item c are rows[c * NEWEST:][:size[c]]."""

    rows: Int32Array
    size: Int64Array


@inner
def _weight(size: int) -> float:
    """A large order says little about any two of its items."""
    return (_USUAL_SIZE + _SIZE_OFFSET) / (size - 1 + _SIZE_OFFSET)


@inner
def _take_newest(arena: Arena, item: int, rows: Int32Array) -> tuple[int, float]:
    """How many of the item's newest orders were put in `rows`, and their weight."""
    head, count, entries, weight = arena.head[item], 0, 0, 0.0
    wanted, at = min(NEWEST, arena.totals[item].support), head + arena.totals[item].size
    while count < wanted and entries < _MOST_ENTRIES:
        at -= 1
        row = np.uint32(arena.pool[at])
        if arena.live[row]:
            size = arena.start[row + np.uint32(1)] - arena.start[row]
            prefetch(arena.item, arena.start[row])
            rows[count] = row
            count, entries, weight = count + 1, entries + size, weight + _weight(size)
    return count, weight


@inner
def _add_order(arena: Arena, row: int, scale: float, cap: int, scratch: Scratch, found: int) -> int:
    """An order counts once more for each further item of the cart that it holds."""
    begin, end, shared = np.uint64(arena.start[row]), np.uint64(arena.start[row + 1]), 0
    for entry in range(begin, end):
        shared += scratch.role[np.uint32(arena.item[entry])] & IN_CART
    weight = scale * shared * _weight(arena.start[row + 1] - arena.start[row])
    for entry in range(begin, end):
        at = np.uint64(2) * np.uint32(arena.item[entry])
        scratch.found[np.uint64(found)] = arena.item[entry]
        found += scratch.sums[at] == 0
        scratch.sums[at] += 1 if cap else weight
        if cap:
            scratch.sums[at + np.uint64(1)] += weight * max(-cap, min(arena.utility[entry], cap))
    return found


@kernel
def score_items(
    arena: Arena,
    cart: Int64Array,
    cap: int,
    damping: float,
    usual_support: float,
    scratch: Scratch,
    sample: Sample,
    best: Float64Array,
) -> int:
    """Put the items that score as well as the best len(best) first in `scratch.found`, and count them.

    With a `cap` on a line's amount, the score is by earnings. `damping` holds back what sells anyway.
    """
    found = 0
    for place, item in enumerate(cart):
        rows = sample.rows[place * NEWEST :]
        sample.size[place], weight = _take_newest(arena, item, rows)
        for row in rows[: sample.size[place]]:
            found = _add_order(arena, row, 1 / (weight + PRIOR) / len(cart), cap, scratch, found)
    kept, most_gain = 0, ((usual_support + PRIOR) / PRIOR) ** damping
    for item in scratch.found[:found]:
        seen, amount = scratch.sums[2 * item], scratch.sums[2 * item + 1]
        scratch.sums[2 * item] = scratch.sums[2 * item + 1] = 0
        # A dear item that was seen once or twice would otherwise win by luck.
        score = amount * seen / (seen + _DOUBT) if cap else seen
        if score <= 0 or score * most_gain < best[-1] or scratch.role[item]:
            continue
        score *= ((usual_support + PRIOR) / (arena.totals[item].support + PRIOR)) ** damping
        if score >= best[-1]:
            scratch.found[kept], scratch.score[kept] = item, score
            kept += 1
            place = len(best) - 1
            while place and best[place - 1] < score:
                best[place] = best[place - 1]
                place -= 1
            best[place] = score
    return kept
