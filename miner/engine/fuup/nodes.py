"""UP-Trees as flat arrays. The global tree and the conditional trees have the same form."""

from typing import NamedTuple

import numpy as np

from miner.native.arrays import Int32Array, Records, record
from miner.native.jit import inner

ROOT = 0  # also ends a chain of links, and marks a free slot of the table
GONE = -1  # the count of a node that was taken out

# A node's utility is at least what the items from the root down to it gain in its transactions.
NODE = record("utility", item=np.int32, parent=np.int32, link=np.int32, count=np.int32)
# A row of a header table: an item, the first of its chain of nodes, and sums over that chain.
HEAD = record("utility", item=np.int32, link=np.int32, nodes=np.int32, count=np.int32)
FILL = record("nodes branches")

_SPREAD = 0x2545F4914F6CDD1D


class Nodes(NamedTuple):
    """A child is either the very next node or a branch, which `table` finds by its parent and item.

    So a new path takes one slot of the table at most, and its unshared tail lies in one piece.
    """

    node: Records
    table: Int32Array  # its size is a power of two
    fill: Records


@inner
def is_branch(index: int, parent: int) -> bool:
    return parent == ROOT or index != parent + 1


@inner
def slot_for(nodes: Nodes, parent: int, item: int) -> int:
    """Where the table has this branch, or would have it."""
    last = len(nodes.table) - 1
    slot = ((parent << 31 ^ item) * _SPREAD) >> 32 & last
    while nodes.table[slot] != ROOT and not _is_child(nodes.node[np.uint32(nodes.table[slot])], parent, item):
        slot = (slot + 1) & last
    return slot


@inner
def _is_child(node: Records, parent: int, item: int) -> bool:
    return bool(node.parent == parent and node.item == item and node.count != GONE)


@inner
def add_child(nodes: Nodes, parent: int, head: Records, count: int, utility: int) -> int:
    """Add to the parent's child for the head's item, making it if need be. Returns the child."""
    fill, child = nodes.fill[0], parent + 1
    if parent == ROOT or (child < fill.nodes and not _is_child(nodes.node[child], parent, head.item)):
        slot = slot_for(nodes, parent, head.item)
        if nodes.table[slot] == ROOT:
            nodes.table[slot] = fill.nodes
            fill.branches += 1
        child = nodes.table[slot]
    node = nodes.node[np.uint64(child)]
    if child == fill.nodes:
        node.item, node.parent, node.link, node.count, node.utility = head.item, parent, head.link, 0, 0
        head.link = child
        head.nodes += 1
        fill.nodes += 1
    node.count += count
    node.utility += utility
    head.count += count
    head.utility += utility
    return child
