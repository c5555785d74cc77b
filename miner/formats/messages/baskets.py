"""Finds the lines of parsed transactions, in either form of `items`."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Layout
from miner.formats.limits import MAX_ITEMS
from miner.formats.messages import changes
from miner.formats.messages.records import Lines, Parsed
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.values import paths
from miner.formats.values.numbers import read_numbers
from miner.native.arrays import BoolArray, Int64Array, starts

MISSING = Rejection(Reason.NO_ITEMS, "the order has no lines")
EMPTY = Rejection(Reason.NO_ITEMS, "the order's lines are empty")

_NOTHING: dict[str, Any] = {}


def sizes_of(baskets: list[Any]) -> Int64Array:
    return np.fromiter(map(len, baskets), np.int64, len(baskets))


def _judged(basket: Any, name: str) -> Any:
    """A dict or a list of a usable length, or else a rejection."""
    if basket is None:
        return MISSING
    if (
        not isinstance(basket := paths.opened(basket), Mapping | list | tuple)
        and getattr(basket, "ndim", 0) != 1
    ):
        if isinstance(basket, str) and basket == changes.UNAVAILABLE:
            return Rejection(Reason.BAD_LAYOUT, f"the change leaves out {name}; {changes.FULL_IDENTITY}")
        return Rejection(Reason.BAD_LAYOUT, f"{name} is {shown(basket)}, but must be an object or a list")
    if len(basket) > MAX_ITEMS:
        return Rejection(
            Reason.TOO_MANY_ITEMS, f"{name} has {len(basket):,} lines; the limit is {MAX_ITEMS:,}"
        )
    return (dict(basket) if isinstance(basket, Mapping) else list(basket)) or EMPTY


def baskets_of(orders: Parsed, path: str, lineless: BoolArray) -> tuple[list[Any], Rejections]:
    """Each order's dict or list. It is empty for a `lineless` order, and for a rejected one."""
    baskets = orders.values(path)
    kinds = set(map(type, baskets))
    if kinds in ({dict}, {list}) and not lineless.any():
        sizes = sizes_of(baskets)
        if sizes.min() > 0 and sizes.max() <= MAX_ITEMS:
            return baskets, {}
    rejections: Rejections = {}
    empty: Any = {} if dict in kinds else []
    for row, (basket, is_lineless) in enumerate(zip(baskets, lineless.tolist(), strict=True)):
        if is_lineless:
            baskets[row] = empty
        elif type(basket) not in (dict, list) or not 0 < len(basket) <= MAX_ITEMS:
            baskets[row] = _judged(basket, path)
            if isinstance(baskets[row], Rejection):
                rejections[row], baskets[row] = baskets[row], empty
    return baskets, rejections


def lines_of(
    baskets: list[Any], layout: Layout, may_be_names: bool
) -> tuple[Lines, list[Any], list[Any] | None]:
    """The lines, each as it came, and the items of those that came in an object, if any did."""
    start, given = starts(sizes_of(baskets)), paths.flatten(baskets)
    kinds = set(map(type, baskets))
    if dict not in kinds:
        is_usual = set(map(type, given)) <= {dict}
        records = given if is_usual else [_record(line, layout, may_be_names) for line in given]
        return Lines(Parsed(records), start), given, None
    if list in kinds:
        in_map = paths.flatten(repeat(type(basket) is dict, len(basket)) for basket in baskets)
        pairs = list(zip(given, in_map, strict=True))
        mixed = Parsed(
            [_NOTHING if is_name else _record(line, layout, may_be_names) for line, is_name in pairs]
        )
        names = [line if is_name else None for line, is_name in pairs]
        amounts = paths.flatten(b.values() if type(b) is dict else repeat(None, len(b)) for b in baskets)
        return Lines(mixed, start, read_numbers(amounts, "the utility")), given, names
    fieldless = Parsed([])
    fieldless.count = len(given)
    amounts = paths.flatten(map(dict.values, baskets))
    return Lines(fieldless, start, read_numbers(amounts, "the utility")), given, given


def _record(line: Any, layout: Layout, may_be_name: bool) -> dict[Any, Any]:
    if isinstance(line, Mapping):
        return dict(line)
    is_name = may_be_name and isinstance(line, str | int)
    return dict.fromkeys(paths.leaves(layout.item_field), line) if is_name else _NOTHING
