"""librdkafka's in-process cluster, and stand-ins for what it lacks, so that the worker needs no change."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Event
from types import SimpleNamespace
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from worker.kafka.leases import Leases
from worker.kafka.topics import NO_TOPIC_ID, TIMEOUT
from worker.observe.compute import Watchdog
from worker.settings import Connection, Topics


@contextmanager
def mock_cluster() -> Iterator[Connection]:
    """The cluster listens on a free loopback port, and lives as long as the client that asked for it."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = host.list_topics(timeout=30).brokers.values()
    yield Connection(
        brokers=f"{broker.host}:{broker.port}",
        kafka=("check.crcs=false",),  # its commit markers have no checksums
        admin_client=_MetadataAdmin,
    )


class SoleWorkerLeases(Leases):
    """The only worker takes the only shard at once. Joining a group on this cluster takes three seconds."""

    def keep(self, halt: Event, watchdog: Watchdog) -> None:
        self.held, self.has_joined = frozenset({0}), True

    def may_claim(self, shard: int) -> bool:
        return shard in self.held


class _MetadataAdmin:
    """Answers the worker's admin calls, which this cluster does not take, from its metadata."""

    def __init__(self, config: dict[str, Any]) -> None:
        admin, self._brokers = AdminClient(config), config["bootstrap.servers"]
        self.list_topics, self.list_offsets, self.poll = admin.list_topics, admin.list_offsets, admin.poll

    def describe_topics(self, topics: TopicCollection, **_: object) -> dict[str, Future[Any]]:
        [name] = topics.topic_names
        if (listed := self.list_topics(name, TIMEOUT).topics[name]).error:
            raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART))
        topic = SimpleNamespace(partitions=listed.partitions, topic_id=NO_TOPIC_ID, authorized_operations=())
        return {name: _done(topic)}

    def describe_cluster(self, **_: object) -> Future[Any]:
        return _done(SimpleNamespace(nodes=[self._brokers]))

    def describe_configs(
        self, topics: list[ConfigResource], **_: object
    ) -> dict[ConfigResource, Future[Any]]:
        return {topic: _done({}) for topic in topics}

    def describe_consumer_groups(self, groups: list[str], **_: object) -> dict[str, Future[Any]]:
        """The one worker, with the lease that `SoleWorkerLeases` gives it."""
        [group] = groups
        lease = SimpleNamespace(topic_partitions=[TopicPartition(Topics(group=group).changelog, 0)])
        return {group: _done(SimpleNamespace(members=[SimpleNamespace(client_id="demo", assignment=lease)]))}

    def create_topics(self, topics: list[NewTopic], **_: object) -> dict[str, Future[Any]]:
        """The cluster creates a topic when a producer asks about it."""
        producer = Producer({"bootstrap.servers": self._brokers, "log_level": 0})
        return {new.topic: _done(producer.list_topics(new.topic, TIMEOUT)) for new in topics}


def _done(result: object) -> Future[Any]:
    future = Future[Any]()
    future.set_result(result)
    return future
