"""What goes to the rejected topic."""

import numpy as np

from miner.common import times
from miner.errors import Reason
from worker.decoding.headers import has_headers, headers_of
from worker.kafka.messages import Messages
from worker.kafka.writer import Outgoing

_MOST_VALUE, _MOST_KEY, _MOST_DETAIL = 960_000, 16_384, 4_000  # together under a broker's default limit
_KEY_SCHEMA = "__key_schema_id"
_COPY_FOR = "iihum-replay"  # on a copy in the input: the epoch that rejected the original


def rejected_message(
    topic: str,
    epoch: str,
    messages: Messages,
    index: int,
    reason: Reason,
    detail: str,
    payload: bytes,
    shard: int | None = None,
) -> Outgoing:
    """For a message, or one of its transactions. `shard` is where it belongs, if that is elsewhere."""
    message, place = messages.held[index], messages.place(index)
    key = message.key()
    headers: dict[str, str | bytes] = {
        "reason": reason.value,
        "detail": detail.encode(errors="replace")[:_MOST_DETAIL].decode(errors="ignore"),
        "topic": place.topic,
        "partition": str(place.partition),
        "offset": str(place.offset),
        "timestamp": str(place.timestamp),
        "epoch": epoch,
    }
    if key and (schema := headers_of(message).get(_KEY_SCHEMA)):  # the payload has its own in front
        headers[_KEY_SCHEMA] = schema[:64]
    if shard is not None:
        headers["shard"] = str(shard)
    if len(payload) > _MOST_VALUE or len(key or b"") > _MOST_KEY:
        headers["truncated"] = str(len(payload))
    value = None if message.value() is None else payload[:_MOST_VALUE]
    timestamp = max(0, min(place.timestamp, times.now()))  # a broker refuses one that is far ahead
    return Outgoing(topic, key and key[:_MOST_KEY], value, -1, headers, timestamp)


def without_copies(messages: Messages, epoch: str) -> Messages:
    """Version 0.1 replayed into the input. Leave out its copies for other epochs, which have the original."""
    ours = epoch.encode()
    if not has_headers(messages.raw):
        return messages
    kept = [headers_of(message).get(_COPY_FOR, ours) == ours for message in messages.raw]
    return messages if all(kept) else messages[np.array(kept)]
