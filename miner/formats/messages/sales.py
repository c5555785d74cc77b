"""Gathers the numbers in messages by role, and has the rules price them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miner.common.amounts import to_decimal
from miner.errors import Reason, Unclear, typed, unclear
from miner.formats.layout import DiscountForm, Layout, Pricing, is_given
from miner.formats.messages.plan import message_plan
from miner.formats.messages.records import FieldNumbers, Lines, Records
from miner.formats.rejection import Rejection, Rejections, positions, rejecting, shown
from miner.formats.roles import field_setting
from miner.formats.rules.conditions import Conditions
from miner.formats.rules.earnings import LineEarnings, Sales, earn
from miner.formats.rules.plan import OF_ORDERS, Plan, discount_form, stated_form
from miner.formats.values.item_text import NameTable
from miner.formats.values.numbers import Numbers, by_name, floats_of, read_numbers
from miner.native.arrays import BoolArray, Float64Array, Int32Array, Int64Array, grown

_WHOLE_CURRENCIES = {"JPY", "KRW", "VND", "CLP", "ISK"}  # which have no cents
_COUNTS = ("quantity", "kept", "returned")  # of units, and not of money
# The other roles that a report names.
_OF_ORDERS, _OF_LINES = ("order", "time", "stream", "customer", "currency"), ("item", "label")


class ByCode:
    """A value for each name of a table, worked out once. The code -1 has one that means nothing."""

    def __init__(self, table: NameTable, kind: type, values_of: Callable[[list[str]], Any]) -> None:
        self._table, self._values_of = table, values_of
        self._values: NDArray[Any] = np.empty(0, kind)
        self._names, self._version, self._known = table.names, 0, 0

    def of_names(self, version: int = 0) -> NDArray[Any]:
        names = self._table.names
        known = self._known if names is self._names and version == self._version else 0
        if known == len(names) > 0:
            return self._values
        self._values = grown(self._values, len(names) + 1)
        self._values[known : len(names)] = self._values_of(names[known:])
        self._values[-1] = nan if self._values.dtype.kind == "f" else 0
        self._names, self._version, self._known = names, version, len(names)
        return self._values


def _unclear_returns(records: Records, quantity: Numbers | None) -> Rejections:
    """A field called just `returned` may be a mark, so a word there is no fault, but a 1 may be unclear."""
    if not (quantity and (returned := records.numbers("returned")[0])):
        return {}
    detail = (
        f"returned is 1, which could be one unit or the whole line; "
        f"give {typed({'returned_field': 'returned'})} if it counts units, "
        f"or else {typed({'skip_line_when': 'returned=1'})}"
    )
    return rejecting((returned.floats == 1) & (quantity.floats > 1), Rejection(Reason.BAD_NUMBER, detail))


class MessagePricer:
    def __init__(self, layout: Layout, pricing: Pricing, decimals: int, table: NameTable) -> None:
        self._layout, self._table, self.catalog = layout, table, pricing.read_catalog
        self._plan_for = partial(message_plan, layout, pricing, decimals)
        self._plans: dict[bool, Plan] = {}
        columns = {"catalog_cost": self.catalog.costs, "catalog_profit": self.catalog.profits}
        self._listed = {
            role: (column, ByCode(table, np.float64, partial(floats_of, column)))
            for role, column in columns.items()
        }
        self._taxed = Conditions(() if "tax" in layout.named() else layout.preset.taxed_when)
        self._in_cents = (
            layout.preset.in_minor_units and to_decimal(pricing.amount_scale, "amount_scale") == 1
        )
        self._discounts: dict[str, Float64Array] = {}  # the least and the greatest of each, unless both are 0
        self.forms: dict[str, Any] = {}  # that the values of a whole file have settled
        self.seen: set[str] = set()  # the roles that some message has had
        self._has_cost: set[bool] = set()  # for the lines that have counted by their price
        self.order_paths = self._taxed.paths

    @property
    def plan(self) -> Plan:
        """It changes when the catalog gets its first cost."""
        if (has_costs := bool(self.catalog.costs)) not in self._plans:
            self._plans[has_costs] = self._plan_for()
        return replace(self._plans[has_costs], **self.forms) if self.forms else self._plans[has_costs]

    def found_forms(self) -> dict[str, DiscountForm]:
        """What the discounts so far would be in a table, where `forms` does not say that yet."""
        forms = {
            f"{role}_as": discount_form(self.plan.name(role), values)
            for role, values in self._discounts.items()
        }
        return {name: form for name, form in forms.items() if form and form != self.forms.get(name)}

    def sales(self, lines: Lines, orders: Records, currencies: list[str | None] | None) -> Sales:
        """What the messages themselves say."""
        plan, numbers, faults = self.plan, dict[str, Numbers](), dict[str, Rejections]()
        for role, path in plan.amounts.items():
            records = orders if role in OF_ORDERS else lines.records
            if not records.has_any(path) and not path[-1].isdecimal():  # as in `a or 1`
                continue
            found, faults[role] = self._tax(lines, orders) if role == "tax" else records.numbers(path)
            if found:
                numbers[role] = found
            if faults[role] and role.endswith("discount"):
                numbers[f"{role}%"], faults[role] = self._percentages(records, role, faults[role])
            if found and role.endswith("discount"):
                faults[role] = faults[role] | self._unclear_discounts(role, found.floats)
        self.seen.update(numbers)
        for roles, records in (_OF_ORDERS, orders), (_OF_LINES, lines.records):
            self.seen.update(role for role in roles if role in self.seen or records.has_any(plan.name(role)))
        if "returned" in faults and "returned" not in self._layout.named():
            faults["returned"] = _unclear_returns(lines.records, numbers.get("quantity"))
        if self._in_cents:
            places = np.array(
                [0 if code in _WHOLE_CURRENCIES else -2 for code in currencies or [None] * orders.count]
            )
            by_line = np.repeat(places, np.diff(lines.start))
            for role in numbers.keys() - {*_COUNTS, "discount%", "order_discount%"}:
                numbers[role] = numbers[role].shifted(places if role in OF_ORDERS else by_line)
        if mapped := lines.mapped[0]:
            self.seen.add("profit")
            numbers["profit"] = mapped.otherwise(numbers["profit"]) if "profit" in numbers else mapped
        faults["profit"] = faults.get("profit", {}) | lines.mapped[1]
        needs_quantity = numbers.keys() & {"price", "net", "total"} or self.catalog.profits
        if "quantity" in plan and "quantity" not in numbers and needs_quantity:
            numbers["quantity"] = Numbers(np.full(lines.records.count, nan))  # so that it is missed
        return Sales(lines.start, numbers, faults)

    def _tax(self, lines: Lines, orders: Records) -> FieldNumbers:
        if not self._taxed.paths:
            return lines.records.numbers(self.plan.name("tax"))
        taxed = np.repeat(self._taxed.met(orders.count, orders.values), np.diff(lines.start))
        tax, bad = lines.records.numbers(self.plan.name("tax")) if taxed.any() else (None, {})
        return tax and tax.only(taxed), {line: why for line, why in bad.items() if taxed[line]}

    def _percentages(self, records: Records, role: str, bad: Rejections) -> tuple[Numbers, Rejections]:
        """The values such as "25%", and the faults that are left."""
        path = self.plan.name(role)
        texts = [value.strip() if isinstance(value, str) else "" for value in records.values(path)]
        shares = read_numbers([text[:-1] if text.endswith("%") else None for text in texts], path)[0]
        advice = f"; if it means something else, give {typed({field_setting(role): ''})}"
        advice = "" if role in self._layout.named() else advice
        return shares, {
            at: Rejection(why, text + advice)
            for at, (why, text) in bad.items()
            if np.isnan(shares.floats[at])
        }

    def _unclear_discounts(self, role: str, values: Float64Array) -> Rejections:
        """A table may read one of at most 1 as a share, by its other values. So it notes them for a file."""
        plan, path, sizes = self.plan, self.plan.name(role), np.abs(values)
        is_preset = self._layout.layout and not is_given(getattr(self._layout, field_setting(role)))
        if plan.pricing.discount_as or is_preset or not (sizes > 0).any():
            return {}
        known = np.append(values, self._discounts.get(role, []))
        self._discounts[role] = np.array([np.nanmin(known), np.nanmax(known)])
        if f"{role}_as" in self.forms or stated_form(path) not in (None, "percent"):
            return {}
        form = getattr(plan, f"{role}_as") or "money"
        forms = " or ".join(typed({"discount_as": one}) for one in (form, "share"))
        doubt = f"which could be {'in percent' if form == 'percent' else 'money'} or a share; give {forms}"
        small = positions((sizes > 0) & (sizes <= 1))
        return {at: Rejection(Reason.BAD_NUMBER, f"{path} is {values[at]:g}, {doubt}") for at in small}

    def note_costs(self, sales: Sales, counted: BoolArray) -> None:
        """Note whether those of the lines that count by their price have a cost, lack one, or both."""
        if "price" not in sales.numbers:
            return
        has_cost = sales.has("cost")
        known = np.count_nonzero(has_cost)
        if not self._has_cost >= {known > 0, known == len(has_cost)}:  # else there is nothing new to note
            has_cost = has_cost[counted & sales.has("price") & ~sales.has("profit")]
            self._has_cost.update(one for one in (False, True) if one in has_cost)

    def mixed_costs(self) -> Unclear | None:
        """A stop if only some orders have had costs. No one message shows that, so a worker can only warn."""
        plan, is_listed = self.plan, self.catalog.costs or self.catalog.profits
        if len(self._has_cost) < 2 or is_listed or plan.pricing.count or not plan.cost_is_optional:
            return None
        return unclear(
            f"Only some lines have a {shown(plan.name('cost'))}, and the others would count as if it were 0",
            ({"cost_field": ""}, "to rank by takings"),
            ({"cost_field": plan.name("cost")}, "to refuse the lines that lack it"),
        )

    def earn(self, sales: Sales, item: Int32Array, void: BoolArray) -> tuple[LineEarnings, Int64Array]:
        """And what each line would earn without the catalog, by which its order is known again."""
        plan, names = self.plan, self._table.names
        listed = {
            role: by_name(column, names, cache.of_names(self.catalog.version)).take(item)
            for role, (column, cache) in self._listed.items()
            if column
        }
        stated = earn(sales, plan, void)
        whole = earn(replace(sales, numbers={**sales.numbers, **listed}), plan, void) if listed else stated
        return whole, stated.units
