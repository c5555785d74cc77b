"""An item's label is the name that it has on the most lines, and of several the first by the alphabet."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from miner.formats.rules.voids import VOID_NAME
from miner.formats.values.dictionary import Dictionary
from miner.native.arrays import BoolArray, Int32Array, Int64Array, grown

Pair = tuple[str, str]  # an item and a name

_MOST_PAIRS = 2**18  # that are remembered, and as many labels


class Labels:
    """Pairs have numbers, so that lines are counted in bulk. Number 0 is that of a line without a name."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._pairs: list[Pair] = [("", "")]
        self._numbers: dict[Pair, int] = {}
        self._lines, self._is_label = np.zeros(1, np.int64), np.ones(1, np.bool_)  # by number
        self._hashes, self._of_hash = Dictionary(), np.zeros(0, np.int32)
        self._of_items: dict[str, str] = {}
        self._void: list[int] = []  # the pairs whose name marks a line as voided
        self._last: list[Int32Array] = []

    def _number(self, pair: Pair | None) -> int:
        number = self._numbers.setdefault(pair, len(self._pairs)) if pair else 0
        if pair and number == len(self._pairs):
            self._pairs.append(pair)
            self._void += [number] if VOID_NAME.search(pair[1]) else []
            self._lines, self._is_label = grown(self._lines, number + 1), grown(self._is_label, number + 1)
        return number

    def numbers(self, hashes: Int64Array, read: Callable[[Int64Array], Iterable[Pair | None]]) -> Int32Array:
        """Each line's pair. Lines of one hash have the same, and `read` gives those of some lines."""
        known, codes = len(self._hashes), self._hashes.encode_numbers(hashes)
        if len(self._hashes) > known:
            new = np.flatnonzero(codes >= known)
            firsts = new[np.unique(codes[new], return_index=True)[1]]
            self._of_hash = grown(self._of_hash, len(self._hashes))
            self._of_hash[known : len(self._hashes)] = list(map(self._number, read(firsts)))
        return self._of_hash.take(codes)

    def are_void(self, numbers: Int32Array | None) -> BoolArray | None:
        return np.isin(numbers, self._void) if self._void and numbers is not None else None

    def count(self, parts: list[Int32Array]) -> None:
        """Count a line for each of these numbers."""
        self._last = parts
        for numbers in parts:
            np.add.at(self._lines, numbers, 1)
            self._choose(set(numbers[~self._is_label.take(numbers)].tolist()))

    def uncount(self) -> None:
        """Take back the last count, for lines that will be read again."""
        for numbers in self._last:
            np.subtract.at(self._lines, numbers, 1)

    def recall(self, labels: Mapping[str, str], lines: Int64Array | int) -> None:
        """Count so many lines for each of these labels."""
        numbers = list(map(self._number, labels.items()))
        self._lines[numbers] += lines
        self._choose(numbers)

    def _choose(self, rivals: Iterable[int]) -> None:
        for number in rivals:
            item, name = self._pairs[number]
            best = self._numbers[item, label := self._of_items.get(item, name)]
            if best == number or (self._lines[number], label) > (self._lines[best], name):
                self._is_label[best], self._is_label[number], self._of_items[item] = False, True, name

    def trim(self) -> None:
        """If there are too many pairs, keep only the labels. Earlier numbers then mean nothing."""
        if max(len(self._hashes), len(self._pairs)) > _MOST_PAIRS + min(len(self._of_items), _MOST_PAIRS):
            labels = self._of_items if len(self._of_items) <= _MOST_PAIRS else {}
            lines = self._lines[[self._numbers[pair] for pair in labels.items()]]
            self._clear()
            self.recall(labels, lines)

    def among(self, items: Iterable[str]) -> dict[str, str]:
        label = self._of_items.get
        return {item: name for item in items if (name := label(item, item)) != item} if self._of_items else {}
