"""Many streams, on a real broker."""

import json
from datetime import timedelta
from decimal import Decimal
from random import Random

from miner import Query
from tests.oracle import answer
from tests.shop import triples, whole_sets
from tests.worker.running import ask, headers
from worker.kafka.clients import Clients
from worker.kafka.replays import replay

TEA = {"items": {"tea": 1}}


CONFIG = """
top-k = 15
min-size = 2

[views.days]
window = "3d"

[views.last]
window = "40"

[views.chain]
window = "5d"
total = true
"""


def test_the_views_of_a_keyed_worker_that_is_killed_midway_agree_with_mine(shop, iihum, tmp_path):
    random, stores = Random(5), ["north", "south", "east", "süd"]
    orders = [
        {
            "id": number,
            "store": random.choice(stores[: 4 if number < 1000 else 3]),
            "time": 1_600_000_000 + number * 900 - random.randrange(20_000),
            "items": {
                i: random.randint(-50, 400) / 100 for i in random.sample("abcdefgh", random.randint(1, 5))
            },
        }
        for number in range(1200)
    ]
    config, path = tmp_path / "iihum.toml", tmp_path / "orders.jsonl"
    config.write_text(CONFIG)
    path.write_text("\n".join(map(json.dumps, orders)))
    shop.create(partitions=3)
    shop.send_keyed((order["store"], order) for order in orders[:700])
    worker = shop.worker("--keyed", "--session-timeout", "2", "--batch-size", "20", "--config", config)
    worker.wait_for(lambda: worker.metric("iihum_messages_total") == 700, "the first part")
    shop.send_keyed((order["store"], order) for order in orders[700:])
    worker.kill()
    shop.worker("--keyed", "--drain", "--config", config).finish()

    for view, streams in [("days", stores), ("last", stores), ("chain", ["total"])]:
        options = "--config", str(config), "--view", view, "--stream-field", "store", "--format", "jsonl"
        mined = [
            json.loads(line, parse_float=Decimal)
            for line in iihum("mine", str(path), *options).out.splitlines()
        ]
        published = whole_sets(shop.read(f"{shop.output}.{view}"))
        assert len(mined) == 15 * len(streams)
        for stream in streams:
            sets = [whole for whole in published if whole["stream"] == stream]
            assert triples(sets[-1]["patterns"]) == triples(
                p for p in mined if p.get("stream", "total") == stream
            )
            assert [whole["version"] for whole in sets] == list(range(1, len(sets) + 1))
        assert len({whole["epoch"] for whole in published}) == 1


def test_two_workers_spread_one_stream_and_one_of_them_can_finish_it(shop, work):
    random = Random(2)
    baskets = [{item: random.randint(-2, 9) for item in random.sample("abcdefg", 3)} for _ in range(600)]
    orders = [(str(number), {"id": number, "items": items}) for number, items in enumerate(baskets)]
    given = {"spread": True, "top_k": 10, "session_timeout": 2}
    shop.create(partitions=4)
    shop.send_keyed(orders[:400])
    workers = [work.start(**given) for _ in range(2)]
    for worker in workers:
        worker.wait_until_leading(2)
    assert triples(shop.wait_for_set(400)["patterns"]) == answer(baskets[:400], Query(top_k=10))
    [asked] = ask(work.connection, work.topics, query := Query(top_k=3, include=["a"]))
    assert (triples(asked["patterns"]), asked["offsets"]) == (answer(baskets[:400], query), shop.ends())
    for worker in workers:
        worker.stop()
    shop.send_keyed(orders[390:])
    work.drain(**given)
    whole = work.latest()["default"]
    assert (triples(whole["patterns"]), whole["offsets"]) == (answer(baskets, Query(top_k=10)), shop.ends())


def test_a_thousand_streams_from_a_field_survive_a_restart(shop, work):
    def basket(number):
        return {"a": number, f"b{number % 3}": 1}

    shop.create(partitions=2)
    for numbers in (range(1500), range(1500, 2100)):
        shop.send({"store": {"id": number % 1000}, "items": basket(number)} for number in numbers)
        work.drain(stream_field="store.id", top_k=2)
    latest = work.latest()
    assert len(latest) == 1000
    for store, whole in latest.items():
        expected = answer([basket(number) for number in range(int(store), 2100, 1000)], Query(top_k=2))
        assert triples(whole["patterns"]) == expected


def test_order_ids_as_keys_meet_a_warning_and_the_stream_limit(shop, work, caplog):
    shop.create()
    shop.send([TEA])
    shop.send_keyed((f"order-{number}", TEA) for number in [*range(1050), 0])
    worker = work.drain(keyed=True, max_streams=1000)
    assert "use --stream-field" in caplog.text
    reasons = [headers(message)["reason"] for message in shop.read(shop.rejected)]
    assert reasons == ["bad_stream"] + ["too_many_streams"] * 50
    assert worker.metric("transactions_total") == 1001


def test_a_key_in_two_partitions_keeps_one_stream_and_replay_mends_it(shop, work):
    shop.create(partitions=2)
    shop.send([TEA] * 2, key="north", partition=1)
    work.drain(keyed=True)
    shop.send([TEA], key="north", partition=0)
    worker = work.start(keyed=True).wait_until_published(1)
    assert [headers(message)["reason"] for message in shop.read(shop.rejected)] == ["split_stream"]
    assert replay(Clients(work.connection), work.topics) == {"sent": 1}
    worker.wait_until_published(2)
    assert shop.wait_for_set(3, "north")["transactions"] == 3


def test_a_window_deletes_old_chunks_and_shortening_it_needs_consent(shop, work):
    def live_chunks():
        last = {message.key(): message.value() for message in shop.read(shop.changelog)}
        return sum(key.startswith(b"log/") and value is not None for key, value in last.items())

    shop.create()
    worker = work.start(window=timedelta(days=3))
    for day in range(8):
        shop.send([{"transactions": [TEA] * 1100}], timestamp=1_600_000_000_000 + day * 86_400_000)
        worker.wait_until_published(day + 1)
    shop.send([TEA], timestamp=1_600_000_000_000)
    assert worker.wait_until_published(9).stop().metric("late_total") == 1
    assert live_chunks() == 4  # three days, and the late order
    assert "--shorten-window" in shop.iihum("run", "--window", "1d", "--metrics-port", "-1", status=1).log
    work.drain(window=timedelta(days=1), shorten_window=True)
    assert (live_chunks(), work.latest()["default"]["transactions"]) == (1, 1100)
