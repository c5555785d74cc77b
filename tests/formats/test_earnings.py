"""What lines earn, against the same rules in fractions."""

import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from miner.formats.layout import Pricing
from miner.formats.values.earnings import UNKNOWN_COST, UNPRICED, Amounts, OrderDiscounts, net_units
from miner.formats.values.numbers import read_numbers


def numbers(values):
    return read_numbers(values, "it")[0]


def earned(pricing=None, orders=None, decimals=2, **columns):
    amounts = Amounts(**{name: numbers(values) for name, values in columns.items()})
    count = len(next(iter(columns.values())))
    units, rejections = net_units(amounts, count, pricing or Pricing(), decimals, orders)
    return [rejections.get(line, unit) for line, unit in enumerate(units.tolist())]


def test_a_discount_of_either_sign_draws_a_sale_or_a_return_towards_zero():
    assert earned(price=[5] * 4, quantity=[2, 2, -2, -2], discount=[1, -1, 1, -1]) == [900, 900, -900, -900]
    assert earned(price=[5, 5], quantity=[2, -2], share=[0.25, 0.25], cost=[1, 1]) == [550, -550]


def test_a_net_total_or_a_profit_is_not_discounted_again():
    orders = OrderDiscounts(np.zeros(3, np.int64), numbers([9]))
    columns = {"utility": [4, None, None], "net": [9, 9, None], "catalog_profit": [None, None, 2]}
    assert earned(orders=orders, **columns, discount=[1] * 3, catalog_cost=[3] * 3) == [400, 600, 200]


def test_an_unknown_cost_is_never_zero():
    lines = {"price": [5, 5, 5, None], "cost": [1, None, None, None], "catalog_cost": [2, 2, None, 2]}
    assert earned(**lines) == [400, 300, UNKNOWN_COST, UNPRICED]
    assert earned(quantity=[2, 2, None], catalog_profit=[3, None, 3]) == [600, UNKNOWN_COST, UNPRICED]
    assert earned(net=[5], quantity=[None], catalog_cost=[2]) == [UNPRICED]


def test_count_gross_and_what_is_kept():
    assert earned(Pricing(count=True), quantity=[3, None]) == [300, 100]
    assert earned(price=[5], quantity=[3], discount=[3], kept=[1]) == [400]
    assert earned(Pricing(gross=True), price=[5], quantity=[3], discount=[3], kept=[1]) == [1500]


@pytest.mark.parametrize(("largest", "decimals"), [(10**3, 2), (10**8, 6), (10**10, 9)])
def test_an_orders_discount_is_spread_by_value_and_adds_up_exactly(largest, decimals):
    rng = random.Random(largest)
    order = [rng.randrange(60) for _ in range(300)]
    price = [Decimal(rng.randrange(1, largest)) / 100 for _ in order]
    own = [rng.choice([0, cost // 4]) for cost in price]
    off = [Decimal(rng.randrange(2 * largest)) / 100 for _ in range(60)]
    orders = OrderDiscounts(np.array(order), numbers(off))
    units = earned(orders=orders, decimals=decimals, price=price, discount=own)
    for number in set(order):
        lines = [line for line, owner in enumerate(order) if owner == number]
        values = [int((price[line] - own[line]) * 10**decimals) for line in lines]
        rest = min(max(int((off[number] - sum(own[line] for line in lines)) * 10**decimals), 0), sum(values))
        assert sum(units[line] for line in lines) == sum(values) - rest
        for line, value in zip(lines, values, strict=True):
            assert abs(value - units[line] - Fraction(rest * value, sum(values))) < 1


def test_a_quantity_just_past_its_limit_is_refused():
    assert list(read_numbers([10**30, 10**30 + 1, str(-(10**30) - 1)], "quantity")[1]) == [1, 2]
