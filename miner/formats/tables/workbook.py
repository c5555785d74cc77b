"""Opens a workbook: xlsx, and also xls and ods."""

from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from miner.errors import BadInput
from miner.formats.input_file import InputFile
from miner.formats.rejection import shown
from miner.formats.tables.sheet_survey import survey
from miner.formats.tables.table import HEADER_SEARCH, Cells, Origin, Score, Table, encode, in_memory


def _names(book: CalamineWorkbook, wanted: str | None, file: str) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [
        sheet.name for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()
    ]:
        return names[:1]
    found = ", ".join(shown(sheet.name) for sheet in sheets)
    raise BadInput(f"{file} has no sheet {shown(wanted)} (--sheet); its sheets are {found}")


def _header(sheets: list[Any], score: Score | None, file: str) -> tuple[Any, int, list[str]]:
    """The sheet, the number of rows down to the end of its header, and that header."""
    candidates = []
    for sheet in sheets:
        for row, cells in enumerate(sheet.to_python(skip_empty_area=False, nrows=HEADER_SEARCH)):
            if any(header := [str(cell).strip() for cell in cells]):
                candidates.append(
                    ((score(header) if score else 0, sum(map(bool, header))), sheet, row, header)
                )
    if not candidates:
        raise BadInput(f"{file} is empty")
    (best, _), sheet, row, header = max(candidates, key=lambda found: found[0])
    rivals = list(dict.fromkeys(found[1].name for found in candidates if found[0][0] >= min(best, 3) > 1))
    if len(rivals) > 1:
        found = ", ".join(map(shown, rivals))
        raise BadInput(f"{file} has such a table in each of the sheets {found}; choose one with --sheet")
    return (sheet, row + 1, header) if score else (sheet, 0, [str(place + 1) for place in range(len(header))])


def open_sheet(source: InputFile, score: Score | None, wanted: str | None) -> Table:
    """The table under the row, in any visible sheet, that looks most like its header."""
    merges = b"opendocument" not in source.head[:100]  # the library cannot list those of an ods file
    content = BytesIO(source.content())
    failed = survey(content, source.name)
    try:
        book = CalamineWorkbook.from_filelike(content)
        names = _names(book, wanted, source.name)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in names]
    except CalamineError as error:
        raise BadInput(f"{source.name} cannot be read as a workbook: {error}") from None
    sheet, above, header = _header(sheets, score, source.name)

    @cache
    def body() -> dict[int, list[Any]]:
        """The rows that are not empty, by number."""
        rows = sheet.to_python(skip_empty_area=False)
        for (row, place), text in failed.get(sheet.name, {}).items():
            if row < len(rows) and place < len(header):
                rows[row][place] = text
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
            # An order's id may span its lines, but an amount must count once.
            if above <= top < len(rows) and left < len(header) and not isinstance(rows[top][left], float):
                for cells in rows[top + 1 : bottom + 1]:
                    cells[left] = rows[top][left]
        return {n: cells for n, cells in enumerate(rows[above:], above + 1) if cells.count("") < len(cells)}

    def load(places: list[int], chosen: slice) -> Cells:
        numbers, rows = list(body())[chosen], list(body().values())[chosen]
        columns = {place: encode(header[place], [cells[place] for cells in rows]) for place in places}
        return Cells(columns, np.array(numbers, np.uint32), [Origin(source.name, "row")])

    return in_memory(source.name, header, load)
