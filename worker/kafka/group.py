"""A group as an operator sees it: who leads what, and how to start it afresh."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import compress
from typing import Any, NamedTuple

import orjson
from confluent_kafka import KafkaException

from worker.decoding.headers import headers_of
from worker.errors import Failure
from worker.kafka.changelog import shard_states, stored_states
from worker.kafka.clients import Clients
from worker.kafka.placement import KeyOwners, stored_owners
from worker.kafka.reader import Reader
from worker.kafka.topics import TIMEOUT, Cluster, keys_topic
from worker.kafka.writer import Outgoing, Writer
from worker.protocol.changes import changes
from worker.protocol.output import label
from worker.settings import Topics
from worker.state.records import ShardState

_AWAITED = " input "  # in the topic of keys, before the name of a topic that a new group waits for


class ShardStatus(NamedTuple):
    number: int
    owner: str | None
    lag: int
    state: ShardState


def workers(cluster: Cluster, topics: Topics) -> list[tuple[str, list[int]]]:
    """The group's running workers, and the leases of each."""
    return sorted((member.client_id, _leases(member, topics)) for member in cluster.members(topics.group))


def _leases(member: Any, topics: Topics) -> list[int]:
    places = member.assignment.topic_partitions if member.assignment else []
    return [place.partition for place in places if place.topic == topics.changelog]


def note_awaited_input(clients: Clients, cluster: Cluster, topics: Topics) -> None:
    """Record for `iihum status` which topic a worker waits for.

    It goes to the topic of keys, since a changelog cannot be created before the input's partitions are known.
    """
    with suppress(Failure, KafkaException):  # the worker can do without it
        cluster.ensure_all([keys_topic(topics)])
        KeyOwners(clients, topics).ask_for([_AWAITED + topics.input_topic], 0)


def awaited_input(clients: Clients, cluster: Cluster, topics: Topics, state: ShardState | None) -> str | None:
    """The group's input topic, if that does not exist yet. `state` is any shard's, if there is one."""
    with suppress(Failure):
        if state:
            names = [state.basis["input_topic"]]
        else:
            noted = (name for name, _ in stored_owners(clients, cluster, topics) if name.startswith(_AWAITED))
            names = [name.removeprefix(_AWAITED) for name in noted]
        if names and not cluster.describe(names[-1]):
            return str(names[-1])
    return None


def status(clients: Clients, topics: Topics) -> tuple[list[ShardStatus], list[str], str | None]:
    """Each shard, the workers that lead none, and the input topic if the group waits for it."""
    cluster = Cluster(clients)
    states = stored_states(clients, cluster, topics)
    awaited = awaited_input(clients, cluster, topics, next(iter(states.values()), None))
    if awaited and not states:
        return [], [], awaited
    states, leases = states or shard_states(clients, cluster, topics), workers(cluster, topics)
    owners = {shard: worker for worker, shards in leases for shard in shards if shard in states}
    input_topic = next(iter(states.values())).basis["input_topic"]
    source = cluster.describe(input_topic)
    ends = cluster.ends(input_topic, range(source.partitions if source else 0))
    shards = []
    for number, state in states.items():
        partitions = [number] if state.basis["keyed"] or state.basis["shards"] > 1 else ends
        lag = sum(max(0, ends.get(p, 0) - state.positions.get(p, 0)) for p in partitions)
        shards.append(ShardStatus(number, owners.get(number), lag, state))
    return shards, [worker for worker, held in leases if states.keys().isdisjoint(held)], awaited


def require_idle(cluster: Cluster, topics: Topics) -> None:
    if running := workers(cluster, topics):
        raise Failure(
            f"group {topics.group} still has workers: {', '.join(dict(running))}. Stop them first; "
            "a worker that was killed stays listed until its --session-timeout has passed"
        )


def reset(
    clients: Clients,
    cluster: Cluster,
    topics: Topics,
    outputs: Iterable[str] = (),
    keep_if_empty: bool = False,
) -> bool:
    """Withdraw the group's sets, and delete its changelog and offsets. False if it had neither.

    `outputs` are further topics that may hold its sets. Cut short, it leaves a group that refuses to
    start, and can be run again.
    """
    require_idle(cluster, topics)
    outputs = _outputs(clients, cluster, topics, outputs)
    changelog = cluster.describe(topics.changelog)
    partitions = range(changelog.partitions if changelog else 0)
    # Only a group of several shards needs rights on its topic of keys.
    with suppress(*[Failure] * (len(partitions) < 2)):
        if cluster.describe(topics.keys) and any(cluster.ends(topics.keys, [0], False).values()):
            cluster.delete(topics.keys)
    if changelog and not (
        keep_if_empty and not any(cluster.ends(topics.changelog, partitions, False).values())
    ):
        for shard in partitions:  # a killed leader's open transaction would hide sets
            with closing(Writer(clients, f"{topics.group}-{shard}")) as writer:
                writer.fence_others([topics.changelog])
        cluster.delete(topics.changelog)
    for name in outputs:
        _withdraw_sets(clients, cluster, topics, name)
    return cluster.delete_group(topics.group) or changelog is not None


def _outputs(clients: Clients, cluster: Cluster, topics: Topics, further: Iterable[str]) -> list[str]:
    """Where the group may have sets: as its state says, if that can be read, and under the output's name."""
    names = {topics.output_topic}
    with suppress(Failure):
        names.update(
            name for state in stored_states(clients, cluster, topics).values() for name in state.outputs
        )
    for name in cluster.admin.list_topics(timeout=2 * TIMEOUT).topics:
        if name in further or name.startswith(f"{topics.output_topic}."):
            with suppress(Failure):  # then it is not ours
                cluster.require_rights(name, "write")
                names.add(name)
    return sorted(names)


def _withdraw_sets(clients: Clients, cluster: Cluster, topics: Topics, name: str) -> None:
    """Without tombstones, a stream that never comes again would keep its old set for ever."""
    group, latest = topics.group.encode(), {}
    for message in _read_all(clients, cluster, topics, name):
        latest[message.key(), message.partition()] = message
    ours = [one for one in latest.values() if one.value() and headers_of(one).get("group") == group]
    messages = [Outgoing(name, one.key(), None, one.partition(), {"group": group}) for one in ours]
    for changes_topic in {headers_of(one).get("changes", b"").decode() for one in ours} - {""}:
        sets = [one for one in ours if headers_of(one).get("changes") == changes_topic.encode()]
        events = _read_all(clients, cluster, topics, changes_topic)
        messages += _left_events(changes_topic, sets, events) if cluster.describe(changes_topic) else []
    if messages:
        with closing(Writer(clients, f"{topics.group}-0")) as writer:
            writer.fence_others(sorted({message.topic for message in messages}))
            writer.commit(messages)


def _read_all(clients: Clients, cluster: Cluster, topics: Topics, name: str) -> Iterator[Any]:
    if topic := cluster.describe(name):
        partitions = range(topic.partitions)
        with Reader(clients, topics.group, name, cluster.starts(name, partitions)) as reader:
            yield from reader.until(cluster.ends(name, partitions))


def _left_events(topic: str, sets: list[Any], events: Iterable[Any]) -> list[Outgoing]:
    """A `left` event for each pattern that is in a set, so that the changes go on adding up to the sets.

    A pattern's last event says whether it is. Where that event has expired, the published set does.
    """
    labels, inside = {}, defaultdict[Any, dict[bytes, bool]](dict)
    for part in (orjson.loads(message.value()) for message in sets):
        if "stream" in part:  # and so is not a row
            name = part.get("view"), part["stream"]
            labels[name] = label(part["stream"], part["epoch"], part["version"], part.get("view"))
            inside[name] |= dict.fromkeys(map(_items, part["patterns"] if part["complete"] else ()), True)
    for event in (orjson.loads(message.value()) for message in (events if labels else ())):
        name = event.get("view"), event["stream"]
        if name in labels and event["epoch"] == labels[name]["epoch"]:
            inside[name][_items(event)] = event["change"] == "entered"
    return [
        Outgoing(topic, name[1].encode(), event)
        for name, own in labels.items()
        for event in changes(b"\n".join(compress(inside[name], inside[name].values())), None, own)[1]
    ]


def _items(pattern: dict[str, Any]) -> bytes:
    return orjson.dumps(pattern["items"])[1:-1]
