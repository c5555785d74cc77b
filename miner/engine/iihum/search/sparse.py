"""Extends a pattern by every item at once, and makes a frame of the items that are worth going on with.

From `base`, a sparse frame has each row's prefix utility, end and number, then for each column its item,
bound and first occurrence, then the occurrences (row, entry) by column, and from `cells` the entries by row.
"""

import numpy as np

from miner.engine.iihum.search import dense, extensions
from miner.engine.iihum.search.extensions import PROJECTED_WORDS, PseudoProjection, row_of
from miner.engine.iihum.search.stack import WIDTH, Assignment, Finds, Stack, WithDense, has_room, offer
from miner.engine.selection import clashes
from miner.ledger.store import Arena
from miner.native.arrays import UNBOUNDED, Int32Array, Records
from miner.native.jit import inner
from miner.native.sorting import shell_sort

_ROW_WORDS, COLUMN_WORDS = 3, 2
_PREFIX, _END, _GAINS = range(3)  # a row's words: the pattern's utility, its end, and its entries' gains
_FILLED, _NUMBER = range(2)  # a row's slots: the entries written so far, and its number in the store
FIRST, BOUND = range(2)  # a column's words: its first occurrence, and its bound. Its slot has its item
_FEW_CELLS = 512  # a frame this small is dense however empty it is
_MIN_FILL = 6  # otherwise, at least one cell in this many must be filled


@inner
def _prune(stack: Stack, assignment: Assignment, touched: int, size: int) -> int:
    """Keep, at the front of `touched`, the items whose bound reaches the cutoff, and clear the others.

    A pattern with the item earns at most what the item's rows do with it, plus the best `room - 1` others.
    """
    cursor, rules = stack.cursor[0], assignment.rules[0]
    cutoff, missed, others, room = cursor.cutoff, cursor.missed, UNBOUNDED, rules.max_size - size
    if 1 < room < touched:
        others, _ = extensions.best_gains(stack, assignment, touched, room - 1)
    kept = 0
    for index in range(touched):
        item = stack.touched[index]
        sums = stack.tally[np.uint32(item)]
        own = sums.utility + sums.loss
        sums.bound = bound = own + min(sums.bound - own, others)
        if (len(assignment.role) and assignment.role[item]) or (
            rules.across and clashes(assignment.value, stack.path[:size], item)
        ):
            extensions.clear(stack, item)
        elif bound < cutoff or sums.count < rules.min_support:
            missed = max(missed, bound)
            extensions.clear(stack, item)
        else:
            stack.touched[kept] = item
            kept += 1
    cursor.missed = missed
    return kept


@inner
def _loses_tie(stack: Stack, assignment: Assignment, size: int, kept: int, gains: int) -> bool:
    """Whether every extension at best equals the bar, and then comes after the last pattern wanted."""
    rules = assignment.rules[0]
    most, needed = extensions.best_gains(stack, assignment, kept, rules.max_size - size)
    if gains + most > rules.bar:
        return False
    smallest = max(size + max(needed, 1), rules.min_size)
    if gains + most < rules.bar or smallest != rules.tie_size:
        return bool(gains + most < rules.bar or smallest > rules.tie_size)
    # The first by name takes the path and the first names on offer; compare it, name by name.
    last, spare = -1, smallest - size
    for rival in assignment.tie[:smallest]:
        first = on_path = UNBOUNDED
        for item in stack.path[:size]:
            if last < assignment.rank[item] < on_path:
                first = on_path = assignment.rank[item]
        for item in stack.touched[: kept if spare else 0]:
            if last < assignment.rank[item] < first:
                first = assignment.rank[item]
        if first != assignment.rank[rival]:
            return bool(first > assignment.rank[rival])
        last, spare = first, spare - (first != on_path)
    return False


@inner
def _before(keys: tuple[Records, Int32Array], item: int, other: int) -> bool:
    tally, rank = keys
    one, two = tally[np.uint32(item)], tally[np.uint32(other)]
    if one.column != two.column:
        return bool(one.column > two.column)
    if one.bound != two.bound:
        return bool(one.bound < two.bound)
    if one.gain != two.gain:
        return bool(one.gain > two.gain)
    return len(rank) > 0 and bool(rank[item] < rank[other])


_sort_items = shell_sort(_before)


@inner
def _sort_columns(stack: Stack, assignment: Assignment, kept: int, rows: int, net: int) -> int:
    """Number the columns: perfect ones first, then by ascending bound. Returns how many are perfect.

    With 0 `rows` none is: a dense frame picks out its own, and under `across` any item may keep out a better.
    """
    items, perfect = stack.touched, 0
    for item in items[:kept]:
        sums = stack.tally[item]
        never_loses = sums.gain > 0 and sums.gain == sums.utility - net
        sums.column = sums.count == rows and (never_loses or assignment.rules[0].closed != 0)
        perfect += sums.column
    _sort_items((stack.tally, assignment.rank), items[:kept])
    for column in range(kept):
        stack.tally[items[column]].column = kept - column  # counted down, so that 0 is a pruned item
    return perfect


@inner
def _make_dense(stack: Stack, projection: PseudoProjection, frame: Records, kept: int) -> None:
    word = stack.word
    for column in range(kept):
        stack.dense_item[column] = stack.touched[kept - 1 - column]
    table, bits = dense.open_frame(
        word, frame, projection.at + projection.rows * PROJECTED_WORDS, projection.rows, (1 << kept) - 1
    )
    for row in range(projection.rows):
        items, utilities, prefix = row_of(stack, projection, row)
        mask = 0
        for item in items:
            mask |= 1 << stack.tally[np.uint32(item)].column
        mask = mask >> 1 & frame.alive
        if mask:
            cells = dense.merge_row(word, frame, table, bits, mask, prefix, 1) - 1
            for entry in range(len(items)):
                column = stack.tally[np.uint32(items[entry])].column
                word[np.uint64(cells + column)] += utilities[entry] if column else 0
    dense.close_frame(word, frame)


@inner
def _write_by_column(
    stack: Stack, projection: PseudoProjection, frame: Records, kept: int, closed: bool
) -> None:
    """List each column's occurrences, as a row and a utility, and set up the rows."""
    slot, word, columns = stack.item, stack.word, frame.columns
    occurrence, cell = columns + COLUMN_WORDS * (kept + 1), frame.cells
    for column in range(kept):
        at, item = columns + COLUMN_WORDS * column, stack.touched[column]
        slot[at], word[at + FIRST] = item, occurrence
        word[at + BOUND] = occurrence  # until `_write_by_row`, the place of its next occurrence
        occurrence += stack.tally[item].count
    word[columns + COLUMN_WORDS * kept + FIRST] = occurrence
    for row in range(projection.rows):
        items, utilities, prefix = row_of(stack, projection, row)
        for entry in range(len(items)):
            from_end = stack.tally[np.uint32(items[entry])].column
            if from_end:
                next_at = np.uint64(columns + COLUMN_WORDS * (kept - from_end) + BOUND)
                occurrence = word[next_at]
                slot[np.uint64(occurrence)], word[np.uint64(occurrence)] = row, utilities[entry]
                word[next_at], cell = occurrence + 1, cell + 1
        head = frame.base + _ROW_WORDS * row
        word[np.uint64(head + _PREFIX)], word[np.uint64(head + _END)] = prefix, cell
        word[np.uint64(head + _GAINS)] = slot[np.uint64(head + _FILLED)] = 0
        slot[np.uint64(head + _NUMBER)] = (
            slot[np.uint64(projection.at + row * PROJECTED_WORDS)] if closed else 0
        )


@inner
def _write_by_row(stack: Stack, frame: Records, kept: int) -> None:
    """Fill each row from its end, last column first, and bound each column.

    When a column's turn comes, its rows hold just the later columns, whose gains are all that it can add.
    """
    slot, word = stack.item, stack.word
    for column in range(kept - 1, -1, -1):
        at, item, bound = frame.columns + COLUMN_WORDS * column, stack.touched[column], 0
        for occurrence in range(word[at + FIRST], word[at + COLUMN_WORDS + FIRST]):
            head, own = frame.base + _ROW_WORDS * slot[np.uint64(occurrence)], word[np.uint64(occurrence)]
            later, rest = slot[np.uint64(head + _FILLED)], word[np.uint64(head + _GAINS)]
            word[np.uint64(occurrence)] = cell = word[np.uint64(head + _END)] - later - 1
            slot[np.uint64(cell)], word[np.uint64(cell)] = item, own
            slot[np.uint64(head + _FILLED)], word[np.uint64(head + _GAINS)] = later + 1, rest + max(own, 0)
            bound += max(word[np.uint64(head + _PREFIX)] + own + rest, 0) if later else 0
        word[at + BOUND] = min(bound, stack.tally[item].bound)


@inner
def _make_sparse(
    stack: Stack, projection: PseudoProjection, frame: Records, kept: int, entries: int, closed: bool
) -> None:
    """Write the entries by column and then back by row, which sorts every row in linear time."""
    frame.dense, frame.rows, frame.next, frame.end, frame.watch = False, projection.rows, 0, kept - 1, -1
    frame.base = projection.at + projection.rows * PROJECTED_WORDS
    frame.columns = frame.base + _ROW_WORDS * projection.rows
    frame.cells = frame.columns + COLUMN_WORDS * (kept + 1) + entries
    frame.top = frame.cells + entries
    _write_by_column(stack, projection, frame, kept, closed)
    _write_by_row(stack, frame, kept)


@inner
def expand(
    arena: Arena,
    stack: Stack,
    finds: Finds,
    assignment: Assignment,
    projection: PseudoProjection,
    size: int,
    with_dense: WithDense,
) -> bool:
    """Report path[:size] plus each item, and push a frame for longer patterns. False if there is no room.

    A perfect item is in every row and never loses. It adds to any pattern here without costing support,
    so it goes first, and if no pattern with it is a hit then none without it is. That tames long baskets.
    """
    cursor, rules = stack.cursor[0], assignment.rules[0]
    room = rules.max_size - size
    touched, net, gains = extensions.count(stack, assignment, projection, room)
    kept = _prune(stack, assignment, touched, size)
    entries = everywhere = 0
    for item in stack.touched[:kept]:
        entries += stack.tally[item].count
        everywhere += stack.tally[item].count == projection.rows
    # An item that all the rows hold, and that is no longer on offer, leaves no extension closed.
    is_futile = (
        kept > 0
        and rules.closed != 0
        and extensions.share_more(arena, stack, assignment, projection, size + everywhere)
    )
    cells = projection.rows * kept
    is_dense = kept <= WIDTH and cells <= max(_FEW_CELLS, entries * _MIN_FILL)
    is_dense &= room >= min(kept, 3) and not (rules.tie_size or rules.across) and with_dense is not None
    sparse_words = _ROW_WORDS * projection.rows + COLUMN_WORDS * (kept + 1) + 2 * entries
    words = dense.words_for(projection.rows, kept) if is_dense else sparse_words
    fits = has_room(
        stack, finds, projection.at + projection.rows * PROJECTED_WORDS + words, kept + 1, size + 1
    )
    if fits and rules.tie_size > 0 and _loses_tie(stack, assignment, size, kept, gains):
        cursor.hits += 1  # a smaller pattern may still win the tie
    elif fits and not is_futile and size + kept >= rules.min_size:
        goes_on = room > 1 and kept > 1
        rows = 0 if is_dense or rules.across else projection.rows
        perfect = _sort_columns(stack, assignment, kept, rows, net) if goes_on else 0
        frame = stack.frames[cursor.depth]
        if goes_on and is_dense:
            if with_dense is not None:
                _make_dense(stack, projection, frame, kept)
        else:
            for item in stack.touched[: 1 if perfect and rules.closed else kept]:
                stack.path[size] = item
                offer(stack, finds, assignment, size + 1, stack.tally[item].utility, stack.tally[item].count)
            if goes_on:
                _make_sparse(stack, projection, frame, kept, entries, rules.closed)
                frame.perfect = perfect if room >= kept else 0
                frame.end = 1 if perfect and rules.closed else frame.end
        frame.size = size
        cursor.depth += goes_on
        cursor.steps += 3 * entries * goes_on
    for item in stack.touched[:kept]:
        extensions.clear(stack, item)
    return fits


@inner
def project(stack: Stack, frame: Records, closed: bool) -> PseudoProjection:
    """The projection of the frame's next column."""
    slot, word, base, at = stack.item, stack.word, frame.base, frame.top
    column = frame.columns + COLUMN_WORDS * frame.next
    for occurrence in range(word[column + FIRST], word[column + COLUMN_WORDS + FIRST]):
        head, cell = base + _ROW_WORDS * slot[np.uint64(occurrence)], word[np.uint64(occurrence)]
        word[np.uint64(at + extensions.BEGIN)] = cell + 1
        word[np.uint64(at + extensions.END)] = end = word[np.uint64(head + _END)]
        word[np.uint64(at + extensions.PREFIX)] = word[np.uint64(head + _PREFIX)] + word[np.uint64(cell)]
        if closed:
            slot[np.uint64(at)] = slot[np.uint64(head + _NUMBER)]
        at += PROJECTED_WORDS if cell + 1 < end else 0
    return PseudoProjection(slot, word, frame.top, (at - frame.top) // PROJECTED_WORDS)
