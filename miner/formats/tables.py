"""A table, whatever it was saved as: a header, and columns that are loaded on request."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from miner.formats.badrows import BadRows
from miner.formats.faults import Faults, shown
from miner.formats.names import read_names
from miner.rows import BoolArray, Int32Array, Int64Array

log = logging.getLogger("miner")

HEADER_SEARCH = 100  # rows that may stand above the header
_TOTAL = re.compile(
    r"\s*(?:(?:grand )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totale|totaal):?\s*", re.IGNORECASE
)
_ROUNDED_CODE = re.compile(r"^[1-9][.,][0-9]{1,5}E\+[0-9][0-9]$", re.MULTILINE)

Score = Callable[[Sequence[str]], int]  # how much a row looks like the header that the caller needs
Record = tuple[int, Sequence[object] | str]  # a row's number, and its cells or why it has none


class Column(NamedTuple):
    """Row r holds values[codes[r]]. Cells repeat so much that each distinct one is worked on once."""

    name: str
    values: list[object]
    codes: Int32Array

    def where(self, test: Callable[[object], object]) -> BoolArray:
        """The rows whose cell passes `test`."""
        return np.fromiter(map(test, self.values), np.bool_, len(self.values))[self.codes]

    def take(self, rows: BoolArray) -> "Column":
        """The chosen rows, without the values that only other rows hold."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        values = [self.values[code] for code in np.flatnonzero(used).tolist()]
        return Column(self.name, values, (np.cumsum(used, dtype=np.int32) - 1)[codes])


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


def _is_heading(name: str, cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().removeprefix("\ufeff") == name


def encode(name: str, cells: Sequence[object]) -> Column:
    """The column that holds `cells`."""
    if bool in set(map(type, cells)):  # as a key, True is 1
        cells = [str(cell) if type(cell) is bool else cell for cell in cells]
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return Column(name, list(codes), np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells)))


def from_records(records: Iterable[Record], header: list[str], wanted: list[int]) -> Cells:
    """The wanted columns of rows that each have a cell under every name of the header."""
    numbers, broken = [], {}
    kept: list[object] = []
    for number, cells in records:
        if isinstance(cells, str):
            broken[number] = cells
        else:
            numbers.append(number)
            kept += [cells[place] for place in wanted]
    columns = [encode(header[place], kept[at :: len(wanted)]) for at, place in enumerate(wanted)]
    return Cells(columns, np.array(numbers, np.int64), broken)


def without_filler(cells: Cells, essential: list[int], keys: int) -> Cells:
    """Drop empty rows, the header where it comes again, and a row of totals at the end.

    A row is empty if the `essential` columns are. The first `keys` columns name what a row is about.
    """
    columns = cells.columns
    empty = np.ones(len(cells.numbers), np.bool_)
    for place in essential:
        if empty.any():
            empty &= columns[place].where(is_blank)
    repeated = np.ones(len(empty), np.bool_)
    for column in columns:
        if repeated.any():
            repeated &= column.where(partial(_is_heading, column.name))
    kept = ~(empty | repeated)
    if len(rows := np.flatnonzero(kept)) > 1:
        last = [column.values[column.codes[rows[-1]]] for column in columns[:keys]]
        if all(is_blank(cell) or _TOTAL.fullmatch(str(cell)) for cell in last):
            log.info("The last row is taken for totals, and left out")
            kept[rows[-1]] = False
    if kept.all():
        return cells
    return Cells([column.take(kept) for column in columns], cells.numbers[kept], cells.broken)


class Screen:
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

    def refuse(self, rows: BoolArray, cause: Callable[[int], str]) -> None:
        """Mark rows as bad. `cause` is asked about the first of them only."""
        if (rows := rows & self.good).any():
            first = int(rows.argmax())
            self._causes[int(self._cells.numbers[first])] = cause(first)
            self._count += int(np.count_nonzero(rows))
            self.leave_out(rows)

    def refuse_values(self, codes: Int32Array, faults: Faults) -> None:
        """Mark the rows whose code has a fault."""
        if faults:
            self.refuse(np.isin(codes, list(faults)), lambda row: faults[codes[row]].detail)

    def refuse_blanks(self, column: Column) -> None:
        self.refuse(column.where(is_blank), lambda _: f"{column.name} is blank")

    def settle(self) -> None:
        if self._causes:
            number = min(self._causes)
            self._bad.add(f"{self._unit} {number}", self._causes[number], self._count)


def _unwrapped(cell: object) -> object:
    """Exports write ="007" so that a spreadsheet keeps the zeros, and some pad a text with NULs."""
    if not isinstance(cell, str):
        return cell
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.rstrip("\0")


def read_text(column: Column, screen: Screen) -> tuple[list[str], Int32Array]:
    """A column's distinct clean names, and each row's place among them: -1 if the row is refused."""
    names, codes, faults = read_names(list(map(_unwrapped, column.values)), column.name)
    screen.refuse_values(column.codes, faults)
    places = codes[column.codes]
    if rounded := set(_ROUNDED_CODE.findall("\n".join(names))):
        screen.refuse(
            np.isin(places, [code for code, name in enumerate(names) if name in rounded]),
            lambda row: (
                f"{column.name} is {shown(names[places[row]])}, a code that a spreadsheet has "
                "rounded; export it again as text"
            ),
        )
    return names, places
