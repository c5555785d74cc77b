"""The worker's side of `iihum ask`: it reads the questions topic, and writes the replies."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from heapq import nsmallest
from threading import Event, RLock

import numpy as np
from confluent_kafka import OFFSET_END, KafkaError, KafkaException, Message

from miner.common.times import parse_zone
from miner.errors import BadInput, NotFound
from miner.patterns import PatternSet
from miner.question import ResolvedQuestion, choose_view, resolve
from miner.suggestions.suggestions import Cart
from miner.view import DEFAULT_STREAM, TOTAL
from worker.ask.messages import read_question, refusal
from worker.ask.replicas import Replicas
from worker.ask.runner import MAX_PAUSE_SECONDS, Answer, Priority, Runner, Search
from worker.errors import Unavailable
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.writer import Outgoing, send
from worker.observe.compute import Clock, ComputeLock
from worker.observe.logs import RateLimit
from worker.observe.metrics import Metrics
from worker.protocol import output
from worker.protocol.encoding import dumps
from worker.protocol.reading import summarize
from worker.settings import Settings

log = logging.getLogger("worker")

MAX_ANSWER = 32 * 2**20

_MAX_REMEMBERED = 10_000
_ABANDONED_SECONDS = 15  # since the client last repeated the question
_CACHED_SECONDS = 300  # each window that is kept for a question makes counting a little slower
_INTAKE_SHARE = 4  # when behind, intake gets this many times as long as the last answer took
_RETRY_SECONDS = 5.0
_TIME_CAPPED = (
    "the worker has no room to search these orders in the background, so it allowed only a short search "
    "(`iihum serve` has no such limit)"
)

Send = Callable[[bytes], None]


@dataclass
class _PendingQuestion:
    """A question that has no answer yet."""

    search: Search
    rows: int | None
    send: Send
    heard_at: float


class QuestionQueue:
    """One shard's questions. A client repeats its question until it is answered; it is searched once.

    The dispatcher's thread calls `offer`, and the leader's all the rest.
    """

    def __init__(
        self, replicas: Replicas, runner: Runner, metrics: Metrics, compute: ComputeLock, clock: Clock
    ) -> None:
        self.replicas, self.runner = replicas, runner
        self._metrics, self._compute, self._clock = metrics, compute, clock
        self._lock = RLock()
        self._open: dict[bytes, _PendingQuestion] = {}
        self._answered: dict[bytes, None] = {}  # a repeat may cross its answer
        self._began = self._rest_until = 0.0

    def offer(self, key: bytes, question: ResolvedQuestion, rows: int | None, send: Send) -> bool:
        """Whether the question still waits for its answer."""
        with self._lock:
            if key in self._answered:
                return False
            if key not in self._open:
                priority = Priority.BRIEF if isinstance(question.wants, Cart) else Priority.COSTLY
                search = Search(question, self.replicas.find, priority, max_pause=MAX_PAUSE_SECONDS)
                search.outcome.add_done_callback(partial(self._finish, key))
                self.runner.submit(search)
                self._open[key] = _PendingQuestion(search, rows, send, self._clock())
            self._open[key].heard_at = self._clock()
            return True

    def is_due(self, is_behind: bool) -> bool:
        self._cancel(heard_before=self._clock() - _ABANDONED_SECONDS)
        self.runner.memory.cache.expire(_CACHED_SECONDS)
        return self.runner.has_next and (not is_behind or self._clock() > self._rest_until)

    def answer_next(self) -> None:
        """Call it only when all that was counted is committed."""
        self._began = self._clock()
        with self._compute, self._compute.stage("answer"):
            self.runner.run_next()
        self._rest()

    def close(self) -> None:
        """The clients' next repeats reach the next leader."""
        self._cancel(heard_before=float("inf"))
        self.runner.memory.cache.clear()  # or its miners would keep the shard's orders

    def _rest(self) -> None:
        self._rest_until = self._clock() + _INTAKE_SHARE * (self._clock() - self._began)

    def _cancel(self, heard_before: float) -> None:
        with self._lock:
            for one in [one for one in self._open.values() if one.heard_at < heard_before]:
                self.runner.cancel(one.search)

    def _finish(self, key: bytes, outcome: Future[Answer]) -> None:
        with self._lock:
            one = self._open.pop(key)
            if not outcome.cancelled():
                self._rest()
            if one.search.stop.is_set():
                return
            self._answered[key] = None
            if len(self._answered) > _MAX_REMEMBERED:
                del self._answered[next(iter(self._answered))]
        try:
            is_complete, messages = _messages(one.search.question, outcome.result(), one.rows)
            label = "complete" if is_complete else "incomplete"
        except Exception as error:
            if not isinstance(error, BadInput | Unavailable):
                log.exception("a question could not be answered")
            label, messages = "refused", [refusal(error)]
        self._metrics.questions.labels(label).inc()
        for message in messages:
            one.send(message)


def _messages(question: ResolvedQuestion, answer: Answer, rows: int | None) -> tuple[bool, list[bytes]]:
    """Whether the answer is complete, and its messages."""
    result, (epoch, version, offsets), had_time_cap = answer
    label = output.label(question.stream, epoch, version, question.view.name)
    if isinstance(question.wants, Cart):
        return True, [dumps({**label, "offsets": offsets, **result})]
    if had_time_cap and result.is_cut_short:
        result = replace(result, reason=f"{_TIME_CAPPED}: {result.reason}")
    if rows and isinstance(result, PatternSet):
        label["summary"] = summarize(result)._asdict()
        result = result.take(np.arange(min(rows, len(result))))
    result, parts = output.split(result, label, offsets, MAX_ANSWER, lift=bool(rows))
    return result.complete, parts


class Dispatcher:
    """Hands each question to the queue of the shard that has its stream. It never stops the worker."""

    def __init__(
        self,
        settings: Settings,
        clients: Clients,
        metrics: Metrics,
        queues: Callable[[], Mapping[int, QuestionQueue]],
    ) -> None:
        self._settings, self._topics, self._clients = settings, settings.topics, clients
        self._metrics, self._queues = metrics, queues
        self._producer = clients.plain_producer(fixed={"max.in.flight": 1})  # an answer's parts stay in order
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
            if not isinstance(error, BadInput | Unavailable) and self._rate_limit.allows("deliver"):
                log.exception("a question could not be taken")
            self._metrics.questions.labels("refused").inc()
            reply(refusal(error))

    def _offer(self, key: bytes, value: bytes, queues: Mapping[int, QuestionQueue], reply: Send) -> None:
        (asked, rows), first = read_question(value), queues[min(queues)]
        led = replace(first.replicas, held=[one for queue in queues.values() for one in queue.replicas.held])
        own = choose_view(asked, led.views)
        if led.shards > 1 and not asked.stream:  # other workers have other streams, so none is "the only one"
            asked = replace(asked, stream=TOTAL if own.total or asked.total else DEFAULT_STREAM)
        try:
            question = resolve(asked, led, self._zone, self._settings.budget)
        except NotFound as error:
            if error.setting != "stream":
                raise
            names = led.names(own.name)
            others = {"stream": asked.stream, "streams": len(names), "first_streams": nsmallest(10, names)}
            reply(dumps({"absent": list(queues), "shards": led.shards, **others}))
            return
        holders = (queue for queue in queues.values() if queue.replicas.has(own.name, question.stream))
        if led.answers(own.name) and next(holders, first).offer(key, question, rows, reply):
            reply(b'{"waiting":true}')

    def _reply(self, key: bytes, value: bytes) -> None:
        try:
            send(self._producer, Outgoing(self._topics.answers, key, value), self._report)
        except KafkaException as error:
            self._report(error.args[0], None)

    def _report(self, error: KafkaError | None, _: Message | None) -> None:
        if error and self._rate_limit.allows("reply"):
            log.warning(self._clients.failure(error, f"write to {self._topics.answers}"))
