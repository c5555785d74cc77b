"""Carries a request to all shards of a group, and their reports back. None of it is transactional."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from threading import Condition, Event, Thread
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message

from worker.decoding.headers import headers_of
from worker.errors import Failure
from worker.kafka.clients import Clients, is_lasting
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster
from worker.kafka.writer import Outgoing, send
from worker.observe.logs import RateLimit
from worker.settings import Topics
from worker.state.records import MAX_PIECE

log = logging.getLogger("worker")

Reply = Callable[[bytes], None]

_REQUESTS, _REPORTS = 0, 1  # the partitions; only a process that asks reads the reports
_SLICE = 0.05
_REPEAT_SECONDS = 1.0
_FORGET_SECONDS = 60  # a body of which some pieces never came


class _ReceivedRequest(NamedTuple):
    deadline: float
    key: bytes
    body: bytes


class Rounds:
    """One for each process, for all its threads. A report can be lost, so an asker may get too few."""

    def __init__(self, clients: Clients, cluster: Cluster, topics: Topics) -> None:
        self._clients, self._cluster, self._topic = clients, cluster, topics.rounds
        self._producer = clients.plain_producer()
        self._reader = Reader(clients, topics.group, self._topic, {}, {"queued.max.messages.kbytes": 16_384})
        self._changed, self._closed, self._rate_limit = Condition(), Event(), RateLimit()
        self._read: set[int] = set()  # the partitions
        self._requests: dict[int, deque[_ReceivedRequest]] = {}  # for each shard
        self._taken: dict[tuple[int, bytes], float] = {}  # the deadline, by shard and request
        self._reports: dict[bytes, dict[int, bytes]] = {}  # for each request that is waited for
        self._pieces: dict[bytes, tuple[float, dict[int, bytes]]] = {}
        self._failure: Failure | None = None
        Thread(target=self._listen, name="rounds", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def ask(self, request: bytes, shards: int, stop: Event, timeout: float) -> dict[int, bytes]:
        """The reports that came in time, by shard.

        The request is repeated meanwhile, since a leader that has just taken over has not seen it.
        """
        key, deadline = secrets.token_hex(8).encode(), time.monotonic() + timeout
        if not self._reads(_REPORTS):
            stop.wait(min(timeout, 1))
            return {}
        reports = self._reports[key] = {}
        try:
            repeat_at = 0.0
            while True:
                if (now := time.monotonic()) >= repeat_at:
                    self._send(_REQUESTS, key, {"seconds": str(deadline - now)}, request)
                    repeat_at = now + _REPEAT_SECONDS
                with self._changed:
                    if len(reports) >= shards or stop.is_set() or now >= deadline:
                        return dict(reports)
                    self._require_working()
                    self._changed.wait(min(deadline - now, _SLICE))
        finally:
            del self._reports[key]

    def take(self, shard: int) -> list[tuple[bytes, Reply]]:
        """The requests that this shard has not had yet, and that are still waited for."""
        now, headers = time.monotonic(), {"shard": str(shard)}
        with self._changed:
            waiting, self._requests[shard] = self._requests.get(shard, ()), deque()
            self._taken = {name: end for name, end in self._taken.items() if end > now - _REPEAT_SECONDS}
            new = {
                one.key: one for one in waiting if one.deadline > now and (shard, one.key) not in self._taken
            }
            self._taken |= {(shard, key): one.deadline for key, one in new.items()}
        self._reads(_REQUESTS)
        return [(one.body, partial(self._send, _REPORTS, key, headers)) for key, one in new.items()]

    def _reads(self, partition: int) -> bool:
        """Read it from now on. False if Kafka cannot be reached for that."""
        self._require_working()
        if partition not in self._read:
            try:
                end = self._cluster.ends(self._topic, [partition])
            except KafkaException as error:
                self._report(error.args[0], None)
                return False
            with self._changed:
                if partition not in self._read:
                    self._reader.add(end)
                    self._read.add(partition)
        return True

    def _require_working(self) -> None:
        if self._failure:
            raise self._failure

    def _send(self, partition: int, key: bytes, headers: dict[str, str], body: bytes) -> None:
        count = len(body) // MAX_PIECE + 1
        headers = headers | {"body": secrets.token_hex(8), "pieces": str(count)}
        try:
            for number in range(count):
                piece = body[number * MAX_PIECE : (number + 1) * MAX_PIECE]
                outgoing = Outgoing(self._topic, key, piece, partition, headers | {"piece": str(number)})
                send(self._producer, outgoing, self._report)
        except KafkaException as error:
            self._report(error.args[0], None)

    def _report(self, error: KafkaError | None, _: Message | None) -> None:
        if error and is_lasting(error):
            self._failure = self._clients.failure(error, f"use {self._topic}")
        elif error and self._rate_limit.allows("error"):
            log.warning(self._clients.failure(error, f"use {self._topic}, and will keep trying"))

    def _listen(self) -> None:
        with self._reader as reader:
            while not self._closed.is_set():
                try:
                    messages, _, lost = reader.fetch(1, _SLICE)
                except Failure as failure:
                    self._failure = failure
                    return
                with self._changed:
                    for partition in lost:
                        reader.drop(partition)
                        self._read.discard(partition)
                    for message in messages:
                        try:
                            self._receive(message)
                        except (KeyError, ValueError):
                            log.debug("a message on %s is not ours", self._topic)
                self._producer.poll(0)

    def _receive(self, message: Any) -> None:
        key, headers, now = message.key(), headers_of(message), time.monotonic()
        is_request = message.partition() == _REQUESTS
        if not (is_request or key in self._reports):
            return
        self._pieces = {name: held for name, held in self._pieces.items() if held[0] > now - _FORGET_SECONDS}
        _, pieces = self._pieces.setdefault(headers["body"], (now, {}))
        pieces[int(headers["piece"])] = message.value() or b""
        if len(pieces) < int(headers["pieces"]):
            return
        del self._pieces[headers["body"]]
        body = b"".join([pieces[number] for number in range(len(pieces))])
        if not is_request:
            self._reports[key][int(headers["shard"])] = body
            self._changed.notify_all()
            return
        for waiting in self._requests.values():
            while waiting and waiting[0].deadline < now:
                waiting.popleft()
            waiting.append(_ReceivedRequest(now + float(headers["seconds"]), key, body))
