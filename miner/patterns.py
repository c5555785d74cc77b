"""The answer to a query."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from miner.amounts import to_amount
from miner.itemsets import Itemsets
from miner.native.arrays import Float64Array, Int64Array, starts
from miner.query import Query
from miner.window import Span

if TYPE_CHECKING:
    import pyarrow as pa


class Pattern(NamedTuple):
    items: tuple[str, ...]
    utility: Decimal
    support: int


@dataclass(frozen=True, eq=False, repr=False)
class PatternSet:
    """The first `top_k`, or all, of the filtered patterns that earn at least `min_utility`, best first.

    If a budget ran out, `min_utility` is higher than was asked for, and `reason` says why.
    """

    itemsets: Itemsets  # utilities in units; items index `names` and ascend within a pattern
    names: Sequence[str]  # ascending, and may include items that are in no pattern
    item_support: Int64Array  # for each name, the transactions that hold it
    decimals: int
    query: Query
    min_utility: Decimal
    reason: str | None
    transactions: int
    total_utility: Decimal
    window: Span | None
    parts: Int64Array | None = None  # with `explain`: the utility of each entry of `itemsets.item`
    lifts: Float64Array | None = None  # as a message states them, or NaN; it has no `item_support`

    @property
    def complete(self) -> bool:
        return self.reason is None

    def __len__(self) -> int:
        return len(self.itemsets.utility)

    def __repr__(self) -> str:
        return f"<PatternSet of {len(self)} patterns at {self.min_utility} or more, complete={self.complete}>"

    def __iter__(self) -> Iterator[Pattern]:
        return map(self._pattern, range(len(self)))

    def __getitem__(self, index: int | slice) -> Any:
        """One `Pattern`, or a list of them for a slice."""
        chosen = range(len(self))[index]
        return self._pattern(chosen) if isinstance(chosen, int) else list(map(self._pattern, chosen))

    def _pattern(self, index: int) -> Pattern:
        start, item, utility, support = self.itemsets
        items = tuple(map(self.names.__getitem__, item[start[index] : start[index + 1]].tolist()))
        return Pattern(items, to_amount(int(utility[index]), self.decimals), int(support[index]))

    def take(self, chosen: Int64Array) -> Self:
        """The same result, with only the chosen patterns."""
        start, item, utility, support = self.itemsets
        sizes = start[chosen + 1] - start[chosen]
        begin = starts(sizes)
        entries = np.arange(begin[-1]) + np.repeat(start[chosen] - begin[:-1], sizes)
        return replace(
            self,
            itemsets=Itemsets(begin, item[entries], utility[chosen], support[chosen]),
            parts=None if self.parts is None else self.parts[entries],
            lifts=None if self.lifts is None else self.lifts[chosen],
        )

    def above(self, pattern: int, reason: str) -> Self:
        """The patterns that earn more than this one, as a result that says why it is not complete."""
        utility = self.itemsets.utility
        least = to_amount(int(utility[pattern]) + 1, self.decimals)
        return replace(
            self.take(np.flatnonzero(utility > utility[pattern])), min_utility=least, reason=reason
        )

    def lift(self) -> Float64Array:
        """How many times more often each pattern is bought than if its items were independent."""
        start, item, _, support = self.itemsets
        if self.lifts is not None or not len(self):
            return np.empty(0) if self.lifts is None else self.lifts
        expected = np.add.reduceat(np.log(self.item_support[item] / self.transactions), start[:-1])
        # Long patterns of rare items pass the range of a float.
        lift: Float64Array = np.exp(np.minimum(np.log(support / self.transactions) - expected, 690))
        return lift

    def to_arrow(self) -> "pa.Table":
        """A table with the columns items, utility (an exact decimal), support and lift."""
        import pyarrow as pa

        start, item, utility, support = self.itemsets
        wide = np.column_stack([utility, utility >> 63])
        amounts = pa.Array.from_buffers(
            pa.decimal128(19, self.decimals), len(self), [None, pa.py_buffer(wide)]
        )
        items = pa.LargeListArray.from_arrays(start, pa.array(self.names, pa.string()).take(item))
        return pa.table({"items": items, "utility": amounts, "support": support, "lift": self.lift()})

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets `polars.DataFrame(result)` and `pandas.DataFrame.from_arrow(result)` work."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)
