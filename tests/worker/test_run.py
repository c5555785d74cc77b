"""One global stream, from messages to sets, on a real broker."""

import json
import time
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from random import Random

import pytest

from miner import Query
from tests.baskets import basket_maker, messages
from tests.oracle import answer
from tests.processes import free_port
from tests.shop import Shop, parse, triples
from tests.worker.running import Running, ask, headers, settings, validator
from worker.cli.jobs.mock_cluster import SoleWorkerLeases, mock_cluster
from worker.errors import Failure, RegistryDown
from worker.settings import Topics

TEA = {"items": {"tea": 1}}


def baskets(count, seed=3):
    basket = basket_maker(Random(seed))
    return [basket() for _ in range(count)]


def test_sets_are_exact_across_a_restart_and_a_new_query(shop, work):
    orders = baskets(300)
    shop.create(partitions=3)
    shop.send([*messages(orders[:100]), {"transactions": messages(orders[100:200])}])
    first = work.drain(min_share="5%")
    assert triples(work.latest()["default"]["patterns"]) == answer(orders[:200], Query(min_share="5%")) != []
    assert (first.metric("messages_total"), first.metric("transactions_total")) == (101, 200)

    worker = work.start(top_k=5, explain=True)
    worker.wait_for(lambda: worker.metric("published_total"), "the new query's set, without new input")
    shop.send(messages(orders[200:]))
    worker.wait_until_published(100).stop()
    sets = shop.sets()
    assert triples(sets[-1]["patterns"]) == answer(orders, Query(top_k=5))
    assert all(sum(pattern["parts"]) == pattern["utility"] for pattern in sets[-1]["patterns"])
    assert (sets[-1]["transactions"], sets[-1]["offsets"]) == (300, shop.ends())
    assert [(s["epoch"], s["version"]) for s in sets] == [(sets[0]["epoch"], n + 1) for n in range(len(sets))]
    for message in shop.read(shop.output):
        validator("output").validate(parse(message))


def test_ids_hold_across_restarts(shop, work):
    shop.create()
    shop.send([{"id": n, "items": {"a": n}} for n in (1, 2, 4, 8)] + [{"id": 8, "op": "cancel"}])
    work.drain()
    shop.send(
        [
            {"id": 1, "items": {"a": 1}},
            {"id": 8, "items": {"a": 8}},
            {"id": 2, "items": {"a": 3}},
            {"id": 4, "op": "replace", "items": {"a": 40}},
            {"id": 5, "op": "cancel"},
        ]
    )
    worker = work.drain(top_k=1)
    assert triples(work.latest()["default"]["patterns"]) == [(("a",), 43, 3)]
    assert [headers(message)["reason"] for message in shop.read(shop.rejected)] == ["conflict"]
    assert worker.metric("unmatched_cancels_total") == 1
    assert (worker.metric("duplicates_total"), worker.metric("rejected_total", reason="conflict")) == (2, 1)


def test_a_bad_transaction_is_rejected_alone_with_its_origin(shop, work):
    shop.create(partitions=2)
    bad = {"id": "o-2", "items": {"tea": "much"}}
    shop.send(
        [TEA, {"transactions": [TEA, bad, TEA]}], key=b"till-1", partition=1, timestamp=1_600_000_000_000
    )
    work.drain()
    [rejected] = shop.read(shop.rejected)
    assert (rejected.key(), json.loads(rejected.value())) == (b"till-1", bad)
    assert rejected.timestamp()[1] == 1_600_000_000_000
    origin = {"reason": "bad_number", "topic": shop.input, "partition": "1", "offset": "1"}
    assert headers(rejected).items() >= origin.items()
    assert "much" in headers(rejected)["detail"]
    assert work.latest()["default"]["transactions"] == 3


def test_when_everything_is_rejected_the_log_says_so_once(shop, work, caplog):
    shop.create()
    shop.send([{"line_items": [{"sku": "a"}]}] * 500)
    work.drain(batch_size=10)
    [warning] = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "every message is being rejected" in warning
    assert "--items-field" in warning
    assert len(shop.read(shop.rejected)) == 500
    assert work.latest()["default"]["patterns"] == []


def test_sets_come_at_most_once_an_interval_and_only_after_a_change(shop, work):
    shop.create()
    worker = work.start(publish_interval=0.4).wait_until_leading()
    for number in range(40):
        shop.send([TEA | {"id": number}])
        time.sleep(0.03)
    worker.wait_until_published(40)
    shop.send([TEA | {"id": 0}])
    worker.wait_until_published(41).stop()
    sets = shop.sets()
    times = [datetime.fromisoformat(whole["published_at"]).timestamp() for whole in sets]
    assert len(sets) >= 2
    assert min(later - earlier for earlier, later in pairwise(times)) > 0.399
    assert sets[-1]["offsets"] == {"0": 40}


def test_surplus_parts_get_tombstones_even_after_a_restart(shop, work):
    shop.create()
    shop.send([{"items": {f"item-{n}": 1 for n in range(14)}}])
    work.drain(min_utility=1)
    [large] = shop.sets()
    assert (large["parts"], len(large["patterns"])) == (4, 2**14 - 1)
    work.drain(top_k=1)
    kept = {message.key(): message.value() for message in shop.read(shop.output)}
    assert [key for key, value in kept.items() if value is None] == [b"default/2", b"default/3", b"default/4"]


@pytest.mark.parametrize(
    ("start", "counted"), [("latest", 1), ("2020-09-13T12:26:41Z", 3), ("2020-09-13T14:26:42", 2)]
)
def test_start_places_only_a_new_group(shop, work, start, counted):
    shop.create()
    for second in range(3):
        shop.send([TEA], timestamp=1_600_000_000_000 + 1000 * second)
    work.drain(start=start, timezone="Europe/Paris")
    shop.send([TEA])
    work.drain(start="earliest", timezone="Europe/Paris")
    assert work.latest()["default"]["transactions"] == counted


def test_changes_are_judged_between_complete_sets_across_restarts(shop, work):
    shop.create()
    given = {"changes_topic": f"{shop.group}-changes", "min_share": "30%", "max_size": 1}
    shop.send([{"items": {"a": 5, "b": 5}}])
    work.drain(**given)
    shop.send([{"items": {"a": 5, "c": 10}}])
    work.drain(**given, max_patterns=1)
    assert not work.latest()["default"]["complete"]
    work.drain(**given)
    events = list(map(parse, shop.read(given["changes_topic"])))
    for event in events:
        validator("change").validate(event)
    last = next(whole["version"] for whole in shop.sets() if whole["complete"] and whole["transactions"] == 2)
    assert [(event["version"], event["change"], *event["items"]) for event in events] == [
        (1, "entered", "a"),
        (1, "entered", "b"),
        (last, "left", "b"),
        (last, "entered", "c"),
    ]


def test_input_is_counted_while_the_search_is_on_a_cliff(shop, work):
    shop.create()
    shop.send([{"items": {f"item-{n}": 1 for n in range(60)}}])
    worker = work.start(min_share="10%", max_seconds=1, max_patterns=10**15)
    worker.wait_for(lambda: worker.metric("incomplete_results_total") == 1, "an incomplete set")
    assert worker.metric("result_complete") == 0
    for sent in range(2, 5):
        shop.send([TEA])
        worker.wait_for(lambda sent=sent: worker.metric("messages_total") == sent, "the next message")
    assert worker.metric("incomplete_results_total") <= 2
    shop.send([{"items": {"tea": 1000}}])
    worker.wait_until_published(5)
    worker.wait_for(lambda: worker.metric("result_complete") == 1, "a complete set")
    assert triples(shop.wait_for_set(5)["patterns"]) == [(("tea",), 1003, 4)]


@pytest.mark.parametrize("streams", [{}, {"stream_field": "store"}])
def test_an_order_that_does_not_fit_is_rejected_and_the_rest_go_on(shop, work, streams):
    shop.create()
    shop.send([{"store": "a", "items": {"gold": 2_000_000}}] * 6 + [TEA | {"store": "b"}])
    work.drain(decimals=12, max_amount=2_000_000, top_k=1, **streams)
    assert [headers(message)["reason"] for message in shop.read(shop.rejected)] == ["overflow"] * 2
    assert sum(whole["total_utility"] for whole in work.latest().values()) == Decimal(8_000_001)


def test_a_registry_that_is_down_pauses_the_worker_and_rejects_nothing(shop, work, monkeypatch):
    schemas = {}

    def read(*_):
        if not schemas:
            raise RegistryDown("the registry does not answer")
        return TEA

    read.kind_of = lambda *_: None
    monkeypatch.setattr("worker.decoding.decoder.registry_reader", lambda *_: read)
    shop.create()
    shop.send([TEA, b"\0\0\0\0\1\2\6tea", TEA])
    worker = work.start(schema_registry="mock")
    worker.wait_for(lambda: worker.metric("paused", cause="registry"), "the pause")
    schemas[1] = "known"
    worker.wait_until_published(3)
    assert (worker.metric("transactions_total"), worker.metric("paused", cause="registry")) == (3, 0)
    assert shop.read(shop.rejected) == []


def test_gauges_describe_the_leader_and_the_standby(shop, work):
    shop.create()
    shop.send([{"items": {"a": 3, "b": 2, "c": 1}}] * 2)
    leader = work.start(top_k=4, metrics_top_patterns=2).wait_until_published(2)
    standby = work.start(top_k=4)
    standby.wait_for(lambda: standby.metric("shards", role="standby"), "a standby")
    names = "leader", "patterns", "stored_transactions", "stored_entries", "consumer_lag"
    assert [list(map(worker.metric, names)) for worker in (leader, standby)] == [
        [1, 4, 2, 6, 0],
        [0, 0, 2, 6, 0],
    ]
    assert leader.metric("last_publish_timestamp_seconds") == pytest.approx(
        datetime.now(UTC).timestamp(), abs=120
    )

    def best():
        samples = leader.metrics.top_pattern_utility.collect()[0].samples
        return {sample.labels["items"]: sample.value for sample in samples}

    leader.wait_for(lambda: best() == {"a + b + c": 12, "a + b": 10}, "the best patterns")
    shop.send([{"items": {"d": 11}}])
    leader.wait_for(lambda: best() == {"a + b + c": 12, "d": 11}, "the new best patterns")
    assert standby.metrics.top_pattern_utility.collect()[0].samples == []


def test_a_drain_beside_a_leader_ends_when_that_has_published(shop, work):
    shop.create()
    leader = work.start().wait_until_leading()
    shop.send([TEA] * 3)
    assert work.drain().metric("takeovers_total") == 0
    assert work.latest()["default"]["transactions"] == 3
    assert leader.metric("takeovers_total") == 1


def test_a_worker_waits_for_its_input_topic_but_a_drain_does_not(shop, work, caplog):
    with pytest.raises(Failure, match="there is no topic"):
        work.drain()
    worker = work.start()
    worker.wait_for(lambda: "does not exist yet" in caplog.text, "the warning")
    shop.create()
    shop.send([TEA])
    worker.wait_until_published(1)


def test_a_busy_metrics_port_is_a_plain_error(shop, work):
    shop.create()
    port = free_port()
    work.start(metrics_port=port).wait_until_leading()
    with pytest.raises(Failure, match="--metrics-port"):
        work.drain(metrics_port=port)


@pytest.fixture
def connection():
    with mock_cluster() as made:
        yield made


def test_it_runs_on_the_embedded_cluster(connection, tmp_path):
    topics, orders = Topics(), baskets(50)
    shop = Shop(connection.brokers, tmp_path)
    for sent in (orders[:25], orders[25:]):
        shop.send(messages(sent), topic=topics.input_topic)
        worker = Running(settings(connection=connection, top_k=5), SoleWorkerLeases)
        try:
            worker.wait_until_published(25)
            [asked] = ask(connection, topics, Query(top_k=3))
        finally:
            worker.stop()
    assert triples(asked["patterns"]) == answer(orders, Query(top_k=3))
    assert triples(parse(shop.read(topics.output_topic)[-1])["patterns"]) == answer(orders, Query(top_k=5))


def test_a_changelog_deleted_under_the_worker_stops_it(shop, work):
    shop.create()
    worker = work.start(probe_seconds=0.2).wait_until_leading()
    shop.delete(shop.changelog)
    with pytest.raises(Failure, match="deleted"):
        worker.finish()


def test_a_backlog_is_committed_as_it_goes_without_a_search_each_time(shop, work):
    shop.create()
    shop.send([TEA] * 95)
    worker = work.drain(batch_size=10, commit_bytes=1, round_seconds=600)
    assert worker.metric("stage_seconds_count", stage="commit") >= 10
    assert len(shop.sets()) <= 3
    assert work.latest()["default"]["transactions"] == 95
