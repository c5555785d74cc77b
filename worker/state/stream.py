"""One stream: its miner, and the changelog records that can build that miner again."""

import struct
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from miner.batch import ADD, CANCEL, NO_TIME, Batch
from miner.clock import to_time
from miner.errors import TotalOverflow
from miner.history.update import TIMED, Marks, Outcome, Update
from miner.miner import Miner
from miner.native.arrays import Int64Array, starts
from miner.rows import Rows, take_rows
from worker.state import codec
from worker.state.records import (
    CHUNK,
    STREAM,
    Damaged,
    Record,
    StreamState,
    dump,
    piece_key,
    pieces,
    seal,
    unseal,
)

_CHUNK_HEAD = struct.Struct("<qq?")  # its commit's highest serial and time, and whether it ends the commit
_RESTORED_AT_ONCE = 4 * 2**20


class Figures(NamedTuple):
    """What a stream adds to the metrics."""

    transactions: int = 0
    items: int = 0
    entries: int = 0
    tracked_patterns: int = 0
    size: int = 0
    patterns: int = 0
    incomplete: int = 0
    order_changes: int = 0
    restructures: int = 0
    restructure_seconds: float = 0
    refreshes: int = 0
    full_searches: int = 0


class Stream:
    """For a leader, `Replica` calls `accept` and `save`; for a follower, `restore`."""

    def __init__(self, name: str, miner: Miner, first: int = 0) -> None:
        self.name, self.miner = name, miner
        self.state = StreamState(first=first, next=first)
        self.figures = Figures()  # as last added to the shard's totals
        self.unsaved_bytes = 0
        self._unsaved: list[bytes] = []
        self._highest = (0, NO_TIME)
        # Under a window: the highest serial and time, and the size, of each live chunk.
        self._chunks: deque[tuple[int, int, int]] | None = None if miner.options.window is None else deque()

    def measure(self) -> Figures:
        size, state, work = self.miner.size, self.state, self.miner.work
        return Figures(
            *(size.transactions, size.items, size.entries, size.tracked_patterns),
            *(state.size, state.patterns, int(not state.complete)),
            *(work.order_changes, work.restructures, work.restructure_seconds),
            *(work.refreshes, work.full_searches),
        )

    def accept(self, batch: Batch) -> Outcome:
        outcome = self.miner.accept(batch)
        marks = outcome.update.marks
        if len(marks.op):
            self._unsaved.append(codec.encode(outcome.update))
            self.unsaved_bytes += len(self._unsaved[-1])
            serial, time = self._highest
            self._highest = max(serial, int(marks.serial.max())), max(time, int(marks.time.max()))
        return outcome

    def save(self) -> Iterator[Record]:
        """Chunks for what was accepted, tombstones for those outside the window, and the stream's state."""
        state, parts = self.state, pieces(b"".join(self._unsaved))
        for number, part in enumerate(parts, 1):
            payload = _CHUNK_HEAD.pack(*self._highest, number == len(parts)) + part
            yield seal(piece_key(CHUNK, state.next, self.name), payload)
            self._note_chunk(*self._highest, len(payload))
        self._unsaved, self.unsaved_bytes, self._highest = [], 0, (0, NO_TIME)
        while self._chunks and not self.miner.history.ledger.needs(*self._chunks[0][:2]):
            yield piece_key(CHUNK, state.first, self.name), None
            state.first, state.size = state.first + 1, state.size - self._chunks.popleft()[2]
        state.cuts = [cut for cut in state.cuts if cut[0] > state.first]
        after = span.after if (span := self.miner.span) else None
        state.edge = to_time(after) if isinstance(after, datetime) else after
        yield dump(STREAM + self.name.encode(), state)

    def restore(self, goal: StreamState, records: dict[bytes, bytes]) -> bool:
        """Take some of the chunks up to `goal` out of `records`, and count them. True once all are in.

        Raises `KeyError`, having changed nothing, if a record is not there.
        """
        cuts = [cut for cut in goal.cuts if cut[0] > self.state.next]
        end = min([goal.next] + [until for until, _, _ in cuts])
        keys, heads, bodies, size = [], [], [], 0
        for number in range(self.state.next, end):
            keys.append(piece_key(CHUNK, number, self.name))
            payload = unseal(keys[-1], records[keys[-1]])
            serial, time, is_last = _CHUNK_HEAD.unpack_from(payload)
            heads.append((serial, time, len(payload)))
            bodies.append(payload[_CHUNK_HEAD.size :])
            size += len(payload)
            if is_last and size > _RESTORED_AT_ONCE:
                break
        if bodies:
            try:
                update = codec.decode(b"".join(bodies))
            except ValueError as error:
                raise Damaged(f"in stream {self.name!r}, {error}") from None
            for _, column, edge in cuts:
                update = _without(update, getattr(update.marks, column) <= edge)
            self._count(update)
        for key, head in zip(keys, heads, strict=True):
            del records[key]
            self._note_chunk(*head)
        if self.state.next < goal.next:
            return False
        while self._chunks and len(self._chunks) > goal.next - goal.first:
            self._chunks.popleft()
        self.state = goal
        return True

    def _note_chunk(self, serial: int, time: int, size: int) -> None:
        self.state.next += 1
        self.state.size += size
        if self._chunks is not None:
            self._chunks.append((serial, time, size))

    def _count(self, update: Update) -> None:
        try:
            self.miner.restore(update)
        except TotalOverflow:  # the writer's window made room between these rows
            if len(update.marks.op) == 1:
                raise
            for half in np.array_split(np.arange(len(update.marks.op)), 2):
                self._count(_taken(update, half))


def _taken(update: Update, chosen: Int64Array) -> Update:
    marks = Marks._make(column[chosen] for column in update.marks)
    return Update(take_rows(update.rows, chosen), update.names, marks)


def _without(update: Update, gone: np.ndarray) -> Update:
    """Leave out the rows that are gone. Such a replace still ends the order that it replaced."""
    (start, item, utility), marks = update.rows, update.marks
    sizes = np.diff(start)
    kept = np.repeat(~gone, sizes)
    rows = Rows(starts(np.where(gone, 0, sizes)), item[kept], utility[kept])
    cancelled = marks._replace(op=np.where(gone, np.uint8(CANCEL), marks.op))
    is_add = marks.op | TIMED == ADD | TIMED
    return _taken(Update(rows, update.names, cancelled), np.flatnonzero(~(gone & is_add)))
