"""Reads dates as people write them in tables: `31/12/2026 9:30 pm`, `Dec 31, 2026`, `46387.5`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from itertools import islice
from typing import NamedTuple

import numpy as np

from miner.batch import NO_TIME
from miner.errors import unclear
from miner.formats.rejection import Rejections, shown
from miner.formats.tables.row_checks import RowChecks
from miner.formats.tables.table import Column, Moments
from miner.formats.values.dictionary import pair_codes, parts_of
from miner.formats.values.item_text import is_blank
from miner.formats.values.times import EARLIEST, LATEST, from_wall_clock, read_times
from miner.native.arrays import Int64Array

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?")
_NOT_ISO = re.compile(r"\n(?!\d{4}-\d\d-\d\d|\n|$)")
_MIDNIGHT = re.compile(r"[T ]00:00(?::00(?:\.0+)?)?$")
_USUAL = re.compile(r"([0-9./-]{6,10}) (\d\d:\d\d(?::\d\d)?)")  # a short cut past the other spellings
_CLOCK = re.compile(
    r"(?:^|[T\s,])(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)?\s*(?:([AP])\.?M\.?)?\s*(Z|UTC|GMT)?([-+]\d\d(?::?\d\d)?)?$"
)
_NOISE = re.compile(r"\b(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?<=\d)(?:ST|ND|RD|TH)\b|\b(?:AT|OF)\b")
_COMPACT = re.compile(r"((?:19|20)\d{6})(?:(\d\d)(\d\d)(\d\d))?")
_SERIAL = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?")  # a spreadsheet's count of days, from 1954 to 2118
_WORDED = ["%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"]
_FORMS = {
    "dmy": ["%d %m %Y", "%d %m %y"],
    "mdy": ["%m %d %Y", "%m %d %y"],
    "ymd": ["%y %m %d"],
}


class Times(NamedTuple):
    column: Column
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
    if _SERIAL.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * 86_400)
        return None, datetime(1899, 12, 30) + timedelta(seconds=seconds)
    if compact := _COMPACT.fullmatch(text):
        return None, compact[1] + ("T" + "".join(compact.groups()[1:]) if compact[2] else "")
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


def with_clock(days: Column, clocks: Column) -> Column:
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
    return Column(f"{days.name} with {clocks.name}", values, codes)


def _plain_times(column: Column, zone: tzinfo) -> tuple[Int64Array, Rejections] | None:
    """The times of a typed column, or of one in ISO form throughout, without a look at each value."""
    values = column.values
    if isinstance(values, Moments):
        times = values.times.astype(np.int64)
        if not ((times == NO_TIME) | ((times >= EARLIEST) & (times <= LATEST))).all():
            return None
        return times if values.in_utc else from_wall_clock(times, zone), {}
    text, count = column.joined() or "", len(values)
    if not count or text.count("\n") != count + 1:
        return None
    step = (len(text) - 1) // count
    are_alike = text[::step].count("\n") == count + 1 and text[5::step] == text[8::step] == "-" * count
    if not are_alike and _NOT_ISO.search(text):
        return None
    parts = []
    for part in parts_of(text):
        times, rejections = read_times(
            part.replace(" +", "+").replace(" -", "-").split("\n"), column.name, zone, once=count < 5_000
        )
        if rejections:
            return None
        parts.append(times)
    return (np.concatenate(parts), {}) if sum(map(len, parts)) == count else None


def read_dates(column: Column, order: str | None, zone: tzinfo, checks: RowChecks) -> Times:
    """The time of each of a column's values. Without an `order`, it is the one that fits the most days."""
    if plain := _plain_times(column, zone):
        return Times(column, *plain)
    parts = list(map(_split, column.values))
    days = list(dict.fromkeys(day for day, _ in parts if day is not None))
    readings = {
        choice: {day: _day(day, choice) for day in days} for choice in ([order] if order else _orders(days))
    }
    fits = {choice: sum(map(bool, reading.values())) for choice, reading in readings.items()}
    orders = [choice for choice, fit in fits.items() if fit == max(fits.values())]
    best, *rivals = map(readings.__getitem__, orders)
    values = []
    for code, (day, rest) in enumerate(parts):
        if day is None:
            values.append(rest)
            continue
        for rival in rivals:
            if rival[day] != best[day]:
                raise unclear(
                    f"{checks.place_of(column, code)}: {column.name} is {shown(column.values[code])}, "
                    "and the column does not show which part is the day",
                    *(({"date_order": choice}, "") for choice in orders),
                )
        values.append(f"{best[day]}{rest}" if best[day] else column.values[code])
    matters = any(reading != best for reading in readings.values())
    return Times(column, *read_times(values, column.name, zone, once=True), orders[0] if matters else order)
