"""Times as milliseconds since 1970, and versions, which are numbers or times, as integers in their order."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miner.batch import NO_TIME, NO_VERSION
from miner.common import times as clock
from miner.common.amounts import to_amount
from miner.errors import Reason
from miner.formats.rejection import Rejection, Rejections, positions, shown
from miner.formats.values.paths import is_absent
from miner.formats.values.raw_text import (
    COLON,
    LF,
    MINUS,
    PLUS,
    POINT,
    SPACE,
    byte,
    read_digits,
)
from miner.native.arrays import BoolArray, Int64Array, UInt8Array
from miner.native.jit import inner, kernel

_LIKE = "a time like 2027-01-02T09:30:00Z"
_MINUTE = 60_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_T = ord("T")
# The years 1 to 9999, less two days at each end, so that every zone can show every time.
EARLIEST, LATEST = -62_135_424_000_000, 253_402_128_000_000

# Such as 20261231 or 20261231093000. As counts since 1970, they would be in that year or after 2570.
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{6})?")
DAY_NUMBER = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?")  # a spreadsheet's count of days, from 1954 to 2118

# Below this a number keeps six decimals, so that seconds since 1970 and a time come out alike.
_FINE, _PARTS = 10**11, 10**6
_LARGEST = 9 * 10**18


class Instant(int):
    """Microseconds since 1970, where a schema has said so."""


class WallClock(Instant):
    """The same on a clock whose zone is not stated, as databases send a plain timestamp."""


def from_epoch(numbers: NDArray[np.number]) -> Int64Array:
    """Read seconds, or from 1e11 up, milli-, micro- or nanoseconds. What is no time gives `NO_TIME`."""
    size = np.abs(numbers.astype(np.float64))
    usable = size < 9e18
    per_milli = np.select([size < 1e14, size < 1e17], [1, 1000], 10**6)
    whole = np.floor(np.where(usable, numbers, 0)).astype(np.int64) // per_milli
    from_seconds = np.rint(np.where(size < 1e11, numbers, 0) * 1e6).astype(np.int64) // 1000
    times = np.where(size < 1e11, from_seconds, whole)
    return np.where(usable & (times >= EARLIEST), times, NO_TIME)


def from_wall_clock(wall: Int64Array, zone: tzinfo) -> Int64Array:
    """The times at which clocks in `zone` showed `wall`; the first, where they showed it twice."""
    if zone is UTC:
        return wall
    minutes, which = np.unique(np.clip(wall, EARLIEST, LATEST) // _MINUTE, return_inverse=True)
    shown_times = minutes.astype("datetime64[m]").tolist()
    offsets = np.array(list(map(zone.utcoffset, shown_times)), "timedelta64[ms]").astype(np.int64)
    return np.where(wall == NO_TIME, NO_TIME, wall - offsets[which])


def from_iso(text: str) -> datetime:
    return datetime.fromisoformat(text.strip().upper().replace(" UTC", "Z"))


def to_moment(value: object, zone: tzinfo) -> datetime | None:
    """A typed date or time, in `zone` unless it has its own. None for any other value."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
        return to_moment(value, zone) if isinstance(value, date) else None
    if isinstance(value, Instant):
        moment = EPOCH + timedelta(microseconds=value)
        return moment.replace(tzinfo=zone) if isinstance(value, WallClock) else moment
    if not isinstance(value, date):
        return None
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _to_time(value: object, zone: tzinfo) -> int:
    if type(value) in (str, int) and (compact := _COMPACT.fullmatch(str(value).strip())):
        with suppress(ValueError):
            value = from_iso(f"{compact[1]}T{compact[2] or '00'}")
    if isinstance(value, str):
        is_number = len(text := value.strip()) > 8 and text.replace(".", "", 1).isdecimal()
        value = Decimal(text) if is_number else from_iso(text)
    if moment := to_moment(value, zone):
        time = clock.to_time(moment)
        return time if EARLIEST <= time <= LATEST else NO_TIME
    if isinstance(value, int | float | Decimal | np.integer | np.floating) and type(value) is not bool:
        number = float(value)
        return int(from_epoch(np.array([int(value) if 1e11 <= abs(number) < 9e18 else number]))[0])
    return NO_TIME


@inner
def _digits(text: UInt8Array, at: int, count: int) -> int:
    """The number that `count` digits spell, or a negative one if they are not all digits."""
    end, number = read_digits(text, at, 0, count)
    return number if end == at + count else -1


@inner
def _read_minute(text: UInt8Array, at: int) -> int:
    """Minutes since 1970 of 2027-01-02T09:30, or -1."""
    year, month, day = _digits(text, at, 4), _digits(text, at + 5, 2), _digits(text, at + 8, 2)
    hour, minute = _digits(text, at + 11, 2), _digits(text, at + 14, 2)
    length = 28 + (year % 4 == 0) if month == 2 else 30 + (month + month // 8) % 2
    has_marks = text[at + 4] == text[at + 7] == MINUS and byte(text, at + 10) in (_T, SPACE)
    is_date = 1970 <= year < 2100 and 1 <= month <= 12 and 1 <= day <= length
    if not (has_marks and is_date and 0 <= hour < 24 and text[at + 13] == COLON and 0 <= minute < 60):
        return -1
    # Years that start in March end with the leap day.
    years, months = year - (month < 3) - 1968, (month + 9) % 12
    days = years * 365 + years // 4 + (153 * months + 2) // 5 + day - 672
    return (days * 24 + hour) * 60 + minute


@kernel
def _read_usual(text: UInt8Array, times: Int64Array, zoneless: BoolArray) -> None:
    """Read lines like 2027-01-02T09:30:00.250+01:00, and leave `times` alone for any other."""
    end = -1
    for row in range(len(times)):
        at = end = end + 1
        while byte(text, end) != LF:
            end += 1
        at, time = at + 16, _read_minute(text, at) * _MINUTE if end - at >= 16 else -1
        if time < 0:
            continue
        if text[at] == COLON and 0 <= _digits(text, at + 1, 2) < 60:
            at, time = at + 3, time + _digits(text, at + 1, 2) * 1000
            if text[at] == POINT and _digits(text, at + 1, 1) >= 0:
                after, part = read_digits(text, at + 1, 0, 3)
                at, time = read_digits(text, after)[0], time + part * 10 ** (at + 4 - after)
        if at == end or (at + 1 == end and text[at] == ord("Z")):
            times[row], zoneless[row] = time, at == end
            continue
        at += text[at] == SPACE
        if byte(text, at) in (PLUS, MINUS) and end - at >= 5:
            hours, minutes = _digits(text, at + 1, 2), _digits(text, end - 2, 2)
            if end - at == 5 + (text[at + 3] == COLON) and 0 <= hours < 24 and 0 <= minutes < 60:
                times[row] = time + (1 if text[at] == MINUS else -1) * (hours * 60 + minutes) * _MINUTE


def iso_times(lines: str, count: int, zone: tzinfo) -> Int64Array:
    """Of `count` values, each with a line end: those in the usual form, and `NO_TIME` for the others."""
    times, zoneless = np.full(count, NO_TIME), np.zeros(count, np.bool_)
    lines = lines.replace(" UTC", "Z") if "U" in lines else lines  # one letter is found much sooner
    text = np.frombuffer(bytearray(lines, "ascii", "replace"), np.uint8)
    if np.count_nonzero(text == LF) == count:
        _read_usual(text, times, zoneless)
    if zone is not UTC:
        times[zoneless] = from_wall_clock(times[zoneless], zone)
    return times


def typed_times(times: Int64Array, zone: tzinfo) -> Int64Array:
    """Those that clocks in `zone` showed, and `NO_TIME` for any outside the calendar."""
    return from_wall_clock(np.where((times < EARLIEST) | (times > LATEST), NO_TIME, times), zone)


def _unless_compact(numbers: NDArray[Any]) -> Int64Array:
    may_be = ((numbers >= 19e6) & (numbers < 21e6)) | ((numbers >= 19e12) & (numbers < 21e12))
    return np.where(may_be, NO_TIME, from_epoch(numbers))


def _usual_times(values: Sequence[Any], zone: tzinfo) -> Int64Array:
    """The times that can be read in bulk, and `NO_TIME` for the others."""
    with suppress(TypeError):
        return iso_times("\n".join(values) + "\n", len(values), zone)
    kinds = set(map(type, values))
    with suppress(OverflowError):
        if kinds == {int}:
            return _unless_compact(np.array(values, np.int64))
        if kinds in ({Instant}, {WallClock}):
            return typed_times(np.array(values, np.int64) // 1000, zone if WallClock in kinds else UTC)
        if kinds <= {int, float, NoneType}:
            floats = np.array(values, np.float64)  # which cannot hold nanoseconds
            return _unless_compact(np.where(np.abs(floats) < 2**53, floats, np.nan))
    return _usual_times([value if type(value) is str else "" for value in values], zone)


def _fill_in(found: Int64Array, values: Sequence[object], read: Callable[[object], int]) -> list[int]:
    """Read one by one the values that were not read in bulk. Gives the places of the bad ones."""
    bad = []
    for index in positions(found == NO_TIME):
        if (value := values[index]) is not None and (not isinstance(value, str) or value):
            with suppress(ValueError, TypeError, ArithmeticError):
                found[index] = read(value)
            if found[index] == NO_TIME:
                bad.append(index)
    return bad


def read_times(
    values: Sequence[object], name: str, zone: tzinfo, in_bulk: bool = True
) -> tuple[Int64Array, Rejections]:
    """Read ISO 8601 text, datetimes and numbers since 1970. None and "" give `NO_TIME` and no rejection."""
    if is_absent(values):
        return np.full(len(values), NO_TIME), {}
    times = _usual_times(values, zone) if in_bulk else np.full(len(values), NO_TIME)
    bad, why = _fill_in(times, values, partial(_to_time, zone=zone)), f"which is not {_LIKE}"
    return times, {at: Rejection(Reason.BAD_TIME, f"{name} is {shown(values[at])}, {why}") for at in bad}


def _to_version(value: object, zone: tzinfo) -> int:
    if isinstance(value, str) and (":" in value or value.count("-") > 1):
        value = from_iso(value)
    if moment := to_moment(value, zone):
        return (moment - EPOCH) // timedelta.resolution
    number = value if type(value) is int else Decimal(str(value))
    if not -_FINE < number < _LARGEST:
        raise ValueError
    return int(number * _PARTS) if number < _FINE else _FINE * _PARTS + int(number) - _FINE


def spell_version(version: int) -> str:
    """A number that is read as this version."""
    return str(to_amount(version, 6) if version < _FINE * _PARTS else version - _FINE * _PARTS + _FINE)


def read_versions(values: Sequence[object], name: str, zone: tzinfo) -> tuple[Int64Array, Rejections]:
    """None and "" give `NO_VERSION`, and no rejection."""
    versions = np.full(len(values), NO_VERSION)
    with suppress(TypeError):  # unless all are text
        if not re.search(r"\.\d{4}", lines := "\n".join([*values, ""])):  # type: ignore[list-item]
            times = iso_times(lines, len(values), zone)  # which keeps only milliseconds
            versions = np.where(times == NO_TIME, NO_VERSION, times * 1000)
    bad = _fill_in(versions, values, partial(_to_version, zone=zone))
    why = f"which is neither a number nor {_LIKE}"
    return versions, {n: Rejection(Reason.BAD_VERSION, f"{name} is {shown(values[n])}, {why}") for n in bad}
