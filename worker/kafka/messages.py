"""Input messages, with their places as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from miner.batch import NO_TIME
from miner.native.arrays import Int64Array

_OVERHEAD = 300  # bytes that a message takes beside its value
_COLUMNS = ("held", "partitions", "offsets", "timestamps", "sizes")


class Place(NamedTuple):
    """Where a message first was. Its timestamp is -1 if it has none."""

    topic: str
    partition: int
    offset: int
    timestamp: int


@dataclass(frozen=True, eq=False)
class Messages:
    """The arrays say where each message was in the input topic. For a replayed one, `raw` does not."""

    topic: str
    held: NDArray[np.object_]
    partitions: Int64Array
    offsets: Int64Array
    timestamps: Int64Array  # or `NO_TIME`
    sizes: Int64Array  # in memory
    are_replayed: bool = False

    @classmethod
    def of(cls, messages: Sequence[Any]) -> Self:
        def column(values: Iterator[Any]) -> Int64Array:
            return np.fromiter(values, np.int64, len(messages))

        stamps = column(map(itemgetter(1), map(Message.timestamp, messages)))
        return cls(
            messages[0].topic() if messages else "",
            np.fromiter(messages, object, len(messages)),
            column(map(Message.partition, messages)),
            column(map(Message.offset, messages)),
            np.where(stamps < 0, NO_TIME, stamps),
            column(map(len, messages)) + _OVERHEAD,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts := [part for part in parts if len(part)]) < 2:
            return parts[0] if parts else cls.of([])
        columns: Any = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        return replace(parts[0], **columns)

    @cached_property
    def raw(self) -> list[Any]:
        return self.held.tolist()  # type: ignore[no-any-return]

    @cached_property
    def size(self) -> int:
        return int(self.sizes.sum())

    def __len__(self) -> int:
        return len(self.held)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        columns: Any = self.held, self.partitions, self.offsets, self.timestamps, self.sizes
        held, partitions, offsets, timestamps, sizes = (column[chosen] for column in columns)
        return type(self)(self.topic, held, partitions, offsets, timestamps, sizes, self.are_replayed)

    def place(self, index: int) -> Place:
        timestamp = max(-1, int(self.timestamps[index]))
        return Place(self.topic, int(self.partitions[index]), int(self.offsets[index]), timestamp)

    def after(self) -> dict[int, int]:
        """The offset that follows the last message of each partition."""
        ends = np.zeros(self.partitions.max(initial=-1) + 1, np.int64)
        np.maximum.at(ends, self.partitions, self.offsets + 1)
        return {partition: end for partition, end in enumerate(ends.tolist()) if end}

    def count_within(self, size: int) -> int:
        """How many of the first messages fit in `size` bytes; at least one, if there is one."""
        if self.size <= size:
            return len(self)
        return max(1, int(np.searchsorted(np.cumsum(self.sizes), size, "right")))
