"""A shard's streams, built from the records of its changelog partition."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from operator import add, sub
from threading import Event
from typing import Literal

from miner import clock
from miner.batch import Batch
from miner.clock import to_datetime
from miner.history.update import Outcome
from miner.miner import Miner
from miner.patterns import PatternSet
from worker.settings import DEFAULT_STREAM, Settings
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
    dump,
    load,
    piece_key,
    pieces,
    seal,
    shown,
    spelled,
    unseal,
)
from worker.state.stream import Figures, Stream

log = logging.getLogger("worker")


class Stale(Exception):
    """Memory no longer matches the changelog, so the shard must be built again."""


class Replica:
    """The only thing that changes a shard's streams.

    A follower calls `read` and `restore`. A leader calls `begin`, makes changes, and then for each commit
    calls `prepare` and `committed`. A replica that has changes since its last commit is not `is_reusable`:
    whoever leads next must build a new one, which is why nothing is counted twice.
    """

    def __init__(self, settings: Settings, shards: int) -> None:
        self.state: ShardState | None = None
        self.streams: dict[str, Stream] = {}
        self.views = {view.name: view for view in settings.all_views}
        self.totals = Figures()
        self.position = 0  # the next changelog offset to read
        self.unsaved_bytes = 0
        self._settings, self._shards = settings, shards
        self._options = asdict(settings.options)
        self._status: Literal["committed", "uncommitted", "invalid"] = "committed"
        self._records: dict[bytes, bytes] = {}
        self._changed: dict[bytes, None] = {}  # the keys of streams that have more to restore, in order
        self._touched: dict[str, Stream] = {}  # since the last commit
        self._unsaved: list[Record] = []

    @property
    def is_reusable(self) -> bool:
        """Whether memory holds just what the changelog does, up to `position`."""
        return self._status == "committed"

    @property
    def epoch(self) -> str:
        return self.state.epoch if self.state else ""

    def names(self, view: str) -> list[str]:
        return list(self.streams)

    def miner(self, view: str, stream: str) -> Miner:
        return self.streams[stream].miner

    def version(self, view: str, stream: str) -> int:
        return self.streams[stream].state.version

    def has(self, view: str, stream: str) -> bool:
        return stream in self.streams

    def warm(self, stop: Event, least_transactions: int) -> Iterator[Callable[[], object]]:
        """A refresh for each large stream's standing query."""
        for stream in self.streams.values():
            if stream.figures.transactions >= least_transactions and stream.state.complete:
                yield partial(stream.miner.patterns, stop=stop)

    def invalidate(self) -> None:
        self._status = "invalid"

    def begin(self, state: ShardState) -> None:
        """Start to lead. Under another query, every published set is owed again."""
        settings, is_new_query = self._settings, self.state is not None and self.state.view != state.view
        self._note_uncommitted()
        self.state = state
        if not settings.keyed and not settings.layout.stream_field and not self.streams:
            self.open(DEFAULT_STREAM)
        for name, stream in self.streams.items() if is_new_query else ():
            self._touch(name).state.unpublished |= stream.state.version > 0

    def open(self, name: str) -> None:
        """Start an empty stream."""
        self._open(name, 0)
        self._touch(name)

    def accept(self, name: str, batch: Batch) -> Outcome:
        stream = self.streams[name]
        size, outcome = stream.unsaved_bytes, stream.accept(batch)
        if stream.unsaved_bytes > size:
            self.unsaved_bytes += stream.unsaved_bytes - size
            self.note_unpublished(name)
        return outcome

    def note_unpublished(self, name: str) -> None:
        self._touch(name).state.unpublished = True

    def note_published(self, name: str, result: PatternSet, partition: int, parts: int) -> None:
        """The stream's next version is part of the coming commit."""
        state = self._touch(name).state
        state.version, state.partition, state.parts = state.version + 1, partition, parts
        state.patterns, state.complete, state.unpublished = len(result), result.complete, False

    def members(self, stream: Stream) -> bytes:
        """What `note_members` last stored."""
        keys = [piece_key(MEMBERS, number, stream.name) for number in range(stream.state.members)]
        if missing := [key for key in keys if key not in self._records]:
            raise Damaged(f"the record {shown(missing[0])} is missing")
        return b"".join([unseal(key, self._records[key]) for key in keys])

    def note_members(self, name: str, members: bytes) -> None:
        parts, state = pieces(members), self._touch(name).state
        keys = [piece_key(MEMBERS, number, name) for number in range(max(len(parts), state.members))]
        records = [*map(seal, keys, parts), *((key, None) for key in keys[len(parts) :])]
        self.read(records)
        self._unsaved += records
        state.members = len(parts)

    def prepare(self, offsets: Mapping[int, int]) -> list[Record]:
        """The records of a commit: what has changed, and then the state that vouches for it."""
        records, state = self._unsaved, self.state
        assert state is not None, "`begin` comes first"
        self._note_uncommitted()
        for stream in self._touched.values():
            records += stream.save()
            self._tally(stream)
        self._touched, self._unsaved, self.unsaved_bytes = {}, [], 0
        state.offsets, state.streams = spelled(offsets), len(self.streams)
        state.transactions, state.size = self.totals.transactions, self.totals.size
        state.written_at = clock.now()
        return [*records, dump(STATE, state)]

    def committed(self, position: int) -> None:
        """Kafka has all that `prepare` gave, and the changelog now ends at `position`."""
        self.position = position
        if self._status == "uncommitted" and not self._touched:
            self._status = "committed"

    def _note_uncommitted(self) -> None:
        if self._status == "committed":
            self._status = "uncommitted"

    def _touch(self, name: str) -> Stream:
        self._note_uncommitted()
        return self._touched.setdefault(name, self.streams[name])

    def _open(self, name: str, first: int) -> Stream:
        settings = self._settings
        stream = Stream(name, Miner(settings.query, budget=settings.budget, **self._options), first)
        if old := self.streams.get(name):
            stream.figures = old.figures
        self.streams[name] = stream
        return stream

    def _tally(self, stream: Stream) -> None:
        """Bring `totals` up to date with a stream that has changed."""
        figures = stream.measure()
        self.totals = Figures._make(map(add, self.totals, map(sub, figures, stream.figures)))
        stream.figures = figures

    def read(self, records: Iterable[Record]) -> None:
        """Compacts the records as they come, so that only the live chunks are ever counted."""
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

        Call it only near the end of the partition: before that, the records need not add up.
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
        if is_new_window:
            self._note_uncommitted()  # its streams are cut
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
            stream = self._open(name, goal.first)
        if stream.state.next > goal.next:
            raise Damaged(f"the state of stream {name!r} has gone back in time")
        is_done = False
        while not is_done:
            is_done = stream.restore(goal, self._records)
            self._tally(stream)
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
    return to_datetime(goal.edge).isoformat()
