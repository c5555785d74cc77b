"""The orders that the server answers from, and the locks that keep them from changing meanwhile."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, tzinfo
from threading import Lock
from typing import NamedTuple, TypeVar

from xxhash import xxh3_64_hexdigest

from miner.question import Answerer, ResolvedQuestion
from miner.streams import Streams
from miner.view import View
from worker.ask.runner import Position, Target, find_miner
from worker.http.errors import Refusal
from worker.observe.memory import MemoryLimit

Value = TypeVar("Value")

_EVERYTHING = "-"  # a view that is not offered
_MAX_BUILT = 10_000


class Commit(NamedTuple):
    """The state of the orders that an answer holds for."""

    origin: str
    revision: str
    counted_at: str | None


def digest(*parts: object) -> str:
    """A short text that is the same on every server that has these parts."""
    return xxh3_64_hexdigest(ascii(parts).encode())


class Source(ABC):
    """An `Answerer`. A change of the orders waits for searches in place, but a brief look never does.

    Its attributes need no lock. Its methods must be called through `read`, or while `searching`.
    """

    _orders: Answerer
    is_live = is_sharded = has_counted = False
    stream_field: str | None = None  # the column or field that names the streams
    counted_at: str | None = None
    rejected_at: str | None = None  # when a message was last rejected
    has_leader: bool | None = None  # whether any worker leads a shard; None if that is not known

    def __init__(self, name: str, memory_limit: int, zone: tzinfo = UTC) -> None:
        self.name, self.zone, self.memory = name, zone, MemoryLimit(memory_limit)
        self.views: Mapping[str, View] = {}
        self.offsets: Mapping[int, int] = {}
        self.origin = ""  # tells this group, or these files, from any other of the same name
        self.identity = ""  # differs whenever answers may, and is the same on every server of the same orders
        self.rejected = 0  # messages, since the group began
        self.waiting = 0  # orders that do not count yet
        self.uncovered: Sequence[str] = ()  # the views whose windows reach back further than the orders
        self.unreadiness: str | None = None
        self._next_turn, self._turn, self._reading = Lock(), Lock(), Lock()
        # What has been read since the last change, and the cache's `evictions` at the time.
        self._built: dict[Hashable, int] = {}

    def names(self, view: str) -> list[str]:
        """The view's streams."""
        return self._orders.names(view)

    def has(self, view: str, stream: str) -> bool:
        return self._orders.has(view, stream)

    @property
    def levels(self) -> list[str]:
        return list(self._orders.levels)

    @abstractmethod
    def holder(self, stream: str) -> Streams:
        """The streams among which this one is, or would be."""

    @abstractmethod
    def _find(self, question: ResolvedQuestion) -> Target: ...

    @property
    def commit(self) -> Commit:
        return Commit(self.origin, self.identity, self.counted_at)

    def is_local(self, view: View) -> bool:
        """False if its stream spans a group's shards, so that only the workers can search it."""
        return True

    def is_standing(self, question: ResolvedQuestion) -> bool:
        """Whether it asks for a view's own patterns."""
        return question.view == self.views.get(question.view.name) and not question.wants

    def transactions(self, view: str, stream: str) -> int:
        return self.holder(stream).transactions(view, stream)

    def staleness(self) -> str | None:
        """Why answers may lack recent orders."""
        return None

    def require_ready(self) -> None:
        if self.unreadiness:
            raise Refusal(503, self.unreadiness)

    def find(self, question: ResolvedQuestion) -> Target:
        self.require_ready()
        return self._find(question)

    def find_for_search(self, question: ResolvedQuestion) -> Target:
        with self._reading:
            return self.find(question)

    async def read(self, look: Callable[[], Value], builds: Hashable = None) -> Value:
        """A brief look at the orders. It takes another thread if it might hold up the event loop.

        A look that uses a miner names that in `builds`, since the first after each change may be slow.
        """
        is_built = builds is None or self._built.get(builds) == self.memory.cache.evictions
        if is_built and self._reading.acquire(blocking=False):
            try:
                self.require_ready()
                return look()
            finally:
                self._reading.release()
        return await self.read_on_thread(look, builds)

    async def read_on_thread(self, look: Callable[[], Value], builds: Hashable = None) -> Value:
        return await asyncio.to_thread(self._read, look, builds)

    def _read(self, look: Callable[[], Value], builds: Hashable) -> Value:
        with self._reading:
            self.require_ready()
            value = look()
            if builds is not None and len(self._built) < _MAX_BUILT:
                self._built[builds] = self.memory.cache.evictions
            return value

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Keeps the orders from changing. Whoever waits goes next, so searches cannot starve a change."""
        with self._next_turn:
            self._turn.acquire()
        try:
            yield
        finally:
            self._turn.release()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.searching(), self._reading:
            self._built.clear()
            yield


def keeping_everything(views: Sequence[View]) -> list[View]:
    """With one that has no window, so that any window can be asked for."""
    views = [view.without_item_level() for view in views]
    return [*views, replace(views[0], name=_EVERYTHING, window=None, query=View().query)]


class FileSource(Source):
    """Orders that were read once, and never change."""

    _orders: Streams

    def __init__(
        self,
        name: str,
        streams: Streams,
        memory_limit: int,
        zone: tzinfo = UTC,
        stream_field: str | None = None,
    ) -> None:
        super().__init__(name, memory_limit, zone)
        self._orders, self.waiting = streams, streams.waiting
        self.origin = self.identity = digest(streams.digest(), str(zone), stream_field)
        self.stream_field, self.has_counted = stream_field, len(streams) > 0
        self.views = {name: view for name, view in streams.views.items() if name != _EVERYTHING}
        self.uncovered = [*filter(streams.lacks_orders, self.views)]

    def holder(self, stream: str) -> Streams:
        return self._orders

    def _find(self, question: ResolvedQuestion) -> Target:
        return Target(find_miner(self._orders, question, self.memory), Position("0" * 8, 0, {}))
