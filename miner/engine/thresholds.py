"""Comes down to a threshold from above, so that a search has something proved whenever time runs out."""

from time import perf_counter
from typing import Protocol

from miner.engine.collector import Collector
from miner.engine.contract import SHORT, Deadline, Found

_DIRECT_SHARE = 0.8  # of the time, for going straight to a known threshold
_WIDEST_STEP = 0.5  # one pass's cutoff, as a share of what is proved
_MEMORY_TRIES = 4  # a higher cutoff may need less working memory, but seldom does
SECONDS_PER_ENTRY = 3e-7  # ample for a pass that meets no cliff


class Passes(Protocol):
    collector: Collector
    raises_bar: bool  # a pass takes the likely winners first, and so soon prunes as if it knew the final bar

    @property
    def proved(self) -> int:
        """The collector has been given every pattern that earns this much."""

    def lower(self, cutoff: int, deadline: Deadline) -> bool:
        """Try to prove `cutoff`. False if that took too long or found too much."""


def descend(passes: Passes, deadline: Deadline, first_cutoff: int = 0) -> Found:
    """For top-k, and for a threshold that proves too costly. Work can explode within a hair of a cutoff,
    so a slow pass is cut short, and tried again with a shorter step and more time.
    """
    collector, cutoff = passes.collector, first_cutoff
    step, patience = _WIDEST_STEP, 0.05 + SECONDS_PER_ENTRY * collector.store.entries
    if not collector.goal.top_k:
        passes.lower(collector.bar, deadline.within(_DIRECT_SHARE * deadline.left))
        cutoff = 0
    elif passes.raises_bar and collector.goal.max_size <= SHORT:
        # Short patterns cannot explode, so one pass that raises its bar as it goes beats several.
        passes.lower(collector.bar, deadline.within(deadline.left / 2))
        cutoff = 0
    while (
        (proved := passes.proved) > collector.bar
        and deadline.left
        and collector.memory_failures < _MEMORY_TRIES
    ):
        cutoff, started = max(collector.bar, min(cutoff or int(proved * step), proved - 1)), perf_counter()
        seconds = deadline.left if cutoff == proved - 1 else min(patience, deadline.left / 2 + 0.01)
        if not passes.lower(cutoff, deadline.within(seconds)):
            step, patience = max((max(cutoff, collector.bar) / proved) ** 0.25, _WIDEST_STEP), 1.5 * patience
        elif (seconds := perf_counter() - started) < patience / 4:
            step = max(min(step, 0.9999) ** 1.5, _WIDEST_STEP)
        else:
            patience = 4 * seconds
        cutoff = 0
    return collector.finish(passes.proved)
