"""A shard's streams, built from the records of its changelog partition."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import timedelta
from operator import add, sub

from miner.miner import Miner
from worker.settings import Settings
from worker.state.basis import require_same_basis, window_text
from worker.state.records import (
    CHUNK,
    CLAIM,
    MEMBERS,
    REPLAY,
    STATE,
    STREAM,
    Damaged,
    Record,
    ShardState,
    StreamState,
    load,
    piece_key,
    pieces,
    seal,
    shown,
    unseal,
)
from worker.state.stream import EPOCH, Figures, Stream

log = logging.getLogger("worker")


class Stale(Exception):
    """Memory no longer matches the changelog, so the shard must be built again."""


class Replica:
    """Compacts records as they are read, so that only the live chunks are ever counted.

    Call `restore` only near the end of the partition. Before that, the records seen need not add up.
    """

    def __init__(self, settings: Settings, shards: int) -> None:
        self.state: ShardState | None = None
        self.streams: dict[str, Stream] = {}
        self.totals = Figures()
        self.position = 0  # the next changelog offset to read
        self.is_ahead = False  # of the changelog: something was counted and is not known to be committed
        self._settings, self._shards = settings, shards
        self._options = asdict(settings.options)
        self._records: dict[bytes, bytes] = {}
        self._changed: dict[bytes, None] = {}  # the keys of streams that have more to restore, in order

    def open(self, name: str, first: int = 0) -> Stream:
        """Start an empty stream."""
        settings = self._settings
        stream = Stream(name, Miner(settings.query, budget=settings.budget, **self._options), first)
        if old := self.streams.get(name):
            stream.figures = old.figures
        self.streams[name] = stream
        return stream

    def tally(self, stream: Stream) -> None:
        """Bring `totals` up to date with a stream that has changed."""
        figures = stream.measure()
        self.totals = Figures._make(map(add, self.totals, map(sub, figures, stream.figures)))
        stream.figures = figures

    def members(self, stream: Stream) -> bytes:
        """What `save_members` last stored."""
        keys = [piece_key(MEMBERS, number, stream.name) for number in range(stream.state.members)]
        if missing := [key for key in keys if key not in self._records]:
            raise Damaged(f"the record {shown(missing[0])} is missing")
        return b"".join([unseal(key, self._records[key]) for key in keys])

    def save_members(self, stream: Stream, members: bytes) -> list[Record]:
        parts = pieces(members)
        keys = [piece_key(MEMBERS, n, stream.name) for n in range(max(len(parts), stream.state.members))]
        records = [*map(seal, keys, parts), *((key, None) for key in keys[len(parts) :])]
        self.read(records)
        stream.state.members = len(parts)
        return records

    def read(self, records: Iterable[Record]) -> None:
        for key, value in records:
            if value is None:
                self._records.pop(key, None)
                self._changed.pop(key, None)
                continue
            self._records[key] = value
            if key.startswith(STREAM):
                self._changed[key] = None
            elif not key.startswith((CHUNK, MEMBERS)) and key not in (STATE, CLAIM, REPLAY):
                unseal(key, value)
                raise Damaged(f"the record {shown(key)} is of no known kind")

    def restore(self, claimed: bool) -> Iterator[None]:
        """Count what has been read, yielding after each short step.

        After a claim nobody else writes, so anything missing is damage. Before, it may yet arrive.
        """
        if value := self._records.pop(STATE, None):
            self.state = load(ShardState, STATE, value)
            require_same_basis(self.state, self._settings, self._shards)
        old_window = self.state.window if self.state else None
        is_new_window = self.state is not None and old_window != window_text(self._settings)
        if is_new_window and self.streams:
            raise Stale("the leader has another window")
        if self.state is None or (is_new_window and not claimed):
            if claimed and self._records.keys() - {CLAIM, REPLAY}:
                raise Damaged("it has transactions but no state record")
            return
        cut: list[tuple[str, str]] = []
        for key in list(self._changed):
            name, goal = (
                key[len(STREAM) :].decode(errors="replace"),
                load(StreamState, key, self._records[key]),
            )
            if is_new_window and old_window and goal.edge:
                cut.append((name, _cut(goal, old_window)))
            try:
                yield from self._restore_stream(name, goal)
            except KeyError as missing:
                if claimed:
                    raise Damaged(f"the record {shown(missing.args[0])} is missing") from None
            else:
                del self._changed[key], self._records[key]
        if cut:
            log.warning(
                f"the window was {old_window}, and what had left it does not come back: stream {cut[0][0]!r} "
                f"holds nothing up to {cut[0][1]}" + (f", and {len(cut) - 1} more are cut" if cut[1:] else "")
            )
        if claimed:
            self._verify(self.state)

    def _restore_stream(self, name: str, goal: StreamState) -> Iterator[None]:
        stream = self.streams.get(name)
        if stream is None or stream.state.next < goal.first:  # chunks go oldest first, so all it held is gone
            stream = self.open(name, goal.first)
        if stream.state.next > goal.next:
            raise Damaged(f"the state of stream {name!r} has gone back in time")
        is_done = False
        while not is_done:
            is_done = stream.restore(goal, self._records)
            self.tally(stream)
            yield

    def _verify(self, state: ShardState) -> None:
        if (state.streams, state.size) != (len(self.streams), self.totals.size):
            raise Damaged(
                f"it should hold {state.streams} streams in {state.size} bytes, "
                f"but holds {len(self.streams)} in {self.totals.size}"
            )
        if stray := next((key for key in self._records if key.startswith(CHUNK)), None):
            raise Damaged(f"the record {shown(stray)} belongs to no commit")


def _cut(goal: StreamState, window: str) -> str:
    """Keep out of a stream what has left `window`, and return where that ends."""
    assert goal.edge is not None
    if window.isdecimal():
        goal.cuts.append((goal.next, "serial", goal.edge))
        return f"its transaction {goal.edge:,}"
    goal.cuts.append((goal.next, "time", goal.edge))
    return (EPOCH + timedelta(milliseconds=goal.edge)).isoformat()
