"""Words the rejections of parsed transactions, and guesses which options they need, only as advice."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from miner.errors import Reason, option, typed
from miner.formats.layout import Layout, Pricing, is_given
from miner.formats.messages import changes
from miner.formats.messages.orders import NO_ORDER
from miner.formats.messages.records import Lines, value_at
from miner.formats.messages.unwrap import MISSING
from miner.formats.presets import PRESETS
from miner.formats.rejection import Rejection, shown
from miner.formats.roles import ROLES, rank
from miner.formats.rules.earnings import UNKNOWN_COST, UNPRICED
from miner.formats.values import paths
from miner.formats.values.item_text import is_blank
from miner.formats.values.paths import Fields, holds_records

_MONEY = r"(\.(amount|value))?"
_ORDER = "(order|receipt|invoice|transaction|basket|ticket|sale|check)"
_WORD = r"(^|[._-])"
# For each field, how its path may end, the likeliest first. After these come the headers of its role.
_LIKELY = {
    "orders": ["orders|receipts|invoices|transactions|sales", "data|results|value|records"],
    "items": ["line_?items", "items|lines|products|basket|cart", ""],
    "item": ["sku", "(product|item|article)[_.]?(id|code|no)", "^item", "product|code|name|title"],
    "quantity": ["quantity|qty", f"{_WORD}(count|units)"],
    "price": [f"unit_?price{_MONEY}", f"^(price|price_?each){_MONEY}", "unit_?amount"],
    "utility": [r"utility\.(amount|value)", "profit|margin", f"^net_?(total|amount|sales)?{_MONEY}"],
    "total": [f"^(line_?|item_?)?(total|amount|revenue|value)(_?(price|amount|money))?{_MONEY}"],
    "any_price": [f"price{_MONEY}", r"money\.(amount|value)"],
    "cost": [f"^(unit_?)?cost{_MONEY}"],
    "discount": [f"^(line_?|total_?|order_?)?discounts?{_MONEY}"],
    "id": [f"{_ORDER}[_.]?(id|no|number)", f"^{_ORDER}", "^id"],
    "line_id": ["line_?(item_?)?id"],
    "time": ["(sold|ordered|created|placed|scanned)_?(at|on|time)", "timestamp|time", f"^({_ORDER}_?)?date"],
}
_PLAIN_KEY = re.compile(r"\w[\w-]{0,59}")  # safe to paste into a command
_SEARCHED, _LISTED, _MOST_SHAPES = 400, 8, 50  # fields, fields, and shapes of message


def _paths(record: Fields, depth: int = 3) -> Iterator[tuple[str, object]]:
    """A record's first fields, and then those of the objects in them."""
    members = islice(record.items(), _SEARCHED)
    plain = [(key, paths.opened(value)) for key, value in members if _is_plain(key)]
    yield from plain
    for key, value in plain:
        if depth > 1 and isinstance(value, dict):
            yield from ((f"{key}.{path}", inner) for path, inner in _paths(value, depth - 1))


def _is_plain(key: object) -> bool:
    return isinstance(key, str) and bool(_PLAIN_KEY.fullmatch(key)) and not key.startswith("__")


def _is_scalar(value: object) -> bool:
    return value is not None and not isinstance(value, dict | list | bool)


def _guess(record: Fields, role: str, fits: Callable[[Any], bool] = _is_scalar) -> str | None:
    found = [path for path, value in islice(_paths(record), _SEARCHED) if fits(value)]
    by_ending = (path for end in _LIKELY[role] for path in found if re.search(f"(?i)({end})$", path))
    usual = "order" if role == "id" else role
    as_in_tables = (path for path in found if usual in ROLES and rank(path, usual) is not None)
    return next(chain(by_ending, as_in_tables), None)


def _at(record: Fields, path: str) -> Any:
    return paths.opened(value_at(record, path))


def _holds_orders(value: Any) -> bool:
    return holds_records(value) and any(holds_records(inner) for _, inner in _paths(value[0]))


def _preset_of(message: Fields) -> str | None:
    for name, preset in PRESETS.items():
        inner = _at(message, preset.paths["orders_field"])
        for order in message, inner[0] if holds_records(inner) else inner:
            has_sign = isinstance(order, dict) and any(_at(order, sign) is not None for sign in preset.signs)
            if has_sign and (preset.only_when or _at(order, preset.paths["items_field"]) is not None):
                return name
    return None


def _is_line(record: Fields) -> bool:
    has_amount = any(_guess(record, role) for role in ("quantity", "any_price", "total", "utility"))
    return any(_is_scalar(record.get(key)) for key in ("item", "sku")) or bool(
        has_amount and _guess(record, "item")
    )


class Hints:
    """Advice for some messages. Those of one shape share it, so that a flood of them costs little."""

    def __init__(self, layout: Layout, pricing: Pricing) -> None:
        self._layout, self._pricing = layout, pricing
        self._given: dict[Any, str] = {}

    def of_order(self, rejection: Rejection, order: Fields) -> str:
        if rejection is MISSING:
            return f"{self._layout.items_field} is missing; {self._advice(order, order, 'items')}"
        return rejection.detail + (f"; {self._advice(order, order, 'id')}" if rejection is NO_ORDER else "")

    def of_line(self, why: Rejection, order: Fields, lines: Lines, row: int, at: int, item: str) -> Rejection:
        """The rejection of the line `at`, of the order in this `row`. `item` is empty if it has none."""
        layout, line = self._layout, lines.given[at]
        if lines.names and lines.names[at] is not None:
            detail = "the utility is null or blank" if why is UNPRICED else why.detail
            return why._replace(detail=f"item {shown(line)}: {detail}")
        place = "" if layout.lines else f"{layout.items_field}[{at - lines.start[row]}]: "
        if isinstance(line, Mapping) or (self._pricing.count and item):
            line = dict(line) if isinstance(line, Mapping) else {}
            return why._replace(detail=place + self._cause(why, order, line, item))
        example = '{"item": "tea", "utility": 1.2}; for names alone, give ' + typed({"count": True})
        return Rejection(Reason.BAD_LAYOUT, f"{place}the line is {shown(line)}, but must be like {example}")

    def _cause(self, why: Rejection, order: Fields, line: Fields, item: str) -> str:
        layout = self._layout
        if why is UNKNOWN_COST:
            lacking = "cost" if self._pricing.read_catalog.costs else "profit"
            return f"{shown(item)} has no {lacking} in the catalog"
        if why is UNPRICED:
            role = (
                "quantity"
                if layout.quantity_field and is_blank(_at(line, layout.quantity_field))
                else "price"
            )
            path = getattr(layout, f"{role}_field") or role
            seen = f"{shown(item)} has no {layout.utility_field or 'utility'} and no {path}"
            return seen if path in line else f"{seen}; {self._advice(order, line, role)}"
        if not item and value_at(line, path := layout.item_field) is None:
            return (
                f"{path} is null"
                if path in line
                else f"{path} is missing; {self._advice(order, line, 'item')}"
            )
        read = layout.item_field, layout.price_field, layout.utility_field, layout.cost_field
        if any(isinstance(value_at(line, path), dict) for path in read):
            return f"{why.detail}; {self._advice(order, line, 'price' if item else 'item')}"
        return why.detail

    def _advice(self, order: Fields, record: Fields, role: str) -> str:
        """The options that would read this order, or else the fields of `record` to choose from."""
        shape = role, *islice(order, _SEARCHED), *islice(record, _SEARCHED)
        if shape not in self._given:
            see = f"see {option(f'{role}_field')}"
            if len(self._given) == _MOST_SHAPES:
                return see
            keys = [key for key in islice(record, _SEARCHED) if not str(key).startswith("__")]
            listed = ", ".join(map(shown, keys[:_LISTED])) + ", ..." * (len(keys) > _LISTED)
            options = self.options(order, None if record is order else record)
            advice = f"try {typed(options)}" if options else f"it has {listed or 'no fields'}; {see}"
            is_priceless = "count" in options or (role == "price" and not options)
            self._given[shape] = advice + f", or {option('profits')}" * is_priceless
        return self._given[shape]

    def options(self, order: Fields, line: Fields | None = None) -> dict[str, Any]:
        """What to add to the present options."""
        layout, found = self._layout, dict[str, Any]()
        if not layout.layout and not layout.lines and (preset := _preset_of(order)):
            return {"layout": preset}
        if not layout.lines and (basket := _at(order, layout.items_field)) is None:
            if (path := _guess(order, "orders", _holds_orders)) and not is_given(layout.orders_field):
                found["orders_field"], order = path, _at(order, path)[0]
            if (basket := _at(order, layout.items_field)) is None and (
                path := _guess(order, "items", holds_records)
            ):
                found["items_field"], basket = path, _at(order, path)
            elif basket is None and _is_line(order):
                found = {"lines": True}
            elif basket is None:
                return {}
        if layout.lines or "lines" in found:
            found |= self._option(order, "id", wanted=not layout.lines or _at(order, "order_id") is None)
            found |= {} if changes.OP in order else self._option(order, "line_id")
            return found | self._of_line(order) | self._option(order, "time")
        if line := line or (basket[0] if holds_records(basket) else None):
            found |= self._of_line(line)
        found |= {} if changes.OP in order else self._option(order, "id")
        found |= {} if "utility_field" in found else self._option(order, "order_discount", "discount")
        return found | self._option(order, "time")

    def _option(self, record: Fields, role: str, like: str = "", wanted: bool = False) -> dict[str, Any]:
        """The option for a field that is not where the layout has it, if it seems to be elsewhere."""
        now = getattr(self._layout, f"{role}_field")
        is_off = is_given(now) and not now
        is_usable = _is_scalar(_at(record, now)) and not (wanted and not is_given(now))
        if is_off or is_usable or (self._layout.layout and not is_given(now)):
            return {}
        path = _guess(record, like or role)
        return {f"{role}_field": path} if path and (path != now or wanted) else {}

    def _of_line(self, line: Fields) -> dict[str, Any]:
        layout, pricing = self._layout, self._pricing
        found = self._option(line, "item")
        if _is_scalar(_at(line, layout.utility_field)):
            return found
        found |= self._option(line, "quantity")
        if pricing.count:
            return found
        has_price = _is_scalar(_at(line, layout.price_field))
        price = self._option(line, "utility") or self._option(line, "price")
        if not has_price and not price:
            price = self._option(line, "utility", "total") or self._option(line, "price", "any_price")
        if "utility_field" in price:
            return found | price
        if not has_price and not price and not (pricing.profits or pricing.catalog):
            return found | {"count": True}
        lacks_quantity = layout.quantity_field and _at(line, layout.quantity_field) is None
        if lacks_quantity and "quantity_field" not in found:
            found["quantity_field"] = ""
        return found | price | self._option(line, "cost") | self._option(line, "discount")
