"""Opens a workbook: xlsx, and also xls and ods."""

import logging
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from miner.errors import BadInput, unclear
from miner.formats.input_file import InputFile
from miner.formats.rejection import shown
from miner.formats.roles import plain, says
from miner.formats.tables.sheet_survey import Failed, survey
from miner.formats.tables.table import HEADER_SEARCH, Cells, Origin, Score, Table, encode, in_memory

log = logging.getLogger("miner")


class _Top(NamedTuple):
    """The row of a sheet that looks most like its header."""

    has_rows: bool  # it has numbers or several rows below, as a legend or a cover has not
    likeness: int
    height: int
    above: int  # the number of rows down to the end of the header
    header: list[str]
    sheet: Any


def _names(book: CalamineWorkbook, wanted: Sequence[str], file: str) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    known = {sheet.name.strip().casefold(): sheet.name for sheet in sheets}
    for name in wanted:
        if name.strip().casefold() not in known:
            found = ", ".join(shown(sheet.name) for sheet in sheets)
            raise BadInput(f"{file} has no sheet {shown(name)} (--sheet); its sheets are {found}")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    return list(dict.fromkeys(known[name.strip().casefold()] for name in wanted)) or visible


def _top(sheet: Any, score: Score | None) -> _Top | None:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEADER_SEARCH)
    texts = {
        row: header for row, cells in enumerate(rows) if any(header := [str(cell).strip() for cell in cells])
    }
    if not texts:
        return None
    row = max(texts, key=lambda row: (score(texts[row]) if score else 0, sum(map(bool, texts[row]))))
    has_rows = sum(other > row for other in texts) > 1 or any(
        isinstance(cell, float) for cells in rows[row + 1 :] for cell in cells
    )
    if not score:
        return _Top(has_rows, 0, sheet.height, 0, [str(place + 1) for place in range(len(texts[row]))], sheet)
    return _Top(has_rows, score(texts[row]), sheet.height, row + 1, texts[row], sheet)


def _chosen(tops: list[_Top], file: str) -> list[_Top]:
    """The sheet that looks most like a table of orders, and those with the same header."""
    best = max(tops, key=lambda top: (top.has_rows, top.likeness, top.height))
    alike = [top for top in tops if top is best or (top.above and _key(top) == _key(best))]
    rivals = [
        top for top in tops if top in alike or (top.has_rows and top.likeness >= min(best.likeness, 3) > 1)
    ]
    sales = [
        top
        for top in alike
        if not says(top.sheet.name, "return|refund|cancel|void|storno|retour|quote|estimate|draft")
    ] or alike
    if len(rivals) > len(sales):
        names = ", ".join(shown(top.sheet.name) for top in rivals)
        seen = f"{file} has such a table in each of the sheets {names}"
        raise unclear(seen, ({"sheet": [top.sheet.name for top in sales]}, "or name others"))
    if alike[1:]:
        names = ", ".join(shown(top.sheet.name) for top in alike)
        log.info("%s: the sheets %s are read as one table; --sheet picks among them", file, names)
    return alike


def _key(top: _Top) -> list[str]:
    return sorted(map(plain, filter(None, top.header)))


def open_sheets(source: InputFile, score: Score | None, wanted: Sequence[str]) -> list[Table]:
    """The wanted sheets, or else the visible ones that hold the orders, each under its header."""
    merges = b"opendocument" not in source.head[:100]  # the library cannot list those of an ods file
    content = BytesIO(source.content())
    failed = survey(content, source.name)
    try:
        book = CalamineWorkbook.from_filelike(content)
        names = _names(book, wanted, source.name)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in names]
    except CalamineError as error:
        raise BadInput(f"{source.name} cannot be read as a workbook: {error}") from None
    if not (tops := list(filter(None, (_top(sheet, score) for sheet in sheets)))):
        raise BadInput(f"{source.name} is empty")
    return [
        _table(
            top,
            source.name + f" sheet {shown(top.sheet.name)}" * (len(tops) > 1),
            failed.get(top.sheet.name, {}),
            merges,
        )
        for top in (tops if wanted else _chosen(tops, source.name))
    ]


def _table(top: _Top, name: str, failed: Failed, merges: bool) -> Table:
    sheet, above, header = top.sheet, top.above, top.header

    @cache
    def body() -> dict[int, list[Any]]:
        """The rows that are not empty, by number."""
        rows = sheet.to_python(skip_empty_area=False)
        for (row, place), text in failed.items():
            if row < len(rows) and place < len(header):
                rows[row][place] = text
        for (first, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
            # An order's id may span its lines, but an amount must count once.
            if above <= first < len(rows) and left < len(header) and not isinstance(rows[first][left], float):
                for cells in rows[first + 1 : bottom + 1]:
                    cells[left] = rows[first][left]
        return {n: cells for n, cells in enumerate(rows[above:], above + 1) if cells.count("") < len(cells)}

    def load(places: list[int], chosen: slice) -> Cells:
        numbers, rows = list(body())[chosen], list(body().values())[chosen]
        columns = {place: encode(header[place], [cells[place] for cells in rows]) for place in places}
        return Cells(columns, np.array(numbers, np.uint32), [Origin(name, "row", sheet=sheet.name)])

    return in_memory(name, header, load)
