"""Runs searches beside the event loop, so that a costly one holds up nothing else.

A view, and any query that has proved cheap, is refreshed in place between commits. Any other is searched
on a snapshot, one at a time, while commits go on.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

from miner.asking.stream_miner import StreamMiner
from miner.query import BundleQuery, RulesQuery
from miner.question import ResolvedQuestion
from miner.result import Result
from worker.http.errors import Refusal
from worker.http.source import Source, Stamp

if TYPE_CHECKING:
    from worker.http.spanning import Spanning

MAX_WAITING = 8  # on snapshots
_MAX_REFRESHING = 256
_CHEAP_SECONDS = 1.5
_FRESH_SECONDS = 0.25  # under steady input, callers within this time share an answer
_WORKERS_REST = 4  # times as long as they took, before the workers get the same question again
_KEPT_QUESTIONS, _KEPT_PATTERNS = 32, 10_000


class Answer(NamedTuple):
    result: Result
    stamp: Stamp
    fresh_until: float
    bodies: dict[str, bytes]  # by format, as far as it has been written


@dataclass
class _Flight:
    """A search, and how many callers wait for it."""

    task: asyncio.Task[Answer]
    callers: int = 0


@dataclass
class _Asked:
    """What is kept of a recent question."""

    is_view: bool
    is_cheap: bool
    answer: Answer | None = None
    flight: _Flight | None = None
    standing: Callable[..., Result] | None = None
    generation: int = -1  # of the source, when `standing` was made

    def keep(self, result: Result, stamp: Stamp, seconds: float, stop: Event) -> Answer:
        answer = Answer(result, stamp, time.monotonic() + seconds, {})
        if not stop.is_set():
            self.answer = answer if sum(map(len, result.tables("json").values())) <= _KEPT_PATTERNS else None
        return answer


class _Queue:
    """Runs one search at a time on another thread, and stops it if it is cancelled."""

    def __init__(self, most_waiting: int) -> None:
        self.size, self._most = 0, most_waiting
        self._turn = asyncio.Lock()

    async def run(self, search: Callable[[Event], Answer]) -> Answer:
        if self.size > self._most:
            raise Refusal(429, f"{self._most} searches are waiting already. Ask again in a moment.")
        self.size += 1
        try:
            async with self._turn:
                stop = Event()
                running = asyncio.get_running_loop().run_in_executor(None, search, stop)
                try:
                    return await asyncio.shield(running)
                finally:
                    stop.set()
                    await asyncio.wait([running])
        finally:
            self.size -= 1


class Searches:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._in_place, self._on_snapshots = _Queue(_MAX_REFRESHING), _Queue(MAX_WAITING)
        self._recent: dict[ResolvedQuestion, _Asked] = {}  # the oldest first

    def __len__(self) -> int:
        return self._in_place.size + self._on_snapshots.size

    async def answer(self, question: ResolvedQuestion) -> Answer:
        """Callers of one question share a search, which stops when the last of them is cancelled."""
        asked = self._recall(question)
        if (answer := asked.answer) and self._is_fresh(answer):
            return answer
        if not asked.flight or asked.flight.task.done():
            asked.flight = _Flight(asyncio.create_task(self._start(question, asked)))
        flight = asked.flight
        flight.callers += 1
        try:
            return await asyncio.shield(flight.task)
        finally:
            flight.callers -= 1
            if not flight.callers:
                flight.task.cancel()
                asked.flight = None if asked.flight is flight else asked.flight

    async def _start(self, question: ResolvedQuestion, asked: _Asked) -> Answer:
        if spanning := self._source.spanning(question.view):
            is_cheap = spanning.is_published(question)
            search = partial(self._ask, spanning, question, asked)
        else:
            is_cheap = asked.is_cheap
            search = partial(self._refresh if is_cheap else self._search, question, asked)
        return await (self._in_place if is_cheap else self._on_snapshots).run(search)

    def _recall(self, question: ResolvedQuestion) -> _Asked:
        is_view = question.view == self._source.views.get(question.view.name) and not question.wants
        is_cheap = is_view or isinstance(question.wants, BundleQuery)
        asked = self._recent.pop(question, None) or _Asked(is_view, is_cheap)
        self._recent[question] = asked
        if len(self._recent) > _KEPT_QUESTIONS:
            del self._recent[next(iter(self._recent))]
        return asked

    def _is_fresh(self, answer: Answer) -> bool:
        return time.monotonic() < answer.fresh_until or answer.stamp.revision == self._source.revision

    def _refresh(self, question: ResolvedQuestion, asked: _Asked, stop: Event) -> Answer:
        source, (view, stream, *_) = self._source, question
        with source.turn:
            if not asked.standing or asked.generation != source.generation:
                with source.reading:
                    miner = source.miner(view, stream).standing(view.query)
                    asked.standing = _searching(miner, question) if question.wants else miner.patterns
                asked.generation = source.generation
            return self._find(asked.standing, question, asked, source.stamp(view, stream), stop)

    def _search(self, question: ResolvedQuestion, asked: _Asked, stop: Event) -> Answer:
        source, (view, stream, *_) = self._source, question
        asked.standing = None
        with source.turn:
            with source.reading:
                miner, stamp = source.miner(view, stream), source.stamp(view, stream)
            if miner.nbytes > source.room():  # then commits must wait
                return self._find(_searching(miner, question), question, asked, stamp, stop)
            snapshot = miner.snapshot()
        return self._find(_searching(snapshot, question), question, asked, stamp, stop)

    def _ask(self, spanning: "Spanning", question: ResolvedQuestion, asked: _Asked, stop: Event) -> Answer:
        stamp, began = self._source.stamp(question.view, question.stream), time.monotonic()
        result, version, offsets = spanning.find(question, stop)
        rest = _FRESH_SECONDS + _WORKERS_REST * (time.monotonic() - began)
        return asked.keep(result, stamp._replace(version=version, offsets=offsets), rest, stop)

    def _find(
        self,
        search: Callable[..., Result],
        question: ResolvedQuestion,
        asked: _Asked,
        stamp: Stamp,
        stop: Event,
    ) -> Answer:
        began = time.monotonic()
        result = search(question.budget, stop, explain=question.explain)
        if not stop.is_set():  # a view's full search may be slow, but its refreshes then are not
            asked.is_cheap = time.monotonic() < began + _CHEAP_SECONDS or (
                asked.is_view and not result.is_cut_short
            )
        return asked.keep(result, stamp, _FRESH_SECONDS, stop)


def _searching(miner: StreamMiner, question: ResolvedQuestion) -> Callable[..., Result]:
    """Takes a budget, `stop` and `explain`."""
    query, wants = question.view.query, question.wants
    if isinstance(wants, BundleQuery | RulesQuery):
        return lambda budget, stop, **_: miner.answer(query, wants, budget, stop)
    return partial(miner.mine, query)
