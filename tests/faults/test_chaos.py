"""A short chaos run, and proof that its checker can fail."""

import json
from contextlib import suppress
from typing import NamedTuple

import pytest
from confluent_kafka import KafkaException

from tests.broker import QUICK_RESTART, JarBroker
from tests.faults.chaos import Chaos
from tests.faults.checker import Violation, check, check_messages
from tests.faults.workers import Workers
from tests.processes import wait_for
from tests.shop import Shop
from worker.kafka.clients import Clients
from worker.kafka.topics import Cluster
from worker.settings import Connection

pytestmark = pytest.mark.faults


def test_three_workers_under_load(own_broker, tmp_path):
    broker = own_broker(lambda folder: JarBroker(folder, settings=QUICK_RESTART))
    with Shop(broker.address, tmp_path, tidy=False) as shop:
        chaos = Chaos([broker], shop, seed=1, kind="plain")
        floods = ["costly_questions", "bad_batches", "large_orders"]
        checked = chaos.run(
            [*floods, "pause_in_commit", "kill_in_commit", "kill_broker", "kill", "terminate"]
        )
    assert checked.split_sets
    assert checked.rejections
    assert checked.changes


@pytest.mark.parametrize("sabotage", ["repeat", "loss"])
def test_the_checker_catches_a_worker_that_miscounts(crew, shop, sabotage):
    crew.env = {"RIG_SABOTAGE": sabotage}
    shop.send([crew.till.order() for _ in range(200)])
    crew.drain()
    with pytest.raises(Violation, match="miscounted"):
        check(shop)


def test_the_checker_catches_commits_that_are_not_atomic(crew, shop):
    crew.env, crew.session = {"RIG_SABOTAGE": "atomicity"}, 1
    crew.kill_at(crew.lead(), "after produce rejected")
    crew.drain()
    with pytest.raises(Violation, match=r"never rejected|gap or repeat"):
        check(shop)


class Altered(NamedTuple):
    """Stands in for a message."""

    original: object
    changes: dict

    def key(self):
        return self.original.key()

    def value(self):
        return json.dumps(json.loads(self.original.value()) | self.changes).encode()


def test_the_checker_catches_each_kind_of_tampering(shop):
    crew = Workers(shop, items=[letter * 300 for letter in "abcdefghijklmnopqr"])
    crew.options += ["--changes-topic", changes_topic := f"{shop.group}-changes"]
    crew.till.sell(6000)
    crew.lead()
    for _ in range(2):
        crew.sell_and_verify()
    inputs, out, rejected, changes = map(shop.read, (shop.input, shop.output, shop.rejected, changes_topic))
    assert [message.key() for message in out[-6:]] == [b"default/1", b"default/2"] * 3
    first, *others = json.loads(out[-1].value())["patterns"]
    off_by_one = [first | {"utility": first["utility"] + 1}, *others]
    conflict = next(message for message in rejected if dict(message.headers())["reason"] == b"conflict")
    bad = [message for message in rejected if b"bad-" in message.value()]

    def with_last(**fields):
        return out[:-2] + [Altered(part, fields) for part in out[-2:]]

    for complaint, outputs, rejections in [
        ("gap or repeat", out[:-4] + out[-2:], rejected),
        ("gap or repeat", out + out[-2:], rejected),
        ("partial set", out[:-3] + out[-2:], rejected),
        ("partial set", out[:-2] + out[-1:], rejected),
        ("partial set", out[:-1], rejected),
        ("lost", out[:-2], rejected),
        ("epoch changes", with_last(epoch="other"), rejected),
        ("offsets go back", with_last(offsets={}), rejected),
        ("miscounted", with_last(waiting=1), rejected),
        ("should end at", with_last(window={"through": "2020-01-01T00:00:00Z"}), rejected),
        ("wrong patterns", [*out[:-1], Altered(out[-1], {"patterns": off_by_one})], rejected),
        ("wrong patterns", [*out[:-1], Altered(out[-1], {"patterns": others, "complete": False})], rejected),
        ("is not complete", with_last(complete=False), rejected),
        ("never rejected", out, bad[1:]),
        ("rejected twice", out, rejected + bad[:1]),
        ("rejected twice", out, [*rejected, conflict]),
        ("a good message was rejected", out, [*rejected, inputs[-1]]),
    ]:
        with pytest.raises(Violation, match=complaint):
            check_messages(inputs, [outputs], rejections)
    assert check_messages(inputs, [out], rejected, changes).changes == len(changes)
    for tampered in changes[1:], changes + changes[:1]:
        with pytest.raises(Violation, match="changes do not add up"):
            check_messages(inputs, [out], rejected, tampered)


def test_offsets_can_be_looked_up_again_after_a_broker_restarts(own_broker, tmp_path):
    broker = own_broker(lambda folder: JarBroker(folder, settings=QUICK_RESTART))
    with Shop(broker.address, tmp_path, tidy=False) as shop:
        shop.create()
        shop.send([b"one"])
        cluster = Cluster(Clients(Connection(brokers=broker.address)))

        def ends():
            with suppress(KafkaException):
                return cluster.ends(shop.input, [0])

        assert wait_for(ends, "the offsets") == {0: 1}
        broker.stop()
        broker.start()
        assert wait_for(ends, "the offsets", seconds=60) == {0: 1}
