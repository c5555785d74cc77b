"""Puts requests to the runner. Callers of one question share a search, and its answer while that is fresh."""

import asyncio
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from threading import Event

from miner.asking.stream_miner import StreamMiner
from miner.query import BundleQuery
from miner.question import ResolvedQuestion
from miner.suggestions.suggestions import Cart
from worker.ask import runner
from worker.ask.runner import Answer, Compute, Priority, Runner, Search, Target
from worker.http.source import Commit, Source
from worker.observe.memory import size_of

MAX_WAITING = 8  # costly searches, beside the one that runs

_CHEAP_SECONDS = 1.5  # a query that took less is refreshed in place the next time
_FRESH_SECONDS = 0.25  # under steady input, callers within this time share an answer
_WORKERS_REST = 4  # times as long as they took, before the workers get the same question again


def item_supports(
    question: ResolvedQuestion, miner: StreamMiner, stop: Event
) -> tuple[dict[str, int], dict[str, str]]:
    """A brief `Compute`: the support of each item, and the labels."""
    return miner.items(), miner.labels


@dataclass
class _SharedSearch:
    """A search for all who ask the same, and then its answer."""

    commit: Commit  # of the orders that it searched
    search: Search = field(init=False)
    began: float = 0.0
    fresh_until: float = 0.0
    is_cheap: bool = False
    callers: int = 0
    bodies: dict[Hashable, bytes] = field(default_factory=dict)


class Searches:
    """Use it on the event loop."""

    def __init__(self, source: Source) -> None:
        self._source, self._cache = source, source.memory.cache
        self._thread = ThreadPoolExecutor(1, "searches")
        self._runner = Runner(source.memory, MAX_WAITING + 1, lambda: self._thread.submit(self._run_next))
        self._running: dict[Hashable, _SharedSearch] = {}

    def __len__(self) -> int:
        return len(self._runner)

    async def answer(self, question: ResolvedQuestion, compute: Compute = runner.answer) -> Answer:
        """Its search stops when the last of its callers is cancelled."""
        return (await self._answer(question, compute))[0]

    async def dated(self, question: ResolvedQuestion, compute: Compute) -> tuple[Answer, Commit]:
        """A shared answer may be of an earlier commit than the latest."""
        answer, shared = await self._answer(question, compute)
        return answer, shared.commit

    async def written(
        self, question: ResolvedQuestion, form: Hashable, write: Callable[[Answer], bytes]
    ) -> bytes:
        """What `write` makes of the answer, on another thread. It is cached with it, under `form`."""
        answer, shared = await self._answer(question, runner.answer)
        if (body := shared.bodies.get(form)) is None:
            body = shared.bodies[form] = await asyncio.to_thread(write, answer)
            self._put(shared)
        return body

    async def _answer(self, question: ResolvedQuestion, compute: Compute) -> tuple[Answer, _SharedSearch]:
        source, key = self._source, (question, compute)
        is_brief = compute is item_supports or isinstance(question.wants, Cart)
        if is_brief and source.is_local(question.view):
            look = partial(self._look, question, compute)
            if question.view.level and isinstance(question.wants, Cart) and question.wants.terms:
                return await source.read_on_thread(look)  # other filters make it group all orders again
            return await source.read(look, builds=(question.view, question.stream, compute))
        last: _SharedSearch | None = self._cache.get(key)
        if last and (time.monotonic() < last.fresh_until or last.commit.revision == source.identity):
            return last.search.outcome.result(), last
        shared = self._running.get(key)
        if not shared or shared.search.outcome.done():
            is_likely_cheap = source.is_standing(question) or isinstance(question.wants, BundleQuery)
            is_cheap = last.is_cheap if last else is_likely_cheap
            shared = self._running[key] = self._submit(question, compute, is_cheap)
        shared.callers += 1
        try:
            return await _outcome(shared.search), shared
        finally:
            shared.callers -= 1
            if not shared.callers:
                self._runner.cancel(shared.search)
                if self._running.get(key) is shared:
                    del self._running[key]

    def _look(self, question: ResolvedQuestion, compute: Compute) -> tuple[Answer, _SharedSearch]:
        miner, position = self._source.find(question)
        return Answer(compute(question, miner, Event()), position), _SharedSearch(self._source.commit)

    def _submit(self, question: ResolvedQuestion, compute: Compute, is_cheap: bool) -> _SharedSearch:
        shared = _SharedSearch(self._source.commit)

        def find(question: ResolvedQuestion) -> Target:
            shared.commit, shared.began = self._source.commit, time.monotonic()
            return self._source.find_for_search(question)

        shared.search = Search(question, find, Priority.STANDING if is_cheap else Priority.COSTLY, compute)
        shared.search.outcome.add_done_callback(lambda _: self._keep(shared))
        self._runner.submit(shared.search)
        return shared

    def _keep(self, shared: _SharedSearch) -> None:
        source, search, now = self._source, shared.search, time.monotonic()
        if search.stop.is_set() or search.outcome.exception():
            return
        question, result, seconds = search.question, search.outcome.result().result, now - shared.began
        is_local = source.is_local(question.view)
        # A view's first search may be slow, but then its refreshes are not.
        is_refreshed = source.is_standing(question) and not getattr(result, "is_cut_short", False)
        shared.is_cheap = is_refreshed or (is_local and seconds < _CHEAP_SECONDS)
        shared.fresh_until = now + _FRESH_SECONDS + (0 if is_local else _WORKERS_REST * seconds)
        self._put(shared)

    def _put(self, shared: _SharedSearch) -> None:
        search = shared.search
        if shared.fresh_until:  # which one that was stopped never gets
            size = size_of(search.outcome.result().result) + sum(map(len, shared.bodies.values()))
            self._cache.put((search.question, search.compute), shared, size)

    def _run_next(self) -> None:
        if self._runner.has_next:
            with self._source.searching():
                self._runner.run_next()


async def _outcome(search: Search) -> Answer:
    """Unlike `asyncio.wrap_future`, it leaves the search running if this caller is cancelled."""
    loop, has_ended = asyncio.get_running_loop(), asyncio.Event()
    search.outcome.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(has_ended.set))
    await has_ended.wait()
    return search.outcome.result()
