"""Opens CSV and TSV."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice

import numpy as np

from miner.errors import BadInput
from miner.formats.input_file import BLOCK, InputFile, ahead, not_text
from miner.formats.limits import MAX_ITEMS
from miner.formats.tables.csv_cells import Block, cut
from miner.formats.tables.table import (
    HEADER_SEARCH,
    NOT_TEXT,
    PEEK,
    Broken,
    Cells,
    Column,
    Origin,
    Score,
    Table,
    join_cells,
)
from miner.formats.values.dictionary import CellRows, Dictionary, Growing, encoded, one_to_a_row
from miner.native.arrays import BoolArray

DELIMITERS = ",;\t|"
_COMMENT = re.compile(
    rb"^(?:[#%](?![^ \t\r\n])|@[A-Z_]+\b(?![^=\r\n]))[^\r\n]*", re.MULTILINE
)  # but "#2 pencil" is an item
UNCLOSED = "a quote is opened and never closed"


def top_and_all(source: InputFile) -> tuple[bytes, Iterator[bytes]]:
    """The first blocks of the text that are not blank, and all of its blocks."""
    texts, top = source.lines(unicode_only=True), []
    for text in islice(texts, 16):
        top.append(text)
        if not text.isspace():
            return text, chain(top, texts)
    raise BadInput(f"{source.name} is empty" + " for megabytes at its start" * (len(top) == 16))


def _header(top: bytes, name: str, score: Score | None) -> tuple[str, Block, int]:
    """The delimiter, the rows of `top` by it, and the one that looks most like the header."""
    candidates = []
    for mark in [mark for mark in DELIMITERS if mark.encode() in top] or ",":
        for block in cut([top], mark, name):
            widths = np.diff(block.first[: HEADER_SEARCH + 1]).tolist()
            if max(widths) > MAX_ITEMS:
                raise BadInput(f"{name} has more columns than the limit of {MAX_ITEMS:,}")
            for row, width in enumerate(widths):
                # Without a name that says so, the header is the first row of the usual width.
                likeness = score(block.row(row)) if score else 0
                candidates.append(((likeness, width > 1, widths.count(width), -row, width), mark, block, row))
    if not candidates:
        raise BadInput(f"{name} is empty")
    return max(candidates, key=lambda found: found[0])[1:]


class _Body:
    """Fits the rows under a header to its width."""

    def __init__(self, header: list[str], top: Block, name: str) -> None:
        self._header, self._origins = header, [Origin(name, "line")]
        self._usual = int(np.bincount(np.diff(top.first[: HEADER_SEARCH + 1]), minlength=1).argmax())

    def _fitting(self, block: Block) -> tuple[BoolArray, Broken | None]:
        """A short row lacks the empty cells at its end. In a long one, cells have slid along."""
        widths, width = np.diff(block.first), len(self._header)
        fits = (widths > 0) & (widths <= width)
        if self._usual > width:  # every row ends in a separator
            usual = np.flatnonzero(widths == self._usual)
            extra = block.first[usual, None] + np.arange(width, self._usual)
            fits[usual] = (block.begin[extra] == block.end[extra]).all(axis=1)
        if fits.all():
            return fits, None
        row = int(fits.argmin())
        slid = f"it has {widths[row]} cells and the header has {width}; is a separator not in quotes?"
        return fits, Broken(int(block.line[row]), slid if widths[row] else UNCLOSED, int((~fits).sum()))

    def piece(self, blocks: Iterator[Block], places: list[int], size: int, amounts: Collection[int]) -> Cells:
        """The next `size` rows, or somewhat more."""
        columns = {place: (Dictionary(place in amounts), Growing(np.int32)) for place in places}
        numbers, fitting, broken = Growing(np.uint32), Growing(np.bool_), list[Broken]()
        while size > 0 and (block := next(blocks, None)):
            rows = len(block.line)
            fitting.more(rows)[:], found = self._fitting(block)
            broken += [found] if found else []
            for place, (dictionary, codes) in columns.items():
                dictionary.encode_texts(block.cells(), place, codes.more(rows))
            numbers.more(rows)[:], size = block.line, size - rows
        cells = Cells({}, numbers.filled(), self._origins)
        for place in places:
            dictionary, codes = columns.pop(place)
            cells.columns[place] = Column(self._header[place], dictionary.texts(), codes.filled())
        if not broken:
            return cells
        return cells.take(fitting.filled())._replace(
            broken=broken[0]._replace(rows=sum(b.rows for b in broken))
        )


def _column(name: str, rows: CellRows, place: int = 0) -> Column:
    dictionary, codes = encoded(rows, place)
    return Column(name, dictionary.texts(), codes)


def every_cell(source: InputFile, size: int) -> Iterator[Cells]:
    """Rows of any width, as a row for each cell: its text, and its place in its line."""
    top, texts = top_and_all(source)
    rows_only = _COMMENT.sub(b"", top)
    delimiter = max(DELIMITERS, key=lambda mark: rows_only.count(mark.encode()))
    if delimiter.encode() not in rows_only:
        delimiter = " "
    texts = (_COMMENT.sub(b"", text) if any(map(text.__contains__, b"#%@")) else text for text in texts)
    parts, rows = list[Cells](), 0
    for block in cut(texts, delimiter, source.name):
        widths, end = np.diff(block.first), int(block.first[-1])
        places = (np.arange(end) - np.repeat(block.first[:-1], widths)).astype(np.int32)
        columns = {
            0: _column("item", one_to_a_row(block.page, block.begin[:end], block.end[:end])),
            1: Column("place", range(widths.max()), places),
        }
        unclosed = block.line[widths == 0]
        broken = Broken(int(unclosed[0]), UNCLOSED, len(unclosed)) if len(unclosed) else None
        if rows >= size:
            yield join_cells(parts)
            parts, rows = [], 0
        parts.append(
            Cells(
                columns,
                np.repeat(block.line, widths),
                [Origin(source.name, "line")],
                broken,
            )
        )
        rows += end
    if not parts:
        raise BadInput(f"{source.name} is empty")
    yield join_cells(parts)


def _below(blocks: Iterator[Block], line: int) -> Iterator[Block]:
    for block in blocks:
        if block.line[-1] > line:
            yield block.rows(int(np.searchsorted(block.line, line, "right")), len(block.line))


def open_delimited(source: InputFile, score: Score | None) -> Table:
    """The table under its header. Without a `score` there is none, and the columns are numbered from 1."""
    top, texts = top_and_all(source)
    delimiter, block, row = _header(top, source.name, score)
    blocks = cut(texts, delimiter, source.name)
    first = next(blocks)
    if score:
        header, above = [cell.strip() for cell in block.row(row)], row + 1
    else:
        header, above = [str(place + 1) for place in range(np.diff(block.first[: PEEK + 1]).max())], 0
    for name in filter(NOT_TEXT.search, header):
        raise BadInput(not_text(source.name, name))
    head = block.rows(above, above + PEEK)
    body = _Body(header, head, source.name)
    line = int(first.line[0] - block.line[0] + block.line[row]) if score else 0

    widths = np.diff(head.first)
    is_ragged = len(set(widths.tolist())) > 1 and 4 * np.count_nonzero(widths > len(header)) > len(widths)

    def pieces(places: list[int], size: int, amounts: Collection[int] = ()) -> Iterator[Cells]:
        rest = _below(chain([first], blocks if len(source.head) < BLOCK else ahead(blocks)), line)
        yield body.piece(rest, places, size, amounts)
        for more in rest:
            yield body.piece(chain([more], rest), places, size, amounts)

    def peek(place: int) -> Column:
        return _column(header[place], head.cells(), place)

    return Table(source.name, header, pieces, peek, decimal_point=delimiter == ",", is_ragged=bool(is_ragged))
