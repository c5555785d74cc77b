"""Updates as bytes. Blocks can be joined end to end, and a run of them decodes as one update.

A block is three tables, of orders, entries and lines, each written column by column.
"""

import struct
import sys
from collections.abc import Sequence
from itertools import count

import numpy as np
import orjson

from miner.common.rows import Rows, drop_unused
from miner.ledger.update import GONE, HAS_ENTRIES, NONE, Columns, Update, without_zeros
from miner.native.arrays import Int32Array, Int64Array, UInt8Array, starts
from miner.native.jit import inner, kernel
from worker.state import varint

_HEAD = struct.Struct("<8I")  # orders, entries, lines; items, streams; bytes of items, streams and body
# The columns as they are stored, which no change to the ledger may move.
_SHARED = (
    "state",
    "time",
    "id_low",
    "id_high",
    "content",
    "version",
    "stamp",
    "position",
    "dated_at",
    "customer",
)
_ORDERS = (*_SHARED, "stream", "serial", "overall", "expires", "first_content", "lines")
_LINES = (*_SHARED, "item", "utility", "first_stamp", "first_position")
_ZEROS, _PLAIN, _STEPS, _WHOLE = range(4)  # how a column is written
_FORMS = dict.fromkeys(("id_low", "content", "customer"), _WHOLE)
_FORMS |= dict.fromkeys(("time", "version", "stamp", "position", "serial", "overall", "expires"), _STEPS)


@inner
def _scale(column: Int64Array) -> int:
    scale = 10**12
    for value in column:
        while scale > 1 and value % scale:
            scale //= 10
        if scale == 1:
            break
    return scale


@kernel
def _write_column(column: Int64Array, form: int, data: UInt8Array, at: int) -> int:
    data[at] = form
    at += 1
    if form == _WHOLE:
        for value in column:
            at = varint.put_whole(data, at, value)
    else:
        scale, last = _scale(column) if form == _PLAIN else 1, 0
        at = varint.put(data, at, scale)
        for value in column:
            at = varint.put(data, at, (value - last) // scale if scale > 1 else value - last)
            last = value if form == _STEPS else 0
    return at


@kernel
def _read_column(
    data: UInt8Array, places: Int64Array, ends: Int64Array, lengths: Int64Array, column: Int64Array
) -> bool:
    """Read each block's part of a column, and move its place on. False if one is not well formed."""
    done = 0
    for block, length in enumerate(lengths):
        at = places[block]
        if not length:
            continue
        if at >= ends[block] or data[at] > _WHOLE:
            return False
        form, scale, last = data[at], 1, 0
        at += 1
        if form in (_PLAIN, _STEPS):
            scale, at = varint.get(data, at)
        for index in range(done, done + length if form != _ZEROS else done):
            if at >= ends[block]:
                return False
            value, at = varint.get_whole(data, at) if form == _WHOLE else varint.get(data, at)
            column[index] = last + value * scale
            last = column[index] if form == _STEPS else 0
        places[block], done = at, done + length
    return True


@kernel
def _has_repeats(start: Int64Array, item: Int32Array, seen_in: Int64Array) -> bool:
    for row in range(len(start) - 1):
        for entry in range(start[row], start[row + 1]):
            if seen_in[item[entry]] == row + 1:
                return True
            seen_in[item[entry]] = row + 1
    return False


def encode(update: Update) -> bytes:
    """One block."""
    (start, item, utility), lines = update.rows, len(update.lines.get("state", ()))
    names, item = (update.names, item) if lines else drop_unused(update.names, item)
    columns = [(name, update.orders.get(name), update.size) for name in _ORDERS]
    columns += [
        ("size", np.diff(start), update.size),
        ("item", item, len(item)),
        ("utility", utility, len(item)),
    ]
    columns += [(name, update.lines.get(name), lines) for name in _LINES]
    body = np.empty(sum(length + 2 for _, _, length in columns) * varint.MOST_BYTES, np.uint8)
    size = 0
    for name, column, length in columns:
        if column is not None and column.any():
            size = _write_column(np.ascontiguousarray(column, np.int64), _FORMS.get(name, _PLAIN), body, size)
        elif length:
            body[size], size = _ZEROS, size + 1
    items, streams = orjson.dumps(names)[1:-1], orjson.dumps(update.streams)[1:-1]
    lengths = update.size, len(item), lines, len(names), len(update.streams)
    return b"".join([_HEAD.pack(*lengths, len(items), len(streams), size), items, streams, body.data[:size]])


class BlockReader:
    """A run of blocks, whose columns are read one after another."""

    def __init__(self, data: bytes) -> None:
        heads, at = [], 0
        item_texts, stream_texts = [], []
        while at + _HEAD.size <= len(data):
            *counts, items, streams, body = _HEAD.unpack_from(data, at)
            at += _HEAD.size + items + streams
            item_texts.append(data[at - streams - items : at - streams])
            stream_texts.append(data[at - streams : at])
            heads.append((at, at + body, *counts))
            at += body
        self._places, self._ends, *counts = np.array(heads, np.int64).reshape(-1, 7).T.copy()
        self.rows, self.entries, self.lines, self.items, self.streams = counts
        # Few rows, entries and lines take no byte.
        if at != len(data) or max(self.rows.sum(), self.entries.sum(), self.lines.sum()) > 64 * at:
            raise ValueError("a block does not have the size that it states")
        self._data = np.frombuffer(bytearray().join([data, bytes(2 * varint.MOST_BYTES)]), np.uint8)
        self.names, self._numbers = distinct_names(item_texts, self.items.sum())
        self.stream_names, self._stream_numbers = distinct_names(stream_texts, self.streams.sum())

    def read_orders(self, names: Sequence[str]) -> tuple[Columns, Rows]:
        """These columns, and the entries that follow them."""
        orders: Columns = {name: self._column(self.rows) for name in names}
        orders["stream"] = self._stream_numbers[in_run(orders["stream"], self.rows, self.streams)]
        sizes = self._column(self.rows)
        item = self._numbers[in_run(self._column(self.entries), self.entries, self.items)]
        rows = Rows(starts(sizes), item, self._column(self.entries))
        require(((sizes >= 0) & (sizes <= len(item))).all() and rows.start[-1] == len(item))
        require(not _has_repeats(rows.start, item, np.zeros(len(self.names), np.int64)))
        return orders, rows

    def read_lines(self, names: Sequence[str]) -> Columns:
        """These columns, which end the blocks."""
        lines: Columns = {name: self._column(self.lines) for name in names}
        with_none = np.insert(self._numbers, starts(self.items)[:-1], NONE)
        lines["item"] = with_none[in_run(lines["item"] + 1, self.lines, self.items + 1)]
        require((self._places == self._ends).all())
        return lines

    def _column(self, lengths: Int64Array) -> Int64Array:
        column = np.zeros(lengths.sum(), np.int64)
        require(_read_column(self._data, self._places, self._ends, lengths, column))
        return column


def require(is_well_formed: object) -> None:
    if not is_well_formed:
        raise ValueError("a block's rows are not well formed")


def distinct_names(texts: list[bytes], stated: int) -> tuple[list[str], Int32Array]:
    """The names in several lists of JSON strings, and the number of each as it comes."""
    names = orjson.loads(b"[" + b",".join(filter(None, texts)) + b"]")
    if len(names) != stated or set(map(type, names)) - {str}:
        raise ValueError("a block does not have the names that it states")
    number = dict(zip(dict.fromkeys(names), count()))
    return list(map(sys.intern, number)), np.fromiter(map(number.__getitem__, names), np.int32, len(names))


def in_run(indexes: Int64Array, lengths: Int64Array, limits: Int64Array) -> Int64Array:
    """Indexes into each block's own list, as indexes into all those lists joined."""
    require(((indexes >= 0) & (indexes < np.repeat(limits, lengths))).all())
    return indexes + np.repeat(starts(limits)[:-1], lengths)


def decode(data: bytes) -> Update:
    """The update in a run of blocks. Raises `ValueError` if they are not well formed."""
    blocks = BlockReader(data)
    (orders, rows), lines = blocks.read_orders(_ORDERS), blocks.read_lines(_LINES)
    state, counts = orders["state"], orders["lines"]
    require(((state >= 0) & (state < GONE)).all() and not np.diff(rows.start)[state & HAS_ENTRIES == 0].any())
    require(((counts >= 0) & (counts <= len(lines["state"]))).all() and counts.sum() == len(lines["state"]))
    require((lines["item"][lines["state"] & HAS_ENTRIES != 0] != NONE).all())
    return Update(
        without_zeros(orders),
        rows,
        blocks.names,
        blocks.stream_names,
        without_zeros(lines) if counts.any() else {},
    )


def compile_kernels() -> None:
    orders: Columns = {"state": np.ones(1, np.uint16), "time": np.ones(1, np.int64)}
    decode(
        encode(Update(orders, Rows(np.zeros(2, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64)), []))
    )
