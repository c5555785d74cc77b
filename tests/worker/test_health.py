"""The limits and the health of a worker."""

import urllib.error
import urllib.request
from concurrent.futures import Future
from threading import Event
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from miner.ledger.ledger import Ledger
from tests.http.served import Client
from tests.processes import PATIENCE, free_port, wait_for
from tests.worker.running import settings
from worker.errors import RegistryDown
from worker.kafka.topics import Cluster, needed_topics
from worker.kafka.writer import Writer
from worker.observe.memory import available_bytes

TEA = {"items": {"tea": 1}}


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [
        ("0::/shop.slice/a.service", "", "memory.max"),
        ("4:memory:/shop.slice/a.service", "memory", "memory.limit_in_bytes"),
    ],
)
def test_a_limit_on_any_enclosing_control_group_is_seen(tmp_path, line, folder, name):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"9:name=systemd:/\n{line}\n")
    (own := tmp_path / "sys/fs/cgroup" / folder / "shop.slice/a.service").mkdir(parents=True)
    (own / name).write_text("max\n")
    (own.parent / name).write_text("7000\n")
    assert available_bytes(tmp_path) == 7000
    (own / name).write_text("5000\n")
    assert available_bytes(tmp_path) == 5000


def test_a_hang_inside_the_kafka_client_is_unhealthy(shop, work, monkeypatch):
    def liveness_error():
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/healthz"
            ).close()
        except urllib.error.HTTPError as error:
            return error.read().decode()
        return ""

    shop.create()
    port, over = free_port(), Event()
    worker = work.start(metrics_port=port, max_seconds=1, stuck_seconds=2).wait_until_leading()
    worker.wait_for(lambda: not liveness_error(), "good health")  # a busy machine can pass so short a limit
    commit = Writer.commit
    monkeypatch.setattr(Writer, "commit", lambda *given: over.wait() and commit(*given))
    shop.send([TEA])
    try:
        worker.wait_for(lambda: "shard-0 has been stuck" in liveness_error(), "the failed health check")
    finally:
        over.set()


def test_a_scrape_does_not_wait_for_a_batch_and_so_holds_up_no_health_check(shop, work, monkeypatch):
    shop.create()
    port, has_begun, over, move = free_port(), Event(), Event(), Ledger.move
    work.start(metrics_port=port).wait_until_leading()
    monkeypatch.setattr(Ledger, "move", lambda ledger: has_begun.set() or (over.wait() and move(ledger)))
    shop.send([TEA])
    try:
        assert has_begun.wait(PATIENCE)
        assert b"iihum_orders_ahead 0" in Client(f"http://127.0.0.1:{port}/").get("/metrics").body
    finally:
        over.set()


def test_one_shard_does_not_hide_that_another_waits_for_the_registry(shop, work, monkeypatch):
    def read(*_):
        raise RegistryDown("the registry does not answer")

    read.kind_of = read
    monkeypatch.setattr("worker.decoding.decoder.registry_reader", lambda *_: read)
    shop.create(partitions=2)
    shop.send([b"\0\0\0\0\1\2\6tea"], key="north", partition=0)
    worker = work.start(keyed=True, schema_registry="mock")
    worker.wait_for(lambda: worker.metric("paused", cause="registry"), "the pause")
    for sent in range(1, 4):
        shop.send([TEA], key="south", partition=1)
        worker.wait_for(lambda sent=sent: worker.metric("messages_total") == sent, "the other shard")
        assert worker.metric("paused", cause="registry") == 1
    assert worker.stop().metric("paused", cause="registry") == 0


def test_a_standby_gives_up_its_warm_up_to_lead(shop, work, monkeypatch):
    def warm(replica, stop, least):
        """A search that ends only when it is told to."""
        yield lambda: searching.set() or wait_for(stop.is_set, "the word to stop", pause=0.02)

    searching = Event()
    shop.create()
    leader = work.start().wait_until_leading()
    monkeypatch.setattr("worker.state.replica.Replica.warm", warm)
    standby = work.start()
    standby.wait_for(searching.is_set, "its warm-up")
    leader.stop()
    standby.wait_until_leading()


class Managed:
    """An admin client for a cluster whose policy refuses some topic settings."""

    def __init__(self, brokers, refused=()):
        self.brokers, self.refused, self.created = brokers, set(refused), {}

    def describe_cluster(self, **_):
        (described := Future()).set_result(SimpleNamespace(nodes=range(self.brokers)))
        return described

    def create_topics(self, topics, **_):
        results = {topic.topic: Future() for topic in topics}
        for topic in topics:
            if self.refused & topic.config.keys():
                results[topic.topic].set_exception(KafkaException(KafkaError(KafkaError.POLICY_VIOLATION)))
            else:
                results[topic.topic].set_result(self.created.setdefault(topic.topic, topic))
        return results


def created_changelog(admin):
    cluster = Cluster(SimpleNamespace(admin=lambda: admin))
    cluster.describe = admin.created.get
    return cluster.ensure_all(needed_topics(settings(), 1))[0]


@pytest.mark.parametrize(("brokers", "replicas", "in_sync"), [(1, 1, None), (2, 2, None), (5, 3, "2")])
def test_our_topics_get_up_to_three_replicas(brokers, replicas, in_sync):
    topic = created_changelog(Managed(brokers))
    assert (topic.replication_factor, topic.config.get("min.insync.replicas")) == (replicas, in_sync)


def test_a_cluster_may_keep_the_segment_size_to_itself():
    topic = created_changelog(Managed(3, ["segment.bytes"]))
    assert topic.config["cleanup.policy"] == "compact"
