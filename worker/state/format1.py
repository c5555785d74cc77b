"""Reads a changelog of format 1, in which each stream has chunks and a state of its own."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from miner.batch import CANCEL
from miner.common.rows import Rows
from miner.native.arrays import BoolArray, Int32Array, Int64Array, UInt8Array, starts
from miner.native.jit import kernel
from worker.state import varint
from worker.state.codec import distinct_names
from worker.state.format2 import LEFT_OUT, MARKS, OldRows
from worker.state.records import Damaged, ShardState, load, missing, piece_key, shown, unseal
from worker.state.table import PublishedSet

_STREAM, _CHUNK, _MEMBERS = KINDS = b"stream/", b"chunk/", b"members/"

_CHUNK_HEAD = struct.Struct("<qq?")  # its commit's highest serial and time, and whether it ends the commit
_BLOCK_HEAD = struct.Struct("<5I")  # rows, entries, names, bytes of names, bytes of body
_HAS_ID = 8
_MOST_ROW_BYTES = 48
_READ_AT_ONCE = 2**20


@dataclass(kw_only=True)
class _StreamState:
    first: int  # chunks first to next - 1 are live
    next: int
    size: int
    edge: int | None  # the newest serial or time that has left the window
    # [chunk, "serial" or "time", edge] of each earlier window: in the chunks before, what had left stays out
    cuts: list[tuple[int, Literal["serial", "time"], int]]
    members: int  # records that hold the last complete set, for the changes topic
    unpublished: bool
    version: int
    partition: int | None
    parts: int
    patterns: int
    complete: bool


class OldStream(NamedTuple):
    name: str
    published: PublishedSet
    members: bytes
    has_deleted: bool
    updates: Iterator[OldRows]


class _Marks(NamedTuple):
    op: Int64Array
    serial: Int64Array
    time: Int64Array
    id_low: Int64Array
    id_high: Int64Array


class _BlockIndex(NamedTuple):
    """Where each block's body lies, and what it holds."""

    begin: Int64Array
    end: Int64Array
    rows: Int64Array
    names: Int64Array


def streams(records: dict[bytes, bytes], state: ShardState) -> Iterator[OldStream]:
    """Each stream in the records, which are used up. Raises `Damaged` unless they are whole."""
    keys, size = [key for key in records if key.startswith(_STREAM)], 0
    for key in keys:
        name, own = key.removeprefix(_STREAM), load(_StreamState, key, records.pop(key))
        members = b"".join([_take(records, piece_key(_MEMBERS + name, n)) for n in range(own.members)])
        published = PublishedSet(own.version, own.partition, own.parts, own.patterns, own.complete)
        if state.window and own.edge:
            own.cuts.append((own.next, "serial" if state.window.isdecimal() else "time", own.edge))
        yield OldStream(name.decode(), published, members, bool(own.cuts), _updates(records, name, own))
        size += own.size
    if (state.streams, state.size) != (len(keys), size):
        raise Damaged(
            f"it should hold {state.streams} streams in {state.size} bytes, but holds {len(keys)} in {size}"
        )
    if stray := next((key for key in records if key.startswith(_CHUNK)), None):
        raise Damaged(f"the record {shown(stray)} belongs to no commit")


def _take(records: dict[bytes, bytes], key: bytes) -> bytes:
    if key not in records:
        raise missing(key)
    return unseal(key, records.pop(key))


def _updates(records: dict[bytes, bytes], name: bytes, state: _StreamState) -> Iterator[OldRows]:
    bodies, stops = bytearray(), {state.next, *(until for until, _, _ in state.cuts)}
    for number in range(state.first, state.next):
        payload = _take(records, piece_key(_CHUNK + name, number))
        bodies += payload[_CHUNK_HEAD.size :]
        if number + 1 in stops or (_CHUNK_HEAD.unpack_from(payload)[2] and len(bodies) > _READ_AT_ONCE):
            try:
                update = _decode(bytes(bodies), name.decode())
            except ValueError as error:
                raise Damaged(f"in stream {shown(name)}, {error}") from None
            for until, column, edge in state.cuts:
                if number < until:
                    update = _without(update, update.marks[column] <= edge)
            yield update
            bodies = bytearray()


def _without(update: OldRows, gone: BoolArray) -> OldRows:
    """Make cancels of the rows that are gone, since such a replace still ends the order that it replaced."""
    (start, item, utility), marks = update.rows, update.marks
    sizes = np.diff(start)
    kept = np.repeat(~gone, sizes)
    rows = Rows(starts(np.where(gone, 0, sizes)), item[kept], utility[kept])
    return update._replace(rows=rows, marks=marks | {"op": np.where(gone, CANCEL | LEFT_OUT, marks["op"])})


@kernel
def _read_bodies(
    data: UInt8Array, blocks: _BlockIndex, numbers: Int32Array, rows: Rows, marks: _Marks
) -> bool:
    """Whether the bodies were well formed. `data` is padded, so one row's head may be read past its end."""
    row = entry = first_name = 0
    for block in range(len(blocks.rows)):
        scale, at = varint.get(data, blocks.begin[block])
        serial = time = 0
        for _ in range(blocks.rows[block]):
            if at >= blocks.end[block]:
                return False
            flags = data[at]
            step, at = varint.get(data, at + 1)
            lapse, at = varint.get(data, at)
            serial, time = serial + step, time + lapse
            marks.op[row], marks.serial[row], marks.time[row] = flags & ~_HAS_ID, serial, time
            if flags & _HAS_ID:
                marks.id_low[row], at = varint.get_whole(data, at)
                marks.id_high[row], at = varint.get_whole(data, at)
            size, at = varint.get(data, at)
            if not 0 <= size <= len(rows.item) - entry:
                return False
            for _ in range(size):
                if at >= blocks.end[block]:
                    return False
                name, at = varint.get(data, at)
                units, at = varint.get(data, at)
                if not 0 <= name < blocks.names[block]:
                    return False
                rows.item[entry], rows.utility[entry] = numbers[first_name + name], units * scale
                entry += 1
            row += 1
            rows.start[row] = entry
        if at != blocks.end[block]:
            return False
        first_name += blocks.names[block]
    return entry == len(rows.item)


def _decode(data: bytes, stream: str) -> OldRows:
    heads, texts, at = [], [], 0
    while at + _BLOCK_HEAD.size <= len(data):
        row_count, entry_count, name_count, text_size, body_size = _BLOCK_HEAD.unpack_from(data, at)
        begin = at + _BLOCK_HEAD.size + text_size
        texts.append(data[begin - text_size : begin])
        at = begin + body_size
        heads.append((begin, at, row_count, name_count, entry_count))
    *columns, entries = np.array(heads, np.int64).reshape(-1, 5).T.copy()
    blocks = _BlockIndex(*columns)
    row_count, entry_count = int(blocks.rows.sum()), int(entries.sum())
    if at != len(data) or row_count + entry_count > at:
        raise ValueError("a block does not have the size that it states")
    names, numbers = distinct_names(texts, blocks.names.sum())
    rows = Rows(
        np.zeros(row_count + 1, np.int64), np.empty(entry_count, np.int32), np.empty(entry_count, np.int64)
    )
    marks = _Marks(*np.zeros((len(_Marks._fields), row_count), np.int64))
    padded = np.frombuffer(bytearray().join([data, bytes(2 * _MOST_ROW_BYTES)]), np.uint8)
    if not _read_bodies(padded, blocks, numbers, rows, marks):
        raise ValueError("a block's rows are not well formed")
    absent = {name: np.zeros(row_count, np.int64) for name in MARKS}
    return OldRows(absent | marks._asdict(), rows, names, [stream])
