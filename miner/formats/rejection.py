"""What is wrong with single values of a column, so that the values around them can still count."""

import reprlib
from typing import NamedTuple

from miner.errors import Reason
from miner.native.arrays import BoolArray


class Rejection(NamedTuple):
    reason: Reason
    detail: str


Rejections = dict[int, Rejection]  # by position in the column


def positions(chosen: BoolArray) -> list[int]:
    return chosen.nonzero()[0].tolist()


def rejecting(chosen: BoolArray, rejection: Rejection) -> Rejections:
    return dict.fromkeys(positions(chosen), rejection)


class Rejected(Exception):
    """Raised for one value or message; whoever walks the column turns it into a `Rejection`."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.rejection = Rejection(reason, detail)


class _Short(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return super().repr_int(x, level) if x.bit_length() < 1000 else "a huge number"


_SHORT = _Short()
_SHORT.maxlevel, _SHORT.maxstring, _SHORT.maxother = 1, 60, 60


def shown(value: object) -> str:
    """A value for a sentence: short, spelled as in JSON, and with no control characters."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    text = _SHORT.repr(value)
    return f'"{text[1:-1]}"' if type(value) is str else text
