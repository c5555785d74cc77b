import pytest

from miner import harvest, parallel
from miner.iihum import crew, tracker
from miner.iihum.crew import Crew
from miner.iihum.payoff import Payoff


@pytest.fixture
def hurried(monkeypatch):
    """Makes tiny searches pause, share work and break ties, as only large ones would."""
    monkeypatch.setattr(crew, "FIRST_QUOTA", 1)
    monkeypatch.setattr(parallel, "MIN_PART", 3)
    monkeypatch.setattr(harvest, "MAX_TIES", 0)


@pytest.fixture
def always_tracking(monkeypatch):
    """Makes tiny miners refresh incrementally, though a full search would be quicker."""
    monkeypatch.setattr(Payoff, "should_track", lambda *_: True)
    monkeypatch.setattr(Payoff, "allowance", lambda *_: 60)
    monkeypatch.setattr(Payoff, "keeps_paying", lambda _, lists, seconds, answered: answered)
    monkeypatch.setattr(tracker, "CHEAP_STEPS", 0)


@pytest.fixture
def slow_clock(monkeypatch, hurried):
    """Each pause of a search takes 0.01 s, so that a deadline falls at the same step in every run."""
    pauses, pause = [0], Crew._pause

    def count(*arguments):
        pauses[0] += 1
        return pause(*arguments)

    monkeypatch.setattr(Crew, "_pause", count)
    for module in "miner.engine", "miner.miner", "miner.descent":
        monkeypatch.setattr(f"{module}.perf_counter", lambda: pauses[0] / 100)
