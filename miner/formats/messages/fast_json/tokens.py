"""Compiled readers of JSON's tokens.

The text must end in eight zero bytes, which stop every reader. A reader gives the place after its
token, or `STOP` unless it is sure that orjson would take the token too.
"""

import numpy as np

from miner.formats.values.raw_text import (
    MINUS,
    PLUS,
    POINT,
    QUOTE,
    ZERO,
    byte,
    read_digits,
    word_at,
)
from miner.native.arrays import UInt8Array
from miner.native.jit import inner
from miner.native.simd import lowest_bit

STOP = -1
BACKSLASH = ord("\\")

_POWERS = 10.0 ** np.arange(23)  # all that a float holds exactly
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_ONES = np.uint64(0x0101010101010101)
_IS_SHORT_ESCAPE = np.array([code in b'"\\/bfnrt' for code in range(256)])
_HEX = np.array(
    [int(chr(code), 16) if code in b"0123456789abcdefABCDEF" else -(2**16) for code in range(256)]
)


@inner
def after_space(text: UInt8Array, at: int) -> int:
    while byte(text, at) <= 32 and (1 << byte(text, at)) & (1 << 32 | 1 << 13 | 1 << 10 | 1 << 9):
        at += 1
    return at


@inner
def _code_unit(text: UInt8Array, at: int) -> int:
    """The value of an escape of four hex digits, or a negative number."""
    unit = 0 if byte(text, at) == BACKSLASH and byte(text, at + 1) == ord("u") else -1
    for place in range(at + 2, at + 6):
        unit = unit * 16 + _HEX[text[place]]
    return unit


@inner
def _after_special(text: UInt8Array, at: int) -> int:
    """Pass an escape, or a character of two to four bytes."""
    lead, second = byte(text, at), byte(text, at + 1)
    if lead == BACKSLASH:
        if _IS_SHORT_ESCAPE[second]:
            return at + 2
        unit = _code_unit(text, at)
        if unit >> 10 == 0xD800 >> 10:
            return at + 12 if _code_unit(text, at + 6) >> 10 == 0xDC00 >> 10 else STOP
        return at + 6 if unit >= 0 and unit >> 10 != 0xDC00 >> 10 else STOP
    pair, end = lead << 8 | second, at + 2 + (lead >= 0xE0) + (lead >= 0xF0)
    # Left out: spellings longer than needed, surrogates, and what lies past Unicode.
    valid = (0xC200 <= pair < 0xE000) | (0xE0A0 <= pair < 0xEDA0) | (0xEE00 <= pair < 0xF000)
    valid |= 0xF090 <= pair < 0xF490
    for place in range(at + 1, end):
        valid &= byte(text, place) >> 6 == 2
    return end if valid else STOP


@inner
def _unusual(text: UInt8Array, at: int) -> int:
    """Its lowest bit is in the first of eight bytes that is a quote, backslash, control or past ASCII."""
    word = word_at(text, at)
    quotes, backslashes = word ^ _ONES * np.uint64(QUOTE), word ^ _ONES * np.uint64(BACKSLASH)
    borrowed = word | word - _ONES * np.uint64(32) | quotes - _ONES | backslashes - _ONES
    return np.int64(borrowed & _ONES << np.uint64(7))  # type: ignore[return-value]


@inner
def after_string(text: UInt8Array, at: int) -> tuple[int, bool]:
    """Pass the string whose quote is at `at`, and tell whether it has escapes."""
    escaped = False
    at += 1
    while at != STOP:
        while _unusual(text, at) == 0:
            at += 8
        at += lowest_bit(_unusual(text, at)) >> 3
        if byte(text, at) == QUOTE:
            return at + 1, escaped
        escaped |= byte(text, at) == BACKSLASH
        at = _after_special(text, at)
    return STOP, escaped


@inner
def after_number(text: UInt8Array, at: int) -> tuple[int, float]:
    """Pass a number, and give it to within two roundings, or NaN if it is unusually long, large or small."""
    negative = byte(text, at) == MINUS
    first = at + negative
    at, digits = read_digits(text, first)
    valid = (0 < at - first < 100) & ((byte(text, first) != ZERO) | (at - first == 1))
    power = 0
    if byte(text, at) == POINT:
        first = at + 1
        at, digits = read_digits(text, first, digits)
        power, valid = first - at, valid & (at > first)
    if byte(text, at) | 32 == ord("e"):
        sign = byte(text, at + 1)
        first = at + 1 + ((sign == MINUS) | (sign == PLUS))
        at, exponent = read_digits(text, first)
        power, valid = power + (-exponent if sign == MINUS else exponent), valid & (0 < at - first <= 2)
    value = np.nan
    if digits < 10**18 and -22 <= power <= 10:
        value = digits / _POWERS[-power] if power <= 0 else digits * _POWERS[power]
    return at if valid else STOP, -value if negative else value


@inner
def after_literal(text: UInt8Array, at: int) -> int:
    """Pass null, true or false."""
    word = np.int64(word_at(text, at) & np.uint64(2**40 - 1))
    if word & 0xFFFFFFFF == _NULL or word & 0xFFFFFFFF == _TRUE:
        return at + 4
    return at + 5 if word == _FALSE else STOP
