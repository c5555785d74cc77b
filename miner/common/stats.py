"""What a miner holds and has done."""

from dataclasses import dataclass


@dataclass
class Work:
    """Counts that only rise."""

    order_changes: int = 0  # batches in which an item's TWU passed that of a neighbour in the lists
    restructures: int = 0
    restructure_seconds: float = 0.0
    full_searches: int = 0
    small_searches: int = 0  # those of the full searches that needed no lists
    refreshes: int = 0  # results that came from the tracked patterns


@dataclass(frozen=True)
class Size:
    """What is inside the window now."""

    transactions: int
    items: int
    entries: int
    tracked_patterns: int
