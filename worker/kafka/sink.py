"""A shard's commit: changelog, output and input offsets, in one Kafka transaction."""

import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from worker.kafka.commit import Outgoing, Writer
from worker.kafka.topics import TIMEOUT
from worker.settings import Topics
from worker.state.records import STATE, Damaged, Record, ShardState, dump, spelled
from worker.state.replica import Replica
from worker.state.stream import Stream

_MARK = (
    "iihum published="  # the metadata of a committed offset: the offset up to which all sets are published
)


class Sink:
    def __init__(
        self, writer: Writer, topics: Topics, shard: int, replica: Replica, state: ShardState, group: Any
    ) -> None:
        self._writer, self._topics, self._shard, self._group = writer, topics, shard, group
        self._replica, self._state = replica, state
        self._published: Mapping[int, int] = {}
        self.offsets: Mapping[int, int] = state.positions  # as committed

    def commit(
        self,
        streams: Iterable[Stream],
        records: Iterable[Record],
        messages: Iterable[Outgoing],
        offsets: Mapping[int, int],
        is_all_published: bool,
    ) -> None:
        replica, state, topics = self._replica, self._state, self._topics
        replica.is_ahead = True

        # 1. What the streams have accepted, and then the state that vouches for it.
        records = list(records)
        for stream in streams:
            records += stream.save()
            replica.tally(stream)
        state.offsets, state.streams = spelled(offsets), len(replica.streams)
        state.transactions, state.size = replica.totals.transactions, replica.totals.size
        state.written_at = time.time_ns() // 1_000_000
        records.append(dump(STATE, state))

        # 2. The group's offsets are for tools that show lag, and a witness that the changelog is whole.
        self._published = offsets if is_all_published else self._published
        places = [
            TopicPartition(
                topics.input_topic, partition, offset, f"{_MARK}{self._published.get(partition, -1)}"
            )
            for partition, offset in offsets.items()
        ]

        # 3. All or nothing. If this raises, the replica stays ahead and is never used again.
        changelog = [Outgoing(topics.changelog, key, value, self._shard) for key, value in records]
        ends = self._writer.commit([*changelog, *messages], places, self._group)
        replica.state, replica.position, replica.is_ahead = state, ends[topics.changelog], False
        self.offsets = offsets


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
