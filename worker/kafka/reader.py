"""Reads chosen partitions, outside any group's assignment."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self, TypeVar, cast

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from worker.errors import Failure
from worker.kafka.clients import Clients, Config, is_lasting

# It joins no group, so the two timeouts only have to agree with each other.
_FIXED = {
    "enable.partition.eof": True,
    "session.timeout.ms": 45_000,
    "max.poll.interval.ms": 300_000,
    "message.max.bytes": 1000,  # limits no message that is read, but fetch.max.bytes may not be less
}
# For topics that hold producers' messages, where a small compressed response can unpack to a huge one.
SMALL_FETCHES = {"queued.max.messages.kbytes": 4096, "fetch.max.bytes": 65_536}
SAMPLE_BYTES = 2**23
_WARM_UP_SECONDS = 1
_LOST = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
_UNREADABLE = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)

Kept = TypeVar("Kept")


class Fetched(NamedTuple):
    messages: list[Any]
    ends: dict[int, int]  # the partitions whose end was reached, and its offset, which may lie past markers
    lost: list[int]  # the partitions whose next offset no longer exists


class Reader:
    def __init__(
        self,
        clients: Clients,
        group: str,
        topic: str,
        offsets: Mapping[int, int],
        tuning: Config | None = None,
    ) -> None:
        self._clients, self.topic = clients, topic
        self.consumer = clients.consumer(group, {"fetch.max.bytes": 2**23, **(tuning or {})}, _FIXED)
        if offsets:
            with suppress(KafkaException):  # without metadata, the first fetch would sit out a timer
                self.consumer.list_topics(topic, _WARM_UP_SECONDS)
        self.add(offsets)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.consumer.close()

    def add(self, offsets: Mapping[int, int]) -> None:
        self.consumer.incremental_assign([TopicPartition(self.topic, *place) for place in offsets.items()])

    def drop(self, partition: int) -> None:
        assigned = [place for place in self.consumer.assignment() if place.partition == partition]
        self.consumer.incremental_unassign(assigned)

    def move(self, partition: int, offset: int) -> None:
        self.drop(partition)
        self.add({partition: offset})

    def last_known_end(self, partition: int) -> int:
        """As of the latest fetch; negative before the first."""
        return self.consumer.get_watermark_offsets(TopicPartition(self.topic, partition), cached=True)[1]

    def fetch(self, most: int, wait: float) -> Fetched:
        """Waits the whole time unless `most` messages come."""
        messages = self.consumer.consume(most, wait)
        errors = list(map(Message.error, messages))
        fetched = Fetched(messages, {}, [])
        if not any(errors):
            return fetched
        for message, error in zip(messages, errors, strict=True):
            if error is not None:
                self._note(error, cast(int, message.partition()), cast(int, message.offset()), fetched)
        return fetched._replace(
            messages=[m for m, error in zip(messages, errors, strict=True) if error is None]
        )

    def _note(self, error: KafkaError, partition: int, offset: int, fetched: Fetched) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            fetched.ends[partition] = offset
        elif error.code() in _LOST:
            fetched.lost.append(partition)
        elif error.code() in _UNREADABLE:  # librdkafka would skip the batch
            raise Failure(f"cannot read partition {partition} of {self.topic}: {error.str()}")
        elif is_lasting(error) and error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # it needs no group
            raise self._clients.failure(error, f"read {self.topic}")

    def until(self, ends: Mapping[int, int], timeout: float = 30) -> Iterator[Any]:
        """The messages before `ends`. For commands: it gives up on a broker that stops answering."""
        unread, deadline = set(ends), time.monotonic() + timeout
        while unread:
            fetched = self.fetch(1000, 0.02)
            for message in fetched.messages:
                if message.offset() < ends.get(message.partition(), 0):
                    yield message
                else:
                    unread.discard(message.partition())
            unread -= {partition for partition, end in fetched.ends.items() if end >= ends.get(partition, 0)}
            if fetched.lost:
                raise Failure(f"messages of {self.topic} were deleted while they were being read; try again")
            if fetched.messages:
                deadline = time.monotonic() + timeout
            elif time.monotonic() > deadline:
                raise KafkaException(
                    KafkaError(KafkaError._TIMED_OUT, f"{self.topic} gave no message in time")
                )

    def backwards(self, partition: int, start: int, end: int, keep: Callable[[Any], Kept]) -> Iterator[Kept]:
        """What `keep` makes of each message before `end`, newest first, read in ever longer stretches."""
        length = 16
        while end > start:
            begin = max(start, end - length)
            self.consumer.incremental_unassign(self.consumer.assignment())
            self.add({partition: begin})
            yield from reversed(list(map(keep, self.until({partition: end}))))
            end, length = begin, length * 16


def sample(
    clients: Clients,
    group: str,
    topic: str,
    begins: Mapping[int, int],
    ends: Mapping[int, int],
    most: int = 100,
) -> list[Any]:
    """The messages of up to `most` offsets from each of `begins`, as far as a few megabytes hold them."""
    ends = {p: min(begin + most, ends[p]) for p, begin in begins.items() if begin < ends[p]}
    messages, size = [], 0
    if ends:
        with Reader(clients, group, topic, {p: begins[p] for p in ends}, SMALL_FETCHES) as reader:
            for message in reader.until(ends):
                messages.append(message)
                if (size := size + len(message)) > SAMPLE_BYTES:
                    break
    return messages
