"""Declares a setting once. Options, environment variables and reference pages come from it."""

import re
from collections.abc import Callable
from dataclasses import Field, field, fields
from decimal import Decimal
from functools import cache
from math import inf, ulp
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from miner.errors import BadInput, BadSetting

ABOVE_ZERO = ulp(0.0)  # a `min` that admits every positive number

_NUMBERS: dict[Any, str] = {int: "a whole number", float: "a number"}
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "on", "1"], True)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "off", "0"], False)


def setting(
    default: Any,
    help: str,
    *,
    metavar: str = "",
    parse: Callable[[str], Any] | None = None,
    min: float = -inf,
    max: float = inf,
) -> Any:
    """A dataclass field that is also an option. `parse` reads its text, or raises `ValueError`.

    A field whose default is a tuple is a repeatable option, and `parse` reads one element.
    """
    declared = {"help": help, "metavar": metavar, "parse": parse, "min": min, "max": max}
    return field(default=default, metadata=declared)


def check_settings(settings: Any) -> None:
    """Raise `BadSetting` for a field outside its `min` and `max`, or its `Literal`. For `__post_init__`."""
    for declared, kinds in _restricted_fields(settings.__class__):
        name, value = declared.name, getattr(settings, declared.name)
        if value is None and declared.default is None:
            continue
        if choices_of(kinds):
            _require_choice(name, value, kinds)
        else:
            require_range(name, value, kinds, declared.metadata["min"], declared.metadata["max"])


@cache
def _restricted_fields(settings: type) -> list[tuple[Field[Any], tuple[Any, ...]]]:
    hints = get_type_hints(settings)
    return [
        (one, kinds)
        for one in fields(settings)
        if choices_of(kinds := kinds_of(hints[one.name]))
        or (one.metadata and (one.metadata["min"], one.metadata["max"]) != (-inf, inf))
    ]


def require_range(name: str, value: Any, kinds: tuple[Any, ...], low: float, high: float) -> None:
    kind, accepted = (int, Integral) if kinds == (int,) else (float, Real | Decimal)
    if type(value) is bool or not issubclass(type(value), accepted):
        raise BadSetting(name, f"is {value!r}, which is not {_NUMBERS[kind]}")
    if value == inf:
        raise BadSetting(name, "is inf, but must be a finite number")
    if not low <= value <= high:
        least = "above 0" if low == ABOVE_ZERO else f"at least {low}"
        span = least if high == inf else f"from {low} to {high}"
        raise BadSetting(name, f"is {value}, but must be {span}")


def _require_choice(name: str, value: object, kinds: tuple[Any, ...]) -> None:
    if (choices := choices_of(kinds)) and value not in choices:
        raise BadSetting(name, f"is {value!r}, but must be one of {', '.join(choices)}")


def parse_bytes(text: str) -> int:
    """Read `4G`, `1.5GiB` or `500MB`. As in container limits, a unit is a power of 1,024."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())
    if not match:
        raise BadInput(f"the size is {text!r}; give one such as 500M or 4G")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def kinds_of(hint: Any) -> tuple[Any, ...]:
    """The members of a setting's type, without None."""
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return tuple(kind for kind in kinds if kind is not NoneType)


@cache
def choices_of(kinds: tuple[Any, ...]) -> tuple[str, ...]:
    return get_args(kinds[0]) if len(kinds) == 1 and get_origin(kinds[0]) is Literal else ()


def read_text(name: str, kinds: tuple[Any, ...], parse: Callable[[str], Any] | None, text: str) -> Any:
    """The value that `text` gives a setting, or one element of it. Raises `BadSetting`."""
    if kinds == (bool,):
        if text.lower() not in _TRUTH:
            raise BadSetting(name, f"is {text!r}, but must be true or false")
        return _TRUTH[text.lower()]
    _require_choice(name, text, kinds)
    parse = parse or (str if str in kinds else next((k for k in kinds if k in (*_NUMBERS, Path)), str))
    try:
        return parse(text)
    except BadSetting:
        raise
    except ValueError as error:
        cause = (
            f"is {text!r}, which is not {_NUMBERS[parse]}"
            if parse in _NUMBERS
            else f"cannot be used: {error}"
        )
        raise BadSetting(name, cause) from None
