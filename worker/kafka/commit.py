"""A shard's commit: changelog, output and input offsets, in one Kafka transaction."""

from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from itertools import chain
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from worker.kafka.topics import TIMEOUT
from worker.kafka.writer import Outgoing, Writer
from worker.settings import Topics
from worker.state.records import Damaged, Record, ShardState
from worker.state.replica import Replica

# The metadata of a committed offset: the offset up to which all sets are published.
_MARK = "iihum published="


class Committer:
    def __init__(self, writer: Writer, topics: Topics, shard: int, replica: Replica, group: Any) -> None:
        self._writer, self._topics, self._shard, self._group = writer, topics, shard, group
        self._replica = replica
        self.published: Mapping[int, int] = {}  # the offsets up to which all sets are
        self.offsets: Mapping[int, int] = replica.state.positions if replica.state else {}  # as committed
        self.progress: dict[str, Any] = replica.state.progress if replica.state else {}

    def commit_groundwork(self) -> None:
        """What a change of format or window rewrites, in as many Kafka transactions as it takes."""
        for records in self._replica.groundwork():
            self._writer.commit(self._changelog(records))

    def commit(
        self,
        messages: Iterable[Outgoing],
        offsets: Mapping[int, int],
        progress: dict[str, Any],
        owed: Mapping[str, Collection[str]],
    ) -> None:
        """`owed` has the streams of each view whose sets do not hold all this input."""
        replica, topics = self._replica, self._topics

        # 1. What has changed since the last commit.
        changelog = self._changelog(replica.prepare(offsets, progress, owed))

        # 2. The group's offsets are for tools that show lag, and a witness that the changelog is whole.
        self.published = self.published if owed else offsets
        places = [
            TopicPartition(topics.input_topic, number, offset, f"{_MARK}{self.published.get(number, -1)}")
            for number, offset in offsets.items()
        ]

        # 3. All or nothing. If this raises, the replica stays uncommitted and is never used again.
        ends = self._writer.commit(chain(changelog, messages), places, self._group)
        replica.committed(ends[topics.changelog])
        self.offsets, self.progress = offsets, deepcopy(progress)

    def _changelog(self, records: list[Record]) -> Iterable[Outgoing]:
        return (Outgoing(self._topics.changelog, *record, self._shard) for record in records)


def _committed(consumer: Consumer, topics: Topics, partitions: Collection[int]) -> list[TopicPartition]:
    places = consumer.committed([TopicPartition(topics.input_topic, p) for p in partitions], TIMEOUT)
    for place in places:
        if place.error:
            raise KafkaException(place.error)
    return [place for place in places if place.offset >= 0]


def published_offsets(consumer: Consumer, topics: Topics, partitions: Collection[int]) -> dict[int, int]:
    """How far the group's leaders have published."""
    marked = [
        place
        for place in _committed(consumer, topics, partitions)
        if (place.metadata or "").startswith(_MARK)
    ]
    return {place.partition: int((place.metadata or "").removeprefix(_MARK)) for place in marked}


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
        if (place.metadata or "").startswith(_MARK) and place.offset > state.positions.get(
            place.partition, 0
        ):
            raise Damaged(
                f"its end is missing: {read}, and it stops at {state.positions.get(place.partition, 0)}"
            )
