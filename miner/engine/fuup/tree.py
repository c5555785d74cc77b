"""The global UP-Tree and its header table, and the three ways in which they change."""

from typing import NamedTuple

import numpy as np

from miner.engine.contract import Deadline
from miner.engine.fuup.nodes import FILL, GONE, HEAD, NODE, ROOT, Nodes, add_child, is_branch, slot_for
from miner.ledger.store import Arena, Store
from miner.native.arrays import UNBOUNDED, BoolArray, Int32Array, Int64Array, Records, grown
from miner.native.jit import kernel
from miner.native.simd import NARROW_LANES
from miner.native.sorting import place_of

_ROWS_AT_ONCE = 8192


class _Header(NamedTuple):
    head: Records  # by place, from the root's end
    place: Int32Array  # by item; -1 for one that is not in the tree
    least: Int64Array  # by item: its minimum item utility, the least that it gains in one transaction


class _Sorting(NamedTuple):
    key: Int32Array
    place: Int32Array
    gain: Int64Array  # by place


@kernel
def _count_paths(
    arena: Arena, rows: Int64Array, nodes: Nodes, header: _Header, sorting: _Sorting, sign: int, since: int
) -> None:
    """Add each row's path, or take it out. Nodes before the place `since` hold the row already."""
    for row in rows:
        size = 0
        for entry in range(arena.start[row], arena.start[row + 1]):
            item = np.uint32(arena.item[entry])
            place = header.place[item]
            if place >= 0:  # DGU: the other items, and what they earn, are left out
                sorting.key[size], sorting.gain[place] = place, max(arena.utility[entry], 0)
                header.least[item] = min(header.least[item], sorting.gain[place])
                size += 1
        for key in sorting.key[:size]:
            sorting.place[place_of(key, sorting.key, size)] = key
        node, gains = ROOT, 0
        for place in sorting.place[:size]:
            gains += sorting.gain[place]  # DGN: a node counts nothing below it
            weight = sign if place >= since else 0
            node = add_child(nodes, node, header.head[place], weight, weight * gains)


@kernel
def _cut_out(nodes: Nodes, heads: Records, leaves: BoolArray, least: Int64Array) -> None:
    """Take out the nodes of the items that leave, and merge what hung below them into their parents.

    Heads come in order, so parents come before children. A node that is gone names its heir as its
    parent, and its utility is what the items cut out above it gained at least in each transaction.
    That, and no more, may be taken off the nodes below: their true share is not known.
    """
    for index, head in enumerate(heads):
        at, head.link = head.link, ROOT
        while at != ROOT:
            node = nodes.node[at]
            following, parent = node.link, nodes.node[node.parent]
            heir, cut = node.parent, 0
            if parent.count == GONE:
                heir, cut = parent.parent, parent.utility
            if leaves[index]:
                node.count, node.parent, node.utility = GONE, heir, cut + least[head.item]
            elif parent.count == GONE:
                head.nodes -= 1
                head.count -= node.count
                head.utility -= node.utility
                heir = add_child(nodes, heir, head, node.count, node.utility - cut * node.count)
                node.count, node.parent, node.utility = GONE, heir, cut
            else:
                node.link, head.link = head.link, at
            at = following


@kernel
def _enter_branches(nodes: Nodes) -> None:
    for index in range(1, nodes.fill[0].nodes):
        node = nodes.node[index]
        if node.count != GONE and is_branch(index, node.parent):
            nodes.table[slot_for(nodes, node.parent, node.item)] = index


def by_twu(store: Store, chosen: BoolArray) -> Int64Array:
    """The chosen items by descending TWU."""
    items = np.flatnonzero(chosen)
    return items[np.argsort(-store.totals["twu"][items], kind="stable")]


class Tree:
    """Each transaction is a path: those of its items that are in the header table, in the table's order.

    Losses count as 0, so that node utilities stay upper bounds. Any order is right; TWU order is fast.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.nodes = Nodes(np.zeros(1, NODE), np.zeros(1, np.int32), np.array([(1, 0)], FILL))
        self.header: Records = np.zeros(0, HEAD)
        self.least: Int64Array = np.zeros(0, np.int64)

    @property
    def size(self) -> int:
        return int(self.header["nodes"].sum())

    @property
    def gone(self) -> int:
        """Nodes that were taken out, and hold their memory until a rebuild."""
        return int(self.nodes.fill["nodes"][0]) - 1 - self.size

    def build(self, threshold: int, deadline: Deadline | None = None) -> bool:
        """Fill an empty tree with the items whose TWU reaches the threshold. False if time ran out."""
        store = self.store
        self._append(by_twu(store, store.totals["twu"] >= threshold))
        return self._count(np.flatnonzero(store.arena.live[: store.row_count]), 1, deadline=deadline)

    def insert(self, rows: Int64Array) -> None:
        self._count(rows, 1)

    def withdraw(self, rows: Int64Array) -> None:
        self._count(rows, -1)

    def drop(self, leaves: BoolArray) -> None:
        """Take out the items at these places of the header table, without reading a transaction."""
        first = int(leaves.argmax())
        movable = int(self.header["nodes"][first:].sum())
        self._reserve(movable, movable)
        _cut_out(self.nodes, self.header[first:], leaves[first:], self.least)
        self.header = self.header[~leaves]

    def join(self, items: Int64Array, before: int) -> Int64Array:
        """Put items at the end of the header table, and rescan the earlier rows with them. Returns those.

        The new nodes hang below all others, so by DGN no other node's utility changes.
        """
        arena, since = self.store.arena, len(self.header)
        self._append(items)
        lists = [arena.pool[arena.head[item] :][: arena.totals["size"][item]] for item in items]
        rows = np.unique(np.concatenate(lists)).astype(np.int64)
        rows = rows[(rows < before) & arena.live[rows]]
        self._count(rows, 1, since)
        return rows

    def view(self) -> dict[tuple[str, ...], tuple[int, int]]:
        """The count and utility of each node, by its path. It is slow: for tests and teaching."""
        names, paths, seen = self.store.names.text, {ROOT: tuple[str, ...]()}, {}
        for head in self.header:
            index = int(head["link"])
            while index != ROOT:
                utility, item, parent, link, count = self.nodes.node[index].item()
                paths[index] = (*paths[parent], names[item])
                if count:
                    seen[paths[index]] = count, utility
                index = link
        return seen

    def _append(self, items: Int64Array) -> None:
        heads = np.zeros(len(items), HEAD)
        heads["item"] = items
        self.header = np.concatenate([self.header, heads], dtype=HEAD)
        self.least = grown(self.least, len(self.store.names))
        self.least[items] = UNBOUNDED

    def _count(self, rows: Int64Array, sign: int, since: int = 0, deadline: Deadline | None = None) -> bool:
        arena, size = self.store.arena, len(self.header)
        place = np.full(len(self.store.names), -1, np.int32)
        place[self.header["item"]] = np.arange(size)
        header = _Header(self.header, place, self.least)
        keys, places = np.empty((2, size + NARROW_LANES), np.int32)
        sorting = _Sorting(keys, places, np.empty(size, np.int64))
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            if deadline and not deadline.left:
                return False
            some = rows[at : at + _ROWS_AT_ONCE]
            self._reserve(int((arena.start[some + 1] - arena.start[some]).sum()), len(some))
            _count_paths(arena, some, self.nodes, header, sorting, sign, since)
        return True

    def _reserve(self, nodes: int, branches: int) -> None:
        """Make room for this many more, and keep the table under half full."""
        used, entered = self.nodes.fill.item()
        self.nodes = self.nodes._replace(node=grown(self.nodes.node, used + nodes))
        if 2 * (entered + branches) > len(self.nodes.table):
            self.nodes = self.nodes._replace(table=np.zeros(2 << (entered + branches).bit_length(), np.int32))
            _enter_branches(self.nodes)
