"""Opens CSV and TSV. One compiled pass finds the cells, whatever the rows' widths and stray quotes."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.errors import BadInput
from miner.formats.input_file import BLOCK, InputFile, ahead, not_text
from miner.formats.limits import MAX_ITEMS, MAX_MESSAGE_BYTES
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
from miner.formats.values.dictionary import PADDING, CellRows, Dictionary, Growing, encoded, one_to_a_row
from miner.formats.values.digits import byte
from miner.formats.values.packed_text import Page, page_of
from miner.native.arrays import BoolArray, Int32Array
from miner.native.jit import inner, kernel
from miner.native.simd import lowest_bit

MAX_QUOTED = 2**17  # bytes from a quote to the one that closes it on a later line

u64: Any = np.uint64
_ONES, _TOPS = u64(0x0101010101010101), u64(0x8080808080808080)
_LF, _CR, _SPACE, _QUOTE = b'\n\r "'
_UNCLOSED, _CUT_OFF = -1, -2
DELIMITERS = ",;\t|"
_COMMENT = re.compile(
    rb"^(?:[#%](?![^ \t\r\n])|@[A-Z_]+\b(?![^=\r\n]))[^\r\n]*", re.MULTILINE
)  # but "#2 pencil" is an item
UNCLOSED = "a quote is opened and never closed"


class Block(NamedTuple):
    """`CellRows` with their lines. Empty rows are left out, and one with an unclosed quote has no cells."""

    page: Page
    begin: Int32Array
    end: Int32Array
    first: Int32Array
    line: NDArray[np.uint32]  # at which each row starts

    def cells(self) -> CellRows:
        return CellRows(*self[:4])

    def row(self, row: int) -> list[str]:
        cells = slice(self.first[row], self.first[row + 1])
        text, ends = (
            self.page.text.data,
            zip(self.begin[cells].tolist(), self.end[cells].tolist(), strict=True),
        )
        return [str(text[begin:end], "utf-8", "surrogateescape") for begin, end in ends]

    def rows(self, begin: int, end: int) -> "Block":
        return self._replace(first=self.first[begin : end + 1], line=self.line[begin:end])


@inner
def _is_line_end(character: int) -> bool:
    return (character == _LF) | (character == _CR)


@inner
def _find(page: Page, at: int, wanted: int) -> int:
    """The place of the next such byte or line end. It looks at eight bytes at a time."""
    while True:
        word = page.words[u64(at)]
        others = word ^ (_ONES * u64(wanted))
        found = (((others - _ONES) & ~others) | ((word - _ONES * u64(_CR + 1)) & ~word)) & _TOPS
        if found:
            at += lowest_bit(found) >> 3
            if (byte(page.text, at) == wanted) | _is_line_end(byte(page.text, at)):
                return at  # type: ignore[no-any-return]
        at += 1 if found else 8


@inner
def _next_line(page: Page, at: int) -> int:
    return at + 1 + ((byte(page.text, at) == _CR) & (byte(page.text, at + 1) == _LF))


@inner
def _quoted(page: Page, opening: int, size: int, delimiter: int) -> tuple[int, int, bool]:
    """Where a quoted cell ends, how many line ends it holds, and whether it has more quotes than two."""
    at, lines, escaped = _find(page, opening + 1, _QUOTE), 0, False
    while byte(page.text, at) != _QUOTE or byte(page.text, at + 1) == _QUOTE:
        if byte(page.text, at) == _QUOTE:
            at, escaped = at + 2, True
        else:
            at, lines = _next_line(page, at), lines + 1
            if at - opening > MAX_QUOTED:
                return _UNCLOSED, 0, False
            if at == size:
                return _CUT_OFF, 0, False
        at = _find(page, at, _QUOTE)
    end = _find(page, at + 1, delimiter)
    for rest in range(at + 1, end):
        # Spreadsheets take `"Big" mug`. But lines further down, this quote opens a cell of its own.
        if lines and byte(page.text, rest) != _SPACE:
            return _UNCLOSED, 0, False
    return end, lines, escaped or end > at + 1


@inner
def _unquote(block: Block, cell: int) -> None:
    """Take out, in place, the quotes around a cell and one of each pair inside."""
    text, at, kept, inside = block.page.text, block.begin[cell] + 1, block.begin[cell], True
    while at < block.end[cell]:
        if inside and byte(text, at) == _QUOTE:
            at += 1
            inside = byte(text, at) == _QUOTE
        if at < block.end[cell]:
            text[kept] = text[at]
            at, kept = at + 1, kept + 1
    block.end[cell] = kept


@kernel
def _cut(block: Block, size: int, delimiter: int, line: int, is_last: bool) -> tuple[int, int, int]:
    """Fill a block from its whole lines. Gives its rows, and the first byte and line that are left."""
    page, at, rows, cell = block.page, 0, 0, 0
    while at < size:
        row_start, lines, filled, any_escaped = at, 1, 0, False
        while True:
            while byte(page.text, at) == _SPACE:
                at += 1
            quotes = 0
            if byte(page.text, at) == _QUOTE:
                end, more, escaped = _quoted(page, at, size, delimiter)
                lines, quotes, any_escaped = lines + more, int(not escaped), any_escaped | escaped
            else:
                end = _find(page, at, delimiter)
            block.begin[u64(cell)], block.end[u64(cell)] = at + quotes, end - quotes
            cell, filled, at = cell + 1, filled | (end - at - 2 * quotes), end + 1
            if end < 0 or byte(page.text, end) != delimiter:
                break
        if end == _CUT_OFF and not is_last:
            return rows, row_start, line
        if end < 0:  # it spoils only its own line
            cell, lines, end = block.first[rows], 1, _find(page, row_start, _LF)
        elif any_escaped:
            for quoted in range(block.first[rows], cell):
                if byte(page.text, block.begin[quoted]) == _QUOTE and block.end[quoted] > block.begin[quoted]:
                    _unquote(block, quoted)
        if filled:
            block.line[rows], block.first[rows + 1] = line, cell
            rows += 1
        at, line, cell = _next_line(page, end), line + lines, block.first[rows]
    return rows, size, line


def cut(texts: Iterable[bytes], delimiter: str, name: str) -> Iterator[Block]:
    """The rows of a text that comes in blocks of whole lines. Lines count from 1."""
    rest, line, texts = b"", 1, iter(texts)
    text = next(texts, None)
    while text is not None:
        following, size = next(texts, None), len(rest) + len(text)
        page = page_of(np.frombuffer(bytearray().join([rest, text, PADDING]), np.uint8))
        begin, end, first = (np.empty(size + 1, np.int32) for _ in range(3))
        block = Block(page, begin, end, first, np.empty(size // 2 + 1, np.uint32))
        block.first[0] = 0
        rows, used, line = _cut(block, size, ord(delimiter), line, following is None)
        rest, text = page.text[used:size].tobytes(), following
        if len(rest) > MAX_MESSAGE_BYTES:
            raise BadInput(
                f"{name} line {line} starts a row that is over the limit of {MAX_MESSAGE_BYTES:,} bytes"
            )
        if rows:
            yield block.rows(0, rows)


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
