"""Finds fields in records by dotted path, a whole column at a time."""

import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Any

import orjson

Fields = dict[Any, Any]


def flatten(groups: Iterable[Iterable[Any]]) -> list[Any]:
    flat: list[Any] = []
    deque(map(flat.extend, groups), 0)
    return flat


def opened(value: object) -> Any:
    """What a database's JSON column holds, which comes as text. Any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def _step(value: object, key: str) -> object:
    value = opened(value)
    if isinstance(value, Mapping):
        return value.get(key)
    if isinstance(value, list | tuple) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    if isinstance(value, list | tuple) and key.startswith("*") and "=" in key:
        name, _, wanted = key[1:].partition("=")
        return next(
            (entry for entry in value if isinstance(entry, Mapping) and entry.get(name) == wanted), None
        )
    return None


def column(records: Sequence[Fields], path: str) -> list[Any]:
    """Each record's value at `path`, or None. A number in a path picks from a list, and so does `*key=a`."""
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


@lru_cache(256)
def parts(path: str) -> tuple[tuple[tuple[int, str], ...], ...]:
    """The choices in `a or b - c`, each as its terms with their signs."""
    choices = (re.split(r" ([+-]) ", choice) for choice in path.split(" or ") if choice)
    return tuple(
        tuple(zip([1, *(int(f"{sign}1") for sign in words[1::2])], words[::2], strict=True))
        for words in choices
    )


@lru_cache(1024)
def leaves(path: str) -> tuple[str, ...]:
    """The plain paths that a path reads."""
    return tuple(term.partition(".*")[0] for choice in parts(path) for _, term in choice)


def first_keys(path: str) -> set[str]:
    return {leaf.partition(".")[0] for leaf in leaves(path)}


def holds_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def is_absent(values: Sequence[object]) -> bool:
    """Whether every value is None."""
    try:
        return not values or (values[0] is None and values.count(None) == len(values))
    except (TypeError, ValueError):  # a value, such as an array, that is neither equal to None nor unequal
        return False
