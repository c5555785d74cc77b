"""The plan for messages. It follows from the options alone, since a worker never sees all its input."""

import re

from miner.formats.layout import DiscountForm, Layout, Pricing, is_given
from miner.formats.presets import Preset
from miner.formats.roles import ROLES, field_setting, is_profit
from miner.formats.rules import voids
from miner.formats.rules.plan import Plan, stated_form
from miner.formats.values import paths

_DISCOUNTS = ("discount", "order_discount")
_RESPELLED = ("currency", "customer", "label", "quantity", "kept", "returned", "price", *_DISCOUNTS)


class PricedLayout(Layout):
    """That of `PRICED` messages, to which no option of the reader applies a second time."""

    @property
    def preset(self) -> Preset:
        return Preset({"version_field": "version", "line_id_field": "line_id" * self.lines}, labels="labels")


def spellings(name: str, layout: Layout) -> list[str]:
    """A usual name, and the same in the style of the paths that were given: STATUS beside SKU."""
    given = [layout.items_field, *layout.named().values()]
    keys = [key for path in given if is_given(path) for key in paths.first_keys(path)]
    pascal = name.title().replace("_", "")
    styles = {name.upper(): "[A-Z0-9_]+", pascal: "[A-Z].*[a-z].*", name[0] + pascal[1:]: "[a-z]+[A-Z].*"}
    found = (spelled for spelled, style in styles.items() if any(re.fullmatch(style, key) for key in keys))
    return list(dict.fromkeys([name, *found]))


def _amount_role(layout: Layout, pricing: Pricing, path: str, named: dict[str, str]) -> str:
    """A line's whole amount is final, unless there is something to take off it and it is no profit."""
    if is_profit(path):
        return "profit"
    if any(map(named.get, _DISCOUNTS)):
        return "total"
    has_more = pricing.read_catalog.costs or any(map(named.get, ("cost", "tax", "order_tax")))
    return "net" if has_more or layout.layout else "profit"


def _form(layout: Layout, pricing: Pricing, role: str) -> DiscountForm | None:
    path = getattr(layout, field_setting(role))
    return "money" if layout.layout and not is_given(path) else pricing.discount_as or stated_form(path)


def message_plan(layout: Layout, pricing: Pricing, decimals: int) -> Plan:
    named = layout.named()
    found = {role: getattr(layout, field_setting(role), None) or "" for role in ROLES}
    for role in () if layout.layout else set(_RESPELLED) - named.keys():
        found[role] = " or ".join(
            name for leaf in paths.leaves(found[role]) for name in spellings(leaf, layout)
        )
    if pricing.gross and layout.preset.gross_path and "utility" not in named:
        found["utility"] = layout.preset.gross_path
    amount = found.pop("utility")
    found[_amount_role(layout, pricing, amount, named)] = amount
    unused = {*_DISCOUNTS} - named.keys() if found["total"] else set()
    if pricing.gross or pricing.count:
        unused |= {*_DISCOUNTS, "tax", "order_tax"}
    unused |= {"kept", "returned", "status"} if pricing.gross else set()
    roles = {role: [path] for role, path in found.items() if path and role not in unused}
    if "status" not in named and not pricing.gross:
        roles["status"] = [spelled for name in voids.FIELDS for spelled in spellings(name, layout)]
    names = tuple(dict.fromkeys(path for own in roles.values() for path in own))
    places = {role: tuple(map(names.index, own)) for role, own in roles.items()}
    of_lines, of_orders = (_form(layout, pricing, role) for role in _DISCOUNTS)
    return Plan("field", names, places, pricing, decimals, discount_as=of_lines, order_discount_as=of_orders)
