"""What a worker checks at its start, and the topics that it makes, on a real broker."""

import re
from dataclasses import replace

import pytest
from confluent_kafka.admin import ConfigResource

from miner import BadInput
from miner.catalog import Catalog
from miner.query import Query
from miner.view import View
from tests.faults.topics import configure
from worker.errors import Failure
from worker.settings import Connection

TEA = {"items": {"tea": 1}}
COMPACTED = {"cleanup.policy": "compact"}


def config_of(shop, topic):
    resource = ConfigResource("topic", topic)
    return shop.admin.describe_configs([resource])[resource].result()


def test_a_standby_that_could_not_lead_as_its_group_does_fails_at_its_start(shop, work):
    shop.create()
    shop.send([TEA])
    given = {"amount_scale": "0.01", "window": 1000}
    leader = work.start(**given).wait_until_published(1)

    def refuses(error, cause, **changes):
        standby = work.start(**given | changes)
        standby.wait_for(lambda: standby.has_ended or standby.metric("shards", role="standby"), "a verdict")
        with pytest.raises(error, match=cause):
            standby.stop()

    refuses(Failure, "--amount-scale.*--reconfigure", amount_scale=1)
    refuses(Failure, "--window.*--reconfigure", window=None)
    slow = Connection(brokers=shop.address, kafka=("delivery.timeout.ms=120000",))
    refuses(BadInput, "transaction.timeout.ms", connection=slow)
    configure(shop, shop.rejected, "max.message.bytes", "100000")
    refuses(Failure, "max.message.bytes=100000")
    assert leader.metric("takeovers_total") == 1


def test_a_fixed_group_instance_id_works(shop, work):
    shop.create()
    shop.send([TEA])
    connection = Connection(brokers=shop.address, kafka=("group.instance.id=a",))
    worker = work.start(connection=connection)
    worker.wait_for(
        lambda: worker.metric("messages_total") or worker.metric("commit_failures_total"), "a commit"
    )
    assert worker.metric("commit_failures_total") == 0


def test_a_second_group_is_told_to_take_its_own_rows_topic(shop, work):
    shop.create()
    shop.send([TEA])
    work.drain(top_k=1, rows_topic=f"{shop.group}-rows")
    other = replace(work.topics, group=f"{shop.group}-b", output_topic=f"{shop.output}-b")
    with pytest.raises(Failure, match=r"its own --rows-topic$"):
        work.drain(topics=other, top_k=1, rows_topic=f"{shop.group}-rows")
    work.drain(topics=other, top_k=1, rows_topic=f"{shop.group}-b-rows")


def test_a_second_group_leaves_an_output_topic_to_the_first(shop, work, iihum):
    shop.create()
    other = replace(work.topics, group=f"{shop.group}-b")
    early = work.start(
        topics=other, keyed=True, start="latest"
    ).wait_until_leading()  # with nothing to publish
    work.drain()
    shop.send([TEA], key="default")
    for late in (early, work.start(topics=other, keyed=True, drain=True)):
        late.wait_for(lambda late=late: late.has_ended or late.metric("published_total"), "a verdict")
        with pytest.raises(Failure, match=f"sets of group {shop.group},.*--output-topic"):
            late.stop()
    assert {dict(message.headers())["group"].decode() for message in shop.read(shop.output)} == {shop.group}
    iihum("reset", "--yes")
    work.drain(topics=other, keyed=True)
    assert work.latest()["default"]["transactions"] == 1


def test_a_lost_changelog_is_noticed_after_the_offsets_have_expired(shop, work):
    shop.create()
    shop.send([TEA])
    work.drain()
    shop.delete(shop.changelog)
    shop.admin.delete_consumer_groups([shop.group])[shop.group].result()
    with pytest.raises(Failure, match="state is missing"):
        work.drain()


class TestCompactedInput:
    def test_shared_keys_are_refused(self, shop, work):
        shop.create(config=COMPACTED)
        shop.send([TEA | {"id": n} for n in range(3)], key="north")
        with pytest.raises(Failure, match=r"compacted.*share the key 'north'.*--accept-compaction"):
            work.drain()
        with pytest.raises(Failure, match="compacted, and with --keyed"):
            work.drain(keyed=True)
        assert work.drain(accept_compaction=True).metric("transactions_total") == 3

    def test_so_is_a_topic_that_compaction_has_already_thinned(self, shop, work):
        shop.create(config=COMPACTED | {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.001"})
        shop.send([TEA | {"id": n} for n in range(120)], key="north", timestamp=1_600_000_000_000)
        shop.send([TEA | {"id": 120}], key="south")
        shop.wait_until(lambda: len(shop.read(shop.input)) == 2, "compaction")
        with pytest.raises(Failure, match="only 2 of its last 121 messages"):
            work.drain()

    def test_keyed_by_order_it_is_fine_and_a_tombstone_is_no_error(self, shop, work):
        shop.create(config=COMPACTED)
        shop.send_keyed(
            [("a", TEA | {"id": "a"}), ("b", TEA | {"id": "b"}), ("a", TEA | {"id": "a"}), ("c", None)]
        )
        assert work.drain().metric("transactions_total") == 2
        assert shop.read(shop.rejected) == []


def test_our_topics_do_not_inherit_a_limit_on_their_size(shop, work):
    shop.create(partitions=2)
    work.drain(keyed=True)
    for job in ("changelog", "rejected", "replays", "keys", "out"):
        limit = config_of(shop, f"{shop.group}-{job}")["retention.bytes"]
        assert (limit.value, limit.is_default) == ("-1", False)


def test_a_level_that_the_catalog_lacks_is_refused(shop, work):
    shop.create()
    with pytest.raises(
        BadInput, match="'catgory', but must be a column of the catalog, which has 'category'"
    ):
        work.drain(level="catgory", catalog=Catalog({"tea": {"category": "drinks"}}))


def test_the_topics_that_hold_item_names_briefly_close_their_segments_in_time(shop, work):
    shop.create(partitions=2)
    work.drain(spread=True)
    for job, most in (("rounds", 60_000), ("questions", 3_600_000), ("answers", 3_600_000)):
        config = config_of(shop, f"{shop.group}-{job}")
        assert max(int(config[name].value) for name in ("retention.ms", "segment.ms")) <= most


@pytest.mark.parametrize(("wrong", "right"), [({"keyed": True}, {}), ({}, {"spread": True})])
def test_a_group_that_has_counted_nothing_may_change_its_input_and_its_shards(wrong, right, shop, work):
    shop.create(partitions=2)
    shop.create(other := f"{shop.group}-other", partitions=3)
    shop.send([b"nonsense"], other)
    work.drain(topics=replace(work.topics, input_topic=other), **wrong)
    shop.send([TEA])
    assert work.drain(**right).metric("transactions_total") == 1
    with pytest.raises(Failure, match="Go back to that setting"):
        work.drain(topics=replace(work.topics, input_topic=other), **right)


@pytest.mark.parametrize("given", [{}, {"keyed": True}])
def test_status_says_that_a_new_group_waits_for_its_input(given, shop, work, iihum):
    worker, keys = work.start(**given), f"{shop.group}-keys"
    worker.wait_for(lambda: shop.partitions(keys) and shop.read(keys), "its note")
    assert f"waits for its input topic {shop.input}," in iihum("status").err
    shop.create(partitions=2)
    shop.send([TEA], key="north")
    worker.wait_until_published(1)
    assert not iihum("status").err


def test_the_history_is_counted_while_the_input_topic_is_missing(shop, work, iihum, tmp_path):
    (path := tmp_path / "old.jsonl").write_text('{"items": {"tea": 1}}\n' * 3)
    worker = work.start(history=(str(path),))
    assert shop.wait_for_set(3)["transactions"] == 3
    assert "waits for its input topic" in iihum("status").err
    shop.create(partitions=2)
    shop.send([TEA])
    worker.wait_until_published(1)
    assert work.latest()["default"]["transactions"] == 4


def test_a_wrong_stream_field_is_put_right_and_its_rejections_are_replayed(shop, work, iihum):
    shop.create()
    shop.send([TEA | {"store": "north"}] * 3)
    work.drain(stream_field="shop")
    assert len(shop.read(shop.rejected)) == 3
    work.drain(stream_field="store")
    assert "Sent 3 messages" in iihum("replay").err
    work.drain(stream_field="store")
    assert work.latest()["north"]["transactions"] == 3


@pytest.mark.parametrize(("rank", "is_advised"), [(None, True), ("surplus", False), ("utility", False)])
def test_the_start_log_says_how_to_get_bundles_under_top_k_alone(shop, work, caplog, rank, is_advised):
    shop.create()
    with caplog.at_level("INFO", "worker"):
        work.drain(query=Query(top_k=3, rank=rank))
    assert ("add --rank surplus" in caplog.text) == is_advised


def test_the_start_log_names_only_topics_that_exist(shop, work, caplog):
    shop.create()
    with caplog.at_level("INFO", "worker"):
        work.drain(views=(View(name="a"), View(name="b")))
    named = re.findall(r"and writes .* to (\S+)", caplog.text)
    assert named == [f"{shop.output}.a", f"{shop.output}.b"]
    assert all(map(shop.partitions, named))
