"""Whether the orders that are held are all that a result is about."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from miner.common.times import MILLISECOND, spell_time, to_datetime, to_time
from miner.window import Span, spell_window

if TYPE_CHECKING:
    from miner.result import Result

AnyResult = TypeVar("AnyResult", bound="Result")

_NEVER = -(2**63)
_DAY = timedelta(days=1)


class Coverage(NamedTuple):
    """What the ledger knows of one stream's window, or of the window before it."""

    transactions: int = 0
    waiting: int = 0
    begin: int = _NEVER  # the time of the first order
    deleted_through: int = _NEVER  # no order that was deleted is later
    places: int = 0  # of a count window: how many are held, from its start to the newest order

    @classmethod
    def added_up(cls, parts: Iterable[Self]) -> Self:
        """Of several shards."""
        transactions, waiting, begins, deleted, _ = zip(*parts, strict=True)
        begin = min((time for time in begins if time != _NEVER), default=_NEVER)
        return cls(sum(transactions), sum(waiting), begin, max(deleted))

    def of_span(self, span: Span | None) -> Span | None:
        """The same window, with its `covered_from`."""
        if not span or not isinstance(span.after, datetime) or not isinstance(span.through, datetime):
            return span
        covered = min(max(to_time(span.after), self.begin, self.deleted_through), to_time(span.through))
        return span._replace(covered_from=to_datetime(covered))


def with_coverage(result: AnyResult, coverage: Coverage, earlier: Coverage | None = None) -> AnyResult:
    """The result with what waits and what its window covers. `earlier` is for a rise or fall."""
    span, since = result.window, result.query.period[0] if result.query.period else _NEVER
    missing = missing_orders(span, coverage, earlier, since)
    if not (missing or coverage.waiting or span):
        return result
    reason = "; and ".join(filter(None, [missing, result.reason])) or None
    return replace(
        result, window=coverage.of_span(span), waiting=coverage.waiting, reason=reason, missing=missing
    )


def missing_orders(
    span: Span | None, coverage: Coverage, earlier: Coverage | None = None, since: int = _NEVER
) -> str | None:
    """Says so, if orders that the window should hold are not there."""
    if span is None:
        return _missing_without_window(coverage, since)
    if isinstance(span.length, int):
        return _missing_by_count(span.length, span.through or 0, earlier or coverage, bool(earlier))  # type: ignore[arg-type]
    return _missing_by_time(span, earlier or coverage, bool(earlier), since)


def _deleted(coverage: Coverage) -> str:
    last = spell_time(coverage.deleted_through, "seconds")
    return f"the orders up to {last} have been deleted"


def _missing_without_window(coverage: Coverage, since: int) -> str | None:
    if coverage.deleted_through < max(since, _NEVER + 1):
        return None
    return f"{_deleted(coverage)}; only a window that begins later is complete"


def _missing_by_count(length: int, accepted: int, coverage: Coverage, compares: bool) -> str | None:
    needed, held = length * (1 + compares), coverage.places
    advice = f"; a window of {held // (1 + compares)} would work" if held > compares else ""
    if held < min(needed, accepted):
        return f"all but the last {held:,} orders have been deleted{advice}"
    if compares and held < needed:
        return f"comparing two windows of {length:,} takes {needed:,} orders, and there are {held:,}{advice}"
    return (
        "the window before holds no order to compare with" if compares and not coverage.transactions else None
    )


def _missing_by_time(span: Span, coverage: Coverage, compares: bool, since: int) -> str | None:
    if not isinstance(span.through, datetime) or not isinstance(span.length, timedelta):
        return "there is no order yet to compare with" if compares else None
    end, windows = to_time(span.through), 1 + compares
    start = max(end - windows * (span.length // MILLISECOND), _NEVER if compares else since - 1)
    advice = _advice((end - max(coverage.begin, coverage.deleted_through)) // windows, span.length)
    if coverage.deleted_through > start:
        return _deleted(coverage) + advice
    if compares and not coverage.transactions:
        return f"the window before holds no order to compare with{advice if coverage.begin != _NEVER else ''}"
    if compares and coverage.begin - start > _DAY // MILLISECOND:
        first = to_datetime(coverage.begin)
        return f"the orders begin on {first:%Y-%m-%d}, so they cover only a part of the window before{advice}"
    return None


def _advice(longest: int, asked: timedelta) -> str:
    """The longest round window that is shorter than the one asked for, and at most `longest`."""
    room = min(longest, asked // MILLISECOND - 1) * MILLISECOND
    unit = next((unit for unit in (_DAY, _DAY / 24, _DAY / 1440) if room >= 2 * unit), None)
    return f"; a window of {spell_window(room // unit * unit)} would work" if unit else ""
