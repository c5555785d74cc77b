"""What a line earns: the one rule for tables and messages."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.amounts import MAX_TOTAL, to_decimal
from miner.errors import Reason
from miner.formats.layout import Pricing
from miner.formats.rejection import Rejection, Rejections
from miner.formats.values.numbers import Numbers, Product, sum_units
from miner.native.arrays import BoolArray, Int64Array

# Callers know these by identity, and put the item's name and their own advice in their place.
UNPRICED = Rejection(Reason.NO_PRICE, "the line has no amount")
UNKNOWN_COST = Rejection(Reason.NOT_IN_CATALOG, "the catalog has no cost or profit for the item")

_LOT = 2**15  # lines priced at once, so that the working arrays stay in the cache
_ONE = Decimal(1)


class Amounts(NamedTuple):
    """What lines say about money. None is a column that no line has, and NaN a value that one lacks."""

    utility: Numbers | None = None  # what the line earns; nothing comes off
    net: Numbers | None = None  # its takings after all discounts; only costs come off
    gross: Numbers | None = None  # its takings before discounts
    price: Numbers | None = None
    quantity: Numbers | None = None  # None means one unit on each line
    cost: Numbers | None = None  # of one unit
    discount: Numbers | None = None  # money off the whole line, of either sign
    share: Numbers | None = None  # or the share that comes off: 0.25
    kept: Numbers | None = None  # the quantity that edits and refunds have left
    catalog_cost: Numbers | None = None  # of one unit; `amount_scale` leaves the catalog as it is
    catalog_profit: Numbers | None = None


class OrderDiscounts(NamedTuple):
    order: NDArray[np.integer]  # each line's order, or -1 for a line that is left out
    money: Numbers | None = None  # for each order, of either sign; it includes its lines' own discounts
    share: Numbers | None = None  # or a share of what the lines come to after their own


class _Rules(NamedTuple):
    """The terms of each line's amount."""

    takings: list[Product]  # that discounts apply to
    discounts: list[Product]
    rest: list[Product]
    rejections: Rejections


def net_units(
    amounts: Amounts, count: int, pricing: Pricing, decimals: int, orders: OrderDiscounts | None = None
) -> tuple[Int64Array, Rejections]:
    """What each of `count` lines earns, by the first rule that fits it.

    1. With `pricing.count`, its quantity or 1.   2. Its utility.   3. Quantity x the catalog's profit.
    4. Its takings (net; else gross, or quantity x price, less discounts) less quantity x cost.
    """
    if pricing.gross:
        amounts, orders = amounts._replace(discount=None, share=None, kept=None), None
    if orders and (pricing.count or not (orders.money or orders.share)):
        orders = None
    units = np.zeros(count, np.int64)
    rejections: Rejections = {}
    value, own = np.zeros((2, count if orders else 0), np.int64)
    for at in range(0, count, _LOT):
        lot = slice(at, at + _LOT)
        rules = _rules(Amounts(*(c and c.take(lot) for c in amounts)), min(_LOT, count - at), pricing)
        if terms := rules.takings + rules.discounts + rules.rest:
            units[lot], too_large = sum_units(terms, pricing.max_amount, decimals)
            rejections |= {at + line: rejection for line, rejection in too_large.items()}
        rejections |= {at + line: rejection for line, rejection in rules.rejections.items()}
        if orders and rules.takings:
            value[lot] = sum_units(rules.takings + rules.discounts, MAX_TOTAL, decimals)[0]
        if orders and rules.discounts:
            own[lot] = np.abs(sum_units(rules.discounts, MAX_TOTAL, decimals)[0])
    if orders:
        _take_order_discounts(units, value, own, orders, pricing, decimals)
    if amounts.kept and amounts.quantity:
        kept, ordered = amounts.kept, amounts.quantity
        for line in np.flatnonzero(np.abs(kept.floats) < np.abs(ordered.floats)).tolist():
            part = Fraction(round(kept.decimal(line) / ordered.decimal(line) * 10**24), 10**24)
            units[line] = round(int(units[line]) * part)
    return units, rejections


def _has(numbers: Numbers | None, count: int) -> BoolArray:
    return np.zeros(count, np.bool_) if numbers is None else ~np.isnan(numbers.floats)


def _rules(lines: Amounts, count: int, pricing: Pricing) -> _Rules:
    rules = _Rules([], [], [], {})
    scale, each = to_decimal(pricing.amount_scale, "amount_scale"), [lines.quantity] if lines.quantity else []
    if pricing.count:
        ones = Numbers(np.ones(count))
        rules.rest.append(Product(_ONE, [lines.quantity.otherwise(ones) if lines.quantity else ones]))
        return rules
    left = np.ones(count, np.bool_)
    counted = _has(lines.quantity, count) if lines.quantity else left.copy()

    def apply(to: list[Product], by: Decimal, first: Numbers | None, others: Sequence[Numbers] = ()) -> None:
        """Price by this rule the lines that are left and that it fits."""
        if first and (fits := left & _has(first, count) & (counted if others else True)).any():
            to.append(Product(by, [first.only(fits), *others]))
            left[fits] = False

    apply(rules.rest, scale, lines.utility)
    apply(rules.rest, _ONE, lines.catalog_profit, each)
    costly = left.copy()
    apply(rules.rest, scale, lines.net)
    apply(rules.takings, scale, lines.gross)
    apply(rules.takings, scale, lines.price, each)
    rules.discounts.extend(_discounts(lines, rules.takings, scale))
    rules.rejections.update(dict.fromkeys(np.flatnonzero(left).tolist(), UNPRICED))
    left[:] = costly & ~left
    apply(rules.rest, -scale, lines.cost, each)
    apply(rules.rest, -_ONE, lines.catalog_cost, each)
    if lines.catalog_cost or lines.catalog_profit:
        listed = _has(lines.catalog_cost, count) | _has(lines.catalog_profit, count)
        unknown = (left if lines.catalog_cost else costly) & ~listed
        rules.rejections.update(dict.fromkeys(np.flatnonzero(left).tolist(), UNPRICED))
        rules.rejections.update(dict.fromkeys(np.flatnonzero(unknown).tolist(), UNKNOWN_COST))
    return rules


def _discounts(lines: Amounts, takings: list[Product], scale: Decimal) -> list[Product]:
    """A discount draws takings towards zero, so that a return gives back what was paid."""
    terms = []
    for _, factors in takings if lines.discount or lines.share else ():
        sign = np.prod([np.sign(factor.floats) for factor in factors], axis=0)
        if money := lines.discount:
            terms.append(Product(-scale, [money, Numbers(sign * np.sign(money.floats))]))
        if share := lines.share:
            signs = Numbers(np.sign(share.floats)).only(~_has(lines.discount, len(sign)))
            terms.append(Product(-scale, [*factors, share, signs]))
    return terms


def _take_order_discounts(
    units: Int64Array,
    value: Int64Array,
    own: Int64Array,
    orders: OrderDiscounts,
    pricing: Pricing,
    decimals: int,
) -> None:
    """Spread what the lines' own discounts do not cover by value, so that the parts add up exactly."""
    given = [numbers for numbers in (orders.money, orders.share) if numbers]
    has_one = np.append(np.any([np.abs(numbers.floats) > 0 for numbers in given], axis=0), False)
    lines = np.flatnonzero(has_one[orders.order])
    if not len(lines):
        return
    lines = lines[np.argsort(orders.order[lines], kind="stable")]
    firsts = np.flatnonzero(np.diff(orders.order[lines], prepend=-1))
    numbers, sizes = orders.order[lines[firsts]], np.diff(firsts, append=len(lines))
    # An order that only returns goods gives back less, as a returned line does.
    sign = np.repeat(np.where(np.maximum.reduceat(value[lines], firsts) > 0, 1, -1), sizes)
    weight = np.maximum(value[lines] * sign, 0)
    whole, rest = np.add.reduceat(weight, firsts), np.zeros(len(firsts), np.int64)
    if orders.money:
        scale = to_decimal(pricing.amount_scale, "amount_scale")
        money, huge = sum_units([Product(scale, [orders.money.take(numbers)])], MAX_TOTAL, decimals)
        money[list(huge)] = MAX_TOTAL
        rest = np.abs(money) - np.add.reduceat(own[lines], firsts)
    if orders.share:
        wholes = Numbers(whole.astype(np.float64), whole.__getitem__)
        part = sum_units([Product(_ONE, [orders.share.take(numbers), wholes])], MAX_TOTAL, 0)[0]
        rest = np.where(part != 0, np.abs(part), rest)
    running = np.cumsum(weight)
    running -= np.repeat(running[firsts] - weight[firsts], sizes)
    rest, whole = np.repeat(np.clip(rest, 0, whole), sizes), np.repeat(np.maximum(whole, 1), sizes)
    taken = _scaled(rest, running, whole)
    parts = np.diff(taken, prepend=0)
    parts[firsts] = taken[firsts]
    units[lines] -= sign * parts


def _scaled(amount: Int64Array, part: Int64Array, whole: Int64Array) -> Any:
    """amount x part // whole, although the product may pass 64 bits."""
    if whole.max() > 2**55:
        return (amount.astype(object) * part // whole).astype(np.int64)
    guess = (amount * (part / whole)).astype(np.int64)
    return guess + (amount * part - guess * whole) // whole  # the products wrap, but their difference fits
