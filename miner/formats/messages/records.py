"""Orders and lines as columns by path. Every source of messages gives these, and nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import compress, pairwise, starmap
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from miner.formats.rejection import Rejection, Rejections, positions
from miner.formats.values import paths
from miner.formats.values.numbers import Numbers, read_numbers
from miner.formats.values.paths import Fields
from miner.native.arrays import BoolArray, Int32Array, Int64Array, starts

FieldNumbers = tuple[Numbers | None, Rejections]  # None if no record has the field

ALONE = -1  # the place of a transaction that is a whole message

_NOT_SET = "(not set)"  # what Google Analytics writes for a blank


def _is_blank(value: object, zero_too: bool) -> bool:
    if isinstance(value, str):
        return value.strip() in ("", _NOT_SET)
    return value is None or (zero_too and type(value) is int and not value)


def _blanks(values: list[Any], zero_too: bool) -> BoolArray:
    with suppress(TypeError):  # unless all are text
        if _NOT_SET not in "".join(values) and all(map(str.strip, values)):
            return np.zeros(len(values), np.bool_)
    kinds = set(map(type, values))
    if kinds == {int} and all(values):
        return np.zeros(len(values), np.bool_)
    if kinds <= {int, NoneType} and zero_too:
        return ~np.fromiter(map(bool, values), np.bool_, len(values))
    return np.array([_is_blank(value, zero_too) for value in values], np.bool_)


class Records(ABC):
    """A path may name choices, `a or b`. For a number it may also add, as in `a - b` or `list.*.a`."""

    count: int

    @abstractmethod
    def has(self, leaf: str) -> bool:
        """False only if no record has this plain path."""

    @abstractmethod
    def leaf(self, leaf: str, chosen: Int64Array | None = None) -> list[Any]:
        """Each record's value at a plain path, or None."""

    def holds(self, leaf: str, chosen: Int64Array) -> BoolArray:
        """Which of the chosen records surely have this plain path, if only with a null."""
        return np.array([value is not None for value in self.leaf(leaf, chosen)], np.bool_)

    def lines(self, leaf: str) -> "Lines | None":
        """The records that each lists at this plain path, if a schema says that they are records."""
        return None

    def mix_texts(self, path: str, hashes: Int64Array) -> None:
        """Change each record's hash by its text at this path."""
        texts = [value if type(value) is str else "" for value in self.values(path)]
        hashes ^= np.fromiter(map(hash, texts), np.int64, len(texts))

    def leaf_numbers(self, leaf: str) -> FieldNumbers:
        values = self.leaf(leaf)
        return (None, {}) if paths.is_absent(values) else read_numbers(values, leaf)

    def has_key(self, key: str) -> bool:
        """Whether a path that looks like an expression is some record's own key."""
        return False

    def _choices(self, path: str) -> Sequence[Sequence[tuple[int, str]]]:
        return [[(1, path)]] if " " in path and self.has_key(path) else paths.parts(path)

    def among(self, wanted: Collection[str]) -> list[str]:
        """Those of some paths that a record may have. If there are several, they must be plain ones."""
        return list(filter(self.has_any, wanted))

    def has_any(self, path: str) -> bool:
        return self.has_key(path) or any(map(self.has, paths.leaves(path)))

    def values(self, path: str, chosen: Int64Array | None = None, zero_is_blank: bool = False) -> list[Any]:
        """Each record's first choice that is not blank. A later choice is read only where it is needed."""
        leaves = [leaf for (_, leaf), *_ in self._choices(path)]
        if len(leaves) == 1 and self.has(leaves[0]):
            return self.leaf(leaves[0], chosen)
        rows = np.arange(self.count) if chosen is None else chosen
        values: list[Any] = [None] * len(rows)
        blank = np.arange(len(rows))
        for head, star, rest in (leaf.partition(".*") for leaf in leaves):
            if not (len(blank) and self.has(head)):
                continue
            found = self.leaf(head, chosen if len(blank) == len(rows) else rows[blank])
            found = paths.column([{"": value} for value in found], star + rest) if star else found
            is_blank = _blanks(found, zero_is_blank)
            if len(blank) == len(rows):
                values = found
                for at in positions(is_blank):
                    values[at] = None
            else:
                for at, value in compress(zip(blank.tolist(), found, strict=True), (~is_blank).tolist()):
                    values[at] = value
            blank = blank[is_blank]
        return values

    def numbers(self, path: str) -> FieldNumbers:
        if " " not in path and ".*" not in path:
            return self.leaf_numbers(path) if self.has(path) else (None, {})
        numbers: Numbers | None = None
        rejections: Rejections = {}
        for terms in self._choices(path):
            if numbers is not None and not np.isnan(numbers.floats).any():
                break
            found, bad = self._sum(terms) if len(terms) > 1 else self._term(terms[0][1])
            rejections |= {at: bad[at] for at in bad if numbers is None or np.isnan(numbers.floats[at])}
            numbers = numbers.otherwise(found) if numbers and found else numbers or found
        return numbers, rejections

    def _term(self, term: str) -> FieldNumbers:
        head, star, _ = term.partition(".*")
        if not self.has(head):
            return Numbers(np.full(self.count, float(term))) if term.isdecimal() else None, {}
        if not star:
            return self.leaf_numbers(term)
        values, owner = self.leaf(head), np.arange(self.count)
        for rest in term.split(".*")[1:]:
            lists = [value if isinstance(value, list | tuple) else () for value in values]
            values, owner = paths.flatten(lists), np.repeat(owner, list(map(len, lists)))
            values = paths.column([{"": value} for value in values], rest) if rest else values
        numbers, bad = read_numbers(values, term)
        return _added(numbers, owner, self.count), {int(owner[at]): bad[at] for at in bad}

    def _sum(self, terms: Sequence[tuple[int, str]]) -> FieldNumbers:
        """It is missing where its first term is."""
        columns = [self._term(term) for _, term in terms]
        rejections = {at: rejection for _, bad in columns for at, rejection in bad.items()}
        present = [(sign, numbers) for (sign, _), (numbers, _) in zip(terms, columns, strict=True) if numbers]
        if not (first := columns[0][0]) or len(present) == 1:
            return first, rejections

        def exact(index: int) -> Decimal:
            sign, numbers = present[index % len(present)]
            return sign * numbers.decimal(index // len(present))

        floats = np.column_stack([sign * numbers.floats for sign, numbers in present]).ravel()
        total = _added(Numbers(floats, exact), np.arange(len(floats)) // len(present), self.count)
        return total.only(~np.isnan(first.floats)), rejections


def _added(numbers: Numbers, owner: Int64Array, count: int) -> Numbers:
    """The sum of each owner's numbers, which lie together. It is missing where they all are."""
    known = np.flatnonzero(~np.isnan(numbers.floats))
    floats, owner = numbers.floats[known], owner[known]
    sizes = np.bincount(owner, minlength=count)
    start = starts(sizes)

    def exact(index: int) -> Decimal:
        return sum(map(numbers.decimal, known[start[index] : start[index + 1]].tolist()), Decimal())

    sums = np.where(sizes > 0, np.bincount(owner, floats, count), np.nan)
    inexact = np.bincount(owner, (floats % 1 != 0) | (np.abs(floats) > 2**32), count) > 0
    for index in positions(inexact & (np.bincount(owner, floats != 0, count) > 1)):
        sums[index] = exact(index)
    return Numbers(sums, exact)


class Parsed(Records):
    def __init__(self, records: Sequence[Fields], count: int = 0) -> None:
        """Without records, there are `count` that have no fields."""
        self.records, self.count = records, len(records) or count

    @cached_property
    def _keys(self) -> set[Any]:
        return set().union(*self.records)

    def has_key(self, key: str) -> bool:
        return bool(key) and key in self._keys

    def has(self, leaf: str) -> bool:
        return bool(leaf) and (leaf in self._keys or leaf.partition(".")[0] in self._keys)

    def leaf(self, leaf: str, chosen: Int64Array | None = None) -> list[Any]:
        records = self.records if chosen is None else [self.records[index] for index in chosen.tolist()]
        return paths.column(records, leaf)

    def holds(self, leaf: str, chosen: Int64Array) -> BoolArray:
        records, (branch, _, key) = [self.records[index] for index in chosen.tolist()], leaf.rpartition(".")
        owners = paths.column(records, branch) if branch else records
        return np.array([isinstance(owner, dict) and key in owner for owner in owners], np.bool_)


def value_at(record: Fields, path: str) -> Any:
    return Parsed([record]).values(path)[0]


class Lines(NamedTuple):
    """The lines of some transactions. Those from an object of utilities have only an item and an amount."""

    records: Records
    start: Int64Array  # each transaction's first line
    mapped: FieldNumbers = (None, {})  # the amounts from objects of utilities
    item: Int32Array | None = None  # codes of the name table, or -1; None if they are yet to be read
    # Only parsed messages have the rest.
    given: Sequence[Any] = ()  # each line as it came
    names: list[Any] | None = None  # the items from objects of utilities, and None for the other lines
    faults: Mapping[int, Rejection] = {}  # why a transaction has no lines


class FoundTransactions(NamedTuple):
    """Those of some messages."""

    orders: Records
    lines: Lines
    origin: Int64Array  # the message of each
    place: Int64Array  # its place in a micro-batch, or `ALONE`
    unread: BoolArray = np.zeros(0, np.bool_)  # the messages that a reader of columns leaves to be parsed


def runs(sizes: Int64Array, most: int) -> list[slice]:
    """Stretches whose sizes add up to about `most` each."""
    ends = (sizes + 1).cumsum()
    count = round(int(ends[-1]) / most) if len(ends) else 0
    inner = np.searchsorted(ends, np.arange(1, count) * (ends[-1] // count)).tolist() if count > 1 else []
    return list(starmap(slice, pairwise(sorted({0, *inner, len(sizes)}))))
