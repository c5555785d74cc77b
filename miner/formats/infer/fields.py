"""Stops at fields of a file's messages that would change the result in a table, and that no option names.

They are not simply read, since a worker, which never sees all its input, must read the same messages alike.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from miner.errors import BadInput, Unclear, advice, option, unclear
from miner.formats.layout import Layout, condition, parse_condition
from miner.formats.messages.records import Parsed
from miner.formats.rejection import shown
from miner.formats.roles import OF_ORDER, fits, says
from miner.formats.rules import kinds
from miner.formats.rules.plan import WHOLE_AMOUNTS, Plan
from miner.formats.rules.voids import marks_of, void_test
from miner.formats.values import paths
from miner.formats.values.paths import Fields
from miner.native.arrays import BoolArray, Float64Array, Int64Array

_MOST_FIELDS = 200
_OF_MONEY = ("utility", "cost", "discount", "net", "total")


def _floats(records: Parsed, path: str) -> Float64Array:
    numbers = records.numbers(path)[0] if path else None
    return numbers.floats if numbers else np.full(records.count, np.nan)


def _are_many(some: BoolArray, among: BoolArray) -> bool:
    return bool((some & among).sum() > among.sum() / 10)


class _UnreadFields:
    def __init__(self, name: str, layout: Layout, plan: Plan) -> None:
        self._name, self._layout, self._plan = name, layout, plan
        tests = chain(layout.skip_when, layout.cancel_when, layout.skip_line_when)
        self._read = {key for path in plan.names for key in (path, *paths.first_keys(path))}
        self._read |= {parse_condition(test, "").field for test in tests}

    def _unread(self, records: Parsed) -> list[str]:
        keys = list(dict.fromkeys(paths.flatten(records.records)))[:_MOST_FIELDS]
        return [key for key in keys if key not in self._read and not key.startswith("__")]

    def _ask(self, role: str, key: str, what: str, **more: str) -> Iterator[Unclear]:
        if role not in self._layout.named():
            usual = "" if role == "cost" else getattr(self._layout, f"{role}_field")  # a named cost is needed
            yield unclear(
                f"{self._name} has the field {shown(key)}, which {what}, and is not read",
                ({f"{role}_field": key, **more}, "to read it"),
                ({f"{role}_field": usual}, "to ignore it"),
            )

    def statuses(self, records: Parsed) -> Iterator[Unclear]:
        for key in filter(void_test, self._unread(records)):
            if not self._plan.pricing.gross and marks_of(key, records.leaf(key)).any():
                yield from self._ask("status", key, "says that some sales are void")

    def returns(self, lines: Parsed) -> Iterator[Unclear]:
        for key in () if self._plan.pricing.gross else self._unread(lines):
            if fits(key, "returned") and (np.abs(_floats(lines, key)) > 0).any():
                yield from self._ask("returned", key, "looks like a quantity that was returned")

    def kinds(self, records: Parsed, skip: str, pay_back: BoolArray) -> Iterator[Unclear]:
        """`skip` is the option that leaves out such a record. A return belongs only if it does `pay_back`."""
        for key in self._unread(records):
            texts = list(dict.fromkeys(filter(str.__instancecheck__, records.leaf(key))))
            if not (kinds.may_say_kind(key, texts) and kinds.says_kind(key, texts)):
                continue
            paying = set(filter(str.__instancecheck__, compress(records.leaf(key), pay_back)))
            sales = [*kinds.sales_among(key, texts), *filter(kinds.is_return, paying)]
            others = [text for text in texts if text not in sales]
            tests = [condition(key, text, len(sales) == 1) for text in (sales if len(sales) == 1 else others)]
            if others:
                yield unclear(
                    f"In {self._name}, {shown(key)} is {', '.join(map(shown, texts))}, so not all are sales",
                    ({skip: [*getattr(self._layout, skip), *tests]}, "to count only the sales"),
                    ({"kind_column": ""}, "to count them all"),
                )

    def amounts(self, lines: Parsed, orders: Parsed, owner: Int64Array) -> Iterator[BadInput]:
        """`owner` is each line's place in `orders`."""
        plan, pricing = self._plan, self._plan.pricing
        price, quantity, off = (_floats(lines, plan.name(role)) for role in ("price", "quantity", "discount"))
        by_price = ~np.isnan(price) & np.isnan(_floats(lines, self._layout.utility_field))
        if pricing.count or pricing.read_catalog.profits or not by_price.any():
            return
        may_be_less = not (pricing.gross or orders.has_any(plan.name("order_discount")))
        has_no_discount = may_be_less and not lines.has_any(plan.name("discount"))
        cost = {"cost_field": plan.name("cost")} if lines.has_any(plan.name("cost")) else {}
        units, off = np.abs(np.nan_to_num(quantity, nan=1)), np.abs(off)
        gross, slack = np.abs(price) * units, 0.0051 * (1 + units)
        by_form = {"money": off, "percent": gross * off / 100, "unit": off * units, "share": gross * off}
        net = gross - np.nan_to_num(by_form[plan.discount_as or "money"])
        for key in (key for key in self._unread(lines) if fits(key, *_OF_MONEY)):
            given = by_price & ((values := np.abs(_floats(lines, key))) > 0)
            if fits(key, "utility") and given.any():
                yield from self._ask("utility", key, "looks like a line's profit")
            if fits(key, "cost") and not cost and (given & ~np.isclose(values, gross)).any():
                yield from self._ask("cost", key, "looks like a cost")
            if fits(key, "discount") and has_no_discount and given.any():
                yield from self._discount(key)
            if not (fits(key, "net", "total") and may_be_less):
                continue
            differs, discounted = np.abs(values - net) > slack, given & (off > 0)
            for form, taken in () if pricing.discount_as else by_form.items():
                is_off = np.abs(values - gross + taken) > slack
                if (discounted & differs).any() and not _are_many(is_off, discounted):
                    yield unclear(
                        f"In {self._name}, {shown(key)} does not agree with the discounts as they are read",
                        ({"discount_as": form}, "to read them so that it does"),
                        ({"discount_as": plan.discount_as or "money"}, "to ignore it"),
                    )
            if _are_many(differs & (values < net), given):
                yield from self._ask("utility", key, "is less than quantity x price, less discounts", **cost)
        if not pricing.discount_as and (by_price & (net < -0.011) & (off <= 100)).any():
            yield unclear(
                f"In {self._name}, a line's {shown(plan.name('discount'))} is more than the line is worth",
                ({"discount_as": "percent"}, "if it is in percent"),
                ({"discount_as": "money"}, "to take it off as it is"),
            )
        for key in self._unread(orders) if has_no_discount and not self._layout.lines else ():
            if fits(key, "discount") and (np.abs(_floats(orders, key)) > 0).any():
                yield from self._ask("order_discount", key, "looks like an order's discount")
        if not (pricing.gross or self._layout.named().keys() & {"tax", "order_tax"}):
            order_off = np.abs(np.nan_to_num(_floats(orders, plan.name("order_discount"))))
            worth, left = (np.bincount(owner, amounts, orders.count) for amounts in (gross, net))
            yield from self._taxes(lines, orders, owner, np.minimum(left, worth - order_off))

    def _discount(self, key: str) -> Iterator[BadInput]:
        if not (self._layout.lines and says(key, OF_ORDER) and not says(key, "line|item|%|percent|pct|rate")):
            yield from self._ask("discount", key, "looks like a discount")
        elif "discount" not in self._layout.named():
            choices = advice(
                ({"discount_field": key}, "if each line has only its own part of it"),
                ({"discount_field": self._layout.discount_field}, "to ignore it"),
            )
            yield BadInput(
                f"{self._name} has the field {shown(key)}, which looks like a whole order's discount. "
                f"{option('lines')} cannot spread that over the order, so use whole orders or a table. "
                f"{choices}"
            )

    def _taxes(self, lines: Parsed, orders: Parsed, owner: Int64Array, goods: Any) -> Iterator[Unclear]:
        """A tax is included if the order's total has no room for it."""
        totals = [key for key in self._unread(orders) if fits(key, "total")]
        totals = [key for key in totals if not self._layout.lines or says(key, f"{OF_ORDER}|grand")]
        for role, records in (("tax", lines), ("order_tax", orders))[: 1 if self._layout.lines else 2]:
            for key in (key for key in self._unread(records) if fits(key, "tax") and not says(key, "ship")):
                tax = np.abs(np.nan_to_num(_floats(records, key)))
                taxed = (np.bincount(owner, tax, orders.count) if role == "tax" else tax) > 0.02
                for total in totals:
                    if _are_many(np.abs(np.abs(_floats(orders, total)) - goods) < 0.011, taxed):
                        what = f"is a tax that the prices seem to include, since {shown(total)} adds none"
                        yield from self._ask(role, key, what)


def check_fields(name: str, sample: Sequence[Fields], layout: Layout, plan: Plan, all_count: bool) -> None:
    """`sample` has some of the file's transactions. With `all_count`, no field says which are sales."""
    orders = Parsed([] if layout.lines else sample)
    if layout.lines:  # an order's first line has its fields
        lines, firsts = Parsed(sample), dict[str, int]()
        owner = [firsts.setdefault(str(order), at) for at, order in enumerate(lines.values(layout.id_field))]
    else:
        baskets = enumerate(map(paths.opened, orders.values(layout.items_field)))
        held = [
            (at, one) for at, own in baskets if paths.holds_records(own) for one in own if type(one) is dict
        ]
        lines, owner = Parsed([one for _, one in held]), [at for at, _ in held]
    fields, order_of = _UnreadFields(name, layout, plan), np.array(owner, np.int64)
    pay_back = np.any(
        [_floats(lines, plan.name(role)) < 0 for role in ("quantity", "price", *WHOLE_AMOUNTS)], 0
    )
    is_credit = ~np.isin(np.arange(orders.count), order_of[~pay_back])
    of_kinds = chain(
        fields.kinds(orders, "skip_when", is_credit), fields.kinds(lines, "skip_line_when", pay_back)
    )
    for stop in chain(
        () if all_count else of_kinds,
        fields.statuses(orders),
        fields.statuses(lines),
        fields.returns(lines),
        fields.amounts(lines, lines if layout.lines else orders, order_of),
    ):
        raise stop
