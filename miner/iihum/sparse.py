"""Extends a pattern by every item at once, and makes a frame of the items that are worth going on with.

From `base`, a sparse frame has each row's prefix utility, end and number, then for each column its item,
bound and first occurrence, then the occurrences (row, entry) by column, and from `cells` the entries by row.
"""

import numpy as np

from miner.iihum import dense, tally
from miner.iihum.stack import WIDTH, Brief, Finds, Stack, has_room, offer
from miner.iihum.tally import VIEW_WORDS, View, row_of
from miner.kernel import inner
from miner.rows import UNBOUNDED, Records
from miner.store import Arena

_FEW_CELLS = 512  # a frame this small is dense however empty it is
_MIN_FILL = 6  # otherwise, at least one cell in this many must be filled


@inner
def _prune(stack: Stack, brief: Brief, touched: int, room: int) -> int:
    """Keep, at the front of `touched`, the items whose bound reaches the level, and clear the others."""
    cursor, rules = stack.cursor[0], brief.rules[0]
    level, missed, others = cursor.level, cursor.missed, UNBOUNDED
    if 1 < room < touched:
        others, _ = tally.best_gains(stack, brief, touched, room - 1)
    kept = 0
    for index in range(touched):
        item = stack.touched[index]
        sums = stack.tally[np.uint32(item)]
        own = sums.utility + sums.loss
        sums.bound = bound = own + min(sums.bound - own, others)
        if len(brief.role) and brief.role[item]:
            tally.clear(stack, item)
        elif bound < level or sums.count < rules.min_support:
            missed = max(missed, bound)
            tally.clear(stack, item)
        else:
            stack.touched[kept] = item
            kept += 1
    cursor.missed = missed
    return kept


@inner
def _loses_tie(stack: Stack, brief: Brief, size: int, kept: int, gains: int) -> bool:
    """Whether every extension at best equals the bar, and then comes after the last pattern wanted."""
    rules = brief.rules[0]
    most, needed = tally.best_gains(stack, brief, kept, rules.max_size - size)
    if gains + most > rules.bar:
        return False
    smallest = max(size + max(needed, 1), rules.min_size)
    if gains + most < rules.bar or smallest != rules.tie_size:
        return bool(gains + most < rules.bar or smallest > rules.tie_size)
    # The first by name takes the path and the first names on offer; compare it, name by name.
    last, spare = -1, smallest - size
    for rival in brief.tie[:smallest]:
        first = on_path = UNBOUNDED
        for item in stack.path[:size]:
            if last < brief.rank[item] < on_path:
                first = on_path = brief.rank[item]
        for item in stack.touched[: kept if spare else 0]:
            if last < brief.rank[item] < first:
                first = brief.rank[item]
        if first != brief.rank[rival]:
            return bool(first > brief.rank[rival])
        last, spare = first, spare - (first != on_path)
    return False


@inner
def _before(stack: Stack, brief: Brief, item: int, other: int) -> bool:
    one, two = stack.tally[np.uint32(item)], stack.tally[np.uint32(other)]
    if one.column != two.column:
        return bool(one.column > two.column)
    if one.bound != two.bound:
        return bool(one.bound < two.bound)
    if one.gain != two.gain:
        return bool(one.gain > two.gain)
    return len(brief.rank) > 0 and bool(brief.rank[item] < brief.rank[other])


@inner
def _sort_columns(stack: Stack, brief: Brief, kept: int, rows: int, net: int) -> int:
    """Number the columns: perfect ones first, then by ascending bound. Returns how many are perfect.

    A dense frame picks out its own perfect columns, so it passes 0 for `rows`.
    """
    items, perfect = stack.touched, 0
    for item in items[:kept]:
        sums = stack.tally[item]
        never_loses = sums.gain > 0 and sums.gain == sums.utility - net
        sums.column = sums.count == rows and (never_loses or brief.rules[0].closed != 0)
        perfect += sums.column
    gap = kept
    while gap > 1:
        gap = gap * 2 // 5 | 1
        for index in range(gap, kept):
            item = items[index]
            while index >= gap and _before(stack, brief, item, items[index - gap]):
                items[index] = items[index - gap]
                index -= gap
            items[index] = item
    for column in range(kept):
        stack.tally[items[column]].column = kept - column  # counted down, so that 0 is a pruned item
    return perfect


@inner
def _make_dense(stack: Stack, view: View, frame: Records, kept: int) -> None:
    word = stack.word
    for column in range(kept):
        stack.dense_item[column] = stack.touched[kept - 1 - column]
    table, bits = dense.open_frame(word, frame, view.at + view.rows * VIEW_WORDS, view.rows, (1 << kept) - 1)
    for row in range(view.rows):
        items, utilities, prefix = row_of(stack, view, row)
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
def _make_sparse(stack: Stack, view: View, frame: Records, kept: int, entries: int, closed: bool) -> None:
    """Write the entries by column and then back by row, which sorts every row in linear time."""
    slot, word, rows = stack.item, stack.word, view.rows
    frame.dense, frame.rows, frame.next, frame.end, frame.watch = False, rows, 0, kept - 1, -1
    frame.base = base = view.at + rows * VIEW_WORDS
    frame.columns = columns = base + 3 * rows
    occurrence = columns + 2 * kept + 2
    frame.cells = cell = occurrence + entries
    frame.top = cell + entries
    for column in range(kept):
        sums = stack.tally[stack.touched[column]]
        slot[columns + 2 * column], word[columns + 2 * column] = stack.touched[column], occurrence
        sums.loss = occurrence  # now the place of its next occurrence
        occurrence += sums.count
    word[columns + 2 * kept] = occurrence
    for row in range(rows):
        items, utilities, prefix = row_of(stack, view, row)
        for entry in range(len(items)):
            sums = stack.tally[np.uint32(items[entry])]
            if sums.column:
                slot[np.uint64(sums.loss)], word[np.uint64(sums.loss)] = row, utilities[entry]
                sums.loss += 1
                cell += 1
        # While the row is filled from its end, its view holds the last slot filled and the gains so far.
        word[np.uint64(base + 3 * row)], word[np.uint64(base + 3 * row + 1)] = prefix, cell
        word[np.uint64(base + 3 * row + 2)], slot[np.uint64(base + 3 * row)] = 0, 0
        slot[np.uint64(base + 3 * row + 1)] = slot[np.uint64(view.at + row * VIEW_WORDS)] if closed else 0
    for column in range(kept - 1, -1, -1):
        item, bound = stack.touched[column], 0
        for occurrence in range(word[columns + 2 * column], word[columns + 2 * column + 2]):
            head, own = base + 3 * slot[np.uint64(occurrence)], word[np.uint64(occurrence)]
            later, rest = slot[np.uint64(head)], word[np.uint64(head + 2)]
            word[np.uint64(occurrence)] = cell = word[np.uint64(head + 1)] - later - 1
            slot[np.uint64(cell)], word[np.uint64(cell)] = item, own
            slot[np.uint64(head)], word[np.uint64(head + 2)] = later + 1, rest + max(own, 0)
            bound += max(word[np.uint64(head)] + own + rest, 0) if later else 0
        word[columns + 2 * column + 1] = min(bound, stack.tally[item].bound)


@inner
def expand(arena: Arena, stack: Stack, finds: Finds, brief: Brief, view: View, size: int) -> bool:
    """Report path[:size] plus each item, and push a frame for longer patterns. False if there is no room.

    A perfect item is in every row and never loses. It adds to any pattern here without costing support,
    so it goes first, and if no pattern with it is a hit then none without it is. That tames long baskets.
    """
    cursor, rules = stack.cursor[0], brief.rules[0]
    room = rules.max_size - size
    touched, net, gains = tally.count(stack, brief, view, room)
    kept = _prune(stack, brief, touched, room)
    entries = everywhere = 0
    for item in stack.touched[:kept]:
        entries += stack.tally[item].count
        everywhere += stack.tally[item].count == view.rows
    # An item that all the rows hold, and that is no longer on offer, leaves no extension closed.
    is_futile = (
        kept > 0 and rules.closed != 0 and tally.share_more(arena, stack, brief, view, size + everywhere)
    )
    cells = view.rows * kept
    is_dense = kept <= WIDTH and cells <= max(_FEW_CELLS, entries * _MIN_FILL)
    is_dense &= room >= min(kept, 3) and not rules.tie_size
    words = dense.words_for(view.rows, kept) if is_dense else 3 * view.rows + 2 * (kept + entries + 1)
    fits = has_room(stack, finds, view.at + view.rows * VIEW_WORDS + words, kept + 1, size + 1)
    if fits and rules.tie_size > 0 and _loses_tie(stack, brief, size, kept, gains):
        cursor.hits += 1  # a smaller pattern may still win the tie
    elif fits and not is_futile and size + kept >= rules.min_size:
        goes_on = room > 1 and kept > 1
        perfect = _sort_columns(stack, brief, kept, 0 if is_dense else view.rows, net) if goes_on else 0
        frame = stack.frames[cursor.depth]
        if goes_on and is_dense:
            _make_dense(stack, view, frame, kept)
        else:
            for item in stack.touched[: 1 if perfect and rules.closed else kept]:
                stack.path[size] = item
                offer(stack, finds, rules, size + 1, stack.tally[item].utility, stack.tally[item].count)
            if goes_on:
                _make_sparse(stack, view, frame, kept, entries, rules.closed)
                frame.perfect = perfect if room >= kept else 0
                frame.end = 1 if perfect and rules.closed else frame.end
        frame.size = size
        cursor.depth += goes_on
        cursor.steps += 3 * entries * goes_on
    for item in stack.touched[:kept]:
        tally.clear(stack, item)
    return fits


@inner
def project(stack: Stack, frame: Records, closed: bool) -> View:
    """The view of the frame's next column."""
    slot, word, base, at = stack.item, stack.word, frame.base, frame.top
    for occurrence in range(word[frame.columns + 2 * frame.next], word[frame.columns + 2 * frame.next + 2]):
        head, cell = base + 3 * slot[np.uint64(occurrence)], word[np.uint64(occurrence)]
        word[np.uint64(at + tally.BEGIN)] = cell + 1
        word[np.uint64(at + tally.END)] = end = word[np.uint64(head + 1)]
        word[np.uint64(at + tally.PREFIX)] = word[np.uint64(head)] + word[np.uint64(cell)]
        if closed:
            slot[np.uint64(at)] = slot[np.uint64(head + 1)]
        at += VIEW_WORDS if cell + 1 < end else 0
    return View(slot, word, frame.top, (at - frame.top) // VIEW_WORDS)
