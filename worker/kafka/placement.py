"""Which shard a stream or an order belongs to. Only there can its repeats, edits and cancels find it.

The shards agree through the topic of keys, which has one partition: the first record for a name decides.
"""

import time
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from threading import Lock

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, Producer
from numpy.typing import NDArray

from miner.common.hashes import id_digests
from miner.ledger.update import Update
from miner.native.arrays import Int64Array, UInt8Array, starts
from miner.native.jit import kernel
from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import TIMEOUT, Cluster
from worker.kafka.writer import Outgoing, send
from worker.settings import Topics

# Java's and `iihum produce`'s; librdkafka's default; that of Go's Sarama.
PARTITIONERS = MURMUR2, CRC32, FNV1A = 0, 1, 2
_WORD = 0xFFFFFFFF
_ALL = 2 ** len(PARTITIONERS) - 1  # sets of partitioners are bit masks
_TEXT = -1  # the form of a key that is the id's text
_ORDERS = " orders "  # before the hashes of ids that a move has put in one shard, in base 64


def partitions_of(keys: Sequence[bytes], partitioner: int, count: int) -> Int64Array:
    start = starts(np.fromiter(map(len, keys), np.int64, len(keys)))
    hashes = np.empty(len(keys), np.int64)
    _hash(np.frombuffer(bytearray().join(keys), np.uint8), start, partitioner, hashes)
    return hashes % count


def likeliest(keys: Sequence[bytes], partitions: Sequence[int], count: int) -> int:
    """The partitioner that puts the most of these keys where they are. Without evidence, murmur2."""
    return max(PARTITIONERS, key=lambda one: int((partitions_of(keys, one, count) == partitions).sum()))


@kernel
def _hash(text: UInt8Array, start: Int64Array, partitioner: int, hashes: Int64Array) -> None:
    for row in range(len(hashes)):
        key = text[start[row] : start[row + 1]]
        if partitioner == MURMUR2:
            hashes[row] = _murmur2(key)
        else:
            hashes[row] = _crc32(key) if partitioner == CRC32 else _fnv1a(key)


@kernel
def _murmur2(key: UInt8Array) -> int:
    factor, whole = 0x5BD1E995, len(key) & ~3
    state = 0x9747B28C ^ len(key)
    for at in range(0, len(key), 4):
        word = 0
        for byte in range(min(4, len(key) - at)):
            word |= int(np.int64(key[at + byte])) << 8 * byte
        if at < whole:
            word = word * factor & _WORD
            state = state * factor & _WORD ^ (word ^ word >> 24) * factor & _WORD
        else:
            state = (state ^ word) * factor & _WORD
    state = (state ^ state >> 13) * factor & _WORD
    return (state ^ state >> 15) & _WORD >> 1


@kernel
def _crc32(key: UInt8Array) -> int:
    state = _WORD
    for byte in key:
        state ^= int(np.int64(byte))
        for _ in range(8):
            state = state >> 1 ^ 0xEDB88320 * (state & 1)
    return state ^ _WORD


@kernel
def _fnv1a(key: UInt8Array) -> int:
    state = 0x811C9DC5
    for byte in key:
        state = (state ^ int(np.int64(byte))) * 0x01000193 & _WORD
    return state if state <= _WORD >> 1 else _WORD + 1 - state


class KeyOwners:
    """Under --keyed, a shard asks for each new key, since two producers may send it to different partitions.

    It connects when first used.
    """

    def __init__(self, clients: Clients, topics: Topics) -> None:
        self._clients, self._topics = clients, topics
        self.topic, self._position, self._lock = topics.keys, 0, Lock()
        self.shard_of: dict[str, int] = {}
        self._moved: list[tuple[Int64Array, int]] = []

    @cached_property
    def _producer(self) -> Producer:
        return self._clients.plain_producer({"linger.ms": 1, "message.timeout.ms": int(TIMEOUT * 1000)})

    def ask_for(self, names: Iterable[str], shard: int) -> None:
        """Afterwards each name is in `shard_of`. After a `KafkaException`, it is safe to ask again."""
        if unknown := [name for name in names if name not in self.shard_of]:
            with self._lock:
                self._ask_for(unknown, shard)

    def agree_on(self, question: str, proposal: int) -> int:
        """What the first shard to propose anything proposed. No stream's name begins with a space."""
        self.ask_for([name := f" {question}"], proposal)
        return self.shard_of[name]

    @cached_property
    def moved_orders(self) -> tuple[Int64Array, NDArray[np.uint16]]:
        """The sorted hashes of the ids that a move has placed, and their shards. Ask for any name first."""
        ids = np.concatenate([np.zeros(0, np.int64), *(some for some, _ in self._moved)])
        shards = np.repeat([shard for _, shard in self._moved], [len(some) for some, _ in self._moved] or 0)
        order = np.argsort(ids)
        return ids[order], shards[order].astype(np.uint16)

    def _ask_for(self, unknown: list[str], shard: int) -> None:
        reports: list[tuple[KafkaError | None, Message]] = []
        for name in unknown:
            request = Outgoing(self.topic, name.encode(), b"%d" % shard, 0)
            send(self._producer, request, lambda *report: reports.append(report))
        self._producer.flush()
        for error, _ in reports:
            if error:
                raise KafkaException(error)
        self._read(max(message.offset() or 0 for _, message in reports) + 1)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._clients, self._topics.group, self.topic, {0: OFFSET_BEGINNING})

    def _read(self, end: int) -> None:
        """Learn what was asked for before offset `end`."""
        deadline = time.monotonic() + TIMEOUT
        while self._position < end:
            messages = self._reader.fetch(10_000, 0.002).messages
            for message in messages:
                name, shard = message.key().decode(), int(message.value())
                if name.startswith(_ORDERS):
                    self._moved.append((np.frombuffer(b64decode(name.removeprefix(_ORDERS)), "<i8"), shard))
                else:
                    self.shard_of.setdefault(name, shard)
                self._position, deadline = message.offset() + 1, time.monotonic() + TIMEOUT
            if time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"cannot read {self.topic}"))


def stored_owners(clients: Clients, cluster: Cluster, topics: Topics) -> list[tuple[str, int]]:
    """All records of the topic of keys."""
    if not cluster.describe(topics.keys):
        return []
    with Reader(clients, topics.group, topics.keys, cluster.starts(topics.keys, [0])) as reader:
        return [(m.key().decode(), int(m.value())) for m in reader.until(cluster.ends(topics.keys, [0]))]


def _form(key: bytes) -> int:
    """Keys of other forms hash to other partitions. With a Schema Registry, the schema's id is part of it."""
    return (
        int.from_bytes(key[:5])
        if key[:1] == b"\0" and len(key) not in (4, 8)
        else 2**40 + key.startswith(b"{")
    )


class Placement:
    """Under --spread, an order belongs where the partitioner sends it, unless a move has placed it.

    Nobody says which partitioner the producers use, and the first messages may fit several. So the group
    keeps a set of candidates, and drops those that a message contradicts. A shard takes an order only if
    every candidate sends it there, so the one that is left in the end agrees with all that was counted.

    It may wait on Kafka, and raise a `KafkaException`, after which it is safe to call again.
    """

    def __init__(self, owners: KeyOwners, shard: int, shards: int, moved_orders: int = 0) -> None:
        self._owners, self._shard, self._shards, self._moved_orders = owners, shard, shards, moved_orders
        self._candidates: int = _ALL

    def misplaced(
        self, ids: Sequence[str | None] | None, keys: Sequence[bytes | None], name_of: Callable[[bytes], str]
    ) -> dict[int, int | None]:
        """The rows that may not count here, and the shard of each if it has one.

        `keys` has the message key of each row, and `name_of` decodes one. A row without an id fits anywhere.
        """
        named = {row: name for row, name in enumerate(ids or ()) if name is not None}
        if not named:
            return {}
        row, name = next(iter(named.items()))
        key = keys[row] or b""
        is_text = not key or key == name.encode() or name_of(key) != name
        form, moved = self._owners.agree_on("form", _TEXT if is_text else _form(key)), self._moved(named)
        wrong: dict[int, int | None] = {row: shard for row, shard in moved.items() if shard != self._shard}
        rows = [row for row in named if row not in moved]
        hashed = [named[row].encode() if form == _TEXT else keys[row] or b"" for row in rows]
        owners, fits = self._narrow(hashed)
        wrong |= {rows[at]: int(owners[at]) for at in np.flatnonzero(~fits).tolist()}
        pairs = () if form == _TEXT else zip(rows, hashed, strict=True)
        return wrong | {row: None for row, key in pairs if _form(key) != form or name_of(key) != named[row]}

    def settle(self, partitioner: int) -> int | None:
        """Leave one partitioner, this one if it can be, and return it. None if keys are not the ids' text."""
        if self._owners.agree_on("form", _TEXT) != _TEXT:
            return None
        while self._candidates.bit_count() > 1:
            self._keep(self._candidates & 1 << partitioner or self._candidates & -self._candidates)
        return self._candidates.bit_length() - 1

    def shards_of(self, ids: Sequence[str | None], partitioner: int) -> Int64Array:
        """For orders that come from a file, and so have no key."""
        keys = [(name or "").encode() for name in ids]
        owners = partitions_of(keys, self.settle(partitioner) or MURMUR2, self._shards)
        moved = self._moved({row: name for row, name in enumerate(ids) if name})
        owners[list(moved)] = list(moved.values())
        return owners

    def _moved(self, ids: Mapping[int, str]) -> dict[int, int]:
        """The shard of each row whose order a move has placed."""
        if not self._moved_orders:
            return {}
        known, shards = self._owners.moved_orders
        if len(known) != self._moved_orders:
            raise Failure(
                f"the topic {self._owners.topic} lists the shards of {len(known):,} orders, but the last "
                f"restore wrote {self._moved_orders:,}. Reset the group, and restore its latest backup"
            )
        hashes = id_digests(list(ids.values()))[0]
        at = np.minimum(known.searchsorted(hashes), len(known) - 1)
        is_moved = known[at] == hashes
        return dict(
            zip(np.array(list(ids), int)[is_moved].tolist(), shards[at[is_moved]].tolist(), strict=True)
        )

    def _narrow(self, keys: list[bytes]) -> tuple[Int64Array, np.ndarray]:
        """Where each key belongs, and whether that is here."""
        while True:
            owners = {
                one: partitions_of(keys, one, self._shards)
                for one in PARTITIONERS
                if self._candidates >> one & 1
            }
            fitting = np.sum([(owner == self._shard) << one for one, owner in owners.items()], axis=0)
            if not len(open_ := fitting[(fitting != 0) & (fitting != self._candidates)]):
                return owners[min(owners)], fitting != 0
            votes = Counter({one: int((fitting >> one & 1).sum()) for one in owners})
            best = sum(1 << one for one, count in votes.items() if count == max(votes.values()))
            self._keep(best if best != self._candidates else int(open_[0]))

    def _keep(self, rest: int) -> None:
        self._candidates = self._owners.agree_on(f"partitioners {self._candidates}", rest)


class Reassignment:
    """Chooses the shards of what a group has counted, and lists them in `owners` for the topic of keys.

    A stream goes where `partitioner` is expected to send its key. An order's key is not stored, so orders are
    placed by the hashes of their ids. Either way, a message that comes to another shard is forwarded.
    """

    def __init__(self, shards: int, partitioner: int, keys: Mapping[str, bytes]) -> None:
        self._shards, self._partitioner, self._keys = shards, partitioner, keys
        self.owners: dict[str, int] = {}
        self.moved_orders = 0

    def fix_partitioner(self) -> None:
        """Keep the shards from learning it from messages that were sent to the old number of partitions."""
        self.owners[f" partitioners {_ALL}"] = 1 << self._partitioner

    def place_streams(self, names: Sequence[str]) -> Int64Array:
        keys = [self._keys.get(name) or name.encode() for name in names]
        shards = partitions_of(keys, self._partitioner, self._shards)
        self.owners |= zip(names, shards.tolist(), strict=True)
        return shards

    def by_stream(self, _: int, update: Update) -> Int64Array:
        return self.place_streams(update.streams)[update.orders["stream"]]

    def by_order(self, _: int, update: Update) -> Int64Array:
        ids = update.column("id_low")
        return self._list(ids, np.where(ids, ids >> 32, np.arange(len(ids))) % self._shards)

    def by_old_shard(self, old: int, update: Update) -> Int64Array:
        """A return must stay with its order, and the hashes of their ids do not show which that is."""
        return self._list(update.column("id_low"), np.full(update.size, old % self._shards))

    def _list(self, ids: Int64Array, shards: Int64Array) -> Int64Array:
        for shard in range(self._shards) if self._shards > 1 else ():
            if len(own := ids[(shards == shard) & (ids != 0)]):  # an update's ids fit in one message
                name = _ORDERS + b64encode(own.astype("<i8").tobytes()).decode()
                self.moved_orders += 0 if name in self.owners else len(own)
                self.owners[name] = shard
        return shards
