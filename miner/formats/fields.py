"""Finds fields in records by dotted path, a whole column at a time."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice, repeat
from operator import itemgetter
from typing import Any
from uuid import UUID

import numpy as np

from miner.formats.faults import shown
from miner.formats.layout import Condition
from miner.rows import BoolArray

Record = dict[Any, Any]

_NAMED = 8  # fields listed in a hint


def flatten(groups: Iterable[Iterable[Any]]) -> list[Any]:
    flat: list[Any] = []
    deque(map(flat.extend, groups), 0)
    return flat


def _step(value: object, key: str) -> object:
    if isinstance(value, Mapping):
        return value.get(key)
    if isinstance(value, list | tuple) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    return None


def column(records: Sequence[Record], path: str) -> list[Any]:
    """Each record's value at `path`, or None. A number in a path picks from a list."""
    if not path:
        return [None] * len(records)
    values: Any = records
    for key in path.split("."):
        try:
            values = list(map(dict.get, values, repeat(key)))
        except TypeError:
            values = [None if value is None else _step(value, key) for value in values]
    if "." in path and any(map(dict.__contains__, records, repeat(path))):  # the dots are part of a key
        return [record.get(path, value) for record, value in zip(records, values, strict=True)]
    return values  # type: ignore[no-any-return]


def is_absent(values: Sequence[object]) -> bool:
    """Whether every value is None."""
    try:
        return not values or (values[0] is None and values.count(None) == len(values))
    except (TypeError, ValueError):  # a value, such as an array, that is neither equal to None nor unequal
        return False


def columns(records: Sequence[Record], paths: Sequence[str]) -> list[list[Any] | None]:
    """The column at each path, or None for one that no record has."""
    found: dict[str, list[Any]] = {}
    for path in records[0].keys() & paths if records else ():
        with suppress(KeyError):
            found[path] = list(map(itemgetter(path), records))
    # Counting all the fields is quicker than asking every record for those that none has.
    if any("." in path for path in paths) or sum(map(len, records)) != len(found) * len(records):
        found |= {path: column(records, path) for path in paths if path not in found}
    return [None if not path or is_absent(found.get(path, [])) else found[path] for path in paths]


def _equals(value: object, text: str) -> bool:
    if isinstance(value, str):
        return value == text or (text == "*" and value != "")
    if value is None:
        return text == "null"
    if isinstance(value, bool | np.bool_):
        return text.lower() in ("*", "true" if value else "false")
    if isinstance(value, int | float | Decimal | np.number):
        with suppress(ValueError, ArithmeticError):
            return Decimal(str(value)) == Decimal(text)
    return text == "*" or (isinstance(value, UUID) and str(value) == text)


def matching(values_at: Callable[[str], list[Any]], count: int, conditions: Sequence[Condition]) -> BoolArray:
    """Which of `count` records meet any of the conditions."""
    met = np.zeros(count, np.bool_)
    for field, text, negated in conditions:
        met |= np.fromiter(map(_equals, values_at(field), repeat(text)), np.bool_) != negated
    return met


def _paths(record: Record, depth: int) -> Iterator[tuple[str, object]]:
    """A record's first fields, the shallowest first, if their names are safe to paste into a command."""
    fields = [(key, value) for key, value in islice(record.items(), 200) if isinstance(key, str)]
    fields = [(key, value) for key, value in fields if re.fullmatch(r"[\w-]{1,60}", key)]
    yield from fields
    for key, value in fields:
        if depth > 1 and isinstance(value, dict):
            yield from ((f"{key}.{path}", inner) for path, inner in _paths(value, depth - 1))


def hint(record: Record, option: str, likely: str, fits: Callable[[object], bool]) -> str:
    """Advice on `option`: a field of `record` that fits and has a `likely` name, else the fields it has."""
    paths = [path for path, value in islice(_paths(record, 3), 400) if fits(value)]
    for pattern in likely.split():
        if guess := next(filter(re.compile(f"({pattern})$", re.IGNORECASE).search, paths), None):
            return f"try {option} {guess}"
    fields = ", ".join(map(shown, islice(record, _NAMED))) + (", ..." if len(record) > _NAMED else "")
    return f"it has {fields or 'no fields'}; see {option}"
