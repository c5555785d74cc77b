"""When a shard's streams are searched, and for how long. Time is passed in."""

from dataclasses import dataclass
from math import inf

_TRIAL_SECONDS, _TRIAL_SECONDS_EACH = 0.5, 5e-6  # a trial's length, and what each transaction adds to it
_REST, _LONGEST_REST = 4, 16  # the pause after an incomplete search, as a multiple of its time
_RETRY_SECONDS = 10.0  # after a search that raised
_SHARED_SECONDS = 1.0  # the longest that a trial holds up other sets
_BLOCK_AFTER = (1, 16, 256)  # background searches in a row, after which one may block the loop
_SHORT_WAIT = 0.005  # seconds in which to fetch the input that came during a round
_INTAKE_SHARE = 10  # when behind, intake gets this many times as long as a round takes
_PATIENCE_SECONDS = 20  # how long a round can be put off just because history is growing


class RoundSchedule:
    """A round searches the streams that are due. A shard that is behind has fewer."""

    def __init__(self, publish_interval: float, round_seconds: float) -> None:
        self._interval, self._least_behind = min(publish_interval, round_seconds), round_seconds
        self._next_at, self._last_at = 0.0, -inf
        self._seconds, self._transactions = 0.0, 1  # of the last round
        self._busy_seconds, self._follows_at_once = 0.0, False  # of the rounds in a row that were cut short

    def may_start(self, now: float, transactions: int, is_behind: bool) -> bool:
        """While catching up, the next search costs more than the last by as much as history has grown."""
        rest = _INTAKE_SHARE * self._seconds
        rest = max(self._least_behind, rest, min(rest * transactions / self._transactions, _PATIENCE_SECONDS))
        return now >= self._next_at and (not is_behind or now >= self._last_at + rest)

    def wait(self, now: float, longest: float) -> float:
        """How long to wait for input without making the next round late."""
        if self._follows_at_once and now < self._last_at + self._interval:
            return min(longest, _SHORT_WAIT)
        return min(longest, self._next_at - now) if now < self._next_at else longest

    def searched(self, now: float, transactions: int, seconds: float, is_cut_short: bool) -> None:
        """The next round follows at once if streams are left, or if the first ones are due again by now."""
        busy_seconds = self._busy_seconds + seconds
        self._follows_at_once = is_cut_short or busy_seconds > self._interval
        self._next_at, self._last_at = now + (0 if self._follows_at_once else self._interval), now
        self._busy_seconds = busy_seconds if is_cut_short else 0
        self._seconds, self._transactions = seconds, max(transactions, 1)


@dataclass(slots=True)
class StreamSchedule:
    """Keeps one stream's costly search from holding up counting, or the other streams.

    A trial is a search with a short time limit, whose result is published only if it is complete. A stream
    gets only trials for a while after an incomplete search, and when it has more than doubled since its last.

    Where other sets wait, a search that fails its trial is made in the background, on a copy. That keeps
    nothing for a refresh, so now and then a search that was complete there may block the loop instead.
    """

    transactions: int  # at the last search
    next_at: float = 0.0
    rest_until: float = 0.0
    failures: int = 0
    background_searches: int = 0  # in a row
    wants_background: bool = False
    may_block: bool = False

    def trial_seconds(self, now: float, transactions: int, is_shared: bool = False) -> float:
        """Infinite if no trial is called for."""
        seconds = _TRIAL_SECONDS + _TRIAL_SECONDS_EACH * transactions
        if is_shared:
            return inf if self.may_block else min(seconds, _SHARED_SECONDS)
        return seconds if now < self.rest_until or transactions > 2 * self.transactions else inf

    def searched_in_background(self, complete: bool) -> None:
        self.background_searches += 1
        self.may_block = complete and self.background_searches in _BLOCK_AFTER

    def searched_in_loop(self, was_trial: bool) -> None:
        self.background_searches, self.may_block = 0 if was_trial else self.background_searches, False

    def trial_failed(self, now: float, transactions: int, seconds: float) -> None:
        self.transactions = transactions
        self.next_at = min(self.rest_until, now + _REST * seconds)

    def failed(self, now: float) -> None:
        self.next_at, self.wants_background = now + _RETRY_SECONDS, False

    def published(
        self, now: float, transactions: int, seconds: float, complete: bool, interval: float
    ) -> None:
        self.transactions, self.wants_background = transactions, False
        self.failures = 0 if complete else self.failures + 1
        rest = 0 if complete else seconds * min(_REST << min(self.failures - 1, 8), _LONGEST_REST)
        self.rest_until = now + rest
        self.next_at = now + max(interval, min(rest, _REST * _TRIAL_SECONDS))
