"""The part of a shard's state that is looked up by key, such as the sets that it has published."""

from collections import Counter, UserDict
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from worker.state.records import Record, joined, piece_key, split, unseal, whole_key

KINDS = (
    b"set/",
    b"changes/",
    b"rows/",
    b"items/",
    b"currency/",
    b"held/",
    b"earnings/",
    b"lacking/",
    b"returns/",
)
SET, CHANGES, ROWS, ITEMS, CURRENCY, HELD, EARNINGS, LACKING, RETURNS = KINDS


class StateTable:
    """Values of any size. Its digest shows whether every record is there, and is the latest."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._unsaved: dict[bytes, bytes | None] = {}
        self._sum = 0

    @property
    def digest(self) -> str:
        return f"{self._sum:016x}"

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def keys(self, kind: bytes) -> list[bytes]:
        first = piece_key(kind, 0)
        return [whole_key(key) for key in self._records if key.startswith(first)]

    def get(self, key: bytes) -> bytes | None:
        return joined(key, self._records) if piece_key(key, 0) in self._records else None

    def put(self, key: bytes, value: bytes | None) -> None:
        """None deletes."""
        if value != (old := self.get(key)):
            records = split(key, value, None if old is None else len(old))
            self._unsaved.update(records)
            for record in records:
                self._enter(*record)

    def read(self, key: bytes, value: bytes | None) -> None:
        """Take in a record of the changelog."""
        if value is not None:
            unseal(key, value)
        self._enter(key, value)

    def save(self) -> list[Record]:
        records, self._unsaved = list(self._unsaved.items()), {}
        return records

    def _enter(self, key: bytes, value: bytes | None) -> None:
        for sealed in (self._records.pop(key, None), value):
            self._sum ^= int.from_bytes(sealed[4:12]) if sealed else 0
        if value is not None:
            self._records[key] = value


class StoredTexts(UserDict[str, str]):
    """The values of one kind, as text by name. What is set here is stored."""

    def __init__(self, table: StateTable, kind: bytes) -> None:
        self._table, self._kind = table, kind
        self.data = {key[len(kind) :].decode(): (table.get(key) or b"").decode() for key in table.keys(kind)}

    def __setitem__(self, name: str, text: str) -> None:
        self._table.put(self._kind + name.encode(), text.encode())
        self.data[name] = text

    def __delitem__(self, name: str) -> None:
        self._table.put(self._kind + name.encode(), None)
        del self.data[name]


class SetName(NamedTuple):
    view: str
    stream: str

    def key(self, kind: bytes) -> bytes:
        return b"%s%s/%s" % (kind, self.view.encode(), self.stream.encode())


@dataclass(frozen=True, slots=True)
class PublishedSet:
    """A stream's latest set in one view. One that was withdrawn has no parts, and keeps its version."""

    version: int = 0
    partition: int | None = None
    parts: int = 0
    patterns: int = 0
    complete: bool = True


_NEVER = PublishedSet()


class PublishedSets:
    def __init__(self, table: StateTable) -> None:
        self._table = table
        self._streams: dict[str, dict[str, PublishedSet]] = {}
        self.patterns: Counter[str] = Counter()  # in each view's latest sets
        self.incomplete: Counter[str] = Counter()

    def __getitem__(self, name: SetName) -> PublishedSet:
        return self._streams.get(name.view, {}).get(name.stream, _NEVER)

    def __setitem__(self, name: SetName, published: PublishedSet) -> None:
        self._table.put(name.key(SET), orjson.dumps(published))
        self._enter(name, published)

    def standing(self, view: str) -> list[str]:
        """The streams that have a set in the view's topic. Another thread may ask."""
        return [stream for stream, published in self._streams.get(view, {}).copy().items() if published.parts]

    def load(self, key: bytes) -> None:
        """Take in a value of the table that has changed."""
        name, value = SetName(*key.removeprefix(SET).decode().split("/", 1)), self._table.get(key)
        self._enter(name, _NEVER if value is None else PublishedSet(**orjson.loads(value)))

    def _enter(self, name: SetName, new: PublishedSet) -> None:
        old = self[name]
        self.patterns[name.view] += new.patterns - old.patterns
        self.incomplete[name.view] += old.complete - new.complete
        self._streams.setdefault(name.view, {})[name.stream] = new
