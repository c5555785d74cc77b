"""Times are milliseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from time import time_ns
from zoneinfo import ZoneInfo

from miner.errors import BadSetting

MILLISECOND = timedelta(milliseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now() -> int:
    return time_ns() // 1_000_000


def to_time(moment: datetime) -> int:
    return (moment - _EPOCH) // MILLISECOND


def to_datetime(time: int) -> datetime:
    return _EPOCH + time * MILLISECOND


def spell_time(time: int, timespec: str = "milliseconds") -> str:
    """As ISO 8601, in UTC."""
    return to_datetime(time).isoformat(timespec=timespec).replace("+00:00", "Z")


def parse_zone(name: str) -> tzinfo:
    """Read a zone's name, such as Europe/Paris, or a fixed offset, such as +05:30."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    if match := re.fullmatch(r"([+-])([01]\d):?([0-5]\d)?", name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(offset if match[1] == "+" else -offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadSetting(
            "timezone", f"is {name!r}, but must be a zone such as Europe/Paris, or +05:30"
        ) from None


def spell_zone(zone: tzinfo) -> str:
    """As `parse_zone` reads it."""
    return str(zone).removeprefix("UTC") or "UTC"
