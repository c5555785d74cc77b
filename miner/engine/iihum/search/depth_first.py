"""The depth-first search: from an item's IIU-List down through sparse frames to dense ones."""

import numpy as np

from miner.engine.iihum.search import dense, extensions, sparse
from miner.engine.iihum.search.extensions import AHEAD, PROJECTED_WORDS, PseudoProjection
from miner.engine.iihum.search.stack import (
    ALL_ITEMS,
    INCLUDED,
    Assignment,
    Finds,
    Stack,
    WithDense,
    has_room,
    offer,
    still_required,
)
from miner.ledger.store import Arena
from miner.native.arrays import UNBOUNDED, Int32Array, Int64Array, Records
from miner.native.jit import inner, kernel
from miner.native.simd import LANES, prefetch, take_next

IDLE, OPENING = -1, -2  # in place of a depth: without a task, and before the task's first step


@inner
def _rows_for(arena: Arena, task: Records) -> tuple[int, int]:
    """Where the task's rows are in the pool."""
    head = arena.head[task.item]
    end = head + arena.totals[task.item].size
    first = end if task.since > 0 else head
    while first > head and arena.pool[first - 1] >= task.since:
        first -= 1
    return first, end


@inner
def _open_list(
    arena: Arena, stack: Stack, assignment: Assignment, task: Records, rows: Int32Array
) -> tuple[PseudoProjection, int, int]:
    """The projection, utility and support of the task's item or, if some are, of all the included items."""
    included, closed, word = assignment.rules[0].included, assignment.rules[0].closed, stack.word
    base = at = utility = support = 0
    for index, row in enumerate(rows):
        prefetch(arena.start, rows[min(index + 2 * AHEAD, len(rows) - 1)])
        later = arena.start[rows[min(index + AHEAD, len(rows) - 1)]]
        prefetch(arena.item, later)
        prefetch(arena.utility, later)
        prefetch(arena.utility, later + LANES)
        prefetch(arena.live, rows[min(index + AHEAD, len(rows) - 1)])
        if task.since < 0 and not arena.live[row]:
            continue
        begin, end = arena.start[row], arena.start[row + 1]
        if included:
            prefix = held = 0
            for entry in range(begin, end):
                if assignment.role[arena.item[entry]] == INCLUDED:
                    prefix, held = prefix + arena.utility[entry], held + 1
            if held < included:
                continue
        elif task.item == ALL_ITEMS:
            prefix = 0
        else:
            while arena.item[np.uint64(begin)] != task.item:
                begin += 1
            prefix, begin = arena.utility[np.uint64(begin)], begin + 1
        word[np.uint64(at + extensions.BEGIN)], word[np.uint64(at + extensions.END)] = begin, end
        word[np.uint64(at + extensions.PREFIX)] = prefix
        if closed:
            stack.item[at] = row
        at += PROJECTED_WORDS if begin < end else 0
        utility, support = utility + prefix, support + 1
    stack.cursor[0].steps += 8 * len(rows)
    return PseudoProjection(arena.item, arena.utility, base, at // PROJECTED_WORDS), utility, support


@inner
def _sparse_step(
    arena: Arena, stack: Stack, finds: Finds, assignment: Assignment, with_dense: WithDense
) -> bool:
    """Open the task's list, or try the next column of the top frame. False if there is no room."""
    cursor, rules = stack.cursor[0], assignment.rules[0]
    opening, hits = cursor.depth == OPENING, cursor.hits
    frame = stack.frames[max(cursor.depth - 1, 0)]
    utility = support = 0
    if opening:
        task = assignment.tasks[cursor.task]
        if task.item == ALL_ITEMS:
            size, rows = 0, assignment.all_rows
        else:
            first, end = _rows_for(arena, task)
            size, rows = max(rules.included, 1), arena.pool[first:end]
        if not has_room(stack, finds, (len(rows) + 1) * PROJECTED_WORDS, 1, size):
            return False
        stack.path[max(size - 1, 0)] = task.item
        projection, utility, support = _open_list(arena, stack, assignment, task, rows)
        cursor.depth = 0
    else:
        if frame.next >= frame.end or frame.watch == hits:
            cursor.depth -= 1
            return True
        column = frame.columns + sparse.COLUMN_WORDS * frame.next
        bound = stack.word[column + sparse.BOUND]
        if bound < cursor.cutoff:
            cursor.missed = max(cursor.missed, bound)
            frame.next = frame.end if frame.next < frame.perfect else frame.next + 1
            return True
        if not has_room(stack, finds, frame.top + (frame.rows + 1) * PROJECTED_WORDS, 0, 0):
            return False
        stack.path[frame.size], size = stack.item[column], frame.size + 1
        projection = sparse.project(stack, frame, rules.closed)
    required = still_required(stack, assignment, size)
    if required and size < rules.max_size:
        projection = extensions.rows_with(stack, assignment, projection, required)
    if size < rules.max_size and not sparse.expand(
        arena, stack, finds, assignment, projection, size, with_dense
    ):
        cursor.depth = OPENING if opening else cursor.depth
        return False
    if opening:
        offer(stack, finds, assignment, size, utility, support)
    else:
        frame.watch = hits if frame.next < frame.perfect else -1
        frame.next += 1
    return True


@kernel
def advance(
    arena: Arena,
    stack: Stack,
    finds: Finds,
    assignment: Assignment,
    missed: Int64Array,
    steps: Int64Array,
    quota: int,
    with_dense: WithDense,
) -> bool:
    """Search for about `quota` steps, or until there is no room. True when there is no task left.

    When a task ends, `missed` and `steps` get its outcome. One that gave up has missed anything.
    """
    cursor, rules = stack.cursor[0], assignment.rules[0]
    quota += cursor.steps
    while cursor.steps < quota:
        if cursor.depth == IDLE:
            cursor.task = take_next(assignment.next_task)
            if cursor.task >= len(assignment.tasks):
                return True
            quota -= cursor.steps
            cursor.depth, cursor.missed, cursor.steps, cursor.busy_until = OPENING, 0, 0, 0
        task = assignment.tasks[cursor.task]
        cursor.cutoff = max(task.cutoff, rules.bar)
        if cursor.depth == OPENING and task.bound < cursor.cutoff:
            cursor.depth, cursor.missed = 0, task.bound
        if cursor.depth == 0 or cursor.steps > task.allowance:
            missed[cursor.task] = max(missed[cursor.task], UNBOUNDED if cursor.depth else cursor.missed)
            steps[cursor.task] += cursor.steps
            cursor.depth = IDLE
        elif cursor.depth > 0 and stack.frames[cursor.depth - 1].dense:
            if with_dense is not None and not dense.step(stack, finds, assignment):
                return False
        elif not _sparse_step(arena, stack, finds, assignment, with_dense):
            return False
    return False
