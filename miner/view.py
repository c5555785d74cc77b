"""A view: one way of looking at the same orders."""

import re
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Self

from miner.common.times import MILLISECOND
from miner.errors import BadSetting
from miner.query import Query
from miner.window import Until, Window, require_window

DEFAULT_STREAM = "default"  # of orders that name none
TOTAL = "total"  # the one stream of a total view
ITEM_LEVEL = "item"  # the level at which items are themselves


@dataclass(frozen=True, kw_only=True)
class View:
    """A standing query on a window and level of each stream, or of all streams as one.

    The view of a worker that has no named views has the name "".
    """

    name: str = ""
    query: Query = field(default=Query())
    window: Window | None = None
    level: str | None = None  # the column of the catalog that stands in for each item
    total: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{0,64}", self.name):
            raise BadSetting(
                "view", f"is {self.name!r}, but a name must be up to 64 letters, digits, hyphens or _"
            )
        require_window(self.window)

    @property
    def is_top_k_alone(self) -> bool:
        """Whether just a length chose the papers' top-k, which surprises a shop that wanted fewer bundles."""
        choosing = {"top_k", "min_utility", "min_share", "min_size", "max_size", "rank"}
        is_alone = self.query.given.keys() & choosing == {"top_k"}
        return is_alone and not self.name and self.query.rank == "utility"

    def without_item_level(self) -> Self:
        """That level only overrides another, such as a config file's. To count, it means no level."""
        return replace(self, level=None) if (self.level or "").casefold() == ITEM_LEVEL else self

    def require_stream(self, stream: str | None) -> None:
        if self.total and stream not in (None, TOTAL):
            if not self.name:
                raise BadSetting("stream", "picks one stream, but {} makes one of them all", "total")
            problem = f"picks one stream, but the view {self.name} makes one of them all; give another {{}}"
            raise BadSetting("stream", problem, "view")

    def topic(self, output_topic: str) -> str:
        return f"{output_topic}.{self.name}" if self.name else output_topic


def window_for(query: Query, window: Window | None) -> tuple[Window | None, Until | None]:
    """The window in which a query looks, and the `until` that ends it.

    A rise or fall between `since` and `until` compares just that period with the same length before.
    """
    if not (query.until and query.period):
        return window, None
    since, until = query.period
    if query.compares and query.since and not isinstance(window, int):
        return min(window or timedelta.max, (until - since) * MILLISECOND), Until(until, is_exact=True)
    return window, Until(until) if window else None
