"""A cart, and what is suggested for it. Nothing heavy is imported here."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from miner.common.setting import check_settings, setting
from miner.common.text import clean_name
from miner.errors import BadSetting

By = Literal["chance", "earnings"]

MAX_CART = MAX_SUGGESTIONS = 100


@dataclass(frozen=True, kw_only=True)
class Cart:
    """What suggestions are asked for."""

    cart: Collection[str] = setting((), "An item in the cart. Repeatable.", metavar="ITEM")
    k: int = setting(5, "How many suggestions.", metavar="N", min=1, max=MAX_SUGGESTIONS)
    by: By = setting("chance", "The chance that a suggestion is bought, or the money it is expected to add.")
    exclude: Collection[str] = setting((), "Never suggest this item. Repeatable.", metavar="ITEM")

    def __post_init__(self) -> None:
        for name in ("cart", "exclude"):
            items = getattr(self, name)
            items = [items] if isinstance(items, str | int) else items
            if not isinstance(items, Iterable):
                raise BadSetting(name, f"is {items!r}, but must be a list of items")
            object.__setattr__(self, name, tuple(sorted(set(map(clean_name, items)))))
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

    def __init__(self, suggestions: Iterable[Suggestion] = (), unknown: Iterable[str] = ()) -> None:
        super().__init__(suggestions)
        self.unknown = list(unknown)

    def as_dict(self) -> dict[str, Any]:
        return {
            "recommendations": [suggestion._asdict() for suggestion in self],
            "unknown": self.unknown,
            "waiting": self.waiting,
            **({"missing": self.missing} if self.missing else {}),
        }
