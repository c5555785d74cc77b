"""Writes a shard's commits to the changelog, and reads them back."""

import secrets
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from itertools import chain
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, TopicPartition
from xxhash import xxh3_64_hexdigest

from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import TIMEOUT, Cluster
from worker.kafka.writer import Outgoing, Writer
from worker.settings import Topics
from worker.state.records import CLAIM, STATE, Damaged, Record, ShardState, Stale, load
from worker.state.replica import Replica

# The metadata of a committed offset: the offset up to which all sets are published.
_PUBLISHED_PREFIX = "iihum published="

# A fetch that is waiting can sit out its whole time although a claim has been committed.
_TUNING = {
    "fetch.wait.max.ms": 25,
    "max.partition.fetch.bytes": 8 * 2**20,
    "queued.max.messages.kbytes": 32_768,
}
_NO_ID = secrets.token_hex()  # stands in where topics have no ids


class Committer:
    def __init__(self, writer: Writer, topics: Topics, shard: int, replica: Replica, group: Any) -> None:
        self._writer, self._topics, self._shard, self._group = writer, topics, shard, group
        self._replica = replica
        self.published: Mapping[int, int] = {}  # the offsets up to which all sets are
        self.offsets: Mapping[int, int] = replica.state.positions if replica.state else {}  # as committed
        self.progress: dict[str, Any] = replica.state.progress if replica.state else {}

    def commit_rewritten_log(self) -> None:
        """What a change of format or window rewrites, in as many Kafka transactions as it takes."""
        for records in self._replica.rewritten_log():
            self._writer.commit(self._changelog(records))

    def commit(
        self,
        messages: Iterable[Outgoing],
        offsets: Mapping[int, int],
        progress: dict[str, Any],
        unpublished: Mapping[str, Collection[str]],
    ) -> None:
        """`unpublished` has the streams of each view whose sets do not hold all this input."""
        replica, topics = self._replica, self._topics

        # 1. What has changed since the last commit.
        changelog = self._changelog(replica.prepare(offsets, progress, unpublished))

        # 2. The group's offsets are for tools that show lag, and show if the changelog has lost its end.
        self.published = self.published if unpublished else offsets
        places = [
            TopicPartition(
                topics.input_topic, number, offset, f"{_PUBLISHED_PREFIX}{self.published.get(number, -1)}"
            )
            for number, offset in offsets.items()
        ]

        # 3. All or nothing. If this raises, the replica stays uncommitted and is never used again.
        ends = self._writer.commit(chain(changelog, messages), places, self._group)
        replica.committed(ends[topics.changelog])
        self.offsets, self.progress = offsets, deepcopy(progress)

    def _changelog(self, records: list[Record]) -> Iterable[Outgoing]:
        return (Outgoing(self._topics.changelog, *record, self._shard) for record in records)


def _committed(consumer: Consumer, topics: Topics, partitions: Collection[int]) -> list[TopicPartition]:
    places = [TopicPartition(topics.input_topic, partition) for partition in partitions]
    places = places and consumer.committed(places, TIMEOUT)
    for place in places:
        if place.error:
            raise KafkaException(place.error)
    return [place for place in places if place.offset >= 0]


def published_offsets(consumer: Consumer, topics: Topics, partitions: Collection[int]) -> dict[int, int]:
    """How far the group's leaders have published."""
    marked = [
        place
        for place in _committed(consumer, topics, partitions)
        if (place.metadata or "").startswith(_PUBLISHED_PREFIX)
    ]
    return {place.partition: int((place.metadata or "").removeprefix(_PUBLISHED_PREFIX)) for place in marked}


def require_whole(
    consumer: Consumer, topics: Topics, partitions: Collection[int], state: ShardState | None
) -> None:
    """Refuse a changelog that is behind the group's offsets."""
    for place in _committed(consumer, topics, partitions):
        read = (
            f"group {topics.group} has read partition {place.partition} of {place.topic} up to {place.offset}"
        )
        if state is None:
            raise Damaged(f"its state is missing, though {read}")
        if (place.metadata or "").startswith(_PUBLISHED_PREFIX) and place.offset > state.positions.get(
            place.partition, 0
        ):
            raise Damaged(
                f"its end is missing: {read}, and it stops at {state.positions.get(place.partition, 0)}"
            )


def epoch_of(changelog_id: str | None) -> str:
    """Every shard arrives at the same."""
    return xxh3_64_hexdigest((changelog_id or _NO_ID).encode())[:8]


class Follower(Reader):
    """Feeds one partition to a replica, from where that has got to."""

    def __init__(self, clients: Clients, topics: Topics, shard: int, replica: Replica) -> None:
        start = replica.position or OFFSET_BEGINNING
        super().__init__(clients, topics.group, topics.changelog, {shard: start}, _TUNING)
        self._shard, self._replica = shard, replica
        self._first_end = -1
        self.is_near_end = False
        self.last_claim = -1  # its offset

    @property
    def lag(self) -> int:
        return max(0, self.last_known_end(self._shard) - self._replica.position)

    def follow(self, wait: float) -> None:
        replica = self._replica
        messages, ends, lost = self.fetch(10_000, wait)
        if lost:
            raise Stale(f"offset {replica.position} of the changelog is gone")
        keys = [key or b"" for key in map(Message.key, messages)]
        replica.read(zip(keys, map(Message.value, messages), strict=True))
        if CLAIM in keys:
            self.last_claim = max(m.offset() for m, key in zip(messages, keys, strict=True) if key == CLAIM)
        replica.position = max(replica.position, *ends.values(), messages[-1].offset() + 1 if messages else 0)
        if self._first_end < 0:
            self._first_end = self.last_known_end(self._shard)
        # Under a busy leader, the end itself may never be reported.
        self.is_near_end |= bool(ends) or 0 <= self._first_end <= replica.position


def last_record(
    clients: Clients, cluster: Cluster, topics: Topics, shard: int, end: int, key: bytes
) -> bytes | None:
    """The value that `key` has at offset `end`."""
    with Reader(clients, topics.group, topics.changelog, {}, _TUNING) as reader:
        return _last_value(reader, shard, cluster.starts(topics.changelog, [shard])[shard], end, key)


def _last_value(reader: Reader, shard: int, start: int, end: int, key: bytes) -> bytes | None:
    values = reader.backwards(shard, start, end, lambda message: message.key() == key and message.value())
    return next(filter(None, values), None)


def stored_states(clients: Clients, cluster: Cluster, topics: Topics) -> dict[int, ShardState]:
    """The latest committed state of each shard that has one."""
    changelog, states = cluster.describe(topics.changelog), {}
    ends = cluster.ends(topics.changelog, range(changelog.partitions if changelog else 0))
    if not any(ends.values()):
        return {}
    with Reader(clients, topics.group, topics.changelog, {}, _TUNING) as reader:
        for shard, start in sorted(cluster.starts(topics.changelog, ends).items()):
            if value := _last_value(reader, shard, start, ends[shard], STATE):
                states[shard] = load(ShardState, STATE, value)
    return states


def shard_states(clients: Clients, cluster: Cluster, topics: Topics) -> dict[int, ShardState]:
    """For a command that needs the group to have run."""
    if not (states := stored_states(clients, cluster, topics)):
        raise Failure(f"group {topics.group} has no state in {topics.changelog}; check --group and --brokers")
    return states
