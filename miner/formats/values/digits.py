"""Reads bytes and digits inside kernels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from miner.native.arrays import UInt8Array
from miner.native.jit import inner

MINUS, PLUS, POINT, ZERO = b"-+.0"


@inner
def byte(text: UInt8Array, at: int) -> int:
    """An unsigned index needs no test for counting from the end."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@intrinsic  # type: ignore[untyped-decorator]
def word_at(context: Any, text: Any, at: Any) -> Any:
    """The eight bytes from `at`, the first of them lowest. It spares the multiplication of a `Page`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, types.int64), build


@inner
def read_digits(text: UInt8Array, at: int, value: int = 0, most: int = 2**62) -> tuple[int, int]:
    """Append up to `most` digits to `value`, which stops growing at 10 ** 18. Gives their end and that."""
    end = at + most
    while at < end and 0 <= byte(text, at) - ZERO <= 9:
        value = min(value, 10**17) * 10 + byte(text, at) - ZERO
        at += 1
    return at, value
