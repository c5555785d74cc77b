"""When a stream is searched, and for how long. Time is passed in."""

from dataclasses import dataclass
from math import inf

_TRIAL_SECONDS, _TRIAL_SECONDS_EACH = 0.5, 5e-6  # the second, for each transaction, covers a healthy search
_REST = 4  # times as long as the search that is rested from
_LONGEST_REST = 16


@dataclass(slots=True)
class Pace:
    """Keeps ingestion from waiting on a cliff.

    An incomplete search earns a rest. During it, and whenever a stream has more than doubled since its
    last search, it gets only a short trial, whose result is published if it is complete.
    """

    transactions: int  # at the last search
    next_at: float = 0.0
    rest_until: float = 0.0
    failures: int = 0

    def trial_seconds(self, now: float, transactions: int) -> float:
        """Infinite if no trial is called for."""
        is_trial = now < self.rest_until or transactions > 2 * self.transactions
        return _TRIAL_SECONDS + _TRIAL_SECONDS_EACH * transactions if is_trial else inf

    def tried_in_vain(self, now: float, transactions: int, seconds: float) -> None:
        self.transactions = transactions
        self.next_at = min(self.rest_until, now + _REST * seconds)

    def published(
        self, now: float, transactions: int, seconds: float, complete: bool, interval: float
    ) -> None:
        self.transactions = transactions
        self.failures = 0 if complete else self.failures + 1
        rest = 0 if complete else seconds * min(_REST << min(self.failures - 1, 8), _LONGEST_REST)
        self.rest_until = now + rest
        self.next_at = now + max(interval, min(rest, _REST * _TRIAL_SECONDS))
