"""Decides whether tracking is worth its cost. It never changes a result, only how it is reached."""

_MIN_SECONDS = 0.001  # a full search this quick cannot be beaten
_MAX_CHANGE = 0.05  # of the transactions, in one batch; more would use up every margin at once
_MAX_GROWTH = 3  # by then the TWU order is worth restoring
_FIRST_CREDIT, _MAX_CREDIT = 2, 8  # in full searches
_MAX_PAUSE = 256


class Payoff:
    """Credits each refresh with the full search that it saved. After an overdraft, tracking pauses."""

    def __init__(self) -> None:
        self._seconds_per_entry = self._credit = 0.0
        self._transactions = self._pause = self._last_pause = 0

    def should_track(self, seconds: float, entries: int, transactions: int) -> bool:
        """Asked after a complete full search, which took `seconds`."""
        self._seconds_per_entry, self._transactions = seconds / max(entries, 1), transactions
        self._credit, self._pause = _FIRST_CREDIT, self._pause - 1
        return self._pause < 0 and seconds >= _MIN_SECONDS

    def allowance(self, backlog: int, entries: int, transactions: int) -> float:
        """The seconds that the next refresh may take; 0 if a full search is the better way."""
        if backlog > _MAX_CHANGE * transactions or transactions > _MAX_GROWTH * self._transactions:
            return 0
        return (1 + self._credit) * self._seconds_per_entry * entries + 50 * _MIN_SECONDS

    def keeps_paying(self, seconds: float, entries: int, answered: bool) -> bool:
        """Asked after a refresh, which took `seconds`."""
        self._credit = min(
            self._credit + 1 - seconds / (self._seconds_per_entry * max(entries, 1)), _MAX_CREDIT
        )
        if self._credit == _MAX_CREDIT:
            self._last_pause = 0
        if answered and self._credit > 0:
            return True
        self._pause = self._last_pause
        self._last_pause = min(max(2 * self._last_pause, 8), _MAX_PAUSE)
        return False
