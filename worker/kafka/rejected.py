"""The rejected topic: how a message gets there, and how it is sent again."""

from collections import Counter
from contextlib import closing
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from confluent_kafka import Message

from miner import clock
from miner.errors import Reason
from worker.decoding.decoder import key_name
from worker.errors import Failure
from worker.kafka.changelog import last_record, shard_states
from worker.kafka.clients import Clients
from worker.kafka.key_owners import KeyOwners
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster, Topic
from worker.kafka.writer import Outgoing, Writer
from worker.settings import Topics
from worker.state.records import REPLAY, Progress, dump, load, spelled

_MOST_VALUE, _MOST_KEY, _MOST_DETAIL = 960_000, 16_384, 4_000  # together under a broker's default limit
_REPLAYED_AT_ONCE = 2_000
_COPY_FOR = "iihum-replay"  # the header of a replayed message: the epoch that rejected the original


def rejection(topic: str, epoch: str, message: Any, reason: Reason, detail: str, payload: bytes) -> Outgoing:
    """What goes to the rejected topic for one transaction of `message`, or for all of it."""
    key, timestamp = message.key(), message.timestamp()[1]
    headers = {
        "reason": reason.value,
        "detail": detail.encode(errors="replace")[:_MOST_DETAIL].decode(errors="ignore"),
        "topic": message.topic(),
        "partition": str(message.partition()),
        "offset": str(message.offset()),
        "timestamp": str(timestamp),
        "epoch": epoch,
    }
    if len(payload) > _MOST_VALUE or len(key or b"") > _MOST_KEY:
        headers["truncated"] = str(len(payload))
    value = None if message.value() is None else payload[:_MOST_VALUE]
    return Outgoing(topic, key and key[:_MOST_KEY], value, -1, headers, _allowed(timestamp))


def _allowed(timestamp: int) -> int:
    """A broker refuses a timestamp that is far ahead."""
    return max(0, min(timestamp, clock.now()))


def without_copies(messages: list[Any], epoch: str) -> list[Any]:
    """Leave out what was replayed for another group, or before a reset: this epoch has the original."""
    headers = list(map(Message.headers, messages))
    if not any(headers) or _COPY_FOR not in map(itemgetter(0), chain.from_iterable(filter(None, headers))):
        return messages
    ours = epoch.encode()
    pairs = zip(messages, headers, strict=True)
    return [message for message, marks in pairs if dict(marks or ()).get(_COPY_FOR, ours) == ours]


def replay(clients: Clients, topics: Topics) -> Counter[str]:
    """Send each rejected message that has not been sent yet back to where it came from.

    How far that has got is kept in the changelog, in the same transaction, so nothing is sent twice.
    Returns how many were `sent`, and how many were left as `truncated` or as `earlier` than a reset.
    """
    cluster, fates = Cluster(clients), Counter[str]()
    states = shard_states(clients, cluster, topics).values()
    epochs = {state.epoch for state in states}
    if not (rejected := cluster.describe(topics.rejected)):
        raise Failure(f"there is no topic {topics.rejected}")
    with closing(Writer(clients, f"{topics.group}-replay", 60, lambda: True)) as writer:
        writer.fence_others([topics.changelog, topics.input_topic])
        key_owners = KeyOwners(clients, topics)
        if any(state.basis["shards"] > 1 for state in states):
            key_owners.read(cluster.ends(topics.keys, [0])[0])
        offsets = _progress(clients, cluster, topics, rejected)
        with Reader(clients, topics.group, topics.rejected, offsets) as reader:
            unsent = reader.until(cluster.ends(topics.rejected, offsets))
            while messages := list(islice(unsent, _REPLAYED_AT_ONCE)):
                outgoing = []
                for message in messages:
                    fate, again = _again(message, epochs, key_owners)
                    fates[fate] += 1
                    outgoing += [again] if again else []
                    offsets[message.partition()] = message.offset() + 1
                progress = dump(REPLAY, Progress(topic_id=rejected.id, offsets=spelled(offsets)))
                writer.commit([*outgoing, Outgoing(topics.changelog, *progress, 0)])
    return fates


def _progress(clients: Clients, cluster: Cluster, topics: Topics, rejected: Topic) -> dict[int, int]:
    """The first offset in each partition of the rejected topic that no replay has passed."""
    starts = cluster.starts(topics.rejected, range(rejected.partitions))
    # Unsettled, because a leader's open transaction may be hiding the last replay's record.
    end = cluster.ends(topics.changelog, [0], settled=False)[0]
    if value := last_record(clients, cluster, topics, 0, end, REPLAY):
        progress = load(Progress, REPLAY, value)
        if progress.topic_id == rejected.id:
            return {p: max(start, progress.offsets.get(str(p), 0)) for p, start in starts.items()}
    return starts


def _again(message: Any, epochs: set[str], key_owners: KeyOwners) -> tuple[str, Outgoing | None]:
    headers = {name: (value or b"").decode(errors="replace") for name, value in message.headers() or ()}
    if headers.get("epoch") not in epochs:
        return "earlier", None
    if "truncated" in headers:
        return "truncated", None
    partition = key_owners.shard_of.get(key_name(message.key()), int(headers["partition"]))
    timestamp = _allowed(int(headers["timestamp"]))
    mark = {_COPY_FOR: headers["epoch"]}
    return "sent", Outgoing(headers["topic"], message.key(), message.value(), partition, mark, timestamp)
