"""The ways in which producers choose a partition for a key."""

from collections.abc import Sequence

import numpy as np

from miner.native.arrays import Int64Array, UInt8Array, starts
from miner.native.jit import kernel

# Java's and `iihum produce`'s; librdkafka's default; that of Go's Sarama.
PARTITIONERS = MURMUR2, CRC32, FNV1A = 0, 1, 2
_WORD = 0xFFFFFFFF


def partitions_of(keys: Sequence[bytes], partitioner: int, count: int) -> Int64Array:
    start = starts(np.fromiter(map(len, keys), np.int64, len(keys)))
    hashes = np.empty(len(keys), np.int64)
    _hash(np.frombuffer(bytearray().join(keys), np.uint8), start, partitioner, hashes)
    return hashes % count


def likeliest(keys: Sequence[bytes], partitions: Sequence[int], count: int) -> int:
    """The partitioner that puts the most of these keys where they are. Without evidence, murmur2."""
    return max(PARTITIONERS, key=lambda one: int((partitions_of(keys, one, count) == partitions).sum()))


@kernel
def _hash(text: UInt8Array, start: Int64Array, partitioner: int, hashes: Int64Array) -> None:
    for row in range(len(hashes)):
        key = text[start[row] : start[row + 1]]
        if partitioner == MURMUR2:
            hashes[row] = _murmur2(key)
        else:
            hashes[row] = _crc32(key) if partitioner == CRC32 else _fnv1a(key)


@kernel
def _murmur2(key: UInt8Array) -> int:
    factor, whole = 0x5BD1E995, len(key) & ~3
    state = 0x9747B28C ^ len(key)
    for at in range(0, len(key), 4):
        word = 0
        for byte in range(min(4, len(key) - at)):
            word |= int(np.int64(key[at + byte])) << 8 * byte
        if at < whole:
            word = word * factor & _WORD
            state = state * factor & _WORD ^ (word ^ word >> 24) * factor & _WORD
        else:
            state = (state ^ word) * factor & _WORD
    state = (state ^ state >> 13) * factor & _WORD
    return (state ^ state >> 15) & _WORD >> 1


@kernel
def _crc32(key: UInt8Array) -> int:
    state = _WORD
    for byte in key:
        state ^= int(np.int64(byte))
        for _ in range(8):
            state = state >> 1 ^ 0xEDB88320 * (state & 1)
    return state ^ _WORD


@kernel
def _fnv1a(key: UInt8Array) -> int:
    state = 0x811C9DC5
    for byte in key:
        state = (state ^ int(np.int64(byte))) * 0x01000193 & _WORD
    return state if state <= _WORD >> 1 else _WORD + 1 - state
