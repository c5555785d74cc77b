"""The log of what a shard has accepted, in numbered chunks that hold the orders of all its streams.

To write the log anew, a leader starts another generation of chunks. The old one stays true until the state
that names the new one is committed, so this can be cut short and begun again any number of times.
"""

import struct
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from miner.batch import NO_TIME
from miner.ledger.update import Update
from worker.settings import Tuning
from worker.state import codec
from worker.state.records import (
    GENERATION,
    Damaged,
    Record,
    ShardState,
    joined,
    missing,
    piece_count,
    piece_key,
    split,
)

LOG = b"log/"

_HEAD = struct.Struct("<qq")  # the newest time in the chunk, and how many orders had been opened at its end
_TRIMMED_AT_ONCE = 8 * 2**20
_TRIM_PACE = 2  # bytes examined for each byte appended, which keeps the log within a few windows
_MOST_PASSED = 1000  # live chunks that `expire` looks past, since one misdated order keeps its chunk alive

Decoded = TypeVar("Decoded")
IsNeeded = Callable[[int, int], bool]  # takes a chunk's head


class _Chunk(NamedTuple):
    newest: int
    opened: int
    size: int


def _key(number: int) -> bytes:
    return b"%s%d" % (LOG, number)


def _number(key: bytes) -> int:
    return int(key.rpartition(b"/")[2])


class Log:
    """With `keeps_payloads`, chunks stay in memory, so that they can be trimmed."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self.next, self.size, self.unsaved_bytes, self.trim_backlog = GENERATION, 0, 0, 0
        self.keeps_payloads = False
        self.garbage: dict[bytes, None] = {}  # the keys of other generations
        self._chunks: OrderedDict[int, _Chunk] = OrderedDict()  # those that are counted, oldest first
        self._payloads: dict[int, bytes] = {}
        self._pieces: dict[bytes, bytes] = {}  # read, but not yet joined
        self._changed: set[int] = set()  # their chunks
        self._uncounted: dict[int, bytes] = {}
        self._blocks: list[bytes] = []  # of the next chunk
        self._head = NO_TIME, 0
        self._unsaved: deque[Record] = deque()
        self._to_trim: deque[int] = deque()

    def __len__(self) -> int:
        return len(self._chunks)

    @property
    def has_unread(self) -> bool:
        return bool(self._pieces or self._uncounted)

    def append(self, update: Update, opened: int) -> None:
        if update.erases:
            self.start_over()
        if update.size:
            self._blocks.append(codec.encode(update))
            self._head = max(self._head[0], update.newest), opened
            self.unsaved_bytes += len(self._blocks[-1])
            if sum(map(len, self._blocks)) > self._tuning.chunk_bytes:
                self.close_chunk()

    def close_chunk(self) -> None:
        if self._blocks:
            payload = b"".join([_HEAD.pack(*self._head), *self._blocks])
            self._write(self.next, payload)
            self.next, self._blocks, self._head = self.next + 1, [], (NO_TIME, 0)
            self.trim_backlog += _TRIM_PACE * len(payload) * self.keeps_payloads

    def start_over(self) -> None:
        """Begin a generation. All chunks so far are garbage from the next commit on."""
        sizes = {number: chunk.size for number, chunk in self._chunks.items()}
        sizes |= {number: len(payload) for number, payload in self._uncounted.items()}
        keys = [key for number, size in sizes.items() for key, _ in split(_key(number), None, size)]
        self.garbage |= dict.fromkeys([*keys, *self._pieces, *(key for key, _ in self._unsaved)])
        self.next = (max([self.next, *map(_number, self.garbage)]) // GENERATION + 1) * GENERATION
        self._chunks, self._payloads, self._pieces, self._changed, self._uncounted = (
            OrderedDict(),
            {},
            {},
            set(),
            {},
        )
        self._blocks, self._head, self._unsaved, self._to_trim = [], (NO_TIME, 0), deque(), deque()
        self.size = self.trim_backlog = 0

    def expire(self, is_needed: IsNeeded) -> None:
        """Delete the chunks that time windows have passed. An order's later states never expire sooner."""
        expired, passed = [], 0
        for number, chunk in self._chunks.items():
            if not is_needed(chunk.newest, chunk.opened):
                expired.append(number)
            elif (passed := passed + 1) > _MOST_PASSED:
                break
        for number in expired:
            self._write(number, None)

    def trim(self, is_needed: IsNeeded, trimmed: Callable[[Update], Update]) -> None:
        """Visit the older chunks in turn, and rewrite those of which half has left every count window.

        Deleting whole chunks would not do: a stream with few orders keeps one alive in each of them.
        """
        allowed, can_restart = min(self.trim_backlog, _TRIMMED_AT_ONCE), True
        while allowed > 0:
            if not self._to_trim and can_restart:
                self._to_trim = deque(n for n, chunk in self._chunks.items() if not is_needed(*chunk[:2]))
                can_restart = False
            if not self._to_trim:
                self.trim_backlog = 0
                return
            chunk = self._chunks[number := self._to_trim.popleft()]
            update = _decoded([number], [self._payloads[number]], codec.decode, _HEAD.size)
            if not (kept := trimmed(update)).size:
                self._write(number, None)
            elif 2 * kept.size <= update.size:
                self._write(number, _HEAD.pack(chunk.newest, chunk.opened) + codec.encode(kept))
            allowed, self.trim_backlog = allowed - chunk.size, self.trim_backlog - chunk.size

    def save(self, most_bytes: float = float("inf")) -> list[Record]:
        """The records that are not yet written, or the first of them."""
        records, size = [], 0
        while self._unsaved and (size < most_bytes or not self._unsaved[0][0].startswith(piece_key(LOG, 0))):
            records.append(self._unsaved.popleft())
            size += len(records[-1][1] or b"")
        self.unsaved_bytes = 0
        return records

    def read(self, key: bytes, value: bytes | None) -> None:
        """Take in a record of the changelog."""
        if not key.rpartition(b"/")[2].isdigit():
            raise Damaged(f"the record {key[:200]!r} is of no known kind")
        if value is not None:
            self._changed.add(_number(key))
            self._pieces[key] = value
            return
        self._pieces.pop(key, None)
        self.garbage.pop(key, None)
        if key == piece_key(_key(_number(key)), 0):
            self._take_in(_number(key), None)

    def require_whole(self, state: ShardState) -> None:
        """Raise `Damaged` unless the chunks that were read are those that `state` counts."""
        for key in [key for key in self._pieces if _number(key) // GENERATION != state.generation]:
            self.garbage[key] = None
            self._changed.discard(_number(key))
            del self._pieces[key]
        for number in sorted(self._changed):
            try:
                payload = joined(_key(number), self._pieces)
            except KeyError as error:
                raise missing(error.args[0]) from None
            for piece in range(piece_count(len(payload))):
                del self._pieces[piece_key(_key(number), piece)]
            self._take_in(number, payload)
        held, first = len(self._chunks) + len(self._uncounted), self.next if self._chunks else 0
        if self._pieces or first > state.next or max(self._uncounted, default=-1) >= state.next:
            raise Damaged("the log has a chunk that belongs to no commit")
        if held != state.chunks or min(self._uncounted, default=first) < first:
            raise Damaged(f"the log should have {state.chunks} chunks, but has {held}")

    def decoded(self, decode: Callable[[bytes], Decoded], head: int = _HEAD.size) -> Iterator[Decoded]:
        """The chunks that have been read but not counted. They stay uncounted."""
        for run in self._runs():
            yield _decoded(run, list(map(self._uncounted.__getitem__, run)), decode, head)

    def take_updates(self, state: ShardState) -> Iterator[Update]:
        """What has not been counted, for the caller to count."""
        for run in self._runs():
            payloads = list(map(self._uncounted.pop, run))
            for number, payload in zip(run, payloads, strict=True):
                self._enter(number, payload)
            self.next = run[-1] + 1
            yield _decoded(run, payloads, codec.decode, _HEAD.size)
        self.next = state.next

    def _runs(self) -> Iterator[list[int]]:
        run, size = [], 0
        for number in sorted(self._uncounted):
            run.append(number)
            if (size := size + len(self._uncounted[number])) > self._tuning.recovery_bytes:
                yield run
                run, size = [], 0
        if run:
            yield run

    def _take_in(self, number: int, payload: bytes | None) -> None:
        self._changed.discard(number)
        if number in self._chunks:
            self._enter(number, payload)
        elif payload is None:
            self._uncounted.pop(number, None)
        else:
            self._uncounted[number] = payload

    def _write(self, number: int, payload: bytes | None) -> None:
        old = self._chunks.get(number)
        self._unsaved += split(_key(number), payload, old and old.size)
        self._enter(number, payload)

    def _enter(self, number: int, payload: bytes | None) -> None:
        self.size += len(payload or b"") - self._chunks.get(number, _Chunk(0, 0, 0)).size
        if payload is None:
            del self._chunks[number]
            self._payloads.pop(number, None)
            return
        self._chunks[number] = _Chunk(*_HEAD.unpack_from(payload), len(payload))  # type: ignore[call-arg]
        if self.keeps_payloads:
            self._payloads[number] = payload


def _decoded(
    numbers: list[int], payloads: list[bytes], decode: Callable[[bytes], Decoded], head: int
) -> Decoded:
    try:
        return decode(b"".join([memoryview(payload)[head:] for payload in payloads]))
    except ValueError as error:
        raise Damaged(f"in chunks {numbers[0]} to {numbers[-1]} of the log, {error}") from None
