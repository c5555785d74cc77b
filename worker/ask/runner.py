"""Runs the searches of a worker or a server: in what order, in place or on a copy, and with what memory.

A search in place keeps the orders from changing, but can refresh what an earlier one found. A search on a
copy has a thread of its own, so counting goes on, but it starts from nothing and needs the memory. Copying
keeps the orders from changing too, so a question first gets a trial in place of about that length. If
that ran out of time only because there are many orders, it is resumed in place after the next batch.
Only a search for patterns can be resumed, so rules get one trial that is as long as a pause may be.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from enum import IntEnum
from math import inf
from threading import Event, Lock, Thread
from typing import Any, NamedTuple

from miner.asking.stream_miner import StreamMiner
from miner.query import Budget, BundleQuery, RulesQuery
from miner.question import ResolvedQuestion
from miner.streams import Streams
from miner.suggestions.suggestions import Cart
from miner.view import View
from worker.errors import Busy
from worker.observe.memory import MemoryLimit
from worker.protocol.suggestions import suggestions

MAX_PAUSE_SECONDS = 1.5  # that a question may hold up a worker's counting by searching in place

_MAX_COPY_BYTES = 2**30  # copying more would delay a set by over a second
_TRIAL_SECONDS, _TRIAL_SECONDS_A_BYTE = 0.1, 3e-9
_MAX_IN_PLACE = 256  # searches that wait to run in place
_LEAST_SHARE = 10  # a search may take a tenth of the memory limit, even if the process is full
_USUAL_SHARE = 4  # and the cache is emptied until it can take a quarter


class Priority(IntEnum):
    BRIEF = 0  # no search at all, as for a cart
    STANDING = 1  # a view, or another query that is refreshed in place
    COSTLY = 2  # anything else; it is searched on a copy if its trial fails


class Position(NamedTuple):
    """The point in a group's history for which an answer holds."""

    epoch: str
    version: int  # of the latest published set of the same view and stream
    offsets: Mapping[int, int]


class Target(NamedTuple):
    """The orders that a question is about."""

    miner: StreamMiner
    position: Position


class Answer(NamedTuple):
    result: Any
    position: Position
    had_time_cap: bool = False  # it had less time than its budget, because counting waited for it


Compute = Callable[[ResolvedQuestion, StreamMiner, Event], Any]


def answer(question: ResolvedQuestion, miner: StreamMiner, stop: Event) -> Any:
    """The usual `Compute`: the patterns, or whatever else the question wants."""
    if isinstance(question.wants, Cart):
        return suggestions(miner, question.wants)
    if isinstance(question.wants, BundleQuery | RulesQuery):
        return miner.answer(question.view.query, question.wants, question.budget, stop)
    result = miner.patterns(question.budget, stop, explain=question.explain)
    return result if miner.query == question.view.query else result.shortened(question.view.query)


def find_miner(streams: Streams, question: ResolvedQuestion, memory: MemoryLimit) -> StreamMiner:
    """A miner that is up to date.

    The view's own serves a question that only shortens its list. Any other is cached, so that asking again
    needs only a refresh.
    """
    own = streams.views[question.view.name]
    view = own if _only_shortens(question.view, own) else question.view
    key = streams, view, question.stream
    miner: StreamMiner = memory.cache.get(key) or streams.miner(view, question.stream, memory.require)
    size = miner.own_bytes  # which brings it up to date
    if view != own:
        memory.cache.put(key, miner, size)
    return miner


def _only_shortens(asked: View, own: View) -> bool:
    if not (asked.query.top_k and own.query.top_k and asked.query.top_k < own.query.top_k):
        return False
    return asked == replace(own, query=own.query.changed(top_k=asked.query.top_k))


@dataclass(eq=False)
class Search:
    """A question on its way to an answer. Whatever goes wrong with it ends up in `outcome`."""

    question: ResolvedQuestion
    find: Callable[[ResolvedQuestion], Target]
    priority: Priority = Priority.COSTLY
    compute: Compute = answer
    max_pause: float = inf  # seconds, if it is costly and must run in place
    trial_seconds: float = 0.0  # what its trials have been given so far
    stop: Event = field(default_factory=Event)
    outcome: Future[Answer] = field(default_factory=Future)


class Runner:
    """Any thread may `submit` and `cancel`. Whoever starts a search must keep the orders from changing.

    Submitted searches start by priority, and the costly ones one at a time. `wake` is called whenever
    another may be able to start.
    """

    def __init__(
        self, memory: MemoryLimit, max_costly: int = 100, wake: Callable[[], object] = lambda: None
    ) -> None:
        self.memory, self._max_costly, self._wake = memory, max_costly, wake
        self._lock = Lock()
        self._submitted: dict[Search, bool] = {}  # until it ends, and whether it has started
        self._threads: list[Thread] = []

    def __len__(self) -> int:
        return len(self._submitted)

    def submit(self, search: Search) -> None:
        """Raises `Busy` if too many of its priority are there already."""
        most = self._max_costly if search.priority is Priority.COSTLY else _MAX_IN_PLACE
        with self._lock:
            if sum(other.priority is search.priority for other in self._submitted) >= most:
                raise Busy(f"{most} questions are running or waiting already; ask again later")
            self._submitted[search] = False
        search.outcome.add_done_callback(lambda _: self._remove(search))
        self._wake()

    def cancel(self, search: Search) -> None:
        """One that has started ends soon, with a result that is cut short."""
        search.stop.set()
        search.outcome.cancel()

    @property
    def has_next(self) -> bool:
        return self._next() is not None

    def run_next(self) -> None:
        if search := self._next(is_taken=True):
            self.run(search)

    def run(self, search: Search) -> None:
        """Start it at once. When this returns, it has ended, runs on a copy, or is queued to be resumed."""
        if not (search.outcome.running() or search.outcome.set_running_or_notify_cancel()):
            return
        try:
            result = self._run(search, search.find(search.question))
        except Exception as error:
            search.outcome.set_exception(error)
        else:
            if result:
                search.outcome.set_result(result)

    def run_on_copy(self, search: Search) -> bool:
        """False, and the search is dropped, if there is no room for a copy."""
        target = search.find(search.question)
        if has_room := self._has_room_to_copy(target.miner):
            search.outcome.set_running_or_notify_cancel()
            self._start_on_copy(search, target)
        return has_room

    def within_memory(self, budget: Budget, share: float = 1) -> Budget:
        """The budget, with no more than this share of the memory that is left."""
        memory = self.memory
        wanted = min(budget.max_bytes, memory.limit // _USUAL_SHARE) if memory.cache.nbytes else 0
        room = max(memory.room(wanted), memory.limit // _LEAST_SHARE)
        return replace(budget, max_bytes=max(1, min(budget.max_bytes, int(share * room))))

    def join(self) -> None:
        """Wait for the searches on copies."""
        for thread in self._threads:
            thread.join()

    def _run(self, search: Search, target: Target) -> Answer | None:
        """None if it goes on later, or on a copy."""
        miner = target.miner
        is_cheap = miner.is_local and search.priority is not Priority.COSTLY
        if is_cheap or not self._has_room_to_copy(miner):
            return self._in_place(search, target, search.max_pause)
        if miner.is_local and search.compute is answer:
            seconds = _trial_seconds(search.question, miner)
            trial = self._in_place(search, target, seconds)
            if not (trial.had_time_cap and trial.result.is_cut_short) or search.stop.is_set():
                return trial
            has_progress = search.trial_seconds or miner.counters.get("resumable_searches")
            can_resume = has_progress and not search.question.wants
            search.trial_seconds += seconds
            if can_resume and 2 * search.trial_seconds < search.question.budget.max_seconds:
                self._queue_again(search)
                return None
        self._start_on_copy(search, target)
        return None

    def _in_place(self, search: Search, target: Target, seconds: float) -> Answer:
        budget = self.within_memory(search.question.budget)
        if had_time_cap := seconds < budget.max_seconds:
            budget = replace(budget, max_seconds=seconds)
        return _computed(search, target, budget)._replace(had_time_cap=had_time_cap)

    def _has_room_to_copy(self, miner: StreamMiner) -> bool:
        """It needs as much room again to search the copy."""
        size = miner.nbytes
        return not size or (size <= _MAX_COPY_BYTES and self.memory.room(2 * size) >= 2 * size)

    def _start_on_copy(self, search: Search, target: Target) -> None:
        """It leaves half of the memory that is free to the other searches."""
        copy = target._replace(miner=target.miner.single_use_copy())
        budget = self.within_memory(search.question.budget, share=0.5)
        thread = Thread(target=_complete, args=(search, copy, budget), name="search", daemon=True)
        thread.start()
        self._threads = [*filter(Thread.is_alive, self._threads), thread]

    def _next(self, is_taken: bool = False) -> Search | None:
        with self._lock:
            running = {search.priority for search, has_started in self._submitted.items() if has_started}
            held_back = running & {Priority.COSTLY}
            ready = [
                search
                for search, has_started in self._submitted.items()
                if not has_started and search.priority not in held_back
            ]
            search = min(ready, key=lambda search: search.priority, default=None)
            if search and is_taken:
                self._submitted[search] = True
            return search

    def _queue_again(self, search: Search) -> None:
        with self._lock:
            self._submitted[search] = False
        self._wake()

    def _remove(self, search: Search) -> None:
        with self._lock:
            del self._submitted[search]
        self._wake()


def _trial_seconds(question: ResolvedQuestion, miner: StreamMiner) -> float:
    if isinstance(question.wants, RulesQuery):
        return MAX_PAUSE_SECONDS
    return min(_TRIAL_SECONDS + _TRIAL_SECONDS_A_BYTE * miner.nbytes, MAX_PAUSE_SECONDS)


def _computed(search: Search, target: Target, budget: Budget) -> Answer:
    result = search.compute(search.question._replace(budget=budget), target.miner, search.stop)
    return Answer(result, target.position)


def _complete(search: Search, target: Target, budget: Budget) -> None:
    try:
        found = _computed(search, target, budget)
    except Exception as error:
        search.outcome.set_exception(error)
    else:
        search.outcome.set_result(found)
