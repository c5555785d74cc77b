"""A table, whatever it was saved as: a header, and columns that are loaded on request."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from miner.formats.bad_rows import BadRows
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.rejection import Rejections, shown
from miner.formats.values.item_text import read_names
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.rows import drop_unused

log = logging.getLogger("miner")

HEADER_SEARCH = 100  # rows that may stand above the header
KEYS = 2  # of the columns loaded, the first so many say what a row is about, such as its order and item
_TOTAL = re.compile(
    r"\s*(?:(?:grand )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal):?\s*", re.IGNORECASE
)
_ROUNDED_CODE = re.compile(r"^[1-9][.,][0-9]{1,5}E\+[0-9][0-9]$", re.MULTILINE)

Score = Callable[[Sequence[str]], int]  # how much a row looks like the header that the caller needs
NumberedRow = tuple[int, Sequence[object] | str]  # a row's number, and its cells or why it has none


class Column(NamedTuple):
    """Row r holds values[codes[r]]. Cells repeat so much that each distinct one is worked on once."""

    name: str
    values: list[Any]
    codes: Int32Array

    def joined(self) -> str | None:
        """The values, each between line ends, if all are text. One search of it spares a loop over them."""
        with suppress(TypeError):
            return "\n".join(["", *self.values, ""])
        return None

    def blanks(self) -> BoolArray:
        """The rows whose cell is blank."""
        with suppress(TypeError):
            if all(map(str.strip, self.values)):
                return np.zeros(len(self.codes), np.bool_)
        return self.where(is_blank)

    def where(self, test: Callable[[object], object]) -> BoolArray:
        return np.fromiter(map(test, self.values), np.bool_, len(self.values))[self.codes]

    def take(self, rows: BoolArray) -> "Column":
        """The chosen rows, without the values that only other rows hold."""
        return Column(self.name, *drop_unused(self.values, self.codes[rows]))


class Cells(NamedTuple):
    columns: list[Column]
    numbers: Int64Array  # the line or row at which a person finds each row
    broken: dict[int, str]  # by number, the rows that could not be cut into cells, and why


class Table(NamedTuple):
    header: list[str]
    load: Callable[[list[int]], Cells]  # takes places in the header
    unit: str = "row"  # what `Cells.numbers` count
    decimal_point: bool = False  # whether 1.234 is surely not over a thousand


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


class _Codes(dict[object, int]):
    def __missing__(self, cell: object) -> int:
        return self.setdefault(cell, len(self))

    def of(self, cells: Sequence[object]) -> Int32Array:
        if bool in set(map(type, cells)):  # as a key, True is 1
            cells = [str(cell) if type(cell) is bool else cell for cell in cells]
        return np.fromiter(map(self.__getitem__, cells), np.int32, len(cells))


def encode(name: str, cells: Sequence[object]) -> Column:
    """The column that holds `cells`."""
    codes = (values := _Codes()).of(cells)
    return Column(name, list(values), codes)


def from_records(records: Iterator[NumberedRow], header: list[str], wanted: list[int]) -> Cells:
    """The wanted columns of rows that each have a cell under every name of the header."""
    numbers: list[int] = []
    broken: dict[int, str] = {}
    values = [_Codes() for _ in wanted]
    codes = [[np.empty(0, np.int32)] for _ in wanted]
    while lot := list(islice(records, 256)):  # few enough to be freed before the collector visits them
        broken.update((number, cells) for number, cells in lot if isinstance(cells, str))
        numbers += [number for number, _ in lot if number not in broken]
        rows = [cells for number, cells in lot if number not in broken]
        for at, place in enumerate(wanted):
            codes[at].append(values[at].of(list(map(itemgetter(place), rows))))
    columns = [
        Column(header[place], list(values[at]), np.concatenate(codes[at])) for at, place in enumerate(wanted)
    ]
    return Cells(columns, np.array(numbers, np.int64), broken)


def without_filler(cells: Cells, essential: list[int], keys: int = KEYS) -> Cells:
    """Drop empty rows, the header where it comes again, and a row of totals at the end.

    A row is empty if the `essential` columns are.
    """
    columns = cells.columns
    empty = np.ones(len(cells.numbers), np.bool_)
    for place in essential:
        if empty.any():
            empty &= columns[place].blanks()
    repeated = np.ones(len(empty), np.bool_)
    for name, values, codes in columns:
        if repeated.any():
            headings = [name, f" {name}", f"{name} ", f"\ufeff{name}"]
            repeated &= np.isin(codes, [values.index(heading) for heading in headings if heading in values])
    kept = ~(empty | repeated)
    if len(rows := np.flatnonzero(kept)) > 1:
        last = [column.values[column.codes[rows[-1]]] for column in columns[:keys]]
        if all(is_blank(cell) or _TOTAL.fullmatch(str(cell)) for cell in last):
            log.info("The last row is taken for totals, and left out")
            kept[rows[-1]] = False
    if kept.all():
        return cells
    return Cells([column.take(kept) for column in columns], cells.numbers[kept], cells.broken)


class RowChecks:
    """Gathers the faults of a table's rows, so that the first in the file is the one reported."""

    def __init__(self, cells: Cells, unit: str, bad: BadRows) -> None:
        self.good = np.ones(len(cells.numbers), np.bool_)
        self._cells = cells
        self._unit = unit
        self._bad = bad
        self._causes = dict(cells.broken)
        self._count = len(cells.broken)

    def place(self, row: int) -> str:
        return f"{self._bad.name} {self._unit} {self._cells.numbers[row]}"

    def place_of(self, column: Column, code: int) -> str:
        """Where a value first stands."""
        return self.place(int((column.codes == code).argmax()))

    def leave_out(self, rows: BoolArray) -> None:
        self.good &= ~rows

    def reject(self, rows: BoolArray, cause: Callable[[int], str]) -> None:
        """Mark rows as bad. `cause` is asked about the first of them only."""
        if (rows := rows & self.good).any():
            first = int(rows.argmax())
            self._causes[int(self._cells.numbers[first])] = cause(first)
            self._count += int(np.count_nonzero(rows))
            self.leave_out(rows)

    def reject_values(self, codes: Int32Array, rejections: Rejections) -> None:
        """Mark the rows whose code has a fault."""
        if rejections:
            self.reject(np.isin(codes, list(rejections)), lambda row: rejections[codes[row]].detail)

    def reject_blanks(self, column: Column) -> None:
        self.reject(column.blanks(), lambda _: f"{column.name} is blank")

    def settle(self) -> None:
        if self._causes:
            number = min(self._causes)
            self._bad.add(f"{self._unit} {number}", self._causes[number], self._count)


def _unwrapped(cell: object) -> object:
    """Exports write ="007" so that a spreadsheet keeps the zeros, and some pad a text with NULs."""
    if not isinstance(cell, str):
        return cell
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.rstrip("\0")


def _are_trimmed(names: list[str]) -> bool:
    return (
        all(names)
        and list(map(str.strip, names)) == names
        and max(map(len, names), default=0) <= MAX_NAME_LENGTH
    )


def read_text(column: Column, checks: RowChecks) -> tuple[list[str], Int32Array]:
    """A column's distinct clean names, and each row's place among them: -1 if the row is refused."""
    names, places = column.values, column.codes
    text = column.joined()
    if not (text and text.isascii() and "\0" not in text and '="' not in text and _are_trimmed(names)):
        names, codes, rejections = read_names(list(map(_unwrapped, names)), column.name)
        checks.reject_values(places, rejections)
        places, text = codes[places], "\n".join(names)
    if "E+" in text and (rounded := set(_ROUNDED_CODE.findall(text))):
        checks.reject(
            np.isin(places, [code for code, name in enumerate(names) if name in rounded]),
            lambda row: (
                f"{column.name} is {shown(names[places[row]])}, a code that a spreadsheet has "
                "rounded; export it again as text"
            ),
        )
    return names, places
