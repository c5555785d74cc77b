"""Times are milliseconds since 1970."""

from datetime import UTC, datetime, timedelta
from time import time_ns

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
