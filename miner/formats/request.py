"""What a caller asks of the readers of files."""

from collections.abc import Sequence
from dataclasses import dataclass

from miner.catalog import Catalog
from miner.formats.columns import Columns
from miner.formats.layout import Layout, Pricing


@dataclass(frozen=True)
class Request:
    """All that a caller says about how orders are read."""

    settings: Columns
    pricing: Pricing
    layout: Layout
    catalog: Catalog
    decimals: int
    timed: bool  # whether every order must have a time
    levels: Sequence[str]  # columns that will stand in for items; "" if the items are needed too
    shares_conditions: bool = False  # with a topic, whose fields need not be columns
