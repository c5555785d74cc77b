"""`iihum serve` on a live group, on a real broker."""

import signal
from collections import Counter
from decimal import Decimal
from itertools import chain, repeat
from threading import Event, Thread

import pytest
from playwright.sync_api import expect

from miner import Miner, Query
from tests.broker import QUICK_RESTART, JarBroker, NoBroker
from tests.conftest import skip_without_broker
from tests.faults.workers import Workers
from tests.http.inside import served
from tests.http.served import FORMULA, SCRIPT, client_of, orders
from tests.processes import wait_for
from tests.shop import Shop, triples
from tests.worker.running import Harness, settings
from worker.http.group import GroupSource


def test_the_page_follows_a_group_with_no_options_of_its_own(page, shop):
    server = shop.start("serve", "--port", 0)
    client = client_of(server, ready=False)
    page.goto(f"{client.address}?view=stores&stream=B&cart={FORMULA.replace('+', '%2B')}")
    expect(page.locator("#notices")).to_contain_text("has not started")
    assert client.get("/v1/patterns").status == client.get("/readyz").status == 503
    assert shop.partitions(shop.changelog) == []

    config = shop.folder / "views.toml"
    config.write_text(
        'stream-field = "store"\ndecimals = 3\n[views.stores]\n[views.chain]\ntotal = true\ntop-k = 7'
    )
    shop.create(partitions=2)
    shop.create(shop.changelog, 3, {"cleanup.policy": "compact"})  # more than its one shard uses
    sold = list(orders(400))
    shop.send(sold[:200])
    shop.worker("--config", config)
    summary = page.locator("#bundles .summary")
    expect(summary).to_contain_text("100 orders worth")
    shop.send(sold[200:])
    expect(summary).to_contain_text("200 orders worth")
    expect(page.locator("#freshness")).to_contain_text("Live")
    expect(page.locator("#bundles tbody th").filter(has_text=f"{SCRIPT} + {FORMULA}").first).to_be_visible()
    expect(page.locator("#suggestions li").first).to_contain_text(SCRIPT)

    shop.output += ".chain"
    shop.wait_until(lambda: client.json("status")["offsets"] == shop.ends(), "the other store's orders")
    published, answer = shop.wait_for_set(400, "total"), client.json("patterns", view="chain")
    assert triples(answer["patterns"]) == triples(published["patterns"])
    assert (answer["epoch"], answer["offsets"]) == (published["epoch"], shop.ends())
    assert client.json("recommendations", view="chain")["offsets"] == shop.ends()
    assert server.stop() == 0


@pytest.mark.parametrize("sharing", ["spread", "keyed"])
def test_a_view_that_spans_the_shards_counts_them_all(shop, sharing):
    shop.create(partitions=2)
    sold = list(orders(200))
    shop.send_keyed(
        (order["id"] if sharing == "spread" else f"store {n % 5}", order) for n, order in enumerate(sold)
    )
    shop.worker(*(["--spread"] if sharing == "spread" else ["--keyed", "--total"]))
    client = client_of(shop.start("serve", "--port", 0))
    shop.wait_until(lambda: client.get("/v1/patterns").json.get("transactions") == 200, "the whole set")
    miner = Miner()
    miner.add(sold)
    for query in ({}, {"top_k": 5, "exclude": "tea"}):
        answer = client.json("patterns", **query)
        assert (triples(answer["patterns"]), answer["offsets"]) == (
            list(miner.mine(Query().changed(**query))),
            shop.ends(),
        )
    assert client.json("patterns", total="true")["transactions"] == 200
    assert client.json("items", q="tea")["items"][0]["support"] == miner.items()["tea"]
    assert client.json("page/choices")["pinned"] is None  # the page picks no store where it can show them all
    assert "no one worker" in client.get("/v1/recommendations").json["error"]
    shop.send_keyed([("one more", sold[0] | {"id": "one more"})])
    shop.wait_until(lambda: client.json("patterns")["transactions"] == 201, "the next set")
    shop.wait_until(lambda: client.json("status")["offsets"] == shop.ends(), "the shards' states")


def test_a_time_without_a_zone_is_in_the_servers(shop):
    shop.create()
    shop.send({"time": f"2021-01-01T{hour:02}:30:00Z", "items": {"tea": 1}} for hour in range(24))
    shop.worker("--drain").finish()
    client = client_of(shop.start("serve", "--port", 0, "--timezone", "America/New_York"))
    assert client.json("patterns", since="2021-01-01")["transactions"] == 19


def source_of_one_order(shop, **given):
    shop.create(partitions=1)
    shop.send([{"items": {"tea": 1}}])
    with Harness(shop) as work:
        work.drain(top_k=1, **given)
    return GroupSource(settings(connection=work.connection, topics=work.topics), {})


def test_a_group_that_spreads_over_one_partition_is_served_from_its_orders(shop):
    source = source_of_one_order(shop, spread=True)
    with source.following(Event()), served(source) as client:
        wait_for(lambda: source.unreadiness is None, "the orders")
        assert client.json("patterns")["transactions"] == 1


def test_a_server_that_was_full_while_it_caught_up_still_checks_on_its_group(shop, monkeypatch):
    source, rooms = source_of_one_order(shop), chain([0], repeat(2**30))
    monkeypatch.setattr(source.memory, "room", lambda wanted=0: next(rooms))
    with source.following(Event()):
        wait_for(lambda: source.has_leader is not None, "a look at the workers")


class Caller(Thread):
    """Asks without a pause, and keeps each distinct answer and every failure."""

    def __init__(self, client):
        super().__init__(daemon=True)
        self.client, self.done, self.answers, self.failures = client, Event(), [], []

    def run(self):
        while not self.done.wait(0.05):
            try:
                self.client.json("recommendations", item="a")
                answer = self.client.json("patterns")
                found = answer["offsets"], triples(answer["patterns"])
                self.answers += [] if found in self.answers else [found]
            except Exception as error:
                self.failures.append(error)


@pytest.fixture
def own_broker(tmp_path):
    try:
        with JarBroker(tmp_path / "kafka", settings=QUICK_RESTART) as broker:
            yield broker
    except NoBroker as error:
        skip_without_broker(error)


@pytest.mark.broker
def test_it_answers_through_a_failover_and_a_broker_restart_and_only_from_what_was_committed(
    own_broker, tmp_path
):
    with Shop(own_broker.address, tmp_path, tidy=False) as shop:
        crew, sent = Workers(shop, partitions=1), []

        def sell():
            lot = [{"items": {"ab"[n % 2]: n}} for n in range(len(sent) + 1, len(sent) + 21)]
            shop.send(lot)
            sent.extend(lot)

        def wait_until_shown():
            shop.wait_until(
                lambda: caller.answers and caller.answers[-1][0] == {"0": len(sent)}, "every order"
            )

        sell()
        leader = crew.start()
        caller = Caller(client_of(shop.start("serve", "--port", 0)))
        caller.start()
        wait_until_shown()

        crew.set_trap(leader, "SIGSTOP", "before commit_transaction")
        sell()
        leader.wait_for(lambda: leader.paused, "the leader to stop inside a transaction")
        shop.wait_until(lambda: shop.uncommitted(shop.changelog), "uncommitted records")
        shop.wait_until(lambda: caller.client.json("status")["stale"], "the server to say that it is stale")
        assert caller.answers[-1][0] == {"0": 20}
        leader.kill()
        crew.start()
        wait_until_shown()

        own_broker.stop(signal.SIGTERM)
        assert caller.client.get("/readyz").status == 200
        late = shop.start("serve", "--port", 0, "--connect-timeout", 0.1)
        late.wait_for_log("waiting: ")
        assert b"waiting for Kafka" in client_of(late, ready=False).get("/readyz").body
        own_broker.start()
        assert client_of(late).json("patterns")["transactions"] == len(sent)
        sell()
        wait_until_shown()
        shop.wait_until(lambda: not caller.client.json("status")["stale"], "the server to be up to date")
        caller.done.set()
        caller.join()

    assert caller.failures == []
    for offsets, patterns in caller.answers:
        utility, support = Counter(), Counter()
        for order in sent[: offsets["0"]]:
            utility.update(order["items"])
            support.update(order["items"].keys())
        assert patterns == [
            ((item,), Decimal(earned), support[item]) for item, earned in utility.most_common()
        ]
