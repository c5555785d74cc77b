"""Opens CSV and TSV. Arrow cuts a regular file; one with ragged rows or stray quotes goes row by row."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from miner.errors import BadInput
from miner.formats.input_file import BLOCK, InputFile
from miner.formats.tables.arrow import from_dictionary, owned
from miner.formats.tables.table import HEADER_SEARCH, Cells, NumberedRow, Score, Table, from_records
from miner.native.arrays import Int64Array

DELIMITERS = ",;\t|"


def _records(lines: list[bytes], delimiter: str, start: int = 0) -> Iterator[tuple[int, list[str] | str]]:
    """Each row with its first line. A quote that is never closed spoils only its own line."""
    reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    while start < len(lines):
        above = start
        rows = reader((lines[at].decode(errors="replace") for at in range(above, len(lines))), strict=True)
        try:
            for cells in rows:
                yield start + 1, cells
                start = above + rows.line_num
        except csv.Error:
            if lines[start].count(b'"') % 2:
                yield start + 1, "a quote is opened and never closed"
            elif len(lines[start]) > csv.field_size_limit():
                yield start + 1, f"a cell is over the limit of {csv.field_size_limit():,} characters"
            else:  # such as `"Big" mug`, which spreadsheets take too
                yield start + 1, next(reader([lines[start].decode(errors="replace")]))
            start += 1


def _fitted(records: Iterator[tuple[int, list[str] | str]], width: int, usual: int) -> Iterator[NumberedRow]:
    """Give short rows the empty cells that their writer left off. In a long row, cells have slid along."""
    for number, cells in records:
        if isinstance(cells, str) or len(cells) == width:
            yield number, cells
        elif len(cells) < width or not "".join(cells[width if len(cells) == usual else 0 :]).strip():
            yield number, cells + [""] * (width - len(cells))
        else:
            yield (
                number,
                f"it has {len(cells)} cells and the header has {width}; is a separator not in quotes?",
            )


def _regular(body: pa.Buffer, delimiter: str, header: Sequence[str], wanted: list[int]) -> pa.Table | None:
    names = [str(place) for place in range(len(header))]
    try:
        return arrow_csv.read_csv(
            body,
            arrow_csv.ReadOptions(column_names=names, block_size=2**22),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                include_columns=[names[place] for place in set(wanted)],
                column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string())),
            ),
        )
    except pa.ArrowInvalid:
        return None


def _first_lines(body: pa.Buffer, delimiter: str, rows: int) -> Int64Array:
    """The line at which each row starts, from 0. Empty if a stray quote may have swallowed some rows."""
    text = np.frombuffer(body, np.uint8)
    if sum(np.count_nonzero(text[at : at + BLOCK] == ord("\n")) for at in range(0, len(text), BLOCK)) == rows:
        return np.arange(rows)
    quotes, ends = np.flatnonzero(text == ord('"')), np.flatnonzero(text == ord("\n"))
    outside = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
    if len(quotes) % 2 or not np.isin(outside, list(f'{delimiter}"\r\n'.encode())).all():
        return np.empty(0, np.int64)
    return np.append(0, np.flatnonzero(np.searchsorted(quotes, ends) % 2 == 0) + 1)[:-1]


def open_delimited(source: InputFile, score: Score) -> Table:
    """The table under the row that, cut by one of the delimiters, looks most like its header."""
    text = owned(source.lines(), source.size + 1)
    top = text[: 2 * BLOCK].to_pybytes().splitlines(keepends=True)[: 2 * HEADER_SEARCH]
    samples = {mark: list(islice(_records(top, mark), 2 * HEADER_SEARCH)) for mark in DELIMITERS}
    candidates = [
        (mark, row, cells)
        for mark, records in samples.items()
        for row, (_, cells) in enumerate(records[:HEADER_SEARCH])
        if isinstance(cells, list) and "".join(cells).strip()
    ]
    if not candidates:
        raise BadInput(f"{source.name} is empty")
    delimiter, row, cells = max(candidates, key=lambda found: (score(found[2]), len(found[2]), -found[1]))
    header = [cell.strip() for cell in cells]
    below = samples[delimiter][row + 1 :]
    above = below[0][0] - 1 if below else len(top)

    def load(wanted: list[int]) -> Cells:
        body = text[sum(map(len, top[:above])) :]
        if (table := _regular(body, delimiter, header, wanted)) is not None:
            columns = [from_dictionary(header[place], table[str(place)].combine_chunks()) for place in wanted]
            lines = _first_lines(body, delimiter, len(table))
            # Arrow takes a quote after a space for part of the text.
            padded = any('\n "' in str(column.joined()) for column in columns)
            if len(lines) == len(table) and not padded:
                return Cells(columns, lines + (above + 1), {})
        widths = Counter(len(cells) for _, cells in below if cells)
        records = _records(text.to_pybytes().splitlines(keepends=True), delimiter, above)
        usual = max(widths, key=widths.__getitem__, default=0)
        return from_records(_fitted(records, len(header), usual), header, wanted)

    return Table(header, load, "line", decimal_point=delimiter == ",")
