"""Looks up topics and offsets, and creates the topics that a group owns."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic, OffsetSpec, ResourceType

from worker.errors import Failure
from worker.kafka.clients import Clients, is_denied
from worker.settings import Settings, Topics

TIMEOUT = 5.0
_STALE_LEADER = (KafkaError.FENCED_LEADER_EPOCH, KafkaError.NOT_LEADER_FOR_PARTITION)
_NO_COORDINATOR = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)
NO_TOPIC_ID = "A" * 22  # zero, in base 64

_SIZED = {"max.message.bytes": "1048588", "retention.bytes": "-1"}
# Small segments, since only closed ones are compacted.
_COMPACTED = _SIZED | {"cleanup.policy": "compact", "segment.bytes": str(64 * 2**20)}
# A rejected message keeps its own timestamp, so a time limit could delete it on arrival.
_KEPT = _SIZED | {"cleanup.policy": "delete", "retention.ms": "-1"}
# Kafka deletes only whole segments, and by default begins a new one once a week.
_FOR_AN_HOUR = _SIZED | {"cleanup.policy": "delete", "retention.ms": "3600000", "segment.ms": "600000"}
_FOR_A_MINUTE = _FOR_AN_HOUR | {
    "retention.ms": "60000",
    "segment.ms": "60000",
    "segment.bytes": _COMPACTED["segment.bytes"],
}
_REPLICAS = 3
# Managed clusters keep these settings to themselves.
_OPTIONAL = "segment.bytes", "segment.ms", "min.insync.replicas"
_NOT_ALLOWED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REPLICATION_FACTOR)


class Topic(NamedTuple):
    partitions: int
    id: str | None  # differs for a topic that was deleted and made again; None where the cluster has no ids


NO_TOPIC = Topic(0, None)


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    config: Mapping[str, str]


def published_topics(settings: Settings) -> list[str]:
    """The compacted topics that hold the current sets."""
    sets = [view.topic(settings.topics.output_topic) for view in settings.all_views]
    return [*sets, settings.rows_topic] if settings.rows_topic else sets


def needed_topics(settings: Settings, shards: int) -> list[TopicSpec]:
    """What a leader writes. The changelog comes first."""
    topics = settings.topics
    return [
        changelog_topic(topics, shards),
        *(TopicSpec(name, shards, _COMPACTED) for name in published_topics(settings)),
        TopicSpec(topics.rejected, 1, _KEPT),
        *([keys_topic(topics)] if shards > 1 else []),
        *([TopicSpec(settings.changes_topic, shards, _SIZED)] if settings.changes_topic else []),
    ]


def changelog_topic(topics: Topics, shards: int) -> TopicSpec:
    return TopicSpec(topics.changelog, shards, _COMPACTED)


def keys_topic(topics: Topics) -> TopicSpec:
    return TopicSpec(topics.keys, 1, _KEPT)


def rounds_topic(topics: Topics) -> TopicSpec:
    return TopicSpec(topics.rounds, 2, _FOR_A_MINUTE)


def replay_topic(topics: Topics) -> TopicSpec:
    return TopicSpec(topics.replays, 1, _KEPT)


def question_topics(settings: Settings) -> list[TopicSpec]:
    return [
        TopicSpec(settings.topics.questions, 1, _FOR_AN_HOUR),
        TopicSpec(settings.topics.answers, 1, _FOR_AN_HOUR),
    ]


class Cluster:
    """Raises `Failure` where the user lacks a right, and `KafkaException` where a retry may help."""

    def __init__(self, clients: Clients) -> None:
        self._clients, self.admin = clients, clients.admin()

    def describe(self, name: str) -> Topic | None:
        """None if there is no such topic."""
        try:
            found = self.admin.describe_topics(TopicCollection([name]), request_timeout=TIMEOUT)[
                name
            ].result()
            return Topic(
                len(found.partitions), None if str(found.topic_id) == NO_TOPIC_ID else str(found.topic_id)
            )
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            if is_denied(error.args[0]):
                raise self._clients.failure(error.args[0], f"use the topic {name}") from None
            raise

    def offsets(
        self, name: str, partitions: Collection[int], spec: OffsetSpec, settled: bool = True
    ) -> dict[int, int]:
        """The offset that `spec` asks for in each partition. A settled one is before any open transaction."""
        if not partitions:
            return {}
        answers = self.admin.list_offsets(
            {TopicPartition(name, partition): spec for partition in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED if settled else IsolationLevel.READ_UNCOMMITTED,
            request_timeout=TIMEOUT,
        )
        try:
            return {place.partition: answer.result().offset for place, answer in answers.items()}
        except KafkaException as error:
            if error.args[0].code() in _STALE_LEADER:  # or every retry would fail alike, for minutes
                self.admin.list_topics(name, TIMEOUT)
            raise

    def starts(self, name: str, partitions: Collection[int]) -> dict[int, int]:
        return self.offsets(name, partitions, OffsetSpec.earliest())

    def ends(self, name: str, partitions: Collection[int], settled: bool = True) -> dict[int, int]:
        return self.offsets(name, partitions, OffsetSpec.latest(), settled)

    def ensure(self, name: str, partitions: int = -1, config: Mapping[str, str] | None = None) -> Topic:
        return self.ensure_all([TopicSpec(name, partitions, config or {})])[0]

    def ensure_all(self, wanted: Collection[TopicSpec]) -> list[Topic]:
        """The topics, created if need be. If that is refused, the `Failure` says what to create."""
        found = {topic.name: self.describe(topic.name) for topic in wanted}
        if missing := [topic for topic in wanted if not found[topic.name]]:
            self._create(missing)
        deadline = time.monotonic() + 2 * TIMEOUT
        for name in found:
            while not found[name]:
                if time.monotonic() > deadline:
                    raise KafkaException(
                        KafkaError(KafkaError._TIMED_OUT, f"the new topic {name} has not appeared yet")
                    )
                time.sleep(0.02)
                found[name] = self.describe(name)
        return list(filter(None, found.values()))

    def _create(self, wanted: Collection[TopicSpec]) -> None:
        replicas = min(_REPLICAS, len(self.admin.describe_cluster(request_timeout=TIMEOUT).result().nodes))
        errors = self._try_creating([_new_topic(topic, replicas) for topic in wanted])
        if refused := [t for t in wanted if t.name in errors and errors[t.name].code() in _NOT_ALLOWED]:
            errors = {name: error for name, error in errors.items() if error.code() not in _NOT_ALLOWED}
            errors |= self._try_creating([_new_topic(topic, None) for topic in refused])
        for error in errors.values():
            if error.code() < 0 or error.code() == KafkaError.REQUEST_TIMED_OUT:  # no verdict from the broker
                raise KafkaException(error)
            commands = "".join(f"\n  {_command(topic, replicas)}" for topic in wanted if topic.name in errors)
            cause = self._clients.failure(error, f"create {', '.join(errors)}")
            raise Failure(f"{cause}. Have them created like this:{commands}")

    def _try_creating(self, new: list[NewTopic]) -> dict[str, KafkaError]:
        results = self.admin.create_topics(new, request_timeout=2 * TIMEOUT, operation_timeout=TIMEOUT)
        errors = {name: error.args[0] for name, result in results.items() if (error := result.exception())}
        return {name: e for name, e in errors.items() if e.code() != KafkaError.TOPIC_ALREADY_EXISTS}

    def delete(self, name: str) -> None:
        """Returns once it is gone, so that it can be made again."""
        with self._clients.explained(f"delete the topic {name}"):
            self.admin.delete_topics([name], operation_timeout=TIMEOUT)[name].result()
        deadline = time.monotonic() + 2 * TIMEOUT
        while self.describe(name) and time.monotonic() < deadline:
            time.sleep(0.02)

    def config(self, name: str) -> dict[str, str] | None:
        """A topic's settings. None if this user may not see them."""
        resource = ConfigResource(ResourceType.TOPIC, name)
        try:
            entries = self.admin.describe_configs([resource], request_timeout=TIMEOUT)[resource].result()
        except KafkaException as error:
            if not is_denied(error.args[0]):
                raise
            return None
        return {key: entry.value for key, entry in entries.items()}

    def require_rights(self, name: str, *operations: str) -> None:
        """Raise if the broker says that this user may not `read` or `write` the topic."""
        asked = self.admin.describe_topics(
            TopicCollection([name]), request_timeout=TIMEOUT, include_authorized_operations=True
        )
        granted = {operation.name.lower() for operation in asked[name].result().authorized_operations or ()}
        for operation in operations:
            if "describe" in granted and operation not in granted:  # or it has not said
                raise Failure(f"cannot {operation} the topic {name}: this user lacks the right")

    def members(self, group: str) -> list[Any]:
        described = self._of_group(self.admin.describe_consumer_groups, group)
        return described[0].members if described else []

    def delete_group(self, group: str) -> bool:
        """False if there was none."""
        with self._clients.explained(f"delete the group {group}"):
            return bool(self._of_group(self.admin.delete_consumer_groups, group))

    def _of_group(self, call: Callable[..., Any], group: str) -> list[Any]:
        """The call's result, if the group exists. A new cluster takes a moment to find a coordinator."""
        deadline = time.monotonic() + 6 * TIMEOUT
        while True:
            try:
                return [call([group], request_timeout=2 * TIMEOUT)[group].result()]
            except KafkaException as error:
                if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                    return []
                if error.args[0].code() not in _NO_COORDINATOR or time.monotonic() > deadline:
                    raise
            time.sleep(0.2)


def _new_topic(topic: TopicSpec, replicas: int | None) -> NewTopic:
    """Without `replicas`, all that can be is left to the cluster."""
    config = dict(topic.config) | ({"min.insync.replicas": "2"} if replicas == _REPLICAS else {})
    if replicas is None:
        config = {key: value for key, value in config.items() if key not in _OPTIONAL}
    return NewTopic(topic.name, topic.partitions, replicas or -1, config=config)


def _command(topic: TopicSpec, replicas: int) -> str:
    partitions = f" --partitions {topic.partitions}" if topic.partitions > 0 else ""
    config = "".join(f" --config {key}={value}" for key, value in _new_topic(topic, replicas).config.items())
    return (
        f"kafka-topics.sh --bootstrap-server BROKER --create --topic {topic.name}{partitions} "
        f"--replication-factor {replicas}{config}"
    )
