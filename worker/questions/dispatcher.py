"""Reads the questions topic, and writes the replies."""

import logging
from collections.abc import Callable, Mapping
from threading import Event

from confluent_kafka import OFFSET_END, KafkaError, KafkaException, Message

from miner.errors import BadInput
from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.writer import Outgoing, send
from worker.observe.logs import RateLimit
from worker.observe.metrics import Metrics
from worker.protocol import encoding
from worker.questions.question import read_question
from worker.questions.queue import QuestionQueue
from worker.settings import Settings

log = logging.getLogger("worker")


class Dispatcher:
    """Hands each question to the queue that has its stream. Trouble here never stops the worker."""

    def __init__(
        self,
        settings: Settings,
        clients: Clients,
        metrics: Metrics,
        shards: int,
        queues: Callable[[], Mapping[int, QuestionQueue]],
    ) -> None:
        self._settings, self._topics, self._clients = settings, settings.topics, clients
        self._metrics, self._shards, self._queues = metrics, shards, queues
        tuning = {"linger.ms": 0, "message.timeout.ms": 10_000, "queue.buffering.max.kbytes": 65_536}
        fixed = {"enable.idempotence": False, "max.in.flight": 1, "allow.auto.create.topics": False}
        self._producer = clients.producer(tuning, fixed)
        self._rate_limit = RateLimit()

    def run(self, halt: Event) -> None:
        topics = self._topics
        try:
            with Reader(self._clients, topics.group, topics.questions, {0: OFFSET_END}) as reader:
                while not halt.is_set():
                    messages, _, lost = reader.fetch(1, 0.2)
                    if lost:
                        reader.move(0, OFFSET_END)
                    for message in messages:
                        self._deliver((message.key() or b"")[:200], message.value() or b"")
                    self._producer.poll(0)
        except Failure as failure:
            log.warning(f"`iihum ask` will not work: {failure}")

    def _deliver(self, key: bytes, value: bytes) -> None:
        if not (queues := self._queues()):
            return
        try:
            question = read_question(key, value, self._settings.budget)
            if queue := next((queue for queue in queues.values() if queue.has(question.stream)), None):
                queue.offer(question, self._reply)
                self._reply(key, b'{"waiting":true}')
            else:
                self._reply(key, encoding.dumps({"absent": list(queues), "shards": self._shards}))
        except BadInput as error:
            self._metrics.questions.labels("refused").inc()
            self._reply(key, encoding.dumps({"error": str(error).encode(errors="replace").decode()}))

    def _reply(self, key: bytes, value: bytes) -> None:
        try:
            send(self._producer, Outgoing(self._topics.answers, key, value), self._report)
        except KafkaException as error:
            self._report(error.args[0], None)

    def _report(self, error: KafkaError | None, _: Message | None) -> None:
        if error and self._rate_limit.allows("reply"):
            log.warning(self._clients.failure(error, f"write to {self._topics.answers}"))
