"""With `--keyed`, agrees among all workers on the one shard that may hold each key.

Producers with different partitioners send one key to two partitions. Two shards would then publish rival
sets under one name. So a shard asks for a new key on a topic of one partition, and the first to ask has it.
"""

import time
from collections.abc import Iterable
from functools import cached_property
from threading import Lock

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, Producer

from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import TIMEOUT
from worker.kafka.writer import Outgoing, send
from worker.settings import Topics


class KeyOwners:
    """It connects when first used."""

    def __init__(self, clients: Clients, topics: Topics) -> None:
        self._clients, self._topics = clients, topics
        self._position, self._lock = 0, Lock()
        self.shard_of: dict[str, int] = {}

    @cached_property
    def _producer(self) -> Producer:
        tuning = {"linger.ms": 1, "message.timeout.ms": int(TIMEOUT * 1000)}
        return self._clients.producer(
            tuning, {"enable.idempotence": False, "allow.auto.create.topics": False}
        )

    def ask_for(self, names: Iterable[str], shard: int) -> None:
        """Afterwards each name is in `shard_of`. After a `KafkaException`, it is safe to ask again."""
        if unknown := [name for name in names if name not in self.shard_of]:
            with self._lock:
                self._ask_for(unknown, shard)

    def agree_on(self, question: str, proposal: int) -> int:
        """What the first shard to propose anything proposed. No stream's name begins with a space."""
        self.ask_for([name := f" {question}"], proposal)
        return self.shard_of[name]

    def _ask_for(self, unknown: list[str], shard: int) -> None:
        reports: list[tuple[KafkaError | None, Message]] = []
        for name in unknown:
            request = Outgoing(self._topics.keys, name.encode(), b"%d" % shard, 0)
            send(self._producer, request, lambda *report: reports.append(report))
        self._producer.flush()
        for error, _ in reports:
            if error:
                raise KafkaException(error)
        self._read(max(message.offset() or 0 for _, message in reports) + 1)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._clients, self._topics.group, self._topics.keys, {0: OFFSET_BEGINNING})

    def _read(self, end: int) -> None:
        """Learn what was asked for before offset `end`."""
        deadline = time.monotonic() + TIMEOUT
        while self._position < end:
            messages = self._reader.fetch(10_000, 0.002).messages
            for message in messages:
                self.shard_of.setdefault(message.key().decode(), int(message.value()))
                self._position, deadline = message.offset() + 1, time.monotonic() + TIMEOUT
            if time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"cannot read {self._topics.keys}"))
