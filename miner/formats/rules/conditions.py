"""Tests of fields and columns, such as those of `--skip-when`."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from fnmatch import translate
from functools import lru_cache, partial
from itertools import islice
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from miner.errors import option
from miner.formats.layout import Condition, parse_condition
from miner.formats.rejection import shown
from miner.formats.values.item_text import is_blank
from miner.native.arrays import BoolArray

_TRUE = {"true", "t", "yes", "y", "1"}
_MOST_SAMPLES = 50
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")  # and not a code such as 007 or 1E3


def is_true(flag: object) -> bool:
    return isinstance(flag, str | int | np.bool_ | np.integer) and str(flag).strip().lower() in _TRUE


def is_yes(mark: object) -> bool:
    """Also as a spreadsheet or pandas marks a cell."""
    return is_true(mark) or mark in (1, "1.0", "x", "X")


def judged(values: Sequence[Any], test: Callable[[Any], Any], dtype: type = np.bool_) -> NDArray[Any]:
    """The verdict on each value."""
    if set(map(type, values)) - {str, NoneType} in (set(), {int}, {bool}):  # equal values are judged alike
        verdicts = {value: test(value) for value in set(values)}
        if not any(verdicts.values()):
            return np.zeros(len(values), dtype)
        test = verdicts.__getitem__
    return np.fromiter(map(test, values), dtype, len(values))


def _literal(sign: str) -> str:
    return f"[{sign}]" if sign in "*?[" else sign


@lru_cache(256)
def _pattern(text: str) -> re.Pattern[str]:
    """Only * is special. `translate` makes a pattern that is quick however many stars it has."""
    signs = re.findall(r"\\[\\*=!]|.", text, re.DOTALL)
    return re.compile(translate("".join(sign if sign == "*" else _literal(sign[-1]) for sign in signs)))


def _equals(text: str, value: object) -> bool:
    """A value is compared as a table would write it, so that its type makes no difference."""
    if is_blank(value):
        return text in ("null", "")
    if text == "*":
        return True
    if isinstance(value, str | int | float | Decimal | np.number | np.bool_ | UUID):
        with suppress(ValueError, ArithmeticError):  # a number that cannot be written or compared
            return _reads_as(text, str(value).strip(), isinstance(value, float | Decimal))
    return False


def _reads_as(text: str, written: str, is_number: bool) -> bool:
    if text.lower() in ("true", "false"):
        return text.lower() == written.lower()
    if "*" in text or "\\" in text:
        return bool(_pattern(text).match(written))
    if _NUMBER.fullmatch(text) and (is_number or _NUMBER.fullmatch(written)):
        return Decimal(written) == Decimal(text)
    return written == text


class Conditions:
    """Conditions of which any one is enough. It keeps some of what it has seen of those that never applied.

    Without a `setting` they are a preset's, and each may join several with "and".
    """

    def __init__(self, texts: Iterable[str], setting: str = "") -> None:
        self.option = option(setting)
        self._groups = [
            [parse_condition(part, setting) for part in ([text] if setting else text.split(" and "))]
            for text in texts
        ]
        self._unmatched: dict[Condition, set[Any]] = {group[0]: set() for group in self._groups if setting}
        self.paths = [condition.field for group in self._groups for condition in group]

    def met(
        self,
        count: int,
        values_at: Callable[[str], Sequence[Any]],
        of_rows: Callable[[str, BoolArray], BoolArray] = lambda field, equal: equal,
    ) -> BoolArray:
        """Which of `count` rows meet any. `of_rows` says which rows have the values that were found equal."""
        met = np.zeros(count, np.bool_)
        for group in self._groups:
            meets = np.ones(count, np.bool_)
            for condition in group:
                if meets.any():
                    equal = self._equal(condition, values_at(condition.field))
                    meets &= of_rows(condition.field, equal) != condition.negated
            met |= meets
        return met

    def _equal(self, condition: Condition, values: Sequence[Any]) -> BoolArray:
        equal = judged(values, partial(_equals, condition.value))
        if equal.any():
            self._unmatched.pop(condition, None)
        elif (seen := self._unmatched.get(condition)) is not None and len(seen) < _MOST_SAMPLES:
            with suppress(TypeError):  # a list or an object, which no condition names
                seen.update(islice(dict.fromkeys(values), _MOST_SAMPLES))
        return equal

    def notes(self) -> Iterator[str]:
        """On each condition whose value was never seen."""
        for condition, seen in self._unmatched.items():
            field, wanted, negated = condition
            start = f"{self.option} {condition} matches {'everything' if negated else 'nothing'}"
            values = sorted(
                (value for value in seen if isinstance(value, str | int) and not is_blank(value)), key=str
            )
            texts = {str(value).casefold(): value for value in values}
            if not texts:
                yield f"{start}: {field} has no value anywhere"
            elif close := get_close_matches(wanted.casefold(), texts, 1, 0.8):
                yield f"{start}; did you mean {shown(texts[close[0]])}?"
            elif wanted and any(text.startswith(wanted.casefold()) for text in texts):
                yield f"{start}; for values that begin so, give {shlex.quote(f'{condition}*')}"
            else:
                yield f"{start}; {field} has {', '.join(map(shown, values[:5]))}{', ...' * (len(values) > 5)}"
