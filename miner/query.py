"""What to look for, and how much looking may cost."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from decimal import Decimal
from fractions import Fraction
from math import ceil, inf
from typing import Any

from miner.amounts import Number, to_decimal
from miner.errors import BadInput, BadSetting
from miner.setting import setting
from miner.text import clean_name


def _require_count(name: str, value: object) -> None:
    if type(value) is bool or not hasattr(value, "__index__") or not 1 <= value.__index__() < 2**62:
        raise BadSetting(name, f"is {value!r}, but must be a whole number of at least 1")


def _read_share(value: Number) -> Decimal:
    text = str(value).strip()
    share = to_decimal(text.removesuffix("%"), "min_share")
    if text.endswith("%"):
        share = share.scaleb(-2)
    if not 0 <= share <= 1:
        raise BadSetting("min_share", f"is {text}, but must be from 0 to 1, or a percentage such as 0.2%")
    return share


@dataclass(frozen=True, kw_only=True)
class Query:
    """Which patterns to report. With no threshold and no `top_k`, it asks for the best bundles.

    The fields always hold the query in force:

    >>> Query().as_dict()
    {'top_k': 100, 'min_size': 2, 'max_size': 3, 'min_support': 2}
    """

    min_utility: Number | None = setting(None, "Report patterns that earn at least this.", metavar="AMOUNT")
    min_share: Number | None = setting(
        None, "Report patterns that earn this share of all gains: 0.2% or 0.002.", metavar="SHARE"
    )
    top_k: int | None = setting(None, "Report only the best K patterns.", metavar="K")
    min_size: int | None = setting(None, "Fewest items in a pattern.", metavar="N")
    max_size: int | None = setting(None, "Most items in a pattern. Makes long baskets cheap.", metavar="N")
    min_support: int | None = setting(None, "Fewest transactions that hold a pattern.", metavar="N")
    include: Collection[str] = setting((), "Only patterns with this item. Repeatable.", metavar="ITEM")
    exclude: Collection[str] = setting((), "Only patterns without this item. Repeatable.", metavar="ITEM")
    closed: bool = setting(False, "Leave out a pattern if a larger one is in the same transactions.")

    def __post_init__(self) -> None:
        for name, value in self._in_force().items():
            object.__setattr__(self, name, value)
        if self.max_size is not None and self.max_size < (self.min_size or 1):
            raise BadSetting(
                "max_size", f"is {self.max_size}, which is under {{}}, {self.min_size}", "min_size"
            )
        if both := set(self.include) & set(self.exclude):
            raise BadInput(f"{min(both)!r} is both included and excluded")
        if not isinstance(self.closed, bool):
            raise BadSetting("closed", f"is {self.closed!r}, but must be true or false")

    def _in_force(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name in ("top_k", "min_size", "max_size", "min_support"):
            if (count := getattr(self, name)) is not None:
                _require_count(name, count)
                values[name] = int(count)
        for name in ("include", "exclude"):
            items = getattr(self, name)
            if isinstance(items, str | int):
                items = [items]
            if not isinstance(items, Collection):
                raise BadSetting(name, f"is {items!r}, but must be a list of items")
            values[name] = tuple(sorted(set(map(clean_name, items))))
        if self.min_utility is not None:
            values["min_utility"] = to_decimal(self.min_utility, "min_utility")
        if self.min_share is not None:
            values["min_share"] = _read_share(self.min_share)
        if self.min_utility is None and self.min_share is None and self.top_k is None:
            min_size = self.min_size or min(2, self.max_size or 2)
            return {
                "top_k": 100,
                "min_size": min_size,
                "max_size": max(3, min_size),
                "min_support": 2,
            } | values
        return values

    def threshold(self, gains: int, decimals: int) -> int:
        """The least utility, in units, that passes, given the sum of all positive utilities."""
        absolute = ceil(Fraction(self.min_utility) * 10**decimals) if self.min_utility else 1
        relative = ceil(Fraction(self.min_share) * gains) if self.min_share else 1
        return max(1, absolute, relative)

    def as_dict(self) -> dict[str, Any]:
        """The fields that are set. `Query(**query.as_dict())` equals `query`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value or isinstance(value, Decimal)}


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one search may cost. Past it, the result states a higher threshold and is not complete."""

    max_seconds: float = setting(60.0, "Time allowed for one search.", metavar="SECONDS")
    max_patterns: int = setting(1_000_000, "Most patterns in one result.", metavar="N")

    def __post_init__(self) -> None:
        _require_count("max_patterns", self.max_patterns)
        if not 0 < self.max_seconds < inf:
            raise BadSetting("max_seconds", f"is {self.max_seconds}, but must be a number above 0")
