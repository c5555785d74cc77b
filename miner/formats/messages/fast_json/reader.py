"""The quick way through JSON messages: columns straight from their bytes, with no Python objects between.

The reader only finds fields. What they mean is decided by the same code as for parsed messages, and a
message that it passes over, or that turns out to be bad, is parsed with orjson and read again.
"""

from collections.abc import Collection, Generator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from miner.formats.layout import Layout
from miner.formats.messages import changes
from miner.formats.messages.connect import Convert, Schema, Struct, inside
from miner.formats.messages.fast_json import walk
from miner.formats.messages.fast_json.plan import Leaves, Planned, Wanted, planned
from miner.formats.messages.fast_json.walk import AMOUNT, NUMBER, ODD, Plan, Walked
from miner.formats.messages.records import Lines, NumberColumn, Records
from miner.formats.messages.unwrap import Unwrapper
from miner.formats.values import paths
from miner.formats.values.dictionary import Dictionary
from miner.formats.values.item_text import NameTable
from miner.formats.values.numbers import Numbers
from miner.formats.values.packed_text import Page, page_of
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.native.threads import alongside

_MAX_DEPTH, _LARGE_BYTES = 64, 2**20
_MAX_TOKENS, _MAX_TOKEN_BYTES = 2**18, 2**23  # of distinct items that a walker remembers
_NO_SCHEMA = Schema(None, None, {})


class FastColumns(NamedTuple):
    """The transactions of the messages that were not passed over. It is valid until the next is read."""

    passed: BoolArray
    origin: Int64Array
    place: Int64Array
    orders: Records
    lines: Lines


Parts = Generator[tuple[slice, FastColumns], None, None]


def _exact(source: Page, spans: Int32Array, index: int) -> object:
    return orjson.loads(source.text[spans[index, 0] : spans[index, 1]].data)


@dataclass
class _Spans(Records):
    """Records as the places of their values in the text."""

    source: Page
    plan: Plan
    out: Walked
    columns: list[int]  # in which the walk found something
    count: int
    leaves: Leaves
    convert: Convert | None  # of a record
    marks: dict[str, Any]

    def __post_init__(self) -> None:
        self._found = {leaf for column in self.columns for leaf in self.leaves.of_column[column]}

    def has(self, leaf: str) -> bool:
        return leaf in self.marks or leaf in self._found

    def has_any(self, path: str) -> bool:
        return path in self.marks or not self._found.isdisjoint(paths.leaves(path))

    def among(self, wanted: Collection[str]) -> list[str]:
        return super().among(wanted) if len(wanted) < 2 else list(self._found.intersection(wanted))

    def leaf(self, leaf: str, chosen: Int64Array | None = None) -> list[Any]:
        count = self.count if chosen is None else len(chosen)
        if not count or leaf not in self._found:
            return [self.marks.get(leaf)] * count
        spans = self.out.spans[self.plan.column[self.leaves.nodes[leaf]], : self.count]
        listed = np.empty(len(self.source.text) + 5 * count + 16, np.uint8)
        size = walk.gather(self.source, spans if chosen is None else spans[chosen], page_of(listed[1:]))
        listed[0], listed[size] = b"[]"
        values: list[Any] = orjson.loads(listed[: size + 1].data)
        if leaf in self.marks:
            return [self.marks[leaf] if value is None else value for value in values]
        if not (convert := inside(self.convert, leaf.split("."))):
            return values
        if set(map(type, values)) == {str}:  # prices repeat
            convert = {value: convert(value) for value in set(values)}.__getitem__
        return list(map(convert, values))

    def holds(self, leaf: str, chosen: Int64Array) -> BoolArray:
        if leaf not in self._found:
            return np.zeros(len(chosen), np.bool_)
        return np.asarray(self.out.spans[self.plan.column[self.leaves.nodes[leaf]], chosen, 1], np.bool_)

    def leaf_numbers(self, leaf: str) -> NumberColumn:
        node = self.leaves.nodes[leaf]
        column, is_number = self.plan.column[node], self.plan.role[node] in (NUMBER, AMOUNT)
        if not is_number or self.out.found[column] & ODD or inside(self.convert, leaf.split(".")):
            return super().leaf_numbers(leaf)
        spans = self.out.spans[column, : self.count]
        floats = np.where(spans[:, 1], self.out.numbers[column, : self.count], np.nan)
        return None if np.isnan(floats).all() else Numbers(floats, partial(_exact, self.source, spans)), {}


def _room(size: int, columns: int) -> Walked:
    """Enough for all but the tersest messages of `size` bytes in all."""
    rows, lines = size // 16 + 16, size // 6 + 17
    return Walked(
        origin=np.empty(rows, np.int64),
        place=np.empty(rows, np.int64),
        start=np.empty(rows + 1, np.int64),
        spans=np.zeros((columns, lines, 2), np.int32),
        numbers=np.empty((columns, lines)),
        found=np.zeros(columns, np.int64),
        item=np.empty(lines, np.int32),
        passed=np.empty(size, np.bool_),
        stack=np.empty(_MAX_DEPTH, np.int64),
    )


class _Walker:
    """Has all that a walk writes to, so that two can work side by side."""

    def __init__(self, columns: int) -> None:
        self.out, self._used = _room(0, columns), 0
        self._forget()

    def _forget(self) -> None:
        self._tokens = Dictionary(size=_MAX_TOKENS)
        self._codes = np.empty(_MAX_TOKENS + 1, np.int32)  # of each token
        self._codes[-1] = -1
        self._coded = 0

    def walk(self, values: Sequence[bytes], sizes: Int64Array, plan: Plan) -> None:
        known = len(self._tokens)
        if known > 0.75 * _MAX_TOKENS or self._tokens.table.start[known] > _MAX_TOKEN_BYTES:
            self._forget()
        text = b"\0".join([*values, bytes(8)])
        if len(self.out.passed) < len(text):
            self.out = _room(len(text) * 5 // 4, len(self.out.found))
        self.source, out = page_of(np.frombuffer(text, np.uint8)), self.out
        out.spans[out.found.nonzero()[0], : self._used] = 0
        out.found[:], self._used = 0, len(out.item)  # all of it, should the walk be interrupted
        self.rows = walk.walk_all(self.source, sizes, plan, self._tokens.make_room(len(text)), out)
        self.columns: list[int] = out.found.nonzero()[0].tolist()
        self._used = max(self.rows, out.start[self.rows])

    def items(self, table: NameTable) -> Int32Array:
        """The code of each line's item."""
        if (first := self._coded) < (last := len(self._tokens)):
            listed = self._tokens.lines(first)[:-1].replace(b"\n", b",")
            self._codes[first:last], _ = table.read(orjson.loads(b"[%b]" % listed))
            self._coded = last
        return self._codes.take(self.out.item[: self.out.start[self.rows]])


class FastReader:
    """Finds the wanted fields of transactions and their lines, in messages of one layout."""

    def __init__(
        self, layout: Layout, unwrapper: Unwrapper, orders: Wanted, lines: Wanted, table: NameTable
    ) -> None:
        self._layout, self._table = layout, table
        self._plan = cache(partial(planned, layout, unwrapper, orders, lines))  # for change events, or not
        self.forget()

    def forget(self) -> None:
        """Drop the tokens seen so far, as is needed when the name table has been trimmed."""
        self._walkers: list[_Walker] = []

    def release(self) -> None:
        """Drop the buffers, if they are large."""
        if any(len(walker.out.passed) > _LARGE_BYTES for walker in self._walkers):
            self.forget()

    def read(
        self,
        values: Sequence[bytes],
        sizes: Int64Array,
        parts: list[slice],
        schema: Schema | None,
        are_changes: bool,
    ) -> Parts:
        """Read plain messages or change events, which may be the payloads of envelopes with this schema.

        While the caller has one part, another thread walks the next.
        """
        if (chosen := self._plan(are_changes)) is None:
            return
        columns = max(int(found.plan.column.max()) + 1 for found in map(self._plan, (False, True)) if found)
        self._walkers += [_Walker(columns) for _ in parts[len(self._walkers) : 2]]
        walkers = [self._walkers[number % 2] for number in range(len(parts))]

        def walk_part(number: int) -> None:
            walkers[number].walk(values[parts[number]], sizes[parts[number]], chosen.plan)

        for number, part in enumerate(parts):
            with alongside(partial(walk_part, number + 1)) if number + 1 < len(parts) else nullcontext():
                if not number:
                    walk_part(0)
                yield (
                    part,
                    self._columns(walkers[number], part.stop - part.start, chosen, schema, are_changes),
                )

    def _columns(
        self, walker: _Walker, messages: int, chosen: Planned, schema: Schema | None, are_changes: bool
    ) -> FastColumns:
        out, rows = walker.out, walker.rows
        orders, lines = self._records(walker, chosen, schema or _NO_SCHEMA, are_changes)
        passed, origin, place = (
            out.passed[:messages].copy(),
            out.origin[:rows].copy(),
            out.place[:rows].copy(),
        )
        if schema:
            passed[origin[place >= 0]] = True
        if are_changes:  # only what sets a row is read here
            passed[origin[changes.set_no_row(orders.values(changes.OP))]] = True
        return FastColumns(passed, origin, place, orders, lines)

    def _records(
        self, walker: _Walker, chosen: Planned, schema: Schema, are_changes: bool
    ) -> tuple[Records, Lines]:
        layout, out, rows = self._layout, walker.out, walker.rows
        spans, count = partial(_Spans, walker.source, chosen.plan, out, walker.columns), int(out.start[rows])
        of_row = inside(schema.convert, ["after"] if are_changes else [])
        orders = spans(rows, chosen.of_orders, of_row, schema.marks)
        to_line = [] if layout.lines else [*paths.leaves(layout.items_field)[0].split("."), "0"]
        of_line = inside(of_row, to_line)
        lines = spans(count, chosen.of_lines, of_line, {})
        mapped = spans(count, chosen.of_maps, of_line and Struct({"utility": of_line}), {})
        is_coded = chosen.plan.item >= 0 and not inside(of_line, layout.item_field.split("."))
        item = walker.items(self._table) if is_coded else None
        return orders, Lines(lines, out.start[: rows + 1].copy(), mapped.numbers("utility"), item)
