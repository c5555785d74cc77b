"""The items that are bought with each of some patterns, and upper bounds on how often and for how much.

Most items meet a pattern once or twice. One is left out if it gains no more than a floor, and is in at most
`RARE` of the pattern's rows. If a new row brings it, it starts from those two figures, so its own stay upper
bounds whatever is added or removed (lossy counting; Manku and Motwani 2002). Where only gains matter, the
row raises the pattern's floor instead, and the pattern is counted again once that is too high.
"""

from typing import NamedTuple

import numpy as np

from miner.common.amounts import MAX_TOTAL
from miner.common.itemsets import Patterns
from miner.engine.contract import Deadline, Limit, OutOf
from miner.engine.selection import select
from miner.ledger.store import Arena
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, extend, grown, record
from miner.native.jit import inner, kernel
from miner.ranking.counts import PatternCounter
from miner.ranking.holders import Holders, earned, find_holders, look_ahead
from miner.ranking.stores import IndexedStore

RARE = 6  # rows; a few more must come before such an extension can be clear
FLOOR_LINES = 24  # the floor of the pairs, in lines of average gain

_SLOT_BYTES = 16
_HEADROOM = 3  # how many times its floor the gain is that a pattern is first counted for
# A pattern's extensions are in `size` slots from `begin` on, with room up to `end`. None gains over `best`,
# and none that is left out gains over `floor`.
_RUN = record("begin size end best floor")
_TALLY = record("support gain")
_STATE = record("used floor by_support")  # `floor` is for the patterns that are counted next


class ExtensionTable(NamedTuple):
    runs: Records  # by pattern
    item: Int32Array  # this and the next two by slot
    support: Int32Array
    gain: Int64Array
    place: Int32Array  # by item: its number as a pattern, plus 1. Of two items, the later keeps their pair
    state: Records  # one element


class Extended(NamedTuple):
    """Some extensions: each is a pattern's number and one more item."""

    pattern: Int32Array
    item: Int32Array


@inner
def _tally(
    arena: Arena, items: Int32Array, holders: Holders, index: int, tally: Records, met: Int32Array
) -> int:
    """Add up one pattern's rows by item. The first so many of `met` then have those items, perhaps twice.

    Listing each item once would make every step wait for the tally, which takes three times as long.
    """
    count = 0
    for at in range(holders.start[index], holders.start[index + 1]):
        look_ahead(arena, holders.row, at)
        row = holders.row[at]
        own = earned(arena, row, items, 0)
        for entry in range(np.uint64(arena.start[row]), np.uint64(arena.start[row + 1])):
            met[np.uint64(min(count, len(tally)))] = item = arena.item[entry]
            tally[np.uint32(item)].support += 1
            tally[np.uint32(item)].gain += own + max(arena.utility[entry], 0)
            count += 1
    for item in range(len(tally) if count > len(tally) else 0):
        met[item] = item
    for item in items:
        tally[item].support = tally[item].gain = 0
    return min(count, len(tally))


@inner
def _append(table: ExtensionTable, run: Records, item: int, support: int, gain: int) -> None:
    """A run that is full moves to the end of the table, where it can grow."""
    state = table.state[0]
    if run.begin + run.size == run.end:
        if run.end != state.used:
            for slot in range(run.size):
                old, new = run.begin + slot, state.used + slot
                table.item[new], table.support[new], table.gain[new] = (
                    table.item[old],
                    table.support[old],
                    table.gain[old],
                )
            run.begin = state.used
        run.end = state.used = run.begin + run.size + run.size // 2 + 2
    slot, run.size, run.best = run.begin + run.size, run.size + 1, max(run.best, gain)
    table.item[slot], table.support[slot], table.gain[slot] = item, support, gain


@inner
def _merge(
    table: ExtensionTable, run: Records, sign: int, limit: int, tally: Records, met: Int32Array
) -> None:
    """Move the tally into the run. With a `limit`, only items whose place is under it may join."""
    by_support, floor, best, missed = table.state[0].by_support != 0, run.floor, 0, 0
    for slot in range(np.uint64(run.begin), np.uint64(run.begin + run.size)):
        sums = tally[np.uint32(table.item[slot])]
        table.support[slot] += sign * sums.support
        table.gain[slot] = gain = table.gain[slot] + sign * sums.gain
        best, sums.support, sums.gain = max(best, gain), 0, 0
    run.best = best
    for item in met:
        sums = tally[np.uint32(item)]
        support, gain, sums.support, sums.gain = sums.support, sums.gain, 0, 0
        joins = (
            by_support & (sign * support > 0) if sign else (by_support & (support > RARE)) | (gain > floor)
        )
        if joins & ((limit == 0) | (np.uint32(table.place[np.uint32(item)] - 1) < limit)):
            _append(table, run, item, support + sign * RARE, gain + sign * floor)
        missed = max(missed, gain)
    if sign > 0 and not by_support:
        run.floor = floor + min(missed, MAX_TOTAL - floor)


@kernel
def _count(
    arena: Arena,
    patterns: Patterns,
    holders: Holders,
    numbers: Int64Array,
    sign: int,
    table: ExtensionTable,
    tally: Records,
    met: Int32Array,
) -> int:
    """Count rows in or out or, with a sign of 0, afresh. Returns how many patterns had room."""
    for index, number in enumerate(numbers):
        run, items = table.runs[number], patterns.item[patterns.start[number] : patterns.start[number + 1]]
        if table.state[0].used + 2 * len(tally) + 2 > min(len(table.item), len(table.gain)):
            return index
        limit = (number + 1) * (len(items) == 1)
        if not sign:
            run.size, run.best, run.floor, table.place[items[0]] = 0, 0, table.state[0].floor, limit
        if holders.start[index] < holders.start[index + 1]:
            _merge(table, run, sign, limit, tally, met[: _tally(arena, items, holders, index, tally, met)])
    return len(numbers)


@kernel
def _find_above_bar(
    table: ExtensionTable,
    patterns: Int64Array,
    best: Int64Array,
    least: int,
    is_free: BoolArray,
    found: Extended,
) -> int:
    count = 0
    for index, pattern in enumerate(patterns):
        if best[index] >= least:
            run, most = table.runs[pattern], 0
            for slot in range(np.uint64(run.begin), np.uint64(run.begin + run.size)):
                gain = table.gain[slot] * is_free[np.uint32(table.item[slot])]
                most = max(most, gain)
                if gain >= least:
                    found.pattern[count], found.item[count] = pattern, table.item[slot]
                    count += 1
            best[index] = most
    return count


class Extensions(PatternCounter):
    """The triples that hold some pairs: the frequent ones or, unless `by_support`, those that gain much."""

    _size = 2  # of its patterns

    def __init__(self, indexed: IndexedStore, by_support: bool) -> None:
        super().__init__(indexed)
        self._by_support = by_support
        self.max_bytes = self.builds = 0

    @property
    def patterns(self) -> Patterns:
        return self._known.listed()

    def room(self) -> Extended:
        """For a kernel to list extensions in. Only what it uses takes memory."""
        return Extended._make(np.empty((2, self.table.state[0]["used"]), np.int32))

    def extended(self, found: Extended, count: int) -> Int32Array:
        """The first extensions, each as a row of items."""
        own = self.patterns.item.reshape(-1, self._size)
        return np.column_stack([own[found.pattern[:count]], found.item[:count]])

    def above_bar(self, numbers: Int64Array, best: Int64Array, least: int, is_free: BoolArray) -> Int32Array:
        """These patterns' extensions by a free item that may gain `least`, which must be above their floors.

        Their `best` comes down to what such an extension may gain, which makes a further call quicker.
        """
        found = self.room()
        return self.extended(found, _find_above_bar(self.table, numbers, best, least, is_free, found))

    def above_bar_of(
        self, patterns: Patterns, least: int, is_free: BoolArray, deadline: Deadline
    ) -> Int32Array:
        """The same for any patterns. Those whose floor is too high are counted again."""
        self.catch_up()
        self.table.state["floor"] = least // _HEADROOM
        numbers = self.numbers(patterns, deadline)
        if len(stale := numbers[self.table.runs["floor"][numbers] >= least]):
            for holders in find_holders(self._indexed.store, select(self.patterns, stale), range(len(stale))):
                self._require_room()
                self._count(holders, stale[holders.first : holders.last], 0)
                if holders.last < len(stale) and not deadline.left:
                    raise OutOf(Limit.TIME)
        return self.above_bar(numbers, self.table.runs["best"][numbers], least, is_free)

    def _start(self) -> None:
        state, none = np.array([(0, MAX_TOTAL // 2, self._by_support)], _STATE), np.zeros(0, np.int32)
        self.table = ExtensionTable(np.zeros(0, _RUN), none, none, np.zeros(0, np.int64), none, state)
        self._tally, self._met = np.zeros(0, _TALLY), none
        self._first_slots, self._first_entries = 0, self._indexed.store.entries
        self.builds += 1

    def _needs_rebuild(self) -> bool:
        """Past this, the extensions that rows have brought since cost more than counting afresh does."""
        used, entries = int(self.table.state[0]["used"]), self._indexed.store.entries
        is_large = used > 3 * self._first_slots + 2 * entries or used * _SLOT_BYTES > self.max_bytes
        return is_large or entries > 2 * self._first_entries or super()._needs_rebuild()

    def _add(self, holders: Holders, sign: int) -> None:
        before, is_new = int(self.table.state[0]["used"]), holders.first >= self._counted
        if is_new:
            self._require_room()
        self._count(holders, np.arange(holders.first, holders.last), 0 if is_new else sign)
        self._first_slots += (int(self.table.state[0]["used"]) - before) * is_new

    def _require_room(self) -> None:
        if self.table.state[0]["used"] * _SLOT_BYTES > self.max_bytes:
            raise OutOf(Limit.MEMORY)

    def _count(self, holders: Holders, numbers: Int64Array, sign: int) -> None:
        arena, items = self._indexed.store.arena, len(self._indexed.store.names)
        self._tally, self._met = grown(self._tally, items), grown(self._met, items + 1)
        while len(numbers):
            slots = int(self.table.state[0]["used"]) + 2 * items + 2
            self._grow(runs=self._known.count, item=slots, support=slots, gain=slots, place=items)
            done = _count(
                arena, self.patterns, holders, numbers, sign, self.table, self._tally[:items], self._met
            )
            holders, numbers = holders._replace(start=holders.start[done:]), numbers[done:]

    def _grow(self, **sizes: int) -> None:
        arrays = self.table._asdict()
        del self.table  # see `extend`
        try:
            extend(arrays, **sizes)
        finally:
            self.table = ExtensionTable(**arrays)


class ItemExtensions(Extensions):
    """The pairs that are frequent or gain much, each under the rarer of its items. They have one `floor`."""

    _size = 1

    def __init__(self, indexed: IndexedStore) -> None:
        super().__init__(indexed, by_support=True)

    def update(self, deadline: Deadline, most: int | None = None) -> Int32Array:
        """Count all items, or at least the `most` commonest. Returns those counted, in the table's order."""
        self.catch_up()
        support = self._indexed.store.totals["support"]
        new = np.flatnonzero(grown(self.table.place, len(support))[: len(support)] == 0).astype(np.int32)
        new = new[np.argsort(-support[new], kind="stable")][: most and max(most - self._counted, 0)]
        self._used[:] = True
        self.numbers(Patterns(np.arange(len(new) + 1), new), deadline)
        return self.patterns.item

    def _start(self) -> None:
        super()._start()
        store = self._indexed.store
        self.table.state["floor"] = self.floor = min(
            FLOOR_LINES * store.gains // max(store.entries, 1), store.gains
        )
