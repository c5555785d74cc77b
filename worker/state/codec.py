"""Updates as bytes. Blocks can be joined end to end, and a run of them decodes as one update."""

import struct
import sys
from itertools import count
from typing import NamedTuple

import numpy as np
import orjson

from miner.batch import CANCEL
from miner.history.update import TIMED, Marks, Update
from miner.native.arrays import Int32Array, Int64Array, UInt8Array
from miner.native.jit import inner, kernel
from miner.rows import Rows

_HEAD = struct.Struct("<5I")  # rows, entries, names, bytes of names, bytes of body
_HAS_ID = 8
_MOST_ROW_BYTES, _MOST_ENTRY_BYTES = 48, 15


class _Blocks(NamedTuple):
    """Where each block's body lies, and what it holds."""

    begin: Int64Array
    end: Int64Array
    rows: Int64Array
    names: Int64Array


@inner
def _put(data: UInt8Array, at: int, value: int) -> int:
    """Write a zigzag varint, and return where it ends."""
    bits = np.uint64((value << 1) ^ (value >> 63))
    while bits > np.uint64(127):
        data[at] = bits | np.uint64(128)
        bits >>= np.uint64(7)
        at += 1
    data[at] = bits
    return at + 1


@inner
def _get(data: UInt8Array, at: int) -> tuple[int, int]:
    """Read a zigzag varint of at most ten bytes, and return it with where it ends."""
    bits = np.uint64(0)
    for shift in range(0, 70, 7):
        byte = np.uint64(data[at])
        bits |= (byte & np.uint64(127)) << np.uint64(shift)
        at += 1
        if byte < np.uint64(128):
            break
    return np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)), at  # type: ignore[return-value]


@kernel
def _write_body(rows: Rows, marks: Marks, data: UInt8Array) -> int:
    scale = 10**12
    for utility in rows.utility:
        while scale > 1 and utility % scale:
            scale //= 10
    at = _put(data, 0, scale)
    serial = time = 0
    for row in range(len(marks.op)):
        has_id = marks.id_low[row] | marks.id_high[row]
        data[at] = marks.op[row] | (_HAS_ID if has_id else 0)
        at = _put(data, at + 1, marks.serial[row] - serial)
        at = _put(data, at, marks.time[row] - time)
        serial, time = marks.serial[row], marks.time[row]
        if has_id:
            for byte in range(8):
                data[at + byte] = marks.id_low[row] >> 8 * byte
                data[at + 8 + byte] = marks.id_high[row] >> 8 * byte
            at += 16
        at = _put(data, at, rows.start[row + 1] - rows.start[row])
        for entry in range(rows.start[row], rows.start[row + 1]):
            at = _put(data, at, np.int64(rows.item[entry]))  # type: ignore[arg-type]
            at = _put(data, at, rows.utility[entry] // scale)
    return at


@kernel
def _read_bodies(
    data: UInt8Array, blocks: _Blocks, numbers: Int32Array, rows: Rows, marks: Marks, seen_in: Int64Array
) -> bool:
    """Whether the bodies were well formed. `data` is padded, so one row's head may be read past its end."""
    row = entry = first_name = 0
    for block in range(len(blocks.rows)):
        scale, at = _get(data, blocks.begin[block])
        serial = time = 0
        for _ in range(blocks.rows[block]):
            if at >= blocks.end[block]:
                return False
            flags = data[at]
            step, at = _get(data, at + 1)
            lapse, at = _get(data, at)
            serial, time, low, high = serial + step, time + lapse, 0, 0
            if flags & _HAS_ID:
                for byte in range(8):
                    low |= np.int64(data[at + byte]) << 8 * byte  # type: ignore[assignment]
                    high |= np.int64(data[at + 8 + byte]) << 8 * byte  # type: ignore[assignment]
                at += 16
            op = flags & ~_HAS_ID
            marks.op[row], marks.serial[row], marks.time[row] = op, serial, time
            marks.id_low[row], marks.id_high[row] = low, high
            size, at = _get(data, at)
            if not 0 <= size <= len(rows.item) - entry or (op & ~TIMED >= CANCEL and (size or op != CANCEL)):
                return False
            row += 1
            for _ in range(size):
                if at >= blocks.end[block]:
                    return False
                name, at = _get(data, at)
                units, at = _get(data, at)
                if not 0 <= name < blocks.names[block] or seen_in[numbers[first_name + name]] == row:
                    return False
                rows.item[entry], rows.utility[entry] = numbers[first_name + name], units * scale
                seen_in[rows.item[entry]] = row
                entry += 1
            rows.start[row] = entry
        if at != blocks.end[block]:
            return False
        first_name += blocks.names[block]
    return entry == len(rows.item)


def encode(update: Update) -> bytes:
    """One block."""
    rows, entries = len(update.marks.op), len(update.rows.item)
    body = np.empty((rows + 1) * _MOST_ROW_BYTES + entries * _MOST_ENTRY_BYTES, np.uint8)
    size = _write_body(update.rows, update.marks, body)
    names = orjson.dumps(update.names)[1:-1]
    return b"".join([_HEAD.pack(rows, entries, len(update.names), len(names), size), names, body.data[:size]])


def decode(data: bytes) -> Update:
    """The update in a run of blocks. Raises `ValueError` if they are not well formed."""
    heads, texts, at = [], [], 0
    while at + _HEAD.size <= len(data):
        row_count, entry_count, name_count, text_size, body_size = _HEAD.unpack_from(data, at)
        begin = at + _HEAD.size + text_size
        if text_size:
            texts.append(data[begin - text_size : begin])
        at = begin + body_size
        heads.append((begin, at, row_count, name_count, entry_count))
    *columns, entries = np.array(heads, np.int64).reshape(-1, 5).T.copy()
    blocks = _Blocks(*columns)
    row_count, entry_count = int(blocks.rows.sum()), int(entries.sum())
    names = orjson.loads(b"[" + b",".join(texts) + b"]")
    if at != len(data) or row_count + entry_count > at:
        raise ValueError("a block does not have the size that it states")
    if len(names) != blocks.names.sum() or set(map(type, names)) - {str}:
        raise ValueError("a block does not have the names that it states")
    number = dict(zip(dict.fromkeys(names), count()))
    numbers = np.fromiter(map(number.__getitem__, names), np.int32, len(names))
    rows = Rows(
        np.zeros(row_count + 1, np.int64), np.empty(entry_count, np.int32), np.empty(entry_count, np.int64)
    )
    marks = Marks(np.empty(row_count, np.uint8), *np.empty((4, row_count), np.int64))
    padded = np.frombuffer(bytearray().join([data, bytes(2 * _MOST_ROW_BYTES)]), np.uint8)
    if not _read_bodies(padded, blocks, numbers, rows, marks, np.zeros(len(number), np.int64)):
        raise ValueError("a block's rows are not well formed")
    return Update(rows, list(map(sys.intern, number)), marks)  # so that streams share their items' names


def compile_kernels() -> None:
    rows = Rows(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64))
    decode(encode(Update(rows, [], Marks(np.zeros(0, np.uint8), *np.zeros((4, 0), np.int64)))))
