"""Writes to Kafka in transactions."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from miner.native.threads import start
from worker.kafka.clients import Clients, is_lasting

_TUNING = {
    "linger.ms": 2,
    "retry.backoff.ms": 10,
    "queue.buffering.max.kbytes": 131_072,
    # Forgetting the brokers in an outage would strand the next commit's offsets: see `_send_offsets`.
    "metadata.recovery.strategy": "none",
}
LARGEST_MESSAGE = 1_000_000
_SLICE = 1.0  # seconds that a call blocks before `should_wait` is asked again
_OFFSETS_SECONDS = 5.0


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = -1  # -1: by the key
    headers: Any = None
    timestamp: int = 0  # 0: now


def send(producer: Producer, message: Outgoing, report: Callable[[KafkaError | None, Message], None]) -> None:
    """Queue a message, waiting for room if need be."""
    topic, key, value, partition, headers, timestamp = message
    while True:
        try:
            return producer.produce(
                topic, value, key, partition, on_delivery=report, timestamp=timestamp, headers=headers
            )
        except BufferError:
            producer.poll(0.05)


class Writer:
    """The one writer with a transactional id. After any exception it must be closed and not used again.

    `should_wait` says whether a call that has not ended is still worth waiting for. `guard` is called with
    the topics of each commit first, and may raise.
    """

    def __init__(
        self,
        clients: Clients,
        name: str,
        timeout: float = 60,
        should_wait: Callable[[], bool] = lambda: True,
        guard: Callable[[Collection[str]], None] = lambda _: None,
    ) -> None:
        self._guard = guard
        fixed = {
            "message.max.bytes": LARGEST_MESSAGE,
            "transactional.id": name,
            "transaction.timeout.ms": int(timeout * 1000),
            "allow.auto.create.topics": False,
        }
        self._producer = clients.producer(_TUNING, fixed)
        self._clients, self._name, self._timeout, self._should_wait = clients, name, timeout, should_wait
        self._refusal: tuple[KafkaError, str] | None = None
        self._is_open = False
        self._ends: dict[str, int] = {}

    def fence_others(self, topics: Sequence[str]) -> None:
        """Fence every earlier producer with this id, which commits or aborts its last transaction."""
        for topic in topics:  # without a connection and metadata, the next calls would sit out a timer
            self._producer.list_topics(topic, 5 * _SLICE)
        try:
            self._retry(partial(self._producer.init_transactions, _SLICE))
        except KafkaException as error:
            if is_lasting(error.args[0]):
                raise self._clients.failure(error.args[0], f"use the transactional id {self._name}") from None
            raise

    def commit(
        self, messages: Iterable[Outgoing], offsets: Sequence[TopicPartition] = (), group: Any = None
    ) -> dict[str, int]:
        """Write all or nothing, and return the offset after the last message of each topic.

        After a `KafkaException` the outcome is unknown; only the next `fence_others` settles it.
        """
        producer, messages, self._ends = self._producer, list(messages), {}
        self._guard(topics := {message.topic for message in messages})
        restamped = self._clients.restamped
        try:
            producer.begin_transaction()
            self._is_open = True
            for message in messages:
                self._send(message._replace(timestamp=0) if message.topic in restamped else message)
            if offsets:
                self._retry(partial(self._send_offsets, list(offsets), group))
            self._retry(partial(producer.commit_transaction, _SLICE))
            self._is_open = False
        except KafkaException as error:
            producer.poll(0)
            cause, topic = self._refusal or (error.args[0], ", ".join(sorted(topics)))
            if cause.code() == KafkaError.INVALID_TIMESTAMP and topic not in restamped:
                restamped.update(topic.split(", "))
                raise KafkaException(
                    KafkaError(
                        KafkaError._STATE,
                        f"{topic} refuses messages with old timestamps, so they will be sent with the "
                        "present time",
                    )
                ) from None
            if is_lasting(cause):
                raise self._clients.failure(cause, f"commit to {topic}") from None
            raise
        return self._ends

    def _send(self, message: Outgoing) -> None:
        try:
            send(self._producer, message, self._report)
        except KafkaException as error:
            if error.args[0].code() == KafkaError._STATE:  # the transaction has failed, and this raises why
                self._producer.begin_transaction()
            raise

    def _send_offsets(self, offsets: list[TopicPartition], group: Any) -> None:
        """Gives up on the call, since librdkafka ignores its timeout once the group's broker has gone.

        The call can commit nothing, so it is safe to leave behind. See librdkafka's issues 5456 and 5511.
        """
        sent = start(partial(self._producer.send_offsets_to_transaction, offsets, group, _OFFSETS_SECONDS))
        try:
            sent.result(_OFFSETS_SECONDS + _SLICE)
        except TimeoutError:
            stuck = KafkaError(
                KafkaError._WAIT_COORD,
                "the broker that coordinates the group did not accept the input offsets in time",
            )
            raise KafkaException(stuck) from None

    def close(self) -> None:
        self._producer.purge(blocking=False)
        if self._is_open:  # or readers would wait for its timeout
            with suppress(KafkaException):
                self._producer.abort_transaction(_SLICE)
        del self._producer  # its own close() would wait for a broker that may be gone

    def _report(self, error: KafkaError | None, message: Message) -> None:
        topic = message.topic() or ""
        if not error:
            self._ends[topic] = (message.offset() or 0) + 1
        elif is_lasting(error):
            self._refusal = self._refusal or (error, topic)

    def _retry(self, call: Callable[[], None]) -> None:
        """A call that timed out has not failed: it goes on, and calling again resumes the wait."""
        deadline = time.monotonic() + self._timeout + _SLICE
        while True:
            try:
                return call()
            except KafkaException as error:
                if not error.args[0].retriable() or time.monotonic() > deadline or not self._should_wait():
                    raise
