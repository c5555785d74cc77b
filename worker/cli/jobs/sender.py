"""Sends input messages to a topic, in order."""

import threading
import time
from collections.abc import Iterable, Iterator
from itertools import islice

from confluent_kafka import KafkaError, KafkaException, Message

from worker.errors import Failure
from worker.kafka.clients import Clients

Keyed = tuple[str | bytes | None, bytes | None]

_TUNING = {"linger.ms": 20, "queue.buffering.max.kbytes": 65_536, "message.timeout.ms": 60_000}
# If one message fails, none that follows it is written.
_FIXED = {"enable.gapless.guarantee": True, "delivery.report.only.error": True}


def paced(messages: Iterable[Keyed], rate: float | None, stop: threading.Event) -> Iterator[list[Keyed]]:
    """The messages in small lots, at most `rate` a second, until `stop` is set."""
    source, due = iter(messages), time.monotonic()
    size = 2_000 if rate is None else int(min(2_000, rate / 20 + 1))
    while not stop.wait(due - time.monotonic()) and (lot := list(islice(source, size))):
        yield lot
        if rate is not None:
            due = max(due + len(lot) / rate, time.monotonic() - 0.5)  # a pause is not made up in a burst


class Sender:
    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic = clients, topic
        self._producer = clients.producer(_TUNING, {**_FIXED, "on_delivery": self._note_failure})
        self._error: KafkaError | None = None
        self.sent = 0

    def send(self, lot: Iterable[Keyed]) -> None:
        produce, topic = self._producer.produce, self._topic
        for key, value in lot:
            while True:
                try:
                    produce(topic, value, key)
                    break
                except BufferError:
                    self._poll(0.02)
                except KafkaException as error:
                    raise self._failure(error.args[0]) from None
            self.sent += 1
        self._poll(0)

    def finish(self) -> None:
        """Return once Kafka has stored every message."""
        while len(self._producer):
            self._poll(0.1)

    def _poll(self, seconds: float) -> None:
        try:
            self._producer.flush(seconds) if seconds else self._producer.poll(0)
        except KafkaException as error:
            self._error = self._error or error.args[0]
        if self._error:
            raise self._failure(self._error)

    def _note_failure(self, error: KafkaError | None, _: Message) -> None:
        self._error = self._error or error

    def _failure(self, error: KafkaError) -> Failure:
        failure = self._clients.failure(error, f"write to {self._topic}")
        if not self.sent:
            return failure
        return Failure(
            f"{failure}. Up to {self.sent:,} messages were written; sent again, those with an id count once"
        )
