"""Stops at fields of a file's messages that would change the result in a table, and that no option names.

They are not simply read, since a worker, which never sees all its input, must read the same messages alike.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from miner.formats.layout import Layout
from miner.formats.messages.records import Parsed
from miner.formats.questions import Unclear, question
from miner.formats.rejection import shown
from miner.formats.roles import fits
from miner.formats.rules import kinds
from miner.formats.rules.plan import Plan
from miner.formats.rules.voids import marks_of, void_test
from miner.formats.values import paths
from miner.formats.values.paths import Fields
from miner.native.arrays import Float64Array

_MOST_FIELDS = 200
_OF_MONEY = ("utility", "cost", "discount", "net", "total")


def _floats(records: Parsed, path: str) -> Float64Array:
    numbers = records.numbers(path)[0] if path else None
    return numbers.floats if numbers else np.full(records.count, np.nan)


class _Fields:
    def __init__(self, name: str, layout: Layout, plan: Plan) -> None:
        self._name, self._layout, self._plan = name, layout, plan
        tests = chain(layout.skip_when, layout.cancel_when, layout.skip_line_when)
        self._read = {key for path in plan.names for key in (path, *paths.first_keys(path))}
        self._read |= {test.partition("=")[0].removesuffix("!").strip() for test in tests}

    def _unread(self, records: Parsed) -> list[str]:
        keys = list(dict.fromkeys(paths.flatten(records.records)))[:_MOST_FIELDS]
        return [key for key in keys if key not in self._read and not key.startswith("__")]

    def _ask(self, role: str, key: str, what: str, **more: str) -> Iterator[Unclear]:
        if role not in self._layout.named():
            yield question(
                f"{self._name} has the field {shown(key)}, which {what}, and is not read",
                ({f"{role}_field": key, **more}, "to read it"),
                ({f"{role}_field": getattr(self._layout, f"{role}_field")}, "to pass over it"),
            )

    def statuses(self, records: Parsed) -> Iterator[Unclear]:
        for key in filter(void_test, self._unread(records)):
            if not self._plan.pricing.gross and marks_of(key, records.leaf(key)).any():
                yield from self._ask("status", key, "says that some sales are void")

    def returns(self, lines: Parsed) -> Iterator[Unclear]:
        for key in () if self._plan.pricing.gross else self._unread(lines):
            if fits(key, "returned") and (np.abs(_floats(lines, key)) > 0).any():
                yield from self._ask("returned", key, "looks like a quantity that was returned")

    def kinds(self, records: Parsed, skip: str) -> Iterator[Unclear]:
        """`skip` is the option that leaves out such a record."""
        for key in self._unread(records):
            texts = list(dict.fromkeys(filter(str.__instancecheck__, records.leaf(key))))
            if not (kinds.may_say_kind(key, texts) and kinds.says_kind(key, texts)):
                continue
            others = [text for text in texts if not (kinds.is_sale(text) or kinds.is_return(text))]
            sales = [text for text in texts if text not in others]
            tests = [f"{key}!={sales[0]}"] if len(sales) == 1 else [f"{key}={text}" for text in others]
            if others and sales:
                yield question(
                    f"In {self._name}, {shown(key)} is {', '.join(map(shown, texts))}, so not all are sales",
                    ({skip: [*getattr(self._layout, skip), *tests]}, "to count only the sales"),
                    ({"kind_column": ""}, "to count them all"),
                )

    def amounts(self, lines: Parsed, orders: Parsed) -> Iterator[Unclear]:
        plan, pricing = self._plan, self._plan.pricing
        price, quantity = (_floats(lines, plan.name(role)) for role in ("price", "quantity"))
        by_price = ~np.isnan(price) & np.isnan(_floats(lines, self._layout.utility_field))
        if pricing.count or pricing.read_catalog.profits or not by_price.any():
            return
        has_discount = lines.has_any(plan.name("discount")) or orders.has_any(plan.name("order_discount"))
        cost = {"cost_field": plan.name("cost")} if lines.has_any(plan.name("cost")) else {}
        may_be_less, gross = not (pricing.gross or has_discount), price * np.nan_to_num(quantity, nan=1)
        for key in (key for key in self._unread(lines) if fits(key, *_OF_MONEY)):
            given = by_price & (np.abs(values := _floats(lines, key)) > 0)
            is_lower = np.abs(values) < np.abs(gross) - 0.0051 * (1 + np.abs(quantity))
            if fits(key, "utility") and given.any():
                yield from self._ask("utility", key, "looks like a line's profit")
            if fits(key, "cost") and not cost and (given & ~np.isclose(values, gross)).any():
                yield from self._ask("cost", key, "looks like a cost")
            if fits(key, "discount") and may_be_less and given.any():
                yield from self._ask("discount", key, "looks like a discount")
            if fits(key, "net", "total") and may_be_less and (given & is_lower).sum() > given.sum() / 10:
                yield from self._ask("utility", key, "is less than quantity x price", **cost)
        for key in self._unread(orders) if may_be_less else ():
            if fits(key, "discount") and (np.abs(_floats(orders, key)) > 0).any():
                yield from self._ask("order_discount", key, "looks like an order's discount")


def check_fields(name: str, sample: Sequence[Fields], layout: Layout, plan: Plan, all_count: bool) -> None:
    """`sample` has some of the file's transactions. With `all_count`, no field says which are sales."""
    orders = Parsed([] if layout.lines else sample)
    baskets = filter(paths.holds_records, map(paths.opened, orders.values(layout.items_field)))
    lines = Parsed(sample if layout.lines else [one for one in paths.flatten(baskets) if type(one) is dict])
    fields = _Fields(name, layout, plan)
    of_kinds = (
        () if all_count else (*fields.kinds(orders, "skip_when"), *fields.kinds(lines, "skip_line_when"))
    )
    for stop in chain(
        of_kinds,
        fields.statuses(orders),
        fields.statuses(lines),
        fields.returns(lines),
        fields.amounts(lines, orders),
    ):
        raise stop
