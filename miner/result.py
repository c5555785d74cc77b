"""What every result has: the orders that it is about, and tables. A table is a list of columns.

Each column is declared here once, with its name for programs and its heading for people. The writers of all
formats go by a column's kind, and know no result. Importing this does not load Numba.
"""

from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal
from html import escape
from itertools import chain, pairwise
from math import isnan
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from miner.common.amounts import exact_places, to_amount
from miner.native.arrays import Int32Array, Int64Array, starts
from miner.query import Query, Unmatched
from miner.window import Span, spell_window

if TYPE_CHECKING:
    import pyarrow as pa

Kind = Literal[
    "constant",  # one value for all rows, or None where a result lacks the column
    "count",  # integers; a negative one is unknown
    "amount",  # integers, in units of 10 ** -decimals
    "estimate",  # this and the next three are floats; NaN is unknown
    "share",
    "ratio",
    "score",
    "flag",  # booleans
    "text",  # `Words`
    "list",  # this and the next three are `ListValues`: of items, as an array
    "joined",  # of items, as one text
    "nth",  # of items, of which the column has one
    "parts",  # of amounts
]
Use = Literal["json", "csv", "frame", "people"]
Tags = Mapping[str, str | int]  # what tells a result from the others in one output, such as its stream

# Each column's kind and heading. A float is written with all its digits, unless its decimals are given.
_DECLARED: dict[str, tuple[Kind, str] | tuple[Kind, str, int]] = {
    "items": ("list", "Items"),
    "labels": ("list", "Labels"),
    "bundle": ("joined", "Bundle"),
    "utility": ("amount", "Earns"),
    "support": ("count", "Orders"),
    "lift": ("ratio", "Lift"),
    "parts": ("parts", "Parts"),
    "change": ("amount", "Change"),
    "previous_utility": ("amount", "Before"),
    "previous_support": ("count", "Orders before"),
    "expected": ("estimate", "By chance", 6),
    "surplus": ("amount", "Beyond chance"),
    "clear": ("flag", "Clear"),
    "customers": ("count", "Customers"),
    "top_customer_share": ("share", "Top customer's share", 6),
    "failed_test": ("text", "Fails"),
    "item": ("text", "Item"),
    "label": ("text", "Label"),
    "score": ("score", "Score"),
    "because": ("joined", "Because of"),
    "confidence": ("share", "Confidence"),
    "antecedent": ("text", "Item"),
    "consequent": ("text", "Partner"),
    "antecedent_label": ("text", "Item's label"),
    "consequent_label": ("text", "Partner's label"),
    "start": ("text", "From"),
    "stream": ("text", "Stream"),
    "transactions": ("count", "All orders"),
    "total_utility": ("amount", "All earnings"),
}
_PRINTED, _IN_A_NOTEBOOK, _ITEMS_SHOWN = 5, 20, 8


class Words(NamedTuple):
    """Row r has words[code[r]], which may be None."""

    words: Sequence[Any]
    code: Any

    @classmethod
    def of(cls, words: Sequence[Any]) -> Self:
        return cls(words, np.arange(len(words)))


class ListValues(NamedTuple):
    """Row r has entries[start[r]:start[r + 1]]. All such columns of one table have the same `start`."""

    start: Int64Array
    entries: Int32Array | Int64Array  # amounts, or places in `names`
    names: Sequence[str] = ()
    labels: Mapping[str, str] = {}  # that stand for some of the names
    place: int = 0  # which entry an nth column has


class Column(NamedTuple):
    name: str
    kind: Kind
    values: Any
    heading: str
    decimals: int | None = None

    @property
    def is_absent(self) -> bool:
        return self.values is None

    def plain(self, rows: int) -> list[Any]:
        """The first rows as Python's values. Amounts are exact, and None is unknown."""
        kind, values = self.kind, self.values
        if kind == "constant":
            return [values] * rows
        if kind == "text":
            return [values.words[code] for code in values.code[:rows].tolist()]
        if isinstance(values, ListValues):
            return self._lists(rows)
        numbers: list[Any] = values[:rows].tolist()
        if kind == "amount":
            return [to_amount(units, self.decimals or 0) for units in numbers]
        return [None if (number < 0 if kind == "count" else isnan(number)) else number for number in numbers]

    def _lists(self, rows: int) -> list[Any]:
        start, entries, names, labels, place = self.values
        ends, entries = (start[: rows + 1] - start[0]).tolist(), entries[start[0] : start[rows]].tolist()
        if self.kind == "parts":
            entries = [to_amount(units, self.decimals or 0) for units in entries]
        else:
            entries = [labels.get(name, name) for name in map(names.__getitem__, entries)]
        lists = [entries[begin:end] for begin, end in pairwise(ends)]
        if self.kind == "nth":
            return [own[place] if place < len(own) else None for own in lists]
        return lists

    def spelled(self, rows: int, places: int) -> list[str]:
        """The first rows as people read them, with so many decimal places of money."""
        return [self._spell(value, places) for value in self.plain(rows)]

    def _spell(self, value: Any, places: int) -> str:
        if value is None:
            return "many" if self.name == "customers" else ""  # shards leave only hundreds uncounted
        match self.kind:
            case "count":
                return f"{value:,}"
            case "amount":
                return f"{value:{'+' * (self.name == 'change')},.{places}f}"
            case "estimate":
                return "<0.1" if 0 < value < 0.05 else f"{value:,.{int(value < 100)}f}"
            case "share":
                return f"{value:.1%}"
            case "ratio":
                return f"{value:.2f}" if value < 100 else f"{value:,.0f}" if value < 1e6 else f"{value:.0e}"
            case "score":
                return f"{value:,.3f}"
            case "flag":
                return "yes" if value else "no"
            case "list" | "joined":
                more = [f"{len(value) - _ITEMS_SHOWN} more"] * (len(value) > _ITEMS_SHOWN)
                return " + ".join([*map(_printed, value[:_ITEMS_SHOWN]), *more])
        return _printed(str(value))

    def to_arrow(self, floats: bool) -> "pa.Array":
        import pyarrow as pa

        kind, values = self.kind, self.values
        if kind == "text":
            is_named = any(word is not None for word in values.words)
            return pa.array(values.words, None if is_named else pa.string()).take(values.code)
        if kind == "list":
            names = pa.array([values.labels.get(name, name) for name in values.names], pa.string())
            return pa.LargeListArray.from_arrays(values.start, names.take(values.entries))
        if kind == "parts":
            amounts = self._replace(kind="amount", values=values.entries).to_arrow(floats)
            return pa.LargeListArray.from_arrays(values.start, amounts)
        if kind != "amount":
            return pa.array(values, mask=values < 0 if kind == "count" else np.isnan(values))
        if floats:
            return pa.array(values / 10 ** (self.decimals or 0))
        wide = pa.py_buffer(np.column_stack([values, values >> 63]))
        return pa.Array.from_buffers(pa.decimal128(19, self.decimals), len(values), [None, wide])


def column(name: str, values: Any, decimals: int = 0) -> Column:
    """A declared column, or an absent one if `values` is None. `decimals` are those of the amounts."""
    kind, heading, *digits = _DECLARED[name]
    own = decimals if kind in ("amount", "parts") else next(iter(digits), None)
    return Column(name, "constant" if values is None else kind, values, heading, own)


def read_table(names: Iterable[str], rows: Sequence[Mapping[str, Any]], decimals: int = 0) -> "Table":
    """Declared columns from rows as JSON has them. No amount may have more than so many `decimals`."""
    columns = [column(name, _stored(name, [row[name] for row in rows], decimals), decimals) for name in names]
    return Table(columns, len(rows))


def _stored(name: str, values: list[Any], decimals: int) -> Any:
    kind = _DECLARED[name][0]
    if kind in ("list", "joined", "parts"):
        start, entries = starts(np.array(list(map(len, values)), np.int64)), list(chain(*values))
        if kind == "parts":
            return ListValues(start, _stored("utility", entries, decimals))
        place = {entry: number for number, entry in enumerate(sorted(set(entries)))}
        return ListValues(start, np.array([place[entry] for entry in entries], np.int32), list(place))
    if kind == "text":
        return Words.of(list(map(date.fromisoformat, values)) if name == "start" else values)
    if kind == "amount":
        return np.array([int(Decimal(amount).scaleb(decimals)) for amount in values], np.int64)
    if kind == "count":
        return np.array([-1 if count is None else count for count in values], np.int64)
    return np.array(values, bool if kind == "flag" else float)


def constant(name: str, value: object) -> Column:
    heading = _DECLARED[name][1] if name in _DECLARED else name.replace("_", " ").capitalize()
    return Column(name, "constant", value, heading)


def money_places(amounts: Iterable[Decimal]) -> int:
    """The decimal places that show all these amounts exactly. Money is never written with one."""
    needed = max(map(exact_places, amounts), default=0)
    return 2 if needed == 1 else needed


def _printed(name: str) -> str:
    return name if name.isprintable() else ascii(name)


class Tabular(ABC):
    """Goes into a data frame, and prints its first rows."""

    @abstractmethod
    def _frame(self) -> "Table": ...

    @abstractmethod
    def _caption(self) -> str: ...

    def to_arrow(self, *, floats: bool = False) -> "pa.Table":
        """Amounts are exact decimals or, with `floats`, plain floats, which pandas can sort and plot."""
        import pyarrow as pa

        return pa.table({own.name: own.to_arrow(floats) for own in self._frame().columns})

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets `polars.DataFrame(result)` and `pandas.DataFrame.from_arrow(result)` work."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        rows = self._cells(_PRINTED)
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        return "\n".join([f"<{type(self).__name__} of {self._caption()}>", *(lines if rows[1:] else ())])

    def _repr_html_(self) -> str:
        header, *rows = self._cells(_IN_A_NOTEBOOK)
        lines = [
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", header), *(("td", row) for row in rows)]
        ]
        # The classes keep notebooks from reading a name's dollar signs as mathematics.
        table = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{table}<caption>{escape(self._caption())}</caption>{''.join(lines)}</table>"

    def _cells(self, most: int) -> list[Sequence[str]]:
        """A header and the first rows, as text."""
        table = self._frame()
        rows, shown = min(most, len(table)), [table.column(name) for name in table.shown]
        places = max(2, table.places(rows))
        cells = [[own.name, *(cell or "-" for cell in own.spelled(rows, places))] for own in shown]
        return list(zip(*cells, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Table(Tabular):
    """Its rows are named tuples."""

    columns: Sequence[Column]
    rows: int
    shown: Sequence[str] = ()  # the columns for a screen, where not all of them fit

    def __len__(self) -> int:
        return self.rows

    def __iter__(self) -> Iterator[Any]:
        row = namedtuple("Row", self.names)  # type: ignore[misc]
        return map(row._make, zip(*(own.plain(self.rows) for own in self.columns), strict=True))

    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(self.rows)[index]
        return (
            next(iter(self.take(range(chosen, chosen + 1)))) if isinstance(chosen, int) else list(self)[index]
        )

    @property
    def names(self) -> list[str]:
        return [own.name for own in self.columns]

    def column(self, name: str) -> Column:
        """It is absent if the table lacks it."""
        return next((own for own in self.columns if own.name == name), None) or constant(name, None)

    def select(self, names: Iterable[str]) -> "Table":
        return replace(self, columns=list(map(self.column, names)))

    def take(self, rows: range) -> "Table":
        """Only these rows, which follow one another. Nothing is copied."""

        def part(own: Column) -> Any:
            if isinstance(own.values, ListValues):
                return own.values._replace(start=own.values.start[rows.start : rows.stop + 1])
            if isinstance(own.values, Words):
                return own.values._replace(code=own.values.code[rows.start : rows.stop])
            return own.values if own.kind == "constant" else own.values[rows.start : rows.stop]

        return Table([own._replace(values=part(own)) for own in self.columns], len(rows), self.shown)

    def between(self, first: Mapping[str, Any], last: Mapping[str, Any]) -> "Table":
        """With constant columns before and after its own. One of its own wins over a constant's name."""
        own = self.names
        before = [constant(name, value) for name, value in first.items() if name not in own]
        after = [constant(name, value) for name, value in last.items()]
        return replace(self, columns=[*before, *self.columns, *after])

    def places(self, rows: int) -> int:
        """The decimal places that show the first rows' exact amounts. Estimates are rounded to as many."""
        exact = (own for own in self.columns if own.name.endswith("utility") and not own.is_absent)
        return money_places(amount for own in exact for amount in own.plain(rows))

    def _frame(self) -> "Table":
        return self

    def _caption(self) -> str:
        return f"{self.rows:,} rows"


def common_header(headers: Iterable[Sequence[str]]) -> list[str]:
    """Every name that one of the headers has. A new one follows the name that it follows in its own."""
    common: list[str] = []
    for header in headers:
        at = 0
        for name in header:
            if name not in common:
                common.insert(at, name)
            at = common.index(name) + 1
    return common


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Tabular):
    """The answer to a question about some orders."""

    decimals: int
    query: Query
    reason: str | None  # why it is not complete
    transactions: int
    total_utility: Decimal
    window: Span | None
    level: str | None = None  # the column whose values stand in for the items
    labels: Mapping[str, str] = field(default_factory=dict)  # by item; may have items that it does not name
    waiting: int = 0  # accepted orders that do not count yet, for their time or for the catalog
    missing: str | None = None  # the part of the `reason` that is about orders which are not there
    unmatched: Sequence[Unmatched] = ()  # what the filters name in vain

    @abstractmethod
    def tables(self, use: Use) -> dict[str, Table]:
        """By the name that each has in JSON. The first is the main one."""

    @property
    def complete(self) -> bool:
        return self.reason is None

    @property
    def is_cut_short(self) -> bool:
        """Whether it may lack rows about the orders that it covers."""
        return self.reason != self.missing

    def labelled(self, labels: Mapping[str, str]) -> Self:
        return replace(self, labels=labels)

    def _with_missing(self, reason: str) -> str:
        """A new reason does not hide that orders are missing."""
        return f"{self.missing}; and {reason}" if self.missing and self.missing not in reason else reason

    def _frame(self) -> Table:
        return next(iter(self.tables("frame").values()))

    def _caption(self) -> str:
        text = f"{self.contents} in {self.transactions:,} transactions"
        text += f"; {self.waiting:,} more waiting" if self.waiting else ""
        text += "".join(f"; {one}" for one in self.unmatched)
        return text + (f"; incomplete: {self.reason}" if self.reason else "")

    @property
    def settings(self) -> dict[str, Any]:
        """What was asked, by the names of the options."""
        return self.query.as_dict()

    @property
    def full_settings(self) -> dict[str, Any]:
        """With the level and the window too, so that a reader can ask the same again."""
        scope = {"level": self.level, "window": self.window and spell_window(self.window.length)}
        return self.settings | {name: value for name, value in scope.items() if value}

    @property
    @abstractmethod
    def contents(self) -> str:
        """What it holds, in a few words."""


def window_ends(span: Span | None) -> dict[str, int | str | None]:
    """The columns that state a window in each row of a file."""
    return {"window_after": spell_end(span.after), "window_through": spell_end(span.through)} if span else {}


def spell_end(end: int | datetime | None) -> int | str | None:
    """One end of a window, as messages have it."""
    return end.isoformat().replace("+00:00", "Z") if isinstance(end, datetime) else end
