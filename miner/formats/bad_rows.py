"""What becomes of the rows of a file that cannot be read."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from miner.common.amounts import MAX_TOTAL
from miner.common.rows import Rows, merge_repeats
from miner.errors import BadInput
from miner.formats.limits import MAX_ITEMS
from miner.formats.values.numbers import overflowing

log = logging.getLogger("miner")


@dataclass
class BadRows:
    """Stops at the first bad row or, with `skip`, counts them all."""

    name: str
    skip: bool | None  # None for a file that --skip-bad-rows does not apply to
    count: int = 0
    first: str = ""

    def add(self, place: str, cause: str, count: int = 1) -> None:
        """Note `count` bad rows, of which the first is at `place`, such as "line 7"."""
        self.add_at(f"{self.name} {place}", cause, count, are_sales=False)

    def add_at(self, place: str, cause: str, count: int, are_sales: bool) -> None:
        """The same, where `place` names the file too. No one is advised to skip real sales."""
        self.first = self.first or f"{place}: {cause}"
        self.count += count
        if not self.skip:
            more = f" ({count - 1:,} more bad {'row follows' if count == 2 else 'rows follow'})" * (count > 1)
            remedy = "" if self.skip is None or are_sales else "; --skip-bad-rows leaves such rows out"
            raise BadInput(self.first + more + remedy)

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
        if self.count:
            rows = "row" if self.count == 1 else "rows"
            log.warning("Skipped %s bad %s; the first is %s", f"{self.count:,}", rows, self.first)
