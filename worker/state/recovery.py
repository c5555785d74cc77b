"""Counts what a changelog holds, and brings it to this format and these windows on the way."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from miner.streams import Streams
from worker.settings import Settings
from worker.state import format1, items
from worker.state.basis import adopt
from worker.state.records import ShardState
from worker.state.sets import SetName
from worker.state.stored import Stored
from worker.state.table import CHANGES, ITEMS, SET
from worker.state.views import merged_views, retention

log = logging.getLogger("worker")


def new_streams(settings: Settings, shards: int) -> Streams:
    merged = merged_views(settings, shards)
    views = [replace(view, total=view.total or view.name in merged) for view in settings.all_views]
    return Streams(views, settings.options, budget=settings.budget)


def catch_up(stored: Stored, state: ShardState, streams: Streams) -> Iterator[None]:
    """Count what is new in `stored`, yielding after each short step."""
    changed, stored.changed = stored.changed, set()
    for key in changed:
        if key.startswith(SET):
            stored.sets.load(key)
    if columns := items.stored(stored.table, [key for key in changed if key.startswith(ITEMS)]):
        streams.describe(columns.pop(items.LABEL, None), columns)
    for update in stored.log.take_updates(state):
        streams.restore(update)
        streams.clock = state.clock  # at each step, or all that a shorter window drops would pile up
        yield
    streams.clock = state.clock


def cut(stored: Stored, state: ShardState, settings: Settings, shards: int) -> Iterator[None]:
    """Take out of the log what has left the old windows, or longer ones would bring back a part of it."""
    old = adopt(settings, state)
    if not state.chunks or retention(old).covers(retention(settings)):
        return
    streams = new_streams(old, shards)
    for update in stored.log.updates():
        streams.restore(update)
        streams.clock = state.clock
        yield
    yield from stored.log.cut(streams.trimmed)
    log.warning(f"the window was {state.window}, and what had left it does not come back")


def migrate(stored: Stored, state: ShardState, streams: Streams) -> Iterator[None]:
    """Count a changelog of format 1, and write its log and table anew.

    Its own records stay until a state of format 2 is committed, so this can be begun any number of times.
    """
    log.info(f"moving {state.transactions:,} transactions from format 1 to format 2")
    stored.log.disown()
    stored.garbage = list(stored.old)
    for name, published, members, updates in format1.streams(stored.old, state):
        stored.sets[SetName("", name)] = published
        stored.table.put(SetName("", name).key(CHANGES), members or None)
        for update in updates:
            streams.restore(update)  # first, since it numbers the rows across streams
            stored.log.append(update)
            yield
    stored.log.close_chunk()
    streams.settle()
