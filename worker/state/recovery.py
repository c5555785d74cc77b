"""Counts what a changelog holds, and writes its log anew for another format or other windows."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from miner.common import times
from miner.ledger.update import Update
from miner.streams import Streams
from worker.settings import Settings
from worker.state import codec, format1, format2, items
from worker.state.basis import adopt
from worker.state.records import FORMAT, ShardState
from worker.state.stored import StoredShard
from worker.state.table import CHANGES, SET, SetName
from worker.state.views import merged_views

log = logging.getLogger("worker")

_MIGRATED_AT_ONCE = 50_000


def new_streams(settings: Settings, shards: int) -> Streams:
    merged = merged_views(settings, shards)
    views = [replace(view, total=view.total or view.name in merged) for view in settings.all_views]
    streams = Streams(views, settings.options, budget=settings.budget)
    if shards > 1:
        streams.datasets.has_all_streams = False
        streams.share_clock([], times.now())  # delete nothing until the other shards report their times
    return streams


def catch_up(stored: StoredShard, state: ShardState, streams: Streams) -> Iterator[None]:
    """Count what is new in `stored`, yielding after each short step."""
    _load_table(stored, streams)
    yield from _count(stored.log.take_updates(state), state.clock, streams)


def _count(updates: Iterable[Update], counts: Mapping[str, Any], streams: Streams) -> Iterator[None]:
    for update in updates:
        streams.restore(update)
        streams.resume(counts)  # at each step, or all that has left the windows would pile up
        yield
    streams.resume(counts)


def rewrite(
    stored: StoredShard, state: ShardState, streams: Streams, settings: Settings, shards: int
) -> Iterator[None]:
    """Count what the group held under its old windows, and make a new generation of the log from that."""
    old = new_streams(adopt(settings, state), shards)
    if state.generation and old.retention.includes(streams.retention):
        # Count straight into the shorter windows, since the old ones may not fit the memory.
        # Orders are numbered anew unless a count window has numbered them already.
        counts = {
            name: value
            for name, value in state.clock.items()
            if old.retention.has_counts or name != "accepted"
        }
        yield from _count(stored.log.decoded(codec.decode), counts, streams)
    else:
        if state.generation:
            yield from _count(stored.log.decoded(codec.decode), state.clock, old)
        else:
            yield from _migrate(stored, state, old)
        updates = list(old.export(with_places=streams.retention.has_counts))
        counts = old.stored()
        del old
        yield from _count(updates, counts, streams)
    _load_table(stored, streams)
    stored.log.start_over()
    for update in streams.export(with_places=streams.retention.has_counts):
        stored.log.append(update, streams.opened)
        yield
    stored.log.close_chunk()


def _load_table(stored: StoredShard, streams: Streams) -> None:
    changed, stored.changed = stored.changed, set()
    for key in changed:
        if key.startswith(SET):
            stored.sets.load(key)
    items.load(stored.table, changed, streams)


def _migrate(stored: StoredShard, state: ShardState, streams: Streams) -> Iterator[None]:
    """Count a log of format 1 or 2."""
    log.info(f"converting the changelog's {state.transactions:,} transactions to format {FORMAT}")
    parts, old_clock = list[format2.OldRows](), dict[str, Any](state.clock)
    if state.rules is None:
        stored.garbage = list(stored.old)
        for name, published, members, has_deleted, rows in format1.streams(stored.old, state):
            stored.sets[SetName("", name)] = published
            stored.table.put(SetName("", name).key(CHANGES), members or None)
            old_clock["has_forgotten"] = old_clock.get("has_forgotten") or has_deleted
            parts += rows
            yield
    else:
        for part in stored.log.decoded(format2.decode, format2.HEAD_BYTES):
            parts.append(part)
            yield
        if "history" not in state.progress:
            items.ascribe_levels_to_catalog(stored.table)
    if not parts:
        return
    whole, counts = format2.converted(parts, old_clock, streams.retention, bool(state.basis.get("lines")))
    del parts
    for update in _in_parts(whole):
        streams.restore(update)
        yield
    streams.resume(counts)
    if (time := old_clock.get("time")) and time["is_live"]:
        streams.advance(time["end"])
        streams.advance(times.now(), is_live=False)


def _in_parts(whole: Update) -> Iterator[Update]:
    for first in range(0, whole.size, _MIGRATED_AT_ONCE):
        yield whole.take(np.arange(first, min(first + _MIGRATED_AT_ONCE, whole.size)))
