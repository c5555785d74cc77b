"""Reads dates as people write them in tables: `31/12/2026 9:30 pm`, `Dec 31, 2026`, `46387.5`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import islice
from typing import NamedTuple

import numpy as np

from miner.batch import NO_TIME
from miner.errors import unclear
from miner.formats.rejection import Rejections, positions, shown
from miner.formats.tables.rows import RowChecks
from miner.formats.tables.table import CodedColumn, Moments
from miner.formats.values.dictionary import pair_codes
from miner.formats.values.item_text import is_blank
from miner.formats.values.times import DAY_NUMBER, iso_times, read_times, typed_times
from miner.native.arrays import Int64Array

_MANY = 5_000  # values; fewer are not worth loading a kernel for
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?")
_MIDNIGHT = re.compile(r"[T ]00:00(?::00(?:\.0+)?)?$")
_USUAL = re.compile(r"(?!\d{4}-\d\d-\d\d )([0-9./-]{6,10}) (\d\d:\d\d(?::\d\d)?)")  # a short cut
_CLOCK = re.compile(
    r"(?:^|[T\s,])(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)?\s*(?:([AP])\.?M\.?)?\s*(Z|UTC|GMT)?([-+]\d\d(?::?\d\d)?)?$"
)
_NOISE = re.compile(r"\b(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?<=\d)(?:ST|ND|RD|TH)\b|\b(?:AT|OF)\b")
_WORDED = ["%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"]
_FORMS = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"], "ymd": ["%y %m %d"]}
_FIRST = {"dmy": "day", "mdy": "month", "ymd": "year"}


class Times(NamedTuple):
    column: CodedColumn
    values: Int64Array  # of each of its values
    rejections: Rejections
    order: str | None = None  # of day, month and year, where that made a difference


def looks_like_time(cell: object) -> bool:
    return bool(re.match(r"\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d\d?:\d\d", str(cell)))


def _split(cell: object) -> tuple[str | None, object]:
    """A cell's day and its clock in ISO form, or None and what `read_times` can take as it is."""
    if isinstance(cell, str) and (usual := _USUAL.fullmatch(cell)):
        return usual[1], "T" + usual[2]
    if is_blank(cell):
        return None, None
    if isinstance(cell, date) or (isinstance(cell, str) and (_ISO.fullmatch(cell) or len(cell) > 100)):
        return None, cell
    text = str(cell).strip().upper().removesuffix(".0")
    if DAY_NUMBER.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * 86_400)
        return None, datetime(1899, 12, 30) + timedelta(seconds=seconds)
    if text.replace(".", "", 1).isdecimal():
        return None, text
    if not (clock := _CLOCK.search(text)):
        return text, ""
    hour = int(clock[1])
    if clock[4] and hour <= 12:
        hour = hour % 12 + 12 * (clock[4] == "P")
    zone = clock[6] or ("Z" if clock[5] else "")
    return text[: clock.start()], f"T{hour:02}:{clock[2]}{clock[3] or ''}{zone}"


def _day(text: str, order: str) -> str | None:
    words = [word if word.isdigit() else word[:3] for word in re.findall(r"\d+|[A-Z]+", _NOISE.sub("", text))]
    if len(words) == 3:
        for form in ["%Y %m %d", *_FORMS[order]] if "".join(words).isdigit() else _WORDED:
            with suppress(ValueError):
                return datetime.strptime(" ".join(words), form).date().isoformat()
    return None


def _orders(days: Sequence[str]) -> list[str]:
    """The orders in use with such separators: no one writes the month first with dots."""
    if all("." in day for day in days):
        return ["dmy", "mdy"] if not all(_day(day, "dmy") for day in days) else ["dmy"]
    return ["dmy", "mdy", "ymd"] if any("-" in day for day in days) else ["dmy", "mdy"]


def with_clock(days: CodedColumn, clocks: CodedColumn) -> CodedColumn:
    """A column of days joined with one of times of day, if that is what they hold."""
    given = [str(clock).strip().upper() for clock in islice(clocks.values, 1000) if not is_blank(clock)]
    if not any(map(_CLOCK.match, given)):
        return days
    clocks = clocks._replace(values=list(clocks.values))
    texts = [None if is_blank(day) else _MIDNIGHT.sub("", str(day)) for day in days.values]
    if all(text is None or ":" in text for text in texts):
        return days
    codes, day_codes, clock_codes = pair_codes(days.codes, clocks.codes)
    values: list[object] = []
    for day, code in zip(day_codes.tolist(), clock_codes.tolist(), strict=True):
        text, clock = texts[day], clocks.values[code]
        values.append(text if text is None or is_blank(clock) or ":" in text else f"{text} {clock}")
    return CodedColumn(f"{days.name} with {clocks.name}", values, codes)


def _bulk_times(column: CodedColumn, zone: tzinfo) -> Int64Array:
    """The times of the values that are typed, or many and in ISO form, and `NO_TIME` for the others."""
    if isinstance(values := column.values, Moments):
        return typed_times(values.times.astype(np.int64), UTC if values.in_utc else zone)
    if len(values) >= _MANY and (text := column.joined()):
        return iso_times(text[1:], len(values), zone)
    return np.full(len(values), NO_TIME)


def read_dates(column: CodedColumn, order: str | None, zone: tzinfo, checks: RowChecks) -> Times:
    """The time of each of a column's values. Without an `order`, it is the one that fits the most days."""
    times = _bulk_times(column, zone)
    codes = positions(times == NO_TIME)
    cells = list(column.values) if len(codes) == len(times) else [column.values[code] for code in codes]
    parts = list(map(_split, cells))
    days = list(dict.fromkeys(day for day, _ in parts if day is not None))
    choices = [order] if order else _orders(days)
    readings = {choice: {day: _day(day, choice) for day in days} for choice in choices}
    fits = {choice: sum(map(bool, reading.values())) for choice, reading in readings.items()}
    orders = [choice for choice, fit in fits.items() if fit == max(fits.values())]
    best, *rivals = map(readings.__getitem__, orders)
    if doubtful := {day for rival in rivals for day in days if rival[day] != best[day]}:
        code = next(code for code, (day, _) in zip(codes, parts, strict=True) if day in doubtful)
        raise unclear(
            f"{checks.place_of(column, code)}: {column.name} is {shown(column.values[code])}, "
            "and the column does not show which part is the day",
            *(({"date_order": choice}, f"if the {_FIRST[choice]} comes first") for choice in orders),
        )
    values = [
        rest if day is None else f"{best[day]}{rest}" if best[day] else cell
        for cell, (day, rest) in zip(cells, parts, strict=True)
    ]
    times[codes], rejections = read_times(values, column.name, zone, in_bulk=len(values) >= _MANY)
    matters = any(reading != best for reading in readings.values())
    by_code = {codes[at]: rejection for at, rejection in rejections.items()}
    return Times(column, times, by_code, orders[0] if matters else order)
