"""The rows of a table: which are no order lines, which are bad, and the ids and items of the rest."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from miner.errors import BadInput, Reason
from miner.formats.input_file import not_text
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.rejection import BadRows, Rejection, Rejections, shown
from miner.formats.rules.plan import Plan
from miner.formats.tables.table import (
    NOT_TEXT,
    Cells,
    CodedColumn,
    Fault,
    Moments,
    join_cells,
    join_columns,
    recoded,
)
from miner.formats.values.dictionary import DistinctTexts, pair_codes
from miner.formats.values.item_text import PLACEHOLDERS, is_blank, is_placeholder, read_names
from miner.native.arrays import BoolArray, Int32Array

log = logging.getLogger("miner")

_TOTAL = re.compile(
    r"\s*(?:(?:grand )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal):?\s*", re.IGNORECASE
)
_FEW = 0.02  # of the rows; when more are bad, the reading is at fault and not they

_ROUNDED_CODE = re.compile(r"^[1-9][.,][0-9]{1,5}E\+[0-9][0-9]$", re.MULTILINE)


def check_text(cells: Cells, places: Iterable[int], labels: int | None = None) -> None:
    """Only the columns that are used must be UTF-8. Labels are for show, so they get a warning."""
    for place in places:
        column = cells.columns[place]
        if isinstance(column.values, Moments | DistinctTexts):
            continue
        text = "".join(filter(str.__instancecheck__, column.values))
        if not text.isascii() and NOT_TEXT.search(text):
            row = int(column.where(lambda cell: NOT_TEXT.search(str(cell))).argmax())
            cause = not_text(cells.place(int(cells.numbers[row])), column.cell(row))
            if place != labels:
                raise BadInput(cause)
            log.warning("Some labels are shown with \ufffd. %s", cause)
            mended = [value and NOT_TEXT.sub("\ufffd", str(value)) for value in column.values]
            cells.columns[place] = column._replace(values=mended)


def _headings(column: CodedColumn) -> BoolArray:
    """The rows that repeat the header, as where files were joined end to end."""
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
    if len(kept) and _is_units(cells.row(0, keys), cells.row(0, amounts)):
        kept[0] = False
    ends = [origin.offset for origin in cells.origins[1:]]
    for end in [*np.searchsorted(cells.numbers, np.array(ends, np.uint32), "right").tolist(), len(kept)]:
        rows = (row for row in range(end - 1, 0, -1) if kept[row])
        while (row := next(rows, 0)) and _is_footer(cells.row(row, [*keys, *amounts])):
            kept[row] = False
        if row and all(is_blank(cell) or _TOTAL.fullmatch(str(cell)) for cell in cells.row(row, keys)):
            log.info("%s looks like a row of totals, and is left out", cells.place(int(cells.numbers[row])))
            kept[row] = False
    return cells if kept.all() else cells.take(kept)


class RowChecks:
    """Gathers the faults of a table's rows, so that the first in the file is the one reported."""

    def __init__(self, cells: Cells, bad: BadRows) -> None:
        self.good = np.ones(len(cells.numbers), np.bool_)
        self._cells, self._bad = cells, bad
        self._faults = list(cells.broken)
        self._has_sales = False

    def first(self, rows: BoolArray) -> int:
        """Of some rows, the first in the file."""
        found = np.flatnonzero(rows)
        return int(found[self._cells.numbers[found].argmin()])

    def place(self, row: int) -> str:
        return self._cells.place(int(self._cells.numbers[row]))

    def place_of(self, column: CodedColumn, code: int) -> str:
        """Where a value first stands."""
        return self.place(self.first(column.codes == code))

    def leave_out(self, rows: BoolArray) -> None:
        self.good &= ~rows

    def reject(self, rows: BoolArray, cause: Callable[[int], str], *, sales: bool = False) -> None:
        """Mark rows as bad. `cause` is asked about the first only. `sales` are not to be skipped."""
        if (rows := rows & self.good).any():
            first = self.first(rows)
            self._faults.append(Fault(int(self._cells.numbers[first]), cause(first), int(rows.sum())))
            self._has_sales |= sales
            self.leave_out(rows)

    def reject_values(self, codes: Int32Array, rejections: Rejections, *, sales: bool = False) -> None:
        """Mark the rows whose code has a fault."""
        if rejections:
            rows = np.isin(codes, list(rejections))
            self.reject(rows, lambda row: rejections[codes[row]].detail, sales=sales)

    def reject_blanks(self, column: CodedColumn) -> None:
        self.reject(column.blanks(), lambda _: f"{column.name} is blank")

    def settle(self) -> None:
        if self._faults:
            (number, cause, _), count = min(self._faults), sum(fault.rows for fault in self._faults)
            are_many = count > max(1, _FEW * len(self.good))
            self._bad.add(self._cells.place(number), cause, count, self._has_sales or are_many)


class Names(NamedTuple):
    """A column of ids or items: its distinct clean names, and each row's place among them."""

    names: Sequence[str]
    codes: Int32Array  # -1 - n for a row with the fault `faults[n]`
    faults: list[Rejection]

    def check(self, checks: RowChecks, sales: bool = True) -> None:
        if self.faults:
            checks.reject(self.codes < 0, lambda row: self.faults[-1 - self.codes[row]].detail, sales=sales)


def _unwrapped(cell: object) -> object:
    """Exports write ="007" so that a spreadsheet keeps the zeros, and some pad a text with NULs."""
    if not isinstance(cell, str):
        return str(cell) if hasattr(cell, "isoformat") else cell
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.rstrip("\0")


def _are_clean(column: CodedColumn) -> bool:
    names, text = column.values, column.joined()
    if not text or not text.isascii() or any(odd in text for odd in ("\0", '="', "E+")):
        return False
    return isinstance(names, DistinctTexts) or (
        all(names)
        and list(map(str.strip, names)) == names
        and max(map(len, names), default=0) <= MAX_NAME_LENGTH
    )


def read_text(column: CodedColumn) -> Names:
    if _are_clean(column):
        return Names(column.values, column.codes, [])
    names, codes, rejections = read_names(list(map(_unwrapped, column.values)), column.name)
    if rounded := set(_ROUNDED_CODE.findall("\n".join(names))):
        for value, code in enumerate(codes.tolist()):
            if code >= 0 and names[code] in rounded:
                cause = (
                    f"{shown(names[code])}, a code that a spreadsheet has rounded; export it again as text"
                )
                rejections[value] = Rejection(Reason.BAD_ITEM, f"{column.name} is {cause}")
    codes[list(rejections)] = -1 - np.arange(len(rejections))
    return Names(names, codes[column.codes], list(rejections.values()))


def read_items(item: CodedColumn, label: CodedColumn | None, literal: bool = True) -> Names:
    """A line without its code is known by its name. Unless items are `literal`, a placeholder is no code."""
    if label:
        blank = item.blanks()
        if not literal and not PLACEHOLDERS.isdisjoint(map(str.strip, map(str, item.values))):
            blank |= item.where(is_placeholder)
        if blank.any() and (blank := blank & ~label.blanks()).any():
            both = join_columns([item, label.take(blank)])
            codes = both.codes[: len(blank)].copy()
            codes[blank] = both.codes[len(blank) :]
            item = CodedColumn(item.name, both.values, codes).take(slice(None))
    names = read_text(item)
    return names._replace(names=list(names.names))


def joint(parts: Sequence[Names]) -> Names:
    """One name for several, with a bar between them."""

    def escaped(names: Sequence[str]) -> list[str]:
        return [name.replace("\\", "\\\\").replace("|", "\\|") for name in names]

    first, *others = parts
    names = escaped(first.names) if others else []
    for other in others:
        codes, left, right = pair_codes(first.codes, other.codes)
        ends, pairs = escaped(other.names), zip(left.tolist(), right.tolist(), strict=True)
        names = [f"{names[a]}|{ends[b]}" if min(a, b) >= 0 else "" for a, b in pairs]
        faults = np.where(first.codes < 0, first.codes, other.codes - len(first.faults))
        is_bad = (first.codes < 0) | (other.codes < 0)
        first = Names(names, np.where(is_bad, faults, codes), first.faults + other.faults)
    return first


def with_ids_carried(pieces: Iterable[Cells], plan: Plan) -> Iterator[Cells]:
    """Where an order's id stands on its first row only, give it and its time to the rows below.

    Two rows in a row with one id show that the table is not of that kind.
    """
    last_named: Cells | None = None
    has_repeats = False
    for cells in pieces:
        order = [place for place in plan.all("order") if place in cells.columns]
        if order and not has_repeats:
            blank = (ids := cells.columns[order[0]]).blanks()
            has_repeats = bool(((ids.codes[1:] == ids.codes[:-1]) & ~blank[1:]).any())
        if has_repeats or not order:
            yield cells
            continue
        if last_named and blank[:1].any():
            yield _carried(join_cells([last_named, cells]), order, plan).take(slice(1, None))
        else:
            yield _carried(cells, order, plan) if blank.any() else cells
        if not blank.all():
            last_named = cells.take(np.flatnonzero(~blank)[-1:])._replace(broken=())


def _carried(cells: Cells, order: list[int], plan: Plan) -> Cells:
    blank = cells.columns[order[0]].blanks()
    above = np.maximum.accumulate(np.where(blank, 0, np.arange(len(blank))))
    carried = blank & ~blank[above] & (cells.files(above) == cells.files(slice(None)))
    others, columns = plan.all("time", "clock", "stream"), dict(cells.columns)
    for place in others:
        column = recoded(columns[place], list(columns[place].values))  # equal times may have had two codes
        carried &= column.blanks() | (column.codes == column.codes[above])
    for place in {*order, *others}:
        column = columns[place]
        codes = np.where(carried & column.blanks(), column.codes[above], column.codes)
        columns[place] = column._replace(codes=codes).take(slice(None))
    return cells._replace(columns=columns)


def first_codes(codes: Int32Array, known: BoolArray, items: Names) -> Int32Array:
    """For each item, the code on its first row that has one, or -1."""
    rows = slice(None) if (known := known & (items.codes >= 0)).all() else known
    first = np.full(len(items.names), -1, np.int32)
    first[items.codes[rows][::-1].copy()] = codes[rows][::-1].copy()  # the last to be written stays
    return first


def commonest_labels(column: CodedColumn, items: Names) -> dict[str, str]:
    """Of names that are equally common, the first by the alphabet counts, as in messages."""
    texts = (str(value).strip() for value in column.values)  # "None" is a placeholder too
    column = recoded(column, ["" if text in PLACEHOLDERS else text for text in texts])
    pairs, item, label = pair_codes(items.codes, column.codes)
    rank = np.argsort(sorted(range(len(column.values)), key=column.values.__getitem__))
    order = np.lexsort((-rank[label], np.bincount(pairs, minlength=len(item))))  # the best last, so it stays
    found = {
        items.names[code]: text
        for code, at in zip(item[order].tolist(), label[order].tolist(), strict=True)
        if code >= 0 and (text := column.values[at])
    }
    return {name: found[name] for name in items.names if found.get(name, name) != name}
