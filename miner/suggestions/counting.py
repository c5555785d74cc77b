"""Counts the orders that hold two or three items, from bitmaps and from what was counted before."""

from typing import NamedTuple

import numpy as np

from miner.ledger.store import Arena, Store
from miner.native.arrays import Int32Array, Records, UInt64Array, grown, record
from miner.native.jit import inner, kernel
from miner.native.simd import count_bits

_MOST_BYTES, _FEWEST_SLOTS, MOST_SLOTS = 2**28, 16, 2048
_WORDS_A_ROW = 4  # that can be scanned in the time that looking up one row takes
_MOST_KNOWN = 2**17

_SLOT = record("item filled used")  # how much of the item's list is in its bitmap, and when it was needed
_CHANGE = np.dtype([("word", np.int64), ("before", np.uint64), ("after", np.uint64)])
_KNOWN = record("low middle high count changes")  # three items, and their count after so many changes
_CURSOR = record("now hand changes")


class CountCache(NamedTuple):
    """A bitmap has a bit for each row. Lists only grow, so an item's bitmap can always catch up."""

    bits: UInt64Array  # [slot, word], of the items that were needed last
    slots: Records
    slot_of: Int32Array  # by item; right only if that slot still has the item
    live: UInt64Array
    changes: Records  # of `live`, in order
    known: Records  # a hash table, in which a new count takes the place of an old one
    cursor: Records


def updated(counts: CountCache | None, store: Store) -> CountCache:
    """`counts` brought up to the store's present rows, or new ones. A slot takes memory once it is used."""
    rows = store.row_count
    if counts is None or rows > 64 * len(counts.live):
        counts = _empty((rows + rows // 8) // 64 + 1, len(store.names))
    live, packed = np.zeros_like(counts.live), np.packbits(store.arena.live[:rows], bitorder="little")
    live.view(np.uint8)[: len(packed)] = packed
    words, logged = np.flatnonzero(live != counts.live), counts.cursor["changes"][0]
    if logged + len(words) > len(counts.changes):
        counts.known["low"], counts.cursor["changes"] = -1, 0
    else:
        new = counts.changes[logged : logged + len(words)]
        new["word"], new["before"], new["after"] = words, counts.live[words], live[words]
        counts.cursor["changes"] += len(words)
    return counts._replace(live=live, slot_of=grown(counts.slot_of, len(store.names)))


def _empty(words: int, items: int) -> CountCache:
    slots = np.zeros(max(_FEWEST_SLOTS, min(_MOST_BYTES // (8 * words), 2 * items, MOST_SLOTS)), _SLOT)
    known = np.zeros(min(8 * words, _MOST_KNOWN), _KNOWN)
    slots["item"] = known["low"] = -1
    bits, live = np.empty((len(slots), words), np.uint64), np.zeros(words, np.uint64)
    return CountCache(
        bits, slots, np.zeros(0, np.int32), live, np.zeros(4 * words, _CHANGE), known, np.zeros(1, _CURSOR)
    )


@kernel
def bitmap(arena: Arena, counts: CountCache, item: int) -> int:
    """The slot of the item's bitmap, brought up to date. Those that were needed just before keep theirs."""
    cursor, number = counts.cursor[0], np.int64(counts.slot_of[item])
    cursor.now += 1
    if counts.slots[number].item != item:
        number = cursor.hand
        while counts.slots[number].used and cursor.now - counts.slots[number].used < len(counts.slots) // 2:
            number = (number + 1) % len(counts.slots)
        cursor.hand, counts.slot_of[item] = (number + 1) % len(counts.slots), number
        counts.slots[number].item, counts.slots[number].filled = item, 0
        cleared = counts.bits[number]
        for word in range(len(cleared)):
            cleared[word] = 0
    slot, bits, head, size = (
        counts.slots[number],
        counts.bits[number],
        arena.head[item],
        arena.totals[item].size,
    )
    for row in arena.pool[head + slot.filled : head + size]:
        bits[np.uint32(row) >> 6] |= np.uint64(1) << np.uint64(row & 63)
    slot.filled, slot.used = size, cursor.now
    return int(number)


@inner
def _count(arena: Arena, counts: CountCache, rarest: int, second: int, third: int, known: Records) -> int:
    """By the cheapest of three ways. `known` is of these items, unless its `changes` is negative."""
    one, other = counts.bits[bitmap(arena, counts, second)], counts.bits[bitmap(arena, counts, third)]
    count, live, size, logged = 0, counts.live, arena.totals[rarest].size, counts.cursor[0].changes
    if _WORDS_A_ROW * size < len(live):
        for row in arena.pool[arena.head[rarest] : arena.head[rarest] + size]:
            word = np.uint32(row) >> 6
            count += int(np.int64((one[word] & other[word] & live[word]) >> np.uint64(row & 63)) & 1)
        return count
    own = counts.bits[bitmap(arena, counts, rarest)]
    if known.changes >= 0 and _WORDS_A_ROW * (logged - known.changes) < len(live):
        count = known.count
        for change in counts.changes[known.changes : logged]:
            held = own[change.word] & one[change.word] & other[change.word]
            count += count_bits(np.int64(held & change.after)) - count_bits(np.int64(held & change.before))
        return int(count)
    for place in range(len(live)):
        count += count_bits(np.int64(own[place] & one[place] & other[place] & live[place]))
    return count


@kernel
def together(arena: Arena, counts: CountCache, first: int, second: int, third: int) -> int:
    """The orders that hold all three items, of which the last two may be the same."""
    low, high = min(first, second, third), max(first, second, third)
    middle = low if second == third else first + second + third - low - high
    known = counts.known[
        np.uint64((low * 1_000_003 + middle) * 998_244_353 + high) % np.uint64(len(counts.known))
    ]
    if known.low != low or known.middle != middle or known.high != high:
        known.low, known.middle, known.high, known.changes = low, middle, high, -1
    if known.changes != counts.cursor[0].changes:
        if arena.totals[second].size < arena.totals[first].size:
            first, second, third = second, first, first if third == second else third
        if arena.totals[third].size < arena.totals[first].size:
            first, third = third, first
        known.count = _count(arena, counts, first, second, third, known)
        known.changes = counts.cursor[0].changes
    return int(known.count)
