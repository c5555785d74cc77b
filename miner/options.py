"""How a miner keeps its transactions."""

from dataclasses import dataclass
from typing import Literal

from miner.common.amounts import DECIMALS, MAX_DECIMALS
from miner.common.setting import check_settings, setting
from miner.window import Window, parse_window, require_window


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings of a `Miner`, which takes each of them as a keyword."""

    window: Window | None = setting(
        None,
        "Count only the last 50000 transactions, or 7d of event time.",
        metavar="LENGTH",
        parse=parse_window,
    )
    level: str | None = setting(
        None,
        "Replace each item by this column of the catalog or the file, such as category.",
        metavar="COLUMN",
    )
    compare: bool = setting(False, "Also keep the window before, so that any query can rank by rise or fall.")
    threads: int | None = setting(
        None, "Threads for a search. Default: every core.", metavar="N", min=1, max=1024
    )
    decimals: int = setting(
        DECIMALS, "Decimal places that amounts keep.", metavar="N", min=0, max=MAX_DECIMALS
    )
    on_duplicate: Literal["reject", "replace"] = setting("reject", "What a known id with other content does.")
    unique_line_ids: bool = setting(
        False, "A line's id holds across orders, so a line can move, or be cancelled by its id alone."
    )
    restructure: Literal["coalesced", "eager"] = setting(
        "coalesced", "Restructure the lists before the next full search, or at once when the order changes."
    )

    def __post_init__(self) -> None:
        require_window(self.window)
        check_settings(self)
