"""Which shard a stream or an order belongs to."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from threading import Lock

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, Producer

from miner.native.arrays import Int64Array, UInt8Array, starts
from miner.native.jit import kernel
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import TIMEOUT
from worker.kafka.writer import Outgoing, send
from worker.settings import Topics

# Java's and `iihum produce`'s; librdkafka's default; that of Go's Sarama.
PARTITIONERS = MURMUR2, CRC32, FNV1A = 0, 1, 2
_WORD = 0xFFFFFFFF


_ALL = 2 ** len(PARTITIONERS) - 1  # sets of partitioners are bit masks
_TEXT = -1  # the form of a key that is the id's text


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
    """It connects when first used."""

    def __init__(self, clients: Clients, topics: Topics) -> None:
        self._clients, self._topics = clients, topics
        self._position, self._lock = 0, Lock()
        self.shard_of: dict[str, int] = {}

    @cached_property
    def _producer(self) -> Producer:
        tuning = {"linger.ms": 1, "message.timeout.ms": int(TIMEOUT * 1000)}
        return self._clients.producer(
            tuning, {"enable.idempotence": False, "allow.auto.create.topics": False}
        )

    def ask_for(self, names: Iterable[str], shard: int) -> None:
        """Afterwards each name is in `shard_of`. After a `KafkaException`, it is safe to ask again."""
        if unknown := [name for name in names if name not in self.shard_of]:
            with self._lock:
                self._ask_for(unknown, shard)

    def agree_on(self, question: str, proposal: int) -> int:
        """What the first shard to propose anything proposed. No stream's name begins with a space."""
        self.ask_for([name := f" {question}"], proposal)
        return self.shard_of[name]

    def _ask_for(self, unknown: list[str], shard: int) -> None:
        reports: list[tuple[KafkaError | None, Message]] = []
        for name in unknown:
            request = Outgoing(self._topics.keys, name.encode(), b"%d" % shard, 0)
            send(self._producer, request, lambda *report: reports.append(report))
        self._producer.flush()
        for error, _ in reports:
            if error:
                raise KafkaException(error)
        self._read(max(message.offset() or 0 for _, message in reports) + 1)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._clients, self._topics.group, self._topics.keys, {0: OFFSET_BEGINNING})

    def _read(self, end: int) -> None:
        """Learn what was asked for before offset `end`."""
        deadline = time.monotonic() + TIMEOUT
        while self._position < end:
            messages = self._reader.fetch(10_000, 0.002).messages
            for message in messages:
                self.shard_of.setdefault(message.key().decode(), int(message.value()))
                self._position, deadline = message.offset() + 1, time.monotonic() + TIMEOUT
            if time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"cannot read {self._topics.keys}"))


def _form(key: bytes) -> int:
    """Keys of other forms hash to other partitions. With a Schema Registry, the schema's id is part of it."""
    return (
        int.from_bytes(key[:5])
        if key[:1] == b"\0" and len(key) not in (4, 8)
        else 2**40 + key.startswith(b"{")
    )


class Placement:
    """It may wait on Kafka, and raise a `KafkaException`, after which it is safe to call again."""

    def __init__(self, owners: KeyOwners, shard: int, shards: int) -> None:
        self._owners, self._shard, self._shards = owners, shard, shards
        self._left: int = _ALL

    def misplaced(
        self, ids: Sequence[str | None] | None, keys: Sequence[bytes | None], name_of: Callable[[bytes], str]
    ) -> dict[int, int | None]:
        """The rows that may not count here, and the shard of each if it has one.

        `keys` has the message key of each row, and `name_of` decodes one. A row without an id fits anywhere.
        """
        if not (rows := [row for row, name in enumerate(ids or ()) if name is not None]):
            return {}
        names: list[str] = [ids[row] for row in rows]  # type: ignore[index, misc]
        hashed, unplaced = list(map(str.encode, names)), []
        key = keys[rows[0]]
        is_text = not key or key == hashed[0] or name_of(key) != names[0]
        if (form := self._owners.agree_on("form", _TEXT if is_text else _form(key or b""))) != _TEXT:
            hashed = [keys[row] or b"" for row in rows]
            pairs = zip(rows, hashed, names, strict=True)
            unplaced = [row for row, key, name in pairs if _form(key) != form or name_of(key) != name]
        owners, fits = self._narrow(hashed)
        wrong: dict[int, int | None] = {rows[at]: int(owners[at]) for at in np.flatnonzero(~fits).tolist()}
        return wrong | dict.fromkeys(unplaced)

    def settle(self, partitioner: int) -> int | None:
        """Leave one partitioner, this one if it can be, and return it. None if keys are not the ids' text."""
        if self._owners.agree_on("form", _TEXT) != _TEXT:
            return None
        while self._left.bit_count() > 1:
            self._strike(self._left & 1 << partitioner or self._left & -self._left)
        return self._left.bit_length() - 1

    def _narrow(self, keys: list[bytes]) -> tuple[Int64Array, np.ndarray]:
        """Where each key belongs, and whether that is here."""
        while True:
            owners = {
                one: partitions_of(keys, one, self._shards) for one in PARTITIONERS if self._left >> one & 1
            }
            fitting = np.sum([(owner == self._shard) << one for one, owner in owners.items()], axis=0)
            if not len(open_ := fitting[(fitting != 0) & (fitting != self._left)]):
                return owners[min(owners)], fitting != 0
            votes = Counter({one: int((fitting >> one & 1).sum()) for one in owners})
            best = sum(1 << one for one, count in votes.items() if count == max(votes.values()))
            self._strike(best if best != self._left else int(open_[0]))

    def _strike(self, rest: int) -> None:
        self._left = self._owners.agree_on(f"partitioners {self._left}", rest)
