"""Records in columns, and an index that finds a record by its id."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.batch import ANY_STREAM
from miner.common.hashes import name_hashes
from miner.ledger.update import NONE, Columns
from miner.native.arrays import Int32Array, Int64Array, extend
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch
from miner.view import DEFAULT_STREAM

_AHEAD = 8  # ids between asking for a slot and reading it
_MOST_LOAD = 0.8  # so an index takes 5 to 10 bytes for each record

_SHARED: dict[str, type] = {"state": np.uint16, "id_high": np.int32}
_SHARED |= dict.fromkeys(("id_low", "time", "version", "stamp", "position", "dated_at", "customer"), np.int64)
ORDER_COLUMNS = _SHARED | dict.fromkeys(("content", "serial", "overall", "expires"), np.int64)
ORDER_COLUMNS |= dict.fromkeys(("stream", "first_content", "lines"), np.int32)
LINE_COLUMNS = _SHARED | dict.fromkeys(("utility", "first_stamp", "first_position"), np.int64)
LINE_COLUMNS |= dict.fromkeys(("content", "item"), np.int32)


def stream_salts(streams: Sequence[str]) -> Int64Array:
    """What is mixed into the ids of each stream, since two stores can use the same numbers."""
    return name_hashes(streams) * np.array([name != DEFAULT_STREAM for name in streams], np.int64)


ANY_SALT = int(stream_salts([ANY_STREAM])[0])


class IdIndex(NamedTuple):
    """Open addressing. A slot holds a record's number plus one and, in the bits to spare, more of its id.

    So passing another id's slot seldom means reading its record, which would miss the processor's cache.
    """

    slots: Int32Array
    id_low: Int64Array
    id_high: Int32Array


def new_slots(records: int) -> Int32Array:
    return np.zeros(1 << int(records / _MOST_LOAD + 1).bit_length(), np.int32)


@inner
def _slot_of(index: IdIndex, id_low: int, id_high: int) -> int:
    slots, mask = index.slots, len(index.slots) - 1
    slot = id_low & mask
    while slots[slot]:
        if (slots[slot] ^ id_low >> 32) & ~mask == 0:
            number = (slots[slot] & mask) - 1
            if index.id_low[number] == id_low and index.id_high[number] == np.int32(id_high):
                break
        slot = (slot + 1) & mask
    return slot


@inner
def find(index: IdIndex, id_low: int, id_high: int) -> int:
    """The latest record with this id, or NONE."""
    return int(index.slots[_slot_of(index, id_low, id_high)] & (len(index.slots) - 1)) - 1


@inner
def put(index: IdIndex, id_low: int, id_high: int, number: int) -> None:
    index.id_low[number], index.id_high[number] = id_low, id_high
    index.slots[_slot_of(index, id_low, id_high)] = id_low >> 32 & -len(index.slots) | number + 1


@inner
def look_ahead(index: IdIndex, ids: Int64Array, at: int) -> None:
    prefetch(index.slots, ids[min(at + _AHEAD, len(ids) - 1)] & (len(index.slots) - 1))


@kernel
def _find_all(index: IdIndex, id_low: Int64Array, id_high: Int32Array, found: Int32Array) -> None:
    for at in range(len(found)):
        look_ahead(index, id_low, at)
        found[at] = find(index, id_low[at], id_high[at])


@kernel
def index_all(index: IdIndex, numbers: Int64Array) -> None:
    for number in numbers:
        look_ahead(index, index.id_low, number)
        put(index, index.id_low[number], index.id_high[number], number)


class RecordTable:
    """A column takes memory only once a record needs it, and may have spare room at its end."""

    def __init__(self, kinds: Mapping[str, type], needed: Iterable[str]) -> None:
        self.columns: Columns = {name: np.zeros(0, kind) for name, kind in kinds.items()}
        self.size, self.used = 0, set(needed)
        self._slots = new_slots(0)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """The values of a column that is used."""
        return self.columns[name][: self.size]

    @property
    def index(self) -> IdIndex:
        return IdIndex(self._slots, self.columns["id_low"], self.columns["id_high"])

    def reserve(self, more: int, names: Iterable[str] = ()) -> None:
        """Make room for further records, which may use these columns."""
        self.used.update(names)
        extend(self.columns, **dict.fromkeys(self.used, self.size + more))

    def has_slots(self, more: int) -> bool:
        return self.size + more < _MOST_LOAD * len(self._slots)

    def reindex(self, numbers: Int64Array, more: int = 0) -> None:
        """Index just these records, and leave room for more."""
        self._slots = new_slots(self.size + more if len(numbers) or more else 0)
        index_all(self.index, numbers)

    def find(self, id_low: Int64Array, id_high: Int32Array) -> Int32Array:
        found = np.full(len(id_low), NONE, np.int32)
        if "id_low" in self.used:
            _find_all(self.index, id_low, id_high, found)
        return found

    def take(self, numbers: NDArray[np.integer], names: Iterable[str]) -> Columns:
        return {name: self.columns[name][numbers] for name in names if name in self.used}

    def keep(self, numbers: NDArray[np.integer]) -> None:
        """Drop all other records. Call `reindex` next."""
        for name in self.used:
            self.columns[name] = self.columns[name][numbers]
        self.size = len(numbers)
