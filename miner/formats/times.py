"""Times as milliseconds since 1970."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from miner.batch import NO_TIME
from miner.errors import Reason
from miner.formats.faults import Fault, Faults, shown
from miner.rows import Int64Array

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_MINUTE = 60_000
# The years 1 to 9999, less two days at each end, so that every zone can show every time.
EARLIEST, LATEST = -62_135_424_000_000, 253_402_128_000_000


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
    clocks = minutes.astype("datetime64[m]").tolist()
    offsets = np.array([offset // _MILLISECOND for offset in map(zone.utcoffset, clocks)], np.int64)
    return np.where(wall == NO_TIME, NO_TIME, wall - offsets[which])


def _to_time(value: object, zone: tzinfo) -> int:
    if isinstance(value, str):
        text = value.strip().upper()
        if len(text) > 8 and text.replace(".", "", 1).isdecimal():
            value = Decimal(text)
        else:
            value = datetime.fromisoformat(text.replace(" UTC", "Z"))
    if isinstance(value, np.datetime64):
        return int(value.astype("datetime64[ms]").astype(np.int64))
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        return int(((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - _EPOCH) // _MILLISECOND)
    if isinstance(value, int | float | Decimal | np.integer | np.floating) and type(value) is not bool:
        return int(from_epoch(np.array([float(value)]))[0])
    return NO_TIME


def read_times(values: Sequence[object], name: str, zone: tzinfo) -> tuple[Int64Array, Faults]:
    """Read ISO 8601 text, datetimes and numbers since 1970. None and "" give `NO_TIME` and no fault."""
    times = np.full(len(values), NO_TIME)
    faults: Faults = {}
    for index, value in enumerate(values):
        if value is None or (isinstance(value, str) and not value):
            continue
        time = NO_TIME
        with suppress(ValueError, OverflowError):
            time = _to_time(value, zone)
        if EARLIEST <= time <= LATEST:
            times[index] = time
        else:
            faults[index] = Fault(
                Reason.BAD_TIME, f"{name} is {shown(value)}, which is not a time like 2027-01-02T09:30:00Z"
            )
    return times, faults
