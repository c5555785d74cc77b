"""The columns of a written result, whatever its format."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from miner.patterns import PatternSet
from miner.query import Query
from miner.rows import drop_unused

Tags = Mapping[str, str | int]

_WIDEST = 10  # items that get a column each
_EXPECTED_DECIMALS = 6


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


class Column(NamedTuple):
    """`values` is one for all rows if constant, one for each name of a list, joined or nth, else an array."""

    name: str
    kind: Literal["constant", "list", "joined", "nth", "amount", "float", "flag", "parts"]
    values: Any
    detail: int = 0  # an amount's decimals, or which item of the pattern


class Sheet:
    """A result as columns, with only the names that its patterns use."""

    def __init__(self, result: PatternSet, shape: Shape, tags: Tags) -> None:
        self._result, self.shape = result, shape
        self._names, item = drop_unused(result.names, result.itemsets.item)
        self._labels = (
            list(map(result.labels.get, self._names, self._names)) if result.labels else self._names
        )
        self.itemsets = result.itemsets._replace(item=item)
        self.tags = [Column(name, "constant", value) for name, value in tags.items()]
        self.items, self.bundle = (
            Column("items", "list", self._names),
            Column("bundle", "joined", self._labels),
        )

    def labels(self) -> Iterator[Column]:
        if self.shape.labels:
            yield Column("labels", "list", self._labels)

    def figures(self) -> Iterator[Column]:
        result, shape, decimals = self._result, self.shape, self._result.decimals
        yield Column("utility", "amount", result.itemsets.utility, decimals)
        yield Column("support", "amount", result.itemsets.support)
        measures = []
        if shape.lift:
            lift = result.lift()
            measures.append(Column("lift", "float", None if np.isnan(lift).any() else lift))
        if shape.parts:
            measures.append(Column("parts", "parts", result.parts, decimals))
        if shape.surplus:
            expected = result.expected
            units = None if expected is None else np.rint(expected * 10**_EXPECTED_DECIMALS).astype(np.int64)
            measures += [
                Column("expected", "amount", units, _EXPECTED_DECIMALS),
                Column("surplus", "amount", result.surplus, decimals),
                Column("clear", "flag", result.clear),
            ]
        if shape.previous:
            measures += [
                Column("previous_utility", "amount", result.previous_utility, decimals),
                Column("previous_support", "amount", result.previous_support),
            ]
        yield from (
            column._replace(kind="constant") if column.values is None else column for column in measures
        )

    def each_item(self) -> Iterator[Column]:
        places = range(self.shape.width)
        yield from (Column(f"item_{place + 1}", "nth", self._names, place) for place in places)
        if self.shape.labels:
            yield from (Column(f"label_{place + 1}", "nth", self._labels, place) for place in places)

    def window(self) -> Iterator[Column]:
        for end in ("after", "through") if self.shape.window else ():
            yield Column(f"window_{end}", "constant", spell_end(getattr(self._result.window, end, None)))


def spell_end(end: int | datetime | None) -> int | str | None:
    """One end of a window, as messages have it."""
    return end.isoformat().replace("+00:00", "Z") if isinstance(end, datetime) else end
