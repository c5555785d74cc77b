"""How a miner keeps its transactions."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from miner.amounts import DECIMALS, MAX_DECIMALS
from miner.errors import BadInput
from miner.setting import setting

Window = int | timedelta

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}


def parse_window(text: str) -> Window:
    """Read `50000` as transactions, and `7d` or `90m` as event time."""
    match = re.fullmatch(r"(\d{1,18})|(\d{1,7}(?:\.\d+)?) ?([wdhms])", text.strip().lower())
    if not match:
        raise BadInput(f"window is {text!r}; give a count such as 50000, or a time such as 7d, 12h or 90m")
    return int(match[1]) if match[1] else timedelta(seconds=float(match[2]) * _SECONDS[match[3]])


def spell_window(window: Window) -> str:
    """The text that `parse_window` reads as `window`."""
    if isinstance(window, int):
        return str(window)
    seconds = window.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.15g}{unit}"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings of a `Miner`, which takes each of them as a keyword."""

    window: Window | None = setting(
        None,
        "Count only the last 50000 transactions, or 7d of event time.",
        metavar="LENGTH",
        parse=parse_window,
    )
    threads: int | None = setting(None, "Threads for a search. Default: every core.", metavar="N")
    decimals: int = setting(DECIMALS, "Decimal places that amounts keep.", metavar="N")
    on_duplicate: Literal["reject", "replace"] = setting("reject", "What a known id with other content does.")
    restructure: Literal["coalesced", "eager"] = setting(
        "coalesced", "Restructure the lists before the next full search, or at once when the order changes."
    )

    def __post_init__(self) -> None:
        window = self.window
        length = window // timedelta(milliseconds=1) if isinstance(window, timedelta) else window
        if length is not None and (type(length) is not int or not 1 <= length < 2**62):
            raise BadInput(f"window is {window!r}, but must be a count or a timedelta above 0")
        if self.threads is not None and not 1 <= self.threads <= 1024:
            raise BadInput(f"threads is {self.threads}, but must be from 1 to 1024")
        if not 0 <= self.decimals <= MAX_DECIMALS:
            raise BadInput(f"decimals is {self.decimals}, but must be from 0 to {MAX_DECIMALS}")
        if self.on_duplicate not in ("reject", "replace"):
            raise BadInput(f"on_duplicate is {self.on_duplicate!r}, but must be 'reject' or 'replace'")
        if self.restructure not in ("coalesced", "eager"):
            raise BadInput(f"restructure is {self.restructure!r}, but must be 'coalesced' or 'eager'")
