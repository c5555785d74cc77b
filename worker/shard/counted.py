"""What has been counted and rejected since the last commit."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from miner.errors import Reason
from miner.formats.messages.decoder import RejectedMessage
from worker.kafka.messages import Messages
from worker.kafka.replays import rejected_message
from worker.kafka.writer import Outgoing
from worker.observe.logs import RateLimit
from worker.settings import Topics

log = logging.getLogger("worker")

_REJECT_BYTES = 400  # in memory, beside its payload
_ALL_REJECTED = 10  # rejections in a row, after which the log says that every message is rejected


class _RejectedBatch(NamedTuple):
    messages: Messages
    rejects: list[RejectedMessage]
    owners: dict[int, int]  # the shard of each message that belongs elsewhere


@dataclass
class Uncommitted:
    """Rejections become messages only as they are sent, which takes a fraction of the memory."""

    reasons: Counter[Reason] = field(default_factory=Counter)
    rejected_bytes: int = 0
    messages: int = 0
    transactions: int = 0
    duplicates: int = 0
    late: int = 0
    skipped: int = 0
    unmatched_cancels: int = 0
    _rejected: list[_RejectedBatch] = field(default_factory=list)
    _forwarded: list[tuple[Messages, bytes, int]] = field(default_factory=list)

    def reject(self, messages: Messages, rejects: list[RejectedMessage], owners: dict[int, int]) -> None:
        own = np.unique([reject.message for reject in rejects])
        self._rejected.append(_RejectedBatch(messages[own], rejects, owners))
        self.reasons.update(reject.reason for reject in rejects)
        self.rejected_bytes += self._rejected[-1].messages.size + _REJECT_BYTES * len(rejects)
        self.rejected_bytes += sum(len(reject.payload) for reject in rejects)

    def forward(self, messages: Messages, index: int, payload: bytes, shard: int) -> None:
        """Send an order to the shard that it belongs to, as `iihum replay` would."""
        self._forwarded.append((messages[index : index + 1], payload, shard))
        self.rejected_bytes += int(messages.sizes[index]) + _REJECT_BYTES + len(payload)

    def outgoing(self, topics: Topics, epoch: str) -> Iterator[Outgoing]:
        for messages, payload, shard in self._forwarded:
            sent = rejected_message(
                topics.replays, epoch, messages, 0, Reason.SPLIT_STREAM, "", payload, shard
            )
            yield sent._replace(partition=0, timestamp=0)
        for messages, rejects, owners in self._rejected:
            index = {message: n for n, message in enumerate(sorted({reject.message for reject in rejects}))}
            for message, reason, detail, payload in rejects:
                at, owner = index[message], owners.get(message)
                yield rejected_message(topics.rejected, epoch, messages, at, reason, detail, payload, owner)


class RejectionLog:
    """Tells a few bad messages from a worker that can read none."""

    def __init__(self, topic: str) -> None:
        self._topic, self._rate_limit, self._streak = topic, RateLimit(), 0

    def note(self, messages: Messages, rejects: list[RejectedMessage], has_good: bool) -> None:
        self._streak = 0 if has_good else self._streak + len(rejects)
        kind = "all" if self._streak >= _ALL_REJECTED else "some"
        if not rejects or not self._rate_limit.allows(kind):
            return
        first, place = rejects[0], messages.place(rejects[0].message)
        example = (
            f"offset {place.offset} of partition {place.partition} is rejected as {first.reason}: "
            f"{first.detail}"
        )
        if kind == "all":
            log.warning(
                f"every message is being rejected. For example, {example}. See how messages are read with "
                "`iihum run --dry-run 5`; once the cause is fixed, `iihum replay` sends them again"
            )
        else:
            log.warning(f"some input is rejected, and goes to {self._topic}. For example, {example}")
