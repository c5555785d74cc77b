"""Decides whether tracking is worth its cost. It never changes a result, only how it is reached."""

from miner.iihum.lists import Lists

FEW_ENTRIES = 5_000  # so small a history is not worth a tracker's memory
_MIN_SECONDS = 0.001  # a full search this quick cannot be beaten
_SCAN_SECONDS = 3e-7  # for each entry: a search that had less ran out of time on sheer size, not on a cliff
_MAX_CHANGE = 0.05  # of the transactions, in one batch; more would use up every margin at once
_MAX_DISORDER = 0.15
# In full searches. Small batches start with the most, since they have the longest to repay it.
_FIRST_CREDIT, _MAX_CREDIT, _SMALL_CHANGE = 2, 8, 0.005
_MAX_PAUSE = 256


class Payoff:
    """Credits each refresh with the full search that it saved. After an overdraft, tracking pauses."""

    def __init__(self) -> None:
        self._seconds_per_entry = self._credit = 0.0
        self._next_check = self._pause = self._last_pause = 0

    def should_track(self, lists: Lists, seconds: float, finished: bool) -> bool:
        """Asked after a full search, which took `seconds`."""
        self._seconds_per_entry, self._next_check = (
            seconds / max(lists.store.entries, 1),
            2 * lists.store.row_count,
        )
        self._credit, self._pause = 0, self._pause - 1
        is_costly = seconds >= _MIN_SECONDS and lists.store.entries >= FEW_ENTRIES
        return self._pause < 0 and is_costly and (finished or self._seconds_per_entry < _SCAN_SECONDS)

    def allowance(self, lists: Lists, backlog: int) -> float:
        """The seconds that the next refresh may take; 0 if a full search is the better way."""
        store = lists.store
        if backlog > _MAX_CHANGE * store.transactions:
            return 0
        if store.row_count > self._next_check:
            self._next_check = store.row_count * 3 // 2
            if lists.disorder > _MAX_DISORDER:
                return 0
        if not self._credit:
            is_small = backlog < _SMALL_CHANGE * store.transactions and not self._last_pause
            self._credit = _MAX_CREDIT - 1 if is_small else _FIRST_CREDIT
        return (1 + self._credit) * self._seconds_per_entry * store.entries + 50 * _MIN_SECONDS

    def keeps_paying(self, lists: Lists, seconds: float, answered: bool) -> bool:
        """Asked after a refresh, which took `seconds`."""
        cost = seconds / (self._seconds_per_entry * max(lists.store.entries, 1))
        self._credit = min(self._credit + 1 - cost, _MAX_CREDIT)
        if self._credit == _MAX_CREDIT:
            self._last_pause = 0
        if answered and self._credit > 0:
            return True
        self._pause = self._last_pause
        self._last_pause = min(max(2 * self._last_pause, 8), _MAX_PAUSE)
        return False
