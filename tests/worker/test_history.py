"""`--history` and `--catalog-topic`, on a real broker."""

import json
from base64 import b64encode
from random import Random

import pytest

from miner import Query
from miner.common.times import spell_time
from miner.errors import BadInput
from tests.formats.registry import body, prefix, record, stand_in
from tests.oracle import answer
from tests.shop import triples
from worker.errors import Failure
from worker.kafka.writer import Writer

START, TOP = 1_600_000_000_000, {"top_k": 12}


def orders(count):
    rng = Random(4)
    return [{item: rng.randint(1, 9) for item in rng.sample("abcdefg", 3)} for _ in range(count)]


def store(number):
    return f"store-{number % 5}"


def export(path, baskets, first=0):
    lines = [
        f"o{n},{item},{amount},{spell_time(START + 1000 * n)},{store(n)}\n"
        for n, basket in enumerate(baskets, first)
        for item, amount in basket.items()
    ]
    path.write_text("order_id,item,amount,time,store\n" + "".join(lines))
    return str(path)


def live(baskets, first, has_ids=True):
    numbered = enumerate(baskets[first:], first)
    return [
        {"items": basket, "time": START + 1000 * n} | ({"id": f"o{n}"} if has_ids else {})
        for n, basket in numbered
    ]


@pytest.mark.parametrize("has_ids", [True, False])
def test_history_comes_first_and_an_overlap_counts_once(shop, work, iihum, tmp_path, has_ids):
    baskets = orders(300)
    history = export(tmp_path / "a.csv", baskets[:100]), export(tmp_path / "b.csv", baskets[100:200], 100)
    shop.create(partitions=2)
    shop.send(live(baskets, 150, has_ids))
    work.drain(history=history, **TOP)
    (tmp_path / "a.csv").unlink()  # it is counted once, and not needed again
    work.drain(history=history, **TOP)
    last = work.latest()["default"]
    assert (last["transactions"], triples(last["patterns"])) == (300, answer(baskets, Query(**TOP)))
    assert shop.read(shop.rejected) == []
    assert ("may have them too: 50 orders" in iihum("status").out) != has_ids


def test_each_shard_takes_the_history_of_its_own_keys(shop, work, tmp_path):
    baskets = orders(100)
    shop.create(partitions=3)
    shop.send_keyed((store(n), order) for n, order in enumerate(live(baskets, 60)[:2], 60))
    given = {"history": (export(tmp_path / "a.csv", baskets[:80]),), "keyed": True, "stream_column": "store"}
    worker = work.start(**given, **TOP).wait_until_published(2)
    shop.send_keyed((store(n), order) for n, order in enumerate(live(baskets, 62), 62))
    worker.wait_until_published(40)
    for n in range(5):
        assert triples(work.latest()[store(n)]["patterns"]) == answer(baskets[n::5], Query(**TOP))


def test_spread_history_goes_to_the_shard_that_the_topic_brings_its_order_to(shop, work, tmp_path):
    baskets = orders(100)
    shop.create(partitions=3)
    shop.send_keyed((order["id"], order) for order in live(baskets, 60))
    worker = work.drain(history=(export(tmp_path / "a.csv", baskets[:80]),), spread=True, **TOP)
    assert worker.metric("duplicates_total") == 20
    assert triples(work.latest()["default"]["patterns"]) == answer(baskets, Query(**TOP))


def test_a_kill_midway_through_the_history_loses_and_repeats_nothing(
    shop, work, tmp_path, monkeypatch, iihum
):
    def commit(writer, outgoing, *rest):
        outgoing = list(outgoing)
        states = [json.loads(one.value[12:]) for one in outgoing if one.key == b"state"]
        if states and states[0]["progress"]["history"]["rows"] > 120:
            raise SystemError("killed")  # nothing after it runs but the closing of clients
        return real(writer, outgoing, *rest)

    baskets, real = orders(200), Writer.commit
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps({"items": one}) + "\n" for one in baskets))
    shop.create()
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "commit", commit)
        with pytest.raises(SystemError):
            work.drain(history=(str(path),), history_rows=50, commit_bytes=1, **TOP)
    assert "counting its history: 100 orders" in iihum("status").out
    with pytest.raises(Failure, match="100 orders into its --history"):
        work.drain(**TOP)
    assert work.drain(history=(str(path),), **TOP).metric("transactions_total") == 100
    assert triples(work.latest()["default"]["patterns"]) == answer(baskets, Query(**TOP))


def test_history_cannot_follow_the_topic(shop, work, tmp_path):
    shop.create()
    shop.send(live(orders(1), 0))
    work.drain()
    with pytest.raises(Failure, match="--history must come first"):
        work.drain(history=(export(tmp_path / "a.csv", orders(1)),))


def test_the_catalog_is_read_before_any_order_and_then_followed(shop, work):
    def sell(item):
        shop.send([{"items": [{"item": item, "quantity": 2, "price": 10}]}])

    def earned():
        return {
            one["items"][0]: (one["utility"], one.get("labels"))
            for one in work.latest()["default"]["patterns"]
        }

    shop.create()
    shop.create(catalog := f"{shop.group}-catalog", 2, {"cleanup.policy": "compact"})
    sell("tea")
    worker = work.start(catalog_topic=catalog, top_k=5, metrics_top_patterns=1)
    worker.wait_for(lambda: worker.metric("paused", cause="catalog"), "the wait for a first item")
    worker.stop()
    others = [(f"item-{n}", {"cost": 1}) for n in range(3000)]
    shop.send_keyed(
        [("tea", {"cost": 9}), *others, ("tea", {"cost": 4, "label": "Green"}), ("jam", b"{")], catalog
    )
    worker = work.start(catalog_topic=catalog, top_k=5, metrics_top_patterns=1).wait_until_published(1)
    assert earned() == {"tea": (12, ["Green"])}
    assert worker.metric("catalog_entries_total", outcome="bad") == 1
    named = {"view": "", "stream": "default", "items": "tea", "labels": "Green"}
    worker.wait_for(lambda: worker.metric("top_pattern_utility", **named) == 12, "the label in the metric")

    sell("jam")
    worker.wait_for(lambda: worker.metric("waiting_orders") == 1, "the order to wait")
    shop.send_keyed([("tea", {"cost": 8, "label": "Green"})], catalog)
    worker.wait_for(lambda: worker.metric("catalog_entries_total", outcome="read") == 3003, "the new cost")
    shop.send_keyed([("jam", {"cost": 3})], catalog)
    worker.wait_for(lambda: worker.metric("transactions_total") == 2, "the order to count")
    sell("tea")
    worker.wait_for(
        lambda: worker.metric("transactions_total") == 3 and not worker.metric("unpublished_seconds"),
        "the set",
    )
    assert earned() == {"tea": (16, ["Green"]), "jam": (14, ["jam"])}


def priced_in(path, currency, order):
    path.write_text(f"order_id,item,quantity,price,currency\n{order},tea,1,20,{currency}\n")
    return str(path)


@pytest.mark.parametrize("as_history", [True, False])
def test_a_files_currency_is_never_added_to_another(shop, work, iihum, tmp_path, as_history):
    dollars, yen = priced_in(tmp_path / "a.csv", "USD", 1), priced_in(tmp_path / "b.csv", "JPY", 2)
    shop.create()
    for path in [yen] if as_history else [dollars, yen]:
        iihum("produce", path)
    work.drain(history=(dollars,) * as_history, **TOP)
    assert work.latest()["default"]["total_utility"] == 20
    assert [dict(message.headers())["reason"] for message in shop.read(shop.rejected)] == [b"other_currency"]


def test_a_history_that_stopped_before_its_first_order_takes_other_options(shop, work, tmp_path):
    (path := tmp_path / "a.csv").write_text("order_id,item,quantity,zzz\n1,tea,2,3\n")
    shop.create()
    with pytest.raises(BadInput):
        work.drain(history=(str(path),), **TOP)
    work.drain(history=(str(path),), price_column="zzz", **TOP)
    assert work.latest()["default"]["total_utility"] == 6


def test_a_history_of_avro_stops_while_the_registry_is_down_and_loses_nothing(shop, work, iihum, tmp_path):
    schema = record("Order", items={"type": "map", "values": "double"})
    value = b64encode(prefix(1) + body(schema, {"items": {"tea": 2}})).decode()
    (path := tmp_path / "topic.jsonl").write_text(json.dumps({"key": None, "value": value}))
    shop.create()
    with stand_in({"/schemas/ids/1": {"schema": json.dumps(schema)}}) as registry:
        given = {"history": (str(path),), "schema_registry": registry.url, **TOP}
        registry.trouble["/schemas/ids/1"] = 500, {}
        assert "HTTP status 500" in iihum("mine", str(path), "--schema-registry", registry.url, status=1).err
        with pytest.raises(Failure, match="HTTP status 500"):
            work.drain(**given)
        registry.trouble.clear()
        work.drain(**given)
    assert work.latest()["default"]["total_utility"] == 2
