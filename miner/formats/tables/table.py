"""A table, whatever it was saved as: a header, and columns that are loaded on request."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, groupby
from types import NoneType
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from miner.common.rows import drop_unused
from miner.formats.values.dictionary import DistinctTexts
from miner.formats.values.item_text import is_blank
from miner.formats.values.paths import flatten
from miner.native.arrays import BoolArray, Int32Array

HEADER_SEARCH = 100  # rows that may stand above the header
PEEK = 2_000  # rows at the top, by which columns are told apart
FILE = "file"  # a column that several files get, with the name of each row's
NOT_TEXT = re.compile("[\udc80-\udcff]")  # what stands for bytes that are not UTF-8
WHOLE = 2**62  # a size for pieces that no table reaches

Score = Callable[[Sequence[str]], int]  # how much a row looks like the header that the caller needs
Part = TypeVar("Part")
Chosen = BoolArray | NDArray[np.integer] | slice


@dataclass(frozen=True)
class Moments(Sequence[Any]):
    """The values of a typed column of times. They become text only if they are asked for one by one."""

    times: NDArray[np.datetime64]
    in_utc: bool  # or else on the wall clock

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        time = self.times[index]
        return None if np.isnat(time) else str(time).removesuffix(".000") + "Z" * self.in_utc


class CodedColumn(NamedTuple):
    """Row r holds values[codes[r]]. Cells repeat so much that each distinct one is worked on once."""

    name: str
    values: Sequence[Any]
    codes: Int32Array

    def cell(self, row: int) -> Any:
        return self.values[self.codes[row]]

    def joined(self) -> str | None:
        """The values, each between line ends, if all are text. One search of it spares a loop over them."""
        if isinstance(self.values, DistinctTexts):
            return self.values.text
        with suppress(TypeError):
            return None if isinstance(self.values, Moments) else "\n".join(["", *self.values, ""])
        return None

    def blanks(self) -> BoolArray:
        """The rows whose cell is blank."""
        if isinstance(self.values, Moments):
            return self.of_rows(np.isnat(self.values.times))
        with suppress(TypeError):
            if isinstance(self.values, DistinctTexts) or all(map(str.strip, self.values)):
                return np.zeros(len(self.codes), np.bool_)
        may_be_blank = not {str, NoneType}.isdisjoint(map(type, self.values))
        return self.where(is_blank) if may_be_blank else np.zeros(len(self.codes), np.bool_)

    def where(self, test: Callable[[Any], object]) -> BoolArray:
        return self.of_rows(np.fromiter(map(bool, map(test, self.values)), np.bool_, len(self.values)))

    def of_rows(self, marked: BoolArray) -> BoolArray:
        """The rows that hold a marked value."""
        return marked[self.codes] if marked.any() else np.zeros(len(self.codes), np.bool_)

    def take(self, rows: Chosen) -> "CodedColumn":
        """The chosen rows, without the values that only other rows hold."""
        if isinstance(values := self.values, Moments):
            used, codes = drop_unused(range(len(values)), self.codes[rows])
            return CodedColumn(self.name, Moments(values.times[used], values.in_utc), codes)
        codes = self.codes[rows]
        values = list(values) if 4 * len(codes) > len(values) else values  # quicker than one at a time
        return CodedColumn(self.name, *drop_unused(values, codes))


class RowOrigin(NamedTuple):
    """One of the files that cells come from. Their numbers run on from file to file."""

    name: str
    unit: str  # what its numbers count: lines or rows
    offset: int = 0  # by which they were raised
    sheet: str = ""  # of a workbook


class Fault(NamedTuple):
    """Some bad rows: the number of the first, what is wrong with it, and how many there are."""

    number: int
    cause: str
    rows: int


class Cells(NamedTuple):
    columns: dict[int, CodedColumn]  # by place in the header
    numbers: NDArray[np.uint32]  # the line or row at which a person finds each row
    origins: list[RowOrigin]
    broken: Sequence[Fault] = ()  # the rows that could not be cut into cells

    def take(self, rows: Chosen) -> "Cells":
        columns = {place: column.take(rows) for place, column in self.columns.items()}
        return self._replace(columns=columns, numbers=self.numbers[rows])

    def row(self, row: int, places: Iterable[int]) -> list[Any]:
        return [self.columns[place].cell(row) for place in places]

    def files(self, rows: Chosen) -> NDArray[np.intp]:
        """Which of the origins these rows have."""
        return np.searchsorted([origin.offset for origin in self.origins[1:]], self.numbers[rows])

    def place(self, number: int) -> str:
        name, unit, offset, _ = [self.origins[0], *(o for o in self.origins if o.offset < number)][-1]
        return f"{name} {unit} {number - offset}"


class PieceReader(Protocol):
    def __call__(self, places: list[int], size: int, may_repeat: Collection[int] = ()) -> Iterator[Cells]:
        """One or more pieces of about `size` rows. At `may_repeat`, equal cells need not share a code."""


class InputTable(NamedTuple):
    name: str
    header: list[str]
    pieces: PieceReader
    peek: Callable[[int], CodedColumn]  # the top of the column at a place
    decimal_point: bool = False  # whether 1.234 is surely not over a thousand
    is_parquet: bool = False  # whose writers divide one table among files as they please
    is_ragged: bool = False  # many of its rows are wider than its header


def encode(name: str, cells: Sequence[object]) -> CodedColumn:
    """The column that holds `cells`."""
    if bool in set(map(type, cells)):  # as a key, True is 1
        cells = [str(cell) if type(cell) is bool else cell for cell in cells]
    codes = dict(zip(dict.fromkeys(cells), count()))
    return CodedColumn(name, list(codes), np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells)))


def constant(name: str, value: object, rows: int) -> CodedColumn:
    return CodedColumn(name, [value] * (rows > 0), np.zeros(rows, np.int32))


def recoded(column: CodedColumn, values: Sequence[object]) -> CodedColumn:
    """The column with another value for each of its own, of which some may now be equal."""
    _, distinct, codes = encode(column.name, values)
    return CodedColumn(column.name, distinct, codes[column.codes])


def join_columns(parts: Sequence[CodedColumn]) -> CodedColumn:
    typed = [part.values for part in parts if isinstance(part.values, Moments)]
    if len(typed) == len(parts) and len({values.in_utc for values in typed}) == 1:
        times, new = np.unique(np.concatenate([values.times for values in typed]), return_inverse=True)
        every = CodedColumn(parts[0].name, Moments(times, typed[0].in_utc), new.astype(np.int32))
    else:
        every = encode(parts[0].name, flatten(part.values for part in parts))
    owns = np.split(every.codes, np.cumsum([len(part.values) for part in parts[:-1]], dtype=np.int64))
    codes = [own[part.codes] for own, part in zip(owns, parts, strict=True)]
    return every._replace(codes=np.concatenate(codes))


def join_cells(parts: Sequence[Cells]) -> Cells:
    """Parts with the same columns, of which the last knows the origins of all."""
    if len(parts) == 1:
        return parts[0]
    columns = {place: join_columns([part.columns[place] for part in parts]) for place in parts[0].columns}
    broken = [fault for part in parts for fault in part.broken]
    return Cells(columns, np.concatenate([part.numbers for part in parts]), parts[-1].origins, broken)


def in_pieces(parts: Iterable[Part], size: int, rows: Callable[[Part], int]) -> Iterator[Iterator[Part]]:
    """The parts in runs, each of which ends as soon as it has `size` rows."""
    piece = filled = 0

    def piece_of(part: Part) -> int:
        nonlocal piece, filled
        if filled >= size:
            piece, filled = piece + 1, 0
        filled += rows(part)
        return piece

    return (run for _, run in groupby(parts, piece_of))


def joined_pieces(parts: Iterable[Cells], size: int) -> Iterator[Cells]:
    return (join_cells(list(run)) for run in in_pieces(parts, size, lambda cells: len(cells.numbers)))


def in_memory(name: str, header: list[str], load: Callable[[list[int], slice], Cells]) -> InputTable:
    """The table of something that is held whole anyway, and can give any of its rows."""
    return InputTable(
        name,
        header,
        lambda places, size, may_repeat=(): iter([load(places, slice(None))]),
        lambda place: load([place], slice(PEEK)).columns[place],
    )
