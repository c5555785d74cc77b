"""Scores items by the newest orders of each item in a cart."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.ledger.store import Arena
from miner.native.arrays import Float64Array, Int32Array, Int64Array, UInt8Array
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch

NEWEST = 400  # orders of each cart item; more did not suggest better
IN_CART, EXCLUDED = 1, 2

# `python -m benchmarks.recommend --earlier` is the split on which these were chosen.
_USUAL_SIZE, _SIZE_OFFSET = 10, 5  # an order of the usual size weighs 1
PRIOR = 20  # so many orders without the item are added to each count
_SHRINKAGE = 10  # an item's earnings count by half when it was seen this often
_AHEAD = 6  # orders between asking for memory and reading it
_MOST_ENTRIES = 100_000  # of each cart item's orders


class Scratch(NamedTuple):
    """By item, and zero between calls."""

    role: UInt8Array
    seen: NDArray[np.float32]  # its share of the weight or, by earnings, how often it was met
    amount: NDArray[np.float32]  # weighted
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
        prefetch(arena.start, arena.pool[max(head, at - 2 * _AHEAD)])
        row = np.uint32(arena.pool[at])
        if arena.live[row]:
            size = arena.start[row + np.uint32(1)] - arena.start[row]
            rows[count] = row
            count, entries, weight = count + 1, entries + size, weight + _weight(size)
    return count, weight


@inner
def _ask_for(arena: Arena, row: int, cap: int) -> None:
    begin, last = arena.start[row], arena.start[row + 1] - 1
    prefetch(arena.item, begin)
    prefetch(arena.item, last)
    if cap:
        prefetch(arena.utility, begin)
        prefetch(arena.utility, (begin + last) // 2)
        prefetch(arena.utility, last)


@inner
def _add_order(arena: Arena, row: int, scale: float, cap: int, scratch: Scratch, found: int) -> int:
    """An order counts once more for each further item of the cart that it holds."""
    begin, end, shared = np.uint64(arena.start[row]), np.uint64(arena.start[row + 1]), 0
    weight = scale * _weight(arena.start[row + 1] - arena.start[row])
    for entry in range(begin, end):
        item = np.uint32(arena.item[entry])
        shared += scratch.role[item] & IN_CART
        scratch.found[np.uint64(found)] = item
        found += scratch.seen[item] == 0
        scratch.seen[item] += np.float32(1 if cap else weight)
    for entry in range(begin, end if cap else begin):
        amount = max(-cap, min(arena.utility[entry], cap))
        scratch.amount[np.uint32(arena.item[entry])] += np.float32(weight * shared * amount)
    for entry in range(begin, end if shared > 1 and not cap else begin):
        scratch.seen[np.uint32(arena.item[entry])] += np.float32(weight * (shared - 1))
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
    for place, held in enumerate(cart):
        rows = sample.rows[place * NEWEST :]
        sample.size[place], weight = _take_newest(arena, held, rows)
        scale, count = 1 / (weight + PRIOR) / len(cart), sample.size[place]
        for index in range(count):
            _ask_for(arena, rows[min(index + _AHEAD, count - 1)], cap)
            found = _add_order(arena, rows[index], scale, cap, scratch, found)
    kept, most_gain = 0, ((usual_support + PRIOR) / PRIOR) ** damping
    for number in scratch.found[:found]:
        item = np.uint32(number)
        seen, amount = float(scratch.seen[item]), float(scratch.amount[item]) if cap else 0.0
        scratch.seen[item] = 0
        if cap:
            scratch.amount[item] = 0
        # A dear item that was seen once or twice would otherwise win by luck.
        score = amount * seen / (seen + _SHRINKAGE) if cap else seen
        if score * most_gain < best[-1] or score <= 0 or scratch.role[item]:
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
    found, kept = kept, 0
    for index in range(found):
        scratch.found[kept], scratch.score[kept] = scratch.found[index], scratch.score[index]
        kept += scratch.score[index] >= best[-1]
    return kept
