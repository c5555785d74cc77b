"""Decides which streams a shard may open."""

import logging

from miner.batch import CANCEL, TRUNCATE, Batch
from miner.errors import Reason, RejectedRow
from miner.streams import Streams
from worker.decoding.decoder import NO_KEY
from worker.kafka.placement import KeyOwners
from worker.observe.logs import RateLimit
from worker.settings import Settings

log = logging.getLogger("worker")

_KEY_SAMPLE = 1000  # transactions, after which it is clear whether keys name streams or orders


class StreamGate:
    """`key_owners` is None where there is one shard."""

    def __init__(
        self, settings: Settings, streams: Streams, key_owners: KeyOwners | None, shard: int
    ) -> None:
        self._settings, self._streams, self._key_owners, self._shard = settings, streams, key_owners, shard
        self._rate_limit = RateLimit()
        self._seen = self._opened = 0

    def refused_rows(self, batch: Batch) -> list[RejectedRow]:
        """The rows whose stream is new and cannot be opened. It may wait for Kafka."""
        names = batch.streams or ()
        new = [name for name in dict.fromkeys(names) if name not in self._streams]
        refused = self._refused(new)
        self._warn_if_keys_are_ids(len(batch), len(new) - len(refused))
        rows = [row for row, name in enumerate(names) if name in refused] if refused else []
        if batch.ops is not None and not self._settings.keyed:
            # A database's delete does not say its stream. It goes to whichever has the id.
            rows = [row for row in rows if names[row] or batch.ops[row] not in (CANCEL, TRUNCATE)]
        return [RejectedRow(row, *refused[names[row]]) for row in rows]

    def owners(self, batch: Batch, rejected: list[RejectedRow]) -> dict[int, int]:
        """The shard of each row that belongs to another."""
        if not (self._key_owners and batch.streams):
            return {}
        rows = [row for row, reason, _ in rejected if reason == Reason.SPLIT_STREAM]
        return {row: self._key_owners.shard_of[batch.streams[row]] for row in rows}

    def _refused(self, new: list[str]) -> dict[str, tuple[Reason, str]]:
        refused = {"": (Reason.BAD_STREAM, NO_KEY)} if "" in new else {}
        most, new = self._settings.max_streams, [name for name in new if name]
        room = most - len(self._streams)
        if room < len(new):  # some may have only orders that are kept beyond the windows
            room = max(0, most - self._streams.count_active())
        while new and room:
            asked, new = new[:room], new[room:]
            if self._key_owners:
                self._key_owners.ask_for(asked, self._shard)
            elsewhere = {name: cause for name in asked if (cause := self._elsewhere(name))}
            refused, room = refused | elsewhere, room - len(asked) + len(elsewhere)
        full = (
            Reason.TOO_MANY_STREAMS,
            f"its stream is new, and there are {most:,} streams already; raise --max-streams",
        )
        return refused | {name: self._elsewhere(name) or full for name in new}

    def _elsewhere(self, name: str) -> tuple[Reason, str] | None:
        owner = self._key_owners.shard_of.get(name, self._shard) if self._key_owners else self._shard
        if owner == self._shard:
            return None
        return Reason.SPLIT_STREAM, (
            f"the key {name!r} belongs to partition {owner}; give all producers the same partitioner, "
            "or use --stream-field. `iihum replay` sends it there"
        )

    def _warn_if_keys_are_ids(self, transactions: int, opened: int) -> None:
        self._seen, self._opened = self._seen + transactions, self._opened + opened
        is_suspect = self._settings.keyed and self._seen >= _KEY_SAMPLE and self._opened > 0.9 * self._seen
        if is_suspect and self._rate_limit.allows("keys"):
            log.warning(
                f"nearly every key is new: {self._opened:,} streams for {self._seen:,} transactions. "
                "If the keys are order ids, use --stream-field instead of --keyed"
            )
