"""Answers questions from the lists, between batches."""

from collections.abc import Callable, Mapping
from threading import Event, Lock

from miner.errors import BadInput
from worker.observe.compute import Clock, ComputeLock
from worker.observe.metrics import Metrics
from worker.protocol import output
from worker.questions.question import Question
from worker.state.replica import Replica

_MOST_WAITING = 100
_ABANDONED_SECONDS = 60  # since the asker last repeated the question
_INTAKE_SHARE = 4  # when behind, intake gets this many times as long as the last answer took

Reply = Callable[[bytes, bytes], None]  # sends a value under a question's id


class QuestionQueue:
    """One leader's waiting questions. `offer` is called from the dispatcher's thread."""

    def __init__(
        self, replica: Replica, metrics: Metrics, compute: ComputeLock, halt: Event, clock: Clock
    ) -> None:
        self._replica, self._metrics, self._compute = replica, metrics, compute
        self._halt, self._clock = halt, clock
        self._waiting: dict[bytes, tuple[Question, Reply, float]] = {}
        self._lock = Lock()
        self._rest_until = 0.0

    def has(self, stream: str) -> bool:
        return stream in self._replica.streams

    def offer(self, question: Question, reply: Reply) -> None:
        with self._lock:
            if len(self._waiting) >= _MOST_WAITING and question.id not in self._waiting:
                raise BadInput(f"{_MOST_WAITING} questions are waiting already; ask again later")
            self._waiting[question.id] = question, reply, self._clock()

    def is_due(self, is_behind: bool) -> bool:
        return bool(self._waiting) and (not is_behind or self._clock() > self._rest_until)

    def answer(self, offsets: Mapping[int, int]) -> None:
        """Answer the question that has waited longest."""
        with self._lock:
            question, reply, asked_at = next(iter(self._waiting.values()))
        if (began := self._clock()) < asked_at + _ABANDONED_SECONDS:
            stream = self._replica.streams[question.stream]
            with self._compute, self._compute.stage("answer"):
                result = stream.miner.mine(
                    question.query, question.budget, self._halt, explain=question.explain
                )
                label = output.label(stream.name, self._replica.epoch, stream.state.version)
                result, parts = output.split(result, label, offsets)
            for part in () if self._halt.is_set() else parts:
                reply(question.id, part)
            self._metrics.questions.labels("complete" if result.complete else "incomplete").inc()
            self._rest_until = self._clock() + _INTAKE_SHARE * (self._clock() - began)
        with self._lock:
            del self._waiting[question.id]
