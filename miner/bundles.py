"""The answers about one bundle, and about every item's best partners."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any, Self

import numpy as np

from miner.patterns import Pattern, PatternSet, explain_failure
from miner.query import BundleQuery, RulesQuery
from miner.result import Column, Result, Table, Use, Words, column

_FIGURES = "transactions", "support", "expected", "utility"
BUNDLE_COLUMNS = {
    "periods": ("start", *_FIGURES),
    "streams": ("stream", *_FIGURES),
    "members": ("item", "utility", "support", "confidence"),
}
RULE_COLUMNS = ["antecedent", "consequent", "support", "confidence", "lift"]
RULE_COLUMNS += ["expected", "utility", "surplus", "customers"]

_RULES_SHOWN = "surplus", "utility", "support", "expected", "confidence", "lift", "customers"


def _labels(name: str, items: Column, labels: Mapping[str, str]) -> Column:
    words, code = items.values
    return column(name, Words(list(map(labels.get, words, words)), code))


@dataclass(frozen=True, eq=False, repr=False)
class Bundle(Result):
    """Some items, bought together or not. It has the attributes of its `pattern`, but for `labels`."""

    _patterns: PatternSet  # of just this one
    _lists: Mapping[str, Table]  # with the `BUNDLE_COLUMNS`
    asked: BundleQuery
    filtered_out: bool = False  # whether the filters keep it out of a list of patterns

    def __getattr__(self, name: str) -> Any:
        if not hasattr(Pattern, name) or name.startswith("_"):
            raise AttributeError(f"a Bundle has no attribute {name!r}")
        return getattr(self.pattern, name)

    @property
    def pattern(self) -> Pattern:
        pattern: Pattern = self._patterns.labelled(self.labels)[0]
        return pattern

    @property
    def verdict(self) -> str:
        """Whether it is clear and, if not, why, in a sentence or two."""
        own = self.pattern
        expected = own.expected or 0
        # The mirror of the test of chance. With more items, `expected` errs upwards too much for it.
        if len(own.items) == 2 and expected - own.support > 3 * sqrt(expected):
            text = "Not clear. The two meet far less often than chance would have, as substitutes do."
        elif own.failed_test:
            text = f"Not clear. {explain_failure(own.failed_test, self.query)}"
        else:
            text = "It is a clear bundle."
        return text + " The filters leave it out of the lists." * self.filtered_out

    def directions(self, names: Mapping[str, str]) -> list[str]:
        """For a pair that was bought, which item leads to which, as a sentence for each way."""
        if len(members := list(self.members)) != 2 or not self.pattern.support:
            return []
        return [
            f"{own.confidence:.1%} of the orders with {names[other.item]} hold {names[own.item]}."
            for own, other in (members, members[::-1])
        ]

    @property
    def periods(self) -> Table:
        """Each calendar period from the first order's to the last one's."""
        return replace(self._lists["periods"], shown=BUNDLE_COLUMNS["periods"])

    @property
    def streams(self) -> Table:
        """Each stream that has orders, the most above chance first."""
        return replace(self._lists["streams"], shown=BUNDLE_COLUMNS["streams"])

    @property
    def members(self) -> Table:
        """Each item's part of the utility, its own support, and its share of the others' orders."""
        item, *figures = self._lists["members"].columns
        columns = [item, _labels("label", item, self.labels), *figures]
        return Table(columns, len(self._lists["members"]), ["label", *BUNDLE_COLUMNS["members"][1:]])

    @property
    def settings(self) -> dict[str, Any]:
        return self.asked.stated(self.query)

    def tables(self, use: Use) -> dict[str, Table]:
        own = self._patterns.labelled(self.labels).table(use, with_lift=True)
        if use in ("csv", "people"):  # the members have the items one by one
            own = replace(own, columns=[one for one in own.columns if one.kind != "nth"])
        return {"bundle": own, "periods": self.periods, "streams": self.streams, "members": self.members}

    @property
    def contents(self) -> str:
        return "1 bundle"


@dataclass(frozen=True, eq=False, repr=False)
class Rules(Result):
    """Each item's best partners, by the item's name and then by surplus. A rule is a named tuple."""

    _table: Table  # with the `RULE_COLUMNS`
    asked: RulesQuery

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._frame())

    def __getitem__(self, index: int | slice) -> Any:
        return self._frame()[index]

    @property
    def settings(self) -> dict[str, Any]:
        return self.asked.stated(self.query)

    def tables(self, use: Use) -> dict[str, Table]:
        sides, figures = self._table.columns[:2], self._table.columns[2:]
        labels = [_labels(f"{side.name}_label", side, self.labels) for side in sides]
        shown = [own.name for own in labels] * (use == "frame") + list(_RULES_SHOWN)
        return {"rules": Table([*sides, *labels, *figures], len(self), shown)}

    def head(self, count: int, reason: str) -> Self:
        """At most the first `count` rules, as a result that says why it is not complete.

        It ends between two antecedents, so each that it has has all its rules.
        """
        codes = self._table.columns[0].values.code
        count = int(np.argmax(codes == codes[count])) if count < len(self) else len(self)
        return replace(self, _table=self._table.take(range(count)), reason=self._with_missing(reason))

    @property
    def contents(self) -> str:
        return f"{len(self):,} rule{'s' * (len(self) != 1)}"
