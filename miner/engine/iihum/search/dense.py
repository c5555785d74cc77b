"""Frames of at most 63 columns: a row is a bit mask and a vector of utilities, and equal masks merge.

A frame has four words for each row from `base` on, and `stride` utilities for each row from `cells` on.
"""

import numpy as np

from miner.engine.iihum.search.stack import (
    Assignment,
    Finds,
    Stack,
    has_room,
    keep_largest,
    offer,
    still_required,
)
from miner.native.arrays import Int64Array, Records
from miner.native.jit import inner
from miner.native.simd import (
    LANES,
    add,
    at_least,
    count_bits,
    highest_bit,
    load,
    lowest_bit,
    only,
    positive,
    repeat,
    store,
    total,
)

MASK, PREFIX, REACH, WEIGHT = range(4)  # REACH: the prefix plus the gains of the columns still alive
_HEAD = 4
_GOLDEN = -0x61C8864680B583EB


@inner
def words_for(rows: int, columns: int) -> int:
    """The most that a frame and the work of making it can take."""
    return rows * (columns + LANES + _HEAD + 6) + 16 * LANES


@inner
def open_frame(word: Int64Array, frame: Records, base: int, rows: int, alive: int) -> tuple[int, int]:
    """Lay out an empty frame for up to `rows` rows. Returns where its hash table is, and its bits."""
    frame.dense, frame.base, frame.rows, frame.alive, frame.watch = True, base, 0, alive, -1
    frame.stride = (highest_bit(alive) | LANES - 1) + 1
    frame.cells = (base + rows * _HEAD + LANES - 1) & -LANES
    table, bits = frame.cells + rows * frame.stride, max(3, highest_bit(rows) + 2)
    for slot in range(table, table + (1 << bits), LANES):
        store(word, slot, repeat(0))
    return table, bits


@inner
def merge_row(
    word: Int64Array, frame: Records, table: int, bits: int, mask: int, prefix: int, weight: int
) -> int:
    """Add to the frame's row with this mask, making it if need be. Returns where its utilities are."""
    slot = (mask * _GOLDEN) >> (64 - bits) & ((1 << bits) - 1)
    row = word[np.uint64(table + slot)]
    while row and word[np.uint64(frame.base + (row - 1) * _HEAD)] != mask:
        slot = (slot + 1) & ((1 << bits) - 1)
        row = word[np.uint64(table + slot)]
    if row:
        head = frame.base + (row - 1) * _HEAD
        word[np.uint64(head + PREFIX)] += prefix
        word[np.uint64(head + WEIGHT)] += weight
        return int(frame.cells + (row - 1) * frame.stride)
    head, cells = frame.base + frame.rows * _HEAD, frame.cells + frame.rows * frame.stride
    frame.rows += 1
    word[np.uint64(table + slot)] = frame.rows
    word[np.uint64(head + MASK)] = mask
    word[np.uint64(head + PREFIX)] = prefix
    word[np.uint64(head + WEIGHT)] = weight
    for lane in range(0, frame.stride, LANES):
        store(word, cells + lane, repeat(0))
    return int(cells)


@inner
def close_frame(word: Int64Array, frame: Records) -> None:
    alive, stride, base, cells = frame.alive, frame.stride, frame.base, frame.cells
    common, bound = alive, 0
    for row in range(frame.rows):
        head, gains = base + row * _HEAD, repeat(0)
        for lane in range(0, stride, LANES):
            gains = add(gains, only(positive(load(word, cells + row * stride + lane)), alive >> lane))
        word[np.uint64(head + REACH)] = reach = word[np.uint64(head + PREFIX)] + total(gains)
        bound += max(reach, 0)
        common &= word[np.uint64(head + MASK)]
    frame.perfect, frame.bound, frame.top = common, bound, cells + frame.rows * stride


@inner
def _size_bound(stack: Stack, frame: Records, count: int, room: int, gains_at: int) -> int:
    """The most that `room` more of the alive columns can add in the selected rows."""
    word = stack.word
    for lane in range(0, frame.stride, LANES):
        gains = repeat(0)
        for index in range(count):
            gains = add(
                gains, positive(load(word, frame.cells + word[frame.top + index] * frame.stride + lane))
            )
        store(word, gains_at + lane, gains)
    stack.largest[:room] = 0
    alive = frame.alive
    while alive:
        keep_largest(stack.largest, room, word[gains_at + lowest_bit(alive)])
        alive &= alive - 1
    bound = 0
    for gain in stack.largest[:room]:
        bound += gain
    return bound


@inner
def _can_pass(stack: Stack, assignment: Assignment, size: int, columns: int) -> bool:
    """Whether path[:size] and these columns have an item of each required set."""
    required = still_required(stack, assignment, size)
    while required and columns:
        required &= ~assignment.sets[stack.dense_item[lowest_bit(columns)]]
        columns &= columns - 1
    return not required


@inner
def step(stack: Stack, finds: Finds, assignment: Assignment) -> bool:
    """Try one column of the top frame, and push its frame if that has promise. False if there is no room.

    A row adds at most its REACH to any pattern here, so what is pruned by the sum of those cannot qualify.
    """
    word, cursor, rules = stack.word, stack.cursor[0], assignment.rules[0]
    frame, cutoff = stack.frames[cursor.depth - 1], cursor.cutoff
    if not frame.alive or frame.bound < cutoff or frame.watch == cursor.hits:
        cursor.missed = max(cursor.missed, cutoff - 1)
        cursor.depth -= 1
        return True
    rows, base, cells, stride, selected = frame.rows, frame.base, frame.cells, frame.stride, frame.top
    if not has_room(stack, finds, selected + words_for(rows, stride), 1, frame.size + 1):
        return False

    # Perfect columns go first to rule out the rest. Amid hits that fails, and they are cheapest last.
    perfect = frame.perfect & frame.alive if rules.closed or cursor.steps >= cursor.busy_until else 0
    column = highest_bit(perfect or frame.alive)
    frame.alive = alive = frame.alive ^ (1 << column)
    count = 0
    for row in range(rows):
        word[np.uint64(selected + count)] = row
        count += word[np.uint64(base + row * _HEAD)] >> column & 1
    utility = support = bound = lost = present = least = floor = 0
    passed = ~alive ^ (1 << column)  # an earlier column in every selected row leaves nothing here closed
    for index in range(count):
        row = word[np.uint64(selected + index)]
        head, own = base + row * _HEAD, word[np.uint64(cells + row * stride + column)]
        reach, earned = word[np.uint64(head + REACH)], word[np.uint64(head + PREFIX)] + own
        word[np.uint64(head + REACH)] = rest = reach - max(own, 0)
        word[np.uint64(selected + rows + index)] = max(rest + own, 0)
        bound += max(rest + own, 0)
        lost += max(reach, 0) - max(rest, 0)
        utility += earned
        floor += max(earned, 0)
        support += word[np.uint64(head + WEIGHT)]
        present |= word[np.uint64(head + MASK)]
        passed &= word[np.uint64(head + MASK)]
        least = min(least, own)
    frame.bound -= lost
    cursor.steps += 16 + rows + count * stride // 2
    if passed and rules.closed:
        return True
    stack.path[frame.size] = stack.dense_item[column]
    offer(stack, finds, assignment, frame.size + 1, utility, support)

    room = rules.max_size - frame.size - 1
    unlimited = room >= count_bits(alive)
    frame.watch = cursor.hits if perfect and unlimited and least >= 0 else -1
    if room and not unlimited:
        bound = min(bound, floor + _size_bound(stack, frame, count, room, selected + 2 * rows))
    if perfect and rules.closed:
        frame.alive = 0
    if support < rules.min_support:
        cursor.missed = max(cursor.missed, bound)
    elif bound >= cutoff and room and _can_pass(stack, assignment, frame.size + 1, alive & present):
        _push(stack, frame, column, count, alive & present)
    return True


@inner
def _push(stack: Stack, frame: Records, column: int, count: int, alive: int) -> None:
    """Project the selected rows on the columns whose local bound reaches the cutoff."""
    word, cursor = stack.word, stack.cursor[0]
    base, cells, stride, selected, reaches = (
        frame.base,
        frame.cells,
        frame.stride,
        frame.top,
        frame.top + frame.rows,
    )
    kept = lane = 0
    while lane < stride and alive >> lane:
        bounds = repeat(0)
        for index in range(count):
            mask = word[np.uint64(base + word[np.uint64(selected + index)] * _HEAD)]
            bounds = add(bounds, only(repeat(word[np.uint64(reaches + index)]), mask >> lane))
        kept |= at_least(bounds, cursor.cutoff) << lane
        lane += LANES
    kept &= alive
    if not kept:
        return
    child = stack.frames[cursor.depth]
    table, bits = open_frame(word, child, selected + count, count, kept)
    width = child.stride
    for index in range(count):
        row = word[np.uint64(selected + index)]
        head, source = base + row * _HEAD, cells + row * stride
        mask = word[np.uint64(head + MASK)] & kept
        if mask:
            prefix = word[np.uint64(head + PREFIX)] + word[np.uint64(source + column)]
            target = merge_row(word, child, table, bits, mask, prefix, word[np.uint64(head + WEIGHT)])
            for lane in range(0, width, LANES):
                store(word, target + lane, add(load(word, target + lane), load(word, source + lane)))
    close_frame(word, child)
    child.size = frame.size + 1
    cursor.depth += 1
