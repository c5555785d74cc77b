"""What the compiled writers share: texts spelled once and copied eight bytes at a time, and amounts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson

from miner.native.arrays import Int64Array, UInt8Array, UInt64Array, starts
from miner.native.jit import inner

AMOUNT_BYTES = 24  # the most that one amount takes, with a sign, a point, and quotes or a comma
_PAGE_BYTES = 2**18

# JSON allows these, but a terminal may obey them, and some readers end a line at them.
UNSAFE = "\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_UNSAFE = re.compile(f"[{UNSAFE}]")


class Pieces(NamedTuple):
    """Piece p is the first size[p] bytes of the words from start[p] on."""

    words: UInt64Array
    start: Int64Array
    size: Int64Array


class Page(NamedTuple):
    """Bytes that can also be taken eight at a time: words[i] is the eight bytes from text[i] on."""

    text: UInt8Array
    words: UInt64Array


def page_of(text: UInt8Array) -> Page:
    return Page(text, np.ndarray(len(text) - 7, np.uint64, text, strides=(1,)))


def pieces(texts: Sequence[bytes]) -> Pieces:
    size = np.fromiter(map(len, texts), np.int64, len(texts))
    width = size // 8 + 1
    padded = bytearray().join(map(bytes.ljust, texts, (width * 8).tolist()))
    return Pieces(np.frombuffer(padded, np.uint64), starts(width), size)


def page(longest_line: int) -> Page:
    return page_of(np.empty(_PAGE_BYTES + longest_line + 8, np.uint8))


def json_texts(values: Sequence[str | int | None], before: str = "", after: str = "") -> list[bytes]:
    """Each value as JSON that is safe to print, between two texts that hold no line break."""
    if not values:
        return []
    lines = orjson.dumps(list(values), option=orjson.OPT_INDENT_2).decode()[4:-2]
    if not lines.isascii() or "\x7f" in lines:
        lines = _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", lines)
    return (before + lines.replace(",\n  ", f"{after}\n{before}") + after).encode().split(b"\n")


@inner
def put(out: Page, at: int, source: Pieces, piece: int) -> int:
    """Write a piece, and up to eight bytes of rubbish after it. Gives the place after the piece."""
    word, size = source.start[np.uint64(piece)], source.size[np.uint64(piece)]
    out.words[np.uint64(at)] = source.words[np.uint64(word)]
    done = 8
    while done < size:
        word += 1
        out.words[np.uint64(at + done)] = source.words[np.uint64(word)]
        done += 8
    return at + size  # type: ignore[no-any-return]


@inner
def put_amount(text: UInt8Array, at: int, units: int, decimals: int) -> int:
    """Write units / 10 ** decimals without trailing zeros. Gives the place after it."""
    text[at] = ord("-")
    at += units < 0
    ten, rest = np.uint64(10), np.uint64(abs(units))
    while decimals >= 3 and not rest % np.uint64(1000):
        rest, decimals = rest // np.uint64(1000), decimals - 3
    while decimals and not rest % ten:
        rest, decimals = rest // ten, decimals - 1
    digits, bound = 1, ten
    while bound <= rest:
        digits, bound = digits + 1, bound * ten
    end = at + max(digits, decimals + 1) + (decimals > 0)
    point = end - 1 - decimals if decimals else -1
    for place in range(end - 1, at - 1, -1):
        if place == point:
            text[np.uint64(place)] = ord(".")
        else:
            text[np.uint64(place)] = np.uint64(ord("0")) + rest % ten
            rest //= ten
    return end
