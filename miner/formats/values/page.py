"""Text as the compiled readers and writers see it: bytes, words of eight bytes, and digits."""

from typing import NamedTuple

import numpy as np

from miner.native.arrays import UInt8Array, UInt64Array
from miner.native.jit import inner

MINUS, PLUS, POINT, ZERO, LF, CR, SPACE, QUOTE, COMMA, COLON = b'-+.0\n\r ",:'
PADDING = bytes(8)  # follows a text, so that a word can be loaded at its last byte


class Page(NamedTuple):
    """Bytes that can also be taken eight at a time: words[i] is the eight bytes from text[i] on."""

    text: UInt8Array
    words: UInt64Array


def page_of(text: UInt8Array) -> Page:
    return Page(text, np.ndarray(len(text) - 7, np.uint64, text, strides=(1,)))


def padded(*parts: bytes) -> Page:
    return page_of(np.frombuffer(bytearray().join([*parts, PADDING]), np.uint8))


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
