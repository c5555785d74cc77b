"""Reads whole pattern sets from the output topic."""

import time

from confluent_kafka import OFFSET_BEGINNING, KafkaError
from confluent_kafka import Message as KafkaMessage

from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster
from worker.protocol.reading import Joiner, Message, joined, read_part

_TIMEOUT_SECONDS = 30  # without an answer from the broker, until the latest sets have been read


class SetReader:
    """Gives the latest set of every stream, or of one, and from then on each new set."""

    def __init__(self, clients: Clients, group: str, topic: str, stream: str | None) -> None:
        self._clients, self._topic = clients, topic
        self._stream = None if stream is None else stream.encode()
        self._cluster, self._reader = Cluster(clients), Reader(clients, group, topic, {})
        self._joiner = Joiner()
        self._assigned, self._heard_at = False, time.monotonic()
        self._unread: set[int] = set()  # the partitions whose end has not been reached yet
        self._backlog: dict[bytes, KafkaMessage] = {}  # until then, the last record of each key
        self.withdrawn: set[str] = set()  # the streams that `iihum reset` has left without a set

    @property
    def catching_up(self) -> bool:
        return bool(self._unread)

    def poll(self, seconds: float) -> list[Message]:
        """The sets that have become whole. Those that were replaced before the start are never parsed."""
        with self._clients.explained(f"read {self._topic}"):
            self._assigned = self._assigned or self._assign()
            records, ends, lost = self._reader.fetch(1000, seconds if self._assigned else 0.2)
        if records or ends or not self.catching_up:
            self._heard_at = time.monotonic()
        elif time.monotonic() > self._heard_at + _TIMEOUT_SECONDS:
            raise self._clients.failure(KafkaError(KafkaError._TIMED_OUT), f"read {self._topic}")
        for partition in lost:
            self._reader.move(partition, OFFSET_BEGINNING)
        if self._stream is not None:
            records = [
                record for record in records if (record.key() or b"").rpartition(b"/")[0] == self._stream
            ]
        if self.catching_up:
            for record in records:
                self._backlog.pop(record.key(), None)
                self._backlog[record.key()] = record
            self._unread -= ends.keys()
            if self.catching_up:
                return []
            records, self._backlog = list(self._backlog.values()), {}
        return [whole for record in records if (whole := self._take(record))]

    def close(self) -> None:
        self._reader.consumer.close()

    def _take(self, record: KafkaMessage) -> Message | None:
        if value := record.value():
            part = read_part(value, f"{self._topic} partition {record.partition()} offset {record.offset()}")
            self.withdrawn.discard(part["stream"])
            parts = self._joiner.add(part)
            return joined(parts) if parts else None
        if (key := (record.key() or b"").decode(errors="replace")).endswith("/1"):
            self.withdrawn.add(key.removesuffix("/1"))
        return None

    def _assign(self) -> bool:
        """False while the worker has yet to create the topic."""
        if topic := self._cluster.describe(self._topic):
            self._unread = set(range(topic.partitions))
            self._reader.add(dict.fromkeys(self._unread, OFFSET_BEGINNING))
        return topic is not None
