"""The quick way through JSON messages: columns straight from their bytes, with no Python objects between.

The reader only finds fields. What they mean is decided by the same code as for parsed messages, and a
message that it passes over, or that turns out to have a fault, is parsed with orjson and read again.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from miner.formats.layout import Layout
from miner.formats.messages.fast_json import walk
from miner.formats.messages.fast_json.tokens import MAX_TOKENS, MAX_WORDS, no_tokens, padded
from miner.formats.messages.fast_json.walk import (
    ANOMALY,
    BASKET,
    BRANCH,
    FIELD,
    IGNORED,
    ITEM,
    LINE,
    MICRO_BATCH,
    NUMBER,
    NUMBER_COLUMNS,
    TRANSACTION,
    Plan,
    Walked,
)
from miner.formats.values.item_text import NameTable
from miner.formats.values.numbers import Numbers
from miner.formats.values.packed_text import Page, Pieces, page_of
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts

_MAX_DEPTH = 64
_NUMBER = re.compile(rb'"?[-+.0-9eE]+"?')


class FastColumns(NamedTuple):
    """The transactions of the messages that were not passed over. It is valid until the next `read`."""

    passed: BoolArray
    origin: Int64Array
    place: Int64Array
    column: Callable[[str], list[Any]]  # each transaction's value at a path
    start: Int64Array
    item: Int32Array  # codes of the name table, or -1
    numbers: list[Numbers | None]  # each line's utility, quantity, price and cost


class _Tree:
    """Builds a `Plan`."""

    def __init__(self) -> None:
        self.role = list(range(ANOMALY + 1))
        self.column = [0] * len(self.role)
        self.children: dict[tuple[int, str], int] = {(TRANSACTION, "transactions"): MICRO_BATCH}
        self.tangled = False  # a path leads to two roles, or through another's end

    def add(self, node: int, path: str, role: int, column: int = 0) -> None:
        steps = path.split(".") if path else []
        if len(steps) > 1:
            self.children[node, path] = ANOMALY  # a key with the dots in it
        for count, key in enumerate(steps, 1):
            wanted = role if count == len(steps) else BRANCH
            node = self.children.setdefault((node, key), len(self.role))
            if node == len(self.role):
                self.role.append(wanted)
                self.column.append(column)
            self.tangled |= self.role[node] != wanted or not key.isprintable()

    def mask(self, *keys: str) -> int:
        """The nodes of these fields of a transaction. Nodes are added so that the walk notices them."""
        for key in keys:
            if (TRANSACTION, key) not in self.children:
                self.children[TRANSACTION, key] = len(self.role)
                self.role.append(IGNORED)
                self.column.append(0)
        return sum({1 << self.children[TRANSACTION, key] for key in keys})


def _plan(layout: Layout, fields: list[str]) -> Plan | None:
    """None for the odd layout that the walk cannot follow."""
    tree, amounts = _Tree(), layout.amount_fields
    tree.add(LINE, layout.item_field, ITEM)
    for path in amounts:
        tree.add(LINE, path, NUMBER, amounts.index(path))
    in_line = (1 << len(tree.role)) - (2 << ANOMALY)
    tree.add(TRANSACTION, layout.items_field, BASKET)
    for column, path in enumerate(fields):
        tree.add(TRANSACTION, path, FIELD, column)
    masks = in_line, tree.mask("schema", "payload"), tree.mask(*layout.transaction_keys)
    if tree.tangled or len(tree.role) > walk.MAX_NODES:
        return None
    edges = sorted(tree.children)
    keys = [orjson.dumps(key) for _, key in edges]
    sizes = np.array(list(map(len, keys)))
    words = np.frombuffer(bytearray().join(map(padded, keys)), np.uint64)
    first = np.searchsorted([parent for parent, _ in edges], np.arange(len(tree.role) + 1))
    child = np.array([tree.children[edge] for edge in edges])
    return Plan(
        np.array(tree.role),
        np.array(tree.column),
        first,
        Pieces(words, starts(sizes // 8 + 1), sizes),
        child,
        *masks,
    )


def _room(size: int, fields: int) -> Walked:
    """Enough for all but the tersest messages of `size` bytes in all."""
    rows, lines = size // 16 + 16, size // 6 + 16
    return Walked(
        origin=np.empty(rows, np.int64),
        place=np.empty(rows, np.int64),
        start=np.empty(rows + 1, np.int64),
        spans=np.empty((rows, fields, 2), np.int32),
        item=np.empty(lines, np.int32),
        numbers=np.empty((NUMBER_COLUMNS, lines)),
        number_at=np.empty((NUMBER_COLUMNS, lines), np.int32),
        passed=np.empty(size, np.bool_),
        stack=np.empty(_MAX_DEPTH, np.int64),
    )


def _exact(text: bytes, places: Int32Array, line: int) -> object:
    token = _NUMBER.match(text, places[line])
    return token and orjson.loads(token[0])


class FastReader:
    """Finds the lines, and the `fields` of each transaction, in messages of one layout."""

    def __init__(self, layout: Layout, fields: Sequence[str], table: NameTable) -> None:
        self._fields = sorted(set(filter(None, fields)))
        self._plan = _plan(layout, self._fields)
        paths = layout.amount_fields
        self._columns = [0, *(paths.index(path) if path else None for path in paths[1:])]
        self._table = table
        self._out = _room(0, len(self._fields))
        self.forget()

    def forget(self) -> None:
        """Drop the tokens seen so far, as is needed when the name table has been trimmed."""
        self._tokens = no_tokens()
        self._codes = np.empty(MAX_TOKENS + 1, np.int32)  # of each token
        self._codes[-1] = -1
        self._coded = 0

    def read(self, values: Sequence[bytes], sizes: Int64Array) -> FastColumns | None:
        if self._plan is None:
            return None
        if max(self._coded / MAX_TOKENS, self._tokens.known.start[self._coded] / MAX_WORDS) > 0.75:
            self.forget()
        text = b"\0".join([*values, bytes(8)])
        if len(self._out.passed) < len(text):
            self._out = _room(len(text) * 5 // 4, len(self._fields))
        source, out = page_of(np.frombuffer(text, np.uint8)), self._out
        rows = walk.walk_all(source, sizes, self._plan, self._tokens, out)
        self._code_new_tokens()
        lines = out.start[rows]
        numbers = [
            Numbers(out.numbers[column, :lines], partial(_exact, text, out.number_at[column]))
            if lines and column is not None and not np.isnan(np.fmax.reduce(out.numbers[column, :lines]))
            else None
            for column in self._columns
        ]
        return FastColumns(
            out.passed[: len(values)].copy(),
            out.origin[:rows].copy(),
            out.place[:rows].copy(),
            partial(self._column, source, out.spans[:rows]),
            out.start[: rows + 1].copy(),
            self._codes.take(out.item[:lines]),
            numbers,
        )

    def _code_new_tokens(self) -> None:
        known, first, last = self._tokens.known, self._coded, int(self._tokens.used[0])
        if first < last:
            listed = known.words[known.start[first] : known.start[last]].tobytes()
            self._codes[first:last], _ = self._table.read(orjson.loads(b"[%b]" % listed[:-1]))
            self._coded = last

    def _column(self, source: Page, spans: Int32Array, path: str) -> list[Any]:
        listed = np.empty(len(source.text) + 5 * len(spans) + 16, np.uint8)
        size = walk.gather(source, spans, self._fields.index(path), page_of(listed[1:])) if path else 0
        if not size:
            return [None] * len(spans)
        listed[0], listed[size] = b"[]"
        return orjson.loads(listed[: size + 1].data)  # type: ignore[no-any-return]
