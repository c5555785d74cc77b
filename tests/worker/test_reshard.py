"""A group moves to another number of shards through a backup, on a real broker."""

import json
import re
from dataclasses import replace
from random import Random

import pytest
from confluent_kafka import Producer

from miner import Query
from tests.faults.topics import add_partitions
from tests.formats.test_layouts import segment
from tests.model.interfaces import check_worker
from tests.oracle import answer
from tests.processes import PATIENCE
from tests.shop import SENDER, triples
from tests.worker.shard import FirstToAsk, Led
from tests.worker.test_migration import GIVEN, released, store_released
from tests.worker.test_stored import NORTH
from worker.errors import Failure
from worker.kafka.placement import MURMUR2, Reassignment
from worker.state.records import STATE, ShardState, load
from worker.state.reshard import reshard

BRIEF = {"session_timeout": 1, "top_k": 5}


def send_afresh(shop, pairs, **client):
    """With a producer that knows the topic's present partitions. Each is a value and its keywords."""
    producer = Producer(shop.client | SENDER | client)
    producer.list_topics(shop.input, PATIENCE)
    for value, keywords in pairs:
        producer.produce(shop.input, value if value is None else json.dumps(value), **keywords)
    assert producer.flush(PATIENCE) == 0


def follow_advice(work, iihum, **given):
    with pytest.raises(Failure, match="with nothing lost") as refusal:
        work.drain(**given)
    for command in re.findall(r"`iihum ([^`]*)`", str(refusal.value)):
        assert f"--group {work.shop.group} " in command, "or it would reset the default group"
        said = iihum(*command.split()).err
    return said


def move_to_new_topic(work, iihum, partitions, *options):
    shop = work.shop
    iihum("backup", "shop.backup")
    iihum("reset", "--yes")
    shop.input += "-next"
    shop.create(partitions=partitions)
    work.topics = replace(work.topics, input_topic=shop.input)
    return iihum("restore", "shop.backup", "--input-topic", shop.input, *options).err


def epoch_of(iihum):
    return json.loads(iihum("status", "--format", "jsonl").out.splitlines()[0])["epoch"]


def newest(shop, iihum):
    epoch = epoch_of(iihum)
    return {one["stream"]: one for one in shop.sets() if one["epoch"] == epoch}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Move:
    """Partitions are added in the midst of unread input. Fewer need a new topic."""

    def __init__(self, before, after, iihum):
        self.before, self.after, self._iihum = before, after, iihum

    def send(self, pairs, work, given):
        shop, self.epoch = work.shop, epoch_of(self._iihum)
        if self.after < self.before:
            move_to_new_topic(work, self._iihum, self.after)
            shop.send_each(pairs)
            return
        # A count window goes by the sequence of counting, in which a forwarded order comes late.
        unread = 0 if any(isinstance(view.window, int) for view in given["views"]) else len(pairs) // 3
        shop.send_each(pairs[:unread])
        add_partitions(shop, self.after)
        send_afresh(shop, pairs[unread:])
        follow_advice(work, self._iihum, **given)


MOVES = [(1, 3), (2, 3), (3, 2), (3, 1)]


@pytest.mark.parametrize(
    ("sharding", "seed"), [("spread", 0), ("spread", 2), ("spread", 7), ("keyed", 1), ("keyed", 3)]
)
def test_a_moved_group_agrees_with_the_model(sharding, seed, shop, iihum):
    check_worker(seed, sharding, shop, Move(*MOVES[seed % len(MOVES)], iihum))


def keyed_by_id(orders):
    return [(order, {"key": order["id"]}) for order in orders]


def test_earlier_orders_can_be_repeated_edited_and_cancelled_after_two_moves(shop, work, iihum):
    random, given = Random(3), BRIEF | {"spread": True}
    orders = {f"o{n}": {item: random.randint(1, 9) for item in random.sample("abcde", 3)} for n in range(60)}
    adds = [{"id": name, "items": items} for name, items in orders.items()]
    shop.create(partitions=2)
    send_afresh(shop, keyed_by_id(adds[:40]))
    work.drain(**given)
    add_partitions(shop, 3)
    assert "40 transactions" in follow_advice(work, iihum, **given)

    edits = [{"id": f"o{n}", "op": "replace", "items": {"a": 50, "b": n}} for n in range(1, 11)]
    send_afresh(shop, keyed_by_id([*adds[20:], *edits]))
    assert work.drain(**given).metric("duplicates_total") == 20
    add_partitions(shop, 4)
    follow_advice(work, iihum, **given)
    send_afresh(shop, keyed_by_id({"id": f"o{n}", "op": "cancel"} for n in range(35, 45)))
    work.drain(**given)

    orders |= {edit["id"]: edit["items"] for edit in edits}
    left = [items for name, items in orders.items() if int(name[1:]) not in range(35, 45)]
    result = newest(shop, iihum)["default"]
    assert (result["transactions"], triples(result["patterns"])) == (50, answer(left, Query(top_k=5)))
    assert (result["offsets"], shop.read(shop.rejected)) == (shop.ends(), [])


def test_an_edit_in_a_new_topic_is_later_than_those_at_higher_offsets_of_the_old(shop, work, iihum):
    def edits(utility):
        return keyed_by_id({"id": f"o{n}", "op": "replace", "items": {"tea": utility}} for n in range(30))

    given = BRIEF | {"spread": True}
    shop.create(partitions=3)
    send_afresh(shop, edits(1) * 3 + edits(2))
    work.drain(**given)
    for utility in 3, 4:  # the second move keeps the number of shards, which go on forwarding
        move_to_new_topic(work, iihum, 2)
        send_afresh(shop, edits(utility) * (5 - utility))
        work.drain(**given)
        assert newest(shop, iihum)["default"]["total_utility"] == 30 * utility


def resharded(sent, shards, **given):
    """The new states of a keyed group whose old shards were each sent these messages."""
    owners, records = FirstToAsk(), []
    for shard, messages in enumerate(sent):
        led = Led(key_owners=owners, shard=shard, keyed=True, top_k=1, **given)
        led.source.send(*messages, key=b"%d" % shard)
        led.leader.step()
        records.append(led.changelog())
    old = {shard: load(ShardState, STATE, dict(own)[STATE]) for shard, own in enumerate(records)}
    new = reshard(old, records.__getitem__, shards, Reassignment(shards, MURMUR2, {}).by_stream, True)
    return [load(ShardState, STATE, value) for _, (key, value) in new if key == STATE]


def test_the_count_of_rejected_messages_stays_the_same():
    states = resharded([[b"bad"], [b"bad"] * 4], shards=3)
    assert sum(state.rejected for state in states) == 5


def test_shards_whose_total_is_in_two_currencies_are_not_mixed():
    sent = [[{"currency": currency, "items": {"tea": 1}}] for currency in ("EUR", "USD")]
    assert len(resharded(sent, shards=1, currency_field="currency")) == 1  # each stream has its own
    with pytest.raises(Failure, match="in EUR and USD"):
        resharded(sent, shards=1, currency_field="currency", total=True)


def test_streams_go_where_their_keys_now_do_and_rejections_can_still_be_replayed(shop, work, iihum):
    given, crc32 = BRIEF | {"keyed": True}, {"partitioner": "consistent_random"}
    sales = [({"items": {"tea": 1}}, {"key": store.to_bytes(4)}) for store in range(12)]
    unpriced = [({"items": [{"item": "tea", "quantity": 1}]}, keywords) for _, keywords in sales]
    shop.create(partitions=2)
    send_afresh(shop, sales + unpriced[:6], **crc32)
    work.drain(**given)
    assert "Sent 6 messages" in iihum("replay").err  # and no worker reads them before the move
    add_partitions(shop, 3)
    follow_advice(work, iihum, **given)
    send_afresh(shop, sales + unpriced[6:], **crc32)
    work.drain(**given)
    assert "Sent 12 messages" in iihum("replay").err
    work.drain(**given, profits={"tea": 10}, reconfigure=True)
    assert {name: one["total_utility"] for name, one in newest(shop, iihum).items()} == {
        str(store): 12 for store in range(12)
    }
    late = [
        one for one in shop.read(f"{shop.group}-replays") if dict(one.headers())["reason"] == b"split_stream"
    ]
    assert len(late) <= 6, "only what was sent before the move is forwarded"


@pytest.mark.parametrize("sharding", ["spread", "keyed"])
def test_a_cancel_after_a_move_takes_back_the_returns_from_before_it(sharding, shop, work, iihum):
    def events(name, orders):
        return [(segment(name, str(order)), {"key": str(order)}) for order in orders]

    given = BRIEF | {sharding: True, "layout": "segment"}
    shop.create(partitions=2)
    send_afresh(shop, events("Order Completed", range(6)) + events("Order Refunded", range(6)))
    work.drain(**given)
    add_partitions(shop, 3)
    assert "12 transactions" in follow_advice(work, iihum, **given)
    send_afresh(shop, events("Order Cancelled", range(5)))
    work.drain(**given)
    assert sum(one["transactions"] for one in newest(shop, iihum).values()) == 2


def test_a_group_begins_to_spread_and_stops_again(shop, work, iihum):
    adds = [{"id": f"o{n}", "items": {"tea": 1}} for n in range(20)]
    shop.create(partitions=2)
    send_afresh(shop, keyed_by_id(adds[:10]))
    work.drain(**BRIEF)
    for shards, sent in ((2, 15), (1, 20)):
        said = follow_advice(work, iihum, **BRIEF, spread=shards > 1)
        send_afresh(shop, keyed_by_id(adds[:sent]))
        work.drain(**BRIEF, spread="but with --spread" in said)
        assert newest(shop, iihum)["default"]["transactions"] == sent
    iihum("reset", "--yes")
    refusal = iihum("restore", f"{shop.group}.backup", "--shards=3", status=2).err
    assert "must be 2, the number of partitions" in refusal


def test_the_advice_for_another_input_topic_moves_the_group_there(shop, work, iihum):
    shop.create()
    shop.send([{"items": {"tea": 1}}])
    work.drain(**BRIEF)
    shop.input += "-next"
    shop.create(partitions=1)
    shop.send([{"items": {"tea": 2}}])
    work.topics = replace(work.topics, input_topic=shop.input)
    follow_advice(work, iihum, **BRIEF)
    work.drain(**BRIEF, spread=True)  # which changes nothing where there is one partition
    assert newest(shop, iihum)["default"]["total_utility"] == 3


def test_input_that_a_move_to_another_topic_would_leave_behind_is_pointed_out(shop, work, iihum):
    shop.create(partitions=2)
    shop.send([{"items": {"tea": 1}}], key="north")
    work.drain(keyed=True, **BRIEF)
    shop.send([{"items": {"tea": 1}}], key="north")
    iihum("backup", "shop.backup")
    iihum("reset", "--yes")
    shop.create(topic := f"{shop.input}-next")
    assert "has 1 message that" in iihum("restore", "shop.backup", "--input-topic", topic, status=2).err


@pytest.mark.parametrize("number", [1, 2])
def test_a_backup_of_an_older_format_moves_with_its_ids(number, shop, work, iihum):
    store_released(shop, number)
    basis = {"input_topic": shop.input, "keyed": True, "stream_field": None}
    shop.send_keyed(released(number, basis=basis, outputs=[]), shop.changelog)
    iihum("backup", "shop.backup")
    iihum("reset", "--yes")
    assert "in 2 shards" in iihum("restore", "shop.backup", "--resume", "same").err
    again = {"id": "n-2", "items": {"milk": 0.70, "tea": 1.20}, "time": "2026-03-09T00:00:00Z"}
    shop.send([again, {"id": "n-4", "op": "cancel"}], key="north")
    worker = work.drain(**GIVEN | {"stream_field": None, "keyed": True, "session_timeout": 1})
    assert worker.metric("duplicates_total") == 1
    assert triples(work.latest()["north"]["patterns"]) == answer(NORTH[:1], Query(min_utility=0))
    assert triples(work.latest()["süd/1"]["patterns"]) == [(("tea",), 999_999_999, 1)]
