"""Opens a workbook: xlsx, and also xls and ods."""

import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import cache
from html import unescape
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from miner.errors import BadInput, option, unclear
from miner.formats.input_file import BLOCK, InputFile
from miner.formats.rejection import shown
from miner.formats.roles import plain, says
from miner.formats.tables.several import TablePart, joint_table
from miner.formats.tables.table import HEADER_SEARCH, Cells, InputTable, RowOrigin, Score, encode, in_memory

log = logging.getLogger("miner")

MAX_UNPACKED_BYTES = 2**30
MAX_EMPTY_PLACES = 5_000_000  # or ten for each cell, if that is more

_COLUMN = re.compile(rb' r=["\']([A-Za-z]{1,7})\d')
_ROW = re.compile(rb' r=["\'][A-Za-z]*(\d{1,10})["\']')
_FAILED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?:[^<>]* t="e"[^<>]*>(?:<f[^<]*(?:</f>)?)?<v>([^<]*)'  # such as #N/A
    rb'|(?![^<>]* t="str")[^<>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>)'  # never worked out
)
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^<>]*)")
_REPEATED = re.compile(rb'-repeated=["\'](\d{1,12})')
_ATTRIBUTE = re.compile(r'(?:\w+:)?(\w+)="([^"]*)"')
_NO_SALES = "return|refund|cancel|void|storno|retour|quote|estimate|draft"  # in the name of a sheet

Failed = dict[tuple[int, int], str]  # by row and place, from 0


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
            raise BadInput(f"{file} has no sheet {shown(name)} ({option('sheet')}); its sheets are {found}")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    return list(dict.fromkeys(known[name.strip().casefold()] for name in wanted)) or visible


def _top(sheet: Any, score: Score | None) -> _Top | None:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEADER_SEARCH)
    texts = {row: [str(cell).strip() for cell in cells] for row, cells in enumerate(rows)}
    texts = {row: cells for row, cells in texts.items() if any(cells)}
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
    alike = [top for top in tops if top is best or (top.above and _are_alike(top, best))]
    rivals = [
        top for top in tops if top in alike or (top.has_rows and top.likeness >= min(best.likeness, 3) > 1)
    ]
    sales = [top for top in alike if not says(top.sheet.name, _NO_SALES)] or alike
    if len(rivals) > len(sales):
        names = ", ".join(shown(top.sheet.name) for top in rivals)
        seen = f"{file} has what looks like orders in each of the sheets {names}"
        raise unclear(
            seen, ({"sheet": [top.sheet.name for top in sales]}, "to read only that, or name other sheets")
        )
    if alike[1:]:
        names = ", ".join(shown(top.sheet.name) for top in alike)
        log.info("%s: the sheets %s are read as one table; %s picks among them", file, names, option("sheet"))
    return alike


def _are_alike(one: _Top, other: _Top) -> bool:
    """Whether two headers are the same, but for further columns with no usual name in one of them."""
    fewer, more = sorted((set(map(plain, filter(None, top.header))) for top in (one, other)), key=len)
    return fewer == more or (fewer < more and one.likeness == other.likeness > 2)


def open_workbook(source: InputFile, score: Score | None, wanted: Sequence[str]) -> InputTable:
    """The wanted sheets, or else the visible ones that hold the orders, each under its header."""
    merges = b"opendocument" not in source.head[:100]  # the library cannot list those of an ods file
    content = BytesIO(source.content())
    failed = _survey(content, source.name)
    try:
        book = CalamineWorkbook.from_filelike(content)
        names = _names(book, wanted, source.name)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in names]
    except CalamineError as error:
        raise BadInput(f"{source.name} cannot be read as a workbook: {error}") from None
    if not (tops := list(filter(None, (_top(sheet, score) for sheet in sheets)))):
        raise BadInput(f"{source.name} is empty")
    parts = []
    for top in tops if wanted else _chosen(tops, source.name):
        name = source.name + f" sheet {shown(top.sheet.name)}" * (len(tops) > 1)
        table = _table(top, name, failed.get(top.sheet.name, {}), merges)
        parts.append(_part(table))
    return joint_table(parts, ExitStack()) if parts[1:] else table


def _part(table: InputTable) -> TablePart:
    return TablePart(table.name, lambda: nullcontext(table), {})


def _table(top: _Top, name: str, failed: Failed, merges: bool) -> InputTable:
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
        return Cells(columns, np.array(numbers, np.uint32), [RowOrigin(name, "row", sheet=sheet.name)])

    return in_memory(name, header, load)


def _place(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1


def _rows_of_xml(archive: ZipFile, member: str) -> Iterator[bytes]:
    with archive.open(member) as file:
        rest = b""
        while block := file.read(BLOCK):
            whole, end, rest = (rest + block).rpartition(b"row>")
            yield whole + end
            if len(rest) > BLOCK:
                yield rest
                rest = rest[-100:]
        yield rest


def _survey_sheet(archive: ZipFile, member: str, file: str) -> Failed:
    failed: Failed = {}
    cells = height = width = 0
    for xml in _rows_of_xml(archive, member):
        columns = _COLUMN.findall(xml)
        cells += len(columns)
        width = max(width, 1 + max(map(_place, set(columns)), default=0))
        height = max(height, max(map(int, set(_ROW.findall(xml))), default=0))
        for letters, row, error in _FAILED.findall(xml) if b"<f" in xml or b't="e"' in xml else ():
            failed[int(row) - 1, _place(letters)] = error.decode(errors="replace") or "#FORMULA"
    _check_area(height, width, cells, file)
    return failed


def _survey_ods(archive: ZipFile, file: str) -> None:
    """Its rows and cells have no addresses, but may repeat."""
    cells = height = width = row = place = 0
    for xml in _rows_of_xml(archive, "content.xml"):
        for tag, attributes in _ODS_TAG.findall(xml):
            times = int(found[1]) if (found := _REPEATED.search(attributes)) else 1
            if tag == b"table":
                _check_area(height, width, cells, file)
                cells = height = width = row = 0
            elif tag == b"table-row":
                row, place = row + times, 0
            else:
                place += times
                if b"value-type" in attributes or b"formula" in attributes:
                    cells, height, width = cells + 1, row, max(width, place)
    _check_area(height, width, cells, file)


def _check_area(height: int, width: int, cells: int, file: str) -> None:
    if height * width - cells > max(MAX_EMPTY_PLACES, 10 * cells):
        raise BadInput(
            f"{file} has a sheet of {height:,} rows and {width:,} columns with only {cells:,} cells, which "
            f"is over the limit of {MAX_EMPTY_PLACES:,} empty places; delete the stray cells, or save it as "
            "CSV"
        )


def _elements(archive: ZipFile, member: str, tag: str) -> list[dict[str, str]]:
    xml = archive.read(member).decode(errors="replace") if member in archive.namelist() else ""
    return [dict(_ATTRIBUTE.findall(found)) for found in re.findall(rf"<(?:\w+:)?{tag} [^<]*", xml)]


def _survey(content: BytesIO, file: str) -> dict[str, Failed]:
    """The cells whose formula failed, by sheet. Raises `BadInput` for a workbook past the limits.

    The library takes memory for every place up to a sheet's last cell, and gives a failed formula as empty.
    """
    try:
        if not is_zipfile(content):
            return {}
        with ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise BadInput(
                    f"{file} unpacks to over the limit of {MAX_UNPACKED_BYTES:,} bytes; save it as CSV"
                )
            if "content.xml" in archive.namelist():
                _survey_ods(archive, file)
            links = _elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
            targets = {link.get("Id"): link.get("Target", "") for link in links}
            failed = {}
            for sheet in _elements(archive, "xl/workbook.xml", "sheet"):
                member = str(PurePosixPath("xl", targets.get(sheet.get("id"), ""))).lstrip("/")
                if member in archive.NameToInfo:
                    failed[unescape(sheet.get("name", ""))] = _survey_sheet(archive, member, file)
            return failed
    except (BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
        raise BadInput(f"{file} cannot be read as a workbook: {error}") from None
    finally:
        content.seek(0)
