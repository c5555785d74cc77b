"""A catalog that changes under a running leader."""

from miner import Query
from miner.view import View
from tests.shop import triples
from tests.worker.changelog import compacted
from tests.worker.shard import Led
from worker.kafka.catalog_topic import expect_costs
from worker.shard import waiting

GIVEN = {"catalog_topic": "catalog", "top_k": 5, "max_size": 1}


def order(number, item, **more):
    return {"id": number, "items": [{"item": item, "quantity": 1, "price": 10}]} | more


def leading(after=None, costs=(("tea", 4),), **given):
    led = Led(after, **GIVEN | given)
    for item, cost in costs:
        led.catalog.set(item, {"cost": cost})
    return led


def earned(led, view=""):
    return {items[0]: utility for items, utility, _ in triples(led.latest(view)["default"]["patterns"])}


def test_an_order_waits_through_a_takeover_and_counts_once_when_its_item_comes():
    micro_batch = {"transactions": [order(1, "tea"), order(2, "jam"), order(3, "egg")]}
    led = leading().count(micro_batch, order(4, "tea"))
    assert (earned(led), led.rejected(), len(led.intake.waiting)) == ({"tea": 12}, [], 2)
    led = leading(led).count()
    led.catalog.set("jam", {"cost": 1})
    assert earned(led.count()) == {"tea": 12, "jam": 9}
    led = leading(led, [("tea", 4), ("jam", 2), ("egg", 3)]).count()
    assert earned(led) == {"tea": 12, "jam": 9, "egg": 7}
    assert not [key for key, _ in compacted(led.changelog()) if key.startswith(b"held/")]


def test_an_order_that_waited_keeps_its_place_behind_a_later_cancel_or_replace():
    led = leading().count(order(1, "jam"), order(2, "tea"), order(2, "jam", op="replace"))
    led.count(
        {"id": 1, "op": "cancel"},
        order(2, "tea", op="replace") | {"items": [{"item": "tea", "quantity": 2, "price": 10}]},
    )
    led.catalog.set("jam", {"cost": 1})
    assert earned(led.drain()) == {"tea": 12}


def test_only_so_much_waits_and_the_oldest_is_rejected_whole(monkeypatch):
    monkeypatch.setattr(waiting, "MOST_BYTES", 1500)
    led = leading().count(*(order(number, "jam") for number in range(5)))
    assert led.rejected() == [(0, "not_in_catalog"), (1, "not_in_catalog")]
    assert led.written(led.settings.topics.rejected)[0].value == led.source.messages[0].value()
    led.catalog.set("jam", {"cost": 1})
    assert earned(led.count()) == {"jam": 27}


def test_orders_wait_while_the_first_entries_have_no_cost_yet():
    led = leading(costs=[("tea", None)])
    expect_costs(led.catalog)  # as the catalog's topic does for an entry that names a cost
    result = led.count(order(1, "tea")).latest()["default"]
    assert (result["transactions"], result["waiting"]) == (0, 1)
    led.catalog.set("tea", {"cost": 4})
    assert earned(led.count()) == {"tea": 6}


def test_a_group_that_counts_revenue_goes_on_doing_so_until_it_is_reconfigured(caplog):
    led = leading(costs=[])
    led.catalog.set("tea", {"label": "Tea"})
    led = leading(led.count(order(1, "tea"))).count(order(2, "tea"))
    assert (earned(led), "has counted revenue" in caplog.text) == ({"tea": 20}, True)
    assert earned(leading(led, reconfigure=True).count(order(3, "tea"))) == {"tea": 26}


def test_a_group_that_counts_profit_never_counts_the_full_price():
    led = leading().count(order(1, "tea"))
    led = leading(led, costs=[]).count(order(2, "tea"))
    assert (earned(led), led.latest()["default"]["waiting"]) == ({"tea": 6}, 1)


def test_new_labels_and_levels_are_published_without_an_order():
    views = View(name="items", query=Query(top_k=1)), View(name="kinds", query=Query(top_k=1), level="kind")
    led = leading(views=views).count(order(1, "tea"))
    led.catalog.set("tea", {"cost": 4, "label": "Green tea", "kind": "drinks"})
    assert led.count().latest("items")["default"]["patterns"][0]["labels"] == ["Green tea"]
    assert earned(led, "kinds") == {"drinks": 6}


def test_of_a_micro_batch_that_waits_as_one_each_order_counts_once():
    led = leading().count({"transactions": [order(None, "jam"), order(None, "egg")] * 150})
    for item in ("jam", "other", "egg", "another"):
        led.catalog.set(item, {"cost": 9})
        led.count()
    assert (earned(led), led.rejected(), len(led.intake.waiting)) == ({"jam": 150, "egg": 150}, [], 0)
