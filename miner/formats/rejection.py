"""What is wrong with single values and rows, so that those around them can still count."""

import logging
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from miner.common.amounts import MAX_TOTAL
from miner.common.rows import Rows, merge_repeats
from miner.errors import BadInput, Reason, option, typed
from miner.formats.limits import MAX_ITEMS
from miner.native.arrays import BoolArray

log = logging.getLogger("miner")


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


def overflowing(rows: Rows) -> Rejections:
    """The rows whose amounts are too large to add up in 64 bits."""
    magnitude = np.abs(rows.utility)
    if int(magnitude.max(initial=0)) * min(len(magnitude), MAX_ITEMS) <= MAX_TOTAL:
        return {}
    owner = np.repeat(np.arange(len(rows.start) - 1), np.diff(rows.start))
    near = np.flatnonzero(np.bincount(owner, magnitude) > MAX_TOTAL / 2).tolist()
    rejection = Rejection(
        Reason.OVER_MAX_AMOUNT, f"its total is too large for 64 bits; lower {option('decimals')}"
    )
    sums = {row: sum(magnitude[rows.start[row] : rows.start[row + 1]].tolist()) for row in near}
    return {row: rejection for row, total in sums.items() if total > MAX_TOTAL}


@dataclass
class BadRows:
    """Stops at the first bad row or, with `skip`, counts them all."""

    name: str
    skip: bool | None  # None for a file that `skip_bad_rows` does not apply to
    count: int = 0
    first: str = ""

    def add(self, place: str, cause: str, count: int = 1, are_sales: bool = False) -> None:
        """Note `count` bad rows, of which the first is at `place`. No one is advised to skip real sales."""
        self.first = self.first or f"{place}: {cause}"
        self.count += count
        if not self.skip:
            more = f" ({count - 1:,} more bad {'row follows' if count == 2 else 'rows follow'})" * (count > 1)
            remedy = f"; {typed({'skip_bad_rows': True})} leaves such rows out"
            raise BadInput(self.first + more + remedy * (self.skip is False and not are_sales))

    def add_up(self, rows: Rows, item_count: int, order: Callable[[int], object]) -> Rows:
        """Add up the lines that repeat an item. An overflow always stops: no one line is to blame."""
        largest = max(-int(rows.utility.min(initial=0)), int(rows.utility.max(initial=0)))
        for row, rejection in overflowing(rows).items() if largest * MAX_ITEMS > MAX_TOTAL else ():
            raise BadInput(f"{self.name} order {order(row)}: {rejection.detail}")
        return merge_repeats(rows, item_count)

    def report(self, transactions: int) -> None:
        """Say what was left out, once the whole file is read."""
        if self.count and not transactions:
            raise BadInput(f"no row can be read; the first is {self.first}")
        if not transactions:
            log.warning("%s holds no order that counts", self.name)
        if self.count:
            rows = "row" if self.count == 1 else "rows"
            log.warning("Skipped %s bad %s; the first is %s", f"{self.count:,}", rows, self.first)
