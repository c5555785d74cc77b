"""Decides which worker should lead each shard: the one to which the group assigns its changelog partition.

A lease only keeps workers from fighting. What keeps a stale leader from writing is fencing.
"""

import os
import socket
import time
from threading import Event

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from worker.kafka.clients import Clients, is_lasting
from worker.observe.compute import Watchdog
from worker.settings import Settings

_POLL = 0.05


class Leases:
    def __init__(self, clients: Clients, settings: Settings) -> None:
        self.held: frozenset[int] = frozenset()
        self.has_joined = False
        self._clients, self._topics = clients, settings.topics
        self._session = settings.session_timeout
        self._heartbeat = min(0.5, self._session / 5)
        self._polled_at = self._trusted_at = 0.0

    def may_claim(self, shard: int) -> bool:
        """A process that was frozen may not know yet that it lost its lease, so it waits to be told."""
        now = time.monotonic()
        return shard in self.held and now >= self._trusted_at and now - self._polled_at < self._session / 2

    def keep(self, halt: Event, watchdog: Watchdog) -> None:
        """Stay in the group until `halt`. It has a thread to itself, so no search can make it late."""
        tuning = {"max.poll.interval.ms": max(300_000, int(self._session * 1000))}
        fixed = {  # providers' settings files name a client and a session timeout too
            "client.id": f"{self._clients.client_id}-{socket.gethostname()}-{os.getpid()}",
            "session.timeout.ms": int(self._session * 1000),
            "heartbeat.interval.ms": int(self._heartbeat * 1000),
            "auto.offset.reset": "latest",
        }
        consumer = self._clients.consumer(self._topics.group, tuning, fixed)
        try:
            consumer.subscribe([self._topics.changelog], self._gain, self._lose, self._lose)
            self._polled_at = time.monotonic()
            while not halt.is_set():
                watchdog.step()
                event = consumer.poll(_POLL)
                if event is not None and (error := event.error()) and is_lasting(error):
                    raise self._clients.failure(error, f"join the group {self._topics.group}")
                if (now := time.monotonic()) - self._polled_at > self._session / 2:
                    self._trusted_at = now + 1 + self._heartbeat
                self._polled_at = now
        finally:
            consumer.close()  # leaves the group, so that a standby need not wait for the timeout

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([TopicPartition(p.topic, p.partition, OFFSET_END) for p in partitions])
        consumer.pause(partitions)
        self.held |= {place.partition for place in partitions}
        self.has_joined = True

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self.held -= {place.partition for place in partitions}
