"""Exact amounts from columns of numbers.

Lines are priced in floating point, with a bound on the error. Only a line so near to a rounding tie, or
to the limit, that the error could matter is worked out again in decimal.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, Inexact, InvalidOperation, localcontext
from functools import lru_cache, reduce
from math import isfinite, nan, prod
from operator import add, countOf
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from miner.common.amounts import MAX_TOTAL, Number, to_amount, to_decimal
from miner.errors import Reason, option
from miner.formats.limits import MAX_DIGITS, MAX_FACTOR
from miner.formats.rejection import Rejected, Rejection, Rejections, shown
from miner.formats.values.item_text import is_blank
from miner.native.arrays import BoolArray, Float64Array, Int64Array


class Money(Decimal):
    """An amount that came with its currency."""

    currency: str | None = None


# Python's `float` also takes "1_000", "nan" and digits of other scripts.
_PLAIN = re.compile(r"[0-9eE+\-. \t]*")
_USUAL = {float, int, str, Decimal, Money, NoneType, np.float64, np.int64, np.int32}
_MAX_FACTOR = Decimal(str(MAX_FACTOR))
_BLOCK = 128  # values that are read one by one when one of them is bad
_EXACT = Context(MAX_DIGITS, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[Inexact, InvalidOperation])
_ERROR = 2.0**-48  # relative: 32 roundings, of which a term has 5 for each factor, and the sum one a term


class Numbers(NamedTuple):
    """A column of numbers."""

    floats: Float64Array  # each to within four roundings, or NaN where there is none
    exact: Callable[[int], object] | None = None  # `str` of this spells one exactly; None if the float does

    def decimal(self, index: int) -> Decimal:
        return Decimal(str(self.exact(index) if self.exact else self.floats[index]))

    def take(self, chosen: slice | NDArray[np.integer]) -> "Numbers":
        places: Any = range(len(self.floats))[chosen] if isinstance(chosen, slice) else chosen
        floats = self.floats[chosen] if isinstance(chosen, slice) else self.floats.take(chosen)
        return Numbers(floats, lambda index: self.decimal(places[index]))

    def only(self, wanted: BoolArray) -> "Numbers":
        """These numbers, missing wherever they are not wanted."""
        return self if wanted.all() else Numbers(np.where(wanted, self.floats, nan), self.exact)

    def otherwise(self, other: "Numbers") -> "Numbers":
        """These numbers, and the other's where one is missing."""
        if not (gaps := np.isnan(self.floats)).any():
            return self
        floats = np.where(gaps, other.floats, self.floats)
        return Numbers(floats, lambda index: (other if gaps[index] else self).decimal(index))

    def shifted(self, places: int | Int64Array) -> "Numbers":
        """These numbers with their decimal points moved to the right."""
        each = np.broadcast_to(places, self.floats.shape)
        return Numbers(self.floats * 10.0**each, lambda index: self.decimal(index).scaleb(int(each[index])))


def _to_float(value: object, name: str) -> float:
    if is_blank(value):
        return nan
    number = None
    if isinstance(value, int | float | str | Decimal | np.integer | np.floating) and type(value) is not bool:
        with suppress(ValueError):
            number = float(text := str(value))
    if number is None or (isfinite(number) and not _PLAIN.fullmatch(text)):
        raise Rejected(Reason.BAD_NUMBER, f"{name} is {shown(value)}, which is not a number")
    if not abs(number) <= MAX_FACTOR or (
        abs(number) == MAX_FACTOR and Decimal(text).copy_abs() > _MAX_FACTOR
    ):
        what = "too large" if _PLAIN.fullmatch(text.strip()) else "not a finite number"
        raise Rejected(Reason.BAD_NUMBER, f"{name} is {shown(value)}, which is {what}")
    return number


def _all_floats(values: Sequence[Any]) -> Float64Array | None:
    """The floats of a column that has no fault and only usual kinds of value."""
    kinds = set(map(type, values))
    texts = filter(str.__instancecheck__, values) if str in kinds else ()
    with suppress(ValueError, OverflowError):
        if kinds <= _USUAL and _PLAIN.fullmatch("".join(texts)):
            floats = np.fromiter(map(float, values) if kinds == {str} else values, np.float64, len(values))
            missing = countOf(map(type, values), NoneType) if NoneType in kinds else 0
            if np.count_nonzero(np.abs(floats) < MAX_FACTOR) + missing == len(values):
                return floats
    return None


def read_numbers(values: Sequence[object], name: str) -> tuple[Numbers, Rejections]:
    """Read numbers and plain decimal text. None and blank text are missing, which is no fault."""
    rejections: Rejections = {}
    floats = _all_floats(values)
    if floats is None:
        floats = np.full(len(values), nan)
        for first in range(0, len(values), _BLOCK):
            block = values[first : first + _BLOCK]
            if (clean := _all_floats(block)) is not None:
                floats[first : first + _BLOCK] = clean
                continue
            for index, value in enumerate(block, first):
                try:
                    floats[index] = _to_float(value, name)
                except Rejected as rejected:
                    rejections[index] = rejected.rejection
    return Numbers(floats, values.__getitem__), rejections


class Product(NamedTuple):
    """One term of each line's amount. It is nothing on a line that lacks a factor."""

    scale: Decimal
    factors: Sequence[Numbers]


@lru_cache(16)
def limit_in_units(max_amount: Number, decimals: int) -> int:
    return min(int(to_decimal(max_amount, "max_amount").scaleb(decimals, _EXACT)), MAX_TOTAL)


def sum_units(terms: Sequence[Product], max_amount: Number, decimals: int) -> tuple[Int64Array, Rejections]:
    """Each line's sum of products in units, rounded half-even once. One over the limit is 0, and rejected."""
    limit = limit_in_units(max_amount, decimals)
    terms = [Product(scale.scaleb(decimals, _EXACT), factors) for scale, factors in terms]
    with np.errstate(all="ignore"):
        parts: list[Any] = [prod((f.floats for f in factors), start=float(by)) for by, factors in terms]
        known = [np.where(gaps, 0, part) if (gaps := np.isnan(part)).any() else part for part in parts]
        amount, size = reduce(add, known), reduce(add, map(np.abs, known))
        nearest = np.rint(amount)
        sure = (np.abs(amount - nearest) + size * _ERROR < 0.5) & (size < limit - 1)
    rejections: Rejections = {}
    if sure.all():
        return nearest.astype(np.int64), rejections
    units = np.where(sure, nearest, 0).astype(np.int64)
    remedy = option("decimals" if limit == MAX_TOTAL else "max_amount")
    over = f"which is over the limit of {to_amount(limit, decimals)} ({remedy})"
    with np.errstate(all="ignore"):
        too_large = np.abs(amount) - size * _ERROR > limit * (1 + _ERROR) + 1
    with localcontext(_EXACT):
        for index in np.flatnonzero(~(sure | too_large)).tolist():
            present = [term for term, part in zip(terms, parts, strict=True) if not np.isnan(part[index])]
            try:
                products = (prod((f.decimal(index) for f in factors), start=by) for by, factors in present)
                exact = sum(products, Decimal())
            except ArithmeticError:
                rejections[index] = Rejection(
                    Reason.BAD_NUMBER, f"the exact amount has over {MAX_DIGITS} digits"
                )
                continue
            too_large[index] = not exact.is_finite() or abs(exact) > limit + 1 or abs(round(exact)) > limit
            units[index] = 0 if too_large[index] else round(exact)
    for index, worth in zip(np.flatnonzero(too_large).tolist(), amount[too_large].tolist(), strict=True):
        rejections[index] = Rejection(
            Reason.OVER_MAX_AMOUNT, f"the amount is {worth / 10**decimals:.15g}, {over}"
        )
    return units, rejections


def floats_of(amounts: Mapping[str, Decimal], names: Sequence[str]) -> Float64Array:
    return np.array([amounts.get(name, nan) for name in names], np.float64)


def by_name(amounts: Mapping[str, Decimal], names: Sequence[str], floats: Float64Array) -> Numbers:
    """The amount of each name, such as its cost in the catalog. `floats` are the `floats_of` them."""
    return Numbers(floats, lambda code: amounts[names[code]])
