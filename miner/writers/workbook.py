"""Writes results as an Excel workbook: amounts are numbers, and no name is ever a formula or a link."""

from collections.abc import Iterable, Sequence
from io import BytesIO
from itertools import pairwise, repeat
from typing import Any

import orjson
import xlsxwriter

from miner.common.itemsets import Itemsets
from miner.errors import BadInput
from miner.patterns import FAILED_TESTS, PatternSet
from miner.window import spell_window
from miner.writers.columns import Column, Sheet, spell_end
from miner.writers.shape import Shape, Tags

MAX_ROWS = 2**20 - 1  # what a sheet holds under its header

_MONEY = {"utility", "surplus", "previous_utility", "total_utility", "expected", "lift"}
_WIDTHS = {"bundle": 60, "query": 60, "items": 40, "parts": 24, "window_after": 21, "window_through": 21}


def workbook(results: Sequence[tuple[Tags, PatternSet]]) -> bytes:
    """One sheet has the patterns of all the results, and another what each result is about."""
    if (count := sum(len(result) for _, result in results)) > MAX_ROWS:
        raise BadInput(f"a sheet holds {MAX_ROWS:,} patterns, and there are {count:,}; write CSV instead")
    shape = Shape.common(Shape.of(result, result.parts is not None) for _, result in results)
    content = BytesIO()
    with xlsxwriter.Workbook(content, {"constant_memory": True}) as book:
        sheets = [Sheet(result, shape, tags) for tags, result in results]
        header = [column.name for sheet in sheets[:1] for column in _columns(sheet)]
        _fill(book, "Patterns", header, (row for sheet in sheets for row in _rows(sheet)))
        about = [{**tags, **_about(result)} for tags, result in results]
        _fill(book, "About", [*about[0]] if about else [], (row.values() for row in about))
    return content.getvalue()


def _columns(sheet: Sheet) -> list[Column]:
    return [*sheet.tags, sheet.bundle, *sheet.figures(), *sheet.each_item(), sheet.items, *sheet.window()]


def _rows(sheet: Sheet) -> Iterable[Iterable[Any]]:
    return zip(*(_cells(column, sheet.itemsets) for column in _columns(sheet)), strict=True)


def _cells(column: Column, sets: Itemsets) -> Iterable[Any]:
    _, kind, values, detail = column
    if kind == "constant":
        return repeat(values, len(sets.utility))
    if kind in ("amount", "float", "flag"):
        return list((values / 10**detail if detail else values).tolist())
    if kind == "optional":
        return (None if units < 0 else units / 10**detail for units in values.tolist())
    if kind == "test":
        return map(FAILED_TESTS.__getitem__, values.tolist())
    entries = (values / 10**detail).tolist() if kind == "parts" else [values[n] for n in sets.item.tolist()]
    lists = (entries[begin:end] for begin, end in pairwise(sets.start.tolist()))
    if kind == "nth":
        return (names[detail] if detail < len(names) else None for names in lists)
    return map(" + ".join, lists) if kind == "joined" else (orjson.dumps(each).decode() for each in lists)


def _about(result: PatternSet) -> dict[str, Any]:
    span = result.window
    return {
        "query": orjson.dumps(result.query.as_dict(), str).decode(),
        "patterns": len(result),
        "transactions": result.transactions,
        "waiting": result.waiting,
        "total_utility": float(result.total_utility),
        "window": span and spell_window(span.length),
        "window_after": span and spell_end(span.after),
        "window_through": span and spell_end(span.through),
        "window_covered_from": span and spell_end(span.covered_from),
        "complete": result.complete,
        "reason": result.reason,
    }


def _fill(book: Any, title: str, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    sheet, bold = book.add_worksheet(title), book.add_format({"bold": True, "bottom": 1})
    money, text = book.add_format({"num_format": "#,##0.00"}), book.add_format({"num_format": "@"})
    for place, name in enumerate(header):
        width = _WIDTHS.get(name, 28 if name.startswith("label") else max(14, len(name) + 4))
        sheet.set_column(place, place, width, money if name in _MONEY else None)
        sheet.write_string(0, place, name, bold)
    number = 0
    for number, row in enumerate(rows, 1):
        for place, value in enumerate(row):
            if isinstance(value, str):
                # XlsxWriter would pass such text on as markup. The format keeps an edited cell text.
                is_markup = value.startswith("<r>") and value.endswith("</r>")
                sheet.write_string(number, place, value + " " * is_markup, text)
            elif value is not None:
                sheet.write(number, place, value)
    sheet.freeze_panes(1, 0)
    if header:
        sheet.autofilter(0, 0, number, len(header) - 1)
