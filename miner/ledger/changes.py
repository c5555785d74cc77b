"""Which streams of each view have changed, found without a step for those that have not."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from miner.ledger.membership import Membership
from miner.native.arrays import Int64Array
from miner.view import TOTAL, View


class ChangedStreams:
    """`windows` has, for each view, those that its result depends on."""

    def __init__(self, windows: Mapping[View, Sequence[Membership]]) -> None:
        self._windows = windows
        self._seen: dict[Membership, Int64Array] = {
            one: np.zeros(0, np.int64) for some in windows.values() for one in some
        }
        self._streams: dict[str, dict[str, None]] = {view.name: {} for view in windows}

    def collect(self, names: Sequence[str]) -> None:
        """Call it after each move of the ledger, before a stream's number can go to another."""
        numbers = {}
        for membership, seen in self._seen.items():
            counts = self._seen[membership] = membership.streams["changes"].copy()
            seen = seen if len(seen) == len(counts) else np.pad(seen, (0, len(counts) - len(seen)))
            numbers[membership] = (counts != seen).nonzero()[0].tolist()
        for view, windows in self._windows.items():
            for changed in filter(None, map(numbers.get, windows)):
                self.note(view, map(names.__getitem__, changed))

    def note(self, view: View, streams: Iterable[str]) -> None:
        self._streams[view.name].update(dict.fromkeys([TOTAL] if view.total else streams))

    def take(self) -> dict[str, list[str]]:
        taken, self._streams = self._streams, {name: {} for name in self._streams}
        return {view: list(streams) for view, streams in taken.items()}
