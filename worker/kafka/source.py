"""A shard's input: where it starts, what comes next, and whether any was lost on the way."""

import logging
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any

from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec

from miner.clock import to_time
from miner.formats.layout import parse_zone
from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster, Topic
from worker.settings import Settings
from worker.state.records import ShardState
from worker.state.replica import Stale

log = logging.getLogger("worker")

_PREFETCH_KB = 65_536  # for the whole worker


def start_offsets(cluster: Cluster, settings: Settings, partitions: Collection[int]) -> dict[int, int]:
    """Where `--start` puts a new group."""
    topic = settings.topics.input_topic
    if settings.start == "earliest":
        return cluster.starts(topic, partitions)
    ends = cluster.ends(topic, partitions)
    if settings.start == "latest":
        return ends
    start = datetime.fromisoformat(settings.start)
    start = start if start.tzinfo else start.replace(tzinfo=parse_zone(settings.layout.timezone))
    found = cluster.offsets(topic, partitions, OffsetSpec.for_timestamp(max(0, to_time(start))))
    return {partition: offset if offset >= 0 else ends[partition] for partition, offset in found.items()}


def pass_gap(settings: Settings, gap: str) -> None:
    """Go on past lost input only if the operator has said so."""
    if not settings.accept_gap:
        raise Failure(f"there is a gap in the input: {gap}. To go on without it, add --accept-gap")
    log.warning(f"going on past a gap in the input: {gap}")


class Source:
    """Messages stay at the front until `advance`, so a batch that could not be counted comes again."""

    def __init__(
        self,
        clients: Clients,
        cluster: Cluster,
        settings: Settings,
        state: ShardState,
        shards: int,
        look_up: Callable[[], Topic],
    ) -> None:
        self._cluster, self._settings, self._topic = cluster, settings, settings.topics.input_topic
        self.clients, self._id, self._look_up = clients, state.input_id, look_up
        self.offsets = self._existing(state.positions)  # the next to count in each partition
        self.is_behind = False
        self._front: list[Any] = []
        self._ends: dict[int, int] = {}
        self._lost: list[int] = []
        tuning = {"queued.max.messages.kbytes": max(4096, _PREFETCH_KB // shards)}
        self.reader = Reader(clients, settings.topics.group, self._topic, self.offsets, tuning)

    def peek(self, most: int, wait: float) -> list[Any]:
        if not self._front:
            self._front, self._ends, self._lost = self.reader.fetch(most, wait)
            self.advance(0)  # past markers, if they were all that came
            coming = self.offsets | _after(self._front)
            backlog = sum(max(0, self.reader.last_known_end(p) - offset) for p, offset in coming.items())
            self.is_behind = len(self._front) >= most or backlog > len(self._front) + len(coming)
        return self._front[:most]

    def advance(self, count: int) -> None:
        self.offsets |= _after(self._front[:count])
        del self._front[:count]
        if not self._front:
            self.offsets |= {p: end for p, end in self._ends.items() if end > self.offsets[p]}

    def take_lost(self) -> list[int]:
        """The partitions that have run into a gap, once all that came before it is counted."""
        lost, self._lost = ([], self._lost) if self._front else (self._lost, [])
        return lost

    def skip_gaps(self, partitions: Collection[int]) -> None:
        for partition, offset in self._existing({p: self.offsets[p] for p in partitions}).items():
            if offset == self.offsets[partition]:
                pass_gap(
                    self._settings, f"partition {partition} of {self._topic} was cut back before {offset}"
                )
            self.offsets[partition] = offset
            self.reader.move(partition, offset)

    def require_same_topic(self) -> None:
        """Raise unless the topic is still the recorded one, and read any partitions that were added."""
        topic = self._look_up()
        if topic.id != self._id:
            raise Stale("the input topic was made again")
        partitions = 0 if self._settings.keyed else topic.partitions
        if added := self._existing({p: 0 for p in range(partitions) if p not in self.offsets}):
            log.info(f"{self._topic} now has {partitions} partitions")
            self.reader.add(added)
            self.offsets |= added

    def _existing(self, offsets: Mapping[int, int]) -> dict[int, int]:
        starts, ends = self._cluster.starts(self._topic, offsets), self._cluster.ends(self._topic, offsets)
        for partition, offset in offsets.items():
            place, start, end = f"partition {partition} of {self._topic}", starts[partition], ends[partition]
            if offset < start:
                pass_gap(self._settings, f"offsets {offset} to {start - 1} of {place} were deleted unread")
            elif offset > end:
                pass_gap(self._settings, f"{place} was read up to offset {offset}, but now ends at {end}")
        return {p: min(max(offset, starts[p]), ends[p]) for p, offset in offsets.items()}


def _after(messages: list[Any]) -> dict[Any, int]:
    last = dict(zip(map(Message.partition, messages), messages, strict=True))
    return {partition: message.offset() + 1 for partition, message in last.items()}
