"""Turns messages into counted transactions and rejections, stream by stream."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Message

from miner.amounts import MAX_TOTAL
from miner.batch import NO_TIME, Batch, rows_by_stream
from miner.errors import Reason, RejectedRow, TotalOverflow
from miner.formats.messages.decoder import Decoder, RejectedMessage
from miner.native.arrays import Int64Array
from miner.rows import magnitude
from worker.decoding.decoder import NO_KEY, stream_names
from worker.kafka.key_owners import KeyOwners
from worker.kafka.rejected import rejection, without_copies
from worker.kafka.writer import Outgoing
from worker.observe.compute import ComputeLock
from worker.observe.logs import RateLimit
from worker.settings import DEFAULT_STREAM, Settings
from worker.state.replica import Replica

log = logging.getLogger("worker")

_KEYS_JUDGED = 1000  # transactions seen before judging whether keys name streams


@dataclass
class Counted:
    """What has been counted since the last commit."""

    rejected: list[Outgoing] = field(default_factory=list)
    reasons: Counter[Reason] = field(default_factory=Counter)
    rejected_bytes: int = 0
    messages: int = 0
    transactions: int = 0
    duplicates: int = 0
    late: int = 0
    skipped: int = 0


def _timestamps(messages: list[Any]) -> Int64Array:
    stamps = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages))
    return np.where(stamps < 0, NO_TIME, stamps)


class Intake:
    """`key_owners` is None where there is one shard."""

    def __init__(
        self,
        settings: Settings,
        replica: Replica,
        decoder: Decoder,
        compute: ComputeLock,
        key_owners: KeyOwners | None = None,
        shard: int = 0,
    ) -> None:
        self._settings, self._replica, self._decoder, self._compute = settings, replica, decoder, compute
        self._key_owners, self._shard = key_owners, shard
        self._rate_limit = RateLimit()
        self._seen = self._opened = 0
        self.counted = Counted()

    def count(self, taken: list[Any]) -> list[str]:
        """Returns the streams that changed. If it raises, none has."""
        with self._compute.stage("decode"):
            messages = without_copies(taken, self._replica.epoch)
            decoded = self._decoder.decode(list(map(Message.value, messages)))
            batch = replace(decoded.batch, arrivals=_timestamps(messages)[decoded.origin], streams=None)
            names = stream_names(self._settings, messages, decoded)
            groups = {DEFAULT_STREAM: np.arange(len(batch))} if names is None else rows_by_stream(names)
        with self._compute.stage("update"):
            changed, rows = self._accept(batch, groups)
        rejects = [
            RejectedMessage(int(decoded.origin[row]), why, detail, decoded.payload(row))
            for row, why, detail in rows
        ]
        self._reject(messages, sorted(decoded.rejects + rejects, key=itemgetter(0)), len(rows) == len(batch))
        self.counted.messages += len(taken)
        self.counted.skipped += decoded.skipped + len(taken) - len(messages)
        self._judge_keys(len(batch))
        return changed

    def take_counted(self) -> Counted:
        """For a commit. The next count starts from nothing."""
        counted, self.counted = self.counted, Counted()
        return counted

    def _accept(self, batch: Batch, groups: dict[str, Int64Array]) -> tuple[list[str], list[RejectedRow]]:
        streams, owners = self._replica.streams, self._key_owners
        if len(groups) > 1:
            self._require_room(batch, groups)
        if owners:
            new = [name for name in groups if name and name not in streams and name not in owners.shard_of]
            owners.ask_for(new[: max(0, self._settings.max_streams - len(streams))], self._shard)
        counted, changed, rejected = self.counted, [], []
        for name, rows in groups.items():
            if name not in streams and (cause := self._open(name)):
                rejected += [RejectedRow(row, *cause) for row in rows.tolist()]
                continue
            outcome = self._replica.accept(name, batch if len(groups) == 1 else batch[rows])
            rejected += [one._replace(row=int(rows[one.row])) for one in outcome.rejections]
            counted.transactions += len(outcome.update.marks.op)
            counted.duplicates += outcome.duplicates
            counted.late += outcome.late
            changed += [name] if len(outcome.update.marks.op) else []
        return changed, sorted(rejected)

    def _require_room(self, batch: Batch, groups: dict[str, Int64Array]) -> None:
        """Raise before any stream has taken its part, if one cannot."""
        whole = magnitude(batch.rows.utility)
        for name, rows in groups.items():
            room = stream.miner.history.room if (stream := self._replica.streams.get(name)) else MAX_TOTAL
            if whole > room and magnitude(batch[rows].rows.utility) > room:
                raise TotalOverflow(
                    f"the amounts of stream {name!r} would pass 64 bits; use fewer --decimals, or a --window"
                )

    def _open(self, name: str) -> tuple[Reason, str] | None:
        """Start a stream, or say why not."""
        if not name:
            return Reason.BAD_STREAM, NO_KEY
        if len(self._replica.streams) >= self._settings.max_streams:
            return (
                Reason.TOO_MANY_STREAMS,
                f"there are {len(self._replica.streams):,} streams; see --max-streams",
            )
        if self._key_owners and (owner := self._key_owners.shard_of.get(name, self._shard)) != self._shard:
            return Reason.SPLIT_STREAM, (
                f"the key {name!r} belongs to partition {owner}; give all producers the same partitioner, "
                "or use --stream-field. `iihum replay` sends it there"
            )
        self._replica.open(name)
        self._opened += 1
        return None

    def _reject(self, messages: list[Any], rejects: list[RejectedMessage], are_all: bool) -> None:
        for index, reason, detail, payload in rejects:
            outgoing = rejection(
                self._settings.topics.rejected, self._replica.epoch, messages[index], reason, detail, payload
            )
            self.counted.rejected.append(outgoing)
            self.counted.reasons[reason] += 1
            self.counted.rejected_bytes += len(outgoing.value or b"") + 1024
        if not rejects:
            return
        first, message = rejects[0], messages[rejects[0].message]
        example = (
            f"offset {message.offset()} of partition {message.partition()} is {first.reason}: {first.detail}"
        )
        if are_all and not self.counted.transactions and self._rate_limit.allows("all"):
            log.warning(
                f"every message is being rejected. For example, {example}. See how messages are read with "
                "`iihum run --dry-run 5`; once the cause is mended, `iihum replay` sends them again"
            )
        elif not are_all and self._rate_limit.allows("some"):
            log.warning(f"some input goes to {self._settings.topics.rejected}. For example, {example}")

    def _judge_keys(self, transactions: int) -> None:
        self._seen += transactions
        is_suspect = self._settings.keyed and self._seen >= _KEYS_JUDGED and self._opened > 0.9 * self._seen
        if is_suspect and self._rate_limit.allows("keys"):
            log.warning(
                f"nearly every key is new: {self._opened:,} streams for {self._seen:,} transactions. "
                "If the keys are order ids, use --stream-field instead of --keyed"
            )
