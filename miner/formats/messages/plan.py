"""The plan for messages. It follows from the options alone, since a worker never sees all its input."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from miner.formats.layout import Default, DiscountForm, Layout, Pricing, is_given
from miner.formats.presets import REVENUE, Preset
from miner.formats.roles import ROLES, field_setting, is_profit, says
from miner.formats.rules import voids
from miner.formats.rules.plan import DISCOUNTS, WHOLE_AMOUNTS, Plan, stated_form
from miner.formats.values import paths

_RESPELLED = ("currency", "customer", "label", "quantity", "kept", "returned", "price", *DISCOUNTS)
_STYLES: dict[str, Callable[[str], str]] = {
    "[A-Z0-9_]+": str.upper,
    "[A-Z].*[a-z].*": lambda name: name.title().replace("_", ""),
    "[a-z]+[A-Z].*": lambda name: name[0] + name.title().replace("_", "")[1:],
}


class PricedLayout(Layout):
    """That of the messages which `iihum produce` has priced."""

    net_field = Default(REVENUE)

    @property
    def preset(self) -> Preset:
        return Preset({"version_field": "version", "line_id_field": "line_id" * self.lines}, labels="labels")


def for_priced(layout: Layout, pricing: Pricing) -> tuple[Layout, Pricing]:
    """What is left of the options for a priced message, which has lost its other fields and its discounts."""

    def tests_of(field: str, path: str, conditions: Iterable[str]) -> list[str]:
        return [text for text in conditions if path == field and text.startswith(f"{field}=")]

    unread: dict[str, Any] = {
        name: "" for name in ("id_field", "time_field", "currency_field") if not getattr(layout, name)
    }
    by_currency = layout.stream_field in (layout.currency_field, *paths.leaves(layout.currency_field))
    priced = PricedLayout(
        stream_field=layout.stream_field and ("stream or currency" if by_currency else "stream"),
        lines=layout.lines,
        literal_items=True,
        cancel_when=tests_of("id", layout.id_field, layout.cancel_when),
        skip_when=tests_of("id", layout.id_field, layout.skip_when),
        skip_line_when=tests_of("item", layout.item_field, layout.skip_line_when),
        **unread,
    )
    return priced, replace(pricing, catalog=pricing.read_catalog, profits=None, gross=True, amount_scale=1)


def amount_field(plan: Plan | None) -> str:
    """That of a priced message's lines. A worker takes its catalog's costs only off revenue."""
    if not plan or not plan.all(*WHOLE_AMOUNTS, "price"):
        return "utility"
    catalog = plan.pricing.read_catalog
    has_costs = catalog.costs or catalog.profits or "cost" in plan or is_profit(plan.name("profit"))
    return "utility" if has_costs or plan.pricing.count else REVENUE


def spellings(names: Iterable[str], layout: Layout) -> list[str]:
    """Usual names, and the same in the style of the paths that were given: STATUS beside SKU."""
    given = [layout.items_field, *layout.named().values()]
    keys = [key for path in given if is_given(path) for key in paths.first_keys(path)]
    styles = [spell for style, spell in _STYLES.items() if any(re.fullmatch(style, key) for key in keys)]
    return list(dict.fromkeys(spell(name) for name in names for spell in (str, *styles)))


def _amount_role(layout: Layout, pricing: Pricing, path: str, named: dict[str, str]) -> str:
    """A line's whole amount is final, unless there is something to take off it and it is no profit."""
    if is_profit(path):
        return "profit"
    if any(map(named.get, DISCOUNTS)):
        return "total"
    has_more = pricing.read_catalog.costs or any(map(named.get, ("cost", "tax", "order_tax")))
    return "net" if has_more or layout.layout else "profit"


def _form(layout: Layout, pricing: Pricing, role: str) -> DiscountForm | None:
    path = getattr(layout, field_setting(role))
    if layout.layout and not is_given(path):
        return "money"
    return pricing.discount_as or stated_form(path) or ("unit" if says(path, "unit") else None)


def message_plan(layout: Layout, pricing: Pricing, decimals: int) -> Plan:
    named = layout.named()
    found = {role: getattr(layout, field_setting(role), None) or "" for role in ROLES}
    for role in () if layout.layout else set(_RESPELLED) - named.keys():
        found[role] = " or ".join(spellings(paths.leaves(found[role]), layout))
    if pricing.gross and layout.preset.gross_path and "utility" not in named:
        found["utility"] = layout.preset.gross_path
    if "cost" not in named and found["cost"] in named.values():  # as in --price-field cost
        found["cost"] = ""
    amount = found.pop("utility")
    found[_amount_role(layout, pricing, amount, named)] = amount
    unused = {*DISCOUNTS} - named.keys() if found["total"] else set()
    if pricing.gross or pricing.count:
        unused |= {*DISCOUNTS, "tax", "order_tax"}
    unused |= {"kept", "returned", "status"} if pricing.gross else set()
    roles = {role: [path] for role, path in found.items() if path and role not in unused}
    if "status" not in named and not pricing.gross:
        roles["status"] = spellings(voids.FIELDS, layout)
    names = tuple(dict.fromkeys(path for own in roles.values() for path in own))
    places = {role: tuple(map(names.index, own)) for role, own in roles.items()}
    of_lines, of_orders = (_form(layout, pricing, role) for role in DISCOUNTS)
    plan = Plan("field", names, places, pricing, decimals, discount_as=of_lines, order_discount_as=of_orders)
    return replace(plan, cost_is_optional="cost" not in named)
