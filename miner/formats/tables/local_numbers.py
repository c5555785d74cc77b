"""Reads numbers as people write them in tables: `1.234,50 €`, `$1,234.50`, `(12.00)`."""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from miner.errors import BadInput, Reason
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.tables.row_checks import RowChecks
from miner.formats.tables.table import Chosen, Column, is_blank
from miner.formats.values.numbers import Numbers, read_numbers
from miner.native.arrays import BoolArray

_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|TRY|RUB|UAH|SGD|HKD|KRW"
    "|VND|IDR|THB|PHP|MYR|AED|SAR|ILS|NGN|PKR|CLP|COP|ARS"
)
_CURRENCY = re.compile(
    rf"(?:[A-Z]{{1,2}})?\$|[£¥₠-₿円元]|{_CODES}|(?:kr|Fr|Rs|Rp)\.?|đ|฿|zł|Kč|Ft|lei", re.IGNORECASE
)
_SAME_CURRENCY = {"EUR": "€", "GBP": "£", "USD": "$", "US$": "$", "JPY": "¥", "INR": "₹"}
_SAME_CURRENCY |= {"VND": "₫", "Đ": "₫", "IDR": "RP"}
_WHOLE = {"₫", "RP", "¥", "円", "₩", "KRW", "CLP"}  # no one writes three decimals of these
_POINTED = {"$", "£", "₹"}  # nor of these, after a comma
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_NOTHING = {"-", "none", "null", "\N{EN DASH}"}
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
        currency = currency_sign(found[0])
        before, after = text[: found.start()].strip(), text[found.end() :].strip()
        if before + after == "-":  # zero, in the accounting format
            return 0, 0, currency
        if before.strip("(-+") and after.strip(")-"):
            return None, None, ""
        text = before + after
    negative = _NEGATIVE.fullmatch(text)
    sign, digits = ("-", "".join(negative.groups("")).strip()) if negative else ("", text.removeprefix("+"))
    grouped = _GROUPED.fullmatch(digits)
    if grouped and (currency in _WHOLE or (currency in _POINTED and grouped[1] == ",")):
        digits = digits.replace(grouped[1], "")
    point, comma = (
        match and f"{sign}{re.sub('[^0-9]', '', match[1]) or 0}.{(match[2] or '').strip('-')}{match[3] or ''}"
        for match in (form.fullmatch(digits) for form in _FORMS.values())
    )
    return point, comma, currency


def is_number(cell: object) -> bool:
    return isinstance(cell, int | float | Decimal) or (isinstance(cell, str) and any(_read_cell(cell)[:2]))


def currency_sign(code: str) -> str:
    """One spelling for each currency."""
    return _SAME_CURRENCY.get(code := normalize("NFKC", code).strip().upper().removesuffix("."), code)


def _plain_readings(column: Column) -> _Readings | None:
    """The readings of a column of bare numbers that shows its mark, without a look at each value."""
    values, text = column.values, column.joined()
    if str not in set(map(type, values)):
        return _Readings(values, values, (), set())
    if text is None or text.count("\n") != len(values) + 1 or text.count("-") != text.count("\n-"):
        return None
    if re.fullmatch(r"[-0-9\n]*", text):
        return _Readings(values, values, (), set())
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


def _either(column: Column, readings: _Readings, point_wins: bool) -> tuple[list[object], dict[int, str]]:
    """Each value by the mark that it shows itself, in a table that shows both marks or none."""
    values, doubts = [], {}
    for code, (cell, point, comma) in enumerate(
        zip(column.values, readings.point, readings.comma, strict=True)
    ):
        differ = isinstance(cell, str) and None not in (point, comma) and point != comma
        if differ and not (point_wins and "," not in cell):
            doubts[code] = (
                f"{column.name} is {shown(cell)}, which could be {str(point).rstrip('.')} or "
                f"{str(comma).rstrip('.')}; give `--decimal-mark point` or `--decimal-mark comma`"
            )
        values.append(comma if point is None else point)
    return values, doubts


class NumberColumn(NamedTuple):
    """The number of each of a column's values, or NaN, and what else they show."""

    column: Column
    numbers: Numbers
    rejections: Rejections
    doubts: dict[int, str]  # the values that could be read in two ways
    currencies: Sequence[str]  # of each value, or empty if none has one
    is_percent: BoolArray  # the value has that sign, and its number is what stands before it

    def of_rows(self, rows: Chosen) -> Numbers:
        return self.numbers.take(self.column.codes[rows])

    def settle_doubts(self, checks: RowChecks) -> None:
        """Stop at a number that could be read in two ways."""
        codes = self.column.codes
        if self.doubts and (rows := np.isin(codes, list(self.doubts)) & checks.good).any():
            row = checks.first(rows)
            raise BadInput(f"{checks.place(row)}: {self.doubts[codes[row]]}")


def _numbers(column: Column, values: Sequence[object]) -> tuple[Numbers, Rejections]:
    numbers, rejections = read_numbers(values, column.name)
    for code in np.flatnonzero(np.isnan(numbers.floats)).tolist():
        if not is_blank(cell := column.values[code]):  # name the cell as it was written
            cause = (
                rejections[code].detail.rpartition(", ")[2] if code in rejections else "which is not a number"
            )
            rejections[code] = Rejection(Reason.BAD_NUMBER, f"{column.name} is {shown(cell)}, {cause}")
    return numbers, rejections


def _without_percent(column: Column) -> tuple[Column, BoolArray]:
    """For a column of discounts, in which a dash or a word for nothing is blank too."""
    texts = [cell.strip() if isinstance(cell, str) else "" for cell in column.values]
    values = [
        None if text.casefold() in _NOTHING else text.removesuffix("%") or cell
        for text, cell in zip(texts, column.values, strict=True)
    ]
    return column._replace(values=values), np.array([text.endswith("%") for text in texts], np.bool_)


def read_local_numbers(
    columns: Mapping[int, Column], mark: str | None, decimal_point: bool, discounts: Collection[int] = ()
) -> dict[int, NumberColumn]:
    """Without a `mark`, a cell such as 1,234 follows the rest of its column, or else the other columns."""
    columns = {place: column._replace(values=list(column.values)) for place, column in columns.items()}
    bare = {
        place: _without_percent(column) if place in discounts else (column, np.zeros(0, np.bool_))
        for place, column in columns.items()
    }
    readings = {place: _readings(column, mark) for place, (column, _) in bare.items()}
    in_table = {mark for reading in readings.values() for mark in reading.marks}
    results = {}
    for place, (column, is_percent) in bare.items():
        reading = readings[place]
        marks = {mark} if mark else reading.marks or in_table
        values, doubts = reading.point if "point" in marks else reading.comma, dict[int, str]()
        if len(marks) != 1 and reading.point is not reading.comma:
            values, doubts = _either(column, reading, decimal_point and not marks)
        currencies = reading.currency if any(reading.currency) else ()
        results[place] = NumberColumn(
            columns[place], *_numbers(column, values), doubts, currencies, is_percent
        )
    return results
