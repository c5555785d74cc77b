"""Merges partitions by time, so that what a backlog adds up to does not depend on how it was fetched."""

from collections.abc import Collection, Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from miner.native.arrays import starts
from worker.kafka.messages import Messages

_NONE = Messages.of([])
_LOOKAHEAD = 2  # messages that a partition must show before the first of them may leave


class PartitionMerge:
    """A queue for each partition. Messages leave by timestamp, then offset, then partition.

    A partition keeps its own sequence. While one that is `behind` has nothing queued, all the others wait.
    """

    def __init__(self) -> None:
        self.queues: dict[int, Messages] = {}

    @property
    def size(self) -> int:
        return sum(queue.size for queue in self.queues.values())

    def add(self, batches: Iterable[Messages]) -> None:
        """A fetch brings each partition in long runs. Copying messages is what costs, so do it once."""
        runs: dict[int, list[Messages]] = {}
        for batch in batches:
            begins = np.flatnonzero(np.diff(batch.partitions, prepend=-1)).tolist()
            for begin, end in pairwise([*begins, len(batch)]):
                runs.setdefault(int(batch.partitions[begin]), []).append(batch[begin:end])
        for partition, own in runs.items():
            self.queues[partition] = Messages.joined([self.queues.get(partition, _NONE), *own])

    def largest(self, size: int) -> set[int]:
        """The partitions that hold more than an equal share of `size`, and are not waited for."""
        share = size // max(1, len(self.queues))
        return {p for p, queue in self.queues.items() if queue.size > share and len(queue) >= _LOOKAHEAD}

    def ready(self, most: int, behind: Collection[int]) -> dict[int, NDArray[np.complex128]]:
        """The sort keys of the messages that nothing unfetched can precede, up to `most` a partition."""
        if any(len(self.queues.get(partition, _NONE)) < _LOOKAHEAD for partition in behind):
            return {}
        keys = {p: _sort_keys(self.queues[p][: most + 1]) for p in sorted(self.queues)}
        if not behind:
            return keys
        horizon = np.min([keys[partition][-_LOOKAHEAD] for partition in behind])
        return {p: own[: np.searchsorted(own, horizon, "right")] for p, own in keys.items()}

    def take(self, most: int, size: int, behind: Collection[int]) -> Messages:
        if not (keys := self.ready(most, behind)):
            return _NONE
        # The order is found first, so that only the messages that leave are copied.
        order = np.argsort(np.concatenate(list(keys.values())), kind="stable")[:most]
        begins = starts(np.array(list(map(len, keys.values()))))
        queue = begins.searchsorted(order, "right") - 1
        counts = np.bincount(queue, minlength=len(keys))
        taken = Messages.joined([self.queues[p][:count] for p, count in zip(keys, counts, strict=True)])
        if np.count_nonzero(counts) > 1:
            taken = taken[order - begins[queue] + starts(counts)[queue]]
        taken = taken[: taken.count_within(size)]
        for partition, count in enumerate(np.bincount(taken.partitions).tolist()):
            if count and len(rest := self.queues.pop(partition)[count:]):
                self.queues[partition] = rest
        return taken


def _sort_keys(queue: Messages) -> NDArray[np.complex128]:
    """Ascending sort keys. NumPy compares complex numbers by the real part, and then by the imaginary one."""
    times = queue.timestamps.copy()
    times[:-1] = np.minimum(times[:-1], times[1:])  # one stray timestamp must not hold its partition back
    keys: NDArray[np.complex128] = np.maximum.accumulate(times) + 1j * queue.offsets
    return keys
