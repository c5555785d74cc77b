"""The log of what a shard has accepted, in numbered chunks that hold the rows of all its streams."""

import struct
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from miner.batch import NO_TIME
from miner.ledger.update import Update
from worker.state import codec
from worker.state.records import Damaged, Record, ShardState, joined, missing, piece_count, piece_key, split

LOG = b"log/"

_HEAD = struct.Struct("<q")  # the newest time in the chunk
_CHUNK_BYTES = 2**20  # past this, the next update starts another
_RESTORED_AT_ONCE = 4 * 2**20
_TRIMMED_AT_ONCE = 8 * 2**20
_TRIM_PACE = 2  # bytes looked at for each one added, which keeps the log within a few windows

Trim = Callable[[Update], Update]


class _Chunk(NamedTuple):
    newest: int
    size: int


def _key(number: int) -> bytes:
    return b"%s%d" % (LOG, number)


class Log:
    """With `keeps_payloads`, chunks stay in memory, so that they can be trimmed."""

    def __init__(self) -> None:
        self.next = self.size = self.unsaved_bytes = 0
        self.keeps_payloads = False
        self._chunks: OrderedDict[int, _Chunk] = OrderedDict()  # those that are counted, oldest first
        self._payloads: dict[int, bytes] = {}
        self._pieces: dict[bytes, bytes] = {}  # read, but not yet joined
        self._changed: set[int] = set()  # their chunks
        self._uncounted: dict[int, bytes] = {}
        self._blocks: list[bytes] = []  # of the next chunk
        self._newest = NO_TIME
        self._unsaved: deque[Record] = deque()
        self._to_trim: deque[int] = deque()
        self.trim_debt = 0

    def __len__(self) -> int:
        return len(self._chunks)

    @property
    def has_unread(self) -> bool:
        return bool(self._pieces or self._uncounted)

    def append(self, update: Update) -> None:
        if len(update.marks.op):
            self._blocks.append(codec.encode(update))
            self._newest = max(self._newest, update.newest)
            self.unsaved_bytes += len(self._blocks[-1])
            if sum(map(len, self._blocks)) > _CHUNK_BYTES:
                self.close_chunk()

    def close_chunk(self) -> None:
        if self._blocks:
            payload = b"".join([_HEAD.pack(self._newest), *self._blocks])
            self._write(self.next, payload)
            self.next, self._blocks, self._newest = self.next + 1, [], NO_TIME
            self.trim_debt += _TRIM_PACE * len(payload) * self.keeps_payloads

    def expire(self, is_needed: Callable[[int], bool]) -> None:
        """Delete chunks by their newest time. Oldest first, since a later one may undo what is in them."""
        while self._chunks and not is_needed(self._chunks[number := next(iter(self._chunks))].newest):
            self._write(number, None)

    def trim(self, is_needed: Callable[[int], bool], trimmed: Trim) -> None:
        """Go on round the chunks that only a count window holds, and rewrite those that are half spent.

        Deleting the oldest would not do: one slow stream would keep them all.
        """
        allowed, can_restart = min(self.trim_debt, _TRIMMED_AT_ONCE), True
        while allowed > 0:
            if not self._to_trim and can_restart:
                self._to_trim, can_restart = deque(self._chunks), False
            chunk = self._chunks.get(number := self._to_trim.popleft()) if self._to_trim else None
            if chunk is None or is_needed(chunk.newest):
                self._to_trim.clear()
                self.trim_debt = 0
                return
            update = _decoded([number], [self._payloads[number]])
            if not (rows := len((kept := trimmed(update)).marks.op)):
                self._write(number, None)
            elif 2 * rows <= len(update.marks.op):
                self._write(number, _HEAD.pack(chunk.newest) + codec.encode(kept))
            allowed, self.trim_debt = allowed - chunk.size, self.trim_debt - chunk.size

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
        if not (number := key.rpartition(b"/")[2]).isdigit():
            raise Damaged(f"the record {key[:200]!r} is of no known kind")
        if value is not None:
            self._changed.add(int(number))
            self._pieces[key] = value
            return
        self._pieces.pop(key, None)
        if key == piece_key(_key(int(number)), 0):
            self._take_in(int(number), None)

    def disown(self) -> None:
        """Delete all that was read, which a migration left when it was cut short."""
        self._unsaved += [(key, None) for key in self._pieces]
        self._pieces, self._changed = {}, set()

    def require_whole(self, state: ShardState) -> None:
        """Raise `Damaged` unless the chunks that were read are those that `state` vouches for."""
        for number in sorted(self._changed):
            try:
                payload = joined(_key(number), self._pieces)
            except KeyError as error:
                raise missing(error.args[0]) from None
            for piece in range(piece_count(len(payload))):
                del self._pieces[piece_key(_key(number), piece)]
            self._take_in(number, payload)
        held = len(self._chunks) + len(self._uncounted)
        if self._pieces or self.next > state.next or max(self._uncounted, default=-1) >= state.next:
            raise Damaged("the log has a chunk that belongs to no commit")
        if held != state.chunks or min(self._uncounted, default=self.next) < self.next:
            raise Damaged(f"the log should have {state.chunks} chunks, but has {held}")

    def updates(self) -> Iterator[Update]:
        """What has not been counted, without counting it."""
        return (_decoded(run, list(map(self._uncounted.__getitem__, run))) for run in self._runs())

    def cut(self, trimmed: Trim) -> Iterator[None]:
        """Rewrite the chunks that have not been counted. None goes, so the stored state stays true."""
        for number, payload in self._uncounted.items():
            if (kept := trimmed(update := _decoded([number], [payload]))) is not update:
                self._uncounted[number] = payload[: _HEAD.size] + codec.encode(kept)
                self._unsaved += split(_key(number), self._uncounted[number], len(payload))
            yield

    def take_updates(self, state: ShardState) -> Iterator[Update]:
        """What has not been counted, for the caller to count."""
        for run in self._runs():
            payloads = list(map(self._uncounted.pop, run))
            for number, payload in zip(run, payloads, strict=True):
                self._enter(number, payload)
            self.next = run[-1] + 1
            yield _decoded(run, payloads)
        self.next = state.next

    def _runs(self) -> Iterator[list[int]]:
        run, size = [], 0
        for number in sorted(self._uncounted):
            run.append(number)
            if (size := size + len(self._uncounted[number])) > _RESTORED_AT_ONCE:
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
        self.size += len(payload or b"") - self._chunks.get(number, _Chunk(0, 0)).size
        if payload is None:
            del self._chunks[number]
            self._payloads.pop(number, None)
            return
        self._chunks[number] = _Chunk(_HEAD.unpack_from(payload)[0], len(payload))
        if self.keeps_payloads:
            self._payloads[number] = payload


def _decoded(numbers: list[int], payloads: list[bytes]) -> Update:
    try:
        return codec.decode(b"".join([memoryview(payload)[_HEAD.size :] for payload in payloads]))
    except ValueError as error:
        raise Damaged(f"in chunks {numbers[0]} to {numbers[-1]} of the log, {error}") from None
