"""A shard's streams, built from the records of its changelog partition."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any, Literal, NamedTuple, Self

import orjson

from miner.batch import Batch
from miner.catalog import Catalog, column_key
from miner.common import times
from miner.ledger.clock import Readings
from miner.ledger.update import Outcome
from miner.streams import Streams
from miner.view import DEFAULT_STREAM, TOTAL, View
from worker.settings import Settings
from worker.state import items, recovery
from worker.state.basis import adopt, basis, require_same_basis, rules
from worker.state.records import STATE, Damaged, Record, ShardState, Stale, load, spelled
from worker.state.stored import StoredShard
from worker.state.table import LACKING, SetName
from worker.state.views import (
    depends_on_log,
    describe_view,
    merged_views,
    publishes_alike,
    retention,
    spell_longest,
)

_MOST_UNPUBLISHED = 50  # streams that the state names; beyond that, all are published again


class ShardTotals(NamedTuple):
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

    @classmethod
    def of(cls, streams: Streams, stored: StoredShard) -> Self:
        size, work, sets = streams.size, streams.work, stored.sets
        return cls(
            *(size.transactions, size.items, size.entries, size.tracked_patterns),
            *(stored.log.size, sets.patterns.total(), sets.incomplete.total()),
            *(work.order_changes, work.restructures, work.restructure_seconds),
            *(work.refreshes, work.full_searches),
        )


class Replica:
    """A shard's state in memory. All changes to its streams go through here.

    A follower calls `read` and `restore`. A leader calls `begin`, makes changes, and then for each commit
    calls `prepare` and `committed`. A replica that has changes since its last commit is not `is_reusable`:
    whoever leads next must build a new one, which is why nothing is counted twice.

    With `follows`, as in a server, it can never lead, and takes the views from the changelog.
    """

    def __init__(self, settings: Settings, shards: int, follows: bool = False) -> None:
        self.state: ShardState | None = None
        self.totals = ShardTotals()
        self.position = 0  # the next changelog offset to read
        self._shards, self._follows = shards, follows
        self._status: Literal["committed", "uncommitted", "invalid"] = "committed"
        self._stored, self._is_rewritten = StoredShard(settings.tuning), False
        self.sets, self.table = self._stored.sets, self._stored.table
        self._use(settings)

    def _use(self, settings: Settings) -> None:
        self._settings, self.streams = settings, recovery.new_streams(settings, self._shards)
        self.views: dict[str, View] = {view.name: view for view in settings.all_views}
        self.merged = merged_views(settings, self._shards)
        self._has_streams = settings.keyed or bool(settings.layout.stream_field)
        self._has_count_window = (
            self.streams.retention.has_counts and not self.streams.retention.is_everything
        )
        self._stored.log.keeps_payloads = self._has_count_window and not self._follows

    @property
    def is_reusable(self) -> bool:
        """Whether memory holds just what the changelog does, up to `position`."""
        return self._status == "committed" and not self.table.has_unsaved

    @property
    def epoch(self) -> str:
        return self.state.epoch if self.state else ""

    @property
    def labels(self) -> Mapping[str, str]:
        return self.streams.labels

    @property
    def levels(self) -> list[str]:
        return list(self.streams.levels)

    @property
    def unsaved_bytes(self) -> int:
        return self._stored.log.unsaved_bytes

    @property
    def has_unsaved(self) -> bool:
        return self.unsaved_bytes > 0 or self.table.has_unsaved

    @property
    def needs_cleanup(self) -> bool:
        """Whether another commit would free some of the changelog."""
        return bool(self._stored.garbage or self._stored.log.garbage) or self._stored.log.trim_backlog > 0

    def names(self, view: str) -> list[str]:
        """The view's streams: those that hold orders, and those that have a set."""
        if view in self.merged:
            return [self.merged[view]]
        has_default = not (self._has_streams or self.views[view].total)
        names = [*self.streams.names(view), *self.sets.standing(view), *[DEFAULT_STREAM] * has_default]
        return list(dict.fromkeys(names))

    def version(self, view: str, stream: str) -> int:
        return self.sets[SetName(view, stream)].version

    def has(self, view: str, stream: str) -> bool:
        """Another thread may ask."""
        if view not in self.views:
            return False
        only = TOTAL if self.views[view].total else None if self._has_streams else DEFAULT_STREAM
        return (
            stream == only if only else stream in self.streams or self.sets[SetName(view, stream)].parts > 0
        )

    def warm(self, stop: Event, least_transactions: int) -> Iterator[Callable[[], object]]:
        """A refresh for each large stream's standing query."""
        for view in self.views if self.totals.transactions >= least_transactions else ():
            for stream in () if view in self.merged else self.streams.names(view):
                is_large = self.streams.transactions(view, stream) >= least_transactions
                if is_large and self.sets[SetName(view, stream)].complete:
                    yield partial(self.streams.patterns, view, stream, None, stop)

    def invalidate(self) -> None:
        self._status = "invalid"

    def read(self, records: Iterable[Record]) -> None:
        self._stored.read(records)

    def restore(self, claimed: bool) -> Iterator[None]:
        """Count the whole commits that have been read, yielding after each short step.

        Call it only near the end of the partition: before that, the records need not add up.
        After a claim nobody else writes, so anything missing is damage. Before, it may yet arrive.
        A worker converts a changelog in an older format, or with other windows, only after its claim.
        """
        stored = self._stored
        if claimed:
            stored.flush()
        if stored.state is None:
            if claimed and not stored.is_empty:
                raise Damaged("it has transactions but no state record")
            return
        if stored.is_restored and not claimed:
            return
        stored.is_restored, state = True, load(ShardState, STATE, stored.state)
        is_old = not state.generation
        is_format_1 = is_old and state.rules is None
        needs_rewrite = self._has_other_windows(state) or is_old
        if self.state and (is_old or state.generation != self.state.generation):
            raise Stale("the changelog has an older format" if is_old else "the changelog was rewritten")
        if needs_rewrite and not claimed and (is_format_1 or not self._follows):
            return
        if not is_format_1 and not self._is_whole(state, claimed):
            return
        self.state = state = _with_lacking(state, self.table.get(LACKING))
        if needs_rewrite:
            self._is_rewritten = True
            self._note_uncommitted()
            yield from self._measured(
                recovery.rewrite(stored, state, self.streams, self._settings, self._shards)
            )
        else:
            yield from self._measured(recovery.catch_up(stored, state, self.streams))

    def _has_other_windows(self, state: ShardState) -> bool:
        theirs = adopt(self._settings, state)
        if not self._follows:
            require_same_basis(state, self._settings, self._shards)
        elif self.state is None:
            self._use(theirs)
        kept, wanted = retention(theirs), retention(self._settings)
        needs_rewrite = not (kept.includes(wanted) and wanted.includes(kept))
        if self.state and (needs_rewrite or (self._follows and theirs != self._settings)):
            raise Stale("the leader runs with other views or windows")
        return needs_rewrite

    def _is_whole(self, state: ShardState, claimed: bool) -> bool:
        try:
            self._stored.require_whole(state)
        except Damaged as damage:
            if claimed and self.state:  # perhaps it fell so far behind that it missed a deletion
                raise Stale(
                    "this worker fell behind, and Kafka has compacted records that it had not read"
                ) from damage
            if claimed:
                raise
            return False
        return True

    def _measured(self, steps: Iterator[None]) -> Iterator[None]:
        for _ in steps:
            self._measure()
            yield
        self._measure()

    def _measure(self) -> None:
        self.totals = ShardTotals.of(self.streams, self._stored)

    def rewritten_log(self) -> Iterator[list[Record]]:
        """The chunks of a log that was written anew, in parts that each fit a Kafka transaction."""
        while records := self._stored.log.save(self._settings.tuning.rewrite_bytes):
            yield records

    def begin(self, state: ShardState, outputs: Mapping[str, Mapping[str, Any]], topics: list[str]) -> None:
        """Start to lead. `outputs` has each view's `topic`, and all else that its messages depend on.

        The sets of a view are published again only if something has changed that they depend on.
        """
        settings, unpublished = self._settings, dict(state.unpublished)
        self._note_uncommitted()
        self.streams.take_changed()
        self._stored.discard_old()
        self._items = items.StoredItems(self.table, self.streams)
        views = {name: describe_view(view) | dict(outputs[name]) for name, view in self.views.items()}
        for name, view in self.views.items() if self.state else ():
            has_changed = not publishes_alike(views[name], state.views.get(name, {}))
            if has_changed or (self._is_rewritten and depends_on_log(view)):
                unpublished[name] = None
        self.state = replace(
            state,
            rules=rules(settings),
            window=spell_longest(settings),
            views=views,
            outputs=topics,
            basis=basis(settings, self._shards),
            compare=settings.options.compare,
            unpublished={name: streams for name, streams in unpublished.items() if name in views},
        )

    def accept(self, batch: Batch) -> Outcome:
        self._note_uncommitted()
        outcome = self.streams.accept(replace(batch, labels=None, levels=None))
        self._stored.log.append(outcome.update, self.streams.opened)
        if batch.labels or batch.levels:
            levels = {column_key(name): values for name, values in (batch.levels or {}).items()}
            self._items.take({items.LABEL: batch.labels or {}, **levels})
        return outcome

    def note_rejected(self, count: int) -> None:
        """The next commit writes so many more messages to the rejected topic."""
        if count and self.state:
            self._note_uncommitted()
            self.state = replace(self.state, rejected=self.state.rejected + count, rejected_at=times.now())

    def advance(self, now_ms: int, is_live: bool) -> None:
        if self.streams.advance(now_ms, is_live):
            self._note_uncommitted()

    def share_clock(self, readings: Readings) -> None:
        """Move the windows to where the orders of all shards together put them."""
        self._note_uncommitted()
        self.streams.share_clock(readings, times.now())

    def describe(self, catalog: Catalog) -> bool:
        """Take its labels and further columns in place of the last catalog's. Says if a label changed."""
        return self._items.take_catalog({items.LABEL: catalog.labels, **catalog.levels})

    def prepare(
        self, offsets: Mapping[int, int], progress: dict[str, Any], unpublished: Mapping[str, Collection[str]]
    ) -> list[Record]:
        """The records of a commit: what has changed, and then the state."""
        state, log, streams = self.state, self._stored.log, self.streams
        assert state is not None, "`begin` comes first"
        self._note_uncommitted()
        log.close_chunk()
        if self._has_count_window:
            log.trim(streams.needs, streams.trimmed)
        elif not streams.retention.is_everything:
            log.expire(streams.needs)
        self._measure()
        history = dict(progress.get("history") or {})
        self.table.put(LACKING, orjson.dumps(lacking) if (lacking := history.pop("lacking", None)) else None)
        self.state = replace(
            self._stored.describe(state),
            offsets=spelled(offsets),
            progress=progress,
            unpublished={
                view: list(names) if len(names) <= _MOST_UNPUBLISHED else None
                for view, names in unpublished.items()
            },
            clock=streams.stored(),
            streams=len(streams),
            levels=self.levels,
            transactions=self.totals.transactions,
            written_at=times.now(),
        )
        return self._stored.save(
            replace(self.state, progress=progress | ({"history": history} if history else {}))
        )

    def committed(self, position: int) -> None:
        """Kafka has all that `prepare` gave, and the changelog now ends at `position`."""
        self.position = position
        if self._status == "uncommitted":
            self._status = "committed"

    def _note_uncommitted(self) -> None:
        if self._status == "committed":
            self._status = "uncommitted"


def _with_lacking(state: ShardState, lacking: bytes | None) -> ShardState:
    """The items of --history that lack a cost are stored apart, since they may be too many for one record."""
    if not lacking:
        return state
    history = state.progress["history"] | {"lacking": orjson.loads(lacking)}
    return replace(state, progress=state.progress | {"history": history})
