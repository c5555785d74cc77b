"""What a table shows of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

from miner.amounts import to_amount
from miner.window import spell_window

if TYPE_CHECKING:
    from miner.patterns import PatternSet


class Row(NamedTuple):
    items: tuple[str, ...]
    utility: Decimal
    support: int
    lift: float | None
    parts: Sequence[Decimal] | None  # each item's part of the utility


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """The first rows of a result, and what is said about the whole of it."""

    rows: list[Row]
    patterns: int
    query: dict[str, Any]
    window: str | None
    window_end: datetime | None  # the newest time, under a time window
    transactions: int
    total_utility: Decimal
    min_utility: Decimal
    reason: str | None
    bought_once: int
    commonest: tuple[str, int] | None  # the item in most patterns that was not asked for, and in how many


def from_result(result: "PatternSet", rows: int) -> Excerpt:
    import numpy as np

    start, item, _, support = result.itemsets
    shown, parts = [], None
    for index, (pattern, lift) in enumerate(zip(result[:rows], result.lift()[:rows].tolist(), strict=True)):
        if result.parts is not None:
            units = result.parts[start[index] : start[index + 1]].tolist()
            parts = [to_amount(part, result.decimals) for part in units]
        shown.append(
            Row(pattern.items, pattern.utility, pattern.support, None if isnan(lift) else lift, parts)
        )
    counts = np.bincount(item)
    leaders = np.argsort(-counts, kind="stable")[: len(result.query.include) + 1].tolist()
    window = result.window
    return Excerpt(
        rows=shown,
        patterns=len(result),
        query=result.query.as_dict(),
        window=spell_window(window.length) if window else None,
        window_end=window.through if window and isinstance(window.through, datetime) else None,
        transactions=result.transactions,
        total_utility=result.total_utility,
        min_utility=result.min_utility,
        reason=result.reason,
        bought_once=int(np.count_nonzero(support == 1)),
        commonest=_not_asked([(result.names[n], int(counts[n])) for n in leaders], result.query.as_dict()),
    )


def _not_asked(counts: list[tuple[str, int]], query: dict[str, Any]) -> tuple[str, int] | None:
    return next((pair for pair in counts if pair[0] not in query.get("include", ())), None)
