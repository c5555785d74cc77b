"""Hashes that are stored, and so are the same in every process and every version."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from miner.native.arrays import Int32Array, Int64Array
from miner.native.jit import inner, kernel

_LOT = 1 << 14  # ids whose digests are Python objects at one time


@inner
def mix(value: int) -> int:
    """SplitMix64's finalizer: each bit of the value changes about half of the result's."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@kernel
def _mix_in(lines: Int64Array, numbers: Int64Array) -> None:
    for line in range(len(lines)):
        lines[line] = mix(lines[line] ^ numbers[line])


def name_hashes(names: Sequence[str]) -> Int64Array:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, names)), np.uint64, len(names)).view(np.int64)


def content_hashes(
    start: Int64Array, item: Int32Array, names: Int64Array, *numbers: Int64Array
) -> Int64Array:
    """A hash of each row's lines, whatever their order. `names` are the `name_hashes` that `item` indexes.

    Each of `numbers` has 64 bits for every line, such as its quantity.
    """
    sums = np.zeros(len(item) + 1, np.int64)
    np.take(names, item, out=sums[1:], mode="clip")
    for column in numbers:
        _mix_in(sums[1:], np.ascontiguousarray(column).view(np.int64))
    return np.diff(np.cumsum(sums, out=sums)[start])


def id_digests(ids: Sequence[str | None]) -> Int64Array:
    """The low and the high halves of each id's 128-bit XXH3 digest. Both are 0 where there is no id."""
    digests, rest = np.empty((2, len(ids)), np.int64), iter(ids)
    for first in range(0, len(ids), _LOT):
        lot = list(islice(rest, _LOT))
        try:
            joined = b"".join(map(xxh3_128_digest, map(str.encode, lot)))  # type: ignore[arg-type]
        except TypeError:
            joined = b"".join([bytes(16) if text is None else xxh3_128_digest(text.encode()) for text in lot])
        digests[:, first : first + _LOT] = np.frombuffer(joined, "<i8").reshape(-1, 2).T
    return digests
