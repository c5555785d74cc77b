"""Many short texts held as one, since a million strings take five times the memory."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

_PART = 2**18  # characters that become strings at a time


class DistinctTexts(Sequence[str]):
    """Texts of printable ASCII, none blank, padded or too long for a name. Only amounts may be alike."""

    def __init__(self, text: str, count: int) -> None:
        self.text = text  # each of them between line ends
        self._count = count

    @cached_property
    def _ends(self) -> Any:
        return np.flatnonzero(np.frombuffer(self.text.encode(), np.uint8) == ord("\n")).data

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[at] for at in range(self._count)[index]]
        at = range(self._count)[index]
        return self.text[self._ends[at] + 1 : self._ends[at + 1]]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(part.split("\n") for part in parts_of(self.text))

    def __contains__(self, value: object) -> bool:
        return isinstance(value, str) and "\n" not in value and f"\n{value}\n" in self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | DistinctTexts) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


def parts_of(text: str) -> Iterator[str]:
    """A text that begins and ends with a line end, in parts of whole lines without their outer ends."""
    at = 1
    while at < len(text):
        end = text.index("\n", min(at + _PART, len(text) - 1))
        yield text[at:end]
        at = end + 1
