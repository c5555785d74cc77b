"""A group as an operator sees it: who leads what, and how to start it afresh."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException

from worker.decoding.headers import headers_of
from worker.errors import Failure
from worker.kafka.changelog import shard_states, stored_states
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import TIMEOUT, Cluster
from worker.kafka.writer import Outgoing, Writer
from worker.settings import Topics
from worker.state.records import ShardState

_NO_COORDINATOR = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)


class ShardStatus(NamedTuple):
    number: int
    owner: str | None
    lag: int
    state: ShardState


def workers(cluster: Cluster, topics: Topics) -> list[tuple[str, list[int]]]:
    """The group's running workers, and the leases of each."""
    if cluster.is_embedded:
        return []
    try:
        members = _of_group(cluster.admin.describe_consumer_groups, topics.group).members
    except KafkaException as error:
        if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
            raise
        return []
    return sorted((member.client_id, _leases(member, topics)) for member in members)


def _of_group(call: Callable[..., Any], group: str) -> Any:
    """A new cluster has no broker for groups until it is first asked for one."""
    deadline = time.monotonic() + 6 * TIMEOUT
    while True:
        try:
            return call([group], request_timeout=2 * TIMEOUT)[group].result()
        except KafkaException as error:
            if error.args[0].code() not in _NO_COORDINATOR or time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def _leases(member: Any, topics: Topics) -> list[int]:
    places = member.assignment.topic_partitions if member.assignment else []
    return [place.partition for place in places if place.topic == topics.changelog]


def status(clients: Clients, topics: Topics) -> tuple[list[ShardStatus], list[str]]:
    """Each shard, and the workers that lead none."""
    cluster = Cluster(clients)
    states, leases = shard_states(clients, cluster, topics), workers(cluster, topics)
    owners = {shard: worker for worker, shards in leases for shard in shards if shard in states}
    input_topic = next(iter(states.values())).basis["input_topic"]
    source = cluster.describe(input_topic)
    ends = cluster.ends(input_topic, range(source.partitions if source else 0))
    shards = []
    for number, state in states.items():
        partitions = [number] if state.basis["keyed"] or state.basis["shards"] > 1 else ends
        lag = sum(max(0, ends.get(p, 0) - state.positions.get(p, 0)) for p in partitions)
        shards.append(ShardStatus(number, owners.get(number), lag, state))
    return shards, [worker for worker, held in leases if states.keys().isdisjoint(held)]


def require_idle(cluster: Cluster, topics: Topics) -> None:
    if running := workers(cluster, topics):
        raise Failure(
            f"group {topics.group} still has workers: {', '.join(dict(running))}. Stop them first; "
            "one that was killed stays listed for its --session-timeout"
        )


def reset(clients: Clients, cluster: Cluster, topics: Topics, keep_if_empty: bool = False) -> bool:
    """Withdraw the group's sets, and delete its changelog and offsets. False if it had neither.

    Cut short, it leaves a group that refuses to start, and can be run again.
    """
    require_idle(cluster, topics)
    outputs = _outputs(clients, cluster, topics)
    changelog = cluster.describe(topics.changelog)
    partitions = range(changelog.partitions if changelog else 0)
    if changelog and not (
        keep_if_empty and not any(cluster.ends(topics.changelog, partitions, False).values())
    ):
        for shard in partitions:  # a killed leader's open transaction would hide sets
            with closing(Writer(clients, f"{topics.group}-{shard}", 60, lambda: True)) as writer:
                writer.fence_others([topics.changelog])
        keys = [topics.keys] if changelog.partitions > 1 and cluster.describe(topics.keys) else []
        for name in [*keys, topics.changelog]:
            cluster.delete(name)
    for name in outputs:
        _withdraw_sets(clients, cluster, topics, name)
    try:
        _of_group(cluster.admin.delete_consumer_groups, topics.group)
    except KafkaException as error:
        if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
            raise clients.failure(error.args[0], f"delete the group {topics.group}") from None
        return changelog is not None
    return True


def _outputs(clients: Clients, cluster: Cluster, topics: Topics) -> list[str]:
    """Where the group may have sets: as its state says, if that can be read, and under the output's name."""
    names = {topics.output_topic}
    with suppress(Failure):
        names.update(
            name for state in stored_states(clients, cluster, topics).values() for name in state.outputs
        )
    for name in cluster.admin.list_topics(timeout=2 * TIMEOUT).topics:
        if name.startswith(f"{topics.output_topic}."):
            with suppress(Failure):  # then it is not ours
                cluster.require_rights(name, "write")
                names.add(name)
    return sorted(names)


def _withdraw_sets(clients: Clients, cluster: Cluster, topics: Topics, name: str) -> None:
    """Without tombstones, a stream that never comes again would keep its old set for ever."""
    if not (output := cluster.describe(name)):
        return
    partitions, group = range(output.partitions), topics.group.encode()
    with Reader(clients, topics.group, name, cluster.starts(name, partitions)) as reader:
        is_ours = {
            (message.key(), message.partition()): message.value() is not None
            and headers_of(message).get("group") == group
            for message in reader.until(cluster.ends(name, partitions))
        }
    tombstones = [
        Outgoing(name, key, None, p, {"group": group}) for (key, p), live in is_ours.items() if live
    ]
    with closing(Writer(clients, f"{topics.group}-0", 60, lambda: True)) as writer:
        writer.fence_others([name])
        writer.commit(tombstones)
