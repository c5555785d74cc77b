"""What must be known of an xlsx or ods file before its library reads it.

The library takes memory for every place up to a sheet's last cell, and gives a failed formula as empty.
"""

import re
import zlib
from collections.abc import Iterator
from html import unescape
from io import BytesIO
from pathlib import PurePosixPath
from zipfile import BadZipFile, ZipFile, is_zipfile

from miner.errors import BadInput
from miner.formats.input_file import BLOCK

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

Failed = dict[tuple[int, int], str]  # by row and place, from 0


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


def survey(content: BytesIO, file: str) -> dict[str, Failed]:
    """The cells whose formula failed, by sheet. Raises `BadInput` for a workbook past the limits."""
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
            members = {
                unescape(sheet.get("name", "")): str(
                    PurePosixPath("xl", targets.get(sheet.get("id"), ""))
                ).lstrip("/")
                for sheet in _elements(archive, "xl/workbook.xml", "sheet")
            }
            present = set(archive.namelist())
            return {
                name: _survey_sheet(archive, path, file) for name, path in members.items() if path in present
            }
    except (BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
        raise BadInput(f"{file} cannot be read as a workbook: {error}") from None
    finally:
        content.seek(0)
