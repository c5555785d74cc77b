"""Writes results as an Excel workbook: amounts are numbers, and no name is ever a formula or a link."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from io import BytesIO
from typing import Any

import orjson
import xlsxwriter

from miner.errors import BadInput
from miner.result import Column, Result, Table, Tags, common_header, constant, spell_end, window_ends
from miner.window import spell_window

MAX_ROWS = 2**20 - 1  # what a sheet holds under its header

_FORMATS = {"amount": "#,##0.00", "estimate": "#,##0.00", "ratio": "#,##0.00", "share": "0.0%"}
_WIDTHS = {"bundle": 60, "query": 60, "items": 40, "parts": 24, "window_after": 21, "window_through": 21}


def workbook(results: Sequence[tuple[Tags, Result]]) -> bytes:
    """Each kind of table gets one sheet for all the results. A last sheet says what each is about."""
    sheets: dict[str, list[Table]] = {}
    about = []
    for tags, result in results:
        own = result.tables("people")
        for name, table in own.items():
            sheets.setdefault(name, []).append(table.between(tags, window_ends(result.window)))
        about.append(_about(result).between({**tags, **{name: len(own[name]) for name in own}}, {}))
    sheets["about"] = about
    for name, tables in sheets.items():
        if (count := sum(map(len, tables))) > MAX_ROWS:
            raise BadInput(f"a sheet holds {MAX_ROWS:,} {name}, and there are {count:,}; write CSV instead")
    content = BytesIO()
    with xlsxwriter.Workbook(content, {"constant_memory": True}) as book:
        for name, tables in sheets.items():
            _fill(book, name.capitalize(), _header(tables), tables)
    return content.getvalue()


def _about(result: Result) -> Table:
    span = result.window
    facts = {
        "query": orjson.dumps(result.settings, str).decode(),
        "level": result.level,
        "transactions": result.transactions,
        "waiting": result.waiting,
        "total_utility": result.total_utility,
        "window": span and spell_window(span.length),
        "window_after": span and spell_end(span.after),
        "window_through": span and spell_end(span.through),
        "window_covered_from": span and spell_end(span.covered_from),
        "complete": result.complete,
        "reason": result.reason,
    }
    return Table([constant(*fact) for fact in facts.items()], 1)


def _header(tables: Sequence[Table]) -> list[Column]:
    """A column of each name. Where rankings head it differently, it gets its usual heading."""
    header = []
    for name in common_header(table.names for table in tables):
        first, *others = (table.column(name) for table in tables if name in table.names)
        is_agreed = all(own.heading == first.heading for own in others)
        header.append(first if is_agreed else first._replace(heading=constant(name, None).heading))
    return header


def _rows(header: Sequence[Column], tables: Iterable[Table]) -> Iterator[Iterable[Any]]:
    for table in tables:
        yield from zip(*(_cells(table.column(own.name), len(table)) for own in header), strict=True)


def _cells(column: Column, rows: int) -> Iterable[Any]:
    values = column.plain(rows)
    if column.kind == "joined":
        return map(" + ".join, values)
    if column.kind in ("list", "parts"):
        return (orjson.dumps(each, float).decode() for each in values)
    return (float(value) if isinstance(value, Decimal) else value for value in values)


def _fill(book: Any, title: str, header: Sequence[Column], tables: Sequence[Table]) -> None:
    sheet, bold = book.add_worksheet(title), book.add_format({"bold": True, "bottom": 1})
    text, day = book.add_format({"num_format": "@"}), book.add_format({"num_format": "yyyy-mm-dd"})
    for place, (name, kind, _, heading, _) in enumerate(header):
        width = _WIDTHS.get(name, 28 if "label" in name else max(14, len(heading) + 4))
        sheet.set_column(place, place, width, book.add_format({"num_format": _FORMATS.get(kind, "General")}))
        sheet.write_string(0, place, heading, bold)
    number = 0
    for number, row in enumerate(_rows(header, tables), 1):
        for place, value in enumerate(row):
            if isinstance(value, str):
                # XlsxWriter would pass such text on as markup. The format keeps an edited cell text.
                is_markup = value.startswith("<r>") and value.endswith("</r>")
                sheet.write_string(number, place, value + " " * is_markup, text)
            elif value is not None:
                sheet.write(number, place, value, day if isinstance(value, date) else None)
    sheet.freeze_panes(1, 0)
    if header:
        sheet.autofilter(0, 0, number, len(header) - 1)
