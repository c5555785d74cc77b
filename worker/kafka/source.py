"""A shard's input: where it starts, what comes next, and whether any was lost on the way."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import OffsetSpec

from miner.batch import Batch
from miner.common.times import parse_zone, to_time
from worker.errors import Failure
from worker.kafka.backfill import Backfill
from worker.kafka.clients import Clients
from worker.kafka.fetcher import Fetcher, FetchLimits
from worker.kafka.merge import PartitionMerge
from worker.kafka.messages import Messages
from worker.kafka.reader import Reader
from worker.kafka.replays import Replays
from worker.kafka.topics import Cluster, Topic
from worker.settings import Settings
from worker.state.records import ShardState, Stale

log = logging.getLogger("worker")

_NONE = Messages.of([])
_LOOK_SECONDS = 1.0  # between looks at the partitions' ends, while behind
_STALL_SECONDS = 10.0  # to wait for a partition whose backlog does not come, as when its broker is down


def start_offsets(cluster: Cluster, settings: Settings, partitions: Collection[int]) -> dict[int, int]:
    """Where `--start` puts a new group."""
    zone = parse_zone(settings.layout.timezone)
    return offsets_at(cluster, settings.topics.input_topic, partitions, settings.start, zone)


def offsets_at(
    cluster: Cluster, topic: str, partitions: Collection[int], start: str, zone: tzinfo
) -> dict[int, int]:
    if start == "earliest":
        return cluster.starts(topic, partitions)
    ends = cluster.ends(topic, partitions)
    if start == "latest":
        return ends
    moment = datetime.fromisoformat(start)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    found = cluster.offsets(topic, partitions, OffsetSpec.for_timestamp(max(0, to_time(moment))))
    return {partition: offset if offset >= 0 else ends[partition] for partition, offset in found.items()}


def require_gap_accepted(settings: Settings, gap: str) -> None:
    """Go on past lost input only if the operator has said so."""
    if not settings.accept_gap:
        raise Failure(f"there is a gap in the input: {gap}. To go on without it, add --accept-gap")
    log.warning(f"going on past a gap in the input: {gap}")


class ShardInput:
    """`take` gives the same messages until `advance`, so a batch that could not be counted comes again."""

    def __init__(
        self,
        clients: Clients,
        cluster: Cluster,
        settings: Settings,
        state: ShardState,
        shard: int,
        bounds: FetchLimits,
        look_up: Callable[[], Topic],
        backfill: Backfill | None = None,
    ) -> None:
        self._cluster, self._settings, self._topic = cluster, settings, settings.topics.input_topic
        self.clients, self._id, self._bounds, self._look_up = clients, state.input_id, bounds, look_up
        self.is_behind = False
        self._ends: dict[int, int] = {}
        self._ends_at, self._waited = 0.0, 0.0
        self._stalled: dict[int, int] = {}  # the partitions that are not waited for, and where they stood
        self.offsets = self._existing(state.positions)  # the next to count in each partition
        self._front, self._merge = _NONE, PartitionMerge()
        self._fetcher = Fetcher(clients, settings.topics, self.offsets, bounds)
        self._stored, self._backfill = state.progress, backfill
        self._replays = Replays(clients, cluster, settings, shard, state.epoch, state.progress.get("replays"))
        self._replays.look()

    @property
    def reader(self) -> Reader:
        return self._fetcher.reader

    @property
    def progress(self) -> dict[str, Any]:
        """How far it has got outside the input topic. Each commit stores this beside `offsets`."""
        latest = {"replays": self._replays.progress, "history": self._backfill and self._backfill.progress}
        return self._stored | {name: progress for name, progress in latest.items() if progress}

    @property
    def history_share(self) -> float:
        return self._backfill.progress["share"] if self._backfill else 1

    def has_reached(self, ends: Mapping[int, int]) -> bool:
        """Whether the input up to `ends` is counted, and all that was replayed."""
        is_replaying = self._replays.are_waiting or (self._front.are_replayed and len(self._front) > 0)
        if is_replaying or (self._backfill and not self._backfill.progress["done"]):
            return False
        return all(self.offsets.get(partition, 0) >= end for partition, end in ends.items())

    def take_history(self) -> Batch | None:
        """The next orders of `--history`. The topic must wait until there are none."""
        batch = self._backfill.take() if self._backfill else None
        self.is_behind |= batch is not None
        return batch

    def advance_history(self) -> None:
        assert self._backfill
        self._backfill.advance()

    def take(self, most: int, wait: float) -> Messages:
        if not len(self._front):
            is_replay = self._replays.are_waiting
            self._front = self._replays.fetch(self._bounds.batch) if is_replay else self._merged(most, wait)
            self.advance(0)  # past markers, if they were all that came
        return self._front[:most]

    def advance(self, count: int) -> None:
        counted, self._front = self._front[:count], self._front[count:]
        if not counted.are_replayed:
            self.offsets |= counted.after()
        if not len(self._front):
            if counted.are_replayed:
                self._replays.counted()
            self._front = _NONE
            self.offsets |= {
                p: at for p, at in self._fetcher.positions.items() if p not in self._merge.queues
            }

    def release(self) -> None:
        """Let go of all input that is fetched but not counted. It is fetched again when it is wanted."""
        self._fetcher.close()
        self._fetcher.positions, self._merge, self.is_behind = dict(self.offsets), PartitionMerge(), False
        self._front = self._front if self._front.are_replayed else _NONE

    def close(self) -> None:
        self._fetcher.close()
        self._replays.close()

    def _merged(self, most: int, wait: float) -> Messages:
        fetcher, merge, bounds, began = self._fetcher, self._merge, self._bounds, time.monotonic()
        while True:
            ready = sum(map(len, merge.ready(most, self._behind()).values()))
            left = began + wait - time.monotonic()
            if ready >= most or (ready and merge.size > bounds.queue):
                break
            stay_paused = fetcher.paused & merge.largest(bounds.queue // 4)
            fetcher.pause_only(
                stay_paused | (merge.largest(bounds.queue) if merge.size > bounds.queue else set())
            )
            merge.add(fetcher.fetch(most, max(left, 0)))
            if time.monotonic() >= began + wait:
                break
        backlog = fetcher.backlog() - len(self.offsets)  # each partition may end in a marker
        if (
            backlog > most // 10
            and len(self.offsets) > 1
            and time.monotonic() > self._ends_at + _LOOK_SECONDS
        ):
            with suppress(KafkaException):
                self._look_at_ends(self.offsets)
        taken = merge.take(most, bounds.batch, behind := self._behind())
        self._waited = self._waited + time.monotonic() - began if merge.queues and not len(taken) else 0
        if self._waited > _STALL_SECONDS:
            stalled = {p: fetcher.positions[p] for p in behind if len(merge.queues.get(p, _NONE)) < 2}
            log.warning(
                f"partitions {sorted(stalled)} of {self._topic} have unread messages, but delivered none for "
                f"{_STALL_SECONDS:.0f} s. The others go on meanwhile. Check those partitions' brokers"
            )
            self._stalled |= stalled
        self.is_behind = len(taken) >= most or bool(merge.queues) or backlog > len(taken)
        return taken

    def _behind(self) -> list[int]:
        """The partitions that have more to fetch, and that the others therefore wait for."""
        fetcher = self._fetcher
        return [
            partition
            for partition, offset in fetcher.positions.items()
            if offset < self._ends[partition]
            and len(fetcher.positions) > 1
            and partition not in fetcher.lost
            and self._stalled.get(partition) != offset
        ]

    def take_lost(self) -> list[int]:
        """The partitions that have run into a gap, once all that came before it is counted."""
        return [] if len(self._front) else sorted(self._fetcher.lost - self._merge.queues.keys())

    def skip_gaps(self, partitions: Collection[int]) -> None:
        for partition, offset in self._existing({p: self.offsets[p] for p in partitions}).items():
            if offset == self.offsets[partition]:
                require_gap_accepted(
                    self._settings, f"partition {partition} of {self._topic} was truncated before {offset}"
                )
            self.offsets[partition] = offset
            self._fetcher.move(partition, offset)

    def require_same_topic(self) -> None:
        """Raise unless the topic is still the recorded one. Take up added partitions, and new replays."""
        topic = self._look_up()
        if topic.id != self._id:
            raise Stale("the input topic has been created, or deleted and made again")
        partitions = 0 if self._settings.is_sharded else topic.partitions
        if added := self._existing({p: 0 for p in range(partitions) if p not in self.offsets}):
            log.info(f"{self._topic} now has {partitions} partitions")
            for partition, offset in added.items():
                self._fetcher.move(partition, offset)
            self.offsets |= added
        if not self._front.are_replayed:
            self._replays.look()

    def _look_at_ends(self, partitions: Collection[int]) -> dict[int, int]:
        if partitions:
            self._ends_at = time.monotonic()
            self._ends |= self._cluster.ends(self._topic, partitions)
        return self._ends

    def _existing(self, offsets: Mapping[int, int]) -> dict[int, int]:
        starts, ends = self._cluster.starts(self._topic, offsets), self._look_at_ends(offsets)
        for partition, offset in offsets.items():
            place, start, end = f"partition {partition} of {self._topic}", starts[partition], ends[partition]
            if offset < start:
                require_gap_accepted(
                    self._settings, f"offsets {offset} to {start - 1} of {place} were deleted unread"
                )
            elif offset > end:
                require_gap_accepted(
                    self._settings, f"{place} was read up to offset {offset}, but now ends at {end}"
                )
        return {p: min(max(offset, starts[p]), ends[p]) for p, offset in offsets.items()}
