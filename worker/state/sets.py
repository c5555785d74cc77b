"""What a shard remembers of the sets that it has published."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from worker.state.table import SET, Table


class SetName(NamedTuple):
    view: str
    stream: str

    def key(self, kind: bytes) -> bytes:
        return b"%s%s/%s" % (kind, self.view.encode(), self.stream.encode())


@dataclass(frozen=True, slots=True)
class Published:
    """A stream's latest set in one view. One that was withdrawn has no parts, and keeps its version."""

    version: int = 0
    partition: int | None = None
    parts: int = 0
    patterns: int = 0
    complete: bool = True


_NEVER = Published()


class Sets:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._streams: dict[str, dict[str, Published]] = {}
        self.patterns: Counter[str] = Counter()  # in each view's latest sets
        self.incomplete: Counter[str] = Counter()

    def __getitem__(self, name: SetName) -> Published:
        return self._streams.get(name.view, {}).get(name.stream, _NEVER)

    def __setitem__(self, name: SetName, published: Published) -> None:
        self._table.put(name.key(SET), orjson.dumps(published))
        self._enter(name, published)

    def standing(self, view: str) -> list[str]:
        """The streams that have a set in the view's topic."""
        return [stream for stream, published in self._streams.get(view, {}).items() if published.parts]

    def load(self, key: bytes) -> None:
        """Take in a value of the table that has changed."""
        name, value = SetName(*key.removeprefix(SET).decode().split("/", 1)), self._table.get(key)
        self._enter(name, _NEVER if value is None else Published(**orjson.loads(value)))

    def _enter(self, name: SetName, new: Published) -> None:
        old = self[name]
        self.patterns[name.view] += new.patterns - old.patterns
        self.incomplete[name.view] += old.complete - new.complete
        self._streams.setdefault(name.view, {})[name.stream] = new
