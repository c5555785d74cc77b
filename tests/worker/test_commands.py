"""`status`, `reset`, `replay` and `run --dry-run`, on a real broker."""

import json
import re

from miner import Query
from miner.view import View
from worker.settings import Connection

TEA = {"items": {"tea": 1}}


def test_status_shows_owners_lag_and_size(shop, work, iihum):
    assert "has no state" in iihum("status", status=1).err
    shop.create(partitions=2)
    shop.send([TEA] * 3, key="north", partition=1)
    worker = work.start(keyed=True).wait_until_leading(2).wait_until_published(3)
    assert iihum("status").out.count("iihum-") == 2
    stored = worker.metric("changelog_bytes")
    worker.stop()
    shop.send([TEA] * 2, key="south", partition=0)
    shards = list(map(json.loads, iihum("status", "--format", "jsonl").out.splitlines()))
    names = "shard", "owner", "lag", "streams", "transactions", "stored_bytes"
    assert [[shard[name] for name in names] for shard in shards] == [
        [0, None, 2, 0, 0, 0],
        [1, None, 0, 1, 3, stored],
    ]


def test_reset_needs_consent_and_an_idle_group_and_then_starts_afresh(shop, work, iihum):
    shop.create()
    shop.send([TEA], key="north")
    worker = work.start(keyed=True).wait_until_published(1)
    assert "still has workers" in iihum("reset", "--yes", status=1).err
    worker.stop()
    assert "gone for good" in shop.iihum("reset", status=1).log
    before = work.latest()["north"]

    iihum("reset", "--yes")
    assert [(message.key(), message.value()) for message in shop.read(shop.output)][-1] == (b"north/1", None)
    assert "had no state" in iihum("reset", "--yes").err
    work.drain(decimals=2)
    after = shop.sets("default")[0]
    assert (after["version"], after["transactions"]) == (1, 1)
    assert after["epoch"] != before["epoch"]


def test_status_tells_workers_apart_that_share_a_client_id(shop, work, iihum):
    shop.create()
    connection = Connection(brokers=shop.address, kafka=("client.id=provider",))
    work.start(connection=connection).wait_until_leading()
    standby = work.start(connection=connection)
    standby.wait_for(lambda: len(re.findall(r"provider-\S+-\d+", iihum("status").out)) == 2, "both workers")
    assert json.loads(iihum("status", "--format", "jsonl").out)["owner"].startswith("provider-")


def test_a_dry_run_shows_each_reading_and_writes_nothing(shop, iihum):
    shop.create()
    shopify = {"id": 7, "line_items": [{"sku": "tea\x1b[2J", "quantity": 2, "price": "1.25"}]}
    shop.send([shopify, shopify | {"test": True}, b"oops", shopify | {"id": 8}], key="north")
    layout = "--keyed", "--items-field", "line_items", "--item-field", "sku", "--skip-when", "test=true"
    out, err = iihum("run", "--dry-run", "3", *layout)
    read, skipped, rejected = out.splitlines()
    assert json.loads(read.removeprefix("partition 0 offset 0: ")) == {
        "id": "7",
        "stream": "north",
        "items": {"tea\x1b[2J": 2.5},
    }
    assert skipped == "partition 0 offset 1: skipped"
    assert rejected.startswith("partition 0 offset 2: rejected as bad_json")
    assert "1 transaction read, 1 rejected, 1 skipped" in err
    assert iihum("run", "--dry-run", "1", "--start", "latest", *layout).out.startswith(
        "partition 0 offset 3: {"
    )
    assert [topic for topic in shop.admin.list_topics(timeout=30).topics if shop.group in topic] == [
        shop.input
    ]
    assert shop.group not in [group.group_id for group in shop.admin.list_consumer_groups().result().valid]


def test_status_metrics_and_reset_know_about_views(shop, work, iihum):
    views = (
        View(name="last", query=Query(top_k=1), window=1),
        View(name="all", query=Query(top_k=5), total=True),
    )
    shop.create()
    shop.send([{"store": "north", "items": {"tea": 1, "jam": 2}}])
    worker = work.start(
        views=views, stream_field="store", rows_topic=f"{shop.group}-rows", metrics_top_patterns=1
    )
    worker.wait_until_published(1)
    assert [worker.metric("view_patterns", view=view.name) for view in views] == [1, 3]
    best = {"view": "all", "stream": "total", "items": "jam + tea", "labels": "jam + tea"}
    worker.wait_for(lambda: worker.metric("top_pattern_utility", **best) == 3, "the view's best pattern")
    worker.stop()
    said = iihum("status").out
    assert f"view last: window 1, rank utility, to {shop.output}.last" in said
    assert f"view all: window none, rank utility, total, to {shop.output}.all" in said
    assert json.loads(iihum("status", "--format", "jsonl").out)["views"]["all"]["total"] is True

    iihum("reset", "--yes")
    for topic in (f"{shop.output}.last", f"{shop.output}.all", f"{shop.group}-rows"):
        assert set({message.key(): message.value() for message in shop.read(topic)}.values()) == {None}
