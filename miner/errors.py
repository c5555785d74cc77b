"""What can be wrong with input."""

from enum import StrEnum
from typing import NamedTuple, Self


class Reason(StrEnum):
    """Why a transaction was rejected: a stable code, and what it means."""

    meaning: str

    def __new__(cls, code: str, meaning: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        member.meaning = meaning
        return member

    CONFLICT = "conflict", "The id is already counted with other items or amounts."
    CANCELLED = "cancelled", "The id was cancelled, and comes again with other items or amounts."
    UNKNOWN_ID = "unknown_id", "A cancel names an id that was never counted or has left the window."
    FUTURE_TIME = "future_time", "Under a time window, the time is too far ahead of the clock."
    MISSING_TIME = "missing_time", "Under a time window, there is no time though the stream gives times."


class Rejection(NamedTuple):
    """One row of a batch that was not counted."""

    row: int
    reason: Reason
    detail: str


class BadInput(ValueError):
    """Input or a setting that cannot be used. The message names the cause and the place."""


class TotalOverflow(OverflowError):
    """The totals would no longer fit 64 bits. Nothing was changed."""
