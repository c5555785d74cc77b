"""The memory of one searching thread. The stack is explicit, so a search can pause, grow and be shared."""

from typing import Literal, NamedTuple

import numpy as np

from miner.engine.selection import lacking
from miner.native.arrays import Int32Array, Int64Array, Records, UInt8Array, record
from miner.native.jit import inner

WIDTH = 63  # the most columns in a dense frame: one bit each
MAX_ROOM = 64  # with room for fewer more items than this, a bound adds only the largest utilities
EXCLUDED, INCLUDED = 1, 2
_LULL = 5_000  # steps without a hit, after which the search is no longer busy

# A search of the patterns that start with `item` and earn `cutoff`. With `since` at 0 or more, it reads
# the rows from that one on, removed ones too. It gives up after `allowance` steps. None of its patterns
# earns more than `bound`, so it is passed over once the bar is higher.
TASK = record("item cutoff since allowance bound")
ALL_ITEMS = -1  # in place of a task's item: one search of every pattern, in every row

# `bar` rises while threads search. `tie_size` is 0, or -1 until a pattern is known that ties must beat.
RULES = record("bar min_size max_size min_support closed included required across tie_size")

# The projected transactions of the pattern path[:size], in memory from `base` to `top`. A sparse frame
# has the columns `next` to `end` left to try; a dense one, those in the bit set `alive`. If `watch` still
# equals the count of hits on return from a child, the frame is finished: see `sparse.expand`.
FRAME = record("dense size base top rows cells watch next end columns perfect alive stride bound")

# `missed` bounds every pattern of the task that was passed over for its utility or support.
CURSOR = record(
    "depth task cutoff missed steps hits busy_until found entries need_words need_found need_entries"
)

TALLY = record("utility bound gain loss", count=np.int32, column=np.int32)


# True, or None if no pattern is long enough for a dense frame. Then Numba leaves their code out, and the
# search compiles in two thirds of the time.
WithDense = Literal[True] | None


class Assignment(NamedTuple):
    """What all threads of a search share."""

    rules: Records
    tasks: Records
    next_task: Int64Array
    role: UInt8Array  # by item: EXCLUDED, INCLUDED or 0; empty if no item has a role
    sets: Int64Array  # this and the next as in `Marks`
    value: Int32Array
    rank: Int32Array  # by item: the order of names, needed only for ties
    tie: Int32Array
    all_rows: Int32Array  # needed only for `ALL_ITEMS`


class Stack(NamedTuple):
    cursor: Records
    frames: Records
    path: Int32Array
    item: Int32Array  # `item` and `word` are one arena: a slot has both
    word: Int64Array
    dense_item: Int32Array  # the items of the dense frames' columns
    largest: Int64Array
    tally: Records  # by item; all zero between steps
    touched: Int32Array


class Finds(NamedTuple):
    """The patterns found since the last pause."""

    start: Int64Array
    item: Int32Array
    utility: Int64Array
    support: Int64Array
    task: Int64Array


@inner
def has_room(stack: Stack, finds: Finds, words: int, patterns: int, size: int) -> bool:
    """If not, the cursor says what is needed, and the step must be left untaken."""
    cursor = stack.cursor[0]
    entries = patterns * size
    fits = cursor.found + patterns <= len(finds.utility) and cursor.entries + entries <= len(finds.item)
    if fits and words <= len(stack.word):
        return True
    cursor.need_words, cursor.need_found, cursor.need_entries = words, patterns, entries
    return False


@inner
def still_required(stack: Stack, assignment: Assignment, size: int) -> int:
    """The required sets of which the pattern path[:size] has no item."""
    return lacking(assignment.sets, stack.path[:size], assignment.rules[0].required)


@inner
def offer(stack: Stack, finds: Finds, assignment: Assignment, size: int, utility: int, support: int) -> None:
    """Report the pattern path[:size] if it passes."""
    cursor, rules = stack.cursor[0], assignment.rules[0]
    if size < rules.min_size or still_required(stack, assignment, size):
        return
    if utility < cursor.cutoff or support < rules.min_support:
        cursor.missed = max(cursor.missed, utility)
        return
    found, entries = cursor.found, cursor.entries
    for index in range(size):
        finds.item[np.uint64(entries + index)] = stack.path[index]
    finds.start[found + 1] = entries + size
    finds.utility[found], finds.support[found], finds.task[found] = utility, support, cursor.task
    cursor.found, cursor.entries = found + 1, entries + size
    cursor.hits += 1
    cursor.busy_until = cursor.steps + _LULL


@inner
def keep_largest(largest: Int64Array, count: int, value: int) -> None:
    """largest[:count] descends; put `value` in if it beats the last."""
    index = count - 1
    if value > largest[index]:
        while index and largest[index - 1] < value:
            largest[index] = largest[index - 1]
            index -= 1
        largest[index] = value
