"""Customers decide which bundles are clear, whichever worker or shard counted their orders."""

from random import Random

import pytest

from miner import Query
from tests.baskets import message
from tests.oracle import Order, ranking
from tests.worker.running import validator
from tests.worker.shard import Led
from tests.worker.test_spread import SHARDS, Group, home


def shop():
    """Many buy tea with milk, three buy jam with bread, and one buys most of the oil with salt."""
    kinds = [
        *[(("tea", "milk"), f"shopper-{number % 12}") for number in range(30)],
        *[(("jam", "bread"), f"shopper-{number % 3}") for number in range(30)],
        *[(("oil", "salt"), f"shopper-{max(number, 17)}") for number in range(30)],
        *[(("x", "y"), None)] * 90,
    ]
    Random(1).shuffle(kinds)
    return [Order(dict.fromkeys(items, 2), customer) for items, customer in kinds]


def sent(orders):
    return [message(order, id=number) for number, order in enumerate(orders)]


def verdicts(whole, orders):
    """By each pattern's first item, once the set has been checked against enumeration."""
    validator("output").validate(whole)
    found = [
        (tuple(p["items"]), p["customers"], float(p["top_customer_share"]), p["failed_test"])
        for p in whole["patterns"]
    ]
    wanted = ranking(orders, Query())
    assert found == [(p[0], p[-3], pytest.approx(p[-2], abs=1e-4), p[-1]) for p in wanted]
    return {items[0]: failed_test for items, *_, failed_test in found}


def test_customers_outlast_a_restart_and_follow_a_correction():
    orders = shop()
    led = Led(Led().drain(*sent(orders)[:100])).drain(*sent(orders)[100:])
    wanted = {"milk": None, "x": None, "bread": "customers", "oil": "top_customer"}
    assert verdicts(led.latest()["default"], orders) == wanted
    assert not any(b"shopper" in (sent.value or b"") for commit in led.commits for sent in commit)
    for number, order in enumerate(orders):
        if "jam" in order:
            order.customer = f"guest-{number}"
            led.source.send(message(order, id=number, op="replace"))
    assert verdicts(led.drain().latest()["default"], orders) == wanted | {"bread": None}


def test_a_customer_who_buys_in_several_shards_counts_once():
    orders = shop()
    with Group(spread=True) as group:
        for number, order in enumerate(sent(orders)):
            group.send(home(number), number, order)
            if number == 120:
                group.drain()
                for shard in range(SHARDS):
                    group.take_over(shard)
        group.drain()
    found = verdicts(group.shards[0].latest()["default"], orders)
    assert found == {"milk": None, "x": None, "bread": "customers", "oil": "top_customer"}
