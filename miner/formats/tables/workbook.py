"""Opens a workbook: xlsx, and also xls and ods."""

from io import BytesIO

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from miner.errors import BadInput
from miner.formats.input_file import InputFile
from miner.formats.rejection import shown
from miner.formats.tables.table import HEADER_SEARCH, KEYS, Cells, Score, Table, from_records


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


def open_sheet(source: InputFile, score: Score, wanted: str | None) -> Table:
    """The table under the row, in any visible sheet, that looks most like its header."""
    merges = b"opendocument" not in source.head[:100]  # the library cannot list those of an ods file
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(source.content()))
        names = _names(book, wanted, source.name)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in names]
    except CalamineError as error:
        raise BadInput(f"{source.name} cannot be read as a workbook: {error}") from None
    candidates = []
    for sheet in sheets:
        for row, cells in enumerate(sheet.to_python(skip_empty_area=False, nrows=HEADER_SEARCH)):
            if any(header := [str(cell).strip() for cell in cells]):
                candidates.append(((score(header), sum(map(bool, header))), sheet, row, header))
    if not candidates:
        raise BadInput(f"{source.name} is empty")
    (best, _), sheet, row, header = max(candidates, key=lambda found: found[0])
    rivals = list(dict.fromkeys(found[1].name for found in candidates if found[0][0] >= min(best, 3) > 1))
    if len(rivals) > 1:
        found = ", ".join(map(shown, rivals))
        raise BadInput(
            f"{source.name} has such a table in each of the sheets {found}; choose one with --sheet"
        )

    def load(places: list[int]) -> Cells:
        rows = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
            if left in places[:KEYS]:  # an order's id may span its lines, but an amount must count once
                for cells in rows[top + 1 : bottom + 1]:
                    cells[left] = rows[top][left]
        return from_records(enumerate(rows[row + 1 :], row + 2), header, places)

    return Table(header, load)
