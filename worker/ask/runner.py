"""Runs the searches of a worker or a server: in what order, in place or on a copy, and with what memory.

A search in place keeps the orders from changing, but can refresh what an earlier one found. A search on a
copy has a thread of its own, so counting goes on, but it starts from nothing and needs the memory.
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
from miner.suggestions.suggestions import Cart
from worker.errors import Busy
from worker.observe.memory import MemoryLimit
from worker.protocol.suggestions import suggestions

MAX_PAUSE_SECONDS = 0.7  # that a question may hold up a worker's counting, if there is no room for a copy

_MAX_COPY_BYTES = 2**30  # copying more would delay a set by over a second
_MAX_IN_PLACE = 256  # searches that wait to run in place
_SEARCH_SHARE = 10  # a search may take this part of the memory limit, even if the process is full


class Priority(IntEnum):
    BRIEF = 0  # no search at all, as for a cart
    STANDING = 1  # a view, or another query that is refreshed in place
    COSTLY = 2  # anything else; it is searched on a copy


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
    is_hurried: bool = False  # it had less time than its budget, because counting waited for it


Compute = Callable[[ResolvedQuestion, StreamMiner, Event], Any]


def answer(question: ResolvedQuestion, miner: StreamMiner, stop: Event) -> Any:
    """The usual `Compute`: the patterns, or whatever else the question wants."""
    if isinstance(question.wants, Cart):
        return suggestions(miner, question.wants)
    if isinstance(question.wants, BundleQuery | RulesQuery):
        return miner.answer(question.view.query, question.wants, question.budget, stop)
    return miner.patterns(question.budget, stop, explain=question.explain)


@dataclass(eq=False)
class Search:
    """A question on its way to an answer. Whatever goes wrong with it ends up in `outcome`."""

    question: ResolvedQuestion
    find: Callable[[ResolvedQuestion], Target]
    priority: Priority = Priority.COSTLY
    compute: Compute = answer
    max_pause: float = inf  # seconds, if it is costly and must run in place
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
        self._memory, self._max_costly, self._wake = memory, max_costly, wake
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
        """Start it at once. If it runs in place, it has ended when this returns."""
        if not search.outcome.set_running_or_notify_cancel():
            return
        try:
            target = search.find(search.question)
            wants_copy = search.priority is Priority.COSTLY or not target.miner.is_local
            if wants_copy and self._start_on_copy(search, target):
                return
            budget = self.within_memory(search.question.budget)
            target = target._replace(miner=target.miner.once()) if wants_copy else target
        except Exception as error:
            search.outcome.set_exception(error)
            return
        if is_hurried := search.max_pause < budget.max_seconds:
            budget = replace(budget, max_seconds=search.max_pause)
        _complete(search, target, budget, is_hurried)

    def run_on_copy(self, search: Search) -> bool:
        """False, and the search is dropped, if there is no room for a copy."""
        search.outcome.set_running_or_notify_cancel()
        return self._start_on_copy(search, search.find(search.question))

    def within_memory(self, budget: Budget, share: float = 1) -> Budget:
        """The budget, with no more than this share of the memory that is left."""
        least = self._memory.limit // _SEARCH_SHARE
        room = max(least, self._memory.room(least))
        return replace(budget, max_bytes=max(1, min(budget.max_bytes, int(share * room))))

    def join(self) -> None:
        """Wait for the searches on copies."""
        for thread in self._threads:
            thread.join()

    def _start_on_copy(self, search: Search, target: Target) -> bool:
        """It needs as much room again to search the copy, and leaves half of what is free to the others."""
        size = target.miner.nbytes
        if size > _MAX_COPY_BYTES or (size and self._memory.room(2 * size) < 2 * size):
            return False
        copy = target._replace(miner=target.miner.once(on_copy=True))
        budget = self.within_memory(search.question.budget, share=0.5)
        thread = Thread(target=_complete, args=(search, copy, budget), name="search", daemon=True)
        thread.start()
        self._threads = [*filter(Thread.is_alive, self._threads), thread]
        return True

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

    def _remove(self, search: Search) -> None:
        with self._lock:
            del self._submitted[search]
        self._wake()


def _complete(search: Search, target: Target, budget: Budget, is_hurried: bool = False) -> None:
    try:
        result = search.compute(search.question._replace(budget=budget), target.miner, search.stop)
    except Exception as error:
        search.outcome.set_exception(error)
    else:
        search.outcome.set_result(Answer(result, target.position, is_hurried))
