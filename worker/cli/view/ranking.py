"""What a table shows of a result, whether that comes from a miner or from a topic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from miner.amounts import to_amount
from miner.options import spell_window

if TYPE_CHECKING:
    from miner.patterns import PatternSet

Message = dict[str, Any]  # an output message, with the patterns of all its parts


class Row(NamedTuple):
    items: tuple[str, ...]
    utility: Decimal
    support: int
    lift: float | None
    parts: Sequence[Decimal] | None  # each item's part of the utility


@dataclass(frozen=True, kw_only=True)
class Ranking:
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


def from_result(result: "PatternSet", rows: int) -> Ranking:
    import numpy as np

    start, item, _, support = result.itemsets
    shown, parts = [], None
    for index, (pattern, lift) in enumerate(zip(result[:rows], result.lift()[:rows].tolist(), strict=True)):
        if result.parts is not None:
            units = result.parts[start[index] : start[index + 1]].tolist()
            parts = [to_amount(part, result.decimals) for part in units]
        shown.append(Row(pattern.items, pattern.utility, pattern.support, lift, parts))
    counts = np.bincount(item)
    leaders = np.argsort(-counts, kind="stable")[: len(result.query.include) + 1].tolist()
    window = result.window
    return Ranking(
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


def from_message(message: Message, rows: int, show_parts: bool = False) -> Ranking:
    patterns, window = message["patterns"], message["window"]
    counts = Counter(chain.from_iterable(pattern["items"] for pattern in patterns))
    return Ranking(
        rows=[_row(pattern, show_parts) for pattern in patterns[:rows]],
        patterns=len(patterns),
        query=message["query"],
        window=str(window["length"]) if window else None,
        window_end=datetime.fromisoformat(end)
        if window and isinstance(end := window["through"], str)
        else None,
        transactions=message["transactions"],
        total_utility=Decimal(message["total_utility"]),
        min_utility=Decimal(message["min_utility"]),
        reason=message["reason"],
        bought_once=sum(pattern["support"] == 1 for pattern in patterns),
        commonest=_not_asked(counts.most_common(), message["query"]),
    )


def _row(pattern: dict[str, Any], show_parts: bool) -> Row:
    lift, parts = pattern.get("lift"), pattern.get("parts") if show_parts else None
    return Row(
        tuple(pattern["items"]),
        Decimal(pattern["utility"]),
        pattern["support"],
        None if lift is None else float(lift),
        None if parts is None else list(map(Decimal, parts)),
    )


def _not_asked(counts: list[tuple[str, int]], query: dict[str, Any]) -> tuple[str, int] | None:
    return next((pair for pair in counts if pair[0] not in query.get("include", ())), None)
