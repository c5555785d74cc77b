"""Makes each return a transaction apart, which a cancel of its order takes along."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from miner.batch import CANCEL, Batch
from miner.formats.layout import Layout
from miner.formats.rejection import positions
from miner.native.arrays import Int64Array

_SUFFIX = re.compile(r" return \d+$")


def order_ids(batch: Batch, layout: Layout) -> Sequence[str | None] | None:
    """The ids by which the messages are keyed. A return has that of its order."""
    if not (batch.ids and layout.preset.return_when):
        return batch.ids
    return [name and _SUFFIX.sub("", name) for name in batch.ids]


class Returns:
    """A cancel must know the ids of its order's returns. A worker remembers none, so there they share one."""

    def __init__(self) -> None:
        self.remembers = False  # as the reader of whole files can
        self._known: dict[str | None, list[str]] = {}  # the returns of each order that was read
        self._cancelled: set[str] = set()

    def apart(self, batch: Batch, events: dict[int, object]) -> tuple[Batch, Int64Array]:
        """`events` has the rows that are returns, and their messages' ids. Also gives each new row's old."""
        assert batch.ids is not None
        assert batch.times is not None
        assert batch.contents is not None
        ids, cancels = [[name] for name in batch.ids], np.asarray(batch.ops == CANCEL)
        for row in positions(~cancels) if self.remembers else ():
            self._known.setdefault(batch.ids[row], [])
        for row in positions(cancels):
            if order := batch.ids[row]:
                count = len(self._known[order]) if order in self._known else 1
                ids[row] += [f"{order} return {number + 1}" for number in range(count)]
                self._cancelled.update([order] * self.remembers)
        for row, event in events.items():
            if order := batch.ids[row]:
                sign = f"{event} {batch.times[row]} {batch.contents[row]}"
                known = self._known.get(order, [])
                known += [sign] * (sign not in known)
                is_void = order in self._cancelled
                ids[row] = [] if is_void else [f"{order} return {known.index(sign) + 1}"]
        rows = np.repeat(np.arange(len(ids)), list(map(len, ids)))
        return replace(batch[rows], ids=[name for own in ids for name in own]), rows
