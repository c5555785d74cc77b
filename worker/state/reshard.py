"""Redistributes the orders of a group's shards over another number of shards."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import orjson

from miner.common.rows import drop_unused
from miner.ledger.clock import DAY
from miner.ledger.update import HAS_ENTRIES, PLACED, Update
from miner.native.arrays import Int64Array
from worker.errors import Failure
from worker.settings import Settings, Tuning
from worker.state import items
from worker.state.records import Record, ShardState
from worker.state.replica import Replica
from worker.state.stored import StoredShard
from worker.state.table import CURRENCY, EARNINGS, HELD, LACKING, RETURNS, StateTable

_MERGED_COUNTS = {"has_adds": max, "deleted_from": min, "deleted_through": max}
_MERGED_TIMES = {"now": max, "present": max, "settled": min}


class _NewShard:
    """Its log is written as the orders come, so that only one old shard is in memory at a time."""

    def __init__(self) -> None:
        self.stored, self.streams = StoredShard(Tuning()), set[str]()
        self._opened = self._placed = self._sales = 0

    def add(self, update: Update) -> list[Record]:
        orders = update.orders
        streams, orders["stream"] = drop_unused(update.streams, orders["stream"])
        places = self._placed + np.cumsum(orders["state"] & PLACED != 0)
        if "overall" in orders:  # places within a stream stay as they are
            orders["overall"] = places
        self.streams.update(streams)
        self._opened, self._placed = self._opened + update.size, int(places[-1])
        self._sales += int(np.count_nonzero(orders["state"] & HAS_ENTRIES))
        self.stored.log.append(update._replace(streams=streams), self._opened)
        self.stored.log.close_chunk()
        return self.stored.log.save()

    def finish(self, state: ShardState) -> list[Record]:
        clock = state.clock | {"opened": self._opened, "accepted": self._placed}
        return self.stored.save(
            replace(
                self.stored.describe(state), clock=clock, streams=len(self.streams), transactions=self._sales
            )
        )


def reshard(
    old: dict[int, ShardState],
    records_of: Callable[[int], Iterable[Record]],
    shards: int,
    place: Callable[[int, Update], Int64Array],
    is_same_input: bool,
) -> Iterator[tuple[int, Record]]:
    """Each new shard's records. `place` takes an old shard and some of its orders, and gives their shards.

    Nothing is kept of the published sets, since the new shards publish them all again. `is_same_input` says
    whether the group goes on at the old offsets.
    """
    new, held, clocks, lacking = [_NewShard() for _ in range(shards)], count(), [], set()
    first_day = 2**62
    for number, state in old.items():
        replica = Replica(Settings(), state.basis["shards"], follows=True)
        replica.read(records_of(number))
        for _ in replica.restore(claimed=True):
            pass
        streams, table = replica.streams, replica.table
        updates = streams.export(with_places=streams.retention.has_counts)
        for update in updates if is_same_input else map(_with_old_positions, updates):
            first_day = min(first_day, int(update.orders["time"].min()) // DAY)
            owners = place(number, update)
            for shard in np.unique(owners).tolist():
                for record in new[shard].add(update.take(np.flatnonzero(owners == shard))):
                    yield shard, record
        clocks.append(streams.stored())
        lacking.add(table.get(LACKING))
        for key in table.keys(HELD):  # a leader forwards those that belong elsewhere
            new[number % shards].stored.table.put(b"%s%d" % (HELD, next(held)), table.get(key))
        # Under --spread, orders with returns stay together. A key's stream may have gone to any shard.
        for target in new if state.basis["keyed"] else [new[number % shards]]:
            _copy_returns(table, target.stored.table)
        _require_same_currencies(table, new[0].stored.table)
        for target in new:
            items.copy(table, target.stored.table)
            for key in table.keys(CURRENCY) + table.keys(EARNINGS) + table.keys(LACKING):
                target.stored.table.put(key, table.get(key))

    first = old[min(old)]
    histories = [state.progress["history"] for state in old.values() if "history" in state.progress]
    if is_reading_history(old) or (len(lacking) > 1 and any(history.get("waiting") for history in histories)):
        raise Failure(
            "the backup was made while --history was being counted, so it cannot be restored onto another "
            "number of shards. Run `iihum reset` for this group, and start its workers with the same "
            "--history. They then count those files again, and what the input topic still holds"
        )
    for shard, target in enumerate(new):
        clock = _clock(clocks, first_day if shard == 0 else None, shards)
        state = replace(
            first,
            progress=first.progress | ({"history": _history(histories, shard)} if histories else {}),
            clock=clock | {"truncated_at": clocks[0]["truncated_at"] if is_same_input else 0},
            unpublished={},
            rejected=sum(one.rejected for one in old.values()) if shard == 0 else 0,
            rejected_at=max(one.rejected_at for one in old.values()),
        )
        for record in target.finish(state):
            yield shard, record


def is_reading_history(states: dict[int, ShardState]) -> bool:
    return not all(state.progress.get("history", {"done": True})["done"] for state in states.values())


def _with_old_positions(update: Update) -> Update:
    """The offsets begin again, so a forwarded edit with a lower one would be taken for an older edit.

    A negative position is in no partition of the new input, so the messages' timestamps decide instead.
    """
    orders, lines = dict(update.orders), dict(update.lines)
    for columns in orders, lines:
        for name in columns.keys() & {"position", "first_position"}:
            columns[name] = -np.abs(columns[name])
    return update._replace(orders=orders, lines=lines)


def _require_same_currencies(one: StateTable, other: StateTable) -> None:
    """Shards with a total in two currencies publish no total. Once their orders were mixed, they would."""
    for key in one.keys(CURRENCY):
        if len(codes := {code.decode() for code in (one.get(key), other.get(key)) if code}) > 1:
            raise Failure(
                f"the backup's shards have orders in {' and '.join(sorted(codes))}, which cannot be added "
                "up, so they cannot move to other shards. Start a new group with --currency"
            )


def _copy_returns(source: StateTable, target: StateTable) -> None:
    """Each order has a list of its returns and cancels. Orders of different streams may share an id."""
    for key in source.keys(RETURNS):
        entries = [entry for table in (target, source) for entry in orjson.loads(table.get(key) or b"[]")]
        target.put(key, orjson.dumps(entries))


def _history(histories: Sequence[dict[str, Any]], shard: int) -> dict[str, Any]:
    """Where orders wait for a cost, every shard reads the files once more, and finds which are its own."""
    waits = any(history.get("waiting") for history in histories)
    left_out = sum(history.get("left_out", 0) for history in histories) if shard == 0 else 0
    return histories[0] | {"left_out": left_out, "waiting": {}, "is_resharded": waits}


def _clock(old: Sequence[dict[str, Any]], first_day: int | None, shards: int) -> dict[str, Any]:
    """The counters and the clock of a new shard.

    The clock counts deleted orders by day, and the shards add those counts up. So only the shard that is
    given `first_day` keeps them, for the days before the oldest order that is still stored.
    """
    merged = {name: pick(one[name] for one in old) for name, pick in _MERGED_COUNTS.items()}
    if "clock" not in old[0]:
        return merged
    spans, orders = dict[int, tuple[int, int]](), Counter[int]()
    for first, last, number in (day for one in old for day in one["clock"]["days"]):
        if first_day is not None and (day := first // DAY) < first_day:
            known = spans.get(day, (first, last))
            spans[day] = min(known[0], first), max(known[1], last)
            orders[day] += number
    clock = {name: pick(one["clock"][name] for one in old) for name, pick in _MERGED_TIMES.items()}
    clock |= {
        "days": [[*spans[day], orders[day]] for day in sorted(spans)],
        "shared": [] if shards > 1 else None,
    }
    return merged | {"clock": clock}
