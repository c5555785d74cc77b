"""Turns messages into counted transactions and rejections."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from miner.batch import OFFSET_BITS, TRUNCATE, Batch
from miner.catalog import Catalog
from miner.errors import Reason, RejectedRow
from miner.formats.messages.decoder import Decoded, Decoder, RejectedMessage
from miner.formats.messages.state import DecoderState, order_ids
from miner.ledger.update import Outcome
from miner.native.arrays import Int64Array
from worker.decoding.decoder import StreamKeys, decode, make_decoder, new_state, notes_on_options
from worker.errors import Failure, RegistryDown
from worker.kafka.messages import Messages
from worker.kafka.placement import Placement
from worker.observe.compute import ComputeLock
from worker.observe.logs import RateLimit
from worker.settings import Settings
from worker.shard.counted import RejectionLog, Uncommitted
from worker.shard.earnings import Earnings
from worker.shard.stream_gate import StreamGate
from worker.shard.waiting import MOST_BYTES, WaitingOrders
from worker.state.replica import Replica
from worker.state.table import CURRENCY, RETURNS, StoredTexts

log = logging.getLogger("worker")

_MOST_RETURNS = 50_000  # orders whose returns or cancels are remembered
# So many messages are read before the log says that none has its customer, or meets some other option.
_FEW_MESSAGES, _MANY_MESSAGES = 10, 1000
_UNORDERED_TRUNCATE = (
    "the table was truncated, but its topic has several partitions, so it is unknown which rows came "
    "before. Its old rows still count. Run `iihum reset`, and send a new snapshot to an empty topic of one "
    "partition"
)


class _Unreadable(Exception):
    """The decoder itself failed."""


class _Rejections(NamedTuple):
    rejects: list[RejectedMessage]
    owners: dict[int, int]  # the shard of each message that belongs elsewhere
    has_good: bool


@dataclass(kw_only=True)
class Intake:
    """Its methods take the compute lock themselves, and let go of it while they wait for Kafka."""

    settings: Settings
    replica: Replica
    decoder: Decoder
    compute: ComputeLock
    gate: StreamGate
    placement: Placement | None = None  # under --spread
    forwards: bool = False  # whether a message that belongs to another shard is sent there, or rejected
    catalog: Catalog
    earnings: Earnings
    awaits_catalog: bool = False  # whether the catalog can change while it runs
    has_several_partitions: Callable[[], bool] = lambda: False

    def __post_init__(self) -> None:
        topics = self.settings.topics
        self.counted, self.waiting = Uncommitted(), WaitingOrders(self.replica.table, topics.input_topic)
        self._state = replace(
            new_state(self.settings),
            currencies=StoredTexts(self.replica.table, CURRENCY),
            returns=StoredTexts(self.replica.table, RETURNS),
            most_returns=_MOST_RETURNS,
        )
        self._recall_labels(self.replica.labels)
        self._stream_keys = StreamKeys(self.decoder.keys, self.replica.streams)
        self._messages_read = 0
        self._rate_limit, self._rejections = RateLimit(), RejectionLog(topics.rejected)

    def _recall_labels(self, labels: Mapping[str, str]) -> None:
        """How many lines had each is not stored. It counts as two, so that one stray line changes none."""
        self._state.labels.recall(_own_values(labels, self.catalog.labels), lines=2)

    def count(self, taken: Messages) -> None:
        """If it raises, nothing has changed."""
        self.earnings.agree()
        messages = taken
        unreadable: list[RejectedMessage] = []
        try:
            decoded = self._decode(taken, self._state)
        except _Unreadable:
            unreadable = self._unreadable(taken, 0)
            messages = taken[
                np.delete(np.arange(len(taken)), np.array([reject.message for reject in unreadable], int))
            ]
            decoded = self._decode(messages, self._state)
        self._reject_or_hold(messages, self._count(messages, decoded))
        if unreadable:
            self._reject_or_hold(taken, _Rejections(unreadable, {}, has_good=len(messages) > 0))
        self.counted.messages += len(taken)
        if excess := self.waiting.excess():
            self._reject_waiting(excess)
        self._warn_of_options(len(taken))

    def count_batch(self, batch: Batch) -> None:
        """Count orders from a file, which still has those that are rejected."""
        own = {
            name: _own_values(values, self.catalog.column(name))
            for name, values in (batch.levels or {}).items()
        }
        batch = replace(batch, labels=_own_values(batch.labels or {}, self.catalog.labels), levels=own)
        self._recall_labels(batch.labels or {})
        batch = self._state.with_returns(batch) if self.settings.layout.preset.return_when else batch
        others = self._state.in_other_currencies(batch, self.settings.layout.currency_field)
        refused = {row: RejectedRow(row, *why) for row, why in others.items()}
        refused |= {one.row: one for one in self.gate.refused_rows(batch)}
        rejected = self._accept(batch, list(refused.values()))
        self.counted.reasons.update(row.reason for row in rejected)
        if rejected and self._rate_limit.allows("history"):
            row, reason, detail = rejected[0]
            order = f"order {batch.ids[row]!r}" if batch.ids and batch.ids[row] else "an order"
            log.warning(
                f"{len(rejected):,} orders of --history do not count; {order} is rejected as {reason}: "
                f"{detail}"
            )

    def count_waiting(self) -> None:
        """Count the waiting orders whose items the catalog now has."""
        keys = list(self.waiting)
        for first in range(0, len(keys), self.settings.batch_size):
            self._count_waiting(keys[first : first + self.settings.batch_size])

    def unpriced(self) -> Counter[str]:
        """How many orders of each stream wait for the catalog."""
        while keys := list(islice(self.waiting.unnamed, self.settings.batch_size)):
            messages = self.waiting.messages(keys)
            with self.compute:
                decoded = decode(self._unpriced_decoder, self.settings, messages.raw, self._stream_keys)
            owners = self._refused(decoded.batch, messages, decoded.origin)[1] if self.forwards else {}
            self.waiting.name(keys, decoded.batch, decoded.origin)
            elsewhere = {int(decoded.origin[row]): one for row, one in owners.items() if one is not None}
            for index, shard in elsewhere.items():  # it waits in its own shard
                self.counted.forward(messages, index, messages.held[index].value(), shard)
                self.waiting.remove(keys[index])
        return self.waiting.by_stream

    @cached_property
    def _unpriced_decoder(self) -> Decoder:
        pricing = replace(self.settings.pricing, count=True, catalog=None, profits=None)
        return make_decoder(replace(self.settings, pricing=pricing))

    def _count_waiting(self, keys: list[bytes]) -> None:
        messages = self.waiting.messages(keys)
        rejections = self._count(messages, self._decode(messages, self._state))
        # Of a micro-batch, some orders may have counted. Then only the rest waits on.
        unchanged = {
            reject.message
            for reject in filter(self._waits, rejections.rejects)
            if reject.payload == messages.held[reject.message].value()
        }
        for index in set(range(len(keys))) - unchanged:
            self.waiting.remove(keys[index])
        rejects = [reject for reject in rejections.rejects if reject.message not in unchanged]
        self._reject_or_hold(messages, rejections._replace(rejects=rejects))

    def take_counted(self) -> Uncommitted:
        """For a commit. The next count starts from nothing."""
        counted, self.counted = self.counted, Uncommitted()
        return counted

    def release(self) -> None:
        with self.compute:
            self.decoder.release()

    def _decode(self, messages: Messages, state: DecoderState) -> Decoded:
        try:
            with self.compute, self.compute.stage("decode"):
                self.earnings.enforce()
                return decode(self.decoder, self.settings, messages.raw, self._stream_keys, state)
        except (Failure, RegistryDown, MemoryError):
            raise
        except Exception as error:
            raise _Unreadable from error

    def _unreadable(self, messages: Messages, first: int) -> list[RejectedMessage]:
        """Those on which the decoder fails, found by halving. No message may stop the worker."""
        try:
            self._decode(messages, DecoderState())
        except _Unreadable as error:
            if half := len(messages) // 2:
                return self._unreadable(messages[:half], first) + self._unreadable(
                    messages[half:], first + half
                )
            if self._rate_limit.allows("unreadable"):
                log.exception("reading a message failed, which is a fault in iihum")
            detail = f"reading it failed: {error.__cause__!r}"
            return [RejectedMessage(first, Reason.BAD_LAYOUT, detail, messages.held[0].value() or b"")]
        return []

    def _count(self, messages: Messages, decoded: Decoded) -> _Rejections:
        batch, origin = self._placed(decoded, messages), decoded.origin
        refused, of_rows = self._refused(batch, messages, origin)
        if batch.ops is not None and self.has_several_partitions():
            truncates = set(np.flatnonzero(batch.ops == TRUNCATE).tolist()) - {one.row for one in refused}
            refused += [RejectedRow(row, Reason.BAD_OP, _UNORDERED_TRUNCATE) for row in truncates]
        rows = self._accept(batch, refused)
        rejects = [RejectedMessage(int(origin[row]), *why, decoded.payload(row)) for row, *why in rows]  # type: ignore[call-arg,arg-type]
        owners = {int(origin[row]): owner for row, owner in of_rows.items() if owner is not None}
        self.counted.skipped += decoded.skipped
        return _Rejections(
            sorted(decoded.rejects + rejects, key=itemgetter(0)), owners, len(rows) < len(batch)
        )

    def _placed(self, decoded: Decoded, messages: Messages) -> Batch:
        """The batch, with each row's place in Kafka."""
        origin = decoded.origin
        return replace(
            decoded.batch,
            arrivals=messages.timestamps[origin],
            positions=(messages.partitions << OFFSET_BITS | messages.offsets)[origin],
            replayed=np.ones(len(origin), np.bool_) if messages.are_replayed else None,
        )

    def _refused(
        self, batch: Batch, messages: Messages, origin: Int64Array
    ) -> tuple[list[RejectedRow], Mapping[int, int | None]]:
        """The rows that may not count in this shard, and the shards to which some belong."""
        if not self.placement:
            refused = self.gate.refused_rows(batch)
            return refused, self.gate.owners(batch, refused)
        keys = list(map(Message.key, messages.held[origin]))
        ids = order_ids(batch.ids)
        if self.forwards and batch.are_lines:  # a cancel of a line may name its order only in its key
            named = zip(ids or [None] * len(batch), keys, strict=True)
            ids = [name or self.decoder.keys.text(key) for name, key in named]
        owners = self.placement.misplaced(ids, keys, lambda key: self.decoder.keys.text(key) or "")
        return [
            RejectedRow(row, Reason.SPLIT_STREAM, _misplaced(owners[row])) for row in sorted(owners)
        ], owners

    def _accept(self, batch: Batch, rejected: list[RejectedRow]) -> list[RejectedRow]:
        rows = np.delete(np.arange(len(batch)), np.array([one.row for one in rejected], np.int64))
        with self.compute, self.compute.stage("update"):
            outcome = self.replica.accept(batch[rows] if rejected else batch)
        self._tally(outcome)
        return sorted(rejected + [one._replace(row=int(rows[one.row])) for one in outcome.rejections])

    def _tally(self, outcome: Outcome) -> None:
        counted = self.counted
        if outcome.counted:
            self.earnings.note_counted()
        counted.transactions += outcome.counted
        counted.duplicates += outcome.duplicates
        counted.late += outcome.late
        counted.unmatched_cancels += outcome.unmatched

    def _waits(self, reject: RejectedMessage) -> bool:
        return self.awaits_catalog and reject.reason == Reason.NOT_IN_CATALOG

    def _reject_or_hold(self, messages: Messages, rejections: _Rejections) -> None:
        for reject in filter(self._waits, rejections.rejects):
            self.waiting.add(messages, reject.message, reject.payload)
            if self._rate_limit.allows("waiting"):
                log.warning(
                    "an order is not counted until the catalog has its items; other orders are not held "
                    f"up: {reject.detail}"
                )
        rejects = []
        for reject in filterfalse(self._waits, rejections.rejects):
            if self.forwards and reject.reason == Reason.SPLIT_STREAM and reject.message in rejections.owners:
                self.counted.forward(
                    messages, reject.message, reject.payload, rejections.owners[reject.message]
                )
            else:
                rejects.append(reject)
        self._rejections.note(messages, rejects, rejections.has_good)
        if rejects:
            self.counted.reject(messages, rejects, rejections.owners)

    def _reject_waiting(self, keys: list[bytes]) -> None:
        messages = self.waiting.messages(keys)
        detail = (
            f"the catalog lacks one of its items, and {MOST_BYTES >> 20} MiB of newer orders are waiting "
            "already; add the item, and run `iihum replay`"
        )
        rejects = [
            RejectedMessage(index, Reason.NOT_IN_CATALOG, detail, message.value())
            for index, message in enumerate(messages.raw)
        ]
        self._rejections.note(messages, rejects, has_good=True)
        self.counted.reject(messages, rejects, {})
        for key in keys:
            self.waiting.remove(key)

    def _warn_of_options(self, messages: int) -> None:
        before, self._messages_read = self._messages_read, self._messages_read + messages
        notes = [] if before else notes_on_options(self.settings)
        if before < _FEW_MESSAGES <= self._messages_read and (
            note := self.decoder.empty_fields().get("customer")
        ):
            notes.append(
                f"{note}. Each order is then its own customer, so any bundle passes the tests of customers"
            )
        if before < _MANY_MESSAGES <= self._messages_read:
            notes += [note for role, note in self.decoder.empty_fields().items() if role != "customer"]
            notes += self.decoder.unmatched()
        for note in notes:
            log.warning(note)


def _own_values(values: Mapping[str, str], listed: Mapping[str, str]) -> dict[str, str]:
    """Those that the file gave, and not the catalog, which may take its own back."""
    return {item: value for item, value in values.items() if listed.get(item) != value}


def _misplaced(owner: int | None) -> str:
    if owner is None:
        return "with --spread, a message's key must be its order's id, in the form that the other keys have"
    return (
        f"with --spread, its order belongs to partition {owner}; key each message by its order's id, with "
        "one partitioner. `iihum replay` sends it there"
    )
