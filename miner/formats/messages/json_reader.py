"""The quick way through JSON messages: columns straight from their bytes, with no Python objects between.

The reader only finds fields. What they mean is decided by the same code as for parsed messages, and a
message that it passes over, or that turns out to be bad, is parsed with orjson and read again.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from miner.common.hashes import mix
from miner.formats.layout import Layout
from miner.formats.messages import json_walk as walk
from miner.formats.messages.connect import ConnectSchema, Convert, inside
from miner.formats.messages.json_walk import Walked, WalkPlan
from miner.formats.messages.plan import PricedLayout
from miner.formats.messages.records import FieldNumbers, FoundTransactions, Lines, Records, runs
from miner.formats.messages.unwrap import MessageForm, Parts, Unwrapper
from miner.formats.presets import PRICED
from miner.formats.values import paths
from miner.formats.values.dictionary import Dictionary, one_to_a_row
from miner.formats.values.item_text import NameTable
from miner.formats.values.numbers import Numbers
from miner.formats.values.raw_text import PADDING, padded, word_at
from miner.native.arrays import BoolArray, Int32Array, Int64Array, UInt8Array, starts
from miner.native.jit import kernel
from miner.native.threads import alongside

_MAX_DEPTH, _LARGE_BYTES = 64, 2**20
_MAX_TOKENS, _MAX_TOKEN_BYTES = 2**18, 2**23  # of distinct items that a walker remembers


class Wanted(NamedTuple):
    """Paths to read, the most usual first."""

    values: Sequence[str]
    numbers: Sequence[str]

    @property
    def leaves(self) -> list[str]:
        return [leaf for path in (*self.numbers, *self.values) for leaf in paths.leaves(path)]


class _Leaf(NamedTuple):
    """Where the walk notes a plain path."""

    node: int
    column: int
    keys: list[str]  # that lead to it from the top of a message


class _Leaves(dict[str, _Leaf]):
    """Those of one kind of record."""

    @cached_property
    def of_column(self) -> dict[int, list[str]]:
        found = defaultdict(list)
        for leaf, place in self.items():
            found[place.column].append(leaf)
        return found


class _Planned(NamedTuple):
    plan: WalkPlan
    of_orders: _Leaves
    of_lines: _Leaves
    of_objects: _Leaves  # the amounts in objects of utilities


class _Tree:
    """The keys that the walk follows, as nodes with roles."""

    def __init__(self) -> None:
        self.role = list(range(walk.BASKET + 1))
        self.column = [0 if role == walk.AMOUNT else -1 for role in self.role]
        self.children: dict[tuple[int, str], int] = {}
        self.in_line = [role in (walk.LINE, walk.AMOUNT) for role in self.role]
        self.tangled = False  # a path leads to two roles that cannot go together

    def step(self, node: int, key: str) -> int:
        self.tangled |= not key.isprintable() or node in (walk.MICRO_BATCH, walk.ANOMALY, walk.BASKET)
        if (node, key) not in self.children:
            self.children[node, key] = len(self.role)
            self.in_line.append(self.in_line[node])
            self.role.append(walk.IGNORED)
            self.column.append(-1)
        return self.children[node, key]

    def follow(self, node: int, path: str, end: int | None = None) -> int:
        """The node that a plain path leads to, which is made to be `end` if that is given."""
        while "." in path:
            self.children[node, path] = walk.ANOMALY  # a key with the dots in it
            key, _, path = path.partition(".")
            node = self.step(node, key)
            self.role[node] = walk.BRANCH if node > walk.BASKET else self.role[node]
        if end is not None:
            self.tangled |= self.children.setdefault((node, path), end) != end
        return self.step(node, path)

    def note(self, top: int, wanted: Wanted, locate: Callable[[str], str], above: list[str]) -> _Leaves:
        """Give each path a column. `above` has the keys that lead to the node `top`."""
        leaves = _Leaves()
        for path in (*wanted.numbers, *wanted.values):
            if " " in path and paths.leaves(path) != (path,):  # a key may look like an expression
                row = locate("").removesuffix(".")
                self.children[self.follow(top, row) if row else top, path] = walk.ANOMALY
            for leaf in paths.leaves(path):
                node = self.follow(top, locate(leaf))
                self.tangled |= node <= walk.BASKET
                if self.column[node] < 0:
                    self.column[node] = max(self.column) + 1
                if self.role[node] == walk.IGNORED:
                    self.role[node] = walk.NUMBER if path in wanted.numbers else walk.FIELD
                leaves[leaf] = _Leaf(node, self.column[node], [*above, *locate(leaf).split(".")])
        return leaves

    def plan(self, item: int, are_lines: bool, own_keys: Collection[str]) -> WalkPlan | None:
        envelope, own = (
            {self.step(walk.TRANSACTION, key) for key in keys} for keys in (("schema", "payload"), own_keys)
        )
        branches = {node for node, role in enumerate(self.role) if role == walk.BRANCH}
        once = sorted(branches | envelope | own | {walk.MICRO_BATCH, walk.BASKET, max(item, walk.BASKET)})
        if self.tangled or len(once) > walk.MAX_BITS:
            return None
        bit, in_line = np.zeros(len(self.role), np.int64), np.array(self.in_line, np.int64)
        bit[once] = 1 << np.arange(len(once))
        buckets, keys, children = zip(*sorted(self._edges()), strict=True)
        ends = starts(np.array(list(map(len, keys)))).astype(np.int32)
        known = Dictionary()
        codes = known.encode(one_to_a_row(padded(*keys), ends[:-1], ends[1:]))
        return WalkPlan(
            role=np.array(self.role),
            column=np.array(self.column),
            bit=bit,
            in_line=in_line,
            first=np.searchsorted(buckets, np.arange(len(self.role) * walk.BUCKETS + 1)),
            keys=known.table,
            code=codes,
            child=np.array(children),
            item=item,
            of_line=int(bit @ in_line),
            are_lines=are_lines,
            envelope=int(bit[list(envelope)].sum()),
            not_micro_batch=int(bit[list(own)].sum()),
        )

    def _edges(self) -> Iterator[tuple[int, bytes, int]]:
        """Each key's bucket, its token, and the node that it leads to."""
        for (parent, key), child in self.children.items():
            token = orjson.dumps(key)
            yield parent * walk.BUCKETS + (len(token) + token[1]) % walk.BUCKETS, token, child


def _planned(
    layout: Layout, unwrapper: Unwrapper, orders: Wanted, lines: Wanted, locate: Callable[[str], str]
) -> _Planned | None:
    """None for the odd layout that the walk cannot follow."""
    tree, is_plain = _Tree(), not locate("")
    baskets = [] if layout.lines else list(map(locate, paths.leaves(layout.items_field)))
    for path in baskets:
        tree.follow(walk.TRANSACTION, path, walk.BASKET)
    to_line = [*baskets[0].split("."), "0"] if baskets else []
    of_lines = (
        tree.note(walk.LINE, lines, str, to_line)
        if baskets
        else tree.note(walk.TRANSACTION, lines, locate, [])
    )
    of_orders = tree.note(walk.TRANSACTION, orders, locate, [])
    # What the walk does not open sends a message on to be parsed.
    for number, leaf in enumerate(paths.leaves(layout.orders_field)):
        is_usual = is_plain and not (number or "." in leaf or layout.preset.inherited)
        tree.follow(
            walk.TRANSACTION, locate(leaf.partition(".")[0]), walk.MICRO_BATCH if is_usual else walk.ANOMALY
        )
    unusual = unwrapper.unusual_keys + ([] if isinstance(layout, PricedLayout) else [PRICED])
    for key in unusual if is_plain else ():
        tree.follow(walk.TRANSACTION, key, walk.ANOMALY)
    item = of_lines[layout.item_field].node if layout.item_field in of_lines else -1
    plan = tree.plan(item, layout.lines, unwrapper.own_keys if is_plain else ())
    of_orders.update(of_lines if layout.lines else {})
    return plan and _Planned(plan, of_orders, of_lines, _Leaves(utility=_Leaf(walk.AMOUNT, 0, to_line)))


def _exact(text: UInt8Array, spans: Int32Array, index: int) -> object:
    return orjson.loads(text[spans[index, 0] : spans[index, 1]].data)


@kernel
def _mix_spans(text: UInt8Array, spans: Int32Array, hashes: Int64Array) -> None:
    """Change each hash by the bytes in its span, eight at a time."""
    for row in range(len(spans)):
        mixed, end = mix(hashes[row]), spans[row, 1]
        for at in range(spans[row, 0], end, 8):
            beyond = np.uint64(8 * max(at + 8 - end, 0))
            mixed = mix(mixed ^ int(np.int64(word_at(text, at) << beyond)))
        hashes[row] = mixed


@dataclass
class _Spans(Records):
    """Records as the places of their values in the text."""

    walker: "_Walker"
    plan: WalkPlan
    convert: Convert | None  # of a whole message
    count: int
    leaves: _Leaves
    marks: Mapping[str, Any]

    def __post_init__(self) -> None:
        self._text, self._out = self.walker.text, self.walker.out
        self._found = {leaf for column in self.walker.columns for leaf in self.leaves.of_column[column]}

    def _spans(self, leaf: str) -> Int32Array:
        return self._out.spans[self.leaves[leaf].column, : self.count]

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
        spans, listed = self._spans(leaf), np.empty(len(self._text) + 5 * count + 16, np.uint8)
        size = walk.gather(self._text, spans if chosen is None else spans[chosen], listed[1:])
        listed[0], listed[size] = b"[]"
        values: list[Any] = orjson.loads(listed[: size + 1].data)
        if leaf in self.marks:
            return [self.marks[leaf] if value is None else value for value in values]
        if not (convert := inside(self.convert, self.leaves[leaf].keys)):
            return values
        if set(map(type, values)) == {str}:  # prices repeat
            convert = {value: convert(value) for value in set(values)}.__getitem__
        return list(map(convert, values))

    def holds(self, leaf: str, chosen: Int64Array) -> BoolArray:
        return self._spans(leaf)[chosen, 1] > 0 if leaf in self._found else np.zeros(len(chosen), np.bool_)

    def mix_texts(self, path: str, hashes: Int64Array) -> None:
        for leaf in filter(self._found.__contains__, paths.leaves(path)):
            _mix_spans(self._text, self._spans(leaf), hashes)

    def leaf_numbers(self, leaf: str) -> FieldNumbers:
        (node, column, keys), spans = self.leaves[leaf], self._spans(leaf)
        is_number = self.plan.role[node] in (walk.NUMBER, walk.AMOUNT)
        if not is_number or self._out.found[column] & walk.ODD or inside(self.convert, keys):
            return super().leaf_numbers(leaf)
        floats = np.where(spans[:, 1], self._out.numbers[column, : self.count], np.nan)
        return None if np.isnan(floats).all() else Numbers(floats, partial(_exact, self._text, spans)), {}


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

    def __init__(self) -> None:
        self.out, self._used = _room(0, 0), 0
        self._forget()

    def _forget(self) -> None:
        self._tokens = Dictionary(size=_MAX_TOKENS)
        self._codes = np.empty(_MAX_TOKENS + 1, np.int32)  # of each token
        self._codes[-1] = -1
        self._coded = 0

    def walk(self, values: Sequence[bytes], sizes: Int64Array, plan: WalkPlan) -> None:
        known = len(self._tokens)
        if known > 0.75 * _MAX_TOKENS or self._tokens.table.start[known] > _MAX_TOKEN_BYTES:
            self._forget()
        text = b"\0".join([*values, PADDING])
        size, columns = len(self.out.passed), int(plan.column.max()) + 1
        if size < len(text) or len(self.out.found) < columns:
            self.out = _room(max(size, len(text) * 5 // 4), columns)
        self.text, out = np.frombuffer(text, np.uint8), self.out
        out.spans[out.found.nonzero()[0], : self._used] = 0
        out.found[:], self._used = 0, len(out.item)  # all of it, should the walk be interrupted
        self.rows = walk.walk_all(self.text, sizes, plan, self._tokens.make_room(len(text)), out)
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
        self._item, self._table = layout.item_field, table
        self._planned = cache(partial(_planned, layout, unwrapper, orders, lines))
        self.forget()

    def forget(self) -> None:
        """Drop the tokens seen so far, as is needed when the name table has been trimmed."""
        self._walkers: list[_Walker] = []

    def release(self) -> None:
        """Drop the buffers, if they are large."""
        if any(len(walker.out.passed) > _LARGE_BYTES for walker in self._walkers):
            self.forget()

    def read(self, texts: Sequence[bytes], sizes: Int64Array, form: MessageForm, most: int) -> Parts:
        """In parts of about `most` bytes. While the caller has one, another thread walks the next."""
        if (planned := self._planned(form.locate)) is None:
            return
        if head := len(form.head):
            texts, sizes = list(map(itemgetter(slice(head, -1)), texts)), sizes - head - 1
        parts = runs(sizes, most)
        self._walkers += [_Walker() for _ in parts[len(self._walkers) : 2]]
        walkers = self._walkers

        def walk_part(number: int) -> None:
            walkers[number % 2].walk(texts[parts[number]], sizes[parts[number]], planned.plan)

        for number, part in enumerate(parts):
            with alongside(partial(walk_part, number + 1)) if number + 1 < len(parts) else nullcontext():
                if not number:
                    walk_part(0)
                schema = form.schema or ConnectSchema()
                yield part, self._found(walkers[number % 2], part.stop - part.start, planned, schema)

    def _found(
        self, walker: _Walker, messages: int, planned: _Planned, schema: ConnectSchema
    ) -> FoundTransactions:
        out, rows, count = walker.out, walker.rows, int(walker.out.start[walker.rows])
        spans = partial(_Spans, walker, planned.plan, schema.convert)
        is_coded = planned.plan.item >= 0 and not inside(schema.convert, planned.of_lines[self._item].keys)
        lines = Lines(
            spans(count, planned.of_lines, {}),
            out.start[: rows + 1].copy(),
            spans(count, planned.of_objects, {}).numbers("utility"),
            walker.items(self._table) if is_coded else None,
        )
        places = out.origin[:rows].copy(), out.place[:rows].copy(), out.passed[:messages].copy()
        return FoundTransactions(spans(rows, planned.of_orders, schema.marks), lines, *places)
