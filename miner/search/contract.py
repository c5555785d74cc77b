"""What `Miner` asks of an engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Event
from time import perf_counter
from typing import NamedTuple, Protocol, Self

from miner.history.history import Index
from miner.itemsets import Itemsets

ANY_SIZE = 2**31


class Goal(NamedTuple):
    """A query in the store's terms: amounts in units, and items by number."""

    threshold: int
    max_patterns: int
    top_k: int | None = None
    min_size: int = 1
    max_size: int = ANY_SIZE
    min_support: int = 1
    include: tuple[int, ...] = ()  # the rarest last
    exclude: tuple[int, ...] = ()
    closed: bool = False
    threads: int = 1


@dataclass(frozen=True)
class Deadline:
    at: float
    stop: Event | None = None

    @property
    def left(self) -> float:
        return 0.0 if self.stop and self.stop.is_set() else max(0.0, self.at - perf_counter())

    def within(self, seconds: float) -> Self:
        return replace(self, at=min(self.at, perf_counter() + seconds))


class Found(NamedTuple):
    """Every filtered pattern of at least `threshold`, or at least the first `top_k` of them."""

    itemsets: Itemsets  # in the order of a result, with items as places in the store's `names.ranked`
    threshold: int  # above the goal's if a budget ran out
    overflowed: bool = False  # it was the pattern budget that set `threshold`


Search = Callable[[Goal, Deadline], Found]


class Engine(Index, Protocol):
    """An index that finds patterns."""

    @property
    def counters(self) -> dict[str, int]:
        """The engine's own counts, for reports."""

    def search(self, goal: Goal, deadline: Deadline) -> Found:
        """A full search."""

    def standing_search(self) -> Search:
        """A search for one standing query, which may keep what makes its next answer cheap."""
