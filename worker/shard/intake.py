"""Turns messages into counted transactions and rejections."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from miner.batch import OFFSET_BITS, TRUNCATE, Batch
from miner.catalog import Catalog
from miner.errors import Reason, RejectedRow
from miner.formats.messages.decoder import Decoded, Decoder, RejectedMessage
from miner.formats.messages.returns import order_ids
from miner.formats.rules.currencies import clashes
from miner.ledger.update import Outcome
from miner.native.arrays import Int64Array
from worker.decoding.decoder import decode, make_decoder
from worker.decoding.stream_keys import StreamKeys
from worker.errors import Failure, RegistryDown
from worker.kafka.messages import Messages
from worker.kafka.placement import Placement
from worker.kafka.replays import without_copies
from worker.observe.compute import ComputeLock
from worker.observe.logs import RateLimit
from worker.settings import Settings
from worker.shard.counted import Counted, RejectionLog
from worker.shard.earnings import Earnings
from worker.shard.stream_gate import StreamGate
from worker.shard.waiting import MOST_BYTES, Waiting
from worker.state.replica import Replica
from worker.state.table import CURRENCY, Texts

log = logging.getLogger("worker")

_MESSAGES_JUDGED = 1000  # read before saying that a condition matches nothing
_UNORDERED_TRUNCATE = (
    "Kafka keeps no order between a truncate and the changes in other partitions, so the table's old rows "
    "still count. Run `iihum reset`, and send a new snapshot to an empty topic of one partition"
)


class _Unreadable(Exception):
    """The decoder itself failed."""


class _Judged(NamedTuple):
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
    catalog: Catalog
    earnings: Earnings
    awaits_catalog: bool = False  # whether the catalog can change while it runs
    has_several_partitions: Callable[[], bool] = lambda: False

    def __post_init__(self) -> None:
        topics = self.settings.topics
        self.counted, self.waiting = Counted(), Waiting(self.replica.table, topics.input_topic)
        self._currencies = Texts(self.replica.table, CURRENCY)
        self._stream_keys = StreamKeys(self.decoder.keys, self.replica.streams)
        self._unjudged = _MESSAGES_JUDGED
        self._rate_limit, self._rejections = RateLimit(), RejectionLog(topics.rejected)

    def count(self, taken: Messages) -> None:
        """If it raises, nothing has changed."""
        self.earnings.agree()
        messages = ours = without_copies(taken, self.replica.epoch)
        unreadable: list[RejectedMessage] = []
        try:
            decoded = self._decode(ours, self._currencies)
        except _Unreadable:
            unreadable = self._unreadable(ours, 0)
            messages = ours[
                np.delete(np.arange(len(ours)), np.array([reject.message for reject in unreadable], int))
            ]
            decoded = self._decode(messages, self._currencies)
        self._set_aside(messages, self._count(messages, decoded))
        if unreadable:
            self._set_aside(ours, _Judged(unreadable, {}, has_good=len(messages) > 0))
        self.counted.messages += len(taken)
        self.counted.skipped += len(taken) - len(ours)
        if excess := self.waiting.excess():
            self._give_up(excess)
        self._judge_conditions(len(taken))

    def count_batch(self, batch: Batch) -> None:
        """Count orders from a file, which still has those that are rejected."""
        own = {
            name: _own_values(values, self.catalog.column(name))
            for name, values in (batch.levels or {}).items()
        }
        batch = replace(batch, labels=_own_values(batch.labels or {}, self.catalog.labels), levels=own)
        refused = {
            one.row: one for one in (*self._in_other_currencies(batch), *self.gate.refused_rows(batch))
        }
        rejected = self._accept(batch, list(refused.values()))
        self.counted.reasons.update(row.reason for row in rejected)
        if rejected and self._rate_limit.allows("history"):
            row, reason, detail = rejected[0]
            order = f"order {batch.ids[row]!r}" if batch.ids and batch.ids[row] else "an order"
            log.warning(f"{len(rejected):,} orders of --history do not count; {order} is {reason}: {detail}")

    def _in_other_currencies(self, batch: Batch) -> list[RejectedRow]:
        """A file's currency is the first of its stream, so the topic's orders must be in it too."""
        if not batch.currencies:
            return []
        are_added_up = any(view.total for view in self.settings.all_views) or not batch.streams
        sales = list(
            zip(
                [""] * len(batch) if are_added_up else batch.streams or (),
                batch.currencies,
                strict=True,
            )
        )
        others = clashes(sales, self._currencies)
        return [
            RejectedRow(row, Reason.CURRENCY, f"it is in {sale[1]}, but earlier ones are in {others[sale]}")
            for row, sale in enumerate(sales if others else ())
            if sale in others
        ]

    def count_waiting(self) -> None:
        """Count the waiting orders whose items the catalog now has."""
        keys = list(self.waiting)
        for first in range(0, len(keys), self.settings.batch_size):
            self._count_waiting(keys[first : first + self.settings.batch_size])

    def unpriced(self) -> Counter[str]:
        """How many orders of each stream wait for the catalog."""
        while keys := list(islice(self.waiting.unnamed, self.settings.batch_size)):
            with self.compute:
                decoded = decode(
                    self._unpriced_decoder, self.settings, self.waiting.messages(keys).raw, self._stream_keys
                )
            self.waiting.name(keys, decoded.batch, decoded.origin)
        return self.waiting.by_stream

    @cached_property
    def _unpriced_decoder(self) -> Decoder:
        pricing = replace(self.settings.pricing, count=True, catalog=None, profits=None)
        return make_decoder(replace(self.settings, pricing=pricing))

    def _count_waiting(self, keys: list[bytes]) -> None:
        messages = self.waiting.messages(keys)
        judged = self._count(messages, self._decode(messages, self._currencies))
        # Of a micro-batch, some orders may have counted. Then only the rest waits on.
        unchanged = {
            reject.message
            for reject in filter(self._waits, judged.rejects)
            if reject.payload == messages.held[reject.message].value()
        }
        for index in set(range(len(keys))) - unchanged:
            self.waiting.remove(keys[index])
        rejects = [reject for reject in judged.rejects if reject.message not in unchanged]
        self._set_aside(messages, judged._replace(rejects=rejects))

    def take_counted(self) -> Counted:
        """For a commit. The next count starts from nothing."""
        counted, self.counted = self.counted, Counted()
        return counted

    def release(self) -> None:
        with self.compute:
            self.decoder.release()

    def _decode(self, messages: Messages, currencies: MutableMapping[str, str]) -> Decoded:
        try:
            with self.compute, self.compute.stage("decode"):
                self.earnings.enforce()
                return decode(self.decoder, self.settings, messages.raw, self._stream_keys, currencies)
        except (Failure, RegistryDown, MemoryError):
            raise
        except Exception as error:
            raise _Unreadable from error

    def _unreadable(self, messages: Messages, first: int) -> list[RejectedMessage]:
        """Those on which the decoder fails, found by halving. No message may stop the worker."""
        try:
            self._decode(messages, dict(self._currencies))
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

    def _count(self, messages: Messages, decoded: Decoded) -> _Judged:
        batch, origin = self._placed(decoded, messages), decoded.origin
        refused, of_rows = self._refused(batch, messages, origin)
        if batch.ops is not None and self.has_several_partitions():
            truncates = set(np.flatnonzero(batch.ops == TRUNCATE).tolist()) - {one.row for one in refused}
            refused += [RejectedRow(row, Reason.BAD_OP, _UNORDERED_TRUNCATE) for row in truncates]
        rows = self._accept(batch, refused)
        rejects = [RejectedMessage(int(origin[row]), *why, decoded.payload(row)) for row, *why in rows]  # type: ignore[call-arg,arg-type]
        owners = {int(origin[row]): owner for row, owner in of_rows.items() if owner is not None}
        self.counted.skipped += decoded.skipped
        return _Judged(sorted(decoded.rejects + rejects, key=itemgetter(0)), owners, len(rows) < len(batch))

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
        ids = order_ids(batch, self.settings.layout)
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

    def _set_aside(self, messages: Messages, judged: _Judged) -> None:
        for reject in filter(self._waits, judged.rejects):
            self.waiting.add(messages, reject.message, reject.payload)
            if self._rate_limit.allows("waiting"):
                log.warning(f"an order waits for the catalog, and the others go on: {reject.detail}")
        rejects = [reject for reject in judged.rejects if not self._waits(reject)]
        self._rejections.note(messages, rejects, judged.has_good)
        if rejects:
            self.counted.reject(messages, rejects, judged.owners)

    def _give_up(self, keys: list[bytes]) -> None:
        messages = self.waiting.messages(keys)
        detail = f"the catalog lacks an item, and over {MOST_BYTES >> 20} MiB of later orders wait for it too"
        rejects = [
            RejectedMessage(index, Reason.NOT_IN_CATALOG, detail, message.value())
            for index, message in enumerate(messages.raw)
        ]
        self._rejections.note(messages, rejects, has_good=True)
        self.counted.reject(messages, rejects, {})
        for key in keys:
            self.waiting.remove(key)

    def _judge_conditions(self, messages: int) -> None:
        if 0 < self._unjudged <= messages:
            for sentence in self.decoder.unmatched():
                log.warning(sentence)
        self._unjudged -= messages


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
