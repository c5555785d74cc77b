"""Reads numbers as people write them in tables: `1.234,50 €`, `$1,234.50`, `(12.00)`."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from miner.errors import BadInput, Reason
from miner.formats.rejection import Rejection, shown
from miner.formats.tables.table import Column, RowChecks, Table, is_blank
from miner.formats.values.numbers import Numbers, read_numbers

_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|TRY|RUB|UAH|SGD|HKD|KRW"
)
_CURRENCY = re.compile(
    rf"(?:[A-Z]{{1,2}})?\$|[£¥₠-₿円元]|{_CODES}|(?:kr|Fr|Rs)\.?|zł|Kč|Ft|lei", re.IGNORECASE
)
_SAME_CURRENCY = {"EUR": "€", "GBP": "£", "USD": "$", "US$": "$", "JPY": "¥", "INR": "₹"}
_NEGATIVE = re.compile(r"\((.*)\)|-(.*)|(.*[^-,.])-")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


def _form(mark: str, groups: str) -> re.Pattern[str]:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{2,3}})*[{groups}][0-9]{{3}}"
    return re.compile(rf"(?=.?[0-9])({whole})(?:[{mark}]([0-9]*|-+))?([eE][-+]?[0-9]+)?")


_FORMS = {"point": _form(".", ", '"), "comma": _form(",", ". '")}


class _Readings(NamedTuple):
    """What each value means if the decimal mark is a point, and if it is a comma; None for no number."""

    point: Sequence[object]
    comma: Sequence[object]
    currency: Sequence[str]
    marks: set[str]  # those that some value cannot do without


def _read_cell(cell: object) -> tuple[object, object, str]:
    if not isinstance(cell, str):
        return cell, cell, ""
    if len(cell) > 500:
        return None, None, ""
    text = normalize("NFKC", cell).translate(_TYPOGRAPHY).strip().removeprefix("'")
    currency = ""
    if found := _CURRENCY.search(text):
        currency = _SAME_CURRENCY.get(found[0].upper(), found[0].upper())
        before, after = text[: found.start()].strip(), text[found.end() :].strip()
        if before + after == "-":  # zero, in the accounting format
            return 0, 0, currency
        if before.strip("(-+") and after.strip(")-"):
            return None, None, ""
        text = before + after
    negative = _NEGATIVE.fullmatch(text)
    sign, digits = ("-", "".join(negative.groups("")).strip()) if negative else ("", text.removeprefix("+"))
    point, comma = (
        match and f"{sign}{re.sub('[^0-9]', '', match[1]) or 0}.{(match[2] or '').strip('-')}{match[3] or ''}"
        for match in (form.fullmatch(digits) for form in _FORMS.values())
    )
    return point, comma, currency


def _plain_readings(column: Column) -> _Readings | None:
    """The readings of a column of bare numbers that shows its mark, without a look at each value."""
    values, text = column.values, column.joined()
    if str not in set(map(type, values)):
        return _Readings(values, values, (), set())
    if text is None or text.count("\n") != len(values) + 1 or text.count("-") != text.count("\n-"):
        return None
    for mark, sign in (("point", "."), ("comma", ",")):
        if re.fullmatch(rf"[-0-9\n{sign}]*", text) and re.search(rf"[{sign}](?:\d\d?|\d{{4,}})\n", text):
            own = text.replace(",", ".").split("\n")[1:-1] if sign == "," else values
            return _Readings(own, (), (), {mark}) if sign == "." else _Readings((), own, (), {mark})
    return None


def _readings(column: Column, mark: str | None) -> _Readings:
    if (plain := _plain_readings(column)) and (mark is None or plain.marks <= {mark}):
        return plain
    point, comma, currency = zip(*map(_read_cell, column.values), strict=True)
    kinds = {(first is None, second is None) for first, second in zip(point, comma, strict=True)}
    marks = {mark for mark, kind in (("point", (False, True)), ("comma", (True, False))) if kind in kinds}
    return _Readings(point, comma, currency, marks)


def _either(column: Column, readings: _Readings, point_wins: bool, checks: RowChecks) -> list[object]:
    """Each value by the mark that it shows itself, in a table that shows both marks or none."""
    values = []
    for code, (cell, point, comma) in enumerate(
        zip(column.values, readings.point, readings.comma, strict=True)
    ):
        differ = isinstance(cell, str) and None not in (point, comma) and point != comma
        if differ and not (point_wins and "," not in cell):
            raise BadInput(
                f"{checks.place_of(column, code)}: {column.name} is {shown(cell)}, which could be "
                f"{str(point).rstrip('.')} or {str(comma).rstrip('.')}; give --decimal-mark point or comma, "
                "or write one amount with two decimals"
            )
        values.append(comma if point is None else point)
    return values


def _checked(
    column: Column, values: Sequence[object], currencies: Sequence[str], checks: RowChecks
) -> Numbers:
    numbers, rejections = read_numbers(values, column.name)

    def reject(code: int, cause: str) -> None:
        rejections[code] = Rejection(
            Reason.BAD_NUMBER, f"{column.name} is {shown(column.values[code])}, {cause}"
        )

    for code in np.flatnonzero(np.isnan(numbers.floats)).tolist():
        if code in rejections:  # name the cell as it was written
            reject(code, rejections[code].detail.rpartition(", ")[2])
        elif not is_blank(column.values[code]):
            reject(code, "which is not a number")
    first = next(filter(None, currencies), "")
    for code, currency in enumerate(currencies):
        if currency and currency != first:
            reject(code, f"but the amounts above are in {first}")
    checks.reject_values(column.codes, rejections)
    return numbers


def read_local_numbers(
    columns: Sequence[Column], mark: str | None, table: Table, checks: RowChecks
) -> list[Numbers]:
    """The number of each value of each column, or NaN for a blank one.

    Rows with anything else are refused. Without a `mark`, a cell such as 1,234 follows the rest of its
    column, or else the other columns.
    """
    readings = [_readings(column, mark) for column in columns]
    in_table = {mark for reading in readings for mark in reading.marks}
    results = []
    for column, reading in zip(columns, readings, strict=True):
        marks = {mark} if mark else reading.marks or in_table
        if len(marks) == 1:
            values = reading.point if "point" in marks else reading.comma
        else:
            values = _either(column, reading, table.decimal_point and not marks, checks)
        results.append(_checked(column, values, reading.currency, checks))
    return results
