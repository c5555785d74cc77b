"""Reads numbers as people write them in tables: `1.234,50 €`, `$1,234.50`, `(12.00)`."""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import repeat
from unicodedata import normalize

import numpy as np

from miner.errors import Reason, unclear
from miner.formats.rejection import Rejection, Rejections, positions, shown
from miner.formats.rules.currencies import CURRENCY, currency_sign
from miner.formats.tables.rows import RowChecks
from miner.formats.tables.table import Chosen, CodedColumn
from miner.formats.values.dictionary import DistinctTexts
from miner.formats.values.item_text import is_blank
from miner.formats.values.numbers import Numbers, read_numbers
from miner.formats.values.raw_text import COMMA, LF, MINUS, POINT, ZERO, byte, read_digits
from miner.native.arrays import Float64Array, UInt8Array
from miner.native.jit import kernel

_WHOLE = {"₫", "RP", "¥", "円", "₩", "KRW", "CLP"}  # no one writes three decimals of these
_POINTED = {"$", "£", "₹"}  # nor of these, after a comma
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_NOTHING = {"-", "none", "null", "\N{EN DASH}"}  # in a column of discounts
_NEGATIVE = re.compile(r"\((.*)\)|-(.*)|(.*[^-,.])-")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_POWERS = 10.0 ** np.arange(18)


def _form(mark: str, groups: str) -> re.Pattern[str]:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{2,3}})*[{groups}][0-9]{{3}}"
    return re.compile(rf"(?=.?[0-9])({whole})(?:[{mark}]([0-9]*|-+))?([eE][-+]?[0-9]+)?")


_FORMS = _form(".", ", '"), _form(",", ". '")


def _read_cell(cell: object) -> tuple[object, object, str]:
    """What a cell means if the decimal mark is a point, and if it is a comma, and its currency."""
    if not isinstance(cell, str):
        return cell, cell, ""
    if len(cell) > 500:
        return None, None, ""
    text = normalize("NFKC", cell).translate(_TYPOGRAPHY).strip().removeprefix("'")
    currency = ""
    if found := CURRENCY.search(text):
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
        for match in (form.fullmatch(digits) for form in _FORMS)
    )
    return point, comma, currency


def is_number(cell: object) -> bool:
    return isinstance(cell, int | float | Decimal) or (isinstance(cell, str) and any(_read_cell(cell)[:2]))


@kernel
def _read_bare(text: UInt8Array, point: Float64Array, comma: Float64Array) -> None:
    """As `_read_cell`, for the lines that are digits with at most one mark. Others are NaN in both."""
    at = 1
    for code in range(len(point)):
        sign = -1.0 if byte(text, at) == MINUS else 1.0
        first = at + (sign < 0)
        mark, digits = read_digits(text, first)
        at, places = mark, 0
        if byte(text, mark) in (POINT, COMMA):
            at, digits = read_digits(text, mark + 1, digits)
            places = at - mark - 1
        point[code] = comma[code] = np.nan
        if byte(text, at) == LF and mark > first and at - first < 18 and (places or at == mark):
            may_group = places == 3 and mark - first <= 3 and byte(text, first) != ZERO
            whole = sign * digits if may_group or not places else np.nan
            decimal = sign * digits / _POWERS[places]
            point[code], comma[code] = (whole, decimal) if byte(text, mark) == COMMA else (decimal, whole)
        while byte(text, at) != LF:
            at += 1
        at += 1


def _discount_cell(values: Sequence[object], code: int) -> object:
    if not isinstance(cell := values[code], str):
        return cell
    return None if cell.strip().casefold() in _NOTHING else cell.strip().removesuffix("%") or cell


class NumberColumn:
    """The number of each of a column's values, or NaN, and what else they show.

    Each value is read with a point and with a comma for its decimal mark. `choose_mark` picks between them.
    """

    def __init__(self, column: CodedColumn, is_discount: bool) -> None:
        self.column, values, text, count = column, column.values, column.joined(), len(column.values)
        self._bare = partial(_discount_cell, values) if is_discount else values.__getitem__
        self.is_percent = np.zeros(count, np.bool_)  # its number is then what stands before the sign
        self.currencies: list[str] = []  # of each value, unless none has one
        self._point, self._comma = point, comma = np.full(count, np.nan), np.full(count, np.nan)
        if text is not None and (isinstance(values, DistinctTexts) or text.count("\n") == count + 1):
            _read_bare(np.frombuffer(text.encode("ascii", "replace"), np.uint8), point, comma)
        elif str not in set(map(type, values)):
            point[:] = comma[:] = read_numbers(list(values), "")[0].floats
        if rest := positions(np.isnan(point) & np.isnan(comma)):
            by_point, by_comma, signs = zip(*(_read_cell(self._bare(code)) for code in rest), strict=True)
            point[rest], comma[rest] = (read_numbers(cells, "")[0].floats for cells in (by_point, by_comma))
            self.is_percent[rest] = is_discount and [str(values[at]).strip().endswith("%") for at in rest]
            if any(signs):
                self.currencies = list(map(dict(zip(rest, signs, strict=True)).get, range(count), repeat("")))
        shows = {"point": np.isnan(comma) > np.isnan(point), "comma": np.isnan(point) > np.isnan(comma)}
        self.marks = {mark for mark in shows if shows[mark].any()}  # those that some value cannot do without

    def choose_mark(self, marks: set[str], point_wins: bool) -> None:
        """The one mark that holds or, if both or none do, for each value the mark that it shows itself."""
        point, comma, bare = self._point, self._comma, self._bare
        del self._point, self._comma
        floats, self.doubtful = comma if marks == {"comma"} else point, np.zeros(0, np.bool_)
        if len(marks) != 1:
            floats = np.where(np.isnan(point), comma, point)
            self.doubtful = (np.abs(point - comma) > 0) & ~(point_wins & (np.abs(point) < np.abs(comma)))

        def exact(code: int) -> object:
            by_point, by_comma, _ = _read_cell(bare(code))
            return by_comma if marks == {"comma"} or (by_point is None and len(marks) != 1) else by_point

        self.numbers, self.rejections = Numbers(floats, exact), Rejections()
        for code in positions(np.isnan(floats)):
            if not is_blank(bare(code)):  # name the cell as it was written
                why = read_numbers([exact(code)], "")[1]
                cause = why[0].detail.rpartition(", ")[2] if why else "which is not a number"
                detail = f"{self.column.name} is {shown(self.column.values[code])}, {cause}"
                self.rejections[code] = Rejection(Reason.BAD_NUMBER, detail)

    def floats(self, rows: Chosen = slice(None)) -> Float64Array:
        """The number of each row."""
        return self.numbers.floats.take(self.column.codes[rows])

    def parts(self, role: str) -> dict[str, Numbers]:
        """Its numbers by role. Those with a percent sign have a role of their own."""
        if role not in ("discount", "order_discount") or not self.is_percent.any():
            return {role: self.numbers}
        return {role: self.numbers.only(~self.is_percent), f"{role}%": self.numbers.only(self.is_percent)}

    def settle_doubts(self, checks: RowChecks) -> None:
        """Stop at a number that could be read in two ways."""
        if self.doubtful.any() and (rows := self.column.of_rows(self.doubtful) & checks.good).any():
            cell = self.column.cell(row := checks.first(rows))
            point, comma, _ = _read_cell(self._bare(self.column.codes[row]))
            either = f"which could be {str(point).rstrip('.')} or {str(comma).rstrip('.')}"
            marks = ("point", "comma") if "," in cell else ("comma", "point")  # money seldom has 3 decimals
            choices = (({"decimal_mark": mark}, f"if decimals follow a {mark}") for mark in marks)
            raise unclear(f"{checks.place(row)}: {self.column.name} is {shown(cell)}, {either}", *choices)


def read_local_numbers(
    columns: Mapping[int, CodedColumn],
    mark: str | None,
    decimal_point: bool,
    discounts: Collection[int] = (),
    usual_mark: str | None = None,
) -> dict[int, NumberColumn]:
    """Without a `mark`, a cell such as 1,234 follows the rest of its column, or else the other columns."""
    read = {place: NumberColumn(column, place in discounts) for place, column in columns.items()}
    in_table = {usual_mark} if usual_mark else {mark for column in read.values() for mark in column.marks}
    for column in read.values():
        marks = {mark} if mark else column.marks or in_table
        column.choose_mark(marks, point_wins=decimal_point and not marks)
    return read
