"""Zigzag varints, as in Protocol Buffers."""

import numpy as np

from miner.native.arrays import UInt8Array
from miner.native.jit import inner

MOST_BYTES = 10


@inner
def put(data: UInt8Array, at: int, value: int) -> int:
    """Write a number, and return where it ends."""
    bits = np.uint64((value << 1) ^ (value >> 63))
    while bits > np.uint64(127):
        data[at] = bits | np.uint64(128)
        bits >>= np.uint64(7)
        at += 1
    data[at] = bits
    return at + 1


@inner
def get(data: UInt8Array, at: int) -> tuple[int, int]:
    """Read a number, and return it with where it ends."""
    bits = np.uint64(0)
    for shift in range(0, 7 * MOST_BYTES, 7):
        byte = np.uint64(data[at])
        bits |= (byte & np.uint64(127)) << np.uint64(shift)
        at += 1
        if byte < np.uint64(128):
            break
    return np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)), at  # type: ignore[return-value]


@inner
def put_whole(data: UInt8Array, at: int, value: int) -> int:
    """Write all eight bytes, which is shorter for a hash."""
    for byte in range(8):
        data[at + byte] = value >> 8 * byte
    return at + 8


@inner
def get_whole(data: UInt8Array, at: int) -> tuple[int, int]:
    value = 0
    for byte in range(8):
        value |= np.int64(data[at + byte]) << 8 * byte  # type: ignore[assignment]
    return value, at + 8
