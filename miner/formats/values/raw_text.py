"""Reads a text inside kernels: its bytes, words of eight bytes, and digits."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck
from numba.extending import intrinsic

from miner.native.arrays import UInt8Array
from miner.native.jit import inner

MINUS, PLUS, POINT, ZERO, LF, CR, SPACE, QUOTE, COMMA, COLON = b'-+.0\n\r ",:'
PADDING = bytes(8)  # follows a text, so that a word can be loaded at its last byte


def padded(*parts: bytes) -> UInt8Array:
    return np.frombuffer(bytearray().join([*parts, PADDING]), np.uint8)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    text, at = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1]
    for offset in (0, 7) if context.enable_boundscheck else ():
        do_boundscheck(context, builder, builder.add(at, at.type(offset)), text.nitems)
    return builder.bitcast(builder.gep(text.data, [at]), ir.IntType(64).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def word_at(_: Any, text: Any, at: Any) -> Any:
    """The eight bytes from `at`, the first of them lowest."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return types.uint64(text, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def put_word(_: Any, text: Any, at: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(text, types.int64, types.uint64), build


@inner
def byte(text: UInt8Array, at: int) -> int:
    """An unsigned index needs no test for counting from the end."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inner
def is_line_end(text: UInt8Array, at: int) -> bool:
    return (byte(text, at) == LF) | (byte(text, at) == CR)


@inner
def after_line_end(text: UInt8Array, at: int) -> int:
    return at + 1 + ((byte(text, at) == CR) & (byte(text, at + 1) == LF))


@inner
def read_digits(text: UInt8Array, at: int, value: int = 0, most: int = 2**62) -> tuple[int, int]:
    """Append up to `most` digits to `value`, which stops growing at 10 ** 18. Gives their end and that."""
    end = at + most
    while at < end and 0 <= byte(text, at) - ZERO <= 9:
        value = min(value, 10**17) * 10 + byte(text, at) - ZERO
        at += 1
    return at, value
