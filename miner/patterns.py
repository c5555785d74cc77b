"""The answer to a query."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from html import escape
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from miner.common.amounts import to_amount
from miner.common.itemsets import Itemsets
from miner.native.arrays import BoolArray, Float64Array, Int64Array, UInt8Array, starts
from miner.query import Query
from miner.window import Span

if TYPE_CHECKING:
    import pyarrow as pa

ABRIDGED = 1_000  # patterns

# Why a pattern is not clear: the first of these tests that it fails. A clear one has None.
FAILED_TESTS = None, "size", "support", "chance", "customers", "top_customer", "parts"
UNKNOWN_CUSTOMERS = -1  # shards may not count them all, and then `top_customer_share` is NaN

_MEASURES = (
    "previous_utility",
    "previous_support",
    "expected",
    "surplus",
    "clear",
    "customers",
    "top_customer_share",
    "failed_test",
)
_AMOUNTS = "utility", "surplus", "previous_utility"
_PRINTED, _IN_A_NOTEBOOK, _ITEMS_SHOWN = 5, 20, 8


class _Counts(NamedTuple):
    items: tuple[str, ...]
    utility: Decimal
    support: int


class Pattern(_Counts):
    """Unpacks and compares as (items, utility, support). What else a result knows is in attributes."""

    labels: tuple[str, ...] | None = None  # an item without a label stands for itself
    expected: float | None = None
    surplus: Decimal | None = None
    clear: bool | None = None
    customers: int | None = None
    top_customer_share: float | None = None
    failed_test: str | None = None
    previous_utility: Decimal | None = None
    previous_support: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class PatternSet:
    """The patterns that a query asks for, best first. If a budget ran out, the first of them, and a `reason`.

    Ranked by utility, they are the first `top_k`, or all, of those that earn at least `min_utility`.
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
    expected: Float64Array | None = None  # this and the next four: under `surplus`, `rise` and `fall`
    clear: BoolArray | None = None
    customers: Int64Array | None = None  # or `UNKNOWN_CUSTOMERS`
    top_customer_share: Float64Array | None = None
    failed_test: UInt8Array | None = None  # places in `FAILED_TESTS`
    surplus: Int64Array | None = None  # under `surplus`
    previous_utility: Int64Array | None = None  # this and the next: under `rise` and `fall`
    previous_support: Int64Array | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # by item; may include others than `names`
    waiting: int = 0  # accepted orders that do not count yet, for their time or for the catalog
    missing: str | None = None  # the part of the `reason` that is about orders which are not there

    @property
    def complete(self) -> bool:
        return self.reason is None

    @property
    def is_cut_short(self) -> bool:
        """Whether it may lack patterns of the orders that it is about."""
        return self.reason != self.missing

    @property
    def measures(self) -> dict[str, Any]:
        """The columns that the ranking adds, by name."""
        return {name: column for name in _MEASURES if (column := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.itemsets.utility)

    def __iter__(self) -> Iterator[Pattern]:
        return map(self._pattern, range(len(self)))

    def __getitem__(self, index: int | slice) -> Any:
        """One `Pattern`, or a list of them for a slice."""
        chosen = range(len(self))[index]
        return self._pattern(chosen) if isinstance(chosen, int) else list(map(self._pattern, chosen))

    def _pattern(self, index: int) -> Pattern:
        start, item, utility, support = self.itemsets
        items = tuple(map(self.names.__getitem__, item[start[index] : start[index + 1]].tolist()))
        pattern = Pattern(items, to_amount(int(utility[index]), self.decimals), int(support[index]))
        if self.labels:
            pattern.labels = tuple(map(self.labels.get, items, items))
        for name, column in self.measures.items() if self.query.rank != "utility" else ():
            value = _plain(name, column[index].item())
            setattr(pattern, name, to_amount(value, self.decimals) if name in _AMOUNTS else value)
        return pattern

    def labelled(self, labels: Mapping[str, str]) -> Self:
        return replace(self, labels=labels)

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
            **{name: column[chosen] for name, column in self.measures.items()},
        )

    def head(self, count: int, reason: str) -> Self:
        """At most the first `count` patterns, as a result that says why it is not complete.

        Ranked by utility, those that tie with the next one go too, so that `min_utility` stays true.
        """
        utility, least = self.itemsets.utility, self.min_utility
        if self.query.rank == "utility" and count < len(self):
            least = to_amount(int(utility[count]) + 1, self.decimals)
            count = int(np.count_nonzero(utility[:count] > utility[count]))
        if self.missing and self.missing not in reason:
            reason = f"{self.missing}; and {reason}"
        return replace(self.take(np.arange(min(count, len(self)))), min_utility=least, reason=reason)

    def abridged(self) -> Self:
        """The result itself or, if it was cut short, a small beginning of it."""
        return self.head(ABRIDGED, str(self.reason)) if self.is_cut_short and len(self) > ABRIDGED else self

    def lift(self) -> Float64Array:
        """How many times more often each pattern is bought than if its items were independent."""
        start, item, _, support = self.itemsets
        if self.lifts is not None or not len(self):
            return np.empty(0) if self.lifts is None else self.lifts
        transactions = max(self.transactions, 1)  # what has fallen may be in none
        chance = np.add.reduceat(np.log(np.maximum(self.item_support[item], 1) / transactions), start[:-1])
        # Long patterns of rare items pass the range of a float.
        lift = np.exp(np.minimum(np.log(np.maximum(support, 1) / transactions) - chance, 690))
        return np.where(support > 0, lift, 0.0)

    def to_arrow(self, *, floats: bool = False) -> "pa.Table":
        """A table of items, utility, support and lift, and of labels, measures and parts where there are any.

        Amounts are exact decimals or, with `floats`, plain floats, which pandas can sort and plot.
        """
        import pyarrow as pa

        def amounts(units: Int64Array) -> "pa.Array":
            if floats:
                return pa.array(units / 10**self.decimals)
            wide = pa.py_buffer(np.column_stack([units, units >> 63]))
            return pa.Array.from_buffers(pa.decimal128(19, self.decimals), len(units), [None, wide])

        def texts(names: Sequence[str]) -> "pa.Array":
            return pa.LargeListArray.from_arrays(start, pa.array(names, pa.string()).take(item))

        def figures(name: str, column: Any) -> "pa.Array":
            if name == "failed_test":
                return pa.array(FAILED_TESTS, pa.string()).take(column)
            is_unknown = column == UNKNOWN_CUSTOMERS if name == "customers" else None
            is_share = name == "top_customer_share"
            return (
                amounts(column)
                if name in _AMOUNTS
                else pa.array(column, mask=is_unknown, from_pandas=is_share)
            )

        start, item, utility, support = self.itemsets
        columns = {"items": texts(self.names)}
        if self.labels:
            columns["labels"] = texts([self.labels.get(name, name) for name in self.names])
        numbers = {"utility": utility, "support": support, "lift": self.lift(), **self.measures}
        columns |= {name: figures(name, column) for name, column in numbers.items()}
        if self.parts is not None:
            columns["parts"] = pa.LargeListArray.from_arrays(start, amounts(self.parts))
        return pa.table(columns)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets `polars.DataFrame(result)` and `pandas.DataFrame.from_arrow(result)` work."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        rows = self._cells(_PRINTED) if len(self) else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        return "\n".join([f"<PatternSet of {self._caption(_PRINTED)}>", *lines])

    def _repr_html_(self) -> str:
        header, *rows = self._cells(_IN_A_NOTEBOOK)
        lines = [
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", header), *(("td", row) for row in rows)]
        ]
        # The classes keep notebooks from reading a name's dollar signs as mathematics.
        table = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{table}<caption>{escape(self._caption(_IN_A_NOTEBOOK))}</caption>{''.join(lines)}</table>"

    def _caption(self, shown: int) -> str:
        text = f"{len(self):,} patterns by {self.query.rank} in {self.transactions:,} transactions"
        text += f", the first {shown} shown" if len(self) > shown else ""
        text += f"; {self.waiting:,} more waiting" if self.waiting else ""
        return text + (f"; incomplete: {self.reason}" if self.reason else "")

    def _cells(self, count: int) -> list[list[str]]:
        """A header and the first patterns, as text."""
        header = ["utility", "support", *(name for name in self.measures if name != "top_customer_share")]
        rows = [["items", *header]]
        for pattern in self[:count]:
            names = pattern.labels or pattern.items
            shown = [name if name.isprintable() else ascii(name) for name in names[:_ITEMS_SHOWN]]
            more = [f"{len(names) - _ITEMS_SHOWN} more"] if len(names) > _ITEMS_SHOWN else []
            rows.append([" + ".join(shown + more), *(_brief(getattr(pattern, name)) for name in header)])
        return rows


def _plain(name: str, value: Any) -> Any:
    """One element of a measure, as a `Pattern` has it."""
    if name == "failed_test":
        return FAILED_TESTS[value]
    is_unknown = value == UNKNOWN_CUSTOMERS if name == "customers" else isnan(value)
    return None if is_unknown else value


def _brief(value: Decimal | float | int | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Decimal):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:f}"
    return f"{value:,.1f}" if isinstance(value, float) else f"{value:,}"
