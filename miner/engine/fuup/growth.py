"""UP-Growth: lists the patterns that the tree cannot rule out, from one conditional tree after another."""

from typing import NamedTuple

import numpy as np

from miner.engine.contract import Goal
from miner.engine.fuup.nodes import FILL, HEAD, NODE, ROOT, Nodes, add_child
from miner.engine.fuup.tree import Tree
from miner.engine.selection import clashes, lacking
from miner.native.arrays import Int32Array, Int64Array, Records, grown, record
from miner.native.jit import inner, kernel
from miner.native.simd import NARROW_LANES, highest_bit, prefetch
from miner.native.sorting import place_of, shell_sort

CHUNK = 8192  # candidates between checks

# Candidates form a trie, written depth first: each is the last one of a size less, plus its own item.
CANDIDATE = record("utility support", item=np.int32, size=np.int32, end=np.int32, wanted=np.bool_)

# A conditional tree: the size of its pattern, how many included items that lacks, and its memory.
_FRAME = record("size missing first next end first_node end_node")
_TALLY = record("utility least", count=np.int32, place=np.int32, included=np.bool_, excluded=np.bool_)
_CURSOR = record("depth found steps cutoff missed min_size max_size min_support required words paths")
_LENGTH, _COUNT, _UTILITY, _ITEMS = range(4)  # the words of one path in a conditional pattern base


class _Stack(NamedTuple):
    cursor: Records
    frames: Records
    pattern: Int32Array
    heads: Records
    trees: Nodes
    base: Int64Array
    tally: Records  # by item
    touched: Int32Array
    keys: Int32Array
    sets: Int64Array  # this and the next as in `Marks`
    value: Int32Array


@inner
def _gather(stack: _Stack, source: Records, head: Records) -> tuple[int, int]:
    """Copy the paths above an item's nodes into the base, and sum their utilities for each item in them.

    Returns how many items and words that takes. Words that do not fit are counted, but not written.
    """
    base, last = stack.base, len(stack.base) - 1
    touched = words = 0
    index = head.link
    while index != ROOT:
        node = source[np.uint32(index)]
        index, above = node.link, node.parent
        prefetch(source, index)
        if not node.count or above == ROOT:
            continue
        begin, words = words, words + _ITEMS
        while above != ROOT:
            item, above = source[np.uint32(above)].item, source[np.uint32(above)].parent
            tally = stack.tally[np.uint32(item)]
            stack.touched[np.uint64(touched)] = base[np.uint64(min(words, last))] = item
            touched += tally.count == 0
            tally.count += node.count
            tally.utility += node.utility
            words += 1
        if words <= last:
            base[begin + _LENGTH], base[begin + _COUNT] = words - begin, node.count
            base[begin + _UTILITY] = node.utility
    return touched, words


@inner
def _is_promising(cursor: Records, tally: Records, bound: int, support: int) -> bool:
    if tally.excluded or support < cursor.min_support:
        return False
    if bound < cursor.cutoff:
        cursor.missed = max(cursor.missed, bound)
    return bool(bound >= cursor.cutoff)


@inner
def _is_higher(tally: Records, item: int, other_item: int) -> bool:
    """The local order. Included items go to the bottom, where they are the only way on."""
    one, other = tally[item], tally[other_item]
    if one.included != other.included:
        return bool(other.included)
    return bool(one.utility > other.utility or (one.utility == other.utility and one.least < other.least))


_sort_items = shell_sort(_is_higher)


@inner
def _choose(stack: _Stack, touched: int) -> tuple[int, int]:
    """Sort the promising items to the front of `touched`. Returns how many, and how many are included."""
    cursor, items = stack.cursor[0], stack.touched
    kept = included = 0
    for index in range(touched):
        tally = stack.tally[np.uint32(items[index])]
        if _is_promising(cursor, tally, tally.utility, tally.count):
            items[kept], items[index] = items[index], items[kept]
            kept += 1
            included += tally.included
    _sort_items(stack.tally, items[:kept])
    return kept, included


@inner
def _plant(stack: _Stack, frame: Records, words: int, paths: int) -> None:
    """Make the frame's tree from the base. Minimum item utilities stand in for the true ones."""
    base, keys, places = stack.base, stack.keys, stack.keys[len(stack.keys) // 2 :]
    heads = stack.heads[frame.first : frame.end]
    for place, head in enumerate(heads):
        head.item, head.link, head.nodes, head.count, head.utility = stack.touched[place], ROOT, 0, 0, 0
        stack.tally[head.item].place = place + 1
    tree = Nodes(stack.trees.node, stack.trees.table[: 4 << highest_bit(paths)], stack.trees.fill)
    tree.table[:], tree.fill[0].nodes = ROOT, frame.first_node
    at = 0
    while at < words:
        count, utility, size = base[at + _COUNT], base[at + _UTILITY], 0
        for item in base[at + _ITEMS : at + base[at + _LENGTH]]:
            tally = stack.tally[np.uint64(item)]
            utility -= tally.least * count  # DLU: only the promising items get theirs back, below
            keys[np.uint64(size)] = tally.place - 1
            size += tally.place > 0
        for key in keys[:size]:
            places[place_of(key, keys, size)] = key
        node = ROOT
        for place in places[:size]:
            head = heads[np.uint32(place)]
            utility += stack.tally[np.uint32(head.item)].least * count  # DLN: and not those below it
            node = add_child(tree, node, head, count, utility)
        stack.cursor[0].steps += size * size // NARROW_LANES
        at += base[at + _LENGTH]
    frame.end_node = tree.fill[0].nodes


@inner
def _descend(stack: _Stack, source: Records, head: Records, size: int, missing: int) -> bool:
    """Push the conditional tree of the pattern that ends in the head's item. False if there is no room."""
    cursor, frame = stack.cursor[0], stack.frames[stack.cursor[0].depth - 1]
    paths = head.nodes
    touched, words = _gather(stack, source, head)
    kept, included = _choose(stack, touched)
    cursor.steps += 16 + paths + words
    fits = (
        words < len(stack.base)
        and frame.end_node + words <= len(stack.trees.node)
        and frame.end + kept <= len(stack.heads)
        and 4 * paths <= len(stack.trees.table)
    )
    if not fits:
        cursor.words, cursor.paths = words, paths
    else:
        frame.next += 1
        required = lacking(stack.sets, stack.pattern[:size], cursor.required)
        can_pass = included == missing and not lacking(stack.sets, stack.touched[:kept], required)
        if kept and can_pass and size + kept >= cursor.min_size:
            # A tree that has no item left gives its place to the new one, so long baskets need little memory.
            if frame.next < frame.end:
                child = stack.frames[cursor.depth]
                child.first, child.first_node = frame.end, frame.end_node
                cursor.depth += 1
                frame = child
            frame.size, frame.missing, frame.end = size, missing, frame.first + kept
            frame.next = frame.end - 1 if missing else frame.first
            _plant(stack, frame, words, paths)
    for item in stack.touched[:touched]:
        tally = stack.tally[np.uint32(item)]
        tally.utility = tally.count = tally.place = 0
    return fits


@inner
def _note(stack: _Stack, candidates: Records, size: int, wanted: bool) -> None:
    candidate = candidates[stack.cursor[0].found]
    candidate.item, candidate.size, candidate.wanted = stack.pattern[size - 1], size, wanted
    candidate.utility = candidate.support = 0
    stack.cursor[0].found += 1


@kernel
def _grow(stack: _Stack, global_nodes: Records, candidates: Records, chunk: int, quota: int) -> None:
    """Go on until there are `chunk` more candidates, `quota` steps are taken, or there is no room."""
    cursor = stack.cursor[0]
    cursor.steps = 0
    while cursor.depth and cursor.steps < quota and cursor.found < chunk:
        frame = stack.frames[cursor.depth - 1]
        if frame.next == frame.end:
            cursor.depth -= 1
            continue
        head, size = stack.heads[frame.next], frame.size + 1
        tally = stack.tally[head.item]
        missing = frame.missing - tally.included
        is_barred = len(stack.value) and clashes(stack.value, stack.pattern[: frame.size], head.item)
        if is_barred or not _is_promising(cursor, tally, head.utility, head.count):
            frame.next += 1
            continue
        stack.pattern[frame.size] = head.item
        if size + max(missing, 1) > cursor.max_size:
            frame.next += 1
        elif not _descend(stack, stack.trees.node if size > 1 else global_nodes, head, size, missing):
            return
        for shorter in range(1, 0 if cursor.found else size):
            _note(stack, candidates, shorter, False)  # a chunk starts with the way to its first candidate
        required = lacking(stack.sets, stack.pattern[:size], cursor.required)
        _note(stack, candidates, size, not required and size >= cursor.min_size)


class Growth:
    """One run of UP-Growth, which can pause. The cutoff may rise while it does."""

    def __init__(self, tree: Tree, goal: Goal) -> None:
        self._tree, items, size = tree, tree.header["item"], len(tree.header)
        tally = np.zeros(len(tree.store.names), _TALLY)
        tally["least"][items] = tree.least[items]
        tally["included"][list(goal.include)] = tally["excluded"][goal.excluded] = True
        # A pattern grows upwards, so it must start at or below every included item.
        included = np.flatnonzero(tally["included"][items])
        first = included.max(initial=0) if len(included) == len(goal.include) else size
        frames = np.zeros(size + 1, _FRAME)
        frames[0] = 0, len(goal.include), 0, first, size, 1, 1
        filters = goal.min_size, goal.max_size, goal.min_support, goal.marks.required
        self._stack = _Stack(
            cursor=np.array([(1, 0, 0, 0, 0, *filters, 0, 0)], _CURSOR),
            frames=frames,
            pattern=np.zeros(size, np.int32),
            heads=grown(np.zeros(0, HEAD), 2 * size),
            trees=Nodes(np.zeros(1, NODE), np.zeros(1, np.int32), np.zeros(1, FILL)),
            base=np.zeros(1, np.int64),
            tally=tally,
            touched=np.zeros(size + 1, np.int32),
            keys=np.zeros(2 * (size + NARROW_LANES), np.int32),
            sets=goal.marks.sets,
            value=goal.marks.value,
        )
        self._stack.heads[:size] = tree.header
        self._cursor = self._stack.cursor[0]
        self._candidates = np.empty(CHUNK + size, CANDIDATE)

    @property
    def is_done(self) -> bool:
        return not self._cursor["depth"]

    @property
    def missed(self) -> int:
        """The most that a pattern earns if it passes the filters and was not a candidate."""
        return int(self._cursor["missed"])

    def advance(self, cutoff: int, quota: int) -> Records:
        """Take about `quota` steps. Returns a chunk of candidates, valid until the next call, or none."""
        cursor = self._cursor
        cursor["cutoff"] = cutoff
        if cursor["paths"]:
            self._make_room(int(cursor["words"]), int(cursor["paths"]))
            cursor["paths"] = 0
        _grow(self._stack, self._tree.nodes.node, self._candidates, CHUNK, quota)
        ready = cursor["found"] if self.is_done or cursor["found"] >= CHUNK else 0
        cursor["found"] -= ready
        return self._candidates[:ready]

    def _make_room(self, words: int, paths: int) -> None:
        stack, frame = self._stack, self._stack.frames[self._cursor["depth"] - 1]
        node, table, fill = stack.trees
        self._stack = stack._replace(
            heads=grown(stack.heads, frame["end"] + len(self._tree.header)),
            trees=Nodes(grown(node, frame["end_node"] + 2 * words), grown(table, 8 * paths), fill),
            base=grown(stack.base, 2 * words + 1),
        )
