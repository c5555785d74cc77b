"""Item names, their numbers, and their order as text."""

from collections.abc import Sequence
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from miner.native.arrays import BoolArray, Int32Array, Int64Array, UInt8Array, grown, starts
from miner.native.jit import kernel

_UNSEEN, _LISTED = -1, -2


@kernel
def _list_unseen(codes: Int32Array, translated: Int32Array, unseen: Int32Array) -> int:
    count = 0
    for code in codes:
        if translated[np.uint32(code)] == _UNSEEN:
            translated[code], unseen[count] = _LISTED, code
            count += 1
    return count


class Spelled(NamedTuple):
    """Item i's name is text[start[i]:start[i + 1]], in UTF-8."""

    text: UInt8Array
    start: Int64Array


class ItemNumbers:
    """Numbers items in order of first appearance.

    Only the items that have been in a result are ranked as text, so a new item costs no sort.
    """

    def __init__(self) -> None:
        self.text: list[str] = []
        self.numbers: dict[str, int] = {}
        self.rank: Int32Array = np.zeros(0, np.int32)  # an item's place in `ranked`, if it is there
        self.ranked: Int32Array = np.zeros(0, np.int32)
        self.ranked_text: Sequence[str] = ()
        self._source: Sequence[str] = ()  # the names that `_translated` has the numbers of
        self._translated: Int32Array = np.zeros(0, np.int32)
        self._spelled, self._spelled_count = Spelled(np.zeros(0, np.uint8), np.zeros(1, np.int64)), 0

    def __len__(self) -> int:
        return len(self.text)

    def number(self, names: Sequence[str]) -> Int32Array:
        """The numbers of distinct names; new ones get the next free numbers."""
        numbers = np.fromiter(map(self.numbers.get, names, repeat(-1)), np.int32, len(names))
        if len(new := (numbers < 0).nonzero()[0]):
            numbers[new] = np.arange(len(self.text), len(self.text) + len(new))
            added = list(map(names.__getitem__, new.tolist()))
            self.numbers.update(zip(added, count(len(self.text))))
            self.text.extend(added)
        return numbers

    def number_used(self, names: Sequence[str], codes: Int32Array) -> Int32Array:
        """As `number`, but only for the names that `codes` index.

        The slices of one batch share a tuple of names, each of which is then looked up only once.
        """
        if names is not self._source or type(names) is not tuple:
            self._source, self._translated = names, np.full(len(names), _UNSEEN, np.int32)
        unseen = np.empty(min(len(codes), len(names)), np.int32)
        if count := _list_unseen(codes, self._translated, unseen):
            unseen = unseen[:count]
            if count == len(names):
                self._translated = self.number(names)
            else:
                self._translated[unseen] = self.number(list(map(names.__getitem__, unseen.tolist())))
        return self._translated

    def spelled(self) -> Spelled:
        """The names, for kernels to compare."""
        (text, start), known = self._spelled, self._spelled_count
        if new := list(map(str.encode, self.text[known:])):
            ends = starts(np.fromiter(map(len, new), np.int64, len(new))) + start[known]
            text, start = grown(text, ends[-1]), grown(start, len(self) + 1)
            text[ends[0] : ends[-1]], start[known : len(self) + 1] = (
                np.frombuffer(b"".join(new), np.uint8),
                ends,
            )
            self._spelled, self._spelled_count = Spelled(text, start), len(self)
        return self._spelled

    def rank_all(self, unranked: BoolArray) -> None:
        """Make sure that the flagged items are ranked. Ranks may move, but never change their order."""
        unranked[self.ranked] = False
        if unranked.any():
            ranked = sorted(
                self.ranked.tolist() + np.flatnonzero(unranked).tolist(), key=self.text.__getitem__
            )
            rank = np.zeros(len(self), np.int32)
            rank[ranked] = np.arange(len(ranked))
            text = tuple(map(self.text.__getitem__, ranked))
            self.rank, self.ranked, self.ranked_text = rank, np.array(ranked, np.int32), text  # all or none
