"""Tests of fields: those that the user gives, and the words by which a sale takes itself back."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from itertools import islice
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np

from miner.formats.layout import Condition
from miner.formats.rejection import shown
from miner.native.arrays import BoolArray

_VOID = re.compile(
    r"(wc |order |payment |fully )?(cancell?ed|cancel|void(ed)?|refunded|returned|failed|declined"
    r"|storniert|annul[ée]e?|annullato|cancelad[oa]|geannuleerd)( by .*| in full)?"
)
_TRUE = {"true", "t", "yes", "y", "1"}


def is_void(status: object) -> bool:
    """Whether a status says that nothing was earned. A partial refund does not."""
    return isinstance(status, str) and bool(
        _VOID.fullmatch(re.sub(r"[-_ ]+", " ", status[:60].strip().lower()))
    )


def is_true(flag: object) -> bool:
    return isinstance(flag, str | int | np.bool_ | np.integer) and str(flag).strip().lower() in _TRUE


def _fits(text: str, pattern: str) -> bool:
    first, *middle, last = pattern.split("*")
    at, end = len(first), len(text) - len(last)
    for part in middle:
        if (at := text.find(part, at, end)) < 0:
            return False
        at += len(part)
    return at <= end and text.startswith(first) and text.endswith(last)


def _equals(value: object, text: str) -> bool:
    if isinstance(value, str):
        return value == text or ("*" in text and value != "" and _fits(value, text))
    if value is None:
        return text == "null"
    if isinstance(value, bool | np.bool_):
        return text.lower() in ("*", "true" if value else "false")
    if isinstance(value, int | float | Decimal | np.number):
        with suppress(ValueError, ArithmeticError):
            return _fits(str(value), text) if "*" in text else Decimal(str(value)) == Decimal(text)
    return text == "*" or (isinstance(value, UUID) and _equals(str(value), text))


def judged(values: Sequence[Any], test: Callable[[Any], bool]) -> BoolArray:
    """The verdict on each value."""
    if set(map(type, values)) - {str, NoneType} in (set(), {int}, {bool}):  # equal values are judged alike
        verdicts = {value: test(value) for value in set(values)}
        if not any(verdicts.values()):
            return np.zeros(len(values), np.bool_)
        test = verdicts.__getitem__
    return np.fromiter(map(test, values), np.bool_, len(values))


def meeting(values: Sequence[Any], condition: Condition) -> BoolArray:
    met: BoolArray = judged(values, lambda value: _equals(value, condition.value)) != condition.negated
    return met


def matching(values_at: Callable[[str], list[Any]], count: int, conditions: Sequence[Condition]) -> BoolArray:
    """Which of `count` records meet any of the conditions."""
    met = np.zeros(count, np.bool_)
    for condition in conditions:
        met |= meeting(values_at(condition.field), condition)
    return met


def unmatched_note(option: str, condition: Condition, values: Iterable[Any]) -> str:
    """What to say when none of a field's `values` is the one that a condition names."""
    field, wanted, negated = condition
    sample = (value for value in islice(values, 10_000) if isinstance(value, str | int) and value != "")
    texts = {str(value).casefold(): value for value in sample}
    start = f"{option} {field}{'!' * negated}={wanted} matches {'everything' if negated else 'nothing'}"
    if not texts:
        return f"{start}: {field} has no value anywhere"
    if close := get_close_matches(wanted.casefold(), texts, 1, 0.8):
        return f"{start}; did you mean {shown(texts[close[0]])}?"
    if wanted and any(text.startswith(wanted.casefold()) for text in texts):
        return f"{start}; for values that begin so, give {shown(f'{field}={wanted}*')}"
    return (
        f"{start}; {field} has {', '.join(map(shown, islice(texts.values(), 5)))}{', ...' * (len(texts) > 5)}"
    )
