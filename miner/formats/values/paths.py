"""Finds fields in records by dotted path, a whole column at a time."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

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


from miner.formats.values.conditions import matching as matching  # noqa: E402
