"""A cart, and what is suggested for it. Nothing heavy is imported here."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from miner.common.setting import check_settings, setting
from miner.errors import BadSetting
from miner.query import Filters, Unmatched, read_items

By = Literal["chance", "earnings"]

MAX_CART = MAX_SUGGESTIONS = 100


@dataclass(frozen=True, kw_only=True)
class Cart(Filters):
    """What suggestions are asked for. Each one must pass the filters."""

    cart: Collection[str] = setting((), "An item in the cart. Repeatable.", metavar="ITEM")
    k: int = setting(5, "How many suggestions.", metavar="N", min=1, max=MAX_SUGGESTIONS)
    by: By = setting(
        "chance", "Rank suggestions by their chance of being bought, or by the money that they should add."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "cart", read_items("cart", self.cart))
        if len(self.cart) > MAX_CART:
            raise BadSetting("cart", f"has {len(self.cart):,} items; the limit is {MAX_CART}")
        check_settings(self)


class Suggestion(NamedTuple):
    item: str
    label: str  # the item itself, if it has none
    score: float  # an estimate, by which the suggestions of one cart are ranked
    because: tuple[str, ...]  # the cart's items that led to it; none for a best seller
    support: int  # the orders that hold those and the item
    confidence: float  # their share of the orders that hold those


class Recommendations(list[Suggestion]):
    """Suggestions, best first. `unknown` has the cart's items that no counted order holds."""

    waiting: int = 0  # accepted orders that do not count yet, for their time or for the catalog
    missing: str | None = None  # says so, if orders that the window should hold are not there
    unmatched: Sequence[Unmatched] = ()  # what the filters name in vain
    cart_orders: int = 0  # the supports of the cart's items, added up
    from_total: bool = False  # the stream has too few of those, so all streams were used

    def __init__(self, suggestions: Iterable[Suggestion] = (), unknown: Iterable[str] = ()) -> None:
        super().__init__(suggestions)
        self.unknown = list(unknown)

    def as_dict(self) -> dict[str, Any]:
        return {
            "recommendations": [suggestion._asdict() for suggestion in self],
            "unknown": self.unknown,
            "waiting": self.waiting,
            **({"missing": self.missing} if self.missing else {}),
            **({"unmatched": [one._asdict() for one in self.unmatched]} if self.unmatched else {}),
            **({"from_total": True} if self.from_total else {}),
        }
