"""Refuses a compacted input in which one order can take the place of another."""

from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import Any

from confluent_kafka import KafkaException

from miner.formats.layout import Pricing
from miner.formats.messages.state import order_ids
from miner.formats.rejection import Rejected
from worker.decoding.decoder import decode, make_decoder
from worker.errors import Failure, RegistryDown
from worker.kafka.clients import Clients
from worker.kafka.reader import SAMPLE_BYTES, sample
from worker.kafka.topics import Cluster
from worker.settings import Settings

_SAMPLE = 1000
_LOOK_SECONDS = 2.0
_SPARSE = 4  # offsets for each message; commit markers alone make it two


class CompactedInput:
    """Checks the newest messages. Where there are few so far, it goes on looking as more come."""

    def __init__(self, clients: Clients, cluster: Cluster, settings: Settings) -> None:
        self._clients, self._cluster, self._settings = clients, cluster, settings
        self._topic = settings.topics.input_topic
        unpriced = replace(settings, pricing=Pricing(count=True))  # only the ids matter
        self._decoder = make_decoder(unpriced)
        self._ends: dict[int, int] = {}
        self._has_seen_enough = False

    def watch(self, halt: Event) -> None:
        while not self._has_seen_enough and not halt.wait(_LOOK_SECONDS):
            self.check()

    def check(self) -> None:
        if self._settings.keyed:
            raise self._refusal("with --keyed, all orders of a stream share one key")
        try:
            topic = self._cluster.describe(self._topic)
            ends = self._cluster.ends(self._topic, range(topic.partitions if topic else 0))
            if ends != self._ends:
                self._check_keys(*self._sample(ends))
                self._ends = ends
        except (KafkaException, RegistryDown):
            return

    def _sample(self, ends: dict[int, int]) -> tuple[list[Any], int]:
        """The newest messages, and the number of offsets that they are spread over."""
        starts, share = self._cluster.starts(self._topic, ends), max(50, _SAMPLE // len(ends))
        begins = {p: max(starts[p], end - share) for p, end in ends.items() if end > starts[p]}
        messages = sample(self._clients, self._settings.topics.group, self._topic, begins, ends, share)
        is_cut = sum(map(len, messages)) > SAMPLE_BYTES
        self._has_seen_enough = is_cut or len(messages) >= _SAMPLE // 2
        return messages, len(messages) if is_cut else sum(ends[p] - begin for p, begin in begins.items())

    def _check_keys(self, messages: list[Any], span: int) -> None:
        decoded = decode(self._decoder, self._settings, messages)
        batch, held = decoded.batch, dict[int, set[object]]()
        ids = batch.line_ids if self._settings.layout.lines else order_ids(batch.ids)
        for row, origin in enumerate(decoded.origin.tolist()):
            held.setdefault(origin, set()).add((ids and ids[row]) or (origin, row))
        latest: dict[bytes, set[object]] = {}
        for origin, named in held.items():
            key = messages[origin].key() or b""
            if not latest.setdefault(key, named) <= named:
                raise self._refusal(f"different orders or lines share the key {_text(key)[:60]!r}")
            latest[key] = named
        other_keys = [key for key, named in latest.items() if not all(self._names(key, one) for one in named)]
        if other_keys and span > _SPARSE * len(messages):
            raise self._refusal(
                f"only {len(messages):,} of its last {span:,} messages are left, under keys such as "
                f"{_text(other_keys[0])[:60]!r}, which is not the id of its order"
            )

    def _names(self, key: bytes, order_id: object) -> bool:
        with suppress(Rejected):
            return self._decoder.keys.text(key) == order_id
        return False

    def _refusal(self, evidence: str) -> Failure:
        return Failure(
            f"the input {self._topic} is compacted, and {evidence}. Kafka keeps only the last message of "
            "each key, so orders would be lost unseen. Set cleanup.policy=delete on it, or key it by order "
            "(with --lines, by line). To count whatever is left, add --accept-compaction"
        )


def _text(key: bytes) -> str:
    return key.decode(errors="backslashreplace")
