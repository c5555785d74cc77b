"""Rejected messages, and replaying them. They come through GROUP-replays, and keep their input offsets."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from miner.batch import NO_TIME
from miner.common import times
from miner.errors import Reason
from worker.decoding.decoder import decode, make_decoder
from worker.decoding.headers import headers_of
from worker.errors import Failure
from worker.kafka.changelog import last_record, shard_states, stored_states
from worker.kafka.clients import Clients
from worker.kafka.messages import Messages
from worker.kafka.reader import SMALL_FETCHES, Reader
from worker.kafka.topics import Cluster, Topic, replay_topic
from worker.kafka.writer import Outgoing, Writer
from worker.settings import Settings, Topics
from worker.state.records import REPLAY, ReplayProgress, ShardState, dump, load, spelled

log = logging.getLogger("worker")

_MOST_VALUE, _MOST_KEY, _MOST_DETAIL = 960_000, 16_384, 4_000  # together under a broker's default limit
_KEY_SCHEMA = "__key_schema_id"


_SENT_AT_ONCE = 200
_LOOK_SECONDS = 1.0
_PLACE = ("partition", "offset", "timestamp")


def rejected_message(
    topic: str,
    epoch: str,
    messages: Messages,
    index: int,
    reason: Reason,
    detail: str,
    payload: bytes,
    shard: int | None = None,
) -> Outgoing:
    """For a message, or one of its transactions. `shard` is where it belongs, if that is elsewhere."""
    message, place = messages.held[index], messages.place(index)
    key = message.key()
    headers: dict[str, str | bytes] = {
        "reason": reason.value,
        "detail": detail.encode(errors="replace")[:_MOST_DETAIL].decode(errors="ignore"),
        "topic": place.topic,
        "partition": str(place.partition),
        "offset": str(place.offset),
        "timestamp": str(place.timestamp),
        "epoch": epoch,
    }
    if key and (schema := headers_of(message).get(_KEY_SCHEMA)):  # the payload has its own in front
        headers[_KEY_SCHEMA] = schema[:64]
    if shard is not None:
        headers["shard"] = str(shard)
    if len(payload) > _MOST_VALUE or len(key or b"") > _MOST_KEY:
        headers["truncated"] = str(len(payload))
    value = None if message.value() is None else payload[:_MOST_VALUE]
    timestamp = max(0, min(place.timestamp, times.now()))  # a broker refuses one that is far ahead
    return Outgoing(topic, key and key[:_MOST_KEY], value, -1, headers, timestamp)


def replay(clients: Clients, topics: Topics) -> Counter[str]:
    """Hand the group each rejected message that it has not been handed yet.

    How far that has got is kept in the changelog, in the same transaction, so nothing is sent twice.
    Returns how many were `sent`, and how many were left as `gone` from the input or `earlier` than a reset.
    """
    cluster, outcomes = Cluster(clients), Counter[str]()
    states = list(shard_states(clients, cluster, topics).values())
    state = states[0]
    if not (rejected := cluster.describe(topics.rejected)):
        raise Failure(f"there is no topic {topics.rejected}, so there is nothing to replay")
    cluster.ensure_all([replay_topic(topics)])
    with closing(Writer(clients, f"{topics.group}-replay")) as writer:
        writer.fence_others([topics.changelog, topics.replays])
        offsets = _progress(clients, cluster, topics, rejected)
        with Reader(clients, topics.group, topics.rejected, offsets, SMALL_FETCHES) as reader:
            unsent = reader.until(cluster.ends(topics.rejected, offsets))
            while messages := list(islice(unsent, _SENT_AT_ONCE)):
                outgoing = []
                for message in messages:
                    outcomes[outcome := _outcome(cluster, headers := headers_of(message), states)] += 1
                    if outcome == "sent":
                        headers = addressed(headers, state)
                        outgoing.append(Outgoing(topics.replays, message.key(), message.value(), 0, headers))
                    offsets[message.partition()] = message.offset() + 1
                progress = dump(REPLAY, ReplayProgress(topic_id=rejected.id, offsets=spelled(offsets)))
                writer.commit([*outgoing, Outgoing(topics.changelog, *progress, 0)])
    return outcomes


def _progress(clients: Clients, cluster: Cluster, topics: Topics, rejected: Topic) -> dict[int, int]:
    """The first offset in each partition of the rejected topic that no replay has passed."""
    starts = cluster.starts(topics.rejected, range(rejected.partitions))
    # Unsettled, because a leader's open transaction may be hiding the last replay's record.
    end = cluster.ends(topics.changelog, [0], settled=False)[0]
    if value := last_record(clients, cluster, topics, 0, end, REPLAY):
        progress = load(ReplayProgress, REPLAY, value)
        if progress.topic_id == rejected.id:
            return {p: max(start, progress.offsets.get(str(p), 0)) for p, start in starts.items()}
    return starts


def _outcome(cluster: Cluster, headers: dict[str, bytes], states: list[ShardState]) -> str:
    epoch = headers.get("epoch", b"").decode(errors="replace")
    partition, offset = int(headers["partition"]), int(headers["offset"])
    # What an earlier epoch read after its backup, the group has read again.
    backed_up = states[0].progress.get("epochs", {}).get(epoch, {}).get(str(partition), 0)
    if epoch != states[0].epoch and offset >= backed_up:
        return "earlier"
    if "truncated" in headers and not _has(cluster, states[0].basis["input_topic"], partition, offset):
        return "gone"
    return "sent"


def _has(cluster: Cluster, name: str, partition: int, offset: int) -> bool:
    """Whether the topic has that offset, which after a restore may be another topic's."""
    topic = cluster.describe(name)
    if not topic or partition >= topic.partitions:
        return False
    return cluster.starts(name, [partition])[partition] <= offset < cluster.ends(name, [partition])[partition]


def addressed(headers: Mapping[str, bytes], state: ShardState) -> dict[str, bytes]:
    """The headers with which a shard of this group takes a message from the topic of replays."""
    shard = int(headers.get("shard") or headers["partition"]) % state.basis["shards"]
    return {**headers, "shard": b"%d" % shard, "epoch": state.epoch.encode()}


def _positions(topic: Topic, states: Mapping[int, ShardState]) -> dict[int, int]:
    """How far each shard has read the topic of replays."""
    stored = {shard: state.progress.get("replays") or (None, 0) for shard, state in states.items()}
    return {shard: offset if topic_id == topic.id else 0 for shard, (topic_id, offset) in stored.items()}


def unread_replays(
    clients: Clients, cluster: Cluster, topics: Topics, states: Mapping[int, ShardState]
) -> Iterator[Any]:
    """The messages that were sent to the shards, and that these states have not counted."""
    if not (topic := cluster.describe(name := topics.replays)):
        return
    positions, ends = _positions(topic, states), cluster.ends(name, [0])
    if (begin := max(min(positions.values()), cluster.starts(name, [0])[0])) < ends[0]:
        with Reader(clients, topics.group, name, {0: begin}, SMALL_FETCHES) as reader:
            for message in reader.until(ends):
                headers = headers_of(message)
                is_ours = headers["epoch"].decode() == states[min(states)].epoch
                if is_ours and message.offset() >= positions.get(int(headers["shard"]), 0):
                    yield message


def is_all_forwarded(clients: Clients, cluster: Cluster, topics: Topics, ends: Mapping[int, int]) -> bool:
    """Whether every shard has read its input up to `ends`, and counted what the others have sent it."""
    states, [topic] = stored_states(clients, cluster, topics), cluster.ensure_all([replay_topic(topics)])
    sent = cluster.ends(topics.replays, [0], settled=False)[0]
    has_read = all(states[shard].positions[shard] >= end for shard, end in ends.items())
    return has_read and min(_positions(topic, states).values()) >= sent


class Replays:
    """What `replay` or another shard has sent to one shard. It connects only while something waits."""

    def __init__(
        self, clients: Clients, cluster: Cluster, settings: Settings, shard: int, epoch: str, progress: Any
    ) -> None:
        self._clients, self._cluster, self._settings = clients, cluster, settings
        self._topics, self._ours = settings.topics, (b"%d" % shard, epoch.encode())
        self.progress = progress  # None, or the topic's id and the next offset to count
        self._id: str | None = None
        self._position = self._end = 0  # of the next to fetch, and of the topic
        self._look_at = 0.0
        self._reader: Reader | None = None

    @property
    def are_waiting(self) -> bool:
        return self._position < self._end

    def look(self) -> None:
        """Learn whether more was sent. Call it only when all that was fetched is counted."""
        if self.are_waiting or time.monotonic() < self._look_at:
            return
        name, self._look_at = self._topics.replays, time.monotonic() + _LOOK_SECONDS
        try:
            topic = self._cluster.describe(name)
        except Failure:  # the start has warned of it
            return
        if topic and (end := self._cluster.ends(name, [0])[0]):
            known_id, offset = self.progress or (None, 0)
            offset = offset if known_id == topic.id and offset <= end else 0
            if offset < end:
                offset = max(offset, self._cluster.starts(name, [0])[0])
            self._id, self._position, self._end = topic.id, offset, end

    def fetch(self, size: int) -> Messages:
        """About `size` bytes of them. Call `counted` before the next."""
        topics = self._topics
        reader = self._reader or Reader(
            self._clients, topics.group, topics.replays, {0: self._position}, SMALL_FETCHES
        )
        self._reader, chosen, places = reader, [], []
        while self.are_waiting and size > 0:
            try:
                messages, ends, lost = reader.fetch(1, 0.2)
            except Failure as failure:
                log.warning(f"`iihum replay` will not work: {failure}")
                self._end, self._look_at = self._position, time.monotonic() + 60
                break
            if lost:
                self._end = self._position
            self._position = max([self._position, *ends.values(), *(m.offset() + 1 for m in messages)])
            if not messages:
                break
            headers = headers_of(message := messages[0])
            is_ours = (headers.get("shard"), headers.get("epoch")) == self._ours
            if is_ours and ("truncated" not in headers or self._make_whole(message, headers)):
                chosen.append(message)
                places.append([int(headers[name]) for name in _PLACE])
                size -= len(message) + 1024
        if not self.are_waiting:
            self.close()
        partitions, offsets, stamps = np.array(places, np.int64).reshape(-1, 3).T.copy()
        return replace(
            Messages.of(chosen),
            topic=topics.input_topic,
            partitions=partitions,
            offsets=offsets,
            timestamps=np.where(stamps < 0, NO_TIME, stamps),
            are_replayed=True,
        )

    def counted(self) -> None:
        self.progress = [self._id, self._position]

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _make_whole(self, message: Any, headers: dict[str, bytes]) -> bool:
        """The rejected topic kept only its start, so take the rest from the input."""
        topics, (partition, offset, _) = self._topics, (int(headers[name]) for name in _PLACE)
        size, start = int(headers["truncated"]), message.value() or b""
        if _has(self._cluster, topics.input_topic, partition, offset):
            with Reader(
                self._clients, topics.group, topics.input_topic, {partition: offset}, SMALL_FETCHES
            ) as reader:
                for original in reader.until({partition: offset + 1}):
                    for payload in [start] if len(start) == size else self._payloads(original):
                        if len(payload) == size and payload.startswith(start):
                            message.set_key(original.key())
                            message.set_value(payload)
                            return True
        log.warning(f"cannot replay offset {offset} of partition {partition}: the input no longer holds it")
        return False

    def _payloads(self, original: Any) -> Iterator[bytes]:
        """The message itself, and then each transaction of a micro-batch, whose others may have counted."""
        yield (value := original.value() or b"")
        yield headers_of(original).get("__value_schema_id", b"") + value
        decoded = decode(make_decoder(self._settings), self._settings, [original])
        yield from (reject.payload for reject in decoded.rejects)
        yield from map(decoded.payload, range(len(decoded.batch)))
