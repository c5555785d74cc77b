"""Comes down to a threshold from above, so that a search has something proved whenever time runs out."""

from time import perf_counter
from typing import Protocol

from miner.engine import Deadline, Found
from miner.harvest import Harvest

_DIRECT_SHARE = 0.8  # of the time, for going straight to a known threshold
_WIDEST_STEP = 0.5  # one pass's level, as a share of what is proved
_SECONDS_PER_ENTRY = 3e-7  # ample for a pass that meets no cliff


class Passes(Protocol):
    harvest: Harvest

    @property
    def proved(self) -> int:
        """The harvest has been given every pattern that earns this much."""

    def lower(self, level: int, deadline: Deadline) -> bool:
        """Try to prove `level`. False if that took too long or found too much."""


def descend(passes: Passes, deadline: Deadline, first_level: int = 0) -> Found:
    """For top-k, and for a threshold that proves too costly. Work can explode within a hair of a level,
    so a slow pass is cut short, and tried again with a shorter step and more time.
    """
    harvest, level = passes.harvest, first_level
    step, patience = _WIDEST_STEP, 0.05 + _SECONDS_PER_ENTRY * harvest.store.entries
    if not harvest.goal.top_k:
        passes.lower(harvest.bar, deadline.within(_DIRECT_SHARE * deadline.left))
        level = 0
    while (proved := passes.proved) > harvest.bar and deadline.left:
        level, started = max(harvest.bar, min(level or int(proved * step), proved - 1)), perf_counter()
        seconds = deadline.left if level == proved - 1 else min(patience, deadline.left / 2 + 0.01)
        if not passes.lower(level, deadline.within(seconds)):
            step, patience = max((max(level, harvest.bar) / proved) ** 0.25, _WIDEST_STEP), 1.5 * patience
        elif (seconds := perf_counter() - started) < patience / 4:
            step = max(min(step, 0.9999) ** 1.5, _WIDEST_STEP)
        else:
            patience = 4 * seconds
        level = 0
    return harvest.finish(passes.proved)
