"""What each line earns, whatever it came in: what is void, and then discounts, tax, cost and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.common.amounts import DECIMALS, MAX_TOTAL, to_decimal
from miner.errors import Reason, option, typed
from miner.formats.rejection import Rejection, Rejections, positions, rejecting
from miner.formats.rules.plan import SHARES, WHOLE_AMOUNTS, Plan
from miner.formats.rules.voids import REFUNDED
from miner.formats.values.numbers import Numbers, Product, limit_in_units, sum_units
from miner.native.arrays import BoolArray, Float64Array, Int32Array, Int64Array, UInt8Array, starts

# Callers know these by identity, and put the item's name and their own advice in their place.
UNPRICED = Rejection(Reason.NO_PRICE, "the line has no amount")
UNKNOWN_COST = Rejection(Reason.NOT_IN_CATALOG, "the catalog has no cost or profit for the item")

_ONE, _HUNDREDTH = Decimal(1), Decimal("0.01")


@dataclass(frozen=True)
class Sales:
    """The lines of some orders as numbers by role. Order n has the lines start[n]:start[n + 1].

    A role that no line has is absent, and NaN is a value that one lacks. Beside the plan's roles there are
    `catalog_cost` and `catalog_profit`, and for each discount one that ends in %, of the values written so.
    """

    start: Int64Array
    numbers: Mapping[str, Numbers]  # one for each line, or for each order if the role is an order's
    faults: Mapping[str, Rejections] = field(default_factory=dict)  # the values that are no numbers

    def __len__(self) -> int:
        return self.start.item(-1)

    def has(self, role: str) -> BoolArray:
        return ~np.isnan(self.numbers[role].floats) if role in self.numbers else np.zeros(len(self), np.bool_)

    def total(self, values: Any) -> Int64Array:
        """For each order, the sum over its lines."""
        return np.diff(starts(values)[self.start])

    def of_lines(self, values: Any) -> Any:
        """For each line, its order's value."""
        return np.repeat(values, np.diff(self.start))


class Takings(NamedTuple):
    """What the shop got for each line, at three stages."""

    gross: NDArray[Any]
    discounted: NDArray[Any]  # after its own discount
    net: NDArray[Any]  # after its part of the order's too


class LineEarnings(NamedTuple):
    units: Int64Array
    rejections: Rejections  # by line
    bad_orders: Rejections


def paying_back(sales: Sales, by_profit: bool = True) -> BoolArray:
    """The lines that give money back. A loss is taken for that only where there is no quantity to tell."""
    negative = np.zeros(len(sales), np.bool_)
    for role in sales.numbers.keys() & {"quantity", "price", "total", "net"}:
        negative |= sales.numbers[role].floats < 0
    if by_profit and "profit" in sales.numbers:
        negative |= (sales.numbers["profit"].floats < 0) & ~sales.has("quantity")
    return negative


def with_returns(sales: Sales, returns: BoolArray, plan: Plan) -> Sales:
    """The same lines, of which these pay money back even if their numbers are positive."""
    signs = np.where(returns & ~paying_back(sales), -1, 1)

    def signed(own: Numbers) -> Numbers:
        return Numbers(own.floats * signs, lambda line: own.decimal(line) * int(signs[line]))

    numbers = dict(sales.numbers)
    if "profit" not in numbers:
        numbers.setdefault("quantity", _quantities(sales))
    roles = {"quantity", *WHOLE_AMOUNTS, *["cost"] * plan.cost_is_total}
    return replace(sales, numbers=numbers | {role: signed(numbers[role]) for role in roles & numbers.keys()})


def voided(sales: Sales, marks: UInt8Array, item: Int32Array) -> BoolArray:
    """The lines that their marks void.

    A marked line that pays money back counts where it undoes a sale that counts: one of the same item in its
    order or, if it is a refund, one in an earlier order.
    """
    void = marks > 0
    if not void.any() or not (negative := paying_back(sales)).any():
        return void
    entry = sales.of_lines(np.arange(len(sales.start) - 1)) << 32 | item.view(np.uint32)
    undoes = np.isin(entry, entry[~negative & ~void]) | (marks == REFUNDED)
    return np.asarray(void & ~(negative & undoes & sales.of_lines(sales.total(~negative & void) == 0)))


def _quantities(sales: Sales) -> Numbers:
    """A line without one is one unit, whatever the lines beside it have."""
    ones = Numbers(np.ones(len(sales)))
    return sales.numbers["quantity"].otherwise(ones) if "quantity" in sales.numbers else ones


def gross_amounts(sales: Sales) -> Float64Array:
    """Roughly, each line's total or else its quantity x price, or 0."""
    none = Numbers(np.full(len(sales), np.nan))
    by_price = Numbers(sales.numbers.get("price", none).floats * _quantities(sales).floats)
    return np.nan_to_num(sales.numbers.get("total", none).otherwise(by_price).floats)


def _units_left(sales: Sales) -> tuple[Numbers, Numbers] | None:
    """What edits and returns have left of each line's quantity, and that quantity."""
    kept, returned = sales.numbers.get("kept"), sales.numbers.get("returned")
    if not (kept or returned):
        return None
    sold = _quantities(sales)
    if returned:
        floats = np.where(sold.floats > 0, np.maximum(sold.floats - np.abs(returned.floats), 0), np.nan)
        left = Numbers(floats, lambda line: max(sold.decimal(line) - abs(returned.decimal(line)), Decimal()))
        return kept.otherwise(left) if kept else left, sold
    return kept and (kept, sold)


def emptied(sales: Sales) -> BoolArray:
    """The lines of which no unit is left."""
    units = _units_left(sales)
    return np.asarray(units[0].floats == 0) if units else np.zeros(len(sales), np.bool_)


class _Terms:
    """The products that each line's amount is the sum of, so that it is rounded only once."""

    def __init__(self, sales: Sales, plan: Plan) -> None:
        self.sales, self.plan = sales, plan
        self.scale = to_decimal(plan.pricing.amount_scale, "amount_scale")  # it leaves the catalog as it is
        self.rejections: Rejections = {}
        self._each = [quantity] if (quantity := sales.numbers.get("quantity")) else []
        self._counted = sales.has("quantity") if quantity else np.True_
        self._left = np.ones(len(sales), np.bool_)

        self.final = self._take("profit", self.scale)
        self.by_quantity = self._left.copy()
        self.final += self._take("catalog_profit", _ONE, per_unit=True)
        self.costly = self._left.copy()
        self.net = self._take("net", self.scale)
        self.discountable = self._left.copy()
        self.gross = self._take("total", self.scale) + self._take("price", self.scale, per_unit=True)
        self.discounts = self._discounts()
        self.rejections |= rejecting(self._left, UNPRICED)
        self.deductions = self._towards_zero("tax", self.net + self.gross) + self._costs()

    def _take(self, role: str, by: Decimal, per_unit: bool = False) -> list[Product]:
        """Apply this role to the lines that are left and that have it."""
        if role not in self.sales.numbers:
            return []
        fitting = self._left & self.sales.has(role) & (self._counted if per_unit else True)
        self._left &= ~fitting
        factors = [self.sales.numbers[role].only(fitting), *(self._each if per_unit else ())]
        return [Product(by, factors)] if fitting.any() else []

    def _towards_zero(self, role: str, takings: list[Product], per_unit: bool = False) -> list[Product]:
        """Money of either sign draws takings towards zero, so that a return gives back what was paid."""
        terms = []
        for _, factors in takings if role in self.sales.numbers else ():
            own = [self.sales.numbers[role], *(self._each if per_unit else ())]
            sign = np.prod([np.sign(factor.floats) for factor in (*factors, *own)], axis=0)
            terms.append(Product(-self.scale, [*own, Numbers(sign)]))
        return terms

    def _discounts(self) -> list[Product]:
        form = self.plan.discount_as
        is_money = form not in SHARES
        terms = self._towards_zero("discount", self.gross, per_unit=form == "unit") if is_money else []
        for by, share in _shares(self.sales, "discount", form):
            signs = Numbers(np.sign(share.floats))
            terms += [Product(-self.scale * by, [*factors, share, signs]) for _, factors in self.gross]
        return terms

    def _costs(self) -> list[Product]:
        """An unknown cost is never 0, once the catalog or the input has costs."""
        numbers, self._left = self.sales.numbers, self.costly & ~self._left
        costs = self._take("cost", -self.scale, per_unit=not self.plan.cost_is_total)
        costs += self._take("catalog_cost", -_ONE, per_unit=True)
        if numbers.keys() & {"catalog_cost", "catalog_profit"}:
            listed = self.sales.has("catalog_cost") | self.sales.has("catalog_profit")
            self.rejections |= rejecting(self._left, UNPRICED)
            needed = self._left if "catalog_cost" in numbers else self.costly
            self.rejections |= rejecting(needed & ~listed, UNKNOWN_COST)
        elif "cost" in self.plan and not self.plan.pricing.read_catalog.costs:
            self.rejections |= _without_cost(self.sales, self.plan, self._left)
        return costs

    def units(self, terms: list[Product], places: int | None = None) -> Int64Array:
        """The sum of some terms, where the line's own limit is judged elsewhere."""
        decimals = self.plan.decimals if places is None else places
        return sum_units(terms, MAX_TOTAL, decimals)[0] if terms else np.zeros(len(self.sales), np.int64)

    def money(self, role: str) -> Int64Array:
        """The size of each order's amount in this role, or 0."""
        if role not in self.sales.numbers:
            return np.zeros(len(self.sales.start) - 1, np.int64)
        term = Product(self.scale, [self.sales.numbers[role]])
        units, huge = sum_units([term], MAX_TOTAL, self.plan.decimals)
        units[list(huge)] = MAX_TOTAL
        return np.asarray(np.abs(units))


def _without_cost(sales: Sales, plan: Plan, lines: BoolArray) -> Rejections:
    """The faults of these lines, from which no cost has come off."""
    if not lines.any() or (plan.cost_is_optional and "cost" not in sales.numbers):
        return {}
    has_cost = sales.has("cost")
    if plan.cost_is_optional:
        lines = lines & sales.of_lines(sales.total(has_cost) > 0)
    remedy = f"Fill it in, or give `{typed({f'cost_{plan.source}': ''})}` to rank by takings"
    blank = Rejection(
        Reason.NO_PRICE, f"{plan.name('cost')} is blank, and an unknown cost is not 0. {remedy}"
    )
    return rejecting(lines, blank) | rejecting(lines & has_cost, UNPRICED)  # which lack their quantity


def _shares(sales: Sales, role: str, form: str | None) -> list[tuple[Decimal, Numbers]]:
    """The values of a discount that are shares, each with what makes it a share of 1."""
    factors = {f"{role}%": _HUNDREDTH, role: {"share": _ONE, "percent": _HUNDREDTH}.get(form or "")}
    return [(by, sales.numbers[name]) for name, by in factors.items() if by and name in sales.numbers]


def _judge_discounts(sales: Sales, plan: Plan, role: str) -> Rejections:
    name, form, bad = plan.name(role), getattr(plan, f"{role}_as"), dict(sales.faults.get(role, {}))
    for by, share in _shares(sales, role, form):
        sizes = np.abs(share.floats) * float(by)
        for at in positions(sizes > 1 + 1e-9):
            detail = f"{name} takes off {sizes[at]:.0%} of the price; see {option('discount_as')}"
            bad[at] = Rejection(Reason.BAD_NUMBER, detail)
    return bad


def _weights(sales: Sales, value: Int64Array) -> tuple[Int64Array, Int64Array]:
    """What each line bears of its order's amounts, and its sign: an order of returns gives back less."""
    sign = sales.of_lines(np.where(sales.total(value > 0) > 0, 1, -1))
    return np.maximum(value * sign, 0), sign


def _spread(sales: Sales, amount: Int64Array, weight: Int64Array) -> Int64Array:
    """Each order's amount, or its whole weight if that is less, in parts that add up exactly."""
    running, whole = starts(weight), sales.total(weight)
    if not (amount := np.clip(amount, 0, whole)).any():
        return np.zeros(len(weight), np.int64)
    reached = running[1:] - sales.of_lines(running[sales.start[:-1]])
    taken = _scaled(sales.of_lines(amount), reached, sales.of_lines(np.maximum(whole, 1)))
    return np.asarray(np.diff(taken + sales.of_lines(starts(amount)[:-1]), prepend=0))


def _scaled(amount: Int64Array, part: Int64Array, whole: Int64Array) -> Any:
    """amount x part // whole, although the product may pass 64 bits."""
    if whole.max() > 2**55:
        return (amount.astype(object) * part // whole).astype(np.int64)
    guess = (amount * (part / whole)).astype(np.int64)
    return guess + (amount * part - guess * whole) // whole  # the products wrap, but their difference fits


def _order_discounts(terms: _Terms, void: BoolArray) -> Int64Array:
    """Each line's part of what the lines' own discounts leave of the order's. A void line bears none."""
    sales, plan = terms.sales, terms.plan
    given = [sales.numbers[role].floats for role in sales.numbers if role.startswith("order_discount")]
    if "subtotal" not in sales.numbers and not any((np.abs(floats) > 0).any() for floats in given):
        return np.zeros(len(sales), np.int64)
    value = terms.units(terms.gross + terms.discounts) * ~void
    weight, sign = _weights(sales, value)
    rest = terms.money("order_discount") * (plan.order_discount_as not in SHARES)
    if not plan.discounts_add_up:
        rest -= sales.total(np.abs(terms.units(terms.discounts)) * ~void)
    whole = sales.total(weight)
    for by, share in _shares(sales, "order_discount", plan.order_discount_as):
        part = terms.units([Product(by, [share, Numbers(whole.astype(np.float64), whole.__getitem__)])], 0)
        rest = np.where(part != 0, np.abs(part), rest)
    if subtotal := sales.numbers.get("subtotal"):
        worth = sales.total(value)
        holds = (subtotal.floats >= 0) & (sales.total(void) == 0) & (worth > 0)
        rest = np.where(holds, worth - terms.money("subtotal"), rest)
    return sign * _spread(sales, rest, weight)


def _order_taxes(terms: _Terms, void: BoolArray, discounts: Int64Array) -> Int64Array:
    """Each line's part of the tax that its order includes, of which the shipping may bear some."""
    sales = terms.sales
    paid = terms.units(terms.net + terms.gross + terms.discounts) - discounts
    weight, sign = _weights(sales, paid * ~void)
    tax, goods = terms.money("order_tax"), sales.total(weight)
    if "shipping" in sales.numbers:
        tax = _scaled(tax, goods, np.maximum(goods + terms.money("shipping"), 1))
    return sign * _spread(sales, tax, weight)


def takings(sales: Sales, plan: Plan) -> Takings:
    """For inference, which holds them against the totals that a table states."""
    terms = _Terms(sales, plan)
    gross = terms.units(terms.gross)
    discounted = terms.units(terms.gross + terms.discounts) if terms.discounts else gross
    return Takings(gross, discounted, discounted - _order_discounts(terms, np.zeros(len(sales), np.bool_)))


def earn(sales: Sales, plan: Plan, void: BoolArray) -> LineEarnings:
    """What each line earns, by the first rule that fits it, and for the units that are left of it.

    1. With `count`, its quantity or 1.   2. Its profit.   3. Quantity x the catalog's profit.
    4. Its net amount; else its total, or quantity x price, less discounts. Tax and cost come off these.
    """
    earnings = _counts(sales, plan) if plan.pricing.count else _amounts(sales, plan, void)
    if units := _units_left(sales):
        left, sold = units
        changed = (np.abs(left.floats * sold.floats) > 0) & (np.abs(left.floats) != np.abs(sold.floats))
        for line in positions(changed):
            part = Fraction(left.decimal(line)) / Fraction(sold.decimal(line))
            amount = round(int(earnings.units[line]) * part)
            if abs(part) > 1 and abs(amount) > limit_in_units(plan.pricing.max_amount, plan.decimals):
                detail = f"after its edit, the line earns more than {option('max_amount')}"
                earnings.rejections[line], amount = Rejection(Reason.OVER_MAX_AMOUNT, detail), 0
            earnings.units[line] = amount
    earnings.rejections.update(sales.faults.get("returned", {}))
    return earnings


def units_sold(sales: Sales, plan: Plan) -> Int64Array:
    """What each line would earn under `count`, with `DECIMALS` places."""
    plan = replace(plan, pricing=replace(plan.pricing, count=True, profits=None), decimals=DECIMALS)
    return earn(sales, plan, np.zeros(len(sales), np.bool_)).units


def _counts(sales: Sales, plan: Plan) -> LineEarnings:
    quantity = _quantities(sales)
    units, rejections = sum_units([Product(_ONE, [quantity])], plan.pricing.max_amount, plan.decimals)
    rejections |= sales.faults.get("kept", {}) | sales.faults.get("quantity", {})
    return LineEarnings(units, rejections, {})


def _amounts(sales: Sales, plan: Plan, void: BoolArray) -> LineEarnings:
    terms, units, rejections = _Terms(sales, plan), np.zeros(len(sales), np.int64), Rejections()
    if every := terms.final + terms.net + terms.gross + terms.discounts + terms.deductions:
        units, rejections = sum_units(every, plan.pricing.max_amount, plan.decimals)
    if sales.numbers.keys() & {"order_discount", "order_discount%", "subtotal", "order_tax"}:
        units -= (discounts := _order_discounts(terms, void))
        if "order_tax" in sales.numbers:
            units -= _order_taxes(terms, void, discounts)
    return LineEarnings(units, rejections | terms.rejections | _bad_lines(terms), _bad_orders(terms))


def _bad_lines(terms: _Terms) -> Rejections:
    """A value is judged only on the lines whose rule needs it. Of several, the last here is named."""
    sales, bad = terms.sales, Rejections()
    faults = {**sales.faults, "discount": _judge_discounts(sales, terms.plan, "discount")}
    if not any(faults.values()):
        return bad
    by_takings = "catalog_profit" not in sales.numbers or "catalog_cost" in sales.numbers
    needed = {
        **dict.fromkeys(["tax", "cost"], terms.costly & by_takings),
        **dict.fromkeys(["discount", "price"], terms.discountable & by_takings),
        **dict.fromkeys(["kept", "quantity"], terms.by_quantity),
        **dict.fromkeys(["total", "net", "profit"], np.ones(len(sales), np.bool_)),
    }
    for role, lines in needed.items():
        bad |= {line: why for line, why in faults.get(role, {}).items() if lines[line]}
    return bad


def _bad_orders(terms: _Terms) -> Rejections:
    sales, start = terms.sales, terms.sales.start
    bad = _judge_discounts(sales, terms.plan, "order_discount")
    needed = {row: why for row, why in bad.items() if terms.discountable[start[row] : start[row + 1]].any()}
    return needed | sales.faults.get("order_tax", {})
