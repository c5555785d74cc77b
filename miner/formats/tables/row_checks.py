"""Which rows of a table count, and what is wrong with those that cannot."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from miner.errors import BadInput
from miner.formats.input_file import not_text
from miner.formats.rejection import BadRows, Rejections
from miner.formats.tables.table import NOT_TEXT, Cells, Column, Moments
from miner.formats.values.dictionary import DistinctTexts
from miner.formats.values.item_text import is_blank, is_placeholder
from miner.native.arrays import BoolArray, Int32Array

log = logging.getLogger("miner")

_TOTAL = re.compile(
    r"\s*(?:(?:grand )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal):?\s*", re.IGNORECASE
)
_FEW = 0.02  # of the rows; when more are bad, the reading is at fault and not they


def check_text(cells: Cells, places: Iterable[int], labels: int | None = None) -> None:
    """Only the columns that are used must be UTF-8. Labels are for show, so they get a warning."""
    for place in places:
        column = cells.columns[place]
        texts = (
            ()
            if isinstance(column.values, Moments | DistinctTexts)
            else filter(str.__instancecheck__, column.values)
        )
        if not (text := "".join(texts)).isascii() and NOT_TEXT.search(text):
            row = int(column.where(lambda cell: NOT_TEXT.search(str(cell))).argmax())
            cause = not_text(cells.place(int(cells.numbers[row])), column.cell(row))
            if place != labels:
                raise BadInput(cause)
            log.warning("Some labels are shown with \ufffd. %s", cause)
            cells.columns[place] = column._replace(
                values=[v and NOT_TEXT.sub("\ufffd", str(v)) for v in column.values]
            )


def _headings(column: Column) -> BoolArray:
    name, values, codes = column
    headings, text = (name, f"{name} ", f"\ufeff{name}", f'\ufeff"{name}"'), column.joined()
    if isinstance(values, Moments) or (text and name not in text):
        return codes < 0
    return column.where(set(headings).__contains__)


def _is_footer(cells: Sequence[object]) -> bool:
    """Such as "Printed on 2 May", in the first of the keys and alone."""
    is_words = isinstance(cells[0], str) and not cells[0].strip().replace("-", "").lstrip("#").isalnum()
    return is_words and len(cells) > 1 and all(map(is_blank, cells[1:]))


def _is_units(keys: Sequence[object], amounts: Sequence[object]) -> bool:
    has_keys = not all(is_blank(cell) or is_placeholder(cell) for cell in keys)
    return not has_keys and not any(re.search(r"\d", str(cell)) for cell in amounts)


def without_filler(cells: Cells, keys: Sequence[int], amounts: Sequence[int] = ()) -> Cells:
    """Drop the rows that have no keys and no amounts, headers, units, final totals and footers."""
    columns = cells.columns
    empty, repeated = np.ones((2, len(cells.numbers)), np.bool_)
    for place in sorted({*keys, *amounts}, key=lambda place: len(columns[place].values)):
        if empty.any():
            empty &= columns[place].blanks()
        if repeated.any():
            repeated &= _headings(columns[place])
    kept = ~(empty | repeated)
    if len(kept) and _is_units(*([columns[place].cell(0) for place in part] for part in (keys, amounts))):
        kept[0] = False
    ends = [origin.offset for origin in cells.origins[1:]]
    for end in [*np.searchsorted(cells.numbers, np.array(ends, np.uint32), "right").tolist(), len(kept)]:
        rows = (row for row in range(end - 1, 0, -1) if kept[row])
        while (row := next(rows, 0)) and _is_footer(
            [columns[place].cell(row) for place in (*keys, *amounts)]
        ):
            kept[row] = False
        last = [columns[place].cell(row) for place in keys] if row else []
        if last and all(is_blank(cell) or _TOTAL.fullmatch(str(cell)) for cell in last):
            log.info("%s is taken for totals, and left out", cells.place(int(cells.numbers[row])))
            kept[row] = False
    return cells if kept.all() else cells.take(kept)


class RowChecks:
    """Gathers the faults of a table's rows, so that the first in the file is the one reported."""

    def __init__(self, cells: Cells, bad: BadRows) -> None:
        self.good = np.ones(len(cells.numbers), np.bool_)
        self._cells, self._bad = cells, bad
        self._causes = {cells.broken.number: cells.broken.cause} if cells.broken else {}
        self._count = cells.broken.rows if cells.broken else 0
        self._has_sales = False

    def first(self, rows: BoolArray) -> int:
        """Of some rows, the first in the file."""
        found = np.flatnonzero(rows)
        return int(found[self._cells.numbers[found].argmin()])

    def place(self, row: int) -> str:
        return self._cells.place(int(self._cells.numbers[row]))

    def place_of(self, column: Column, code: int) -> str:
        """Where a value first stands."""
        return self.place(self.first(column.codes == code))

    def leave_out(self, rows: BoolArray) -> None:
        self.good &= ~rows

    def reject(self, rows: BoolArray, cause: Callable[[int], str], *, sales: bool = False) -> None:
        """Mark rows as bad. `cause` is asked about the first only. `sales` took place all the same."""
        if (rows := rows & self.good).any():
            first = self.first(rows)
            self._causes[int(self._cells.numbers[first])] = cause(first)
            self._count += int(np.count_nonzero(rows))
            self._has_sales |= sales
            self.leave_out(rows)

    def reject_values(self, codes: Int32Array, rejections: Rejections, *, sales: bool = False) -> None:
        """Mark the rows whose code has a fault."""
        if rejections:
            self.reject(
                np.isin(codes, list(rejections)), lambda row: rejections[codes[row]].detail, sales=sales
            )

    def reject_blanks(self, column: Column) -> None:
        self.reject(column.blanks(), lambda _: f"{column.name} is blank")

    def settle(self) -> None:
        if self._causes:
            number, many = min(self._causes), self._count > max(1, _FEW * len(self.good))
            self._bad.add_at(
                self._cells.place(number), self._causes[number], self._count, self._has_sales or many
            )
