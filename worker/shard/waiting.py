"""Orders that name an item which the catalog lacks. They wait in the changelog until it has the item."""

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import orjson
from confluent_kafka import Message

from miner.batch import Batch
from miner.native.arrays import Int64Array
from miner.view import DEFAULT_STREAM
from worker.decoding.headers import headers_of
from worker.kafka.messages import Messages
from worker.state.table import HELD, StateTable

MOST_BYTES = 256 * 2**20
_OVERHEAD = 400  # bytes that each takes in memory beside its record

_Order = tuple[str, object]  # a stream and an id


class WaitingOrders:
    """Oldest first."""

    def __init__(self, table: StateTable, topic: str) -> None:
        self._table, self._topic = table, topic
        keys = sorted(table.keys(HELD), key=_number)
        self._sizes = {key: len(table.get(key) or b"") + _OVERHEAD for key in keys}
        self._numbers = count(_number(keys[-1]) + 1 if keys else 0)
        self.size = sum(self._sizes.values())
        self.by_stream: Counter[str] = Counter()  # orders, as far as they have been `named`
        self.unnamed = dict.fromkeys(keys)
        self._orders: dict[bytes, list[_Order]] = {}
        self._messages: Counter[_Order] = Counter()

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._sizes)

    def add(self, messages: Messages, index: int, payload: bytes) -> None:
        """Keep one order of a message, with the message's place, key and headers."""
        message, key = messages.held[index], b"%s%d" % (HELD, next(self._numbers))
        headers = {name: _text(value) for name, value in headers_of(message).items()}
        head = [*messages.place(index)[1:], _text(message.key() or b""), headers]
        self._table.put(key, value := orjson.dumps(head) + b"\n" + payload)
        self._sizes[key] = len(value) + _OVERHEAD
        self.size += self._sizes[key]
        self.unnamed[key] = None

    def name(self, keys: list[bytes], batch: Batch, origin: Int64Array) -> None:
        """Note which orders these messages are of, given how they read without prices."""
        streams, ids = batch.streams or [DEFAULT_STREAM] * len(batch), batch.ids or [None] * len(batch)
        for key, stream, order_id in zip(map(keys.__getitem__, origin.tolist()), streams, ids, strict=True):
            self._orders.setdefault(key, []).append(order := (stream, order_id or object()))
            self._tally(order, 1)
        for key in keys:
            del self.unnamed[key]

    def remove(self, key: bytes) -> None:
        self._table.put(key, None)
        self.size -= self._sizes.pop(key)
        self.unnamed.pop(key, None)
        for order in self._orders.pop(key, ()):
            self._tally(order, -1)

    def excess(self) -> list[bytes]:
        """The oldest, without which the rest fit."""
        keys, size = [], self.size
        for key, own in self._sizes.items():
            if size <= MOST_BYTES:
                break
            keys.append(key)
            size -= own
        return keys

    def messages(self, keys: list[bytes]) -> Messages:
        return replace(Messages.of(list(map(self._message, keys))), are_replayed=True)

    def _tally(self, order: _Order, step: int) -> None:
        before = self._messages.pop(order, 0)
        if before + step:
            self._messages[order] = before + step
        self.by_stream[order[0]] += bool(before + step) - bool(before)

    def _message(self, key: bytes) -> Message:
        head, _, payload = (self._table.get(key) or b"").partition(b"\n")
        partition, offset, timestamp, own_key, headers = orjson.loads(head)
        return Message(
            self._topic,
            partition,
            offset,
            b64decode(own_key) or None,
            payload,
            [(name, b64decode(value)) for name, value in headers.items()],
            timestamp=(1, timestamp),
        )


def _number(key: bytes) -> int:
    return int(key.removeprefix(HELD))


def _text(data: bytes) -> str:
    return b64encode(data).decode()
