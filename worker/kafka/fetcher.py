"""Fetches a shard's input within a number of bytes, however well it is compressed.

librdkafka unpacks a whole response before it looks at the limit of its queue. So a response is kept small
enough to unpack at gzip's best ratio. Zstandard can do far better with a large message: until small messages
have been seen, and whenever large ones come, a response is little more than one record batch.
"""

import time
from collections.abc import Mapping
from typing import NamedTuple

from confluent_kafka import TopicPartition

from worker.kafka.clients import Clients
from worker.kafka.messages import Messages
from worker.kafka.reader import Reader
from worker.settings import Topics

_BEST_RATIO = 1000
_SMALL_RESPONSE = 1024
_PARTITION_BYTES = 2**18  # the merge holds a response of each partition, as objects that are slow to free
_LARGE, _SMALL_IN_A_ROW = 65_536, 500
_POLL_SECONDS = 0.01  # seconds of fetching between looks at the size


class FetchLimits(NamedTuple):
    """In bytes, for one shard."""

    batch: int
    queue: int
    response: int

    @classmethod
    def within(cls, memory: int, shards: int) -> "FetchLimits":
        """A batch can take thirty times its size, when all of it is rejected."""
        share = memory // shards
        return cls(
            batch=min(max(memory // 256, 2**20), 2**25),
            queue=min(max(share // 32, 2**22), max(2**25 // shards, 2**22)),
            response=min(max(share // 4 // _BEST_RATIO, 2**15), 2**22),
        )


class Fetcher:
    def __init__(
        self, clients: Clients, topics: Topics, offsets: Mapping[int, int], bounds: FetchLimits
    ) -> None:
        self._clients, self._topics, self._bounds = clients, topics, bounds
        self.positions = dict(offsets)  # the next to fetch
        self.lost: set[int] = set()  # the partitions whose next offset no longer exists
        self.paused: set[int] = set()
        self._fetches_little, self._small = True, 0
        self._reader: Reader | None = None

    @property
    def reader(self) -> Reader:
        if self._reader is None:
            response = _SMALL_RESPONSE if self._fetches_little else self._bounds.response
            tuning = {
                "queued.max.messages.kbytes": self._bounds.queue // 1024,
                "fetch.max.bytes": response,
                "max.partition.fetch.bytes": min(response, _PARTITION_BYTES),
            }
            topics = self._topics
            self._reader = Reader(self._clients, topics.group, topics.input_topic, self.positions, tuning)
        return self._reader

    def close(self) -> None:
        """Let go of all that was prefetched. The next fetch connects again."""
        if self._reader:
            self._reader.close()
        self._reader, self.paused = None, set()

    def move(self, partition: int, offset: int) -> None:
        self.reader.move(partition, offset)
        self.positions[partition] = offset
        self.lost.discard(partition)

    def backlog(self) -> int:
        """As of the latest response."""
        reader = self.reader
        return sum(max(0, reader.last_known_end(p) - offset) for p, offset in self.positions.items())

    def pause_only(self, partitions: set[int]) -> None:
        consumer, topic = self.reader.consumer, self._topics.input_topic
        if pausing := partitions - self.paused:
            consumer.pause([TopicPartition(topic, partition) for partition in pausing])
        for partition in self.paused - partitions:
            consumer.resume([TopicPartition(topic, partition)])
        self.paused = partitions

    def fetch(self, most: int, wait: float) -> list[Messages]:
        """Waits the whole time unless `most` messages come, or a batch's bytes."""
        most = min(most, _SMALL_IN_A_ROW) if self._fetches_little else most
        deadline, parts = time.monotonic() + wait, [self._fetch(1, wait)]
        while len(parts[0]) and (rest := most - sum(map(len, parts))):
            left = deadline - time.monotonic()
            parts.append(self._fetch(rest, min(max(left, 0), _POLL_SECONDS)))
            if left <= _POLL_SECONDS or sum(part.size for part in parts) >= self._bounds.batch:
                break
        self._choose_response_size(sum(map(len, parts)), sum(part.size for part in parts))
        return parts

    def _fetch(self, most: int, wait: float) -> Messages:
        fetched = self.reader.fetch(most, wait)
        messages = Messages.of(fetched.messages)
        self.positions |= messages.after()
        self.positions |= {p: end for p, end in fetched.ends.items() if end > self.positions[p]}
        self.lost.update(fetched.lost)
        return messages

    def _choose_response_size(self, count: int, size: int) -> None:
        are_large = size > _LARGE * count
        self._small = 0 if are_large else self._small + count
        if self._small >= _SMALL_IN_A_ROW if self._fetches_little else are_large and count > 1:
            self._fetches_little = not self._fetches_little
            self.close()
