"""Windows: the last so many transactions, or the last stretch of time."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from miner.common.times import MILLISECOND
from miner.errors import BadSetting

Window = int | timedelta

LONGEST_TIME = timedelta(days=10**8)
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


class Until(NamedTuple):
    """A time window ends at the newest order before this time or, if it `is_exact`, just before the time."""

    time: int
    is_exact: bool = False


class Span(NamedTuple):
    """A window's length and ends: it holds what is later than `after`, up to and including `through`.

    The ends are times, or for a count window places in the order of acceptance; None before any input.
    """

    length: Window
    after: int | datetime | None
    through: int | datetime | None
    covered_from: datetime | None = None  # the time from which the orders that are held cover a time window


def require_window(window: Window | None) -> None:
    length = window // MILLISECOND if isinstance(window, timedelta) else window
    most = LONGEST_TIME // MILLISECOND if isinstance(window, timedelta) else 10**18
    if length is not None and (type(length) is not int or not 1 <= length <= most):
        raise BadSetting("window", f"is {window!r}, but must be a count or a timedelta above 0")


def parse_window(text: str) -> Window:
    """Read `50000` as transactions, and `7d` or `90m` as event time, to the millisecond."""
    if re.fullmatch(r"[\d. ]+M", text.strip()):
        raise BadSetting(
            "window", f"is {text!r}, which could be minutes, months or millions; give 30d, 1m or 1000000"
        )
    match = re.fullmatch(r"(\d{1,18})|(\d{1,18}(?:\.\d{1,30})?) ?([wdhms])", text.strip().lower())
    if match and match[1]:
        return int(match[1])
    if (
        match
        and (length := round(Decimal(match[2]) * _SECONDS[match[3]] * 1000)) <= LONGEST_TIME // MILLISECOND
    ):
        return length * MILLISECOND
    raise BadSetting("window", f"is {text!r}; give a count such as 50000, or a time such as 7d, 12h or 90m")


def spell_window(window: Window) -> str:
    """The text that `parse_window` reads as `window`."""
    if isinstance(window, int):
        return str(window)
    seconds = Decimal(window // MILLISECOND) / 1000
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{(seconds / _SECONDS[unit]).normalize():f}{unit}"
