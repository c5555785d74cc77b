"""How one input is read: the column or field of each role, and the rule for a line's amount."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from miner.errors import option, typed
from miner.formats.layout import DiscountForm, Pricing
from miner.formats.rejection import shown
from miner.formats.roles import ROLES, fits, says
from miner.formats.rules.voids import void_test
from miner.native.arrays import Float64Array

log = logging.getLogger("miner")

DAY = -1  # stands for a column: the day of the time column, as a part of an order's id
ROW = -2  # stands for a column of ids that makes each row an order

# A plan has these roles in place of `utility`. The first that a line has prices it, and else its price does.
WHOLE_AMOUNTS = (
    "profit",  # nothing comes off
    "net",  # its tax and its cost come off
    "total",  # its discounts come off too
)
OF_LINES = (*WHOLE_AMOUNTS, "price", "quantity", "kept", "returned", "discount", "tax", "cost")
OF_ORDERS = ("order_discount", "subtotal", "order_tax", "shipping")  # the shipping bears part of that tax
DISCOUNTS = ("discount", "order_discount")
SHARES = ("share", "percent")  # the forms of a discount that are not money
VOID, NO_GOODS = "cancelled, voided or refunded", "tips or gift cards"  # why something is left out

_NOTED = ("order", "item", "time", "stream", "customer")
_FORM_WORDS = {"unit": " for each unit", "share": " as a share", "percent": " in percent"}


def stated_form(name: str) -> DiscountForm | None:
    """What a discount's name says that it is."""
    if says(name, "%|percent|pct|prozent"):
        return "percent"
    if says(name, "rate|share|fraction|ratio"):
        return "share"
    if says(name, "amount|amt|value|total|sum|money|cents"):
        return "unit" if says(name, "unit") else "money"
    return None


def discount_form(name: str, values: Float64Array) -> DiscountForm | None:
    """What a discount is, given all the values of a file. None if the largest is 1, which may be anything."""
    largest, stated = np.abs(np.nan_to_num(values)).max(initial=0), stated_form(name)
    if stated in SHARES:
        return "percent" if largest > 1 or not largest else "share"
    if largest == 1 and not stated:
        return None
    if stated or largest > 1 or (values < 0).any():
        return "unit" if says(name, "unit") else "money"
    return "share"


@dataclass(frozen=True)
class Plan:
    """Inference makes one, and readers only carry it out."""

    source: Literal["column", "field"]
    names: tuple[str, ...]  # a table's header, or paths in messages
    places: Mapping[str, tuple[int, ...]]  # of each role among the names. A few roles have several
    pricing: Pricing
    decimals: int
    discount_as: DiscountForm | None = None  # None is money, where nothing has shown the form
    order_discount_as: DiscountForm | None = None
    discounts_add_up: bool = False  # an order's discount does not include those of its lines
    cost_is_total: bool = False  # it is that of the whole line
    cost_is_optional: bool = False  # an order may have none on any of its lines
    decimal_mark: str | None = None
    date_order: str | None = None
    agrees_with: int | None = None  # a total that confirms the rule

    def __contains__(self, role: str) -> bool:
        return bool(self.places.get(role))

    def all(self, *roles: str) -> list[int]:
        return list(dict.fromkeys(place for role in roles for place in self.places.get(role, ())))

    def place(self, *roles: str) -> int | None:
        """That of the first of these roles that the plan has."""
        return next((self.places[role][0] for role in roles if role in self), None)

    @cached_property
    def amounts(self) -> dict[str, str]:
        """The name of each role that bears on what a line earns."""
        return {role: self.name(role) for role in (*OF_LINES, *OF_ORDERS) if role in self}

    def name(self, *roles: str) -> str:
        return "" if (place := self.place(*roles)) is None else self.names[place]

    def with_roles(self, **places: int | None) -> Self:
        changed = {role: () if place is None else (place,) for role, place in places.items()}
        return replace(self, places={**self.places, **changed})

    def without(self, *roles: str) -> Self:
        return self.with_roles(**dict.fromkeys(roles))

    def roles(self) -> dict[str, str]:
        """Each role that has an option, with its columns as a sentence names them."""
        special = {DAY: "the day", ROW: "the row"}
        return {
            role: (" with " if role in ("order", "time") else " and ").join(
                special.get(place) or self._shown(place) for place in places
            )
            for role in ROLES
            if ROLES[role].holds and role != "kind" and (places := self._places_of(role))
        }

    def _shown(self, place: int) -> str:
        return shown(self.names[place]) if self.source == "column" else f'"{self.names[place]}"'

    def _places_of(self, role: str) -> list[int]:
        return self.all(*{"utility": WHOLE_AMOUNTS, "time": ("time", "clock")}.get(role, (role,)))

    def rule(self) -> str:
        """What a line earns, in words."""
        catalog = self.pricing.read_catalog
        name = {role: self._shown(self.all(role)[0]) for role in self.amounts}
        each = f"{name['quantity']} x " if "quantity" in self else ""
        if self.pricing.count:
            return each.removesuffix(" x ") or "1"
        choices = [name["profit"]] if "profit" in self else []
        if catalog.profits and (self.source == "field" or not self.all(*WHOLE_AMOUNTS)):
            choices.append(f"{each}the item's profit")
        for role in filter(self.__contains__, ("net", "total", "price")):
            amount = each * (role == "price") + name[role]
            if role != "price" and each and fits(self.name(role), "price"):
                amount += " (which is for the whole line)"
            choices.append(", less ".join([amount, *self._deductions(name, each, role != "net")]))
        if choices and (left := [self._shown(place) for place in self.all("kept", "returned")]):
            choices[-1] += f", for the units that {' and '.join(left)} leave{'s' * (len(left) == 1)}"
        is_confirmed = self.agrees_with is not None and self.agrees_with not in self.all("total", "price")
        agrees = f", which agrees with {self._shown(self.agrees_with or 0)}" if is_confirmed else ""
        return "; or else ".join(choices) + agrees

    def _deductions(self, name: Mapping[str, str], each: str, is_discounted: bool) -> Iterator[str]:
        if is_discounted and "discount" in self:
            form = _FORM_WORDS.get(self.discount_as or "", "")
            yield " and ".join(map(self._shown, self.all("discount"))) + form
        if is_discounted and "order_discount" in self:
            form = _FORM_WORDS.get(self.order_discount_as or "", "")
            yield f"its part of the order's {name['order_discount']}{form}"
        elif is_discounted and "subtotal" in self:
            yield f"its part of what its order is over {name['subtotal']}"
        if "tax" in self:
            yield f"the {name['tax']} that it includes"
        if "order_tax" in self:
            yield f"its part of the {name['order_tax']} that the order includes"
        if "cost" in self:
            yield each * (not self.cost_is_total) + name["cost"]
        elif self.pricing.read_catalog.costs:
            yield f"{each}the catalog's cost"

    def options(self) -> dict[str, Any]:
        """The options that name what was found. A role with no column, or several, is looked for again."""
        options: dict[str, Any] = {}
        for role in self.roles() if self.source == "column" else ():
            places = self.all(*WHOLE_AMOUNTS) if role == "utility" else self.all(role)
            names = ["day" if place == DAY else self.names[place] for place in places if place != ROW]
            if role == "order":
                options["order_column"] = names
            elif role == "returned" and set(places) & set(self.all("status")):
                continue  # named, a column of marks would have to hold numbers
            elif role == "utility" and self.all("discount")[1:]:
                continue  # beside a named amount, no discounts are looked for
            elif len(names) == 1 and not (role == "status" and void_test(names[0])):
                options[f"{role}_column"] = names[0]
        forms = {getattr(self, f"{role}_as") for role in DISCOUNTS if role in self}
        options |= {"discount_as": forms.pop() if len(forms) == 1 else None, "date_order": self.date_order}
        options["decimal_mark"] = self.decimal_mark
        return {name: value for name, value in options.items() if value}


@dataclass
class ReadReport:
    """What became of an input, for the note on it and for `--dry-run`."""

    plan: Plan | None = None
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)  # by reason and unit: order or line
    credit_notes: int = 0  # orders that only pay money back
    credit_notes_when: str = ""  # a condition that tells them from the sales
    warned: set[str] = field(default_factory=set)

    def warn(self, topic: str, text: str) -> None:
        """Once, however many pieces of the input give cause."""
        if text and topic not in self.warned:
            self.warned.add(topic)
            log.warning("%s", text)

    def reasons(self) -> dict[str, str]:
        """How much was left out for each reason, such as "2 orders and 1 line"."""
        found: dict[str, list[str]] = {}
        for (reason, unit), count in self.left_out.items():
            if count:
                found.setdefault(reason, []).append(f"{count:,} {unit}{'s' * (count > 1)}")
        return {reason: " and ".join(counts) for reason, counts in found.items()}

    def notes(self) -> Iterator[str]:
        """The reading in a line or two."""
        parts = [f"left out as {reason}: {counts}" for reason, counts in self.reasons().items()]
        if (plan := self.plan) and plan.source == "column":
            roles = [f"{role} is {names}" for role, names in plan.roles().items() if role in _NOTED]
            parts = [", ".join(roles), f"a line earns {plan.rule()}", *parts]
        if parts:
            yield "; ".join(parts)
        if count := self.credit_notes:
            when = self.credit_notes_when
            remedy = f"`{typed({'skip_when': when})}`" if when else option("skip_when")
            yield (
                f"credit notes, which only pay money back, are {count:,} of the orders. They count against "
                f"the sales, unless {remedy} leaves them out"
            )
