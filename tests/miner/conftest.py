import pytest

from miner.engine import collector
from miner.engine.iihum.refresh import tracker
from miner.engine.iihum.refresh.policy import Policy
from miner.engine.iihum.search import scheduler, searcher
from miner.engine.iihum.search.searcher import Searcher
from miner.native import threads
from miner.ranking import layers


@pytest.fixture
def hurried(monkeypatch):
    """Makes tiny searches pause, share work and break ties, as only large ones would."""
    monkeypatch.setattr(scheduler, "FIRST_QUOTA", 1)
    monkeypatch.setattr(searcher, "STEPS_A_SHARED_WORD", 1)
    monkeypatch.setattr(threads, "MIN_PART", 3)
    monkeypatch.setattr(collector, "MAX_TIES", 0)


@pytest.fixture
def shallow(monkeypatch):
    """Makes tiny rankings deepen and add layers, as only large ones would."""
    monkeypatch.setattr(layers, "FIRST_DEPTH", 4)
    monkeypatch.setattr(layers, "MIN_DEPTH", 1)


@pytest.fixture
def always_tracking(monkeypatch):
    """Makes tiny miners refresh incrementally, though a full search would be quicker."""
    monkeypatch.setattr(Policy, "should_track", lambda *_: True)
    monkeypatch.setattr(Policy, "has_drifted", lambda *_: False)
    monkeypatch.setattr(Policy, "allowance", lambda *_: 60)
    monkeypatch.setattr(Policy, "keeps_paying", lambda _, lists, seconds, answered: answered)
    monkeypatch.setattr(tracker, "CHEAP_STEPS", 0)


@pytest.fixture
def slow_clock(monkeypatch, hurried):
    """Each pause of a search takes 0.01 s, so that a deadline falls at the same step in every run."""
    pauses, advance = [0], Searcher.advance

    def count(*arguments):
        pauses[0] += 1
        return advance(*arguments)

    monkeypatch.setattr(Searcher, "advance", count)
    for module in "miner.engine.contract", "miner.asking.standing", "miner.engine.thresholds":
        monkeypatch.setattr(f"{module}.perf_counter", lambda: pauses[0] / 100)
