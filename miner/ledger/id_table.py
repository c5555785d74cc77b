"""An open-addressed table from the digests of ids to numbers under its length.

A slot holds the number plus one and, in the bits to spare, more of the digest. So passing another id's slot
seldom means reading its record, which would miss the processor's cache.
"""

import numpy as np

from miner.hashes import mix
from miner.native.arrays import Int32Array
from miner.native.jit import inner

AHEAD = 8  # rows between asking for a slot and reading it
_MOST_LOAD = 0.8  # so a table takes 5 to 10 bytes for each number


def new_table(numbers: int) -> Int32Array:
    return np.zeros(1 << int(numbers / _MOST_LOAD + 1).bit_length(), np.int32)


def has_room(table: Int32Array, numbers: int) -> bool:
    return numbers < _MOST_LOAD * len(table)


@inner
def first_slot(table: Int32Array, stream: int, id_low: int) -> int:
    return (id_low + mix(stream)) & (len(table) - 1)


@inner
def next_slot(table: Int32Array, slot: int) -> int:
    return (slot + 1) & (len(table) - 1)


@inner
def number_at(table: Int32Array, slot: int) -> int:
    """-1 for an empty slot."""
    return int(table[slot] & (len(table) - 1)) - 1


@inner
def may_hold(table: Int32Array, slot: int, id_low: int) -> bool:
    return bool((table[slot] ^ id_low >> 32) & -len(table) == 0)


@inner
def put(table: Int32Array, slot: int, id_low: int, number: int) -> None:
    table[slot] = id_low >> 32 & -len(table) | number + 1
