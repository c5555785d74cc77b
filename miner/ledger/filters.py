"""What is known of items beside their sales, and which items a question's filters therefore mean."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import islice, repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from miner.catalog import column_key
from miner.common.itemsets import Itemsets, Patterns
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.ledger import Ledger
from miner.ledger.levels import merge_values
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.query import Filters, Unmatched, split_term

LABEL = "label"

# Resolved filters that are kept. Each can be as large as the catalog, so few are kept for other questions.
_KEPT_FOR_A_VIEW, _KEPT_FOR_QUESTIONS = 2, 8
_MOST_EXPLAINED, _MOST_NEAR = 10, 3  # terms that get near matches, and how many each gets
_MOST_COMPARED = 2_000  # texts, since comparing two spellings is slow


class Marks(NamedTuple):
    """A filter by the numbers of one store's items. Without any filter, the arrays are empty."""

    is_excluded: BoolArray = np.zeros(0, np.bool_)
    is_named: BoolArray = np.zeros(0, np.bool_)  # included by its code or label, so it may repeat at will
    sets: Int64Array = np.zeros(0, np.int64)  # a bit for each required set that has the item
    value: Int32Array = np.zeros(0, np.int32)  # in the column of `across`, numbered; 0 for none
    required: int = 0  # the bits of all the sets; a pattern must hold an item of each
    is_across: bool = False

    @property
    def arrays(self) -> list[Any]:
        return [self.is_excluded, self.is_named, self.sets, self.value]

    def extends(self, earlier: "Marks") -> bool:
        """Whether it differs only by items that are new."""
        if self is earlier:
            return True
        if (self.required, self.is_across) != (earlier.required, earlier.is_across):
            return False
        arrays = zip(self.arrays, earlier.arrays, strict=True)
        return all(np.array_equal(new[: len(old)], old) for new, old in arrays)

    def allow(self, patterns: Patterns | Itemsets) -> BoolArray:
        """Which patterns pass `exclude` and `across`. One that fails is part of none that passes."""
        allowed = np.ones(len(patterns.start) - 1, np.bool_)
        if not len(self.is_excluded):
            return allowed
        item = patterns.item[: patterns.start[-1]]
        owner = np.arange(len(allowed)).repeat(np.diff(patterns.start))
        allowed[owner[self.is_excluded[item]]] = False
        if self.is_across:
            keys = np.sort((owner << 32 | self.value[item])[self.value[item] > 0])
            allowed[keys[1:][keys[1:] == keys[:-1]] >> 32] = False
        return allowed

    def admit(self, patterns: Patterns | Itemsets) -> BoolArray:
        """Which patterns pass every filter."""
        admitted = self.allow(patterns)
        if self.required and len(admitted):
            sets = self.sets[patterns.item[: patterns.start[-1]]]
            admitted &= np.bitwise_or.reduceat(sets, patterns.start[:-1]) == self.required
        return admitted


NO_MARKS = Marks()


class MatchKind(IntEnum):
    """What a term can match. The first that it does match decides."""

    CODE, LEVEL_VALUE, LABEL, COLUMN_VALUE, NOTHING = range(5)


class Match(NamedTuple):
    by: MatchKind
    items: frozenset[str]  # a term that matches nothing is taken for the code of an item to come


@dataclass(frozen=True)
class ItemFilter:
    """Filters as sets of items. At a level, these are the items that the level's orders hold."""

    filters: Filters
    matches: Mapping[str, Match]  # by term
    values: Mapping[str, str] = field(default_factory=dict)  # each item's, in the column of `across`
    unmatched: Sequence[Unmatched] = ()
    replacements: Mapping[str, str] = field(default_factory=dict)  # at a level, what stands in for an item

    @cached_property
    def required(self) -> list[frozenset[str]]:
        """A pattern must hold an item of each."""
        some = [self._union(self.filters.include_any)] if self.filters.include_any else []
        return [*(self.matches[term].items for term in self.filters.include), *some]

    @cached_property
    def included(self) -> set[str]:
        """The items that every pattern must hold."""
        return {item for items in self.required if len(items) == 1 for item in items}

    def marks(self, names: ItemNumbers) -> Marks:
        """For all the items that are numbered now. Only the new ones cost anything."""
        if not (self.matches or self.filters.across):
            return NO_MARKS
        known, numbers = self._marks.get(names) or (NO_MARKS, {None: 0})
        if not (new := names.text[len(known.sets) :]):
            return known

        def among(items: Collection[str]) -> BoolArray:
            return np.fromiter(map(items.__contains__, new) if items else repeat(False), np.bool_, len(new))

        is_excluded = among(self._excluded)
        sets, value = np.zeros(len(new), np.int64), np.zeros(len(new), np.int32)
        for bit, items in enumerate(self.required):
            sets[among(items) & ~is_excluded] |= 1 << bit
        if self.values:
            own = list(map(self.values.get, new))
            for text in dict.fromkeys(own):
                numbers.setdefault(text, len(numbers))
            value[:] = list(map(numbers.__getitem__, own))
        marks = Marks(
            is_excluded=np.append(known.is_excluded, is_excluded),
            is_named=np.append(known.is_named, among(self._named)),
            sets=np.append(known.sets, sets),
            value=np.append(known.value, value),
            required=(1 << len(self.required)) - 1,
            is_across=bool(self.filters.across),
        )
        self._marks[names] = marks, numbers
        return marks

    def excluded_for(self, cart: Collection[str], names: ItemNumbers) -> BoolArray:
        """Which items may not be suggested for the cart. What the cart holds in full need not be included."""
        marks = self.marks(names)
        excluded = marks.is_excluded.copy()
        if required := sum(1 << bit for bit, items in enumerate(self.required) if not items.issubset(cart)):
            excluded |= marks.sets & required != required
        for value in {self.values[item] for item in cart if item in self.values} if len(excluded) else ():
            excluded |= marks.value == self._marks[names][1].get(value, -1)
        return excluded

    @cached_property
    def _marks(self) -> WeakKeyDictionary[ItemNumbers, tuple[Marks, dict[str | None, int]]]:
        return WeakKeyDictionary()

    @cached_property
    def _excluded(self) -> frozenset[str]:
        return self._union(self.filters.exclude)

    @cached_property
    def _named(self) -> frozenset[str]:
        terms = *self.filters.include, *self.filters.include_any
        return self._union(term for term in terms if self.matches[term].by != MatchKind.COLUMN_VALUE)

    def _union(self, terms: Iterable[str]) -> frozenset[str]:
        return frozenset[str]().union(*(self.matches[term].items for term in terms))


def merged(filters: Filters, parts: Sequence[ItemFilter]) -> ItemFilter:
    """The filter of all shards together, from what the filters match in each."""
    matches = {}
    for term in filters.terms:
        by = min(part.matches[term].by for part in parts)
        items = (part.matches[term].items for part in parts if part.matches[term].by == by)
        matches[term] = Match(by, frozenset[str]().union(*items))
    everywhere = set.intersection(*({one[:2] for one in part.unmatched} for part in parts))
    values = {item: value for part in parts for item, value in part.values.items()}
    return ItemFilter(filters, matches, values, [one for one in parts[0].unmatched if one[:2] in everywhere])


NO_FILTER = ItemFilter(Filters(), {})


class Descriptions:
    """Each item's label, and its value in columns such as category. The ledger's lock guards them."""

    def __init__(self, ledger: Ledger, views: int) -> None:
        self._ledger, self._most_kept = ledger, _KEPT_FOR_A_VIEW * views + _KEPT_FOR_QUESTIONS
        self.labels: dict[str, str] = {}
        self.columns: dict[str, dict[str, str]] = {}
        self._versions: Counter[str] = Counter()  # by column
        self._resolved: dict[object, tuple[object, ItemFilter]] = {}  # each with what it depends on
        self._by_label: tuple[int, dict[str, list[str]]] = 0, {}  # with the version of the labels

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_resolved": {}}

    def merge(self, column: str | None, values: Mapping[str, str]) -> dict[str, str]:
        """As `merge_values`, for a column or, with None, for the labels."""
        with self._ledger.store.lock:
            new = merge_values(self.labels if column is None else self.columns.setdefault(column, {}), values)
            self._versions[column or LABEL] += bool(new)
            return new

    def column(self, name: str) -> Mapping[str, str]:
        key = column_key(name)
        return self.columns.get(key) or (self.labels if key == LABEL else {})

    def resolve(self, asked: Filters, level: str | None = None) -> ItemFilter:
        """What the filters mean now. It stays the same object while nothing that it rests on changes."""
        if not (level or asked.terms or asked.across):
            return NO_FILTER
        filters, level = asked.only_filters(), level and column_key(level)
        with self._ledger.store.lock:
            codes = {term for term in filters.terms if self._is_code(term)}
            columns = [level, *filters.columns, LABEL if len(codes) < len(filters.terms) else None]
            basis = codes, [self._versions[column_key(name)] for name in columns if name]
            known = self._resolved.pop((filters, level), None)
            if not known or known[0] != basis:
                known = basis, self._resolve(filters, level, codes)
            self._resolved[filters, level] = known
            if len(self._resolved) > self._most_kept:
                del self._resolved[next(iter(self._resolved))]
            return known[1]

    def replacements(self, filters: Filters, level: str | None) -> Mapping[str, str]:
        return self.resolve(filters, level).replacements

    def code_of(self, name: str, level: str | None) -> str:
        """The item that alone has this label. A code, a level's value and any other name stay as they are."""
        with self._ledger.store.lock:
            if self._is_code(name):
                return name
            if self._by_label[0] != self._versions[LABEL]:
                self._by_label = self._versions[LABEL], _items_by_value(self.labels, {*self.labels.values()})
            items = self._by_label[1].get(name, [])
            return items[0] if len(items) == 1 and name not in self.column(level or "").values() else name

    def _is_code(self, term: str) -> bool:
        store = self._ledger.store
        is_sold = term in store.names.numbers and store.totals["support"][store.names.numbers[term]]
        return bool(is_sold) or any(term in values for values in (self.labels, *self.columns.values()))

    def _resolve(self, filters: Filters, level: str | None, codes: set[str]) -> ItemFilter:
        groups = self.column(level) if level else {}
        matches = {term: Match(MatchKind.CODE, frozenset([term])) for term in codes}
        matches |= self._described(filters.terms - codes, groups)
        values, replacements = dict(self.column(filters.across or "")), dict(groups)
        for term, match in matches.items() if groups else ():
            # An item that a filter picks stands for itself, unless a column's value picks its whole group.
            whole = set[str]()
            if match.by == MatchKind.COLUMN_VALUE:
                whole = set(groups.values()) - set(map(groups.__getitem__, groups.keys() - match.items))
                matches[term] = match._replace(items=match.items | whole)
            for item in match.items:
                if groups.get(item) not in whole:
                    replacements.pop(item, None)
        named_groups = set(groups.values()) if filters.looked_up else set()
        for term in filters.looked_up:  # a whole group is one item of a bundle
            own = (item for item in matches[term].items if item not in replacements or item in named_groups)
            matches[term] = matches[term]._replace(items=frozenset(own))
        if groups and values:
            counts = Counter((groups[item], value) for item, value in values.items() if item in groups)
            # A group gets the value that most of its items have, which comes last here.
            values |= dict(sorted(counts, key=lambda pair: (-counts[pair], pair), reverse=True))
        return ItemFilter(filters, matches, values, self._unmatched(filters, matches, level), replacements)

    def _described(self, terms: set[str], groups: Mapping[str, str]) -> dict[str, Match]:
        """The matches of terms that are no item's code."""
        matches = {
            term: Match(MatchKind.LEVEL_VALUE, frozenset([term]))
            for term in terms.intersection(groups.values())
        }
        for label, items in _items_by_value(self.labels, terms - matches.keys()).items():
            matches[label] = Match(MatchKind.LABEL, frozenset(items))
        parts = {term: split_term(term) for term in terms - matches.keys()}
        found = {
            name: _items_by_value(self.column(name), {value for own, value in parts.values() if own == name})
            for name in {name for name, _ in parts.values()}
        }
        for term, (name, value) in parts.items():
            items = found[name].get(value, [])
            matches[term] = Match(
                MatchKind.COLUMN_VALUE if items else MatchKind.NOTHING, frozenset(items or [term])
            )
        return matches

    def _unmatched(
        self, filters: Filters, matches: Mapping[str, Match], level: str | None
    ) -> list[Unmatched]:
        groups = self.column(level) if level else {}
        names = sorted(name for name, values in self.columns.items() if values)
        unmatched = [
            Unmatched(name, column, near(column, names) or names)
            for name, column in (("level", level), ("across", filters.across))
            if column and not self.column(column)
        ]
        for name in "include", "include_any", "exclude", "item":
            for term in getattr(filters, "looked_up" if name == "item" else name):
                if matches[term].by == MatchKind.NOTHING:
                    found = self.near(term, groups) if len(unmatched) < _MOST_EXPLAINED else []
                    unmatched.append(Unmatched(name, term, found))
        return unmatched

    def near(self, term: str, groups: Mapping[str, str]) -> list[str]:
        """Terms that do match something, and that this one may have been meant for."""
        name, value = split_term(term)
        if own := self.column(name):
            return [f"{name}={text}" for text in near(value, set(own.values()))]
        with self._ledger.store.lock:
            spelled = {
                text: f"{own}={text}" for own in self.columns for text in set(self.column(own).values())
            }
            plain = [*self._ledger.store.names.text, *self.labels.values(), *groups.values()]
        spelled |= {} if name else zip(plain, plain, strict=True)
        return [spelled[text] for text in near(value or term, spelled)]


def _items_by_value(values: Mapping[str, str], wanted: set[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for item, value in values.items() if wanted else ():
        if value in wanted:
            found.setdefault(value, []).append(item)
    return found


def near(text: str, known: Iterable[str]) -> list[str]:
    """The shortest known texts that hold this one in any case or, failing that, those spelled like it."""
    from difflib import get_close_matches

    folded, texts = text.casefold()[:100], {own.casefold(): own for own in sorted(known, reverse=True)}
    if folded in texts:
        return [texts[folded]]
    found = sorted((own for own in texts if folded in own), key=lambda own: (len(own), own))
    alike = (own for own in texts if len(texts) < _MOST_COMPARED or own[:2] == folded[:2])
    found = found or get_close_matches(folded, list(islice(alike, _MOST_COMPARED)), _MOST_NEAR, 0.7)
    return [texts[own] for own in found[:_MOST_NEAR]]
