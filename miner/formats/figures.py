"""Reads numbers as people write them in tables: `1.234,50 €`, `$1,234.50`, `(12.00)`."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from miner.errors import BadInput, Reason
from miner.formats.faults import Fault, shown
from miner.formats.numbers import Numbers, read_numbers
from miner.formats.tables import Column, Screen, Table, is_blank

_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|TRY|RUB|UAH|SGD|HKD|KRW"
)
_CURRENCY = re.compile(
    rf"(?:[A-Z]{{1,2}})?\$|[£¥₠-₿円元]|{_CODES}|(?:kr|Fr|Rs)\.?|zł|Kč|Ft|lei", re.IGNORECASE
)
_SAME_CURRENCY = {"EUR": "€", "GBP": "£", "USD": "$", "US$": "$", "JPY": "¥", "INR": "₹"}
_NEGATIVE = re.compile(r"\((.*)\)|-(.*)|(.*[^-,.])-")
_PLAIN = re.compile(r"-?[0-9]+(?:([.,])[0-9]+)?")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


def _form(mark: str, groups: str) -> re.Pattern[str]:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{2,3}})*[{groups}][0-9]{{3}}"
    return re.compile(rf"(?=.?[0-9])({whole})(?:[{mark}]([0-9]*|-+))?([eE][-+]?[0-9]+)?")


_FORMS = {"point": _form(".", ", '"), "comma": _form(",", ". '")}


class Figure(NamedTuple):
    """What a cell means if the decimal mark is a point, and if it is a comma. None where it is no number."""

    point: object
    comma: object
    currency: str = ""


def _figure(cell: object) -> Figure:
    if not isinstance(cell, str):
        return Figure(cell, cell)
    if (plain := _PLAIN.fullmatch(cell)) and cell[-4:-3] != plain[1]:
        if plain[1] == ",":
            return Figure(None, cell.replace(",", "."))
        return Figure(cell, None if plain[1] else cell)
    if len(cell) > 500:
        return Figure(None, None)
    text = normalize("NFKC", cell).translate(_TYPOGRAPHY).strip().removeprefix("'")
    currency = ""
    if found := _CURRENCY.search(text):
        currency = _SAME_CURRENCY.get(found[0].upper(), found[0].upper())
        before, after = text[: found.start()].strip(), text[found.end() :].strip()
        if before + after == "-":  # zero, in the accounting format
            return Figure(0, 0, currency)
        if before.strip("(-+") and after.strip(")-"):
            return Figure(None, None)
        text = before + after
    negative = _NEGATIVE.fullmatch(text)
    sign, digits = ("-", "".join(negative.groups("")).strip()) if negative else ("", text.removeprefix("+"))
    point, comma = (
        match and f"{sign}{re.sub('[^0-9]', '', match[1]) or 0}.{(match[2] or '').strip('-')}{match[3] or ''}"
        for match in (form.fullmatch(digits) for form in _FORMS.values())
    )
    return Figure(point, comma, currency)


def _marks(figures: Iterable[Figure]) -> set[str]:
    """The decimal marks that some of the figures cannot do without."""
    kinds = {(figure.point is None, figure.comma is None) for figure in figures}
    return {mark for mark, kind in (("point", (False, True)), ("comma", (True, False))) if kind in kinds}


def _refuse_other_currencies(column: Column, figures: list[Figure], screen: Screen) -> None:
    currencies = [figure.currency for figure in figures]
    first = next(filter(None, currencies), "")
    faults = {
        code: Fault(
            Reason.BAD_NUMBER, f"{column.name} is {shown(column.values[code])}, but others are in {first}"
        )
        for code, currency in enumerate(currencies)
        if currency and currency != first
    }
    screen.refuse_values(column.codes, faults)


def _per_row(column: Column, values: list[object], screen: Screen) -> Numbers:
    """`values` has None for each cell that is no number."""
    numbers, faults = read_numbers(values, column.name)
    for code in np.flatnonzero(np.isnan(numbers.floats)).tolist():
        if values[code] is None and not is_blank(cell := column.values[code]):
            faults[code] = Fault(Reason.BAD_NUMBER, f"{column.name} is {shown(cell)}, which is not a number")
    screen.refuse_values(column.codes, faults)
    return Numbers(numbers.floats[column.codes], lambda row: values[column.codes[row]])


def read_figures(columns: Sequence[Column], mark: str | None, table: Table, screen: Screen) -> list[Numbers]:
    """Each row's number in each column, or NaN for a blank cell. Rows with anything else are refused.

    Without a `mark`, a cell such as 1,234 follows the rest of its column, or else the other columns.
    """
    figures = [list(map(_figure, column.values)) for column in columns]
    needed = list(map(_marks, figures))
    results = []
    for column, cells, own in zip(columns, figures, needed, strict=True):
        marks = {mark} if mark else own or set().union(*needed)
        if marks == {"point"}:
            values = [cell.point for cell in cells]
        elif marks == {"comma"}:
            values = [cell.comma for cell in cells]
        else:
            values = [cell.comma if cell.point is None else cell.point for cell in cells]
            for code, (point, comma, _) in enumerate(cells):
                cell = column.values[code]
                if not isinstance(cell, str) or None in (point, comma) or point == comma:
                    continue
                if marks or not table.decimal_point or "," in cell:
                    raise BadInput(
                        f"{screen.place_of(column, code)}: {column.name} is {shown(cell)}, "
                        f"which could be {str(point).rstrip('.')} or {str(comma).rstrip('.')}; "
                        "give --decimal-mark point or --decimal-mark comma"
                    )
        results.append(_per_row(column, values, screen))
        _refuse_other_currencies(column, cells, screen)
    return results
