"""The columns of a written result, whatever its format."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from miner.common.rows import drop_unused
from miner.native.arrays import Float64Array, Int64Array
from miner.patterns import PatternSet
from miner.writers.shape import Shape, Tags

_ESTIMATE_DECIMALS = 6


class Column(NamedTuple):
    """`values` is one for all rows if constant, one for each name of a list, joined or nth, else an array.

    An optional amount is absent where it is negative. A test is a place in `FAILED_TESTS`.
    """

    name: str
    kind: Literal["constant", "list", "joined", "nth", "amount", "optional", "float", "flag", "test", "parts"]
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
        if shape.previous:
            measures += [
                Column("previous_utility", "amount", result.previous_utility, decimals),
                Column("previous_support", "amount", result.previous_support),
            ]
        if shape.surplus or shape.previous:
            measures += [
                Column("expected", "amount", _units(result.expected), _ESTIMATE_DECIMALS),
                *[Column("surplus", "amount", result.surplus, decimals)] * shape.surplus,
                Column("clear", "flag", result.clear),
                Column("customers", "optional", result.customers),
                Column(
                    "top_customer_share", "optional", _units(result.top_customer_share), _ESTIMATE_DECIMALS
                ),
                Column("failed_test", "test", result.failed_test),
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


def _units(estimates: Float64Array | None) -> Int64Array | None:
    """NaN becomes negative."""
    if estimates is None:
        return None
    units: Int64Array = np.rint(np.nan_to_num(estimates, nan=-1) * 10**_ESTIMATE_DECIMALS).astype(np.int64)
    return units


def spell_end(end: int | datetime | None) -> int | str | None:
    """One end of a window, as messages have it."""
    return end.isoformat().replace("+00:00", "Z") if isinstance(end, datetime) else end
