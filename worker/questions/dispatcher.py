"""Reads the questions topic, and writes the replies."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from heapq import nsmallest
from threading import Event

from confluent_kafka import OFFSET_END, KafkaError, KafkaException, Message

from miner.common.times import parse_zone
from miner.errors import BadInput, NotFound
from miner.question import choose_view, require_total, resolve
from miner.view import DEFAULT_STREAM, TOTAL
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.writer import Outgoing, send
from worker.observe.logs import RateLimit
from worker.observe.metrics import Metrics
from worker.protocol import encoding
from worker.questions.messages import read_question, refusal
from worker.questions.queue import QuestionQueue, Reply
from worker.settings import Settings

log = logging.getLogger("worker")

_RETRY_SECONDS = 5.0


class _Shards:
    """Those that this worker leads, as one `Answerer`."""

    def __init__(self, queues: Mapping[int, QuestionQueue]) -> None:
        self._queues = list(queues.values())
        self.views = self._queues[0].replica.views
        self.levels = {level for queue in self._queues for level in queue.replica.streams.levels}

    def names(self, view: str) -> list[str]:
        return list(dict.fromkeys(name for queue in self._queues for name in queue.replica.names(view)))

    def has(self, view: str, stream: str) -> bool:
        return self.holder(view, stream) is not None

    def holder(self, view: str, stream: str) -> QuestionQueue | None:
        return next((queue for queue in self._queues if queue.has(view, stream)), None)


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
        self._rate_limit, self._zone = RateLimit(), parse_zone(settings.layout.timezone)

    def run(self, halt: Event) -> None:
        while not halt.is_set():
            try:
                self._listen(halt)
            except Exception as error:
                if self._rate_limit.allows("listen"):
                    log.warning(f"`iihum ask` does not work for now: {error}")
                halt.wait(_RETRY_SECONDS)

    def _listen(self, halt: Event) -> None:
        topics = self._topics
        with Reader(self._clients, topics.group, topics.questions, {0: OFFSET_END}) as reader:
            while not halt.is_set():
                fetched = reader.fetch(1, 0.2)
                if fetched.lost:
                    reader.move(0, OFFSET_END)
                for message in fetched.messages:
                    self.deliver((message.key() or b"")[:200], message.value() or b"")
                self._producer.poll(0)

    def deliver(self, key: bytes, value: bytes) -> None:
        reply = partial(self._reply, key)
        try:
            if queues := self._queues():
                self._offer(key, value, queues, reply)
        except Exception as error:
            if not isinstance(error, BadInput) and self._rate_limit.allows("deliver"):
                log.exception("a question could not be taken")
            self._metrics.questions.labels("refused").inc()
            reply(refusal(error))

    def _offer(self, key: bytes, value: bytes, queues: Mapping[int, QuestionQueue], reply: Reply) -> None:
        (asked, rows), shards = read_question(value), _Shards(queues)
        own = choose_view(asked, shards.views)
        if self._shards > 1:  # other workers have other streams
            require_total(asked.changed(own), own)
            asked = replace(asked, stream=asked.stream or (TOTAL if own.total else DEFAULT_STREAM))
        try:
            question = resolve(asked, shards, self._zone, self._settings.budget)
        except NotFound as error:
            if error.setting != "stream":
                raise
            names = shards.names(own.name)
            others = {"stream": asked.stream, "streams": len(names), "first_streams": nsmallest(10, names)}
            reply(encoding.dumps({"absent": list(queues), "shards": self._shards, **others}))
            return
        queue = shards.holder(own.name, question.stream) or next(iter(queues.values()))
        if queue.offer(key, question, rows, reply):
            reply(b'{"waiting":true}')

    def _reply(self, key: bytes, value: bytes) -> None:
        try:
            send(self._producer, Outgoing(self._topics.answers, key, value), self._report)
        except KafkaException as error:
            self._report(error.args[0], None)

    def _report(self, error: KafkaError | None, _: Message | None) -> None:
        if error and self._rate_limit.allows("reply"):
            log.warning(self._clients.failure(error, f"write to {self._topics.answers}"))
