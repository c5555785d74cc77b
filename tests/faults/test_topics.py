"""Topics change or break under a group. It goes on exactly, or stops and says why."""

import json
import random

import pytest
from confluent_kafka import Producer

from tests.faults.checker import patterns_of, wait_until_published
from tests.faults.topics import add_partitions, configure, delete_before, leave_open, transactional
from tests.faults.workers import Workers, require_failure
from tests.processes import PATIENCE
from tests.shop import parse, triples

pytestmark = pytest.mark.faults

COMPACTED = {"cleanup.policy": "compact"}


def plain(number):
    return [{"items": {"tea": 1}}] * number


class TestInput:
    @pytest.fixture
    def crew(self, shop):
        return Workers(shop, partitions=1)

    @pytest.fixture
    def paused(self, crew, shop):
        """A frozen leader that has counted ten orders, and keeps its lease."""
        crew.session = 60
        shop.send(plain(10))
        worker = crew.start()
        shop.wait_for_set(10)
        worker.pause()
        return worker

    def test_removed_by_retention_while_stopped(self, crew, shop):
        shop.send(plain(10))
        crew.drain()
        shop.send(plain(30))
        delete_before(shop, shop.input, 25)
        crew.refused("offsets 10 to 24 of partition 0 .* deleted unread.*--accept-gap")
        crew.drain("--accept-gap")
        assert shop.sets()[-1]["transactions"] == 10 + 15

    def test_removed_by_retention_under_a_running_worker(self, shop, paused):
        hidden = transactional(shop, f"{shop.group}-shop")  # so that a fetch in flight brings nothing
        leave_open(hidden, shop.input, [(None, b'{"items": {"tea": 1}}')] * 30)
        delete_before(shop, shop.input, 25)
        hidden.commit_transaction(PATIENCE)
        paused.resume()
        require_failure(paused, "offsets 10 to 24 of partition 0 .* deleted unread")
        assert shop.sets()[-1]["transactions"] == 10

    def test_made_again(self, crew, shop, paused):
        shop.delete(shop.input)
        shop.create()
        shop.send(plain(30))  # more than before, so the old offset looks valid
        paused.resume()
        require_failure(paused, "deleted and made again.*--accept-gap")
        crew.refused("deleted and made again.*--accept-gap")
        assert shop.sets()[-1]["transactions"] == 10
        crew.drain("--accept-gap")
        assert shop.sets()[-1]["transactions"] == 10 + 30

    def test_aborted_and_open_transactions_are_not_counted(self, crew, shop):
        producer, order = transactional(shop, f"{shop.group}-shop"), (None, b'{"items": {"tea": 1}}')
        for orders, end in ((3, producer.commit_transaction), (50, producer.abort_transaction)):
            leave_open(producer, shop.input, [order] * orders)
            end(PATIENCE)
        leave_open(producer, shop.input, [order] * 700)
        crew.drain()
        assert shop.sets()[-1]["transactions"] == 3

    def test_added_partitions_are_picked_up(self, crew, shop):
        worker = crew.lead()
        add_partitions(shop, 4)
        producer = Producer(shop.client)  # a new one, which knows of them
        for partition in range(4):
            producer.produce(shop.input, json.dumps(crew.till.order()), partition=partition)
        assert producer.flush(PATIENCE) == 0
        crew.verify()
        assert shop.sets()[-1]["offsets"] == shop.ends()
        assert worker.running

    def test_added_partitions_stop_a_keyed_group(self, shop):
        crew = Workers(shop, partitions=2, keyed=True)
        worker = crew.lead()
        add_partitions(shop, 3)
        require_failure(worker, "has 3 partitions, but .* state for 2.*iihum backup")
        crew.refused("has 3 partitions, but .* state for 2")

    def test_bad_null_and_huge_messages_are_rejected_once(self, crew, shop):
        configure(shop, shop.input, "max.message.bytes", str(40 << 20))
        noise = random.Random(1).randbytes  # which does not compress
        bad = [b"{", None, b"", b"\xff\xfe", b"[" * 100_000, noise(2 << 20), noise(20 << 20)]
        worker = crew.start().wait_until_leading()
        crew.set_trap(worker, "SIGKILL", "before commit_transaction")
        shop.send([*plain(1), *bad])
        shop.send([b"{"], key=noise(2 << 20))
        shop.send([b"{"], timestamp=1)
        shop.send(plain(1))
        worker.finish(-9)

        crew.drain()
        crew.drain()
        assert shop.sets()[-1]["transactions"] == 2
        headers = [dict(message.headers()) for message in shop.read(shop.rejected)]
        tombstone = 1 + bad.index(None)  # which is skipped
        assert [int(each["offset"]) for each in headers] == [
            n for n in range(1, len(bad) + 3) if n != tombstone
        ]
        assert all(each["reason"] and each["detail"] for each in headers)


class TestChangelog:
    @pytest.fixture
    def crew(self, shop):
        """A stopped group with a history of several commits."""
        crew = Workers(shop)
        worker = crew.lead()
        crew.sell_and_verify()
        crew.sell_and_verify()
        assert worker.stop() == 0
        crew.till.sell()
        return crew

    def test_what_was_not_committed_is_ignored(self, crew, shop):
        poison = [(message.key(), b"never committed") for message in shop.read(shop.changelog)]
        producer = transactional(shop, f"{shop.group}-0")
        leave_open(producer, shop.changelog, poison)
        producer.abort_transaction(PATIENCE)
        crew.drain()  # from a changelog that ends in an aborted transaction
        crew.verify()

        crew.till.sell()
        leave_open(transactional(shop, f"{shop.group}-0"), shop.changelog, poison)
        crew.drain()
        crew.verify()

    def test_each_kind_of_damage_is_refused_until_it_is_mended(self, crew, shop):
        records = {message.key(): message.value() for message in shop.read(shop.changelog)}
        chunk = [key for key in records if key.startswith(b"log/")][1]
        flipped = records[chunk][:-1] + bytes([records[chunk][-1] ^ 1])
        for value, complaint in ((flipped, "damaged.*checksum"), (None, "damaged.*should have .* chunks")):
            shop.send([value], shop.changelog, key=chunk)
            crew.refused(complaint)
        shop.send([records[chunk]], shop.changelog, key=chunk)

        configure(shop, shop.changelog, "cleanup.policy", "compact,delete")
        crew.refused("set cleanup.policy=compact")
        configure(shop, shop.changelog, "cleanup.policy", "compact")
        crew.drain()
        crew.verify()

    def test_a_lost_beginning_end_or_whole_is_refused(self, crew, shop):
        messages = shop.read(shop.changelog)
        states = [n for n, message in enumerate(messages) if message.key() == b"state"]
        first_chunk = next(message for message in messages if message.key().startswith(b"log/"))
        configure(shop, shop.changelog, "cleanup.policy", "compact,delete")
        delete_before(shop, shop.changelog, first_chunk.offset() + 1)
        configure(shop, shop.changelog, "cleanup.policy", "compact")
        crew.refused("damaged.*should have .* chunks")

        shop.delete(shop.changelog)
        crew.refused("damaged: its state is missing")

        for message in messages[: states[1] + 1]:  # as from an old copy
            shop.send([message.value()], shop.changelog, key=message.key())
        crew.refused("damaged: its end is missing")


def test_a_window_survives_compaction_failover_and_restart(shop):
    crew = Workers(shop, partitions=1)
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.001"}
    shop.create(shop.changelog, 1, COMPACTED | eager)
    crew.options += ["--window", 50]
    leader, standby, orders = crew.start().wait_until_leading(), crew.start(), []

    def sell_and_compare():
        orders.extend(fresh := [crew.till.order() for _ in range(20)])
        shop.send(fresh)
        wait_until_published(shop)
        baskets = [{line["item"]: line["price"] for line in order["items"]} for order in orders[-50:]]
        last = shop.sets()[-1]
        assert triples(last["patterns"]) == patterns_of(baskets, last["query"])

    def is_compacted():
        sell_and_compare()
        return not any(m.key() == b"chunk/0/default" and m.value() for m in shop.read(shop.changelog))

    shop.wait_until(is_compacted, "compaction")
    standby.wait_until_ready()
    leader.kill()
    sell_and_compare()
    standby.kill()
    crew.start()
    sell_and_compare()


def test_a_large_set_is_split_and_never_seen_in_part(shop):
    crew = Workers(shop, items=[letter * 700 for letter in "abcdefghijklmnop"])
    crew.till.sell(4000)
    worker = crew.lead()
    whole = shop.sets()[-1]
    assert whole["parts"] >= 3

    crew.kill_at(worker, "after produce out")
    assert parse(shop.read(shop.output, "read_uncommitted")[-1])["part"] == 1
    assert parse(shop.read(shop.output)[-1])["part"] == whole["parts"]

    crew.start("--top-k", 5)  # a smaller set, whose writer must clear the parts of the last
    crew.verify()
    assert max(len(message.value() or b"") for message in shop.scan(shop.output)) <= 512 * 1024
