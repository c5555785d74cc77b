"""Windows: the last so many transactions, or the last stretch of time."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from miner.errors import BadSetting

Window = int | timedelta

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


class Span(NamedTuple):
    """A window's length and ends: it holds what is later than `after`, up to and including `through`.

    The ends are times, or for a count window places in the order of acceptance; None before any input.
    """

    length: Window
    after: int | datetime | None
    through: int | datetime | None


def parse_window(text: str) -> Window:
    """Read `50000` as transactions, and `7d` or `90m` as event time."""
    match = re.fullmatch(r"(\d{1,18})|(\d{1,7}(?:\.\d+)?) ?([wdhms])", text.strip().lower())
    if not match:
        raise BadSetting(
            "window", f"is {text!r}; give a count such as 50000, or a time such as 7d, 12h or 90m"
        )
    return int(match[1]) if match[1] else timedelta(seconds=float(match[2]) * _SECONDS[match[3]])


def spell_window(window: Window) -> str:
    """The text that `parse_window` reads as `window`."""
    if isinstance(window, int):
        return str(window)
    seconds = window.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.15g}{unit}"
