"""Decides whether tracking is worth its cost. It never changes a result, only how it is reached."""

from miner.engine.iihum.lists import Lists
from miner.engine.thresholds import SECONDS_PER_ENTRY

FEW_ENTRIES = 5_000  # so small a history is not worth a tracker's memory
_MIN_SECONDS = 0.001  # a full search this quick cannot be beaten
_GRACE_SECONDS = 0.05  # on top of any allowance, so that a busy machine does not end a refresh
_MAX_CHANGE = 0.05  # of the transactions, in one batch; more would use up every margin at once
_MAX_DRIFT = 0.15  # past it, searches in the old order cost more than restoring the order does
# In full searches. Small batches start with the most, since they have the longest to repay it.
_FIRST_CREDIT, _MAX_CREDIT, _SMALL_CHANGE = 2, 8, 0.005
_FIRST_PAUSE, _MAX_PAUSE = 8, 256  # full searches without tracking; each overdraft doubles them


class Policy:
    """Credits each refresh with the full search that it saved. After an overdraft, tracking pauses.

    So tracking never costs more than `_MAX_CREDIT` full searches beyond what it has saved.
    """

    def __init__(self) -> None:
        self._seconds_per_entry = self._credit = 0.0
        self._next_check = self._pause = self._last_pause = 0

    def should_track(self, lists: Lists, seconds: float, finished: bool) -> bool:
        """Asked after a full search, which took `seconds`.

        One that ran out of time on sheer size, not on a cliff, is tracked too: refreshes can finish it.
        """
        self._seconds_per_entry = seconds / max(lists.store.entries, 1)
        self._next_check = 2 * lists.store.row_count
        self._credit, self._pause = 0, self._pause - 1
        is_costly = seconds >= _MIN_SECONDS and lists.store.entries >= FEW_ENTRIES
        return self._pause < 0 and is_costly and (finished or self._seconds_per_entry < SECONDS_PER_ENTRY)

    def has_drifted(self, lists: Lists) -> bool:
        """Looks only each time that the history has grown by half, since that takes a sort of all items."""
        if lists.store.row_count <= self._next_check:
            return False
        self._next_check = lists.store.row_count * 3 // 2
        return lists.drift > _MAX_DRIFT

    def allowance(self, lists: Lists, backlog: int) -> float:
        """The seconds that the next refresh may take; 0 if a full search is the better way."""
        store = lists.store
        if backlog > _MAX_CHANGE * store.transactions:
            return 0
        if not self._credit:
            is_small = backlog < _SMALL_CHANGE * store.transactions and not self._last_pause
            self._credit = _MAX_CREDIT - 1 if is_small else _FIRST_CREDIT
        return (1 + self._credit) * self._seconds_per_entry * store.entries + _GRACE_SECONDS

    def keeps_paying(self, lists: Lists, seconds: float, answered: bool) -> bool:
        """Asked after a refresh, which took `seconds`."""
        cost = seconds / (self._seconds_per_entry * max(lists.store.entries, 1))
        self._credit = min(self._credit + 1 - cost, _MAX_CREDIT)
        if self._credit == _MAX_CREDIT:
            self._last_pause = 0
        if answered and self._credit > 0:
            return True
        self._pause = self._last_pause
        self._last_pause = min(max(2 * self._last_pause, _FIRST_PAUSE), _MAX_PAUSE)
        return False
