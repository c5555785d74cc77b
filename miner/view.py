"""A view: one way of looking at the same orders."""

import re
from dataclasses import dataclass, field

from miner.errors import BadSetting
from miner.query import Query
from miner.window import Window

TOTAL = "total"  # the one stream of a total view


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

    def topic(self, output_topic: str) -> str:
        return f"{output_topic}.{self.name}" if self.name else output_topic
