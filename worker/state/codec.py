"""Updates as bytes. Blocks can be joined end to end, and a run of them decodes as one update.

A block is three tables, of rows, entries and lines, each written column by column.
"""

import struct
import sys
from itertools import count

import numpy as np
import orjson

from miner.ledger.update import LineMarks, Marks, Update
from miner.native.arrays import Int32Array, Int64Array, UInt8Array, starts
from miner.native.jit import inner, kernel
from miner.rows import Rows
from worker.state import varint

_HEAD = struct.Struct("<8I")  # rows, entries, lines; items, streams; bytes of items, streams and body
# The stored order of the columns, which a change to `Marks` must not move.
_MARKS = "op", "serial", "time", "id_low", "id_high", "stream", "overall"
_MARKS += "content", "first_content", "version", "position"  # type: ignore[assignment]
_LINES = "row", "item", "utility", "time", "id_low", "id_high", "version", "flags"
_ZEROS, _PLAIN, _STEPS, _WHOLE = range(4)  # how a column is written
_FORMS = dict.fromkeys(("id_low", "id_high", "content", "first_content"), _WHOLE)
_FORMS |= dict.fromkeys(("serial", "time", "overall", "version", "position", "row"), _STEPS)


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
    elif form != _ZEROS:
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
    (start, item, utility), lines = update.rows, update.lines
    columns = [(name, getattr(update.marks, name)) for name in _MARKS]
    columns += [("size", np.diff(start)), ("item", item), ("utility", utility)]
    columns += [(name, getattr(lines, name)) for name in _LINES] if lines else []
    body = np.empty(sum(len(column) + 2 for _, column in columns) * varint.MOST_BYTES, np.uint8)
    size = 0
    for name, column in columns:
        if len(column):
            form = _FORMS.get(name, _PLAIN) if column.any() else _ZEROS
            size = _write_column(np.ascontiguousarray(column, np.int64), form, body, size)
    items, streams = orjson.dumps(update.names)[1:-1], orjson.dumps(update.streams)[1:-1]
    lengths = len(start) - 1, len(item), len(lines.row) if lines else 0
    head = _HEAD.pack(*lengths, len(update.names), len(update.streams), len(items), len(streams), size)
    return b"".join([head, items, streams, body.data[:size]])


class _Blocks:
    """A run of blocks, whose columns are read one after another."""

    def __init__(self, data: bytes) -> None:
        heads, at = [], 0
        self.item_texts, self.stream_texts = [], []
        while at + _HEAD.size <= len(data):
            *counts, items, streams, body = _HEAD.unpack_from(data, at)
            at += _HEAD.size + items + streams
            self.item_texts.append(data[at - streams - items : at - streams])
            self.stream_texts.append(data[at - streams : at])
            heads.append((at, at + body, *counts))
            at += body
        self._places, self._ends, *counts = np.array(heads, np.int64).reshape(-1, 7).T.copy()
        self.rows, self.entries, self.lines, self.items, self.streams = counts
        # Every row has a serial or a time, and few entries and lines take no byte.
        if at != len(data) or max(self.rows.sum(), self.entries.sum(), self.lines.sum()) > 64 * at:
            raise ValueError("a block does not have the size that it states")
        self._data = np.frombuffer(bytearray().join([data, bytes(2 * varint.MOST_BYTES)]), np.uint8)

    def column(self, lengths: Int64Array) -> Int64Array:
        column = np.zeros(lengths.sum(), np.int64)
        _require(_read_column(self._data, self._places, self._ends, lengths, column))
        return column

    @property
    def is_read(self) -> bool:
        return bool((self._places == self._ends).all())


def _require(is_well_formed: object) -> None:
    if not is_well_formed:
        raise ValueError("a block's rows are not well formed")


def distinct_names(texts: list[bytes], stated: int) -> tuple[list[str], Int32Array]:
    """The names in several lists of JSON strings, and the number of each as it comes."""
    names = orjson.loads(b"[" + b",".join(filter(None, texts)) + b"]")
    if len(names) != stated or set(map(type, names)) - {str}:
        raise ValueError("a block does not have the names that it states")
    number = dict(zip(dict.fromkeys(names), count()))
    return list(map(sys.intern, number)), np.fromiter(map(number.__getitem__, names), np.int32, len(names))


def _in_run(indexes: Int64Array, lengths: Int64Array, limits: Int64Array) -> Int64Array:
    """Indexes into each block's own list, as indexes into all those lists joined."""
    _require(((indexes >= 0) & (indexes < np.repeat(limits, lengths))).all())
    return indexes + np.repeat(starts(limits)[:-1], lengths)


def decode(data: bytes) -> Update:
    """The update in a run of blocks. Raises `ValueError` if they are not well formed."""
    blocks = _Blocks(data)
    names, numbers = distinct_names(blocks.item_texts, blocks.items.sum())
    streams, stream_numbers = distinct_names(blocks.stream_texts, blocks.streams.sum())
    marks = {name: blocks.column(blocks.rows) for name in _MARKS}
    marks["stream"] = stream_numbers[_in_run(marks["stream"], blocks.rows, blocks.streams)].astype(np.int64)
    op, sizes = marks.pop("op").astype(np.uint8), blocks.column(blocks.rows)
    item = numbers[_in_run(blocks.column(blocks.entries), blocks.entries, blocks.items)]
    rows = Rows(starts(sizes), item, blocks.column(blocks.entries))
    _require(((sizes >= 0) & (sizes <= len(item) * (op & 3 < 2))).all() and rows.start[-1] == len(item))
    _require(not _has_repeats(rows.start, item, np.zeros(len(names), np.int64)))
    lines = _lines(blocks, numbers) if blocks.lines.any() else None
    _require(blocks.is_read)
    return Update(rows, names, Marks.of(op, **marks), streams, lines)


def _lines(blocks: _Blocks, numbers: Int32Array) -> LineMarks:
    lines = {name: blocks.column(blocks.lines) for name in _LINES}
    lines["row"] = _in_run(lines["row"], blocks.lines, blocks.rows)
    with_none = np.insert(numbers.astype(np.int64), starts(blocks.items)[:-1], -1)
    lines["item"] = with_none[_in_run(lines["item"] + 1, blocks.lines, blocks.items + 1)]
    return LineMarks(**lines)


def compile_kernels() -> None:
    rows = Rows(np.zeros(2, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64))
    decode(encode(Update(rows, [], Marks.of(np.zeros(1, np.uint8)), [""])))
