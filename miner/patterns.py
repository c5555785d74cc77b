"""The answer to a query, and the columns that each ranking gives it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, make_dataclass, replace
from decimal import Decimal
from math import isnan
from typing import Any, NamedTuple, Self

import numpy as np

from miner.common.amounts import to_amount
from miner.common.itemsets import Itemsets
from miner.native.arrays import BoolArray, Float64Array, Int64Array, UInt8Array, starts
from miner.query import Query
from miner.result import Column, ListValues, Result, Table, Use, Words, column

ABRIDGED = 1_000  # patterns

_FAILURES = {
    "size": "it is a single item",
    "support": "fewer than 10 orders hold it, which is too few to rule out chance",
    "chance": "it is not in enough orders beyond those that chance would give",
    "customers": "fewer than {min_customers:,} customers bought it",
    "top_customer": "one customer gave over half of its gains",
    "parts": "it holds no clear bundle of one item fewer",
}
FAILED_TESTS = None, *_FAILURES  # a pattern has the first of these tests that it fails; a clear one has None
UNKNOWN_CUSTOMERS = -1  # shards may not count them all, and then `top_customer_share` is NaN


class _Columns(NamedTuple):
    measures: tuple[str, ...]  # what programs get after the items, utility and support
    shown: tuple[str, ...]  # what people see, beginning with the figure that the list goes by


_TESTS = "clear", "customers", "top_customer_share", "failed_test"
_BY_UTILITY = _Columns((), ("utility", "support", "lift"))
_BY_CHANGE = _Columns(
    ("previous_utility", "previous_support", "expected", *_TESTS),
    ("change", "previous_utility", "utility", "previous_support", "support", "customers"),
)
_COLUMNS: dict[str | None, _Columns] = {
    "utility": _BY_UTILITY,
    "loss": _BY_UTILITY,
    "surplus": _Columns(
        ("expected", "surplus", *_TESTS), ("surplus", "utility", "support", "expected", "customers")
    ),
    "rise": _BY_CHANGE,
    "fall": _BY_CHANGE,
}
_MEASURES = "previous_utility", "previous_support", "expected", "surplus", *_TESTS
_AMOUNTS = "surplus", "previous_utility"
_WIDEST = 10  # items that get a column each


def column_names(query: Query, use: Use, has_labels: bool, is_explained: bool) -> list[str]:
    """The columns of this query's result."""
    measures, shown = _COLUMNS[query.rank]
    labels, parts = ["labels"] * has_labels, ["parts"] * is_explained
    if use == "frame":
        return ["items", *labels, "utility", "support", "lift", *measures, *parts]
    figures = ["utility", "support", *["lift"] * is_explained, *parts, *measures]
    if use == "json":
        return ["items", *labels, *figures]
    places = range(1, query.max_size + 1) if query.max_size and query.max_size <= _WIDEST else ()
    each = [f"{name}_{place}" for name in ["item", *["label"] * has_labels] for place in places]
    if use == "csv":
        return ["items", *figures, "bundle", *each]
    return list(dict.fromkeys(["bundle", *shown, *figures, *each, "items"]))


def explain_failure(failed_test: str, query: Query) -> str:
    """A sentence that is true of every pattern which fails this test under this query."""
    text = _FAILURES[failed_test].format(min_customers=query.least_customers)
    if query.rank == "fall" and failed_test != "size":
        text = f"in the earlier window, {text}".replace("orders hold", "orders held")
    return f"{text[0].upper()}{text[1:]}."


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
class PatternSet(Result):
    """The patterns that a query asks for, best first. If a budget ran out, the first of them, and a `reason`.

    Ranked by utility, they are the first `top_k`, or all, of those that earn at least `min_utility`.
    """

    itemsets: Itemsets  # utilities in units; items index `names` and ascend within a pattern
    names: Sequence[str]  # ascending, and may include items that are in no pattern
    item_support: Int64Array  # for each name, the transactions that hold it
    min_utility: Decimal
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

    @property
    def measures(self) -> dict[str, Any]:
        """The columns that the ranking adds, by name."""
        return {name: values for name in _MEASURES if (values := getattr(self, name)) is not None}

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
        for name, values in self.measures.items() if self.query.rank != "utility" else ():
            value = _plain(name, values[index].item())
            setattr(pattern, name, to_amount(value, self.decimals) if name in _AMOUNTS else value)
        return pattern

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
            **{name: values[chosen] for name, values in self.measures.items()},
        )

    def shortened(self, query: Query) -> Self:
        """The result of a query that differs from this one's only by a smaller `top_k`."""
        if not query.top_k or len(self) < query.top_k:
            return replace(self, query=query)
        first = self.take(np.arange(query.top_k))
        least = first[-1].utility if query.rank == "utility" else self.min_utility
        return replace(first, query=query, min_utility=least, reason=self.missing)

    def head(self, count: int, reason: str) -> Self:
        """At most the first `count` patterns, as a result that says why it is not complete.

        Ranked by utility, those that tie with the next one go too, so that `min_utility` stays true.
        """
        utility, least = self.itemsets.utility, self.min_utility
        if self.query.rank == "utility" and count < len(self):
            least = to_amount(int(utility[count]) + 1, self.decimals)
            count = int(np.count_nonzero(utility[:count] > utility[count]))
        first = self.take(np.arange(min(count, len(self))))
        return replace(first, min_utility=least, reason=self._with_missing(reason))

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

    def tables(self, use: Use) -> dict[str, Table]:
        return {"patterns": self.table(use)}

    def table(self, use: Use, with_lift: bool = False) -> Table:
        """A CSV has all its ranking's columns. The others leave out those that a message did not state."""
        is_explained = self.parts is not None
        names = column_names(self.query, use, bool(self.labels), is_explained)
        if with_lift and "lift" not in names:
            names.insert(names.index("support") + 1, "lift")
        columns = [own for own in map(self._column, names) if use == "csv" or not own.is_absent]
        if use == "frame":
            shown = ["labels" if self.labels else "items", "utility", "support", *self.measures]
            return Table(columns, len(self), [name for name in shown if name != "top_customer_share"])
        shown = [
            *_COLUMNS[self.query.rank].shown,
            *["lift"] * ((is_explained or with_lift) and not self.query.compares),
        ]
        present = {own.name for own in columns}
        return Table(columns, len(self), [name for name in dict.fromkeys(shown) if name in present])

    def _column(self, name: str) -> Column:
        kind, _, place = name.rpartition("_")
        if place.isdecimal():
            labels = self.labels if kind == "label" else {}
            lists = ListValues(*self.itemsets[:2], self.names, labels, int(place) - 1)
            return Column(name, "nth", lists, f"{kind.capitalize()} {place}")
        own = column(name, self._values(name), self.decimals)
        if name == "utility" and self.query.compares:
            return own._replace(heading="Now")
        if name == "customers" and self.query.rank == "fall":
            return own._replace(heading="Customers before")
        return own

    def _values(self, name: str) -> Any:
        start, item, utility, _ = self.itemsets
        match name:
            case "items":
                return ListValues(start, item, self.names)
            case "labels" | "bundle":
                return ListValues(start, item, self.names, self.labels)
            case "utility" | "support":
                return getattr(self.itemsets, name)
            case "lift":
                return None if np.isnan(lift := self.lift()).any() else lift
            case "parts" if self.parts is not None:
                return ListValues(start, self.parts)
            case "change":
                return None if self.previous_utility is None else utility - self.previous_utility
            case "failed_test" if self.failed_test is not None:
                return Words(FAILED_TESTS, self.failed_test)
        return getattr(self, name)

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        """Gives `pandas.DataFrame(result)` every column. Of a `Pattern`, pandas would take only three."""
        table = self.table("frame")
        record = make_dataclass("Record", table.names)
        return np.array([record(*row) for row in table], object)

    @property
    def contents(self) -> str:
        return f"{len(self):,} patterns by {self.query.rank}"


def _plain(name: str, value: Any) -> Any:
    """One element of a measure, as a `Pattern` has it."""
    if name == "failed_test":
        return FAILED_TESTS[value]
    is_unknown = value == UNKNOWN_CUSTOMERS if name == "customers" else isnan(value)
    return None if is_unknown else value
