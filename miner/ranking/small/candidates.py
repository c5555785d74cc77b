"""The best pattern that starts with each item, and a heap of those in the order of the list."""

import numpy as np

from miner.ledger.item_numbers import Spelled
from miner.native.arrays import Int32Array, Records, record
from miner.native.jit import inner, kernel

# Its items are a, b and c, of which the last may be 0. With a `size` of 0, `key` is only a bound.
CANDIDATE = record("key utility support size a b c")


@kernel
def _is_before(names: Spelled, items: Records, one: int, other: int) -> bool:
    """By name. UTF-8 sorts as the text does."""
    if not one or not other or one == other:
        return bool(one and not other)
    here, there = names.start[items[one].number :], names.start[items[other].number :]
    for at in range(min(here[1] - here[0], there[1] - there[0])):
        if names.text[here[0] + at] != names.text[there[0] + at]:
            return bool(names.text[here[0] + at] < names.text[there[0] + at])
    return bool(here[1] - here[0] < there[1] - there[0])


@kernel
def by_name(names: Spelled, items: Records, pattern: Records) -> tuple[int, int, int]:
    a, b, c = pattern.a, pattern.b, pattern.c
    for _ in range(2):
        a, b = (b, a) if _is_before(names, items, b, a) else (a, b)
        b, c = (c, b) if _is_before(names, items, c, b) else (b, c)
    return a, b, c


@kernel
def _wins_tie(names: Spelled, items: Records, one: Records, other: Records) -> bool:
    if one.utility != other.utility:
        return bool(one.utility > other.utility)
    if one.size != other.size:
        return bool(one.size < other.size)
    here, there = by_name(names, items, one), by_name(names, items, other)
    place = 0 if here[0] != there[0] else 1 if here[1] != there[1] else 2
    return _is_before(names, items, here[place], there[place])


@inner
def precedes(names: Spelled, items: Records, one: Records, other: Records) -> bool:
    """A bound comes before any pattern that reaches it."""
    if one.key != other.key:
        return bool(one.key > other.key)
    return bool(other.size and (not one.size or _wins_tie(names, items, one, other)))


@inner
def copy(source: Records, target: Records) -> None:
    target.key, target.utility, target.support = source.key, source.utility, source.support
    target.size, target.a, target.b, target.c = source.size, source.a, source.b, source.c


@kernel
def sink(names: Spelled, items: Records, best: Records, heap: Int32Array, place: int) -> None:
    item = heap[place]
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        left, right = np.uint32(heap[child]), np.uint32(heap[min(child + 1, len(heap) - 1)])
        child += left != right and precedes(names, items, best[right], best[left])
        if not precedes(names, items, best[np.uint32(heap[child])], best[item]):
            break
        heap[place], place = heap[child], child
    heap[place] = item
