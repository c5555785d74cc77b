"""Reads bytes and digits inside kernels."""

import numpy as np

from miner.native.arrays import UInt8Array
from miner.native.jit import inner

MINUS, PLUS, POINT, ZERO = b"-+.0"


@inner
def byte(text: UInt8Array, at: int) -> int:
    """An unsigned index needs no test for counting from the end."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inner
def read_digits(text: UInt8Array, at: int, value: int = 0, most: int = 2**62) -> tuple[int, int]:
    """Append up to `most` digits to `value`, which stops growing at 10 ** 18. Gives their end and that."""
    end = at + most
    while at < end and 0 <= byte(text, at) - ZERO <= 9:
        value = min(value, 10**17) * 10 + byte(text, at) - ZERO
        at += 1
    return at, value
