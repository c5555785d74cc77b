"""What the server answers from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import UTC, tzinfo
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import psutil

from miner.asking.stream_miner import StreamMiner
from miner.question import require_total
from miner.streams import Streams
from miner.view import View
from worker.http.errors import Refusal

if TYPE_CHECKING:
    from worker.http.spanning import Spanning

_KEPT_MINERS = 8


class Stamp(NamedTuple):
    """What an answer holds for."""

    revision: int
    epoch: str
    version: int
    offsets: Mapping[int, int]


class Source(ABC):
    """Whoever changes the orders holds `turn` and then `reading`, so either keeps them still.

    A search holds `turn`. What is brief holds `reading`, and so never waits for a search.
    """

    is_live = is_sharded = False
    counted_at: str | None = None

    def __init__(self, name: str, memory_limit: int, zone: tzinfo = UTC) -> None:
        self.name, self.zone, self.memory_limit = name, zone, memory_limit
        self.turn, self.reading = Lock(), Lock()
        self.views: Mapping[str, View] = {}
        self.offsets: Mapping[int, int] = {}
        self.revision = 0  # rises whenever the orders change
        self.generation = 0  # rises whenever the miners are replaced
        self.unreadiness: str | None = None
        self._process = psutil.Process()
        self._varied: dict[object, StreamMiner] = {}  # the oldest first

    @abstractmethod
    def names(self, view: str) -> list[str]:
        """The view's streams."""

    @abstractmethod
    def has(self, view: str, stream: str) -> bool: ...

    @abstractmethod
    def holder(self, stream: str) -> Streams:
        """The streams among which this one is, or would be."""

    @property
    @abstractmethod
    def levels(self) -> list[str]: ...

    def spanning(self, view: View) -> "Spanning | None":
        """What answers in place of a miner, if the view's stream spans a group's shards."""
        return None

    def miner(self, view: View, stream: str) -> StreamMiner:
        """Call it with `reading`. The view may differ from the one of its name."""
        streams = self.holder(stream)
        if self.is_sharded:
            require_total(view, streams.views[view.name])
        if view == streams.views[view.name]:
            return streams.miner(view, stream)
        # Any other view's dataset lasts only while a miner refers to it, and is slow to make.
        key, varied = (view.name, view.window, view.level, view.total, stream), streams.miner(view, stream)
        self._varied.pop(key, None)
        self._varied[key] = varied
        if len(self._varied) > _KEPT_MINERS:
            del self._varied[next(iter(self._varied))]
        return varied

    def require_ready(self) -> None:
        if self.unreadiness:
            raise Refusal(503, self.unreadiness)

    def staleness(self) -> str | None:
        """Why answers may lack recent orders."""
        return None

    def stamp(self, view: View, stream: str) -> Stamp:
        return Stamp(self.revision, "0" * 8, 0, self.offsets)

    def room(self) -> int:
        """The bytes that are left under the memory limit."""
        return self.memory_limit - int(self._process.memory_info().rss)
