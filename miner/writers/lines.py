"""Writes a line for each pattern, in a kernel that follows a list of steps."""

from collections.abc import Iterator, Sequence

import numpy as np

from miner.common.itemsets import Itemsets
from miner.formats.values.packed_text import AMOUNT_BYTES, Page, Pieces, page_of, pieces, put, put_amount
from miner.native.arrays import BoolArray, Float64Array, Int64Array, UInt8Array
from miner.native.jit import kernel

_TEXT, _NAMES, _NTH, _AMOUNT, _OPTIONAL, _FLOAT, _CHOICE, _PARTS = range(8)
_FLOAT_DIGITS = 6
_CHUNK_BYTES = 2**18


@kernel
def _write(
    sets: Itemsets,
    first: int,
    steps: Int64Array,
    texts: Pieces,
    numbers: Int64Array,
    out: Page,
    room: int,
) -> tuple[int, int]:
    """Write patterns from `first` on until `room` is used. Gives the next pattern and the bytes written.

    A step is its kind, the text before it, where its values start in `texts` or `numbers`, and a detail.
    """
    at, pattern, count = 0, first, len(sets.utility)
    while pattern < count and at < room:
        begin, end = sets.start[pattern], sets.start[pattern + 1]
        for step in range(len(steps)):
            kind, source, detail = steps[step, 0], steps[step, 2], steps[step, 3]
            at = put(out, at, texts, steps[step, 1])
            if kind == _NAMES:
                for entry in range(begin, end):
                    at = put(out, at, texts, source + sets.item[np.uint64(entry)])
                at -= detail  # the last name's separator
            elif kind == _NTH and begin + detail < end:
                at = put(out, at, texts, source + sets.item[begin + detail])
            elif kind == _OPTIONAL and numbers[source + pattern] < 0:
                at = put(out, at, texts, steps[step, 1] - 1)
            elif kind in (_AMOUNT, _OPTIONAL):
                at = put_amount(out.text, at, numbers[source + pattern], detail)
            elif kind == _FLOAT:
                exponent = numbers[source + count + pattern]
                at = put_amount(out.text, at, numbers[source + pattern], max(-exponent, 0))
                if exponent > 0:
                    out.text[at] = ord("e")
                    at = put_amount(out.text, at + 1, exponent, 0)
            elif kind == _CHOICE:
                at = put(out, at, texts, detail + numbers[source + pattern])
            elif kind == _PARTS:
                for entry in range(begin, end):
                    at = put_amount(out.text, at, numbers[source + entry], detail) + 1
                    out.text[at - 1] = ord(",")
                at -= 1
        pattern += 1
    return pattern, at


class Line:
    """What each pattern's line holds, told from left to right."""

    def __init__(self, sets: Itemsets) -> None:
        self._sets, self._most_items = sets, int((sets.start[1:] - sets.start[:-1]).max())
        self._steps: list[tuple[int, int, int, int]] = []
        self._texts: list[bytes] = []
        self._numbers: list[Int64Array] = []
        self._before, self._longest = b"", 0

    def text(self, text: bytes) -> None:
        self._before += text

    def names(self, spelled: Sequence[bytes], separator: bytes) -> None:
        """The pattern's items. Each of `spelled` ends with the separator."""
        self._step(
            _NAMES, self._add_texts(spelled), len(separator), self._most_items * max(map(len, spelled))
        )

    def nth(self, spelled: Sequence[bytes], place: int) -> None:
        self._step(_NTH, self._add_texts(spelled), place, max(map(len, spelled)))

    def amount(self, units: Int64Array, decimals: int) -> None:
        self._step(_AMOUNT, self._add_numbers(units), decimals, AMOUNT_BYTES)

    def parts(self, units: Int64Array, decimals: int) -> None:
        self._step(_PARTS, self._add_numbers(units), decimals, self._most_items * AMOUNT_BYTES)

    def optional(self, units: Int64Array, decimals: int, null: bytes) -> None:
        """An amount or, where that is negative, `null`."""
        self._add_texts([null])  # the kernel finds it just before the step's own text
        self._step(_OPTIONAL, self._add_numbers(units), decimals, AMOUNT_BYTES)

    def choice(self, places: BoolArray | UInt8Array, words: Sequence[bytes]) -> None:
        first = self._add_texts(words)
        self._step(_CHOICE, self._add_numbers(places.astype(np.int64)), first, max(map(len, words)))

    def estimate(self, values: Float64Array) -> None:
        """A number that is not negative, to six digits."""
        magnitude = np.floor(np.log10(np.maximum(values, 1e-300))).astype(np.int64)
        exponent = np.maximum(magnitude - (_FLOAT_DIGITS - 1), -18)
        digits = np.rint(values / 10.0**exponent).astype(np.int64)
        plain = np.where(exponent <= 9, np.maximum(exponent, 0), 0)  # zeros that are written out
        numbers = np.concatenate([digits * 10**plain, exponent - plain])
        self._step(_FLOAT, self._add_numbers(numbers), 0, 2 * AMOUNT_BYTES)

    def written(self) -> Iterator[bytes]:
        """Every line, in chunks of whole lines."""
        self.text(b"\n")
        self._step(_TEXT, 0, 0, 0)
        steps, texts = np.array(self._steps, np.int64), pieces(self._texts)
        numbers = np.concatenate(self._numbers or [np.zeros(0, np.int64)])
        count, first = len(self._sets.utility), 0
        room = min(_CHUNK_BYTES, count * self._longest)
        out = page_of(np.empty(room + self._longest + 16, np.uint8))
        while first < count:
            first, size = _write(self._sets, first, steps, texts, numbers, out, room)
            yield out.text[:size].tobytes()

    def _step(self, kind: int, source: int, detail: int, most_bytes: int) -> None:
        self._steps.append((kind, self._add_texts([self._before]), source, detail))
        self._before, self._longest = b"", self._longest + len(self._before) + most_bytes

    def _add_texts(self, texts: Sequence[bytes]) -> int:
        self._texts += texts
        return len(self._texts) - len(texts)

    def _add_numbers(self, numbers: Int64Array) -> int:
        self._numbers.append(numbers)
        return sum(map(len, self._numbers)) - len(numbers)
