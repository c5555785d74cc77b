"""Makes the messages that publish or withdraw a set, and notes them in the replica."""

from collections.abc import Mapping
from typing import Any

from xxhash import xxh32_digest, xxh32_intdigest

from miner.patterns import PatternSet
from worker.kafka.topics import Topic
from worker.kafka.writer import Outgoing
from worker.protocol import output
from worker.protocol.changes import changes
from worker.protocol.rows import rows
from worker.settings import Settings
from worker.state.replica import Replica
from worker.state.table import CHANGES, ROWS, PublishedSet, SetName


class SetWriter:
    """`topics` has those for sets and rows that exist."""

    def __init__(self, settings: Settings, replica: Replica, topics: Mapping[str, Topic]) -> None:
        self._settings, self._replica, self._existing = settings, replica, topics
        self._topics = {
            name: view.topic(settings.topics.output_topic) for name, view in replica.views.items()
        }
        self._headers = [("group", settings.topics.group.encode())]
        if settings.changes_topic:  # for `iihum reset`, which may find no changelog
            self._headers.append(("changes", settings.changes_topic.encode()))

    def publish(self, name: SetName, result: PatternSet, offsets: Mapping[int, int]) -> list[Outgoing]:
        """The set's next version."""
        replica, topic = self._replica, self._topics[name.view]
        last = replica.sets[name]
        label = output.label(name.stream, replica.epoch, last.version + 1, name.view)
        result, parts = output.split(result.abridged(), label, offsets)
        # A stream keeps its partition when more are added, or its old set would stay behind for ever.
        partition = last.partition
        if partition is None or partition >= self._existing[topic].partitions:
            partition = xxh32_intdigest(name.stream.encode()) % self._existing[topic].partitions
        messages = self._parts(name, topic, partition, [*parts, *[None] * (last.parts - len(parts))])
        replica.sets[name] = PublishedSet(
            last.version + 1, partition, len(parts), len(result), result.complete
        )
        messages += self._changes(name, result, label) if result.complete else []
        return messages + self._rows(name, result, label)

    def withdraw(self, name: SetName, topic: str) -> list[Outgoing]:
        """Delete the set of a view that is gone. Its versions go on if the view comes back."""
        last = self._replica.sets[name]
        self._replica.sets[name] = PublishedSet(last.version)
        label = output.label(name.stream, self._replica.epoch, last.version, name.view)
        messages = self._changes(name, None, label) + self._rows(name, None, label)
        self._replica.table.put(name.key(CHANGES), None)
        there = self._existing.get(topic)
        if there and last.partition is not None and last.partition < there.partitions:
            messages += self._parts(name, topic, last.partition, [None] * last.parts)
        return messages

    def forget_changes(self, view: str) -> None:
        """They went to another topic, or to another epoch, so all the view's patterns must enter again."""
        for stream in self._replica.sets.standing(view):
            self._replica.table.put(SetName(view, stream).key(CHANGES), None)

    def _changes(self, name: SetName, result: PatternSet | None, label: Mapping[str, Any]) -> list[Outgoing]:
        if not (topic := self._settings.changes_topic):
            return []
        table = self._replica.table
        members, events = changes(table.get(name.key(CHANGES)) or b"", result, label)
        table.put(name.key(CHANGES), members or None)
        return [Outgoing(topic, name.stream.encode(), event) for event in events]

    def _parts(self, name: SetName, topic: str, partition: int, parts: list[bytes | None]) -> list[Outgoing]:
        key = name.stream.encode()
        return [
            Outgoing(topic, b"%s/%d" % (key, number), part, partition, self._headers)
            for number, part in enumerate(parts, 1)
        ]

    def _rows(self, name: SetName, result: PatternSet | None, label: Mapping[str, Any]) -> list[Outgoing]:
        if not (topic := self._settings.rows_topic):
            return []
        # What was sent to another topic, or to this one before it was made again, must be sent again.
        table, mark = (
            self._replica.table,
            xxh32_digest(f"{topic} {self._existing[topic].id} {self._replica.epoch}".encode()),
        )
        stored = table.get(name.key(ROWS)) or b""
        sent, changed = rows(stored[len(mark) :] if stored.startswith(mark) else b"", result, label)
        table.put(name.key(ROWS), mark + sent if sent else None)
        return [Outgoing(topic, key, value, -1, self._headers) for key, value in changed]
