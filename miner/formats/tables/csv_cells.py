"""The CSV parser: one compiled pass that finds the cells, whatever the rows' widths and stray quotes."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.errors import BadInput
from miner.formats.limits import MAX_MESSAGE_BYTES
from miner.formats.values.dictionary import PADDING, CellRows
from miner.formats.values.digits import byte
from miner.formats.values.packed_text import Page, page_of
from miner.native.arrays import Int32Array
from miner.native.jit import inner, kernel
from miner.native.simd import lowest_bit

MAX_QUOTED = 2**17  # bytes from a quote to the one that closes it on a later line

u64: Any = np.uint64
_ONES, _TOPS = u64(0x0101010101010101), u64(0x8080808080808080)
_LF, _CR, _SPACE, _QUOTE = b'\n\r "'
_UNCLOSED, _CUT_OFF = -1, -2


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
