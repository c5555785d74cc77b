"""What a shard adds to the metrics."""

from typing import NamedTuple, Self

from miner.streams import Streams
from worker.state.stored import Stored


class Figures(NamedTuple):
    transactions: int = 0
    items: int = 0
    entries: int = 0
    tracked_patterns: int = 0
    size: int = 0
    patterns: int = 0
    incomplete: int = 0
    order_changes: int = 0
    restructures: int = 0
    restructure_seconds: float = 0
    refreshes: int = 0
    full_searches: int = 0

    @classmethod
    def of(cls, streams: Streams, stored: Stored) -> Self:
        size, work, sets = streams.size, streams.work, stored.sets
        return cls(
            *(size.transactions, size.items, size.entries, size.tracked_patterns),
            *(stored.log.size, sets.patterns.total(), sets.incomplete.total()),
            *(work.order_changes, work.restructures, work.restructure_seconds),
            *(work.refreshes, work.full_searches),
        )
