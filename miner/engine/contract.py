"""What `Miner` asks of an engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from threading import Event
from time import perf_counter
from typing import NamedTuple, Protocol, Self

import numpy as np

from miner.common.itemsets import Itemsets
from miner.ledger.filters import NO_MARKS, Marks
from miner.ledger.history import Index
from miner.native.arrays import Int64Array

ANY_SIZE = 2**31
SHORT = 3  # items; patterns this short are too few to explode, and get a simpler search
_GRACE_SECONDS = 0.5
MAX_ENTRIES = 32_000_000  # items in all the patterns of a result


class Goal(NamedTuple):
    """A query in the store's terms: amounts in units, and items by number."""

    threshold: int
    max_patterns: int
    top_k: int | None = None
    min_size: int = 1
    max_size: int = ANY_SIZE
    min_support: int = 1
    marks: Marks = NO_MARKS
    include: tuple[int, ...] = ()  # the items that the marks require in every pattern, the rarest last
    skipped: tuple[int, ...] = ()  # items to leave out besides those that the marks exclude
    closed: bool = False
    threads: int = 1
    max_entries: int = MAX_ENTRIES
    max_stack_bytes: int = 2**62  # the working memory of all threads
    after_overflow: int | None = None  # the patterns worth finding once it is plain that not all will fit

    @property
    def excluded(self) -> Int64Array:
        return np.append(np.flatnonzero(self.marks.is_excluded), np.array(self.skipped, np.int64))

    @property
    def needs_depth(self) -> bool:
        """Whether the filters leave patterns that share a few items, whose repeats are soon used up."""
        return self.marks.is_across or self.marks.required.bit_count() > len(self.include)


class Limit(Enum):
    """The budget that ran out."""

    TIME = auto()
    PATTERNS = auto()
    MEMORY = auto()


class OutOf(Exception):
    """A budget ran out where there is no part of an answer to return."""

    def __init__(self, limit: Limit) -> None:
        self.limit = limit


@dataclass(frozen=True)
class Deadline:
    at: float
    stop: Event | None = None

    @property
    def is_stopped(self) -> bool:
        return self.stop is not None and self.stop.is_set()

    @property
    def left(self) -> float:
        return 0.0 if self.is_stopped else max(0.0, self.at - perf_counter())

    def extended(self) -> Self:
        """With a moment's grace, to finish a result that has been found."""
        return replace(self, at=max(self.at, perf_counter()) + _GRACE_SECONDS, stop=None)

    def within(self, seconds: float) -> Self:
        return replace(self, at=min(self.at, perf_counter() + seconds))


class Found(NamedTuple):
    """Every filtered pattern of at least `threshold`, or at least the first `top_k` of them."""

    itemsets: Itemsets  # in the order of a result, with items as places in the store's `names.ranked`
    threshold: int  # above the goal's if a budget ran out
    limit: Limit = Limit.TIME  # if so, which


Search = Callable[[Goal, Deadline], Found]


class Engine(Index, Protocol):
    """An index that finds patterns."""

    @property
    def counters(self) -> dict[str, int]:
        """The engine's own counts, for reports."""

    def prepare(self, max_size: int) -> None:
        """Compile the search, or load it, now: that must not count against a search's budget."""

    def search(self, goal: Goal, deadline: Deadline) -> Found:
        """A full search."""

    def standing_search(self) -> Search:
        """A search for one standing query, which may keep what makes its next answer cheap."""
