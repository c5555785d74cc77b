"""Orders that were read once, and never change."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, tzinfo

from miner.streams import Streams
from miner.view import View
from worker.http.source import Source

_EVERYTHING = "-"  # a view that is not offered


def keeping_everything(views: Sequence[View]) -> list[View]:
    """With one that has no window, so that any window can be asked for."""
    return [*views, replace(views[0], name=_EVERYTHING, window=None, query=View().query)]


class FileSource(Source):
    def __init__(self, name: str, streams: Streams, memory_limit: int, zone: tzinfo = UTC) -> None:
        super().__init__(name, memory_limit, zone)
        self._streams = streams
        self.views = {name: view for name, view in streams.views.items() if name != _EVERYTHING}

    def names(self, view: str) -> list[str]:
        return self._streams.names(view)

    def has(self, view: str, stream: str) -> bool:
        return self._streams.has(view, stream)

    def holder(self, stream: str) -> Streams:
        return self._streams

    @property
    def levels(self) -> list[str]:
        return list(self._streams.levels)
