"""Which columns a written result has. Its import does not load Numba."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from miner.patterns import PatternSet
from miner.query import Query

Tags = Mapping[str, str | int]

_WIDEST = 10  # items that get a column each


class Shape(NamedTuple):
    """Which columns there are besides items, utility and support. Results under one header share it."""

    lift: bool = False
    parts: bool = False
    labels: bool = False
    surplus: bool = False
    previous: bool = False
    window: bool = False
    width: int = 0  # the most items in a pattern, if the query says

    @classmethod
    def asked(cls, query: Query, window: bool, labels: bool, explain: bool = False) -> Self:
        width = query.max_size if query.max_size and query.max_size <= _WIDEST else 0
        return cls(explain, explain, labels, query.rank == "surplus", query.compares, window, width)

    @classmethod
    def of(cls, result: PatternSet, explain: bool = False) -> Self:
        return cls.asked(result.query, result.window is not None, bool(result.labels), explain)

    @classmethod
    def common(cls, shapes: Iterable[Self]) -> Self:
        """The shape with every column that one of them has."""
        return cls._make(map(max, zip(cls(), *shapes, strict=True)))
