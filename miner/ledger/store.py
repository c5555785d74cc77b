"""The only copy of the transactions: one arena of entries, and for each item the list of its rows."""

from collections.abc import Sequence
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from miner.common.rows import Rows, drop_unused, take_rows
from miner.ledger.item_numbers import ItemNumbers
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, extend, grown, record, starts
from miner.native.jit import inner, kernel

# sum_util is net; gain and twu leave losses out, so that they stay upper bounds.
TOTALS = record("twu sum_util gain", support=np.int32, size=np.int32)

# Of an item's list: the places that it has and that it needs, and the first row of its last batch, plus one.
_ROOM = record("", capacity=np.int32, needed=np.int32, last_added=np.int32)

_ENTRY_BYTES, _ROW_BYTES = 18, 17
_MANY_ENTRIES = 1 << 24  # from here on, lists are copied more often to leave less room unused


class Arena(NamedTuple):
    """The store as kernels see it. Each array may have spare room at its end.

    Item i's rows are pool[head[i]:][:totals[i].size], ascending. Removed rows stay there, not live.
    """

    start: Int64Array
    item: Int32Array
    utility: Int64Array
    live: BoolArray
    totals: Records
    head: Int64Array
    pool: Int32Array


@inner
def _count_row(arena: Arena, row: int, sign: int, sums: Int64Array) -> None:
    begin, end = arena.start[row], arena.start[row + 1]
    items, utilities = arena.item[begin:end], arena.utility[begin:end]
    gain = net = 0
    for utility in utilities:
        gain += max(utility, 0)
        net += utility
    for entry in range(len(items)):
        totals = arena.totals[np.uint32(items[entry])]
        totals.twu += sign * gain
        totals.sum_util += sign * utilities[entry]
        totals.gain += sign * max(utilities[entry], 0)
        totals.support += sign
    arena.live[row] = sign > 0
    sums[0] += sign * gain
    sums[1] += sign * net
    sums[2] += sign * len(items)
    sums[3] = max(sums[3], len(items))


@kernel
def _count_rows(arena: Arena, rows: Int64Array, sign: int, sums: Int64Array) -> None:
    for row in rows:
        _count_row(arena, row, sign, sums)


@kernel
def _list_rows(arena: Arena, first: int, last: int) -> None:
    for row in range(first, last):
        for item in arena.item[arena.start[row] : arena.start[row + 1]]:
            totals = arena.totals[np.uint32(item)]
            arena.pool[np.uint64(arena.head[np.uint32(item)] + totals.size)] = row
            totals.size += 1


@kernel
def _append_rows(
    arena: Arena,
    rows: Rows,
    numbers: Int32Array,
    first: int,
    room: Records,
    items: Int32Array,
    sums: Int64Array,
) -> tuple[int, bool]:
    """Copy and count the rows. Returns how many distinct `items` they hold, and whether a list is full."""
    begin, count, is_full = arena.start[first], 0, False
    for entry in range(len(rows.item)):
        item = numbers[np.uint32(rows.item[entry])]
        arena.item[begin + entry], arena.utility[begin + entry] = item, rows.utility[entry]
        own = room[np.uint32(item)]
        items[count] = item
        count += own.last_added != first + 1
        own.last_added, own.needed = first + 1, own.needed + 1
        is_full |= own.needed > own.capacity
    for row in range(len(rows.start) - 1):
        arena.start[first + row + 1] = begin + rows.start[row + 1]
        _count_row(arena, first + row, 1, sums)
    return count, is_full


@kernel
def _move_lists(arena: Arena, items: Int64Array, heads: Int64Array) -> None:
    """Within the pool. Lists that could run into each other must be given, and must stay, in pool order."""
    for index, item in enumerate(items):
        old, new, size = arena.head[item], heads[index], arena.totals[item].size
        source, target = arena.pool[old : old + size], arena.pool[new : new + size]
        for done in range(size if new < old else 0):
            target[done] = source[done]
    for index in range(len(items) - 1, -1, -1):
        old, new, size = arena.head[items[index]], heads[index], arena.totals[items[index]].size
        source, target = arena.pool[old : old + size], arena.pool[new : new + size]
        for done in range(size - 1 if new > old else -1, -1, -1):
            target[np.uint64(done)] = source[np.uint64(done)]
        arena.head[items[index]] = new


@kernel
def _keep_rows(arena: Arena, rows: Int64Array) -> int:
    kept = 0
    for index, row in enumerate(rows):
        begin, end = arena.start[row], arena.start[row + 1]
        arena.start[index] = kept
        for entry in range(begin, end):
            arena.item[kept], arena.utility[kept] = arena.item[entry], arena.utility[entry]
            kept += 1
    arena.start[len(rows)] = kept
    return kept


def drift(twu: Int64Array) -> float:
    """The share of all this TWU that would have to move for it to descend. Near ties count for little."""
    weights = twu.astype(np.float64)
    return float(np.abs(weights - np.sort(weights)[::-1]).sum() / max(2 * weights.sum(), 1))


class Store:
    """Rows keep their numbers, and removed rows their entries, until `compacted`."""

    def __init__(self, has_lists: bool = True) -> None:
        self.names, self._has_lists = ItemNumbers(), has_lists
        self.lock = RLock()  # held while entries change or move, and by readers beside a search
        self.arena = Arena(
            start=np.zeros(1, np.int64),
            item=np.zeros(0, np.int32),
            utility=np.zeros(0, np.int64),
            live=np.zeros(0, np.bool_),
            totals=np.zeros(0, TOTALS),
            head=np.zeros(0, np.int64),
            pool=np.zeros(0, np.int32),
        )
        self.row_count = 0
        self.transactions = 0
        self._sums = np.zeros(4, np.int64)
        self._room = np.zeros(0, _ROOM)
        self._pool_end = self._pool_limit = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=RLock())

    @property
    def rows(self) -> Rows:
        """Every row, removed or not, and spare room."""
        return Rows(*self.arena[:3])

    @property
    def gains(self) -> int:
        return int(self._sums[0])

    @property
    def net(self) -> int:
        return int(self._sums[1])

    @property
    def entries(self) -> int:
        return int(self._sums[2])

    @property
    def longest_row(self) -> int:
        return int(self._sums[3])

    @property
    def stored_entries(self) -> int:
        return int(self.arena.start[self.row_count])

    @property
    def nbytes(self) -> int:
        return self.stored_entries * _ENTRY_BYTES + self.row_count * _ROW_BYTES

    @property
    def totals(self) -> Records:
        return self.arena.totals[: len(self.names)]

    def add(self, rows: Rows, names: Sequence[str]) -> Int32Array:
        """Append the rows, and return the numbers of their items. Unused `names` are passed over."""
        numbers, count = self.names.number_used(names, rows.item), len(self.names.text)
        first, last = self.row_count, self.row_count + len(rows.start) - 1
        end = self.stored_entries + len(rows.item)
        self._grow(start=last + 1, live=last, item=end, utility=end, totals=count, head=count)
        self._room = grown(self._room, count)
        items = np.empty(min(len(rows.item), count) + 1, np.int32)
        count, is_full = _append_rows(self.arena, rows, numbers, first, self._room, items, self._sums)
        if self._has_lists:
            if is_full:
                self._make_room(items[:count])
            _list_rows(self.arena, first, last)
        self.row_count = last
        self.transactions += last - first
        return items[:count]

    def keep_lists(self) -> None:
        """A store that is only copied from has no use for its items' lists, which take a third of it."""
        with self.lock:
            if not self._has_lists:
                self._make_room(np.arange(len(self.names), dtype=np.int32))
                _list_rows(self.arena, 0, self.row_count)
                self._has_lists = True

    def remove(self, rows: Int64Array) -> None:
        _count_rows(self.arena, rows, -1, self._sums)
        self.transactions -= len(rows)

    def copied(self, rows: Int64Array) -> tuple[Rows, list[str]]:
        """These rows, with their own list of names: what `add` takes."""
        taken = take_rows(self.rows, rows)
        names, item = drop_unused(self.names.text, taken.item)
        return taken._replace(item=item), names

    def compacted(self, rows: Int64Array) -> "Store":
        """A store of just these rows and their items, which uses this one up. Removed rows stay so."""
        start, item, utility, live, *_ = self.arena
        entries = _keep_rows(self.arena, rows)
        names, item = drop_unused(self.names.text, item[:entries])
        store = Store(self._has_lists)
        store.lock = self.lock
        store.add(Rows(start[: len(rows) + 1], item, utility[:entries]), names)
        store.remove(np.flatnonzero(~live[rows]))
        return store

    def _grow(self, **sizes: int) -> None:
        if all(size <= len(getattr(self.arena, name)) for name, size in sizes.items()):
            return
        arrays = self.arena._asdict()
        del self.arena  # see `extend`
        try:
            extend(arrays, **sizes)
        finally:
            self.arena = Arena(**arrays)

    def _make_room(self, items: Int32Array) -> None:
        """Move the lists that would overflow to the end of the pool; when that is used up, pack them all."""
        needed, slack = self._room["needed"], 2 if self.stored_entries < _MANY_ENTRIES else 24

        def places(moved: Int64Array) -> Int64Array:
            return starts(needed[moved] + needed[moved] // slack + 2)

        moved = items[needed[items] > self._room["capacity"][items]].astype(np.int64)
        heads = places(moved) + self._pool_end
        if heads[-1] > self._pool_limit:
            # Lists tend to grow alike, so all get new room, and few will move before the next packing.
            heads = places(moved := self.arena.head[: len(self.names)].argsort())
            self._pool_limit = int(heads[-1] + heads[-1] // (2 * slack))
            self._grow(pool=self._pool_limit)
        self._room["capacity"][moved], self._pool_end = heads[1:] - heads[:-1], int(heads[-1])
        _move_lists(self.arena, moved, heads)
