"""Reads the changelog."""

import secrets

from confluent_kafka import OFFSET_BEGINNING, Message
from xxhash import xxh3_64_hexdigest

from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster
from worker.settings import Topics
from worker.state.records import CLAIM, STATE, ShardState, load
from worker.state.replica import Replica, Stale

# A fetch that is waiting can sit out its whole time although a claim has been committed.
_TUNING = {
    "fetch.wait.max.ms": 25,
    "max.partition.fetch.bytes": 8 * 2**20,
    "queued.max.messages.kbytes": 32_768,
}
_NO_ID = secrets.token_hex()  # stands in where topics have no ids


def epoch_of(changelog_id: str | None) -> str:
    """Every shard arrives at the same."""
    return xxh3_64_hexdigest((changelog_id or _NO_ID).encode())[:8]


class Follower(Reader):
    """Feeds one partition to a replica, from where that has got to."""

    def __init__(self, clients: Clients, topics: Topics, shard: int, replica: Replica) -> None:
        start = replica.position or OFFSET_BEGINNING
        super().__init__(clients, topics.group, topics.changelog, {shard: start}, _TUNING)
        self._shard, self._replica = shard, replica
        self._first_end = -1
        self.is_near_end = False
        self.last_claim = -1  # its offset

    @property
    def lag(self) -> int:
        return max(0, self.last_known_end(self._shard) - self._replica.position)

    def follow(self, wait: float) -> None:
        replica = self._replica
        messages, ends, lost = self.fetch(10_000, wait)
        if lost:
            raise Stale(f"offset {replica.position} of the changelog is gone")
        keys = [key or b"" for key in map(Message.key, messages)]
        replica.read(zip(keys, map(Message.value, messages), strict=True))
        if CLAIM in keys:
            self.last_claim = max(m.offset() for m, key in zip(messages, keys, strict=True) if key == CLAIM)
        replica.position = max(replica.position, *ends.values(), messages[-1].offset() + 1 if messages else 0)
        if self._first_end < 0:
            self._first_end = self.last_known_end(self._shard)
        # Under a busy leader, the end itself may never be reported.
        self.is_near_end |= bool(ends) or 0 <= self._first_end <= replica.position


def last_record(
    clients: Clients, cluster: Cluster, topics: Topics, shard: int, end: int, key: bytes
) -> bytes | None:
    """The value that `key` has at offset `end`."""
    with Reader(clients, topics.group, topics.changelog, {}, _TUNING) as reader:
        return _last_value(reader, shard, cluster.starts(topics.changelog, [shard])[shard], end, key)


def _last_value(reader: Reader, shard: int, start: int, end: int, key: bytes) -> bytes | None:
    values = reader.backwards(shard, start, end, lambda message: message.key() == key and message.value())
    return next(filter(None, values), None)


def stored_states(clients: Clients, cluster: Cluster, topics: Topics) -> dict[int, ShardState]:
    """The latest committed state of each shard that has one."""
    changelog, states = cluster.describe(topics.changelog), {}
    ends = cluster.ends(topics.changelog, range(changelog.partitions if changelog else 0))
    if not any(ends.values()):
        return {}
    with Reader(clients, topics.group, topics.changelog, {}, _TUNING) as reader:
        for shard, start in sorted(cluster.starts(topics.changelog, ends).items()):
            if value := _last_value(reader, shard, start, ends[shard], STATE):
                states[shard] = load(ShardState, STATE, value)
    return states


def shard_states(clients: Clients, cluster: Cluster, topics: Topics) -> dict[int, ShardState]:
    """For a command that needs the group to have run."""
    if not (states := stored_states(clients, cluster, topics)):
        raise Failure(f"group {topics.group} has no state in {topics.changelog}; check --group and --brokers")
    return states
