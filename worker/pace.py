"""When a stream is searched, and for how long. Time is passed in."""

from dataclasses import dataclass

TRIAL_SECONDS = 0.5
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

    def is_trial(self, now: float, transactions: int) -> bool:
        return now < self.rest_until or transactions > 2 * self.transactions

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
        self.next_at = now + max(interval, min(rest, _REST * TRIAL_SECONDS))
