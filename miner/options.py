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
        "Count only recent orders: a number such as 50000, or a time such as 7d.",
        metavar="LENGTH",
        parse=parse_window,
    )
    level: str | None = setting(
        None,
        "Replace each item by this column of the catalog or the file, such as category.",
        metavar="COLUMN",
    )
    compare: bool = setting(
        False, "Also keep the previous window's orders, so that you can ask what is rising or falling."
    )
    threads: int | None = setting(
        None, "Threads for a search. Default: every core.", metavar="N", min=1, max=1024
    )
    decimals: int = setting(
        DECIMALS, "Decimal places that amounts keep.", metavar="N", min=0, max=MAX_DECIMALS
    )
    on_duplicate: Literal["reject", "replace"] = setting(
        "reject", "Whether an order with a known id but other lines is rejected, or replaces the first."
    )
    unique_line_ids: bool = setting(
        False, "A line's id holds across orders, so a line can move, or be cancelled by its id alone."
    )
    restructure: Literal["coalesced", "eager"] = setting(
        "coalesced",
        "When the iihum engine sorts its lists: before a full search, or after each batch as the paper does.",
    )

    def __post_init__(self) -> None:
        require_window(self.window)
        check_settings(self)
