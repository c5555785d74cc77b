"""What lines earn, against the same rules in fractions."""

import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from miner.formats.layout import Pricing
from miner.formats.rules.earnings import UNKNOWN_COST, UNPRICED, Sales, earn
from miner.formats.rules.plan import Plan
from miner.formats.values.numbers import read_numbers


def numbers(values):
    return read_numbers(values, "it")[0]


def earned(pricing=None, start=None, decimals=2, form="money", **columns):
    """The lines are one order, unless `start` says where each begins."""
    count = len(next(iter(columns.values())))
    sales = Sales(np.array(start or [0, count]), {role: numbers(values) for role, values in columns.items()})
    plan = Plan("field", (), {}, pricing or Pricing(), decimals, form, "money")
    units, rejections, _ = earn(sales, plan, np.zeros(count, np.bool_))
    return [rejections.get(line, unit) for line, unit in enumerate(units.tolist())]


def test_a_discount_or_tax_of_either_sign_draws_a_sale_or_a_return_towards_zero():
    for role in "discount", "tax":
        assert earned(price=[5] * 4, quantity=[2, 2, -2, -2], **{role: [1, -1, 1, -1]}) == [
            900,
            900,
            -900,
            -900,
        ]
    lines = {"price": [5, 5], "quantity": [2, -2], "discount": [0.25, 0.25], "cost": [1, 1]}
    assert earned(form="share", **lines) == [550, -550]
    assert earned(form="unit", **lines) == [750, -750]


def test_a_net_total_or_a_profit_is_not_discounted_again():
    columns = {"profit": [4, None, None], "net": [9, 9, None], "catalog_profit": [None, None, 2]}
    assert earned(**columns, order_discount=[9], discount=[1] * 3, catalog_cost=[3] * 3) == [400, 600, 200]


def test_an_orders_tax_is_spread_by_value_after_discounts_and_the_shipping_may_bear_some():
    lines = {"price": [14, 24], "discount": [2, 0]}
    assert earned(**lines, order_tax=[6]) == [1000, 2000]
    assert earned(**lines, order_tax=[7], shipping=[6]) == [1000, 2000]


def test_an_unknown_cost_is_never_zero():
    lines = {"price": [5, 5, 5, None], "cost": [1, None, None, None], "catalog_cost": [2, 2, None, 2]}
    assert earned(**lines) == [400, 300, UNKNOWN_COST, UNPRICED]
    assert earned(quantity=[2, 2, None], catalog_profit=[3, None, 3]) == [600, UNKNOWN_COST, UNPRICED]
    assert earned(net=[5], quantity=[None], catalog_cost=[2]) == [UNPRICED]


def test_counts_and_what_is_kept():
    assert earned(Pricing(count=True), quantity=[3, None]) == [300, 100]
    assert earned(price=[5], quantity=[3], discount=[3], kept=[1]) == [400]
    assert earned(price=[5], quantity=[3], discount=[3], returned=[1]) == [800]


@pytest.mark.parametrize(("largest", "decimals"), [(10**3, 2), (10**8, 6), (10**10, 9)])
def test_an_orders_discount_is_spread_by_value_and_adds_up_exactly(largest, decimals):
    rng = random.Random(largest)
    order = sorted([*range(60), *(rng.randrange(60) for _ in range(240))])
    price = [Decimal(rng.randrange(1, largest)) / 100 for _ in order]
    own = [rng.choice([0, cost // 4]) for cost in price]
    off = [Decimal(rng.randrange(2 * largest)) / 100 for _ in range(60)]
    start = [*map(order.index, range(60)), len(order)]
    units = earned(start=start, decimals=decimals, price=price, discount=own, order_discount=off)
    for number in set(order):
        lines = [line for line, owner in enumerate(order) if owner == number]
        values = [int((price[line] - own[line]) * 10**decimals) for line in lines]
        rest = min(max(int((off[number] - sum(own[line] for line in lines)) * 10**decimals), 0), sum(values))
        assert sum(units[line] for line in lines) == sum(values) - rest
        for line, value in zip(lines, values, strict=True):
            assert abs(value - units[line] - Fraction(rest * value, sum(values))) < 1


def test_a_quantity_just_past_its_limit_is_refused():
    assert list(read_numbers([10**30, 10**30 + 1, str(-(10**30) - 1)], "quantity")[1]) == [1, 2]
