"""`iihum replay`, on a real broker."""

import json
from random import Random

from tests.faults.topics import configure, delete_before, send_with_header_name
from tests.shop import triples
from tests.worker.running import headers

TEA = {"items": {"tea": 1}}
UNPRICED = {"items": [{"item": "tea", "quantity": 2}]}
MENDED = {"profits": {"tea": 10}, "top_k": 1, "reconfigure": True}


def best(work):
    return triples(work.latest()["default"]["patterns"])


def test_a_mended_order_counts_once_and_the_input_is_not_written_to(shop, work, iihum):
    shop.create(partitions=2)
    shop.send([{"transactions": [TEA, UNPRICED]}], key="till", partition=1, timestamp=1_600_000_000_000)
    work.drain()
    assert "Sent 1 message" in iihum("replay").err
    assert "Sent 0 messages" in iihum("replay").err
    assert len(shop.read(shop.input)) == 1

    work.drain()  # not mended yet
    first, again = shop.read(shop.rejected)
    assert (again.key(), again.timestamp()) == (first.key(), first.timestamp())
    place = "topic", "partition", "offset", "timestamp"
    assert [headers(again)[name] for name in place] == [shop.input, "1", "0", "1600000000000"]

    worker = work.start(**MENDED).wait_until_leading()
    iihum("replay")
    worker.wait_until_published(1).stop()
    assert work.drain(**MENDED).metric("messages_total") == 0
    assert best(work) == [(("tea",), 21, 2)]

    iihum("reset", "--yes")
    work.drain(**MENDED)
    assert best(work) == [(("tea",), 21, 2)]


def test_a_replayed_version_does_not_undo_a_later_one(shop, work, iihum):
    shop.create()
    versions = [TEA, UNPRICED | {"op": "replace"}, {"op": "replace", "items": {"tea": 3}}]
    shop.send([version | {"id": "o"} for version in versions], timestamp=1_600_000_000_000)
    work.drain()
    assert "Sent 1 message" in iihum("replay").err
    assert work.drain(**MENDED).metric("messages_total") == 1
    assert best(work) == [(("tea",), 3, 1)]


def test_a_message_too_large_for_the_rejected_topic_is_taken_from_the_input(shop, work, iihum):
    shop.create(config={"max.message.bytes": str(2**23)})
    large = UNPRICED | {"note": Random(1).randbytes(600_000).hex()}
    shop.send([large, large, {"transactions": [TEA, large, TEA]}])
    work.drain()
    delete_before(shop, shop.input, 1)
    said = iihum("replay").err
    assert "Sent 2 messages" in said
    assert "Skipped 1 large message" in said
    work.drain(**MENDED)
    assert best(work) == [(("tea",), 42, 4)]


def test_a_header_whose_name_is_not_text_stops_nothing(shop, work):
    shop.create()
    for value in (json.dumps(TEA).encode(), b"{", json.dumps(TEA).encode()):
        send_with_header_name(shop, b"\xff\xfe", value)
    shop.send([TEA], headers={"trace": "1"})
    work.drain(top_k=1)
    assert best(work) == [(("tea",), 3, 3)]
    assert len(shop.read(shop.rejected)) == 1


def test_an_old_bad_message_is_rejected_where_old_timestamps_are_refused(shop, work):
    shop.create()
    worker = work.start().wait_until_leading()
    configure(shop, shop.rejected, "message.timestamp.before.max.ms", "60000")
    shop.send([UNPRICED, TEA], timestamp=1_600_000_000_000)
    worker.wait_until_published(2)
    [rejected] = shop.read(shop.rejected)
    assert (json.loads(rejected.value()), headers(rejected)["timestamp"]) == (UNPRICED, "1600000000000")
