"""Keeps two groups from publishing to one topic, where they would overwrite each other's sets."""

import logging
from collections.abc import Collection
from typing import Any

from worker.decoding.headers import headers_of
from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster, published_topics
from worker.settings import Settings

log = logging.getLogger("worker")


class OutputOwner:
    """A topic belongs to the group that wrote its newest live messages."""

    def __init__(self, clients: Clients, cluster: Cluster, settings: Settings) -> None:
        self._clients, self._cluster, self._group = clients, cluster, settings.topics.group
        self._rows_topic = settings.rows_topic
        self._unsettled = set() if cluster.is_embedded else set(published_topics(settings))
        self.ours: set[str] = set()

    def require(self, topics: Collection[str]) -> None:
        """Raise if one of these is another group's. A topic is looked at until it is seen to be ours."""
        for topic in self._unsettled.intersection(topics):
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
                self._unsettled.discard(topic)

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
