"""Answers questions from the lists, between batches."""

import logging
import time
from collections.abc import Callable, Mapping
from threading import Lock

from confluent_kafka import OFFSET_END, KafkaError, KafkaException, Message

from miner.errors import BadInput
from worker import output, wire
from worker.context import Context
from worker.errors import Failure
from worker.kafka.commit import Outgoing, send
from worker.kafka.questions import Question, read_question
from worker.kafka.reader import Reader
from worker.logs import Rarely
from worker.state.replica import Replica

log = logging.getLogger("worker")

_MOST_WAITING = 100
_ABANDONED_SECONDS = 60  # since the asker last repeated the question
_INTAKE_SHARE = 4  # when behind, intake gets this many times as long as the last answer took

Reply = Callable[[bytes, bytes], None]  # sends a value under a question's id


class Desk:
    """One leader's waiting questions. `offer` is called from the post's thread."""

    def __init__(self, context: Context, replica: Replica, epoch: str) -> None:
        self._context, self._replica, self._epoch = context, replica, epoch
        self._waiting: dict[bytes, tuple[Question, Reply, float]] = {}
        self._lock = Lock()
        self._rest_until = 0.0

    def has(self, stream: str) -> bool:
        return stream in self._replica.streams

    def offer(self, question: Question, reply: Reply) -> None:
        with self._lock:
            if len(self._waiting) >= _MOST_WAITING and question.id not in self._waiting:
                raise BadInput(f"{_MOST_WAITING} questions are waiting already; ask again later")
            self._waiting[question.id] = question, reply, time.monotonic()

    def is_due(self, is_behind: bool) -> bool:
        return bool(self._waiting) and (not is_behind or time.monotonic() > self._rest_until)

    def answer(self, offsets: Mapping[int, int]) -> None:
        """Answer the question that has waited longest."""
        context = self._context
        with self._lock:
            question, reply, asked_at = next(iter(self._waiting.values()))
        if (began := time.monotonic()) < asked_at + _ABANDONED_SECONDS:
            stream = self._replica.streams[question.stream]
            with context.turns, context.turns.stage("answer"):
                result = stream.miner.mine(
                    question.query, question.budget, context.halt, explain=question.explain
                )
                label = output.label(stream.name, self._epoch, stream.state.version)
                result, _, parts = output.split(result, label, offsets)
            for part in () if context.halt.is_set() else parts:
                reply(question.id, part)
            context.metrics.questions.labels("complete" if result.complete else "incomplete").inc()
            self._rest_until = time.monotonic() + _INTAKE_SHARE * (time.monotonic() - began)
        with self._lock:
            del self._waiting[question.id]


class Post:
    """Hands each question to the desk that has its stream. Trouble here never stops the worker."""

    def __init__(self, context: Context, desks: Callable[[], Mapping[int, Desk]]) -> None:
        self._context, self._topics, self._desks = context, context.settings.topics, desks
        tuning = {"linger.ms": 0, "message.timeout.ms": 10_000, "queue.buffering.max.kbytes": 65_536}
        fixed = {"enable.idempotence": False, "max.in.flight": 1, "allow.auto.create.topics": False}
        self._producer = context.clients.producer(tuning, fixed)
        self._rarely = Rarely()

    def run(self) -> None:
        context, topics = self._context, self._topics
        try:
            with Reader(context.clients, topics.group, topics.questions, {0: OFFSET_END}) as reader:
                while not context.halt.is_set():
                    messages, _, lost = reader.fetch(1, 0.2)
                    if lost:
                        reader.move(0, OFFSET_END)
                    for message in messages:
                        self._deliver((message.key() or b"")[:200], message.value() or b"")
                    self._producer.poll(0)
        except Failure as failure:
            log.warning(f"`iihum ask` will not work: {failure}")

    def _deliver(self, key: bytes, value: bytes) -> None:
        if not (desks := self._desks()):
            return
        try:
            question = read_question(key, value, self._context.settings.budget)
            if desk := next((desk for desk in desks.values() if desk.has(question.stream)), None):
                desk.offer(question, self._reply)
                self._reply(key, b'{"waiting":true}')
            else:
                self._reply(key, wire.dumps({"absent": list(desks), "shards": self._context.shards}))
        except BadInput as error:
            self._context.metrics.questions.labels("refused").inc()
            self._reply(key, wire.dumps({"error": str(error).encode(errors="replace").decode()}))

    def _reply(self, key: bytes, value: bytes) -> None:
        try:
            send(self._producer, Outgoing(self._topics.answers, key, value), self._report)
        except KafkaException as error:
            self._report(error.args[0], None)

    def _report(self, error: KafkaError | None, _: Message | None) -> None:
        if error and self._rarely.allows("reply"):
            log.warning(self._context.clients.failure(error, f"write to {self._topics.answers}"))
