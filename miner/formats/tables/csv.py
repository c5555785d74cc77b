"""Opens CSV and TSV. One compiled pass finds the cells, whatever the rows' widths and stray quotes.

Arrow's reader is about as fast, but it cannot fill short rows or name the line on which a row starts.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.errors import BadInput
from miner.formats.input_file import InputFile, ahead, not_text
from miner.formats.limits import MAX_ITEMS, MAX_MESSAGE_BYTES
from miner.formats.tables.table import (
    HEADER_SEARCH,
    NOT_TEXT,
    PEEK,
    Cells,
    CodedColumn,
    Fault,
    InputTable,
    RowOrigin,
    Score,
    in_pieces,
    joined_pieces,
)
from miner.formats.values.dictionary import CellRows, Dictionary, one_to_a_row
from miner.formats.values.raw_text import (
    CR,
    LF,
    QUOTE,
    SPACE,
    after_line_end,
    byte,
    is_line_end,
    padded,
    word_at,
)
from miner.native.arrays import BoolArray, Int32Array, UInt8Array
from miner.native.jit import inner, kernel
from miner.native.simd import lowest_bit

MAX_QUOTED = 2**17  # bytes from a quote to the one that closes it on a later line

u64: Any = np.uint64
_ONES, _TOPS = u64(0x0101010101010101), u64(0x8080808080808080)
_UNCLOSED, _CUT_OFF = -1, -2
_DELIMITERS = ",;\t|"
# But "#2 pencil" is an item.
_COMMENT = re.compile(rb"^(?:[#%](?![^ \t\r\n])|@[A-Z_]+\b(?![^=\r\n]))[^\r\n]*", re.MULTILINE)


class CutText(NamedTuple):
    """`CellRows` with their lines. Empty rows are left out, and one with an unclosed quote has no cells."""

    text: UInt8Array
    begin: Int32Array
    end: Int32Array
    first: Int32Array
    line: NDArray[np.uint32]  # at which each row starts

    def cells(self) -> CellRows:
        return CellRows(*self[:4])

    def row(self, row: int) -> list[str]:
        cells = slice(self.first[row], self.first[row + 1])
        ends = zip(self.begin[cells].tolist(), self.end[cells].tolist(), strict=True)
        return [str(self.text.data[begin:end], "utf-8", "surrogateescape") for begin, end in ends]

    def rows(self, begin: int, end: int) -> "CutText":
        return self._replace(first=self.first[begin : end + 1], line=self.line[begin:end])


@inner
def _find(text: UInt8Array, at: int, wanted: int) -> int:
    """The place of the next such byte or line end. It looks at eight bytes at a time."""
    while True:
        word = word_at(text, at)
        others = word ^ (_ONES * u64(wanted))
        found = (((others - _ONES) & ~others) | ((word - _ONES * u64(CR + 1)) & ~word)) & _TOPS
        if found:
            at += lowest_bit(found) >> 3
            if (byte(text, at) == wanted) | is_line_end(text, at):
                return at  # type: ignore[no-any-return]
        at += 1 if found else 8


@inner
def _quoted(text: UInt8Array, opening: int, size: int, delimiter: int) -> tuple[int, int, bool]:
    """Where a quoted cell ends, how many line ends it holds, and whether it has more quotes than two."""
    at, lines, escaped = _find(text, opening + 1, QUOTE), 0, False
    while byte(text, at) != QUOTE or byte(text, at + 1) == QUOTE:
        if byte(text, at) == QUOTE:
            at, escaped = at + 2, True
        else:
            at, lines = after_line_end(text, at), lines + 1
            if at - opening > MAX_QUOTED:
                return _UNCLOSED, 0, False
            if at == size:
                return _CUT_OFF, 0, False
        at = _find(text, at, QUOTE)
    end = _find(text, at + 1, delimiter)
    for rest in range(at + 1, end):
        # Spreadsheets take `"Big" mug`. But lines further down, this quote opens a cell of its own.
        if lines and byte(text, rest) != SPACE:
            return _UNCLOSED, 0, False
    return end, lines, escaped or end > at + 1


@inner
def _unquote(block: CutText, cell: int) -> None:
    """Take out, in place, the quotes around a cell and one of each pair inside."""
    text, at, kept, inside = block.text, block.begin[cell] + 1, block.begin[cell], True
    while at < block.end[cell]:
        if inside and byte(text, at) == QUOTE:
            at += 1
            inside = byte(text, at) == QUOTE
        if at < block.end[cell]:
            text[kept] = text[at]
            at, kept = at + 1, kept + 1
    block.end[cell] = kept


@kernel
def _cut(block: CutText, size: int, delimiter: int, line: int, is_last: bool) -> tuple[int, int, int]:
    """Fill a block from its whole lines. Gives its rows, and the first byte and line that are left."""
    text, at, rows, cell = block.text, 0, 0, 0
    while at < size:
        row_start, lines, filled, any_escaped = at, 1, 0, False
        while True:
            while byte(text, at) == SPACE:
                at += 1
            quotes = 0
            if byte(text, at) == QUOTE:
                end, more, escaped = _quoted(text, at, size, delimiter)
                lines, quotes, any_escaped = lines + more, int(not escaped), any_escaped | escaped
            else:
                end = _find(text, at, delimiter)
            block.begin[u64(cell)], block.end[u64(cell)] = at + quotes, end - quotes
            cell, filled, at = cell + 1, filled | (end - at - 2 * quotes), end + 1
            if end < 0 or byte(text, end) != delimiter:
                break
        if end == _CUT_OFF and not is_last:
            return rows, row_start, line
        if end < 0:  # it spoils only its own line
            cell, lines, end = block.first[rows], 1, _find(text, row_start, LF)
        elif any_escaped:
            for quoted in range(block.first[rows], cell):
                if byte(text, block.begin[quoted]) == QUOTE and block.end[quoted] > block.begin[quoted]:
                    _unquote(block, quoted)
        if filled:
            block.line[rows], block.first[rows + 1] = line, cell
            rows += 1
        at, line, cell = after_line_end(text, end), line + lines, block.first[rows]
    return rows, size, line


def cut(texts: Iterable[bytes], delimiter: str, name: str) -> Iterator[CutText]:
    """The rows of a text that comes in blocks of whole lines. Lines count from 1."""
    rest, line, texts = b"", 1, iter(texts)
    following = next(texts, None)
    while following is not None:
        text, size = padded(rest, following), len(rest) + len(following)
        following = next(texts, None)
        begin, end, first = (np.empty(size + 1, np.int32) for _ in range(3))
        block = CutText(text, begin, end, first, np.empty(size // 2 + 1, np.uint32))
        block.first[0] = 0
        rows, used, line = _cut(block, size, ord(delimiter), line, following is None)
        rest = text[used:size].tobytes()
        if len(rest) > MAX_MESSAGE_BYTES:
            raise BadInput(
                f"{name} line {line} starts a row that is over the limit of {MAX_MESSAGE_BYTES:,} bytes"
            )
        if rows:
            yield block.rows(0, rows)


def _top_and_all(source: InputFile) -> tuple[bytes, Iterator[bytes]]:
    """The first blocks of the text that are not blank, and all of its blocks."""
    texts, top = source.lines(unicode_only=True), []
    for text in islice(texts, 16):
        top.append(text)
        if not text.isspace():
            return text, chain(top, texts)
    raise BadInput(source.name + (" begins with megabytes of blank lines" if len(top) == 16 else " is empty"))


def _header(top: bytes, name: str, score: Score | None) -> tuple[str, CutText, int]:
    """The delimiter, the rows of `top` by it, and the one that looks most like the header."""
    candidates = []
    for mark in [mark for mark in _DELIMITERS if mark.encode() in top] or ",":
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


def _column(name: str, rows: CellRows, place: int = 0) -> CodedColumn:
    dictionary = Dictionary()
    codes = dictionary.encode(rows, place)
    return CodedColumn(name, dictionary.texts(), codes)


def _misfits(block: CutText, width: int, usual: int) -> tuple[BoolArray, list[Fault]]:
    """A short row lacks the empty cells at its end. In a long one, cells have slid along."""
    widths = np.diff(block.first)
    bad = (widths == 0) | (widths > width)
    if usual > width:  # every row ends in a separator
        extra = block.first[:-1][widths == usual, None] + np.arange(width, usual)
        bad[widths == usual] = (block.begin[extra] != block.end[extra]).any(axis=1)
    if not bad.any():
        return bad, []
    row = int(bad.argmax())
    slid = f"it has {widths[row]} cells and the header has {width}; a cell with a separator needs quotes"
    cause = slid if widths[row] else "a quote is opened and never closed"
    return bad, [Fault(int(block.line[row]), cause, int(bad.sum()))]


def every_cell(source: InputFile, size: int) -> Iterator[Cells]:
    """Rows of any width, as a row for each cell: its text, and its place in its line."""

    def cells(block: CutText) -> Cells:
        widths, end = np.diff(block.first), int(block.first[-1])
        places = (np.arange(end) - np.repeat(block.first[:-1], widths)).astype(np.int32)
        items = _column("item", one_to_a_row(block.text, block.begin[:end], block.end[:end]))
        columns = {0: items, 1: CodedColumn("place", range(widths.max()), places)}
        _, unclosed = _misfits(block, widths.max(), 0)
        return Cells(columns, np.repeat(block.line, widths), [RowOrigin(source.name, "line")], unclosed)

    top, texts = _top_and_all(source)
    top = _COMMENT.sub(b"", top)
    delimiter = max(" " + _DELIMITERS, key=lambda mark: mark != " " and top.count(mark.encode()))
    texts = (_COMMENT.sub(b"", text) if any(map(text.__contains__, b"#%@")) else text for text in texts)
    blocks = cut(texts, delimiter, source.name)
    if not (first := next(blocks, None)):
        raise BadInput(f"{source.name} is empty")
    return joined_pieces(map(cells, chain([first], blocks)), size)


def open_delimited(source: InputFile, score: Score | None) -> InputTable:
    """The table under its header. Without a `score` there is none, and the columns are numbered from 1."""
    top, texts = _top_and_all(source)
    delimiter, block, row = _header(top, source.name, score)
    if score:
        header, above = [cell.strip() for cell in block.row(row)], row + 1
    else:
        header, above = [str(place + 1) for place in range(np.diff(block.first[: PEEK + 1]).max())], 0
    for name in filter(NOT_TEXT.search, header):
        raise BadInput(not_text(source.name, name))
    head = block.rows(above, above + PEEK)
    widths = np.diff(head.first)
    usual = int(np.bincount(widths[:HEADER_SEARCH], minlength=1).argmax())

    def piece(blocks: Iterator[CutText], dictionaries: dict[int, Dictionary]) -> Cells:
        codes = {place: list[Int32Array]() for place in dictionaries}
        numbers, misfits, broken = [], [], list[Fault]()
        for block in blocks:
            bad, faults = _misfits(block, len(header), usual)
            numbers.append(block.line.copy())
            misfits.append(bad)
            broken += faults
            for place, dictionary in dictionaries.items():
                codes[place].append(dictionary.encode(block.cells(), place))
        columns = {
            at: CodedColumn(header[at], dictionaries.pop(at).texts(), np.concatenate(codes.pop(at)))
            for at in list(codes)
        }
        cells = Cells(columns, np.concatenate(numbers), [RowOrigin(source.name, "line")], broken)
        return cells.take(~np.concatenate(misfits)) if broken else cells

    def pieces(places: list[int], size: int, may_repeat: Collection[int] = ()) -> Iterator[Cells]:
        blocks = cut(texts, delimiter, source.name)
        first = next(blocks)
        body = chain(
            [first.rows(min(above, len(first.line)), len(first.line))],
            blocks if source.is_small else ahead(blocks),
        )
        for run in in_pieces(body, size, lambda block: len(block.line)):
            yield piece(run, {place: Dictionary(may_repeat=place in may_repeat) for place in places})

    def peek(place: int) -> CodedColumn:
        return _column(header[place], head.cells(), place)

    is_ragged = len(set(widths.tolist())) > 1 and 4 * np.count_nonzero(widths > len(header)) > len(widths)
    return InputTable(
        source.name, header, pieces, peek, decimal_point=delimiter == ",", is_ragged=bool(is_ragged)
    )
