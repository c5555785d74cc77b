"""Guesses which option a message in another layout needs. A guess is only ever advice."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from miner.formats.rejection import shown
from miner.formats.values.paths import Fields, holds_records

_MONEY = r"\.(amount|value)"
# For each field, how its path may end, the likeliest first.
_LIKELY = {
    "items": ["line_?items", "items|lines|products|basket|cart", ""],
    "item": ["sku", "(product|item)[_.]?(id|code)", "product|code|name|title"],
    "quantity": ["quantity|qty", "count|units"],
    "price": ["unit_?price", "price", f"(price|money){_MONEY}", "unit_?amount"],
    "cost": [f"cost{_MONEY}"],
    "utility": [f"utility{_MONEY}", "profit|margin", "total|amount|revenue|value"],
}
_PLAIN_KEY = re.compile(r"\w[\w-]{0,59}")  # safe to paste into a command
_SEARCHED, _LISTED = 400, 8  # fields


def _paths(record: Fields, depth: int) -> Iterator[tuple[str, object]]:
    """A record's first fields, and then those of the objects in them."""
    members = islice(record.items(), _SEARCHED)
    plain = [(key, value) for key, value in members if isinstance(key, str) and _PLAIN_KEY.fullmatch(key)]
    yield from plain
    for key, value in plain:
        if depth > 1 and isinstance(value, dict):
            yield from ((f"{key}.{path}", inner) for path, inner in _paths(value, depth - 1))


def _is_scalar(value: object) -> bool:
    return value is not None and not isinstance(value, dict | list | bool)


@lru_cache(256)
def _likeliest(paths: tuple[str, ...], role: str) -> str | None:
    return next((path for end in _LIKELY[role] for path in paths if re.search(f"(?i)({end})$", path)), None)


def guess(record: Fields, *roles: str) -> str | None:
    """An option to try for the first of these roles that some field of `record` seems to have."""
    for role in roles:
        fits = holds_records if role == "items" else _is_scalar
        paths = tuple(path for path, value in islice(_paths(record, 3), _SEARCHED) if fits(value))
        if path := _likeliest(paths, role):
            return f"try --{role}-field {path}"
    return None


def hint(record: Fields, *roles: str) -> str:
    """A guess, or else the fields that there are to choose from."""
    if advice := guess(record, *roles):
        return advice
    listed = ", ".join(map(shown, islice(record, _LISTED))) + (", ..." if len(record) > _LISTED else "")
    return f"it has {listed or 'no fields'}; see --{roles[0]}-field"
