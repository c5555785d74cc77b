"""Orders with stray times, out of turn or too large, on a real broker and across a restart."""

from datetime import timedelta

from tests.shop import triples
from tests.worker.running import headers

START, MINUTE, DAY = 1_600_000_000, 60, 86_400
TEA = {"items": {"tea": 1}}


def regular(count, first=0, day=0):
    return [TEA | {"id": n, "time": START + day * DAY + n * MINUTE} for n in range(first, first + count)]


def reasons(shop):
    return [headers(message)["reason"] for message in shop.read(shop.rejected)]


def test_a_mistyped_year_or_a_missing_time_empties_no_window(shop, work):
    shop.create()
    shop.send([TEA | {"time": None}, *regular(500), TEA | {"time": START + 365 * DAY}])
    work.drain(window=timedelta(days=30), top_k=1)
    shop.send(regular(500, first=500))
    worker = work.drain(window=timedelta(days=30), top_k=1)
    assert (work.latest()["default"]["transactions"], worker.metric("late_total")) == (1000, 0)


def test_one_order_with_a_time_does_not_shut_out_those_without(shop, work):
    shop.create()
    for offset, orders in enumerate([[TEA] * 1000, [TEA | {"time": START + 1}], [TEA] * 1000]):
        shop.send(orders, timestamp=(START + offset) * 1000)
    work.drain(window=timedelta(days=7), top_k=1)
    assert (work.latest()["default"]["transactions"], reasons(shop)) == (2001, [])


def test_an_orders_messages_give_one_result_in_whatever_order_they_come(shop, work):
    given = {"window": timedelta(days=2), "top_k": 9, "max_size": 1}
    shop.create(partitions=4)
    shop.send([*regular(100), *regular(100, first=100, day=5)], partition=0)
    shop.send([{"id": "overtaken", "op": "cancel"}], partition=1)
    assert work.drain(**given).metric("unmatched_cancels_total") == 1
    shop.send([{"id": "overtaken", "time": START + 5 * DAY, "items": {"cancelled": 1}}], partition=2)
    left, inside = (
        {"id": n, "op": "replace", "items": {item: 1}} for n, item in [(7, "left"), (107, "inside")]
    )
    shop.send([left, inside], partition=3)
    work.drain(**given)
    assert triples(work.latest()["default"]["patterns"]) == [(("tea",), 99, 99), (("inside",), 1, 1)]
    assert reasons(shop) == []


def test_an_order_that_does_not_fit_stops_no_stream(shop, work):
    huge = {"store": "a", "items": dict.fromkeys(map(str, range(4700)), 10**9)}
    shop.create()
    for orders in ([huge, huge, TEA | {"store": "b"}], [TEA | {"store": store} for store in "ab"]):
        shop.send(orders)
        work.drain(stream_field="store", top_k=1, max_size=1)
    assert reasons(shop) == ["overflow"]
    assert {store: whole["transactions"] for store, whole in work.latest().items()} == {"a": 2, "b": 2}
