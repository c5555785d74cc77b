"""What a worker checks at its start, so that a standby which is ready can also lead."""

import logging
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import KafkaException

from worker.decoding.headers import headers_of
from worker.errors import Failure
from worker.kafka.backfill import fingerprint, has_history_left
from worker.kafka.changelog import stored_states
from worker.kafka.clients import Clients
from worker.kafka.compaction import CompactedInput
from worker.kafka.group import reset
from worker.kafka.reader import Reader
from worker.kafka.topics import (
    Cluster,
    Topic,
    TopicSpec,
    needed_topics,
    published_topics,
    question_topics,
    replay_topic,
    rounds_topic,
)
from worker.kafka.writer import LARGEST_MESSAGE, Writer
from worker.settings import Settings
from worker.state.basis import agree, starts_afresh
from worker.state.records import MAX_PIECE, Damaged

log = logging.getLogger("worker")


_UNLIMITED = 2**62


class OutputOwner:
    """Keeps two groups from publishing to one topic. It is that of the group that wrote its newest set."""

    def __init__(self, clients: Clients, cluster: Cluster, settings: Settings) -> None:
        self._clients, self._cluster, self._group = clients, cluster, settings.topics.group
        self._rows_topic = settings.rows_topic
        self._unchecked = set(published_topics(settings))
        self.ours: set[str] = set()

    def require(self, topics: Collection[str]) -> None:
        """Raise if one of these is another group's. A topic is looked at until it is seen to be ours."""
        for topic in self._unchecked.intersection(topics):
            owners = self._owners(topic)
            if others := sorted((owners or set()) - {self._group}):
                option = "--rows-topic" if topic == self._rows_topic else "--output-topic"
                raise Failure(
                    f"the topic {topic} holds the sets of group {others[0]}, which group {self._group} would "
                    f"overwrite. Give each group its own {option}"
                )
            if owners:
                self.ours.add(topic)
            if owners != set():
                self._unchecked.discard(topic)

    def _owners(self, topic: str) -> set[str] | None:
        """None if this user may not look."""
        cluster, owners = self._cluster, set()
        if not (found := cluster.describe(topic)):
            return set()
        try:
            cluster.require_rights(topic, "read")
        except Failure as failure:
            log.warning(f"cannot check that no other group publishes to {topic}: {failure}")
            return None
        if not (ends := {p: end for p, end in cluster.ends(topic, range(found.partitions)).items() if end}):
            return set()
        with Reader(self._clients, self._group, topic, {}, {"fetch.wait.max.ms": 10}) as reader:
            for partition, start in cluster.starts(topic, ends).items():
                seen = set()
                for key, group in reader.backwards(partition, start, ends[partition], _key_and_writer):
                    if group and key not in seen:
                        owners.add(group)
                        break
                    seen.add(key)
        return owners


def _key_and_writer(message: Any) -> tuple[bytes, str]:
    group = b"" if message.value() is None else headers_of(message).get("group", b"")
    return message.key(), group.decode(errors="replace")


class StartFindings(NamedTuple):
    """What the checks at the start have found out."""

    settings: Settings  # as agreed with the group
    shards: int
    changelog: Topic
    has_history: bool
    takes_questions: bool
    output_owner: OutputOwner
    compacted_input: CompactedInput | None


def check(
    clients: Clients, cluster: Cluster, settings: Settings, source: Topic, should_wait: Callable[[], bool]
) -> StartFindings:
    """Creates the group's topics. After a `KafkaException`, it can be called again."""
    topics, published = settings.topics, published_topics(settings)
    shards = source.partitions if settings.is_sharded else 1
    states = stored_states(clients, cluster, topics)
    if starts_afresh(settings, states.values(), shards):
        log.info(f"group {topics.group} has counted nothing, so it starts afresh on this worker's input")
        reset(clients, cluster, topics)
        states = {}
    settings = agree(settings, states.values(), shards)
    output_owner = OutputOwner(clients, cluster, settings)
    output_owner.require(published)
    compacted_input = check_input(clients, cluster, settings) if source.partitions else None

    wanted = needed_topics(settings, shards) + [rounds_topic(topics)] * (settings.has_rounds and shards > 1)
    wanted += [replay_topic(topics)] * any(state.forwards for state in states.values())
    changelog = cluster.ensure_all(wanted)[0]
    if changelog.partitions < shards:
        raise Failure(
            f"{topics.changelog} has {changelog.partitions} partitions, but needs one for each of the "
            f"{shards} shards. It holds no state, so add the partitions or delete it"
        )
    for topic in wanted:
        is_read = topic.name in (topics.changelog, topics.keys, topics.rounds, topics.replays)
        cluster.require_rights(topic.name, "write", *["read"] * is_read)
        _check_config(clients, cluster, settings, topic.name)

    has_history = bool(settings.history) or any("history" in state.progress for state in states.values())
    for state in states.values():
        has_history_left(settings, state)
    if settings.history and not states:
        fingerprint(settings)  # raises if a file is missing
    # The group's offsets show a lost state too, but they can expire. Another worker may have just begun.
    if output_owner.ours and not (states or stored_states(clients, cluster, topics)):
        raise Damaged(f"its state is missing, though {min(output_owner.ours)} holds the group's sets")
    _check_transactions(clients, settings, should_wait)

    _has_topics_for(cluster, "replay", [replay_topic(topics)], ["read"])
    takes_questions = _has_topics_for(cluster, "ask", question_topics(settings), ["read", "write"])
    return StartFindings(
        settings, shards, changelog, has_history, takes_questions, output_owner, compacted_input
    )


def check_input(clients: Clients, cluster: Cluster, settings: Settings) -> CompactedInput | None:
    name = settings.topics.input_topic
    cluster.require_rights(name, "read")
    if settings.accept_compaction:
        return None
    if (config := cluster.config(name)) is None:
        log.warning(
            f"cannot check that {name} is not compacted; compaction would drop orders that share a key"
        )
    elif "compact" in config.get("cleanup.policy", ""):
        compacted = CompactedInput(clients, cluster, settings)
        compacted.check()
        return compacted
    return None


def _check_config(clients: Clients, cluster: Cluster, settings: Settings, name: str) -> None:
    topics, config = settings.topics, cluster.config(name)
    if config is None and name == topics.changelog:
        log.warning(f"cannot check that {name} has cleanup.policy=compact; any other policy loses history")
    if not config:
        return
    if name == topics.changelog and (policy := config["cleanup.policy"]) != "compact":
        raise Failure(
            f"the changelog {name} has cleanup.policy={policy}, so Kafka would delete history; "
            "set cleanup.policy=compact on it"
        )
    least = LARGEST_MESSAGE if name == topics.rejected else MAX_PIECE + 2**14
    if (size := int(config.get("max.message.bytes") or least)) < least:
        raise Failure(
            f"the topic {name} has max.message.bytes={size}, which is too small for the worker's records; "
            f"set at least {LARGEST_MESSAGE} on it"
        )
    limits = ("message.timestamp.before.max.ms", "message.timestamp.difference.max.ms")
    if any(int(config.get(limit) or _UNLIMITED) < _UNLIMITED for limit in limits):
        clients.restamped.add(name)


def _check_transactions(clients: Clients, settings: Settings, should_wait: Callable[[], bool]) -> None:
    """Check the right to use transactions, under an id of its own so that no leader is fenced."""
    name, timeout = f"{settings.topics.group}-check", settings.transaction_timeout
    with closing(Writer(clients, name, timeout, should_wait)) as writer:
        try:
            writer.fence_others([settings.topics.changelog])
        except KafkaException as error:
            if not error.args[0].fatal():  # as it is when another worker that starts has fenced this check
                raise


def _has_topics_for(cluster: Cluster, command: str, wanted: list[TopicSpec], operations: list[str]) -> bool:
    """Whether the topics for a command are there. The worker can do without them."""
    try:
        cluster.ensure_all(wanted)
        for topic, operation in zip(wanted, operations, strict=True):
            cluster.require_rights(topic.name, operation)
    except Failure as failure:
        log.warning(f"`iihum {command}` will not work: {failure}")
        return False
    return True
