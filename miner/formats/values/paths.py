"""Finds fields in records by dotted path, a whole column at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import repeat
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np

from miner.formats.layout import Condition
from miner.native.arrays import BoolArray

Fields = dict[Any, Any]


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


def column(records: Sequence[Fields], path: str) -> list[Any]:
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


def holds_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def is_absent(values: Sequence[object]) -> bool:
    """Whether every value is None."""
    try:
        return not values or (values[0] is None and values.count(None) == len(values))
    except (TypeError, ValueError):  # a value, such as an array, that is neither equal to None nor unequal
        return False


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
        values = values_at(field)
        verdicts: Iterable[bool] = map(_equals, values, repeat(text))
        kinds = set(map(type, values))
        if kinds - {str, NoneType} in (set(), {int}, {bool}):  # values that are equal are judged alike
            verdicts = map({value: _equals(value, text) for value in set(values)}.__getitem__, values)
        met |= np.fromiter(verdicts, np.bool_, count) != negated
    return met
