"""Sums up, for each item that can extend a pattern, what the extension earns and could still earn."""

from typing import NamedTuple

import numpy as np

from miner.engine.iihum.search.stack import EXCLUDED, Assignment, Stack, keep_largest
from miner.engine.selection import lacking
from miner.ledger.store import Arena
from miner.native.arrays import UNBOUNDED, Int32Array, Int64Array
from miner.native.jit import inner
from miner.native.simd import LANES, prefetch

BEGIN, END, PREFIX = range(3)
PROJECTED_WORDS = 3
AHEAD = 16  # rows between asking for memory and reading it


class PseudoProjection(NamedTuple):
    """A pattern's transactions, not copied: for each, the entries after the pattern and what it earns there.

    The stack holds BEGIN, END and PREFIX for each row from `at` on. For closed patterns, the item slot of
    BEGIN has the row's number in the store.
    """

    item: Int32Array
    utility: Int64Array
    at: int
    rows: int


@inner
def row_of(stack: Stack, projection: PseudoProjection, row: int) -> tuple[Int32Array, Int64Array, int]:
    later = stack.word[
        np.uint64(projection.at + min(row + AHEAD, projection.rows - 1) * PROJECTED_WORDS + BEGIN)
    ]
    prefetch(projection.item, later)
    prefetch(projection.utility, later)
    prefetch(projection.utility, later + LANES)
    at = projection.at + row * PROJECTED_WORDS
    begin, end = np.uint64(stack.word[np.uint64(at + BEGIN)]), np.uint64(stack.word[np.uint64(at + END)])
    return projection.item[begin:end], projection.utility[begin:end], stack.word[np.uint64(at + PREFIX)]


@inner
def rows_with(
    stack: Stack, assignment: Assignment, projection: PseudoProjection, required: int
) -> PseudoProjection:
    """Only the rows that have an item of each required set, since no other holds an extension that passes."""
    kept = 0
    for row in range(projection.rows):
        items, _, _ = row_of(stack, projection, row)
        if not lacking(assignment.sets, items, required):
            source, target = projection.at + row * PROJECTED_WORDS, projection.at + kept * PROJECTED_WORDS
            for word in range(PROJECTED_WORDS):
                stack.word[target + word] = stack.word[source + word]
            stack.item[target], kept = stack.item[source], kept + 1
    stack.cursor[0].steps += 8 * projection.rows
    return PseudoProjection(projection.item, projection.utility, projection.at, kept)


@inner
def _reach(
    stack: Stack, assignment: Assignment, items: Int32Array, utilities: Int64Array, room: int
) -> tuple[int, int]:
    """(rest, cap): `room` entries of the row, one of which earns u, earn at most rest + min(u, cap)."""
    if room == 1:
        return 0, UNBOUNDED
    rest = 0
    if room >= min(len(items), len(stack.largest)):
        for entry in range(len(items)):
            if not (len(assignment.role) and assignment.role[items[entry]]):
                rest += max(utilities[entry], 0)
        return rest, 0
    if room == 2:
        second = 0
        for entry in range(len(items)):
            if not (len(assignment.role) and assignment.role[items[entry]]):
                rest, second = max(rest, utilities[entry]), max(second, min(rest, utilities[entry]))
        return rest, second
    stack.largest[:room] = 0
    for entry in range(len(items)):
        if not (len(assignment.role) and assignment.role[items[entry]]):
            keep_largest(stack.largest, room, utilities[entry])
    for gain in stack.largest[: room - 1]:
        rest += gain
    return rest, stack.largest[room - 1]


@inner
def count(
    stack: Stack, assignment: Assignment, projection: PseudoProjection, room: int
) -> tuple[int, int, int]:
    """Fill the tally. Returns how many items are touched, and the pattern's net and positive utility here."""
    touched = net = gains = steps = 0
    for row in range(projection.rows):
        items, utilities, prefix = row_of(stack, projection, row)
        rest, cap = _reach(stack, assignment, items, utilities, room)
        net += prefix
        gains += max(prefix, 0)
        steps += len(items)
        for entry in range(len(items)):
            item, own = np.uint32(items[entry]), utilities[entry]
            tally = stack.tally[item]
            stack.touched[np.uint64(touched)] = item
            touched += tally.count == 0
            tally.count += 1
            tally.utility += prefix + own
            tally.gain += max(own, 0)
            tally.bound += max(prefix + rest + min(own, cap), 0)
            if prefix + own < 0:
                tally.loss -= prefix + own
    stack.cursor[0].steps += 16 + 2 * steps + 4 * projection.rows
    return touched, net, gains


@inner
def share_more(
    arena: Arena, stack: Stack, assignment: Assignment, projection: PseudoProjection, known: int
) -> bool:
    """Whether the projection's whole transactions have over `known` items in common, excluded ones aside."""
    first = stack.item[projection.at]
    seen, common = 0, known + 1
    while seen < projection.rows and common > known:
        row, common = stack.item[projection.at + seen * PROJECTED_WORDS], 0
        for item in arena.item[arena.start[row] : arena.start[row + 1]]:
            tally = stack.tally[np.uint32(item)]
            still = tally.column == seen and not (len(assignment.role) and assignment.role[item] == EXCLUDED)
            tally.column += still
            common += still
        seen += 1
        stack.cursor[0].steps += arena.start[row + 1] - arena.start[row]
    for item in arena.item[arena.start[first] : arena.start[first + 1]]:
        stack.tally[np.uint32(item)].column = 0
    return common > known


@inner
def clear(stack: Stack, item: int) -> None:
    tally = stack.tally[np.uint32(item)]
    tally.utility = tally.bound = tally.gain = tally.loss = tally.count = tally.column = 0


@inner
def best_gains(stack: Stack, assignment: Assignment, touched: int, room: int) -> tuple[int, int]:
    """The most that `room` of the touched items can add, and the fewest items that add that much."""
    limited = room < min(touched, len(stack.largest))
    stack.largest[: room if limited else 0] = 0
    gains = needed = 0
    for item in stack.touched[:touched]:
        if not (len(assignment.role) and assignment.role[item]):
            gains += stack.tally[item].gain
            needed += stack.tally[item].gain > 0
            if limited:
                keep_largest(stack.largest, room, stack.tally[item].gain)
    if limited:
        gains = 0
        for gain in stack.largest[:room]:
            gains += gain
    return gains, min(needed, room)
