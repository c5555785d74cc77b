"""Turns messages into counted transactions and rejections, stream by stream."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Message

from miner.amounts import MAX_TOTAL
from miner.batch import NO_TIME, Batch
from miner.errors import Reason, Rejection, TotalOverflow
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.messages import Decoded, Decoder, Reject
from miner.rows import Int64Array, magnitude
from worker.context import Context
from worker.kafka.commit import Outgoing
from worker.kafka.homes import key_name
from worker.kafka.rejected import rejection, without_copies
from worker.logs import Rarely
from worker.registry import avro_reader
from worker.settings import DEFAULT_STREAM, Settings
from worker.state.replica import Replica
from worker.state.stream import Stream

log = logging.getLogger("worker")

NO_KEY = f"with --keyed, a message needs a key of at most {MAX_NAME_LENGTH:,} characters"
_KEYS_JUDGED = 1000  # transactions seen before judging whether keys name streams


@dataclass
class Counted:
    """What has been counted since the last commit."""

    streams: dict[str, Stream] = field(default_factory=dict)
    rejected: list[Outgoing] = field(default_factory=list)
    reasons: Counter[Reason] = field(default_factory=Counter)
    size: int = 0
    messages: int = 0
    transactions: int = 0
    duplicates: int = 0
    late: int = 0
    skipped: int = 0


def make_decoder(settings: Settings) -> Decoder:
    avro = avro_reader(url) if (url := settings.layout.schema_registry) else None
    return Decoder(settings.layout, settings.pricing, settings.options.decimals, avro)


def stream_names(settings: Settings, messages: list[Any], decoded: Decoded) -> list[str] | None:
    """The stream of each row, which is "" without a usable key. None if there is just the one stream."""
    if not settings.keyed:
        return None if decoded.batch.streams is None else list(decoded.batch.streams)
    keys = list(map(Message.key, messages))
    names = {key: key_name(key) for key in set(keys)}
    return list(map(names.__getitem__, map(keys.__getitem__, decoded.origin.tolist())))


def _timestamps(messages: list[Any]) -> Int64Array:
    stamps = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages))
    return np.where(stamps < 0, NO_TIME, stamps)


def _by_stream(names: list[str] | None, rows: int) -> Iterator[tuple[str, Int64Array]]:
    if names is None:
        yield DEFAULT_STREAM, np.arange(rows)
        return
    number = dict(zip(dict.fromkeys(names), count()))
    codes = np.fromiter(map(number.__getitem__, names), np.int64, rows)
    order, ends = np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)).tolist()
    for name, begin, end in zip(number, [0, *ends], ends, strict=False):
        yield name, order[begin:end]


class Intake:
    def __init__(self, context: Context, replica: Replica, shard: int, epoch: str) -> None:
        self._context, self._settings, self._replica = context, context.settings, replica
        self._shard, self._epoch = shard, epoch
        self._rarely = Rarely()
        self._seen = self._opened = 0
        self.counted = Counted()

    def count(self, taken: list[Any]) -> list[Stream]:
        """Returns the streams that changed. If it raises, none has."""
        with self._context.turns.stage("decode"):
            messages = without_copies(taken, self._epoch)
            decoded = self._context.decoder.decode(list(map(Message.value, messages)))
            batch = replace(decoded.batch, arrivals=_timestamps(messages)[decoded.origin], streams=None)
            groups = dict(_by_stream(stream_names(self._settings, messages, decoded), len(batch)))
        with self._context.turns.stage("update"):
            changed, refused = self._accept(batch, groups)
        rejects = [
            Reject(int(decoded.origin[row]), why, detail, decoded.payload(row))
            for row, why, detail in refused
        ]
        self._reject(
            messages, sorted(decoded.rejects + rejects, key=itemgetter(0)), len(refused) == len(batch)
        )
        self.counted.messages += len(taken)
        self.counted.skipped += decoded.skipped + len(taken) - len(messages)
        self._judge_keys(len(batch))
        return changed

    def _accept(self, batch: Batch, groups: dict[str, Int64Array]) -> tuple[list[Stream], list[Rejection]]:
        if len(groups) > 1:
            self._require_room(batch, groups)
        if self._context.shards > 1:
            streams, homes = self._replica.streams, self._context.homes
            new = [name for name in groups if name and name not in streams and name not in homes.shard_of]
            homes.ask_for(new[: max(0, self._settings.max_streams - len(streams))], self._shard)
        counted, changed, refused = self.counted, [], []
        for name, rows in groups.items():
            if name not in self._replica.streams and (refusal := self._open(name)):
                refused += [Rejection(row, *refusal) for row in rows.tolist()]
                continue
            stream = self._replica.streams[name]
            size, outcome = stream.unsaved_bytes, stream.accept(batch if len(groups) == 1 else batch[rows])
            refused += [rejected._replace(row=int(rows[rejected.row])) for rejected in outcome.rejections]
            counted.transactions += len(outcome.update.marks.op)
            counted.duplicates += outcome.duplicates
            counted.late += outcome.late
            if stream.unsaved_bytes > size:
                counted.size += stream.unsaved_bytes - size
                counted.streams[name] = stream
                changed.append(stream)
        return changed, sorted(refused)

    def _require_room(self, batch: Batch, groups: dict[str, Int64Array]) -> None:
        """Raise before any stream has taken its part, if one cannot."""
        whole = magnitude(batch.rows.utility)
        for name, rows in groups.items():
            room = stream.miner.room if (stream := self._replica.streams.get(name)) else MAX_TOTAL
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
        if (home := self._context.homes.shard_of.get(name, self._shard)) != self._shard:
            return Reason.SPLIT_STREAM, (
                f"the key {name!r} belongs to partition {home}; give all producers the same partitioner, "
                "or use --stream-field. `iihum replay` sends it there"
            )
        self.counted.streams[name] = self._replica.open(name)
        self._opened += 1
        return None

    def _reject(self, messages: list[Any], rejects: list[Reject], are_all: bool) -> None:
        for index, reason, detail, payload in rejects:
            outgoing = rejection(
                self._settings.topics.rejected, self._epoch, messages[index], reason, detail, payload
            )
            self.counted.rejected.append(outgoing)
            self.counted.reasons[reason] += 1
            self.counted.size += len(outgoing.value or b"") + 1024
        if not rejects:
            return
        first, message = rejects[0], messages[rejects[0].message]
        example = (
            f"offset {message.offset()} of partition {message.partition()} is {first.reason}: {first.detail}"
        )
        if are_all and not self.counted.transactions and self._rarely.allows("all"):
            log.warning(
                f"every message is being rejected. For example, {example}. See how messages are read with "
                "`iihum run --dry-run 5`; once the cause is mended, `iihum replay` sends them again"
            )
        elif not are_all and self._rarely.allows("some"):
            log.warning(f"some input goes to {self._settings.topics.rejected}. For example, {example}")

    def _judge_keys(self, transactions: int) -> None:
        self._seen += transactions
        is_suspect = self._settings.keyed and self._seen >= _KEYS_JUDGED and self._opened > 0.9 * self._seen
        if is_suspect and self._rarely.allows("keys"):
            log.warning(
                f"nearly every key is new: {self._opened:,} streams for {self._seen:,} transactions. "
                "If the keys are order ids, use --stream-field instead of --keyed"
            )
