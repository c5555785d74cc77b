"""The limits and the health of a worker."""

import time
import urllib.error
import urllib.request
from concurrent.futures import Future
from threading import Event
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from tests.processes import free_port
from tests.worker.running import settings
from worker.errors import RegistryDown
from worker.kafka.clients import Clients
from worker.kafka.group import workers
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
    def illness():
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{port}/healthz"
            ).close()
        except urllib.error.HTTPError as error:
            return error.read().decode()
        return ""

    shop.create()
    worker, over = work.start(metrics_port=(port := free_port())).wait_until_leading(), Event()
    assert not illness()
    commit = Writer.commit
    monkeypatch.setattr(Writer, "commit", lambda *given: over.wait() and commit(*given))
    monkeypatch.setattr("worker.health.monitor._STUCK_SECONDS", 1.5 - settings().budget.max_seconds)
    shop.send([TEA])
    try:
        worker.wait_for(lambda: "shard-0 has been stuck" in illness(), "the illness")
    finally:
        over.set()


def test_one_shard_does_not_hide_that_another_waits_for_the_registry(shop, work, monkeypatch):
    def read(*_):
        raise RegistryDown("the registry does not answer")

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
    monkeypatch.setattr("worker.shard.lifecycle._WARM_TRANSACTIONS", 1)
    shop.create()
    shop.send([{"items": {f"item-{n}": 1 for n in range(60)}}])
    leader = work.start(top_k=1).wait_until_published(1)
    standby = work.start(min_share="10%", max_seconds=3600, max_patterns=10**15, min_size=30)
    standby.wait_for(lambda: standby.metric("shards", role="standby"), "a standby")
    standby.wait_for(lambda: len(workers(Cluster(Clients(work.connection)), work.topics)) == 2, "it to join")
    time.sleep(1)  # for it to begin its search, which would last for hours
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
    cluster = Cluster(SimpleNamespace(is_embedded=False, admin=lambda: admin))
    cluster.describe = admin.created.get
    return cluster.ensure_all(needed_topics(settings(), 1))[0]


@pytest.mark.parametrize(("brokers", "replicas", "in_sync"), [(1, 1, None), (2, 2, None), (5, 3, "2")])
def test_our_topics_get_up_to_three_replicas(brokers, replicas, in_sync):
    topic = created_changelog(Managed(brokers))
    assert (topic.replication_factor, topic.config.get("min.insync.replicas")) == (replicas, in_sync)


def test_a_cluster_may_keep_the_segment_size_to_itself():
    topic = created_changelog(Managed(3, ["segment.bytes"]))
    assert topic.config["cleanup.policy"] == "compact"
