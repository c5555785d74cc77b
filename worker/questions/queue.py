"""A leader's waiting questions. Each is searched once, on a copy of its stream, while counting goes on."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from threading import Event, Lock, Thread
from typing import cast

from miner.asking.stream_miner import StreamMiner
from miner.errors import BadInput
from miner.query import Budget
from miner.question import ResolvedQuestion
from miner.suggestions.suggestions import Cart
from worker.observe.compute import Clock, ComputeLock
from worker.observe.metrics import Metrics
from worker.protocol import output
from worker.questions.answering import Subject, search, suggest
from worker.questions.messages import refusal
from worker.spread.asker import Asker, MergedMiner
from worker.state.replica import Replica

log = logging.getLogger("worker")

_MOST_WAITING, _MOST_REMEMBERED = 100, 10_000
_ABANDONED_SECONDS = 15  # since the asker last repeated the question
_INTAKE_SHARE = 4  # when behind, intake gets this many times as long as the last answer took
_MOST_COPIED = 2**30  # bytes; copying more would delay a set by over a second
_IN_PLACE_SECONDS = 0.7

Reply = Callable[[bytes], None]


@dataclass
class _Asked:
    question: ResolvedQuestion
    rows: int | None
    reply: Reply
    heard_at: float
    stop: Event = field(default_factory=Event)


class QuestionQueue:
    """`offer` is called from the dispatcher's thread. `room` gives the bytes left under the memory limit."""

    def __init__(
        self,
        replica: Replica,
        metrics: Metrics,
        compute: ComputeLock,
        halt: Event,
        clock: Clock,
        room: Callable[[], int] = lambda: sys.maxsize,
        asker: Asker | None = None,  # in the one shard that answers for the views that span them all
    ) -> None:
        self._asker = asker
        self.replica, self._metrics, self._compute = replica, metrics, compute
        self._halt, self._clock, self._room = halt, clock, room
        self._lock = Lock()
        self._waiting: dict[bytes, _Asked] = {}  # until it is answered
        self._answered: dict[bytes, None] = {}  # a repeat may cross its answer
        self._searching: _Asked | None = None
        self._searcher: Thread | None = None
        self._rest_until = 0.0

    def has(self, view: str, stream: str) -> bool:
        if view in self.replica.merged:
            return self._asker is not None and stream == self.replica.merged[view]
        return self.replica.has(view, stream)

    def offer(self, key: bytes, question: ResolvedQuestion, rows: int | None, reply: Reply) -> bool:
        """Whether the question still waits for its answer."""
        with self._lock:
            if key in self._answered:
                return False
            if len(self._waiting) >= _MOST_WAITING and key not in self._waiting:
                raise BadInput(f"{_MOST_WAITING} questions are waiting already; ask again later")
            self._waiting.setdefault(key, _Asked(question, rows, reply, 0)).heard_at = self._clock()
            return True

    def is_due(self, is_behind: bool) -> bool:
        if (asked := self._searching) and self._is_abandoned(asked):
            asked.stop.set()
        return self._next() is not None and (not is_behind or self._clock() > self._rest_until)

    def answer(self, offsets: Mapping[int, int]) -> None:
        """Begin on the question that has waited longest. A cart does not wait for a search."""
        if (key := self._next()) is None:
            return
        asked, began = self._waiting[key], self._clock()
        question, budget = asked.question, asked.question.budget
        with self._contained(key, asked, began), self._compute, self._compute.stage("answer"):
            if self._is_abandoned(asked):
                self._finish(key, began)
                return
            subject, room = self._subject(question, dict(offsets)), self._room()
            if isinstance(question.wants, Cart):
                self._send(key, asked, began, True, [suggest(question, subject)])
            elif (size := subject.miner.nbytes) <= min(_MOST_COPIED, room // 2):
                copy = subject._replace(miner=subject.miner.snapshot())
                budget = replace(budget, max_bytes=max(1, min(budget.max_bytes, room - size)))
                self._searching = asked
                self._searcher = Thread(target=self._search, args=(key, copy, budget, began), daemon=True)
                self._searcher.start()
            else:
                seconds, most = min(budget.max_seconds, _IN_PLACE_SECONDS), min(budget.max_bytes, room)
                budget = replace(budget, max_seconds=seconds, max_bytes=max(1, most))
                why = "the stream is too large to copy, so counting waited, which `iihum serve` avoids"
                self._send(key, asked, began, *search(question, asked.rows, subject, budget, self._halt, why))

    def close(self) -> None:
        """Stop the search. Its asker's next repeat reaches the next leader."""
        if asked := self._searching:
            asked.stop.set()

    def wait(self) -> None:
        """Until no search runs."""
        if self._searcher:
            self._searcher.join()

    def _next(self) -> bytes | None:
        with self._lock:
            carts = (key for key, asked in self._waiting.items() if isinstance(asked.question.wants, Cart))
            return next(carts if self._searching else iter(self._waiting), None)

    def _is_abandoned(self, asked: _Asked) -> bool:
        return self._halt.is_set() or self._clock() > asked.heard_at + _ABANDONED_SECONDS

    def _subject(self, question: ResolvedQuestion, offsets: Mapping[int, int]) -> Subject:
        replica, view, stream = self.replica, question.view.name, question.stream
        label = output.label(stream, replica.epoch, replica.version(view, stream), view)
        if self._asker and view in replica.merged:
            merged = MergedMiner.of(self._asker, replica.views[view], question.view)
            return Subject(cast(StreamMiner, merged), label, merged.offsets)
        return Subject(replica.streams.miner(question.view, stream), label, offsets)

    def _search(self, key: bytes, subject: Subject, budget: Budget, began: float) -> None:
        asked = self._waiting[key]
        try:
            with self._contained(key, asked, began):
                self._send(
                    key, asked, began, *search(asked.question, asked.rows, subject, budget, asked.stop)
                )
        finally:
            self._searching = None

    def _send(self, key: bytes, asked: _Asked, began: float, is_complete: bool, parts: list[bytes]) -> None:
        is_wanted = not asked.stop.is_set() and not self._halt.is_set()
        self._finish(key, began, is_wanted)
        if is_wanted:
            self._metrics.questions.labels("complete" if is_complete else "incomplete").inc()
            for part in parts:
                asked.reply(part)

    @contextmanager
    def _contained(self, key: bytes, asked: _Asked, began: float) -> Iterator[None]:
        """Whatever goes wrong with a question is its asker's trouble alone."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, BadInput):
                log.exception("a question could not be answered")
            self._finish(key, began, True)
            self._metrics.questions.labels("refused").inc()
            asked.reply(refusal(error))

    def _finish(self, key: bytes, began: float, is_answered: bool = False) -> None:
        with self._lock:
            self._waiting.pop(key, None)
            if is_answered:
                self._answered[key] = None
            if len(self._answered) > _MOST_REMEMBERED:
                del self._answered[next(iter(self._answered))]
        self._rest_until = self._clock() + _INTAKE_SHARE * (self._clock() - began)
