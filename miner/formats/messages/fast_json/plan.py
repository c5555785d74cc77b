"""Turns the paths that are to be read into a plan for the compiled walk."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import orjson

from miner.formats.layout import Layout
from miner.formats.messages import changes
from miner.formats.messages.fast_json import walk
from miner.formats.messages.fast_json.walk import (
    AMOUNT,
    ANOMALY,
    BASKET,
    BRANCH,
    FIELD,
    IGNORED,
    LINE,
    MICRO_BATCH,
    NUMBER,
    TRANSACTION,
    Plan,
)
from miner.formats.messages.plan import PricedLayout
from miner.formats.messages.unwrap import Unwrapper
from miner.formats.presets import PRICED
from miner.formats.values import paths
from miner.formats.values.dictionary import PADDING, encoded, one_to_a_row
from miner.formats.values.packed_text import page_of
from miner.native.arrays import starts

MAP_AMOUNTS = 0  # the column of the amounts in an object of utilities


class Wanted(NamedTuple):
    """Paths to read, the most usual first."""

    values: Sequence[str]
    numbers: Sequence[str]

    @property
    def leaves(self) -> list[str]:
        return [leaf for path in (*self.numbers, *self.values) for leaf in paths.leaves(path)]


class Leaves:
    """The plain paths of one kind of record."""

    def __init__(self, nodes: dict[str, int], column: Sequence[int]) -> None:
        self.nodes = nodes
        self.of_column: defaultdict[int, list[str]] = defaultdict(list)
        for leaf, node in nodes.items():
            self.of_column[column[node]].append(leaf)


class Planned(NamedTuple):
    plan: Plan
    of_orders: Leaves
    of_lines: Leaves
    of_maps: Leaves  # the amounts in objects of utilities


class _Tree:
    def __init__(self) -> None:
        self.role = list(range(BASKET + 1))
        self.column = [MAP_AMOUNTS if role == AMOUNT else -1 for role in self.role]
        self.children: dict[tuple[int, str], int] = {}
        self.in_line = [role in (LINE, AMOUNT) for role in self.role]
        self.tangled = False  # a path leads to two roles that cannot go together

    def step(self, node: int, key: str) -> int:
        self.tangled |= not key.isprintable() or node in (MICRO_BATCH, ANOMALY, BASKET)
        if (node, key) not in self.children:
            self.children[node, key] = len(self.role)
            self.in_line.append(self.in_line[node])
            self.role.append(IGNORED)
            self.column.append(-1)
        return self.children[node, key]

    def follow(self, node: int, path: str, end: int | None = None) -> int:
        """The node that a plain path leads to, which is made to be `end` if that is given."""
        *branches, last = path.split(".")
        if branches:
            self.children[node, path] = ANOMALY  # a key with the dots in it
        for key in branches:
            node = self.step(node, key)
            self.role[node] = BRANCH if node > BASKET else self.role[node]
        if end is not None:
            self.tangled |= self.children.setdefault((node, last), end) != end
        return self.step(node, last)

    def note(self, node: int, wanted: Wanted, is_change: bool = False) -> dict[str, int]:
        """Give each path a column."""
        nodes = {}
        for path in (*wanted.numbers, *wanted.values):
            if " " in path and paths.leaves(path) != (path,):
                self.children[node, path] = ANOMALY  # a key with what looks like an expression in it
            for leaf in paths.leaves(path):
                outside = changes.in_envelope(leaf) if is_change else None
                nodes[leaf] = end = self.follow(TRANSACTION, outside) if outside else self.follow(node, leaf)
                self.tangled |= end <= BASKET
                if self.column[end] < 0:
                    self.column[end] = max(self.column) + 1
                if self.role[end] == IGNORED:
                    self.role[end] = NUMBER if path in wanted.numbers else FIELD
        return nodes

    def edges(self) -> Iterator[tuple[int, bytes, int]]:
        """Each key's bucket, its token, and the node that it leads to."""
        for (parent, key), child in self.children.items():
            token = orjson.dumps(key)
            yield parent * walk.BUCKETS + (len(token) + token[1]) % walk.BUCKETS, token, child

    def fields(self, *keys: str) -> set[int]:
        """The nodes of these fields of a message. Nodes are added so that the walk notices them."""
        return {self.step(TRANSACTION, key) for key in keys}


def planned(
    layout: Layout, unwrapper: Unwrapper, orders: Wanted, lines: Wanted, is_change: bool
) -> Planned | None:
    """A plan for plain messages or for change events. None for the odd layout that the walk cannot follow."""
    tree = _Tree()
    row = tree.step(TRANSACTION, "after") if is_change else TRANSACTION
    tree.role[row] = BRANCH if is_change else TRANSACTION
    for leaf in paths.leaves("" if layout.lines else layout.items_field):
        tree.follow(row, leaf, BASKET)
    of_lines = tree.note(row if layout.lines else LINE, lines, is_change and layout.lines)
    of_orders = tree.note(row, orders, is_change)
    # What the walk does not open sends a message on to be parsed.
    lists = paths.leaves(layout.orders_field)
    for leaf in lists:
        is_usual = leaf == lists[0] and "." not in leaf and not (is_change or layout.preset.inherited)
        tree.follow(row, leaf.partition(".")[0], MICRO_BATCH if is_usual else ANOMALY)
    unusual = [*(layout.preset.returns or ())[:1], *[PRICED] * (not isinstance(layout, PricedLayout))]
    for key in () if is_change else [*unusual, *changes.ROWS * (not unwrapper.keeps_changes)]:
        tree.follow(TRANSACTION, key, ANOMALY)
    envelope, own = tree.fields("schema", "payload"), tree.fields(*(() if is_change else unwrapper.own_keys))
    item = of_lines.get(layout.item_field, -1)
    branches = {node for node, role in enumerate(tree.role) if role == BRANCH}
    once = sorted(branches | envelope | own | {MICRO_BATCH, BASKET, max(item, BASKET)})
    if tree.tangled or len(once) > walk.MAX_BITS:
        return None
    bit, in_line = np.zeros(len(tree.role), np.int64), np.array(tree.in_line, np.int64)
    bit[once] = 1 << np.arange(len(once))
    buckets, keys, children = zip(*sorted(tree.edges()), strict=True)
    ends = starts(np.array(list(map(len, keys)))).astype(np.int32)
    text = page_of(np.frombuffer(bytearray().join([*keys, PADDING]), np.uint8))
    known, codes = encoded(one_to_a_row(text, ends[:-1], ends[1:]))
    plan = Plan(
        np.array(tree.role),
        np.array(tree.column),
        bit,
        in_line,
        np.searchsorted(buckets, np.arange(len(tree.role) * walk.BUCKETS + 1)),
        known.table,
        codes,
        np.array(children),
        item,
        int(bit @ in_line),
        layout.lines,
        int(bit[list(envelope)].sum()),
        int(bit[list(own)].sum()),
    )
    kinds = of_lines | of_orders if layout.lines else of_orders, of_lines, {"utility": AMOUNT}
    return Planned(plan, *(Leaves(nodes, tree.column) for nodes in kinds))
