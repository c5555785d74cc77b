"""Searches that are costly for exactly as long as a test wants."""

from miner.asking.stream_miner import StreamMiner
from worker.ask.runner import MAX_PAUSE_SECONDS


def hold_copies(monkeypatch, wait):
    """A search on a copy begins only once `wait(stop)` has returned."""
    patterns, single_use_copy = StreamMiner.patterns, StreamMiner.single_use_copy

    def copied(miner):
        def held(budget, stop, **named):
            wait(stop)
            return patterns(copy, budget, stop, **named)

        copy = single_use_copy(miner)
        copy.patterns = held
        return copy

    monkeypatch.setattr(StreamMiner, "single_use_copy", copied)


def make_costly(monkeypatch, wait):
    """Every trial is cut short, and the search on a copy that follows is held."""
    hold_copies(monkeypatch, wait)
    patterns = StreamMiner.patterns

    def tried(miner, budget=None, stop=None, **named):
        result = patterns(miner, budget, stop, **named)
        return result.head(0, "too slow") if budget and budget.max_seconds < MAX_PAUSE_SECONDS else result

    monkeypatch.setattr(StreamMiner, "patterns", tried)
