import json
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from miner.formats.layout import Pricing
from miner.formats.rules.earnings import Sales, earn
from miner.formats.rules.plan import Plan
from miner.formats.values.numbers import read_numbers
from tests.formats.decoding import decode, decoder


def line_units(price, quantity=None, cost=None, *, pricing, decimals):
    numbers = {"price": price, "quantity": quantity, "cost": cost}
    sales = Sales(np.array([0, len(price.floats)]), {role: given for role, given in numbers.items() if given})
    return earn(sales, Plan("field", (), {}, pricing, decimals), np.zeros(len(sales), np.bool_))[:2]


def some_number(rng):
    """Often with a last digit of 5, so that many amounts lie on a rounding tie or next to one."""
    digits = rng.randrange(10 ** rng.randint(1, 7)) * 10 + rng.choice([5, 5, 0, rng.randrange(10)])
    number = Decimal(digits * rng.choice([1, 1, 1, -1])).scaleb(-rng.randint(1, 8))
    nudged = str(number + Decimal(rng.choice([-1, 1])).scaleb(-rng.randint(12, 20)))
    return rng.choice([float(number), float(number), str(number), nudged, float(nudged), rng.randint(0, 9)])


@pytest.mark.parametrize(("decimals", "scale"), [(0, "1"), (2, "1"), (2, "0.01"), (6, "1"), (12, "0.3")])
def test_amounts_equal_exact_arithmetic(decimals, scale):
    rng = random.Random(decimals)
    quantities = [1, 1, 3, 0.5, "0.125", -2, 1.1]
    given = [
        {"item": "a", "quantity": rng.choice(quantities), "price": some_number(rng)}
        | ({"cost": some_number(rng)} if rng.random() < 0.3 else {})
        for _ in range(3_000)
    ]
    expected = {}
    for index, line in enumerate(given):
        quantity, price, cost = (Fraction(str(line.get(key, 0))) for key in ("quantity", "price", "cost"))
        units = round(quantity * (price - cost) * Fraction(scale) * 10**decimals)
        if abs(units) <= 10 ** (6 + decimals):
            expected[index] = units
    orders = [{"items": [line]} for line in given]
    settings = {"decimals": decimals, "amount_scale": scale, "max_amount": 10**6}
    for decoded in (decode(*orders, **settings), decoder(**settings).decode_objects(orders)):
        assert (
            dict(zip(decoded.origin.tolist(), decoded.batch.rows.utility.tolist(), strict=True)) == expected
        )
        assert {found.reason for found in decoded.rejects} <= {"over_max_amount"}


def test_every_half_cent_rounds_to_even():
    halves = [f"{n // 100}.{n % 100:02}5" for n in range(5_000)]
    items = ",".join(f'"{n}":{text}' for n, text in enumerate(halves))
    assert decode(f'{{"items":{{{items}}}}}', decimals=2).batch.rows.utility.tolist() == [
        n + n % 2 for n in range(5_000)
    ]


def test_a_json_number_means_its_shortest_spelling_and_text_means_every_digit():
    long = "0.50000000000000001"
    decoded = decode(f'{{"items": {{"a": {long}, "b": {json.dumps(long)}}}}}', decimals=0)
    assert decoded.batch.rows.utility.tolist() == [0, 1]


@pytest.mark.parametrize("usual", [1, 2.5, "2.5"])
def test_one_fault_in_a_long_column(usual):
    values = [usual] * 1_000
    values[300], values[700] = True, False
    numbers, faults = read_numbers(values, "price")
    assert sorted(faults) == [300, 700]
    assert (numbers.floats == float(usual)).sum() == 998


def test_numbers_of_absurd_length_are_refused_or_exact():
    prices, _ = read_numbers(["0.5" + "0" * 10**6 + "1", "0.5", "0.5" + "0" * 10**6], "price")
    costs, _ = read_numbers([None, "1e-999999999999999999999999", None], "cost")
    units, faults = line_units(prices, None, costs, pricing=Pricing(), decimals=0)
    assert (units.tolist(), sorted(faults)) == ([0, 0, 0], [0, 1])


def test_an_amount_past_64_bits_names_the_remedy():
    _, faults = line_units(read_numbers([1e8], "price")[0], pricing=Pricing(), decimals=12)
    assert "--decimals" in faults[0].detail
